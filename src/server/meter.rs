//! Counting the bytes of each HTTP/1 response as they are written, for the statistics and the access log.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body as HttpBody, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::app::{AccessRecord, App};
use crate::net::body::{Body, BoxError, Polled};

/// The byte counter of one connection.
pub struct Meter {
    app: Arc<App>,
    /// Bytes that were written, but are not yet attributed to a response.
    unrecorded: AtomicU64,
    is_flushed: AtomicBool,
    /// Responses that are complete but perhaps still in a buffer, with the lengths of their bodies.
    finished: Mutex<Vec<(AccessRecord, u64)>>,
}

impl Meter {
    pub fn new(app: Arc<App>) -> Arc<Self> {
        Arc::new(Self { app, unrecorded: 0.into(), is_flushed: true.into(), finished: Mutex::default() })
    }

    pub fn is_flushed(&self) -> bool {
        self.is_flushed.load(Relaxed)
    }

    /// Pipelined responses that were written together each count their own body, and an equal share of the heads.
    fn record(&self) {
        let mut finished = self.finished.lock();
        if finished.is_empty() {
            return;
        }
        let mut unrecorded = self.unrecorded.swap(0, Relaxed);
        let heads = unrecorded.saturating_sub(finished.iter().map(|(_, body)| body).sum());
        let count = finished.len();
        for (at, (record, body)) in finished.drain(..).enumerate() {
            let sent = if at + 1 == count { unrecorded } else { unrecorded.min(body + heads / count as u64) };
            unrecorded -= sent;
            self.app.record(record, sent, body.min(sent));
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.record();
    }
}

/// A response body that counts its length, and reports to the connection's meter when it is dropped.
pub struct MeteredBody {
    body: Body,
    length: u64,
    record: Option<(AccessRecord, Arc<Meter>)>,
}

impl MeteredBody {
    pub fn new(body: Body, record: Option<AccessRecord>, meter: &Arc<Meter>) -> Self {
        Self { body, length: 0, record: record.map(|record| (record, Arc::clone(meter))) }
    }
}

impl HttpBody for MeteredBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame {
            self.length += frame.data_ref().map_or(0, |data| data.len() as u64);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for MeteredBody {
    fn drop(&mut self) {
        if let Some((record, meter)) = self.record.take() {
            meter.finished.lock().push((record, self.length));
        }
    }
}

/// A stream that counts the bytes written to it.
pub struct MeteredStream<S> {
    stream: S,
    meter: Arc<Meter>,
    /// The start of a request, which is to be read again.
    unread: Bytes,
}

impl<S: AsyncRead + Unpin> MeteredStream<S> {
    pub fn new(stream: S, meter: &Arc<Meter>) -> Self {
        Self { stream, meter: Arc::clone(meter), unread: Bytes::new() }
    }

    /// Puts back what was read, and waits without a buffer for another byte. Returns false if none will come.
    pub async fn await_more(&mut self, read: Vec<u8>) -> bool {
        self.unread = read.into();
        let Ok(byte) = self.stream.read_u8().await else { return false };
        self.unread = [&self.unread[..], &[byte]].concat().into();
        true
    }
}

impl<S> MeteredStream<S> {
    fn count(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.meter.is_flushed.store(false, Relaxed);
        if let Poll::Ready(Ok(length)) = written {
            self.meter.unrecorded.fetch_add(length as u64, Relaxed);
        }
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for MeteredStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for MeteredStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.count(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.count(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper calls this when its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.meter.record();
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.meter.is_flushed.store(flushed.is_ready(), Relaxed);
        flushed
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
