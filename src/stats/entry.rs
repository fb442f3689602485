//! What the ledger is told.

use std::net::IpAddr;
use std::time::Duration;

use http::HeaderValue;

use crate::core::http::coding::Offer;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

/// One answer, once it has been written.
#[derive(Clone, Debug)]
pub struct RequestSample {
    pub time: Time,
    pub outcome: AnswerKind,
    pub no_delta: Option<NoDelta>,
    /// `None` for private feeds and the rest of the site. It may name a feed that was never fetched.
    pub feed: Option<FeedId>,
    /// HTTP bytes, head included.
    pub sent: u64,
    /// What the origin alone would have sent. `None`: the same.
    pub alone: Option<u64>,
    /// The request itself went to the origin.
    pub forwarded: bool,
    /// A dry run let it pass.
    pub would_throttle: bool,
    /// The interval that the answer told the reader to poll at; for a 429, its `Retry-After`.
    pub hint: Option<Duration>,
    pub client: ClientInfo,
}

#[derive(Clone, Debug)]
pub struct ClientInfo {
    /// Only ever hashed, with a secret salt.
    pub address: IpAddr,
    pub agent: Option<HeaderValue>,
    pub sent_tag: bool,
    pub sent_date: bool,
    pub wants_delta: bool,
    pub codings: Offer,
}

/// A feed as one of our fetches left it.
#[derive(Clone, Debug)]
pub struct FeedReport {
    pub time: Time,
    pub key: Key,
    /// The upstream's address.
    pub origin: String,
    /// `None` where the fetch didn't show it.
    pub title: Option<String>,
    pub alone: OriginBaseline,
    /// The number of the version in service.
    pub version: u64,
    /// When its newest item was posted, or first seen.
    pub last_post: Time,
    /// Why it gives no reader a delta.
    pub whole_only: Option<NoDelta>,
    /// Why readers get the last good version.
    pub trouble: Option<String>,
    /// Why requests pass through.
    pub suspended: Option<String>,
}
