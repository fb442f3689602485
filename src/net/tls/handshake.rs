//! What we negotiate with a client. Most readers make a handshake for each poll, so its bytes and CPU are most of a
//! poll's.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use rustls::compress::CompressionCache;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider, kx_group};
use rustls::server::{ClientHello, ProducesTickets, ResolvesServerCertUsingSni};
use rustls::{CipherSuite, NamedGroup, ServerConfig};

use super::acme::CHALLENGE_PROTOCOL;
use super::compression::COMPRESSORS;
use super::resolver::CertResolver;
use super::trust::TlsError;

const CHACHA: [CipherSuite; 3] = [
    CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
    CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
];

/// rustls searches its cache of compressed chains from end to end, under one lock. So thousands of names are spread
/// over many caches, with this many certificates each on average.
const CERTIFICATES_PER_CACHE: usize = 64;

/// What outlasts a reload, so that clients can still resume, and no chain is compressed again.
pub struct Caches {
    ticketer: Arc<dyn ProducesTickets>,
    compressed: Vec<Arc<CompressionCache>>,
}

impl Caches {
    pub fn new() -> Result<Self, TlsError> {
        Ok(Self { ticketer: Ticketer::new()?, compressed: Vec::new() })
    }

    fn make_room(&mut self, certificates: usize) {
        let count = certificates.div_ceil(CERTIFICATES_PER_CACHE).next_power_of_two();
        let cache = || Arc::new(CompressionCache::new(2 * CERTIFICATES_PER_CACHE * COMPRESSORS.len()));
        self.compressed.resize_with(count.max(self.compressed.len()), cache);
    }
}

/// The configurations in use: one set for each cache of compressed chains, of which there is at least one.
pub struct Serving(Vec<ServerConfigs>);

impl Serving {
    pub fn new(configs: &ServerConfigs, resolver: &Arc<CertResolver>, caches: &mut Caches) -> Self {
        caches.make_room(resolver.count());
        Self(caches.compressed.iter().map(|cache| configs.serving(resolver, &caches.ticketer, cache)).collect())
    }

    pub fn choose(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(hello.server_name());
        self.0[hash as usize % self.0.len()].choose(hello)
    }
}

/// One configuration for each kind of client, since no single one follows a client's choice of curve.
pub struct ServerConfigs {
    /// It prefers AES-128, whose SHA-256 makes the handshake shorter and quicker than AES-256's SHA-384 does.
    usual: Arc<ServerConfig>,
    /// A client that puts ChaCha20 first has no AES in hardware, and gets its wish.
    chacha: Arc<ServerConfig>,
    /// rustls takes P-384 from any client that lists it. For one that has sent a key for X25519, as OpenSSL does,
    /// that means a second round trip (RFC 8446 §4.1.4) and several times the CPU. So only this one has P-384.
    p384: Arc<ServerConfig>,
}

impl ServerConfigs {
    /// Makes configurations that have no certificate yet.
    pub fn new(post_quantum: bool) -> Result<Self, TlsError> {
        let curves = [kx_group::X25519, kx_group::SECP256R1];
        let hybrid = post_quantum.then_some(kx_group::X25519MLKEM768);
        let config = |p384, ignore_client_order| {
            let mut provider = default_provider();
            provider.kx_groups = hybrid.into_iter().chain(curves).chain(p384).collect();
            provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
            let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
            let mut config =
                builder.with_no_client_auth().with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
            config.ignore_client_order = ignore_client_order;
            config.alpn_protocols =
                vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into(), CHALLENGE_PROTOCOL.into()];
            config.cert_compressors = COMPRESSORS.to_vec();
            // A poller makes one connection at a time, and each ticket costs it bytes.
            config.send_tls13_tickets = 1;
            Ok::<_, TlsError>(Arc::new(config))
        };
        Ok(Self {
            usual: config(None, true)?,
            chacha: config(None, false)?,
            p384: config(Some(kx_group::SECP384R1), false)?,
        })
    }

    /// Returns the same configurations with these certificates.
    fn serving(
        &self,
        resolver: &Arc<CertResolver>,
        ticketer: &Arc<dyn ProducesTickets>,
        cache: &Arc<CompressionCache>,
    ) -> Self {
        let complete = |config: &ServerConfig| {
            let mut config = config.clone();
            config.cert_resolver = Arc::<CertResolver>::clone(resolver);
            config.cert_compression_cache = Arc::clone(cache);
            config.ticketer = Arc::clone(ticketer);
            Arc::new(config)
        };
        Self { usual: complete(&self.usual), chacha: complete(&self.chacha), p384: complete(&self.p384) }
    }

    fn choose(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        let is_our_curve =
            |group: &&NamedGroup| matches!(group, NamedGroup::X25519 | NamedGroup::secp256r1 | NamedGroup::secp384r1);
        let curve = hello.named_groups().unwrap_or_default().iter().find(is_our_curve);
        // Browsers begin the list with a made-up suite (RFC 8701 §3.1).
        let suite = hello.cipher_suites().iter().find(|suite| !matches!(suite, CipherSuite::Unknown(_)));
        Arc::clone(match (curve, suite) {
            (Some(NamedGroup::secp384r1), _) => &self.p384,
            (_, Some(suite)) if CHACHA.contains(suite) => &self.chacha,
            _ => &self.usual,
        })
    }
}
