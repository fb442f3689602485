//! The tables of readers, feeds and hosts as CSV (RFC 4180). Each column is the JSON member of the same name, and the
//! last is the period in ISO 8601.

use serde::Serialize;
use serde_json::{Value, json};

use super::report::{Feeds, Hosts, Readers};

const READERS: &str = "reader,requests,sent,validators,etag,date,a_im,gzip,br,zstd,interval,obeys_hints,obeys_410,\
    obeys_429,monthly_cost,since,until,period";
const FEEDS: &str = "id,address,title,since,requests,sent,alone,saved_not_modified,saved_delta,saved_compression,\
    saved_refusal,would_throttle,would_throttle_sent,unconditional,unconditional_sent,subscribers,size,version,\
    last_post,whole_only,trouble,suspended,missed_items,host,subscribers_since,until,period";
const HOSTS: &str = "host,feed_count,requests,sent,alone,saved_not_modified,saved_delta,saved_compression,\
    saved_refusal,would_throttle,would_throttle_sent,missed_items,subscribers,top_feed_subscribers,last_post,\
    subscribers_since,since,until,period";

pub fn readers_csv(report: &Readers) -> String {
    table(READERS, &report.readers, &json!(report.covers))
}

pub fn feeds_csv(report: &Feeds) -> String {
    table(FEEDS, &report.feeds, &json!(report.table))
}

pub fn hosts_csv(report: &Hosts) -> String {
    table(HOSTS, &report.hosts, &json!(report.table))
}

/// A member that a row lacks is taken from `common`.
fn table(columns: &str, rows: &[impl Serialize], common: &Value) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Nothing here can fail: the rows are plain data of one length, and are written to memory.
    let _ = writer.write_record(columns.split(','));
    for row in rows {
        let mut row = serde_json::to_value(row).unwrap_or_default();
        for name in ["since", "until", "subscribers_since"] {
            if row.get(name).is_none() {
                row[name] = common[name].clone();
            }
        }
        row["period"] = format!("{}/{}", timestamp(&row["since"]), timestamp(&row["until"])).into();
        let _ = writer.write_record(columns.split(',').map(|column| cell(&row, column)));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn timestamp(second: &Value) -> jiff::Timestamp {
    jiff::Timestamp::from_second(second.as_i64().unwrap_or_default()).unwrap_or_default()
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
