//! Builds each report from the file and the aggregates together.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::time::Duration;

use ahash::AHashSet;

use super::Flusher;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::counts::{Merge, SiteCounts};
use crate::stats::file::{FileError, read};
use crate::stats::report::{FeedRow, Feeds, ReaderRow, Summary};
use crate::stats::series::{self, ALL_TIME, Rows};
use crate::stats::{metrics, usage};

impl Flusher {
    fn rows(&mut self, resolution: i64, starts: RangeInclusive<i64>) -> Result<Rows, FileError> {
        let mut rows = self.file.read(|file| read::series(file, resolution, starts))?;
        if let Some(unsaved) = self.aggregates.lock().series.by_resolution().get(&resolution) {
            rows.merge_from(unsaved);
        }
        Ok(rows)
    }

    pub fn summary(&mut self, period: Duration, now: Time) -> Result<Summary, FileError> {
        let began = self.aggregates.lock().series.began;
        let summary = series::summary(period, began, now, |resolution, starts| self.rows(resolution, starts))?;
        Ok(Summary { feeds: self.aggregates.lock().feeds.size(), ..summary })
    }

    pub fn metrics(&mut self) -> Result<String, FileError> {
        let mut all_time = SiteCounts::default();
        self.rows(ALL_TIME, i64::MIN..=i64::MAX)?.values().for_each(|counts| all_time.merge_from(counts));
        metrics::text(&all_time, &self.aggregates.lock().feeds, self.error.is_none())
            .map_err(|error| FileError::Unavailable(error.to_string()))
    }

    pub fn feed(&mut self, id: FeedId, now: Time) -> Result<Option<(Key, FeedRow)>, FileError> {
        let (saved, mut usage) = self.file.read(|file| Ok((read::metadata(file, id)?, read::usage(file, id)?)))?;
        let feeds = &self.aggregates.lock().feeds;
        feeds.unsaved(id).into_iter().for_each(|unsaved| usage.merge_from(unsaved));
        let metadata = match feeds.unsaved_metadata.get(&id) {
            Some(unsaved) => Some(unsaved.clone().after(saved)),
            None => saved.filter(|_| feeds.has(id)),
        };
        Ok(metadata.map(|metadata| (metadata.key.clone(), metadata.row(usage, now))))
    }

    fn feed_rows(&mut self, ids: impl Iterator<Item = FeedId>, now: Time) -> Result<Vec<FeedRow>, FileError> {
        ids.filter_map(|id| self.feed(id, now).map(|feed| feed.map(|(_, row)| row)).transpose()).collect()
    }

    fn search(&mut self, part: &str) -> Result<Vec<FeedId>, FileError> {
        let mut ids: AHashSet<_> = self.file.read(|file| read::search(file, part))?.into_iter().collect();
        let unsaved = self.aggregates.lock().feeds.unsaved_metadata.clone();
        for (id, feed) in unsaved {
            if feed.searchable().contains(part) {
                ids.insert(id);
            } else if feed.title.is_some() {
                // The saved title has been replaced.
                ids.remove(&id);
            }
        }
        Ok(ids.into_iter().collect())
    }

    pub fn feeds(&mut self, search: &str, offset: usize, limit: usize, now: Time) -> Result<Feeds, FileError> {
        let among = if search.is_empty() { None } else { Some(self.search(search)?) };
        let mut costs = self.aggregates.lock().feeds.costs(among.as_deref(), now);
        let (matching, end) = (costs.len(), offset.saturating_add(limit));
        let costliest_first = |a: &(f32, FeedId), b: &(f32, FeedId)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if end < matching {
            costs.select_nth_unstable_by(end, costliest_first);
            costs.truncate(end);
        }
        costs.sort_unstable_by(costliest_first);
        let mut feeds = self.feed_rows(costs.iter().skip(offset).map(|(_, id)| *id), now)?;
        // The ranking uses `f32`, so the page is sorted again by the exact figures.
        feeds.sort_by_key(|feed| Reverse(feed.traffic.sent));
        Ok(Feeds { matching: matching as u64, feeds })
    }

    pub fn readers(&mut self, now: Time) -> Result<Vec<ReaderRow>, FileError> {
        self.review(now);
        let mut reader_table = self.file.read(|file| read::reader_table(file, usage::oldest_bucket(now)..=i32::MAX))?;
        self.aggregates.lock().readers.0.values().for_each(|unsaved| reader_table.merge_from(unsaved));
        Ok(reader_table.rows())
    }
}
