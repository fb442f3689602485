//! The roll of noted feeds. Memory holds what ranks them and what isn't saved; the rest is in the file.

use std::collections::BTreeSet;

use ahash::AHashMap;

use super::FeedReport;
use super::book::Poll;
use super::counts::Absorb;
use super::crowd::Crowd;
use super::report::FeedRow;
use super::usage::{self, Cost, Usage};
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;

const MOST_FEEDS: usize = 2_000_000;
const KEPT_DAYS: i32 = 120;
const TEXT_LENGTH: usize = 300;

/// A `FeedReport`, as it is kept.
#[derive(Clone, Debug)]
pub struct Description {
    pub key: Key,
    pub title: Option<String>,
    pub origin: String,
    pub first_noted: Time,
    /// When it was last noted.
    pub day: i32,
    pub size: u64,
    pub version: u64,
    pub last_post: Time,
    pub whole_only: Option<String>,
    pub trouble: Option<String>,
    pub trouble_since: Option<Time>,
    pub suspended: Option<String>,
}

impl Description {
    pub fn of(standing: &FeedReport) -> Self {
        let cut = |text: &Option<String>| text.as_ref().map(|text| text.chars().take(TEXT_LENGTH).collect());
        Self {
            key: standing.key.clone(),
            title: cut(&standing.title),
            origin: standing.origin.clone(),
            first_noted: standing.time,
            day: usage::day(standing.time),
            size: standing.alone.plain,
            version: standing.version,
            last_post: standing.last_post,
            whole_only: standing.whole_only.map(|reason| reason.to_string()),
            trouble: cut(&standing.trouble),
            trouble_since: standing.trouble.as_ref().map(|_| standing.time),
            suspended: cut(&standing.suspended),
        }
    }

    pub fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            self.title = self.title.or(earlier.title);
            self.first_noted = self.first_noted.min(earlier.first_noted);
        }
        self
    }

    /// What a search looks at.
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
            since: self.first_noted.max(usage::window_start(now)).min(now).seconds(),
            tally: total.tally,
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
struct Feed {
    /// When it was last asked for or noted, which is also the day that `crowd` is of.
    day: i32,
    origin: u32,
    saved_cost: Cost,
    crowd: Crowd,
    unsaved: Option<Box<Usage>>,
}

impl Feed {
    fn see(&mut self, day: i32) {
        // Entries from just before midnight may come after the first from the next day.
        if day > self.day || day < self.day.saturating_sub(1) {
            (self.day, self.crowd) = (day, Crowd::default());
        }
    }
}

/// An origin with feeds in trouble.
pub struct Troubled {
    pub origin: String,
    pub feeds: u64,
    /// The longest in trouble first.
    pub failing: Vec<(Time, FeedId)>,
}

#[derive(Default)]
pub struct Roll {
    feeds: AHashMap<FeedId, Feed>,
    origins: AHashMap<String, u32>,
    trouble_since: AHashMap<FeedId, Time>,
    /// Those that aren't saved.
    pub descriptions: AHashMap<FeedId, Description>,
    /// The feeds with unsaved usage. They are saved in the file's own order, which dirties fewer pages.
    waiting: BTreeSet<FeedId>,
    last_taken: u64,
}

impl Roll {
    pub fn size(&self) -> u64 {
        self.feeds.len() as u64
    }

    pub fn in_trouble(&self) -> u64 {
        self.trouble_since.len() as u64
    }

    pub fn has(&self, id: FeedId) -> bool {
        self.feeds.contains_key(&id)
    }

    /// Unless it is on the roll already.
    pub fn enrol(&mut self, id: FeedId, origin: &str, day: i32, trouble_since: Option<Time>) {
        if !self.has(id) {
            let origin = self.number_of(origin);
            self.feeds.insert(id, Feed { day, origin, ..Feed::default() });
            self.trouble_since.extend(trouble_since.map(|since| (id, since)));
        }
    }

    fn number_of(&mut self, origin: &str) -> u32 {
        let next = self.origins.len() as u32;
        self.origins.get(origin).copied().unwrap_or_else(|| *self.origins.entry(origin.to_owned()).or_insert(next))
    }

    pub fn note(&mut self, id: FeedId, mut description: Description) {
        if self.feeds.len() >= MOST_FEEDS && !self.has(id) {
            return;
        }
        let origin = self.number_of(&description.origin);
        let feed = self.feeds.entry(id).or_default();
        feed.origin = origin;
        feed.see(description.day);
        match &mut description.trouble_since {
            Some(since) => *since = *self.trouble_since.entry(id).or_insert(*since),
            None => drop(self.trouble_since.remove(&id)),
        }
        let description = description.after(self.descriptions.remove(&id));
        self.descriptions.insert(id, description);
    }

    /// Whether the poll was for a noted feed.
    pub fn count(&mut self, poll: &Poll) -> bool {
        let Some((id, feed)) = poll.feed.and_then(|id| Some((id, self.feeds.get_mut(&id)?))) else { return false };
        feed.see(usage::day(poll.time));
        let is_new_client = poll.agent.hosted.is_none() && feed.crowd.add(poll.subscription);
        let usage = feed.unsaved.get_or_insert_with(|| {
            self.waiting.insert(id);
            Box::default()
        });
        usage.count(poll, is_new_client.then(|| feed.crowd.size()));
        true
    }

    pub fn unsaved(&self, id: FeedId) -> Option<&Usage> {
        self.feeds.get(&id)?.unsaved.as_deref()
    }

    /// The unsaved usage of the feeds whose turn it is, each with the day that it was last seen.
    pub fn take(&mut self, most: usize) -> Vec<(FeedId, i32, Box<Usage>)> {
        let last = FeedId(self.last_taken);
        let ids: Vec<_> = self.waiting.range(last..).chain(self.waiting.range(..last)).take(most).copied().collect();
        let take = |id: FeedId| {
            self.waiting.remove(&id);
            self.last_taken = id.0.wrapping_add(1);
            let feed = self.feeds.get_mut(&id)?;
            Some((id, feed.day, feed.unsaved.take()?))
        };
        ids.into_iter().filter_map(take).collect()
    }

    pub fn put_back(&mut self, id: FeedId, mut usage: Box<Usage>) {
        if let Some(feed) = self.feeds.get_mut(&id) {
            feed.unsaved.iter().for_each(|later| usage.absorb(later));
            feed.unsaved = Some(usage);
            self.waiting.insert(id);
        }
    }

    pub fn set_saved_cost(&mut self, id: FeedId, cost: Cost) {
        self.feeds.entry(id).and_modify(|feed| feed.saved_cost = cost);
    }

    /// Of the feeds named, or of all.
    pub fn costs(&self, among: Option<&[FeedId]>, now: Time) -> Vec<(f32, FeedId)> {
        let oldest = usage::oldest_span(now);
        let cost = |(&id, feed): (&FeedId, &Feed)| {
            let unsaved = feed.unsaved.as_ref().map_or(0.0, |usage| usage.cost().since(oldest));
            (feed.saved_cost.since(oldest) + unsaved, id)
        };
        match among {
            Some(ids) => ids.iter().filter_map(|id| self.feeds.get_key_value(id)).map(cost).collect(),
            None => self.feeds.iter().map(cost).collect(),
        }
    }

    pub fn troubled(&self) -> Vec<Troubled> {
        let mut all: Vec<_> = self.origins.iter().collect();
        all.sort_by_key(|(_, number)| **number);
        let empty = |(origin, _): (&String, _)| Troubled { origin: origin.clone(), feeds: 0, failing: Vec::new() };
        let mut all: Vec<_> = all.into_iter().map(empty).collect();
        for (id, feed) in &self.feeds {
            let origin = &mut all[feed.origin as usize];
            origin.feeds += 1;
            origin.failing.extend(self.trouble_since.get(id).map(|&since| (since, *id)));
        }
        all.retain(|origin| !origin.failing.is_empty());
        all.iter_mut().for_each(|origin| origin.failing.sort_unstable());
        all
    }

    pub fn expired(&self, now: Time) -> Vec<FeedId> {
        let oldest = usage::day(now).saturating_sub(KEPT_DAYS);
        self.feeds.iter().filter(|(_, feed)| feed.day < oldest).map(|(id, _)| *id).collect()
    }

    pub fn remove(&mut self, id: FeedId) {
        self.feeds.remove(&id);
        self.trouble_since.remove(&id);
        self.descriptions.remove(&id);
        self.waiting.remove(&id);
    }
}
