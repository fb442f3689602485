//! Certificates from an ACME authority (RFC 8555): one for each host, so that no host's trouble holds up another.
//!
//! At each tick the [`AcmeClient`] asks about the renewal of a few certificates (`ari`), and starts one `order`, for the
//! host that the `schedule` names. A tick doesn't wait for the one before, so orders overlap.

mod account;
mod ari;
mod backoff;
mod challenge;
mod failure;
mod host;
mod http;
mod order;
mod pauses;
mod polling;
mod schedule;
mod storage;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ClientConfig;

use super::identity::{CertificateError, Identity};
use super::report::CertificateReport;
use super::resolver::Slot;
use super::trust;
use crate::config::Acme;
use crate::core::time::{DAY, MINUTE, Time};
use crate::runtime::clock::Clock;
use account::AccountFile;
pub use challenge::Challenges;
use failure::Failure;
use http::{Http, Recorder};
use order::Attempt;
use schedule::Schedule;
use storage::Storage;

pub const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";
pub const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

/// At this rate 10,000 certificates are checked within 17 minutes of a start.
const CHECKS_PER_TICK: usize = 10;

/// The ACME settings, with what is stored for their hosts.
pub struct AcmeSources {
    pub settings: Acme,
    trust: Arc<ClientConfig>,
    pub hosts: Vec<(String, Option<Arc<Identity>>)>,
}

impl AcmeSources {
    /// Reads the certificates of those hosts for which the `running` client holds none, or needs a new one.
    pub fn read(settings: &Acme, running: Option<&AcmeClient>) -> Result<Self, CertificateError> {
        let (storage, mut seen) = (Storage::of(settings), HashSet::new());
        let running = running.filter(|running| running.storage == storage);
        let stored = |host: &str| running.and_then(|running| running.current(host)).or_else(|| storage.load(host));
        let hosts = settings.hosts.iter().filter(|host| seen.insert(*host));
        let hosts = hosts.map(|host| (host.clone(), stored(host))).collect();
        Ok(Self { trust: trust::client(settings.ca.as_deref())?.into(), settings: settings.clone(), hosts })
    }
}

/// The part of the client that a reload replaces.
struct Authority {
    settings: Acme,
    http: Http,
    renewal_info: ari::Endpoint,
}

impl Authority {
    fn new(sources: &AcmeSources, clock: &Clock) -> Arc<Self> {
        let http = Http::new(Arc::clone(&sources.trust), clock.clone());
        Arc::new(Self { settings: sources.settings.clone(), http, renewal_info: ari::Endpoint::default() })
    }
}

/// It lasts for as long as the authority and the folder stay the same.
pub struct AcmeClient {
    clock: Clock,
    storage: Storage,
    account: AccountFile,
    authority: ArcSwap<Authority>,
    schedule: Mutex<Schedule>,
    /// This is held while the authority is asked about renewals.
    checking: tokio::sync::Mutex<Checks>,
    /// This is held while the pauses are written, so that the latest are written last.
    saving: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Checks {
    /// The start and the length of the wait after a temporary failure.
    paused: (Time, Duration),
    warned: Option<Time>,
}

/// Marks a host's order as under way, until it ends in any way.
struct UnderWay<'a>(&'a Mutex<Schedule>, &'a str);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.lock().ordering.remove(self.1);
    }
}

impl AcmeClient {
    /// Puts `sources` in force. The `running` client goes on if it can, with its orders, backoffs and certificates.
    pub fn configure(running: Option<Arc<Self>>, sources: &AcmeSources, clock: &Clock) -> Arc<Self> {
        let (storage, authority) = (Storage::of(&sources.settings), Authority::new(sources, clock));
        let client = running.filter(|running| running.storage == storage);
        let client = client.unwrap_or_else(|| Arc::new(Self::new(storage, Arc::clone(&authority))));
        client.authority.store(authority);
        client.schedule.lock().set_hosts(&sources.hosts);
        client
    }

    fn new(storage: Storage, authority: Arc<Authority>) -> Self {
        let mut schedule = Schedule::default();
        storage.load_pauses().into_iter().for_each(|pause| schedule.pauses.add(pause));
        Self {
            clock: authority.http.clock.clone(),
            account: AccountFile::new(storage.clone()),
            storage,
            authority: authority.into(),
            schedule: schedule.into(),
            checking: <_>::default(),
            saving: <_>::default(),
        }
    }

    /// Returns the host's certificate, unless it is due for renewal.
    fn current(&self, host: &str) -> Option<Arc<Identity>> {
        let now = self.clock.now();
        self.schedule.lock().hosts.get(host).filter(|host| !host.needs_certificate(now))?.identity().cloned()
    }

    /// Where each certificate that `host` gets is put.
    pub fn slot(&self, host: &str) -> Option<Slot> {
        self.schedule.lock().hosts.get(host).map(|host| Arc::clone(&host.slot))
    }

    pub fn report(&self, now: Time) -> Vec<CertificateReport> {
        self.schedule.lock().report(now)
    }

    /// Asks when the certificates that are due for a check should be renewed.
    pub async fn check_renewals(&self) {
        let Ok(mut checks) = self.checking.try_lock() else { return };
        let now = self.clock.now();
        if now.is_within(checks.paused.1, checks.paused.0) || self.schedule.lock().pauses.stops_all(now) {
            return;
        }
        let (authority, due) = (self.authority.load_full(), self.schedule.lock().to_check(CHECKS_PER_TICK, now));
        for (name, held) in due {
            let Some(id) = &held.id else { continue };
            let answer = authority.renewal_info.ask(&authority.http, &authority.settings.directory, id).await;
            let now = self.clock.now();
            if let Some(host) = self.schedule.lock().hosts.get_mut(&name)
                && host.identity().is_some_and(|current| Arc::ptr_eq(current, &held))
            {
                let was_due = host.needs_certificate(now);
                host.plan.update(&held, &answer, now);
                if let Ok(Some(suggestion)) = &answer
                    && !was_due
                    && host.needs_certificate(now)
                {
                    let explanation = suggestion.explanation.as_deref().map(tracing::field::debug);
                    tracing::warn!(explanation, "the authority wants the certificate for {name} renewed now");
                }
            }
            let Err(failure) = answer else { continue };
            if !checks.warned.is_some_and(|warned| now.is_within(DAY, warned)) {
                tracing::warn!(cause = ?failure.cause, "got no renewal information for {name}; its lifetime decides");
                checks.warned = Some(now);
            }
            if failure.is_temporary() {
                checks.paused = (now, failure.retry_after.unwrap_or_default().clamp(MINUTE, DAY));
                return;
            }
        }
    }

    /// Orders a certificate for the most pressing host that needs one, if any does.
    pub async fn order_next(&self, challenges: &Challenges, failed_orders: &AtomicU64) {
        let (name, challenge, held) = {
            let mut schedule = self.schedule.lock();
            let Some((name, host)) = schedule.next_due(self.clock.now()) else { return };
            let (name, challenge, held) = (name.clone(), host.backoff.challenge(), host.identity().cloned());
            schedule.ordering.insert(name.clone());
            (name, challenge, held)
        };
        let _under_way = UnderWay(&self.schedule, &name);
        let authority = self.authority.load_full();
        let attempt = Attempt {
            authority: &authority,
            http: Recorder::new(authority.http.clone()),
            storage: &self.storage,
            host: &name,
            challenge,
            replaces: held.and_then(|held| held.id.clone()),
        };
        match attempt.run(&self.account, challenges).await {
            Ok(identity) => {
                self.schedule.lock().succeed(&name, identity, self.clock.now());
                tracing::info!("got a certificate for {name}");
            }
            Err(failure) => {
                failed_orders.fetch_add(1, Ordering::Relaxed);
                self.fail(&name, &failure).await;
            }
        }
    }

    async fn fail(&self, name: &str, failure: &Failure) {
        let _saving = self.saving.lock().await;
        let now = self.clock.now();
        let (pauses, next_attempt) = {
            let mut schedule = self.schedule.lock();
            let pauses = schedule.fail(name, failure, now).then(|| schedule.pauses.current(now));
            (pauses, schedule.next_attempt(name, now))
        };
        if let Some(pauses) = pauses
            && let Err(error) = self.storage.save_json(self.storage.pauses(), &pauses).await
        {
            tracing::error!("{error}; a restart will forget the authority's Retry-After");
        }
        let next = next_attempt.map(|time| format!("; trying again in {}s", time.since(now).as_secs()));
        let next = next.unwrap_or_default();
        tracing::error!(cause = ?failure.cause, "got no certificate for {name}{next}");
    }
}
