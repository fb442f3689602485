//! One client's connection, from its first request to its last.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::CONTENT_LENGTH;
use http::{Request, Response, Version};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::meter::{Billed, Meter, Metered};
use super::socket::{Exchange, Socket};
use crate::body::Body;
use crate::proxy::{Peer, Proxy};

/// Also the limit on the head of a request.
const BUFFER: usize = 64 << 10;

/// Serves until the client is done, or `stopping` closes and the current answer is out.
pub async fn serve(
    stream: TcpStream,
    peer: IpAddr,
    proxy: Arc<Proxy>,
    reader_timeout: Duration,
    mut stopping: watch::Receiver<()>,
) {
    // This fails only on a connection that is already dead.
    let _ = stream.set_nodelay(true);
    let exchange = Arc::new(Exchange::default());
    let meter = Meter::new(proxy);
    let stream = Socket::new(stream, exchange.clone(), reader_timeout);
    let socket = TokioIo::new(Metered { stream, meter: Arc::clone(&meter) });
    let (meter, exchange) = (&meter, &*exchange);
    let service = service_fn(move |request: Request<Incoming>| async move {
        let version = request.version();
        exchange.has_upload.store(!request.body().is_end_stream(), Relaxed);
        exchange.open_ended.store(false, Relaxed);
        let (mut response, receipt) = meter.proxy.handle(request, Peer { address: peer, secure: false }).await;
        note_framing(&mut response, version, exchange);
        Ok::<_, Infallible>(response.map(|body| Billed::new(body, receipt, meter)))
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(reader_timeout)
            .half_close(true)
            .max_buf_size(BUFFER)
            .serve_connection(socket, service)
            .with_upgrades()
    );
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        _ = stopping.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!(?error, "a connection ended early");
    }
}

fn note_framing(response: &mut Response<Body>, client: Version, exchange: &Exchange) {
    if response.body().size_hint().exact().is_some() || response.headers().contains_key(CONTENT_LENGTH) {
        return;
    }
    exchange.open_ended.store(true, Relaxed);
    if client == Version::HTTP_10 {
        // Otherwise hyper promises keep-alive on a connection that it has to close.
        *response.version_mut() = Version::HTTP_10;
        exchange.ends_by_close.store(true, Relaxed);
    }
}
