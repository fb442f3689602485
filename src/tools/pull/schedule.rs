//! When to poll: what the feed asks for, and what its history suggests. Nothing here reads a clock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::feed::DAYS;
use crate::core::time::{DAY, HOUR, MINUTE, Time};

const MONTH: Duration = Duration::from_secs(30 * 86_400);

/// A feed's `ttl`, `skipHours` and `skipDays`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PollHints {
    #[serde(rename = "ttl_minutes")]
    pub ttl_minutes: u32,
    #[serde(rename = "hours")]
    hours: [bool; 24],
    #[serde(rename = "days")]
    days: [bool; 7],
}

impl PollHints {
    pub fn skip_hour(&mut self, text: &str) {
        if let Ok(hour @ 0..=24) = text.parse::<usize>() {
            self.hours[hour % 24] = true;
        }
    }

    pub fn skip_day(&mut self, text: &str) {
        if let Some(day) = DAYS.iter().position(|day| day.eq_ignore_ascii_case(text)) {
            self.days[day] = true;
        }
    }

    /// A list that leaves no time at all is a mistake, and is ignored.
    fn skips(&self, time: Time) -> Option<&'static str> {
        let listed = |list: &[bool], at: i64| list.contains(&false) && list[at.rem_euclid(list.len() as i64) as usize];
        let hour = time.seconds().div_euclid(3600);
        // The epoch was a Thursday.
        let by_day = listed(&self.days, hour.div_euclid(24) + 3).then_some("skipDays");
        by_day.or(listed(&self.hours, hour).then_some("skipHours"))
    }

    /// If the hints forbid a poll at `time`, returns the first time that they allow and the name of the hint.
    pub fn defer(&self, time: Time, last_poll: Option<Time>, retry_at: Option<Time>) -> Option<(Time, &'static str)> {
        let ttl = (MINUTE * self.ttl_minutes).min(MONTH);
        // A clock that was set back must not stop polling.
        let fresh =
            last_poll.filter(|&last_poll| time.is_within(ttl, last_poll)).map(|last_poll| (last_poll + ttl, "ttl"));
        let asked = retry_at.filter(|&at| time < at && at <= time + MONTH).map(|at| (at, "Retry-After"));
        let mut deferred = fresh.max(asked);
        loop {
            let at = deferred.map_or(time, |(at, _)| at);
            let Some(skipped) = self.skips(at) else { return deferred };
            let next_hour = Time::from_seconds((at.seconds().div_euclid(3600) + 1) * 3600);
            deferred = Some((next_hour, deferred.map_or(skipped, |(_, why)| why)));
        }
    }
}

/// The wait before the next poll, given the posts' dates and how long there has been no new one.
pub fn interval(dates: impl Iterator<Item = Time>, quiet: Duration) -> Duration {
    let mut dates: Vec<Time> = dates.collect();
    dates.sort_unstable();
    dates.dedup();
    let mut gaps: Vec<Duration> = dates.windows(2).rev().take(20).map(|pair| pair[1].since(pair[0])).collect();
    gaps.sort_unstable();
    let normal = gaps.get(gaps.len() / 2).map_or(HOUR, |usual| (*usual / 4).clamp(15 * MINUTE, DAY));
    // Each poll that finds nothing adds at most a tenth to the wait.
    (quiet / 10).clamp(normal, MONTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Thursday, at midnight.
    const START: Time = Time::from_seconds(1_767_225_600);

    fn posts(apart: Duration) -> impl Iterator<Item = Time> {
        (0..10).map(move |count| START - apart * count)
    }

    #[test]
    fn the_normal_pace_is_four_looks_per_post_within_bounds() {
        assert_eq!(interval(posts(DAY), Duration::ZERO), 6 * HOUR);
        assert_eq!(interval(posts(MINUTE), Duration::ZERO), 15 * MINUTE);
        assert_eq!(interval(posts(90 * DAY), Duration::ZERO), DAY);
        assert_eq!(interval([].into_iter(), Duration::ZERO), HOUR);
    }

    #[test]
    fn silence_eases_the_pace_slowly_and_never_past_a_month() {
        let (mut quiet, mut last) = (Duration::ZERO, 6 * HOUR);
        for _ in 0..200 {
            let wait = interval(posts(DAY), quiet);
            assert!(last <= wait && wait <= last.mul_f64(1.101), "{last:?}, then {wait:?}");
            (quiet, last) = (quiet + wait, wait);
        }
        assert_eq!(last, MONTH);
    }

    #[test]
    fn hints_add_up() {
        let mut hints = PollHints { ttl_minutes: 90, ..PollHints::default() };
        assert_eq!(hints.defer(START, None, None), None);
        assert_eq!(hints.defer(START, Some(START + DAY), None), None);
        assert_eq!(hints.defer(START, Some(START), None), Some((START + 90 * MINUTE, "ttl")));
        hints.skip_hour("24");
        hints.skip_hour("1");
        assert_eq!(hints.defer(START, Some(START), None), Some((START + 2 * HOUR, "ttl")));
        hints.skip_day("thursday");
        assert_eq!(hints.defer(START, None, None), Some((START + DAY + 2 * HOUR, "skipDays")));
    }

    #[test]
    fn skipping_every_day_is_ignored() {
        let mut hints = PollHints::default();
        DAYS.iter().for_each(|day| hints.skip_day(day));
        assert_eq!(hints.defer(START, None, None), None);
    }
}
