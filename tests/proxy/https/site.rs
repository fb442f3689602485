//! Certificates in files, and clients that trust them.

use std::fs;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::rig::{HOST, Rig, Setup, with_timeout};

pub struct Site {
    folder: TempDir,
    roots: RootCertStore,
}

impl Site {
    /// Starts with a certificate and key named `blog`, for [`HOST`].
    pub fn new() -> Self {
        let mut site = Self { folder: tempfile::tempdir().unwrap(), roots: RootCertStore::empty() };
        site.issue("blog", &[HOST, "127.0.0.1"]);
        site
    }

    pub fn issue(&mut self, pair: &str, names: &[&str]) -> CertificateDer<'static> {
        let mut params =
            rcgen::CertificateParams::new(names.iter().map(|&it| it.to_owned()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, self.roots.len().to_string());
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        self.write(&format!("{pair}.pem"), &certificate.pem());
        self.write(&format!("{pair}.key"), &key.serialize_pem());
        self.roots.add(certificate.der().clone()).unwrap();
        certificate.der().clone()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }

    pub fn setup(&self, top: &str, pairs: &[&str]) -> Setup {
        self.setup_with(top, "", pairs)
    }

    /// `keys` are more of those of `[tls]`.
    pub fn setup_with(&self, top: &str, keys: &str, pairs: &[&str]) -> Setup {
        pairs.iter().fold(Rig::setup().top(top).top("[tls]\nlisten = \"127.0.0.1:0\"").top(keys), |setup, pair| {
            let stem = self.folder.path().join(pair).display().to_string();
            setup.top(&format!("[[tls.certificate]]\nchain = '{stem}.pem'\nkey = '{stem}.key'"))
        })
    }

    pub fn client_config(&self, provider: CryptoProvider) -> ClientConfig {
        let builder =
            ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().unwrap();
        builder.with_root_certificates(self.roots.clone()).with_no_client_auth()
    }

    pub fn client(&self, protocol: &str) -> TlsConnector {
        let mut config = self.client_config(rustls::crypto::aws_lc_rs::default_provider());
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }

    pub async fn shown(&self, rig: &Rig, name: &str) -> Option<CertificateDer<'static>> {
        let stream = connect(&self.client("http/1.1"), rig, name).await?;
        Some(stream.get_ref().1.peer_certificates()?[0].clone())
    }

    /// Opens an HTTP/2 connection whose streams have a window of 64 KiB. The task ends with the connection.
    pub async fn http2(&self, rig: &Rig) -> (Http2, JoinHandle<hyper::Result<()>>) {
        let stream = TokioIo::new(connect(&self.client("h2"), rig, HOST).await.unwrap());
        let mut builder = Builder::new(TokioExecutor::new());
        let (sender, connection) = builder.initial_stream_window_size(64 << 10).handshake(stream).await.unwrap();
        (Http2(sender), tokio::spawn(connection))
    }

    /// An HTTP/2 client that shows interim responses, which hyper's hides.
    pub async fn frames(&self, rig: &Rig) -> h2::client::SendRequest<Bytes> {
        let stream = connect(&self.client("h2"), rig, HOST).await.unwrap();
        let (sender, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        sender
    }
}

pub async fn connect(client: &TlsConnector, rig: &Rig, name: &str) -> Option<TlsStream<TcpStream>> {
    let stream = TcpStream::connect(rig.tls_address()).await.unwrap();
    with_timeout("a handshake", client.connect(name.to_owned().try_into().unwrap(), stream)).await.ok()
}

pub struct Http2(SendRequest<Empty<Bytes>>);

impl Http2 {
    pub async fn ask(&mut self, method: &str, path: &str, headers: &[(&str, &str)]) -> Response<Incoming> {
        let request = Request::builder().method(method).uri(format!("https://{HOST}{path}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        with_timeout("an answer", self.0.send_request(request.body(Empty::new()).unwrap())).await.unwrap()
    }
}
