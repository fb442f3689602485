//! Compresses passed-through answers on the way, and keeps their conditional requests working.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use http::header::{
    ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_MATCH, IF_NONE_MATCH, RANGE, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body as HttpBody, Frame};
use tokio::time::{Instant, timeout_at};

use crate::core::codec::StreamEncoder;
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::media::MediaType;
use crate::core::http::{caching, hops, list, text};
use crate::net::body::{Body, BoxError, Polled};

/// Below this, a coding's own bytes eat the gain.
const MIN_LENGTH: u64 = 256;
/// How much is compressed before other requests get the thread: about a millisecond's work.
const YIELD_AFTER: usize = 32 << 10;
/// How long the head waits for `MIN_SAMPLE` bytes of the body, by which to tell whether compression pays.
const SAMPLE_WAIT: Duration = Duration::from_millis(100);
const MIN_SAMPLE: usize = 4 << 10;
/// Each coding needs a tag of its own (RFC 9110 §8.8.3.3), so this and the coding's name follow the origin's.
const TAG_SUFFIX: &str = "-df-";
/// These headers describe the origin's bytes, not ours (RFC 9530 §2).
const DIGESTS: [&str; 4] = ["content-digest", "repr-digest", "digest", "content-md5"];

/// What a request said that matters for compressing its answer.
pub struct Compression {
    offer: Offer,
    is_head: bool,
    has_range: bool,
    /// The origin's tags that the client holds in a coding of ours.
    held: Vec<(String, Coding)>,
}

impl Compression {
    /// Gives the origin its own tags back, except in `If-Range`: a range of its bytes must never be joined to ours
    /// (RFC 9110 §13.1.5).
    pub fn prepare(method: &Method, request_headers: &mut HeaderMap) -> Self {
        let offer = Offer::of(request_headers);
        restore_tags(request_headers, IF_MATCH, |_| true);
        // A cache lists every variant it has; a 304 must not pick one that its client can't read.
        let held = restore_tags(request_headers, IF_NONE_MATCH, |coding| offer.has(coding));
        Self { offer, is_head: method == Method::HEAD, has_range: request_headers.contains_key(RANGE), held }
    }

    /// Decides on a coding, which [`carry_out`] applies if it makes the body smaller.
    pub fn plan(self, mut response: Response<Body>, allowed: bool) -> Response<Body> {
        if response.status() == StatusCode::NOT_MODIFIED {
            self.relabel_304(response.headers_mut());
            return response;
        }
        if !allowed || !self.is_compressible(&response) {
            return response;
        }
        add_vary(response.headers_mut());
        let Some(coding) = self.offer.first().filter(|_| !self.has_range) else { return response };
        if self.is_head {
            label(response.headers_mut(), coding);
        } else {
            response.extensions_mut().insert(coding);
        }
        response
    }

    fn is_compressible(&self, response: &Response<Body>) -> bool {
        let (status, headers) = (response.status(), response.headers());
        let stated = text(headers, &CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let length = if self.is_head { stated } else { response.body().size_hint().exact().or(stated) };
        !matches!(status.as_u16(), 100..=199 | 204..=206)
            && length.is_none_or(|length| length >= MIN_LENGTH)
            && !headers.contains_key(CONTENT_ENCODING)
            && !headers.contains_key(CONTENT_RANGE)
            // RFC 9110 §7.7
            && !caching::has(headers, "no-transform")
            && MediaType::of(headers).is_compressible()
    }

    /// Makes a 304 name the variant that the client has (RFC 9111 §4.3.4).
    fn relabel_304(&self, headers: &mut HeaderMap) {
        let Some(current) = text(headers, &ETAG) else { return };
        if let Some(&(_, coding)) = self.held.iter().find(|(tag, _)| opaque(tag) == opaque(current)) {
            relabel(headers, coding);
            add_vary(headers);
        }
    }
}

/// Compresses a response as planned, unless its start doesn't shrink: random data, or a few bytes now and then.
pub async fn carry_out(mut response: Response<Body>) -> Response<Body> {
    let Some(coding) = response.extensions_mut().remove::<Coding>() else { return response };
    let (mut head, body) = response.into_parts();
    let (start, rest) = sample(body).await;
    let (start, unread) = (start.slice(..start.len().min(YIELD_AFTER)), start.slice(start.len().min(YIELD_AFTER)..));
    let rest = Body::replay(unread, rest);
    let body = match encode_start(&start, coding, rest.is_end_stream()) {
        Some((encoded, encoder)) => {
            label(&mut head.headers, coding);
            let rest = encoder.map_or_else(Body::empty, |encoder| Body::stream(CompressedBody::new(rest, encoder)));
            Body::replay(encoded.into(), rest)
        }
        None => Body::replay(start, rest),
    };
    Response::from_parts(head, body)
}

/// Splits a body after what comes of it promptly.
async fn sample(mut body: Body) -> (Bytes, Body) {
    let (mut start, deadline) = (Vec::new(), Instant::now() + SAMPLE_WAIT);
    while start.len() < YIELD_AFTER && !body.is_end_stream() {
        let next = if start.len() < MIN_SAMPLE {
            timeout_at(deadline, body.frame()).await.ok()
        } else {
            body.frame().now_or_never()
        };
        match next.flatten().map(|frame| frame.map(Frame::into_data)) {
            None => break,
            Some(Ok(Ok(data))) => start.extend_from_slice(&data),
            Some(Ok(Err(trailers))) => return (start.into(), ending_in(Ok(trailers))),
            Some(Err(error)) => return (start.into(), ending_in(Err(error))),
        }
    }
    (start.into(), body)
}

fn ending_in(last: Result<Frame<Bytes>, BoxError>) -> Body {
    Body::stream(StreamBody::new(stream::iter([last])))
}

/// Returns `None` if that saves too little. Unless `is_whole`, the encoder comes back for the rest.
fn encode_start(start: &[u8], coding: Coding, is_whole: bool) -> Option<(Vec<u8>, Option<StreamEncoder>)> {
    if (start.len() as u64) < MIN_LENGTH {
        return None;
    }
    let mut encoder = StreamEncoder::new(coding).ok()?;
    let mut encoded = encoder.push(start).ok()?;
    let (end, encoder) = if is_whole { (encoder.finish(), None) } else { (encoder.flush(), Some(encoder)) };
    encoded.extend(end.ok()?);
    // The margin pays for the longer head, and for flushes later on.
    (encoded.len() + 64 + start.len() / 16 < start.len()).then_some((encoded, encoder))
}

fn label(headers: &mut HeaderMap, coding: Coding) {
    relabel(headers, coding);
    headers.insert(CONTENT_ENCODING, HeaderValue::from_static(coding.name()));
}

fn opaque(tag: &str) -> &str {
    tag.strip_prefix("W/").unwrap_or(tag)
}

/// Splits a tag before its closing quote. Some origins send none.
fn split_quote(tag: &str) -> (&str, &str) {
    tag.strip_suffix('"').map_or((tag, ""), |start| (start, "\""))
}

fn strip_suffix(tag: &str) -> Option<(String, Coding)> {
    let (start, quote) = split_quote(tag);
    let (start, name) = start.rsplit_once(TAG_SUFFIX)?;
    Some((format!("{start}{quote}"), Coding::named(name)?))
}

/// Takes our suffixes off the tags in a header, and returns the tags that had one.
fn restore_tags(headers: &mut HeaderMap, name: HeaderName, wanted: impl Fn(Coding) -> bool) -> Vec<(String, Coding)> {
    let ours = |tag| strip_suffix(tag).filter(|&(_, coding)| wanted(coding));
    let restored: Vec<_> = list::members(headers, &name).filter_map(ours).collect();
    if !restored.is_empty() {
        let tags = list::members(headers, &name).map(|tag| ours(tag).map_or_else(|| tag.to_owned(), |(tag, _)| tag));
        if let Ok(line) = HeaderValue::try_from(tags.collect::<Vec<_>>().join(", ")) {
            headers.insert(name, line);
        }
    }
    restored
}

/// Corrects the headers that were only true of the origin's bytes.
fn relabel(headers: &mut HeaderMap, coding: Coding) {
    let marked = text(headers, &ETAG)
        .map(split_quote)
        .map(|(start, quote)| format!("{start}{TAG_SUFFIX}{}{quote}", coding.name()));
    match marked.and_then(|tag| HeaderValue::try_from(tag).ok()) {
        Some(tag) => headers.insert(ETAG, tag),
        None => headers.remove(ETAG),
    };
    headers.remove(CONTENT_LENGTH);
    headers.remove(ACCEPT_RANGES);
    drop_digests(headers);
}

fn drop_digests(headers: &mut HeaderMap) {
    for name in DIGESTS {
        headers.remove(name);
    }
}

fn add_vary(headers: &mut HeaderMap) {
    if !list::contains(headers, &VARY, "accept-encoding") && !list::contains(headers, &VARY, "*") {
        hops::extend(headers, VARY, "accept-encoding");
    }
}

struct CompressedBody {
    plain: Body,
    /// It is `None` once the last byte is out.
    encoder: Option<StreamEncoder>,
    unread: Bytes,
    unflushed: bool,
    /// Bytes compressed since the thread was last given up.
    since_yield: usize,
    trailers: Option<HeaderMap>,
}

impl CompressedBody {
    fn new(plain: Body, encoder: StreamEncoder) -> Self {
        Self { plain, encoder: Some(encoder), unread: Bytes::new(), unflushed: false, since_yield: 0, trailers: None }
    }

    fn finish(&mut self) -> io::Result<Vec<u8>> {
        self.encoder.take().map_or(Ok(Vec::new()), StreamEncoder::finish)
    }
}

impl HttpBody for CompressedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        while let Some(encoder) = &mut this.encoder {
            if this.since_yield >= YIELD_AFTER {
                this.since_yield = 0;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            let encoded = if this.unread.is_empty() {
                match Pin::new(&mut this.plain).poll_frame(cx)? {
                    Poll::Ready(Some(frame)) => match frame.into_data() {
                        Ok(data) => {
                            this.unread = data;
                            continue;
                        }
                        Err(frame) => {
                            this.trailers = frame.into_trailers().ok();
                            this.finish()?
                        }
                    },
                    Poll::Ready(None) => this.finish()?,
                    // The origin may be sending a page in parts on purpose.
                    Poll::Pending if mem::take(&mut this.unflushed) => encoder.flush()?,
                    Poll::Pending => return Poll::Pending,
                }
            } else {
                let piece = this.unread.split_to(this.unread.len().min(YIELD_AFTER));
                this.since_yield += piece.len();
                this.unflushed = true;
                encoder.push(&piece)?
            };
            if !encoded.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(encoded.into()))));
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            drop_digests(&mut trailers);
            Ok(Frame::trailers(trailers))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.encoder.is_none() && self.trailers.is_none()
    }
}
