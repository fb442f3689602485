//! Large bodies while they are sent. A slow reader keeps one in memory after its eviction, so each is counted; and
//! those that find no room are sent from the spool.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use parking_lot::Mutex;

use super::LARGE_BODY;
use super::pool::{MemoryPool, Reservation};
use super::work::{MAX_WAIT, OutOfMemory, WorkQueue};
use crate::core::digest::Digest;
use crate::engine::upstreams::Upstreams;
use crate::net::body::Body;
use crate::net::spool::{Spool, SpooledFile};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::SingleFlight;
use crate::runtime::workers::Workers;

/// Where a body lies and how long it is. That identifies it for as long as anyone holds it.
type Address = (usize, usize);

/// Neither memory nor the spool has room for a body of this length.
pub struct NoRoom(usize);

pub struct OutgoingBodies {
    pool: Arc<MemoryPool>,
    /// A body counts once, however many readers are taking it.
    in_memory: Mutex<HashMap<Address, Weak<Bytes>>>,
    on_disk: Mutex<HashMap<Digest, Weak<SpooledFile>>>,
    spooling: SingleFlight<Address, Option<Arc<SpooledFile>>>,
    spool: Arc<Spool>,
    work: WorkQueue,
    upstreams: Arc<Upstreams>,
    workers: Workers,
    clock: Clock,
}

struct SharedBytes(Arc<Bytes>);

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn address(bytes: &Bytes) -> Address {
    (bytes.as_ptr().addr(), bytes.len())
}

impl OutgoingBodies {
    pub fn new(capacity: u64, spool: Arc<Spool>, work: WorkQueue, upstreams: Arc<Upstreams>, clock: Clock) -> Self {
        Self {
            pool: MemoryPool::new(capacity),
            in_memory: Mutex::default(),
            on_disk: Mutex::default(),
            spooling: SingleFlight::default(),
            workers: Workers::for_this_machine(),
            spool,
            work,
            upstreams,
            clock,
        }
    }

    /// The response's body must be in memory. `room` is what [`Self::wait_for_room`] gave after an earlier attempt.
    pub async fn admit(
        self: &Arc<Self>,
        response: &mut Response<Body>,
        room: Option<Reservation>,
    ) -> Result<(), NoRoom> {
        if response.body().size_hint().lower() >= LARGE_BODY as u64 {
            *response.body_mut() = Box::pin(self.place(std::mem::take(response.body_mut()), room)).await?;
        }
        Ok(())
    }

    /// The body has been dropped by now, since nothing would count it during the wait.
    pub async fn wait_for_room(&self, NoRoom(length): NoRoom) -> Result<Reservation, OutOfMemory> {
        self.clock.within(MAX_WAIT, self.pool.reserve(length)).await.ok_or(OutOfMemory)
    }

    async fn place(self: &Arc<Self>, body: Body, room: Option<Reservation>) -> Result<Body, NoRoom> {
        let bytes = body.collect().await.or(Err(NoRoom(0)))?.to_bytes();
        if let Some(counted) = self.count(&bytes, room) {
            return Ok(Bytes::from_owner(SharedBytes(counted)).into());
        }
        let (address @ (_, length), work) = (address(&bytes), &self.work);
        let mut flight = self.spooling.join(&address, |_| Arc::clone(self).write(bytes.clone(), work.charge(length)));
        let file = self.clock.within(MAX_WAIT, flight.result()).await;
        file.and_then(Result::ok).flatten().map(SpooledFile::into_body).ok_or(NoRoom(length))
    }

    fn count(&self, bytes: &Bytes, room: Option<Reservation>) -> Option<Arc<Bytes>> {
        let mut bodies = self.in_memory.lock();
        if let Some(counted) = bodies.get(&address(bytes)).and_then(Weak::upgrade) {
            return Some(counted);
        }
        bodies.retain(|_, body| body.strong_count() > 0);
        let mut reservation = room.or_else(|| self.pool.try_reserve(bytes.len()))?;
        reservation.grow(bytes.len());
        let counted = Arc::new(reservation.attach(bytes.clone()));
        bodies.insert(address(bytes), Arc::downgrade(&counted));
        Some(counted)
    }

    /// The body counts as work until it is on the disk, so that bodies are made no faster than they are written.
    async fn write(self: Arc<Self>, bytes: Bytes, _counted: Reservation) -> Option<Arc<SpooledFile>> {
        let content = bytes.clone();
        let digest = self.workers.spawn(move || Digest::of(&content)).await.ok()?;
        let known = self.on_disk.lock().get(&digest).and_then(Weak::upgrade);
        if known.is_some() {
            return known;
        }
        let mut file = self.spool.file(self.upstreams.config().limits.spool);
        let file = file.append(&bytes).await.then(|| Arc::new(file))?;
        let mut files = self.on_disk.lock();
        files.retain(|_, file| file.strong_count() > 0);
        files.insert(digest, Arc::downgrade(&file));
        Some(file)
    }
}
