//! Between two versions a reader's answers soon repeat. Such polls are multiplied out, and not sent.

use std::time::Duration;

use http::StatusCode;

use super::counts::Poll;

/// Watches one reader's polls of an unchanged feed, until they have made a full cycle.
pub struct CycleFinder {
    every: Duration,
    /// The polls in a cycle of downloads and 429s, if the throttle is going to refuse this reader.
    throttled_length: Option<usize>,
    previous: Option<Poll>,
    cycle: Vec<Poll>,
}

impl CycleFinder {
    /// `throttle` is the interval between the downloads that the reader is allowed, if it has such a limit.
    pub fn new(every: Duration, throttle: Option<Duration>) -> Self {
        let length =
            |interval: Duration| (interval.as_millis() / gcd(interval.as_millis(), every.as_millis())) as usize;
        let throttled_length = throttle.filter(|&interval| every < interval).map(length);
        Self { every, throttled_length, previous: None, cycle: Vec::new() }
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled_length.is_some()
    }

    pub fn reset(&mut self) {
        self.previous = None;
        self.cycle.clear();
    }

    /// Returns the polls that follow this one over and over, once they are known.
    pub fn note(&mut self, poll: Poll) -> Option<Vec<Poll>> {
        let previous = self.previous.replace(poll)?;
        let Some(length) = self.throttled_length else {
            let is_steady = match poll.status {
                StatusCode::NOT_MODIFIED => poll.wait == previous.wait,
                // Two pages of a delta may have the same size.
                StatusCode::IM_USED => false,
                _ => poll == previous,
            };
            return is_steady.then(|| vec![poll]);
        };
        // A cycle starts with a download at the very time that a 429 named. The reader then has no allowance left at
        // all, which is a state that can be brought about again after the polls that are not sent.
        if !self.cycle.is_empty() || previous.retry_after == Some(self.every) {
            self.cycle.push(poll);
        }
        (self.cycle.len() == length).then(|| std::mem::take(&mut self.cycle))
    }
}

fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The polls that a reader would make, `stride` rounds apart, from the round `from` to just before `until`.
pub struct Repetition {
    cycle: Vec<Poll>,
    from: u64,
    stride: u64,
    pub until: u64,
}

impl Repetition {
    /// Takes as many whole cycles as leave the next poll at the round `limit` or before it.
    pub fn new(cycle: Vec<Poll>, from: u64, stride: u64, limit: u64) -> Option<Self> {
        let rounds = stride * cycle.len() as u64;
        let until = from + limit.saturating_sub(from) / rounds * rounds;
        (until > from).then_some(Self { cycle, from, stride, until })
    }

    /// Calls `count` with each poll and the times that it is made before `round`. Returns the round of the next poll.
    pub fn end(self, round: u64, mut count: impl FnMut(Poll, u64)) -> u64 {
        let polls = round.saturating_sub(self.from).div_ceil(self.stride);
        let length = self.cycle.len() as u64;
        for (poll, place) in self.cycle.into_iter().zip(0..) {
            count(poll, polls.saturating_sub(place).div_ceil(length));
        }
        self.from + polls * self.stride
    }
}
