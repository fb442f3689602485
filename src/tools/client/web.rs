//! One GET, with its redirects, within limits of time, size and reach.

use std::error::Error;
use std::iter;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, DATE, LOCATION, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use super::manners::{Manners, Turns};
use super::reach::{PRIVATE, Reach, web_address};
use super::resolver::Resolver;
use crate::core::codec::Received;
use crate::core::http::date;
use crate::core::time::{DAY, MINUTE, Time};
use crate::net::body::BoxError;
use crate::net::tls::trust;
use crate::runtime::clock::Clock;

/// Of one body, before decoding and after.
pub const SIZE_LIMIT: usize = 32 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot fetch {url}: {cause}")]
    Failed { url: String, cause: String },
    #[error("{url} answers {status}, and asks for a pause of {} s", .pause.as_secs())]
    Busy { url: String, status: StatusCode, pause: Duration },
    #[error("{url} is not asked: its host wants a pause of {} s more", .pause.as_secs())]
    Resting { url: String, pause: Duration },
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
    /// The body goes on past `coded`.
    pub is_cut: bool,
}

impl Answer {
    pub fn body(&self) -> Result<Bytes, WebError> {
        let coding =
            Received::of(&self.headers).ok_or_else(|| WebError::failed(&self.url, "unknown content coding"))?;
        coding.decode(&self.coded, SIZE_LIMIT).map(Bytes::from).map_err(|cause| WebError::failed(&self.url, cause))
    }

    /// The first `limit` bytes, decoded, also of a body that is cut.
    pub fn start(&self, limit: usize) -> Result<Bytes, WebError> {
        let coding =
            Received::of(&self.headers).ok_or_else(|| WebError::failed(&self.url, "unknown content coding"))?;
        Ok(Bytes::copy_from_slice(&coding.decode_start(&self.coded, limit)))
    }

    /// Its head and body, as they came.
    pub fn size(&self) -> usize {
        let lines: usize = self.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        format!("HTTP/1.1 {}\r\n\r\n", self.status).len() + lines + self.coded.len()
    }

    /// The pause that the server asks for, up to 30 days. A date is read by the server's own clock.
    fn pause(&self, now: Time) -> Option<Duration> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return None;
        }
        let asked = crate::core::http::text(&self.headers, &RETRY_AFTER).and_then(|text| {
            let until = || Some(date::parse(text)?.since(date::of(&self.headers, &DATE).unwrap_or(now)));
            text.trim().parse().ok().map(Duration::from_secs).or_else(until)
        });
        asked.or((self.status == StatusCode::TOO_MANY_REQUESTS).then_some(MINUTE)).map(|pause| pause.min(30 * DAY))
    }
}

type Pool = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector<Resolver>>, Empty<Bytes>>;

pub struct Client {
    trusting: Pool,
    guarded: Pool,
    has_roots: bool,
    reach: Reach,
    turns: Turns,
    timeout: Duration,
    clock: Clock,
    agent: String,
    requests: AtomicU64,
    received: AtomicU64,
}

impl Client {
    pub fn new(reach: Reach, manners: Manners, clock: Clock) -> Result<Self, WebError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let has_roots = !roots.is_empty();
        let tls = ClientConfig::builder_with_provider(trust::provider())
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
            "" => format!("feed client; source: cargo package {}", env!("CARGO_PKG_NAME")),
            repository => format!("+{repository}"),
        };
        let agent = format!("deltafeed/{} ({source})", env!("CARGO_PKG_VERSION"));
        let (turns, timeout) = (Turns::new(manners, clock.clone()), manners.timeout);
        Ok(Self {
            turns,
            timeout,
            trusting,
            guarded,
            has_roots,
            reach,
            clock,
            agent,
            requests: 0.into(),
            received: 0.into(),
        })
    }

    /// How many requests were sent so far, and how many bytes of heads and bodies came back.
    pub fn used(&self) -> (u64, u64) {
        (self.requests.load(Ordering::Relaxed), self.received.load(Ordering::Relaxed))
    }

    /// Any status is an answer, bar a redirect and one that asks for a pause.
    pub async fn get(&self, asked: &Url, headers: &HeaderMap) -> Result<Answer, WebError> {
        let answer = self.get_start(asked, headers, SIZE_LIMIT, |_| async { Ok(()) }).await?;
        if answer.is_cut {
            return Err(WebError::failed(&answer.url, format!("it is over {} MiB", SIZE_LIMIT >> 20)));
        }
        Ok(answer)
    }

    /// Reads no more than `limit` bytes of the body. `permit` may object to each URL on the way.
    pub async fn get_start<F: Future<Output = Result<(), String>>>(
        &self,
        asked: &Url,
        headers: &HeaderMap,
        limit: usize,
        permit: impl Fn(Url) -> F,
    ) -> Result<Answer, WebError> {
        let (mut url, mut moved, mut permanent) = (asked.clone(), None, true);
        for _ in 0..=MOST_REDIRECTS {
            if !self.reach.allows(&url) {
                return Err(WebError::failed(&url, PRIVATE));
            }
            permit(url.clone()).await.map_err(|objection| WebError::failed(&url, objection))?;
            let answer = self.in_turn(&url, headers, limit).await?;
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

    async fn in_turn(&self, url: &Url, headers: &HeaderMap, limit: usize) -> Result<Answer, WebError> {
        let turn = self.turns.take(url.host_str().unwrap_or_default()).await;
        let mut turn = turn.map_err(|pause| WebError::Resting { url: url.to_string(), pause })?;
        let answer = self.clock.within(self.timeout, self.exchange(url, headers, limit)).await;
        let answer = answer.unwrap_or_else(|| Err(format!("no whole answer within {:?}", self.timeout).into()));
        let answer = answer.map_err(|cause| WebError::failed(url, explain(&*cause)))?;
        let Some(pause) = answer.pause(self.clock.now()) else { return Ok(answer) };
        turn.stay_away(pause);
        Err(WebError::Busy { url: url.to_string(), status: answer.status, pause })
    }

    async fn exchange(&self, url: &Url, headers: &HeaderMap, limit: usize) -> Result<Answer, BoxError> {
        if url.scheme() == "https" && !self.has_roots {
            return Err("there are no root certificates; install the system's, or set SSL_CERT_FILE".into());
        }
        let mut request = Request::get(url.as_str()).header(USER_AGENT, &self.agent).body(Empty::new())?;
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("br, zstd, gzip"));
        request.headers_mut().extend(headers.clone());
        let pool = if self.reach.trusts(url) { &self.trusting } else { &self.guarded };
        self.requests.fetch_add(1, Ordering::Relaxed);
        let (head, mut body) = pool.request(request).await?.into_parts();
        let mut coded = Vec::new();
        while coded.len() <= limit
            && let Some(frame) = body.frame().await
        {
            coded.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
        let is_cut = coded.len() > limit;
        coded.truncate(limit);
        let answer = Answer {
            url: url.clone(),
            moved: None,
            status: head.status,
            headers: head.headers,
            coded: coded.into(),
            is_cut,
        };
        self.received.fetch_add(answer.size() as u64, Ordering::Relaxed);
        Ok(answer)
    }
}

/// The innermost cause; the outer ones only name steps inside hyper.
fn explain(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
