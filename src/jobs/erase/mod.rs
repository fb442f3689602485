//! Erases an item, a feed or a host from the history, for good.

mod error;
mod item;
mod location;
mod search;

use std::sync::Arc;
use std::time::Duration;

pub use error::EraseError;
use item::ItemEraser;
pub use location::FeedLocation;

use super::backfill::Backfill;
use super::notices::NoticeWatcher;
use crate::core::policy::key::Key;
use crate::engine::{Engine, FeedCache, Refresher, Upstreams};
use crate::runtime::clock::Clock;
use crate::runtime::task::TaskError;
use crate::store::{Notice, NoticeKind, Store, StoreError};

/// A scrub fails while anyone reads the store, which a running server does for moments at a time.
const SCRUB_ATTEMPTS: u32 = 10;
const SCRUB_PAUSE: Duration = Duration::from_millis(100);

pub enum EraseScope {
    /// The item with this id or link.
    Item(String),
    Feed,
    Host,
}

pub struct Eraser {
    items: ItemEraser,
    store: Arc<dyn Store>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    upstreams: Arc<Upstreams>,
    notices: Arc<NoticeWatcher>,
    clock: Clock,
}

impl Eraser {
    pub fn new(engine: &Engine, backfill: Arc<Backfill>, notices: Arc<NoticeWatcher>) -> Self {
        Self {
            items: ItemEraser::new(engine, backfill),
            store: engine.store.clone(),
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            upstreams: engine.upstreams.clone(),
            notices,
            clock: engine.clock.clone(),
        }
    }

    /// Makes a host's feeds stale, and returns how many it has.
    pub async fn purge_host(&self, location: &FeedLocation) -> Result<u64, EraseError> {
        if !self.cache.purges.purge(location.site()).await {
            let (store, cause) = (self.upstreams.config().store.to_string(), "it did not take the purge".to_owned());
            return Err(StoreError::Unavailable { store, cause }.into());
        }
        match self.store.usage(location.site()).await?.of_site {
            0 => Err(EraseError::Unknown(location.host().to_owned())),
            feeds => Ok(feeds),
        }
    }

    /// Returns how many stored feeds were touched. The work goes on to its end even if the caller stops waiting.
    pub async fn erase(self: &Arc<Self>, location: FeedLocation, scope: EraseScope) -> Result<usize, EraseError> {
        let this = Arc::clone(self);
        tokio::spawn(async move { this.erase_and_scrub(&location, &scope).await }).await.map_err(TaskError::from)?
    }

    async fn erase_and_scrub(&self, location: &FeedLocation, scope: &EraseScope) -> Result<usize, EraseError> {
        let is_host = matches!(scope, EraseScope::Host);
        let keys = location.stored_keys(&*self.store, &self.upstreams.config(), is_host).await?;
        let erased = match scope {
            EraseScope::Item(name) if !keys.is_empty() => self.items.erase(&keys, name).await,
            EraseScope::Item(_) => Ok(0),
            EraseScope::Feed | EraseScope::Host => self.erase_feeds(location, is_host, &keys).await,
        };
        // These two run also after a failure or with nothing found, to finish what an earlier attempt left undone.
        let applied = self.notices.catch_up().await;
        let scrubbed = self.scrub().await;
        let erased = erased?;
        scrubbed?;
        applied?;
        let subject = if is_host { location.host().to_owned() } else { location.to_string() };
        if erased == 0 {
            return Err(EraseError::Unknown(subject));
        }
        let what = if matches!(scope, EraseScope::Item(_)) { "an item" } else { "the history" };
        tracing::info!(feeds = erased, "erased {what} of {subject}");
        Ok(erased)
    }

    async fn erase_feeds(&self, location: &FeedLocation, is_host: bool, keys: &[Key]) -> Result<usize, EraseError> {
        let mut removed = 0;
        for key in keys {
            removed += usize::from(self.refresher.remove(key).await?);
            if !is_host || key.site() != location.site() {
                self.announce(NoticeKind::FeedErased(key.id())).await?;
            }
        }
        // Memory and the statistics may know feeds that the store doesn't.
        if is_host {
            self.announce(NoticeKind::SiteErased(location.site())).await?;
        } else {
            for key in location.unvaried_keys(&self.upstreams.config()).iter().filter(|key| !keys.contains(key)) {
                self.announce(NoticeKind::FeedErased(key.id())).await?;
            }
        }
        Ok(removed)
    }

    async fn announce(&self, event: NoticeKind) -> Result<(), StoreError> {
        self.store.announce(Notice { stamp: self.clock.now().0, event }).await
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        for _ in 1..SCRUB_ATTEMPTS {
            match self.store.scrub().await {
                Err(StoreError::Unavailable { .. }) => tokio::time::sleep(SCRUB_PAUSE).await,
                done => return done,
            }
        }
        self.store.scrub().await
    }
}
