//! Everything that differs between a single node and a fleet on a shared store. No other module asks which it is.

mod backoff;
mod fleet;
mod version_check;

use std::sync::Arc;
use std::time::Duration;

use backoff::Backoffs;
pub use fleet::FetchTurn;
use fleet::Fleet;
use version_check::VersionChecker;

use super::cache::{BaseIndex, BodyCache, RefreshResult};
use super::feed::CachedFeed;
use super::target::Target;
use crate::core::http::conditions::Conditions;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::runtime::clock::Clock;
use crate::store::{FeedRecord, Lease, Maintenance, Store, StoreError};

/// The node that holds the sweep lease renews it at every tick, so it keeps it for as long as it runs.
const SWEEP_LEASE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Coordinator {
    /// Only this node fetches, so what it has in memory is the latest.
    Local(Arc<dyn Maintenance>),
    /// One node fetches for all, and none may take a reader back to an older version.
    Fleet(Arc<Fleet>, Arc<VersionChecker>),
}

impl Coordinator {
    pub fn new(store: Arc<dyn Store>, bodies: Arc<BodyCache>, bases: Arc<BaseIndex>, clock: Clock) -> Self {
        if !store.is_shared() {
            return Self::Local(store);
        }
        let checker = VersionChecker::new(store.clone(), bases, clock.clone());
        let fleet = Fleet { log: store.clone(), leases: store, bodies, backoffs: Backoffs::new(), clock };
        Self::Fleet(Arc::new(fleet), Arc::new(checker))
    }

    /// Waits until this node may fetch the feed, or until another has stored a version that `suffices`. `is_awaited`
    /// says whether anyone still waits for the refresh.
    pub async fn await_turn(
        &self,
        target: &Target,
        cached: Option<Arc<CachedFeed>>,
        suffices: impl Fn(&CachedFeed) -> bool,
        is_awaited: impl Fn() -> bool,
    ) -> FetchTurn {
        match self {
            Self::Local(_) => FetchTurn::Fetch { cached, is_in_doubt: false, has_lease: false },
            Self::Fleet(fleet, _) => Box::pin(fleet.await_turn(target, cached, suffices, is_awaited)).await,
        }
    }

    /// Runs the fetch that `await_turn` allowed, and then lets the other nodes have their turn.
    pub async fn take_turn<T>(
        &self,
        key: &Key,
        has_lease: bool,
        fetch: impl Future<Output = T>,
        is_awaited: impl Fn() -> bool,
    ) -> T {
        match self {
            Self::Fleet(fleet, _) if has_lease => fleet.hold_lease(key, fetch, is_awaited).await,
            _ => fetch.await,
        }
    }

    /// Claims the next turn without waiting for it. Returns false if another node is fetching the feed.
    pub async fn try_claim_turn(&self, key: &Key) -> bool {
        match self {
            Self::Local(_) => true,
            Self::Fleet(fleet, _) => fleet.try_lease(key).await,
        }
    }

    /// Whether another node has stored a fetch that ended after ours began. That happens when a lease runs out.
    pub fn is_overtaken(&self, requested_at: Time, stored: &FeedRecord) -> bool {
        matches!(self, Self::Fleet(..)) && stored.state.status.checked > requested_at
    }

    /// The feed with what other nodes have learnt of it, such as when it last had a reader.
    pub async fn latest(&self, target: &Target, cached: Arc<CachedFeed>) -> Option<Arc<CachedFeed>> {
        match self {
            Self::Local(_) => Some(cached),
            Self::Fleet(fleet, _) => fleet.reload(target, Some(cached)).await.into_feed(),
        }
    }

    /// Whether a reader's validators may name a later version than `feed`, which another node gave it.
    pub fn may_be_behind(&self, feed: &CachedFeed, conditions: &Conditions) -> bool {
        matches!(self, Self::Fleet(_, checker) if checker.may_be_behind(feed, conditions))
    }

    /// Settles `may_be_behind`, and runs `resync` if the store has moved on. Returns `None` if `feed` may be served.
    pub async fn check_version(
        &self,
        feed: &Arc<CachedFeed>,
        conditions: &Conditions,
        gets_304: bool,
        resync: impl Future<Output = Option<RefreshResult>> + Send + 'static,
    ) -> Option<RefreshResult> {
        let Self::Fleet(_, checker) = self else { return None };
        checker.check(feed, conditions, gets_304, resync).await
    }

    /// After a version conflict, returns whether the feed in memory must go.
    pub async fn must_evict(&self, resync: impl Future<Output = Option<RefreshResult>>) -> bool {
        match self {
            Self::Local(_) => true,
            // A shared store may be the one that is behind, as after a failover.
            Self::Fleet(..) => !matches!(resync.await, Some(RefreshResult::Feed(_))),
        }
    }

    /// Whether this node is the one that expires old history.
    pub async fn may_sweep(&self) -> Result<bool, StoreError> {
        match self {
            Self::Local(_) => Ok(true),
            Self::Fleet(fleet, _) => fleet.leases.acquire(Lease::Sweep, SWEEP_LEASE).await,
        }
    }

    /// Gives back the room that a sweep has freed.
    pub async fn reclaim_space(&self) -> Result<(), StoreError> {
        match self {
            Self::Local(store) => store.scrub().await,
            // A server frees its memory by itself, and a scrub would make it rewrite all of its files.
            Self::Fleet(..) => Ok(()),
        }
    }
}
