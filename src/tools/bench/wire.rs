//! Requests to a server on loopback, with every byte on the socket counted.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;

use crate::core::codec::Received;
use crate::core::time::MINUTE;
use crate::net::body::{Body, BoxError};
use crate::net::client::{Client, Options, Traffic, explain};

/// The most that the proxy can be told to take as a feed.
const LARGEST: usize = 1 << 30;

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The request's bytes on the socket.
    pub sent: usize,
    /// The answer's, head included.
    pub received: usize,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn coding(&self) -> Option<&str> {
        self.header("content-encoding").filter(|_| !self.body.is_empty())
    }

    pub fn decoded(&self) -> Result<Bytes, BoxError> {
        if self.coding().is_none() {
            return Ok(self.body.clone());
        }
        Ok(Received::of(&self.headers).ok_or("an unknown content coding")?.decode(&self.body, LARGEST)?.into())
    }
}

/// A client for one server, which sends one request at a time.
pub struct CountingClient {
    server: SocketAddr,
    client: Client,
    traffic: Arc<Traffic>,
}

impl CountingClient {
    pub fn new(server: SocketAddr) -> Self {
        let traffic = Arc::<Traffic>::default();
        Self {
            server,
            client: Client::new(Options { traffic: Some(Arc::clone(&traffic)), ..Options::default() }),
            traffic,
        }
    }

    pub async fn get(&mut self, host: &str, path: &str, headers: &[(&str, &str)]) -> Result<Answer, BoxError> {
        let request = Request::get(format!("http://{}{path}", self.server)).header("host", host);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let exchange = async {
            let response = self.client.request(request.body(Body::empty())?).await;
            let (head, body) = response.map_err(|error| explain(&error))?.into_parts();
            Ok::<_, BoxError>((head, body.collect().await?.to_bytes()))
        };
        let (head, body) = tokio::time::timeout(5 * MINUTE, exchange).await??;
        let [sent, received] =
            [&self.traffic.sent, &self.traffic.received].map(|count| count.swap(0, Ordering::Relaxed));
        Ok(Answer { status: head.status, headers: head.headers, body, sent, received })
    }
}
