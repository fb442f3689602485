//! Keeps cached feeds current. This file coalesces refreshes and decides how long a reader waits for one;
//! `revalidate` asks the origin, and `commit` writes the new version to the store.

mod commit;
mod revalidate;

use std::sync::Arc;
use std::time::Duration;

pub use commit::Committer;
pub use revalidate::{RefreshReason, Revalidator};
use tokio::sync::oneshot;

use super::cache::{CacheEntry, FeedCache, RefreshResult};
use super::coordinator::{Coordinator, FetchTurn};
use super::events::{FeedEvent, Listeners};
use super::feed::CachedFeed;
use super::memory::MAX_WAIT;
use super::target::Target;
use crate::core::http::conditions::Conditions;
use crate::core::policy::key::Key;
use crate::core::policy::status::Demand;
use crate::core::time::{SECOND, Time};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Flight, Progress, SingleFlight, Stage};
use crate::runtime::task::TaskError;
use crate::runtime::threads;
use crate::store::{StateUpdate, StoreError};

/// What a reader that waited for a refresh is to be served from.
pub enum Revalidation {
    /// The refresh has ended. If the origin failed, the feed's status says so.
    Done(Arc<CachedFeed>),
    /// The origin took longer than `stale_wait`, and this is the stale feed (RFC 5861 §3).
    TimedOut(Arc<CachedFeed>),
    /// The request must be looked up again.
    Superseded,
    /// The cache has nothing that may be served.
    Unavailable,
}

/// Who holds up a refresh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delay {
    Origin,
    /// A large feed is waiting for memory, or is being committed.
    Own,
}

pub struct Refresher {
    refreshes: SingleFlight<Key, RefreshResult>,
    cache: Arc<FeedCache>,
    revalidator: Revalidator,
    coordinator: Coordinator,
    listeners: Arc<Listeners>,
    clock: Clock,
}

impl Refresher {
    pub fn new(
        cache: Arc<FeedCache>,
        revalidator: Revalidator,
        coordinator: Coordinator,
        listeners: Arc<Listeners>,
        clock: Clock,
    ) -> Self {
        Self { refreshes: SingleFlight::default(), cache, revalidator, coordinator, listeners, clock }
    }

    /// Starts a refresh, or joins the one in flight, whose reason then counts instead.
    pub fn refresh(self: &Arc<Self>, target: &Target, reason: RefreshReason) -> Flight<RefreshResult> {
        self.refreshes.join(&target.key, |progress| Arc::clone(self).run(target.clone(), reason, progress))
    }

    async fn run(self: Arc<Self>, target: Target, reason: RefreshReason, progress: Progress) -> RefreshResult {
        // If the store fails here, it fails again at the commit, and that is logged.
        let cached = match self.cache.load(&target).await.ok().flatten() {
            Some(CacheEntry::Varies(_)) => return RefreshResult::Superseded,
            Some(CacheEntry::Feed(feed)) => Some(feed),
            None => None,
        };
        let (demand, is_resync) = (reason.demand(), matches!(reason, RefreshReason::Resync));
        let is_fresh = |feed: &CachedFeed| self.cache.satisfies(feed, demand, &target.settings, self.clock.now());
        let suffices = |stored: &CachedFeed| match reason {
            RefreshReason::Backfilled { .. } => false,
            RefreshReason::Resync => true,
            RefreshReason::Stale(_) => is_fresh(stored),
            RefreshReason::Miss | RefreshReason::MissWithFeed { .. } => !stored.is_suspended() && is_fresh(stored),
        };
        let is_awaited = || progress.is_awaited();
        match self.coordinator.await_turn(&target, cached, suffices, is_awaited).await {
            FetchTurn::Abandon => RefreshResult::Superseded,
            FetchTurn::Skip(feed) => {
                self.listeners.emit(FeedEvent::Loaded { target: &target, feed: &feed });
                let feed = self.cache.put(feed);
                if is_resync { RefreshResult::Reloaded(feed) } else { RefreshResult::Feed(feed) }
            }
            FetchTurn::Fetch { cached, is_in_doubt, has_lease } => {
                let fetch = Box::pin(self.revalidator.revalidate(&target, cached, reason, is_in_doubt, &progress));
                self.coordinator.take_turn(&target.key, has_lease, fetch, is_awaited).await
            }
        }
    }

    /// Refreshes a stale feed for a reader, which waits no longer than `stale_wait` if it may be served stale.
    pub async fn revalidate(self: &Arc<Self>, target: &Target, stale: Arc<CachedFeed>, demand: Demand) -> Revalidation {
        let settings = &target.settings;
        let began = self.clock.now();
        let can_serve_stale = stale.status.can_serve_stale(settings, began);
        let mut timeout = self.clock.sleep(settings.stale_wait);
        let mut flight = self.refresh(target, RefreshReason::Stale(demand));
        // Another request's fetch doesn't count under `refresh = 0`, or if it got a 304 where we need the whole feed.
        let mut is_shared = !flight.is_leader;
        let falls_short = |feed: &CachedFeed| {
            settings.refresh.is_some_and(|refresh| refresh.is_zero())
                || (feed.status.trouble.is_none() && feed.status.is_unverified(demand, settings, self.clock.now()))
        };
        // Nor does a fetch from before a purge.
        let purge = self.cache.purges.latest(stale.site);
        let (mut newest, mut is_extended) = (stale, false);
        loop {
            tokio::select! {
                biased;
                result = flight.result() => match result {
                    Ok(RefreshResult::Feed(feed)) if !feed.is_suspended() => {
                        if !(std::mem::take(&mut is_shared) && falls_short(&feed)) && feed.status.purge >= purge {
                            return Revalidation::Done(feed);
                        }
                        (newest, is_extended) = (feed, false);
                        flight = self.refresh(target, RefreshReason::Stale(demand));
                    }
                    Ok(RefreshResult::Reloaded(feed)) if !feed.is_suspended() => {
                        (newest, flight) = (feed, self.refresh(target, RefreshReason::Stale(demand)));
                    }
                    Ok(RefreshResult::Uncacheable(_)) | Err(_) => return Revalidation::Unavailable,
                    Ok(_) => return Revalidation::Superseded,
                },
                () = &mut timeout, if can_serve_stale => {
                    if self.is_worth_waiting(&flight, began) {
                        timeout = self.clock.sleep(SECOND);
                        continue;
                    }
                    if is_extended || !flight.is_finishing() {
                        return Revalidation::TimedOut(newest);
                    }
                    // The origin has answered. Its change is being confirmed, or the commit waits for the next second.
                    timeout = self.clock.sleep(SECOND.saturating_add(settings.stale_wait.max(SECOND)));
                    is_extended = true;
                }
            }
        }
    }

    /// Waits for the first fetch of a feed: for `limit`, or longer while the delay is our own.
    pub async fn wait_for(
        &self,
        mut flight: Flight<RefreshResult>,
        mut limit: Duration,
    ) -> Result<Result<RefreshResult, TaskError>, Delay> {
        let began = self.clock.now();
        loop {
            match self.clock.within(limit, flight.result()).await {
                Some(result) => return Ok(result),
                None if self.is_worth_waiting(&flight, began) => limit = SECOND,
                None => return Err(self.delay_of(&flight)),
            }
        }
    }

    /// `stale_wait` is for an origin that is slow. A large feed that only waits its turn here is certain to come.
    fn is_worth_waiting(&self, flight: &Flight<RefreshResult>, since: Time) -> bool {
        self.delay_of(flight) == Delay::Own && self.clock.now().is_within(MAX_WAIT, since)
    }

    fn delay_of(&self, flight: &Flight<RefreshResult>) -> Delay {
        match flight.stage() {
            Stage::Local => Delay::Own,
            Stage::Queued if self.revalidator.fetcher.is_congested() => Delay::Own,
            Stage::Queued | Stage::Remote => Delay::Origin,
        }
    }

    /// Makes sure that `feed` is no older than the version that a reader holds. See `Coordinator::may_be_behind`.
    pub async fn catch_up(
        self: &Arc<Self>,
        target: Target,
        feed: &Arc<CachedFeed>,
        conditions: &Conditions,
        gets_304: bool,
    ) -> Revalidation {
        match self.coordinator.check_version(feed, conditions, gets_304, Arc::clone(self).resync(target)).await {
            None => Revalidation::Done(Arc::clone(feed)),
            // While the store is down, looking the request up again would only raise the same doubt.
            Some(RefreshResult::Feed(after))
                if !after.is_suspended() && (after.digest == feed.digest || after.version.id().is_none()) =>
            {
                Revalidation::Done(after)
            }
            Some(RefreshResult::Uncacheable(_)) => Revalidation::Unavailable,
            Some(_) => Revalidation::Superseded,
        }
    }

    /// Brings memory in line with a store that has another version than `feed`, unless a fetch has done so already.
    pub async fn resolve_conflict(self: &Arc<Self>, target: Target, feed: &CachedFeed) {
        let is_cached =
            matches!(self.cache.get(&feed.key), Some(CacheEntry::Feed(cached)) if cached.digest == feed.digest);
        if is_cached && self.coordinator.must_evict(Arc::clone(self).resync(target)).await {
            self.cache.evict(&feed.key);
        }
    }

    /// Waits for a refresh that begins after this call. What the store has will do, and is returned as a `Feed`.
    pub async fn resync(self: Arc<Self>, target: Target) -> Option<RefreshResult> {
        let mut flight = self.refresh(&target, RefreshReason::Resync);
        if !flight.is_leader {
            flight.wait().await;
            flight = self.refresh(&target, RefreshReason::Resync);
        }
        match flight.result().await.ok()? {
            RefreshResult::Reloaded(feed) => Some(RefreshResult::Feed(feed)),
            result => Some(result),
        }
    }

    /// Runs `work` while the feed has no refresh in flight, so that none writes back what it had read before.
    /// Requests that want a refresh meanwhile wait, and are then looked up again.
    pub async fn exclusively<T>(&self, key: &Key, work: impl Future<Output = T>) -> T {
        loop {
            let (guard, released) = oneshot::channel::<()>();
            let mut flight = self.refreshes.join(key, |_| async move {
                released.await.unwrap_or_default();
                RefreshResult::Superseded
            });
            if flight.is_leader {
                let result = work.await;
                drop(guard);
                flight.wait().await;
                return result;
            }
            flight.wait().await;
        }
    }

    /// Deletes a feed from the store and from memory. Returns whether the store had it.
    pub async fn remove(&self, key: &Key) -> Result<bool, StoreError> {
        let remove = async {
            let removed = self.revalidator.committer.remove(key).await;
            self.cache.evict(key);
            self.listeners.emit(FeedEvent::Removed(key));
            removed
        };
        self.exclusively(key, remove).await
    }

    /// Changes when a feed is next fetched in the background, without fetching it.
    pub async fn reschedule(&self, feed: &CachedFeed, update: StateUpdate) {
        self.revalidator.committer.save_state(&feed.key, &feed.version, update).await;
    }

    /// Saves that a feed has had its second request, where that causes no fetch which would. Nobody waits for this.
    pub fn follow(self: &Arc<Self>, target: &Target, feed: Arc<CachedFeed>) {
        let (this, update) = (Arc::clone(self), target.state_update(feed.fetch_state(), self.clock.now()));
        threads::spawn_shared(async move { this.reschedule(&feed, update).await });
    }

    pub fn is_refreshing(&self, key: &Key) -> bool {
        self.refreshes.is_in_flight(key)
    }

    /// Returns when no refresh is in flight.
    pub async fn settle(&self) {
        self.refreshes.settle().await;
    }

    pub fn abort(&self) {
        self.refreshes.abort();
    }
}
