//! The limit on readers' connections. At the limit, a new connection evicts an idle one.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::core::time::{MINUTE, Time};

const MAX_QUEUED: usize = 256;
const MAX_WAIT: Duration = Duration::from_millis(500);

/// When a connection was accepted. A server that is stopping closes the usual ones first.
#[derive(Clone, Copy)]
pub enum Generation {
    Usual = 1,
    /// After stopping had begun.
    Late = 2,
}

#[derive(Default)]
pub struct ConnectionLimiter {
    open: AtomicUsize,
    /// Connections that wait for a permit, or are being sent their 503.
    queued: AtomicUsize,
    /// Those of the queued connections that still wait for a permit.
    waiting: AtomicUsize,
    /// The latest generation that is to close, or 0.
    closing: AtomicU8,
    /// Wakes the oldest connection that has not been asked to close.
    evict: Notify,
    released: Notify,
    refused: AtomicU64,
    /// When refusals were last logged, and how many there had been by then.
    reported: Mutex<(Time, u64)>,
}

/// One unit of a bounded counter, which is given back on drop.
pub struct Slot<'a>(&'a AtomicUsize);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// The right to keep one connection open.
pub struct Permit<'a>(&'a ConnectionLimiter);

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, SeqCst);
        if self.0.has_waiters() {
            self.0.released.notify_one();
        }
    }
}

fn increment_below(count: &AtomicUsize, limit: usize) -> bool {
    count.fetch_update(SeqCst, SeqCst, |taken| (taken < limit).then_some(taken + 1)).is_ok()
}

impl ConnectionLimiter {
    pub fn try_acquire(&self, limit: usize) -> Option<Permit<'_>> {
        increment_below(&self.open, limit).then(|| Permit(self))
    }

    /// Evicts an idle connection for its permit. The error has a slot in which to send a 503, unless the queue is full.
    pub async fn acquire(&self, limit: usize) -> Result<Permit<'_>, Option<Slot<'_>>> {
        let slot_in = |count| increment_below(count, MAX_QUEUED).then(|| Slot(count));
        let queued = slot_in(&self.queued);
        let acquired = async {
            let _waiting = slot_in(&self.waiting);
            loop {
                if let Some(permit) = self.try_acquire(limit) {
                    return permit;
                }
                self.evict.notify_one();
                self.released.notified().await;
            }
        };
        if queued.is_some()
            && let Ok(permit) = timeout(MAX_WAIT, acquired).await
        {
            return Ok(permit);
        }
        self.refused.fetch_add(1, SeqCst);
        Err(queued)
    }

    /// Returns when the calling connection is to close gracefully, because of an eviction or a shutdown.
    pub async fn close_requested(&self, generation: Generation) {
        loop {
            let evicted = self.evict.notified();
            if self.closing.load(SeqCst) >= generation as u8 {
                return;
            }
            evicted.await;
            if self.has_waiters() {
                return;
            }
        }
    }

    /// Passes an eviction on, from a connection that cannot close at once.
    pub fn evict_another(&self) {
        if self.has_waiters() {
            self.evict.notify_one();
        }
    }

    pub fn close(&self, generation: Generation) {
        self.closing.fetch_max(generation as u8, SeqCst);
        self.evict.notify_waiters();
    }

    /// `limit` names the limit that is in force.
    pub fn log_refusals(&self, now: Time, limit: &str) {
        let mut reported = self.reported.lock();
        let ((logged, earlier), refused) = (*reported, self.refused());
        if refused > earlier && !now.is_within(MINUTE, logged) {
            *reported = (now, refused);
            tracing::warn!("refused {} connections over {limit}", refused - earlier);
        }
    }

    pub fn open(&self) -> usize {
        self.open.load(SeqCst)
    }

    pub fn refused(&self) -> u64 {
        self.refused.load(SeqCst)
    }

    pub fn is_closing(&self) -> bool {
        self.closing.load(SeqCst) > 0
    }

    fn has_waiters(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }
}
