//! The whole site's figures, and how a summary divides them between the feeds and the rest of the site.

use serde::{Deserialize, Serialize};

use super::aggregates::AnonymousSample;
use super::counts::{Breakdown, Merge, merge_fields};
use super::report::{Saved, Share, Summary, Traffic, Volume};
use crate::core::http::status::StatusClass;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;

/// The other kinds of answer count for feeds only if they are for a registered one.
pub fn is_only_for_feeds(outcome: AnswerKind) -> bool {
    !matches!(outcome, AnswerKind::Passed | AnswerKind::Service | AnswerKind::Error)
}

/// The whole site's figures for one row of the time series.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteCounts {
    #[serde(rename = "tally")]
    pub traffic: Traffic,
    /// The excess bytes of the responses that were larger than the origin's. `traffic.saved` is net of them.
    #[serde(rename = "added")]
    pub added: Saved,
    #[serde(rename = "outcomes")]
    pub outcomes: Breakdown<AnswerKind>,
    #[serde(rename = "no_delta")]
    pub no_delta: Breakdown<NoDelta>,
    #[serde(rename = "degraded")]
    pub degraded: Breakdown<Degradation>,
    #[serde(rename = "fetches")]
    pub fetches: u64,
    #[serde(rename = "forwarded")]
    pub forwarded: u64,
    /// The feeds' answers of the kinds that the rest of the site has too. Format 1 lacks this and the fields below.
    #[serde(rename = "feed_outcomes")]
    feed_outcomes: Breakdown<AnswerKind>,
    #[serde(rename = "site_outcomes")]
    site_outcomes: Breakdown<AnswerKind>,
    #[serde(rename = "feed_statuses")]
    feed_statuses: Breakdown<StatusClass>,
    #[serde(rename = "site_statuses")]
    site_statuses: Breakdown<StatusClass>,
}

merge_fields!(
    SiteCounts: traffic, added, outcomes, no_delta, degraded, fetches, forwarded, feed_outcomes, site_outcomes,
    feed_statuses, site_statuses
);

impl SiteCounts {
    pub fn count_for_feed(&mut self, sample: &AnonymousSample) {
        self.traffic.count(sample);
        self.added.by(sample.outcome).merge_from(&sample.saved.min(0).saturating_neg());
        self.forwarded += u64::from(sample.forwarded);
        if let Some(reason) = sample.whole_feed_reason() {
            self.no_delta.count(reason, sample.sent);
        }
        self.feed_statuses.count(sample.status, sample.sent);
        if !is_only_for_feeds(sample.outcome) {
            self.feed_outcomes.count(sample.outcome, sample.sent);
        }
    }

    pub fn count_for_site(&mut self, sample: &AnonymousSample) {
        self.site_outcomes.count(sample.outcome, sample.sent);
        self.site_statuses.count(sample.status, sample.sent);
    }

    pub fn origin_requests(&self) -> u64 {
        self.fetches.saturating_add(self.forwarded)
    }

    /// Fills in a summary's figures, but not its times.
    pub fn summary(&self) -> Summary {
        let mut feed_outcomes = self.feed_outcomes.clone();
        for (outcome, sum) in self.outcomes.sums().filter(|(outcome, _)| is_only_for_feeds(*outcome)) {
            *feed_outcomes.sum(outcome) = sum;
        }
        let feeds = self.traffic.volume();
        let site = self.outcomes.volume().less(feeds);
        Summary {
            total: self.traffic,
            site,
            origin_requests: self.origin_requests(),
            origin_fetches: self.fetches,
            origin_passed: self.forwarded,
            origin_requests_spared: feeds.requests.checked_signed_diff(self.origin_requests()).unwrap_or(0),
            outcomes: self.outcomes.report(),
            feed_outcomes: with_unknown(feed_outcomes.report(), feeds),
            site_outcomes: with_unknown(self.site_outcomes.report(), site),
            feed_statuses: with_unknown(by_status(&self.feed_statuses), feeds),
            site_statuses: with_unknown(by_status(&self.site_statuses), site),
            no_delta: self.no_delta.report(),
            ..Summary::default()
        }
    }
}

fn by_status(statuses: &Breakdown<StatusClass>) -> Vec<Share> {
    let mut shares = statuses.report();
    shares.sort_by_key(|share| share.name);
    shares
}

/// Adds a share for the answers that format 1 counted without telling them apart, so that the shares make up `total`.
fn with_unknown(mut shares: Vec<Share>, total: Volume) -> Vec<Share> {
    let Volume { requests, sent } =
        shares.iter().fold(total, |rest, share| rest.less(Volume { requests: share.requests, sent: share.sent }));
    if requests > 0 {
        shares.push(Share { name: "unknown", meaning: "not recorded before the upgrade".to_owned(), requests, sent });
    }
    shares
}
