//! The figures that follow from the counts, and their renderings. The field names here are those of `--json`.

mod chart;
mod html;
mod tables;
mod text;

use serde::Serialize;

pub use chart::summary as svg;
pub use html::html;
pub use tables::{Table, grouped, size};
pub use text::{table, text};

use super::Plan;
use super::counts::{Comparison, HistorySummary, PollCounts, ReplayResult, Savings};
use super::kind::{MixShare, ReaderKind};
use crate::core::time::DAY;

const MONTH: f64 = 30.0 * DAY.as_secs_f64();

#[derive(Serialize)]
pub struct Report {
    every: String,
    subscribers: u64,
    ranked: bool,
    mix: Vec<(&'static str, u32)>,
    feeds: Vec<FeedReport>,
    /// The figures for one who subscribes to every feed.
    total: Vec<Total>,
}

#[derive(Serialize)]
struct FeedReport {
    #[serde(flatten)]
    summary: HistorySummary,
    readers: Vec<ReaderRow>,
}

#[derive(Clone, Serialize)]
struct ReaderRow {
    reader: &'static str,
    byte_deltas: bool,
    per_month: Comparison<f64>,
    saved_per_month: Savings<f64>,
    share_of_nginx: f64,
    missed: f64,
    missed_directly: f64,
    /// A mix and a total have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<PollCounts>,
}

#[derive(Serialize)]
struct Total {
    #[serde(flatten)]
    line: ReaderRow,
    median_share_of_nginx: f64,
    all_subscribers_per_month: Comparison<f64>,
}

impl ReaderRow {
    fn new(kind: &ReaderKind, counts: PollCounts, months: f64) -> Self {
        Self {
            reader: kind.name,
            byte_deltas: kind.takes_byte_deltas(),
            per_month: Comparison::from_parts(counts.bytes.parts().map(|bytes| bytes as f64 / months)),
            saved_per_month: Savings::from_parts(counts.saved.parts().map(|bytes| bytes as f64 / months)),
            share_of_nginx: counts.bytes.deltafeed as f64 / counts.bytes.nginx as f64,
            missed: counts.missed as f64,
            missed_directly: counts.missed_directly as f64,
            counted: Some(counts),
        }
    }

    fn weighted_sum(reader: &'static str, lines: &[(&Self, f64)]) -> Self {
        let sum = |part: &dyn Fn(&Self) -> f64| lines.iter().map(|(line, weight)| part(line) * weight).sum::<f64>();
        let per_month = Comparison::from_parts(std::array::from_fn(|at| sum(&|line| line.per_month.parts()[at])));
        Self {
            reader,
            byte_deltas: lines.iter().any(|(line, _)| line.byte_deltas),
            per_month,
            saved_per_month: Savings::from_parts(std::array::from_fn(|at| sum(&|it| it.saved_per_month.parts()[at]))),
            share_of_nginx: per_month.deltafeed / per_month.nginx,
            missed: sum(&|line| line.missed),
            missed_directly: sum(&|line| line.missed_directly),
            counted: None,
        }
    }
}

impl FeedReport {
    fn new(ReplayResult { summary, readers }: ReplayResult, mix: &[MixShare]) -> Self {
        let months = summary.seconds as f64 / MONTH;
        let mut readers: Vec<_> =
            readers.into_iter().map(|(kind, counts)| ReaderRow::new(kind, counts, months)).collect();
        let whole: f64 = mix.iter().map(|share| f64::from(share.weight)).sum();
        let part = |share: &MixShare| {
            Some((readers.iter().find(|line| line.reader == share.kind.name)?, f64::from(share.weight) / whole))
        };
        let parts: Vec<_> = mix.iter().filter_map(part).collect();
        if !parts.is_empty() {
            readers.push(ReaderRow::weighted_sum("mix", &parts));
        }
        readers.sort_by_key(|line| line.byte_deltas);
        Self { summary, readers }
    }
}

impl Report {
    pub fn new(outcomes: impl Iterator<Item = ReplayResult>, plan: &Plan) -> Self {
        let &Plan { every, ranked, ref mix, subscribers, .. } = plan;
        let feeds: Vec<_> = outcomes.map(|outcome| FeedReport::new(outcome, mix)).collect();
        let total = |(at, first): (usize, &ReaderRow)| {
            let lines: Vec<_> = feeds.iter().map(|feed| (&feed.readers[at], 1.0)).collect();
            let line = ReaderRow::weighted_sum(first.reader, &lines);
            let median_share_of_nginx = median(lines.iter().map(|(line, _)| line.share_of_nginx).collect());
            let for_all = line.per_month.parts().map(|bytes| bytes * subscribers as f64);
            Total { line, median_share_of_nginx, all_subscribers_per_month: Comparison::from_parts(for_all) }
        };
        let total = feeds.iter().take(1).flat_map(|feed| feed.readers.iter().enumerate()).map(total).collect();
        let mix = mix.iter().map(|share| (share.kind.name, share.weight)).collect();
        Self { every: every.to_string(), subscribers, ranked, mix, feeds, total }
    }

    /// Describes, for each reader that was ever worse off than at the origin, the first time that it was.
    pub fn faults(&self) -> Vec<String> {
        let lines = self.feeds.iter().flat_map(|feed| feed.readers.iter().map(move |line| (&feed.summary.name, line)));
        let fault = |(name, line): (&String, &ReaderRow)| {
            Some(text::printable(&format!("{name}, {}, {}", line.reader, line.counted.as_ref()?.worse_off.first()?)))
        };
        lines.filter_map(fault).collect()
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
