//! The readers' figures in the statistics file. Each counts in a bucket of ten days, and for a month in a slot too.

use rusqlite::Connection;

use super::write::run;
use super::{FileError, damaged, read};
use crate::core::time::Time;
use crate::stats::counts::Merge;
use crate::stats::period::{self, Period, Window};
use crate::stats::readers::{ReaderTable, ReaderTables};
use crate::stats::usage::bucket_of;

struct Table {
    name: &'static str,
    key: &'static str,
    /// This many rows stay, the nearest in time.
    rows_kept: i64,
}

const BUCKETS: Table = Table { name: "readers", key: "span", rows_kept: 45 };
const SLOTS: Table = Table { name: "reader_slots", key: "slot", rows_kept: 200 };

impl Table {
    fn sum(&self, file: &Connection, first: i32, last: i32) -> Result<ReaderTable, FileError> {
        read::sum(file, &format!("SELECT json FROM {} WHERE {} BETWEEN ? AND ?", self.name, self.key), (first, last))
    }

    fn add(&self, file: &Connection, row: i32, new: &ReaderTable) -> Result<(), FileError> {
        let Self { name, key, rows_kept } = self;
        let mut sum = self.sum(file, row, row)?;
        sum.merge_from(new);
        sum.trim();
        run(file, &format!("REPLACE INTO {name} VALUES (?, ?)"), (row, serde_json::to_string(&sum).map_err(damaged)?))?;
        let farthest = format!("SELECT {key} FROM {name} ORDER BY abs({key} - ?) LIMIT -1 OFFSET ?");
        run(file, &format!("DELETE FROM {name} WHERE {key} IN ({farthest})"), (row, rows_kept))
    }
}

pub fn within(file: &Connection, window: &Window) -> Result<ReaderTable, FileError> {
    let (first, last) = (window.slots.start, window.slots.end.saturating_sub(1));
    if window.is_coarse() { BUCKETS.sum(file, bucket_of(first), bucket_of(last)) } else { SLOTS.sum(file, first, last) }
}

pub fn add(file: &Connection, unsaved: &ReaderTables, now: Time) -> Result<(), FileError> {
    for (&slot, table) in &unsaved.0 {
        BUCKETS.add(file, bucket_of(slot), table)?;
        SLOTS.add(file, slot, table)?;
    }
    run(file, "DELETE FROM reader_slots WHERE slot < ?", [Period::Month.first_needed(now)])?;
    let mut query = file.prepare_cached("SELECT slot FROM reader_slots")?;
    let slots: Vec<i32> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let coarsen = period::coarsener(now);
    for slot in slots.into_iter().filter(|&slot| coarsen(slot) != slot) {
        let table = SLOTS.sum(file, slot, slot)?;
        run(file, "DELETE FROM reader_slots WHERE slot = ?", [slot])?;
        SLOTS.add(file, coarsen(slot), &table)?;
    }
    Ok(())
}
