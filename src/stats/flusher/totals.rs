//! Every feed's saved traffic and subscribers, which a table is sorted by.
//!
//! Summing them reads most of the file. So they are kept while the dashboard asks for them, and each flush adds to them.

use std::time::Duration;

use ahash::AHashMap;

use crate::core::policy::key::FeedId;
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::file::{self, FileError, StatsFile};
use crate::stats::period::Window;
use crate::stats::report::Traffic;
use crate::stats::subscribers::Subscribers;
use crate::stats::usage::{self, UnsavedUsage};

const KEPT_UNUSED: Duration = Duration::from_secs(120);
/// Enough for the advice, and for two people who look at different periods.
const MAX_WINDOWS: usize = 3;

struct Cached<K, T> {
    key: K,
    used: Time,
    by_feed: AHashMap<FeedId, T>,
}

#[derive(Default)]
pub struct SavedTotals {
    /// The one that was used last is last.
    traffic: Vec<Cached<Window, Traffic>>,
    /// The key is the first slot that counts.
    subscribers: Option<Cached<i32, Subscribers>>,
}

impl SavedTotals {
    /// Makes `traffic` answer for this window.
    pub fn load_traffic(&mut self, file: &mut StatsFile, window: &Window, now: Time) -> Result<(), FileError> {
        let same_period = self.traffic.extract_if(.., |cached| cached.key.period == window.period).last();
        let by_feed = match same_period.filter(|cached| cached.key == *window) {
            Some(cached) => cached.by_feed,
            None => {
                self.traffic.drain(..self.traffic.len().saturating_sub(MAX_WINDOWS - 1));
                file.read(|file| file::usage::all_traffic(file, window))?
            }
        };
        self.traffic.push(Cached { key: window.clone(), used: now, by_feed });
        Ok(())
    }

    pub fn load_subscribers(&mut self, file: &mut StatsFile, now: Time) -> Result<(), FileError> {
        let key = usage::first_slot(now);
        let by_feed = match self.subscribers.take().filter(|cached| cached.key == key) {
            Some(cached) => cached.by_feed,
            None => file.read(|file| file::usage::all_subscribers(file, now))?,
        };
        self.subscribers = Some(Cached { key, used: now, by_feed });
        Ok(())
    }

    pub fn traffic(&self, id: FeedId) -> Traffic {
        self.traffic.last().and_then(|cached| cached.by_feed.get(&id)).copied().unwrap_or_default()
    }

    pub fn subscribers(&self, id: FeedId) -> Subscribers {
        self.subscribers.as_ref().and_then(|cached| cached.by_feed.get(&id)).cloned().unwrap_or_default()
    }

    /// Adds what a flush has saved.
    pub fn add(&mut self, id: FeedId, saved: &UnsavedUsage, now: Time) {
        for Cached { key: window, by_feed, .. } in &mut self.traffic {
            saved.within(window).for_each(|bucket| by_feed.entry(id).or_default().merge_from(&bucket.traffic));
        }
        if let Some(cached) = &mut self.subscribers {
            cached.by_feed.entry(id).or_default().merge_from(&saved.subscribers(now));
        }
    }

    pub fn remove(&mut self, id: FeedId) {
        for cached in &mut self.traffic {
            cached.by_feed.remove(&id);
        }
        if let Some(cached) = &mut self.subscribers {
            cached.by_feed.remove(&id);
        }
    }

    pub fn drop_unused(&mut self, now: Time) {
        // A report may have read the clock later than this flush.
        let is_unused = |used: Time| now.since(used).max(used.since(now)) > KEPT_UNUSED;
        self.traffic.retain(|cached| !is_unused(cached.used));
        self.subscribers.take_if(|cached| is_unused(cached.used));
    }
}
