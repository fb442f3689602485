//! A client's socket, which gives up on a client that has stopped reading or has gone.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::wire::Wire;
use crate::proxy::{Pace, Tunnel};

/// How long a client may go on uploading after its answer, before we close on it.
const LINGER: Duration = Duration::from_secs(2);

/// What a connection and its socket need to know of the request that they are serving.
#[derive(Default)]
pub struct Exchange {
    pub has_upload: AtomicBool,
    /// The answer has no length, and may never end.
    pub open_ended: AtomicBool,
    /// Only the end of the connection marks the end of the answer.
    pub ends_by_close: AtomicBool,
    /// The answer is at hand, and the connection closes after it.
    pub ends_soon: AtomicBool,
    pub requests: AtomicU64,
    /// All that hyper waits for is the next.
    pub awaits_head: AtomicBool,
    /// There is to be no other.
    pub is_last: AtomicBool,
    pub tunnel: Mutex<Option<Box<Tunnel>>>,
}

type Timer = Option<Pin<Box<Sleep>>>;

pub struct Socket {
    wire: Wire,
    exchange: Arc<Exchange>,
    limit: Duration,
    pace: Pace,
    /// Runs from the end of what the client sends until a write succeeds.
    stall: Timer,
    linger: Timer,
}

impl Socket {
    pub fn new(wire: Wire, exchange: Arc<Exchange>, limit: Duration) -> Self {
        Self { wire, exchange, limit, pace: Pace::new(limit), stall: None, linger: None }
    }

    fn poll_stall(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(self.limit))).as_mut().poll(cx));
        Poll::Ready(io::Error::new(io::ErrorKind::TimedOut, "the client left during a silent answer"))
    }

    fn watch_write(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = written else {
            ready!(self.pace.poll_expired(cx));
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client reads too slowly")));
        };
        self.stall = None;
        Poll::Ready(written.inspect(|length| self.pace.moved(*length)))
    }

    /// Without a write, a client that has gone looks like one that has only finished sending.
    /// Either may wait for the next bytes, but not for ever.
    fn poll_gone(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        match ready!(
            self.wire
                .stream()
                .map_or_else(|lost| Poll::Ready(Err(lost)), |stream| stream.poll_peek(cx, &mut ReadBuf::new(&mut [0])))
        ) {
            Ok(0) => self.poll_stall(cx),
            Ok(_) => Poll::Pending,
            Err(error) => Poll::Ready(error),
        }
    }

    /// Closing on unread bytes resets the connection, which can destroy an early answer such as a 413.
    fn poll_discard_upload(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut scratch = [0; 8 << 10];
        while self.linger.get_or_insert_with(|| Box::pin(sleep(LINGER))).as_mut().poll(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut scratch);
            if ready!(self.wire.poll_read(cx, &mut buffer)).is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(())
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.wire.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let ends_soon = self.exchange.ends_soon.load(Relaxed);
        let written = self.wire.poll_send(cx, slices, ends_soon);
        self.watch_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// TCP has nothing to flush, but hyper calls this each time before it waits for more of an answer.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.exchange.open_ended.load(Relaxed)
            && let Poll::Ready(error) = self.poll_gone(cx)
        {
            return Poll::Ready(Err(error));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.exchange.ends_by_close.store(false, Relaxed);
        if self.linger.is_none() {
            self.wire.shutdown()?;
        }
        if self.exchange.has_upload.load(Relaxed) {
            ready!(self.poll_discard_upload(cx));
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A reset is the only way to tell an HTTP/1.0 client that what it got is not the whole.
        if self.exchange.ends_by_close.load(Relaxed) {
            let _ = self.wire.stream().and_then(|stream| stream.set_zero_linger());
        }
    }
}
