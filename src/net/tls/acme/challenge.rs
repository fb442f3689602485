//! Our responses to the HTTP-01 (RFC 8555 §8.3) and TLS-ALPN-01 (RFC 8737 §3) challenges.

use std::sync::Arc;

use instant_acme::KeyAuthorization;
use parking_lot::Mutex;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use crate::net::body::BoxError;
use crate::net::tls::trust;

/// The responses for the orders that are under way.
#[derive(Default)]
pub struct Challenges(Mutex<Vec<Challenge>>);

/// A challenge is answered until this is dropped.
pub struct Offer<'a> {
    challenges: &'a Challenges,
    token: String,
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.challenges.0.lock().retain(|proof| proof.token != self.token);
    }
}

struct Challenge {
    host: String,
    token: String,
    text: String,
    certificate: Arc<CertifiedKey>,
}

impl Challenges {
    pub(super) fn offer(
        &self,
        host: &str,
        token: &str,
        authorization: &KeyAuthorization,
    ) -> Result<Offer<'_>, BoxError> {
        let (mut params, key) = (CertificateParams::new([host.to_owned()])?, KeyPair::generate()?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(authorization.digest().as_ref()));
        let signer =
            trust::provider().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        let certificate = Arc::new(CertifiedKey::new(vec![params.self_signed(&key)?.der().clone()], signer));
        let text = authorization.as_str().to_owned();
        self.0.lock().push(Challenge { host: host.to_owned(), token: token.to_owned(), text, certificate });
        Ok(Offer { challenges: self, token: token.to_owned() })
    }

    pub fn for_token(&self, token: &str) -> Option<String> {
        self.0.lock().iter().find(|proof| proof.token == token).map(|proof| proof.text.clone())
    }

    pub fn for_handshake(&self, host: &str) -> Option<Arc<CertifiedKey>> {
        self.0.lock().iter().rfind(|proof| proof.host == host).map(|proof| Arc::clone(&proof.certificate))
    }
}
