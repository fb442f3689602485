//! Moves figures from the aggregates to the file. Its calls block, but never do I/O under the aggregates' lock.

mod reports;
mod tables;
mod totals;

use std::mem::take;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use totals::SavedTotals;

use super::aggregates::Aggregates;
use super::counts::Merge;
use super::file::{self, FileError, StatsFile, read, write};
use super::usage;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// If more feeds than this have new figures, they take turns, which bounds the disk's work.
const FEEDS_PER_FLUSH: usize = 2500;
/// Yet a turn comes within this many flushes, since a feed's unsaved slots take memory while it waits.
const MAX_TURNS: usize = 80;
/// The last flush is not tried again, so it waits this long for a successor that is writing to the file.
const LAST_FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// The owner of the file. If a write fails, it puts the figures back into the aggregates for the next flush.
pub struct Flusher {
    aggregates: Arc<Mutex<Aggregates>>,
    pub file: StatsFile,
    totals: SavedTotals,
    /// The file's `data_version` when its feeds were last loaded.
    loaded_version: i64,
    last_flush: Time,
    /// The day on which feeds last expired.
    expired_on: Option<i32>,
    /// The error that was last logged, so that a lasting one is logged once.
    error: Option<FileError>,
}

impl Flusher {
    pub fn open(path: &Path, aggregates: Arc<Mutex<Aggregates>>, now: Time) -> Self {
        let mut flusher = Self {
            aggregates,
            file: StatsFile::at(path),
            totals: SavedTotals::default(),
            loaded_version: 0,
            last_flush: now,
            expired_on: None,
            error: None,
        };
        let opened = flusher.open_file();
        flusher.log(opened.err());
        flusher
    }

    fn open_file(&mut self) -> Result<(), FileError> {
        self.file.open(|file| {
            (self.loaded_version, self.totals) = (read::data_version(file)?, SavedTotals::default());
            read::load(file, &self.aggregates)
        })
    }

    /// Takes up the feeds and figures that another process has saved, as one does while a restart overlaps.
    fn notice_other_writers(&mut self) -> Result<(), FileError> {
        let version = self.file.read(read::data_version)?;
        if version != self.loaded_version {
            self.totals = SavedTotals::default();
            self.file.read(|file| read::load(file, &self.aggregates))?;
            self.loaded_version = version;
        }
        Ok(())
    }

    fn log(&mut self, error: Option<FileError>) {
        let file = self.file.path.display();
        match &error {
            _ if error == self.error => {}
            Some(error) => tracing::error!("cannot save the statistics in {file}: {error}; counting goes on in memory"),
            None => tracing::info!("the statistics are saved in {file} again"),
        }
        self.aggregates.lock().save_error = error.as_ref().map(ToString::to_string);
        self.error = error;
    }

    pub fn is_due(&self, now: Time) -> bool {
        !now.is_within(FLUSH_INTERVAL, self.last_flush)
    }

    pub fn flush(&mut self, now: Time) {
        let unsaved = self.aggregates.lock().feeds.unsaved_count();
        self.flush_up_to(FEEDS_PER_FLUSH.max(unsaved / MAX_TURNS), now);
    }

    pub fn flush_up_to(&mut self, max_feeds: usize, now: Time) {
        self.last_flush = now;
        self.review(now);
        self.totals.drop_unused(now);
        let opened = self.open_file().and_then(|()| self.notice_other_writers());
        let expired = self.expire(now);
        let saved = opened.and_then(|()| self.flush_site(now)).and_then(|()| self.flush_feeds(max_feeds, now));
        if saved.is_err() && self.error.is_some() {
            self.aggregates.lock().feeds.shrink_unsaved(now);
        }
        self.log(saved.and(expired).err());
    }

    pub fn close(&mut self, now: Time) -> Result<(), FileError> {
        // If this fails, so does the flush, which says why.
        let _ = self.open_file().and_then(|()| self.file.wait_for_writers(LAST_FLUSH_TIMEOUT));
        self.flush_up_to(usize::MAX, now);
        self.file.close();
        self.error.replace(FileError::Refused("is closed".to_owned())).map_or(Ok(()), Err)
    }

    fn review(&self, now: Time) {
        let aggregates = &mut *self.aggregates.lock();
        aggregates.tracker.review(&mut aggregates.readers, now);
        aggregates.readers.coarsen(now);
    }

    fn expire(&mut self, now: Time) -> Result<(), FileError> {
        if self.expired_on.replace(usage::day(now)) == self.expired_on {
            return Ok(());
        }
        let expired = self.aggregates.lock().feeds.expired(now);
        self.remove(&expired)
    }

    fn flush_site(&mut self, now: Time) -> Result<(), FileError> {
        let (began, slots_began, mut series, mut readers) = {
            let Aggregates { series, readers, .. } = &mut *self.aggregates.lock();
            (series.began, series.slots_began, take(series.by_resolution()), take(readers))
        };
        let saved = self.file.write(|file| {
            write::beginning(file, began, slots_began)?;
            series.iter().try_for_each(|(&resolution, rows)| write::series(file, resolution, rows, now))?;
            file::readers::add(file, &readers, now)
        });
        if saved.is_err() {
            let mut aggregates = self.aggregates.lock();
            series.merge_from(aggregates.series.by_resolution());
            readers.0.merge_from(&aggregates.readers.0);
            (*aggregates.series.by_resolution(), aggregates.readers) = (series, readers);
        }
        saved
    }

    fn flush_feeds(&mut self, max_feeds: usize, now: Time) -> Result<(), FileError> {
        let (unsaved_metadata, usages) = {
            let feeds = &mut self.aggregates.lock().feeds;
            (take(&mut feeds.unsaved_metadata), feeds.take(max_feeds))
        };
        let mut in_order: Vec<_> = unsaved_metadata.iter().collect();
        in_order.sort_unstable_by_key(|(id, _)| **id);
        let saved = self.file.write(|file| {
            in_order.into_iter().try_for_each(|(id, metadata)| write::metadata(file, *id, metadata))?;
            usages.iter().try_for_each(|(id, day, usage)| file::usage::add(file, *id, *day, usage, now))
        });
        if saved.is_ok() {
            usages.iter().for_each(|(id, _, usage)| self.totals.add(*id, usage, now));
        } else {
            let feeds = &mut self.aggregates.lock().feeds;
            usages.into_iter().for_each(|(id, _, usage)| feeds.put_back(id, usage));
            for (id, later) in std::mem::replace(&mut feeds.unsaved_metadata, unsaved_metadata) {
                feeds.register(id, later);
            }
        }
        saved
    }

    pub fn unsaved_keys(&self) -> Vec<Key> {
        self.aggregates.lock().feeds.unsaved_metadata.values().map(|feed| feed.key.clone()).collect()
    }

    /// Erases the feeds, and fails if the file or its write-ahead log may still hold traces of them.
    pub fn erase(&mut self, mut ids: Vec<FeedId>) -> Result<usize, FileError> {
        ids.sort_unstable();
        ids.dedup();
        self.remove(&ids)?;
        self.file.truncate_log()?;
        Ok(ids.len())
    }

    fn remove(&mut self, ids: &[FeedId]) -> Result<(), FileError> {
        let mut aggregates = self.aggregates.lock();
        ids.iter().for_each(|&id| aggregates.feeds.remove(id));
        drop(aggregates);
        ids.iter().for_each(|&id| self.totals.remove(id));
        self.file.write(|file| write::erase(file, ids))
    }
}
