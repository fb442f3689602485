//! The proxy's side of an exchange with one origin: a connection pool for each thread, idle timeouts, a retry on a
//! dead connection, and hop-by-hop headers.

mod clients;
mod failure;
mod timeout;

use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::{self, connect::capture_connection};
use rustls::ClientConfig;
use url::{Position, Url};

use super::body::{Body, BoxError};
use super::client::{self, ConnectionInfo, Failover, Options, PoolLimits};
use super::tls::trust;
use crate::config::{Address, Settings};
use crate::core::http::hops;
use crate::core::http::loops::Pseudonym;
use crate::core::http::media::MediaType;
use crate::core::policy::baseline::{HopByHopSize, size_of_lines};
use crate::runtime::clock::Clock;
use crate::runtime::threads;
pub use clients::Clients;
pub use failure::Failure;
use timeout::{Download, IdleTimeout};

/// Idle connections go before the five seconds of Apache and Node, so that it is rarely the origin that closes first.
const POOL: PoolLimits = PoolLimits { max_idle: 128, idle_timeout: Duration::from_secs(4), buffer: 128 << 10 };
/// The connect timeout for a server that is no configured upstream.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// This process's name in `CDN-Loop`. It is random, so that a chain of several deltafeeds is no loop.
pub static PSEUDONYM: LazyLock<Pseudonym> = LazyLock::new(|| Pseudonym::new(RandomState::new().hash_one(())));

/// The client for one origin. Its clones share its connections.
#[derive(Clone)]
pub struct Client {
    /// Each thread that serves connections makes its own pool when it needs one, so that a request wakes no other.
    pools: Arc<[OnceLock<Box<client::Client>>]>,
    options: Arc<Options>,
    failover: Arc<Failover>,
    scheme: Scheme,
    authority: Authority,
    origin_host: Option<HeaderValue>,
    clock: Clock,
}

impl Client {
    /// Makes a client for the scheme, host and port of `url`, which trusts the system's roots.
    pub fn for_url(url: &Url, clock: Clock) -> Result<Self, BoxError> {
        let authority: Authority = url[Position::BeforeHost..Position::AfterPort].parse()?;
        let port = url.port_or_known_default().ok_or("the URL has no port")?;
        let address = Address::Tcp(format!("{}:{port}", authority.host()).parse()?);
        let tls = (url.scheme() == "https").then(|| trust::client(None)).transpose()?;
        Ok(Self::at(authority, tls, Failover::new(&[address], CONNECT_TIMEOUT, clock.clone()), clock))
    }

    fn at(authority: Authority, tls: Option<ClientConfig>, failover: Failover, clock: Clock) -> Self {
        let scheme = if tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP };
        let (tls, failover) = (tls.map(Arc::new), Arc::new(failover));
        let options = Arc::new(Options {
            tls,
            failover: Some(Arc::clone(&failover)),
            needs_file_permit: true,
            ..Options::default()
        });
        let pools = (0..=threads::cores()).map(|_| OnceLock::new()).collect();
        Self { pools, options, failover, scheme, authority, origin_host: None, clock }
    }

    pub fn shares_connections(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pools, &other.pools)
    }

    /// Sends a request that has a path and its forwarded headers. Only a 101 comes back with hop-by-hop headers.
    pub fn send(
        &self,
        mut request: Request<Body>,
        settings: &Settings,
    ) -> impl Future<Output = Result<Response<Body>, Failure>> {
        if settings.via {
            let received = request.version();
            hops::add_via(request.headers_mut(), received);
        }
        self.exchange(request, settings.origin_timeout, settings.stream_timeout)
    }

    /// Like `send`, with `timeout` as the longest that the server may send nothing.
    pub async fn send_within(&self, request: Request<Body>, timeout: Duration) -> Result<Response<Body>, Failure> {
        self.exchange(request, timeout, timeout).await
    }

    /// Whether the origin takes a connection, and over TLS shows a good certificate.
    pub async fn can_connect(&self) -> bool {
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone()).path_and_query("/");
        let Ok(uri) = uri.build() else { return false };
        client::can_connect(Arc::clone(&self.options), uri).await
    }

    /// `stream_limit` replaces the idle timeout `limit` for the body of an event stream.
    async fn exchange(
        &self,
        request: Request<Body>,
        limit: Duration,
        stream_limit: Duration,
    ) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        self.prepare(&mut head, &body)?;
        let (uri, asks_upgrade) = (head.uri.clone(), head.headers.contains_key(UPGRADE));

        let mut timeout = IdleTimeout::new(self.authority.clone(), self.clock.clone(), limit);
        let body = if body.is_end_stream() { body } else { timeout.watch_upload(body) };
        let mut request = Request::from_parts(head, body);
        let captured = self.failover.has_backup().then(|| capture_connection(&mut request));
        let answered = tokio::select! {
            biased;
            // The timeout is polled first, so that it has started before the origin can see the request.
            failure = poll_fn(|cx| timeout.poll_expired(cx)) => Err(failure),
            answered = self.request_with_retry(request) => answered.map_err(|error| Failure::of(&self.authority, &error)),
        };
        if let (Err(silent @ Failure::ReadTimeout { .. }), Some(captured)) = (&answered, captured)
            && let Some(connection) = captured.connection_metadata().as_ref().and_then(ConnectionInfo::of)
        {
            self.failover.mark_failed(connection.address_index, silent);
        }
        let mut response = answered.map_err(|failure| timeout.upload_failure().unwrap_or(failure))?;

        // A server may switch only to a protocol that the request offered (RFC 9110 §7.8).
        if response.status() == StatusCode::SWITCHING_PROTOCOLS && !asks_upgrade {
            let cause = "it switched protocols unasked".to_owned();
            return Err(Failure::BadResponse { origin: self.authority.clone(), cause });
        }
        strip_connection_state(&mut response);
        let is_stream = MediaType::of(response.headers()).is_event_stream();
        let timeout = timeout.with_limit(if is_stream { stream_limit } else { limit });
        Ok(response.map(|body| Body::stream(Download { body, timeout, uri })))
    }

    /// Addresses the request to the origin, and frames its body.
    fn prepare(&self, head: &mut Parts, body: &Body) -> Result<(), Failure> {
        head.uri = Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone())
            .path_and_query(head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/")))
            .build()
            .map_err(|error| Failure::BadRequest { origin: self.authority.clone(), cause: error.to_string() })?;
        head.version = Version::HTTP_11;
        if let Some(host) = &self.origin_host {
            head.headers.insert(HOST, host.clone());
        }
        let host = head.headers.get(HOST).cloned();
        PSEUDONYM.mark(&mut head.headers, host.as_ref().map_or(&[], HeaderValue::as_bytes), &head.uri);
        // The client gets its 100 from us, when its body is first read (RFC 9110 §10.1.1).
        head.headers.remove(EXPECT);
        match body.size_hint().exact() {
            // Without this header, hyper would drop a body of unknown length from a GET.
            None => {
                head.headers.remove(CONTENT_LENGTH);
                head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            }
            // A length that promises more than we send would swallow the connection's next request.
            Some(length) if head.headers.contains_key(CONTENT_LENGTH) => {
                head.headers.insert(CONTENT_LENGTH, length.into());
            }
            Some(_) => {}
        }
        Ok(())
    }

    async fn request_with_retry(&self, request: Request<Body>) -> Result<Response<Incoming>, legacy::Error> {
        let (head, body) = request.into_parts();
        // Only an idempotent request may be repeated unasked (RFC 9110 §9.2.2).
        let is_repeatable = matches!(head.method, Method::GET | Method::HEAD) && body.is_end_stream();
        let retry = is_repeatable.then(|| head.clone());
        let new_pool = |limits| client::Client::with_limits(Arc::clone(&self.options), limits);
        let pool = self.pools[threads::number() % self.pools.len()].get_or_init(|| Box::new(new_pool(POOL)));
        let answered = pool.request(Request::from_parts(head, body)).await;
        let may_succeed = answered.as_ref().is_err_and(|error| self.note_failure(error));
        let Some(head) = retry.filter(|_| may_succeed) else { return answered };
        // Where one idle connection was dead the others are too, so the retry takes a new one.
        new_pool(PoolLimits { max_idle: 0, ..POOL }).request(Request::from_parts(head, Body::empty())).await
    }

    /// Returns whether a retry may succeed. An origin may close an idle connection just as we reuse it (RFC 9112
    /// §9.3.1). If it closes a new one, that address is marked as failed, and only another can do better.
    fn note_failure(&self, error: &legacy::Error) -> bool {
        let closed = client::causes(error).any(|cause| {
            cause.is::<io::Error>()
                || cause.downcast_ref::<hyper::Error>().is_some_and(|e| e.is_incomplete_message() || e.is_canceled())
        });
        let Some(connection) = error.connect_info().and_then(ConnectionInfo::of).filter(|_| closed) else {
            return false;
        };
        if !connection.has_answered() {
            self.failover.mark_failed(connection.address_index, &client::explain(error));
        }
        connection.has_answered() || self.failover.has_backup()
    }
}

/// Takes out of a response what was only true of the connection that it came on (RFC 9110 §7.6.1).
fn strip_connection_state(response: &mut Response<Incoming>) {
    ConnectionInfo::mark_answered(response.extensions_mut());
    *response.version_mut() = Version::HTTP_11;
    let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    if response.status() == StatusCode::OK {
        let size = size_of_lines(response.headers().iter().filter(|(name, _)| hops::is_hop_by_hop(name)));
        response.extensions_mut().insert(HopByHopSize(size));
    }
    let headers = response.headers_mut();
    let protocol = headers.get(UPGRADE).filter(|_| switches).cloned();
    // `Transfer-Encoding` overrides `Content-Length`, which must then not be forwarded (RFC 9112 §6.3).
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    hops::strip_hop_by_hop(headers);
    if let Some(protocol) = protocol {
        headers.insert(UPGRADE, protocol);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}
