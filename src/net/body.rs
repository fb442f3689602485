//! The one body type of requests and responses: bytes in memory, or a stream.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};

pub type BoxError = Box<dyn Error + Send + Sync>;

/// What polling a body gives.
pub type Polled = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

type Stream = Pin<Box<dyn HttpBody<Data = Bytes, Error = BoxError> + Send>>;

/// A body: bytes in memory, followed by a stream. Either may be missing.
#[derive(Default)]
pub struct Body {
    ready: Bytes,
    rest: Option<Stream>,
}

impl Body {
    pub fn empty() -> Self {
        Self::default()
    }

    pub fn stream(body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Self {
        if body.is_end_stream() {
            return Self::empty();
        }
        Self { ready: Bytes::new(), rest: Some(Box::pin(body.map_err(Into::into))) }
    }

    pub fn is_in_memory(&self) -> bool {
        self.rest.is_none()
    }

    /// Puts back what was read from the start of `rest`.
    pub fn replay(already_read: Bytes, rest: Self) -> Self {
        let ready = if rest.ready.is_empty() { already_read } else { [already_read, rest.ready].concat().into() };
        Self { ready, rest: rest.rest }
    }
}

impl From<Bytes> for Body {
    fn from(ready: Bytes) -> Self {
        Self { ready, rest: None }
    }
}

impl From<Incoming> for Body {
    fn from(body: Incoming) -> Self {
        Self::stream(body)
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if !self.ready.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.ready)))));
        }
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let polled = rest.as_mut().poll_frame(cx);
        if matches!(polled, Poll::Ready(None)) {
            self.rest = None;
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.ready.is_empty() && self.rest.as_ref().is_none_or(|rest| rest.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let ready = self.ready.len() as u64;
        let Some(rest) = self.rest.as_ref().map(|rest| rest.size_hint()) else { return SizeHint::with_exact(ready) };
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(ready));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(ready));
        }
        hint
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Body").field("ready", &self.ready.len()).field("streams", &self.rest.is_some()).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use http::{HeaderMap, HeaderValue};
    use http_body_util::Full;

    use super::*;

    #[tokio::test]
    async fn a_replayed_body_has_its_whole_length_and_its_trailers() {
        let trailers = HeaderMap::from_iter([(http::header::ETAG, HeaderValue::from_static("\"a\""))]);
        let rest = Full::new(Bytes::from("three")).with_trailers(ready(Some(Ok(trailers.clone()))));
        let body = Body::replay("one ".into(), Body::replay("two ".into(), Body::stream(rest)));
        assert_eq!(body.size_hint().exact(), Some(13));
        let whole = body.collect().await.unwrap();
        assert_eq!(whole.trailers(), Some(&trailers));
        assert_eq!(whole.to_bytes(), "one two three");
    }
}
