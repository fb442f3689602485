//! Traffic statistics: requests and bytes by time, feed, host and reader program, kept across restarts.
//!
//! A [`RequestSample`] waits in its thread's shard, is added to the aggregates in memory, and is then flushed to a
//! SQLite file. A report empties the shards, and adds the aggregates to what the file holds.

mod agent;
mod aggregates;
mod counts;
mod csv;
mod distinct;
mod feeds;
mod file;
mod flusher;
mod input;
mod labels;
mod metrics;
mod period;
mod readers;
pub mod report;
mod search;
mod selection;
mod series;
mod shards;
mod site;
mod subscribers;
mod timeline;
mod tracker;
mod trouble;
mod usage;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::csv::{feeds_csv, hosts_csv, readers_csv};
pub use agent::{ReaderName, UserAgent};
use aggregates::Aggregates;
use file::{read, write};
use flusher::Flusher;
pub use input::{ClientInfo, FeedReport, RequestSample};
pub use metrics::{prometheus_text, register_saving};
use parking_lot::Mutex;
pub use period::Period;
use report::{FeedRow, Feeds, HostDetail, Hosts, ReaderRow, Readers, Summary};
pub use search::{Search, host_name, public_host};
pub use selection::{Selection, Sort};
use shards::Shards;
use tokio::sync::OwnedMutexGuard;
pub use trouble::FeedTrouble;

use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::runtime::task::TaskError;

/// A call that waits this long for the flusher fails, on the assumption that the disk hangs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, thiserror::Error)]
#[error("the statistics in {file} are unavailable: {cause}")]
pub struct StatsError {
    file: String,
    cause: String,
}

/// The handle that records requests and reports on them. A report includes everything recorded before the call.
pub struct Stats {
    file: String,
    shards: Shards,
    aggregates: Arc<Mutex<Aggregates>>,
    /// Flushes and reports both hold this lock, so that no report misses figures that are on their way to the file.
    flusher: Arc<tokio::sync::Mutex<Flusher>>,
}

impl Stats {
    /// A file that can't be used is named in the log and left alone, and counting goes on without it.
    pub fn open(file: &Path, now: Time) -> Self {
        let aggregates = Arc::new(Mutex::new(Aggregates::new(now)));
        let flusher = Arc::new(Flusher::open(file, aggregates.clone(), now).into());
        Self { file: file.display().to_string(), shards: Shards::new(), aggregates, flusher }
    }

    /// Counts a response. This runs for every request, so it does no I/O and rarely takes a shared lock.
    pub fn record(&self, request: RequestSample) {
        self.shards.put(&request, &self.aggregates);
    }

    /// Counts a request that the proxy itself made to an origin.
    pub fn count_fetch(&self, now: Time) {
        self.aggregates.lock().series.at(now).fetches += 1;
    }

    /// Registers or updates a feed. Only registered feeds get figures of their own, so made-up URLs take no memory.
    pub fn register_feed(&self, report: FeedReport) {
        let metadata = feeds::FeedMetadata::of(&report);
        self.aggregates.lock().feeds.register(report.key.id(), metadata);
    }

    /// Empties the shards, and flushes if that is due. The background loop calls this every second.
    pub async fn tick(&self, now: Time) {
        self.shards.drain_into(&self.aggregates);
        if let Some(flusher) = self.flusher.clone().try_lock_owned().ok().filter(|flusher| flusher.is_due(now)) {
            // A failure or panic has been logged already.
            let _ = run_blocking(flusher, move |flusher| flusher.flush(now)).await;
        }
    }

    /// Saves all figures now, for another process to see.
    pub async fn flush(&self, now: Time) {
        let flush = move |flusher: &mut Flusher| {
            flusher.flush_up_to(usize::MAX, now);
            Ok(())
        };
        // The figures stay in memory after a failure, and `close` reports it if it lasts.
        self.with_flusher(flush).await.ok();
    }

    pub async fn close(&self, now: Time) {
        if let Err(error) = self.with_flusher(move |flusher| flusher.close(now)).await {
            tracing::error!("{error}; the latest figures are lost");
        }
    }

    /// Erases the matching feeds, with their addresses and titles, and returns their number. The site's totals stay.
    pub async fn erase_feeds(&self, matches: impl Fn(&Key) -> bool) -> Result<usize, StatsError> {
        let unsaved = self.with_flusher(|flusher| Ok(flusher.unsaved_keys())).await?;
        let mut ids: Vec<_> = unsaved.iter().filter(|key| matches(key)).map(Key::id).collect();
        let mut next_row = Some(i64::MIN);
        while let Some(first) = next_row {
            let page = self.with_flusher(move |flusher| flusher.file.read(|file| read::keys(file, first))).await?;
            ids.extend(page.iter().filter(|(_, key)| matches(key)).map(|(_, key)| key.id()));
            next_row = page.last().and_then(|(row, _)| row.checked_add(1));
        }
        self.with_flusher(move |flusher| flusher.erase(ids)).await
    }

    /// Returns the stamp of the store's last erasure notice that was applied to the statistics, or 0.
    pub async fn last_notice(&self) -> Result<i64, StatsError> {
        self.with_flusher(|flusher| flusher.file.read(read::last_notice)).await
    }

    pub async fn set_last_notice(&self, stamp: i64) -> Result<(), StatsError> {
        self.with_flusher(move |flusher| flusher.file.write(|file| write::last_notice(file, stamp))).await
    }

    pub async fn summary(&self, period: Duration, now: Time) -> Result<Summary, StatsError> {
        self.with_flusher(move |flusher| flusher.summary(period, now)).await
    }

    pub async fn feeds(&self, selection: Selection, now: Time) -> Result<Feeds, StatsError> {
        self.with_flusher(move |flusher| flusher.feeds(&selection, now)).await
    }

    /// Reports on a feed's last 30 to 40 days.
    pub async fn feed(&self, id: FeedId, now: Time) -> Result<Option<(Key, FeedRow)>, StatsError> {
        self.with_flusher(move |flusher| flusher.feed(id, None, now)).await
    }

    pub async fn feed_in(&self, id: FeedId, period: Period, now: Time) -> Result<Option<FeedRow>, StatsError> {
        Ok(self.with_flusher(move |flusher| flusher.feed(id, Some(period), now)).await?.map(|(_, row)| row))
    }

    pub async fn hosts(&self, selection: Selection, now: Time) -> Result<Hosts, StatsError> {
        self.with_flusher(move |flusher| flusher.hosts(&selection, now)).await
    }

    /// Reports on `selection.host`, with a page of its feeds, unless it has none.
    pub async fn host(&self, selection: Selection, now: Time) -> Result<Option<HostDetail>, StatsError> {
        self.with_flusher(move |flusher| flusher.host(&selection, now)).await
    }

    /// Lists the reader programs of the last 30 to 40 days, the costliest first.
    pub async fn readers(&self, now: Time) -> Result<Vec<ReaderRow>, StatsError> {
        Ok(self.readers_in(None, now).await?.readers)
    }

    pub async fn readers_in(&self, period: Option<Period>, now: Time) -> Result<Readers, StatsError> {
        self.with_flusher(move |flusher| flusher.readers(period, now)).await
    }

    /// Lists the feeds whose last fetch failed or was refused. This needs no disk.
    pub fn troubles(&self) -> Vec<FeedTrouble> {
        self.aggregates.lock().feeds.troubles.values().cloned().collect()
    }

    /// Says why the last save failed, if it did. This needs no disk.
    pub fn save_error(&self) -> Option<String> {
        self.aggregates.lock().save_error.as_ref().map(|error| format!("cannot save {}: {error}", self.file))
    }

    /// Counts the registered feeds of each host. This needs no disk.
    pub fn feeds_by_host(&self) -> Vec<(String, u64)> {
        self.aggregates.lock().feeds.by_host()
    }

    /// Renders the metrics in Prometheus's text format: `text/plain; version=0.0.4`.
    pub async fn metrics(&self) -> Result<String, StatsError> {
        self.with_flusher(Flusher::metrics).await
    }

    async fn with_flusher<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Flusher) -> Result<T, file::FileError> + Send + 'static,
    ) -> Result<T, StatsError> {
        self.shards.drain_into(&self.aggregates);
        let result = match tokio::time::timeout(LOCK_TIMEOUT, self.flusher.clone().lock_owned()).await {
            Ok(flusher) => run_blocking(flusher, work).await.and_then(|done| done.map_err(|error| error.to_string())),
            Err(_) => Err("the disk doesn't answer".to_owned()),
        };
        result.map_err(|cause| StatsError { file: self.file.clone(), cause })
    }
}

async fn run_blocking<T: Send + 'static>(
    mut flusher: OwnedMutexGuard<Flusher>,
    work: impl FnOnce(&mut Flusher) -> T + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(move || work(&mut flusher)).await.map_err(|error| TaskError::from(error).to_string())
}
