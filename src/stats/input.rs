//! The inputs of the statistics.

use std::net::IpAddr;
use std::time::Duration;

use http::{HeaderValue, StatusCode};

use crate::core::http::coding::Offer;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

/// One request and its response, recorded once the response has been written.
#[derive(Clone, Debug)]
pub struct RequestSample {
    pub time: Time,
    pub status: StatusCode,
    pub outcome: AnswerKind,
    pub no_delta: Option<NoDelta>,
    pub degradation: Option<Degradation>,
    /// This is `None` for private feeds and the rest of the site. It may name a feed that was never fetched.
    pub feed: Option<FeedId>,
    /// The size of the HTTP response, headers included.
    pub sent: u64,
    /// The bytes that the origin would have sent without the proxy. `None` means the same as `sent`.
    pub baseline: Option<u64>,
    /// The request itself went to the origin.
    pub forwarded: bool,
    /// The request would have got a 429, but throttling is in dry-run mode.
    pub would_throttle: bool,
    /// The items that came and went since the reader's version, and that it was not sent.
    pub missed_items: u64,
    /// The interval that the answer told the reader to poll at; for a 429, its `Retry-After`.
    pub hint: Option<Duration>,
    pub client: ClientInfo,
}

#[derive(Clone, Debug)]
pub struct ClientInfo {
    /// The statistics keep only a hash of the address, with a secret salt.
    pub address: IpAddr,
    pub agent: Option<HeaderValue>,
    pub sent_tag: bool,
    pub sent_date: bool,
    pub wants_delta: bool,
    pub codings: Offer,
}

/// The state of a feed after a fetch from its origin.
#[derive(Clone, Debug)]
pub struct FeedReport {
    pub time: Time,
    pub key: Key,
    /// The upstream's address.
    pub origin: String,
    /// `None` keeps the title that is already known.
    pub title: Option<String>,
    pub baseline: OriginBaseline,
    /// The number of the version being served.
    pub version: u64,
    /// When its newest item was posted, or first seen.
    pub last_post: Time,
    /// Why no reader of this feed can get a delta.
    pub whole_only: Option<NoDelta>,
    /// Why the fetch failed, so that readers get a stale version.
    pub trouble: Option<String>,
    /// Why caching is suspended, so that requests pass through to the origin.
    pub suspended: Option<String>,
    /// It is suspended because the origin refuses our fetch.
    pub is_refused: bool,
}
