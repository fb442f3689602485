//! From counts to figures. This is also the shape of `--json`.

mod chart;
mod html;
mod sheet;
mod text;

use serde::Serialize;

pub use chart::summary as svg;
pub use html::html;
pub use sheet::{Table, grouped};
pub use text::{table, text};

use super::Every;
use super::kind::Share;
use super::tally::{Bill, Causes, Facts, Outcome, Tally};
use crate::core::time::DAY;

const MONTH: f64 = 30.0 * DAY.as_secs_f64();

#[derive(Serialize)]
pub struct Report {
    every: String,
    subscribers: u64,
    ranked: bool,
    mix: Vec<(&'static str, u32)>,
    feeds: Vec<Feed>,
    /// For one who subscribes to every feed.
    total: Vec<Total>,
}

#[derive(Serialize)]
struct Feed {
    #[serde(flatten)]
    facts: Facts,
    readers: Vec<Line>,
}

#[derive(Clone, Serialize)]
struct Line {
    reader: &'static str,
    byte_deltas: bool,
    per_month: Bill<f64>,
    saved_per_month: Causes<f64>,
    share_of_nginx: f64,
    missed: f64,
    missed_directly: f64,
    /// A mix and a total have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    counted: Option<Tally>,
}

#[derive(Serialize)]
struct Total {
    #[serde(flatten)]
    line: Line,
    median_share_of_nginx: f64,
    all_subscribers_per_month: Bill<f64>,
}

impl Line {
    fn new(reader: &'static str, byte_deltas: bool, tally: Tally, months: f64) -> Self {
        Self {
            reader,
            byte_deltas,
            per_month: Bill::from_parts(tally.bytes.parts().map(|bytes| bytes as f64 / months)),
            saved_per_month: Causes::from_parts(tally.saved.parts().map(|bytes| bytes as f64 / months)),
            share_of_nginx: tally.bytes.deltafeed as f64 / tally.bytes.nginx as f64,
            missed: tally.missed as f64,
            missed_directly: tally.missed_directly as f64,
            counted: Some(tally),
        }
    }

    fn weighted_sum(reader: &'static str, lines: &[(&Self, f64)]) -> Self {
        let sum = |part: &dyn Fn(&Self) -> f64| lines.iter().map(|(line, weight)| part(line) * weight).sum::<f64>();
        let per_month = Bill::from_parts(std::array::from_fn(|at| sum(&|line| line.per_month.parts()[at])));
        Self {
            reader,
            byte_deltas: lines.iter().any(|(line, _)| line.byte_deltas),
            per_month,
            saved_per_month: Causes::from_parts(std::array::from_fn(|at| sum(&|it| it.saved_per_month.parts()[at]))),
            share_of_nginx: per_month.deltafeed / per_month.nginx,
            missed: sum(&|line| line.missed),
            missed_directly: sum(&|line| line.missed_directly),
            counted: None,
        }
    }
}

impl Feed {
    fn new(Outcome { facts, tallies }: Outcome, mix: &[Share]) -> Self {
        let months = facts.seconds as f64 / MONTH;
        let lines =
            tallies.into_iter().map(|(kind, tally)| Line::new(kind.name, kind.takes_byte_deltas(), tally, months));
        let mut readers: Vec<_> = lines.collect();
        let whole: f64 = mix.iter().map(|share| f64::from(share.weight)).sum();
        let part = |share: &Share| {
            Some((readers.iter().find(|line| line.reader == share.kind.name)?, f64::from(share.weight) / whole))
        };
        let parts: Vec<_> = mix.iter().filter_map(part).collect();
        if !parts.is_empty() {
            readers.push(Line::weighted_sum("mix", &parts));
        }
        readers.sort_by_key(|line| line.byte_deltas);
        Self { facts, readers }
    }
}

impl Report {
    pub fn new(outcomes: Vec<Outcome>, every: Every, ranked: bool, mix: &[Share], subscribers: u64) -> Self {
        let feeds: Vec<_> = outcomes.into_iter().map(|outcome| Feed::new(outcome, mix)).collect();
        let total = |(at, first): (usize, &Line)| {
            let lines: Vec<_> = feeds.iter().map(|feed| (&feed.readers[at], 1.0)).collect();
            let line = Line::weighted_sum(first.reader, &lines);
            Total {
                median_share_of_nginx: median(lines.iter().map(|(line, _)| line.share_of_nginx).collect()),
                all_subscribers_per_month: Bill::from_parts(line.per_month.parts().map(|it| it * subscribers as f64)),
                line,
            }
        };
        let total = feeds.iter().take(1).flat_map(|feed| feed.readers.iter().enumerate()).map(total).collect();
        let mix = mix.iter().map(|share| (share.kind.name, share.weight)).collect();
        Self { every: every.to_string(), subscribers, ranked, mix, feeds, total }
    }

    /// For each reader that was ever worse off than at the origin, the first time.
    pub fn faults(&self) -> Vec<String> {
        let lines = self.feeds.iter().flat_map(|feed| feed.readers.iter().map(move |line| (&feed.facts.name, line)));
        let fault = |(name, line): (&String, &Line)| {
            Some(text::printable(&format!("{name}, {}, {}", line.reader, line.counted.as_ref()?.worse_off.first()?)))
        };
        lines.filter_map(fault).collect()
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
