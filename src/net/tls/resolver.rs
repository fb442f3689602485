//! Choosing the certificate for a handshake, by its server name (SNI, RFC 6066 §3).

use std::collections::HashMap;
use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::sign::CertifiedKey;

use super::identity::Identity;

#[derive(Default)]
pub struct CertResolver {
    exact: HashMap<String, Vec<Arc<CertifiedKey>>>,
    /// The key is what follows the `*.`.
    wildcards: HashMap<String, Vec<Arc<CertifiedKey>>>,
    all: Vec<Arc<CertifiedKey>>,
}

impl CertResolver {
    /// Where several certificates match, the earlier is served.
    pub fn new<'a>(identities: impl Iterator<Item = &'a Arc<Identity>>) -> Self {
        let mut resolver = Self::default();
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

    pub fn choose(&self, host: Option<&str>, schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let keys = host.and_then(|host| self.named(host)).unwrap_or(&self.all);
        keys.iter().find(|pair| pair.key.choose_scheme(schemes).is_some()).cloned()
    }
}
