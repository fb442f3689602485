//! The waits that the authority asked for with `Retry-After` (RFC 8555 §6.6). They outlast a reload and a restart.

use std::collections::HashMap;
use std::iter;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::time::Time;

/// The hosts that have to wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    /// Those that have no certificate yet. Let's Encrypt exempts renewals from an account's limit on orders.
    FirstOrders,
    /// Those under this registered domain that have no certificate yet.
    Domain(String),
    Host(String),
}

impl Scope {
    /// Lists `host` and each domain above it.
    pub fn domains_of(host: &str) -> impl Iterator<Item = &str> {
        iter::successors(Some(host), |name| Some(name.split_once('.')?.1))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    pub scope: Scope,
    pub since: Time,
    pub until: Time,
    pub cause: String,
}

impl Pause {
    pub fn new(scope: Scope, now: Time, length: Duration, cause: &str) -> Self {
        Self { scope, since: now, until: now + length, cause: cause.to_owned() }
    }

    /// One that was made while the clock was far ahead doesn't hold.
    pub fn holds(&self, now: Time) -> bool {
        now < self.until && self.since.since(now) < self.until.since(self.since)
    }
}

#[derive(Default)]
pub struct Pauses {
    all: Option<Pause>,
    first_orders: Option<Pause>,
    domains: HashMap<String, Pause>,
    hosts: HashMap<String, Pause>,
}

impl Pauses {
    pub fn add(&mut self, pause: Pause) {
        let now = pause.since;
        let longer = |old: Option<Pause>| old.filter(|old| old.holds(now) && old.until > pause.until);
        let longer = |old| longer(old).unwrap_or_else(|| pause.clone());
        let (table, name) = match &pause.scope {
            Scope::All => return self.all = Some(longer(self.all.take())),
            Scope::FirstOrders => return self.first_orders = Some(longer(self.first_orders.take())),
            Scope::Domain(domain) => (&mut self.domains, domain),
            Scope::Host(host) => (&mut self.hosts, host),
        };
        let kept = longer(table.remove(name));
        table.insert(name.clone(), kept);
    }

    pub fn stops_all(&self, now: Time) -> bool {
        self.all.as_ref().is_some_and(|pause| pause.holds(now))
    }

    /// Returns the longest pause that holds up an order for `host`.
    pub fn of(&self, host: &str, is_renewal: bool, now: Time) -> Option<&Pause> {
        let of_domains = Scope::domains_of(host).filter_map(|domain| self.domains.get(domain));
        let of_first_orders = self.first_orders.iter().chain(of_domains).filter(|_| !is_renewal);
        let pauses = self.all.iter().chain(self.hosts.get(host)).chain(of_first_orders);
        pauses.filter(|pause| pause.holds(now)).max_by_key(|pause| pause.until)
    }

    /// Forgets the pauses that have ended, and returns the others.
    pub fn current(&mut self, now: Time) -> Vec<Pause> {
        self.domains.retain(|_, pause| pause.holds(now));
        self.hosts.retain(|_, pause| pause.holds(now));
        let of_account = self.all.iter().chain(&self.first_orders).filter(|pause| pause.holds(now));
        of_account.chain(self.domains.values()).chain(self.hosts.values()).cloned().collect()
    }
}
