//! Our own requests to an origin, and what their responses mean. Nothing here changes the cache.

mod parse;
mod sniff;

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
pub use parse::{FetchedFeed, Parser};
pub use sniff::{Rejection, Requester, SniffError, SniffedFeed, Sniffer};

use super::events::{FeedEvent, Listeners};
use super::feed::CachedFeed;
use super::target::Target;
use crate::core::feed::Unusable;
use crate::core::http::caching;
use crate::core::http::hops::{X_FORWARDED_HOST, X_FORWARDED_PROTO};
use crate::core::policy::key::{Key, wider_vary};
use crate::core::policy::privacy;
use crate::core::policy::unshared::Unshared;
use crate::core::policy::validation::Validators;
use crate::net::body::Body;
use crate::net::upstream::Failure;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Progress, Stage};

pub enum FetchResult {
    Feed(Box<FetchedFeed>),
    NotModified(HeaderMap),
    /// The response depends on request headers that the key lacks. These are all that the key needs.
    Varies(Vec<HeaderName>),
    /// The failure may pass, so the last good version stays in service.
    Failed {
        cause: String,
        /// It is `None` if the origin was not asked.
        status: Option<StatusCode>,
        retry_after: Option<Duration>,
    },
    Unreachable(Failure),
    /// The origin sent a 200 with something else.
    NotFeed,
    /// The origin says that there is no feed here for us to share. The text is the cause of a stored feed's suspension.
    Refused(Unshared, String),
    TooLarge,
}

impl FetchResult {
    fn failed(status: Option<StatusCode>, cause: impl ToString) -> Self {
        Self::Failed { cause: cause.to_string(), status, retry_after: None }
    }

    /// The status of the origin's response, if there was one.
    pub fn origin_status(&self) -> Option<u16> {
        match self {
            Self::Failed { status, .. } => status.map(|status| status.as_u16()),
            Self::Unreachable(_) | Self::Refused(Unshared::FetchFailed, _) => None,
            Self::Refused(Unshared::FetchRefused(status), _) => Some(*status),
            Self::NotModified(_) => Some(304),
            Self::Feed(_) | Self::Varies(_) | Self::NotFeed | Self::Refused(..) | Self::TooLarge => Some(200),
        }
    }

    /// Why a feed with these headers cannot be cached under the target's key (RFC 9111 §3 and §4.1).
    pub fn uncacheable(target: &Target, headers: &HeaderMap) -> Option<Self> {
        if let Some(why) =
            privacy::of_answer(headers, target.settings.ignore_cookies).filter(|_| !target.settings.public)
        {
            return Some(Self::Refused(why, why.to_string()));
        }
        wider_vary(&target.key, headers, &target.settings).map(Self::Varies)
    }
}

pub struct Fetcher {
    sniffer: Sniffer,
    /// The statistics need to know how well the origin compresses.
    has_statistics: bool,
    listeners: Arc<Listeners>,
    clock: Clock,
}

impl Fetcher {
    pub fn new(sniffer: Sniffer, has_statistics: bool, listeners: Arc<Listeners>, clock: Clock) -> Self {
        Self { sniffer, has_statistics, listeners, clock }
    }

    /// Whether it matters how well the origin compresses this feed. Under `no-transform`, we compress only if it does.
    pub fn needs_gzip(&self, cached: Option<&CachedFeed>) -> bool {
        self.has_statistics || cached.is_some_and(|feed| feed.headers.response.no_transform)
    }

    /// Whether fetches are waiting for memory, and so may hold up those that wait for `max_fetches`.
    pub fn is_congested(&self) -> bool {
        self.sniffer.is_congested()
    }

    /// Fetches a document that no reader is waiting for.
    pub async fn fetch(&self, target: &Target) -> FetchResult {
        self.refetch(target, None, None, &Progress::default()).await
    }

    /// A body that is the same as the `cached` feed's is not parsed again.
    pub async fn refetch(
        &self,
        target: &Target,
        validators: Option<&Validators>,
        cached: Option<&CachedFeed>,
        progress: &Progress,
    ) -> FetchResult {
        let settings = &target.settings;
        progress.enter(Stage::Queued);
        let Some(_permit) = self.clock.within(settings.origin_timeout, target.origin.fetches.acquire()).await else {
            return FetchResult::failed(None, "max_fetches were under way for all of origin_timeout");
        };
        progress.enter(Stage::Remote);
        let requested_at = self.clock.now();
        // Over loopback, compression costs both ends more than it saves.
        let is_local = matches!(target.origin.upstream.authority.host(), "localhost" | "127.0.0.1" | "[::1]");
        let gzip = !is_local || self.needs_gzip(cached);
        let response = match self.send(target, gzip, validators).await {
            Ok(response) => response,
            Err(result) => return *result,
        };
        if response.status() != StatusCode::OK {
            return self.without_feed(target, response, validators.is_some());
        }
        match self.sniffer.sniff(response, settings, Requester::Fetcher { cached, progress }).await {
            Ok(sniffed) => {
                let mut feed = sniffed.feed;
                feed.requested_at = requested_at;
                feed.baseline.asked_with(gzip);
                FetchResult::uncacheable(target, &feed.headers).unwrap_or(FetchResult::Feed(feed))
            }
            Err(SniffError::Broken(_, cause)) => FetchResult::failed(Some(StatusCode::OK), cause),
            Err(SniffError::Rejected(Rejection::Unusable(Unusable::NotFeed), _)) => FetchResult::NotFeed,
            Err(SniffError::Rejected(Rejection::TooLarge, _)) => FetchResult::TooLarge,
            Err(SniffError::Rejected(why @ Rejection::Redirect, _)) => {
                FetchResult::Refused(Unshared::FetchNotFeed, why.to_string())
            }
            Err(SniffError::Rejected(why, _)) => FetchResult::failed(Some(StatusCode::OK), why),
        }
    }

    pub async fn is_not_found(&self, target: &Target) -> bool {
        self.send(target, true, None).await.is_ok_and(|response| response.status() == StatusCode::NOT_FOUND)
    }

    async fn send(
        &self,
        target: &Target,
        gzip: bool,
        validators: Option<&Validators>,
    ) -> Result<Response<Body>, Box<FetchResult>> {
        let request = request(&target.key, gzip, validators)
            .map_err(|_| FetchResult::Refused(Unshared::FetchFailed, "its address cannot be requested".to_owned()))?;
        self.listeners.emit(FeedEvent::OriginRequested);
        Ok(target.origin.send(request, &target.settings).await.map_err(FetchResult::Unreachable)?)
    }

    /// Interprets a response other than 200 (RFC 9111 §4.3.3).
    fn without_feed(&self, target: &Target, response: Response<Body>, was_conditional: bool) -> FetchResult {
        let (status, headers) = (response.status(), response.into_parts().0.headers);
        let cause = format!("the origin answered {}", status.as_u16());
        match status {
            StatusCode::NOT_MODIFIED if was_conditional => {
                FetchResult::uncacheable(target, &headers).unwrap_or(FetchResult::NotModified(headers))
            }
            StatusCode::NOT_MODIFIED | StatusCode::REQUEST_TIMEOUT => FetchResult::failed(Some(status), cause),
            _ if status != StatusCode::TOO_MANY_REQUESTS && (status.is_redirection() || status.is_client_error()) => {
                FetchResult::Refused(Unshared::FetchRefused(status.as_u16()), cause)
            }
            _ => FetchResult::Failed {
                cause,
                status: Some(status),
                retry_after: caching::retry_after(&headers, self.clock.now()),
            },
        }
    }
}

/// The request has what the key holds, and fixed headers. Nothing else of any reader's may shape a shared response.
fn request(key: &Key, gzip: bool, validators: Option<&Validators>) -> http::Result<Request<Body>> {
    let (scheme, host, path) = key.url();
    let mut request = Request::get(path)
        .header(HOST, host)
        .header(ACCEPT_ENCODING, if gzip { "gzip" } else { "identity" })
        .header(X_FORWARDED_HOST, host)
        .header(X_FORWARDED_PROTO, scheme)
        .body(Body::empty())?;
    request.headers_mut().extend(validators.and_then(Validators::condition));
    let keyed = key.varies_by();
    let defaults = [(USER_AGENT, concat!("deltafeed/", env!("CARGO_PKG_VERSION"))), (ACCEPT, "*/*")];
    let defaults = defaults.into_iter().filter(|(name, _)| !keyed.contains(name));
    for (name, value) in defaults.map(|(name, value)| (name, HeaderValue::from_static(value))).chain(key.headers()) {
        request.headers_mut().insert(name, value);
    }
    Ok(request)
}
