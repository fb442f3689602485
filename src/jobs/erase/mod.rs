//! Erases an item, a feed or a host from the history, for good.

mod error;
mod identity;
mod item;
mod location;
mod search;
mod takedown;

use std::sync::Arc;
use std::time::Duration;

pub use error::EraseError;
use item::ItemEraser;
pub use location::FeedLocation;
pub use takedown::Takedown;

use super::backfill::Backfill;
use super::notices::NoticeWatcher;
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

pub enum Erased {
    /// So many stored feeds were touched.
    Feeds(usize),
    /// An item was erased from a whole site.
    Item(Takedown),
}

impl Erased {
    pub fn feeds(&self) -> usize {
        match self {
            Self::Feeds(count) => *count,
            Self::Item(takedown) => takedown.erased.len(),
        }
    }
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

    /// The work goes on to its end even if the caller stops waiting.
    pub async fn erase(self: &Arc<Self>, location: FeedLocation, scope: EraseScope) -> Result<Erased, EraseError> {
        let this = Arc::clone(self);
        tokio::spawn(async move { this.erase_and_scrub(&location, &scope).await }).await.map_err(TaskError::from)?
    }

    async fn erase_and_scrub(&self, location: &FeedLocation, scope: &EraseScope) -> Result<Erased, EraseError> {
        let is_host = matches!(scope, EraseScope::Host);
        let erased = match scope {
            EraseScope::Item(name) => self.erase_item(location, name).await,
            EraseScope::Feed | EraseScope::Host => self.erase_feeds(location, is_host).await.map(Erased::Feeds),
        };
        // These two run also after a failure or with nothing found, to finish what an earlier attempt left undone.
        let applied = self.notices.catch_up().await;
        let scrubbed = self.scrub().await;
        let erased = erased?;
        scrubbed?;
        applied?;
        let is_site = is_host || matches!(erased, Erased::Item(_));
        let subject = if is_site { location.host().to_owned() } else { location.to_string() };
        if erased.feeds() > 0 {
            let what = if matches!(scope, EraseScope::Item(_)) { "an item" } else { "the history" };
            tracing::info!(feeds = erased.feeds(), "erased {what} of {subject}");
        }
        match erased {
            Erased::Item(takedown) if !takedown.not_erased.is_empty() => Err(EraseError::Incomplete(takedown)),
            Erased::Feeds(0) => Err(EraseError::Unknown(subject)),
            erased => Ok(erased),
        }
    }

    async fn erase_item(&self, location: &FeedLocation, name: &str) -> Result<Erased, EraseError> {
        let (keys, is_site) = location.keys_for_item(&*self.store, &self.upstreams.config()).await?;
        let host = location.host().to_owned();
        match (keys.is_empty(), is_site) {
            (true, true) => Err(EraseError::Unknown(host)),
            (true, false) => Ok(Erased::Feeds(0)),
            (false, false) => self.items.erase(&keys, name).await.map(Erased::Feeds),
            (false, true) => {
                let takedown = takedown::take_down(&self.items, &keys, name.trim()).await;
                if takedown.erased.is_empty() && takedown.not_erased.is_empty() {
                    return Err(EraseError::NoItem { feed: host, name: name.to_owned() });
                }
                Ok(Erased::Item(takedown))
            }
        }
    }

    async fn erase_feeds(&self, location: &FeedLocation, is_host: bool) -> Result<usize, EraseError> {
        let keys = &location.stored_keys(&*self.store, &self.upstreams.config(), is_host).await?;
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
