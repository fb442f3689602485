//! A loopback origin that does as it is told, and records what it is asked.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::with_timeout;

type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;
type Handler = Arc<dyn Fn(Request<Incoming>) -> Pin<Box<dyn Future<Output = Reply> + Send>> + Send + Sync>;

/// How a [`Page`] treats conditional requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validators {
    /// It has none, and always answers in full.
    None,
    /// The ETag is a hash of the body; a request that names it gets a 304.
    Honest,
    /// The ETag and date never move; every conditional request gets a 304.
    Frozen,
}

/// A fixed answer. A [`Blog`](super::Blog) or a string converts into one.
#[derive(Clone, Debug)]
pub struct Page {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    validators: Validators,
}

impl Page {
    /// A 200 with no validators.
    pub fn new(media_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::status(200) }.header("content-type", media_type)
    }

    /// A response with no headers and no body.
    pub fn status(status: u16) -> Self {
        let status = StatusCode::from_u16(status).unwrap();
        Self { status, headers: HeaderMap::new(), body: Bytes::new(), validators: Validators::None }
    }

    /// Adds a header, beside any others of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(HeaderName::try_from(name).unwrap(), HeaderValue::try_from(value).unwrap());
        self
    }

    pub fn validators(self, validators: Validators) -> Self {
        Self { validators, ..self }
    }

    /// Gives the response to a request with these headers.
    pub fn answer(&self, request: &HeaderMap) -> Response<Full<Bytes>> {
        let (page, unchanged) = match self.validators {
            Validators::None => (self.clone(), false),
            Validators::Honest => {
                let tag = format!("\"origin-{}\"", &blake3::hash(&self.body).to_hex()[..12]);
                (self.clone().header("etag", &tag), request.get("if-none-match").is_some_and(|sent| sent == &tag))
            }
            Validators::Frozen => (
                self.clone().header("etag", "\"frozen\"").header("last-modified", "Tue, 01 Jan 1980 00:00:00 GMT"),
                is_conditional(request),
            ),
        };
        let (status, body) =
            if unchanged { (StatusCode::NOT_MODIFIED, Bytes::new()) } else { (page.status, page.body) };
        let mut response = Response::new(Full::new(body));
        (*response.status_mut(), *response.headers_mut()) = (status, page.headers);
        response
    }
}

impl From<String> for Page {
    fn from(xml: String) -> Self {
        Self::new("application/xml", xml)
    }
}

impl From<&str> for Page {
    fn from(xml: &str) -> Self {
        xml.to_owned().into()
    }
}

fn is_conditional(headers: &HeaderMap) -> bool {
    headers.contains_key("if-none-match") || headers.contains_key("if-modified-since")
}

/// The head of a request that reached the origin.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    pub method: String,
    /// Path and query.
    pub target: String,
    pub headers: HeaderMap,
}

impl ReceivedRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_conditional(&self) -> bool {
        is_conditional(&self.headers)
    }
}

#[derive(Default)]
struct Script {
    routes: Mutex<HashMap<String, Handler>>,
    seen: watch::Sender<Vec<ReceivedRequest>>,
    hanging: watch::Sender<bool>,
}

impl Script {
    async fn reply(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Reply> {
        // The handler is chosen on arrival, so that a request which hangs is answered with what the origin had then.
        let handler = self.routes.lock().get(request.uri().path()).cloned();
        let (method, target) = (request.method().to_string(), request.uri().to_string());
        self.seen.send_modify(|seen| seen.push(ReceivedRequest { method, target, headers: request.headers().clone() }));
        self.hanging.subscribe().wait_for(|hanging| !hanging).await.unwrap();
        Ok(match handler {
            Some(handler) => handler(request).await,
            None => boxed(Page::status(404).answer(request.headers())),
        })
    }
}

fn boxed<B>(response: Response<B>) -> Reply
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}

pub struct Origin {
    address: SocketAddr,
    script: Arc<Script>,
    socket: Arc<TcpListener>,
    listener: JoinHandle<()>,
}

impl Origin {
    pub async fn start() -> Self {
        let socket = Arc::new(TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (address, script) = (socket.local_addr().unwrap(), Arc::<Script>::default());
        Self { address, script: script.clone(), socket: socket.clone(), listener: tokio::spawn(listen(socket, script)) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Answers `path`, whatever the query or method, with `page`.
    pub fn serve(&self, path: &str, page: impl Into<Page>) {
        let page = page.into();
        self.choose(path, move |_| page.clone());
    }

    /// Answers `path` with a page chosen by the request.
    pub fn choose(&self, path: &str, choose: impl Fn(&Request<Incoming>) -> Page + Send + Sync + 'static) {
        self.handle(path, move |request| std::future::ready(choose(&request).answer(request.headers())));
    }

    /// Answers `path` with any handler and any body. Upgrades work; an error from the body cuts the connection.
    pub fn handle<F, B>(&self, path: &str, handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Response<B>> + Send + 'static,
        B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |request| {
            let response = handler(request);
            Box::pin(async move { boxed(response.await) })
        });
        self.script.routes.lock().insert(path.to_owned(), handler);
    }

    /// From now on requests are recorded, but not answered until [`Origin::release`].
    pub fn hang(&self) {
        self.script.hanging.send_replace(true);
    }

    pub fn release(&self) {
        self.script.hanging.send_replace(false);
    }

    /// The requests since the last call, oldest first.
    pub fn take_requests(&self) -> Vec<ReceivedRequest> {
        self.script.seen.send_replace(Vec::new())
    }

    /// Returns once `count` requests have come since [`Origin::take_requests`].
    pub async fn received(&self, count: usize) {
        let mut seen = self.script.seen.subscribe();
        with_timeout("a request at the origin", seen.wait_for(|seen| seen.len() >= count)).await.unwrap();
    }

    /// Closes every connection, and each new one at once. The port stays ours, or another test might be given it.
    pub async fn die(&mut self) {
        self.listener.abort();
        let _ = (&mut self.listener).await;
        let socket = self.socket.clone();
        self.listener = tokio::spawn(async move { while socket.accept().await.is_ok() {} });
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn listen(socket: Arc<TcpListener>, script: Arc<Script>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = socket.accept().await {
        stream.set_nodelay(true).unwrap();
        let script = script.clone();
        let service = service_fn(move |request| script.clone().reply(request));
        // hyper's `Date` would be the real one, far from the manual clock's.
        let connection = http1::Builder::new().auto_date_header(false).serve_connection(TokioIo::new(stream), service);
        connections.spawn(connection.with_upgrades());
    }
}
