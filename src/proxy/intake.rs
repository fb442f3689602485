//! Reading an origin's 200 as far as it takes to learn whether it is a feed.

mod outgoing;
mod pool;

use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;

use self::outgoing::Outgoing;
use self::pool::{Pool, Share};
use super::Proxy;
use crate::config::Settings;
use crate::core::codec::{DecodeError, Received};
use crate::core::feed::redirect::Relocation;
use crate::core::feed::{SNIFF_LIMIT, Sniff, sniff};
use crate::core::http::media::MediaType;
use crate::net::body::Body;
use crate::net::upstream::Failure;

/// How long a page that neither looks nor is labelled like a feed is held up, waiting for more bytes.
const SNIFF_WAIT: Duration = Duration::from_millis(200);

/// Each look reads from the start. After this many, the next waits until the body has doubled.
const EAGER_LOOKS: usize = 16;

/// Memory for large answers. Readers that stall can use up their own pool, but not that of our fetches.
pub struct Room {
    for_readers: Pool,
    for_fetches: Pool,
    pub outgoing: Outgoing,
}

impl Room {
    pub fn new(memory: u64) -> Self {
        Self { for_readers: Pool::new(memory / 4), for_fetches: Pool::new(memory / 4), outgoing: Outgoing::new(memory) }
    }
}

/// A whole answer that starts like a feed.
pub struct Candidate {
    pub parts: Parts,
    pub media: MediaType,
    /// As it came.
    pub raw: Bytes,
    pub plain: Bytes,
    pub share: Share,
}

impl Candidate {
    pub fn into_response(self) -> Response<Body> {
        Response::from_parts(self.parts, self.share.tie_to(self.raw).into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    NotFeed,
    TooLarge,
    TooSlow,
    /// Other answers on their way take all the memory that there is for them.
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
        let other = |reason, parts, raw: Vec<u8>, share: Share, rest| {
            Intake::Other(reason, Response::from_parts(parts, Body::replay(share.tie_to(raw.into()), rest)))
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
        let pool = if haste == Haste::ReaderWaits { &self.intake.for_readers } else { &self.intake.for_fetches };
        let mut share = Share::default();
        loop {
            let frame = tokio::select! {
                biased;
                frame = body.frame() => frame,
                () = &mut whole_wait => return other(Reason::TooSlow, parts, raw, share, body),
                () = &mut sniff_wait, if hurried && verdict == Sniff::Undecided => return other(Reason::Unclear, parts, raw, share, body),
            };
            match frame.map(|frame| frame.map(|frame| frame.into_data())) {
                None => break,
                Some(Ok(Ok(data))) => raw.extend_from_slice(&data),
                Some(Ok(Err(trailers))) if verdict == Sniff::Undecided => {
                    let trailers = std::future::ready(trailers.into_trailers().ok().map(Ok));
                    return other(
                        Reason::NotFeed,
                        parts,
                        raw,
                        share,
                        Body::stream(Body::empty().with_trailers(trailers)),
                    );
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
                return other(Reason::NotFeed, parts, raw, share, body);
            }
            if raw.len() > limit {
                return other(Reason::TooLarge, parts, raw, share, body);
            }
            if !pool.cover(&mut share, raw.len()) {
                return other(Reason::NoRoom, parts, raw, share, body);
            }
        }

        raw.shrink_to_fit();
        let raw = Bytes::from(raw);
        let whole = |reason, parts, share: Share| {
            Intake::Other(reason, Response::from_parts(parts, share.tie_to(raw.clone()).into()))
        };
        if verdict == Sniff::Undecided {
            let start = coding.decode_start(&raw, SNIFF_LIMIT);
            if let Some(relocation) = Relocation::read(&start, &media) {
                parts.extensions.insert(relocation);
                return whole(Reason::Redirect, parts, share);
            }
            let says_nothing = start.trim_ascii().is_empty()
                || start.starts_with(b"<?xml")
                || (coding != Received::Identity && media.suggests_feed());
            match sniff(&start, &media) {
                Sniff::Likely => {}
                Sniff::Undecided if says_nothing => return whole(Reason::Unclear, parts, share),
                Sniff::Undecided | Sniff::No => return whole(Reason::NotFeed, parts, share),
            }
        }
        let plain: Bytes = if coding == Received::Identity {
            raw.clone()
        } else {
            let coded = raw.clone();
            match self.workers.urgently(move || coding.decode(&coded, limit)).await {
                Some(Ok(plain)) => plain.into(),
                Some(Err(DecodeError::TooLarge)) => return whole(Reason::TooLarge, parts, share),
                Some(Err(broken)) => return Intake::Broken(StatusCode::BAD_GATEWAY, broken.to_string()),
                None => return whole(Reason::Unclear, parts, share),
            }
        };
        // What our own fetches decode is bounded by `max_fetches`.
        if haste == Haste::ReaderWaits && !pool.cover(&mut share, plain.len()) {
            return whole(Reason::NoRoom, parts, share);
        }
        Intake::Candidate(Box::new(Candidate { parts, media, raw, plain, share }))
    }
}
