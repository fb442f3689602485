//! What expiry and eviction both do to stored feeds.

use std::sync::Arc;

use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::engine::{CacheEntry, Coordinator, Engine, FeedCache, Refresher, Upstreams};
use crate::store::{Catalog, FeedLog, FeedRecord, StoreError, StoreUsage};

pub struct StoredFeeds {
    pub log: Arc<dyn FeedLog>,
    pub catalog: Arc<dyn Catalog>,
    pub refresher: Arc<Refresher>,
    pub coordinator: Coordinator,
    pub upstreams: Arc<Upstreams>,
    cache: Arc<FeedCache>,
}

impl StoredFeeds {
    pub fn new(engine: &Engine) -> Self {
        Self {
            log: engine.store.clone(),
            catalog: engine.store.clone(),
            refresher: engine.refresher.clone(),
            coordinator: engine.coordinator.clone(),
            upstreams: engine.upstreams.clone(),
            cache: engine.cache.clone(),
        }
    }

    pub fn last_read(&self, key: &Key, record: &FeedRecord) -> Time {
        match self.cache.get(key) {
            Some(CacheEntry::Feed(feed)) => feed.last_read().max(record.state.status.last_read),
            _ => record.state.status.last_read,
        }
    }

    /// Drops the text that left the feed before that time.
    pub async fn expire(&self, key: &Key, record: &FeedRecord, before: Time) -> Result<(), StoreError> {
        if before <= record.head.first_date {
            return Ok(());
        }
        match self.log.expire(key, record.head.version_id(), before).await {
            // The commit that caused the conflict has expired old text itself.
            Err(StoreError::VersionConflict) => Ok(()),
            done => done,
        }
    }

    /// Only the totals count here, so any site will do.
    pub async fn usage(&self) -> Result<StoreUsage, StoreError> {
        self.catalog.usage(SiteId(0)).await
    }
}
