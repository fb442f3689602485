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
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::{GRACE, Terms};
use super::front::Front;
use super::streams::{Stream, Traffic, Trouble, Watch};
use crate::core::http::hops;
use crate::net::body::Body;

const MOST_STREAMS: u32 = 100;
/// Streams that a client may cancel before we have even seen them.
const MOST_RESETS: usize = 32;
const SEND_BUFFER: usize = 64 << 10;
const UPLOAD_WINDOW: u32 = 512 << 10;
/// For an idle client to take note of our GOAWAY.
const GOODBYE: Duration = Duration::from_millis(250);

pub async fn serve<S>(stream: S, terms: Terms, front: &Arc<Front>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let traffic = Arc::new(Traffic::default());
    let service = service_fn(|mut request: Request<Incoming>| {
        let (front, stream) = (Arc::clone(front), Stream::open(&traffic, &front.proxy));
        async move {
            hops::join_cookies(request.headers_mut());
            let is_head = request.method() == Method::HEAD;
            let (mut response, receipt) = front.handle(request, terms.peer).await;
            if is_head {
                drop_body(&mut response);
            }
            Ok::<_, Infallible>(stream.answer(response, receipt))
        }
    });
    let mut connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .max_concurrent_streams(MOST_STREAMS)
        .max_pending_accept_reset_streams(MOST_RESETS)
        .max_header_list_size(u32::try_from(terms.header_size).unwrap_or(u32::MAX))
        .max_send_buf_size(SEND_BUFFER)
        .initial_stream_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(2 * UPLOAD_WINDOW)
        .serve_connection(TokioIo::new(stream), service);
    let mut watch = Watch::new(&traffic, terms.timeout);
    let mut is_leaving = false;
    loop {
        let patience = tokio::select! {
            biased;
            ended = &mut connection => {
                return ended.unwrap_or_else(|error| tracing::debug!(?error, "a connection ended early"));
            }
            trouble = poll_fn(|cx| watch.poll(cx)) => match trouble {
                Trouble::Slow => return tracing::debug!("a client reads too slowly"),
                Trouble::Idle if is_leaving => return,
                Trouble::Idle => GRACE,
            },
            () = front.crowd.asked_to_leave(), if !is_leaving => {
                if traffic.is_fresh() {
                    GOODBYE
                } else {
                    front.crowd.ask_another();
                    GRACE
                }
            }
        };
        is_leaving = true;
        watch.allow_idle(patience);
        Pin::new(&mut connection).graceful_shutdown();
    }
}

/// hyper does this by itself only for HTTP/1.
fn drop_body(response: &mut Response<Body>) {
    if let Some(length @ 1..) = std::mem::take(response.body_mut()).size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
}
