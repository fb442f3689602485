//! The slow walk over all feeds that drops what has expired, and holds the store to its size.

mod cap;
mod steady;

use std::time::Duration;

use super::Proxy;
use super::directory::Known;
use crate::config::Settings;
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::{DAY, HOUR, MINUTE, Time};
use crate::store::{FeedRecord, Lease, StoreError, StoreUsage, Stored};
use cap::Cap;
use steady::Steady;

/// At a turn a second, a million feeds take under three hours.
const FEEDS_PER_TURN: usize = 100;
const SKIPPED_PER_TURN: usize = 10_000;
/// Between walks, and before the first: after a start with a wrong clock, readers get to show up.
const REST: Duration = HOUR;
const LEASE: Duration = Duration::from_secs(30);
/// What a crawler asked for once is not worth a year.
const ONE_OFF_LASTS: Duration = Duration::from_secs(30 * DAY.as_secs());
/// One in this many feeds may be forgotten in a day, so that a clock that was wrong from the start does little harm.
const DAILY_SHARE: u64 = 100;

pub struct Sweeper {
    clock: Steady,
    cap: Cap,
    /// When the last walk ended, or the process began.
    rested_from: Time,
    /// Where the walk goes on.
    from: Option<String>,
    /// How many feeds the first walk has yet to pass over; `None` before it.
    to_skip: Option<usize>,
    /// The start of the day that is being counted, and the feeds forgotten in it.
    forgotten: (Time, u64),
}

impl Sweeper {
    pub fn new(now: Time) -> Self {
        Self {
            clock: Steady::new(now),
            cap: Cap::default(),
            rested_from: now,
            from: None,
            to_skip: None,
            forgotten: (now, 0),
        }
    }

    fn may_forget(&mut self, usage: StoreUsage, now: Time) -> bool {
        if !now.is_within(DAY, self.forgotten.0) {
            self.forgotten = (now, 0);
        }
        self.forgotten.1 += 1;
        self.forgotten.1 <= usage.feeds.div_ceil(DAILY_SHARE)
    }
}

/// Where a walk would be that had never stopped. So a process that is restarted often still gets to every feed.
fn starting_point(feeds: u64, now: Time) -> usize {
    let turns = feeds.div_ceil(FEEDS_PER_TURN as u64).max(1);
    (now.seconds().unsigned_abs() % turns) as usize * FEEDS_PER_TURN
}

impl Proxy {
    pub(super) async fn sweep(&self) {
        let Ok(mut sweeper) = self.sweeper.try_lock() else { return };
        let now = sweeper.clock.follow(self.clock.now());
        // A store that is down is reported by each fetch that it fails.
        if let Err(error) = self.sweep_at(&mut sweeper, now).await {
            tracing::debug!("{error}; expiry has to wait");
        }
    }

    async fn sweep_at(&self, sweeper: &mut Sweeper, now: Time) -> Result<(), StoreError> {
        // No feed has this key. The node that holds it keeps it for as long as it runs.
        if !self.store.acquire(Lease::Sweep, LEASE).await? {
            return Ok(());
        }
        self.hold_to_cap(&mut sweeper.cap, now).await?;
        if now.is_within(REST, sweeper.rested_from) {
            return Ok(());
        }
        let usage = self.usage().await?;
        let to_skip = *sweeper.to_skip.get_or_insert_with(|| starting_point(usage.feeds, now));
        if to_skip > 0 {
            let skipped = to_skip.min(SKIPPED_PER_TURN);
            sweeper.from = self.store.keys(None, sweeper.from.clone(), skipped).await?.next;
            sweeper.to_skip = Some(to_skip - skipped);
            return Ok(());
        }

        let batch = self.store.keys(None, sweeper.from.clone(), FEEDS_PER_TURN).await?;
        // Even if a feed fails, so that it can't hold up the rest for good.
        sweeper.from = batch.next;
        if sweeper.from.is_none() {
            sweeper.rested_from = now;
        }
        let mut removed = 0;
        for key in &batch.keys {
            if self.sweep_feed(key, now, || sweeper.may_forget(usage, now)).await? {
                removed += usize::from(self.remove_feed(key).await?);
            }
        }
        if removed > 0 {
            tracing::info!(feeds = removed, "forgot feeds that nobody reads any more");
        }
        if removed > 0 || sweeper.from.is_none() { self.give_room_back().await } else { Ok(()) }
    }

    /// Drops a feed's expired text, or says that all of it is to go.
    async fn sweep_feed(&self, key: &Key, now: Time, may_forget: impl FnOnce() -> bool) -> Result<bool, StoreError> {
        let record = match self.store.load(key).await? {
            Stored::Feed(record) => record,
            // The origin has varied it since, so no request leads to this log.
            Stored::Varies(_) => return Ok(true),
            Stored::Nothing => return Ok(false),
        };
        let settings = self.target_of(key.clone()).settings;
        let lasts = match self.config().route(key.url().1) {
            Some(_) => settings.forget_after.max(settings.retention),
            None => Settings::default().forget_after,
        };
        let last_read = self.last_read(key, &record);
        // A request for a feed that is fresh leaves no trace in the store.
        let unread = now.since(last_read + settings.refresh.unwrap_or(MINUTE));
        let is_one_off = lasts != Duration::MAX
            && settings.refresh.is_none_or(|refresh| refresh <= HOUR)
            && last_read.is_within(MINUTE, record.head.born - MINUTE / 2);
        if (is_one_off && unread >= ONE_OFF_LASTS) || (unread >= lasts && may_forget()) {
            return Ok(true);
        }
        // Each fetch does this too.
        if now.since(record.notes.status.tried) >= HOUR {
            self.expire(key, &record, now - settings.retention).await?;
        }
        Ok(false)
    }

    fn last_read(&self, key: &Key, record: &FeedRecord) -> Time {
        match self.directory.get(key) {
            Some(Known::Feed(feed)) => feed.last_read().max(record.notes.status.last_read),
            _ => record.notes.status.last_read,
        }
    }

    async fn expire(&self, key: &Key, record: &FeedRecord, before: Time) -> Result<(), StoreError> {
        if before <= record.head.born {
            return Ok(());
        }
        match self.store.expire(key, record.head.version_id(), before).await {
            Err(StoreError::VersionConflict) => Ok(()),
            done => done,
        }
    }

    /// A server frees its memory by itself, and a scrub would have it rewrite all of its files.
    async fn give_room_back(&self) -> Result<(), StoreError> {
        if self.store.is_shared() { Ok(()) } else { self.store.scrub().await }
    }

    async fn usage(&self) -> Result<StoreUsage, StoreError> {
        self.store.usage(SiteId(0)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restarted_walk_begins_where_it_would_have_been() {
        let at = |seconds| starting_point(1_000_000, Time::from_seconds(seconds));
        assert_eq!(at(1_767_225_660) - at(1_767_225_600), 60 * FEEDS_PER_TURN);
        assert_eq!(starting_point(0, Time::from_seconds(7)), 0);
    }
}
