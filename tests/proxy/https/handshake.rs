//! What a handshake settles on: the key exchange, the cipher, and the certificate's compression.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use deltafeed::internals::core::codec::Received;
use deltafeed::internals::core::http::coding::Coding;
use rustls::compress::{CertDecompressor, DecompressionFailed};
use rustls::crypto::aws_lc_rs::cipher_suite::{
    TLS13_AES_128_GCM_SHA256 as AES_128, TLS13_AES_256_GCM_SHA384 as AES_256, TLS13_CHACHA20_POLY1305_SHA256 as CHACHA,
};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::{CertificateCompressionAlgorithm as Algorithm, ClientConfig, ClientConnection, HandshakeKind, NamedGroup};

use super::site::{Site, connect};
use crate::rig::{HOST, Rig};

async fn handshake(rig: &Rig, config: ClientConfig) -> ClientConnection {
    connect(&Arc::new(config).into(), rig, HOST).await.unwrap().into_inner().1
}

/// Returns the group that a client with these gets. It must take one round trip.
async fn group(site: &Site, rig: &Rig, offered: &[&'static dyn SupportedKxGroup]) -> NamedGroup {
    let config = site.client_config(CryptoProvider { kx_groups: offered.to_vec(), ..default_provider() });
    let connection = handshake(rig, config).await;
    assert_eq!(connection.handshake_kind(), Some(HandshakeKind::Full), "{offered:?}");
    connection.negotiated_key_exchange_group().unwrap().name()
}

#[tokio::test]
async fn a_client_gets_the_group_that_it_sent_a_key_for() {
    let site = Site::new();
    let rig = site.setup("", &["blog"]).start().await;
    for offered in [
        &[X25519][..],
        &[X25519, SECP256R1, SECP384R1],
        &[SECP256R1, SECP384R1, X25519],
        &[SECP384R1, SECP256R1, X25519],
        &[SECP384R1],
        &[X25519MLKEM768, X25519, SECP384R1],
        &[X25519MLKEM768, SECP384R1, X25519],
    ] {
        assert_eq!(group(&site, &rig, offered).await, offered[0].name());
    }
}

#[tokio::test]
async fn a_reload_turns_post_quantum_off_and_that_costs_no_round_trip() {
    let (site, browser) = (Site::new(), [X25519MLKEM768, X25519, SECP256R1, SECP384R1]);
    let mut rig = site.setup("", &["blog"]).start().await;
    assert_eq!(group(&site, &rig, &browser).await, NamedGroup::X25519MLKEM768);
    rig.setup = site.setup_with("", "post_quantum = false", &["blog"]);
    rig.reload().await;
    assert_eq!(group(&site, &rig, &browser).await, NamedGroup::X25519);
}

#[tokio::test]
async fn aes_128_is_preferred_unless_the_client_asks_for_chacha_first() {
    let site = Site::new();
    let rig = site.setup("", &["blog"]).start().await;
    for (cipher_suites, expected) in
        [(vec![AES_256, CHACHA, AES_128], AES_128), (vec![CHACHA, AES_128], CHACHA), (vec![AES_256], AES_256)]
    {
        let provider = CryptoProvider { cipher_suites, kx_groups: vec![X25519], ..default_provider() };
        assert_eq!(handshake(&rig, site.client_config(provider)).await.negotiated_cipher_suite(), Some(expected));
    }
}

#[derive(Debug)]
struct Decompressor {
    algorithm: Algorithm,
    format: Received,
    saved: AtomicUsize,
}

impl CertDecompressor for Decompressor {
    fn decompress(&self, input: &[u8], output: &mut [u8]) -> Result<(), DecompressionFailed> {
        output.copy_from_slice(&self.format.decode(input, 1 << 20).unwrap());
        self.saved.store(output.len() - input.len(), Relaxed);
        Ok(())
    }

    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

#[tokio::test]
async fn the_chain_is_compressed_by_each_algorithm_and_is_the_new_one_after_a_renewal() {
    let mut site = Site::new();
    let rig = site.setup("", &["blog"]).start().await;
    for name in ["first.blog.example", "second.blog.example"] {
        let issued = site.issue("blog", &[HOST, name, &format!("www.{name}"), &format!("feeds.{name}")]);
        rig.tick().await;
        for (algorithm, format) in [
            (Algorithm::Brotli, Received::Coded(Coding::Brotli)),
            (Algorithm::Zstd, Received::Coded(Coding::Zstd)),
            (Algorithm::Zlib, Received::Deflate),
        ] {
            let decompressor = &*Box::leak(Box::new(Decompressor { algorithm, format, saved: 0.into() }));
            let mut config = site.client_config(default_provider());
            config.cert_decompressors = vec![decompressor];
            assert_eq!(handshake(&rig, config).await.peer_certificates().unwrap()[0], issued);
            assert!(decompressor.saved.load(Relaxed) > 20, "{decompressor:?}");
        }
    }
}
