//! Fetches feeds between their readers' polls, so that nothing scrolls off unseen.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::core::policy::status::Demand;
use crate::core::time::SECOND;
use crate::engine::{Coordinator, Engine, FeedCache, RefreshReason, Refresher, Target, Upstreams};
use crate::runtime::clock::Clock;
use crate::store::Catalog;

/// With a tick a second, this caps the rate after a restart, when every feed is due.
const FEEDS_PER_TICK: usize = 64;
/// A feed is due again after this long if its fetch never happens, because the origin was busy or the process ended.
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Poller {
    catalog: Arc<dyn Catalog>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    coordinator: Coordinator,
    upstreams: Arc<Upstreams>,
    clock: Clock,
}

impl Poller {
    pub fn new(engine: &Engine) -> Self {
        Self {
            catalog: engine.store.clone(),
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            coordinator: engine.coordinator.clone(),
            upstreams: engine.upstreams.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// Starts the fetches that are due. Dropping the set stops those that have not reached the `Refresher`.
    pub async fn start_due(self: &Arc<Self>) -> JoinSet<()> {
        let now = self.clock.now();
        // A store that is down is reported by each fetch that it fails.
        let due = self.catalog.take_due(now, now + RETRY_AFTER, FEEDS_PER_TICK).await.unwrap_or_default();
        let mut fetches = JoinSet::new();
        for key in due.into_iter().filter(|key| !self.refresher.is_refreshing(key)) {
            fetches.spawn(Arc::clone(self).poll(self.upstreams.target(key)));
        }
        fetches
    }

    async fn poll(self: Arc<Self>, target: Target) {
        let Some(feed) = self.cache.load_feed(&target).await else { return };
        let Some(feed) = self.coordinator.latest(&target, feed).await else { return };
        let (mut state, now) = (feed.fetch_state(), self.clock.now());
        state.status.last_read = feed.last_read();
        // A hub's subscribers may never ask again.
        let has_readers = state.status.is_followed(now) && (!state.status.asked_once || target.settings.hub.is_some());
        // The schedule is worked out again, because the settings may have changed since this fetch was planned.
        let mut update = target.state_update(state, now);
        if update.next_fetch.is_some_and(|due| due <= now) && has_readers {
            // The feed may be erased during the wait for a permit.
            if let Some(_permit) = self.clock.within(SECOND, target.origin.background_fetches.acquire()).await
                && !self.cache.is_gone(&target).await
                // Another node's fetch will do, and if that never ends the feed is due again.
                && self.coordinator.try_claim_turn(&target.key).await
            {
                self.refresher.refresh(&target, RefreshReason::Stale(Demand::Background)).wait().await;
            }
        } else {
            update.next_fetch.take_if(|due| *due <= now);
            self.refresher.reschedule(&feed, update).await;
        }
    }
}
