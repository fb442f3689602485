//! The tables of readers and feeds, for spreadsheets. Columns are named as in the JSON.

use super::report::{FeedRow, ReaderRow};

type Column<Row> = (&'static str, fn(&Row) -> String);

const READERS: &[Column<ReaderRow>] = &[
    ("reader", |row| text(Some(&row.reader))),
    ("requests", |row| row.requests.to_string()),
    ("sent", |row| row.sent.to_string()),
    ("validators", |row| share(row.validators)),
    ("etag", |row| share(row.etag)),
    ("date", |row| share(row.date)),
    ("a_im", |row| share(row.a_im)),
    ("gzip", |row| share(row.gzip)),
    ("br", |row| share(row.br)),
    ("zstd", |row| share(row.zstd)),
    ("interval", |row| row.interval.map(|seconds| seconds.to_string()).unwrap_or_default()),
    ("obeys_hints", |row| row.obeys_hints.map(share).unwrap_or_default()),
    ("obeys_410", |row| row.obeys_410.map(share).unwrap_or_default()),
    ("obeys_429", |row| row.obeys_429.map(share).unwrap_or_default()),
    ("monthly_cost", |row| row.monthly_cost.map(|bytes| bytes.to_string()).unwrap_or_default()),
];

const FEEDS: &[Column<FeedRow>] = &[
    ("id", |row| text(Some(&row.id))),
    ("address", |row| text(Some(&row.address))),
    ("title", |row| text(row.title.as_deref())),
    ("since", |row| row.since.to_string()),
    ("requests", |row| row.tally.requests.to_string()),
    ("sent", |row| row.tally.sent.to_string()),
    ("alone", |row| row.tally.alone.to_string()),
    ("saved_not_modified", |row| row.tally.saved.not_modified.to_string()),
    ("saved_delta", |row| row.tally.saved.delta.to_string()),
    ("saved_compression", |row| row.tally.saved.compression.to_string()),
    ("saved_refusal", |row| row.tally.saved.refusal.to_string()),
    ("would_throttle", |row| row.tally.would_throttle.to_string()),
    ("would_throttle_sent", |row| row.tally.would_throttle_sent.to_string()),
    ("unconditional", |row| row.unconditional.to_string()),
    ("unconditional_sent", |row| row.unconditional_sent.to_string()),
    ("subscribers", |row| row.subscribers.to_string()),
    ("size", |row| row.size.to_string()),
    ("version", |row| row.version.to_string()),
    ("last_post", |row| row.last_post.to_string()),
    ("whole_only", |row| text(row.whole_only.as_deref())),
    ("trouble", |row| text(row.trouble.as_deref())),
    ("suspended", |row| text(row.suspended.as_deref())),
];

pub fn readers_csv(rows: &[ReaderRow]) -> String {
    table(READERS, rows)
}

pub fn feeds_csv(rows: &[FeedRow]) -> String {
    table(FEEDS, rows)
}

fn table<Row>(columns: &[Column<Row>], rows: &[Row]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Rows of one length, written to memory, can't fail.
    let _ = writer.write_record(columns.iter().map(|(name, _)| name));
    for row in rows {
        let _ = writer.write_record(columns.iter().map(|(_, cell)| cell(row)));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn share(share: f64) -> String {
    format!("{share:.3}")
}

/// With an apostrophe before what a spreadsheet would run: at the start, and after a semicolon, where spreadsheets
/// of many countries start a new cell.
fn text(text: Option<&str>) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        [if is_formula { "'" } else { "" }, part].concat()
    };
    text.unwrap_or_default().replace(char::is_control, " ").split_inclusive(';').map(guard).collect()
}
