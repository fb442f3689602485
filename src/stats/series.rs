//! The whole site's figures as a time series, at several resolutions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::counts::Merge;
use super::period::{self, Period};
use super::report::{Point, Summary};
use super::site::SiteCounts;
use crate::core::time::Time;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// One row of this length holds all that was ever counted.
pub const ALL_TIME: i64 = 1 << 40;
/// The lengths of rows, in seconds. Every response counts in one row of each length.
pub const RESOLUTIONS: [i64; 4] = [MINUTE, HOUR, DAY, ALL_TIME];
/// Each resolution keeps this many rows, the nearest in time. Pruning by age would let a wrong clock delete them all.
pub const ROWS_KEPT: usize = 1500;
const POINTS: i64 = 120;
const STEPS: [i64; 10] =
    [MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];

/// The rows of one resolution, by the Unix second at which each starts.
pub type Rows = BTreeMap<i64, SiteCounts>;

fn floor(second: i64, step: i64) -> i64 {
    second - second.rem_euclid(step)
}

/// The rows that are not yet flushed. Requests count in `latest`, which is merged into them when `minute` changes.
#[derive(Default)]
pub struct Series {
    /// When counting began.
    pub began: Time,
    /// When feeds and readers began to be counted by slot, which is later if the file was migrated from format 1.
    pub slots_began: Time,
    minute: i64,
    latest: Option<SiteCounts>,
    by_resolution: BTreeMap<i64, Rows>,
}

impl Series {
    pub fn new(now: Time) -> Self {
        Self { began: now, slots_began: now, ..Self::default() }
    }

    pub fn at(&mut self, time: Time) -> &mut SiteCounts {
        self.began = self.began.min(time);
        self.slots_began = self.slots_began.min(time);
        let minute = floor(time.seconds(), MINUTE);
        if minute != self.minute {
            self.by_resolution();
            self.minute = minute;
        }
        self.latest.get_or_insert_default()
    }

    pub fn by_resolution(&mut self) -> &mut BTreeMap<i64, Rows> {
        if let Some(latest) = self.latest.take() {
            for resolution in RESOLUTIONS {
                let rows = self.by_resolution.entry(resolution).or_default();
                rows.entry(floor(self.minute, resolution)).or_default().merge_from(&latest);
                if rows.len() > ROWS_KEPT {
                    let ends = rows.keys().next().into_iter().chain(rows.keys().next_back()).copied();
                    ends.max_by_key(|start| start.abs_diff(self.minute)).and_then(|farthest| rows.remove(&farthest));
                }
            }
        }
        &mut self.by_resolution
    }
}

/// The starts of the rows that count in a period.
pub fn starts(period: Period, now: Time) -> RangeInclusive<i64> {
    let slots = period.slots(now);
    period::start_of(slots.start).seconds()..=period::start_of(slots.end).seconds() - 1
}

/// The longest rows that make up a period exactly.
pub fn resolution(period: Period) -> i64 {
    match period {
        Period::Hour => MINUTE,
        Period::Day | Period::Week => HOUR,
        Period::Month | Period::Year => DAY,
    }
}

/// Sums up the last `period` in about `POINTS` points. `load` gives the rows of a resolution that start in a range.
pub fn summary<E>(
    period: Duration,
    began: Time,
    now: Time,
    load: impl FnOnce(i64, RangeInclusive<i64>) -> Result<Rows, E>,
) -> Result<Summary, E> {
    let period = period.min(Duration::from_secs(ROWS_KEPT as u64 * DAY as u64));
    let (began, until) = (began.min(now).seconds(), now.seconds());
    let since = (now - period).seconds().max(began);
    let fits = |step: &i64| until - since <= step * POINTS;
    let step = STEPS.into_iter().chain((1..).map(|days| days * DAY)).find(fits).unwrap_or(DAY);
    let resolution = RESOLUTIONS.into_iter().rfind(|resolution| step % resolution == 0).unwrap_or(MINUTE);
    // Rows in the future were counted before the clock was set back. They go in the last point.
    let starts = match Period::of(period).map(|period| starts(period, now)) {
        // The tables have this period too, and the summary must cover the same time.
        Some(starts) => floor(began, step).max(*starts.start())..=*starts.end(),
        None => floor(since, step)..=(now + period).seconds(),
    };
    let first = *starts.start();

    let times = (first..=until).step_by(step as usize);
    let mut series: Vec<_> = times.map(|time| Point { time, traffic: Default::default() }).collect();
    let mut all = SiteCounts::default();
    for (&start, counts) in load(resolution, starts.clone())?.range(starts) {
        all.merge_from(counts);
        series[((start.min(until) - first) / step) as usize].traffic.merge_from(&counts.traffic);
    }
    Ok(Summary { since: first.max(began), until, step: step as u64, series, ..all.summary() })
}
