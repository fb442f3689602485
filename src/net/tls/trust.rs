//! The root certificates that we trust as a TLS client.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::self_signed::SelfSignedVerifier;

#[derive(Clone, Debug, thiserror::Error)]
pub enum TlsError {
    #[error("no root certificates to check a server with; install the system's, or set SSL_CERT_FILE{0}")]
    NoRoots(String),
    #[error("cannot use {file} as a certificate authority: {cause}")]
    Authority { file: String, cause: String },
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Trusts the authorities in the PEM file `ca` and no others; without one, the system's.
pub fn client(ca: Option<&Path>) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match ca {
        Some(file) => builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier_for(file)?)),
        None => builder.with_root_certificates(native_roots()?),
    };
    Ok(builder.with_no_client_auth())
}

/// Reads a PEM file without the byte order mark that some editors add, which would hide its first block.
pub fn read_pem(file: &Path) -> std::io::Result<Vec<u8>> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(file)?).0.as_bytes().to_vec())
}

pub fn read_authority(file: &Path) -> Result<Vec<u8>, TlsError> {
    read_pem(file).map_err(|error| unusable(file, &error))
}

fn unusable(file: &Path, cause: &dyn Display) -> TlsError {
    TlsError::Authority { file: file.display().to_string(), cause: cause.to_string() }
}

fn verifier_for(file: &Path) -> Result<SelfSignedVerifier, TlsError> {
    let refuse = |cause: &dyn Display| unusable(file, cause);
    let (mut roots, mut listed) = (RootCertStore::empty(), Vec::new());
    for certificate in CertificateDer::pem_slice_iter(&read_authority(file)?) {
        let certificate = certificate.map_err(|error| refuse(&error))?;
        roots.add(certificate.clone()).map_err(|error| refuse(&error))?;
        listed.push(certificate);
    }
    if roots.is_empty() {
        return Err(refuse(&"it has no certificate in PEM form"));
    }
    let webpki = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build();
    Ok(SelfSignedVerifier { webpki: webpki.map_err(|error| refuse(&error))?, listed })
}

/// The system's roots are read once, since there may be thousands of upstreams.
fn native_roots() -> Result<Arc<RootCertStore>, TlsError> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(roots) = ROOTS.get() {
        return Ok(Arc::clone(roots));
    }
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        return Err(TlsError::NoRoots(found.errors.iter().map(|error| format!(" ({error})")).collect()));
    }
    Ok(Arc::clone(ROOTS.get_or_init(|| Arc::new(roots))))
}
