//! Idle timeouts on the two bodies of an exchange. They limit the gap between frames, never the whole transfer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http::uri::Authority;
use hyper::body::{Body as HttpBody, Incoming, SizeHint};
use parking_lot::Mutex;

use super::Failure;
use crate::core::policy::redact;
use crate::core::time::Time;
use crate::net::body::{Body, BoxError, Polled};
use crate::net::client::explain;
use crate::runtime::clock::{Clock, Sleep};

/// The state of an upload, which the connection's task writes and the request's task reads.
#[derive(Default)]
pub struct UploadProgress {
    last_activity: Time,
    awaits_client: bool,
    failure: Option<Failure>,
}

/// A limit on how long a peer may send nothing. It is extended while an upload makes progress.
pub struct IdleTimeout {
    origin: Authority,
    clock: Clock,
    limit: Duration,
    upload: Option<Arc<Mutex<UploadProgress>>>,
    expiry: Option<Sleep>,
}

impl IdleTimeout {
    pub fn new(origin: Authority, clock: Clock, limit: Duration) -> Self {
        Self { origin, clock, limit, upload: None, expiry: None }
    }

    /// Starts the wait if none is running, and is ready once it has been too long.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        loop {
            ready!(self.expiry.get_or_insert_with(|| self.clock.sleep(self.limit)).as_mut().poll(cx));
            let (origin, limit) = (self.origin.clone(), self.limit);
            let Some(upload) = &self.upload else { return Poll::Ready(Failure::ReadTimeout { origin, limit }) };
            let (upload, now) = (upload.lock(), self.clock.now());
            if now.is_within(limit, upload.last_activity) {
                self.expiry = Some(self.clock.sleep(limit - now.since(upload.last_activity)));
            } else if upload.awaits_client {
                return Poll::Ready(Failure::UploadStalled { origin, limit });
            } else {
                return Poll::Ready(Failure::ReadTimeout { origin, limit });
            }
        }
    }

    /// If the client's upload failed, that is the error to report, since whatever the origin did next follows from it.
    pub fn upload_failure(&self) -> Option<Failure> {
        self.upload.as_ref()?.lock().failure.clone()
    }

    /// Wraps a request's body, so that its progress extends this timeout.
    pub fn watch_upload(&mut self, body: Body) -> Body {
        let progress = Arc::clone(self.upload.insert(Arc::default()));
        let timeout = Self::new(self.origin.clone(), self.clock.clone(), self.limit);
        Body::stream(Upload { body, timeout: Self { upload: self.upload.clone(), ..timeout }, progress })
    }

    /// Sets a new limit, and cancels the wait that is running.
    pub fn with_limit(self, limit: Duration) -> Self {
        Self { limit, expiry: None, ..self }
    }
}

/// A client's body on its way to the origin.
struct Upload {
    body: Body,
    progress: Arc<Mutex<UploadProgress>>,
    /// An upload has a timeout of its own, since it can outlast the response.
    timeout: IdleTimeout,
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let failure = match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Ready(Some(Err(error))) => {
                Failure::BadRequest { origin: self.timeout.origin.clone(), cause: explain(&*error) }
            }
            Poll::Ready(frame) => {
                self.timeout.expiry = None;
                *self.progress.lock() =
                    UploadProgress { last_activity: self.timeout.clock.now(), ..UploadProgress::default() };
                return Poll::Ready(frame);
            }
            Poll::Pending => {
                self.progress.lock().awaits_client = true;
                ready!(self.timeout.poll_expired(cx))
            }
        };
        self.progress.lock().failure = Some(failure.clone());
        Poll::Ready(Some(Err(failure.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The body of the origin's response. Its errors are `Failure`s.
pub struct Download {
    pub body: Incoming,
    pub timeout: IdleTimeout,
    pub uri: Uri,
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let failure = match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Ready(Some(Err(error))) => {
                Failure::BadResponse { origin: self.timeout.origin.clone(), cause: explain(&error) }
            }
            Poll::Ready(frame) => {
                // The next wait starts only when more is asked for, so a slow reader cannot time the origin out.
                self.timeout.expiry = None;
                return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
            }
            Poll::Pending => ready!(self.timeout.poll_expired(cx)),
        };
        let failure = self.timeout.upload_failure().unwrap_or(failure);
        tracing::warn!(path = redact::target(self.uri.path()), "an answer was cut short: {failure}");
        Poll::Ready(Some(Err(failure.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
