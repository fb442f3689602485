//! `[tls]`: HTTPS for readers.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use url::Url;

use super::error::{Invalid, Problem};
use super::keys::Section;
use super::table::Table;
use super::{hosts, remedies, units};

pub(super) const KEYS: &[&str] =
    &["listen", "redirect", "certificate", "acme_hosts", "acme_email", "acme_directory", "acme_ca", "acme_folder"];
const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub listen: SocketAddr,
    /// Send requests that come over plain HTTP to HTTPS.
    pub redirect: bool,
    pub certificates: Vec<CertificateFiles>,
    pub acme: Option<Acme>,
}

/// In PEM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateFiles {
    pub chain: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acme {
    pub hosts: Vec<String>,
    pub email: Option<String>,
    pub directory: String,
    /// The only authority whose certificate the directory may show.
    pub ca: Option<PathBuf>,
    /// Where the account and its certificates are kept.
    pub folder: PathBuf,
}

impl Tls {
    /// `state` is the folder that the proxy writes to.
    pub(super) fn read(table: &Table<'_>, folder: &Path, state: &Path) -> Result<Self, Problem> {
        let listen = table.require("listen", "0.0.0.0:443")?.parsed(units::listen_address)?;
        let mut tls =
            Self { listen, redirect: true, certificates: Vec::new(), acme: Acme::read(table, folder, state)? };
        table.set("redirect", &mut tls.redirect, |value| value.flag())?;
        for files in table.tables("certificate", Section::Certificate)? {
            tls.certificates.push(CertificateFiles {
                chain: files.require("chain", "fullchain.pem")?.file_in(folder)?,
                key: files.require("key", "privkey.pem")?.file_in(folder)?,
            });
        }
        if tls.certificates.is_empty() && tls.acme.is_none() {
            let help = "add `acme_hosts = [\"blog.example\"]`, or a [[tls.certificate]] with `chain` and `key`";
            return Err(Invalid::new("[tls] has no certificate").help(help).at(table.offset));
        }
        Ok(tls)
    }
}

impl Acme {
    fn read(table: &Table<'_>, folder: &Path, state: &Path) -> Result<Option<Self>, Problem> {
        let hosts = table.get("acme_hosts").map(|hosts| hosts.list(acme_host)).transpose()?.unwrap_or_default();
        let mut acme =
            Self { hosts, email: None, directory: LETS_ENCRYPT.to_owned(), ca: None, folder: state.join("acme") };
        table.set("acme_email", &mut acme.email, |value| value.parsed(units::name).map(Some))?;
        table.set("acme_directory", &mut acme.directory, |value| {
            Ok(value.parsed(remedies::optional_url)?.map_or(LETS_ENCRYPT.to_owned(), Url::into))
        })?;
        table.set("acme_ca", &mut acme.ca, |value| value.file_in(folder).map(Some))?;
        table.set("acme_folder", &mut acme.folder, |value| value.file_in(folder))?;
        Ok(Some(acme).filter(|acme| !acme.hosts.is_empty()))
    }
}

fn acme_host(text: &str) -> Result<String, Invalid> {
    if text.contains('*') {
        return Err(Invalid::new(format!("{text:?} is a wildcard, for which an authority wants proof by DNS"))
            .help("get that certificate with another program, and name its files under [[tls.certificate]]"));
    }
    if text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
        return Err(Invalid::new(format!("{text:?} is an address, not a host name")));
    }
    hosts::checked(&text.to_ascii_lowercase())
        .map_err(|help| Invalid::new(format!("{text:?} is not a host name")).help(help))
}
