//! What the ledger tells: the JSON under `/api/`. Times are Unix seconds, and sizes are bytes.

use serde::{Deserialize, Serialize};

/// The figures of the answers for feeds, over some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub requests: u64,
    pub sent: u64,
    /// What the origin alone would have sent: `sent` plus all of `saved`.
    pub alone: u64,
    pub saved: Saved,
    /// Requests that a dry run would have refused, and the bytes that they got.
    pub would_throttle: u64,
    pub would_throttle_sent: u64,
}

/// By the kind of answer that saved it. Where ours was the larger, it is negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub not_modified: i64,
    pub delta: i64,
    /// On whole feeds.
    pub compression: i64,
    /// 301, 404, 410 and 429.
    pub refusal: i64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The period, cut to when counting began.
    pub since: i64,
    pub until: i64,
    pub feeds: u64,
    pub total: Tally,
    /// Our own fetches, and requests for feeds that went to the origin as they came.
    pub origin_requests: u64,
    /// Requests for feeds, less `origin_requests`.
    pub origin_requests_spared: i64,
    /// Every answer, those for the rest of the site included.
    pub outcomes: Vec<Share>,
    /// Why whole feeds went out.
    pub no_delta: Vec<Share>,
    /// The length of each point, in seconds.
    pub step: u64,
    /// Without gaps, oldest first.
    pub series: Vec<Point>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// `AnswerKind::name` or `NoDelta::name`.
    pub name: &'static str,
    /// The same in plain words.
    pub meaning: String,
    pub requests: u64,
    pub sent: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub time: i64,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, Serialize)]
pub struct Feeds {
    /// How many match the search.
    pub matching: u64,
    /// The costliest first.
    pub feeds: Vec<FeedRow>,
}

/// Its figures are those of the last 30 days or so: from `since` on.
#[derive(Clone, Debug, Serialize)]
pub struct FeedRow {
    pub id: String,
    /// Host, path and query, without tokens.
    pub address: String,
    pub title: Option<String>,
    pub since: i64,
    #[serde(flatten)]
    pub tally: Tally,
    /// Full answers to requests that named no version.
    pub unconditional: u64,
    pub unconditional_sent: u64,
    /// Estimated: distinct clients, and what hosted readers report.
    pub subscribers: u64,
    pub reported: Vec<Reported>,
    /// The document, uncompressed.
    pub size: u64,
    pub version: u64,
    pub last_post: i64,
    /// Why whole feeds went out, the costliest reason first.
    pub no_delta: Vec<Share>,
    /// Why it gives no reader a delta.
    pub whole_only: Option<String>,
    pub trouble: Option<String>,
    pub suspended: Option<String>,
}

/// A count from a hosted reader's `User-Agent`.
#[derive(Clone, Debug, Serialize)]
pub struct Reported {
    pub reader: String,
    pub subscribers: u64,
}

/// One reader program. Shares are of its requests, from 0 to 1, and `null` means that nothing was seen to judge by.
#[derive(Clone, Debug, Serialize)]
pub struct ReaderRow {
    pub reader: String,
    pub requests: u64,
    pub sent: u64,
    /// Either of the next two.
    pub validators: f64,
    pub etag: f64,
    pub date: f64,
    pub a_im: f64,
    pub gzip: f64,
    pub br: f64,
    pub zstd: f64,
    /// The median time between one client's polls of one feed, in seconds.
    pub interval: Option<u64>,
    /// The share of occasions on which it stayed away for as long as it was told.
    pub obeys_hints: Option<f64>,
    pub obeys_410: Option<f64>,
    pub obeys_429: Option<f64>,
    /// Bytes per subscription in 30 days, at that interval.
    pub monthly_cost: Option<u64>,
}

/// An upstream with feeds that are failing.
#[derive(Clone, Debug, Serialize)]
pub struct OriginRow {
    pub origin: String,
    pub feeds: u64,
    pub in_trouble: u64,
    pub since: i64,
    /// A few of them.
    pub examples: Vec<FeedRow>,
}
