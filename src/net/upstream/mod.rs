//! Outbound HTTP: a pool of connections to one origin, with a limit on every wait.

mod connect;
mod failure;
mod link;
mod watch;

use std::future::poll_fn;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::{self, connect::capture_connection};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::net::tls::trust::TlsError;
use crate::runtime::threads;
use connect::Connector;
pub use failure::Failure;
use link::Past;
use watch::{Download, Patience, Upload};

use crate::config;
use crate::core::http::hops;
use crate::core::http::media::MediaType;
use crate::net::body::Body;
use crate::runtime::clock::Clock;

const MAX_IDLE: usize = 128;
/// Below the five seconds of Apache and Node, so that it is rarely the origin that closes first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// Also the limit on the head of an answer.
const BUFFER: usize = 128 << 10;

type Pool = legacy::Client<Connector, Body>;

pub struct Client {
    /// One for each thread that serves connections, so that a request wakes no other. They are made when needed.
    pools: Box<[OnceLock<Box<Pool>>]>,

    connector: Connector,
    scheme: Scheme,
    authority: Authority,
    origin_host: Option<HeaderValue>,
    clock: Clock,
}

impl Client {
    pub fn new(upstream: &config::Upstream, clock: Clock) -> Result<Self, TlsError> {
        let connector = Connector::new(upstream, clock.clone())?;
        Ok(Self {
            pools: (0..=threads::cores()).map(|_| OnceLock::new()).collect(),

            connector,
            scheme: upstream.scheme.clone(),
            authority: upstream.authority.clone(),
            origin_host: upstream.origin_host.clone(),
            clock,
        })
    }

    /// Takes a request with a path and forwarded headers. The answer has no hop-by-hop headers, but for those of a 101.
    pub async fn send(&self, request: Request<Body>, settings: &config::Settings) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        self.address(&mut head, &body)?;
        let (uri, asks_upgrade) = (head.uri.clone(), head.headers.contains_key(UPGRADE));

        let (body, progress) = if body.is_end_stream() {
            (body, None)
        } else {
            let upload = Upload::new(body, self.authority.clone(), self.clock.clone(), settings.origin_timeout);
            let progress = upload.progress();
            (Body::stream(upload), Some(progress))
        };
        let mut request = Request::from_parts(head, body);
        let captured = self.connector.has_spare().then(|| capture_connection(&mut request));
        let mut patience = Patience::new(self.authority.clone(), self.clock.clone(), settings.origin_timeout, progress);
        let answered = tokio::select! {
            biased;
            // First, so that the wait has begun before the origin can see the request.
            failure = poll_fn(|cx| patience.poll_expired(cx)) => Err(failure),
            answered = self.exchange(request) => answered.map_err(|error| Failure::of(&self.authority, &error)),
        };
        if let (Err(silent @ Failure::Silent { .. }), Some(captured)) = (&answered, captured)
            && let Some(past) = captured.connection_metadata().as_ref().and_then(Past::of)
        {
            self.connector.shun(past.address, silent);
        }
        let mut response = answered.map_err(|failure| patience.upload_failure().unwrap_or(failure))?;

        if response.status() == StatusCode::SWITCHING_PROTOCOLS && !asks_upgrade {
            let cause = "it switched protocols unasked".to_owned();
            return Err(Failure::BadAnswer { origin: self.authority.clone(), cause });
        }
        leave_connection(&mut response);
        let is_stream = MediaType::of(response.headers()).is_event_stream();
        let patience = patience.renewed(if is_stream { settings.stream_timeout } else { settings.origin_timeout });
        Ok(response.map(|body| Body::stream(Download { body, patience, uri })))
    }

    fn new_pool(&self, max_idle: usize) -> Pool {
        legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(max_idle)
            .http1_max_buf_size(BUFFER)
            .build(self.connector.clone())
    }

    fn address(&self, head: &mut Parts, body: &Body) -> Result<(), Failure> {
        head.uri = Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone())
            .path_and_query(head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/")))
            .build()
            .map_err(|error| Failure::BadRequest { origin: self.authority.clone(), cause: error.to_string() })?;
        head.version = Version::HTTP_11;
        head.extensions.clear();
        if let Some(host) = &self.origin_host {
            head.headers.insert(HOST, host.clone());
        }
        // The client gets its 100 from us, when its body is first read.
        head.headers.remove(EXPECT);
        match body.size_hint().exact() {
            // Said outright, since hyper would drop such a body from a GET.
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

    async fn exchange(&self, request: Request<Body>) -> Result<Response<Incoming>, legacy::Error> {
        let (head, body) = request.into_parts();
        let repeatable = matches!(head.method, Method::GET | Method::HEAD) && body.is_end_stream();
        let spare = repeatable.then(|| head.clone());
        let pool = self.pools[threads::number() % self.pools.len()].get_or_init(|| Box::new(self.new_pool(MAX_IDLE)));
        let answered = pool.request(Request::from_parts(head, body)).await;
        let may_succeed_anew = answered.as_ref().is_err_and(|error| self.weigh(error));
        match spare.filter(|_| may_succeed_anew) {
            // Where one idle connection was dead, its neighbours are too.
            Some(head) => self.new_pool(0).request(Request::from_parts(head, Body::empty())).await,
            None => answered,
        }
    }

    /// Whether a second attempt may succeed. An origin may close an idle connection just as we reuse it
    /// (RFC 9112 §9.3.1). One that closes a new connection is shunned, and only another address can do better.
    fn weigh(&self, error: &legacy::Error) -> bool {
        let closed = failure::causes(error).any(|cause| {
            cause.is::<io::Error>()
                || cause.downcast_ref::<hyper::Error>().is_some_and(|e| e.is_incomplete_message() || e.is_canceled())
        });
        let Some(past) = error.connect_info().and_then(Past::of).filter(|_| closed) else { return false };
        if !past.has_answered() {
            self.connector.shun(past.address, &failure::explain(error));
        }
        past.has_answered() || self.connector.has_spare()
    }
}

/// Takes out of an answer what was only true of the connection that it came on.
fn leave_connection(response: &mut Response<Incoming>) {
    Past::note(response.extensions_mut());
    *response.version_mut() = Version::HTTP_11;
    let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    let protocol = headers.get(UPGRADE).filter(|_| switches).cloned();
    // RFC 9112 §6.3: the length was not what framed this body.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    hops::strip_hop_by_hop(headers);
    if let Some(protocol) = protocol {
        headers.insert(UPGRADE, protocol);
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
}
