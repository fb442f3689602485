//! The table of registered feeds. Memory holds what ranks them and what is not yet flushed; the rest is in the file.

use std::collections::BTreeSet;

use ahash::AHashMap;

use super::FeedReport;
use super::aggregates::AnonymousSample;
use super::counts::Merge;
use super::distinct::DistinctCounter;
use super::report::FeedRow;
use super::trouble::FeedTrouble;
use super::usage::{self, Cost, Usage};
use crate::core::http::host::bare_host;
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
    /// Since when fetches have failed, or else have been refused.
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
            trouble_since: (report.trouble.is_some() || report.is_refused).then_some(report.time),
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
    /// The host's number in `FeedTable::hosts`.
    host: u32,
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
    hosts: AHashMap<String, u32>,
    pub troubles: AHashMap<FeedId, FeedTrouble>,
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

    pub fn has(&self, id: FeedId) -> bool {
        self.feeds.contains_key(&id)
    }

    /// Adds a feed that was read from the file, unless it is in the table already.
    pub fn restore(&mut self, id: FeedId, key: &Key, day: i32, trouble: Option<FeedTrouble>) {
        if !self.has(id) {
            let host = self.host_number(key);
            self.feeds.insert(id, FeedEntry { day, host, ..FeedEntry::default() });
            self.troubles.extend(trouble.map(|trouble| (id, trouble)));
        }
    }

    fn host_number(&mut self, key: &Key) -> u32 {
        let (host, next) = (bare_host(key.url().1), self.hosts.len() as u32);
        self.hosts.get(host).copied().unwrap_or_else(|| *self.hosts.entry(host.to_owned()).or_insert(next))
    }

    pub fn by_host(&self) -> Vec<(String, u64)> {
        let mut counts = vec![0; self.hosts.len()];
        self.feeds.values().for_each(|feed| counts[feed.host as usize] += 1);
        self.hosts.iter().map(|(host, number)| (host.clone(), counts[*number as usize])).collect()
    }

    pub fn register(&mut self, id: FeedId, mut metadata: FeedMetadata) {
        if self.feeds.len() >= MAX_FEEDS && !self.has(id) {
            return;
        }
        let host = self.host_number(&metadata.key);
        let feed = self.feeds.entry(id).or_default();
        feed.host = host;
        feed.touch(metadata.day);
        let earlier = self.troubles.remove(&id);
        if let Some(mut trouble) = FeedTrouble::of(&metadata) {
            trouble.since = earlier.map_or(trouble.since, |earlier| earlier.since);
            metadata.trouble_since = Some(trouble.since);
            self.troubles.insert(id, trouble);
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

    pub fn expired(&self, now: Time) -> Vec<FeedId> {
        let oldest = usage::day(now).saturating_sub(KEPT_DAYS);
        self.feeds.iter().filter(|(_, feed)| feed.day < oldest).map(|(id, _)| *id).collect()
    }

    pub fn remove(&mut self, id: FeedId) {
        self.feeds.remove(&id);
        self.troubles.remove(&id);
        self.unsaved_metadata.remove(&id);
        self.dirty.remove(&id);
    }
}
