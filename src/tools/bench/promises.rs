//! What a reader must hold after a poll, and what it lacks at the end.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::counts::{Delays, Deliveries};
use super::history::{Content, History, Version};
use super::kind::Strategy;
use super::reader::Reader;
use super::schedule::Schedule;
use super::setup::Setup;
use crate::config::Settings;
use crate::core::feed::{Document, Item, ItemId};
use crate::core::http::media::MediaType;
use crate::core::time::Time;

/// What a reader must have of one item.
enum Owed {
    Nothing,
    AnyForm,
    NewestForm,
}

pub struct Promises<'a> {
    versions: &'a [Version],
    schedule: &'a Schedule,
    setup: &'a Setup,
    /// When each item first appeared.
    arrivals: HashMap<ItemId, Time>,
    /// The first round at which the origin itself showed each item.
    shown: HashMap<ItemId, Time>,
    /// The items of the first version that a short window may leave out.
    old_at_start: HashSet<ItemId>,
}

impl<'a> Promises<'a> {
    pub fn new(history: &'a History, schedule: &'a Schedule, setup: &'a Setup) -> Self {
        let (mut arrivals, mut shown) = (HashMap::new(), HashMap::new());
        for (index, (version, &time)) in history.versions.iter().zip(&schedule.times).enumerate() {
            let polled = schedule.time_of(schedule.round_from(time));
            for (&id, _) in version.content.items() {
                arrivals.entry(id).or_insert(time);
                if schedule.version_at(polled) == index {
                    shown.entry(id).or_insert(polled);
                }
            }
        }
        let first = history.versions.iter().find(|version| matches!(version.content, Content::Items(_)));
        let old_at_start = first.zip(setup.settings.window).and_then(|(first, window)| old_items(first, window));
        let old_at_start = old_at_start.unwrap_or_default();
        Self { versions: &history.versions, schedule, setup, arrivals, shown, old_at_start }
    }

    pub fn items(&self) -> usize {
        self.arrivals.len()
    }

    /// Whether the reader has all that it is owed of a version that the proxy may serve at `now`.
    pub fn are_kept(&self, reader: &Reader, now: Time) -> bool {
        let fresh = self.schedule.version_at(now - self.setup.refresh())..=self.schedule.version_at(now);
        self.versions[fresh].iter().any(|version| self.is_up_to_date(reader, version, now))
    }

    fn is_up_to_date(&self, reader: &Reader, version: &Version, now: Time) -> bool {
        let items = match &version.content {
            Content::Items(items) => items,
            Content::Unparsed => return reader.document == version.body,
            Content::NoFeed => return true,
        };
        let has_what_is_owed = items.iter().all(|(id, forms)| match self.owed(id, reader.kind.strategy, now) {
            Owed::Nothing => true,
            Owed::AnyForm => reader.has(id),
            Owed::NewestForm => reader.forms(id) == Some(forms),
        });
        // Later on, a deletion can leave fewer, since an item that has left the window stays out.
        let least = if now == self.schedule.times[0] { self.setup.settings.window_items.min(items.len()) } else { 0 };
        has_what_is_owed && items.keys().filter(|id| reader.has(id)).count() >= least
    }

    fn owed(&self, id: &ItemId, strategy: Strategy, now: Time) -> Owed {
        let Settings { window, ref ignore, deltas, .. } = self.setup.settings;
        let with_edits = if ignore.is_empty() { Owed::NewestForm } else { Owed::AnyForm };
        let Some(window) = window else { return with_edits };
        let arrival = self.arrivals.get(id).copied().unwrap_or(now);
        let polls_once_per_window = self.schedule.time_of(self.schedule.round_from(arrival)).since(arrival) < window;
        match strategy {
            _ if self.old_at_start.contains(id) => Owed::Nothing,
            // Its own date, and not this one, says when such an item leaves the window.
            _ if arrival == self.schedule.times[0] => Owed::AnyForm,
            _ if now.since(arrival) < window => with_edits,
            Strategy::Feed if deltas => with_edits,
            Strategy::Always if !polls_once_per_window => Owed::Nothing,
            _ => Owed::AnyForm,
        }
    }

    /// What reached a reader that has seen the last version.
    pub fn deliveries(&self, reader: &Reader) -> Deliveries {
        let lacking = || self.arrivals.keys().filter(|id| !reader.has(id));
        let left_out = lacking().filter(|id| self.old_at_start.contains(id)).count();
        Deliveries {
            missed: lacking().count() - left_out,
            missed_directly: self.arrivals.len() - self.shown.len(),
            left_out,
            late: self.delays(&reader.received),
            late_directly: self.delays(&self.shown),
        }
    }

    /// The items that were there from the start have no delay to measure.
    fn delays(&self, received: &HashMap<ItemId, Time>) -> Delays {
        let posts = self.arrivals.iter().filter(|&(_, &arrival)| arrival > self.schedule.times[0]);
        Delays::of(posts.filter_map(|(id, &arrival)| Some(received.get(id)?.since(arrival))))
    }
}

/// Returns the items that are dated `window` or more before the newest.
fn old_items(version: &Version, window: Duration) -> Option<HashSet<ItemId>> {
    let document = Document::split(version.body.clone(), MediaType::parse(version.media()), &[]).ok()?;
    let arrival = |item: &Item| item.date().unwrap_or(version.time).min(version.time);
    let newest = document.items().iter().map(arrival).max()?;
    Some(document.items().iter().filter(|item| newest.since(arrival(item)) >= window).map(|item| item.id).collect())
}
