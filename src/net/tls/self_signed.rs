//! Trusting a server's self-signed certificate because `ca` holds that very certificate.
//!
//! `openssl req -x509` marks its certificates as authorities, and by default names the server only in the common
//! name. webpki refuses both in a server's certificate, while curl and nginx take them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_parser::certificate::X509Certificate;

/// Checks every certificate as webpki does, except the self-signed ones in `listed`.
#[derive(Debug)]
pub struct SelfSignedVerifier {
    pub webpki: Arc<WebPkiServerVerifier>,
    pub listed: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for SelfSignedVerifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.listed.iter().any(|listed| listed == shown)
            && let Ok((_, certificate)) = x509_parser::parse_x509_certificate(shown)
            && certificate.subject() == certificate.issuer()
        {
            check_use(&certificate, now)?;
            if !has_only_common_name(&certificate, name) {
                verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
            }
            return Ok(ServerCertVerified::assertion());
        }
        self.webpki.verify_server_cert(shown, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.webpki.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}

/// The dates and the purpose (RFC 5280 §4.1.2.5 and §4.2.1.12).
fn check_use(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), i64::try_from(now.as_secs()).unwrap_or(i64::MAX));
    let purposes = certificate.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if purposes.is_some_and(|purposes| !purposes.value.server_auth) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// The common name counts only where there is no alternative name (RFC 6125 §6.4.4).
fn has_only_common_name(certificate: &X509Certificate<'_>, name: &ServerName<'_>) -> bool {
    let mut common_names = certificate.subject().iter_common_name().filter_map(|common| common.as_str().ok());
    matches!(certificate.subject_alternative_name(), Ok(None))
        && common_names.any(|common| common.eq_ignore_ascii_case(&name.to_str()))
}
