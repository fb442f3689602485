//! The periods that the tables can cover.
//!
//! Figures are counted in slots of five minutes, and merged into longer ones as they age. Each period starts where such
//! a longer slot does, so its figures are exact, and a year takes about 120 slots.

use std::ops::Range;
use std::time::Duration;

use crate::core::time::{DAY, HOUR, MINUTE, Time};

const SLOT_SECONDS: i64 = 300;
const SLOTS_IN_HOUR: i32 = 12;
pub const SLOTS_IN_DAY: i32 = 24 * SLOTS_IN_HOUR;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Period {
    pub const ALL: [Self; 5] = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];

    pub fn of(length: Duration) -> Option<Self> {
        Self::ALL.into_iter().find(|period| period.length() == length)
    }

    /// The shortest period that is at least this long, or else the longest.
    pub fn covering(length: Duration) -> Self {
        Self::ALL.into_iter().find(|period| period.length() >= length).unwrap_or(Self::Year)
    }

    pub fn length(self) -> Duration {
        match self {
            Self::Hour => HOUR,
            Self::Day => DAY,
            Self::Week => 7 * DAY,
            Self::Month => 30 * DAY,
            Self::Year => 365 * DAY,
        }
    }

    /// The period starts at a multiple of this many slots. Each is a multiple of the one before.
    fn grain(self) -> i32 {
        match self {
            Self::Hour => 1,
            Self::Day => SLOTS_IN_HOUR,
            Self::Week => 6 * SLOTS_IN_HOUR,
            Self::Month => SLOTS_IN_DAY,
            Self::Year => 10 * SLOTS_IN_DAY,
        }
    }

    pub(super) fn floor(self, slot: i32) -> i32 {
        slot.saturating_sub(slot.rem_euclid(self.grain()))
    }

    /// The slots that count. They reach a period into the future, for what was counted before a clock was set back.
    pub(super) fn slots(self, now: Time) -> Range<i32> {
        let first = self.floor(slot(now - self.length()));
        first..first.saturating_add(2 * slot(Time(0) + self.length()) + self.grain())
    }

    /// The first slot that the period may still need. A report may have read the clock before the flush it waits for.
    pub(super) fn first_needed(self, now: Time) -> i32 {
        self.slots(now - MINUTE).start
    }
}

/// The number of the five minutes in which `time` lies, counted from 1970.
pub fn slot(time: Time) -> i32 {
    time.seconds().div_euclid(SLOT_SECONDS) as i32
}

pub fn start_of(slot: i32) -> Time {
    Time::from_seconds(i64::from(slot) * SLOT_SECONDS)
}

/// Returns a function that gives the slot into which another can be merged by `now`, without changing any period's sum.
pub fn coarsener(now: Time) -> impl Fn(i32) -> i32 {
    let firsts = Period::ALL.map(|period| (period, period.first_needed(now)));
    move |slot| firsts.iter().find(|(_, first)| slot >= *first).map_or(Period::Year, |(period, _)| *period).floor(slot)
}

/// The slots that a table sums up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// `None` stands for the last 30 to 40 days.
    pub period: Option<Period>,
    pub slots: Range<i32>,
}

impl Window {
    /// Whether the figures come from the buckets of ten days, which a file of format 1 has too.
    pub fn is_coarse(&self) -> bool {
        matches!(self.period, None | Some(Period::Year))
    }
}
