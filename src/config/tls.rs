//! `[tls]`: HTTPS for readers.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Listen;
use super::error::Invalid;
use super::node::Node;
use super::notation::{AcmeDirectory, AcmeHost, FilePath, ListenAddresses, Name, Notation};
use crate::core::http::host::canonical_name;

pub const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

/// The HTTPS port, and where its certificates come from.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Tls {
    #[serde(deserialize_with = "ListenAddresses::read")]
    pub listen: Listen,
    /// Whether requests that come over plain HTTP are redirected to HTTPS.
    #[serde(default = "on_by_default")]
    pub redirect: bool,
    /// Whether clients that offer X25519MLKEM768 get it.
    #[serde(default = "on_by_default")]
    pub post_quantum: bool,
    #[serde(default, rename = "certificate")]
    pub certificates: Vec<CertificateFiles>,
    #[serde(skip)]
    pub acme: Option<Acme>,
}

fn on_by_default() -> bool {
    true
}

/// A certificate chain and its key, in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct CertificateFiles {
    #[serde(deserialize_with = "FilePath::read")]
    pub chain: PathBuf,
    #[serde(deserialize_with = "FilePath::read")]
    pub key: PathBuf,
}

/// The certificates that the proxy orders itself (RFC 8555).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Acme {
    #[serde(rename = "acme_hosts", deserialize_with = "AcmeHost::list")]
    pub hosts: Vec<String>,
    #[serde(rename = "acme_email", deserialize_with = "Name::read")]
    pub email: Option<String>,
    #[serde(rename = "acme_directory", deserialize_with = "AcmeDirectory::read")]
    pub directory: String,
    /// The only authority whose certificate the directory may show.
    #[serde(rename = "acme_ca", deserialize_with = "FilePath::read")]
    pub ca: Option<PathBuf>,
    /// The common name of the root that the chain should lead to, where the authority offers several.
    #[serde(rename = "acme_root", deserialize_with = "Name::read")]
    pub root: Option<String>,
    /// Where the account and its certificates are kept. By default it is `acme`, beside the store.
    #[serde(rename = "acme_folder", deserialize_with = "FilePath::read")]
    pub folder: PathBuf,
}

impl Default for Acme {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            email: None,
            directory: LETS_ENCRYPT.to_owned(),
            ca: None,
            root: None,
            folder: "acme".into(),
        }
    }
}

impl Tls {
    /// Reads the ACME keys, and makes paths relative to the file's `folder`. `state` is the store's folder.
    pub(super) fn complete(&mut self, table: Node<'_>, folder: &Path, state: &Path) -> Result<(), Invalid> {
        let mut acme: Acme = table.read()?;
        acme.ca = acme.ca.map(|ca| folder.join(ca));
        acme.folder = table.get("acme_folder").map_or(state, |_| folder).join(acme.folder);
        self.acme = Some(acme);
        for files in &mut self.certificates {
            (files.chain, files.key) = (folder.join(&files.chain), folder.join(&files.key));
        }
        Ok(())
    }
}

pub fn acme_host(text: &str) -> Result<String, Invalid> {
    if text.contains('*') {
        return Err(Invalid::new(format!("{text:?} is a wildcard, for which an authority wants proof by DNS"))
            .help("get that certificate with another program, and name its files under [[tls.certificate]]"));
    }
    if text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Err(Invalid::new(format!("{text:?} is an address, not a host name")));
    }
    canonical_name(&text.to_ascii_lowercase())
        .map_err(|help| Invalid::new(format!("{text:?} is not a host name")).help(help))
}
