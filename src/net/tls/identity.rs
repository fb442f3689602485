//! Parsing and checking a certificate chain and its private key.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use super::chain::Chain;
use super::trust::{self, TlsError};
use crate::core::time::{DAY, Time};

const MAX_EXPIRY_NOTICE: Duration = DAY.saturating_mul(14);

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot use {file}: {cause}")]
    File { file: String, cause: String },
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl CertificateError {
    pub(super) fn of(file: &Path, cause: impl Display) -> Self {
        Self::File { file: file.display().to_string(), cause: cause.to_string() }
    }
}

pub struct Identity {
    pub key: Arc<CertifiedKey>,
    pub chain: Chain,
    /// Its DNS names, in lower case and perhaps with a leading `*.`.
    pub names: Vec<String>,
    pub not_before: Time,
    pub not_after: Time,
}

impl Identity {
    /// Takes the PEM of the chain and of the key. The files' names are only for errors.
    pub fn parse([chain_file, key_file]: [&Path; 2], [chain, key]: [&[u8]; 2]) -> Result<Arc<Self>, CertificateError> {
        let bad_chain = |cause: String| CertificateError::of(chain_file, cause);
        let bad_key = |cause: String| CertificateError::of(key_file, cause);
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let certificates = certificates.map_err(|error| bad_chain(explain(&error)))?;
        let parsed: Result<Vec<_>, _> =
            certificates.iter().map(|der| x509_parser::parse_x509_certificate(der)).collect();
        let parsed = parsed.map_err(|error| bad_chain(format!("a certificate is damaged: {error}")))?;
        let (_, leaf) = parsed.first().ok_or_else(|| bad_chain("it has no certificate in PEM form".to_owned()))?;
        let secret = PrivateKeyDer::from_pem_slice(key).map_err(|error| bad_key(explain(&error)))?;
        let pair = CertifiedKey::from_der(certificates.clone(), secret, &trust::provider());
        let pair = pair.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                bad_key(format!("it is not the key of the first certificate in {}", chain_file.display()))
            }
            rustls::Error::InvalidCertificate(_) => bad_chain(error.to_string()),
            _ => bad_key(error.to_string()),
        })?;
        Ok(Arc::new(Self {
            key: Arc::new(pair),
            chain: Chain::of(&certificates).ok_or_else(|| bad_chain("a certificate is damaged".to_owned()))?,
            names: names(leaf),
            not_before: Time::from_seconds(leaf.validity().not_before.timestamp()),
            not_after: Time::from_seconds(leaf.validity().not_after.timestamp()),
        }))
    }

    /// A certificate is due for renewal when a third of its life is left.
    pub fn renewal(&self) -> Time {
        self.not_after - self.not_after.since(self.not_before) / 3
    }

    /// Returns a warning for the operator if the certificate is not valid, or soon expires.
    pub fn warning(&self, now: Time) -> Option<String> {
        let left = self.not_after.since(now);
        let trouble = if left.is_zero() {
            "has expired".to_owned()
        } else if now < self.not_before {
            "is not valid yet".to_owned()
        } else if left < MAX_EXPIRY_NOTICE.min(self.not_after.since(self.not_before) / 4) {
            format!("expires in {} hours", left.as_secs().div_ceil(3600))
        } else {
            return None;
        };
        Some(format!("the certificate for {:?} {trouble}", self.names))
    }
}

fn names(leaf: &X509Certificate<'_>) -> Vec<String> {
    let Ok(Some(listed)) = leaf.subject_alternative_name() else { return Vec::new() };
    let host = |name: &GeneralName<'_>| match name {
        GeneralName::DNSName(host) => Some(host.to_ascii_lowercase()),
        _ => None,
    };
    listed.value.general_names.iter().filter_map(host).collect()
}

fn explain(error: &pem::Error) -> String {
    match error {
        pem::Error::NoItemsFound => "it has no private key in PEM form, or only one with a passphrase".to_owned(),
        pem::Error::MissingSectionEnd { .. } | pem::Error::IllegalSectionStart { .. } => "it is cut short".to_owned(),
        other => format!("it is not valid PEM: {other}"),
    }
}
