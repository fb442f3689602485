//! Limits on the rate of requests, as token buckets.

use std::hash::Hash;
use std::num::NonZero;
use std::time::Duration;

use lru::LruCache;

use crate::core::time::Time;

/// Beyond this many keys, the bucket that was used longest ago is forgotten, and so is full again.
const MAX_KEYS: NonZero<usize> = NonZero::new(1 << 16).expect("not zero");

/// For each key, `burst` events may happen at once, and after that one in each `interval`.
pub struct TokenBuckets<K> {
    burst: u32,
    interval: Duration,
    /// When each bucket was last used, and how long it then needed to fill up.
    debts: LruCache<K, (Time, Duration)>,
}

impl<K: Hash + Eq> TokenBuckets<K> {
    pub fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, debts: LruCache::sparse(MAX_KEYS) }
    }

    /// How long it is until the key has a token.
    pub fn wait(&self, key: &K, now: Time) -> Duration {
        (self.debt(key, now) + self.interval).saturating_sub(self.interval * self.burst)
    }

    /// Takes the next token, even if that is yet to come.
    pub fn reserve(&mut self, key: K, now: Time) {
        let debt = self.debt(&key, now) + self.interval;
        self.debts.put(key, (now, debt));
    }

    /// Takes a token if there is one.
    pub fn take(&mut self, key: K, now: Time) -> bool {
        let has_token = self.wait(&key, now).is_zero();
        if has_token {
            self.reserve(key, now);
        }
        has_token
    }

    pub fn refill(&mut self, key: &K) {
        self.debts.pop(key);
    }

    /// A clock that was set back clears the debt, which would otherwise last until it had caught up.
    fn debt(&self, key: &K, now: Time) -> Duration {
        let used = self.debts.peek(key).filter(|(at, _)| *at <= now + self.interval);
        used.map_or(Duration::ZERO, |(at, debt)| debt.saturating_sub(now.since(*at)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::time::{HOUR, SECOND};

    #[test]
    fn after_a_burst_tokens_come_one_at_a_time() {
        let (mut buckets, now) = (TokenBuckets::new(2, SECOND), Time(0) + HOUR);
        assert_eq!(["a", "a", "a", "b"].map(|key| buckets.take(key, now)), [true, true, false, true]);
        buckets.reserve("a", now);
        assert_eq!(buckets.wait(&"a", now), 2 * SECOND);
        assert_eq!([(); 2].map(|()| buckets.take("a", now + 2 * SECOND)), [true, false]);
        assert!(buckets.take("a", now - HOUR));
    }
}
