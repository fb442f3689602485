//! The calls that concern no single feed.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension};

use super::{Access, Sqlite};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::store::backend::Fault;
use crate::store::{Catalog, KeyPage, Lease, Leases, Notice, NoticeKind, Notices, StoreError, StoreUsage};

#[async_trait]
impl Catalog for Sqlite {
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError> {
        // Mostly nothing is due, and then there is no need for the write lock.
        let any_due = "SELECT 1 FROM feed WHERE next_fetch <= ?";
        if !self.call(Access::Read, move |sql| Ok(sql.prepare_cached(any_due)?.exists([now.0])?)).await? {
            return Ok(Vec::new());
        }
        let take = move |sql: &Connection| {
            let mut query = sql.prepare_cached(
                "UPDATE feed SET next_fetch = ?2
                 WHERE id IN (SELECT id FROM feed WHERE next_fetch <= ?1 ORDER BY next_fetch LIMIT ?3) RETURNING key",
            )?;
            let keys = query.query_map([now.0, again.0, limit as i64], |row| row.get::<_, String>(0))?;
            keys.map(|key| Ok(Key::from_stored(&key?))).collect()
        };
        self.call(Access::Write, take).await
    }

    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError> {
        self.call(Access::Read, move |sql| usage(sql, site)).await
    }

    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError> {
        self.call(Access::Read, move |sql| keys(sql, site, from.as_deref(), limit)).await
    }
}

fn usage(sql: &Connection, site: SiteId) -> Result<StoreUsage, Fault> {
    let mut query = sql.prepare_cached("SELECT feeds FROM census WHERE site = ?")?;
    let mut count =
        |site: i64| query.query_row([site], |row| row.get(0)).optional().map(|n| n.map_or(0, i64::cast_unsigned));
    let pragma = |name| sql.pragma_query_value(None, name, |row| row.get(0).map(i64::cast_unsigned));
    let bytes = pragma("page_count")?.saturating_sub(pragma("freelist_count")?) * pragma("page_size")?;
    Ok(StoreUsage { feeds: count(0)?, of_site: count(site.0.cast_signed())?, bytes, memory: None })
}

fn keys(sql: &Connection, site: Option<SiteId>, from: Option<&str>, limit: usize) -> Result<KeyPage, Fault> {
    let after: i64 = from.and_then(|id| id.parse().ok()).unwrap_or(0);
    let of_site = if site.is_some() { "site = ?1" } else { "?1 IS NULL" };
    let mut query =
        sql.prepare_cached(&format!("SELECT id, key FROM feed WHERE {of_site} AND id > ?2 ORDER BY id LIMIT ?3"))?;
    let values = (site.map(|site| site.0.cast_signed()), after, limit as i64);
    let rows: Vec<(i64, String)> = query.query_map(values, |row| row.try_into())?.collect::<Result<_, _>>()?;
    Ok(KeyPage {
        next: rows.last().filter(|_| rows.len() == limit).map(|(id, _)| id.to_string()),
        keys: rows.iter().map(|(_, key)| Key::from_stored(key)).collect(),
    })
}

/// A file serves one proxy, which therefore has every lease.
#[async_trait]
impl Leases for Sqlite {
    async fn acquire(&self, _: Lease<'_>, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn acquire_or_queue(&self, _: Lease<'_>, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn release(&self, _: Lease<'_>) {}
}

#[async_trait]
impl Notices for Sqlite {
    async fn announce(&self, notice: Notice) -> Result<(), StoreError> {
        let (kind, subject) = notice.event.numbers();
        let write = move |sql: &Connection| {
            sql.prepare_cached(
                "INSERT OR REPLACE INTO notice SELECT max(?, ifnull(max(stamp), 0) + 1), ?, ? FROM notice",
            )?
            .execute((notice.stamp, kind, subject.cast_signed()))?;
            sql.prepare_cached("DELETE FROM notice WHERE stamp < ?")?.execute([notice.oldest_kept()])?;
            Ok(())
        };
        self.call(Access::Write, write).await
    }

    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError> {
        let read = move |sql: &Connection| {
            let mut query =
                sql.prepare_cached("SELECT stamp, kind, subject FROM notice WHERE stamp > ? ORDER BY stamp")?;
            let notices = query.query_map([after], |row| {
                let (stamp, kind, subject): (i64, u8, i64) = row.try_into()?;
                Ok(NoticeKind::from_numbers(kind, subject.cast_unsigned()).map(|event| Notice { stamp, event }))
            })?;
            Ok(notices.filter_map(Result::transpose).collect::<Result<_, _>>()?)
        };
        self.call(Access::Read, read).await
    }
}
