//! The certificates that we serve, kept current from files and from ACME.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::{ClientHello, ProducesTickets};

use super::acme::{AcmeClient, Challenges};
use super::chain::Chain;
use super::files::WatchedFiles;
use super::handshake::ServerConfigs;
use super::identity::{CertificateError, Identity};
use super::resolver::CertResolver;
use super::trust::TlsError;
use crate::config::Tls;
use crate::core::time::{DAY, Time};
use crate::runtime::clock::Clock;

/// The certificate files and the ACME account that `[tls]` names, read and checked.
pub struct Sources {
    configs: ServerConfigs,
    files: Vec<WatchedFiles>,
    acme: Option<Arc<AcmeClient>>,
    warned: Option<Time>,
}

/// Reads the files, and changes nothing.
pub fn check(tls: &Tls) -> Result<Sources, CertificateError> {
    Ok(Sources {
        configs: ServerConfigs::new(tls.post_quantum)?,
        files: tls.certificates.iter().map(WatchedFiles::open).collect::<Result<_, _>>()?,
        acme: tls.acme.as_ref().map(AcmeClient::open).transpose()?.map(Arc::new),
        warned: None,
    })
}

impl Sources {
    fn identities(&self) -> Vec<Arc<Identity>> {
        let issued = self.acme.iter().flat_map(|acme| acme.identities());
        self.files.iter().map(|watched| Arc::clone(&watched.identity)).chain(issued).collect()
    }

    pub fn warnings(&self, now: Time) -> Vec<String> {
        let of_roots = self.acme.iter().flat_map(|acme| acme.root_warnings());
        self.identities().iter().filter_map(|identity| identity.warning(now)).chain(of_roots).collect()
    }

    /// Returns the largest chain, and the names that it is for.
    pub fn largest_chain(&self) -> Option<(Chain, Vec<String>)> {
        let largest = self.identities().into_iter().max_by_key(|identity| identity.chain.bytes)?;
        Some((largest.chain.clone(), largest.names.clone()))
    }
}

pub struct Certificates {
    clock: Clock,
    sources: Mutex<Sources>,
    resolver: ArcSwap<CertResolver>,
    configs: ArcSwap<ServerConfigs>,
    /// It outlasts a reload, so that clients can still resume.
    ticketer: Arc<dyn ProducesTickets>,
    challenges: Arc<Challenges>,
    /// This is held during an ACME order, so that there is one at a time.
    ordering: tokio::sync::Mutex<()>,
}

impl Certificates {
    pub fn new(sources: Sources, clock: Clock) -> Result<Arc<Self>, TlsError> {
        let certificates = Self {
            clock,
            configs: ArcSwap::from_pointee(sources.configs.clone()),
            sources: Mutex::new(sources),
            resolver: ArcSwap::default(),
            ticketer: Ticketer::new()?,
            challenges: Arc::default(),
            ordering: tokio::sync::Mutex::default(),
        };
        certificates.publish(&mut certificates.sources.lock());
        Ok(Arc::new(certificates))
    }

    pub fn server_config(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        self.configs.load().choose(hello)
    }

    pub fn replace(&self, mut new: Sources) {
        let mut sources = self.sources.lock();
        if let (Some(old), Some(new)) = (&sources.acme, &mut new.acme) {
            if old.settings == new.settings {
                // The old client is kept, since it may have an order under way.
                *new = Arc::clone(old);
            } else {
                new.inherit(old);
            }
        }
        *sources = new;
        self.publish(&mut sources);
    }

    /// `host` is in lower case, and has no port.
    pub fn covers(&self, host: &str) -> bool {
        self.resolver.load().named(host).is_some()
    }

    /// Returns the response to our pending HTTP-01 challenge (RFC 8555 §8.3), if `token` is its token.
    pub fn challenge_response(&self, token: &str) -> Option<String> {
        self.challenges.for_token(token)
    }

    /// Takes in files that have changed, and gets the certificates that are due.
    pub async fn maintain(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let reloaded = tokio::task::spawn_blocking(move || this.reload()).await;
        let reloaded = reloaded.inspect_err(|error| tracing::error!("cannot check the certificates: {error}"));
        let Ok(Some(acme)) = reloaded else { return };
        let Ok(_ordering) = self.ordering.try_lock() else { return };
        if acme.renew_next(&self.challenges, &self.clock).await {
            let mut sources = self.sources.lock();
            if let Some(current) = sources.acme.as_ref().filter(|current| !Arc::ptr_eq(current, &acme)) {
                current.inherit(&acme);
            }
            self.publish(&mut sources);
        }
    }

    fn reload(&self) -> Option<Arc<AcmeClient>> {
        // On a disk that hangs, one waiting thread is enough.
        let mut sources = self.sources.try_lock()?;
        if sources.files.iter_mut().map(WatchedFiles::reload).filter(|is_new| *is_new).count() > 0 {
            self.publish(&mut sources);
        }
        self.warn_daily(&mut sources);
        sources.acme.clone()
    }

    fn publish(&self, sources: &mut Sources) {
        let (mut identities, now) = (sources.identities(), self.clock.now());
        identities.sort_by_key(|identity| identity.not_after <= now);
        let resolver = Arc::new(CertResolver::new(identities.iter(), &self.challenges));
        self.configs.store(Arc::new(sources.configs.serving(&resolver, &self.ticketer)));
        self.resolver.store(resolver);
        self.warn_daily(sources);
    }

    fn warn_daily(&self, sources: &mut Sources) {
        let now = self.clock.now();
        if !sources.warned.is_some_and(|warned| now.is_within(DAY, warned)) {
            for warning in sources.warnings(now) {
                tracing::warn!("{warning}");
                sources.warned = Some(now);
            }
        }
    }
}
