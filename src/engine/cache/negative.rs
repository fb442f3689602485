//! Negative caching: what was seen at URLs where no feed is cached, so that they are not examined at every request.

use std::time::Duration;

use ahash::RandomState;

use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::time::{DAY, Time};
use crate::runtime::cache::ShardedLru;

const MAX_ENTRIES: u64 = 100_000;
const TTL: Duration = Duration::from_secs(600);
/// A feed that was not admitted is remembered until even its slowest readers have come back.
const NOT_ADMITTED_TTL: Duration = Duration::from_secs(7 * DAY.as_secs());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NegativeEntry {
    /// An error, a redirect or a private response, none of which says what the next response will be.
    Inconclusive,
    /// Something other than a feed, with a hash of its media type.
    NotFeed(u64),
    TooLarge,
    /// A feed that was over a limit. It is admitted if it is asked for again and there is room.
    NotAdmitted,
    /// Readers get a feed here, but our own fetch gets none that may be shared.
    Unshareable,
    /// Our own fetch hangs or got `Retry-After`, so there is no point in another before this time.
    RetryAt(Time),
}

impl NegativeEntry {
    pub fn after_failure(status: &FetchStatus) -> Self {
        status.trouble.as_ref().and_then(|trouble| trouble.not_before).map_or(Self::Inconclusive, Self::RetryAt)
    }
}

/// It is apart from the feeds, so that a crawl of the site cannot evict those. Its keys are salted hashes.
#[derive(Default)]
pub struct NegativeCache {
    entries: ShardedLru<u64, (NegativeEntry, Time)>,
    salt: RandomState,
}

impl NegativeCache {
    pub fn get(&self, key: &Key, now: Time) -> Option<NegativeEntry> {
        let (entry, seen) = self.entries.with(&self.salt.hash_one(key), |entry| *entry)?;
        let ttl = match entry {
            NegativeEntry::RetryAt(until) => until.since(seen),
            NegativeEntry::NotAdmitted => NOT_ADMITTED_TTL,
            _ => TTL,
        };
        now.is_within(ttl, seen).then_some(entry)
    }

    pub fn put(&self, key: &Key, entry: NegativeEntry, now: Time) {
        self.entries.insert_if(self.salt.hash_one(key), (entry, now), 1, |_| true);
        self.entries.shrink_to(MAX_ENTRIES);
    }

    pub(super) fn remove(&self, key: &Key) {
        self.entries.remove(&self.salt.hash_one(key));
    }

    pub fn clear(&self) {
        self.entries.remove_where(|_, _| true);
    }
}
