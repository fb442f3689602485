//! An https upstream, through the real binary, since the roots come from the environment.

use std::fs;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::rig::{Blog, FEED, HOST, Origin};
use crate::store::program::{Program, Site};

const TRUST: &str = "unset SSL_CERT_DIR && export SSL_CERT_FILE=roots.pem";

/// Puts TLS in front of `origin`, with a certificate for `name`. Returns its URL and that certificate.
async fn secure(origin: &Origin, name: &str) -> (String, String) {
    secure_as(origin, rcgen::CertificateParams::new([name.to_owned()]).unwrap()).await
}

async fn secure_as(origin: &Origin, params: rcgen::CertificateParams) -> (String, String) {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key)
        .unwrap();
    let (acceptor, plain) = (TlsAcceptor::from(Arc::new(config)), origin.url().replace("http://", ""));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, mut origin) = (acceptor.accept(stream), TcpStream::connect(&plain).await.unwrap());
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut handshake.await?, &mut origin).await });
        }
    });
    (url, certificate.pem())
}

fn run_trusting(url: &str, roots: &str) -> (Program, Site) {
    let site = Site::new(url);
    fs::write(site.file("roots.pem"), roots).unwrap();
    (site.run_after(TRUST), site)
}

#[tokio::test]
async fn a_feed_behind_https_gets_deltas() {
    let (origin, mut blog) = (Origin::start().await, Blog::rss().with_posts(3));
    origin.serve(FEED, &blog);
    let (url, certificate) = secure(&origin, "127.0.0.1").await;
    let (program, _site) = run_trusting(&url, &certificate);
    let get = program.asker(FEED).await;
    let first = get().await;
    origin.serve(FEED, blog.publish(1));
    assert_eq!(get().a_im().having(first.tag()).await.delta(), [4]);
    assert_eq!(origin.take_requests()[0].header("host"), Some(HOST));
}

#[tokio::test]
async fn a_certificate_from_a_stranger_or_for_another_name_is_a_502() {
    let origin = Origin::start().await;
    let (right_name, _) = secure(&origin, "127.0.0.1").await;
    let (wrong_name, trusted) = secure(&origin, "other.example").await;
    for url in [right_name, wrong_name] {
        let (program, _site) = run_trusting(&url, &trusted);
        assert_eq!((program.asker("/").await)().await.status, 502);
        program.logged(&["invalid peer certificate"]).await;
    }
    assert_eq!(origin.take_requests().len(), 0);
}

#[tokio::test]
async fn a_private_authority_counts_instead_of_the_systems() {
    let origin = Origin::start().await;
    let ((url, certificate), (_, stranger)) = (secure(&origin, "127.0.0.1").await, secure(&origin, "127.0.0.1").await);
    let saved_on_windows = format!("\u{feff}{}", certificate.replace('\n', "\r\n"));
    for (ca, status) in [(&saved_on_windows, Some(404)), (&stranger, Some(502)), (&"nothing".to_owned(), None)] {
        let site = Site::new(&url);
        site.set("ca = 'ca.pem'");
        fs::write(site.file("ca.pem"), ca).unwrap();
        fs::write(site.file("roots.pem"), &certificate).unwrap();
        let program = site.run_after(TRUST);
        match status {
            Some(status) => assert_eq!((program.asker("/").await)().await.status, status),
            None => drop(program.logged(&["ca.pem", "no certificate"]).await),
        }
    }
}

#[tokio::test]
async fn only_an_https_upstream_needs_root_certificates() {
    let origin = Origin::start().await;
    let (mut program, _site) = run_trusting(&secure(&origin, "127.0.0.1").await.0, "");
    assert_eq!(program.exit_code().await, Some(1));
    program.logged(&["SSL_CERT_FILE"]).await;
    let (program, _site) = run_trusting(&origin.url(), "");
    assert_eq!((program.asker("/").await)().await.status, 404);
}

#[tokio::test]
async fn the_connect_timeout_covers_the_handshake() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::new(&format!("https://{}", mute.local_addr().unwrap()));
    site.set("connect_timeout = \"1s\"");
    fs::write(site.file("roots.pem"), rcgen::generate_simple_self_signed([]).unwrap().cert.pem()).unwrap();
    let program = site.run_after(TRUST);
    assert_eq!((program.asker("/").await)().await.status, 504);
    program.logged(&["no connection within 1s"]).await;
}

/// What `openssl req -x509` makes.
fn as_by_openssl(common_name: &str, alternative: Option<&str>) -> rcgen::CertificateParams {
    let mut params = rcgen::CertificateParams::new(Vec::from_iter(alternative.map(str::to_owned))).unwrap();
    params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params
}

#[tokio::test]
async fn ca_takes_a_self_signed_certificate_but_still_checks_its_key_name_and_dates() {
    let origin = Origin::start().await;
    let mut expired = as_by_openssl("127.0.0.1", None);
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let (_, twin) = secure_as(&origin, as_by_openssl("127.0.0.1", None)).await;
    for (params, other_ca, status) in [
        (as_by_openssl("127.0.0.1", None), None, 404),
        (as_by_openssl("Blog", Some("127.0.0.1")), None, 404),
        (as_by_openssl("other.example", None), None, 502),
        (as_by_openssl("127.0.0.1", Some("other.example")), None, 502),
        (as_by_openssl("127.0.0.1", None), Some(twin), 502),
        (expired, None, 502),
    ] {
        let (url, certificate) = secure_as(&origin, params).await;
        let site = Site::new(&url);
        site.set("ca = 'ca.pem'");
        fs::write(site.file("ca.pem"), other_ca.unwrap_or(certificate)).unwrap();
        let program = site.run();
        assert_eq!((program.asker("/").await)().await.status, status, "{}", program.log());
    }
}
