//! Counters that can be merged, so that memory, the file and several processes can each hold a part of a figure.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::aggregates::AnonymousSample;
use super::labels::Label;
use super::report::{Saved, Share, Traffic, Volume};
use crate::core::policy::answer_kind::AnswerKind;

pub trait Merge {
    fn merge_from(&mut self, other: &Self);
}

impl Merge for u64 {
    fn merge_from(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Merge for i64 {
    fn merge_from(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl<K: Ord + Copy, V: Merge + Default> Merge for BTreeMap<K, V> {
    fn merge_from(&mut self, other: &Self) {
        for (key, value) in other {
            self.entry(*key).or_default().merge_from(value);
        }
    }
}

/// Implements `Merge` field by field. It fails to compile if a field is left out.
macro_rules! merge_fields {
    ($type:ty: $($field:ident),*) => {
        impl $crate::stats::counts::Merge for $type {
            fn merge_from(&mut self, other: &Self) {
                let Self { $($field),* } = other;
                $(self.$field.merge_from($field);)*
            }
        }
    };
}
pub(super) use merge_fields;

merge_fields!(Saved: not_modified, delta, compression, refusal);
merge_fields!(Traffic: requests, sent, baseline, saved, would_throttle, would_throttle_sent, missed_items);
merge_fields!(Volume: requests, sent);

impl Saved {
    pub(super) fn by(&mut self, outcome: AnswerKind) -> &mut i64 {
        match outcome {
            AnswerKind::NotModified => &mut self.not_modified,
            AnswerKind::Delta | AnswerKind::ByteDelta => &mut self.delta,
            AnswerKind::Whole | AnswerKind::View | AnswerKind::Passed | AnswerKind::Service => &mut self.compression,
            AnswerKind::Gone | AnswerKind::Moved | AnswerKind::NotFound | AnswerKind::Throttled | AnswerKind::Error => {
                &mut self.refusal
            }
        }
    }
}

impl Traffic {
    pub(super) fn count(&mut self, sample: &AnonymousSample) {
        self.requests += 1;
        self.sent.merge_from(&sample.sent);
        self.baseline.merge_from(&sample.sent.saturating_add_signed(sample.saved));
        self.saved.by(sample.outcome).merge_from(&sample.saved);
        self.missed_items.merge_from(&sample.missed_items);
        if sample.would_throttle {
            self.would_throttle += 1;
            self.would_throttle_sent.merge_from(&sample.sent);
        }
    }

    pub(super) fn less(&self, part: &Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(part.requests),
            sent: self.sent.saturating_sub(part.sent),
            baseline: self.baseline.saturating_sub(part.baseline),
            saved: Saved {
                not_modified: self.saved.not_modified.saturating_sub(part.saved.not_modified),
                delta: self.saved.delta.saturating_sub(part.saved.delta),
                compression: self.saved.compression.saturating_sub(part.saved.compression),
                refusal: self.saved.refusal.saturating_sub(part.saved.refusal),
            },
            would_throttle: self.would_throttle.saturating_sub(part.would_throttle),
            would_throttle_sent: self.would_throttle_sent.saturating_sub(part.would_throttle_sent),
            missed_items: self.missed_items.saturating_sub(part.missed_items),
        }
    }

    pub(super) fn volume(&self) -> Volume {
        Volume { requests: self.requests, sent: self.sent }
    }
}

impl Volume {
    pub(super) fn less(self, part: Self) -> Self {
        Self { requests: self.requests.saturating_sub(part.requests), sent: self.sent.saturating_sub(part.sent) }
    }
}

/// A number of values, and their sum.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    #[serde(rename = "count")]
    pub count: u64,
    #[serde(rename = "total")]
    pub total: u64,
}

merge_fields!(Sum: count, total);

impl Sum {
    pub fn add(&mut self, total: u64) {
        self.merge_from(&Self { count: 1, total });
    }
}

/// Responses and their bytes, for each label that occurred. It is stored by name, so labels can come and go.
#[derive(Clone, Debug)]
pub struct Breakdown<L>(Vec<(L, Sum)>);

impl<L> Default for Breakdown<L> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// Returns the element that `is` picks, adding it if need be. Each feed has such lists, so they keep no spare capacity.
pub fn find_or_insert<T>(list: &mut Vec<T>, is: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let at = list.iter().position(is).unwrap_or_else(|| {
        list.reserve_exact(1);
        list.push(new());
        list.len() - 1
    });
    &mut list[at]
}

impl<L: Label> Breakdown<L> {
    pub fn sum(&mut self, label: L) -> &mut Sum {
        &mut find_or_insert(&mut self.0, |(each, _)| *each == label, || (label, Sum::default())).1
    }

    pub fn count(&mut self, label: L, sent: u64) {
        self.sum(label).add(sent);
    }

    pub fn of(&self, label: L) -> Sum {
        self.0.iter().find(|(each, _)| *each == label).map(|(_, sum)| *sum).unwrap_or_default()
    }

    pub fn sums(&self) -> impl Iterator<Item = (L, Sum)> {
        self.0.iter().copied()
    }

    pub fn volume(&self) -> Volume {
        let mut volume = Volume::default();
        self.sums().for_each(|(_, sum)| volume.merge_from(&Volume { requests: sum.count, sent: sum.total }));
        volume
    }

    /// Lists the labels, the costliest first.
    pub fn report(&self) -> Vec<Share> {
        let share = |&(label, sum): &(L, Sum)| Share {
            name: label.name(),
            meaning: label.meaning(),
            requests: sum.count,
            sent: sum.total,
        };
        let mut shares: Vec<_> = self.0.iter().map(share).collect();
        shares.sort_by_key(|share| (std::cmp::Reverse(share.sent), share.name));
        shares
    }
}

impl<L: Label> Merge for Breakdown<L> {
    fn merge_from(&mut self, other: &Self) {
        for (label, sum) in &other.0 {
            self.sum(*label).merge_from(sum);
        }
    }
}

impl<L: Label> Serialize for Breakdown<L> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(label, sum)| (label.name(), sum)))
    }
}

impl<'de, L: Label> Deserialize<'de> for Breakdown<L> {
    fn deserialize<D: Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        let sums = BTreeMap::<&str, Sum>::deserialize(stored)?;
        Ok(Self(L::ALL.iter().filter_map(|&label| Some((label, *sums.get(label.name())?))).collect()))
    }
}
