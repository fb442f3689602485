//! An HTTP/1 connection, from its first request to its last.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures_util::future::{FusedFuture, FutureExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep_until, timeout};

use super::ServerState;
use super::abort::AbortWatch;
use super::connection::{ConnParams, GRACE};
use super::idle::{HeadSignal, IdleTimer};
use super::meter::{Meter, MeteredBody, MeteredStream};
use super::socket::RequestState;
use crate::core::http::list;
use crate::net::body::Body;
use crate::proxy::Tunnel;

const BUFFER: usize = 64 << 10;
/// nginx takes more than hyper's default of 100, and servers in front add to what the client sent.
const MAX_HEADERS: usize = 256;

enum Event {
    Ended(hyper::Result<()>),
    CloseRequested,
    Idle(Instant),
}

/// Serves until the client is done, or the connection is asked to close and its current response is sent.
pub async fn serve<S>(stream: S, current: &Arc<RequestState>, params: ConnParams, state: &ServerState)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let meter = &Meter::new(Arc::clone(&state.app));
    let peer = params.peer;
    let service = service_fn(move |request: Request<Incoming>| async move {
        let version = request.version();
        let closes = list::contains(request.headers(), &CONNECTION, "close") && request.body().is_end_stream();
        current.requests.fetch_add(1, Relaxed);
        current.awaits_head.store(false, Relaxed);
        current.has_upload.store(!request.body().is_end_stream(), Relaxed);
        current.awaits_response.store(true, Relaxed);
        let (mut response, record) = state.handle(request, peer).await;
        current.awaits_response.store(!response.body().is_in_memory(), Relaxed);
        note_framing(&mut response, version, current);
        let ends_soon = closes && response.body().is_in_memory() && !response.status().is_informational();
        current.ends_soon.store(ends_soon, Relaxed);
        Ok::<_, Infallible>(response.map(|body| MeteredBody::new(body, record, meter)))
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(HeadSignal::new(current))
        // `AbortWatch` tells when a client has left. hyper would drop even a request that it has not yet handed to us.
        .half_close(true)
        .max_headers(MAX_HEADERS)
        .max_header_size(params.header_size)
        .max_buf_size(BUFFER.max(params.header_size));
    let mut stream = MeteredStream::new(AbortWatch::new(stream, current, &state.clock), meter);
    let (mut close_requested, mut idle_timer) =
        (pin!(state.limiter.close_requested(params.generation).fuse()), IdleTimer::default());
    let ended = loop {
        let mut connection = Box::new(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        let event = poll_fn(|cx| {
            current.awaits_head.store(false, Relaxed);
            if !close_requested.is_terminated()
                && let Poll::Ready(ended) = Pin::new(&mut connection).poll(cx)
            {
                Poll::Ready(Event::Ended(ended))
            } else if close_requested.is_terminated() || close_requested.as_mut().poll(cx).is_ready() {
                Poll::Ready(Event::CloseRequested)
            } else if current.awaits_head.load(Relaxed) && meter.is_flushed() {
                idle_timer.poll_idle(cx, current.requests.load(Relaxed)).map(Event::Idle)
            } else {
                Poll::Pending
            }
        });
        let since = match event.await {
            Event::Ended(ended) => break ended,
            Event::CloseRequested => {
                break Box::pin(drain(&mut *connection, |it| Pin::new(it).graceful_shutdown(), current, state)).await;
            }
            Event::Idle(since) => since,
        };
        // Taking an idle connection apart frees hyper's buffers.
        let Some((io, unread)) = connection.into_parts().map(|parts| (parts.io, parts.read_buf.to_vec())) else {
            break Ok(());
        };
        stream = io.into_inner();
        tokio::select! {
            biased;
            () = sleep_until(since + params.timeout) => return tracing::debug!("closed a connection that sent no whole request"),
            has_more = stream.await_more(unread) => if !has_more { return },
            () = &mut close_requested => {}
        }
    };
    let tunnel = current.tunnel.lock().take();
    match (ended, tunnel) {
        (Err(error), _) => tracing::debug!(?error, "a connection ended early"),
        (Ok(()), Some(tunnel)) => Box::pin(tunnel.run()).await,
        (Ok(()), None) => {}
    }
}

async fn drain<C: Future + Unpin>(
    connection: &mut C,
    shut: impl FnOnce(&mut C),
    current: &RequestState,
    state: &ServerState,
) -> C::Output {
    let is_new = current.requests.load(Relaxed) == 0;
    // A new connection's request is on the way, and clients retry only on a connection that they have used before.
    // Some don't even there, so a restart also lets a busy connection end with `Connection: close`.
    if is_new || state.is_restarting() {
        state.limiter.evict_another();
        current.is_last.store(true, Relaxed);
        if let Ok(ended) = timeout(GRACE, &mut *connection).await {
            return ended;
        }
    }
    shut(connection);
    if let Poll::Ready(ended) = poll_fn(|cx| Poll::Ready(Pin::new(&mut *connection).poll(cx))).await {
        return ended;
    }
    if !is_new {
        state.limiter.evict_another();
    }
    connection.await
}

fn note_framing(response: &mut Response<Body>, client: Version, current: &RequestState) {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        *current.tunnel.lock() = response.extensions_mut().remove::<Tunnel>().map(Box::new);
    } else if current.is_last.load(Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if response.body().size_hint().exact().is_some() || response.headers().contains_key(CONTENT_LENGTH) {
        return;
    }
    if client == Version::HTTP_10 {
        // Only closing can end this body (RFC 9112 §6.3), yet as HTTP/1.1 hyper would promise keep-alive.
        *response.version_mut() = Version::HTTP_10;
        current.ends_by_close.store(true, Relaxed);
    }
}
