//! What a certificate chain weighs, and how it could weigh less.

use rustls::pki_types::CertificateDer;
use serde::Serialize;
use x509_parser::certificate::X509Certificate;
use x509_parser::public_key::PublicKey;

/// The bytes of the smallest RSA signature in use. No elliptic one is as long.
const RSA_SIGNATURE: usize = 256;

/// A summary of the certificates that a server sends. The field names are those of `--json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Chain {
    pub certificates: usize,
    /// The size of their DER.
    pub bytes: u64,
    /// The common name of the last one's issuer, which a client must trust.
    pub root: String,
    /// The size of that root's own certificate, if it is sent too.
    #[serde(skip)]
    root_bytes: Option<usize>,
    #[serde(skip)]
    has_rsa_key: bool,
    /// It has more than one intermediate, or an elliptic one that RSA signed, as a cross-signed chain does.
    #[serde(skip)]
    may_be_cross_signed: bool,
}

impl Chain {
    /// Returns `None` if there is no certificate, or a damaged one.
    pub fn of(ders: &[CertificateDer<'_>]) -> Option<Self> {
        let parsed: Result<Vec<_>, _> = ders.iter().map(|der| x509_parser::parse_x509_certificate(der)).collect();
        let parsed = parsed.ok()?;
        let ((_, leaf), (_, last)) = (parsed.first()?, parsed.last()?);
        let is_rsa = |it: &X509Certificate<'_>| matches!(it.public_key().parsed(), Ok(PublicKey::RSA(_)));
        let has_root = parsed.len() > 1 && last.subject() == last.issuer();
        let common_name = last.issuer().iter_common_name().find_map(|name| name.as_str().ok());
        Some(Self {
            certificates: ders.len(),
            bytes: ders.iter().map(|der| der.len() as u64).sum(),
            root: common_name.unwrap_or_default().to_owned(),
            root_bytes: ders.last().filter(|_| has_root).map(|der| der.len()),
            has_rsa_key: is_rsa(leaf),
            may_be_cross_signed: parsed.len() > 2
                || (!is_rsa(last) && last.signature_value.data.len() >= RSA_SIGNATURE),
        })
    }

    pub fn leads_to(&self, root: &str) -> bool {
        self.root.eq_ignore_ascii_case(root)
    }

    /// Says how to make the chain shorter, if a way is known.
    pub fn advice(&self) -> Option<String> {
        if let Some(bytes) = self.root_bytes {
            Some(format!("Leave out its last certificate, of {bytes} bytes: it is the root, which clients have."))
        } else if self.has_rsa_key {
            Some("Use an ECDSA key in place of RSA: its certificates and signatures are smaller.".to_owned())
        } else if self.may_be_cross_signed {
            let advice = "The authority may have a shorter chain to a newer root, which the oldest clients lack. Choose \
                it with deltafeed's `acme_root`, or certbot's --preferred-chain.";
            Some(advice.to_owned())
        } else {
            None
        }
    }
}
