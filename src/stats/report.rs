//! The reports, which are the JSON under `/api/`. Times are Unix seconds, and sizes are bytes.

use serde::{Deserialize, Serialize};

/// The requests for feeds and their bytes, over some time. It is also stored in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    #[serde(rename = "requests")]
    pub requests: u64,
    #[serde(rename = "sent")]
    pub sent: u64,
    /// What the origin would have sent without the proxy: `sent` plus all of `saved`.
    #[serde(rename = "alone")]
    pub baseline: u64,
    #[serde(rename = "saved")]
    pub saved: Saved,
    /// Requests that a dry run would have refused, and the bytes that they got.
    #[serde(rename = "would_throttle")]
    pub would_throttle: u64,
    #[serde(rename = "would_throttle_sent")]
    pub would_throttle_sent: u64,
    /// Items that scrolled off before a reader without deltas saw them, counted once for each such reader.
    #[serde(rename = "missed_items")]
    pub missed_items: u64,
}

/// Bytes saved, by the kind of response. A figure is negative if the proxy sent more than the origin would have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    #[serde(rename = "not_modified")]
    pub not_modified: i64,
    #[serde(rename = "delta")]
    pub delta: i64,
    /// Saved on whole feeds.
    #[serde(rename = "compression")]
    pub compression: i64,
    /// Saved by answering 301, 404, 410 or 429.
    #[serde(rename = "refusal")]
    pub refusal: i64,
}

/// A number of answers, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Volume {
    pub requests: u64,
    pub sent: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The start of the period, or when counting began if that is later.
    pub since: i64,
    pub until: i64,
    pub feeds: u64,
    pub total: Traffic,
    /// The answers for the rest of the site.
    pub site: Volume,
    /// `origin_fetches` plus `origin_passed`.
    pub origin_requests: u64,
    /// Our own fetches.
    pub origin_fetches: u64,
    /// Requests for feeds that went to the origin as they came.
    pub origin_passed: u64,
    /// Requests for feeds, less `origin_requests`.
    pub origin_requests_spared: i64,
    /// Every answer, those for the rest of the site included.
    pub outcomes: Vec<Share>,
    /// Each of these two adds up to `total`.
    pub feed_outcomes: Vec<Share>,
    pub feed_statuses: Vec<Share>,
    /// Each of these two adds up to `site`.
    pub site_outcomes: Vec<Share>,
    pub site_statuses: Vec<Share>,
    /// Why whole feeds went out.
    pub no_delta: Vec<Share>,
    /// The length of each point, in seconds.
    pub step: u64,
    /// The points, oldest first and without gaps.
    pub series: Vec<Point>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// `Label::name`, or `unknown`.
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
    pub traffic: Traffic,
}

/// The time that a table's figures are of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Covers {
    pub since: i64,
    pub until: i64,
}

/// The part of the summary's total that belongs to no row of a table.
#[derive(Clone, Debug, Serialize)]
pub struct Other<T> {
    #[serde(flatten)]
    pub figures: T,
    pub meaning: &'static str,
}

/// What the tables of feeds and of hosts have besides their rows.
#[derive(Clone, Debug, Serialize)]
pub struct Table {
    #[serde(flatten)]
    pub covers: Covers,
    /// Subscribers are those of the last 30 to 40 days, whatever the period.
    pub subscribers_since: i64,
    /// The matching rows on all pages together.
    pub sum: Traffic,
    /// This needs a period, and no search or host.
    pub other: Option<Other<Traffic>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Feeds {
    #[serde(flatten)]
    pub table: Table,
    /// How many match the search.
    pub matching: u64,
    /// How many of those had a request in the period.
    pub requested: u64,
    /// One page of the matches.
    pub feeds: Vec<FeedRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hosts {
    #[serde(flatten)]
    pub table: Table,
    pub matching: u64,
    pub hosts: Vec<HostRow>,
}

/// The sum of one host's feeds.
#[derive(Clone, Debug, Serialize)]
pub struct HostRow {
    pub host: String,
    pub feed_count: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Someone who follows two of its feeds counts twice.
    pub subscribers: u64,
    /// The subscribers of its most followed feed.
    pub top_feed_subscribers: u64,
    pub last_post: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct HostDetail {
    #[serde(flatten)]
    pub host: HostRow,
    #[serde(flatten)]
    pub covers: Covers,
    pub subscribers_since: i64,
    /// One page of its feeds.
    pub feeds: Vec<FeedRow>,
}

/// One feed, with its figures from `since` to `until`.
#[derive(Clone, Debug, Serialize)]
pub struct FeedRow {
    pub id: String,
    /// Host, path and query, without tokens.
    pub address: String,
    /// The row of the table of hosts in which it counts.
    pub host: String,
    pub title: Option<String>,
    pub since: i64,
    pub until: i64,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// Whole feeds sent for requests without a validator.
    pub unconditional: u64,
    pub unconditional_sent: u64,
    /// An estimate: the distinct clients, plus the subscribers that hosted readers report.
    pub subscribers: u64,
    pub subscribers_since: i64,
    pub reported: Vec<Reported>,
    /// The size of the uncompressed document.
    pub size: u64,
    pub version: u64,
    pub last_post: i64,
    /// Why whole feeds went out, the costliest reason first.
    pub no_delta: Vec<Share>,
    /// Why no reader of this feed can get a delta.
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

#[derive(Clone, Debug, Serialize)]
pub struct Readers {
    #[serde(flatten)]
    pub covers: Covers,
    pub sum: Volume,
    /// This needs a period.
    pub other: Option<Other<Volume>>,
    /// The costliest first.
    pub readers: Vec<ReaderRow>,
}

/// One reader program. Shares are of its requests, from 0 to 1, and `null` means that nothing was seen to judge by.
#[derive(Clone, Debug, Serialize)]
pub struct ReaderRow {
    pub reader: String,
    pub requests: u64,
    pub sent: u64,
    /// The share of requests with `If-None-Match` (`etag`), `If-Modified-Since` (`date`), or both.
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
