//! A site on loopback, with no validators and no compression.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Status, media type and body.
pub type Page = (StatusCode, &'static str, Bytes);

/// It listens until it is dropped.
pub struct Origin {
    pub address: SocketAddr,
    accepting: JoinHandle<()>,
}

impl Origin {
    pub async fn start(page_at: impl Fn(&str) -> Page + Send + Sync + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, page_at) = (listener.local_addr()?, Arc::new(page_at));
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let page_at = Arc::clone(&page_at);
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(respond(page_at(request.uri().path()))))
                });
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Ok(Self { address, accepting })
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

fn respond((status, media, body): Page) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    response
}
