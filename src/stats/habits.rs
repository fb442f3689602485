//! The chart of readers: what each program sends, and how it behaves.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::HashMap;
use serde::{Deserialize, Serialize};

use super::agent::Name;
use super::book::Poll;
use super::counts::{Absorb, Sum, absorb_fields};
use super::report::ReaderRow;
use super::usage;
use crate::core::http::coding::Coding;
use crate::core::time::{DAY, Time};

/// Besides the known readers.
const NAMES_KEPT: usize = 100;
/// Between saves there is more room, so that a newcomer can show itself to be busy.
const MOST_NAMES: usize = 1500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Habits {
    answers: Sum,
    validators: u64,
    etag: u64,
    date: u64,
    a_im: u64,
    gzip: u64,
    br: u64,
    zstd: u64,
    /// Seconds between polls, in classes that are at most a quarter wide.
    gaps: BTreeMap<u32, Sum>,
    /// Occasions, and those on which it obeyed.
    pub hints: Sum,
    pub gone: Sum,
    pub throttled: Sum,
}

absorb_fields!(Habits: answers, validators, etag, date, a_im, gzip, br, zstd, gaps, hints, gone, throttled);

impl Habits {
    pub fn count(&mut self, poll: &Poll) {
        self.answers.add(poll.sent);
        self.validators += u64::from(poll.sent_tag || poll.sent_date);
        self.etag += u64::from(poll.sent_tag);
        self.date += u64::from(poll.sent_date);
        self.a_im += u64::from(poll.wants_delta);
        self.gzip += u64::from(poll.codings.has(Coding::Gzip));
        self.br += u64::from(poll.codings.has(Coding::Brotli));
        self.zstd += u64::from(poll.codings.has(Coding::Zstd));
    }

    pub fn count_gap(&mut self, seconds: u32) {
        let dropped_bits = seconds.max(4).ilog2() - 2;
        self.gaps.entry(seconds >> dropped_bits << dropped_bits).or_default().add(seconds.into());
    }

    /// The mean of the class that holds the median.
    fn interval(&self) -> Option<u64> {
        let all = self.gaps.values().fold(0, |all, class| class.count.saturating_add(all));
        let mut seen = 0;
        let class = self.gaps.values().find(|class| {
            seen = class.count.saturating_add(seen);
            seen > all / 2
        })?;
        class.total.checked_div(class.count)
    }

    fn row(&self, reader: Name) -> ReaderRow {
        let Sum { count: requests, total: sent } = self.answers;
        let share = |part: u64| part as f64 / requests as f64;
        let obeyed = |sum: Sum| (sum.count > 0).then(|| sum.total as f64 / sum.count as f64);
        let interval = self.interval();
        ReaderRow {
            reader: reader.into(),
            requests,
            sent,
            validators: share(self.validators),
            etag: share(self.etag),
            date: share(self.date),
            a_im: share(self.a_im),
            gzip: share(self.gzip),
            br: share(self.br),
            zstd: share(self.zstd),
            interval,
            obeys_hints: obeyed(self.hints),
            obeys_410: obeyed(self.gone),
            obeys_429: obeyed(self.throttled),
            monthly_cost: interval.map(|gap| (share(sent) * (30 * DAY).as_secs_f64() / gap as f64).round() as u64),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chart(HashMap<Name, Habits>);

impl Chart {
    /// The least busy of the unknown readers become `Name::OTHERS`.
    pub fn trim(&mut self) {
        let unknown = self.0.iter().filter(|(name, _)| !name.is_known);
        let mut unknown: Vec<_> = unknown.map(|(name, habits)| (Reverse(habits.answers.count), *name)).collect();
        unknown.sort_unstable();
        for (_, name) in unknown.iter().skip(NAMES_KEPT) {
            if let Some(habits) = self.0.remove(name) {
                self.0.entry(Name::OTHERS).or_default().absorb(&habits);
            }
        }
    }

    /// The costliest first.
    pub fn rows(mut self) -> Vec<ReaderRow> {
        self.trim();
        let seen = self.0.iter().filter(|(_, habits)| habits.answers.count > 0);
        let mut rows: Vec<_> = seen.map(|(name, habits)| habits.row(*name)).collect();
        rows.sort_by(|a, b| (b.sent, &a.reader).cmp(&(a.sent, &b.reader)));
        rows
    }
}

impl Absorb for Chart {
    fn absorb(&mut self, other: &Self) {
        for (name, habits) in &other.0 {
            self.0.entry(*name).or_default().absorb(habits);
        }
    }
}

/// What isn't saved yet, by span.
#[derive(Default)]
pub struct Charts(pub BTreeMap<i32, Chart>);

impl Charts {
    pub fn of(&mut self, reader: Name, time: Time) -> &mut Habits {
        let chart = self.0.entry(usage::span(usage::day(time))).or_default();
        if chart.0.len() >= MOST_NAMES {
            chart.trim();
        }
        chart.0.entry(reader).or_default()
    }
}
