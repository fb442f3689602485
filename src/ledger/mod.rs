//! Where the bandwidth goes: counts of answers by time, feed and reader, kept across restarts.

mod entry;
pub mod report;

use std::path::Path;
use std::time::Duration;

pub use entry::{Client, Entry, Standing};
use report::{FeedRow, Feeds, OriginRow, ReaderRow, Summary};

use crate::policy::key::{FeedId, Key};
use crate::time::Time;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the statistics in {file} are unavailable: {cause}")]
pub struct LedgerError {
    file: String,
    cause: String,
}

/// Every report takes in all that was recorded before it was asked for.
pub struct Ledger {}

#[allow(unused_variables)]
impl Ledger {
    /// A file that can't be used is named in the log and left alone, and counting goes on without it.
    pub fn open(file: &Path, now: Time) -> Self {
        Self {}
    }

    /// On the path of every request.
    pub fn record(&self, entry: Entry) {}

    /// For each request of our own to an origin.
    pub fn count_fetch(&self, now: Time) {}

    /// Only a feed that was noted here gets figures of its own, so made-up URLs get none.
    pub fn note(&self, standing: Standing) {}

    /// Called every second. Saves, when it is time to.
    pub async fn turn(&self, now: Time) {}

    pub async fn close(&self, now: Time) {}

    pub async fn summary(&self, period: Duration, now: Time) -> Result<Summary, LedgerError> {
        Ok(Summary::default())
    }

    /// `search` is a part of the shown address or the title, in any letter case.
    pub async fn feeds(&self, search: &str, offset: usize, limit: usize, now: Time) -> Result<Feeds, LedgerError> {
        Ok(Feeds { matching: 0, feeds: Vec::new() })
    }

    pub async fn feed(&self, id: FeedId, now: Time) -> Result<Option<(Key, FeedRow)>, LedgerError> {
        Ok(None)
    }

    /// The costliest first.
    pub async fn readers(&self, now: Time) -> Result<Vec<ReaderRow>, LedgerError> {
        Ok(Vec::new())
    }

    pub async fn origins_in_trouble(&self, now: Time) -> Result<Vec<OriginRow>, LedgerError> {
        Ok(Vec::new())
    }

    /// In the OpenMetrics text format.
    pub async fn metrics(&self, now: Time) -> Result<String, LedgerError> {
        Ok(String::new())
    }
}
