//! Caches the origin's 404 for a feed, so that the readers of a removed blog don't load it.

use std::num::NonZero;
use std::sync::Arc;

use http::StatusCode;
use http::header::{ACCEPT, ORIGIN};
use lru::LruCache;
use parking_lot::Mutex;

use super::context::RequestContext;
use super::error;
use super::outcome::{Answer, CacheStatus};
use crate::core::http::text;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::key::{FeedId, Key, is_named_like_feed};
use crate::core::time::Time;
use crate::engine::{Engine, FeedCache, Fetcher, Target};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::SingleFlight;

const MAX_ENTRIES: NonZero<usize> = NonZero::new(100_000).expect("not zero");

#[derive(Clone, Copy)]
enum NotFound {
    /// A reader got a 404. That may be due to its headers, so it only makes us ask for ourselves.
    Suspected,
    /// Our own request got a 404. It was sent at this time, after the purge with this stamp.
    Confirmed { at: Time, purge: i64 },
}

pub struct NotFoundCache {
    entries: Mutex<LruCache<FeedId, NotFound>>,
    checks: SingleFlight<Key, bool>,
    cache: Arc<FeedCache>,
    fetcher: Arc<Fetcher>,
    clock: Clock,
}

impl NotFoundCache {
    pub fn new(engine: &Engine) -> Self {
        Self {
            entries: Mutex::new(LruCache::sparse(MAX_ENTRIES)),
            checks: SingleFlight::default(),
            cache: engine.cache.clone(),
            fetcher: engine.fetcher.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// Notes that a reader got a 404 here.
    pub fn suspect(&self, key: &Key, was_feed: bool) {
        if was_feed || is_named_like_feed(key) {
            self.entries.lock().get_or_insert(key.id(), || NotFound::Suspected);
        }
    }

    pub async fn answer(self: &Arc<Self>, context: &RequestContext, key: &Key) -> Option<Answer> {
        let settings = &context.settings;
        let ttl = settings.refresh.map_or(settings.not_found_for, |refresh| refresh.min(settings.not_found_for));
        if ttl.is_zero() || is_from_browser(context) {
            return None;
        }
        let entry = *self.entries.lock().get(&key.id())?;
        let is_fresh = matches!(entry, NotFound::Confirmed { at, purge }
            if self.clock.now().is_within(ttl, at) && purge >= self.cache.purges.latest(key.site()));
        if !is_fresh {
            let mut check = self.checks.join(key, |_| Arc::clone(self).check(context.target(key.clone())));
            let Some(Ok(true)) = self.clock.within(settings.stale_wait, check.result()).await else { return None };
        }
        let mut answer = error::text(AnswerKind::NotFound, StatusCode::NOT_FOUND, "There is no feed here.");
        answer = answer.after_origin_status(StatusCode::NOT_FOUND);
        answer.outcome.feed = Some(key.id());
        Some(answer.with_status(if is_fresh { CacheStatus::Hit } else { CacheStatus::Revalidated }))
    }

    async fn check(self: Arc<Self>, target: Target) -> bool {
        let confirmed =
            NotFound::Confirmed { at: self.clock.now(), purge: self.cache.purges.latest(target.key.site()) };
        let is_not_found = self.fetcher.is_not_found(&target).await;
        let mut entries = self.entries.lock();
        if is_not_found {
            entries.put(target.key.id(), confirmed);
        } else {
            entries.pop(&target.key.id());
        }
        is_not_found
    }
}

/// A person should get the site's own error page, and a script on a page needs the site's CORS headers.
fn is_from_browser(context: &RequestContext) -> bool {
    let headers = &context.request.headers;
    headers.contains_key(ORIGIN) || text(headers, &ACCEPT).is_some_and(|accept| accept.starts_with("text/html"))
}
