//! Queries of the statistics file.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

use super::{FileError, damaged};
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::aggregates::Aggregates;
use crate::stats::counts::Merge;
use crate::stats::feeds::FeedMetadata;
use crate::stats::readers::ReaderTable;
use crate::stats::series::Rows;
use crate::stats::trouble::FeedTrouble;
use crate::stats::usage::{Cost, Usage};

const KEYS_AT_ONCE: i64 = 5000;

fn id(row: &Row<'_>) -> rusqlite::Result<FeedId> {
    row.get(0).map(|id: i64| FeedId(id.cast_unsigned()))
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, FileError> {
    serde_json::from_str(row.get_ref(column)?.as_str().map_err(damaged)?).map_err(damaged)
}

/// Sums the figures that a query yields as JSON.
pub fn sum<T: Merge + Default + DeserializeOwned>(
    file: &Connection,
    query: &str,
    params: impl Params,
) -> Result<T, FileError> {
    let mut sum = T::default();
    for part in file.prepare_cached(query)?.query_and_then(params, |row| json(row, 0))? {
        sum.merge_from(&part?);
    }
    Ok(sum)
}

/// Reads what the aggregates need at the start: when counting began, and the table of feeds.
pub fn load(file: &Connection, aggregates: &parking_lot::Mutex<Aggregates>) -> Result<(), FileError> {
    if let Some(began) = file.query_row("SELECT millisecond FROM beginning", [], |row| row.get(0)).optional()? {
        let series = &mut aggregates.lock().series;
        series.began = series.began.min(Time(began));
    }
    let query =
        "SELECT id, key, day, trouble_since, span, sent_0, sent_1, sent_2, sent_3 FROM roll JOIN feeds USING (id)";
    let mut statement = file.prepare(query)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let cost = Cost { newest: row.get(4)?, sent: [row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?] };
        let key = Key::from_stored(row.get_ref(1)?.as_str().map_err(damaged)?);
        let troubled = if row.get::<_, Option<i64>>(3)?.is_some() { metadata(file, id(row)?)? } else { None };
        let feeds = &mut aggregates.lock().feeds;
        feeds.restore(id(row)?, &key, row.get(2)?, troubled.as_ref().and_then(FeedTrouble::of));
        feeds.set_saved_cost(id(row)?, cost);
    }
    Ok(())
}

pub fn series(file: &Connection, resolution: i64, starts: RangeInclusive<i64>) -> Result<Rows, FileError> {
    let mut query = file.prepare_cached("SELECT start, json FROM series WHERE grain = ? AND start BETWEEN ? AND ?")?;
    query.query_and_then((resolution, starts.start(), starts.end()), |row| Ok((row.get(0)?, json(row, 1)?)))?.collect()
}

pub fn reader_table(file: &Connection, buckets: RangeInclusive<i32>) -> Result<ReaderTable, FileError> {
    sum(file, "SELECT json FROM readers WHERE span BETWEEN ? AND ?", buckets.into_inner())
}

pub fn usage(file: &Connection, id: FeedId) -> Result<Usage, FileError> {
    sum(file, "SELECT json FROM usage WHERE id = ?", [id.0.cast_signed()])
}

pub fn metadata(file: &Connection, id: FeedId) -> Result<Option<FeedMetadata>, FileError> {
    let query = "SELECT key, title, origin, first_noted, day, size, version, last_post, whole_only, trouble,
        trouble_since, suspended FROM feeds JOIN roll USING (id) WHERE id = ?";
    let metadata = file.prepare_cached(query)?.query_row([id.0.cast_signed()], |row| {
        Ok(FeedMetadata {
            key: Key::from_stored(&row.get::<_, String>(0)?),
            title: row.get(1)?,
            origin: row.get(2)?,
            first_seen: Time::from_seconds(row.get(3)?),
            day: row.get(4)?,
            size: row.get::<_, i64>(5)?.cast_unsigned(),
            version: row.get::<_, i64>(6)?.cast_unsigned(),
            last_post: Time::from_seconds(row.get(7)?),
            whole_only: row.get(8)?,
            trouble: row.get(9)?,
            trouble_since: row.get::<_, Option<i64>>(10)?.map(Time::from_seconds),
            suspended: row.get(11)?,
        })
    });
    Ok(metadata.optional()?)
}

pub fn last_notice(file: &Connection) -> Result<i64, FileError> {
    Ok(file.query_row("SELECT ifnull(max(stamp), 0) FROM heeded", [], |row| row.get(0))?)
}

pub fn search(file: &Connection, part: &str) -> Result<Vec<FeedId>, FileError> {
    let mut statement = file.prepare_cached("SELECT id FROM feeds WHERE instr(searchable, ?)")?;
    Ok(statement.query_map([part], id)?.collect::<Result<_, _>>()?)
}

/// Returns a page of feeds' row ids and keys, from row id `first` on.
pub fn keys(file: &Connection, first: i64) -> Result<Vec<(i64, Key)>, FileError> {
    let mut query = file.prepare_cached("SELECT id, key FROM feeds WHERE id >= ? ORDER BY id LIMIT ?")?;
    let key = |row: &Row<'_>| Ok((row.get(0)?, Key::from_stored(row.get_ref(1)?.as_str().map_err(damaged)?)));
    query.query_and_then((first, KEYS_AT_ONCE), key)?.collect()
}
