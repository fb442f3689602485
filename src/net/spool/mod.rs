//! Reading a download ahead to disk while its client is slow or has paused, as nginx does.
//!
//! An origin gives up on a peer that takes nothing for a minute or so. The socket buffers between it and us can hold
//! minutes of audio, so a listener who is still reading from us would look to the origin like one who has gone.

mod file;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
pub use file::SpooledFile;
use http_body_util::BodyExt;
use hyper::body::{Body as HttpBody, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::body::{Body, BoxError, Polled};
use super::open_files::FilePermit;
use crate::core::http::rate::TokenBuckets;
use crate::core::time::MINUTE;
use crate::runtime::blocking_queue::BlockingQueue;
use crate::runtime::clock::Clock;

/// In each `PERIOD` at least `PACE` bytes are taken from the origin. Only what the client leaves of them goes to disk.
const PACE: usize = 1 << 20;
const PERIOD: Duration = Duration::from_secs(5);
/// A body gets a task of its own only after this many bytes, which any client's buffers take at once.
const HAND_OVER_AFTER: usize = 32 << 10;
const PIECE: u64 = 64 << 10;
/// Each read or write occupies a thread, so without a limit a crowd of slow clients would start one each.
const CONCURRENT_IO: usize = 4;

type Item = Result<Frame<Bytes>, BoxError>;

/// The disk space that all downloads share.
pub struct Spool {
    folder: PathBuf,
    used: AtomicU64,
    io: BlockingQueue,
    warnings: Mutex<TokenBuckets<()>>,
    clock: Clock,
}

impl Spool {
    pub fn new(folder: PathBuf, clock: Clock) -> Self {
        let warnings = Mutex::new(TokenBuckets::new(1, MINUTE));
        Self { folder, used: 0.into(), io: BlockingQueue::new(CONCURRENT_IO), warnings, clock }
    }

    /// `capacity` is the most that all files together may hold.
    pub fn read_ahead(self: &Arc<Self>, body: Body, capacity: u64) -> Body {
        let length = body.size_hint().exact();
        if capacity == 0 || body.is_in_memory() || length.is_some_and(|length| length <= PACE as u64) {
            return body;
        }
        let backlog = Backlog { spool: Arc::clone(self), capacity, file: None, read: 0, written: 0 };
        Body::stream(SpooledBody { source: Source::Direct(body, Some(backlog)), passed: 0, length })
    }

    async fn run_io<T: Send + 'static>(&self, work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        self.io.run(work).await.map_err(io::Error::other)?
    }

    fn warn(&self, cause: &str) {
        if self.warnings.lock().take((), self.clock.now()) {
            tracing::warn!("{cause}; the origin may cut off slow downloads");
        }
    }
}

enum Source {
    Direct(Body, Option<Backlog>),
    /// `None` marks the end, so that a task that has died doesn't pass for one.
    Task(mpsc::Receiver<Option<Item>>),
}

struct SpooledBody {
    source: Source,
    passed: usize,
    length: Option<u64>,
}

impl HttpBody for SpooledBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        let item = match &mut this.source {
            Source::Direct(body, _) => ready!(Pin::new(body).poll_frame(cx)),
            Source::Task(items) => ready!(items.poll_recv(cx)).unwrap_or_else(|| Some(Err("spooling failed".into()))),
        };
        this.passed += item.as_ref().and_then(|item| item.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
        if let Source::Direct(body, backlog) = &mut this.source
            && this.passed >= HAND_OVER_AFTER
            && let Some(backlog) = backlog.take()
        {
            let (sender, items) = mpsc::channel(1);
            tokio::spawn(pump(std::mem::take(body), backlog, sender));
            this.source = Source::Task(items);
        }
        Poll::Ready(item)
    }

    fn is_end_stream(&self) -> bool {
        self.length == Some(self.passed as u64)
    }

    fn size_hint(&self) -> SizeHint {
        let left = self.length.map(|length| length.saturating_sub(self.passed as u64));
        left.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

/// Moves the body to the client, until it ends or the client is gone.
async fn pump(mut origin: Body, mut backlog: Backlog, client: mpsc::Sender<Option<Item>>) {
    let clock = backlog.spool.clock.clone();
    // `behind` is what may be read ahead, and `taken` what was read in this period.
    let (mut period, mut behind, mut taken) = (clock.sleep(PERIOD), 0, 0);
    // What follows the backlog and could not be added to it: the end, trailers, an error, or data that found no room.
    let mut held: Option<Option<Item>> = None;
    loop {
        let has_output = !backlog.is_empty() || held.is_some();
        tokio::select! {
            biased;
            permit = client.reserve(), if has_output => {
                let Ok(permit) = permit else { return };
                let item = if backlog.is_empty() {
                    held.take().flatten()
                } else {
                    Some(backlog.pop().await.map(Frame::data).map_err(Into::into))
                };
                let is_last = !matches!(item, Some(Ok(_)));
                permit.send(item);
                if is_last {
                    return;
                }
            }
            () = client.closed() => return,
            () = &mut period => (period, behind, taken) = (clock.sleep(PERIOD), PACE.saturating_sub(taken), 0),
            item = origin.frame(), if held.is_none() && (behind > 0 || !has_output) => {
                let length = item.as_ref().and_then(|item| item.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
                taken += length.saturating_sub(behind);
                behind = behind.saturating_sub(length);
                held = Some(item);
            }
        }
        if behind > 0
            && client.capacity() == 0
            && let Some(Some(Ok(frame))) = &held
            && let Some(data) = frame.data_ref()
        {
            if backlog.push(data.clone()).await {
                held = None;
            } else {
                behind = 0;
            }
        }
    }
}

/// What one download has read ahead, in a file without a name.
struct Backlog {
    spool: Arc<Spool>,
    capacity: u64,
    file: Option<Arc<(File, FilePermit)>>,
    read: u64,
    written: u64,
}

impl Backlog {
    fn is_empty(&self) -> bool {
        self.read == self.written
    }

    /// Returns whether there was room.
    async fn push(&mut self, data: Bytes) -> bool {
        let permit = if self.file.is_none() { FilePermit::spare() } else { None };
        if self.file.is_none() && permit.is_none() {
            self.spool.warn("the limit on open files leaves no room for more spool files");
            return false;
        }
        let (length, start) = (data.len() as u64, self.written);
        let with_room = |used: u64| Some(used + length).filter(|used| *used <= self.capacity);
        if self.spool.used.fetch_update(Relaxed, Relaxed, with_room).is_err() {
            self.spool.warn("[limits] spool is used up");
            return false;
        }
        // Counted before the wait, so that a drop gives it back.
        self.written += length;
        let (file, spool) = (self.file.clone(), Arc::clone(&self.spool));
        let write = move || {
            let create = || tempfile::tempfile_in(&spool.folder).or_else(|_| tempfile::tempfile());
            let file = match permit {
                Some(permit) => Arc::new((create()?, permit)),
                None => file.ok_or(io::ErrorKind::NotFound)?,
            };
            file.0.write_all_at(&data, start).map(|()| file)
        };
        match self.spool.run_io(write).await {
            Ok(file) => self.file = Some(file),
            Err(error) => {
                self.spool.used.fetch_sub(length, Relaxed);
                self.written = start;
                self.spool.warn(&format!("cannot spool to {}: {error}", self.spool.folder.display()));
            }
        }
        self.written == start + length
    }

    async fn pop(&mut self) -> io::Result<Bytes> {
        let (file, start) = (self.file.clone().ok_or(io::ErrorKind::NotFound)?, self.read);
        let mut piece = vec![0; PIECE.min(self.written - start) as usize];
        let piece = self.spool.run_io(move || file.0.read_exact_at(&mut piece, start).map(|()| piece)).await?;
        self.read += piece.len() as u64;
        if self.is_empty() {
            self.clear();
        }
        Ok(piece.into())
    }

    fn clear(&mut self) {
        self.spool.used.fetch_sub(self.written, Relaxed);
        (self.file, self.read, self.written) = (None, 0, 0);
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.clear();
    }
}
