//! Follows a sample of subscriptions from poll to poll, to see how long each stays away.

use ahash::AHashMap;

use super::agent::Name;
use super::book::Poll;
use super::habits::{Charts, Habits};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::Time;

const SAMPLE_SIZE: usize = 14_000;
const DAY: u32 = 86_400;
/// Requests closer than this, in seconds, are one poll: a HEAD and its GET, say.
const SAME_POLL: u32 = 5;

#[derive(Clone, Copy)]
enum Told {
    Nothing,
    Hint(u32),
    Wait(u32),
    Gone,
}

struct Last {
    time: Time,
    /// Since the poll before.
    gap: u32,
    told: Told,
    reader: Name,
}

impl Last {
    fn silence(&self, now: Time) -> u32 {
        now.since(self.time).as_secs().try_into().unwrap_or(u32::MAX)
    }

    /// It would have been back by now, had it kept to its ways.
    fn has_left(&self, silence: u32) -> bool {
        silence >= self.gap.saturating_mul(3).max(2 * DAY)
    }

    fn judge_return(&self, gap: u32, habits: &mut Habits) {
        // Timers drift, and many add jitter.
        let waited = |told: u32| u64::from(gap >= told - told / 10);
        match self.told {
            Told::Hint(interval) if gap >= SAME_POLL => habits.hints.add(waited(interval)),
            Told::Wait(delay) => habits.throttled.add(waited(delay)),
            Told::Gone if gap >= SAME_POLL => habits.gone.add(0),
            _ => {}
        }
        if gap >= SAME_POLL {
            habits.count_gap(gap);
        }
    }
}

/// Holds the subscriptions whose hashes end in `level` zero bits: a choice that is blind to how they behave.
#[derive(Default)]
struct Sample {
    polls: AHashMap<u64, Last>,
    level: u32,
}

impl Sample {
    fn offer(&mut self, subscription: u64, last: Last) {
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
            let excused = if let Told::Hint(interval) = last.told { interval.min(31 * DAY) } else { 0 };
            now.seconds().abs_diff(last.time.seconds()) < u64::from(days * DAY + excused)
        });
        if self.polls.len() < before && self.polls.len() < SAMPLE_SIZE / 4 {
            self.level = self.level.saturating_sub((before / self.polls.len().max(1)).ilog2().max(1));
        }
    }
}

/// Those seen once are kept apart, so that a flood of them displaces no regular.
#[derive(Default)]
pub struct Watch {
    newcomers: Sample,
    regulars: Sample,
}

impl Watch {
    pub fn see(&mut self, poll: &Poll, habits: &mut Habits) {
        if poll.feed.is_none() || poll.outcome == AnswerKind::View {
            return;
        }
        let told = match (poll.outcome, poll.hint) {
            (AnswerKind::Gone, _) => Told::Gone,
            (_, 0) => Told::Nothing,
            (AnswerKind::Throttled, delay) => Told::Wait(delay),
            (_, interval) => Told::Hint(interval),
        };
        let mut follow = |last: &Last| {
            // After the clock was set back, the gap is 0 and tells nothing.
            let gap = last.silence(poll.time);
            if last.time <= poll.time {
                last.judge_return(gap, habits);
            }
            Last { time: poll.time, gap: if gap < SAME_POLL { last.gap } else { gap }, told, reader: last.reader }
        };
        if let Some(last) = self.regulars.polls.get_mut(&poll.subscription) {
            *last = follow(last);
        } else if let Some(first) = self.newcomers.polls.remove(&poll.subscription) {
            self.regulars.offer(poll.subscription, follow(&first));
        } else {
            // A passer-by would seem to obey a 410, so only those seen before are judged by it.
            let told = if matches!(told, Told::Gone) { Told::Nothing } else { told };
            self.newcomers.offer(poll.subscription, Last { time: poll.time, gap: 0, told, reader: poll.agent.name });
        }
    }

    /// Gives credit to the regulars that have stayed away, and drops those long unseen.
    pub fn review(&mut self, charts: &mut Charts, now: Time) {
        for last in self.regulars.polls.values_mut() {
            let silence = last.silence(now);
            match last.told {
                Told::Wait(delay) if silence >= delay => charts.of(last.reader, now).throttled.add(1),
                Told::Gone if last.has_left(silence) => charts.of(last.reader, now).gone.add(1),
                _ => continue,
            }
            last.told = Told::Nothing;
        }
        self.newcomers.expire(8, now);
        self.regulars.expire(40, now);
    }
}
