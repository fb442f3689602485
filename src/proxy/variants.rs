//! Requests whose `Origin` or `User-Agent` may matter to the origin, although neither is in the feed's cache key.
//!
//! S3 sends CORS headers, and says `Vary: Origin`, only when it is asked with one. And `Vary: User-Agent` is mostly
//! boilerplate, by which to split a feed's history would cost most readers their deltas. So the first such request of
//! each kind in a day is forwarded, and its response shows whether the shared feed will do.

use std::sync::Arc;

use http::header::{ORIGIN, USER_AGENT, VARY};
use http::{HeaderMap, HeaderName, StatusCode};
use moka::sync::Cache;

use super::context::RequestContext;
use super::hit::{HitHandler, wants_body};
use super::outcome::{Attempt, CacheStatus, PassReason};
use super::private::PrivateHandler;
use super::{error, pass};
use crate::core::digest::{Digest, Hasher};
use crate::core::http::fields::Fields;
use crate::core::http::{hops, list, remove_where};
use crate::core::policy::degradation::Degradation;
use crate::core::policy::headers::is_cors;
use crate::core::policy::unshared::Unshared;
use crate::core::time::DAY;
use crate::engine::{
    CacheEntry, CachedFeed, Engine, FeedCache, FetchedFeed, MAX_WAIT, RefreshResult, Refresher, Rejection, Requester,
    SniffError, Sniffer,
};
use crate::runtime::cache::weighted_lru;
use crate::runtime::clock::Clock;

const CAPACITY: u64 = 4 << 20;
const ENTRY_WEIGHT: usize = 200;

#[derive(Clone)]
enum Variant {
    /// The origin sends the shared document, with these CORS headers.
    Shared(Arc<Fields>),
    Other,
}

pub struct VariantHandler {
    known: Cache<Digest, Variant>,
    hits: Arc<HitHandler>,
    private: Arc<PrivateHandler>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    sniffer: Arc<Sniffer>,
    clock: Clock,
}

impl VariantHandler {
    pub fn new(engine: &Engine, hits: Arc<HitHandler>, private: Arc<PrivateHandler>) -> Self {
        let weight = |variant: &Variant| match variant {
            Variant::Shared(cors) => ENTRY_WEIGHT + cors.weight(),
            Variant::Other => ENTRY_WEIGHT,
        };
        Self {
            known: weighted_lru(CAPACITY, weight),
            hits,
            private,
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            sniffer: engine.sniffer.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// Whether the origin might answer this request otherwise than it answered our fetch of `feed`.
    pub fn applies(&self, context: &RequestContext, feed: &CachedFeed) -> bool {
        let asks_cors = context.request.headers.contains_key(ORIGIN)
            && feed.headers.response.allowed_origin().is_none_or(|allowed| allowed != "*")
            && !feed.key.varies_by().contains(&ORIGIN)
            && !context.settings.ignores_vary(&ORIGIN);
        // A reader that has one of the shared feed's tags got it because its variant was the same.
        asks_cors
            || (feed.headers.response.may_vary_by_agent
                && context.conditions.tags.iter().all(|named| named.weak && !named.derived)
                && context.view().is_none()
                && wants_body(context, feed, self.clock.now()))
    }

    fn key(&self, context: &RequestContext, feed: &CachedFeed) -> Digest {
        let value = |name: HeaderName| context.request.headers.get(name).map_or(&[][..], |value| value.as_bytes());
        let agent = if feed.headers.response.may_vary_by_agent { value(USER_AGENT) } else { &[] };
        let day = self.clock.now().seconds().unsigned_abs() / DAY.as_secs();
        let mut key = Hasher::default();
        key.number(feed.id.0)
            .number(context.origin.generation)
            .number(self.cache.purges.latest(feed.site).cast_unsigned());
        key.number(day).field(value(ORIGIN)).field(agent).finish()
    }

    /// Remembers how the response to this request compares with `feed`, which has just been fetched.
    pub fn learn(&self, context: &RequestContext, feed: &CachedFeed, own: &FetchedFeed) -> bool {
        let is_shared = is_same(feed, own);
        let cors = own.headers.iter().filter(|(name, _)| is_cors(name));
        let variant = if is_shared { Variant::Shared(Arc::new(cors.collect())) } else { Variant::Other };
        self.known.insert(self.key(context, feed), variant);
        is_shared
    }

    pub async fn answer(&self, context: &RequestContext, feed: Arc<CachedFeed>) -> Attempt {
        let key = self.key(context, &feed);
        let mut attempt = match self.known.get(&key) {
            Some(Variant::Other) => {
                let answer = self.private.answer(context, Unshared::Variant).await;
                return Attempt::Answered(answer.with_status(CacheStatus::Pass(PassReason::Unshareable)));
            }
            None if feed.status.trouble.is_none() => self.compare(context, feed).await,
            Some(Variant::Shared(_)) | None => self.hits.on_hit(context, feed).await,
        };
        if let (Attempt::Answered(answer), Some(Variant::Shared(cors))) = (&mut attempt, self.known.get(&key))
            && context.request.headers.contains_key(ORIGIN)
        {
            replace_cors(answer.response.headers_mut(), cors.to_map());
        }
        attempt
    }

    async fn compare(&self, context: &RequestContext, mut feed: Arc<CachedFeed>) -> Attempt {
        let mode = self.private.mode(context, Some(&CacheEntry::Feed(Arc::clone(&feed))));
        let is_trouble = |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let (response, relay) = match pass::forward(context, mode).await {
            Ok((response, relay)) if !is_trouble(response.status()) => (response, relay),
            _ => return self.hits.on_hit(context, feed).await,
        };
        let passed = |answer: super::Answer| Attempt::Answered(answer.with_status(CacheStatus::Miss));
        if !relay.has_document(&response) {
            return passed(self.private.without_document(context, response, relay, None));
        }
        let mut sniffed = match self.sniffer.sniff(response, &context.settings, Requester::Client(MAX_WAIT)).await {
            Ok(sniffed) => sniffed,
            // The origin's answer would take our tag from a reader that has one.
            Err(SniffError::Rejected(Rejection::OutOfMemory(_), _)) if !context.conditions.tags.is_empty() => {
                return Attempt::Answered(error::busy(Degradation::Refused));
            }
            Err(error @ SniffError::Rejected(..)) if context.view().is_none() => {
                return passed(relay.finish_unsniffed(error));
            }
            Err(error) => {
                drop(error);
                return self.hits.on_hit(context, feed).await;
            }
        };
        sniffed.feed.release();
        // A difference may be only a new post.
        if !is_same(&feed, &sniffed.feed) {
            match Arc::clone(&self.refresher).resync(context.target(feed.key.clone())).await {
                Some(RefreshResult::Feed(newer)) if !newer.is_suspended() => feed = newer,
                _ => return Attempt::Retry { was_forwarded: true },
            }
        }
        if !self.learn(context, &feed, &sniffed.feed) {
            return passed(self.private.answer_from(context, *sniffed, relay, Unshared::Variant).await);
        }
        let now = self.clock.now();
        feed.mark_requested(now);
        let is_current = has_same_content(&feed, &sniffed.feed);
        drop(sniffed);
        if is_current {
            self.hits.serve(context, feed, CacheStatus::Miss, now).await
        } else {
            self.hits.on_hit(context, feed).await
        }
    }
}

/// Documents are compared only where the origin says that they may differ, since some differ at every request.
fn is_same(feed: &CachedFeed, own: &FetchedFeed) -> bool {
    let may_differ = feed.headers.response.may_vary_by_agent || list::contains(&own.headers, &VARY, ORIGIN.as_str());
    !may_differ || has_same_content(feed, own)
}

fn has_same_content(feed: &CachedFeed, own: &FetchedFeed) -> bool {
    feed.version.fingerprints().is_some_and(|shared| shared.has_content_of(&own.fingerprints))
}

fn replace_cors(headers: &mut HeaderMap, cors: HeaderMap) {
    if !cors.is_empty() || headers.keys().any(is_cors) {
        remove_where(headers, is_cors);
        headers.extend(cors);
        hops::extend(headers, VARY, ORIGIN.as_str());
    }
}
