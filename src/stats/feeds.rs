//! The table of registered feeds. Memory holds what ranks them and what is not yet flushed; the rest is in the file.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use ahash::AHashMap;

use super::FeedReport;
use super::aggregates::AnonymousSample;
use super::counts::Merge;
use super::distinct::DistinctCounter;
use super::report::{FeedRow, OriginRow};
use super::usage::{self, Cost, Usage};
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const MAX_FEEDS: usize = 2_000_000;
const KEPT_DAYS: i32 = 120;
const TEXT_LENGTH: usize = 300;

/// What is stored of a `FeedReport`.
#[derive(Clone, Debug)]
pub struct FeedMetadata {
    pub key: Key,
    pub title: Option<String>,
    pub origin: String,
    pub first_seen: Time,
    /// The day of the last report, counted from 1970.
    pub day: i32,
    pub size: u64,
    pub version: u64,
    pub last_post: Time,
    pub whole_only: Option<String>,
    pub trouble: Option<String>,
    pub trouble_since: Option<Time>,
    pub suspended: Option<String>,
}

impl FeedMetadata {
    pub fn of(report: &FeedReport) -> Self {
        let cut = |text: &Option<String>| text.as_ref().map(|text| text.chars().take(TEXT_LENGTH).collect());
        Self {
            key: report.key.clone(),
            title: cut(&report.title),
            origin: report.origin.clone(),
            first_seen: report.time,
            day: usage::day(report.time),
            size: report.baseline.plain,
            version: report.version,
            last_post: report.last_post,
            whole_only: report.whole_only.map(|reason| reason.to_string()),
            trouble: cut(&report.trouble),
            trouble_since: report.trouble.as_ref().map(|_| report.time),
            suspended: cut(&report.suspended),
        }
    }

    /// Keeps what an earlier report knew and this one doesn't.
    pub fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            self.title = self.title.or(earlier.title);
            self.first_seen = self.first_seen.min(earlier.first_seen);
        }
        self
    }

    /// Returns the text that a search looks in. `Key` displays without its tokens, so a search can't reveal them.
    pub fn searchable(&self) -> String {
        format!("{}\n{}", self.key, self.title.as_deref().unwrap_or_default()).to_lowercase()
    }

    pub fn row(self, mut usage: Usage, now: Time) -> FeedRow {
        usage.expire(now);
        let (total, reported) = (usage.total(), usage.reported());
        FeedRow {
            id: self.key.id().to_string(),
            address: self.key.to_string(),
            title: self.title,
            since: self.first_seen.max(usage::window_start(now)).min(now).seconds(),
            traffic: total.traffic,
            unconditional: total.unconditional.count,
            unconditional_sent: total.unconditional.total,
            subscribers: u64::from(total.clients) + reported.iter().map(|each| each.subscribers).sum::<u64>(),
            reported,
            size: self.size,
            version: self.version,
            last_post: self.last_post.seconds(),
            no_delta: total.no_delta.report(),
            whole_only: self.whole_only,
            trouble: self.trouble,
            suspended: self.suspended,
        }
    }
}

#[derive(Default)]
struct FeedEntry {
    /// The day of the last request or report. `clients` counts that day's clients.
    day: i32,
    /// The origin's number in `FeedTable::origins`.
    origin: u32,
    saved_cost: Cost,
    clients: DistinctCounter,
    unsaved: Option<Box<Usage>>,
}

impl FeedEntry {
    fn touch(&mut self, day: i32) {
        // Samples from just before midnight may come after the first from the next day.
        if day > self.day || day < self.day.saturating_sub(1) {
            (self.day, self.clients) = (day, DistinctCounter::default());
        }
    }
}

#[derive(Default)]
pub struct FeedTable {
    feeds: AHashMap<FeedId, FeedEntry>,
    origins: AHashMap<String, u32>,
    trouble_since: AHashMap<FeedId, Time>,
    /// The metadata that is not yet flushed.
    pub unsaved_metadata: AHashMap<FeedId, FeedMetadata>,
    /// The feeds with unsaved usage. They are saved in the file's own order, which dirties fewer pages.
    dirty: BTreeSet<FeedId>,
    last_taken: u64,
}

impl FeedTable {
    pub fn size(&self) -> u64 {
        self.feeds.len() as u64
    }

    pub fn in_trouble(&self) -> u64 {
        self.trouble_since.len() as u64
    }

    pub fn has(&self, id: FeedId) -> bool {
        self.feeds.contains_key(&id)
    }

    /// Adds a feed that was read from the file, unless it is in the table already.
    pub fn restore(&mut self, id: FeedId, origin: &str, day: i32, trouble_since: Option<Time>) {
        if !self.has(id) {
            let origin = self.number_of(origin);
            self.feeds.insert(id, FeedEntry { day, origin, ..FeedEntry::default() });
            self.trouble_since.extend(trouble_since.map(|since| (id, since)));
        }
    }

    fn number_of(&mut self, origin: &str) -> u32 {
        let next = self.origins.len() as u32;
        self.origins.get(origin).copied().unwrap_or_else(|| *self.origins.entry(origin.to_owned()).or_insert(next))
    }

    pub fn register(&mut self, id: FeedId, mut metadata: FeedMetadata) {
        if self.feeds.len() >= MAX_FEEDS && !self.has(id) {
            return;
        }
        let origin = self.number_of(&metadata.origin);
        let feed = self.feeds.entry(id).or_default();
        feed.origin = origin;
        feed.touch(metadata.day);
        match &mut metadata.trouble_since {
            Some(since) => *since = *self.trouble_since.entry(id).or_insert(*since),
            None => drop(self.trouble_since.remove(&id)),
        }
        let metadata = metadata.after(self.unsaved_metadata.remove(&id));
        self.unsaved_metadata.insert(id, metadata);
    }

    /// Counts a request, and returns whether it was for a registered feed.
    pub fn count(&mut self, sample: &AnonymousSample) -> bool {
        let Some((id, feed)) = sample.feed.and_then(|id| Some((id, self.feeds.get_mut(&id)?))) else { return false };
        feed.touch(usage::day(sample.time));
        let is_new_client = sample.agent.hosted.is_none() && feed.clients.add(sample.subscription);
        let usage = feed.unsaved.get_or_insert_with(|| {
            self.dirty.insert(id);
            Box::default()
        });
        usage.count(sample, is_new_client.then(|| feed.clients.size()));
        true
    }

    pub fn unsaved(&self, id: FeedId) -> Option<&Usage> {
        self.feeds.get(&id)?.unsaved.as_deref()
    }

    /// Takes the unsaved usage of the next `most` feeds, round-robin, each with the day on which it was last seen.
    pub fn take(&mut self, most: usize) -> Vec<(FeedId, i32, Box<Usage>)> {
        let last = FeedId(self.last_taken);
        let ids: Vec<_> = self.dirty.range(last..).chain(self.dirty.range(..last)).take(most).copied().collect();
        let take = |id: FeedId| {
            self.dirty.remove(&id);
            self.last_taken = id.0.wrapping_add(1);
            let feed = self.feeds.get_mut(&id)?;
            Some((id, feed.day, feed.unsaved.take()?))
        };
        ids.into_iter().filter_map(take).collect()
    }

    pub fn put_back(&mut self, id: FeedId, mut usage: Box<Usage>) {
        if let Some(feed) = self.feeds.get_mut(&id) {
            feed.unsaved.iter().for_each(|later| usage.merge_from(later));
            feed.unsaved = Some(usage);
            self.dirty.insert(id);
        }
    }

    pub fn set_saved_cost(&mut self, id: FeedId, cost: Cost) {
        self.feeds.entry(id).and_modify(|feed| feed.saved_cost = cost);
    }

    /// Returns the bytes recently sent for each feed in `among`, or for every feed.
    pub fn costs(&self, among: Option<&[FeedId]>, now: Time) -> Vec<(f32, FeedId)> {
        let oldest = usage::oldest_bucket(now);
        let cost = |(&id, feed): (&FeedId, &FeedEntry)| {
            let unsaved = feed.unsaved.as_ref().map_or(0.0, |usage| usage.cost().since(oldest));
            (feed.saved_cost.since(oldest) + unsaved, id)
        };
        match among {
            Some(ids) => ids.iter().filter_map(|id| self.feeds.get_key_value(id)).map(cost).collect(),
            None => self.feeds.iter().map(cost).collect(),
        }
    }

    /// Lists the origins with failing feeds, those with the most first. Each comes with these feeds, the oldest
    /// failure first, from which the caller fills in `examples`.
    pub fn failing_origins(&self, now: Time) -> Vec<(OriginRow, Vec<(Time, FeedId)>)> {
        let mut by_number = vec![(0, Vec::new()); self.origins.len()];
        for (id, feed) in &self.feeds {
            let (feeds, failing) = &mut by_number[feed.origin as usize];
            *feeds += 1;
            failing.extend(self.trouble_since.get(id).map(|&since| (since, *id)));
        }
        let mut origins: Vec<_> = self.origins.iter().collect();
        origins.sort_by_key(|&(_, &number)| (Reverse(by_number[number as usize].1.len()), number));
        let row = |(origin, &number): (&String, &u32)| {
            let (feeds, mut failing) = std::mem::take(&mut by_number[number as usize]);
            failing.sort_unstable();
            let (since, in_trouble) = (now.min(failing.first()?.0).seconds(), failing.len() as u64);
            Some((OriginRow { origin: origin.clone(), feeds, in_trouble, since, examples: Vec::new() }, failing))
        };
        origins.into_iter().filter_map(row).collect()
    }

    pub fn expired(&self, now: Time) -> Vec<FeedId> {
        let oldest = usage::day(now).saturating_sub(KEPT_DAYS);
        self.feeds.iter().filter(|(_, feed)| feed.day < oldest).map(|(id, _)| *id).collect()
    }

    pub fn remove(&mut self, id: FeedId) {
        self.feeds.remove(&id);
        self.trouble_since.remove(&id);
        self.unsaved_metadata.remove(&id);
        self.dirty.remove(&id);
    }
}
