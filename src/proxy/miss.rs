//! A request for a URL at which no feed is served. It is forwarded, and a feed in the response is cached.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, COOKIE};
use http::{Response, StatusCode};
use tokio::sync::oneshot;

use super::context::RequestContext;
use super::error;
use super::hit::HitHandler;
use super::not_found::NotFoundCache;
use super::outcome::{Answer, Attempt, CacheStatus, PassReason};
use super::pass::{self, Relay};
use super::private::PrivateHandler;
use super::variants::VariantHandler;
use crate::core::digest::Digest;
use crate::core::feed::Unusable;
use crate::core::http::coding::Coding;
use crate::core::http::list;
use crate::core::http::media::MediaType;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::key::{Key, is_named_like_feed, varies_by_ignored};
use crate::core::policy::unshared::Unshared;
use crate::engine::{
    Admission, CacheEntry, CachedFeed, Delay, Engine, Evidence, FeedCache, FetchResult, FetchedFeed, MAX_WAIT,
    NegativeEntry, RefreshReason, RefreshResult, Refresher, Rejection, Requester, SniffError, SniffedFeed, Sniffer,
    Upstreams,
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
    variants: Arc<VariantHandler>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    sniffer: Arc<Sniffer>,
    admission: Arc<Admission>,
    upstreams: Arc<Upstreams>,
    clock: Clock,
}

impl MissHandler {
    pub fn new(
        engine: &Engine,
        hits: Arc<HitHandler>,
        private: Arc<PrivateHandler>,
        variants: Arc<VariantHandler>,
    ) -> Self {
        Self {
            first_requests: SingleFlight::default(),
            not_found: Arc::new(NotFoundCache::new(engine)),
            hits,
            private,
            variants,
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

        let purge = self.cache.purges.latest(key.site());
        let miss = Miss { context, key, is_suspended: suspended.is_some(), negative, purge };
        match pass::forward(context, self.private.mode(context, suspended.map(CacheEntry::Feed).as_ref())).await {
            Ok((response, relay)) => {
                if response.status() == StatusCode::NOT_FOUND {
                    self.not_found.suspect(&miss.key, miss.is_suspended);
                }
                if response.status() == StatusCode::FORBIDDEN && looks_like_poll(context, &miss.key) {
                    context.origin.health.note_forbidden_poll(now);
                }
                if relay.has_document(&response) {
                    self.on_document(&miss, response, relay).await
                } else {
                    self.without_document(&miss, response, relay).await
                }
            }
            Err(failure) => Attempt::Answered(error::origin_failure(context, &failure).with_status(CacheStatus::Miss)),
        }
    }

    async fn on_document(&self, miss: &Miss<'_>, response: Response<Body>, relay: Relay<'_>) -> Attempt {
        let media = MediaType::of(response.headers());
        let not_feed = NegativeEntry::NotFeed(Digest::of(media.essence.as_bytes()).short());
        let is_known = miss.negative == Some(NegativeEntry::TooLarge)
            || (miss.negative == Some(not_feed) && !media.suggests_feed());
        let may_share = miss.negative.and_then(NegativeEntry::cause).is_none();
        let max_wait = if may_share { MAX_WAIT } else { miss.context.settings.stale_wait };
        let (learnt, mut answer) = if is_known {
            (None, relay.finish(response))
        } else {
            match self.sniffer.sniff(response, &miss.context.settings, Requester::Client(max_wait)).await {
                Ok(sniffed) => return self.admit(miss, sniffed, relay).await,
                // With the origin's answer, a delta reader would have no tag that its next delta could start from.
                Err(SniffError::Rejected(Rejection::OutOfMemory(_), _))
                    if may_share && miss.context.conditions.wants_delta =>
                {
                    return Attempt::Answered(error::busy(Degradation::Refused).with_status(CacheStatus::Miss));
                }
                Err(error @ SniffError::Rejected(Rejection::OutOfMemory(_), _)) => {
                    (None, relay.finish_unsniffed(error))
                }
                Err(SniffError::Rejected(Rejection::Unusable(Unusable::NotFeed), response)) => {
                    (Some(not_feed), relay.finish(response))
                }
                Err(SniffError::Rejected(Rejection::TooLarge, response)) => {
                    (Some(NegativeEntry::TooLarge), relay.finish(response))
                }
                Err(error) => (Some(NegativeEntry::Inconclusive), relay.finish_unsniffed(error)),
            }
        };
        if learnt.or(miss.negative) == Some(NegativeEntry::TooLarge) && (media.suggests_feed() || miss.is_suspended) {
            self.private.report(miss.context, &mut answer, Unshared::TooLarge, Evidence::Indirect);
        }
        self.finish(miss, learnt, answer)
    }

    async fn without_document(&self, miss: &Miss<'_>, response: Response<Body>, relay: Relay<'_>) -> Attempt {
        let (context, media) = (miss.context, MediaType::of(response.headers()));
        let may_be_new = matches!(miss.negative, None | Some(NegativeEntry::Inconclusive | NegativeEntry::NotAdmitted));
        // It takes a fetch of our own to learn what is behind these responses. Any page's reload would cause one, so
        // without a sign of a feed we wait for the next 200.
        let hides_feed = matches!(response.status().as_u16(), 200 | 206 | 226 | 304)
            && media.may_be_feed()
            && !relay.is_our_304(&response)
            && (media.suggests_feed() || miss.is_suspended || looks_like_poll(context, &miss.key));
        let learnt = match (may_be_new, hides_feed) {
            (true, true) => match self.fetch_and_serve(miss, RefreshReason::Miss, None).await {
                Ok(attempt) => return attempt,
                Err(negative) => Some(negative),
            },
            _ => miss.negative.is_none().then_some(NegativeEntry::Inconclusive),
        };
        let cause = learnt.or(miss.negative).and_then(NegativeEntry::cause);
        let mut answer = self.private.without_document(context, response, relay, cause);
        if let Some(cause) = learnt.and_then(NegativeEntry::cause).filter(|cause| cause.is_of_response()) {
            self.private.report(context, &mut answer, cause, Evidence::Indirect);
        }
        self.finish(miss, learnt, answer)
    }

    /// Starts caching a feed that a reader's request brought to light, if it may be shared.
    async fn admit(&self, miss: &Miss<'_>, mut sniffed: Box<SniffedFeed>, relay: Relay<'_>) -> Attempt {
        let (context, own) = (miss.context, &mut sniffed.feed);
        let is_like_ours = context.is_like_our_fetch() && !varies_by_ignored(&own.headers, &context.settings);
        let fetched = match (FetchResult::uncacheable(&context.target(miss.key.clone()), &own.headers), miss.negative) {
            (Some(FetchResult::Varies(names)), _) => {
                self.cache.put_varies(miss.key.unvaried(), names);
                return Attempt::Retry { was_forwarded: true };
            }
            // A response to a cookie may be private only because of that cookie, so our own fetch still gets a try.
            (Some(FetchResult::Refused(cause, _)), _) if !context.request.headers.contains_key(COOKIE) => {
                Err(NegativeEntry::Private(cause))
            }
            (None, _) if is_like_ours && !miss.is_suspended => {
                let mut feed = own.clone();
                own.release();
                feed.baseline.asked_with(context.conditions.offer.has(Coding::Gzip));
                self.fetch_and_serve(miss, RefreshReason::MissWithFeed { feed, purge: miss.purge }, Some(own)).await
            }
            (_, Some(earlier @ (NegativeEntry::Unshareable(_) | NegativeEntry::RetryAt(_)))) => Err(earlier),
            _ => {
                own.release();
                self.fetch_and_serve(miss, RefreshReason::Miss, Some(own)).await
            }
        };
        let negative = match fetched {
            Ok(attempt) => return attempt,
            Err(negative) => negative,
        };
        let answer =
            self.private.answer_from(context, *sniffed, relay, negative.cause().unwrap_or(Unshared::FetchFailed));
        self.finish(miss, Some(negative), answer.await)
    }

    /// Answers from our own fetch. The error says what that found instead of a feed to share. `own` is the feed that
    /// the request itself got.
    async fn fetch_and_serve(
        &self,
        miss: &Miss<'_>,
        reason: RefreshReason,
        own: Option<&FetchedFeed>,
    ) -> Result<Attempt, NegativeEntry> {
        let (context, settings) = (miss.context, &miss.context.settings);
        let was_refused = miss.negative == Some(NegativeEntry::NotAdmitted);
        if !miss.is_suspended
            && !self.admission.allows(&miss.key, was_refused, &self.upstreams.config(), self.clock.now()).await
        {
            return Err(NegativeEntry::NotAdmitted);
        }
        let flight = self.refresher.refresh(&context.target(miss.key.clone()), reason);
        let result = match self.refresher.wait_for(flight, settings.stale_wait.max(FETCH_WAIT)).await {
            Ok(result) => result,
            Err(Delay::Own) => {
                return Ok(Attempt::Answered(error::busy(Degradation::Refused).with_status(CacheStatus::Miss)));
            }
            Err(Delay::Origin) => return Err(NegativeEntry::RetryAt(self.clock.now() + settings.origin_timeout)),
        };
        let negative = match result {
            Ok(RefreshResult::Feed(feed)) if !feed.is_suspended() && self.variants.applies(context, &feed) => {
                if let Some(own) = own {
                    self.variants.learn(context, &feed, own);
                }
                return Ok(Attempt::Retry { was_forwarded: true });
            }
            Ok(RefreshResult::Feed(feed)) if !feed.is_suspended() => {
                return Ok(self.hits.serve(context, feed, CacheStatus::Miss, self.clock.now()).await);
            }
            Ok(RefreshResult::Reloaded(_) | RefreshResult::Superseded) => {
                return Ok(Attempt::Retry { was_forwarded: true });
            }
            Ok(RefreshResult::Feed(feed)) if feed.status.trouble.is_none() => {
                NegativeEntry::Unshareable(feed.unshared.unwrap_or(Unshared::FetchFailed))
            }
            Ok(RefreshResult::Feed(feed)) => NegativeEntry::after_failure(&feed.status),
            Ok(RefreshResult::Uncacheable(negative)) => negative,
            Err(_) => NegativeEntry::Inconclusive,
        };
        // To fetch again at each request would double the origin's load.
        Err(if negative == NegativeEntry::Inconclusive {
            NegativeEntry::Unshareable(Unshared::FetchFailed)
        } else {
            negative
        })
    }

    /// Ends a miss that brought no feed to share, and remembers what it `learnt` of the URL.
    fn finish(&self, miss: &Miss<'_>, learnt: Option<NegativeEntry>, answer: Answer) -> Attempt {
        if let Some(negative) = learnt {
            self.cache.negative.put(&miss.key, negative, self.clock.now());
        }
        Attempt::Answered(answer.with_status(match learnt.or(miss.negative) {
            Some(NegativeEntry::NotFeed(_)) => CacheStatus::Pass(PassReason::NotFeed),
            Some(NegativeEntry::TooLarge) => CacheStatus::Pass(PassReason::TooLarge),
            Some(NegativeEntry::NotAdmitted) => CacheStatus::Pass(PassReason::NotAdmitted),
            Some(NegativeEntry::Private(_) | NegativeEntry::Unshareable(_) | NegativeEntry::RetryAt(_)) => {
                CacheStatus::Pass(PassReason::Unshareable)
            }
            Some(NegativeEntry::Inconclusive) | None => CacheStatus::Miss,
        }))
    }
}

pub fn looks_like_poll(context: &RequestContext, key: &Key) -> bool {
    let mut accepted = list::members(&context.request.headers, &ACCEPT).take(1).map(MediaType::parse);
    context.conditions.wants_delta || is_named_like_feed(key) || accepted.any(|first| first.suggests_feed())
}
