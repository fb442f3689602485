//! The SQL for items that have left their feed.

use rusqlite::{Row, ToSql, Transaction, params};

use super::Fault;
use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::{Commit, Departed, Former, Removal, Seq, Trail};
use crate::core::time::Time;
use crate::store::{DepartedFilter, DepartedItems, DepartedQuery, encoding};

const TRAIL: &str = "item, changed, changed_on, updates, rank, page, withdrawn";
/// ?1 is the feed, ?2 the start of retention, ?3 and ?4 the two fates.
const KEPT: &str = "feed = ?1 AND left_at >= ?2 AND iif(withdrawn, ?4, ?3) AND packed IS NOT NULL";
/// ?5 is the base.
const OWED: &str = "owed_until > ?5 AND (changed > ?5 OR resent_from <= ?5)";
const OWED_FOR: &str = "iif(changed > ?5, changed, owed_until)";

/// Big-endian, so that the blobs sort as the ids do.
pub fn item_key(id: ItemId) -> [u8; 16] {
    id.0.0.to_be_bytes()
}

fn former(row: &Row<'_>) -> rusqlite::Result<Former> {
    let changed = row.get::<_, i64>(1)?.cast_unsigned();
    let trail =
        Trail { changed, changed_on: Time(row.get(2)?), updates: row.get(3)?, rank: row.get(4)?, page: row.get(5)? };
    Ok(Former { id: ItemId(Digest(u128::from_be_bytes(row.get(0)?))), trail, withdrawn: row.get(6)? })
}

pub fn among(store: &Transaction<'_>, feed: i64, ids: Vec<ItemId>) -> Result<Vec<Former>, Fault> {
    let mut query = store.prepare_cached(&format!("SELECT {TRAIL} FROM departed WHERE feed = ? AND item = ?"))?;
    let mut found = Vec::new();
    for id in ids {
        found.extend(query.query_map(params![feed, item_key(id)], former)?.next().transpose()?);
    }
    Ok(found)
}

pub fn owed_versions(
    store: &Transaction<'_>,
    feed: i64,
    wanted: DepartedFilter,
    base: Seq,
    limit: usize,
) -> Result<Vec<Seq>, Fault> {
    let sql =
        format!("SELECT {OWED_FOR} FROM departed INDEXED BY departed_owed WHERE {KEPT} AND {OWED} ORDER BY 1 LIMIT ?6");
    let values =
        params![feed, wanted.left_since.0, wanted.scrolled_off, wanted.withdrawn, base.cast_signed(), limit as i64];
    let mut query = store.prepare_cached(&sql)?;
    Ok(query.query_map(values, |row| row.get(0).map(i64::cast_unsigned))?.collect::<Result<_, _>>()?)
}

pub fn select(
    store: &Transaction<'_>,
    feed: i64,
    wanted: DepartedFilter,
    select: DepartedQuery,
) -> Result<DepartedItems, Fault> {
    let number = |number: u64| -> Box<dyn ToSql> { Box::new(number.cast_signed()) };
    let key = |id: u128| -> Box<dyn ToSql> { Box::new(id.to_be_bytes()) };
    let (index, condition, own) = match select {
        DepartedQuery::Owed { base, up_to, .. } => (
            "INDEXED BY departed_owed",
            format!("{OWED} AND {OWED_FOR} <= ?6 ORDER BY withdrawn DESC, id DESC"),
            vec![number(base), number(up_to)],
        ),
        DepartedQuery::After { place, limit } => (
            "INDEXED BY departed_owed",
            "(owed_until, rank, item) > (?5, ?6, ?7) ORDER BY owed_until, rank, item LIMIT ?8".to_owned(),
            vec![number(place.seq), number(place.rank.into()), key(place.id.0.0), number(limit as u64)],
        ),
        DepartedQuery::Latest { limit } => (
            "INDEXED BY departed_withdrawn",
            "withdrawn ORDER BY owed_until DESC LIMIT ?5".to_owned(),
            vec![number(limit as u64)],
        ),
        DepartedQuery::Page(page) => {
            ("INDEXED BY departed_page", "page = ?5".to_owned(), vec![number(page.cast_unsigned())])
        }
        DepartedQuery::OneBeforePage(page) => {
            ("INDEXED BY departed_page", "page < ?5 LIMIT 1".to_owned(), vec![number(page.cast_unsigned())])
        }
        DepartedQuery::Item(short) => {
            let first = u128::from(short) << 64;
            (
                "INDEXED BY departed_item",
                "item BETWEEN ?5 AND ?6".to_owned(),
                vec![key(first), key(first | u128::from(u64::MAX))],
            )
        }
    };
    let max_bytes = if let DepartedQuery::Owed { max_bytes, .. } = select { max_bytes as u64 } else { u64::MAX };
    let sql =
        format!("SELECT {TRAIL}, id, owed_until, left_at, size FROM departed {index} WHERE {KEPT} AND {condition}");
    let shared: [&dyn ToSql; 4] = [&feed, &wanted.left_since.0, &wanted.scrolled_off, &wanted.withdrawn];
    let mut list = store.prepare_cached(&sql)?;
    let mut read = store.prepare_cached("SELECT packed FROM departed WHERE id = ?")?;
    let mut rows = list.query(rusqlite::params_from_iter(shared.into_iter().chain(own.iter().map(Box::as_ref))))?;

    let (mut selection, mut bytes) = (DepartedItems::default(), 0_u64);
    while let Some(row) = rows.next()? {
        bytes = bytes.saturating_add(row.get::<_, i64>(10)?.cast_unsigned());
        if bytes > max_bytes {
            selection.left_out += 1;
            continue;
        }
        let Former { id, trail, withdrawn } = former(row)?;
        let packed: Vec<u8> = read.query_row([row.get::<_, i64>(7)?], |row| row.get(0))?;
        let left_at = Time(row.get(9)?);
        selection.earliest = Some(selection.earliest.map_or(left_at, |earliest| earliest.min(left_at)));
        let owed_until = row.get::<_, i64>(8)?.cast_unsigned();
        selection.departed.push(Departed { id, trail, owed_until, removal: encoding::read_fate(&packed, withdrawn)? });
    }
    Ok(selection)
}

/// `departed` is newest first. With `replacing` off, what the log knows of an item stands.
pub fn add(
    store: &Transaction<'_>,
    feed: i64,
    departed: &[Departed],
    (seq, at): (Seq, Time),
    replacing: bool,
) -> Result<(), Fault> {
    let conflict = if replacing { "REPLACE" } else { "IGNORE" };
    let mut add = store.prepare_cached(&format!(
        "INSERT OR {conflict} INTO departed (feed, {TRAIL}, owed_until, left_seq, left_at, size, packed)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    ))?;
    for Departed { id, trail, owed_until, removal } in departed.iter().rev() {
        let (withdrawn, size) = match removal {
            Removal::ScrolledOff(items) => (false, items.iter().map(|item| item.bytes.len() as i64).sum()),
            Removal::Withdrawn(_) => (true, 0),
        };
        let Trail { changed, changed_on, updates, rank, page } = *trail;
        let [changed, owed_until, seq] = [changed, *owed_until, seq].map(u64::cast_signed);
        let packed = encoding::write_fate(removal)?;
        add.execute(params![
            feed,
            item_key(*id),
            changed,
            changed_on.0,
            updates,
            rank,
            page,
            withdrawn,
            owed_until,
            seq,
            at.0,
            size,
            packed
        ])?;
    }
    Ok(())
}

pub fn commit(store: &Transaction<'_>, feed: i64, commit: &Commit) -> Result<(), Fault> {
    if commit.starts_over {
        store.execute("DELETE FROM departed WHERE feed = ?", [feed])?;
    }
    let mut remove = store.prepare_cached("DELETE FROM departed WHERE feed = ? AND item = ?")?;
    for &id in &commit.returned {
        remove.execute(params![feed, item_key(id)])?;
    }
    add(store, feed, &commit.departed, (commit.head.seq, commit.at), true)?;
    if let Some(from) = commit.resend_from {
        let resend = "UPDATE departed SET owed_until = ?1, resent_from = min(?3, ifnull(resent_from, ?3))
                      WHERE feed = ?2 AND left_seq >= ?3 AND packed IS NOT NULL";
        store.execute(resend, [commit.head.seq.cast_signed(), feed, from.cast_signed()])?;
    }
    Ok(())
}

pub fn expire(store: &Transaction<'_>, feed: i64, before: Time) -> Result<(), Fault> {
    let sql = "UPDATE departed INDEXED BY departed_left SET packed = NULL WHERE feed = ? AND left_at < ? AND packed IS NOT NULL";
    store.prepare_cached(sql)?.execute([feed, before.0])?;
    Ok(())
}
