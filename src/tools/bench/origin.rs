//! A site on loopback, with no validators and no compression.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// The status, media type and body of a response.
pub type CannedResponse = (StatusCode, &'static str, Bytes);

/// An HTTP server, which listens until it is dropped.
pub struct Origin {
    pub address: SocketAddr,
    _accepting: JoinSet<()>,
}

impl Origin {
    pub async fn start(respond: impl Fn(&str) -> CannedResponse + Send + Sync + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, respond) = (listener.local_addr()?, Arc::new(respond));
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let respond = Arc::clone(&respond);
                let service = service_fn(move |request| {
                    let (status, media, body) = respond(request.uri().path());
                    std::future::ready(
                        Response::builder().status(status).header(CONTENT_TYPE, media).body(Full::new(body)),
                    )
                });
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Ok(Self { address, _accepting: accepting })
    }
}
