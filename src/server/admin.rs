//! One connection to the admin port.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::ServerState;
use super::connection::GRACE;
use super::tcp::LazyStream;
use crate::admin;

pub const MAX_CONNECTIONS: usize = 64;
/// The time allowed for the head of a request, which also limits an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The read buffer's size also limits the head of a request.
const BUFFER: usize = 32 << 10;
/// A connection takes requests for this long, and has as long again for its last response, even if nobody reads that.
const LIFETIME: Duration = Duration::from_secs(60);

pub async fn serve(stream: LazyStream, state: Arc<ServerState>, mut stopping: watch::Receiver<Option<Duration>>) {
    let Ok(stream) = stream.into_stream() else { return };
    let state = &*state;
    let is_last = &AtomicBool::new(false);
    let service = service_fn(move |request| async move {
        let mut response = admin::handle(state.for_admin(), request).await;
        if is_last.load(Relaxed) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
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
        () = sleep(LIFETIME) => {}
    }
    is_last.store(true, Relaxed);
    // A request may be on its way.
    if state.is_restarting() && timeout(GRACE, &mut connection).await.is_ok() {
        return;
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(LIFETIME, connection).await;
}
