//! An HTTP/2 connection. It uses `h2` directly, because hyper cannot send a 100 or a 103 there.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::{ConnParams, GRACE, with_timeout};
use super::socket::RequestState;
use super::streams::{StreamCounters, StreamGuard, Timeout, Watchdog};
use super::{ServerState, exchange, log_panic};

/// RFC 9113 §6.5.2 recommends no fewer.
const MAX_STREAMS: u32 = 100;
/// A client may reset this many streams before we have accepted them.
const MAX_PENDING_RESETS: usize = 32;
/// A client may make us reset this many streams, by its own errors.
const MAX_PROVOKED_RESETS: usize = 1024;
const SEND_BUFFER: usize = 64 << 10;
const UPLOAD_WINDOW: u32 = 512 << 10;
/// An idle client has this long to take note of our GOAWAY (RFC 9113 §6.8).
const GOAWAY_WAIT: Duration = Duration::from_millis(250);

pub async fn serve<S>(stream: S, current: &RequestState, params: ConnParams, state: &Arc<ServerState>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_PENDING_RESETS)
        .max_local_error_reset_streams(Some(MAX_PROVOKED_RESETS))
        .max_header_list_size(u32::try_from(params.header_size).unwrap_or(u32::MAX))
        .max_send_buffer_size(SEND_BUFFER)
        .initial_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(2 * UPLOAD_WINDOW)
        .handshake(stream);
    let Some(Ok(mut connection)) = with_timeout(handshake, params, state).await else {
        return tracing::debug!("a client sent no HTTP/2 preface");
    };
    let counters = Arc::new(StreamCounters::default());
    let mut watchdog = Watchdog::new(&counters, params.timeout, params.send_timeout);
    let mut close_requested = pin!(state.limiter.close_requested(params.generation));
    let (mut is_asked_to_close, mut is_closing) = (false, false);
    loop {
        let idle_limit = tokio::select! {
            biased;
            accepted = connection.accept() => match accepted {
                Some(Ok((request, respond))) => {
                    current.requests.store(1, Relaxed);
                    let stream = StreamGuard::open(&counters, &state.app);
                    let exchange = exchange::run(request, respond, stream, params.peer, Arc::clone(state));
                    tokio::spawn(log_panic("an HTTP/2 stream", exchange));
                    if is_closing || !is_asked_to_close {
                        continue;
                    }
                    GRACE
                }
                Some(Err(error)) => return tracing::debug!(?error, "a connection ended early"),
                None => return,
            },
            timeout = poll_fn(|cx| watchdog.poll(cx)) => match timeout {
                Timeout::Slow => return tracing::debug!("a client reads too slowly"),
                Timeout::Idle if is_closing => return,
                Timeout::Idle if is_asked_to_close => GOAWAY_WAIT,
                Timeout::Idle => GRACE,
            },
            () = &mut close_requested, if !is_closing && !is_asked_to_close => {
                is_asked_to_close = true;
                if counters.is_between_requests() {
                    GOAWAY_WAIT
                } else if current.requests.load(Relaxed) == 0 && state.is_restarting() {
                    // A client that sees GOAWAY before it has sent its first request may not try again.
                    watchdog.allow_idle(GRACE);
                    continue;
                } else {
                    state.limiter.evict_another();
                    GRACE
                }
            }
        };
        is_closing = true;
        watchdog.allow_idle(idle_limit);
        connection.graceful_shutdown();
    }
}
