//! The table of registered feeds. Memory holds what is not yet flushed, and little else; the rest is in the file.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;

use super::FeedReport;
use super::aggregates::AnonymousSample;
use super::counts::Merge;
use super::distinct::DistinctCounter;
use super::period;
use super::report::{Covers, FeedRow};
use super::search::public_host;
use super::subscribers::Subscribers;
use super::trouble::FeedTrouble;
use super::usage::{self, Bucket, UnsavedUsage};
use crate::core::http::host::bare_host;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const MAX_FEEDS: usize = 2_000_000;
const KEPT_DAYS: i32 = 120;
/// While the file can't be written, the feeds share this many unsaved slots, but each may have `MIN_UNSAVED_SLOTS`.
const UNSAVED_SLOTS: usize = 200_000;
const MIN_UNSAVED_SLOTS: usize = 2;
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

    /// The start of the last 30 to 40 days, or when the feed was first seen if that is later.
    pub fn recent_since(&self, now: Time) -> i64 {
        self.first_seen.max(period::start_of(usage::first_slot(now))).min(now).seconds()
    }

    pub fn row(self, total: &Bucket, subscribers: &Subscribers, covers: Covers, now: Time) -> FeedRow {
        FeedRow {
            id: self.key.id().to_string(),
            address: self.key.to_string(),
            host: public_host(&self.key),
            since: covers.since,
            until: covers.until,
            subscribers_since: self.recent_since(now),
            title: self.title,
            traffic: total.traffic,
            unconditional: total.unconditional.count,
            unconditional_sent: total.unconditional.total,
            subscribers: subscribers.estimate(),
            reported: subscribers.reported(),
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

struct FeedEntry {
    /// The day of the last request or report. `clients` counts that day's clients.
    day: i32,
    /// The host that it is routed by, shared with `FeedTable::hosts`.
    host: Arc<str>,
    clients: DistinctCounter,
    unsaved: Option<Box<UnsavedUsage>>,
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
    /// The number of each host's feeds.
    hosts: AHashMap<Arc<str>, u64>,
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
            self.insert(id, key, day);
            self.troubles.extend(trouble.map(|trouble| (id, trouble)));
        }
    }

    fn insert(&mut self, id: FeedId, key: &Key, day: i32) {
        let host = self.hosts.entry(bare_host(key.url().1).into());
        let feed = FeedEntry { day, host: host.key().clone(), clients: DistinctCounter::default(), unsaved: None };
        *host.or_default() += 1;
        self.feeds.insert(id, feed);
    }

    pub fn by_host(&self) -> Vec<(String, u64)> {
        self.hosts.iter().map(|(host, feeds)| (host.to_string(), *feeds)).collect()
    }

    pub fn register(&mut self, id: FeedId, mut metadata: FeedMetadata) {
        if let Some(feed) = self.feeds.get_mut(&id) {
            feed.touch(metadata.day);
        } else if self.feeds.len() < MAX_FEEDS {
            self.insert(id, &metadata.key, metadata.day);
        } else {
            return;
        }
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

    pub fn unsaved(&self, id: FeedId) -> Option<&UnsavedUsage> {
        self.feeds.get(&id)?.unsaved.as_deref()
    }

    pub fn unsaved_count(&self) -> usize {
        self.dirty.len()
    }

    /// Takes the unsaved usage of the next `most` feeds, round-robin, each with the day on which it was last seen.
    pub fn take(&mut self, most: usize) -> Vec<(FeedId, i32, Box<UnsavedUsage>)> {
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

    pub fn put_back(&mut self, id: FeedId, mut usage: Box<UnsavedUsage>) {
        if let Some(feed) = self.feeds.get_mut(&id) {
            feed.unsaved.iter().for_each(|later| usage.merge_from(later));
            feed.unsaved = Some(usage);
            self.dirty.insert(id);
        }
    }

    /// Bounds the memory that unsaved figures take while the file can't be written.
    pub fn shrink_unsaved(&mut self, now: Time) {
        let max_slots = (UNSAVED_SLOTS / self.dirty.len().max(1)).max(MIN_UNSAVED_SLOTS);
        self.feeds.values_mut().filter_map(|feed| feed.unsaved.as_mut()).for_each(|usage| usage.shrink(max_slots, now));
    }

    pub fn expired(&self, now: Time) -> Vec<FeedId> {
        let oldest = usage::day(now).saturating_sub(KEPT_DAYS);
        self.feeds.iter().filter(|(_, feed)| feed.day < oldest).map(|(id, _)| *id).collect()
    }

    pub fn remove(&mut self, id: FeedId) {
        if let Some(feed) = self.feeds.remove(&id)
            && let Entry::Occupied(mut host) = self.hosts.entry(feed.host)
        {
            *host.get_mut() -= 1;
            if *host.get() == 0 {
                host.remove();
            }
        }
        self.troubles.remove(&id);
        self.unsaved_metadata.remove(&id);
        self.dirty.remove(&id);
    }
}
