//! The tables of readers and feeds as CSV (RFC 4180). Each column is the JSON member of the same name.

use serde::Serialize;
use serde_json::Value;

use super::report::{FeedRow, ReaderRow};

const READERS: &str = "reader,requests,sent,validators,etag,date,a_im,gzip,br,zstd,interval,obeys_hints,obeys_410,\
    obeys_429,monthly_cost";
const FEEDS: &str = "id,address,title,since,requests,sent,alone,saved_not_modified,saved_delta,saved_compression,\
    saved_refusal,would_throttle,would_throttle_sent,unconditional,unconditional_sent,subscribers,size,version,\
    last_post,whole_only,trouble,suspended,missed_items";

pub fn readers_csv(rows: &[ReaderRow]) -> String {
    table(READERS, rows)
}

pub fn feeds_csv(rows: &[FeedRow]) -> String {
    table(FEEDS, rows)
}

fn table(columns: &str, rows: &[impl Serialize]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Nothing here can fail: the rows are plain data of one length, and are written to memory.
    let _ = writer.write_record(columns.split(','));
    for row in rows {
        let row = serde_json::to_value(row).unwrap_or_default();
        let _ = writer.write_record(columns.split(',').map(|column| cell(&row, column)));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn cell(row: &Value, column: &str) -> String {
    match column.strip_prefix("saved_").map_or(&row[column], |cause| &row["saved"][cause]) {
        Value::Null => String::new(),
        Value::String(text) => escape_formulas(text),
        share if share.is_f64() => format!("{:.3}", share.as_f64().unwrap_or_default()),
        number => number.to_string(),
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula: at the start, and after a semicolon, where
/// spreadsheets in many locales start a new cell.
fn escape_formulas(text: &str) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        [if is_formula { "'" } else { "" }, part].concat()
    };
    text.replace(char::is_control, " ").split_inclusive(';').map(guard).collect()
}
