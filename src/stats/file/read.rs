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
use crate::stats::series::Rows;
use crate::stats::trouble::FeedTrouble;

const KEYS_AT_ONCE: i64 = 5000;

pub(super) fn id(row: &Row<'_>) -> rusqlite::Result<FeedId> {
    row.get(0).map(|id: i64| FeedId(id.cast_unsigned()))
}

pub(super) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, FileError> {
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
    let time = |query| file.query_row(query, [], |row| row.get(0).map(Time)).optional();
    let began = time("SELECT millisecond FROM beginning")?;
    let slots_began = time("SELECT millisecond FROM slots_beginning")?;
    {
        let series = &mut aggregates.lock().series;
        series.began = began.map_or(series.began, |began| began.min(series.began));
        series.slots_began = slots_began.map_or(series.slots_began, |began| began.min(series.slots_began));
    }
    let query = "SELECT id, key, day, trouble_since FROM roll JOIN feeds USING (id)";
    let mut statement = file.prepare(query)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let key = Key::from_stored(row.get_ref(1)?.as_str().map_err(damaged)?);
        let troubled = if row.get::<_, Option<i64>>(3)?.is_some() { metadata(file, id(row)?)? } else { None };
        let feeds = &mut aggregates.lock().feeds;
        feeds.restore(id(row)?, &key, row.get(2)?, troubled.as_ref().and_then(FeedTrouble::of));
    }
    Ok(())
}

pub fn series(file: &Connection, resolution: i64, starts: RangeInclusive<i64>) -> Result<Rows, FileError> {
    let mut query = file.prepare_cached("SELECT start, json FROM series WHERE grain = ? AND start BETWEEN ? AND ?")?;
    query.query_and_then((resolution, starts.start(), starts.end()), |row| Ok((row.get(0)?, json(row, 1)?)))?.collect()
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

/// Returns a number that changes whenever another connection has written to the file.
pub fn data_version(file: &Connection) -> Result<i64, FileError> {
    Ok(file.pragma_query_value(None, "data_version", |row| row.get(0))?)
}

/// What a feed is found and sorted by, apart from its figures.
pub struct ListedFeed<'a> {
    pub id: FeedId,
    pub key: &'a str,
    /// The shown address, a line break and the title, in lower case.
    pub searchable: &'a str,
    pub last_post: i64,
}

pub fn each_feed(file: &Connection, mut visit: impl FnMut(ListedFeed<'_>)) -> Result<(), FileError> {
    let mut query = file.prepare_cached("SELECT id, key, searchable, last_post FROM feeds")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let text = |column| row.get_ref(column)?.as_str().map_err(damaged);
        visit(ListedFeed { id: id(row)?, key: text(1)?, searchable: text(2)?, last_post: row.get(3)? });
    }
    Ok(())
}

/// Returns a page of feeds' row ids and keys, from row id `first` on.
pub fn keys(file: &Connection, first: i64) -> Result<Vec<(i64, Key)>, FileError> {
    let mut query = file.prepare_cached("SELECT id, key FROM feeds WHERE id >= ? ORDER BY id LIMIT ?")?;
    let key = |row: &Row<'_>| Ok((row.get(0)?, Key::from_stored(row.get_ref(1)?.as_str().map_err(damaged)?)));
    query.query_and_then((first, KEYS_AT_ONCE), key)?.collect()
}
