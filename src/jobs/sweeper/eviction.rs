//! Makes room in a store that has reached its size cap, by dropping the oldest history first.

use std::time::Duration;

use super::stored_feeds::StoredFeeds;
use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::time::{DAY, HOUR, Time};
use crate::store::{SizeCap, StoreError, Stored};

const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// The size is checked again after this many feeds.
const BATCH: usize = 100;
const BATCHES_PER_TICK: usize = 20;
/// For each age, in hours, a scan of all feeds drops the text that left them before that. One more scan drops the
/// feeds that have no readers.
const AGES: [u32; 12] = [365 * 24, 180 * 24, 90 * 24, 60 * 24, 30 * 24, 14 * 24, 7 * 24, 3 * 24, 24, 6, 1, 0];

#[derive(Default)]
pub struct Evictor {
    last_check: Time,
    check_interval: Duration,
    /// While room is being made, this has the index in `AGES` and the scan's cursor.
    scan: Option<(usize, Option<String>)>,
}

impl Evictor {
    pub async fn enforce_max_size(&mut self, feeds: &StoredFeeds, now: Time) -> Result<(), StoreError> {
        let max_size = feeds.upstreams.config().store.max_size;
        if self.scan.is_none() {
            if now.is_within(self.check_interval, self.last_check) {
                return Ok(());
            }
            (self.last_check, self.check_interval) = (now, CHECK_INTERVAL);
            let SizeCap { name, used: bytes, limit } = feeds.usage().await?.cap(max_size);
            if bytes < limit {
                return Ok(());
            }
            tracing::error!(
                bytes,
                limit,
                "the store has reached its cap under `{name}`; its oldest history is being dropped"
            );
            self.scan = Some((0, None));
        }
        for _ in 0..BATCHES_PER_TICK {
            let Some((stage, cursor)) = self.scan.clone() else { break };
            let age = AGES.get(stage).map(|hours| *hours * HOUR);
            let page = feeds.catalog.keys(None, cursor, BATCH).await?;
            let is_last = age.is_none() && page.next.is_none();
            self.scan = (!is_last).then(|| (stage + usize::from(page.next.is_none()), page.next));
            for key in &page.keys {
                evict(feeds, key, age, now).await?;
            }
            let SizeCap { name, used: bytes, limit } = feeds.usage().await?.cap(max_size);
            // A tenth is left free, so that eviction doesn't start again at once.
            if bytes < limit - limit / 10 || (is_last && bytes < limit) {
                let days = age.unwrap_or_default().as_secs() / DAY.as_secs();
                tracing::warn!(bytes, "the store is below its cap again; catch-up may now reach back only {days} days");
                self.scan = None;
            } else if is_last {
                tracing::error!(
                    bytes,
                    limit,
                    "the feeds in use alone exceed the cap under `{name}`, and they stay; raise it"
                );
                (self.last_check, self.check_interval) = (now, HOUR);
            }
        }
        feeds.coordinator.reclaim_space().await
    }
}

/// Drops the text that is older than `age`. With no age, it drops the whole feed if that has no readers.
async fn evict(feeds: &StoredFeeds, key: &Key, age: Option<Duration>, now: Time) -> Result<(), StoreError> {
    let Stored::Feed(record) = feeds.log.load(key).await? else { return Ok(()) };
    if let Some(age) = age {
        return feeds.expire(key, &record, now - age).await;
    }
    let last_read =
        feeds.last_read(key, &record) + feeds.upstreams.target(key.clone()).settings.refresh.unwrap_or_default();
    if !(FetchStatus { last_read, ..record.state.status }).is_followed(now) {
        feeds.refresher.remove(key).await?;
    }
    Ok(())
}
