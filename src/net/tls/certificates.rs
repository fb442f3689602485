//! The certificates that we serve, kept current from files and from ACME.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::ClientHello;

use super::acme::{AcmeClient, Challenges};
use super::files::WatchedFiles;
use super::handshake::{Caches, ServerConfigs, Serving};
use super::identity::CertificateError;
use super::report::CertificateReport;
use super::resolver::{CertResolver, Slot};
use super::sources::{self, Sources};
use super::trust::TlsError;
use crate::config::Tls;
use crate::core::time::{DAY, MINUTE, Time};
use crate::runtime::clock::Clock;

/// With more pairs of files than this, they take turns.
const FILES_PER_TICK: usize = 100;

/// The sources that are in force.
struct Active {
    configs: ServerConfigs,
    files: Vec<Arc<WatchedFiles>>,
    acme: Option<Arc<AcmeClient>>,
    acme_root: Option<String>,
    /// ACME's hosts, in the order of the configuration.
    issued: Vec<(String, Slot)>,
    /// When warnings were last looked for, and whether there were any.
    warned: Mutex<Option<(Time, bool)>>,
}

impl Active {
    fn new(Sources { configs, files, acme }: Sources, running: Option<Arc<AcmeClient>>, clock: &Clock) -> Self {
        let mut active = Self { configs, files, acme: None, acme_root: None, issued: Vec::new(), warned: None.into() };
        if let Some(sources) = acme {
            let client = AcmeClient::configure(running, &sources, clock);
            let with_slot = |(host, _): (String, _)| client.slot(&host).map(|slot| (host, slot));
            active.issued = sources.hosts.into_iter().filter_map(with_slot).collect();
            (active.acme, active.acme_root) = (Some(client), sources.settings.root);
        }
        active
    }

    fn resolver(&self, challenges: &Arc<Challenges>, clock: &Clock) -> Arc<CertResolver> {
        let mut resolver = CertResolver::new(Arc::clone(challenges), clock.clone());
        for identity in self.files.iter().map(|watched| watched.identity()) {
            resolver.add(&identity.names, Arc::new(ArcSwapOption::new(Some(Arc::clone(&identity)))));
        }
        for (host, slot) in &self.issued {
            resolver.add(slice::from_ref(host), Arc::clone(slot));
        }
        Arc::new(resolver)
    }

    /// Looks each minute, and repeats a warning each day.
    fn warn(&self, now: Time) {
        let mut warned = self.warned.lock();
        if warned.is_some_and(|(time, had_any)| now.is_within(if had_any { DAY } else { MINUTE }, time)) {
            return;
        }
        let issued = self.issued.iter().filter_map(|(_, slot)| slot.load_full());
        let warnings = sources::warnings(&self.files, issued, self.acme_root.as_deref(), now);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        *warned = Some((now, !warnings.is_empty()));
    }
}

pub struct Certificates {
    clock: Clock,
    active: ArcSwap<Active>,
    resolver: ArcSwap<CertResolver>,
    configs: ArcSwap<Serving>,
    /// This is held while `resolver` and `configs` are made anew.
    caches: Mutex<Caches>,
    challenges: Arc<Challenges>,
    /// The place of the next files to read. This is held while they are read.
    next_files: Mutex<usize>,
    failed_orders: AtomicU64,
}

impl Certificates {
    pub fn new(sources: Sources, clock: Clock) -> Result<Arc<Self>, TlsError> {
        let (active, challenges, mut caches) = (Active::new(sources, None, &clock), Arc::default(), Caches::new()?);
        let resolver = active.resolver(&challenges, &clock);
        active.warn(clock.now());
        Ok(Arc::new(Self {
            clock,
            configs: ArcSwap::from_pointee(Serving::new(&active.configs, &resolver, &mut caches)),
            active: ArcSwap::from_pointee(active),
            resolver: resolver.into(),
            caches: caches.into(),
            challenges,
            next_files: Mutex::default(),
            failed_orders: AtomicU64::default(),
        }))
    }

    pub fn server_config(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        self.configs.load().choose(hello)
    }

    /// Reads the sources for a reload, and changes nothing. Only what is new is parsed.
    pub fn check(&self, tls: &Tls) -> Result<Sources, CertificateError> {
        let active = self.active.load_full();
        Sources::read(tls, &active.files, active.acme.as_deref())
    }

    pub fn replace(&self, sources: Sources) {
        let running = self.active.load().acme.clone();
        self.active.store(Arc::new(Active::new(sources, running, &self.clock)));
        self.publish();
    }

    /// `host` is in lower case, and has no port.
    pub fn covers(&self, host: &str) -> bool {
        self.resolver.load().named(host).is_some()
    }

    /// Returns the response to a pending HTTP-01 challenge of ours (RFC 8555 §8.3), if `token` is its token.
    pub fn challenge_response(&self, token: &str) -> Option<String> {
        self.challenges.for_token(token)
    }

    /// Lists each host's certificate, those in trouble first. No two have the same host and source.
    pub fn report(&self) -> Vec<CertificateReport> {
        let (active, now) = (self.active.load_full(), self.clock.now());
        let mut reports = active.acme.as_ref().map(|acme| acme.report(now)).unwrap_or_default();
        reports.extend(active.files.iter().flat_map(|watched| watched.report(now)));
        CertificateReport::sort(&mut reports);
        reports
    }

    /// Counts the ACME orders that have failed since the start.
    pub fn failed_orders(&self) -> u64 {
        self.failed_orders.load(Ordering::Relaxed)
    }

    /// Takes in files that have changed, and gets a certificate that is due.
    pub async fn maintain(self: &Arc<Self>) {
        let this = Arc::clone(self);
        if let Err(error) = tokio::task::spawn_blocking(move || this.watch_files()).await {
            tracing::error!("cannot check the certificates: {error}");
        }
        let Some(acme) = self.active.load().acme.clone() else { return };
        acme.check_renewals().await;
        acme.order_next(&self.challenges, &self.failed_orders).await;
    }

    fn watch_files(&self) {
        // On a disk that hangs, one waiting thread is enough.
        let Some(mut next) = self.next_files.try_lock() else { return };
        let active = self.active.load_full();
        let first = if *next < active.files.len() { *next } else { 0 };
        *next = first + FILES_PER_TICK;
        if active.files.iter().skip(first).take(FILES_PER_TICK).filter(|watched| watched.reload()).count() > 0 {
            self.publish();
        }
        active.warn(self.clock.now());
    }

    fn publish(&self) {
        let mut caches = self.caches.lock();
        let active = self.active.load_full();
        let resolver = active.resolver(&self.challenges, &self.clock);
        self.configs.store(Arc::new(Serving::new(&active.configs, &resolver, &mut caches)));
        self.resolver.store(resolver);
        active.warn(self.clock.now());
    }
}
