//! How much time the logs cover, whatever their order, and despite missing files and stray dates.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::core::time::{DAY, Time};

const DAY_SECONDS: u32 = DAY.as_secs() as u32;
/// Even a quiet site has a visitor in a week, so a longer gap is a missing file or a wrong clock.
const LONGEST_LULL: u32 = 7 * DAY_SECONDS;

/// The first and the last second with a request, of each day that has one.
#[derive(Default)]
pub struct Coverage(BTreeMap<u32, (u32, u32)>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub first: u32,
    pub last: u32,
    /// The time between the two, without the gaps.
    pub covered: Duration,
}

impl Period {
    pub fn has_gaps(&self) -> bool {
        self.covered.as_secs() < u64::from(self.last - self.first)
    }

    /// The middles of this many equal parts of the time covered, counted back from its end.
    pub fn evenly(self, parts: u32) -> impl Iterator<Item = Time> {
        (0..parts).map(move |part| Time::from_seconds(self.last.into()) - self.covered * (2 * part + 1) / (2 * parts))
    }
}

impl Coverage {
    pub fn add(&mut self, time: u32) {
        let (first, last) = self.0.entry(time / DAY_SECONDS).or_insert((time, time));
        (*first, *last) = (time.min(*first), time.max(*last));
    }

    pub fn since(&self, start: u32) -> Period {
        let mut days =
            self.0.values().filter(|(_, last)| *last >= start).map(|&(first, last)| (first.max(start), last));
        let Some((first, mut last)) = days.next() else { return Period::default() };
        let mut covered = last - first;
        for (from, to) in days {
            covered += to - if from - last > LONGEST_LULL { from } else { last };
            last = to;
        }
        Period { first, last, covered: Duration::from_secs(covered.into()) }
    }
}
