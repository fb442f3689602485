//! The SQL for what changed in each version.

use rusqlite::{Row, Transaction, params};

use super::Fault;
use crate::core::history::{ChangeSummary, Commit};
use crate::core::http::tag::Tag;
use crate::core::time::Time;
use crate::store::{REVISIONS, Revision};

pub fn add(store: &Transaction<'_>, feed: i64, commit: &Commit) -> Result<(), Fault> {
    let seq = commit.head.seq.cast_signed();
    let forget_up_to = if commit.starts_over { seq } else { seq - REVISIONS as i64 };
    store.prepare_cached("DELETE FROM revision WHERE feed = ? AND seq <= ?")?.execute([feed, forget_up_to])?;
    put(store, feed, &Revision::of(commit))
}

pub fn put(store: &Transaction<'_>, feed: i64, revision: &Revision) -> Result<(), Fault> {
    let ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, oldest } = revision.summary;
    let [items, arrived, edited, scrolled_off, withdrawn] =
        [items, arrived, edited, scrolled_off, withdrawn].map(|count| count as i64);
    let (seq, date, tag) = (revision.seq.cast_signed(), revision.date.0, revision.tag.0.cast_signed());
    let oldest = oldest.map(|time| time.0);
    store.prepare_cached("INSERT INTO revision VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(params![
        feed,
        seq,
        date,
        tag,
        items,
        arrived,
        edited,
        scrolled_off,
        withdrawn,
        gap,
        oldest
    ])?;
    Ok(())
}

pub fn latest(store: &Transaction<'_>, feed: i64) -> Result<Vec<Revision>, Fault> {
    let mut query = store.prepare_cached("SELECT * FROM revision WHERE feed = ? ORDER BY seq DESC")?;
    Ok(query.query_map([feed], read)?.collect::<Result<_, _>>()?)
}

fn read(row: &Row<'_>) -> rusqlite::Result<Revision> {
    let number = |column| row.get(column).map(i64::cast_unsigned);
    let count = |column| number(column).map(|count| count as usize);
    Ok(Revision {
        seq: number("seq")?,
        date: Time(row.get("date")?),
        tag: Tag(number("tag")?),
        summary: ChangeSummary {
            items: count("items")?,
            arrived: count("arrived")?,
            edited: count("edited")?,
            scrolled_off: count("scrolled_off")?,
            withdrawn: count("withdrawn")?,
            gap: row.get("gap")?,
            oldest: row.get::<_, Option<i64>>("oldest")?.map(Time),
        },
    })
}
