//! Erasing an item, a feed or a host from the history, for good.

mod item;
mod place;
mod search;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::Proxy;
use super::refresh::Refreshed;
use crate::core::policy::key::Key;
use crate::stats::StatsError;
use crate::store::{Notice, NoticeKind, StoreError};
pub use place::FeedLocation;

/// A scrub fails while anyone reads the store, which a running server does for moments at a time.
const SCRUB_ATTEMPTS: u32 = 10;
const SCRUB_PAUSE: Duration = Duration::from_millis(100);

pub enum Scope {
    /// By its id or link.
    Item(String),
    Feed,
    Host,
}

#[derive(Debug, thiserror::Error)]
pub enum EraseError {
    #[error("nothing is kept of {0}")]
    Unknown(String),
    #[error("the history of {feed} has no item with the id or link {name:?}")]
    NoItem { feed: String, name: String },
    #[error("{count} items of {feed} have this link; name one by its id")]
    Ambiguous { feed: String, count: usize },
    #[error("the origin still serves this item in {0}; remove it there, and then erase it again")]
    StillServed(String),
    #[error(
        "the item is in the last document that {feed} gave, and there is no newer one ({cause}); \
         erase it again once there is, or erase the whole feed"
    )]
    InLastDocument { feed: String, cause: String },
    #[error("{0}; the work may be unfinished, so do it again")]
    Store(#[from] StoreError),
    #[error("{0}; the history is erased, but they may still name the feed")]
    Statistics(#[from] StatsError),
    #[error("the proxy is stopping; the work may be unfinished, so do it again")]
    Interrupted,
}

impl Proxy {
    /// Makes a host's feeds stale, and says how many it has.
    pub async fn purge_host(&self, place: &FeedLocation) -> Result<u64, EraseError> {
        if !self.purge(place.site()).await {
            let (store, cause) = (self.config().store.to_string(), "it did not take the purge".to_owned());
            return Err(StoreError::Unavailable { store, cause }.into());
        }
        match self.store.usage(place.site()).await?.of_site {
            0 => Err(EraseError::Unknown(place.host().to_owned())),
            feeds => Ok(feeds),
        }
    }

    /// Says how many stored feeds were touched. It goes on to the end even if the caller stops waiting.
    pub async fn erase(&self, place: FeedLocation, scope: Scope) -> Result<usize, EraseError> {
        let proxy = self.this.upgrade().ok_or(EraseError::Interrupted)?;
        let work = tokio::spawn(async move { proxy.erase_and_scrub(&place, &scope).await });
        work.await.unwrap_or(Err(EraseError::Interrupted))
    }

    async fn erase_and_scrub(self: &Arc<Self>, place: &FeedLocation, scope: &Scope) -> Result<usize, EraseError> {
        let keys = self.keys_at(place, matches!(scope, Scope::Host)).await?;
        let erased = match scope {
            Scope::Item(name) if !keys.is_empty() => self.erase_item(&keys, name).await,
            Scope::Item(_) => Ok(0),
            Scope::Feed | Scope::Host => self.erase_feeds(place, scope, &keys).await,
        };
        // Also after a failure or with nothing found: that finishes what was done, now or by an earlier attempt.
        let heeded = self.catch_up_on_notices().await;
        let scrubbed = self.scrub().await;
        let erased = erased?;
        scrubbed?;
        heeded?;
        let subject = if matches!(scope, Scope::Host) { place.host().to_owned() } else { place.to_string() };
        if erased == 0 {
            return Err(EraseError::Unknown(subject));
        }
        let what = if matches!(scope, Scope::Item(_)) { "an item" } else { "the history" };
        tracing::info!(feeds = erased, "erased {what} of {subject}");
        Ok(erased)
    }

    async fn erase_feeds(&self, place: &FeedLocation, scope: &Scope, keys: &[Key]) -> Result<usize, EraseError> {
        let is_host = matches!(scope, Scope::Host);
        let mut removed = 0;
        for key in keys {
            removed += usize::from(self.remove_feed(key).await?);
            if !is_host || key.site() != place.site() {
                self.tell(NoticeKind::FeedErased(key.id())).await?;
            }
        }
        // Memory and the statistics may know feeds that the store doesn't.
        if is_host {
            self.tell(NoticeKind::SiteErased(place.site())).await?;
        } else {
            for key in place.plain_keys(&self.config()).iter().filter(|key| !keys.contains(key)) {
                self.tell(NoticeKind::FeedErased(key.id())).await?;
            }
        }
        Ok(removed)
    }

    pub(super) async fn remove_feed(&self, key: &Key) -> Result<bool, StoreError> {
        let remove = async {
            let removed = self.store.remove(key).await;
            self.directory.forget(key);
            self.views.setbacks.lock().remove(key);
            removed
        };
        self.between_fetches(key, remove).await
    }

    /// Takes the place of a fetch, so that none writes back what it had read before. Requests that meet it start over.
    pub(super) async fn between_fetches<T>(&self, key: &Key, work: impl Future<Output = T>) -> T {
        loop {
            let (hold, released) = oneshot::channel::<()>();
            let mut flight = self.fetches.join(key, |_| async move {
                released.await.unwrap_or_default();
                Refreshed::Rekeyed
            });
            if flight.is_new {
                let done = work.await;
                drop(hold);
                flight.result().await;
                return done;
            }
            flight.result().await;
        }
    }

    async fn tell(&self, event: NoticeKind) -> Result<(), StoreError> {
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
