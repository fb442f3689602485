//! Tracking each HTTP/2 response to its last byte, to count its size and to tell idle clients from slow ones.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::task::AtomicWaker;
use http::Response;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use tokio::time::{Sleep, sleep};

use crate::app::{AccessRecord, App};
use crate::net::body::{Body, BoxError};
use crate::proxy::MinRate;

const STATUS_LINE: usize = "HTTP/1.1 200 OK\r\n\r\n".len();

/// The counts of one connection's streams, which their tasks update and the [`Watchdog`] reads.
#[derive(Default)]
pub struct StreamCounters {
    begun: AtomicUsize,
    open: AtomicUsize,
    /// Chunks that wait for the client.
    queued: AtomicUsize,
    /// Bytes sent since the watchdog last looked.
    sent: AtomicUsize,
    watchdog: AtomicWaker,
}

impl StreamCounters {
    pub fn is_between_requests(&self) -> bool {
        self.begun.load(SeqCst) > 0 && self.open.load(SeqCst) == 0
    }
}

pub enum Timeout {
    Idle,
    Slow,
}

/// The timers that end a connection which is idle, or whose client reads too slowly.
pub struct Watchdog<'a> {
    counters: &'a StreamCounters,
    min_rate: MinRate,
    begun: usize,
    idle_limit: Duration,
    idle: Option<Pin<Box<Sleep>>>,
}

impl<'a> Watchdog<'a> {
    pub fn new(counters: &'a StreamCounters, idle_limit: Duration, send_timeout: Duration) -> Self {
        Self { counters, min_rate: MinRate::new(send_timeout), begun: 0, idle_limit, idle: None }
    }

    pub fn allow_idle(&mut self, limit: Duration) {
        (self.idle_limit, self.idle) = (limit, None);
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Timeout> {
        let counters = self.counters;
        counters.watchdog.register(cx.waker());
        let (sent, is_waiting) = (counters.sent.swap(0, SeqCst), counters.queued.load(SeqCst) > 0);
        if sent > 0 || !is_waiting {
            self.min_rate.moved(sent);
        }
        if is_waiting {
            return self.min_rate.poll_expired(cx).map(|()| Timeout::Slow);
        }
        let (begun, is_open) = (counters.begun.load(SeqCst), counters.open.load(SeqCst) > 0);
        if std::mem::replace(&mut self.begun, begun) != begun || is_open {
            self.idle = None;
        }
        if is_open {
            return Poll::Pending;
        }
        self.idle.get_or_insert_with(|| Box::pin(sleep(self.idle_limit))).as_mut().poll(cx).map(|()| Timeout::Idle)
    }
}

/// A guard that counts a stream as open while its request, its response or any chunk of that is alive.
pub struct StreamGuard {
    counters: Arc<StreamCounters>,
    app: Arc<App>,
    record: Option<AccessRecord>,
    /// The head's size in HTTP/1.1, since HPACK compresses across the whole connection (RFC 9113 §4.3).
    head: u64,
    body: AtomicU64,
}

impl StreamGuard {
    pub fn open(counters: &Arc<StreamCounters>, app: &Arc<App>) -> Self {
        counters.begun.fetch_add(1, SeqCst);
        counters.open.fetch_add(1, SeqCst);
        Self { counters: Arc::clone(counters), app: Arc::clone(app), record: None, head: 0, body: AtomicU64::new(0) }
    }

    pub fn answer(mut self, response: Response<Body>, record: Option<AccessRecord>) -> Response<TrackedBody> {
        let lines = response.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        (self.head, self.record) = ((STATUS_LINE + lines.sum::<usize>()) as u64, record);
        response.map(|body| TrackedBody { body, stream: Arc::new(self) })
    }
}

impl Drop for StreamGuard {
    fn drop(&mut self) {
        if let Some(record) = self.record.take() {
            let body = *self.body.get_mut();
            self.app.record(record, self.head + body, body);
        }
        if self.counters.open.fetch_sub(1, SeqCst) == 1 {
            self.counters.watchdog.wake();
        }
    }
}

pub struct TrackedBody {
    body: Body,
    stream: Arc<StreamGuard>,
}

impl TrackedBody {
    pub fn empty_chunk(&self) -> Chunk {
        Chunk::new(Bytes::new(), &self.stream)
    }
}

impl HttpBody for TrackedBody {
    type Data = Chunk;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, BoxError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        polled.map_ok(|frame| frame.map_data(|bytes| Chunk::new(bytes, &self.stream)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub struct Chunk {
    bytes: Bytes,
    stream: Arc<StreamGuard>,
}

impl Chunk {
    fn new(bytes: Bytes, stream: &Arc<StreamGuard>) -> Self {
        if stream.counters.queued.fetch_add(1, SeqCst) == 0 {
            stream.counters.watchdog.wake();
        }
        Self { bytes, stream: Arc::clone(stream) }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.stream.body.fetch_add(count as u64, SeqCst);
        self.stream.counters.sent.fetch_add(count, SeqCst);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.stream.counters.queued.fetch_sub(1, SeqCst);
    }
}
