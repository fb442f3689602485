//! One GET, with its redirects, within limits on time, size and destination.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, LOCATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use url::Url;

use super::guard::{AddressGuard, PRIVATE, public_only, web_address};
use super::rate_limit::{RateLimit, RateLimiter};
use crate::core::codec::Received;
use crate::core::cost::Transport;
use crate::core::http::caching;
use crate::core::time::{DAY, MINUTE, Time};
use crate::net::body::{Body, BoxError};
use crate::net::client::{self, AddressFilter, ConnectionInfo, Options, Resolve, causes};
use crate::net::tls::Chain;
use crate::net::tls::trust::{self, TlsError};
use crate::runtime::clock::Clock;

/// The limit on one body, before decoding and after.
pub const SIZE_LIMIT: usize = 32 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error(transparent)]
    Tls(TlsError),
    #[error("cannot fetch {url}: {cause}")]
    Failed { url: String, cause: String },
    #[error("{url} answers {status}, and asks for a pause of {} s", .pause.as_secs())]
    Busy { url: String, status: StatusCode, pause: Duration },
    #[error("{url} is not asked: its host wants a pause of {} s more", .pause.as_secs())]
    BackingOff { url: String, pause: Duration },
}

impl WebError {
    fn failed(url: &Url, cause: impl ToString) -> Self {
        Self::Failed { url: url.to_string(), cause: cause.to_string() }
    }
}

/// A response that has been read into memory.
#[derive(Clone, Debug)]
pub struct Answer {
    /// Where it came from, after redirects.
    pub url: Url,
    /// Where the redirects led while they were permanent (RFC 9110 §15.4.2 and §15.4.9).
    pub moved: Option<Url>,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The body, still in its content coding.
    pub coded: Bytes,
    /// Whether the body was truncated at the size limit.
    pub is_cut: bool,
    /// The server's certificates, if it came by HTTPS.
    pub chain: Option<Arc<Chain>>,
}

impl Answer {
    pub fn body(&self) -> Result<Bytes, WebError> {
        let plain = self.coding()?.decode(&self.coded, SIZE_LIMIT);
        plain.map(Bytes::from).map_err(|cause| WebError::failed(&self.url, cause))
    }

    /// Decodes the first `limit` bytes, even of a truncated body.
    pub fn start(&self, limit: usize) -> Result<Bytes, WebError> {
        Ok(Bytes::copy_from_slice(&self.coding()?.decode_start(&self.coded, limit)))
    }

    fn coding(&self) -> Result<Received, WebError> {
        Received::of(&self.headers).ok_or_else(|| WebError::failed(&self.url, "unknown content coding"))
    }

    /// The bytes of its head and body, as they came.
    pub fn size(&self) -> usize {
        head_size(self.status, &self.headers) + self.coded.len()
    }

    pub fn transport(&self) -> Transport {
        match &self.chain {
            Some(chain) => Transport::Https { chain: chain.bytes },
            None if self.url.scheme() == "https" => Transport::USUAL,
            None => Transport::Http,
        }
    }

    /// The pause that the server asks for (RFC 9110 §10.2.3), up to 30 days. A date is read by the server's own clock.
    fn retry_after(&self, now: Time) -> Option<Duration> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return None;
        }
        let asked = caching::retry_after(&self.headers, now);
        asked.or((self.status == StatusCode::TOO_MANY_REQUESTS).then_some(MINUTE)).map(|pause| pause.min(30 * DAY))
    }
}

/// The bytes of a response's head in HTTP/1.1.
pub fn head_size(status: StatusCode, headers: &HeaderMap) -> usize {
    let lines: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    format!("HTTP/1.1 {status}\r\n\r\n").len() + lines
}

pub struct Client {
    /// The connections to hosts that the guard trusts, which may have any address.
    trusting: client::Client,
    guarded: client::Client,
    has_roots: bool,
    guard: AddressGuard,
    limiter: RateLimiter,
    timeout: Duration,
    clock: Clock,
    requests: AtomicU64,
    received: AtomicU64,
}

impl Client {
    pub fn new(guard: AddressGuard, limit: RateLimit, clock: Clock) -> Result<Self, WebError> {
        Self::resolving(None, guard, limit, clock)
    }

    pub fn resolving(
        resolve: Option<&Arc<Resolve>>,
        guard: AddressGuard,
        limit: RateLimit,
        clock: Clock,
    ) -> Result<Self, WebError> {
        let tls = match trust::client(None) {
            // Plain HTTP works without roots, so only a request for HTTPS fails.
            Err(TlsError::NoRoots(_)) => None,
            tls => Some(Arc::new(tls.map_err(WebError::Tls)?)),
        };
        let pool = |address_filter: Option<AddressFilter>| {
            let (tls, tcp_connect_timeout) = (tls.clone(), Some(CONNECT_TIMEOUT));
            client::Client::new(Options {
                tls,
                address_filter,
                resolve: resolve.cloned(),
                tcp_connect_timeout,
                notes_chain: true,
                ..Options::default()
            })
        };
        Ok(Self {
            trusting: pool(None),
            guarded: pool(Some(public_only)),
            has_roots: tls.is_some(),
            guard,
            limiter: RateLimiter::new(limit, clock.clone()),
            timeout: limit.timeout,
            clock,
            requests: 0.into(),
            received: 0.into(),
        })
    }

    /// How many requests were sent so far, and how many bytes of heads and bodies came back.
    pub fn used(&self) -> (u64, u64) {
        (self.requests.load(Ordering::Relaxed), self.received.load(Ordering::Relaxed))
    }

    /// Follows redirects. A response of any other status is returned, unless it asks for a pause.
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
        for _ in 0..=MAX_REDIRECTS {
            if !self.guard.allows(&url) {
                return Err(WebError::failed(&url, PRIVATE));
            }
            permit(url.clone()).await.map_err(|objection| WebError::failed(&url, objection))?;
            let answer = self.get_paced(&url, headers, limit).await?;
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
        Err(WebError::failed(asked, format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn get_paced(&self, url: &Url, headers: &HeaderMap, limit: usize) -> Result<Answer, WebError> {
        let permit = self.limiter.take(url.host_str().unwrap_or_default()).await;
        let mut permit = permit.map_err(|pause| WebError::BackingOff { url: url.to_string(), pause })?;
        let answer = self.clock.within(self.timeout, self.exchange(url, headers, limit)).await;
        let answer = answer.unwrap_or_else(|| Err(format!("no whole answer within {:?}", self.timeout).into()));
        // Only the innermost cause is shown, since the outer ones name steps inside hyper.
        let answer = answer.map_err(|error| WebError::failed(url, causes(&*error).last().unwrap_or(&*error)))?;
        let Some(pause) = answer.retry_after(self.clock.now()) else { return Ok(answer) };
        permit.back_off(pause);
        Err(WebError::Busy { url: url.to_string(), status: answer.status, pause })
    }

    async fn exchange(&self, url: &Url, headers: &HeaderMap, limit: usize) -> Result<Answer, BoxError> {
        if url.scheme() == "https" && !self.has_roots {
            return Err("there are no root certificates; install the system's, or set SSL_CERT_FILE".into());
        }
        let mut request = Request::get(url.as_str()).header(USER_AGENT, user_agent()).body(Body::empty())?;
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("br, zstd, gzip"));
        request.headers_mut().extend(headers.clone());
        let pool = if self.guard.trusts(url) { &self.trusting } else { &self.guarded };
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
            chain: head.extensions.get::<ConnectionInfo>().and_then(|info| info.chain.clone()),
        };
        self.received.fetch_add(answer.size() as u64, Ordering::Relaxed);
        Ok(answer)
    }
}

fn user_agent() -> String {
    let source = match env!("CARGO_PKG_REPOSITORY") {
        "" => format!("feed client; source: cargo package {}", env!("CARGO_PKG_NAME")),
        repository => format!("+{repository}"),
    };
    format!("deltafeed/{} ({source})", env!("CARGO_PKG_VERSION"))
}
