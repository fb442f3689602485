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

use super::connection::{GRACE, Terms};
use super::front::Front;
use super::idle::{HeadSignal, Idleness};
use super::meter::{Billed, Meter, Metered};
use super::socket::Exchange;
use crate::core::http::list;
use crate::net::body::Body;
use crate::proxy::Tunnel;

const BUFFER: usize = 64 << 10;

enum Turn {
    Ended(hyper::Result<()>),
    AskedToLeave,
    Idle(Instant),
}

/// Serves until the client is done, or it is asked to leave and the current answer is out.
pub async fn serve<S>(stream: S, exchange: &Arc<Exchange>, terms: Terms, front: &Front)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let meter = &Meter::new(Arc::clone(&front.proxy));
    let peer = terms.peer;
    let service = service_fn(move |request: Request<Incoming>| async move {
        let version = request.version();
        let closes = list::contains(request.headers(), &CONNECTION, "close") && request.body().is_end_stream();
        exchange.requests.fetch_add(1, Relaxed);
        exchange.awaits_head.store(false, Relaxed);
        exchange.has_upload.store(!request.body().is_end_stream(), Relaxed);
        exchange.open_ended.store(false, Relaxed);
        let (mut response, receipt) = front.handle(request, peer).await;
        note_framing(&mut response, version, exchange);
        exchange
            .ends_soon
            .store(closes && response.body().is_at_hand() && !response.status().is_informational(), Relaxed);
        Ok::<_, Infallible>(response.map(|body| Billed::new(body, receipt, meter)))
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(HeadSignal::new(exchange))
        // Beneath TLS, the socket cannot tell that a client has left.
        .half_close(!peer.secure)
        .max_header_size(terms.header_size)
        .max_buf_size(BUFFER.max(terms.header_size));
    let mut stream = Metered::new(stream, meter);
    let (mut asked_to_leave, mut idleness) = (pin!(front.crowd.asked_to_leave().fuse()), Idleness::default());
    let ended = loop {
        let mut connection = Box::new(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        let turn = poll_fn(|cx| {
            exchange.awaits_head.store(false, Relaxed);
            if !asked_to_leave.is_terminated()
                && let Poll::Ready(ended) = Pin::new(&mut connection).poll(cx)
            {
                Poll::Ready(Turn::Ended(ended))
            } else if asked_to_leave.is_terminated() || asked_to_leave.as_mut().poll(cx).is_ready() {
                Poll::Ready(Turn::AskedToLeave)
            } else if exchange.awaits_head.load(Relaxed) && meter.is_flushed() {
                idleness.poll_idle(cx, exchange.requests.load(Relaxed)).map(Turn::Idle)
            } else {
                Poll::Pending
            }
        });
        let since = match turn.await {
            Turn::Ended(ended) => break ended,
            Turn::AskedToLeave => {
                break Box::pin(leave(&mut *connection, |it| Pin::new(it).graceful_shutdown(), exchange, front)).await;
            }
            Turn::Idle(since) => since,
        };
        let Some(parts) = connection.into_parts().map(|parts| (parts.io.into_inner(), parts.read_buf.to_vec())) else {
            break Ok(());
        };
        stream = parts.0;
        tokio::select! {
            biased;
            () = sleep_until(since + terms.timeout) => return tracing::debug!("closed a connection that sent no whole request"),
            has_more = stream.await_more(parts.1) => if !has_more { return },
            () = &mut asked_to_leave => {}
        }
    };
    let tunnel = exchange.tunnel.lock().take();
    match (ended, tunnel) {
        (Err(error), _) => tracing::debug!(?error, "a connection ended early"),
        (Ok(()), Some(tunnel)) => Box::pin(tunnel.run()).await,
        (Ok(()), None) => {}
    }
}

async fn leave<C: Future + Unpin>(
    connection: &mut C,
    shut: impl FnOnce(&mut C),
    exchange: &Exchange,
    front: &Front,
) -> C::Output {
    let is_new = exchange.requests.load(Relaxed) == 0;
    if is_new {
        // Its request is on the way, and a client tries again only on a connection that it has used before.
        front.crowd.ask_another();
        exchange.is_last.store(true, Relaxed);
        if let Ok(ended) = timeout(GRACE, &mut *connection).await {
            return ended;
        }
    }
    shut(connection);
    if let Poll::Ready(ended) = poll_fn(|cx| Poll::Ready(Pin::new(&mut *connection).poll(cx))).await {
        return ended;
    }
    if !is_new {
        front.crowd.ask_another();
    }
    connection.await
}

fn note_framing(response: &mut Response<Body>, client: Version, exchange: &Exchange) {
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        *exchange.tunnel.lock() = response.extensions_mut().remove::<Tunnel>().map(Box::new);
    } else if exchange.is_last.load(Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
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
