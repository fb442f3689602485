//! One request on a connection of its own.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::pin::Pin;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use super::{HOST, Item, items, with_timeout};

/// A request being built. `.await` sends it and gives the [`Answer`].
#[must_use]
pub struct RequestBuilder {
    address: SocketAddr,
    request: Request<Full<Bytes>>,
}

impl RequestBuilder {
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        let request = Request::builder().method(method).uri(target).body(Full::default()).unwrap();
        Self { address, request }
    }

    /// Adds a header, beside any others of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request.headers_mut().append(HeaderName::try_from(name).unwrap(), HeaderValue::try_from(value).unwrap());
        self
    }

    /// Names a version by its tag.
    pub fn having(self, tag: &str) -> Self {
        self.header("if-none-match", tag)
    }

    /// Names a version by its date.
    pub fn since(self, date: &str) -> Self {
        self.header("if-modified-since", date)
    }

    /// Asks for a delta.
    pub fn a_im(self) -> Self {
        self.header("a-im", "feed")
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.request.body_mut() = Full::new(body.into());
        self
    }

    pub fn http_1_0(mut self) -> Self {
        *self.request.version_mut() = Version::HTTP_10;
        self
    }

    /// Sends it in the background, for a test that acts while it waits.
    pub fn spawn(self) -> JoinHandle<Answer> {
        tokio::spawn(self.into_future())
    }

    /// Returns with the head, for a body that streams or a connection that upgrades.
    pub async fn stream(mut self) -> Response<Incoming> {
        self.request.headers_mut().entry("host").or_insert(HeaderValue::from_static(HOST));
        let stream = TcpStream::connect(self.address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection.with_upgrades());
        with_timeout("an answer", sender.send_request(self.request)).await.unwrap()
    }
}

impl IntoFuture for RequestBuilder {
    type Output = Answer;
    type IntoFuture = Pin<Box<dyn Future<Output = Answer> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (head, body) = self.stream().await.into_parts();
            let wire = with_timeout("a body", body.collect()).await.unwrap().to_bytes();
            let status = head.status.as_u16();
            let body = match head.headers.get("content-encoding") {
                Some(coding) if status != 206 && !wire.is_empty() => decode(coding.to_str().unwrap(), &wire),
                _ => wire.clone(),
            };
            Answer { status, headers: head.headers, body, wire }
        })
    }
}

/// A complete response.
#[derive(Clone, Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// The body, with its content coding undone.
    pub body: Bytes,
    /// The body as it was sent.
    pub wire: Bytes,
}

impl Answer {
    /// The first header of that name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The members of a comma-separated header, over all its lines, in lower case.
    pub fn list(&self, name: &str) -> Vec<String> {
        let lines = self.headers.get_all(name).into_iter().map(|line| line.to_str().unwrap());
        lines.flat_map(|line| line.split(',')).map(|member| member.trim().to_lowercase()).collect()
    }

    #[track_caller]
    pub fn tag(&self) -> &str {
        self.header("etag").expect("no ETag")
    }

    #[track_caller]
    pub fn date(&self) -> &str {
        self.header("last-modified").expect("no Last-Modified")
    }

    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.header("content-type"), Some("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn items(&self) -> Vec<Item> {
        items(&self.body).unwrap_or_else(|why| panic!("{why}: {self:?}"))
    }

    /// Requires a 226, and gives the numbers of its [`Blog`](super::Blog) posts in their order.
    #[track_caller]
    pub fn delta(&self) -> Vec<u32> {
        assert_eq!(self.status, 226, "not a delta: {self:?}");
        self.posts()
    }

    /// Requires a 200, and gives the numbers of its posts in their order.
    #[track_caller]
    pub fn full(&self) -> Vec<u32> {
        assert_eq!(self.status, 200, "not a full feed: {self:?}");
        self.posts()
    }

    /// The numbers of its posts, whatever the status.
    #[track_caller]
    pub fn posts(&self) -> Vec<u32> {
        self.items().iter().map(Item::number).collect()
    }
}

fn decode(coding: &str, wire: &[u8]) -> Bytes {
    let mut decoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(flate2::read::GzDecoder::new(wire)),
        "br" => Box::new(brotli::Decompressor::new(wire, 4096)),
        "zstd" => Box::new(zstd::Decoder::new(wire).unwrap()),
        _ => Box::new(wire),
    };
    let mut body = Vec::new();
    decoder.read_to_end(&mut body).unwrap_or_else(|error| panic!("not {coding}: {error}"));
    body.into()
}

/// Compresses as an origin would: `gzip`, `br` or `zstd`.
pub fn encode(coding: &str, body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    match coding {
        "gzip" => flate2::write::GzEncoder::new(&mut wire, flate2::Compression::fast()).write_all(body),
        "br" => brotli::CompressorWriter::new(&mut wire, 4096, 1, 22).write_all(body),
        "zstd" => zstd::stream::copy_encode(body, &mut wire, 1),
        _ => panic!("no such coding: {coding}"),
    }
    .unwrap();
    wire
}
