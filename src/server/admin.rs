//! One connection to the admin port.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::wire::Wire;
use crate::admin;
use crate::proxy::Proxy;

pub const MOST_CONNECTIONS: usize = 64;
/// For the head of a request, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Also the limit on the head of a request.
const BUFFER: usize = 32 << 10;
/// A connection takes requests for this long, and then has as long again to take its last answer.
/// So a client that stops reading cannot keep its place.
const TURN: Duration = Duration::from_secs(60);

pub async fn serve(wire: Wire, proxy: Arc<Proxy>, mut stopping: watch::Receiver<()>) {
    let Ok(stream) = wire.into_stream() else { return };
    let proxy = &*proxy;
    let service = service_fn(move |request| async move { Ok::<_, Infallible>(admin::handle(proxy, request).await) });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .half_close(true)
            .max_buf_size(BUFFER)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = stopping.changed() => {}
        () = sleep(TURN) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(TURN, connection).await;
}
