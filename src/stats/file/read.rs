//! What the file is asked.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

use super::{Fault, damaged};
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::stats::book::Book;
use crate::stats::counts::Absorb;
use crate::stats::feeds::Description;
use crate::stats::habits::Chart;
use crate::stats::series::Rows;
use crate::stats::usage::{Cost, Usage};

const KEYS_AT_ONCE: i64 = 5000;

fn id(row: &Row<'_>) -> rusqlite::Result<FeedId> {
    row.get(0).map(|id: i64| FeedId(id.cast_unsigned()))
}

fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<&'a str, Fault> {
    row.get_ref(column)?.as_str().map_err(damaged)
}

fn each(
    file: &Connection,
    query: &str,
    params: impl Params,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut statement = file.prepare_cached(query)?;
    let mut rows = statement.query(params)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

/// The sum of the figures that a query yields as JSON.
pub fn sum<T>(file: &Connection, query: &str, params: impl Params) -> Result<T, Fault>
where
    T: Absorb + Default + DeserializeOwned,
{
    let mut sum = T::default();
    each(file, query, params, |row| {
        sum.absorb(&serde_json::from_str(text(row, 0)?)?);
        Ok(())
    })?;
    Ok(sum)
}

pub fn load(file: &Connection, book: &parking_lot::Mutex<Book>) -> Result<(), Fault> {
    if let Some(began) = file.query_row("SELECT millisecond FROM beginning", [], |row| row.get(0)).optional()? {
        let series = &mut book.lock().series;
        series.began = series.began.min(Time(began));
    }
    each(file, "SELECT id, origin, day, trouble_since, span, sent_0, sent_1, sent_2, sent_3 FROM roll", [], |row| {
        let cost = Cost { newest: row.get(4)?, sent: [row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?] };
        let feeds = &mut book.lock().feeds;
        feeds.enrol(id(row)?, text(row, 1)?, row.get(2)?, row.get::<_, Option<i64>>(3)?.map(Time::from_seconds));
        feeds.set_saved_cost(id(row)?, cost);
        Ok(())
    })
}

pub fn series(file: &Connection, grain: i64, starts: RangeInclusive<i64>) -> Result<Rows, Fault> {
    let mut rows = Rows::new();
    let query = "SELECT start, json FROM series WHERE grain = ? AND start BETWEEN ? AND ?";
    each(file, query, (grain, starts.start(), starts.end()), |row| {
        rows.insert(row.get(0)?, serde_json::from_str(text(row, 1)?)?);
        Ok(())
    })?;
    Ok(rows)
}

pub fn chart(file: &Connection, spans: RangeInclusive<i32>) -> Result<Chart, Fault> {
    sum(file, "SELECT json FROM readers WHERE span BETWEEN ? AND ?", spans.into_inner())
}

pub fn usage(file: &Connection, id: FeedId) -> Result<Usage, Fault> {
    sum(file, "SELECT json FROM usage WHERE id = ?", [id.0.cast_signed()])
}

pub fn description(file: &Connection, id: FeedId) -> Result<Option<Description>, Fault> {
    let query = "SELECT key, title, origin, first_noted, day, size, version, last_post, whole_only, trouble,
        trouble_since, suspended FROM feeds JOIN roll USING (id) WHERE id = ?";
    let description = file.prepare_cached(query)?.query_row([id.0.cast_signed()], |row| {
        Ok(Description {
            key: Key::from_stored(&row.get::<_, String>(0)?),
            title: row.get(1)?,
            origin: row.get(2)?,
            first_noted: Time::from_seconds(row.get(3)?),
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
    Ok(description.optional()?)
}

pub fn heeded(file: &Connection) -> Result<i64, Fault> {
    Ok(file.query_row("SELECT ifnull(max(stamp), 0) FROM heeded", [], |row| row.get(0))?)
}

pub fn search(file: &Connection, part: &str) -> Result<Vec<FeedId>, Fault> {
    let mut statement = file.prepare_cached("SELECT id FROM feeds WHERE instr(searchable, ?)")?;
    Ok(statement.query_map([part], id)?.collect::<Result<_, _>>()?)
}

/// Some keys, and where to go on from.
pub fn keys(file: &Connection, after: Option<i64>) -> Result<(Vec<Key>, Option<i64>), Fault> {
    let (mut keys, mut last) = (Vec::new(), after);
    if let Some(first) = after.map_or(Some(i64::MIN), |after| after.checked_add(1)) {
        each(file, "SELECT id, key FROM feeds WHERE id >= ? ORDER BY id LIMIT ?", (first, KEYS_AT_ONCE), |row| {
            last = Some(row.get(0)?);
            keys.push(Key::from_stored(text(row, 1)?));
            Ok(())
        })?;
    }
    Ok((keys, last))
}
