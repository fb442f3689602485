//! One GET, with its redirects, within limits of time, size and reach.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, iter, vec};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, DATE, LOCATION, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use tower_service::Service;
use url::Url;

use super::reach::{Reach, is_public, web_address};
use crate::body::BoxError;
use crate::clock::Clock;
use crate::codec::Received;
use crate::protocol::{self, date};
use crate::time::{DAY, MINUTE, Time};

/// Of one body, before decoding and after.
pub const SIZE_LIMIT: usize = 32 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MOST_REDIRECTS: usize = 10;
const PRIVATE: &str = "it is a private, loopback or link-local address; --allow-private permits that";

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot fetch {url}: {cause}")]
    Failed { url: String, cause: String },
    #[error("{url} answers {status}, and asks for a pause of {} s", .pause.as_secs())]
    Busy { url: String, status: StatusCode, pause: Duration },
}

impl WebError {
    fn failed(url: &Url, cause: impl ToString) -> Self {
        Self::Failed { url: url.to_string(), cause: cause.to_string() }
    }
}

#[derive(Debug)]
pub struct Answer {
    /// Where it came from, after redirects.
    pub url: Url,
    /// Where the redirects led while they were permanent.
    pub moved: Option<Url>,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Still in its content coding.
    pub coded: Bytes,
}

impl Answer {
    pub fn body(&self) -> Result<Bytes, WebError> {
        let coding =
            Received::of(&self.headers).ok_or_else(|| WebError::failed(&self.url, "unknown content coding"))?;
        coding.decode(&self.coded, SIZE_LIMIT).map(Bytes::from).map_err(|cause| WebError::failed(&self.url, cause))
    }

    /// The pause that the server asks for, up to 30 days. A date is read by the server's own clock.
    fn pause(&self, now: Time) -> Option<Duration> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return None;
        }
        let asked = protocol::text(&self.headers, &RETRY_AFTER).and_then(|text| {
            let until = || Some(date::parse(text)?.since(date::of(&self.headers, &DATE).unwrap_or(now)));
            text.trim().parse().ok().map(Duration::from_secs).or_else(until)
        });
        asked.or((self.status == StatusCode::TOO_MANY_REQUESTS).then_some(MINUTE)).map(|pause| pause.min(30 * DAY))
    }
}

/// The addresses that are checked are the ones connected to, so a name cannot change in between.
#[derive(Clone)]
struct Resolver {
    public_only: bool,
}

impl Resolver {
    fn admit(&self, found: impl Iterator<Item = SocketAddr>) -> io::Result<Vec<SocketAddr>> {
        let admitted: Vec<_> = found.filter(|address| !self.public_only || is_public(address.ip())).collect();
        if admitted.is_empty() { Err(io::Error::other(PRIVATE)) } else { Ok(admitted) }
    }
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move { Ok(resolver.admit(tokio::net::lookup_host((name.as_str(), 0)).await?)?.into_iter()) })
    }
}

type Pool = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Empty<Bytes>>;

pub struct Client {
    trusting: Pool,
    guarded: Pool,
    has_roots: bool,
    reach: Reach,
    clock: Clock,
    agent: String,
    requests: AtomicU64,
    received: AtomicU64,
}

impl Client {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that builds anywhere")]
    pub fn new(reach: Reach, clock: Clock) -> Result<Self, WebError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let has_roots = !roots.is_empty();
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let [trusting, guarded] = [false, true].map(|public_only| {
            let mut tcp = HttpConnector::new_with_resolver(Resolver { public_only });
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            tcp.set_connect_timeout(Some(CONNECT_LIMIT));
            let secure = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(secure.wrap_connector(tcp))
        });
        let source = match env!("CARGO_PKG_REPOSITORY") {
            "" => "feed client".to_owned(),
            repository => format!("+{repository}"),
        };
        let agent = format!("deltafeed/{} ({source})", env!("CARGO_PKG_VERSION"));
        Ok(Self { trusting, guarded, has_roots, reach, clock, agent, requests: 0.into(), received: 0.into() })
    }

    /// How many requests were sent so far, and how many bytes of heads and bodies came back.
    pub fn used(&self) -> (u64, u64) {
        (self.requests.load(Ordering::Relaxed), self.received.load(Ordering::Relaxed))
    }

    /// Any status is an answer, bar a redirect and one that asks for a pause.
    pub async fn get(&self, asked: &Url, headers: &HeaderMap) -> Result<Answer, WebError> {
        let (mut url, mut moved, mut permanent) = (asked.clone(), None, true);
        for _ in 0..=MOST_REDIRECTS {
            let answer = self.clock.within(TIME_LIMIT, self.exchange(&url, headers)).await;
            let answer = answer.unwrap_or_else(|| Err(format!("no whole answer within {TIME_LIMIT:?}").into()));
            let answer = answer.map_err(|cause| WebError::failed(&url, explain(&*cause)))?;
            if let Some(pause) = answer.pause(self.clock.now()) {
                return Err(WebError::Busy { url: url.into(), status: answer.status, pause });
            }
            let status = answer.status.as_u16();
            let Some(location) = answer.headers.get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308))
            else {
                return Ok(Answer { moved, ..answer });
            };
            url = web_address(&String::from_utf8_lossy(location.as_bytes()), Some(&url))
                .map_err(|cause| WebError::failed(&url, format!("its redirect is not followed: {cause}")))?;
            permanent &= matches!(status, 301 | 308);
            if permanent {
                moved = Some(url.clone());
            }
        }
        Err(WebError::failed(asked, format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    async fn exchange(&self, url: &Url, headers: &HeaderMap) -> Result<Answer, BoxError> {
        if !self.reach.allows(url) {
            return Err(PRIVATE.into());
        }
        if url.scheme() == "https" && !self.has_roots {
            return Err("there are no root certificates; install the system's, or set SSL_CERT_FILE".into());
        }
        let mut request = Request::get(url.as_str()).header(USER_AGENT, &self.agent).body(Empty::new())?;
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("br, zstd, gzip"));
        request.headers_mut().extend(headers.clone());
        let pool = if self.reach.trusts(url) { &self.trusting } else { &self.guarded };
        self.requests.fetch_add(1, Ordering::Relaxed);
        let (head, body) = pool.request(request).await?.into_parts();
        let coded = Limited::new(body, SIZE_LIMIT).collect().await.map_err(|cause| {
            if cause.is::<LengthLimitError>() { format!("it is over {} MiB", SIZE_LIMIT >> 20).into() } else { cause }
        })?;
        let coded = coded.to_bytes();
        let lines: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        let size = format!("HTTP/1.1 {}\r\n\r\n", head.status).len() + lines + coded.len();
        self.received.fetch_add(size as u64, Ordering::Relaxed);
        Ok(Answer { url: url.clone(), moved: None, status: head.status, headers: head.headers, coded })
    }
}

/// The innermost cause; the outer ones only name steps inside hyper.
fn explain(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_only_to_its_public_addresses() {
        let [inner, outer]: [SocketAddr; 2] = ["10.0.0.1:0", "203.0.114.1:0"].map(|text| text.parse().unwrap());
        let guarded = Resolver { public_only: true };
        assert_eq!(guarded.admit([inner, outer].into_iter()).unwrap(), [outer]);
        assert!(guarded.admit([inner].into_iter()).unwrap_err().to_string().contains("--allow-private"));
        assert_eq!(Resolver { public_only: false }.admit([inner].into_iter()).unwrap(), [inner]);
    }
}
