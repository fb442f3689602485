//! The cache itself. Four types own its state:
//!
//! - [`FeedCache`] knows what is at each URL, and whether that is fresh.
//! - [`Refresher`] fetches a feed once for all who wait, commits the new version, and emits a [`FeedEvent`].
//! - [`Renderer`] makes and compresses the bodies: whole feeds, deltas and views.
//! - [`Coordinator`] agrees with the other nodes on a shared store, if there are any.
//!
//! Whatever works on a whole document first waits in the [`WorkQueue`] for its memory.
//!
//! Nothing here reads a client's connection or builds a response. `proxy` does that.

mod admission;
mod cache;
pub mod coordinator;
mod error;
mod events;
mod feed;
mod fetcher;
mod health;
mod memory;
mod origin;
mod refresher;
mod renderer;
mod store_health;
mod target;
mod unshared;
mod upstreams;

use std::sync::Arc;

pub use admission::Admission;
pub use cache::{BaseIndex, BodyCache, CacheEntry, EncodedBody, FeedCache, NegativeEntry, Purges, RefreshResult};
pub use coordinator::Coordinator;
pub use error::{EngineError, MAX_ATTEMPTS};
pub use events::{FeedEvent, FeedListener, Listeners};
pub use feed::CachedFeed;
use fetcher::Parser;
pub use fetcher::{FetchResult, FetchedFeed, Fetcher, Rejection, Requester, SniffError, SniffedFeed, Sniffer};
pub use health::{OriginHealth, Outage, ResponseCounts};
use memory::{IncomingBodies, MemoryBudget};
pub use memory::{MAX_WAIT, OutgoingBodies, WorkQueue};
pub use origin::Origin;
use refresher::{Committer, Revalidator};
pub use refresher::{Delay, RefreshReason, Refresher, Revalidation};
pub use renderer::{ItemDelta, RenderRequest, RenderedView, Renderer, Representation, Superset, ViewError, Views};
pub use store_health::StoreHealth;
pub use target::Target;
pub use unshared::{Evidence, UnsharedFeed, UnsharedFeeds};
pub use upstreams::{Snapshot, Upstreams};

use crate::net::spool::Spool;
use crate::runtime::clock::Clock;
use crate::runtime::workers::Workers;
use crate::store::Store;

/// Handles to the engine's parts. The jobs and the proxy each keep only those that they need.
pub struct Engine {
    pub cache: Arc<FeedCache>,
    pub refresher: Arc<Refresher>,
    pub renderer: Arc<Renderer>,
    pub coordinator: Coordinator,
    pub fetcher: Arc<Fetcher>,
    /// Examines the responses to clients' own requests.
    pub sniffer: Arc<Sniffer>,
    pub admission: Arc<Admission>,
    pub unshared: Arc<UnsharedFeeds>,
    pub listeners: Arc<Listeners>,
    pub upstreams: Arc<Upstreams>,
    pub store: Arc<dyn Store>,
    pub store_health: Arc<StoreHealth>,
    pub memory: MemoryBudget,
    pub work: WorkQueue,
    pub outgoing: Arc<OutgoingBodies>,
    pub spool: Arc<Spool>,
    pub workers: Workers,
    pub clock: Clock,
}

impl Engine {
    pub fn new(upstreams: Upstreams, store: Arc<dyn Store>, clock: Clock) -> Self {
        let (config, upstreams) = (upstreams.config(), Arc::new(upstreams));
        let (memory, workers) = (MemoryBudget::of(config.memory), Workers::for_this_machine());
        let listeners = Arc::new(Listeners::default());
        let work = WorkQueue::new(&memory, clock.clone());
        let spool = Arc::new(Spool::new(config.store.path.with_file_name("."), clock.clone()));
        let outgoing =
            OutgoingBodies::new(memory.outgoing_bodies, spool.clone(), work.clone(), upstreams.clone(), clock.clone());
        let sniffer = |capacity| {
            let incoming = IncomingBodies::new(capacity, spool.clone(), upstreams.clone());
            Sniffer::new(incoming, Parser::new(work.clone(), workers.clone(), clock.clone()), clock.clone())
        };

        let unshared = Arc::new(UnsharedFeeds::new(listeners.clone(), clock.clone()));
        listeners.add(&unshared);

        let bodies = Arc::new(BodyCache::new(memory.feeds_and_bodies));
        let bases = Arc::new(BaseIndex::new(memory.delta_bases, store.clone()));
        let purges = Purges::new(store.clone(), clock.clone());
        let cache = Arc::new(FeedCache::new(memory.feeds, bodies.clone(), purges, store.clone(), clock.clone()));
        let coordinator = Coordinator::new(store.clone(), bodies.clone(), bases.clone(), clock.clone());

        let has_statistics = config.statistics().is_some();
        let fetcher = Fetcher::new(sniffer(memory.fetched_responses), has_statistics, listeners.clone(), clock.clone());
        let (fetcher, sniffer) = (Arc::new(fetcher), Arc::new(sniffer(memory.sniffed_responses)));
        let committer =
            Committer::new(store.clone(), bodies.clone(), coordinator.clone(), workers.clone(), clock.clone());
        let store_health = committer.health.clone();
        let revalidator = Revalidator::new(cache.clone(), fetcher.clone(), committer, listeners.clone(), clock.clone());
        let refresher =
            Refresher::new(cache.clone(), revalidator, coordinator.clone(), listeners.clone(), clock.clone());
        let renderer =
            Renderer::new(&memory, store.clone(), bodies, bases, work.clone(), workers.clone(), clock.clone());
        Self {
            cache,
            refresher: Arc::new(refresher),
            renderer: Arc::new(renderer),
            coordinator,
            fetcher,
            sniffer,
            admission: Arc::new(Admission::new(store.clone())),
            unshared,
            listeners,
            upstreams,
            store,
            store_health,
            memory,
            work,
            outgoing: Arc::new(outgoing),
            spool,
            workers,
            clock,
        }
    }
}
