//! Certificates from an ACME authority (RFC 8555): one for each host, so that no host's trouble holds up another.

mod folder;
mod order;
mod proofs;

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
use crate::net::body::BoxError;
use crate::net::client::explain;
use crate::runtime::clock::Clock;
use folder::Folder;
pub use proofs::Proofs;

pub const CHALLENGE_PATH: &str = "/.well-known/acme-challenge/";
pub const CHALLENGE_PROTOCOL: &[u8] = b"acme-tls/1";

const ORDER_TIMEOUT: Duration = MINUTE.saturating_mul(3);
const FIRST_PAUSE: Duration = MINUTE.saturating_mul(5);
const LONGEST_PAUSE: Duration = HOUR.saturating_mul(6);

pub struct Authority {
    pub settings: Acme,
    trust: Arc<ClientConfig>,
    folder: Folder,
    hosts: Mutex<HashMap<String, Standing>>,
}

#[derive(Clone, Default)]
struct Standing {
    identity: Option<Arc<Identity>>,
    failures: u32,
    /// Which of the two challenges is next. A failure turns it.
    by_handshake: bool,
    tried: Time,
    pause: Duration,
}

impl Standing {
    fn is_due(&self, now: Time) -> bool {
        !now.is_within(self.pause, self.tried) && self.identity.as_ref().is_none_or(|held| held.renewal() <= now)
    }

    fn fail(&mut self, now: Time) {
        // The other challenge is tried at once. Five failures an hour is what Let's Encrypt bears.
        let doublings = self.failures.checked_sub(1);
        self.pause = doublings.map_or(Duration::ZERO, |times| (FIRST_PAUSE * (1 << times.min(8))).min(LONGEST_PAUSE));
        (self.failures, self.by_handshake, self.tried) = (self.failures.saturating_add(1), !self.by_handshake, now);
    }

    fn succeed(&mut self, identity: Arc<Identity>, now: Time) {
        // With a wrong clock, a new certificate is due at once.
        self.pause = if identity.renewal() <= now { LONGEST_PAUSE } else { Duration::ZERO };
        (self.identity, self.failures, self.tried) = (Some(identity), 0, now);
    }
}

impl Authority {
    pub fn open(settings: &Acme) -> Result<Self, CertificateError> {
        let folder = Folder::of(settings);
        let standing = |host: &String| (host.clone(), Standing { identity: folder.load(host), ..Standing::default() });
        let hosts = Mutex::new(settings.hosts.iter().map(standing).collect());
        Ok(Self { trust: trust::client(settings.ca.as_deref())?.into(), settings: settings.clone(), folder, hosts })
    }

    /// So that a reload loses neither a pause nor a certificate that could not be saved.
    pub fn inherit(&self, old: &Self) {
        if self.folder != old.folder {
            return;
        }
        let old = old.hosts.lock();
        for (host, standing) in self.hosts.lock().iter_mut() {
            let ends = |standing: &Standing| standing.identity.as_ref().map(|held| held.ends);
            if let Some(earlier) = old.get(host).filter(|earlier| ends(earlier) >= ends(standing)) {
                standing.clone_from(earlier);
            }
        }
    }

    pub fn identities(&self) -> Vec<Arc<Identity>> {
        let hosts = self.hosts.lock();
        self.settings.hosts.iter().filter_map(|host| hosts.get(host)?.identity.clone()).collect()
    }

    /// Orders for the host that has waited longest. Whether there is a new certificate.
    pub async fn renew_next(&self, proofs: &Proofs, clock: &Clock) -> bool {
        let Some((host, mut standing)) = self.next_due(clock.now()) else { return false };
        let challenge = if standing.by_handshake { ChallengeType::TlsAlpn01 } else { ChallengeType::Http01 };
        let issued = clock.within(ORDER_TIMEOUT, self.obtain(&host, challenge, proofs)).await;
        proofs.withdraw();
        match issued.unwrap_or_else(|| Err("the authority took too long".into())) {
            Ok(identity) => {
                tracing::info!("got a certificate for {host}");
                standing.succeed(identity, clock.now());
            }
            Err(error) => {
                standing.fail(clock.now());
                let cause = explain(&*error);
                tracing::error!(?cause, "got no certificate for {host}; trying again in {:?}", standing.pause);
            }
        }
        let is_new = standing.failures == 0;
        self.hosts.lock().insert(host, standing);
        is_new
    }

    fn next_due(&self, now: Time) -> Option<(String, Standing)> {
        let hosts = self.hosts.lock();
        let due = hosts.iter().filter(|(_, standing)| standing.is_due(now));
        due.min_by_key(|(_, standing)| standing.tried).map(|(host, standing)| (host.clone(), standing.clone()))
    }
}

type Attempt<T> = Result<T, BoxError>;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::time::SECOND;

    #[test]
    fn failures_alternate_the_challenges_and_come_ever_more_slowly() {
        let (mut standing, mut attempts) = (Standing::default(), Vec::new());
        for second in 0..24 * 3600 {
            let now = Time(0) + SECOND * second;
            if standing.is_due(now) {
                attempts.push((second / 60, standing.by_handshake));
                standing.fail(now);
            }
        }
        assert_eq!(attempts[..6], [(0, false), (0, true), (5, false), (15, true), (35, false), (75, true)]);
        assert_eq!(standing.pause, LONGEST_PAUSE);
    }
}
