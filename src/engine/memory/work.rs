//! The admission rule: all work on a whole document first waits its turn for the memory that it will need.
//!
//! Work holds one reservation from its start to its end, and what it calls reserves nothing more. So whoever has a
//! turn can always finish.

use std::sync::Arc;
use std::time::Duration;

use super::MemoryBudget;
use super::pool::{MemoryPool, Reservation};
use crate::core::feed::{DocumentSize, MAX_ITEMS};
use crate::runtime::clock::Clock;

/// A reader waits this long for a turn, and is then refused. Most feed readers give up after 20 or 30 seconds.
pub const MAX_WAIT: Duration = Duration::from_secs(15);
/// Work holds this many copies of a document: the old and the new one, and their stored or compressed forms.
const COPIES: u64 = 5;
/// The index of an item in two documents, and its row if it leaves the feed.
const BYTES_PER_ITEM: u64 = 2200;
/// A document may always have this many items, however little memory there is.
const MIN_ITEMS: u64 = 10_000;
/// Even work on a tiny document has buffers, and reads items that have left it.
const MIN_COST: u64 = 128 << 10;
/// Work up to this cost has a queue of its own, so that blogs don't wait for podcasts.
const MAX_SMALL_COST: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("large feeds have used up `memory` for too long")]
pub struct OutOfMemory;

#[derive(Clone)]
pub struct WorkQueue {
    small: Arc<MemoryPool>,
    large: Arc<MemoryPool>,
    one_document: u64,
    clock: Clock,
}

fn cost(size: DocumentSize) -> usize {
    let cost = size.bytes.saturating_mul(COPIES).saturating_add(size.items.saturating_mul(BYTES_PER_ITEM));
    cost.clamp(MIN_COST, (usize::MAX / 4) as u64) as usize
}

/// The result of shared work. It counts until each reader's task has picked it up, however busy their threads are.
#[derive(Clone)]
pub struct Counted<T> {
    pub value: T,
    _reservation: Arc<Reservation>,
}

impl WorkQueue {
    pub fn new(budget: &MemoryBudget, clock: Clock) -> Self {
        let (small, large) = (MemoryPool::new(budget.small_work), MemoryPool::new(budget.large_work));
        Self { small, large, one_document: budget.one_document, clock }
    }

    pub async fn reserve(&self, size: DocumentSize, wait: Duration) -> Result<Reservation, OutOfMemory> {
        self.clock.within(wait, self.pool(cost(size)).reserve(cost(size))).await.ok_or(OutOfMemory)
    }

    pub fn try_reserve(&self, size: DocumentSize) -> Option<Reservation> {
        self.pool(cost(size)).try_reserve(cost(size))
    }

    /// Makes a reservation do for a document that has turned out larger. Returns false if that has to queue again.
    pub fn extend(&self, reservation: &mut Reservation, size: DocumentSize) -> bool {
        if cost(size) <= reservation.bytes() + reservation.bytes() / 4 {
            reservation.grow(cost(size));
            return true;
        }
        self.try_reserve(size).map(|larger| *reservation = larger).is_some()
    }

    /// Counts bytes that are in memory already, so that no more work starts in their place.
    pub fn charge(&self, bytes: usize) -> Reservation {
        self.pool(bytes).charge(bytes)
    }

    /// Counts a result of `bytes` against the queue for documents of that `size`.
    pub fn count<T>(&self, value: T, bytes: usize, size: DocumentSize) -> Counted<T> {
        Counted { value, _reservation: Arc::new(self.pool(cost(size)).charge(bytes)) }
    }

    /// The most items that a document of this length may have and still be split.
    pub fn max_items(&self, length: usize) -> usize {
        let room = self.one_document.saturating_sub(COPIES * length as u64);
        (room / BYTES_PER_ITEM).clamp(MIN_ITEMS, MAX_ITEMS as u64) as usize
    }

    pub fn has_queue(&self) -> bool {
        self.large.has_queue()
    }

    /// How many documents of this size can be worked on at once.
    pub fn room_for(&self, size: DocumentSize) -> usize {
        self.large.capacity() / cost(size)
    }

    fn pool(&self, cost: usize) -> &Arc<MemoryPool> {
        if cost <= MAX_SMALL_COST { &self.small } else { &self.large }
    }
}
