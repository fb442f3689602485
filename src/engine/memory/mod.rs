//! How the `memory` setting is divided, and the accounting of the documents and bodies that no cache holds.

mod incoming;
mod outgoing;
mod pool;
mod work;

pub use incoming::{BufferedBody, IncomingBodies};
pub use outgoing::OutgoingBodies;
pub use pool::Reservation;
pub use work::{Counted, MAX_WAIT, OutOfMemory, WorkQueue};

/// Smaller bodies are not counted while they arrive or leave: the limit on connections bounds them.
pub const LARGE_BODY: usize = 256 << 10;

/// The limit of each consumer, in bytes.
///
/// The caches take 42/64 of `memory`, which leaves the rest for the statistics, connections and the allocator. The pools
/// for work and for bodies in transit take about as much again, and are empty most of the time.
#[derive(Clone, Copy, Debug)]
pub struct MemoryBudget {
    /// The `FeedCache` and the `BodyCache` together. Bodies get whatever the feeds leave.
    pub feeds_and_bodies: u64,
    /// The most that the `FeedCache` may take of that.
    pub feeds: u64,
    /// Which version each validator names.
    pub delta_bases: u64,
    /// Which body is the delta from each base.
    pub deltas: u64,
    /// The items that each tag of a private feed stands for.
    pub private_item_sets: u64,
    /// Which body is each view.
    pub views: u64,
    /// Responses to clients' requests, while they are buffered to be sniffed.
    pub sniffed_responses: u64,
    /// Responses to our own fetches, until they are parsed. Stalled clients cannot use this pool up.
    pub fetched_responses: u64,
    /// Bodies that are being sent.
    pub outgoing_bodies: u64,
    /// Work on small documents.
    pub small_work: u64,
    /// Work on large documents. By default, a podcast of 25 MB fills it.
    pub large_work: u64,
    /// The most that the items of one document may make its work cost. Work beyond `large_work` runs alone.
    pub one_document: u64,
}

impl MemoryBudget {
    pub fn of(memory: u64) -> Self {
        let sixty_fourth = memory / 64;
        Self {
            feeds_and_bodies: 36 * sixty_fourth,
            feeds: 30 * sixty_fourth,
            delta_bases: 3 * sixty_fourth / 2,
            deltas: 3 * sixty_fourth / 2,
            private_item_sets: 2 * sixty_fourth,
            views: sixty_fourth,
            sniffed_responses: memory / 16,
            fetched_responses: memory / 16,
            outgoing_bodies: memory / 8,
            small_work: (memory / 16).max(8 << 20),
            large_work: memory / 2,
            one_document: memory,
        }
    }
}
