//! Reports: what is in the file, plus what is in the book.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::time::Duration;

use ahash::AHashSet;

use super::Keeper;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::counts::{Absorb, Counts};
use crate::stats::file::{Fault, read};
use crate::stats::metrics::{self, Gauges};
use crate::stats::report::{FeedRow, Feeds, OriginRow, ReaderRow, Summary};
use crate::stats::series::{EVER, Frame, Rows};
use crate::stats::usage;

const EXAMPLES: usize = 5;

impl Keeper {
    fn rows(&mut self, grain: i64, starts: RangeInclusive<i64>) -> Result<Rows, Fault> {
        let mut rows = self.file.read(|file| read::series(file, grain, starts))?;
        self.book.lock().series.by_grain().get(&grain).into_iter().for_each(|unsaved| rows.absorb(unsaved));
        Ok(rows)
    }

    pub fn summary(&mut self, period: Duration, now: Time) -> Result<Summary, Fault> {
        let frame = Frame::new(period, self.book.lock().series.began, now);
        let rows = self.rows(frame.grain(), frame.starts())?;
        let feeds = self.book.lock().feeds.size();
        Ok(frame.summary(&rows, feeds))
    }

    pub fn metrics(&mut self) -> Result<String, Fault> {
        let mut ever = Counts::default();
        self.rows(EVER, i64::MIN..=i64::MAX)?.values().for_each(|counts| ever.absorb(counts));
        let feeds = &self.book.lock().feeds;
        let gauges = Gauges { feeds: feeds.size(), in_trouble: feeds.in_trouble(), is_saving: self.fault.is_none() };
        metrics::text(&ever, &gauges).map_err(|error| Fault::Unavailable(error.to_string()))
    }

    pub fn feed(&mut self, id: FeedId, now: Time) -> Result<Option<(Key, FeedRow)>, Fault> {
        let (saved, mut usage) = self.file.read(|file| Ok((read::description(file, id)?, read::usage(file, id)?)))?;
        let feeds = &self.book.lock().feeds;
        feeds.unsaved(id).into_iter().for_each(|unsaved| usage.absorb(unsaved));
        let description = match feeds.descriptions.get(&id) {
            Some(unsaved) => Some(unsaved.clone().after(saved)),
            None => saved.filter(|_| feeds.has(id)),
        };
        Ok(description.map(|description| (description.key.clone(), description.row(usage, now))))
    }

    fn feed_rows(&mut self, ids: impl Iterator<Item = FeedId>, now: Time) -> Result<Vec<FeedRow>, Fault> {
        ids.filter_map(|id| self.feed(id, now).map(|feed| feed.map(|(_, row)| row)).transpose()).collect()
    }

    fn search(&mut self, part: &str) -> Result<Vec<FeedId>, Fault> {
        let mut ids: AHashSet<_> = self.file.read(|file| read::search(file, part))?.into_iter().collect();
        let unsaved = self.book.lock().feeds.descriptions.clone();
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

    pub fn feeds(&mut self, search: &str, offset: usize, limit: usize, now: Time) -> Result<Feeds, Fault> {
        let among = if search.is_empty() { None } else { Some(self.search(search)?) };
        let mut costs = self.book.lock().feeds.costs(among.as_deref(), now);
        let (matching, end) = (costs.len(), offset.saturating_add(limit));
        let costliest_first = |a: &(f32, FeedId), b: &(f32, FeedId)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if end < matching {
            costs.select_nth_unstable_by(end, costliest_first);
            costs.truncate(end);
        }
        costs.sort_unstable_by(costliest_first);
        let mut feeds = self.feed_rows(costs.iter().skip(offset).map(|(_, id)| *id), now)?;
        // The ranking is good to seven digits.
        feeds.sort_by_key(|feed| Reverse(feed.tally.sent));
        Ok(Feeds { matching: matching as u64, feeds })
    }

    pub fn readers(&mut self, now: Time) -> Result<Vec<ReaderRow>, Fault> {
        self.review(now);
        let mut chart = self.file.read(|file| read::chart(file, usage::oldest_span(now)..=i32::MAX))?;
        self.book.lock().charts.0.values().for_each(|unsaved| chart.absorb(unsaved));
        Ok(chart.rows())
    }

    pub fn origins_in_trouble(&mut self, now: Time) -> Result<Vec<OriginRow>, Fault> {
        let mut troubled = self.book.lock().feeds.troubled();
        troubled.sort_by_key(|origin| Reverse(origin.failing.len()));
        let rows = troubled.into_iter().map(|origin| {
            Ok(OriginRow {
                examples: self.feed_rows(origin.failing.iter().take(EXAMPLES).map(|(_, id)| *id), now)?,
                since: origin.failing.first().map_or(now, |(since, _)| now.min(*since)).seconds(),
                in_trouble: origin.failing.len() as u64,
                feeds: origin.feeds,
                origin: origin.origin,
            })
        });
        rows.collect()
    }
}
