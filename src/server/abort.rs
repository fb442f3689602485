//! Noticing that an HTTP/1 client has left while its response is awaited, so that its request is dropped and the
//! origin's socket with it. nginx does the same unless `proxy_ignore_client_abort` is on.
//!
//! Until we write, a client that has gone looks like one that has only closed its sending side. So neither is given up
//! before the response has been silent for `GRACE`. That also lets a request reach the origin whose sender never meant
//! to wait, such as a purge or WordPress's call of its own cron.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket::RequestState;
use crate::runtime::clock::{Clock, Sleep};

const GRACE: Duration = Duration::from_secs(1);
/// The end of a stream shows only once all before it is read, such as a pipelined request.
const MAX_READ_AHEAD: usize = 8 << 10;

/// A stream whose flush fails once the client has left. It lies above TLS, where a `close_notify` ends the stream too.
pub struct AbortWatch<S> {
    stream: S,
    current: Arc<RequestState>,
    clock: Clock,
    /// A response that is ready at once never needs this.
    wait: Option<Box<Wait>>,
}

/// A wait for a response, or for more of it.
struct Wait {
    /// This is `None` once it has run out.
    grace: Option<Sleep>,
    read_ahead: Vec<u8>,
}

impl<S: AsyncRead + Unpin> AbortWatch<S> {
    pub fn new(stream: S, current: &Arc<RequestState>, clock: &Clock) -> Self {
        Self { stream, current: Arc::clone(current), clock: clock.clone(), wait: None }
    }

    fn note_progress(&mut self) {
        match &mut self.wait {
            None => {}
            Some(wait) if wait.read_ahead.is_empty() => self.wait = None,
            Some(wait) => wait.grace = Some(self.clock.sleep(GRACE)),
        }
    }

    fn note_write(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.note_progress();
        }
        written
    }

    /// Is ready when the client has left.
    fn poll_aborted(&mut self, cx: &mut Context<'_>) -> Poll<io::Error> {
        let begin = || Box::new(Wait { grace: Some(self.clock.sleep(GRACE)), read_ahead: Vec::new() });
        let wait = self.wait.get_or_insert_with(begin);
        if let Some(grace) = &mut wait.grace {
            ready!(grace.as_mut().poll(cx));
            wait.grace = None;
        }
        let mut scratch = [0; 1 << 10];
        while wait.read_ahead.len() < MAX_READ_AHEAD {
            let mut buffer = ReadBuf::new(&mut scratch);
            if let Err(error) = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut buffer)) {
                return Poll::Ready(error);
            }
            if buffer.filled().is_empty() {
                return Poll::Ready(io::Error::new(io::ErrorKind::ConnectionAborted, "the client left"));
            }
            wait.read_ahead.extend_from_slice(buffer.filled());
            // These may be bytes of an upload, for which hyper is waiting.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for AbortWatch<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        match self.wait.as_mut().map(|wait| &mut wait.read_ahead).filter(|ahead| !ahead.is_empty()) {
            Some(ahead) => buffer.put_slice(ahead.drain(..ahead.len().min(buffer.remaining())).as_slice()),
            None => ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?,
        }
        if buffer.filled().len() > before {
            self.note_progress();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for AbortWatch<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// hyper calls this each time before it waits for a response, or for more of one.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        if self.current.awaits_response.load(Relaxed)
            && let Poll::Ready(error) = self.poll_aborted(cx)
        {
            return Poll::Ready(Err(error));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
