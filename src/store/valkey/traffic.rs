//! Tells a server that is silent from one that is busy with a podcast, by the bytes that move on its connection.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, timeout_at};

/// For as long as this many bytes move in each `EXTENSION`, a call may pass its deadline.
const BUSY_BYTES: u64 = 256 << 10;
const EXTENSION: Duration = Duration::from_millis(450);

/// The bytes that a connection has read and written.
#[derive(Clone, Default)]
pub struct Traffic(Arc<AtomicU64>);

impl Traffic {
    /// Returns `None` if the reply is late, and no large transfer explains that.
    pub async fn await_reply<T>(&self, reply: impl Future<Output = T>, mut deadline: Instant) -> Option<T> {
        let mut reply = pin!(reply);
        loop {
            let before = self.0.load(Relaxed);
            match timeout_at(deadline, &mut reply).await {
                Ok(reply) => return Some(reply),
                Err(_) if self.0.load(Relaxed) - before >= BUSY_BYTES => deadline = Instant::now() + EXTENSION,
                Err(_) => return None,
            }
        }
    }

    fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Relaxed);
    }
}

pub struct CountedStream<S>(pub S, pub Traffic);

impl<S: AsyncRead + Unpin> AsyncRead for CountedStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(cx, buffer))?;
        self.1.add(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for CountedStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes).map_ok(|length| {
            self.1.add(length);
            length
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::io::{AsyncWriteExt, sink};

    use super::*;

    #[tokio::test]
    async fn a_call_outlasts_its_deadline_only_behind_a_large_transfer() {
        for (bytes, is_answered) in [(100, false), (1 << 20, true)] {
            let (traffic, mut polls) = (Traffic::default(), 0);
            let mut stream = CountedStream(sink(), traffic.clone());
            // It is ready at the first poll after the one at which the deadline is found to have passed.
            let mut passed = Box::pin(tokio::time::sleep(Duration::ZERO));
            let deadline = passed.deadline();
            (&mut passed).await;
            let reply = async {
                stream.write_all(&vec![0; bytes]).await.unwrap();
                poll_fn(|_| {
                    polls += 1;
                    if polls > 1 { Poll::Ready(()) } else { Poll::Pending }
                })
                .await;
            };
            assert_eq!(traffic.await_reply(reply, deadline).await.is_some(), is_answered);
        }
    }
}
