//! Fetches a purged site's feeds, so that their hub hears of a new post at once and not when some reader happens to ask.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::websub::WebSub;
use crate::core::policy::key::{Key, SiteId};
use crate::core::policy::status::Demand;
use crate::engine::{CacheEntry, Engine, FeedCache, RefreshReason, Refresher, Upstreams};
use crate::runtime::single_flight::{Flight, SingleFlight};
use crate::store::{Catalog, StoreError};

/// Each site costs the store a query. Further ones wait for the next tick.
const SITES_PER_TICK: usize = 256;
const KEYS_PER_PAGE: usize = 128;
/// This is half of an upstream's background fetches by default, so that one site's purge leaves room for others.
const CONCURRENT_FEEDS: usize = 4;

pub struct Refetcher {
    in_flight: SingleFlight<SiteId, ()>,
    catalog: Arc<dyn Catalog>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    upstreams: Arc<Upstreams>,
    websub: Arc<WebSub>,
}

impl Refetcher {
    pub fn new(engine: &Engine, websub: Arc<WebSub>) -> Self {
        Self {
            in_flight: SingleFlight::default(),
            catalog: engine.store.clone(),
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            upstreams: engine.upstreams.clone(),
            websub,
        }
    }

    /// Starts on the sites that have been purged. One that is still being fetched for an earlier purge waits its turn.
    pub fn start_due(self: &Arc<Self>) -> Vec<Flight<()>> {
        let mut started = Vec::new();
        for site in self.cache.purges.take_recent(SITES_PER_TICK) {
            let flight = self.in_flight.join(&site, |_| Arc::clone(self).run(site));
            if flight.is_leader {
                started.push(flight);
            } else {
                self.cache.purges.note_recent(site);
            }
        }
        started
    }

    pub fn abort(&self) {
        self.in_flight.abort();
    }

    async fn run(self: Arc<Self>, site: SiteId) {
        // A store that is down is reported by each fetch that it fails.
        if let Err(error) = self.refetch_site(site).await {
            tracing::debug!("a purged site's feeds are fetched when the store is back: {error}");
            self.cache.purges.note_recent(site);
        }
    }

    async fn refetch_site(&self, site: SiteId) -> Result<(), StoreError> {
        let mut from = None;
        loop {
            let page = self.catalog.keys(Some(site), from, KEYS_PER_PAGE).await?;
            stream::iter(page.keys).map(Ok).try_for_each_concurrent(CONCURRENT_FEEDS, |key| self.refetch(key)).await?;
            from = page.next;
            if from.is_none() {
                return Ok(());
            }
        }
    }

    async fn refetch(&self, key: Key) -> Result<(), StoreError> {
        let target = self.upstreams.target(key);
        let Some(hub) = target.settings.hub.as_ref().filter(|_| target.settings.is_kept()) else { return Ok(()) };
        self.websub.wait_for_room(hub).await;
        let _permit = target.origin.background_fetches.acquire().await;
        let purge = self.cache.purges.latest(target.key.site());
        // By now the feed may have been erased, or fetched for a reader.
        while let Some(CacheEntry::Feed(feed)) = self.cache.load(&target).await?
            && feed.status.purge < purge
        {
            let mut flight = self.refresher.refresh(&target, RefreshReason::Stale(Demand::Background));
            flight.wait().await;
            // A fetch that was under way already may have begun before the purge.
            if flight.is_leader {
                break;
            }
        }
        Ok(())
    }
}
