//! Which host gets the next order. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::backoff::{FIRST_BACKOFF, doubled};
use super::failure::{Failure, Kind};
use super::host::Host;
use super::pauses::{Pause, Pauses, Scope};
use crate::core::time::{MINUTE, Time};
use crate::net::tls::identity::Identity;
use crate::net::tls::report::{CertificateReport, CertificateSource};

/// The orders that may be under way at once. Hosts that have failed before get only half, so a new one finds room.
const MAX_ORDERS: usize = 32;
const FIRST_OUTAGE_PAUSE: Duration = Duration::from_secs(2);
const MAX_OUTAGE_PAUSE: Duration = MINUTE.saturating_mul(5);

#[derive(Default)]
pub struct Schedule {
    pub hosts: HashMap<String, Host>,
    pub pauses: Pauses,
    /// The hosts whose orders are under way.
    pub ordering: HashSet<String>,
    /// Our own pause for all hosts, after failures that may not be the host's. It doubles while they go on.
    outage: Option<Pause>,
    outages: u32,
    generation: u64,
}

impl Schedule {
    /// Keeps the state of the hosts that stay, and has those that failed tried again.
    pub fn set_hosts(&mut self, hosts: &[(String, Option<Arc<Identity>>)]) {
        let mut old = std::mem::replace(&mut self.hosts, HashMap::with_capacity(hosts.len()));
        (self.generation, self.outage) = (self.generation + 1, None);
        for (name, found) in hosts {
            let (name, mut host) = old.remove_entry(name).unwrap_or_else(|| (name.clone(), Host::new(self.generation)));
            if let Some(found) = found {
                host.adopt(Arc::clone(found));
            }
            host.backoff.hurry();
            self.hosts.insert(name, host);
        }
    }

    /// Hosts that have failed come last. Of the others, those without a certificate come first, and of these the
    /// ones added last, so that a new customer doesn't wait for a backlog of thousands.
    pub fn next_due(&self, now: Time) -> Option<(&String, &Host)> {
        if self.ordering.len() >= MAX_ORDERS || self.outage(now).is_some() || self.pauses.stops_all(now) {
            return None;
        }
        let may_retry = self.ordering.len() < MAX_ORDERS / 2;
        let is_due = |(name, host): &(&String, &Host)| {
            host.needs_certificate(now)
                && host.backoff.next_attempt(now) <= now
                && (may_retry || host.backoff.failures == 0)
                && !self.ordering.contains(*name)
                && self.pauses.of(name, host.identity().is_some(), now).is_none()
        };
        self.hosts.iter().filter(is_due).min_by_key(|(_, host)| {
            // One failure doesn't count, since the other challenge is yet to be tried.
            let has_failed = host.backoff.failures > 1;
            let expiry = host.identity().map(|held| held.not_after);
            (has_failed.then_some(host.backoff.tried), expiry, Reverse(host.generation), host.backoff.failures == 0)
        })
    }

    /// Returns up to `limit` certificates to ask the authority about, those nearest their renewal first.
    pub fn to_check(&self, limit: usize, now: Time) -> Vec<(String, Arc<Identity>)> {
        let mut due = Vec::new();
        for (name, host) in &self.hosts {
            if let Some(held) = host.identity().filter(|held| host.plan.needs_check(held, now)) {
                due.push((host.plan.renewal(held), name, held));
            }
        }
        if due.len() > limit {
            due.select_nth_unstable_by_key(limit, |(renewal, ..)| *renewal);
        }
        due.into_iter().take(limit).map(|(_, name, held)| (name.clone(), Arc::clone(held))).collect()
    }

    pub fn succeed(&mut self, name: &str, issued: Arc<Identity>, now: Time) {
        (self.outage, self.outages) = (None, 0);
        if let Some(host) = self.hosts.get_mut(name) {
            host.succeed(issued, now);
        }
    }

    /// Returns whether `pauses` has changed.
    pub fn fail(&mut self, name: &str, failure: &Failure, now: Time) -> bool {
        let mut is_renewal = false;
        if let Some(host) = self.hosts.get_mut(name) {
            host.backoff.fail(failure, now);
            is_renewal = host.identity().is_some();
        }
        let scope = failure.scope(name, is_renewal);
        if scope.is_some() {
            self.outages = 0;
        } else {
            let length = doubled(FIRST_OUTAGE_PAUSE, self.outages, MAX_OUTAGE_PAUSE);
            self.outage = Some(Pause::new(Scope::All, now, length, &failure.cause));
            self.outages = self.outages.saturating_add(1);
        }
        let default = (failure.kind == Kind::RateLimited).then_some(FIRST_BACKOFF);
        let Some(length) = failure.retry_after.or(default) else { return false };
        for scope in scope.into_iter().chain([Scope::Host(name.to_owned())]) {
            self.pauses.add(Pause::new(scope, now, length, &failure.cause));
        }
        true
    }

    /// Returns `None` if the host needs no order yet, or has been removed.
    pub fn next_attempt(&self, name: &str, now: Time) -> Option<Time> {
        let host = self.hosts.get(name).filter(|host| host.needs_certificate(now))?;
        let paused = self.pause(name, host, now).map_or(now, |pause| pause.until);
        Some(host.backoff.next_attempt(now).max(paused))
    }

    pub fn report(&self, now: Time) -> Vec<CertificateReport> {
        let report = |(name, host): (&String, &Host)| {
            let mut report = CertificateReport::new(name, CertificateSource::Acme, host.identity(), now);
            report.renewal = host.renewal().map(Time::seconds);
            if let Some(next_attempt) = self.next_attempt(name, now) {
                let waiting = || Some(format!("waiting, since {}", self.pause(name, host, now)?.cause));
                report.error = host.backoff.cause().or_else(waiting).or(report.error);
                report.failures = host.backoff.failures.saturating_add(host.backoff.deferrals);
                report.next_attempt = Some(next_attempt.seconds());
            }
            report
        };
        self.hosts.iter().map(report).collect()
    }

    fn outage(&self, now: Time) -> Option<&Pause> {
        self.outage.as_ref().filter(|pause| pause.holds(now))
    }

    fn pause(&self, name: &str, host: &Host, now: Time) -> Option<&Pause> {
        let asked = self.pauses.of(name, host.identity().is_some(), now);
        asked.into_iter().chain(self.outage(now)).max_by_key(|pause| pause.until)
    }
}
