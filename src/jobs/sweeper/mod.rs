//! The slow scan of all stored feeds that drops what has expired, and holds the store to its size.

mod eviction;
mod slewed_clock;
mod stored_feeds;

use std::time::Duration;

use eviction::Evictor;
use slewed_clock::SlewedClock;
use stored_feeds::StoredFeeds;

use crate::config::Settings;
use crate::core::policy::key::Key;
use crate::core::time::{DAY, HOUR, MINUTE, Time};
use crate::engine::Engine;
use crate::runtime::clock::Clock;
use crate::store::{StoreError, Stored};

/// With a tick a second, a million feeds take under three hours.
const FEEDS_PER_TICK: usize = 100;
const SKIPPED_PER_TICK: usize = 10_000;
/// The pause between scans. There is one before the first too, so that readers can show up after a start with a
/// wrong clock.
const PAUSE: Duration = HOUR;
/// A feed that was asked for only once, as by a crawler, is forgotten after this long.
const ONE_OFF_TTL: Duration = Duration::from_secs(30 * DAY.as_secs());
/// One in this many feeds may be forgotten in a day, so that a clock that was wrong from the start does little harm.
const DAILY_SHARE: u64 = 100;

pub struct Sweeper {
    feeds: StoredFeeds,
    evictor: Evictor,
    clock: Clock,
    slewed: SlewedClock,
    /// When the last scan ended, or the process began.
    paused_since: Time,
    cursor: Option<String>,
    /// How many feeds the first scan has yet to skip. It is `None` before that scan.
    to_skip: Option<usize>,
    /// The start of the day that is being counted, and how many feeds were due to be forgotten in it.
    forgotten: (Time, u64),
}

impl Sweeper {
    pub fn new(engine: &Engine) -> Self {
        let now = engine.clock.now();
        Self {
            feeds: StoredFeeds::new(engine),
            evictor: Evictor::default(),
            clock: engine.clock.clone(),
            slewed: SlewedClock::new(now),
            paused_since: now,
            cursor: None,
            to_skip: None,
            forgotten: (now, 0),
        }
    }

    pub async fn tick(&mut self) {
        let now = self.slewed.follow(self.clock.now());
        // A store that is down is reported by each fetch that it fails.
        if let Err(error) = self.sweep(now).await {
            tracing::debug!("{error}; expiry has to wait");
        }
    }

    async fn sweep(&mut self, now: Time) -> Result<(), StoreError> {
        if !self.feeds.coordinator.may_sweep().await? {
            return Ok(());
        }
        self.evictor.enforce_max_size(&self.feeds, now).await?;
        if now.is_within(PAUSE, self.paused_since) {
            return Ok(());
        }
        let total = self.feeds.usage().await?.feeds;
        let to_skip = *self.to_skip.get_or_insert_with(|| starting_point(total, now));
        if to_skip > 0 {
            let skipped = to_skip.min(SKIPPED_PER_TICK);
            self.cursor = self.feeds.catalog.keys(None, self.cursor.clone(), skipped).await?.next;
            self.to_skip = Some(to_skip - skipped);
            return Ok(());
        }

        let page = self.feeds.catalog.keys(None, self.cursor.clone(), FEEDS_PER_TICK).await?;
        // The cursor moves first, so that a feed that fails cannot hold up the rest for good.
        self.cursor = page.next;
        if self.cursor.is_none() {
            self.paused_since = now;
        }
        let mut removed = 0;
        for key in &page.keys {
            if self.sweep_feed(key, total, now).await? {
                removed += usize::from(self.feeds.refresher.remove(key).await?);
            }
        }
        if removed > 0 {
            tracing::info!(feeds = removed, "forgot feeds that nobody reads any more");
        }
        if removed > 0 || self.cursor.is_none() { self.feeds.coordinator.reclaim_space().await } else { Ok(()) }
    }

    /// Drops a feed's expired text, or returns true if the whole feed is to go.
    async fn sweep_feed(&mut self, key: &Key, total: u64, now: Time) -> Result<bool, StoreError> {
        let record = match self.feeds.log.load(key).await? {
            Stored::Feed(record) => record,
            // The origin has begun to vary the feed by a header, so no request leads to this log.
            Stored::Varies(_) => return Ok(true),
            Stored::Nothing => return Ok(false),
        };
        let settings = self.feeds.upstreams.target(key.clone()).settings;
        let ttl = match self.feeds.upstreams.config().route(key.url().1) {
            Some(_) => settings.forget_after.max(settings.retention),
            None => Settings::default().forget_after,
        };
        let last_read = self.feeds.last_read(key, &record);
        // A request for a fresh feed leaves no trace in the store, so the last reader may have come that much later.
        let unread = now.since(last_read + settings.refresh.unwrap_or(MINUTE));
        let is_one_off = ttl != Duration::MAX
            && settings.refresh.is_none_or(|refresh| refresh <= HOUR)
            && last_read.is_within(MINUTE, record.head.first_date - MINUTE / 2);
        if (is_one_off && unread >= ONE_OFF_TTL) || (unread >= ttl && self.may_forget_another(total, now)) {
            return Ok(true);
        }
        // Each fetch expires old text too, so a feed that was fetched lately needs nothing.
        if now.since(record.state.status.tried) >= HOUR {
            self.feeds.expire(key, &record, now - settings.retention).await?;
        }
        Ok(false)
    }

    fn may_forget_another(&mut self, total: u64, now: Time) -> bool {
        if !now.is_within(DAY, self.forgotten.0) {
            self.forgotten = (now, 0);
        }
        self.forgotten.1 += 1;
        self.forgotten.1 <= total.div_ceil(DAILY_SHARE)
    }
}

/// Where a scan would be that had never stopped, so that a process that is restarted often still gets to every feed.
fn starting_point(feeds: u64, now: Time) -> usize {
    let ticks = feeds.div_ceil(FEEDS_PER_TICK as u64).max(1);
    (now.seconds().unsigned_abs() % ticks) as usize * FEEDS_PER_TICK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restarted_scan_begins_where_it_would_have_been() {
        let at = |seconds| starting_point(1_000_000, Time::from_seconds(seconds));
        assert_eq!(at(1_767_225_660) - at(1_767_225_600), 60 * FEEDS_PER_TICK);
        assert_eq!(starting_point(0, Time::from_seconds(7)), 0);
    }
}
