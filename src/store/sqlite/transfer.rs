//! The SQL that takes a whole feed out, or puts one in.

use rusqlite::{Row, Transaction, params};

use super::{Fault, departed, queries, revisions};
use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::{Former, Trail, Validator, VersionId};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::store::{Base, Departure, Export, encoding};

const DEPARTURE: &str = "item, changed, changed_on, updates, rank, page, withdrawn, owed_until, resent_from, left_seq, left_at, size, packed";

pub fn export(store: &Transaction<'_>, key: &Key) -> Result<Option<Export>, Fault> {
    let Some(((feed, _), record)) = queries::current(store, key)?.zip(queries::record(store, key)?) else {
        return Ok(None);
    };
    let sql = "SELECT next_fetch, packed FROM feed JOIN contents ON feed = id WHERE id = ?";
    let (next_fetch, contents): (Option<i64>, _) = store.query_row(sql, [feed], |row| row.try_into())?;
    let sets_varies = store
        .prepare_cached("SELECT 1 FROM varies WHERE key = ? AND names = ?")?
        .exists([key.unvaried().as_str(), &encoding::write_varies(key)])?;
    let mut names = queries::names(store, feed)?;
    names.sort_by_key(|&(named, seq)| (seq, matches!(named, Validator::Tag(_))));
    let mut departures =
        store.prepare_cached(&format!("SELECT {DEPARTURE} FROM departed WHERE feed = ? ORDER BY id"))?;
    let mut documents = store
        .prepare_cached("SELECT seq, tag, sha256, replaced_at, patch FROM document WHERE feed = ? ORDER BY seq")?;
    Ok(Some(Export {
        record,
        next_fetch: next_fetch.map(Time),
        sets_varies,
        contents,
        names,
        revisions: revisions::latest(store, feed)?.into_iter().rev().collect(),
        departures: departures.query_map([feed], departure)?.collect::<Result<_, _>>()?,
        documents: documents.query_map([feed], base)?.collect::<Result<_, _>>()?,
    }))
}

fn departure(row: &Row<'_>) -> rusqlite::Result<Departure> {
    let number = |column| row.get(column).map(i64::cast_unsigned);
    let trail = Trail {
        changed: number("changed")?,
        changed_on: Time(row.get("changed_on")?),
        updates: row.get("updates")?,
        rank: row.get("rank")?,
        page: row.get("page")?,
    };
    let id = ItemId(Digest(u128::from_be_bytes(row.get("item")?)));
    Ok(Departure {
        former: Former { id, trail, withdrawn: row.get("withdrawn")? },
        owed_until: number("owed_until")?,
        resent_from: row.get::<_, Option<i64>>("resent_from")?.map(i64::cast_unsigned),
        left_seq: number("left_seq")?,
        left_at: Time(row.get("left_at")?),
        size: number("size")?,
        packed: row.get("packed")?,
    })
}

fn base(row: &Row<'_>) -> rusqlite::Result<Base> {
    let (seq, tag, sha256, replaced_at, patch): (i64, i64, _, Option<i64>, Option<_>) = row.try_into()?;
    let replaced = replaced_at.map(Time).zip(patch);
    Ok(Base { seq: seq.cast_unsigned(), tag: Tag(tag.cast_unsigned()), sha256: Sha256(sha256), replaced })
}

pub fn import(store: &Transaction<'_>, key: &Key, replaces: Option<VersionId>, export: &Export) -> Result<(), Fault> {
    if queries::current(store, key)?.map(|(_, at)| at) != replaces {
        return Err(Fault::Moved);
    }
    let feed = queries::put_head(store, key, &export.record.head)?;
    for table in ["contents", "version_name", "revision", "departed", "document"] {
        store.prepare_cached(&format!("DELETE FROM {table} WHERE feed = ?"))?.execute([feed])?;
    }
    queries::put_notes(store, feed, &export.record.notes, export.next_fetch)?;
    if export.sets_varies {
        queries::put_varies(store, key)?;
    }
    store.prepare_cached("INSERT INTO contents VALUES (?, ?)")?.execute(params![feed, export.contents])?;
    for &(named, seq) in &export.names {
        queries::put_name(store, feed, named, seq)?;
    }
    for revision in &export.revisions {
        revisions::put(store, feed, revision)?;
    }
    let mut add = store.prepare_cached(&format!(
        "INSERT INTO departed (feed, {DEPARTURE}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    ))?;
    for each in &export.departures {
        let Former { id, trail, withdrawn } = each.former;
        add.execute(params![
            feed,
            departed::item_key(id),
            trail.changed.cast_signed(),
            trail.changed_on.0,
            trail.updates,
            trail.rank,
            trail.page,
            withdrawn,
            each.owed_until.cast_signed(),
            each.resent_from.map(u64::cast_signed),
            each.left_seq.cast_signed(),
            each.left_at.0,
            each.size.cast_signed(),
            each.packed
        ])?;
    }
    let mut add = store.prepare_cached("INSERT INTO document VALUES (?, ?, ?, ?, ?, ?)")?;
    for Base { seq, tag, sha256, replaced } in &export.documents {
        let (at, patch) = replaced.as_ref().map(|(at, patch)| (at.0, patch)).unzip();
        add.execute(params![feed, seq.cast_signed(), tag.0.cast_signed(), sha256.0, at, patch])?;
    }
    Ok(())
}
