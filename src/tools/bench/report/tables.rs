//! The report's words and tables, which the terminal and the page share.

use super::{FeedReport, ReaderRow, Report};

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
    fn new<'a>(
        title: &str,
        note: String,
        columns: &[&'static str],
        rows: impl Iterator<Item = (&'a ReaderRow, Vec<String>)>,
    ) -> Self {
        let columns = [&["reader"], columns].concat();
        let mut table = Self { title: title.to_owned(), note, columns, rows: Vec::new(), byte_delta_rows: Vec::new() };
        for (line, cells) in rows {
            let rows = if line.byte_deltas { &mut table.byte_delta_rows } else { &mut table.rows };
            rows.push([vec![line.reader.to_owned()], cells].concat());
        }
        table
    }
}

pub fn introduction(report: &Report) -> Vec<String> {
    let mix: Vec<_> = report.mix.iter().map(|(name, weight)| format!("{name} {weight}")).collect();
    let mut lines = vec![
        format!("Bytes sent per subscriber in 30 days, heads included, polling every {}.", report.every),
        "plain: no compression or validators. gzip: level 6. nginx: gzip and ETags. The three are modelled.".to_owned(),
        "missed: items that never reached the reader, through deltafeed / without it.".to_owned(),
    ];
    lines.extend((!mix.is_empty()).then(|| format!("mix: an assumed audience of {}.", mix.join(", "))));
    lines
}

pub fn verdict(report: &Report) -> String {
    match report.faults().len() {
        0 => "No reader was worse off than at the origin.".to_owned(),
        count => format!("FAILED: {count} of the readers were worse off than at the origin."),
    }
}

const COST_COLUMNS: [&str; 6] = ["plain", "gzip", "nginx", "deltafeed", "of nginx", "missed"];

fn costs(line: &ReaderRow) -> Vec<String> {
    let missed = format!("{:.0} / {:.0}", line.missed, line.missed_directly);
    line.per_month.parts().map(size).into_iter().chain([percent(line.share_of_nginx), missed]).collect()
}

fn causes(line: &ReaderRow) -> [String; 4] {
    line.saved_per_month.parts().map(|saved| percent(saved / line.per_month.nginx))
}

const CAUSES: [&str; 4] = ["stamps", "deltas", "coding", "heads"];
pub const CAUSES_NOTE: &str = "The last four columns are the saving by cause, as shares of nginx's bytes.";

pub fn feed(feed: &FeedReport) -> Table {
    let summary = &feed.summary;
    let (days, polls) = (summary.seconds as f64 / 86_400.0, grouped(summary.polls));
    let mut note = format!("{} versions, {} items, {days:.1} days, {polls} polls", summary.versions, summary.items);
    note.extend(summary.source.caveat().map(|caveat| format!("; {caveat}")));
    let rows = feed.readers.iter().map(|line| (line, [costs(line), causes(line).into()].concat()));
    Table::new(&summary.name, note, &[&COST_COLUMNS[..], &CAUSES].concat(), rows)
}

pub fn totals(report: &Report) -> [Table; 2] {
    let sums =
        report.total.iter().map(|total| (&total.line, [costs(&total.line), causes(&total.line).into()].concat()));
    let audience = report.total.iter().map(|total| {
        let costs = total.all_subscribers_per_month.parts().map(size);
        (&total.line, costs.into_iter().chain([percent(total.median_share_of_nginx)]).collect())
    });
    [
        Table::new("Total", "one subscriber to every feed".to_owned(), &[&COST_COLUMNS[..], &CAUSES].concat(), sums),
        Table::new(
            "All subscribers",
            format!("{} to each feed", grouped(report.subscribers)),
            &[&COST_COLUMNS[..4], &["median feed, of nginx"]].concat(),
            audience,
        ),
    ]
}

pub fn size(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(scale, _)| bytes >= *scale) {
        Some((scale, unit)) => format!("{:.1} {unit}", bytes / scale),
        None => format!("{bytes:.0} B"),
    }
}

pub fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:.1}%", (share * 1000.0).round() / 10.0 + 0.0)
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
