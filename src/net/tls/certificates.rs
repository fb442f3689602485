//! Our certificates from both sources, kept current.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::acme::{Authority, CHALLENGE_PROTOCOL, Proofs};
use super::files::Watched;
use super::identity::{CertificateError, Identity};
use super::shelf::Shelf;
use super::trust::{self, TlsError};
use crate::config::Tls;
use crate::core::time::{DAY, Time};
use crate::runtime::clock::Clock;

/// All that `[tls]` names, read and found good.
#[derive(Default)]
pub struct Sources {
    files: Vec<Watched>,
    authority: Option<Arc<Authority>>,
    warned: Option<Time>,
}

/// Reads the files, and changes nothing.
pub fn check(tls: &Tls) -> Result<Sources, CertificateError> {
    Ok(Sources {
        files: tls.certificates.iter().map(Watched::open).collect::<Result<_, _>>()?,
        authority: tls.acme.as_ref().map(Authority::open).transpose()?.map(Arc::new),
        warned: None,
    })
}

impl Sources {
    fn identities(&self) -> Vec<Arc<Identity>> {
        let issued = self.authority.iter().flat_map(|authority| authority.identities());
        self.files.iter().map(|watched| Arc::clone(&watched.identity)).chain(issued).collect()
    }

    pub fn warnings(&self, now: Time) -> Vec<String> {
        self.identities().iter().filter_map(|identity| identity.warning(now)).collect()
    }
}

pub struct Certificates {
    clock: Clock,
    sources: Mutex<Sources>,
    shelf: ArcSwap<Shelf>,
    proofs: Proofs,
    /// Held while we deal with the authority, which we do for one host at a time.
    ordering: tokio::sync::Mutex<()>,
}

impl Certificates {
    pub fn new(sources: Sources, clock: Clock) -> Arc<Self> {
        let certificates = Self {
            clock,
            sources: Mutex::default(),
            shelf: ArcSwap::default(),
            proofs: Proofs::default(),
            ordering: tokio::sync::Mutex::default(),
        };
        certificates.replace(sources);
        Arc::new(certificates)
    }

    pub fn server_config(self: &Arc<Self>) -> Result<ServerConfig, TlsError> {
        let builder = ServerConfig::builder_with_provider(trust::provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::<Self>::clone(self));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into(), CHALLENGE_PROTOCOL.into()];
        #[allow(deprecated, reason = "ring is our provider")]
        let ticketer = rustls::crypto::ring::Ticketer::new()?;
        config.ticketer = ticketer;
        // A poller makes one connection at a time, and each ticket costs it bytes.
        config.send_tls13_tickets = 1;
        Ok(config)
    }

    pub fn replace(&self, mut new: Sources) {
        let mut sources = self.sources.lock();
        if let (Some(old), Some(new)) = (&sources.authority, &mut new.authority) {
            if old.settings == new.settings {
                // It may have an order under way.
                *new = Arc::clone(old);
            } else {
                new.inherit(old);
            }
        }
        *sources = new;
        self.publish(&mut sources);
    }

    /// `host` is bare and in lower case.
    pub fn covers(&self, host: &str) -> bool {
        self.shelf.load().named(host).is_some()
    }

    /// The answer to an HTTP-01 challenge of ours.
    pub fn proof(&self, token: &str) -> Option<String> {
        self.proofs.for_token(token)
    }

    /// Takes in files that have changed, and gets the certificates that are due.
    pub async fn turn(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let Ok(Some(authority)) = tokio::task::spawn_blocking(move || this.look()).await else { return };
        let Ok(_ordering) = self.ordering.try_lock() else { return };
        if authority.renew_next(&self.proofs, &self.clock).await {
            let mut sources = self.sources.lock();
            if let Some(current) = sources.authority.as_ref().filter(|current| !Arc::ptr_eq(current, &authority)) {
                current.inherit(&authority);
            }
            self.publish(&mut sources);
        }
    }

    fn look(&self) -> Option<Arc<Authority>> {
        // On a disk that hangs, one waiting thread is enough.
        let mut sources = self.sources.try_lock()?;
        if sources.files.iter_mut().map(Watched::look).filter(|is_new| *is_new).count() > 0 {
            self.publish(&mut sources);
        }
        self.warn_daily(&mut sources);
        sources.authority.clone()
    }

    fn publish(&self, sources: &mut Sources) {
        let (mut identities, now) = (sources.identities(), self.clock.now());
        identities.sort_by_key(|identity| identity.ends <= now);
        self.shelf.store(Arc::new(Shelf::new(identities.iter())));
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

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == CHALLENGE_PROTOCOL)) {
            return self.proofs.for_handshake(hello.server_name()?);
        }
        self.shelf.load().choose(hello.server_name(), hello.signature_schemes())
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Certificates")
    }
}
