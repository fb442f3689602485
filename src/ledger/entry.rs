//! What the ledger is told.

use std::net::IpAddr;
use std::time::Duration;

use http::HeaderValue;

use crate::policy::alone::Alone;
use crate::policy::answer::NoDelta;
use crate::policy::key::{FeedId, Key};
use crate::policy::outcome::Outcome;
use crate::protocol::coding::Offer;
use crate::time::Time;

/// One answer, once it has been written.
#[derive(Clone, Debug)]
pub struct Entry {
    pub time: Time,
    pub outcome: Outcome,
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
    pub client: Client,
}

#[derive(Clone, Debug)]
pub struct Client {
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
pub struct Standing {
    pub time: Time,
    pub key: Key,
    /// The upstream's address.
    pub origin: String,
    /// `None` where the fetch didn't show it.
    pub title: Option<String>,
    pub alone: Alone,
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
