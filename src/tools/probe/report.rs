//! What a probe found. These names are those of `--json`.

use serde::Serialize;

use super::{Assumed, Cost, Deltas, Fix};
use crate::core::cost::WireBytes;
use crate::core::history::Difference;
use crate::net::client::Destination;
use crate::net::tls::Chain;

#[derive(Debug, Serialize)]
pub struct Report {
    pub feed: String,
    pub page: Option<String>,
    pub redirected_from: Option<String>,
    pub connections: Vec<Destination>,
    pub measured: Measured,
    pub assumed: Assumed,
    /// The bytes of HTTP messages alone.
    pub cost: Cost<u64>,
    pub wire: Cost<WireBytes>,
    /// The certificate chain's share of what an ordinary reader costs on the wire now.
    pub chain_share: Option<f64>,
    /// The most pressing comes first.
    pub fixes: Vec<Fix>,
    /// What kept a test from being made.
    pub notes: Vec<String>,
    pub requests: u64,
}

#[derive(Debug, Serialize)]
pub struct Measured {
    pub format: Option<&'static str>,
    pub title: Option<String>,
    pub items: Option<usize>,
    /// Why the feed cannot be cut into items.
    pub opaque: Option<String>,
    pub complete: bool,
    pub bytes: usize,
    pub codings: Vec<CodedSize>,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// How the validators of the uncompressed feed behave, or `None` if it never came uncompressed.
    pub plain: Option<Validators>,
    pub compressed: Option<Validators>,
    pub not_modified_bytes: Option<usize>,
    pub churn: Churn,
    /// What differed between two copies, if more than stamps did.
    pub difference: Option<Difference>,
    /// The days from the newest item's date to `Last-Modified`.
    pub days_modified_after_items: Option<u64>,
    pub deltas: Deltas,
    pub hints: Hints,
    pub hub: Option<String>,
    pub archive: Option<String>,
    pub next_page: Option<String>,
    /// The certificates that the server sent, if the feed came by HTTPS.
    pub chain: Option<Chain>,
}

impl Measured {
    /// How the validators behave for a reader that accepts compression.
    pub fn validators(&self) -> Validators {
        let untested = Validators { etag: Revalidation::Untested, last_modified: Revalidation::Untested };
        self.compressed.or(self.plain).unwrap_or(untested)
    }
}

#[derive(Debug, Serialize)]
pub struct CodedSize {
    pub coding: &'static str,
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Validators {
    pub etag: Revalidation,
    pub last_modified: Revalidation,
}

impl Validators {
    /// For a reader that sends both, the tag decides (RFC 9110 §13.1.3).
    pub fn deciding(self) -> Revalidation {
        if self.etag == Revalidation::Absent { self.last_modified } else { self.etag }
    }
}

/// What came of sending a validator back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Revalidation {
    Works,
    Absent,
    /// The whole feed came, with the same validator.
    Ignored,
    /// The whole feed came, with another validator and no new item.
    Unstable,
    /// The request failed, or an item was published meanwhile.
    Untested,
}

impl Revalidation {
    pub fn fails(self) -> bool {
        !matches!(self, Self::Works | Self::Untested)
    }
}

/// How copies differ that were fetched seconds apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Churn {
    None,
    /// They differ only in build dates, the generator, comments, white space or what stands around the root.
    Stamps,
    /// They differ in those and in the order of their items.
    Order,
    /// They differ in more than that, each time.
    Content,
    /// Some differ and some don't, or too few were had to tell.
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Hints {
    /// The seconds of freshness, from `Cache-Control` or `Expires`, less `Age` (RFC 9111 §4.2).
    pub max_age: Option<u64>,
    pub ttl: bool,
    pub update_period: bool,
    pub skips: bool,
}
