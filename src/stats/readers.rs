//! Figures for each reader program: which headers it sends, how often it polls, and what it obeys.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::HashMap;
use serde::{Deserialize, Serialize};

use super::agent::ReaderName;
use super::aggregates::AnonymousSample;
use super::counts::{Merge, Sum, merge_fields};
use super::period::{self, Period};
use super::report::ReaderRow;
use crate::core::http::coding::Coding;
use crate::core::time::{DAY, Time};

/// This many unknown reader names are kept, besides the known ones.
const NAMES_KEPT: usize = 100;
/// More names are held between flushes, so that a new reader can gather enough requests to be kept.
const MAX_NAMES: usize = 1500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderCounts {
    #[serde(rename = "answers")]
    answers: Sum,
    #[serde(rename = "validators")]
    validators: u64,
    #[serde(rename = "etag")]
    etag: u64,
    #[serde(rename = "date")]
    date: u64,
    #[serde(rename = "a_im")]
    a_im: u64,
    #[serde(rename = "gzip")]
    gzip: u64,
    #[serde(rename = "br")]
    br: u64,
    #[serde(rename = "zstd")]
    zstd: u64,
    /// A histogram of the seconds between polls. A bin is at most a quarter as wide as its lower bound, its key.
    #[serde(rename = "gaps")]
    gaps: BTreeMap<u32, Sum>,
    /// In this field and the next two, `count` is how often the reader was told, and `total` how often it obeyed.
    #[serde(rename = "hints")]
    pub hints: Sum,
    #[serde(rename = "gone")]
    pub gone: Sum,
    #[serde(rename = "throttled")]
    pub throttled: Sum,
}

merge_fields!(ReaderCounts: answers, validators, etag, date, a_im, gzip, br, zstd, gaps, hints, gone, throttled);

impl ReaderCounts {
    pub fn count(&mut self, sample: &AnonymousSample) {
        self.answers.add(sample.sent);
        self.validators += u64::from(sample.sent_tag || sample.sent_date);
        self.etag += u64::from(sample.sent_tag);
        self.date += u64::from(sample.sent_date);
        self.a_im += u64::from(sample.wants_delta);
        self.gzip += u64::from(sample.codings.has(Coding::Gzip));
        self.br += u64::from(sample.codings.has(Coding::Brotli));
        self.zstd += u64::from(sample.codings.has(Coding::Zstd));
    }

    pub fn count_gap(&mut self, seconds: u32) {
        let dropped_bits = seconds.max(4).ilog2() - 2;
        self.gaps.entry(seconds >> dropped_bits << dropped_bits).or_default().add(seconds.into());
    }

    /// Estimates the median gap between polls, as the mean of the bin that holds it.
    fn interval(&self) -> Option<u64> {
        let all = self.gaps.values().fold(0, |all, bin| bin.count.saturating_add(all));
        let mut seen = 0;
        let bin = self.gaps.values().find(|bin| {
            seen = bin.count.saturating_add(seen);
            seen > all / 2
        })?;
        bin.total.checked_div(bin.count)
    }

    fn row(&self, reader: ReaderName) -> ReaderRow {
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
pub struct ReaderTable(HashMap<ReaderName, ReaderCounts>);

impl ReaderTable {
    /// Merges the least busy of the unknown readers into `ReaderName::OTHERS`.
    pub fn trim(&mut self) {
        let unknown = self.0.iter().filter(|(name, _)| !name.is_known);
        let mut unknown: Vec<_> = unknown.map(|(name, counts)| (Reverse(counts.answers.count), *name)).collect();
        unknown.sort_unstable();
        for (_, name) in unknown.iter().skip(NAMES_KEPT) {
            if let Some(counts) = self.0.remove(name) {
                self.0.entry(ReaderName::OTHERS).or_default().merge_from(&counts);
            }
        }
    }

    /// Lists the readers, the costliest first.
    pub fn rows(mut self) -> Vec<ReaderRow> {
        self.trim();
        let seen = self.0.iter().filter(|(_, counts)| counts.answers.count > 0);
        let mut rows: Vec<_> = seen.map(|(name, counts)| counts.row(*name)).collect();
        rows.sort_by(|a, b| (b.sent, &a.reader).cmp(&(a.sent, &b.reader)));
        rows
    }
}

impl Merge for ReaderTable {
    fn merge_from(&mut self, other: &Self) {
        for (name, counts) in &other.0 {
            self.0.entry(*name).or_default().merge_from(counts);
        }
    }
}

/// The tables that are not yet flushed, by slot.
#[derive(Default)]
pub struct ReaderTables(pub BTreeMap<i32, ReaderTable>);

impl ReaderTables {
    pub fn of(&mut self, reader: ReaderName, time: Time) -> &mut ReaderCounts {
        let reader_table = self.0.entry(period::slot(time)).or_default();
        if reader_table.0.len() >= MAX_NAMES {
            reader_table.trim();
        }
        reader_table.0.entry(reader).or_default()
    }

    /// Merges old slots, which bounds the memory while the file can't be written.
    pub fn coarsen(&mut self, now: Time) {
        let coarsen = period::coarsener(now);
        let old: Vec<_> = self.0.extract_if(.., |&slot, _| coarsen(slot) != slot).collect();
        for (slot, reader_table) in old {
            let longer = self.0.entry(coarsen(slot)).or_default();
            longer.merge_from(&reader_table);
            longer.trim();
        }
        self.0.retain(|&slot, _| slot >= Period::Year.first_needed(now));
    }
}
