//! The JSON under `/api/` that needs more than the statistics. Times are Unix seconds.

use serde::Serialize;

use super::readers_get::ReadersGet;
use crate::core::history::ChangeSummary;
use crate::stats::report::FeedRow;
use crate::store::Revision;

#[derive(Clone, Debug, Serialize)]
pub struct FeedDetail {
    #[serde(flatten)]
    pub feed: FeedRow,
    pub readers_get: ReadersGet,
    /// The interval that readers are told to poll at, in seconds.
    pub hint: Option<u64>,
    /// The latest versions, newest first.
    pub versions: Vec<VersionRow>,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, Serialize)]
pub struct VersionRow {
    pub version: u64,
    pub date: i64,
    pub tag: String,
    pub items: usize,
    pub arrived: usize,
    pub edited: usize,
    pub scrolled_off: usize,
    pub withdrawn: usize,
    /// No item was left from the version before.
    pub gap: bool,
}

impl From<&Revision> for VersionRow {
    fn from(revision: &Revision) -> Self {
        let ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, .. } = revision.summary;
        let (version, date, tag) = (revision.seq, revision.date.seconds(), revision.tag.to_string());
        Self { version, date, tag, items, arrived, edited, scrolled_off, withdrawn, gap }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub kind: &'static str,
    /// The feed's id and shown address; `null` for advice on the whole site.
    pub feed: Option<String>,
    pub address: Option<String>,
    /// What was seen: "Dormant for three years".
    pub finding: String,
    /// What to do about it, and at what price.
    pub remedy: String,
    /// Lines to paste into the configuration, where any would help.
    pub config: Option<String>,
    /// The estimated bytes of HTTP messages saved in 30 days.
    pub saving: u64,
    /// The same with IP, TCP and TLS, and the connections of polls that are no longer made.
    pub wire_saving: u64,
    /// What that figure takes for granted.
    pub assumes: String,
}
