//! Applies the purges and erasures that are announced through the store, by other processes or by this one.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::backfill::Backfill;
use crate::core::policy::key::{FeedId, Key, SiteId};
use crate::engine::{Engine, FeedCache, Refresher, Renderer};
use crate::runtime::task::TaskError;
use crate::store::{Notice, NoticeKind, Notices, StoreError};

/// The statistics name feeds too, so an erasure must reach them. An error is a message for the operator.
#[async_trait]
pub trait ErasableStatistics: Send + Sync {
    /// The stamp of the last notice that was applied. A feed that has returned since keeps its new figures.
    async fn last_applied(&self) -> Result<i64, String>;

    async fn apply(&self, erased: &ErasedFeeds, stamp: i64) -> Result<(), String>;
}

#[derive(Debug, thiserror::Error)]
pub enum NoticeError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Task(#[from] TaskError),
    #[error("{0}")]
    Statistics(String),
}

/// The feeds that some notices of erasure concern.
#[derive(Default)]
pub struct ErasedFeeds {
    sites: HashSet<SiteId>,
    feeds: HashSet<FeedId>,
}

impl ErasedFeeds {
    fn of(kinds: impl Iterator<Item = NoticeKind>) -> Self {
        let mut erased = Self::default();
        for kind in kinds {
            match kind {
                NoticeKind::Purged(_) => {}
                NoticeKind::SiteErased(site) => erased.sites.extend([site]),
                NoticeKind::FeedErased(feed) | NoticeKind::ItemErased(feed) => erased.feeds.extend([feed]),
            }
        }
        erased
    }

    fn is_empty(&self) -> bool {
        self.sites.is_empty() && self.feeds.is_empty()
    }

    pub fn contains(&self, key: &Key) -> bool {
        (!self.sites.is_empty() && self.sites.contains(&key.site()))
            || (!self.feeds.is_empty() && self.feeds.contains(&key.id()))
    }
}

#[derive(Default)]
struct Cursor {
    /// The stamp of the last notice that was applied.
    stamp: i64,
    /// Memory is cleared twice, because a request that was under way at an erasure may put something back.
    must_clear_again: bool,
}

pub struct NoticeWatcher {
    cursor: tokio::sync::Mutex<Cursor>,
    notices: Arc<dyn Notices>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    renderer: Arc<Renderer>,
    backfill: Arc<Backfill>,
    statistics: Option<Arc<dyn ErasableStatistics>>,
}

impl NoticeWatcher {
    pub fn new(engine: &Engine, backfill: Arc<Backfill>, statistics: Option<Arc<dyn ErasableStatistics>>) -> Self {
        Self {
            cursor: tokio::sync::Mutex::default(),
            notices: engine.store.clone(),
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            renderer: engine.renderer.clone(),
            backfill,
            statistics,
        }
    }

    pub async fn tick(self: &Arc<Self>) {
        self.cache.purges.tick().await;
        let Ok(mut cursor) = self.cursor.try_lock() else { return };
        // A store that is down is reported by each fetch that it fails.
        if let Err(NoticeError::Statistics(error)) = self.apply_new(&mut cursor).await {
            tracing::error!("{error}; an erased feed stays in them until the next start");
        }
    }

    /// Returns when all that was announced before this call has been applied.
    pub async fn catch_up(self: &Arc<Self>) -> Result<(), NoticeError> {
        self.apply_new(&mut *self.cursor.lock().await).await
    }

    async fn apply_new(self: &Arc<Self>, cursor: &mut Cursor) -> Result<(), NoticeError> {
        let notices = self.notices.notices(cursor.stamp).await?;
        for Notice { stamp, event } in &notices {
            if let NoticeKind::Purged(site) = event {
                self.cache.purges.apply(*site, *stamp);
            }
        }
        let erased = ErasedFeeds::of(notices.iter().map(|notice| notice.event));
        let has_erasures = !erased.is_empty();
        if has_erasures || cursor.must_clear_again {
            let this = Arc::clone(self);
            tokio::task::spawn_blocking(move || this.clear_memory(&erased)).await.map_err(TaskError::from)?;
        }
        *cursor =
            Cursor { stamp: notices.last().map_or(cursor.stamp, |last| last.stamp), must_clear_again: has_erasures };
        if has_erasures { self.clear_statistics().await } else { Ok(()) }
    }

    fn clear_memory(self: &Arc<Self>, erased: &ErasedFeeds) {
        let evicted = self.cache.evict_erased(|key| erased.contains(key));
        self.backfill.forget(|key| erased.contains(key));
        self.renderer.clear();
        // A refresh that is under way puts back the version that it began with.
        for key in evicted.into_iter().filter(|key| self.refresher.is_refreshing(key)) {
            let this = Arc::clone(self);
            tokio::spawn(async move { this.refresher.exclusively(&key, async { this.cache.evict(&key) }).await });
        }
    }

    async fn clear_statistics(&self) -> Result<(), NoticeError> {
        let Some(statistics) = &self.statistics else { return Ok(()) };
        let notices = self.notices.notices(statistics.last_applied().await.map_err(NoticeError::Statistics)?).await?;
        let kinds = notices.iter().map(|notice| notice.event);
        let erased = ErasedFeeds::of(kinds.filter(|kind| !matches!(kind, NoticeKind::ItemErased(_))));
        match notices.last().filter(|_| !erased.is_empty()) {
            Some(last) => statistics.apply(&erased, last.stamp).await.map_err(NoticeError::Statistics),
            None => Ok(()),
        }
    }
}
