//! Moves figures from the aggregates to the file. Its calls block, but never do I/O under the aggregates' lock.

mod reports;

use std::mem::take;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::aggregates::Aggregates;
use super::counts::Merge;
use super::file::{FileError, StatsFile, read, write};
use super::usage;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const FLUSH_INTERVAL: Duration = Duration::from_secs(10);
/// If more feeds than this have new figures, they take turns, which bounds the disk's work.
pub const FEEDS_PER_FLUSH: usize = 2500;

/// The owner of the file. If a write fails, it puts the figures back into the aggregates for the next flush.
pub struct Flusher {
    aggregates: Arc<Mutex<Aggregates>>,
    pub file: StatsFile,
    last_flush: Time,
    /// The day on which feeds last expired.
    expired_on: Option<i32>,
    /// The error that was last logged, so that a lasting one is logged once.
    error: Option<FileError>,
}

impl Flusher {
    pub fn open(path: &Path, aggregates: Arc<Mutex<Aggregates>>, now: Time) -> Self {
        let mut flusher =
            Self { aggregates, file: StatsFile::at(path), last_flush: now, expired_on: None, error: None };
        let opened = flusher.file.open(|file| read::load(file, &flusher.aggregates));
        flusher.log(opened.err());
        flusher
    }

    fn log(&mut self, error: Option<FileError>) {
        let file = self.file.path.display();
        match &error {
            _ if error == self.error => {}
            Some(error) => tracing::error!("cannot save the statistics in {file}: {error}; counting goes on in memory"),
            None => tracing::info!("the statistics are saved in {file} again"),
        }
        self.error = error;
    }

    pub fn is_due(&self, now: Time) -> bool {
        !now.is_within(FLUSH_INTERVAL, self.last_flush)
    }

    pub fn flush(&mut self, max_feeds: usize, now: Time) {
        self.last_flush = now;
        self.review(now);
        let opened = self.file.open(|file| read::load(file, &self.aggregates));
        let expired = self.expire(now);
        let saved = opened.and_then(|()| self.flush_site(now)).and_then(|()| self.flush_feeds(max_feeds, now));
        self.log(saved.and(expired).err());
    }

    pub fn close(&mut self, now: Time) -> Result<(), FileError> {
        self.flush(usize::MAX, now);
        self.file.close();
        self.error.replace(FileError::Refused("is closed".to_owned())).map_or(Ok(()), Err)
    }

    fn review(&self, now: Time) {
        let aggregates = &mut *self.aggregates.lock();
        aggregates.tracker.review(&mut aggregates.readers, now);
        aggregates.readers.0.retain(|&bucket, _| bucket >= usage::oldest_bucket(now));
    }

    fn expire(&mut self, now: Time) -> Result<(), FileError> {
        if self.expired_on.replace(usage::day(now)) == self.expired_on {
            return Ok(());
        }
        let expired = self.aggregates.lock().feeds.expired(now);
        self.remove(&expired)
    }

    fn flush_site(&mut self, now: Time) -> Result<(), FileError> {
        let (began, mut series, mut readers) = {
            let mut aggregates = self.aggregates.lock();
            (aggregates.series.began, take(aggregates.series.by_resolution()), take(&mut aggregates.readers.0))
        };
        let saved = self.file.write(|file| {
            write::beginning(file, began)?;
            series.iter().try_for_each(|(&resolution, rows)| write::series(file, resolution, rows, now))?;
            readers.iter().try_for_each(|(&bucket, reader_table)| write::reader_table(file, bucket, reader_table))
        });
        if saved.is_err() {
            let mut aggregates = self.aggregates.lock();
            series.merge_from(aggregates.series.by_resolution());
            readers.merge_from(&aggregates.readers.0);
            (*aggregates.series.by_resolution(), aggregates.readers.0) = (series, readers);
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
        let costs = self.file.write(|file| {
            in_order.into_iter().try_for_each(|(id, metadata)| write::metadata(file, *id, metadata))?;
            let costs = usages.iter().map(|(id, day, usage)| Ok((*id, write::usage(file, *id, *day, usage, now)?)));
            costs.collect::<Result<Vec<_>, FileError>>()
        });
        let feeds = &mut self.aggregates.lock().feeds;
        if costs.is_err() {
            usages.into_iter().for_each(|(id, _, usage)| feeds.put_back(id, usage));
            for (id, later) in std::mem::replace(&mut feeds.unsaved_metadata, unsaved_metadata) {
                feeds.register(id, later);
            }
        }
        costs?.into_iter().for_each(|(id, cost)| feeds.set_saved_cost(id, cost));
        Ok(())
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
        self.file.write(|file| write::erase(file, ids))
    }
}
