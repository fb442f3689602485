//! Fetch leases, by which one node fetches a feed while the others wait for the result in the store.
//!
//! A lease only spares the origin. It expires by the store's clock, so the waits here are in real time.

use std::sync::Arc;
use std::time::Duration;

use super::backoff::Backoffs;
use crate::core::policy::key::Key;
use crate::engine::cache::BodyCache;
use crate::engine::feed::{CachedFeed, Version};
use crate::engine::target::Target;
use crate::runtime::clock::Clock;
use crate::store::{FeedLog, Lease, Leases, StoreError, Stored};

/// The lease is short, so that the others take over from a dead node within the default `stale_wait`.
const FETCH_LEASE: Duration = Duration::from_millis(1200);
/// After this long, a fetch keeps its lease only while someone on its node waits for it. Otherwise an origin that hangs
/// would cost the store a stream of renewals for each of its feeds.
const UNAWAITED_RENEWAL: Duration = Duration::from_secs(10);
/// A node that waits asks for the lease at each poll, since that is given up as soon as the result is stored. It reads
/// the feed too at every so many, in case the holder has gone straight on to another fetch.
const POLLS_PER_RELOAD: u32 = 4;

pub enum FetchTurn {
    /// Another node's fetch will do.
    Skip(Arc<CachedFeed>),
    /// `is_in_doubt` says that the store could not confirm `cached`, so only the origin can say what is current.
    Fetch { cached: Option<Arc<CachedFeed>>, is_in_doubt: bool, has_lease: bool },
    /// Another node is still fetching, and nobody here waits for the result any more.
    Abandon,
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
    pub(super) backoffs: Backoffs,
    pub(super) clock: Clock,
}

impl Fleet {
    pub(super) async fn await_turn(
        &self,
        target: &Target,
        mut cached: Option<Arc<CachedFeed>>,
        suffices: impl Fn(&CachedFeed) -> bool,
        is_awaited: impl Fn() -> bool,
    ) -> FetchTurn {
        let (lease, mut has_lease) = (Lease::Fetch(&target.key), false);
        let (mut first_seen, mut is_queued) = (None, false);
        // The store is read once more with the lease in hand, because its last holder may just have committed.
        loop {
            let stored = self.load(target).await;
            let last_fetch = stored.as_ref().ok().and_then(|stored| Some(stored.as_ref()?.status.tried));
            let reloaded = self.reconcile(target, cached, stored);
            if let Reloaded::Confirmed(feed) = &reloaded
                && suffices(feed)
            {
                if has_lease || is_queued {
                    self.leases.release(lease).await;
                }
                return FetchTurn::Skip(Arc::clone(feed));
            }
            let is_in_doubt = matches!(reloaded, Reloaded::InDoubt(_));
            cached = reloaded.into_feed();
            if has_lease {
                return FetchTurn::Fetch { cached, is_in_doubt, has_lease };
            }
            // Another node's fetch has ended and won't do. A busy node takes the lease again at once, so polls alone
            // might never find it free.
            is_queued |= *first_seen.get_or_insert(last_fetch) != last_fetch;
            for _ in 0..POLLS_PER_RELOAD {
                let poll = if is_queued {
                    self.leases.acquire_or_queue(lease, FETCH_LEASE)
                } else {
                    self.leases.acquire(lease, FETCH_LEASE)
                };
                match poll.await {
                    Ok(true) => {
                        self.backoffs.reset(&target.key);
                        has_lease = true;
                        break;
                    }
                    Ok(false) => {
                        let waited = self.backoffs.pause(&target.key, last_fetch).await;
                        // A lease that has lasted so long was renewed, so its holder is alive.
                        if waited > FETCH_LEASE && !is_awaited() {
                            return FetchTurn::Abandon;
                        }
                    }
                    Err(_) => return FetchTurn::Fetch { cached, is_in_doubt: true, has_lease },
                }
            }
        }
    }

    /// A store that fails gives no reason to think that another node is fetching.
    pub(super) async fn try_lease(&self, key: &Key) -> bool {
        self.leases.acquire(Lease::Fetch(key), FETCH_LEASE).await.unwrap_or(true)
    }

    pub(super) async fn hold_lease<T>(
        &self,
        key: &Key,
        fetch: impl Future<Output = T>,
        is_awaited: impl Fn() -> bool,
    ) -> T {
        let result = tokio::select! {
            biased;
            never = self.renew_lease(key, is_awaited) => match never {},
            result = fetch => result,
        };
        self.leases.release(Lease::Fetch(key)).await;
        result
    }

    async fn renew_lease(&self, key: &Key, is_awaited: impl Fn() -> bool) -> std::convert::Infallible {
        let began = self.clock.now();
        loop {
            tokio::time::sleep(FETCH_LEASE / 3).await;
            if is_awaited() || self.clock.now().since(began) < UNAWAITED_RENEWAL {
                // Losing the lease costs the origin a second fetch, and no more.
                self.try_lease(key).await;
            }
        }
    }

    pub(super) async fn reload(&self, target: &Target, cached: Option<Arc<CachedFeed>>) -> Reloaded {
        self.reconcile(target, cached, self.load(target).await)
    }

    async fn load(&self, target: &Target) -> Result<Option<Arc<CachedFeed>>, StoreError> {
        Ok(match self.log.load(&target.key).await? {
            Stored::Feed(record) => Some(Arc::new(CachedFeed::from_record(target, *record))),
            Stored::Nothing | Stored::Varies(_) => None,
        })
    }

    fn reconcile(
        &self,
        target: &Target,
        cached: Option<Arc<CachedFeed>>,
        stored: Result<Option<Arc<CachedFeed>>, StoreError>,
    ) -> Reloaded {
        let Ok(stored) = stored else { return Reloaded::InDoubt(cached) };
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
