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
use crate::runtime::clock::Clock;

/// One configuration, and an origin for each of its upstreams.
pub struct Snapshot {
    pub config: Arc<Config>,
    pub origins: Vec<Arc<Origin>>,
    generation: u64,
}

impl Snapshot {
    fn new(config: Config, earlier: &[Arc<Origin>], clock: &Clock, generation: u64) -> Result<Self, TlsError> {
        let by_site: HashMap<_, _> = earlier.iter().map(|origin| (origin.upstream.site(), &**origin)).collect();
        let origin = |upstream: &Upstream| {
            let earlier = by_site.get(upstream.site()).filter(|earlier| earlier.upstream.name() == upstream.name());
            Origin::new(upstream, earlier.copied(), clock.clone(), generation).map(Arc::new)
        };
        let origins = config.upstreams.iter().map(origin).collect::<Result<_, _>>()?;
        Ok(Self { origins, config: Arc::new(config), generation })
    }
}

pub struct Upstreams(ArcSwap<Snapshot>);

impl Upstreams {
    pub fn new(config: Config, clock: &Clock) -> Result<Self, TlsError> {
        Ok(Self(ArcSwap::from_pointee(Snapshot::new(config, &[], clock, 0)?)))
    }

    pub fn current(&self) -> Guard<Arc<Snapshot>> {
        self.0.load()
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.current().config)
    }

    /// Builds what `replace` takes. The two are apart so that a reload can fail without changing anything.
    pub fn prepare(&self, config: Config, clock: &Clock) -> Result<Snapshot, TlsError> {
        let current = self.current();
        Snapshot::new(config, &current.origins, clock, current.generation + 1)
    }

    pub fn replace(&self, next: Snapshot) {
        self.0.store(Arc::new(next));
    }

    /// Finds the origin and settings of a stored feed, where there is no request to route.
    pub fn target(&self, key: Key) -> Target {
        let (_, host, target) = key.url();
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let current = self.current();
        let upstream = current.config.route(host);
        let settings = match upstream {
            Some(upstream) => current.config.upstreams[upstream].settings(path, query),
            // The host has left the configuration. The feed is not fetched, and keeps its history until it expires.
            None => Arc::new(Settings { background: false, retention: Duration::MAX, ..Settings::default() }),
        };
        Target { key, origin: Arc::clone(&current.origins[upstream.unwrap_or_default()]), settings }
    }
}
