//! Which certificate a client is shown.

use std::collections::HashMap;
use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::sign::CertifiedKey;

use super::identity::Identity;

type Keys = Vec<Arc<CertifiedKey>>;

#[derive(Default)]
pub struct Shelf {
    exact: HashMap<String, Keys>,
    /// By what follows the `*.`.
    wildcards: HashMap<String, Keys>,
    all: Keys,
}

impl Shelf {
    /// Where several would do, the earlier is shown.
    pub fn new<'a>(identities: impl Iterator<Item = &'a Arc<Identity>>) -> Self {
        let mut shelf = Self::default();
        for identity in identities {
            shelf.all.push(Arc::clone(&identity.key));
            for name in &identity.names {
                let keys = match name.strip_prefix("*.") {
                    Some(parent) => shelf.wildcards.entry(parent.to_owned()),
                    None => shelf.exact.entry(name.clone()),
                };
                keys.or_default().push(Arc::clone(&identity.key));
            }
        }
        shelf
    }

    /// A wildcard stands for one label (RFC 9525 §6.3).
    pub fn named(&self, host: &str) -> Option<&Keys> {
        self.exact.get(host).or_else(|| self.wildcards.get(host.split_once('.')?.1))
    }

    pub fn choose(&self, host: Option<&str>, schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let keys = host.and_then(|host| self.named(host)).unwrap_or(&self.all);
        keys.iter().find(|pair| pair.key.choose_scheme(schemes).is_some()).cloned()
    }
}
