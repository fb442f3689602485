//! The figures that follow from the counts, and their renderings. The field names here are those of `--json`.

mod bill;
mod chart;
pub mod html;
mod kinds;
pub mod numbers;
mod tables;
mod text;
mod words;

use serde::Serialize;

pub use chart::summary as svg;
pub use html::html;
pub use numbers::{grouped, size};
pub use tables::Table;
pub use text::{table, text};

use super::Plan;
use super::counts::{Comparison, HistorySummary, ReplayResult};
use super::kind::MixShare;
use super::setup::CONFIGURED;
use crate::core::cost::{Server, Transport, WireBytes};
use crate::core::time::DAY;
use bill::{Bill, TotalBill};
use kinds::{ReaderRow, Total};

const MONTH: f64 = 30.0 * DAY.as_secs_f64();

#[derive(Serialize)]
pub struct Report {
    every: String,
    subscribers: u64,
    ranked: bool,
    mix: Vec<(&'static str, u32)>,
    connections: Connections,
    audience: AudienceSummary,
    /// The audience of every feed, under each setup. The defaults come first.
    remedies: Vec<TotalBill>,
    feeds: Vec<FeedReport>,
    /// The figures for one who subscribes to every feed.
    total: Vec<Total>,
}

#[derive(Serialize)]
struct Connections {
    https: bool,
    chain_bytes: Option<u64>,
    /// Readers connect to a server in front of deltafeed, which is taken to be nginx.
    behind_server: bool,
}

#[derive(Serialize)]
struct AudienceSummary {
    mix: Vec<(&'static str, u32)>,
    obeying: f64,
}

#[derive(Serialize)]
struct FeedReport {
    #[serde(flatten)]
    summary: HistorySummary,
    remedies: Vec<Bill>,
    readers: Vec<ReaderRow>,
}

impl FeedReport {
    /// `results` are those of one history, the defaults first.
    fn new(results: &[ReplayResult], plan: &Plan) -> Self {
        let for_kinds = results.iter().find(|result| *result.setup.remedy == CONFIGURED).unwrap_or(&results[0]);
        Self {
            summary: for_kinds.summary.clone(),
            remedies: results.iter().map(|result| Bill::new(result, plan)).collect(),
            readers: ReaderRow::of_feed(for_kinds, plan),
        }
    }
}

impl Report {
    pub fn new(results: &[Vec<ReplayResult>], plan: &Plan) -> Self {
        let &Plan { every, ranked, subscribers, connection, .. } = plan;
        let feeds: Vec<_> = results.iter().map(|results| FeedReport::new(results, plan)).collect();
        let (kinds, setups) = feeds.first().map_or((0, 0), |feed| (feed.readers.len(), feed.remedies.len()));
        let total = |at| Total::new(&feeds.iter().map(|feed| &feed.readers[at]).collect::<Vec<_>>(), subscribers);
        let bill = |at| TotalBill::new(&feeds.iter().map(|feed| &feed.remedies[at]).collect::<Vec<_>>());
        let weights = |mix: &[MixShare]| mix.iter().map(|share| (share.kind.name, share.weight)).collect();
        let chain_bytes = match connection.transport {
            Transport::Http => None,
            Transport::Https { chain } => Some(chain),
        };
        let behind_server = connection.server != Server::Deltafeed;
        Self {
            every: every.to_string(),
            subscribers,
            ranked,
            mix: weights(&plan.mix),
            connections: Connections { https: chain_bytes.is_some(), chain_bytes, behind_server },
            audience: AudienceSummary { mix: weights(&plan.audience.mix), obeying: plan.audience.obeying },
            remedies: (0..setups).map(bill).collect(),
            total: (0..kinds).map(total).collect(),
            feeds,
        }
    }

    /// Describes, for each reader that ever had less than it was promised, the first time that it did.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for feed in &self.feeds {
            let name = &feed.summary.name;
            faults.extend(feed.remedies.iter().flat_map(|bill| &bill.faults).map(|it| format!("{name}, {it}")));
        }
        faults.iter().map(|fault| text::printable(fault)).collect()
    }
}

fn months(result: &ReplayResult) -> f64 {
    result.summary.seconds as f64 / MONTH
}

/// Where the other side sends nothing, nothing is saved.
fn share(ours: f64, theirs: f64) -> f64 {
    if theirs > 0.0 { ours / theirs } else { 1.0 }
}

fn scaled(wire: WireBytes, factor: f64) -> WireBytes {
    let scale = |bytes: u64| (bytes as f64 * factor).round() as u64;
    WireBytes { connections: scale(wire.connections), heads: scale(wire.heads), bodies: scale(wire.bodies) }
}

impl Comparison<WireBytes> {
    fn share_of_nginx(&self) -> f64 {
        share(self.deltafeed.total() as f64, self.nginx.total() as f64)
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
