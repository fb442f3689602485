//! All that the ledger holds in memory: what isn't saved yet, and what it needs at hand.

use super::RequestSample;
use super::agent::Agent;
use super::feeds::Roll;
use super::habits::Charts;
use super::series::Series;
use super::watch::Watch;
use crate::core::http::coding::Offer;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::key::FeedId;
use crate::core::time::Time;

/// An entry, without the client's address and header.
pub struct Poll {
    pub time: Time,
    pub outcome: AnswerKind,
    pub no_delta: Option<NoDelta>,
    pub feed: Option<FeedId>,
    pub sent: u64,
    pub saved: i64,
    pub forwarded: bool,
    pub would_throttle: bool,
    /// In seconds; 0 for none.
    pub hint: u32,
    pub agent: Agent,
    /// A salted hash of the client and the feed.
    pub subscription: u64,
    pub sent_tag: bool,
    pub sent_date: bool,
    pub wants_delta: bool,
    pub codings: Offer,
}

impl Poll {
    pub fn of(entry: &RequestSample, agent: Agent, subscription: u64) -> Self {
        // An error is no saving.
        let alone = entry.alone.filter(|_| entry.outcome != AnswerKind::Error);
        Self {
            time: entry.time,
            outcome: entry.outcome,
            no_delta: entry.no_delta,
            feed: entry.feed,
            sent: entry.sent,
            saved: alone.and_then(|alone| alone.checked_signed_diff(entry.sent)).unwrap_or(0),
            forwarded: entry.forwarded,
            would_throttle: entry.would_throttle,
            hint: entry.hint.map_or(0, |hint| hint.as_secs().try_into().unwrap_or(u32::MAX)),
            agent,
            subscription,
            sent_tag: entry.client.sent_tag,
            sent_date: entry.client.sent_date,
            wants_delta: entry.client.wants_delta,
            codings: entry.client.codings,
        }
    }

    /// Why the whole feed went out, if it did.
    pub fn whole_because(&self) -> Option<NoDelta> {
        self.no_delta
            .filter(|_| !matches!(self.outcome, AnswerKind::NotModified | AnswerKind::Delta | AnswerKind::ByteDelta))
    }
}

pub struct Book {
    pub series: Series,
    pub feeds: Roll,
    pub charts: Charts,
    pub watch: Watch,
}

impl Book {
    pub fn new(now: Time) -> Self {
        Self { series: Series::new(now), feeds: Roll::default(), charts: Charts::default(), watch: Watch::default() }
    }

    /// Leaves `polls` empty.
    pub fn enter(&mut self, polls: &mut Vec<Poll>) {
        for poll in polls.iter() {
            let is_noted = self.feeds.count(poll);
            let counts = self.series.at(poll.time);
            counts.outcomes.count(poll.outcome, poll.sent);
            if is_noted || !matches!(poll.outcome, AnswerKind::Passed | AnswerKind::Service | AnswerKind::Error) {
                counts.count_for_feed(poll);
                let habits = self.charts.of(poll.agent.name, poll.time);
                habits.count(poll);
                self.watch.see(poll, habits);
            }
        }
        polls.clear();
    }
}
