//! Writes to the statistics file. Figures are added to the stored ones, so that a process that is draining and its
//! successor can share the file.

use rusqlite::{Connection, params};

use super::{FileError, damaged, read, usage};
use crate::core::policy::key::FeedId;
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::feeds::FeedMetadata;
use crate::stats::series::{ROWS_KEPT, Rows};
use crate::stats::site::SiteCounts;

pub(super) fn run(file: &Connection, statement: &str, params: impl rusqlite::Params) -> Result<(), FileError> {
    file.prepare_cached(statement)?.execute(params)?;
    Ok(())
}

pub fn beginning(file: &Connection, began: Time, slots_began: Time) -> Result<(), FileError> {
    let unless_later = "ON CONFLICT DO UPDATE SET millisecond = ?1 WHERE ?1 < millisecond";
    run(file, &format!("INSERT INTO beginning VALUES (0, ?1) {unless_later}"), [began.0])?;
    run(file, &format!("INSERT INTO slots_beginning VALUES (0, ?1) {unless_later}"), [slots_began.0])
}

pub fn series(file: &Connection, resolution: i64, rows: &Rows, now: Time) -> Result<(), FileError> {
    for (start, unsaved) in rows {
        let mut counts: SiteCounts =
            read::sum(file, "SELECT json FROM series WHERE grain = ? AND start = ?", (resolution, start))?;
        counts.merge_from(unsaved);
        run(
            file,
            "REPLACE INTO series VALUES (?, ?, ?)",
            (resolution, start, serde_json::to_string(&counts).map_err(damaged)?),
        )?;
    }
    let prune = "DELETE FROM series WHERE rowid IN
        (SELECT rowid FROM series WHERE grain = ? ORDER BY abs(start - ?) LIMIT -1 OFFSET ?)";
    run(file, prune, (resolution, now.seconds(), ROWS_KEPT as i64))
}

pub fn metadata(file: &Connection, id: FeedId, unsaved: &FeedMetadata) -> Result<(), FileError> {
    let feed = unsaved.clone().after(read::metadata(file, id)?);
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
        feed.first_seen.seconds(),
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

pub fn erase(file: &Connection, ids: &[FeedId]) -> Result<(), FileError> {
    for table in ["feeds", "roll"].into_iter().chain(usage::TABLES) {
        let statement = format!("DELETE FROM {table} WHERE id = ?");
        ids.iter().try_for_each(|id| run(file, &statement, [id.0.cast_signed()]))?;
    }
    Ok(())
}

pub fn last_notice(file: &Connection, stamp: i64) -> Result<(), FileError> {
    run(file, "REPLACE INTO heeded VALUES (0, ?)", [stamp])
}
