//! Carrying out the policy: one request in, one answer out. `docs/architecture.md` has the diagram.

mod admission;
mod background;
mod bodies;
mod changes;
mod deltas;
mod departed;
mod diffs;
mod directory;
pub mod erase;
mod fetch;
mod fill;
mod fleet;
mod flights;
mod hub;
pub mod inspect;
mod intake;
mod kept;
mod meet;
mod missing;
mod notices;
mod pace;
mod pass;
mod private;
mod purge;
mod receipt;
mod record;
mod refresh;
mod reply;
mod serve;
mod sites;
mod squeeze;
mod sweep;
mod target;
mod tunnel;
mod views;
mod visit;
mod workers;

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use http::Response;
use http::request::Parts;
use hyper::body::Incoming;

use crate::config::Config;
use crate::core::policy::key::Key;
use crate::core::policy::throttle::Downloads;
use crate::logging::access::AccessLogError;
use crate::net::body::Body;
use crate::net::tls::trust::TlsError;
use crate::runtime::clock::Clock;
use crate::stats::Stats;
use crate::store::{self, Store, StoreError};
use admission::Admission;
use bodies::Bodies;
use deltas::Deltas;
use directory::{Directory, Known};
use fleet::Fleet;
use flights::Flights;
use missing::Missing;
pub use pace::Pace;
use private::ItemSets;
use purge::Purges;
pub use receipt::Receipt;
use refresh::Refreshed;
use serve::Served;
use sites::Sites;
pub use tunnel::Tunnel;
use views::Views;
use visit::Visit;
pub use visit::{Peer, Route};
use workers::Workers;

/// How often a request starts over because its feed changed under it, before it is passed through.
const ATTEMPTS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    AccessLog(#[from] AccessLogError),
}

pub struct Proxy {
    /// For work that outlives the call that began it.
    this: Weak<Self>,
    sites: ArcSwap<Sites>,
    clock: Clock,

    store: Box<dyn Store>,
    /// Kept only where there is an admin port to show it.
    pub ledger: Option<Stats>,
    purges: Purges,
    admission: Admission,
    /// Kept only where the store is shared.
    fleet: Option<Fleet>,
    intake: intake::Room,
    noticed: tokio::sync::Mutex<notices::Noticed>,
    sweeper: tokio::sync::Mutex<sweep::Sweeper>,
    missing: Missing,
    downloads: Downloads,
    workers: Workers,
    directory: Arc<Directory>,
    bodies: Arc<Bodies>,
    deltas: Deltas,
    item_sets: ItemSets,
    hubs: hub::Hubs,
    views: Views,
    fills: Flights<Key, ()>,
    /// Held while an archive is filled, so that origins see one such walk at a time.
    filling: tokio::sync::Mutex<()>,
    fetches: Flights<Key, Refreshed>,
    /// First requests for a URL, which identical ones wait for.
    meetings: Flights<Key, ()>,
}

impl Proxy {
    pub async fn new(config: Config, clock: Clock) -> Result<Arc<Self>, SetupError> {
        let sites = Sites::new(config, &clock, 0)?;
        let config = Arc::clone(&sites.config);
        let store = store::open(&config.store).await?;
        let workers = Workers::for_this_machine();
        // The rest is for the statistics, connections, work in progress, and what the allocator holds back.
        let (share, directory) = (config.memory / 64, Arc::new(Directory::new(config.memory / 64 * 30)));
        let proxy = Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            sweeper: sweep::Sweeper::new(clock.now()).into(),
            ledger: config.statistics().map(|file| Stats::open(&file, clock.now())),
            clock: clock.clone(),
            sites: ArcSwap::from_pointee(sites),
            fleet: store.is_shared().then(Fleet::default),
            store,

            bodies: Arc::new(Bodies::new(36 * share, Arc::clone(&directory), workers.clone(), clock.clone())),
            directory,
            deltas: Deltas::new(3 * share),
            item_sets: ItemSets::new(2 * share),
            views: Views::new(share),
            fills: Flights::default(),
            purges: Purges::default(),
            admission: Admission::default(),
            intake: intake::Room::new(config.memory),
            noticed: tokio::sync::Mutex::default(),
            missing: Missing::default(),
            downloads: Downloads::default(),
            hubs: hub::Hubs::default(),
            filling: tokio::sync::Mutex::default(),
            workers,
            fetches: Flights::default(),
            meetings: Flights::default(),
        });
        proxy.heed_notices().await;
        // Those are old news, and would have every site fetched at once.
        proxy.purges.take_unpushed();
        Ok(proxy)
    }

    /// The receipt is to be filed once the answer is written.
    pub async fn handle(
        self: &Arc<Self>,
        parts: Parts,
        body: Incoming,
        peer: Peer,
    ) -> (Response<Body>, Option<Receipt>) {
        let mut visit = {
            let sites = self.sites.load();
            match Route::of(&parts, &sites.config) {
                Ok(route) => Visit::new(parts, peer, route, &sites),
                Err(refusal) => {
                    return self.turn_away(&parts, peer, reply::error(refusal.status(), &refusal.to_string()));
                }
            }
        };
        // The slow paths are boxed, so that a fresh feed's future stays small.
        let answer = if let Some(is_allowed) = self.asks_for_purge(&visit) {
            Box::pin(self.answer_purge(&visit, is_allowed)).await
        } else if let Some(relocation) = departed::configured(&visit) {
            Box::pin(self.answer_departed(&visit, relocation)).await
        } else if !visit.may_ask_for_feed(&body) {
            Box::pin(self.pass(&mut visit, body)).await
        } else if visit.is_private() {
            Box::pin(self.answer_privately(&visit)).await
        } else {
            self.answer_publicly(&visit).await
        };
        let receipt = self.receipt(&visit.request, peer, Some(&visit), answer.status());
        (answer, receipt)
    }

    /// For an answer that was made without looking at any site.
    pub fn turn_away(&self, request: &Parts, peer: Peer, answer: Response<Body>) -> (Response<Body>, Option<Receipt>) {
        let receipt = self.receipt(request, peer, None, answer.status());
        (answer, receipt)
    }

    async fn answer_publicly(self: &Arc<Self>, visit: &Visit) -> Response<Body> {
        let unvaried = visit.key();
        let mut may_wait = true;
        for _ in 0..ATTEMPTS {
            let (key, known) = self.resolve(visit, &unvaried).await;
            let served = match known {
                Some(Known::Feed(feed)) if !feed.is_suspended() => self.serve(visit, feed).await,
                Some(Known::Feed(suspended)) => Box::pin(self.meet(visit, key, Some(suspended), &mut may_wait)).await,
                Some(Known::Varies(_)) | None => Box::pin(self.meet(visit, key, None, &mut may_wait)).await,
            };
            match served {
                Served::Answer(answer) => return answer,
                Served::StartOver => {}
                Served::AskOrigin => break,
            }
        }
        Box::pin(self.pass_for_feed(visit)).await
    }

    /// Returns when no fetch is in flight.
    pub async fn settle(&self) {
        self.fetches.settle().await;
        self.fills.settle().await;
        self.hubs.settle().await;
    }

    pub async fn close(&self) {
        self.fills.abort();
        self.hubs.abort();
        self.fetches.abort();
        self.store.close().await;
        self.reopen_log().await;
        if let Some(ledger) = &self.ledger {
            ledger.close(self.clock.now()).await;
        }
    }
}
