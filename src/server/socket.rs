//! A client's socket, which gives up on a client that has stopped reading.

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

use super::coalesce::HeldRecords;
use super::fair_share::FairShare;
use super::tcp::LazyStream;
use crate::proxy::{MinRate, Tunnel};

/// How long a client may go on uploading after its answer, before we close on it.
const LINGER: Duration = Duration::from_secs(2);

/// What a connection and its socket both need to know about the current request.
#[derive(Default)]
pub struct RequestState {
    pub has_upload: AtomicBool,
    /// The response has not begun, or its body is a stream.
    pub awaits_response: AtomicBool,
    /// Only the end of the connection marks the end of the response.
    pub ends_by_close: AtomicBool,
    /// All that is left to send is in memory, and the connection closes after it.
    pub ends_soon: AtomicBool,
    /// How many requests have come. Over HTTP/2, it stays at one.
    pub requests: AtomicU64,
    /// hyper is waiting only for the head of the next request.
    pub awaits_head: AtomicBool,
    /// The connection is closing, so the next response says `Connection: close`.
    pub is_last: AtomicBool,
    pub tunnel: Mutex<Option<Box<Tunnel>>>,
}

pub struct ClientSocket {
    stream: LazyStream,
    current: Arc<RequestState>,
    min_rate: MinRate,
    share: FairShare,
    held: HeldRecords,
    linger: Option<Pin<Box<Sleep>>>,
}

impl ClientSocket {
    pub fn new(stream: LazyStream, current: Arc<RequestState>, send_timeout: Duration) -> Self {
        Self {
            stream,
            current,
            min_rate: MinRate::new(send_timeout),
            share: FairShare::default(),
            held: HeldRecords::default(),
            linger: None,
        }
    }

    fn watch_write(&mut self, cx: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = written else {
            ready!(self.min_rate.poll_expired(cx));
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client reads too slowly")));
        };
        let length = written?;
        self.min_rate.moved(length);
        self.share.count(length);
        Poll::Ready(Ok(length))
    }

    /// Closing on unread bytes resets the connection, which can destroy an early 413 (RFC 9112 §9.6).
    fn poll_discard_upload(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut scratch = [0; 8 << 10];
        while self.linger.get_or_insert_with(|| Box::pin(sleep(LINGER))).as_mut().poll(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut scratch);
            if ready!(self.stream.poll_read(cx, &mut buffer)).is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(())
    }
}

impl AsyncRead for ClientSocket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let read = self.stream.poll_read(cx, buffer);
        if read.is_pending() && self.held.poll_overdue(cx) {
            self.stream.push()?;
        }
        read
    }
}

impl AsyncWrite for ClientSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let request = self.current.requests.load(Relaxed);
        ready!(self.share.poll_ready(cx, request, slices.iter().map(|slice| slice.len()).sum()));
        let has_more = self.held.holds(slices, request) || self.current.ends_soon.load(Relaxed);
        let written = self.stream.poll_send(cx, slices, has_more);
        self.watch_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.current.ends_by_close.store(false, Relaxed);
        if self.linger.is_none() {
            self.stream.shutdown()?;
        }
        if self.current.has_upload.load(Relaxed) {
            ready!(self.poll_discard_upload(cx));
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for ClientSocket {
    fn drop(&mut self) {
        // A reset is the only way to tell an HTTP/1.0 client that its response is incomplete (RFC 9112 §8).
        if self.current.ends_by_close.load(Relaxed) {
            let _ = self.stream.registered().and_then(|stream| stream.set_zero_linger());
        }
    }
}
