//! The requests of the simulated readers of the bench and the demo, with every byte on the socket counted.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;

use super::kind::{ReaderKind, Strategy};
use crate::core::codec::Received;
use crate::core::time::MINUTE;
use crate::net::body::{Body, BoxError};
use crate::net::client::{Client, Options, Traffic, explain};

/// The largest feed that the proxy can be configured to take.
const MAX_FEED_SIZE: usize = 1 << 30;

pub struct CountedResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The bytes of the request.
    pub sent: usize,
    /// The bytes of the response, head included.
    pub received: usize,
}

impl CountedResponse {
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
        Ok(Received::of(&self.headers).ok_or("an unknown content coding")?.decode(&self.body, MAX_FEED_SIZE)?.into())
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
}

/// The request that a reader sends next.
pub struct SimulatedReader {
    path: &'static str,
    headers: BTreeMap<&'static str, String>,
    /// The validator that the reader keeps from a response, and the precondition in which it sends that back.
    validator: Option<(&'static str, &'static str)>,
}

impl SimulatedReader {
    pub fn new(kind: &ReaderKind, host: &str, path: &'static str) -> Self {
        let validator = match kind.strategy {
            Strategy::Always => None,
            Strategy::Date => Some(("last-modified", "if-modified-since")),
            _ => Some(("etag", "if-none-match")),
        };
        let headers = [("host", Some(host)), ("accept-encoding", kind.accept_encoding), ("a-im", kind.a_im)];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value?.to_owned()))).collect();
        Self { path, headers, validator }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Option<String>>) -> Self {
        self.set(name, value.into());
        self
    }

    pub fn set(&mut self, name: &'static str, value: Option<String>) {
        self.headers.remove(name);
        self.headers.extend(value.map(|value| (name, value)));
    }

    /// Takes the response's validator. If it has none, the next request is unconditional.
    pub fn replace_validator(&mut self, response: &CountedResponse) {
        if let Some((validator, precondition)) = self.validator {
            self.set(precondition, response.header(validator).map(str::to_owned));
        }
    }

    /// Takes the response's validator. If it has none, the old one stays.
    pub fn update_validator(&mut self, response: &CountedResponse) {
        if self.validator.is_some_and(|(validator, _)| response.header(validator).is_some()) {
            self.replace_validator(response);
        }
    }

    pub async fn poll(&self, client: &mut CountingClient) -> Result<CountedResponse, BoxError> {
        let CountingClient { server, client, traffic } = client;
        let request = Request::get(format!("http://{server}{}", self.path));
        let request = self.headers.iter().fold(request, |request, (&name, value)| request.header(name, value));
        let exchange = async {
            let response = client.request(request.body(Body::empty())?).await;
            let (head, body) = response.map_err(|error| explain(&error))?.into_parts();
            Ok::<_, BoxError>((head, body.collect().await?.to_bytes()))
        };
        let (head, body) = tokio::time::timeout(5 * MINUTE, exchange).await??;
        let [sent, received] = [&traffic.sent, &traffic.received].map(|count| count.swap(0, Ordering::Relaxed));
        Ok(CountedResponse { status: head.status, headers: head.headers, body, sent, received })
    }
}
