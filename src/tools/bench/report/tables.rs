//! The report's tables, which the terminal and the page share.

use super::bill::{Figures, Shares};
use super::kinds::ReaderRow;
use super::numbers::{average, grouped, percent, size, span};
use super::{FeedReport, Report, share, words};
use crate::core::cost::WireBytes;
use crate::tools::bench::counts::Delays;

pub const BYTE_DELTAS_HEADING: &str = "Byte deltas, which no feed reader asks for today:";

pub struct Table {
    pub title: String,
    pub note: String,
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
    /// The rows that stand under `BYTE_DELTAS_HEADING`.
    pub byte_delta_rows: Vec<Vec<String>>,
}

impl Table {
    fn new(title: &str, note: String, columns: &[&'static str]) -> Self {
        Self { title: title.to_owned(), note, columns: columns.into(), rows: Vec::new(), byte_delta_rows: Vec::new() }
    }

    fn push(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.rows.push([name.to_owned()].into_iter().chain(cells).collect());
    }

    fn push_reader(&mut self, row: &ReaderRow, cells: impl IntoIterator<Item = String>) {
        let rows = if row.byte_deltas { &mut self.byte_delta_rows } else { &mut self.rows };
        rows.push([row.reader.to_owned()].into_iter().chain(cells).collect());
    }
}

/// The tables about all feeds together, the most telling first.
pub fn totals(report: &Report) -> Vec<Table> {
    let mut tables = vec![bytes(report), price(report), shares(report)];
    let note = format!("one subscriber to every feed, {}, ignoring hints", words::setup_of_kinds(report));
    let rows = || report.total.iter().map(|total| &total.line);
    tables.extend([kinds("Each kind of reader", note, rows()), causes(rows())]);
    tables
}

fn bytes(report: &Report) -> Table {
    let note = "bytes a month, for all subscribers".to_owned();
    let mut table = Table::new("The bill", note, &["settings", "bytes", "of nginx", "connections", "heads", "bodies"]);
    let Some(baselines) = report.remedies.first().map(|bill| bill.figures.wire_per_month) else { return table };
    let for_all = |bytes: u64| size(bytes as f64 * report.subscribers as f64);
    let ours = report.remedies.iter().map(|bill| (bill.remedy.name, bill.figures.wire_per_month.deltafeed));
    for (name, wire) in [("plain", baselines.plain), ("nginx", baselines.nginx)].into_iter().chain(ours) {
        let WireBytes { connections, heads, bodies } = wire;
        let of_nginx = percent(share(wire.total() as f64, baselines.nginx.total() as f64));
        table.push(name, [for_all(wire.total()), of_nginx, for_all(connections), for_all(heads), for_all(bodies)]);
    }
    table
}

fn price(report: &Report) -> Table {
    let note = "requests a month, and posts for an average subscriber".to_owned();
    let columns = ["settings", "origin requests", "missed", "left out", "mean delay", "longest delay"];
    let mut table = Table::new("The origin's work, and what readers get", note, &columns);
    let mut push = |name, requests: f64, missed, left_out, late: Delays| {
        let delay = |seconds| if late.posts > 0.0 { span(seconds) } else { "-".to_owned() };
        let [mean, most] = [late.mean_seconds, late.most_seconds as f64].map(delay);
        table.push(name, [grouped(requests.round() as u64), average(missed), average(left_out), mean, most]);
    };
    if let Some(Figures { polls_per_month_directly: polls, missed_directly, late_directly, .. }) =
        report.remedies.first().map(|bill| bill.figures)
    {
        push("nginx", polls * report.subscribers as f64, missed_directly, 0.0, late_directly);
    }
    for bill in &report.remedies {
        let Figures { origin_requests_per_month, missed, left_out, late, .. } = bill.figures;
        push(bill.remedy.name, origin_requests_per_month, missed, left_out, late);
    }
    table
}

fn shares(report: &Report) -> Table {
    let note = match report.feeds.len() {
        1 => "deltafeed's bytes, and its bodies alone".to_owned(),
        count => format!("deltafeed's bytes, and its bodies alone, by the median of {count} feeds"),
    };
    let columns = ["settings", "of nginx", "of plain", "bodies, of nginx", "bodies, of plain"];
    let mut table = Table::new("Against both baselines", note, &columns);
    for bill in &report.remedies {
        let Shares { wire_of_nginx, wire_of_plain, bodies_of_nginx, bodies_of_plain } = bill.median_shares;
        table.push(bill.remedy.name, [wire_of_nginx, wire_of_plain, bodies_of_nginx, bodies_of_plain].map(percent));
    }
    table
}

fn kinds<'a>(title: &str, note: String, rows: impl Iterator<Item = &'a ReaderRow>) -> Table {
    let columns = ["reader", "plain", "nginx", "deltafeed", "of nginx", "missed", "missed at nginx"];
    let mut table = Table::new(title, note, &columns);
    for row in rows {
        let wire = row.wire_per_month;
        let sizes = [wire.plain, wire.nginx, wire.deltafeed].map(|wire| size(wire.total() as f64));
        let rest = [percent(row.wire_share_of_nginx), average(row.missed), average(row.missed_directly)];
        table.push_reader(row, sizes.into_iter().chain(rest));
    }
    table
}

fn causes<'a>(rows: impl Iterator<Item = &'a ReaderRow>) -> Table {
    let columns = ["reader", "connections", "304s", "deltas", "compression", "heads"];
    let mut table = Table::new("Saved by", "as shares of nginx's bytes".to_owned(), &columns);
    for row in rows {
        let wire = row.wire_per_month;
        let on_connections = wire.nginx.connections as f64 - wire.deltafeed.connections as f64;
        let saved = [on_connections].into_iter().chain(row.wire_saved_per_month.parts());
        table.push_reader(row, saved.map(|bytes| percent(bytes / wire.nginx.total() as f64)));
    }
    table
}

/// One row for each feed, and a column for each setup.
pub fn feeds(report: &Report) -> Table {
    let setups = report.remedies.iter().map(|bill| bill.remedy.name);
    let columns: Vec<_> = ["feed", "nginx"].into_iter().chain(setups).collect();
    let note = "nginx's bytes a month for all subscribers, and deltafeed's share of them".to_owned();
    let mut table = Table::new("Each feed", note, &columns);
    for feed in &report.feeds {
        let nginx = feed.remedies.first().map_or(0, |bill| bill.figures.wire_per_month.nginx.total());
        let shares = feed.remedies.iter().map(|bill| percent(bill.shares.wire_of_nginx));
        table.push(&feed.summary.name, [size(nginx as f64 * report.subscribers as f64)].into_iter().chain(shares));
    }
    table
}

pub fn feed(report: &Report, feed: &FeedReport) -> Table {
    let note = format!("one subscriber, {}, ignoring hints", words::setup_of_kinds(report));
    kinds("Each kind of reader", note, feed.readers.iter())
}
