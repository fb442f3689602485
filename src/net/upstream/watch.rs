//! Time limits on the two bodies of an exchange. They limit silence, never the whole transfer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http::uri::Authority;
use hyper::body::{Body as HttpBody, Incoming, SizeHint};
use parking_lot::Mutex;

use super::failure::{Failure, explain};
use crate::core::policy::redact;
use crate::core::time::Time;
use crate::net::body::{Body, BoxError, Polled};
use crate::runtime::clock::{Clock, Sleep};

/// How an upload is getting on. It is sent by the connection's task, and watched by the request's.
#[derive(Default)]
pub struct Progress {
    moved: Time,
    awaits_client: bool,
    failure: Option<Failure>,
}

pub type SharedProgress = Arc<Mutex<Progress>>;

/// One wait for a peer. A moving upload extends it.
pub struct Patience {
    origin: Authority,
    clock: Clock,
    limit: Duration,
    upload: Option<SharedProgress>,
    expiry: Option<Sleep>,
}

impl Patience {
    pub fn new(origin: Authority, clock: Clock, limit: Duration, upload: Option<SharedProgress>) -> Self {
        Self { origin, clock, limit, upload, expiry: None }
    }

    /// Starts the wait if none is running, and is ready once it has been too long.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        loop {
            ready!(self.expiry.get_or_insert_with(|| self.clock.sleep(self.limit)).as_mut().poll(cx));
            let (origin, limit) = (self.origin.clone(), self.limit);
            let Some(upload) = &self.upload else { return Poll::Ready(Failure::Silent { origin, limit }) };
            let (upload, now) = (upload.lock(), self.clock.now());
            if now.is_within(limit, upload.moved) {
                self.expiry = Some(self.clock.sleep(limit - now.since(upload.moved)));
            } else if upload.awaits_client {
                return Poll::Ready(Failure::UploadStalled { origin, limit });
            } else {
                return Poll::Ready(Failure::Silent { origin, limit });
            }
        }
    }

    /// Where the client's upload failed, whatever the origin did next is only the consequence.
    pub fn upload_failure(&self) -> Option<Failure> {
        self.upload.as_ref()?.lock().failure.clone()
    }

    /// The same exchange, with a new limit and no wait running.
    pub fn renewed(self, limit: Duration) -> Self {
        Self { limit, expiry: None, ..self }
    }
}

/// A client's body on its way to the origin.
pub struct Upload {
    body: Body,
    progress: SharedProgress,
    /// Its own, since an upload can outlast the answer.
    patience: Patience,
}

impl Upload {
    pub fn new(body: Body, origin: Authority, clock: Clock, limit: Duration) -> Self {
        let progress = SharedProgress::default();
        Self { body, patience: Patience::new(origin, clock, limit, Some(progress.clone())), progress }
    }

    pub fn progress(&self) -> SharedProgress {
        self.progress.clone()
    }
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let failure = match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Ready(Some(Err(error))) => {
                Failure::BadRequest { origin: self.patience.origin.clone(), cause: explain(&*error) }
            }
            Poll::Ready(frame) => {
                self.patience.expiry = None;
                *self.progress.lock() = Progress { moved: self.patience.clock.now(), ..Progress::default() };
                return Poll::Ready(frame);
            }
            Poll::Pending => {
                self.progress.lock().awaits_client = true;
                ready!(self.patience.poll_expired(cx))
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

/// The origin's body. Its errors are `Failure`s.
pub struct Download {
    pub body: Incoming,
    pub patience: Patience,
    pub uri: Uri,
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let failure = match Pin::new(&mut self.body).poll_frame(cx) {
            Poll::Ready(Some(Err(error))) => {
                Failure::BadAnswer { origin: self.patience.origin.clone(), cause: explain(&error) }
            }
            Poll::Ready(frame) => {
                // The next wait starts only when more is asked for, so a slow reader costs the origin nothing.
                self.patience.expiry = None;
                return Poll::Ready(frame.map(|frame| frame.map_err(Into::into)));
            }
            Poll::Pending => ready!(self.patience.poll_expired(cx)),
        };
        let failure = self.patience.upload_failure().unwrap_or(failure);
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
