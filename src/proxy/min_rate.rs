//! A minimum data rate for clients, so that one that sends a byte now and then times out like a silent one.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as HttpBody, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use crate::net::body::{Body, BoxError, Polled};

/// At this rate, a client that moves 500 bytes a second never times out.
const EARNED_PER_BYTE: Duration = Duration::from_millis(2);

/// Waiting uses up an allowance, and bytes that move earn it back.
pub struct MinRate {
    limit: Duration,
    allowance: Duration,
    wait: Option<Pin<Box<Sleep>>>,
}

impl MinRate {
    pub fn new(limit: Duration) -> Self {
        Self { limit, allowance: limit, wait: None }
    }

    /// Counts bytes that have moved, and ends the wait if one is running.
    pub fn moved(&mut self, bytes: usize) {
        if let Some(wait) = self.wait.take() {
            self.allowance = wait.deadline().saturating_duration_since(Instant::now());
        }
        if self.allowance < self.limit {
            let earned = EARNED_PER_BYTE.saturating_mul(u32::try_from(bytes).unwrap_or(u32::MAX));
            self.allowance = self.limit.min(self.allowance.saturating_add(earned));
        }
    }

    /// Starts a wait, if none is running.
    pub fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.wait.get_or_insert_with(|| Box::pin(sleep(self.allowance))).as_mut().poll(cx)
    }
}

/// An upload that fails if it is too slow.
pub struct RateCheckedUpload {
    pub body: Body,
    pub min_rate: MinRate,
    pub was_slow: Arc<AtomicBool>,
}

impl HttpBody for RateCheckedUpload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
            ready!(self.min_rate.poll_expired(cx));
            self.was_slow.store(true, Relaxed);
            return Poll::Ready(Some(Err("the upload is too slow".into())));
        };
        self.min_rate.moved(frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()).map_or(0, Bytes::len));
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
