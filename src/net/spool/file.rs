//! A whole body in the spool, which any number of clients read at their own pace.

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

/// One write takes so much, which is copied for it. Each of a crowd holds such a copy while it waits for the disk.
const WRITE_SIZE: usize = 128 << 10;

/// Its room is given back when its last reader is done.
pub struct SpooledFile {
    backlog: Backlog,
    /// What the appends that succeeded have written.
    length: u64,
}

impl Spool {
    /// An empty file, which is created only when it is first written to. `capacity` is that of the whole spool.
    pub fn file(self: &Arc<Self>, capacity: u64) -> SpooledFile {
        SpooledFile {
            backlog: Backlog { spool: Arc::clone(self), capacity, file: None, read: 0, written: 0 },
            length: 0,
        }
    }
}

impl SpooledFile {
    pub fn length(&self) -> usize {
        self.length as usize
    }

    /// Appends all or nothing, and logs the cause of a failure. Once one has failed or was cancelled, so do all others.
    pub async fn append(&mut self, data: &[u8]) -> bool {
        if self.backlog.capacity == 0 || self.backlog.written != self.length {
            return false;
        }
        for part in data.chunks(WRITE_SIZE) {
            if !self.backlog.push(Bytes::copy_from_slice(part)).await {
                self.backlog.capacity = 0;
                return false;
            }
        }
        self.length = self.backlog.written;
        true
    }

    pub fn into_body(self: Arc<Self>) -> Body {
        Body::stream(FileBody { file: self, position: 0, reading: None })
    }

    /// The result has room for `spare` bytes more.
    pub async fn read_all(self: Arc<Self>, spare: usize) -> io::Result<Vec<u8>> {
        let length = self.length();
        self.read(0, length, spare).await
    }

    async fn read(self: Arc<Self>, start: u64, length: usize, spare: usize) -> io::Result<Vec<u8>> {
        let file = self.backlog.file.clone().ok_or(io::ErrorKind::NotFound)?;
        let read = move || {
            let mut piece = vec![0; length + spare];
            piece.truncate(length);
            file.0.read_exact_at(&mut piece, start).map(|()| piece)
        };
        self.backlog.spool.run_io(read).await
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
        let length = PIECE.min(file.length - *position) as usize;
        let start = || Box::pin(Arc::clone(file).read(*position, length, 0)) as BoxFuture<'_, _>;
        let piece = ready!(reading.get_or_insert_with(start).as_mut().poll(cx));
        *reading = None;
        let piece = piece?;
        *position += piece.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(piece.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.position == self.file.length
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.file.length - self.position)
    }
}
