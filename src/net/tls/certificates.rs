//! The certificates that we serve, kept current from files and from ACME.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::acme::{AcmeClient, CHALLENGE_PROTOCOL, Challenges};
use super::files::WatchedFiles;
use super::identity::{CertificateError, Identity};
use super::resolver::CertResolver;
use super::trust::{self, TlsError};
use crate::config::Tls;
use crate::core::time::{DAY, Time};
use crate::runtime::clock::Clock;

/// The certificate files and the ACME account that `[tls]` names, read and checked.
#[derive(Default)]
pub struct Sources {
    files: Vec<WatchedFiles>,
    acme: Option<Arc<AcmeClient>>,
    warned: Option<Time>,
}

/// Reads the files, and changes nothing.
pub fn check(tls: &Tls) -> Result<Sources, CertificateError> {
    Ok(Sources {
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
        self.identities().iter().filter_map(|identity| identity.warning(now)).collect()
    }
}

pub struct Certificates {
    clock: Clock,
    sources: Mutex<Sources>,
    resolver: ArcSwap<CertResolver>,
    challenges: Challenges,
    /// This is held during an ACME order, so that there is one at a time.
    ordering: tokio::sync::Mutex<()>,
}

impl Certificates {
    pub fn new(sources: Sources, clock: Clock) -> Arc<Self> {
        let certificates = Self {
            clock,
            sources: Mutex::default(),
            resolver: ArcSwap::default(),
            challenges: Challenges::default(),
            ordering: tokio::sync::Mutex::default(),
        };
        certificates.replace(sources);
        Arc::new(certificates)
    }

    pub fn server_config(self: &Arc<Self>) -> Result<ServerConfig, TlsError> {
        let builder = ServerConfig::builder_with_provider(trust::provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::<Self>::clone(self));
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into(), CHALLENGE_PROTOCOL.into()];
        let ticketer = rustls::crypto::aws_lc_rs::Ticketer::new()?;
        config.ticketer = ticketer;
        // A poller makes one connection at a time, and each ticket costs it bytes.
        config.send_tls13_tickets = 1;
        Ok(config)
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
        self.resolver.store(Arc::new(CertResolver::new(identities.iter())));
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
        // A CA that validates TLS-ALPN-01 gets the certificate of the challenge (RFC 8737 §3).
        if hello.alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == CHALLENGE_PROTOCOL)) {
            return self.challenges.for_handshake(hello.server_name()?);
        }
        self.resolver.load().choose(hello.server_name(), hello.signature_schemes())
    }
}

impl fmt::Debug for Certificates {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Certificates")
    }
}
