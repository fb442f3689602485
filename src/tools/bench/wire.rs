//! An HTTP client that counts every byte on its socket.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::core::codec::Received;
use crate::core::time::MINUTE;
use crate::net::body::BoxError;

/// The most that the proxy can be told to take as a feed.
const LARGEST: usize = 1 << 30;

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The request's bytes on the socket.
    pub sent: usize,
    /// The answer's, head included.
    pub received: usize,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn coding(&self) -> Option<&str> {
        self.header("content-encoding").filter(|_| !self.body.is_empty())
    }

    pub fn decoded(&self) -> Result<Bytes, BoxError> {
        if self.coding().is_none() {
            return Ok(self.body.clone());
        }
        Ok(Received::of(&self.headers).ok_or("an unknown content coding")?.decode(&self.body, LARGEST)?.into())
    }
}

pub struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    counts: Arc<Counts>,
}

impl Connection {
    pub async fn open(server: SocketAddr) -> Result<Self, BoxError> {
        let (socket, counts) = (TcpStream::connect(server).await?, Arc::<Counts>::default());
        socket.set_nodelay(true)?;
        let (sender, driver) = handshake(TokioIo::new(Counted { socket, counts: Arc::clone(&counts) })).await?;
        tokio::spawn(driver);
        Ok(Self { sender, counts })
    }

    pub async fn get(&mut self, host: &str, path: &str, headers: &[(&str, &str)]) -> Result<Answer, BoxError> {
        let request = Request::get(path).header("host", host);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let exchange = async {
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request.body(Empty::new())?).await?.into_parts();
            Ok::<_, BoxError>((head, body.collect().await?.to_bytes()))
        };
        let (head, body) = tokio::time::timeout(5 * MINUTE, exchange).await??;
        let [sent, received] = [&self.counts.sent, &self.counts.received].map(|count| count.swap(0, Ordering::Relaxed));
        Ok(Answer { status: head.status, headers: head.headers, body, sent, received })
    }
}

#[derive(Default)]
struct Counts {
    sent: AtomicUsize,
    received: AtomicUsize,
}

struct Counted {
    socket: TcpStream,
    counts: Arc<Counts>,
}

impl AsyncRead for Counted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        self.counts.received.fetch_add(buffer.filled().len() - before, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Counted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.socket).poll_write(cx, bytes))?;
        self.counts.sent.fetch_add(written, Ordering::Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
