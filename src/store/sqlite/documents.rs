//! The SQL for earlier documents, each kept as a patch against the one after it.

use rusqlite::{Transaction, params};

use super::Fault;
use crate::core::history::Commit;
use crate::core::time::Time;
use crate::store::{DiffBase, PatchChain};

pub fn add(store: &Transaction<'_>, feed: i64, commit: &Commit, patch_chain: &PatchChain) -> Result<(), Fault> {
    let seq = commit.head.seq.cast_signed();
    let mut forget_up_to = store.prepare_cached("DELETE FROM document WHERE feed = ? AND seq <= ?")?;
    match patch_chain.patch.as_ref().filter(|_| !commit.starts_over) {
        Some(patch) => store
            .prepare_cached("UPDATE document SET patch = ?, replaced_at = ? WHERE feed = ? AND seq = ?")?
            .execute(params![patch, commit.at.0, feed, seq - 1])?,
        None => forget_up_to.execute([feed, seq])?,
    };
    if patch_chain.most_patches == 0 {
        return Ok(());
    }
    store.prepare_cached("INSERT INTO document VALUES (?, ?, ?, ?, NULL, NULL)")?.execute(params![
        feed,
        seq,
        commit.head.tag.0.cast_signed(),
        patch_chain.sha256.0
    ])?;

    let newest_unwanted: Option<i64> = store
        .prepare_cached(
            "SELECT max(seq) FROM (
                 SELECT seq, sum(length(patch)) OVER (ORDER BY seq DESC) AS bytes FROM document WHERE feed = ?1
             ) WHERE seq < ?2 - ?3 OR (bytes > ?4 AND seq < ?2 - 1)",
        )?
        .query_row([feed, seq, patch_chain.most_patches as i64, patch_chain.most_bytes as i64], |row| row.get(0))?;
    forget_up_to.execute(params![feed, newest_unwanted])?;
    Ok(())
}

pub fn expire(store: &Transaction<'_>, feed: i64, before: Time) -> Result<(), Fault> {
    // By number, not by time: with a clock set back, the run must still stay unbroken.
    store
        .prepare_cached(
            "DELETE FROM document
             WHERE feed = ?1 AND seq <= (SELECT max(seq) FROM document WHERE feed = ?1 AND replaced_at < ?2)",
        )?
        .execute([feed, before.0])?;
    Ok(())
}

pub fn patches_back_to(store: &Transaction<'_>, feed: i64, held: DiffBase) -> Result<Option<Vec<Vec<u8>>>, Fault> {
    let (tag, sha256) = match held {
        DiffBase::Tag(tag) => (Some(tag.0.cast_signed()), None),
        DiffBase::Dictionary(hash) => (None, Some(hash.0)),
    };
    let base: Option<i64> = store
        .prepare_cached("SELECT max(seq) FROM document WHERE feed = ? AND (tag = ? OR sha256 = ?)")?
        .query_row(params![feed, tag, sha256], |row| row.get(0))?;
    base.map(|base| patches_from(store, feed, base)).transpose()
}

/// Those back to the version `base`, the newest first.
pub fn patches_from(store: &Transaction<'_>, feed: i64, base: i64) -> Result<Vec<Vec<u8>>, Fault> {
    let mut query = store.prepare_cached(
        "SELECT patch FROM document WHERE feed = ? AND seq >= ? AND patch IS NOT NULL ORDER BY seq DESC",
    )?;
    Ok(query.query_map([feed, base], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
