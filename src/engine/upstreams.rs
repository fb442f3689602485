//! The configuration in force, and its origins. A reload replaces both; requests under way keep what they have.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};

use super::origin::Origin;
use super::target::Target;
use crate::config::{Config, Settings, Upstream};
use crate::core::policy::key::Key;
use crate::net::tls::trust::TlsError;
use crate::net::upstream::Clients;
use crate::runtime::clock::Clock;

/// One configuration, and an origin for each of its upstreams.
pub struct Snapshot {
    pub config: Arc<Config>,
    pub origins: Vec<Arc<Origin>>,
    /// The origin of the stored feeds whose hosts have left the configuration.
    no_origin: Arc<Origin>,
    clients: Clients,
    /// The latest origin's generation.
    generation: u64,
}

impl Snapshot {
    /// An upstream that is as it was in `earlier` keeps its origin, and so its limits and the bodies made for its feeds.
    fn new(mut config: Config, clock: &Clock, earlier: Option<&Self>) -> Result<Self, TlsError> {
        let (mut clients, no_clients) = (Clients::default(), Clients::default());
        let earlier_clients = earlier.map_or(&no_clients, |earlier| &earlier.clients);
        let earlier_origins = earlier.iter().flat_map(|earlier| &earlier.origins);
        let by_site: HashMap<_, _> = earlier_origins.map(|origin| (origin.upstream.site(), origin)).collect();
        let mut generation = earlier.map_or(0, |earlier| earlier.generation);

        let mut origins = Vec::with_capacity(config.upstreams.len());
        for upstream in &mut config.upstreams {
            let client = clients.get(upstream, earlier_clients, clock)?;
            origins.push(match by_site.get(upstream.site()).copied() {
                Some(same) if same.upstream == *upstream && same.client.shares_connections(&client) => {
                    // The two then share one copy of the rules.
                    upstream.clone_from(&same.upstream);
                    Arc::clone(same)
                }
                changed => {
                    let changed = changed.filter(|origin| origin.upstream.name() == upstream.name());
                    generation += 1;
                    Arc::new(Origin::new(upstream, client, changed.map(Arc::as_ref), clock.clone(), generation))
                }
            });
        }
        let none = Upstream::none();
        let no_origin =
            Arc::new(Origin::new(&none, clients.get(&none, earlier_clients, clock)?, None, clock.clone(), 0));
        Ok(Self { config: Arc::new(config), origins, no_origin, clients, generation })
    }
}

pub struct Upstreams(ArcSwap<Snapshot>);

impl Upstreams {
    pub fn new(config: Config, clock: &Clock) -> Result<Self, TlsError> {
        Ok(Self(ArcSwap::from_pointee(Snapshot::new(config, clock, None)?)))
    }

    pub fn current(&self) -> Guard<Arc<Snapshot>> {
        self.0.load()
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.current().config)
    }

    /// Builds what `replace` takes. The two are apart so that a reload can fail without changing anything.
    pub fn prepare(&self, config: Config, clock: &Clock) -> Result<Snapshot, TlsError> {
        Snapshot::new(config, clock, Some(&self.0.load_full()))
    }

    pub fn replace(&self, next: Snapshot) {
        self.0.store(Arc::new(next));
    }

    pub fn origin_of(&self, host: &str) -> Option<Arc<Origin>> {
        let current = self.current();
        current.config.route(host).map(|upstream| Arc::clone(&current.origins[upstream]))
    }

    /// Finds the origin and settings of a stored feed, where there is no request to route.
    pub fn target(&self, key: Key) -> Target {
        let (_, host, target) = key.url();
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let current = self.current();
        let Some(index) = current.config.route(host) else {
            // The host has left the configuration. The feed is not fetched, and keeps its history until it expires.
            let settings = Arc::new(Settings { background: false, retention: Duration::MAX, ..Settings::default() });
            return Target { key, origin: Arc::clone(&current.no_origin), settings };
        };
        let origin = Arc::clone(&current.origins[index]);
        let settings = origin.upstream.settings(host, path, query);
        Target { key, origin, settings }
    }
}
