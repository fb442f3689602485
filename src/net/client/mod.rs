//! The HTTP/1.1 client that every outbound request goes through. Its users differ only in their `Options`.

mod connector;
mod failover;
mod resolve;
mod socket;

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use http::{Request, Uri};
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use tower_service::Service;

use super::body::Body;
use connector::Connector;
pub use failover::Failover;
pub use resolve::{Destination, Resolve, ResolveEntry};
pub use socket::{ConnectionInfo, Traffic};

/// A site that sets many cookies or preloads many files passes hyper's default of 100.
const MAX_HEADERS: usize = 1000;

/// Narrows down the addresses that a name resolved to, or refuses the name.
pub type AddressFilter = fn(Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>>;

/// How a client opens its connections. The default is plain TCP to the host in the URL, with no time limit.
#[derive(Default)]
pub struct Options {
    /// Without this, an `https` URL is refused.
    pub tls: Option<Arc<ClientConfig>>,
    pub https_only: bool,
    /// The addresses to connect to in place of the URL's host, which then only names the certificate.
    pub failover: Option<Arc<Failover>>,
    /// The addresses that pass are the very ones connected to, so DNS rebinding cannot get around it.
    pub address_filter: Option<AddressFilter>,
    /// The addresses that the user gave for some hosts. They skip DNS and `address_filter`.
    pub resolve: Option<Arc<Resolve>>,
    pub tcp_connect_timeout: Option<Duration>,
    pub traffic: Option<Arc<Traffic>>,
    /// Each socket counts against the origins' share of the limit on open files.
    pub needs_file_permit: bool,
    /// Each response's `ConnectionInfo` tells of the server's certificates.
    pub notes_chain: bool,
}

/// What a client may hold on to between requests.
pub struct PoolLimits {
    pub max_idle: usize,
    pub idle_timeout: Duration,
    /// The size of a connection's buffer, which also limits the head of a response.
    pub buffer: usize,
}

/// A pool of keep-alive connections.
pub struct Client(legacy::Client<Connector, Body>);

impl Client {
    /// Makes a client with hyper's default limits on its pool.
    pub fn new(options: Options) -> Self {
        Self(builder().build(Connector(Arc::new(options))))
    }

    pub fn with_limits(options: Arc<Options>, limits: PoolLimits) -> Self {
        let mut builder = builder();
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(limits.idle_timeout);
        builder.pool_max_idle_per_host(limits.max_idle).http1_max_buf_size(limits.buffer);
        Self(builder.build(Connector(options)))
    }

    /// Sends a request, whose URI must be absolute.
    pub fn request(&self, request: Request<Body>) -> ResponseFuture {
        self.0.request(request)
    }
}

/// Opens a connection as a request to `uri` would, and closes it again.
pub async fn can_connect(options: Arc<Options>, uri: Uri) -> bool {
    Connector(options).call(uri).await.is_ok()
}

/// Takes the response heads that browsers take. hyper repairs them, as a proxy must (RFC 9112 §5.1 and §5.2), and
/// drops a line that is no header at all.
fn builder() -> legacy::Builder {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder
        .http1_max_headers(MAX_HEADERS)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_ignore_invalid_headers_in_responses(true);
    builder
}

/// Lists an error and its sources, the outermost first.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// Joins the whole chain of causes, since hyper's own messages leave out the one that matters.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
