//! Reading what `[tls]` names.

use std::collections::HashMap;
use std::sync::Arc;

use super::acme::{AcmeClient, AcmeSources};
use super::chain::Chain;
use super::files::WatchedFiles;
use super::handshake::ServerConfigs;
use super::identity::{CertificateError, Identity};
use crate::config::Tls;
use crate::core::time::Time;

/// The certificate files and the ACME account that `[tls]` names, read and checked.
pub struct Sources {
    pub(super) configs: ServerConfigs,
    pub(super) files: Vec<Arc<WatchedFiles>>,
    pub(super) acme: Option<AcmeSources>,
}

/// Reads the files, and changes nothing.
pub fn check(tls: &Tls) -> Result<Sources, CertificateError> {
    Sources::read(tls, &[], None)
}

impl Sources {
    /// What the running `files` and `acme` hold already is not parsed again.
    pub(super) fn read(
        tls: &Tls,
        files: &[Arc<WatchedFiles>],
        acme: Option<&AcmeClient>,
    ) -> Result<Self, CertificateError> {
        let known: HashMap<_, _> = files.iter().map(|watched| (&watched.files, watched)).collect();
        let files = tls.certificates.iter().map(|files| WatchedFiles::open(files, known.get(files).copied()));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let acme = tls.acme.as_ref().map(|settings| AcmeSources::read(settings, acme));
        Ok(Self { configs: ServerConfigs::new(tls.post_quantum)?, files, acme: acme.transpose()? })
    }

    fn issued(&self) -> impl Iterator<Item = Arc<Identity>> {
        self.acme.iter().flat_map(|acme| &acme.hosts).filter_map(|(_, stored)| stored.clone())
    }

    pub fn warnings(&self, now: Time) -> Vec<String> {
        let root = self.acme.as_ref().and_then(|acme| acme.settings.root.as_deref());
        warnings(&self.files, self.issued(), root, now)
    }

    /// Returns the largest chain, and the names that it is for.
    pub fn largest_chain(&self) -> Option<(Chain, Vec<String>)> {
        let all = self.files.iter().map(|watched| watched.identity()).chain(self.issued());
        let largest = all.max_by_key(|identity| identity.chain.bytes)?;
        Some((largest.chain.clone(), largest.names.clone()))
    }
}

/// Names the certificates that are not valid or soon expire, and those `issued` by ACME that don't lead to `root`.
pub(super) fn warnings(
    files: &[Arc<WatchedFiles>],
    issued: impl Iterator<Item = Arc<Identity>>,
    root: Option<&str>,
    now: Time,
) -> Vec<String> {
    let mut warnings: Vec<_> = files.iter().filter_map(|watched| watched.identity().warning(now)).collect();
    for held in issued {
        warnings.extend(held.warning(now));
        if root.is_some_and(|wanted| !held.chain.leads_to(wanted)) {
            let (names, root) = (&held.names, &held.chain.root);
            warnings.push(format!(
                "the certificate for {names:?} leads to {root:?}; `acme_root` is asked for at its next renewal"
            ));
        }
    }
    warnings
}
