//! The SQL. Each function runs inside one transaction.

use std::io;

use rusqlite::{OptionalExtension, Row, Transaction, params};

use super::{Fault, departed, documents, revisions};
use crate::core::history::{Commit, LogHead, Seq, Validator, VersionId};
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::store::{FeedRecord, FetchState, PatchChain, StateUpdate, Stored, encoding};

type Store<'a> = Transaction<'a>;

fn kind_and_name(named: Validator) -> (i64, i64) {
    match named {
        Validator::Tag(tag) => (0, tag.0.cast_signed()),
        Validator::Date(date) => (1, date.0),
    }
}

/// The feed's row id and current version.
pub fn current(store: &Store<'_>, key: &Key) -> Result<Option<(i64, VersionId)>, Fault> {
    let mut query = store.prepare_cached("SELECT id, seq, date FROM feed WHERE key = ?")?;
    let at = |row: &Row<'_>| {
        Ok((row.get(0)?, VersionId { seq: row.get::<_, i64>(1)?.cast_unsigned(), date: Time(row.get(2)?) }))
    };
    Ok(query.query_row([key.as_str()], at).optional()?)
}

pub fn load(store: &Store<'_>, key: &Key) -> Result<Stored, Fault> {
    let mut query = store.prepare_cached("SELECT names FROM varies WHERE key = ?")?;
    if let Some(names) = query.query_row([key.as_str()], |row| row.get::<_, String>(0)).optional()? {
        return Ok(Stored::Varies(encoding::read_varies(&names)));
    }
    Ok(record(store, key)?.map_or(Stored::Nothing, |record| Stored::Feed(Box::new(record))))
}

pub fn record(store: &Store<'_>, key: &Key) -> Result<Option<FeedRecord>, Fault> {
    let mut query = store.prepare_cached("SELECT head, notes FROM feed WHERE key = ?")?;
    let row: Option<(String, String)> = query.query_row([key.as_str()], |row| row.try_into()).optional()?;
    Ok(row.map(|(head, notes)| encoding::read_record(&head, &notes)).transpose()?)
}

pub fn contents(store: &Store<'_>, feed: i64) -> Result<Vec<u8>, Fault> {
    Ok(store.prepare_cached("SELECT packed FROM contents WHERE feed = ?")?.query_row([feed], |row| row.get(0))?)
}

pub fn find(store: &Store<'_>, feed: i64, named: Validator) -> Result<Option<Seq>, Fault> {
    let (kind, name) = kind_and_name(named);
    let mut query = store.prepare_cached("SELECT seq FROM version_name WHERE feed = ? AND kind = ? AND name = ?")?;
    Ok(query.query_row([feed, kind, name], |row| row.get(0)).optional()?.map(i64::cast_unsigned))
}

pub fn names(store: &Store<'_>, feed: i64) -> Result<Vec<(Validator, Seq)>, Fault> {
    let mut query = store.prepare_cached("SELECT kind, name, seq FROM version_name WHERE feed = ?")?;
    let names = query.query_map([feed], |row| {
        let (is_date, name, seq): (bool, i64, i64) = row.try_into()?;
        Ok((
            if is_date { Validator::Date(Time(name)) } else { Validator::Tag(Tag(name.cast_unsigned())) },
            seq.cast_unsigned(),
        ))
    })?;
    Ok(names.collect::<Result<_, _>>()?)
}

pub fn first_since(store: &Store<'_>, feed: i64, date: Time) -> Result<Option<Seq>, Fault> {
    let mut query =
        store.prepare_cached("SELECT seq FROM version_name WHERE feed = ? AND kind = 1 AND name >= ? ORDER BY name")?;
    Ok(query.query_row([feed, date.0], |row| row.get(0)).optional()?.map(i64::cast_unsigned))
}

pub fn date_of(store: &Store<'_>, feed: i64, version: Seq) -> Result<Option<Time>, Fault> {
    let mut query = store.prepare_cached("SELECT name FROM version_name WHERE feed = ? AND kind = 1 AND seq = ?")?;
    Ok(query.query_row([feed, version.cast_signed()], |row| row.get(0)).optional()?.map(Time))
}

pub fn append(
    store: &Store<'_>,
    key: &Key,
    commit: &Commit,
    patch_chain: &PatchChain,
    notes: &StateUpdate,
) -> Result<(), Fault> {
    if current(store, key)?.map(|(_, at)| at) != commit.follows {
        return Err(Fault::Moved);
    }
    let seq = commit.head.seq.cast_signed();
    let feed = put_head(store, key, &commit.head)?;
    let forget_up_to = if commit.starts_over { seq } else { seq.saturating_sub(patch_chain.most_versions as i64) };
    if forget_up_to > 0 {
        store.prepare_cached("DELETE FROM version_name WHERE feed = ? AND seq <= ?")?.execute([feed, forget_up_to])?;
    }
    if commit.follows.is_none() && !key.varies_by().is_empty() {
        put_varies(store, key)?;
    }

    let packed = encoding::write_contents(&commit.contents)?;
    store.prepare_cached("INSERT OR REPLACE INTO contents VALUES (?, ?)")?.execute(params![feed, packed])?;
    for named in [Validator::Tag(commit.head.tag), Validator::Date(commit.head.date)] {
        put_name(store, feed, named, commit.head.seq)?;
    }
    departed::commit(store, feed, commit)?;
    documents::add(store, feed, commit, patch_chain)?;
    revisions::add(store, feed, commit)?;
    update(store, feed, notes)
}

/// Gives the feed's row id.
pub fn put_head(store: &Store<'_>, key: &Key, head: &LogHead) -> Result<i64, Fault> {
    let json = serde_json::to_string(head).map_err(io::Error::from)?;
    let mut put = store.prepare_cached(
        "INSERT INTO feed (key, seq, head, date, site, notes) VALUES (?1, ?2, ?3, ?4, ?5, '')
         ON CONFLICT (key) DO UPDATE SET seq = ?2, head = ?3, date = ?4 RETURNING id",
    )?;
    let values = params![key.as_str(), head.seq.cast_signed(), json, head.date.0, key.site().0.cast_signed()];
    Ok(put.query_row(values, |row| row.get(0))?)
}

pub fn put_varies(store: &Store<'_>, key: &Key) -> Result<(), Fault> {
    let names = encoding::write_varies(key);
    store.execute("INSERT OR REPLACE INTO varies VALUES (?, ?)", [key.unvaried().as_str(), &names])?;
    Ok(())
}

pub fn put_name(store: &Store<'_>, feed: i64, named: Validator, seq: Seq) -> Result<(), Fault> {
    let (kind, name) = kind_and_name(named);
    let mut put = store.prepare_cached("INSERT OR IGNORE INTO version_name VALUES (?, ?, ?, ?)")?;
    put.execute([feed, kind, name, seq.cast_signed()])?;
    Ok(())
}

pub fn put_notes(store: &Store<'_>, feed: i64, notes: &FetchState, next_fetch: Option<Time>) -> Result<(), Fault> {
    let mut put = store.prepare_cached("UPDATE feed SET notes = ?, next_fetch = ? WHERE id = ?")?;
    put.execute(params![encoding::write_notes(notes)?, next_fetch.map(|time| time.0), feed])?;
    Ok(())
}

pub fn update(store: &Store<'_>, feed: i64, update: &StateUpdate) -> Result<(), Fault> {
    put_notes(store, feed, &update.notes, update.next_fetch)?;
    expire(store, feed, update.expire_before)
}

pub fn expire(store: &Store<'_>, feed: i64, before: Time) -> Result<(), Fault> {
    departed::expire(store, feed, before)?;
    documents::expire(store, feed, before)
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
