//! Our responses to the HTTP-01 (RFC 8555 §8.3) and TLS-ALPN-01 (RFC 8737 §3) challenges.

use std::sync::Arc;

use instant_acme::KeyAuthorization;
use parking_lot::Mutex;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use crate::net::body::BoxError;
use crate::net::tls::trust;

/// The responses for the order that is under way, if there is one.
#[derive(Default)]
pub struct Challenges(Mutex<Option<Challenge>>);

struct Challenge {
    host: String,
    token: String,
    text: String,
    certificate: Arc<CertifiedKey>,
}

impl Challenges {
    pub(super) fn offer(&self, host: &str, token: &str, authorization: &KeyAuthorization) -> Result<(), BoxError> {
        let (mut params, key) = (CertificateParams::new([host.to_owned()])?, KeyPair::generate()?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(authorization.digest().as_ref()));
        let signer =
            trust::provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        let certificate = Arc::new(CertifiedKey::new(vec![params.self_signed(&key)?.der().clone()], signer));
        let text = authorization.as_str().to_owned();
        *self.0.lock() = Some(Challenge { host: host.to_owned(), token: token.to_owned(), text, certificate });
        Ok(())
    }

    pub(super) fn withdraw(&self) {
        *self.0.lock() = None;
    }

    pub fn for_token(&self, token: &str) -> Option<String> {
        self.0.lock().as_ref().filter(|proof| proof.token == token).map(|proof| proof.text.clone())
    }

    pub fn for_handshake(&self, host: &str) -> Option<Arc<CertifiedKey>> {
        self.0.lock().as_ref().filter(|proof| proof.host == host).map(|proof| Arc::clone(&proof.certificate))
    }
}
