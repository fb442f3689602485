//! Heeding what has been announced through the store, by other processes or by this one.

use std::collections::HashSet;
use std::sync::Arc;

use super::Proxy;
use super::erase::EraseError;
use crate::core::policy::key::{FeedId, Key, SiteId};
use crate::store::{Notice, NoticeKind};

#[derive(Default)]
pub struct Noticed {
    /// Of the last notice that was heeded.
    stamp: i64,
    /// A request that was under way at an erasure may have put something back since.
    looks_again: bool,
}

/// The feeds that some notices concern.
#[derive(Default)]
struct Erased {
    sites: HashSet<SiteId>,
    feeds: HashSet<FeedId>,
}

impl Erased {
    fn of(events: impl Iterator<Item = NoticeKind>) -> Self {
        let mut erased = Self::default();
        for event in events {
            match event {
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

    fn has(&self, key: &Key) -> bool {
        (!self.sites.is_empty() && self.sites.contains(&key.site()))
            || (!self.feeds.is_empty() && self.feeds.contains(&key.id()))
    }
}

impl Proxy {
    /// Called at the start, and then every second.
    pub(super) async fn heed_notices(self: &Arc<Self>) {
        let Ok(mut noticed) = self.noticed.try_lock() else { return };
        // A store that is down is reported by each fetch that it fails.
        if let Err(EraseError::Statistics(error)) = self.heed(&mut noticed).await {
            tracing::error!("{error}; an erased feed stays in them until the next start");
        }
    }

    /// Returns when all that was announced before is heeded.
    pub(super) async fn catch_up_on_notices(self: &Arc<Self>) -> Result<(), EraseError> {
        self.heed(&mut *self.noticed.lock().await).await
    }

    async fn heed(self: &Arc<Self>, noticed: &mut Noticed) -> Result<(), EraseError> {
        let notices = self.store.notices(noticed.stamp).await?;
        for Notice { stamp, event } in &notices {
            if let NoticeKind::Purged(site) = event {
                self.purges.heed(*site, *stamp);
            }
        }
        let erased = Erased::of(notices.iter().map(|notice| notice.event));
        let is_news = !erased.is_empty();
        if is_news || noticed.looks_again {
            let proxy = Arc::clone(self);
            tokio::task::spawn_blocking(move || proxy.clear_memory(&erased)).await.or(Err(EraseError::Interrupted))?;
        }
        *noticed = Noticed { stamp: notices.last().map_or(noticed.stamp, |last| last.stamp), looks_again: is_news };
        if is_news { self.clear_statistics().await } else { Ok(()) }
    }

    /// Nothing says which feed a body was made from, so only the current documents of other feeds stay.
    fn clear_memory(self: &Arc<Self>, erased: &Erased) {
        let (forgotten, documents) = self.directory.forget_all(|key| erased.has(key));
        self.views.setbacks.lock().retain(|key, _| !erased.has(key));
        self.bodies.keep_only(&documents);
        self.deltas.clear();
        self.views.clear();
        // A fetch that is under way puts back the version that it began with.
        for key in forgotten.into_iter().filter(|key| self.fetches.is_flying(key)) {
            let proxy = Arc::clone(self);
            tokio::spawn(async move { proxy.between_fetches(&key, async { proxy.directory.forget(&key) }).await });
        }
    }

    /// The statistics remember how far they have got, so that a feed which has returned keeps its new figures.
    async fn clear_statistics(&self) -> Result<(), EraseError> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        let notices = self.store.notices(ledger.heeded().await?).await?;
        let events = notices.iter().map(|notice| notice.event);
        let erased = Erased::of(events.filter(|event| !matches!(event, NoticeKind::ItemErased(_))));
        if let Some(last) = notices.last().filter(|_| !erased.is_empty()) {
            ledger.forget(|key| erased.has(key)).await?;
            ledger.set_heeded(last.stamp).await?;
        }
        Ok(())
    }
}
