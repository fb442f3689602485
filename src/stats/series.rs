//! The site's figures over time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::counts::{Absorb, Counts};
use super::report::{Point, Summary};
use crate::core::time::Time;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// One row of this length holds all that was ever counted.
pub const EVER: i64 = 1 << 40;
/// The lengths of rows, in seconds. Every answer counts in one row of each.
pub const GRAINS: [i64; 4] = [MINUTE, HOUR, DAY, EVER];
/// For each grain, those nearest in time: so a wrong clock deletes no more than a right one.
pub const ROWS_KEPT: usize = 1500;
const POINTS: i64 = 120;
const STEPS: [i64; 10] =
    [MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];

/// By the second at which each starts.
pub type Rows = BTreeMap<i64, Counts>;

fn floor(second: i64, step: i64) -> i64 {
    second - second.rem_euclid(step)
}

/// What isn't saved yet.
pub struct Series {
    /// When counting began.
    pub began: Time,
    minute: i64,
    latest: Option<Counts>,
    by_grain: BTreeMap<i64, Rows>,
}

impl Series {
    pub fn new(now: Time) -> Self {
        Self { began: now, minute: 0, latest: None, by_grain: BTreeMap::new() }
    }

    pub fn at(&mut self, time: Time) -> &mut Counts {
        self.began = self.began.min(time);
        let minute = floor(time.seconds(), MINUTE);
        if minute != self.minute {
            self.by_grain();
            self.minute = minute;
        }
        self.latest.get_or_insert_default()
    }

    pub fn by_grain(&mut self) -> &mut BTreeMap<i64, Rows> {
        if let Some(latest) = self.latest.take() {
            for grain in GRAINS {
                let rows = self.by_grain.entry(grain).or_default();
                rows.entry(floor(self.minute, grain)).or_default().absorb(&latest);
                if rows.len() > ROWS_KEPT {
                    let ends = rows.keys().next().into_iter().chain(rows.keys().next_back()).copied();
                    ends.max_by_key(|start| start.abs_diff(self.minute)).and_then(|farthest| rows.remove(&farthest));
                }
            }
        }
        &mut self.by_grain
    }
}

/// The points that show a period.
pub struct Frame {
    began: i64,
    first: i64,
    until: i64,
    step: i64,
    /// Rows up to here were counted before the clock was set back, and go in the last point.
    horizon: i64,
}

impl Frame {
    pub fn new(period: Duration, began: Time, now: Time) -> Self {
        let period = period.min(Duration::from_secs(ROWS_KEPT as u64 * DAY as u64));
        let (began, until) = (began.min(now).seconds(), now.seconds());
        let since = (now - period).seconds().max(began);
        let fits = |step: &i64| until - since <= step * POINTS;
        let step = STEPS.into_iter().chain((1..).map(|days| days * DAY)).find(fits).unwrap_or(DAY);
        Self { began, first: floor(since, step), until, step, horizon: (now + period).seconds() }
    }

    pub fn grain(&self) -> i64 {
        GRAINS.into_iter().rfind(|grain| self.step % grain == 0).unwrap_or(MINUTE)
    }

    pub fn starts(&self) -> std::ops::RangeInclusive<i64> {
        self.first..=self.horizon
    }

    pub fn summary(&self, rows: &Rows, feeds: u64) -> Summary {
        let times = (self.first..=self.until).step_by(self.step as usize);
        let mut series: Vec<_> = times.map(|time| Point { time, tally: Default::default() }).collect();
        let mut all = Counts::default();
        for (&start, counts) in rows.range(self.starts()) {
            all.absorb(counts);
            series[((start.min(self.until) - self.first) / self.step) as usize].tally.absorb(&counts.tally);
        }
        Summary {
            since: self.first.max(self.began),
            until: self.until,
            feeds,
            total: all.tally,
            origin_requests: all.origin_requests(),
            origin_requests_spared: all.tally.requests.checked_signed_diff(all.origin_requests()).unwrap_or(0),
            outcomes: all.outcomes.report(),
            no_delta: all.no_delta.report(),
            step: self.step as u64,
            series,
        }
    }
}
