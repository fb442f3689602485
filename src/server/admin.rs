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

use super::ServerState;
use super::tcp::LazyStream;
use crate::admin;

pub const MAX_CONNECTIONS: usize = 64;
/// The time allowed for the head of a request, which also limits an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// The read buffer's size also limits the head of a request.
const BUFFER: usize = 32 << 10;
/// A connection takes requests for this long, and has as long again for its last response, even if nobody reads that.
const LIFETIME: Duration = Duration::from_secs(60);

pub async fn serve(stream: LazyStream, state: Arc<ServerState>, mut stopping: watch::Receiver<()>) {
    let Ok(stream) = stream.into_stream() else { return };
    let state = &*state;
    let service =
        service_fn(move |request| async move { Ok::<_, Infallible>(admin::handle(state.for_admin(), request).await) });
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
    connection.as_mut().graceful_shutdown();
    let _ = timeout(LIFETIME, connection).await;
}
