//! When versions appear, and when readers can poll.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::history::History;
use crate::config;
use crate::core::time::{DAY, MINUTE, SECOND, Time};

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

/// Readers poll in rounds, which are numbered from 0. One that is told to wait sits out whole rounds, as a real
/// reader's scheduler makes it do.
pub struct Schedule {
    /// When each version appears.
    pub times: Vec<Time>,
    /// The last round whose bytes count.
    pub last: u64,
    /// How many rounds are at the times of the first versions. Those after them are `step` apart.
    at_versions: usize,
    pub step: Duration,
}

impl Schedule {
    /// `refresh` is the longest that any of the proxies serves a version without asking the origin.
    pub fn new(history: &History, every: PollInterval, refresh: Duration) -> Self {
        let mut times: Vec<_> = history.versions.iter().map(|version| version.time).collect();
        let PollInterval::Span(step) = every else {
            // Versions are moved apart, or the proxy would skip those that come while its copy is fresh.
            let step = refresh.saturating_add(SECOND);
            for index in 1..times.len() {
                times[index] = times[index].max(times[index - 1] + step);
            }
            return Self { last: times.len() as u64 - 1, at_versions: times.len(), step, times };
        };
        let end = times[times.len() - 1] + refresh;
        let mut schedule = Self { times, last: 0, at_versions: 1, step };
        schedule.last = schedule.round_from(end).max(1);
        schedule
    }

    pub fn time_of(&self, round: u64) -> Time {
        let fixed = round.min(self.at_versions as u64 - 1);
        self.times[fixed as usize] + Duration::from_secs(self.step.as_secs().saturating_mul(round - fixed))
    }

    /// Returns the first round at `time` or after it.
    pub fn round_from(&self, time: Time) -> u64 {
        let fixed = &self.times[..self.at_versions];
        match time.since(fixed[fixed.len() - 1]) {
            Duration::ZERO => fixed.partition_point(|&start| start < time) as u64,
            beyond => fixed.len() as u64 - 1 + beyond.as_secs().div_ceil(self.step.as_secs()),
        }
    }

    pub fn version_at(&self, time: Time) -> usize {
        self.times.partition_point(|&start| start <= time).saturating_sub(1)
    }

    /// Returns the last counted round at which the origin still serves this version.
    pub fn last_round_of(&self, version: usize) -> u64 {
        self.times.get(version + 1).map_or(self.last, |&next| self.round_from(next).saturating_sub(1))
    }

    /// When the proxy may fetch between two rounds. It matters only if a version comes and goes between them.
    pub fn turns(&self, before: Time, after: Time) -> impl Iterator<Item = Time> + use<> {
        let matters = self.version_at(after) > self.version_at(before) + 1;
        let step = (after.since(before) / TURNS).max(MINUTE);
        (1..).map(move |turn| (before + step * turn).whole_second()).take_while(move |&time| matters && time < after)
    }
}
