//! Follows a sample of subscriptions from poll to poll, to see how long each stays away.

use ahash::AHashMap;

use super::agent::ReaderName;
use super::aggregates::AnonymousSample;
use super::readers::{ReaderCounts, ReaderTables};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::Time;

const SAMPLE_SIZE: usize = 14_000;
const DAY: u32 = 86_400;
/// Requests closer than this, in seconds, are one poll: a HEAD and its GET, say.
const SAME_POLL: u32 = 5;

/// What a response told the reader: a polling interval or a `Retry-After`, in seconds, or a 410.
#[derive(Clone, Copy)]
enum Directive {
    Nothing,
    Hint(u32),
    Wait(u32),
    Gone,
}

struct LastPoll {
    time: Time,
    /// The seconds since the poll before this one.
    gap: u32,
    directive: Directive,
    reader: ReaderName,
}

impl LastPoll {
    fn silence(&self, now: Time) -> u32 {
        now.since(self.time).as_secs().try_into().unwrap_or(u32::MAX)
    }

    /// Returns whether the reader has stayed away so much longer than usual that it must have unsubscribed.
    fn has_left(&self, silence: u32) -> bool {
        silence >= self.gap.saturating_mul(3).max(2 * DAY)
    }

    fn judge_return(&self, gap: u32, counts: &mut ReaderCounts) {
        // A reader may come a tenth early, since timers drift and many readers add jitter.
        let waited = |asked: u32| u64::from(gap >= asked - asked / 10);
        match self.directive {
            Directive::Hint(interval) if gap >= SAME_POLL => counts.hints.add(waited(interval)),
            Directive::Wait(delay) => counts.throttled.add(waited(delay)),
            Directive::Gone if gap >= SAME_POLL => counts.gone.add(0),
            _ => {}
        }
        if gap >= SAME_POLL {
            counts.count_gap(gap);
        }
    }
}

/// A bounded sample: the subscriptions whose hashes end in `level` zero bits. Unlike LRU eviction, this choice doesn't
/// favour those that poll often, which would bias the measured intervals.
#[derive(Default)]
struct HashSample {
    polls: AHashMap<u64, LastPoll>,
    level: u32,
}

impl HashSample {
    fn offer(&mut self, subscription: u64, last: LastPoll) {
        while self.polls.len() >= SAMPLE_SIZE {
            self.level += 1;
            self.polls.retain(|subscription, _| subscription.trailing_zeros() >= self.level);
        }
        if subscription.trailing_zeros() >= self.level {
            self.polls.insert(subscription, last);
        }
    }

    fn expire(&mut self, days: u32, now: Time) {
        let before = self.polls.len();
        self.polls.retain(|_, last| {
            let excused = if let Directive::Hint(interval) = last.directive { interval.min(31 * DAY) } else { 0 };
            now.seconds().abs_diff(last.time.seconds()) < u64::from(days * DAY + excused)
        });
        if self.polls.len() < before && self.polls.len() < SAMPLE_SIZE / 4 {
            self.level = self.level.saturating_sub((before / self.polls.len().max(1)).ilog2().max(1));
        }
    }
}

/// The sampled subscriptions. Those seen only once are kept apart, so that a flood of them evicts no regular poller.
#[derive(Default)]
pub struct PollTracker {
    newcomers: HashSample,
    regulars: HashSample,
}

impl PollTracker {
    pub fn observe(&mut self, sample: &AnonymousSample, counts: &mut ReaderCounts) {
        if sample.feed.is_none() || sample.outcome == AnswerKind::View {
            return;
        }
        let directive = match (sample.outcome, sample.hint) {
            (AnswerKind::Gone, _) => Directive::Gone,
            (_, 0) => Directive::Nothing,
            (AnswerKind::Throttled, delay) => Directive::Wait(delay),
            (_, interval) => Directive::Hint(interval),
        };
        let mut follow = |last: &LastPoll| {
            // After the clock was set back, the gap is 0 and tells nothing.
            let gap = last.silence(sample.time);
            if last.time <= sample.time {
                last.judge_return(gap, counts);
            }
            let gap = if gap < SAME_POLL { last.gap } else { gap };
            LastPoll { time: sample.time, gap, directive, reader: last.reader }
        };
        if let Some(last) = self.regulars.polls.get_mut(&sample.subscription) {
            *last = follow(last);
        } else if let Some(first) = self.newcomers.polls.remove(&sample.subscription) {
            self.regulars.offer(sample.subscription, follow(&first));
        } else {
            // A one-time visitor would seem to obey a 410, so only clients that were seen before are judged by it.
            let directive = if matches!(directive, Directive::Gone) { Directive::Nothing } else { directive };
            let first = LastPoll { time: sample.time, gap: 0, directive, reader: sample.agent.name };
            self.newcomers.offer(sample.subscription, first);
        }
    }

    /// Counts the regulars that stayed away after a 429 or 410 as obeying it, and drops those long unseen.
    pub fn review(&mut self, readers: &mut ReaderTables, now: Time) {
        for last in self.regulars.polls.values_mut() {
            let silence = last.silence(now);
            match last.directive {
                Directive::Wait(delay) if silence >= delay => readers.of(last.reader, now).throttled.add(1),
                Directive::Gone if last.has_left(silence) => readers.of(last.reader, now).gone.add(1),
                _ => continue,
            }
            last.directive = Directive::Nothing;
        }
        self.newcomers.expire(8, now);
        self.regulars.expire(40, now);
    }
}
