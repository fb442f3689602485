//! Figures that add up.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::book::Poll;
use super::report::{Saved, Share, Tally};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;

pub trait Absorb {
    fn absorb(&mut self, other: &Self);
}

impl Absorb for u64 {
    fn absorb(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl Absorb for i64 {
    fn absorb(&mut self, other: &Self) {
        *self = self.saturating_add(*other);
    }
}

impl<K: Ord + Copy, V: Absorb + Default> Absorb for BTreeMap<K, V> {
    fn absorb(&mut self, other: &Self) {
        for (key, value) in other {
            self.entry(*key).or_default().absorb(value);
        }
    }
}

/// It doesn't compile if a field is left out.
macro_rules! absorb_fields {
    ($type:ty: $($field:ident),*) => {
        impl $crate::stats::counts::Absorb for $type {
            fn absorb(&mut self, other: &Self) {
                let Self { $($field),* } = other;
                $(self.$field.absorb($field);)*
            }
        }
    };
}
pub(super) use absorb_fields;

absorb_fields!(Saved: not_modified, delta, compression, refusal);
absorb_fields!(Tally: requests, sent, alone, saved, would_throttle, would_throttle_sent);

impl Saved {
    fn by(&mut self, outcome: AnswerKind) -> &mut i64 {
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

impl Tally {
    pub(super) fn count(&mut self, poll: &Poll) {
        self.requests += 1;
        self.sent.absorb(&poll.sent);
        self.alone.absorb(&poll.sent.saturating_add_signed(poll.saved));
        self.saved.by(poll.outcome).absorb(&poll.saved);
        if poll.would_throttle {
            self.would_throttle += 1;
            self.would_throttle_sent.absorb(&poll.sent);
        }
    }
}

/// How many, and their sum.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sum {
    pub count: u64,
    pub total: u64,
}

absorb_fields!(Sum: count, total);

impl Sum {
    pub fn add(&mut self, total: u64) {
        self.absorb(&Self { count: 1, total });
    }
}

pub trait Label: Copy + PartialEq + 'static {
    const ALL: &[Self];
    fn name(self) -> &'static str;
    fn meaning(self) -> String;
}

impl Label for NoDelta {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        self.to_string()
    }
}

impl Label for AnswerKind {
    const ALL: &[Self] = &Self::ALL;

    fn name(self) -> &'static str {
        self.name()
    }

    fn meaning(self) -> String {
        let meaning = match self {
            Self::NotModified => "nothing new (304)",
            Self::Delta => "only the items that the reader lacked",
            Self::ByteDelta => "only the bytes that changed",
            Self::Whole => "the whole feed",
            Self::View => "a page of the history",
            Self::Gone => "the feed has ended",
            Self::Moved => "the feed has moved",
            Self::NotFound => "no such feed (404)",
            Self::Throttled => "asked to wait (429)",
            Self::Passed => "the origin's own answer",
            Self::Service => "a purge, or a redirect to HTTPS",
            Self::Error => "an error of our own",
        };
        meaning.to_owned()
    }
}

/// Answers and their bytes, for the labels that occurred. It is stored by name, so labels can come and go.
#[derive(Clone, Debug)]
pub struct Shares<L>(Vec<(L, Sum)>);

impl<L> Default for Shares<L> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// The member that `is` picks, which is added if need be. Such lists are many and short, so none has spare room.
pub fn member<T>(list: &mut Vec<T>, is: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let at = list.iter().position(is).unwrap_or_else(|| {
        list.reserve_exact(1);
        list.push(new());
        list.len() - 1
    });
    &mut list[at]
}

impl<L: Label> Shares<L> {
    fn sum(&mut self, label: L) -> &mut Sum {
        &mut member(&mut self.0, |(each, _)| *each == label, || (label, Sum::default())).1
    }

    pub fn count(&mut self, label: L, sent: u64) {
        self.sum(label).add(sent);
    }

    pub fn of(&self, label: L) -> Sum {
        self.0.iter().find(|(each, _)| *each == label).map(|(_, sum)| *sum).unwrap_or_default()
    }

    /// The costliest first.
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

impl<L: Label> Absorb for Shares<L> {
    fn absorb(&mut self, other: &Self) {
        for (label, sum) in &other.0 {
            self.sum(*label).absorb(sum);
        }
    }
}

impl<L: Label> Serialize for Shares<L> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(label, sum)| (label.name(), sum)))
    }
}

impl<'de, L: Label> Deserialize<'de> for Shares<L> {
    fn deserialize<D: Deserializer<'de>>(stored: D) -> Result<Self, D::Error> {
        let sums = BTreeMap::<&str, Sum>::deserialize(stored)?;
        Ok(Self(L::ALL.iter().filter_map(|&label| Some((label, *sums.get(label.name())?))).collect()))
    }
}

/// The whole site's figures, over some time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub tally: Tally,
    /// By how much the answers that were larger than the origin's were so. `tally.saved` is net of it.
    pub added: Saved,
    pub outcomes: Shares<AnswerKind>,
    pub no_delta: Shares<NoDelta>,
    pub fetches: u64,
    pub forwarded: u64,
}

absorb_fields!(Counts: tally, added, outcomes, no_delta, fetches, forwarded);

impl Counts {
    pub fn count_for_feed(&mut self, poll: &Poll) {
        self.tally.count(poll);
        self.added.by(poll.outcome).absorb(&poll.saved.min(0).saturating_neg());
        self.forwarded += u64::from(poll.forwarded);
        if let Some(reason) = poll.whole_because() {
            self.no_delta.count(reason, poll.sent);
        }
    }

    pub fn origin_requests(&self) -> u64 {
        self.fetches.saturating_add(self.forwarded)
    }
}
