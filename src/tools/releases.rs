//! How a feed changes, judged from one copy of it. `probe` and `bench` both go by this, so that they agree.
//!
//! The newest posts are held back, and released again at the feed's present pace. They are few, so that each version
//! is nearly of the feed's real size: a real feed drops an old post for each new one, and those are not to be had.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crate::core::feed::Item;
use crate::core::time::{DAY, HOUR, Time};

/// The times allowed: 1970 to 2200, which leaves room for any wait within what an HTTP date can say.
pub const SECONDS: Range<i64> = 0..7_258_118_400;
/// The pace is that of this many of the latest dates, and no more are released.
const RECENT: usize = 20;
/// One date in this many is released.
const SHARE: usize = 10;

/// Posts of one date are released together. Releases count from 1, and 0 is the feed before them.
pub struct Releases {
    /// The date of each item that is held back.
    held: Vec<Option<Time>>,
    /// The newest date of each version.
    dates: Vec<Time>,
    /// How long the releases take. It is whole, so that as many hourly polls see them all.
    pub hours: u32,
}

impl Releases {
    /// Needs two different dates. The pace counts up to `now`, so that a feed that has gone quiet counts as quiet. A
    /// saved file has no `now`, and its pace counts up to its newest post.
    pub fn of(items: &[Item], now: Option<Time>) -> Option<Self> {
        let is_usable = |date: &Time| SECONDS.contains(&date.seconds()) && now.is_none_or(|now| *date <= now + DAY);
        let date_of = |item: &Item| item.date().map(Time::whole_second).filter(is_usable);
        let all: Vec<Time> = items.iter().filter_map(date_of).collect::<BTreeSet<_>>().into_iter().collect();
        let recent @ [oldest, .., newest] = &all[all.len().saturating_sub(RECENT)..] else { return None };
        let gap = match now {
            Some(now) => now.since(*oldest).max(HOUR) / recent.len() as u32,
            None => newest.since(*oldest) / (recent.len() as u32 - 1),
        };
        let in_an_hour = HOUR.div_duration_f64(gap).round() as usize;
        let count = (all.len() / SHARE).max(in_an_hour).clamp(2, RECENT).min(all.len() - 1);
        let dates = all[all.len() - count - 1..].to_vec();
        let held = items.iter().map(|item| date_of(item).filter(|date| *date > dates[0])).collect();
        let hours = ((gap * count as u32).div_duration_f64(HOUR).round() as u32).max(1);
        Some(Self { held, dates, hours })
    }

    pub fn count(&self) -> usize {
        self.dates.len() - 1
    }

    /// Releases are evenly spaced, and the last one falls midway between two hourly polls.
    pub fn time(&self, release: usize) -> Time {
        let gap = HOUR * self.hours / self.count() as u32;
        (self.dates[0] + (gap * release as u32).saturating_sub(gap.min(HOUR) / 2)).whole_second()
    }

    /// Says of each item whether the feed has it after this release.
    pub fn shown(&self, release: usize) -> Vec<bool> {
        self.held.iter().map(|date| *date <= Some(self.dates[release])).collect()
    }

    /// For each hourly poll that finds a change, says of each item whether it is new.
    pub fn news(&self) -> Vec<Vec<bool>> {
        let poll_of = |release: &usize| hours_begun(self.time(*release).since(self.dates[0]));
        let releases: Vec<usize> = (1..=self.count()).collect();
        let new_in = |seen: &[usize]| {
            let is_new = |date: &Option<Time>| seen.iter().any(|&release| *date == Some(self.dates[release]));
            self.held.iter().map(is_new).collect()
        };
        releases.chunk_by(|one, next| poll_of(one) == poll_of(next)).map(new_in).collect()
    }
}

fn hours_begun(span: Duration) -> u64 {
    span.as_secs().div_ceil(HOUR.as_secs())
}
