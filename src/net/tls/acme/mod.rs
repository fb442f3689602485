//! Certificates from an ACME authority (RFC 8555): one for each host, so that no host's trouble holds up another.

mod alternates;
mod challenge;
mod order;
mod storage;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use instant_acme::ChallengeType;
use parking_lot::Mutex;
use rustls::ClientConfig;

use super::identity::{CertificateError, Identity};
use super::trust;
use crate::config::Acme;
use crate::core::time::{HOUR, MINUTE, Time};
use crate::net::client::explain;
use crate::runtime::clock::Clock;
pub use challenge::Challenges;
use storage::Storage;

pub const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";
pub const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

const ORDER_TIMEOUT: Duration = MINUTE.saturating_mul(3);
const FIRST_BACKOFF: Duration = MINUTE.saturating_mul(5);
const MAX_BACKOFF: Duration = HOUR.saturating_mul(6);

pub struct AcmeClient {
    pub settings: Acme,
    trust: Arc<ClientConfig>,
    storage: Storage,
    hosts: Mutex<HashMap<String, RenewalState>>,
}

/// One host's certificate, and the backoff after its failed orders.
#[derive(Clone, Default)]
struct RenewalState {
    identity: Option<Arc<Identity>>,
    failures: u32,
    /// Whether the next challenge is TLS-ALPN-01 or HTTP-01. They alternate after each failure.
    uses_tls_alpn: bool,
    tried: Time,
    backoff: Duration,
}

impl RenewalState {
    fn is_due(&self, now: Time) -> bool {
        !now.is_within(self.backoff, self.tried) && self.identity.as_ref().is_none_or(|held| held.renewal() <= now)
    }

    fn fail(&mut self, now: Time) {
        // The other challenge is tried at once. Let's Encrypt allows five failures an hour.
        let doublings = self.failures.checked_sub(1);
        self.backoff = doublings.map_or(Duration::ZERO, |times| (FIRST_BACKOFF * (1 << times.min(8))).min(MAX_BACKOFF));
        (self.failures, self.uses_tls_alpn, self.tried) = (self.failures.saturating_add(1), !self.uses_tls_alpn, now);
    }

    fn succeed(&mut self, identity: Arc<Identity>, now: Time) {
        // If our clock is wrong, a new certificate is due at once. The backoff prevents a loop of orders.
        self.backoff = if identity.renewal() <= now { MAX_BACKOFF } else { Duration::ZERO };
        (self.identity, self.failures, self.tried) = (Some(identity), 0, now);
    }
}

impl AcmeClient {
    pub fn open(settings: &Acme) -> Result<Self, CertificateError> {
        let storage = Storage::of(settings);
        let state =
            |host: &String| (host.clone(), RenewalState { identity: storage.load(host), ..RenewalState::default() });
        let hosts = Mutex::new(settings.hosts.iter().map(state).collect());
        Ok(Self { trust: trust::client(settings.ca.as_deref())?.into(), settings: settings.clone(), storage, hosts })
    }

    /// Takes over the state of `old`, so that a reload loses neither a backoff nor an unsaved certificate.
    pub fn inherit(&self, old: &Self) {
        if self.storage != old.storage {
            return;
        }
        let old = old.hosts.lock();
        for (host, state) in self.hosts.lock().iter_mut() {
            let not_after = |state: &RenewalState| state.identity.as_ref().map(|held| held.not_after);
            if let Some(earlier) = old.get(host).filter(|earlier| not_after(earlier) >= not_after(state)) {
                state.clone_from(earlier);
            }
        }
    }

    pub fn identities(&self) -> Vec<Arc<Identity>> {
        let hosts = self.hosts.lock();
        self.settings.hosts.iter().filter_map(|host| hosts.get(host)?.identity.clone()).collect()
    }

    /// Names the certificates that don't lead to `acme_root`.
    pub fn root_warnings(&self) -> Vec<String> {
        let Some(wanted) = &self.settings.root else { return Vec::new() };
        let others = self.identities().into_iter().filter(|held| !held.chain.leads_to(wanted));
        let warning = |held: Arc<Identity>| {
            let (names, root) = (&held.names, &held.chain.root);
            format!("the certificate for {names:?} leads to {root:?}; `acme_root` is asked for at its next renewal")
        };
        others.map(warning).collect()
    }

    /// Orders for the host that has waited longest, and returns whether there is a new certificate.
    pub async fn renew_next(&self, challenges: &Challenges, clock: &Clock) -> bool {
        let Some((host, mut state)) = self.next_due(clock.now()) else { return false };
        let challenge = if state.uses_tls_alpn { ChallengeType::TlsAlpn01 } else { ChallengeType::Http01 };
        let issued = clock.within(ORDER_TIMEOUT, self.obtain(&host, challenge, challenges)).await;
        challenges.withdraw();
        match issued.unwrap_or_else(|| Err("the authority took too long".into())) {
            Ok(identity) => {
                tracing::info!("got a certificate for {host}");
                state.succeed(identity, clock.now());
            }
            Err(error) => {
                state.fail(clock.now());
                let cause = explain(&*error);
                tracing::error!(?cause, "got no certificate for {host}; trying again in {:?}", state.backoff);
            }
        }
        let is_new = state.failures == 0;
        self.hosts.lock().insert(host, state);
        is_new
    }

    fn next_due(&self, now: Time) -> Option<(String, RenewalState)> {
        let hosts = self.hosts.lock();
        let due = hosts.iter().filter(|(_, state)| state.is_due(now));
        due.min_by_key(|(_, state)| state.tried).map(|(host, state)| (host.clone(), state.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::time::SECOND;

    #[test]
    fn failures_alternate_the_challenges_and_come_ever_more_slowly() {
        let (mut state, mut attempts) = (RenewalState::default(), Vec::new());
        for second in 0..24 * 3600 {
            let now = Time(0) + SECOND * second;
            if state.is_due(now) {
                attempts.push((second / 60, state.uses_tls_alpn));
                state.fail(now);
            }
        }
        assert_eq!(attempts[..6], [(0, false), (0, true), (5, false), (15, true), (35, false), (75, true)]);
        assert_eq!(state.backoff, MAX_BACKOFF);
    }
}
