//! What is known of each URL. It is held in memory, and loaded from the store where memory has nothing.

use std::collections::HashSet;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};

use super::bodies::BodyCache;
use super::negative::{NegativeCache, NegativeEntry};
use super::purges::Purges;
use crate::config::Settings;
use crate::core::policy::key::{Key, is_keyed};
use crate::core::policy::status::Demand;
use crate::core::time::Time;
use crate::engine::feed::CachedFeed;
use crate::engine::target::Target;
use crate::runtime::cache::ShardedLru;
use crate::runtime::clock::Clock;
use crate::store::{FeedLog, StoreError, Stored};

/// The bytes that a `CacheEntry::Varies` takes beside its key.
const VARIES_WEIGHT: usize = 400;

#[derive(Clone)]
pub enum CacheEntry {
    Feed(Arc<CachedFeed>),
    /// The feeds at this URL have these request headers in their keys (RFC 9111 §4.1).
    Varies(Arc<[HeaderName]>),
}

/// What a refresh leaves under a key.
#[derive(Clone)]
pub enum RefreshResult {
    /// The feed may be failing or suspended.
    Feed(Arc<CachedFeed>),
    /// A resync took this from a shared store and didn't ask the origin, so it may be stale.
    Reloaded(Arc<CachedFeed>),
    /// The request must be looked up again, as when the origin has begun to vary the feed by a header.
    Superseded,
    /// No feed is cached under this key, and the fetch brought none.
    Uncacheable(NegativeEntry),
}

pub struct FeedCache {
    pub negative: NegativeCache,
    pub purges: Purges,
    entries: ShardedLru<Key, CacheEntry>,
    capacity: u64,
    /// Bodies get the memory that the entries leave.
    bodies: Arc<BodyCache>,
    log: Arc<dyn FeedLog>,
    clock: Clock,
}

impl FeedCache {
    pub fn new(capacity: u64, bodies: Arc<BodyCache>, purges: Purges, log: Arc<dyn FeedLog>, clock: Clock) -> Self {
        Self {
            negative: NegativeCache::default(),
            purges,
            entries: ShardedLru::default(),
            capacity,
            bodies,
            log,
            clock,
        }
    }

    /// Looks only in memory.
    pub fn get(&self, key: &Key) -> Option<CacheEntry> {
        self.entries.with(key, |entry| entry.clone())
    }

    /// Looks in memory, and then in the store.
    pub async fn load(&self, target: &Target) -> Result<Option<CacheEntry>, StoreError> {
        if let Some(entry) = self.get(&target.key) {
            return Ok(Some(entry));
        }
        let entry = match self.log.load(&target.key).await? {
            Stored::Nothing => return Ok(None),
            Stored::Feed(record) => CacheEntry::Feed(Arc::new(CachedFeed::from_record(target, *record))),
            Stored::Varies(names) => {
                CacheEntry::Varies(names.into_iter().filter(|name| is_keyed(name, &target.settings)).collect())
            }
        };
        // A fetch may have put a newer one there meanwhile.
        self.put_if(target.key.clone(), entry.clone(), |present| present.is_none());
        Ok(self.get(&target.key).or(Some(entry)))
    }

    /// Like `load`, for callers to whom anything but a feed is the same.
    pub async fn load_feed(&self, target: &Target) -> Option<Arc<CachedFeed>> {
        if let Ok(Some(CacheEntry::Feed(feed))) = self.load(target).await { Some(feed) } else { None }
    }

    /// Whether the feed has been erased or forgotten. A store that is down is no proof of that.
    pub async fn is_gone(&self, target: &Target) -> bool {
        matches!(self.load(target).await, Ok(None))
    }

    /// Like `resolve`, but returns `None` where that would have to ask the store.
    pub fn resolve_in_memory(&self, unvaried: &Key, request: &HeaderMap) -> Option<(Key, Option<Arc<CachedFeed>>)> {
        let (mut key, mut entry) = (unvaried.clone(), self.get(unvaried));
        if let Some(CacheEntry::Varies(names)) = &entry {
            key = unvaried.varied(names, request);
            entry = self.get(&key);
        }
        match entry {
            Some(CacheEntry::Feed(feed)) => Some((key, Some(feed))),
            _ => self.negative.get(&key, self.clock.now()).map(|_| (key, None)),
        }
    }

    /// Finds a request's full key, by the headers that the origin varies by, and the feed under that key.
    pub async fn resolve(
        &self,
        unvaried: &Key,
        request: &HeaderMap,
        target: impl Fn(Key) -> Target,
    ) -> (Key, Option<Arc<CachedFeed>>) {
        let (mut key, mut entry) = (unvaried.clone(), self.look_up(unvaried, &target).await);
        if let Some(CacheEntry::Varies(names)) = &entry {
            key = unvaried.varied(names, request);
            entry = self.look_up(&key, &target).await;
        }
        (key, if let Some(CacheEntry::Feed(feed)) = entry { Some(feed) } else { None })
    }

    async fn look_up(&self, key: &Key, target: &impl Fn(Key) -> Target) -> Option<CacheEntry> {
        let entry = self.get(key);
        if entry.is_some() || self.negative.get(key, self.clock.now()).is_some() {
            return entry;
        }
        Box::pin(self.load(&target(key.clone()))).await.unwrap_or_else(|error| {
            tracing::error!(feed = %key, "{error}");
            None
        })
    }

    /// Whether the feed may be served without asking the origin (RFC 9111 §4.2).
    pub fn is_fresh(&self, feed: &CachedFeed, settings: &Settings, now: Time) -> bool {
        feed.status.is_fresh(settings, now) && feed.status.purge >= self.purges.latest(feed.site)
    }

    /// Like `is_fresh`, for one demand. A failing origin is asked no more often for the sake of verifying.
    pub fn satisfies(&self, feed: &CachedFeed, demand: Demand, settings: &Settings, now: Time) -> bool {
        self.is_fresh(feed, settings, now)
            && (feed.status.trouble.is_some() || !feed.status.is_unverified(demand, settings, now))
    }

    pub fn put(&self, feed: impl Into<Arc<CachedFeed>>) -> Arc<CachedFeed> {
        let feed = feed.into();
        self.put_if(feed.key.clone(), CacheEntry::Feed(Arc::clone(&feed)), |_| true);
        if !feed.is_suspended() {
            self.negative.remove(&feed.key);
        }
        feed
    }

    pub fn put_varies(&self, key: Key, names: Vec<HeaderName>) {
        self.put_if(key, CacheEntry::Varies(names.into()), |_| true);
    }

    /// Rebuilds a feed's headers under a reloaded configuration. A newer fetch's result is not overwritten.
    pub fn reconfigure(&self, feed: &Arc<CachedFeed>, target: &Target) -> Arc<CachedFeed> {
        let mut rebuilt = CachedFeed::new(target, feed.version.clone(), feed.fetch_state());
        rebuilt.unreachable.clone_from(&feed.unreachable);
        rebuilt.mark_read(feed.last_read());
        let rebuilt = Arc::new(rebuilt);
        self.put_if(
            feed.key.clone(),
            CacheEntry::Feed(Arc::clone(&rebuilt)),
            |present| matches!(present, Some(CacheEntry::Feed(present)) if Arc::ptr_eq(present, feed)),
        );
        rebuilt
    }

    fn put_if(&self, key: Key, entry: CacheEntry, may_replace: impl FnOnce(Option<&CacheEntry>) -> bool) {
        let weight =
            if let CacheEntry::Feed(feed) = &entry { feed.weight() } else { key.as_str().len() + VARIES_WEIGHT };
        self.entries.insert_if(key, entry, weight, may_replace);
        self.entries.shrink_to(self.capacity);
        self.bodies.leave_room(self.entries.weight());
    }

    /// Drops an entry from memory. The store keeps it.
    pub fn evict(&self, key: &Key) {
        self.entries.remove(key);
        self.bodies.leave_room(self.entries.weight());
    }

    /// Drops erased feeds from memory, and returns their keys. It visits every entry.
    ///
    /// A body doesn't say which feed it was made from, so only the current documents of the other feeds stay.
    pub fn evict_erased(&self, is_erased: impl Fn(&Key) -> bool) -> Vec<Key> {
        let (mut evicted, mut documents) = (Vec::new(), HashSet::new());
        self.entries.remove_where(|key, entry| {
            let is_erased = is_erased(key);
            if is_erased {
                evicted.push(key.clone());
            } else if let CacheEntry::Feed(feed) = entry {
                documents.insert(feed.version.body());
            }
            is_erased
        });
        self.bodies.start_epoch(&documents);
        self.bodies.leave_room(self.entries.weight());
        evicted
    }
}
