//! An open connection, and what is recorded about it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use http::Extensions;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::open_files::FilePermit;
use crate::net::tls::Chain;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// The bytes of HTTP that a client's connections have carried, with heads and chunk framing.
#[derive(Default)]
pub struct Traffic {
    pub sent: AtomicUsize,
    pub received: AtomicUsize,
}

/// What hyper's pool doesn't tell of a connection. hyper attaches it to each response and error.
#[derive(Clone)]
pub struct ConnectionInfo {
    /// Which of the `Failover`'s addresses the connection goes to.
    pub address_index: usize,
    pub chain: Option<Arc<Chain>>,
    has_answered: Arc<AtomicBool>,
}

impl ConnectionInfo {
    pub fn of(connection: &Connected) -> Option<Self> {
        let mut extras = Extensions::new();
        connection.get_extras(&mut extras);
        extras.remove()
    }

    /// Takes the info out of a response's extensions, and notes that its connection has answered.
    pub fn mark_answered(response: &mut Extensions) {
        if let Some(Self { has_answered, .. }) = response.remove() {
            has_answered.store(true, Ordering::Relaxed);
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }
}

pub struct Socket {
    stream: Box<dyn Stream>,
    info: ConnectionInfo,
    traffic: Option<Arc<Traffic>>,
    permit: Option<FilePermit>,
}

impl Socket {
    pub fn new(
        stream: Box<dyn Stream>,
        address_index: usize,
        chain: Option<Chain>,
        traffic: Option<Arc<Traffic>>,
        permit: Option<FilePermit>,
    ) -> Self {
        Self {
            stream,
            info: ConnectionInfo { address_index, chain: chain.map(Arc::new), has_answered: Arc::default() },
            traffic,
            permit,
        }
    }

    fn count_sent(&self, written: usize) -> usize {
        if let Some(traffic) = &self.traffic {
            traffic.sent.fetch_add(written, Ordering::Relaxed);
        }
        written
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let connected = Connected::new().extra(self.info.clone());
        // When descriptors are short, a socket closes after its response instead of idling in the pool.
        if self.permit.as_ref().is_some_and(|permit| !permit.is_spare) {
            connected.poison();
        }
        connected
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        if let Some(traffic) = &self.traffic {
            traffic.received.fetch_add(buffer.filled().len() - before, Ordering::Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes).map_ok(|written| self.count_sent(written))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices).map_ok(|written| self.count_sent(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
