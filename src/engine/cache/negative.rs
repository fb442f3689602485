//! Negative caching: what was seen at URLs where no feed is cached, so that they are not examined at every request.

use std::time::Duration;

use ahash::RandomState;

use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::policy::unshared::Unshared;
use crate::core::time::{DAY, Time};
use crate::runtime::cache::ShardedLru;

const MAX_ENTRIES: u64 = 100_000;
const TTL: Duration = Duration::from_secs(600);
/// Each time that our own fetch is in vain again, the next waits this many times as long, up to a day.
const BACKOFF: u32 = 12;
/// A feed that was not admitted is remembered until even its slowest readers have come back.
const NOT_ADMITTED_TTL: Duration = Duration::from_secs(7 * DAY.as_secs());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NegativeEntry {
    /// An error or a redirect, neither of which says what the next response will be.
    Inconclusive,
    /// Something other than a feed, with a hash of its media type.
    NotFeed(u64),
    TooLarge,
    /// A feed that was over a limit. It is admitted if it is asked for again and there is room.
    NotAdmitted,
    /// A reader got a feed here that says it is private.
    Private(Unshared),
    /// Readers may get a feed here, but our own fetch gets none that may be shared.
    Unshareable(Unshared),
    /// Our own fetch hangs or got `Retry-After`, so there is no point in another before this time.
    RetryAt(Time),
}

impl NegativeEntry {
    /// Why a feed here is not shared, if there is one.
    pub fn cause(self) -> Option<Unshared> {
        match self {
            Self::Private(cause) | Self::Unshareable(cause) => Some(cause),
            Self::TooLarge => Some(Unshared::TooLarge),
            Self::NotAdmitted => Some(Unshared::NotAdmitted),
            Self::RetryAt(_) => Some(Unshared::FetchFailed),
            Self::Inconclusive | Self::NotFeed(_) => None,
        }
    }

    pub fn after_failure(status: &FetchStatus) -> Self {
        status.trouble.as_ref().and_then(|trouble| trouble.not_before).map_or(Self::Inconclusive, Self::RetryAt)
    }
}

/// It is apart from the feeds, so that a crawl of the site cannot evict those. Its keys are salted hashes.
#[derive(Default)]
pub struct NegativeCache {
    entries: ShardedLru<u64, (NegativeEntry, Time, Duration)>,
    salt: RandomState,
}

impl NegativeCache {
    pub fn get(&self, key: &Key, now: Time) -> Option<NegativeEntry> {
        let (entry, seen, ttl) = self.entries.with(&self.salt.hash_one(key), |entry| *entry)?;
        now.is_within(ttl, seen).then_some(entry)
    }

    pub fn put(&self, key: &Key, entry: NegativeEntry, now: Time) {
        let hash = self.salt.hash_one(key);
        let ttl = match (entry, self.entries.with(&hash, |earlier| *earlier)) {
            (NegativeEntry::RetryAt(until), _) => until.since(now),
            (NegativeEntry::NotAdmitted, _) => NOT_ADMITTED_TTL,
            // The next response with a body shows whether that still holds.
            (NegativeEntry::Private(_), _) => DAY,
            (NegativeEntry::Unshareable(_), Some((NegativeEntry::Unshareable(_), seen, ttl))) => {
                if now.is_within(ttl, seen) { return } else { (ttl * BACKOFF).min(DAY) }
            }
            _ => TTL,
        };
        self.entries.insert_if(hash, (entry, now, ttl), 1, |_| true);
        self.entries.shrink_to(MAX_ENTRIES);
    }

    pub(super) fn remove(&self, key: &Key) {
        self.entries.remove(&self.salt.hash_one(key));
    }

    pub fn clear(&self) {
        self.entries.remove_where(|_, _| true);
    }
}
