//! A feed while it arrives. What finds no room in memory goes to the spool, so a slow origin holds up no other.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::{BodyStream, StreamBody};

use super::LARGE_BODY;
use super::pool::{MemoryPool, Reservation};
use crate::engine::upstreams::Upstreams;
use crate::net::body::Body;
use crate::net::spool::{Spool, SpooledFile};

/// Less than this is not worth a write to the spool.
const MIN_WRITE: usize = 16 << 10;

pub struct IncomingBodies {
    pool: Arc<MemoryPool>,
    spool: Arc<Spool>,
    upstreams: Arc<Upstreams>,
}

impl IncomingBodies {
    pub fn new(capacity: u64, spool: Arc<Spool>, upstreams: Arc<Upstreams>) -> Self {
        Self { pool: MemoryPool::new(capacity), spool, upstreams }
    }

    pub fn begin(&self) -> Buffer {
        let file = self.spool.file(self.upstreams.config().limits.spool);
        Buffer { file, tail: Vec::new(), reservation: self.pool.charge(0) }
    }

    pub fn has_queue(&self) -> bool {
        self.pool.has_queue()
    }
}

/// What has arrived of a body: the `file`, which is mostly empty, and then the `tail`.
pub struct Buffer {
    file: SpooledFile,
    tail: Vec<u8>,
    reservation: Reservation,
}

impl Buffer {
    pub fn extend(&mut self, data: &[u8]) {
        self.tail.extend_from_slice(data);
    }

    pub fn length(&self) -> usize {
        self.file.length() + self.tail.len()
    }

    /// The whole body, until `make_room` has been called.
    pub fn tail(&self) -> &[u8] {
        &self.tail
    }

    /// `left` is what is known to follow. A crowd of bodies that are known to be large is so counted from its start.
    pub fn needs_room(&self, left: usize) -> bool {
        self.length().saturating_add(left) >= LARGE_BODY && self.tail.len() >= MIN_WRITE.max(self.reservation.bytes())
    }

    /// Finds room for the tail: in memory, else in the spool, and else by waiting.
    pub async fn make_room(&mut self, left: usize) {
        let wanted = self.tail.len() + LARGE_BODY;
        if self.file.length() == 0 && self.reservation.try_grow(wanted) {
            return self.tail.reserve_exact(left);
        }
        if self.file.append(&self.tail).await {
            self.tail = Vec::new();
            return self.reservation.clear();
        }
        self.reservation.grow_in_turn(wanted).await;
    }

    pub fn finish(mut self) -> BufferedBody {
        self.tail.shrink_to_fit();
        let file = (self.file.length() > 0).then(|| Arc::new(self.file));
        BufferedBody { file, tail: self.tail.into(), reservation: self.reservation }
    }
}

pub struct BufferedBody {
    file: Option<Arc<SpooledFile>>,
    tail: Bytes,
    reservation: Reservation,
}

impl BufferedBody {
    pub fn length(&self) -> usize {
        self.file.as_ref().map_or(0, |file| file.length()) + self.tail.len()
    }

    /// The whole body, unless a part is in the spool.
    pub fn in_memory(&self) -> Option<&Bytes> {
        self.file.is_none().then_some(&self.tail)
    }

    /// The caller must hold a reservation for the result.
    pub async fn load(&self) -> io::Result<Bytes> {
        let Some(file) = &self.file else { return Ok(self.tail.clone()) };
        let mut whole = Arc::clone(file).read_all(self.tail.len()).await?;
        whole.extend_from_slice(&self.tail);
        Ok(whole.into())
    }

    /// The body for a client, followed by what is still to come.
    pub fn replay(self, rest: Body) -> Body {
        let end = Body::replay(self.reservation.attach(self.tail), rest);
        match self.file {
            Some(file) => Body::stream(StreamBody::new(BodyStream::new(file.into_body()).chain(BodyStream::new(end)))),
            None => end,
        }
    }
}
