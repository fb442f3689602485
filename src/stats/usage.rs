//! One feed's figures over the last 30 to 40 days.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::agent::{Hosted, ReaderName};
use super::aggregates::AnonymousSample;
use super::counts::{Breakdown, Merge, Sum, find_or_insert};
use super::report::{Reported, Traffic};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::{DAY, Time};

/// Figures of feeds and readers are kept in buckets of this many days: the current bucket and the three before it.
const BUCKET_DAYS: i32 = 10;
pub const BUCKETS: usize = 4;
const MAX_COUNTS: usize = 24;
const MAX_COUNTS_PER_READER: usize = 4;

pub fn day(time: Time) -> i32 {
    time.seconds().div_euclid(DAY.as_secs() as i64) as i32
}

pub fn bucket(day: i32) -> i32 {
    day.div_euclid(BUCKET_DAYS)
}

pub fn oldest_bucket(now: Time) -> i32 {
    bucket(day(now)) - (BUCKETS as i32 - 1)
}

pub fn window_start(now: Time) -> Time {
    Time::from_seconds(i64::from(oldest_bucket(now)) * i64::from(BUCKET_DAYS) * DAY.as_secs() as i64)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bucket {
    /// The bucket's first day since 1970, divided by `BUCKET_DAYS`.
    #[serde(rename = "number")]
    number: i32,
    /// The number of distinct clients on the bucket's busiest day.
    #[serde(rename = "clients")]
    pub clients: u32,
    #[serde(rename = "tally")]
    pub traffic: Traffic,
    #[serde(rename = "unconditional")]
    pub unconditional: Sum,
    #[serde(rename = "no_delta")]
    pub no_delta: Breakdown<NoDelta>,
}

impl Merge for Bucket {
    fn merge_from(&mut self, other: &Self) {
        self.clients = self.clients.max(other.clients);
        self.traffic.merge_from(&other.traffic);
        self.unconditional.merge_from(&other.unconditional);
        self.no_delta.merge_from(&other.no_delta);
    }
}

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
#[serde(default)]
pub struct Usage {
    #[serde(rename = "spans")]
    buckets: Vec<Bucket>,
    #[serde(rename = "claims")]
    subscriber_counts: Vec<SubscriberCount>,
}

impl Usage {
    fn bucket(&mut self, number: i32) -> &mut Bucket {
        find_or_insert(&mut self.buckets, |bucket| bucket.number == number, || Bucket { number, ..Bucket::default() })
    }

    /// Counts a request. `clients` is the day's number of distinct clients, if this request changed it.
    pub fn count(&mut self, sample: &AnonymousSample, clients: Option<u32>) {
        let day = day(sample.time);
        if self.buckets.len() > BUCKETS {
            self.expire(sample.time);
        }
        let bucket = self.bucket(bucket(day));
        bucket.traffic.count(sample);
        bucket.clients = bucket.clients.max(clients.unwrap_or(0));
        if sample.outcome == AnswerKind::Whole && !sample.sent_tag && !sample.sent_date {
            bucket.unconditional.add(sample.sent);
        }
        if let Some(reason) = sample.whole_feed_reason() {
            bucket.no_delta.count(reason, sample.sent);
        }
        if let Some(Hosted { listing, subscribers }) = sample.agent.hosted {
            self.report_subscribers(SubscriberCount { reader: sample.agent.name, listing, day, subscribers });
        }
    }

    /// Records a subscriber count. If the list is full, a known reader evicts an unknown one.
    fn report_subscribers(&mut self, new: SubscriberCount) {
        let is_same = |old: &SubscriberCount| (old.reader, old.listing) == (new.reader, new.listing);
        if !self.subscriber_counts.iter().any(is_same) {
            if self.subscriber_counts.iter().filter(|old| old.reader == new.reader).count() >= MAX_COUNTS_PER_READER {
                return;
            }
            if self.subscriber_counts.len() >= MAX_COUNTS {
                let weaker = self.subscriber_counts.iter().rposition(|old| new.reader.is_known && !old.reader.is_known);
                let Some(weaker) = weaker else { return };
                self.subscriber_counts.remove(weaker);
            }
        }
        let old = find_or_insert(&mut self.subscriber_counts, is_same, || new);
        if new.day != old.day || new.subscribers > old.subscribers {
            *old = new;
        }
    }

    pub fn expire(&mut self, now: Time) {
        let oldest = oldest_bucket(now);
        self.subscriber_counts.retain(|count| bucket(count.day) >= oldest);
        self.buckets.retain(|bucket| bucket.number >= oldest);
        // More buckets than this remain only after the clock was set back.
        self.buckets.sort_by_key(|bucket| bucket.number);
        self.buckets.truncate(2 * BUCKETS);
    }

    pub fn total(&self) -> Bucket {
        let mut total = Bucket::default();
        self.buckets.iter().for_each(|bucket| total.merge_from(bucket));
        total
    }

    /// Sums the reported subscribers for each reader, the largest sum first.
    pub fn reported(&self) -> Vec<Reported> {
        let mut sums = BTreeMap::<ReaderName, u64>::new();
        for count in &self.subscriber_counts {
            *sums.entry(count.reader).or_default() += u64::from(count.subscribers);
        }
        let reported = sums.into_iter().map(|(reader, subscribers)| Reported { reader: reader.into(), subscribers });
        let mut reported: Vec<_> = reported.collect();
        reported.sort_by_key(|reported| Reverse(reported.subscribers));
        reported
    }

    pub fn cost(&self) -> Cost {
        let newest = self.buckets.iter().map(|bucket| bucket.number).max().unwrap_or(0);
        let mut sent = [0.0; BUCKETS];
        for bucket in &self.buckets {
            sent[(newest.abs_diff(bucket.number) as usize).min(BUCKETS - 1)] += bucket.traffic.sent as f32;
        }
        Cost { newest, sent }
    }
}

impl Merge for Usage {
    fn merge_from(&mut self, later: &Self) {
        later.buckets.iter().for_each(|bucket| self.bucket(bucket.number).merge_from(bucket));
        later.subscriber_counts.iter().for_each(|count| self.report_subscribers(*count));
    }
}

/// The bytes sent for a feed, which is all of its `Usage` that must stay in memory to rank the feeds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub newest: i32,
    /// The bytes in each bucket, from bucket number `newest` backwards.
    pub sent: [f32; BUCKETS],
}

impl Cost {
    pub fn since(self, oldest_bucket: i32) -> f32 {
        self.sent.iter().zip((oldest_bucket..=self.newest).rev()).fold(0.0, |sum, (sent, _)| sum + sent)
    }
}
