//! One request and its responses, interim and final, on an HTTP/2 stream.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::{Buf, Bytes};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONTENT_LENGTH, DATE, EXPECT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;

use super::ServerState;
use super::streams::{Chunk, StreamGuard, TrackedBody};
use crate::core::http::{hops, list, text};
use crate::net::body::{Body, BoxError, Polled};
use crate::proxy::{EarlyHints, Peer};

/// Interim responses are exempt from flow control, so an origin could fill our memory with them.
const MAX_INTERIM: u8 = 8;

/// The stream's sending side, which the upload and the origin's connection reach from other tasks.
struct Responder {
    respond: SendResponse<Chunk>,
    interim_left: u8,
}

fn send_interim(responder: &Weak<Mutex<Responder>>, status: StatusCode, mut headers: HeaderMap) {
    let Some(responder) = responder.upgrade() else { return };
    let mut responder = responder.lock();
    let Some(left) = responder.interim_left.checked_sub(1) else { return };
    responder.interim_left = left;
    hops::strip_hop_by_hop(&mut headers);
    headers.remove(CONTENT_LENGTH);
    let mut interim = Response::new(());
    (*interim.status_mut(), *interim.headers_mut()) = (status, headers);
    // If the stream is gone, the final response finds that out.
    responder.respond.send_informational(interim).ok();
}

pub async fn run(
    request: Request<RecvStream>,
    respond: SendResponse<Chunk>,
    stream: StreamGuard,
    peer: Peer,
    state: Arc<ServerState>,
) {
    let responder = Arc::new(Mutex::new(Responder { respond, interim_left: MAX_INTERIM }));
    let is_head = request.method() == Method::HEAD;
    let (mut response, record) = tokio::select! {
        biased;
        handled = state.handle(receive(request, &responder), peer) => handled,
        _ = poll_fn(|cx| responder.lock().respond.poll_reset(cx)) => return,
    };
    complete_head(&mut response, is_head);
    let (head, body) = stream.answer(response, record).into_parts();
    let sent = {
        let mut responder = responder.lock();
        responder.interim_left = 0;
        responder.respond.send_response(Response::from_parts(head, ()), body.is_end_stream())
    };
    match sent {
        Ok(_) if body.is_end_stream() => {}
        Ok(mut sender) => {
            if let Err(error) = send_body(body, &mut sender).await {
                tracing::debug!(?error, "a stream ended early");
                sender.send_reset(Reason::INTERNAL_ERROR);
            }
        }
        Err(error) => tracing::debug!(?error, "a stream ended early"),
    }
}

fn receive(request: Request<RecvStream>, responder: &Arc<Mutex<Responder>>) -> Request<Body> {
    let (mut head, stream) = request.into_parts();
    hops::join_cookies(&mut head.headers);
    let hints = Arc::downgrade(responder);
    head.extensions.insert(EarlyHints(Arc::new(move |headers| send_interim(&hints, StatusCode::EARLY_HINTS, headers))));
    let expects_100 = list::contains(&head.headers, &EXPECT, "100-continue").then(|| Arc::downgrade(responder));
    // `h2` resets a stream whose data differs from this length.
    let left = text(&head.headers, &CONTENT_LENGTH).and_then(|length| length.parse().ok());
    Request::from_parts(head, Body::stream(Upload { stream, left, expects_100 }))
}

/// Adds what hyper adds over HTTP/1. A response to HEAD has no content (RFC 9110 §9.3.2).
fn complete_head(response: &mut Response<Body>, is_head: bool) {
    if let Some(length @ 1..) = response.body().size_hint().exact() {
        response.headers_mut().entry(CONTENT_LENGTH).or_insert(length.into());
    }
    if is_head {
        *response.body_mut() = Body::empty();
    }
    if !response.headers().contains_key(DATE)
        && let Ok(now) = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()))
    {
        response.headers_mut().insert(DATE, now);
    }
}

async fn send_body(mut body: TrackedBody, sender: &mut SendStream<Chunk>) -> Result<(), BoxError> {
    loop {
        let frame = tokio::select! {
            biased;
            reason = poll_fn(|cx| sender.poll_reset(cx)) => return Err(h2::Error::from(reason?).into()),
            frame = body.frame() => frame.transpose()?,
        };
        let chunk = match frame.map(Frame::into_data) {
            Some(Ok(chunk)) => chunk,
            Some(Err(trailers)) => {
                let mut trailers = trailers.into_trailers().unwrap_or_default();
                hops::strip_hop_by_hop(&mut trailers);
                return Ok(sender.send_trailers(trailers)?);
            }
            None => return Ok(sender.send_data(body.empty_chunk(), true)?),
        };
        // `h2` would queue any amount, so each chunk waits until the client's window has room for some of it.
        if chunk.has_remaining() {
            sender.reserve_capacity(1);
            while sender.capacity() == 0 {
                poll_fn(|cx| sender.poll_capacity(cx)).await.ok_or("the stream was reset")??;
            }
        }
        sender.send_data(chunk, body.is_end_stream())?;
        if body.is_end_stream() {
            return Ok(());
        }
    }
}

/// A request's body. The client gets its 100 when this is first read (RFC 9110 §10.1.1).
struct Upload {
    stream: RecvStream,
    left: Option<u64>,
    expects_100: Option<Weak<Mutex<Responder>>>,
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if let Some(responder) = self.expects_100.take() {
            send_interim(&responder, StatusCode::CONTINUE, HeaderMap::new());
        }
        let Some(data) = ready!(self.stream.poll_data(cx)?) else {
            return Poll::Ready(ready!(self.stream.poll_trailers(cx)?).map(|trailers| Ok(Frame::trailers(trailers))));
        };
        self.stream.flow_control().release_capacity(data.len()).ok();
        self.left = self.left.map(|left| left.saturating_sub(data.len() as u64));
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
