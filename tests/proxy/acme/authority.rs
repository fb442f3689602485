//! An ACME authority on the manual clock. It checks no signature or proof, and answers as a test's script says.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use deltafeed::internals::runtime::clock::ManualClock;
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use rcgen::{CertificateParams, DnType, Issuer, KeyIdMethod, KeyPair, PublicKeyData, SignatureAlgorithm};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use x509_parser::prelude::{FromDer, X509CertificationRequest};

use crate::rig::{DAY, START, Time};

pub type Reply = http::Response<Full<Bytes>>;
type Script = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;

/// A request to the authority.
#[derive(Clone, Debug)]
pub struct Call {
    /// The first segment of its path, such as `new-order`.
    pub step: String,
    pub host: String,
    pub time: Time,
    /// The serial number of the certificate that it asks about, or replaces. They count from 1.
    pub serial: Option<u8>,
}

pub struct State {
    pub lifetime: Duration,
    pub has_ari: bool,
    /// The hosts whose challenges fail, with the reason.
    pub failing: HashMap<String, String>,
    /// The hosts whose challenges have to be polled for. Other orders end without the clock moving.
    pub polled: Vec<&'static str>,
    pub calls: Vec<Call>,
    script: Script,
    statuses: HashMap<String, &'static str>,
    /// The host and the PEM of each certificate.
    issued: Vec<(String, String)>,
    clock: ManualClock,
    url: String,
}

pub struct Authority {
    state: Arc<Mutex<State>>,
    folder: TempDir,
}

impl Authority {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::new(Mutex::new(State {
            lifetime: 45 * DAY,
            has_ari: true,
            failing: HashMap::new(),
            polled: Vec::new(),
            calls: Vec::new(),
            script: Box::new(|_| None),
            statuses: HashMap::new(),
            issued: Vec::new(),
            clock: ManualClock::new(START),
            url: format!("https://{}", listener.local_addr().unwrap()),
        }));
        let (own, folder) = (rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(), TempDir::new());
        let folder = folder.unwrap();
        std::fs::write(folder.path().join("ca.pem"), own.cert.pem()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config = config.unwrap().with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key);
        tokio::spawn(serve(listener, Arc::new(config.unwrap()).into(), Arc::clone(&state)));
        Self { state, folder }
    }

    /// The `[tls]` table of a proxy that orders here.
    pub fn config(&self, hosts: &[&str]) -> String {
        let (url, ca) = (self.state().url.clone(), self.folder.path().join("ca.pem"));
        format!(
            "[tls]\nlisten = '127.0.0.1:0'\nacme_hosts = {hosts:?}\nacme_directory = '{url}/directory'\nacme_ca = {ca:?}"
        )
    }

    pub fn follow(&self, clock: &ManualClock) {
        self.state().clock = clock.clone();
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// What `script` returns is sent in place of the usual reply.
    pub fn script(&self, script: impl FnMut(&Call) -> Option<Reply> + Send + 'static) {
        self.state().script = Box::new(script);
    }

    pub fn calls(&self, step: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.step == step).cloned().collect()
    }

    /// The host of each certificate so far.
    pub fn issued(&self) -> Vec<String> {
        self.state().issued.iter().map(|(host, _)| host.clone()).collect()
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, state: Arc<Mutex<State>>) {
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let (handshake, state) = (tls.accept(stream), Arc::clone(&state));
        tokio::spawn(async move {
            let service = service_fn(|request| answer(request, &state));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(handshake.await.unwrap()), service).await;
        });
    }
}

async fn answer(request: Request<Incoming>, state: &Mutex<State>) -> Result<Reply, Infallible> {
    let path = request.uri().path()[1..].to_owned();
    let signed: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap_or_default();
    let payload: Value = serde_json::from_slice(&decode(&signed["payload"])).unwrap_or_default();
    let mut state = state.lock();
    let (step, rest) = path.split_once('/').unwrap_or((&path, ""));
    let id = if step == "renewal-info" { Some(rest) } else { payload["replaces"].as_str() };
    // The authority's key identifier is "key".
    let serial = id.map(|id| decode(&id.strip_prefix("a2V5.").unwrap().into())[0]);
    let host = serial.map_or(payload["identifiers"][0]["value"].as_str().unwrap_or(rest), |serial| {
        &state.issued[usize::from(serial) - 1].0
    });
    let call = Call { step: step.to_owned(), host: host.to_owned(), time: state.clock.now(), serial };
    state.calls.push(call.clone());
    let mut reply = (state.script)(&call).unwrap_or_else(|| state.usual(&call, &payload));
    let headers = reply.headers_mut();
    headers.insert("replay-nonce", "nonce".try_into().unwrap());
    headers.insert("location", format!("{}/order/{}", state.url, call.host).try_into().unwrap());
    headers.insert("date", crate::rig::http_date(call.time).try_into().unwrap());
    Ok(reply)
}

impl State {
    fn usual(&mut self, call: &Call, payload: &Value) -> Reply {
        let (url, host) = (self.url.clone(), call.host.as_str());
        let is_polled = self.polled.contains(&host);
        let is_invalid = self.statuses.get(host) == Some(&"invalid") || (call.step == "challenge" && !is_polled);
        let error = self.failing.get(host).filter(|_| is_invalid);
        let error = error.map(|detail| json!({"type": "urn:ietf:params:acme:error:dns", "detail": detail}));
        let challenge = |kind| {
            let url = format!("{url}/challenge/{host}");
            json!({"type": kind, "url": url, "token": host, "status": "pending", "error": error})
        };
        let status = match call.step.as_str() {
            "directory" => {
                let at = |step| format!("{url}/{step}");
                let ari = self.has_ari.then(|| at("renewal-info"));
                let (nonce, account, order) = (at("nonce"), at("account"), at("new-order"));
                return reply(json!({"newNonce": nonce, "newAccount": account, "newOrder": order, "renewalInfo": ari}));
            }
            "nonce" | "account" => return reply(json!({})),
            "renewal-info" => return problem(404, "malformed", "no such certificate"),
            "authorization" => {
                let status = if self.statuses[host] == "ready" { "valid" } else { "pending" };
                let (name, challenges) =
                    (json!({"type": "dns", "value": host}), ["http-01", "tls-alpn-01"].map(challenge));
                return reply(json!({"identifier": name, "status": status, "challenges": challenges}));
            }
            "challenge" => {
                self.statuses
                    .insert(host.to_owned(), if self.failing.contains_key(host) { "invalid" } else { "ready" });
                return reply(challenge("http-01"));
            }
            "certificate" => {
                let (_, pem) = self.issued.iter().rfind(|(name, _)| name == host).unwrap();
                return Reply::new(pem.clone().into());
            }
            "new-order" if is_polled || self.failing.contains_key(host) => "pending",
            "new-order" => "ready",
            "finalize" => {
                self.issue(call, &decode(&payload["csr"]));
                "valid"
            }
            _ => self.statuses[host],
        };
        self.statuses.insert(host.to_owned(), status);
        let at = |step| format!("{url}/{step}/{host}");
        reply(json!({
            "status": status,
            "authorizations": [at("authorization")],
            "finalize": at("finalize"),
            "certificate": at("certificate"),
            "replaces": payload["replaces"],
            "error": error.map(|_| json!({"detail": "an authorization failed"})),
        }))
    }

    fn issue(&mut self, call: &Call, request: &[u8]) {
        let (_, request) = X509CertificationRequest::from_der(request).unwrap();
        let key = PublicKey(request.certification_request_info.subject_pki.subject_public_key.data.to_vec());
        let mut issuer = CertificateParams::default();
        issuer.distinguished_name.push(DnType::CommonName, "Test CA");
        issuer.key_identifier_method = KeyIdMethod::PreSpecified(b"key".to_vec());
        let mut params = CertificateParams::new([call.host.clone()]).unwrap();
        params.not_before = rcgen::date_time_ymd(1970, 1, 1) + call.time.since(Time(0));
        params.not_after = params.not_before + self.lifetime;
        params.serial_number = Some(vec![u8::try_from(self.issued.len() + 1).unwrap()].into());
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &Issuer::new(issuer, KeyPair::generate().unwrap())).unwrap();
        self.issued.push((call.host.clone(), certificate.pem()));
    }
}

struct PublicKey(Vec<u8>);

impl PublicKeyData for PublicKey {
    fn der_bytes(&self) -> &[u8] {
        &self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

fn decode(text: &Value) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(text.as_str().unwrap_or_default()).unwrap()
}

pub fn reply(body: Value) -> Reply {
    Reply::new(body.to_string().into())
}

pub fn problem(status: u16, kind: &str, detail: &str) -> Reply {
    let mut reply = reply(json!({"type": format!("urn:ietf:params:acme:error:{kind}"), "detail": detail}));
    *reply.status_mut() = status.try_into().unwrap();
    reply
}

pub fn retry_after(value: impl ToString, mut reply: Reply) -> Reply {
    reply.headers_mut().insert("retry-after", value.to_string().try_into().unwrap());
    reply
}

/// An order that the authority is still working on.
pub fn unfinished(status: &str) -> Reply {
    reply(json!({"status": status, "authorizations": [], "finalize": ""}))
}

pub fn window(start: Time, end: Time) -> Reply {
    let [start, end] = [start, end].map(|time| jiff::Timestamp::from_millisecond(time.0).unwrap().to_string());
    reply(json!({"suggestedWindow": {"start": start, "end": end}}))
}
