//! The other chains that an authority offers for a certificate (RFC 8555 §7.4.2).
//!
//! instant-acme neither shows their links nor fetches them. So its HTTP client notes what passes through.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use instant_acme::{Account, BodyWrapper, BytesResponse, Error, HttpClient};
use parking_lot::Mutex;
use url::Url;

use crate::core::http::{link, text};
use crate::net::body::{Body, BoxError};
use crate::net::client::{Client, explain};

const CHAIN_TYPE: &str = "application/pem-certificate-chain";
const MAX_RESPONSE: usize = 1 << 20;
const MAX_ALTERNATES: usize = 8;

/// A certificate chain in PEM, and the URLs of its alternates.
struct Download {
    pem: String,
    alternates: Vec<Url>,
}

/// An HTTP client that keeps the last chain that it downloaded.
#[derive(Clone)]
pub struct ChainRecorder {
    client: Arc<Client>,
    last: Arc<Mutex<Option<Download>>>,
}

impl ChainRecorder {
    pub fn new(client: Client) -> Self {
        Self { client: client.into(), last: Arc::default() }
    }

    /// Fetches the alternates of the chain that was just downloaded. One that cannot be had is logged and left out.
    pub async fn alternates(&self, account: &Account) -> Vec<String> {
        let urls = self.last.lock().take().map(|download| download.alternates).unwrap_or_default();
        let mut chains = Vec::new();
        for url in urls.into_iter().take(MAX_ALTERNATES) {
            // This is the library's only signed POST-as-GET of any URL. It then fails to read the chain as an order.
            let cause = account.order(url.to_string()).await.err().map(|error| explain(&error));
            match self.last.lock().take() {
                Some(download) => chains.push(download.pem),
                None => tracing::warn!(?cause, "cannot get the alternate chain {url}"),
            }
        }
        chains
    }

    async fn exchange(self, request: Request<BodyWrapper<Bytes>>) -> Result<BytesResponse, BoxError> {
        let url = Url::parse(&request.uri().to_string())?;
        let (head, body) = self.client.request(request.map(Body::stream)).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE).collect().await?.to_bytes();
        let is_chain =
            text(&head.headers, &CONTENT_TYPE).is_some_and(|it| it.to_ascii_lowercase().starts_with(CHAIN_TYPE));
        if head.status.is_success() && is_chain {
            let links = link::all(&head.headers).filter(|(_, relation)| relation.eq_ignore_ascii_case("alternate"));
            let alternates = links.filter_map(|(target, _)| url.join(target).ok()).collect();
            *self.last.lock() = Some(Download { pem: String::from_utf8_lossy(&body).into_owned(), alternates });
        }
        Ok(Response::from_parts(head, Full::new(body)).into())
    }
}

impl HttpClient for ChainRecorder {
    fn request(&self, request: Request<BodyWrapper<Bytes>>) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let exchange = self.clone().exchange(request);
        Box::pin(async { exchange.await.map_err(Error::Other) })
    }
}
