//! Choosing the certificate for a handshake, by its server name (SNI, RFC 6066 §3).

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::acme::{CHALLENGE_PROTOCOL, Challenges};
use super::identity::Identity;

#[derive(Default)]
pub struct CertResolver {
    exact: HashMap<String, Vec<Arc<CertifiedKey>>>,
    /// The key is what follows the `*.`.
    wildcards: HashMap<String, Vec<Arc<CertifiedKey>>>,
    all: Vec<Arc<CertifiedKey>>,
    challenges: Arc<Challenges>,
}

impl CertResolver {
    /// Where several certificates match, the earlier is served.
    pub fn new<'a>(identities: impl Iterator<Item = &'a Arc<Identity>>, challenges: &Arc<Challenges>) -> Self {
        let mut resolver = Self { challenges: Arc::clone(challenges), ..Self::default() };
        for identity in identities {
            resolver.all.push(Arc::clone(&identity.key));
            for name in &identity.names {
                let keys = match name.strip_prefix("*.") {
                    Some(parent) => resolver.wildcards.entry(parent.to_owned()),
                    None => resolver.exact.entry(name.clone()),
                };
                keys.or_default().push(Arc::clone(&identity.key));
            }
        }
        resolver
    }

    /// A wildcard stands for one label (RFC 9525 §6.3).
    pub fn named(&self, host: &str) -> Option<&Vec<Arc<CertifiedKey>>> {
        self.exact.get(host).or_else(|| self.wildcards.get(host.split_once('.')?.1))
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
        let keys = hello.server_name().and_then(|host| self.named(host)).unwrap_or(&self.all);
        keys.iter().find(|pair| pair.key.choose_scheme(hello.signature_schemes()).is_some()).cloned()
    }
}

impl fmt::Debug for CertResolver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("CertResolver")
    }
}
