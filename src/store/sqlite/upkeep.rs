//! The SQL that concerns the store as a whole, and for erasing.

use rusqlite::{OptionalExtension, Transaction, params};

use super::{Fault, departed, queries};
use crate::core::feed::ItemId;
use crate::core::policy::key::{Key, SiteId};
use crate::store::{KeyPage, Notice, NoticeKind, StoreUsage};

pub fn announce(store: &Transaction<'_>, Notice { stamp, event }: Notice) -> Result<(), Fault> {
    let (kind, subject) = event.numbers();
    store
        .prepare_cached("INSERT OR REPLACE INTO notice SELECT max(?, ifnull(max(stamp), 0) + 1), ?, ? FROM notice")?
        .execute(params![stamp, kind, subject.cast_signed()])?;
    store.prepare_cached("DELETE FROM notice WHERE stamp < ?")?.execute([stamp.saturating_sub(Notice::KEPT_FOR)])?;
    Ok(())
}

pub fn notices(store: &Transaction<'_>, after: i64) -> Result<Vec<Notice>, Fault> {
    let mut query = store.prepare_cached("SELECT stamp, kind, subject FROM notice WHERE stamp > ? ORDER BY stamp")?;
    let notices = query.query_map([after], |row| {
        let (stamp, kind, subject): (i64, u8, i64) = row.try_into()?;
        Ok(NoticeKind::from_numbers(kind, subject.cast_unsigned()).map(|event| Notice { stamp, event }))
    })?;
    Ok(notices.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

pub fn usage(store: &Transaction<'_>, site: SiteId) -> Result<StoreUsage, Fault> {
    let mut query = store.prepare_cached("SELECT feeds FROM census WHERE site = ?")?;
    let mut count =
        |site: i64| query.query_row([site], |row| row.get(0)).optional().map(|n| n.map_or(0, i64::cast_unsigned));
    let pragma = |name| store.pragma_query_value(None, name, |row| row.get(0).map(i64::cast_unsigned));
    let bytes = pragma("page_count")?.saturating_sub(pragma("freelist_count")?) * pragma("page_size")?;
    Ok(StoreUsage { feeds: count(0)?, of_site: count(site.0.cast_signed())?, bytes })
}

pub fn keys(store: &Transaction<'_>, site: Option<SiteId>, from: Option<&str>, limit: usize) -> Result<KeyPage, Fault> {
    let after: i64 = from.and_then(|id| id.parse().ok()).unwrap_or(0);
    let of_site = if site.is_some() { "site = ?1" } else { "?1 IS NULL" };
    let mut query =
        store.prepare_cached(&format!("SELECT id, key FROM feed WHERE {of_site} AND id > ?2 ORDER BY id LIMIT ?3"))?;
    let values = params![site.map(|site| site.0.cast_signed()), after, limit as i64];
    let rows: Vec<(i64, String)> = query.query_map(values, |row| row.try_into())?.collect::<Result<_, _>>()?;
    Ok(KeyPage {
        next: rows.last().filter(|_| rows.len() == limit).map(|(id, _)| id.to_string()),
        keys: rows.iter().map(|(_, key)| Key::from_stored(key)).collect(),
    })
}

pub fn erase_item(store: &Transaction<'_>, feed: i64, id: ItemId) -> Result<bool, Fault> {
    let sql = "UPDATE departed SET withdrawn = 1, size = 0, packed = NULL WHERE feed = ? AND item = ?";
    let is_known = store.execute(sql, params![feed, departed::item_key(id)])? > 0;
    if is_known {
        store.execute("DELETE FROM document WHERE feed = ? AND patch IS NOT NULL", [feed])?;
    }
    Ok(is_known)
}

pub fn remove(store: &Transaction<'_>, key: &Key) -> Result<bool, Fault> {
    store.prepare_cached("DELETE FROM varies WHERE key = ?")?.execute([key.unvaried().as_str()])?;
    let Some((feed, _)) = queries::current(store, key)? else { return Ok(false) };
    for table in ["contents", "version_name", "revision", "departed", "document"] {
        store.prepare_cached(&format!("DELETE FROM {table} WHERE feed = ?"))?.execute([feed])?;
    }
    store.prepare_cached("DELETE FROM feed WHERE id = ?")?.execute([feed])?;
    Ok(true)
}

/// Freed pages are overwritten already, but the write-ahead log still has their earlier states.
pub fn scrub(connection: &rusqlite::Connection) -> Result<(), Fault> {
    let mut vacuum = connection.prepare("PRAGMA incremental_vacuum")?;
    vacuum.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
    if !crate::store::database::truncate_log(connection)? {
        return Err(Fault::Unavailable("another process is reading it, so its log could not be emptied".to_owned()));
    }
    Ok(())
}
