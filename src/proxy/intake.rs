//! Reading an origin's 200 as far as it takes to learn whether it is a feed.

use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::sync::Semaphore;

use super::Proxy;
use crate::body::Body;
use crate::codec::{DecodeError, Received};
use crate::config::Settings;
use crate::feed::redirect::Relocation;
use crate::feed::{SNIFF_LIMIT, Sniff, sniff};
use crate::protocol::media::MediaType;
use crate::upstream::Failure;

/// How long a page that neither looks nor is labelled like a feed is held up, waiting for more bytes.
const SNIFF_WAIT: Duration = Duration::from_millis(200);

/// Each look reads from the start. After this many, the next waits until the body has doubled.
const EAGER_LOOKS: usize = 16;

/// Answers below this are not counted: the limit on connections bounds them.
const PORTION: usize = 256 << 10;

/// Memory for answers that are being read.
pub struct Room {
    portions: usize,
    free: Semaphore,
}

impl Room {
    pub fn new(bytes: u64) -> Self {
        let portions = usize::try_from(bytes / PORTION as u64).unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS);
        Self { portions, free: Semaphore::new(portions) }
    }
}

/// A whole answer that starts like a feed.
pub struct Candidate {
    pub parts: Parts,
    pub media: MediaType,
    /// As it came.
    pub raw: Bytes,
    pub plain: Bytes,
}

impl Candidate {
    pub fn into_response(self) -> Response<Body> {
        Response::from_parts(self.parts, self.raw.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NotFeed,
    TooLarge,
    TooSlow,
    /// Other answers on their way in take all the memory that there is for them.
    NoRoom,
    /// A `<redirect>` document. The answer has the `Relocation` among its extensions.
    Redirect,
    /// It ended, or paused, before it said what it is.
    Unclear,
}

pub enum Intake {
    Candidate(Box<Candidate>),
    /// The answer as it came, ready to stream on.
    Other(Reason, Response<Body>),
    /// With the status for a client that waits, and the cause.
    Broken(StatusCode, String),
}

/// How long to wait for bytes that tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    ReaderWaits,
    None,
}

impl Proxy {
    pub(super) async fn take_in(&self, answer: Response<Body>, settings: &Settings, haste: Haste) -> Intake {
        let media = MediaType::of(answer.headers());
        let Some(coding) = Received::of(answer.headers()).filter(|_| media.may_be_feed()) else {
            return Intake::Other(Reason::NotFeed, answer);
        };
        let (mut parts, mut body) = answer.into_parts();
        let limit = settings.max_feed_size;
        let other = |reason, parts, raw: Vec<u8>, rest| {
            Intake::Other(reason, Response::from_parts(parts, Body::replay(raw.into(), rest)))
        };
        if body.size_hint().lower() > limit as u64 {
            return Intake::Other(Reason::TooLarge, Response::from_parts(parts, body));
        }

        let hurried = haste == Haste::ReaderWaits && !media.suggests_feed();
        let mut sniff_wait = self.clock.sleep(SNIFF_WAIT);
        // Each chunk has its own time limit; this one is for an origin that drips.
        let mut whole_wait = self.clock.sleep(settings.origin_timeout);
        let (mut raw, mut verdict) = (Vec::new(), Sniff::Undecided);
        let (mut looks, mut looked_at) = (0, 0);
        let mut held = Vec::new();
        loop {
            let frame = tokio::select! {
                biased;
                frame = body.frame() => frame,
                () = &mut whole_wait => return other(Reason::TooSlow, parts, raw, body),
                () = &mut sniff_wait, if hurried && verdict == Sniff::Undecided => return other(Reason::Unclear, parts, raw, body),
            };
            match frame.map(|frame| frame.map(|frame| frame.into_data())) {
                None => break,
                Some(Ok(Ok(data))) => raw.extend_from_slice(&data),
                Some(Ok(Err(trailers))) if verdict == Sniff::Undecided => {
                    let trailers = std::future::ready(trailers.into_trailers().ok().map(Ok));
                    return other(Reason::NotFeed, parts, raw, Body::stream(Body::empty().with_trailers(trailers)));
                }
                Some(Ok(Err(_))) => {}
                Some(Err(error)) => {
                    let status = error.downcast_ref().map_or(StatusCode::BAD_GATEWAY, Failure::status);
                    return Intake::Broken(status, error.to_string());
                }
            }
            // A coding can need a whole block before it yields a byte, but not more than that.
            let is_last_look = raw.len() > 16 * SNIFF_LIMIT;
            if verdict == Sniff::Undecided && (looks < EAGER_LOOKS || raw.len() >= 2 * looked_at || is_last_look) {
                (looks, looked_at) = (looks + 1, raw.len());
                let start = coding.decode_start(&raw, SNIFF_LIMIT);
                verdict = sniff(&start, &media);
                if verdict == Sniff::No && start.len() < SNIFF_LIMIT && Relocation::may_follow(&start, &media) {
                    verdict = Sniff::Undecided;
                }
            }
            if verdict == Sniff::No || (verdict == Sniff::Undecided && is_last_look) {
                return other(Reason::NotFeed, parts, raw, body);
            }
            if raw.len() > limit {
                return other(Reason::TooLarge, parts, raw, body);
            }
            while held.len() < raw.len() / PORTION {
                match self.intake.free.try_acquire() {
                    Ok(portion) => held.push(portion),
                    // One answer may be larger than all the room, as long as it has that to itself.
                    Err(_) if held.len() >= self.intake.portions => break,
                    Err(_) => return other(Reason::NoRoom, parts, raw, body),
                }
            }
        }

        raw.shrink_to_fit();
        let raw = Bytes::from(raw);
        let whole = |reason, parts| Intake::Other(reason, Response::from_parts(parts, raw.clone().into()));
        if verdict == Sniff::Undecided {
            let start = coding.decode_start(&raw, SNIFF_LIMIT);
            if let Some(relocation) = Relocation::read(&start, &media) {
                parts.extensions.insert(relocation);
                return whole(Reason::Redirect, parts);
            }
            let says_nothing = start.trim_ascii().is_empty()
                || start.starts_with(b"<?xml")
                || (coding != Received::Identity && media.suggests_feed());
            match sniff(&start, &media) {
                Sniff::Likely => {}
                Sniff::Undecided if says_nothing => return whole(Reason::Unclear, parts),
                Sniff::Undecided | Sniff::No => return whole(Reason::NotFeed, parts),
            }
        }
        let plain = if coding == Received::Identity {
            raw.clone()
        } else {
            let coded = raw.clone();
            match self.workers.urgently(move || coding.decode(&coded, limit)).await {
                Some(Ok(plain)) => plain.into(),
                Some(Err(DecodeError::TooLarge)) => return whole(Reason::TooLarge, parts),
                Some(Err(broken)) => return Intake::Broken(StatusCode::BAD_GATEWAY, broken.to_string()),
                None => return whole(Reason::Unclear, parts),
            }
        };
        Intake::Candidate(Box::new(Candidate { parts, media, raw, plain }))
    }
}
