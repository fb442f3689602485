//! How long a node pauses between polls for a lease that another holds.

use std::num::NonZero;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const MIN_PAUSE: Duration = Duration::from_millis(25);
/// A dead node's lease and one such pause leave time for a fetch within the default `stale_wait`.
const MAX_PAUSE: Duration = Duration::from_millis(250);
/// Beyond so many feeds, the one that was polled longest ago starts again with short pauses.
const MAX_FEEDS: NonZero<usize> = NonZero::new(1 << 14).expect("not zero");

/// How long this node has waited for each feed's fetch. That outlasts a refresh, so that each new reader of a feed
/// whose origin hangs doesn't start the quick polls again.
pub struct Backoffs(Mutex<LruCache<FeedId, Wait>>);

struct Wait {
    /// When the fetch before this one ended. If that changes, the holder is making progress.
    last_fetch: Option<Time>,
    total: Duration,
}

impl Backoffs {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_FEEDS)))
    }

    /// Sleeps until the next poll, and returns the sum of the pauses since `last_fetch`.
    pub async fn pause(&self, key: &Key, last_fetch: Option<Time>) -> Duration {
        let (pause, total) = self.next(key.id(), last_fetch);
        tokio::time::sleep(pause).await;
        total
    }

    pub fn reset(&self, key: &Key) {
        self.0.lock().pop(&key.id());
    }

    /// A pause is a fifth of the wait so far, which is therefore the most that it adds to a reader's wait.
    fn next(&self, feed: FeedId, last_fetch: Option<Time>) -> (Duration, Duration) {
        let mut waits = self.0.lock();
        let before =
            waits.get(&feed).filter(|wait| wait.last_fetch == last_fetch).map_or(Duration::ZERO, |wait| wait.total);
        let pause = (before / 5).clamp(MIN_PAUSE, MAX_PAUSE);
        waits.put(feed, Wait { last_fetch, total: before + pause });
        (pause, before + pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_with_the_wait_and_start_over_when_a_fetch_has_ended() {
        let backoffs = Backoffs::new();
        let pauses: Vec<_> = (0..30).map(|_| backoffs.next(FeedId(1), Some(Time(5)))).collect();
        assert!(pauses.iter().all(|&(pause, total)| pause <= MIN_PAUSE.max((total - pause) / 5)));
        assert_eq!((pauses[0].0, pauses[29].0), (MIN_PAUSE, MAX_PAUSE));
        assert_eq!(backoffs.next(FeedId(2), Some(Time(5))).0, MIN_PAUSE);
        assert_eq!(backoffs.next(FeedId(1), Some(Time(6))).0, MIN_PAUSE);
    }
}
