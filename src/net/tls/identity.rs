//! Parsing and checking a certificate chain and its private key.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use instant_acme::CertificateIdentifier;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, Der, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::{GeneralName, ParsedExtension};

use super::chain::Chain;
use super::trust::{self, TlsError};
use crate::core::time::{DAY, Time};

const MAX_EXPIRY_NOTICE: Duration = DAY.saturating_mul(14);
const SHORT_LIFETIME: Duration = DAY.saturating_mul(10);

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
    /// The issuer's organisation and common name, such as `Let's Encrypt E7`.
    pub issuer: String,
    /// What ACME calls it (RFC 9773 §4.1). That takes an authority key identifier.
    pub id: Option<CertificateIdentifier<'static>>,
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
            issuer: issuer(leaf),
            id: id(leaf),
            not_before: Time::from_seconds(leaf.validity().not_before.timestamp()),
            not_after: Time::from_seconds(leaf.validity().not_after.timestamp()),
        }))
    }

    pub fn lifetime(&self) -> Duration {
        self.not_after.since(self.not_before)
    }

    /// When to renew if the authority doesn't say. Let's Encrypt advises when a third of the life is left, or half of
    /// a short one.
    pub fn renewal(&self) -> Time {
        self.not_after - self.lifetime() / if self.lifetime() < SHORT_LIFETIME { 2 } else { 3 }
    }

    pub fn expires_soon(&self, now: Time) -> bool {
        self.not_after.since(now) < MAX_EXPIRY_NOTICE.min(self.lifetime() / 4)
    }

    /// Returns a warning for the operator if the certificate is not valid, or soon expires.
    pub fn warning(&self, now: Time) -> Option<String> {
        let left = self.not_after.since(now);
        let trouble = if left.is_zero() {
            "has expired".to_owned()
        } else if now < self.not_before {
            "is not valid yet".to_owned()
        } else if self.expires_soon(now) {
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

fn issuer(leaf: &X509Certificate<'_>) -> String {
    let parts = leaf.issuer().iter_organization().chain(leaf.issuer().iter_common_name());
    parts.filter_map(|part| part.as_str().ok()).collect::<Vec<_>>().join(" ")
}

fn id(leaf: &X509Certificate<'_>) -> Option<CertificateIdentifier<'static>> {
    let key = leaf.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(authority) => authority.key_identifier.as_ref(),
        _ => None,
    })?;
    Some(CertificateIdentifier::new(Der::from_slice(key.0), Der::from_slice(leaf.raw_serial())))
}

fn explain(error: &pem::Error) -> String {
    match error {
        pem::Error::NoItemsFound => "it has no private key in PEM form, or only one with a passphrase".to_owned(),
        pem::Error::MissingSectionEnd { .. } | pem::Error::IllegalSectionStart { .. } => "it is cut short".to_owned(),
        other => format!("it is not valid PEM: {other}"),
    }
}
