//! Builds each report from the file and the aggregates together.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Flusher;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::file::{self, FileError, read};
use crate::stats::period::{self, Period, Window};
use crate::stats::report::{Covers, FeedRow, Other, Readers, Summary, Traffic, Volume};
use crate::stats::series::{self, ALL_TIME, Rows, Series};
use crate::stats::site::SiteCounts;
use crate::stats::{metrics, usage};

/// The summary's `total` for a period, which a table's rows are to add up to.
pub(super) struct Total {
    pub traffic: Traffic,
    pub since: i64,
    resolution: i64,
    starts: RangeInclusive<i64>,
}

impl Total {
    fn add(&mut self, rows: &Rows) {
        rows.range(self.starts.clone()).for_each(|(_, counts)| self.traffic.merge_from(&counts.traffic));
    }

    pub fn add_unsaved(&mut self, series: &mut Series) {
        if let Some(rows) = series.by_resolution().get(&self.resolution) {
            self.add(rows);
        }
    }
}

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

    /// Returns the part of a period's total that is in the file.
    pub(super) fn saved_total(&mut self, period: Period, now: Time) -> Result<Total, FileError> {
        let (resolution, starts) = (series::resolution(period), series::starts(period, now));
        let since = self.aggregates.lock().series.began.min(now).seconds().max(*starts.start());
        let mut total = Total { traffic: Traffic::default(), since, resolution, starts: starts.clone() };
        total.add(&self.file.read(|file| read::series(file, resolution, starts))?);
        Ok(total)
    }

    /// Returns the slots that a table sums up for a period, and the time for which they have figures.
    pub(super) fn window(&self, period: Option<Period>, now: Time) -> (Window, Covers) {
        let Series { began, slots_began, .. } = self.aggregates.lock().series;
        let mut slots = period.map_or(usage::first_slot(now)..i32::MAX, |period| period.slots(now));
        let counted_since = match period {
            None => began,
            Some(Period::Year) => {
                // Format 1 kept only the last 30 to 40 days whole.
                slots.start = slots.start.max(usage::first_slot(slots_began.min(now)));
                began
            }
            Some(_) => slots_began,
        };
        let since = period::start_of(slots.start).max(counted_since).min(now);
        (Window { period, slots }, Covers { since: since.seconds(), until: now.seconds() })
    }

    pub fn feed(&mut self, id: FeedId, period: Option<Period>, now: Time) -> Result<Option<(Key, FeedRow)>, FileError> {
        let (window, mut covers) = self.window(period, now);
        let saved = self.file.read(|file| read::metadata(file, id))?;
        let (mut sum, mut subscribers) = self.file.read(|file| file::usage::of_feed(file, id, &window, now))?;
        let feeds = &self.aggregates.lock().feeds;
        if let Some(unsaved) = feeds.unsaved(id) {
            unsaved.within(&window).for_each(|bucket| sum.merge_from(bucket));
            subscribers.merge_from(&unsaved.subscribers(now));
        }
        let metadata = match feeds.unsaved_metadata.get(&id) {
            Some(unsaved) => Some(unsaved.clone().after(saved)),
            None => saved.filter(|_| feeds.has(id)),
        };
        let Some(metadata) = metadata else { return Ok(None) };
        if period.is_none() {
            covers.since = metadata.recent_since(now);
        }
        Ok(Some((metadata.key.clone(), metadata.row(&sum, &subscribers, covers, now))))
    }

    pub fn readers(&mut self, period: Option<Period>, now: Time) -> Result<Readers, FileError> {
        self.review(now);
        let (window, covers) = self.window(period, now);
        let mut reader_table = self.file.read(|file| file::readers::within(file, &window))?;
        let mut total = period.map(|period| self.saved_total(period, now)).transpose()?;
        {
            let mut aggregates = self.aggregates.lock();
            aggregates.readers.0.range(window.slots).for_each(|(_, unsaved)| reader_table.merge_from(unsaved));
            if let Some(total) = &mut total {
                total.add_unsaved(&mut aggregates.series);
            }
        }
        let (readers, mut sum) = (reader_table.rows(), Volume::default());
        readers.iter().for_each(|row| sum.merge_from(&Volume { requests: row.requests, sent: row.sent }));
        let meaning = "the time before the upgrade";
        let other = total.map(|total| Other { figures: total.traffic.volume().less(sum), meaning });
        Ok(Readers { covers, sum, other, readers })
    }
}
