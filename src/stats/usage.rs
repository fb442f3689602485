//! One feed's figures over the last 30 to 40 days.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent::Name;
use super::book::Poll;
use super::counts::{Absorb, Shares, Sum, member};
use super::report::{Reported, Tally};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::{DAY, Time};

/// Figures of feeds and readers are kept by spans of this many days: the current one, and the three before.
const SPAN_DAYS: i32 = 10;
pub const SPANS: usize = 4;
const MOST_CLAIMS: usize = 24;
const MOST_CLAIMS_OF_ONE_READER: usize = 4;

pub fn day(time: Time) -> i32 {
    time.seconds().div_euclid(DAY.as_secs() as i64) as i32
}

pub fn span(day: i32) -> i32 {
    day.div_euclid(SPAN_DAYS)
}

pub fn oldest_span(now: Time) -> i32 {
    span(day(now)) - (SPANS as i32 - 1)
}

pub fn window_start(now: Time) -> Time {
    Time::from_seconds(i64::from(oldest_span(now)) * i64::from(SPAN_DAYS) * DAY.as_secs() as i64)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    number: i32,
    /// The distinct clients of its busiest day.
    pub clients: u32,
    pub tally: Tally,
    pub unconditional: Sum,
    pub no_delta: Shares<NoDelta>,
}

impl Absorb for Span {
    fn absorb(&mut self, other: &Self) {
        self.clients = self.clients.max(other.clients);
        self.tally.absorb(&other.tally);
        self.unconditional.absorb(&other.unconditional);
        self.no_delta.absorb(&other.no_delta);
    }
}

/// The most that a hosted reader reported, on the last day that it came.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Claim {
    reader: Name,
    listing: u32,
    day: i32,
    subscribers: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    spans: Vec<Span>,
    claims: Vec<Claim>,
}

impl Usage {
    fn span(&mut self, number: i32) -> &mut Span {
        member(&mut self.spans, |span| span.number == number, || Span { number, ..Span::default() })
    }

    /// `clients` is the day's count so far, where it has changed.
    pub fn count(&mut self, poll: &Poll, clients: Option<u32>) {
        let day = day(poll.time);
        if self.spans.len() > SPANS {
            self.expire(poll.time);
        }
        let span = self.span(span(day));
        span.tally.count(poll);
        span.clients = span.clients.max(clients.unwrap_or(0));
        if poll.outcome == AnswerKind::Whole && !poll.sent_tag && !poll.sent_date {
            span.unconditional.add(poll.sent);
        }
        if let Some(reason) = poll.whole_because() {
            span.no_delta.count(reason, poll.sent);
        }
        if let Some(hosted) = poll.agent.hosted {
            self.claim(Claim {
                reader: poll.agent.name,
                listing: hosted.listing,
                day,
                subscribers: hosted.subscribers,
            });
        }
    }

    /// When there is no room, readers that we know take it from those that we don't.
    fn claim(&mut self, new: Claim) {
        let is_same = |old: &Claim| (old.reader, old.listing) == (new.reader, new.listing);
        if !self.claims.iter().any(is_same) {
            if self.claims.iter().filter(|old| old.reader == new.reader).count() >= MOST_CLAIMS_OF_ONE_READER {
                return;
            }
            if self.claims.len() >= MOST_CLAIMS {
                let weaker = self.claims.iter().rposition(|old| new.reader.is_known && !old.reader.is_known);
                let Some(weaker) = weaker else { return };
                self.claims.remove(weaker);
            }
        }
        let old = member(&mut self.claims, is_same, || new);
        if new.day != old.day || new.subscribers > old.subscribers {
            *old = new;
        }
    }

    pub fn expire(&mut self, now: Time) {
        let oldest = oldest_span(now);
        self.claims.retain(|claim| span(claim.day) >= oldest);
        self.spans.retain(|span| span.number >= oldest);
        // There are more only after the clock was set back.
        self.spans.sort_by_key(|span| span.number);
        self.spans.truncate(2 * SPANS);
    }

    pub fn total(&self) -> Span {
        let mut total = Span::default();
        self.spans.iter().for_each(|span| total.absorb(span));
        total
    }

    /// The largest first.
    pub fn reported(&self) -> Vec<Reported> {
        let mut sums = BTreeMap::<Name, u64>::new();
        for claim in &self.claims {
            *sums.entry(claim.reader).or_default() += u64::from(claim.subscribers);
        }
        let reported = sums.into_iter().map(|(reader, subscribers)| Reported { reader: reader.into(), subscribers });
        let mut reported: Vec<_> = reported.collect();
        reported.sort_by_key(|reported| Reverse(reported.subscribers));
        reported
    }

    pub fn cost(&self) -> Cost {
        let newest = self.spans.iter().map(|span| span.number).max().unwrap_or(0);
        let mut sent = [0.0; SPANS];
        for span in &self.spans {
            sent[(newest.abs_diff(span.number) as usize).min(SPANS - 1)] += span.tally.sent as f32;
        }
        Cost { newest, sent }
    }
}

impl Absorb for Usage {
    fn absorb(&mut self, later: &Self) {
        later.spans.iter().for_each(|span| self.span(span.number).absorb(span));
        later.claims.iter().for_each(|claim| self.claim(*claim));
    }
}

/// Just enough of a `Usage` to rank feeds by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub newest: i32,
    /// By span, from `newest` backwards.
    pub sent: [f32; SPANS],
}

impl Cost {
    pub fn since(self, oldest_span: i32) -> f32 {
        self.sent.iter().zip((oldest_span..=self.newest).rev()).fold(0.0, |sum, (sent, _)| sum + sent)
    }
}
