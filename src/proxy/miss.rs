//! A request for a URL at which no feed is served. It is forwarded, and a feed in the response is cached.

use std::sync::Arc;
use std::time::Duration;

use http::header::{COOKIE, RANGE};
use http::{Method, Response, StatusCode};
use tokio::sync::oneshot;

use super::context::RequestContext;
use super::error;
use super::hit::HitHandler;
use super::not_found::NotFoundCache;
use super::outcome::{Answer, Attempt, CacheStatus, PassReason};
use super::pass::{self, Forward, Relay};
use super::private::PrivateHandler;
use crate::core::digest::Digest;
use crate::core::feed::Unusable;
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::core::policy::key::Key;
use crate::engine::{
    Admission, CachedFeed, Engine, FeedCache, FetchResult, NegativeEntry, RefreshReason, RefreshResult, Refresher,
    Rejection, SniffError, SniffedFeed, Sniffer, Upstreams,
};
use crate::net::body::Body;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::SingleFlight;

/// How long requests wait for the first one for their URL. There is a limit because it may be a long poll.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// A reader that has the origin's response waits this long for our own fetch, or for `stale_wait` if that is longer.
const FETCH_WAIT: Duration = Duration::from_secs(5);

/// What was known when a request was forwarded.
struct Miss<'a> {
    context: &'a RequestContext,
    key: Key,
    is_suspended: bool,
    negative: Option<NegativeEntry>,
    /// The stamp of the site's latest purge.
    purge: i64,
}

pub struct MissHandler {
    /// The cache lock: requests for an unknown URL wait for the first, so that the origin sees only one.
    first_requests: SingleFlight<Key, ()>,
    not_found: Arc<NotFoundCache>,
    hits: Arc<HitHandler>,
    private: Arc<PrivateHandler>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    sniffer: Arc<Sniffer>,
    admission: Arc<Admission>,
    upstreams: Arc<Upstreams>,
    clock: Clock,
}

impl MissHandler {
    pub fn new(engine: &Engine, hits: Arc<HitHandler>, private: Arc<PrivateHandler>) -> Self {
        Self {
            first_requests: SingleFlight::default(),
            not_found: Arc::new(NotFoundCache::new(engine)),
            hits,
            private,
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            sniffer: engine.sniffer.clone(),
            admission: engine.admission.clone(),
            upstreams: engine.upstreams.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// `may_coalesce` is cleared, so that a request waits for another at most once.
    pub async fn on_miss(
        &self,
        context: &RequestContext,
        key: Key,
        suspended: Option<Arc<CachedFeed>>,
        may_coalesce: &mut bool,
    ) -> Attempt {
        let now = self.clock.now();
        if let Some(feed) = &suspended {
            feed.mark_requested(now);
        }
        if let Some(not_found) = self.not_found.answer(context, &key).await {
            return Attempt::Answered(not_found);
        }
        let negative = self.cache.negative.get(&key, now);
        // Those who wait go on when `_lock` is dropped.
        let (_lock, unlocked) = oneshot::channel::<()>();
        if negative.is_none() && suspended.is_none() && std::mem::take(may_coalesce) {
            let mut first = self.first_requests.join(&key, |_| async move { unlocked.await.unwrap_or_default() });
            if !first.is_leader {
                self.clock.within(LOCK_TIMEOUT, first.wait()).await;
                return Attempt::RETRY;
            }
            if self.cache.get(&key).is_some() {
                return Attempt::RETRY;
            }
        }

        let conditions = &context.conditions;
        let has_our_validators = match &suspended {
            Some(feed) => {
                let is_foreign = conditions.tags.is_empty()
                    && (conditions.listed > 0 || conditions.modified_since > feed.current.date);
                !is_foreign && !context.request.headers.contains_key(RANGE)
            }
            None => conditions.tags.iter().any(|listed| listed.weak),
        };
        let purge = self.cache.purges.latest(key.site());
        let miss = Miss { context, key, is_suspended: suspended.is_some(), negative, purge };
        match pass::forward(context, if has_our_validators { Forward::Unconditional } else { Forward::Verbatim }).await
        {
            Ok((response, relay)) => {
                if response.status() == StatusCode::NOT_FOUND {
                    self.not_found.suspect(&miss.key, miss.is_suspended);
                }
                let has_body = has_our_validators || context.request.method == Method::GET;
                self.on_response(&miss, response, has_body, relay).await
            }
            Err(failure) => Attempt::Answered(error::origin_failure(context, &failure).with_status(CacheStatus::Miss)),
        }
    }

    async fn on_response(
        &self,
        miss: &Miss<'_>,
        response: Response<Body>,
        has_body: bool,
        relay: Relay<'_>,
    ) -> Attempt {
        let media = MediaType::of(response.headers());
        let not_feed = || NegativeEntry::NotFeed(Digest::of(media.essence.as_bytes()).short());
        let may_be_new = matches!(miss.negative, None | Some(NegativeEntry::Inconclusive | NegativeEntry::NotAdmitted));
        let (negative, response) = match response.status() {
            StatusCode::OK if has_body => {
                if miss.negative == Some(NegativeEntry::TooLarge)
                    || (miss.negative == Some(not_feed()) && !media.suggests_feed())
                {
                    return self.finish(miss, None, relay.finish(response));
                }
                match self.sniffer.sniff(response, &miss.context.settings, None).await {
                    Ok(mut sniffed) => {
                        let reservation = std::mem::take(&mut sniffed.response.reservation);
                        return match self.admit(miss, sniffed).await {
                            Attempt::Answered(Answer { response, outcome }) => Attempt::Answered(Answer {
                                response: reservation.hold_until_sent(response).await,
                                outcome,
                            }),
                            attempt => attempt,
                        };
                    }
                    Err(SniffError::Rejected(Rejection::Unusable(Unusable::NotFeed), response)) => {
                        (not_feed(), response)
                    }
                    Err(SniffError::Rejected(Rejection::TooLarge, response)) => (NegativeEntry::TooLarge, response),
                    Err(SniffError::Rejected(_, response)) => (NegativeEntry::Inconclusive, response),
                    Err(SniffError::Broken(status, cause)) => {
                        let answer = error::gateway_error(miss.context, status, &cause);
                        return self.finish(miss, Some(NegativeEntry::Inconclusive), answer);
                    }
                }
            }
            _ if !may_be_new => return self.finish(miss, None, relay.finish(response)),
            // These responses don't show the whole document, so it takes a fetch of our own to learn what it is.
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::IM_USED | StatusCode::NOT_MODIFIED
                if media.may_be_feed() =>
            {
                match self.fetch_and_serve(miss, RefreshReason::Miss).await {
                    Ok(attempt) => return attempt,
                    Err(later @ (NegativeEntry::RetryAt(_) | NegativeEntry::NotAdmitted)) => (later, response),
                    // Whatever it is, fetching again at each conditional request would double the origin's load.
                    Err(_) => (NegativeEntry::Unshareable, response),
                }
            }
            _ => (NegativeEntry::Inconclusive, response),
        };
        self.finish(miss, Some(negative), relay.finish(response))
    }

    /// Starts caching a feed that a reader's request brought to light, if it may be shared.
    async fn admit(&self, miss: &Miss<'_>, sniffed: Box<SniffedFeed>) -> Attempt {
        let context = miss.context;
        let reason = match FetchResult::uncacheable(&context.target(miss.key.clone()), &sniffed.feed.headers) {
            Some(FetchResult::Varies(names)) => {
                self.cache.put_varies(miss.key.unvaried(), names);
                return Attempt::Retry { was_forwarded: true };
            }
            // A response to a cookie may be private only because of that cookie, so our own fetch still gets a try.
            Some(_) if !context.request.headers.contains_key(COOKIE) => None,
            None if context.is_like_our_fetch() && !miss.is_suspended => {
                let mut feed = sniffed.feed.clone();
                feed.baseline.asked_with(context.conditions.offer.has(Coding::Gzip));
                Some(RefreshReason::MissWithFeed { feed, purge: miss.purge })
            }
            _ if matches!(miss.negative, Some(NegativeEntry::Unshareable | NegativeEntry::RetryAt(_))) => None,
            _ => Some(RefreshReason::Miss),
        };
        let negative = match reason {
            Some(reason) => match self.fetch_and_serve(miss, reason).await {
                Ok(attempt) => return attempt,
                Err(negative) => Some(negative),
            },
            None => miss.negative.is_none().then_some(NegativeEntry::Inconclusive),
        };
        if let Some(negative) = negative {
            self.cache.negative.put(&miss.key, negative, self.clock.now());
        }
        let is_refused = negative == Some(NegativeEntry::NotAdmitted);
        let reason = if is_refused { PassReason::NotAdmitted } else { PassReason::Unshareable };
        Attempt::Answered(self.private.answer_from(context, *sniffed).await.with_status(CacheStatus::Pass(reason)))
    }

    /// Answers from our own fetch. The error says what that found instead of a feed to share.
    async fn fetch_and_serve(&self, miss: &Miss<'_>, reason: RefreshReason) -> Result<Attempt, NegativeEntry> {
        let was_refused = miss.negative == Some(NegativeEntry::NotAdmitted);
        if !miss.is_suspended
            && !self.admission.allows(&miss.key, was_refused, &self.upstreams.config(), self.clock.now()).await
        {
            return Err(NegativeEntry::NotAdmitted);
        }
        let settings = &miss.context.settings;
        let mut flight = self.refresher.refresh(&miss.context.target(miss.key.clone()), reason);
        let Some(result) = self.clock.within(settings.stale_wait.max(FETCH_WAIT), flight.result()).await else {
            return Err(NegativeEntry::RetryAt(self.clock.now() + settings.origin_timeout));
        };
        match result {
            Ok(RefreshResult::Feed(feed)) if !feed.is_suspended() => {
                Ok(self.hits.serve(miss.context, feed, CacheStatus::Miss, self.clock.now()).await)
            }
            Ok(RefreshResult::Feed(feed)) if feed.status.trouble.is_none() => Err(NegativeEntry::Unshareable),
            Ok(RefreshResult::Feed(feed)) => Err(NegativeEntry::after_failure(&feed.status)),
            Ok(RefreshResult::Superseded) => Ok(Attempt::Retry { was_forwarded: true }),
            Ok(RefreshResult::Uncacheable(negative)) => Err(negative),
            Err(_) => Err(NegativeEntry::Inconclusive),
        }
    }

    /// Ends a miss that brought no feed, and remembers what it `learnt` of the URL.
    fn finish(&self, miss: &Miss<'_>, learnt: Option<NegativeEntry>, answer: Answer) -> Attempt {
        if let Some(negative) = learnt {
            self.cache.negative.put(&miss.key, negative, self.clock.now());
        }
        Attempt::Answered(answer.with_status(match learnt.or(miss.negative) {
            Some(NegativeEntry::NotFeed(_)) => CacheStatus::Pass(PassReason::NotFeed),
            Some(NegativeEntry::TooLarge) => CacheStatus::Pass(PassReason::TooLarge),
            Some(NegativeEntry::NotAdmitted) => CacheStatus::Pass(PassReason::NotAdmitted),
            Some(NegativeEntry::Unshareable) => CacheStatus::Pass(PassReason::Unshareable),
            Some(NegativeEntry::Inconclusive | NegativeEntry::RetryAt(_)) | None => CacheStatus::Miss,
        }))
    }
}
