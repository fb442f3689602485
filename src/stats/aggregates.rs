//! The statistics in memory: figures that are not yet flushed, and the state needed to count further requests.

use super::RequestSample;
use super::agent::UserAgent;
use super::feeds::FeedTable;
use super::readers::ReaderTables;
use super::series::Series;
use super::site::is_only_for_feeds;
use super::tracker::PollTracker;
use crate::core::http::coding::Offer;
use crate::core::http::status::StatusClass;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::key::FeedId;
use crate::core::time::Time;

/// A `RequestSample` without the client's address and raw `User-Agent`.
pub struct AnonymousSample {
    pub time: Time,
    pub status: StatusClass,
    pub outcome: AnswerKind,
    pub no_delta: Option<NoDelta>,
    pub degradation: Option<Degradation>,
    pub feed: Option<FeedId>,
    pub sent: u64,
    pub saved: i64,
    pub forwarded: bool,
    pub would_throttle: bool,
    pub missed_items: u64,
    /// The polling interval or `Retry-After` in the response, in seconds, or 0.
    pub hint: u32,
    pub agent: UserAgent,
    /// A salted hash of the client and the feed.
    pub subscription: u64,
    pub sent_tag: bool,
    pub sent_date: bool,
    pub wants_delta: bool,
    pub codings: Offer,
}

impl AnonymousSample {
    pub fn of(request: &RequestSample, agent: UserAgent, subscription: u64) -> Self {
        // An error response is short, but must not count as a saving.
        let baseline = request.baseline.filter(|_| request.outcome != AnswerKind::Error);
        Self {
            time: request.time,
            status: StatusClass::of(request.status),
            outcome: request.outcome,
            no_delta: request.no_delta,
            degradation: request.degradation,
            feed: request.feed,
            sent: request.sent,
            saved: baseline.and_then(|baseline| baseline.checked_signed_diff(request.sent)).unwrap_or(0),
            forwarded: request.forwarded,
            would_throttle: request.would_throttle,
            missed_items: request.missed_items,
            hint: request.hint.map_or(0, |hint| hint.as_secs().try_into().unwrap_or(u32::MAX)),
            agent,
            subscription,
            sent_tag: request.client.sent_tag,
            sent_date: request.client.sent_date,
            wants_delta: request.client.wants_delta,
            codings: request.client.codings,
        }
    }

    /// Returns why the whole feed was sent, if it was.
    pub fn whole_feed_reason(&self) -> Option<NoDelta> {
        self.no_delta
            .filter(|_| !matches!(self.outcome, AnswerKind::NotModified | AnswerKind::Delta | AnswerKind::ByteDelta))
    }
}

#[derive(Default)]
pub struct Aggregates {
    pub series: Series,
    pub feeds: FeedTable,
    pub readers: ReaderTables,
    pub tracker: PollTracker,
    /// Why the last flush failed.
    pub save_error: Option<String>,
}

impl Aggregates {
    pub fn new(now: Time) -> Self {
        Self { series: Series::new(now), ..Self::default() }
    }

    /// Counts the samples, and leaves `samples` empty.
    pub fn count(&mut self, samples: &mut Vec<AnonymousSample>) {
        for sample in samples.iter() {
            let is_registered = self.feeds.count(sample);
            let counts = self.series.at(sample.time);
            counts.outcomes.count(sample.outcome, sample.sent);
            if let Some(cause) = sample.degradation {
                counts.degraded.count(cause, sample.sent);
            }
            if is_registered || is_only_for_feeds(sample.outcome) {
                counts.count_for_feed(sample);
                let reader = self.readers.of(sample.agent.name, sample.time);
                reader.count(sample);
                self.tracker.observe(sample, reader);
            } else {
                counts.count_for_site(sample);
            }
        }
        samples.clear();
    }
}
