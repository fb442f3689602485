//! The estimate of a feed's subscribers: its distinct clients, plus what hosted readers report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent::{Hosted, ReaderName};
use super::counts::{Merge, find_or_insert};
use super::report::Reported;

const MAX_COUNTS: usize = 24;
const MAX_COUNTS_PER_READER: usize = 4;

/// The highest subscriber count that a hosted reader reported on the last day that it polled.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct SubscriberCount {
    #[serde(rename = "reader")]
    reader: ReaderName,
    #[serde(rename = "listing")]
    listing: u32,
    #[serde(rename = "day")]
    day: i32,
    #[serde(rename = "subscribers")]
    subscribers: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SubscriberCounts(Vec<SubscriberCount>);

impl SubscriberCounts {
    pub fn count(&mut self, reader: ReaderName, Hosted { listing, subscribers }: Hosted, day: i32) {
        self.add(SubscriberCount { reader, listing, day, subscribers });
    }

    /// If the list is full, a known reader evicts an unknown one.
    fn add(&mut self, new: SubscriberCount) {
        let is_same = |old: &SubscriberCount| (old.reader, old.listing) == (new.reader, new.listing);
        if !self.0.iter().any(is_same) {
            if self.0.iter().filter(|old| old.reader == new.reader).count() >= MAX_COUNTS_PER_READER {
                return;
            }
            if self.0.len() >= MAX_COUNTS {
                let weaker = self.0.iter().rposition(|old| new.reader.is_known && !old.reader.is_known);
                let Some(weaker) = weaker else { return };
                self.0.remove(weaker);
            }
        }
        let old = find_or_insert(&mut self.0, is_same, || new);
        if new.day != old.day || new.subscribers > old.subscribers {
            *old = new;
        }
    }

    pub fn expire(&mut self, first_day: i32) {
        self.0.retain(|count| count.day >= first_day);
    }
}

impl Merge for SubscriberCounts {
    fn merge_from(&mut self, later: &Self) {
        later.0.iter().for_each(|count| self.add(*count));
    }
}

#[derive(Clone, Debug, Default)]
pub struct Subscribers {
    /// The distinct clients on the busiest day.
    pub clients: u32,
    pub counts: SubscriberCounts,
}

impl Subscribers {
    pub fn estimate(&self) -> u64 {
        u64::from(self.clients) + self.counts.0.iter().map(|count| u64::from(count.subscribers)).sum::<u64>()
    }

    /// Sums the reported subscribers for each reader, the largest sum first.
    pub fn reported(&self) -> Vec<Reported> {
        let mut sums = BTreeMap::<ReaderName, u64>::new();
        for count in &self.counts.0 {
            *sums.entry(count.reader).or_default() += u64::from(count.subscribers);
        }
        let reported = sums.into_iter().map(|(reader, subscribers)| Reported { reader: reader.into(), subscribers });
        let mut reported: Vec<_> = reported.collect();
        reported.sort_by_key(|reported| Reverse(reported.subscribers));
        reported
    }
}

impl Merge for Subscribers {
    fn merge_from(&mut self, later: &Self) {
        self.clients = self.clients.max(later.clients);
        self.counts.merge_from(&later.counts);
    }
}
