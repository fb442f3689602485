//! The pace of background fetches: often enough that no item scrolls off unseen, and no more often than that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::settings::Settings;
use crate::core::feed::Item;
use crate::core::history::ChangeSummary;
use crate::core::time::{DAY, MINUTE, Time};

/// A hub hears of a post only when we fetch it, and its subscribers hardly poll.
const MAX_INTERVAL_WITH_HUB: Duration = Duration::from_secs(15 * MINUTE.as_secs());
/// We aim to fetch this many times between an item's arrival and its scrolling off.
const FETCHES_PER_WINDOW: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// The time from a fetch to the next one in the background. It is zero until the first version.
    #[serde(rename = "pace")]
    pub interval: Duration,
    /// When an item last arrived, or we first saw the feed.
    #[serde(rename = "last_arrival")]
    pub last_arrival: Time,
    /// The date of the item that was halfway through the feed at the last arrival.
    #[serde(rename = "oldest_item")]
    median_date: Option<Time>,
    /// How often a version shared no item with the one before.
    #[serde(rename = "gaps")]
    pub gaps: u64,
}

/// The median of the items' dates, which a pinned old post doesn't move. Dates that are all the same show no pace.
pub fn median_date(items: &[Item], now: Time) -> Option<Time> {
    let mut dates: Vec<Time> = items.iter().filter_map(Item::date).filter(|date| *date <= now).collect();
    dates.sort_unstable();
    (dates.first() != dates.last()).then(|| dates[(dates.len() - 1) / 2])
}

impl Pace {
    /// Follows a new version. `since` is the time since the fetch before it.
    pub fn note_version(
        &mut self,
        change: &ChangeSummary,
        median_date: Option<Time>,
        since: Duration,
        settings: &Settings,
        now: Time,
    ) {
        if self.interval.is_zero() {
            *self = Self { interval: DAY, last_arrival: now, median_date, gaps: 0 };
        } else if change.arrived > 0 {
            // On a front page, the very next arrival may push an item out.
            let window = if settings.ranked { 1 } else { change.items.max(1) };
            let share = (change.arrived as f64 / window as f64).max(f64::EPSILON);
            let took = now.since(self.last_arrival) / FETCHES_PER_WINDOW;
            let estimate = if share * f64::from(FETCHES_PER_WINDOW) > 1.0 {
                took.div_f64(share)
            } else {
                // A moving average, so that two posts in one hour don't make a quiet blog a busy one.
                self.interval.mul_f64(1.0 - share) + took
            };
            let after_gap = if change.gap { since.min(self.interval) / FETCHES_PER_WINDOW } else { Duration::MAX };
            self.gaps += u64::from(change.gap);
            (self.interval, self.last_arrival, self.median_date) = (estimate.min(after_gap), now, median_date);
        } else {
            self.slow_down(since);
        }
    }

    /// Follows a fetch that brought no item, `since` after the one before it.
    pub fn slow_down(&mut self, since: Duration) {
        self.interval = self.interval.max(since.min(self.interval).mul_f32(1.5));
    }

    /// Keeps the interval within what the items' dates and the settings allow, and at `shortest` or more.
    pub fn limit(&mut self, shortest: Duration, settings: &Settings, now: Time) {
        let by_dates = self.median_date.map_or(Duration::MAX, |median| now.since(median) / (FETCHES_PER_WINDOW / 2));
        let longest = if settings.hub.is_some() { MAX_INTERVAL_WITH_HUB } else { DAY };
        self.interval = self.interval.min(by_dates).min(longest).max(shortest);
    }
}
