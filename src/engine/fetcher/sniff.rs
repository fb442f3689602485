//! Reads an origin's 200 as far as it takes to learn whether it is a feed, and to its end if it is.

use std::time::Duration;

use bytes::Bytes;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;

use super::parse::{FetchedFeed, ParseError, Parser};
use crate::config::Settings;
use crate::core::codec::Received;
use crate::core::feed::redirect::Relocation;
use crate::core::feed::{SNIFF_LIMIT, Sniff, Unusable, sniff};
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::engine::feed::CachedFeed;
use crate::engine::memory::{BufferedBody, IncomingBodies, OutOfMemory};
use crate::net::body::Body;
use crate::net::upstream::Failure;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Progress, Stage};
use crate::runtime::task::TaskError;

/// How long a client waits for more bytes of a page that neither looks nor is labelled like a feed.
const SNIFF_WAIT: Duration = Duration::from_millis(200);
/// Each attempt to sniff reads from the start. After this many, the next waits until the body has doubled.
const EAGER_ATTEMPTS: usize = 16;
/// A content coding can need a whole block before it yields a byte, but no more than this.
const MAX_UNDECIDED: usize = 16 * SNIFF_LIMIT;

/// A response that was read to its end, with the memory that it counts against.
pub struct BufferedResponse {
    pub(super) parts: Parts,
    pub(super) body: BufferedBody,
    pub(super) coding: Received,
}

impl BufferedResponse {
    fn reject(self, why: Rejection) -> SniffError {
        SniffError::Rejected(why, self.into_response())
    }

    /// The body as the origin sent it, if that was in a coding that we also have, and is in memory.
    pub fn encoded(&self) -> Option<(Coding, Bytes)> {
        let Received::Coded(coding) = self.coding else { return None };
        Some((coding, self.body.in_memory()?.clone()))
    }

    pub fn into_response(self) -> Response<Body> {
        Response::from_parts(self.parts, self.body.replay(Body::empty()))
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
    #[error(transparent)]
    OutOfMemory(OutOfMemory),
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
#[derive(Clone, Copy)]
pub enum Requester<'a> {
    /// A client's own request, whose response may wait this long for memory.
    Client(Duration),
    /// Our own fetch, which is to replace `cached`. It tells the readers who wait how far it has come.
    Fetcher { cached: Option<&'a CachedFeed>, progress: &'a Progress },
}

impl Requester<'_> {
    /// How long to wait for memory.
    pub(super) fn max_wait(self, settings: &Settings) -> Duration {
        if let Self::Client(max_wait) = self { max_wait } else { settings.origin_timeout }
    }

    pub(super) fn enter(self, stage: Stage) {
        if let Self::Fetcher { progress, .. } = self {
            progress.enter(stage);
        }
    }
}

pub struct Sniffer {
    incoming: IncomingBodies,
    parser: Parser,
    clock: Clock,
}

impl Sniffer {
    pub fn new(incoming: IncomingBodies, parser: Parser, clock: Clock) -> Self {
        Self { incoming, parser, clock }
    }

    pub async fn sniff(
        &self,
        response: Response<Body>,
        settings: &Settings,
        requester: Requester<'_>,
    ) -> Result<Box<SniffedFeed>, SniffError> {
        let media = MediaType::of(response.headers());
        let Some(coding) = Received::of(response.headers()).filter(|_| media.may_be_feed()) else {
            return Err(SniffError::Rejected(Rejection::NOT_FEED, response));
        };
        if response.body().size_hint().lower() > settings.max_feed_size as u64 {
            return Err(SniffError::Rejected(Rejection::TooLarge, response));
        }
        let (mut response, verdict) = self.buffer(response, &media, coding, settings, requester).await?;
        if verdict == Sniff::Undecided
            && let Err(why) = sniff_whole(&mut response, &media, coding)
        {
            return Err(response.reject(why));
        }
        self.parse(response, settings, requester).await
    }

    /// The last step of `sniff`, for a response whose document has been released meanwhile.
    pub async fn parse(
        &self,
        response: BufferedResponse,
        settings: &Settings,
        requester: Requester<'_>,
    ) -> Result<Box<SniffedFeed>, SniffError> {
        match self.parser.parse(&response, settings, requester).await {
            Ok(feed) => Ok(Box::new(SniffedFeed { feed, response })),
            Err(ParseError::Rejected(why)) => Err(response.reject(why)),
            Err(ParseError::Broken(cause)) => Err(SniffError::Broken(StatusCode::BAD_GATEWAY, cause)),
        }
    }

    /// Whether responses are waiting for memory.
    pub(super) fn is_congested(&self) -> bool {
        self.incoming.has_queue() || self.parser.work.has_queue()
    }

    /// Reads the body to its end, unless its start shows that it is no feed.
    async fn buffer(
        &self,
        response: Response<Body>,
        media: &MediaType,
        coding: Received,
        settings: &Settings,
        requester: Requester<'_>,
    ) -> Result<(BufferedResponse, Sniff), SniffError> {
        let (parts, mut body) = response.into_parts();
        let is_probably_page = matches!(requester, Requester::Client(_)) && !media.suggests_feed();
        let mut sniff_timeout = self.clock.sleep(SNIFF_WAIT);
        // Each chunk has its own time limit. This one is for an origin that sends a little at a time.
        let mut body_timeout = self.clock.sleep(settings.origin_timeout);
        let (began, mut waited) = (self.clock.now(), Duration::ZERO);
        let (mut raw, mut verdict) = (self.incoming.begin(), Sniff::Undecided);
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
                None => return Ok((BufferedResponse { parts, body: raw.finish(), coding }, verdict)),
                Some(Ok(Ok(data))) => raw.extend(&data),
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
            let is_last_attempt = raw.length() > MAX_UNDECIDED;
            if is_undecided && (attempts < EAGER_ATTEMPTS || raw.length() >= 2 * sniffed_length || is_last_attempt) {
                (attempts, sniffed_length) = (attempts + 1, raw.length());
                let start = coding.decode_start(raw.tail(), SNIFF_LIMIT);
                verdict = sniff(&start, media);
                if verdict == Sniff::No && start.len() < SNIFF_LIMIT && Relocation::may_follow(&start, media) {
                    verdict = Sniff::Undecided;
                }
            }
            if verdict == Sniff::No || (verdict == Sniff::Undecided && is_last_attempt) {
                break Rejection::NOT_FEED;
            }
            if raw.length() > settings.max_feed_size {
                break Rejection::TooLarge;
            }
            let left = body.size_hint().exact().map_or(0, |left| left as usize);
            if verdict == Sniff::Likely && raw.needs_room(left) {
                let (asked, patience) = (self.clock.now(), requester.max_wait(settings).saturating_sub(waited));
                requester.enter(Stage::Local);
                if self.clock.within(patience, raw.make_room(left)).await.is_none() {
                    break Rejection::OutOfMemory(OutOfMemory);
                }
                requester.enter(Stage::Remote);
                // Our own delay is not held against the origin.
                let now = self.clock.now();
                waited += now.since(asked);
                body_timeout = self.clock.sleep((began + settings.origin_timeout + waited).since(now));
            }
        };
        Err(SniffError::Rejected(rejection, Response::from_parts(parts, raw.finish().replay(body))))
    }
}

/// Decides on a body that ended before its start had shown what it is.
fn sniff_whole(response: &mut BufferedResponse, media: &MediaType, coding: Received) -> Result<(), Rejection> {
    let start = coding.decode_start(response.body.in_memory().ok_or(Rejection::NOT_FEED)?, SNIFF_LIMIT);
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
