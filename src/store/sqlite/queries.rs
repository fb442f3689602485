//! The SQL. Each function runs inside one transaction.

use std::io;

use rusqlite::{OptionalExtension, Transaction, params};

use super::{Fault, documents};
use crate::digest::Digest;
use crate::feed::ItemId;
use crate::history::{Commit, Contents, Named, ScrolledOff, Seq};
use crate::policy::key::Key;
use crate::store::{CatchUp, Lineage, Record, Stored, Update, Wanted, encoding};
use crate::time::Time;

type Store<'a> = Transaction<'a>;

fn kind_and_name(named: Named) -> (i64, i64) {
    match named {
        Named::Tag(tag) => (0, tag.0.cast_signed()),
        Named::Date(date) => (1, date.0),
    }
}

fn item_key(id: ItemId) -> [u8; 16] {
    id.0.0.to_le_bytes()
}

/// The feed's row id and current version.
pub fn current(store: &Store<'_>, key: &Key) -> Result<Option<(i64, Seq)>, Fault> {
    let mut query = store.prepare_cached("SELECT id, seq FROM feed WHERE key = ?")?;
    Ok(query.query_row([key.as_str()], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned()))).optional()?)
}

pub fn load(store: &Store<'_>, key: &Key) -> Result<Stored, Fault> {
    let mut query = store.prepare_cached("SELECT names FROM varies WHERE key = ?")?;
    if let Some(names) = query.query_row([key.as_str()], |row| row.get::<_, String>(0)).optional()? {
        return Ok(Stored::Varies(names.split(',').filter_map(|name| name.parse().ok()).collect()));
    }
    let mut query = store.prepare_cached("SELECT head, notes FROM feed WHERE key = ?")?;
    let row: Option<(String, String)> =
        query.query_row([key.as_str()], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let Some((head, notes)) = row else { return Ok(Stored::Nothing) };
    let head = serde_json::from_str(&head).map_err(io::Error::from)?;
    Ok(Stored::Feed(Box::new(Record { head, notes: encoding::read_notes(&notes)? })))
}

pub fn contents(store: &Store<'_>, feed: i64) -> Result<Contents, Fault> {
    let packed: Vec<u8> =
        store.prepare_cached("SELECT packed FROM contents WHERE feed = ?")?.query_row([feed], |row| row.get(0))?;
    Ok(encoding::read_contents(&packed)?)
}

pub fn find(store: &Store<'_>, feed: i64, named: Named) -> Result<Option<Seq>, Fault> {
    let (kind, name) = kind_and_name(named);
    let mut query = store.prepare_cached("SELECT seq FROM version_name WHERE feed = ? AND kind = ? AND name = ?")?;
    Ok(query.query_row([feed, kind, name], |row| row.get(0)).optional()?.map(i64::cast_unsigned))
}

pub fn catch_up(store: &Store<'_>, feed: i64, wanted: Wanted) -> Result<CatchUp, Fault> {
    let mut list = store.prepare_cached(
        "SELECT id, item, changed, left_at, size FROM scrolled_off INDEXED BY scrolled_off_owed
         WHERE feed = ?1 AND owed_until > ?2 AND (changed > ?2 OR resent_from <= ?2)
           AND left_at >= ?3 AND packed IS NOT NULL
         ORDER BY id DESC",
    )?;
    let mut read = store.prepare_cached("SELECT packed FROM scrolled_off WHERE id = ?")?;
    let mut rows = list.query([feed, wanted.changed_after.cast_signed(), wanted.left_since.0])?;
    let (mut found, mut bytes) = (CatchUp::default(), 0_u64);
    while let Some(row) = rows.next()? {
        bytes = bytes.saturating_add(row.get::<_, i64>(4)?.cast_unsigned());
        if bytes > wanted.max_bytes as u64 {
            found.left_out += 1;
            continue;
        }
        let packed: Vec<u8> = read.query_row([row.get::<_, i64>(0)?], |row| row.get(0))?;
        found.earliest = Some(Time(row.get(3)?));
        found.items.push(ScrolledOff {
            id: ItemId(Digest(u128::from_le_bytes(row.get(1)?))),
            changed: row.get::<_, i64>(2)?.cast_unsigned(),
            items: encoding::read_items(&packed)?,
        });
    }
    Ok(found)
}

pub fn scrolled_off_among(store: &Store<'_>, feed: i64, ids: Vec<ItemId>) -> Result<Vec<ItemId>, Fault> {
    let mut query = store.prepare_cached("SELECT 1 FROM scrolled_off WHERE feed = ? AND item = ?")?;
    let mut found = Vec::new();
    for id in ids {
        found.extend(query.exists(params![feed, item_key(id)])?.then_some(id));
    }
    Ok(found)
}

pub fn append(store: &Store<'_>, key: &Key, commit: &Commit, lineage: &Lineage, notes: &Update) -> Result<(), Fault> {
    if current(store, key)?.map(|(_, seq)| seq) != commit.follows {
        return Err(Fault::Moved);
    }
    let seq = commit.head.seq.cast_signed();
    let head = serde_json::to_string(&commit.head).map_err(io::Error::from)?;
    let feed: i64 = store
        .prepare_cached(
            "INSERT INTO feed (key, seq, head, notes) VALUES (?1, ?2, ?3, '')
             ON CONFLICT (key) DO UPDATE SET seq = ?2, head = ?3 RETURNING id",
        )?
        .query_row(params![key.as_str(), seq, head], |row| row.get(0))?;
    if commit.starts_over {
        store.execute("DELETE FROM version_name WHERE feed = ?", [feed])?;
        store.execute("DELETE FROM scrolled_off WHERE feed = ?", [feed])?;
    }
    let varies_by = key.varies_by();
    if commit.follows.is_none() && !varies_by.is_empty() {
        let names = varies_by.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(",");
        store.execute("INSERT OR REPLACE INTO varies VALUES (?, ?)", [key.unvaried().as_str(), &names])?;
    }

    let packed = encoding::write_contents(&commit.contents)?;
    store.prepare_cached("INSERT OR REPLACE INTO contents VALUES (?, ?)")?.execute(params![feed, packed])?;
    for (kind, name) in [Named::Tag(commit.head.tag), Named::Date(commit.head.date)].map(kind_and_name) {
        store
            .prepare_cached("INSERT OR IGNORE INTO version_name VALUES (?, ?, ?, ?)")?
            .execute([feed, kind, name, seq])?;
    }
    move_items(store, feed, commit)?;
    documents::add(store, feed, commit, lineage)?;
    update(store, feed, notes)
}

fn move_items(store: &Store<'_>, feed: i64, commit: &Commit) -> Result<(), Fault> {
    let seq = commit.head.seq.cast_signed();
    let mut remove = store.prepare_cached("DELETE FROM scrolled_off WHERE feed = ? AND item = ?")?;
    for &id in &commit.arrived {
        remove.execute(params![feed, item_key(id)])?;
    }
    let mut add = store
        .prepare_cached("INSERT OR REPLACE INTO scrolled_off VALUES (NULL, ?1, ?2, ?3, ?3, NULL, ?4, ?5, ?6, ?7)")?;
    for group in commit.scrolled_off.iter().rev() {
        let size: i64 = group.items.iter().map(|item| item.bytes.len() as i64).sum();
        let packed = encoding::write_items(&group.items)?;
        add.execute(params![feed, item_key(group.id), group.changed.cast_signed(), seq, commit.at.0, size, packed])?;
    }
    if let Some(from) = commit.resend_from {
        let resend = "UPDATE scrolled_off SET owed_until = ?1, resent_from = min(?3, ifnull(resent_from, ?3))
                      WHERE feed = ?2 AND left_seq >= ?3 AND packed IS NOT NULL";
        store.execute(resend, [seq, feed, from.cast_signed()])?;
    }
    Ok(())
}

pub fn update(store: &Store<'_>, feed: i64, update: &Update) -> Result<(), Fault> {
    let notes = encoding::write_notes(&update.notes)?;
    let next_fetch = update.next_fetch.map(|time| time.0);
    store
        .prepare_cached("UPDATE feed SET notes = ?, next_fetch = ? WHERE id = ?")?
        .execute(params![notes, next_fetch, feed])?;
    store
        .prepare_cached("UPDATE scrolled_off SET packed = NULL WHERE feed = ? AND left_at < ? AND packed IS NOT NULL")?
        .execute([feed, update.expire_before.0])?;
    documents::expire(store, feed, update.expire_before)
}

pub fn any_due(store: &Store<'_>, now: Time) -> Result<bool, Fault> {
    Ok(store.prepare_cached("SELECT 1 FROM feed WHERE next_fetch <= ?")?.exists([now.0])?)
}

pub fn take_due(store: &Store<'_>, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, Fault> {
    let mut query = store.prepare_cached(
        "UPDATE feed SET next_fetch = ?2
         WHERE id IN (SELECT id FROM feed WHERE next_fetch <= ?1 ORDER BY next_fetch LIMIT ?3) RETURNING key",
    )?;
    let keys =
        query.query_map([now.0, again.0, limit as i64], |row| Ok(Key::from_stored(&row.get::<_, String>(0)?)))?;
    Ok(keys.collect::<Result<_, _>>()?)
}
