//! The configuration in force, and what is built from it. A reload replaces all of it; requests under way keep theirs.

use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::kept::Dress;
use super::{Proxy, SetupError};
use crate::config::{Config, Upstream};
use crate::logging::access::AccessLog;
use crate::net::upstream::Client;
use crate::runtime::clock::Clock;

/// Of an upstream's fetches, those in the background leave room for those that readers wait for.
const BACKGROUND_SHARE: usize = 4;

const RECENT_DRESSES: NonZero<usize> = NonZero::new(64).expect("not zero");

pub struct Sites {
    pub config: Arc<Config>,
    /// One for each of `config.upstreams`.
    pub origins: Vec<Arc<Origin>>,
    pub access: Option<AccessLog>,
    pub generation: u64,
}

pub struct Origin {
    pub upstream: Upstream,
    pub client: Client,
    pub fetches: Semaphore,
    /// Its own, so that an origin that hangs holds up no other's background fetches.
    pub lane: Semaphore,
    /// How many reloads came before.
    pub generation: u64,
    dresses: Mutex<LruCache<Arc<Dress>, ()>>,
}

impl Origin {
    /// Gives a recent one that is the same, if there is any, and whether there was.
    pub fn share(&self, dress: Dress) -> (Arc<Dress>, bool) {
        let (dress, mut recent) = (Arc::new(dress), self.dresses.lock());
        if let Some((same, ())) = recent.get_key_value(&dress) {
            return (Arc::clone(same), true);
        }
        recent.put(Arc::clone(&dress), ());
        (dress, false)
    }
}

impl Sites {
    pub fn new(config: Config, clock: &Clock, generation: u64) -> Result<Self, SetupError> {
        let origin = |upstream: &Upstream| {
            Ok(Arc::new(Origin {
                client: Client::new(upstream, clock.clone())?,
                fetches: Semaphore::new(upstream.max_fetches),
                lane: Semaphore::new(upstream.max_fetches.div_ceil(BACKGROUND_SHARE)),
                upstream: upstream.clone(),
                dresses: Mutex::new(LruCache::sparse(RECENT_DRESSES)),
                generation,
            }))
        };
        let origins = config.upstreams.iter().map(origin).collect::<Result<_, SetupError>>()?;
        Ok(Self { origins, access: AccessLog::open(&config.log)?, config: Arc::new(config), generation })
    }
}

impl Proxy {
    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.sites.load().config)
    }

    /// With an error, nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<(), SetupError> {
        let sites = Sites::new(config, &self.clock, self.sites.load().generation + 1)?;
        let earlier = self.sites.swap(Arc::new(sites));
        self.directory.forget_others();
        if let Some(access) = &earlier.access {
            access.reopen().await;
        }
        Ok(())
    }

    /// For a log that has been rotated.
    pub async fn reopen_log(&self) {
        if let Some(access) = &self.sites.load_full().access {
            access.reopen().await;
        }
    }
}
