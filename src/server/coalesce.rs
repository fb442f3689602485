//! Putting TLS's small records into packets that are sent anyway. A packet of their own would cost 52 bytes of headers.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::ContentType;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::socket::RequestState;

/// A request follows the handshake at once, unless its client uses Nagle's algorithm and so waits to hear from us.
const MAX_HOLD: Duration = Duration::from_millis(2);

/// The session ticket and HTTP/2's settings, which wait in the kernel for the first response.
#[derive(Default)]
pub enum HeldRecords {
    #[default]
    NoneYet,
    Until(Pin<Box<Sleep>>),
    Sent,
}

impl HeldRecords {
    /// Returns whether a write is to wait. The flights that a client waits for begin with a record of another type.
    pub fn holds(&mut self, slices: &[IoSlice<'_>], requests: u64) -> bool {
        if matches!(self, Self::Sent) || requests > 0 {
            *self = Self::Sent;
            return false;
        }
        if slices.first().and_then(|slice| slice.first()) != Some(&ContentType::ApplicationData.into()) {
            return false;
        }
        if matches!(self, Self::NoneYet) {
            *self = Self::Until(Box::pin(sleep(MAX_HOLD)));
        }
        true
    }

    /// Returns true once, if the records have waited long enough.
    pub fn poll_overdue(&mut self, cx: &mut Context<'_>) -> bool {
        let Self::Until(deadline) = self else { return false };
        let is_overdue = deadline.as_mut().poll(cx).is_ready();
        if is_overdue {
            *self = Self::Sent;
        }
        is_overdue
    }
}

/// A TLS stream that tells its socket when it shuts down, so that `close_notify` shares the packet of the FIN.
pub struct ClosingTogether<S> {
    pub stream: S,
    pub current: Arc<RequestState>,
}

impl<S: AsyncRead + Unpin> AsyncRead for ClosingTogether<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ClosingTogether<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.current.ends_soon.store(true, Relaxed);
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
