//! Reads an origin's 200 as far as it takes to learn whether it is a feed, and parses it if it is.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;

use crate::config::Settings;
use crate::core::codec::{DecodeError, Received};
use crate::core::feed::redirect::Relocation;
use crate::core::feed::{self, Document, Fingerprints, SNIFF_LIMIT, Sniff, Unusable, sniff};
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::time::Time;
use crate::engine::memory::{MemoryPool, Reservation};
use crate::net::body::Body;
use crate::net::upstream::Failure;
use crate::runtime::clock::Clock;
use crate::runtime::task::TaskError;
use crate::runtime::workers::Workers;

/// How long a client waits for more bytes of a page that neither looks nor is labelled like a feed.
const SNIFF_WAIT: Duration = Duration::from_millis(200);
/// Each attempt to sniff reads from the start. After this many, the next waits until the body has doubled.
const EAGER_ATTEMPTS: usize = 16;
/// A content coding can need a whole block before it yields a byte, but no more than this.
const MAX_UNDECIDED: usize = 16 * SNIFF_LIMIT;

/// A feed as the origin sent it.
#[derive(Clone)]
pub struct FetchedFeed {
    pub headers: HeaderMap,
    pub fingerprints: Fingerprints,
    pub baseline: OriginBaseline,
    pub requested_at: Time,
    /// It is `None` if the bytes are those of the cached version, and so were not parsed.
    pub document: Option<Arc<Document>>,
}

/// A response that was read to its end, with the memory that it counts against.
pub struct BufferedResponse {
    parts: Parts,
    raw: Bytes,
    pub reservation: Reservation,
}

impl BufferedResponse {
    fn reject(self, why: Rejection) -> SniffError {
        SniffError::Rejected(why, self.into_response())
    }

    /// The body as the origin sent it, if that was in a coding that we also have.
    pub fn encoded(&self) -> Option<(Coding, Bytes)> {
        let Some(Received::Coded(coding)) = Received::of(&self.parts.headers) else { return None };
        Some((coding, self.raw.clone()))
    }

    pub fn into_response(self) -> Response<Body> {
        Response::from_parts(self.parts, self.reservation.attach(self.raw).into())
    }
}

pub struct SniffedFeed {
    pub feed: Box<FetchedFeed>,
    pub response: BufferedResponse,
}

/// Why a 200 is not taken as a feed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error(transparent)]
    Unusable(Unusable),
    #[error("the feed is over max_feed_size")]
    TooLarge,
    #[error("the feed took longer than origin_timeout to arrive")]
    TooSlow,
    #[error("too many large answers are arriving for `memory` to hold")]
    OutOfMemory,
    /// The response has the `Relocation` among its extensions.
    #[error("the origin answered with a <redirect> document")]
    Redirect,
    /// The body ended, or paused, before it showed what it is.
    #[error("the body is empty or cut short")]
    Undecided,
    #[error(transparent)]
    Failed(TaskError),
}

impl Rejection {
    pub const NOT_FEED: Self = Self::Unusable(Unusable::NotFeed);
}

pub enum SniffError {
    /// This holds the response as it came, ready to be passed on.
    Rejected(Rejection, Response<Body>),
    /// The body could not be read. This holds the status for a waiting client, and the cause.
    Broken(StatusCode, String),
}

/// Whose request a response answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requester {
    Client,
    Fetcher,
}

pub struct Sniffer {
    requester: Requester,
    pool: MemoryPool,
    workers: Workers,
    clock: Clock,
}

impl Sniffer {
    pub fn new(requester: Requester, memory: u64, workers: Workers, clock: Clock) -> Self {
        Self { requester, pool: MemoryPool::new(memory), workers, clock }
    }

    /// A body whose exact fingerprint is that of `cached` is not parsed again.
    pub async fn sniff(
        &self,
        response: Response<Body>,
        settings: &Settings,
        cached: Option<Fingerprints>,
    ) -> Result<Box<SniffedFeed>, SniffError> {
        let media = MediaType::of(response.headers());
        let Some(coding) = Received::of(response.headers()).filter(|_| media.may_be_feed()) else {
            return Err(SniffError::Rejected(Rejection::NOT_FEED, response));
        };
        if response.body().size_hint().lower() > settings.max_feed_size as u64 {
            return Err(SniffError::Rejected(Rejection::TooLarge, response));
        }
        let (mut response, verdict) = self.buffer(response, &media, coding, settings).await?;
        if verdict == Sniff::Undecided
            && let Err(why) = sniff_whole(&mut response, &media, coding)
        {
            return Err(response.reject(why));
        }

        let (raw, limit) = (response.raw.clone(), settings.max_feed_size);
        let plain: Bytes = if coding == Received::Identity {
            raw
        } else {
            match self.workers.spawn(move || coding.decode(&raw, limit)).await {
                Ok(Ok(plain)) => plain.into(),
                Ok(Err(DecodeError::TooLarge)) => return Err(response.reject(Rejection::TooLarge)),
                Ok(Err(broken)) => return Err(SniffError::Broken(StatusCode::BAD_GATEWAY, broken.to_string())),
                Err(failed) => return Err(response.reject(Rejection::Failed(failed))),
            }
        };
        // What our own fetches decode is bounded by `max_fetches`.
        if self.requester == Requester::Client && !self.pool.try_reserve(&mut response.reservation, plain.len()) {
            return Err(response.reject(Rejection::OutOfMemory));
        }

        let hop_by_hop = response.parts.extensions.get().copied().unwrap_or_default();
        let baseline = OriginBaseline::of(&response.parts.headers, hop_by_hop, plain.len(), response.raw.len());
        let ignore = Arc::clone(&settings.ignore);
        let parse = move || match cached.filter(|cached| cached.exact == feed::exact_fingerprint(&plain, &media)) {
            Some(fingerprints) => Ok((fingerprints, None)),
            None => {
                Document::split(plain, media, &ignore).map(|parsed| (parsed.fingerprints(), Some(Arc::new(parsed))))
            }
        };
        match self.workers.spawn(parse).await {
            Ok(Ok((fingerprints, document))) => {
                let (headers, requested_at) = (response.parts.headers.clone(), self.clock.now());
                let feed = Box::new(FetchedFeed { headers, fingerprints, baseline, requested_at, document });
                Ok(Box::new(SniffedFeed { feed, response }))
            }
            Ok(Err(unusable)) => Err(response.reject(Rejection::Unusable(unusable))),
            Err(failed) => Err(response.reject(Rejection::Failed(failed))),
        }
    }

    /// Reads the body to its end, unless its start shows that it is no feed.
    async fn buffer(
        &self,
        response: Response<Body>,
        media: &MediaType,
        coding: Received,
        settings: &Settings,
    ) -> Result<(BufferedResponse, Sniff), SniffError> {
        let (parts, mut body) = response.into_parts();
        let is_probably_page = self.requester == Requester::Client && !media.suggests_feed();
        let mut sniff_timeout = self.clock.sleep(SNIFF_WAIT);
        // Each chunk has its own time limit. This one is for an origin that sends a little at a time.
        let mut body_timeout = self.clock.sleep(settings.origin_timeout);
        let (mut raw, mut reservation, mut verdict) = (Vec::new(), Reservation::default(), Sniff::Undecided);
        let (mut attempts, mut sniffed_length) = (0, 0);
        let rejection = loop {
            let is_undecided = verdict == Sniff::Undecided;
            let frame = tokio::select! {
                biased;
                frame = body.frame() => frame,
                () = &mut body_timeout => break Rejection::TooSlow,
                () = &mut sniff_timeout, if is_probably_page && is_undecided => break Rejection::Undecided,
            };
            match frame.map(|frame| frame.map(|frame| frame.into_data())) {
                None => {
                    raw.shrink_to_fit();
                    return Ok((BufferedResponse { parts, raw: raw.into(), reservation }, verdict));
                }
                Some(Ok(Ok(data))) => raw.extend_from_slice(&data),
                Some(Ok(Err(trailers))) if is_undecided => {
                    let trailers = std::future::ready(trailers.into_trailers().ok().map(Ok));
                    body = Body::stream(Body::empty().with_trailers(trailers));
                    break Rejection::NOT_FEED;
                }
                Some(Ok(Err(_))) => {}
                Some(Err(error)) => {
                    let status = error.downcast_ref().map_or(StatusCode::BAD_GATEWAY, Failure::status);
                    return Err(SniffError::Broken(status, error.to_string()));
                }
            }
            let is_last_attempt = raw.len() > MAX_UNDECIDED;
            if is_undecided && (attempts < EAGER_ATTEMPTS || raw.len() >= 2 * sniffed_length || is_last_attempt) {
                (attempts, sniffed_length) = (attempts + 1, raw.len());
                let start = coding.decode_start(&raw, SNIFF_LIMIT);
                verdict = sniff(&start, media);
                if verdict == Sniff::No && start.len() < SNIFF_LIMIT && Relocation::may_follow(&start, media) {
                    verdict = Sniff::Undecided;
                }
            }
            if verdict == Sniff::No || (verdict == Sniff::Undecided && is_last_attempt) {
                break Rejection::NOT_FEED;
            }
            if raw.len() > settings.max_feed_size {
                break Rejection::TooLarge;
            }
            if !self.pool.try_reserve(&mut reservation, raw.len()) {
                break Rejection::OutOfMemory;
            }
        };
        let body = Body::replay(reservation.attach(raw.into()), body);
        Err(SniffError::Rejected(rejection, Response::from_parts(parts, body)))
    }
}

/// Decides on a body that ended before its start had shown what it is.
fn sniff_whole(response: &mut BufferedResponse, media: &MediaType, coding: Received) -> Result<(), Rejection> {
    let start = coding.decode_start(&response.raw, SNIFF_LIMIT);
    if let Some(relocation) = Relocation::read(&start, media) {
        response.parts.extensions.insert(relocation);
        return Err(Rejection::Redirect);
    }
    let says_nothing = start.trim_ascii().is_empty()
        || start.starts_with(b"<?xml")
        || (coding != Received::Identity && media.suggests_feed());
    match sniff(&start, media) {
        Sniff::Likely => Ok(()),
        Sniff::Undecided if says_nothing => Err(Rejection::Undecided),
        Sniff::Undecided | Sniff::No => Err(Rejection::NOT_FEED),
    }
}
