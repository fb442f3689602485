//! A budget of bytes, which is handed out first come, first served.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

pub struct MemoryPool {
    capacity: usize,
    used: AtomicUsize,
    waiting: AtomicUsize,
    /// The first in the queue holds this, so that small requests cannot starve a large one.
    queue: Mutex<()>,
    freed: Notify,
    /// Its holder may grow past the capacity.
    overdraft: Arc<Mutex<()>>,
}

struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl MemoryPool {
    pub fn new(bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            capacity: usize::try_from(bytes).unwrap_or(usize::MAX),
            used: 0.into(),
            waiting: 0.into(),
            queue: Mutex::default(),
            freed: Notify::new(),
            overdraft: Arc::default(),
        })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn has_queue(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }

    /// Waits for room. More than the capacity is granted once the pool is empty.
    ///
    /// A caller that holds a part of this pool must not wait for another, since all holders might do the same.
    pub async fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        if let Some(reservation) = self.try_reserve(bytes) {
            return reservation;
        }
        self.waiting.fetch_add(1, SeqCst);
        let _waiter = Waiter(&self.waiting);
        let _first = self.queue.lock().await;
        loop {
            let freed = self.freed.notified();
            match self.take(bytes) {
                Some(reservation) => return reservation,
                None => freed.await,
            }
        }
    }

    pub fn try_reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        if self.has_queue() { None } else { self.take(bytes) }
    }

    /// Counts memory that is in use already, whether or not there is room. Others then wait the longer.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.used.fetch_add(bytes, SeqCst);
        Reservation { pool: Arc::clone(self), bytes, overdraft: None }
    }

    fn take(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let with_room = |used: usize| used.checked_add(bytes).filter(|sum| used == 0 || *sum <= self.capacity);
        self.used.fetch_update(SeqCst, SeqCst, with_room).ok()?;
        Some(Reservation { pool: Arc::clone(self), bytes, overdraft: None })
    }
}

/// A part of a pool. Dropping it gives that back.
pub struct Reservation {
    pool: Arc<MemoryPool>,
    bytes: usize,
    overdraft: Option<OwnedMutexGuard<()>>,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows to `bytes`, whether or not there is room.
    pub fn grow(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes);
        self.pool.used.fetch_add(more, SeqCst);
        self.bytes += more;
    }

    /// Grows to `bytes` if there is room now.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let more = self.pool.try_reserve(bytes.saturating_sub(self.bytes));
        more.map(|mut more| self.bytes += std::mem::take(&mut more.bytes)).is_some()
    }

    /// Gives everything back.
    pub fn clear(&mut self) {
        *self = self.pool.charge(0);
    }

    /// Grows to `bytes` once there is room. Bodies that arrive side by side could fill the pool with none of them
    /// complete, so one reservation at a time may go past its capacity.
    pub async fn grow_in_turn(&mut self, bytes: usize) {
        if self.overdraft.is_none() && bytes > self.bytes {
            tokio::select! {
                biased;
                mut more = self.pool.reserve(bytes - self.bytes) => self.bytes += std::mem::take(&mut more.bytes),
                overdraft = Arc::clone(&self.pool.overdraft).lock_owned() => self.overdraft = Some(overdraft),
            }
        }
        self.grow(bytes);
    }

    /// A connection drops a body as soon as it has queued the bytes, so the reservation must travel with those.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        if self.bytes == 0 { bytes } else { Bytes::from_owner(ReservedBytes { bytes, _reservation: self }) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.pool.used.fetch_sub(self.bytes, SeqCst);
            self.pool.freed.notify_waiters();
        }
    }
}

struct ReservedBytes {
    bytes: Bytes,
    _reservation: Reservation,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn nobody_overtakes_a_request_that_waits_unless_that_gives_up() {
        let pool = MemoryPool::new(10);
        let held = pool.try_reserve(6).unwrap();
        let (mut large, mut small) = (Box::pin(pool.reserve(25)), pin!(pool.reserve(1)));
        assert!((&mut large).now_or_never().is_none() && (&mut small).now_or_never().is_none());
        assert!(pool.try_reserve(1).is_none());

        drop(held);
        let alone = large.now_or_never().unwrap();
        assert!((&mut small).now_or_never().is_none());
        drop(alone);
        let _small = small.now_or_never().unwrap();
        assert!(pool.reserve(10).now_or_never().is_none());
        assert!(pool.try_reserve(9).is_some());
    }

    #[test]
    fn of_the_bodies_that_fill_a_pool_one_at_a_time_may_go_on() {
        let pool = MemoryPool::new(10);
        let (mut first, mut second) = (pool.try_reserve(5).unwrap(), pool.try_reserve(5).unwrap());
        for bytes in [8, 30] {
            first.grow_in_turn(bytes).now_or_never().unwrap();
        }
        let mut growing = Box::pin(second.grow_in_turn(8));
        assert!((&mut growing).now_or_never().is_none());
        drop(first);
        growing.now_or_never().unwrap();
        assert!(pool.try_reserve(3).is_none() && pool.try_reserve(2).is_some());
    }
}
