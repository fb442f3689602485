//! Following each HTTP/2 answer until its last byte is taken, to bill it and to tell idle clients from slow ones.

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

use crate::net::body::{Body, BoxError};
use crate::proxy::{Pace, Proxy, Receipt};

const STATUS_LINE: usize = "HTTP/1.1 200 OK\r\n\r\n".len();

/// One connection's.
#[derive(Default)]
pub struct Traffic {
    begun: AtomicUsize,
    open: AtomicUsize,
    /// Chunks that wait for the client.
    queued: AtomicUsize,
    /// Since the watch last looked.
    sent: AtomicUsize,
    watch: AtomicWaker,
}

impl Traffic {
    /// It has been used, and is not now.
    pub fn is_fresh(&self) -> bool {
        self.begun.load(SeqCst) > 0 && self.open.load(SeqCst) == 0
    }
}

pub enum Trouble {
    Idle,
    Slow,
}

pub struct Watch<'a> {
    traffic: &'a Traffic,
    pace: Pace,
    begun: usize,
    idle_limit: Duration,
    idle: Option<Pin<Box<Sleep>>>,
}

impl<'a> Watch<'a> {
    pub fn new(traffic: &'a Traffic, limit: Duration) -> Self {
        Self { traffic, pace: Pace::new(limit), begun: 0, idle_limit: limit, idle: None }
    }

    pub fn allow_idle(&mut self, limit: Duration) {
        (self.idle_limit, self.idle) = (limit, None);
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Trouble> {
        let traffic = self.traffic;
        traffic.watch.register(cx.waker());
        let (sent, is_waiting) = (traffic.sent.swap(0, SeqCst), traffic.queued.load(SeqCst) > 0);
        if sent > 0 || !is_waiting {
            self.pace.moved(sent);
        }
        if is_waiting {
            return self.pace.poll_expired(cx).map(|()| Trouble::Slow);
        }
        let begun = traffic.begun.load(SeqCst);
        if std::mem::replace(&mut self.begun, begun) != begun {
            self.idle = None;
        }
        if traffic.open.load(SeqCst) > 0 {
            self.idle = None;
            return Poll::Pending;
        }
        self.idle.get_or_insert_with(|| Box::pin(sleep(self.idle_limit))).as_mut().poll(cx).map(|()| Trouble::Idle)
    }
}

/// It lasts as long as the request, the answer, or any chunk of it.
pub struct Stream {
    traffic: Arc<Traffic>,
    proxy: Arc<Proxy>,
    receipt: Option<Receipt>,
    /// As HTTP/1.1 would send it, since the compression of heads is the whole connection's.
    head: u64,
    body: AtomicU64,
}

impl Stream {
    pub fn open(traffic: &Arc<Traffic>, proxy: &Arc<Proxy>) -> Self {
        traffic.begun.fetch_add(1, SeqCst);
        traffic.open.fetch_add(1, SeqCst);
        Self { traffic: Arc::clone(traffic), proxy: Arc::clone(proxy), receipt: None, head: 0, body: AtomicU64::new(0) }
    }

    pub fn answer(mut self, response: Response<Body>, receipt: Option<Receipt>) -> Response<Followed> {
        let lines = response.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        (self.head, self.receipt) = ((STATUS_LINE + lines.sum::<usize>()) as u64, receipt);
        response.map(|body| Followed { body, stream: Arc::new(self) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(receipt) = self.receipt.take() {
            let body = *self.body.get_mut();
            self.proxy.file(receipt, self.head + body, body);
        }
        if self.traffic.open.fetch_sub(1, SeqCst) == 1 {
            self.traffic.watch.wake();
        }
    }
}

pub struct Followed {
    body: Body,
    stream: Arc<Stream>,
}

impl HttpBody for Followed {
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
    stream: Arc<Stream>,
}

impl Chunk {
    fn new(bytes: Bytes, stream: &Arc<Stream>) -> Self {
        if stream.traffic.queued.fetch_add(1, SeqCst) == 0 {
            stream.traffic.watch.wake();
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
        self.stream.traffic.sent.fetch_add(count, SeqCst);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.stream.traffic.queued.fetch_sub(1, SeqCst);
    }
}
