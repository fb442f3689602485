//! How the `memory` setting is divided, and the accounting of large bodies that no cache holds.

mod outgoing;
mod pool;

pub use outgoing::OutgoingBodies;
pub use pool::{MemoryPool, Reservation};

/// The limit of each consumer, in bytes.
///
/// The caches take 42/64 of `memory`. The rest is left for the statistics, connections, work in progress and the
/// allocator. The pools for bodies in transit come on top of that, and are empty most of the time.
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
    /// Responses to our own fetches. Stalled clients cannot use this pool up.
    pub fetched_responses: u64,
    /// Cached bodies that are being sent.
    pub outgoing_bodies: u64,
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
            sniffed_responses: memory / 4,
            fetched_responses: memory / 4,
            outgoing_bodies: memory,
        }
    }
}
