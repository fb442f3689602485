//! One feed's figures over the last 30 to 40 days, and those that are not yet flushed.

use serde::{Deserialize, Serialize};

use super::aggregates::AnonymousSample;
use super::counts::{Breakdown, Merge, Sum, find_or_insert};
use super::period::{self, SLOTS_IN_DAY, Window};
use super::report::Traffic;
use super::subscribers::{SubscriberCounts, Subscribers};
use super::timeline::Timeline;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::{DAY, Time};

/// A `Usage` has buckets of this many days: the current bucket and the three before it.
const BUCKET_DAYS: i32 = 10;
const BUCKETS: usize = 4;
const SLOTS_IN_BUCKET: i32 = BUCKET_DAYS * SLOTS_IN_DAY;

pub fn day(time: Time) -> i32 {
    time.seconds().div_euclid(DAY.as_secs() as i64) as i32
}

/// The number of the ten days in which a slot lies.
pub fn bucket_of(slot: i32) -> i32 {
    slot.div_euclid(SLOTS_IN_BUCKET)
}

fn oldest_bucket(now: Time) -> i32 {
    bucket_of(period::slot(now)) - (BUCKETS as i32 - 1)
}

/// The first slot of the last 30 to 40 days.
pub fn first_slot(now: Time) -> i32 {
    oldest_bucket(now).saturating_mul(SLOTS_IN_BUCKET)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bucket {
    /// In a `Usage`, the bucket's first day since 1970, divided by `BUCKET_DAYS`. In a `Timeline`, its first slot.
    #[serde(rename = "number")]
    pub number: i32,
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

impl Bucket {
    fn among(buckets: &mut Vec<Self>, number: i32) -> &mut Self {
        find_or_insert(buckets, |bucket| bucket.number == number, || Self { number, ..Self::default() })
    }
}

impl Merge for Bucket {
    fn merge_from(&mut self, other: &Self) {
        self.clients = self.clients.max(other.clients);
        self.traffic.merge_from(&other.traffic);
        self.unconditional.merge_from(&other.unconditional);
        self.no_delta.merge_from(&other.no_delta);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    #[serde(rename = "spans")]
    buckets: Vec<Bucket>,
    #[serde(rename = "claims")]
    subscriber_counts: SubscriberCounts,
}

impl Usage {
    fn add_slots(&mut self, slots: &[Bucket]) {
        slots.iter().for_each(|slot| Bucket::among(&mut self.buckets, bucket_of(slot.number)).merge_from(slot));
    }

    pub fn add(&mut self, unsaved: &UnsavedUsage) {
        self.merge_from(&unsaved.coarse);
        self.add_slots(&unsaved.timeline.0);
    }

    /// Drops what is older than 30 to 40 days, and returns its buckets.
    pub fn expire(&mut self, now: Time) -> Timeline {
        let oldest = oldest_bucket(now);
        self.subscriber_counts.expire(oldest * BUCKET_DAYS);
        let expired = self.buckets.extract_if(.., |bucket| bucket.number < oldest);
        let expired = expired.map(|bucket| Bucket { number: bucket.number.saturating_mul(SLOTS_IN_BUCKET), ..bucket });
        let expired = Timeline(expired.collect());
        // More buckets than this remain only after the clock was set back.
        self.buckets.sort_by_key(|bucket| bucket.number);
        self.buckets.truncate(2 * BUCKETS);
        expired
    }

    /// The buckets that count in a window, which are none if it is too short for them.
    pub fn within(&self, window: &Window) -> impl Iterator<Item = &Bucket> {
        let counts = |number: i32| window.is_coarse() && window.slots.contains(&number.saturating_mul(SLOTS_IN_BUCKET));
        self.buckets.iter().filter(move |bucket| counts(bucket.number))
    }

    pub fn subscribers(&self, now: Time) -> Subscribers {
        let oldest = oldest_bucket(now);
        let clients = self.buckets.iter().filter(|bucket| bucket.number >= oldest).map(|bucket| bucket.clients).max();
        let mut counts = self.subscriber_counts.clone();
        counts.expire(oldest * BUCKET_DAYS);
        Subscribers { clients: clients.unwrap_or(0), counts }
    }
}

impl Merge for Usage {
    fn merge_from(&mut self, later: &Self) {
        later.buckets.iter().for_each(|bucket| Bucket::among(&mut self.buckets, bucket.number).merge_from(bucket));
        self.subscriber_counts.merge_from(&later.subscriber_counts);
    }
}

/// What was counted for a feed since its last flush.
#[derive(Clone, Debug, Default)]
pub struct UnsavedUsage {
    pub timeline: Timeline,
    /// The subscriber counts, and what `shrink` took out of the timeline.
    coarse: Usage,
}

impl UnsavedUsage {
    /// Counts a request. `clients` is the day's number of distinct clients, if this request changed it.
    pub fn count(&mut self, sample: &AnonymousSample, clients: Option<u32>) {
        let bucket = Bucket::among(&mut self.timeline.0, period::slot(sample.time));
        bucket.traffic.count(sample);
        bucket.clients = bucket.clients.max(clients.unwrap_or(0));
        if sample.outcome == AnswerKind::Whole && !sample.sent_tag && !sample.sent_date {
            bucket.unconditional.add(sample.sent);
        }
        if let Some(reason) = sample.whole_feed_reason() {
            bucket.no_delta.count(reason, sample.sent);
        }
        if let Some(hosted) = sample.agent.hosted {
            self.coarse.subscriber_counts.count(sample.agent.name, hosted, day(sample.time));
        }
    }

    /// Keeps only the newest slots apart. The rest then count only in the coarse windows.
    pub fn shrink(&mut self, max_slots: usize, now: Time) {
        if self.timeline.0.len() > max_slots {
            self.timeline.coarsen(now);
            let newest = self.timeline.0.split_off(self.timeline.0.len().saturating_sub(max_slots));
            self.coarse.add_slots(&std::mem::replace(&mut self.timeline.0, newest));
            self.coarse.expire(now);
        }
    }

    pub fn within(&self, window: &Window) -> impl Iterator<Item = &Bucket> {
        self.timeline.within(window).chain(self.coarse.within(window))
    }

    pub fn subscribers(&self, now: Time) -> Subscribers {
        let (mut subscribers, first) = (self.coarse.subscribers(now), first_slot(now));
        let recent = self.timeline.0.iter().filter(|slot| slot.number >= first);
        subscribers.clients = recent.map(|slot| slot.clients).fold(subscribers.clients, u32::max);
        subscribers
    }
}

impl Merge for UnsavedUsage {
    fn merge_from(&mut self, later: &Self) {
        later.timeline.0.iter().for_each(|slot| Bucket::among(&mut self.timeline.0, slot.number).merge_from(slot));
        self.coarse.merge_from(&later.coarse);
    }
}
