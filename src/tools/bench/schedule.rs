//! When readers poll, and which polls must really be sent.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::history::History;
use crate::config;
use crate::core::time::{DAY, MINUTE, SECOND, Time};

/// The default of `refresh`: how old a version the proxy may serve.
const REFRESH: Duration = MINUTE;
/// Past the default of `stale_if_error`, the answers for a failing origin no longer change with time.
const STALE_IF_ERROR_ENDS: Duration = DAY.saturating_mul(8);
/// How many chances the proxy gets to fetch between two polls, at most.
const TURNS: u32 = 240;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollInterval {
    Change,
    Span(Duration),
}

impl FromStr for PollInterval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("change") {
            return Ok(Self::Change);
        }
        let span = config::duration(text).map_err(|invalid| format!("{invalid}, or write \"change\""))?;
        if !(MINUTE..=365 * DAY).contains(&span) || span.subsec_nanos() > 0 {
            return Err("it must be whole seconds, from 1m to 1y".to_owned());
        }
        Ok(Self::Span(span))
    }
}

impl fmt::Display for PollInterval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Span(span) = self else { return f.write_str("change") };
        let units = [(86_400, "d"), (3600, "h"), (60, "m")];
        let (size, unit) = units.into_iter().find(|(size, _)| span.as_secs().is_multiple_of(*size)).unwrap_or((1, "s"));
        write!(f, "{}{unit}", span.as_secs() / size)
    }
}

/// One poll by every reader.
#[derive(Debug, PartialEq, Eq)]
pub struct Round {
    pub time: Time,
    /// How many rounds this one counts for: itself, and the identical ones after it that are not sent.
    pub weight: u64,
}

pub struct Schedule {
    /// When each version appears.
    pub times: Vec<Time>,
    pub rounds: Vec<Round>,
}

impl Schedule {
    pub fn new(history: &History, every: PollInterval) -> Self {
        let mut times: Vec<_> = history.versions.iter().map(|version| version.time).collect();
        let PollInterval::Span(span) = every else {
            // Versions are moved apart, or the proxy would skip those that come while its copy is fresh.
            for index in 1..times.len() {
                times[index] = times[index].max(times[index - 1] + REFRESH + SECOND);
            }
            return Self { rounds: times.iter().map(|&time| Round { time, weight: 1 }).collect(), times };
        };
        let mut schedule = Self { times, rounds: Vec::new() };
        let mut time = schedule.times[0];
        loop {
            let current = schedule.version_at(time);
            let (since, next) = (schedule.times[current], schedule.times.get(current + 1));
            let unsettled = span + if history.versions[current].is_feed() { REFRESH } else { STALE_IF_ERROR_ENDS };
            // The last poll before a change is sent too, so that the proxy's state is realistic at the change.
            let before_next = next.map_or(0, |&next| (next - SECOND).since(time).as_secs() / span.as_secs());
            let weight = if time.since(since) >= unsettled { before_next.max(1) } else { 1 };
            schedule.rounds.push(Round { time, weight });
            if next.is_none() && time.since(since) >= REFRESH && time > schedule.times[0] {
                return schedule;
            }
            time = time + Duration::from_secs(span.as_secs() * weight);
        }
    }

    pub fn version_at(&self, time: Time) -> usize {
        self.times.partition_point(|&start| start <= time).saturating_sub(1)
    }

    /// The versions that the proxy may serve at `time`.
    pub fn fresh_at(&self, time: Time) -> RangeInclusive<usize> {
        self.version_at(time - REFRESH)..=self.version_at(time)
    }

    /// When the proxy may fetch between two rounds. It matters only if a version comes and goes between them.
    pub fn turns(&self, before: Time, after: Time) -> impl Iterator<Item = Time> + use<> {
        let matters = self.version_at(after) > self.version_at(before) + 1;
        let step = (after.since(before) / TURNS).max(MINUTE);
        (1..).map(move |turn| (before + step * turn).whole_second()).take_while(move |&time| matters && time < after)
    }
}
