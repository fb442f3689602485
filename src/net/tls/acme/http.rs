//! Requests to the authority.
//!
//! instant-acme shows neither a response's status, nor its `Retry-After`, nor its links. So it gets an HTTP client that
//! turns an error response into a [`Failure`], and notes the rest.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use instant_acme::{Account, BodyWrapper, BytesResponse, Error, HttpClient};
use parking_lot::Mutex;
use rustls::ClientConfig;
use url::Url;

use super::failure::{Failure, Kind};
use crate::core::http::{caching, link, text};
use crate::net::body::{Body, BoxError};
use crate::net::client::{Client, Options, explain};
use crate::runtime::clock::Clock;

/// It names the program and its ACME library (RFC 8555 §6.1).
const AGENT: &str = concat!("deltafeed/", env!("CARGO_PKG_VERSION"), " instant-acme");
const CHAIN_TYPE: &str = "application/pem-certificate-chain";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE: usize = 1 << 20;
const MAX_ALTERNATES: usize = 8;

#[derive(Clone)]
pub struct Http {
    client: Arc<Client>,
    pub clock: Clock,
}

impl Http {
    pub fn new(trust: Arc<ClientConfig>, clock: Clock) -> Self {
        // ACME runs only over HTTPS (RFC 8555 §6.1).
        let options = Options { tls: Some(trust), https_only: true, ..Options::default() };
        Self { client: Client::new(options).into(), clock }
    }

    /// An error status is a failure.
    pub async fn get(&self, url: &str) -> Result<Response<Bytes>, Failure> {
        let request = Request::get(url).body(Body::empty());
        let response = self.send(request.map_err(|error| Failure::new(Kind::Rejected, error))?).await?;
        Failure::of_response(&response, self.clock.now()).map_or(Ok(response), Err)
    }

    async fn send(&self, mut request: Request<Body>) -> Result<Response<Bytes>, Failure> {
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(AGENT));
        let server = request.uri().host().unwrap_or_default().to_owned();
        let exchange = async {
            let (head, body) = self.client.request(request).await?.into_parts();
            let body = Limited::new(body, MAX_RESPONSE).collect().await?.to_bytes();
            Ok::<_, BoxError>(Response::from_parts(head, body))
        };
        let cause = match self.clock.within(REQUEST_TIMEOUT, exchange).await {
            Some(Ok(response)) => return Ok(response),
            Some(Err(error)) => explain(&*error),
            None => format!("no answer within {REQUEST_TIMEOUT:?}"),
        };
        Err(Failure::new(Kind::Outage, format!("cannot reach the authority at {server}: {cause}")))
    }
}

/// A certificate chain in PEM, and the URLs of its alternates (RFC 8555 §7.4.2).
struct Download {
    pem: String,
    alternates: Vec<Url>,
}

#[derive(Default)]
struct Notes {
    retry_after: Option<Duration>,
    download: Option<Download>,
}

/// The HTTP client of one order.
#[derive(Clone)]
pub struct Recorder {
    http: Http,
    notes: Arc<Mutex<Notes>>,
}

impl Recorder {
    pub fn new(http: Http) -> Self {
        Self { http, notes: Arc::default() }
    }

    /// Takes the `Retry-After` of the last response.
    pub fn take_retry_after(&self) -> Option<Duration> {
        self.notes.lock().retry_after.take()
    }

    /// Fetches the alternates of the chain that was just downloaded. One that cannot be had is logged and left out.
    pub async fn alternates(&self, account: &Account) -> Vec<String> {
        let urls = self.notes.lock().download.take().map(|download| download.alternates).unwrap_or_default();
        let mut chains = Vec::new();
        for url in urls.into_iter().take(MAX_ALTERNATES) {
            // This is the library's only signed POST-as-GET of any URL. It then fails to read the chain as an order.
            let cause = account.order(url.to_string()).await.err().map(|error| explain(&error));
            match self.notes.lock().download.take() {
                Some(download) => chains.push(download.pem),
                None => tracing::warn!(?cause, "cannot get the alternate chain {url}"),
            }
        }
        chains
    }

    async fn exchange(self, request: Request<BodyWrapper<Bytes>>) -> Result<BytesResponse, BoxError> {
        let url = Url::parse(&request.uri().to_string())?;
        let mut response = self.http.send(request.map(Body::stream)).await?;
        let now = self.http.clock.now();
        self.notes.lock().retry_after = caching::retry_after(response.headers(), now);
        // After `badNonce` the library sends the request again (RFC 8555 §6.5).
        if let Some(failure) = Failure::of_response(&response, now).filter(|failure| !failure.is("badNonce")) {
            return Err(failure.into());
        }
        // The library panics at a number of seconds that the system's time cannot hold.
        response.headers_mut().remove(RETRY_AFTER);
        let headers = response.headers();
        if text(headers, &CONTENT_TYPE).is_some_and(|it| it.to_ascii_lowercase().starts_with(CHAIN_TYPE)) {
            let links = link::all(headers).filter(|(_, relation)| relation.eq_ignore_ascii_case("alternate"));
            let alternates = links.filter_map(|(target, _)| url.join(target).ok()).collect();
            let pem = String::from_utf8_lossy(response.body()).into_owned();
            self.notes.lock().download = Some(Download { pem, alternates });
        }
        Ok(response.map(Full::new).into())
    }
}

impl HttpClient for Recorder {
    fn request(&self, request: Request<BodyWrapper<Bytes>>) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let exchange = self.clone().exchange(request);
        Box::pin(async { exchange.await.map_err(Error::Other) })
    }
}
