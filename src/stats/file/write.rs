//! What the file is told. Figures are added to those in it, so that a process that is draining and its successor
//! can share it.

use rusqlite::{Connection, params};

use super::{Fault, read};
use crate::core::policy::key::FeedId;
use crate::core::time::Time;
use crate::stats::counts::{Absorb, Counts};
use crate::stats::feeds::Description;
use crate::stats::habits::Chart;
use crate::stats::series::{ROWS_KEPT, Rows};
use crate::stats::usage::{Cost, SPANS, Usage};

fn run(file: &Connection, statement: &str, params: impl rusqlite::Params) -> Result<(), Fault> {
    file.prepare_cached(statement)?.execute(params)?;
    Ok(())
}

pub fn beginning(file: &Connection, began: Time) -> Result<(), Fault> {
    let statement =
        "INSERT INTO beginning VALUES (0, ?1) ON CONFLICT DO UPDATE SET millisecond = ?1 WHERE ?1 < millisecond";
    run(file, statement, [began.0])
}

pub fn series(file: &Connection, grain: i64, rows: &Rows, now: Time) -> Result<(), Fault> {
    for (start, unsaved) in rows {
        let mut counts: Counts =
            read::sum(file, "SELECT json FROM series WHERE grain = ? AND start = ?", (grain, start))?;
        counts.absorb(unsaved);
        run(file, "REPLACE INTO series VALUES (?, ?, ?)", (grain, start, serde_json::to_string(&counts)?))?;
    }
    let prune = "DELETE FROM series WHERE rowid IN
        (SELECT rowid FROM series WHERE grain = ? ORDER BY abs(start - ?) LIMIT -1 OFFSET ?)";
    run(file, prune, (grain, now.seconds(), ROWS_KEPT as i64))
}

pub fn chart(file: &Connection, span: i32, unsaved: &Chart) -> Result<(), Fault> {
    let mut chart = read::chart(file, span..=span)?;
    chart.absorb(unsaved);
    chart.trim();
    run(file, "REPLACE INTO readers VALUES (?, ?)", (span, serde_json::to_string(&chart)?))?;
    let prune = "DELETE FROM readers WHERE span IN (SELECT span FROM readers ORDER BY abs(span - ?) LIMIT -1 OFFSET ?)";
    run(file, prune, (span, 2 * SPANS as i64))
}

pub fn description(file: &Connection, id: FeedId, unsaved: &Description) -> Result<(), Fault> {
    let feed = unsaved.clone().after(read::description(file, id)?);
    let id = id.0.cast_signed();
    // An update, unlike a replacement, writes no page where nothing has changed.
    let statement = "INSERT INTO feeds VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT DO UPDATE SET
        (searchable, title, first_noted, size, version, last_post, whole_only, trouble, suspended)
        = (?2, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)";
    let values = params![
        id,
        feed.searchable(),
        feed.key.as_str(),
        feed.title,
        feed.first_noted.seconds(),
        feed.size.cast_signed(),
        feed.version.cast_signed(),
        feed.last_post.seconds(),
        feed.whole_only,
        feed.trouble,
        feed.suspended
    ];
    run(file, statement, values)?;
    let statement = "INSERT INTO roll (id, origin, day, trouble_since) VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET (origin, day, trouble_since) = (?2, ?3, ?4)";
    run(file, statement, (id, &feed.origin, feed.day, feed.trouble_since.map(Time::seconds)))
}

/// Gives the cost of all that is now saved of the feed.
pub fn usage(file: &Connection, id: FeedId, day: i32, unsaved: &Usage, now: Time) -> Result<Cost, Fault> {
    let mut usage = read::usage(file, id)?;
    usage.absorb(unsaved);
    usage.expire(now);
    let (id, cost) = (id.0.cast_signed(), usage.cost());
    // Another process may have erased the feed.
    let statement = "INSERT INTO usage SELECT id, ?2 FROM roll WHERE id = ?1 ON CONFLICT DO UPDATE SET json = ?2";
    run(file, statement, (id, serde_json::to_string(&usage)?))?;
    let [a, b, c, d] = cost.sent;
    let statement = "UPDATE roll SET (day, span, sent_0, sent_1, sent_2, sent_3) = (?, ?, ?, ?, ?, ?) WHERE id = ?";
    run(file, statement, (day, cost.newest, a, b, c, d, id))?;
    Ok(cost)
}

pub fn erase(file: &Connection, ids: &[FeedId]) -> Result<(), Fault> {
    for table in ["feeds", "roll", "usage"] {
        let statement = format!("DELETE FROM {table} WHERE id = ?");
        ids.iter().try_for_each(|id| run(file, &statement, [id.0.cast_signed()]))?;
    }
    Ok(())
}

pub fn heeded(file: &Connection, stamp: i64) -> Result<(), Fault> {
    run(file, "REPLACE INTO heeded VALUES (0, ?)", [stamp])
}
