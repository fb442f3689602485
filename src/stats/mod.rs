//! Where the bandwidth goes: counts of answers by time, feed and reader, kept across restarts.
//!
//! An entry waits in its thread's `inbox`, is added to the `book` in memory, and moves from there to the `file`.
//! Each figure is in one of the three, so a report is the sum of them.

mod agent;
mod book;
mod counts;
mod crowd;
mod csv;
mod entry;
mod feeds;
mod file;
mod habits;
mod inbox;
mod keeper;
mod metrics;
pub mod report;
mod series;
mod usage;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::csv::{feeds_csv, readers_csv};
use book::Book;
pub use entry::{ClientInfo, FeedReport, RequestSample};
use inbox::Inbox;
use keeper::{Keeper, Reach};
use parking_lot::Mutex;
use report::{FeedRow, Feeds, OriginRow, ReaderRow, Summary};
use tokio::sync::OwnedMutexGuard;

use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

/// How long to wait for the file, before the disk is taken to hang.
const CALL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, thiserror::Error)]
#[error("the statistics in {file} are unavailable: {cause}")]
pub struct StatsError {
    file: String,
    cause: String,
}

/// Every report takes in all that was recorded before it was asked for.
pub struct Stats {
    file: String,
    inbox: Inbox,
    book: Arc<Mutex<Book>>,
    /// Held by each save and each report, so that no report misses what is on its way to the file.
    keeper: Arc<tokio::sync::Mutex<Keeper>>,
}

impl Stats {
    /// A file that can't be used is named in the log and left alone, and counting goes on without it.
    pub fn open(file: &Path, now: Time) -> Self {
        let book = Arc::new(Mutex::new(Book::new(now)));
        let keeper = Arc::new(Keeper::open(file, book.clone(), now).into());
        Self { file: file.display().to_string(), inbox: Inbox::new(), book, keeper }
    }

    /// On the path of every request.
    pub fn record(&self, entry: RequestSample) {
        self.inbox.put(&entry, &self.book);
    }

    /// For each request of our own to an origin.
    pub fn count_fetch(&self, now: Time) {
        self.book.lock().series.at(now).fetches += 1;
    }

    /// Only a feed that was noted here gets figures of its own, so made-up URLs get none.
    pub fn note(&self, standing: FeedReport) {
        let description = feeds::Description::of(&standing);
        self.book.lock().feeds.note(standing.key.id(), description);
    }

    /// Called every second. Saves, when it is time to.
    pub async fn turn(&self, now: Time) {
        self.inbox.empty_into(&self.book);
        if let Some(keeper) = self.keeper.clone().try_lock_owned().ok().filter(|keeper| keeper.is_due(now)) {
            // The keeper logs its failures.
            let _ = off_thread(keeper, move |keeper| keeper.save(Reach::Share, now)).await;
        }
    }

    pub async fn close(&self, now: Time) {
        if let Err(error) = self.with_keeper(move |keeper| keeper.close(now)).await {
            tracing::error!("{error}; the latest figures are lost");
        }
    }

    /// Erases feeds, with their addresses and titles, and says how many. The site's totals stay.
    pub async fn forget(&self, matches: impl Fn(&Key) -> bool) -> Result<usize, StatsError> {
        let mut keys = self.with_keeper(|keeper| Ok(keeper.unsaved_keys())).await?;
        let (mut doomed, mut after) = (Vec::new(), None);
        loop {
            doomed.extend(keys.iter().filter(|key| matches(key)).map(Key::id));
            (keys, after) = self.with_keeper(move |keeper| keeper.saved_keys(after)).await?;
            if keys.is_empty() {
                return self.with_keeper(move |keeper| keeper.erase(doomed)).await;
            }
        }
    }

    /// The stamp of the last notice of an erasure that was carried out, or 0.
    pub async fn heeded(&self) -> Result<i64, StatsError> {
        self.with_keeper(Keeper::heeded).await
    }

    pub async fn set_heeded(&self, stamp: i64) -> Result<(), StatsError> {
        self.with_keeper(move |keeper| keeper.set_heeded(stamp)).await
    }

    pub async fn summary(&self, period: Duration, now: Time) -> Result<Summary, StatsError> {
        self.with_keeper(move |keeper| keeper.summary(period, now)).await
    }

    /// `search` is a part of the shown address or the title, in any letter case.
    pub async fn feeds(&self, search: &str, offset: usize, limit: usize, now: Time) -> Result<Feeds, StatsError> {
        let search = search.trim().to_lowercase();
        self.with_keeper(move |keeper| keeper.feeds(&search, offset, limit, now)).await
    }

    pub async fn feed(&self, id: FeedId, now: Time) -> Result<Option<(Key, FeedRow)>, StatsError> {
        self.with_keeper(move |keeper| keeper.feed(id, now)).await
    }

    /// The costliest first.
    pub async fn readers(&self, now: Time) -> Result<Vec<ReaderRow>, StatsError> {
        self.with_keeper(move |keeper| keeper.readers(now)).await
    }

    pub async fn origins_in_trouble(&self, now: Time) -> Result<Vec<OriginRow>, StatsError> {
        self.with_keeper(move |keeper| keeper.origins_in_trouble(now)).await
    }

    /// In Prometheus's text format: `text/plain; version=0.0.4`.
    pub async fn metrics(&self, _now: Time) -> Result<String, StatsError> {
        self.with_keeper(Keeper::metrics).await
    }

    async fn with_keeper<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Keeper) -> Result<T, file::Fault> + Send + 'static,
    ) -> Result<T, StatsError> {
        self.inbox.empty_into(&self.book);
        let result = match tokio::time::timeout(CALL_LIMIT, self.keeper.clone().lock_owned()).await {
            Ok(keeper) => off_thread(keeper, work).await.and_then(|done| done.map_err(|fault| fault.to_string())),
            Err(_) => Err("the disk doesn't answer".to_owned()),
        };
        result.map_err(|cause| StatsError { file: self.file.clone(), cause })
    }
}

async fn off_thread<T: Send + 'static>(
    mut keeper: OwnedMutexGuard<Keeper>,
    work: impl FnOnce(&mut Keeper) -> T + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(move || work(&mut keeper)).await.map_err(|error| error.to_string())
}
