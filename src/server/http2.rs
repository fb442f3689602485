//! An HTTP/2 connection.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::{ConnParams, GRACE};
use super::streams::{StreamCounters, StreamGuard, Timeout, Watchdog};
use super::{ServerState, log_panic};
use crate::core::http::hops;
use crate::net::body::Body;

/// RFC 9113 §6.5.2 recommends no fewer.
const MAX_STREAMS: u32 = 100;
/// A client may reset this many streams before we have accepted them.
const MAX_PENDING_RESETS: usize = 32;
const SEND_BUFFER: usize = 64 << 10;
const UPLOAD_WINDOW: u32 = 512 << 10;
/// An idle client has this long to take note of our GOAWAY (RFC 9113 §6.8).
const GOAWAY_WAIT: Duration = Duration::from_millis(250);

pub async fn serve<S>(stream: S, params: ConnParams, state: &Arc<ServerState>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let counters = Arc::new(StreamCounters::default());
    let service = service_fn(|mut request: Request<Incoming>| {
        let (state, stream) = (Arc::clone(state), StreamGuard::open(&counters, &state.app));
        async move {
            hops::join_cookies(request.headers_mut());
            let is_head = request.method() == Method::HEAD;
            let (mut response, record) = state.handle(request, params.peer).await;
            if is_head {
                drop_body(&mut response);
            }
            Ok::<_, Infallible>(stream.answer(response, record))
        }
    });
    let mut connection = http2::Builder::new(StreamExecutor)
        .timer(TokioTimer::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_PENDING_RESETS)
        .max_header_list_size(u32::try_from(params.header_size).unwrap_or(u32::MAX))
        .max_send_buf_size(SEND_BUFFER)
        .initial_stream_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(2 * UPLOAD_WINDOW)
        .serve_connection(TokioIo::new(stream), service);
    let mut watchdog = Watchdog::new(&counters, params.timeout, params.send_timeout);
    let mut is_closing = false;
    loop {
        let idle_limit = tokio::select! {
            biased;
            ended = &mut connection => {
                return ended.unwrap_or_else(|error| tracing::debug!(?error, "a connection ended early"));
            }
            timeout = poll_fn(|cx| watchdog.poll(cx)) => match timeout {
                Timeout::Slow => return tracing::debug!("a client reads too slowly"),
                Timeout::Idle if is_closing => return,
                Timeout::Idle => GRACE,
            },
            () = state.limiter.close_requested(), if !is_closing => {
                if counters.is_between_requests() {
                    GOAWAY_WAIT
                } else {
                    state.limiter.evict_another();
                    GRACE
                }
            }
        };
        is_closing = true;
        watchdog.allow_idle(idle_limit);
        Pin::new(&mut connection).graceful_shutdown();
    }
}

#[derive(Clone)]
struct StreamExecutor;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        tokio::spawn(log_panic("an HTTP/2 stream", stream));
    }
}

/// A response to HEAD has no content (RFC 9110 §9.3.2). hyper sees to that only for HTTP/1.
fn drop_body(response: &mut Response<Body>) {
    if let Some(length @ 1..) = std::mem::take(response.body_mut()).size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
}
