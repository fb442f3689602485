//! Fetch leases, by which one node fetches a feed while the others wait for the result in the store.
//!
//! A lease only spares the origin. It expires by the store's clock, so the waits here are in real time.

use std::sync::Arc;
use std::time::Duration;

use crate::core::policy::key::Key;
use crate::engine::cache::BodyCache;
use crate::engine::feed::{CachedFeed, Version};
use crate::engine::target::Target;
use crate::store::{FeedLog, Lease, Leases, Stored};

/// The lease is short, so that the others take over from a dead node within the default `stale_wait`.
const FETCH_LEASE: Duration = Duration::from_millis(1200);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub enum FetchTurn {
    /// Another node's fetch will do.
    Skip(Arc<CachedFeed>),
    /// `is_in_doubt` says that the store could not confirm `cached`, so only the origin can say what is current.
    Fetch { cached: Option<Arc<CachedFeed>>, is_in_doubt: bool, has_lease: bool },
}

/// A feed after a look at the store.
pub(super) enum Reloaded {
    Confirmed(Arc<CachedFeed>),
    /// The store is down, or has lost the version that this node has.
    InDoubt(Option<Arc<CachedFeed>>),
}

impl Reloaded {
    pub fn into_feed(self) -> Option<Arc<CachedFeed>> {
        match self {
            Self::Confirmed(feed) => Some(feed),
            Self::InDoubt(feed) => feed,
        }
    }
}

pub struct Fleet {
    pub(super) log: Arc<dyn FeedLog>,
    pub(super) leases: Arc<dyn Leases>,
    pub(super) bodies: Arc<BodyCache>,
}

impl Fleet {
    pub(super) async fn await_turn(
        &self,
        target: &Target,
        mut cached: Option<Arc<CachedFeed>>,
        suffices: impl Fn(&CachedFeed) -> bool,
    ) -> FetchTurn {
        let (lease, mut has_lease) = (Lease::Fetch(&target.key), false);
        // The store is read once more with the lease in hand, because its last holder may just have committed.
        loop {
            let reloaded = self.reload(target, cached).await;
            if let Reloaded::Confirmed(feed) = &reloaded
                && suffices(feed)
            {
                if has_lease {
                    self.leases.release(lease).await;
                }
                return FetchTurn::Skip(Arc::clone(feed));
            }
            let is_in_doubt = matches!(reloaded, Reloaded::InDoubt(_));
            cached = reloaded.into_feed();
            if has_lease {
                return FetchTurn::Fetch { cached, is_in_doubt, has_lease };
            }
            match self.leases.acquire(lease, FETCH_LEASE).await {
                Ok(true) => has_lease = true,
                Ok(false) => tokio::time::sleep(POLL_INTERVAL).await,
                Err(_) => return FetchTurn::Fetch { cached, is_in_doubt: true, has_lease },
            }
        }
    }

    pub(super) async fn hold_lease<T>(&self, key: &Key, fetch: impl Future<Output = T>) -> T {
        let result = tokio::select! {
            result = fetch => result,
            never = self.renew_lease(key) => match never {},
        };
        self.leases.release(Lease::Fetch(key)).await;
        result
    }

    async fn renew_lease(&self, key: &Key) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(FETCH_LEASE / 3).await;
            // Losing the lease costs the origin a second fetch, and no more.
            self.leases.acquire(Lease::Fetch(key), FETCH_LEASE).await.ok();
        }
    }

    pub(super) async fn reload(&self, target: &Target, cached: Option<Arc<CachedFeed>>) -> Reloaded {
        let stored = match self.log.load(&target.key).await {
            Ok(Stored::Feed(record)) => Some(Arc::new(CachedFeed::from_record(target, *record))),
            Ok(Stored::Nothing | Stored::Varies(_)) => None,
            Err(_) => return Reloaded::InDoubt(cached),
        };
        let Some(cached) = cached else { return stored.map_or(Reloaded::InDoubt(None), Reloaded::Confirmed) };
        let Some(head) = cached.version.head() else { return Reloaded::InDoubt(Some(cached)) };
        match stored {
            Some(stored) if stored.current.date >= cached.current.date => {
                stored.mark_read(cached.last_read().max(stored.last_read()));
                Reloaded::Confirmed(stored)
            }
            // The store has lost our version. Its document stays in service in case the origin fails too, but under
            // a tag that is the base of no delta.
            stored => Reloaded::InDoubt(self.bodies.get_plain(head.body).map_or(stored, |document| {
                let version = Version::uncommitted(document, head.fingerprints, false);
                Some(Arc::new(CachedFeed::new(target, version, cached.fetch_state())))
            })),
        }
    }
}
