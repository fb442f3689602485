//! The feeds' figures in the statistics file.

use ahash::AHashMap;
use rusqlite::{Connection, OptionalExtension};

use super::read::{self, id, json};
use super::write::run;
use super::{FileError, damaged};
use crate::core::policy::key::FeedId;
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::period::{Period, Window};
use crate::stats::report::Traffic;
use crate::stats::subscribers::Subscribers;
use crate::stats::timeline::Timeline;
use crate::stats::usage::{Bucket, UnsavedUsage, Usage};

const DAY: &str = "usage_day";
const MONTH: &str = "usage_month";
const YEAR: &str = "usage_year";
pub const TABLES: [&str; 4] = ["usage", DAY, MONTH, YEAR];

/// The tables of timelines that may have figures for a window.
fn tables(window: &Window) -> &'static [&'static str] {
    match window.period {
        None => &[],
        Some(Period::Hour | Period::Day) => &[DAY],
        Some(Period::Week | Period::Month) => &[DAY, MONTH],
        Some(Period::Year) => &[YEAR],
    }
}

fn usage(file: &Connection, id: FeedId) -> Result<Usage, FileError> {
    read::sum(file, "SELECT json FROM usage WHERE id = ?", [id.0.cast_signed()])
}

fn timeline(file: &Connection, table: &str, id: FeedId) -> Result<Timeline, FileError> {
    let mut query = file.prepare_cached(&format!("SELECT timeline FROM {table} WHERE id = ?"))?;
    let bytes: Option<Vec<u8>> = query.query_row([id.0.cast_signed()], |row| row.get(0)).optional()?;
    bytes.map_or(Ok(Timeline::default()), |bytes| Timeline::decode(&bytes).map_err(damaged))
}

/// Returns one feed's figures in a window, and its subscribers.
pub fn of_feed(file: &Connection, id: FeedId, window: &Window, now: Time) -> Result<(Bucket, Subscribers), FileError> {
    let (usage, mut sum) = (usage(file, id)?, Bucket::default());
    usage.within(window).for_each(|bucket| sum.merge_from(bucket));
    for table in tables(window) {
        timeline(file, table, id)?.within(window).for_each(|slot| sum.merge_from(slot));
    }
    Ok((sum, usage.subscribers(now)))
}

fn each_usage(file: &Connection, mut visit: impl FnMut(FeedId, Usage)) -> Result<(), FileError> {
    let mut query = file.prepare("SELECT id, json FROM usage")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        visit(id(row)?, json(row, 1)?);
    }
    Ok(())
}

/// Sums the traffic of each feed that has any in a window.
pub fn all_traffic(file: &Connection, window: &Window) -> Result<AHashMap<FeedId, Traffic>, FileError> {
    let mut sums = AHashMap::<FeedId, Traffic>::new();
    let mut add = |id, traffic: &Traffic| {
        if traffic.requests > 0 {
            sums.entry(id).or_default().merge_from(traffic);
        }
    };
    if window.is_coarse() {
        each_usage(file, |id, usage| usage.within(window).for_each(|bucket| add(id, &bucket.traffic)))?;
    }
    for table in tables(window) {
        let mut query = file.prepare(&format!("SELECT id, timeline FROM {table}"))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let bytes = row.get_ref(1)?.as_blob().map_err(damaged)?;
            add(id(row)?, &Timeline::traffic_of(bytes, window).map_err(damaged)?);
        }
    }
    Ok(sums)
}

pub fn all_subscribers(file: &Connection, now: Time) -> Result<AHashMap<FeedId, Subscribers>, FileError> {
    let mut all = AHashMap::new();
    each_usage(file, |id, usage| drop(all.insert(id, usage.subscribers(now))))?;
    Ok(all)
}

/// Adds to a feed's stored figures. `day` is the day on which it was last seen.
pub fn add(file: &Connection, id: FeedId, day: i32, unsaved: &UnsavedUsage, now: Time) -> Result<(), FileError> {
    let row = id.0.cast_signed();
    if file.prepare_cached("UPDATE roll SET day = ? WHERE id = ?")?.execute((day, row))? == 0 {
        // Another process has erased the feed.
        return Ok(());
    }
    let mut usage = usage(file, id)?;
    usage.add(unsaved);
    let expired = usage.expire(now);
    let statement = "INSERT INTO usage VALUES (?1, ?2) ON CONFLICT DO UPDATE SET json = ?2";
    run(file, statement, (row, serde_json::to_string(&usage).map_err(damaged)?))?;
    add_slots(file, YEAR, id, expired, Period::Year.first_needed(now), now)?;

    // Slots move on only once they make up one of the week's, which is four times a day.
    let first = Period::Week.floor(Period::Day.first_needed(now));
    let older = add_slots(file, DAY, id, unsaved.timeline.clone(), first, now)?;
    add_slots(file, MONTH, id, older, Period::Month.first_needed(now), now).map(drop)
}

/// Adds to a feed's timeline in `table`, and then takes out the slots before `first`.
fn add_slots(
    file: &Connection,
    table: &str,
    id: FeedId,
    new: Timeline,
    first: i32,
    now: Time,
) -> Result<Timeline, FileError> {
    if new.0.is_empty() {
        return Ok(new);
    }
    let mut timeline = timeline(file, table, id)?;
    timeline.0.extend(new.0);
    timeline.coarsen(now);
    let older = timeline.take_before(first);
    let statement = format!("INSERT INTO {table} VALUES (?1, ?2) ON CONFLICT DO UPDATE SET timeline = ?2");
    run(file, &statement, (id.0.cast_signed(), timeline.encode().map_err(damaged)?))?;
    Ok(older)
}
