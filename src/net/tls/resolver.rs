//! Choosing the certificate for a handshake, by its server name (SNI, RFC 6066 §3).

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::acme::{CHALLENGE_PROTOCOL, Challenges};
use super::identity::Identity;
use crate::runtime::clock::Clock;

/// The place of one certificate. ACME fills it, and renews what it holds, without a new resolver.
pub type Slot = Arc<ArcSwapOption<Identity>>;

pub struct CertResolver {
    exact: HashMap<String, Vec<Slot>>,
    /// The key is what follows the `*.`.
    wildcards: HashMap<String, Vec<Slot>>,
    all: Vec<Slot>,
    challenges: Arc<Challenges>,
    clock: Clock,
}

impl CertResolver {
    pub fn new(challenges: Arc<Challenges>, clock: Clock) -> Self {
        Self { exact: HashMap::new(), wildcards: HashMap::new(), all: Vec::new(), challenges, clock }
    }

    /// Where several certificates match, the one added first is served, unless it has expired.
    pub fn add(&mut self, names: &[String], slot: Slot) {
        for name in names {
            let slots = match name.strip_prefix("*.") {
                Some(parent) => self.wildcards.entry(parent.to_owned()),
                None => self.exact.entry(name.clone()),
            };
            slots.or_default().push(Arc::clone(&slot));
        }
        self.all.push(slot);
    }

    /// A wildcard stands for one label (RFC 9525 §6.3).
    pub fn named(&self, host: &str) -> Option<&Vec<Slot>> {
        let exact = self.exact.get(host).filter(|slots| slots.iter().any(|slot| slot.load().is_some()));
        exact.or_else(|| self.wildcards.get(host.split_once('.')?.1))
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }
}

impl ResolvesServerCert for CertResolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // A CA that validates TLS-ALPN-01 gets the certificate of the challenge (RFC 8737 §3).
        if hello.alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == CHALLENGE_PROTOCOL)) {
            return self.challenges.for_handshake(hello.server_name()?);
        }
        let slots = hello.server_name().and_then(|host| self.named(host)).unwrap_or(&self.all);
        let mut expired = None;
        for slot in slots {
            if let Some(held) = &*slot.load()
                && held.key.key.choose_scheme(hello.signature_schemes()).is_some()
            {
                if slots.len() == 1 || self.clock.now() < held.not_after {
                    return Some(Arc::clone(&held.key));
                }
                expired.get_or_insert_with(|| Arc::clone(&held.key));
            }
        }
        expired
    }
}

impl fmt::Debug for CertResolver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("CertResolver")
    }
}
