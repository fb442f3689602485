//! A whole body in the spool, which any number of clients read at their own pace.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use hyper::body::{Body as HttpBody, Frame, SizeHint};

use super::{Backlog, PIECE, Spool};
use crate::net::body::{Body, BoxError, Polled};

/// Its room is given back when its last reader is done.
pub struct SpooledFile(Backlog);

impl Spool {
    /// Returns `None`, and logs why, if the body cannot be stored.
    pub async fn store(self: &Arc<Self>, body: Bytes, capacity: u64) -> Option<Arc<SpooledFile>> {
        let mut backlog = Backlog { spool: Arc::clone(self), capacity, file: None, read: 0, written: 0 };
        (capacity > 0 && backlog.push(body).await).then(|| Arc::new(SpooledFile(backlog)))
    }
}

impl SpooledFile {
    pub fn into_body(self: Arc<Self>) -> Body {
        Body::stream(FileBody { file: self, position: 0, reading: None })
    }

    async fn read(self: Arc<Self>, start: u64) -> io::Result<Vec<u8>> {
        let file: Arc<File> = self.0.file.clone().ok_or(io::ErrorKind::NotFound)?;
        let mut piece = vec![0; PIECE.min(self.0.written - start) as usize];
        self.0.spool.run_io(move || file.read_exact_at(&mut piece, start).map(|()| piece)).await
    }
}

struct FileBody {
    file: Arc<SpooledFile>,
    position: u64,
    reading: Option<BoxFuture<'static, io::Result<Vec<u8>>>>,
}

impl HttpBody for FileBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let Self { file, position, reading } = self.get_mut();
        // A task of its own ends the read, and frees its permit, even if a stalled client's body is not polled again.
        let start = || {
            let task = tokio::spawn(Arc::clone(file).read(*position));
            Box::pin(async { task.await.map_err(io::Error::other)? }) as BoxFuture<'_, _>
        };
        let piece = ready!(reading.get_or_insert_with(start).as_mut().poll(cx));
        *reading = None;
        let piece = piece?;
        *position += piece.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(piece.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.position == self.file.0.written
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.file.0.written - self.position)
    }
}
