//! Moving histories between stores, and backing one up.

use std::path::Path;
use std::time::Duration;

use super::{Export, Sqlite, Store, StoreError, Valkey};
use crate::config::Storage;
use crate::core::policy::key::{Key, SiteId};

/// No reader waits for a copy, and a whole history may be large.
const CALL_LIMIT: Duration = Duration::from_secs(60);
const FEEDS_AT_A_TIME: usize = 200;

/// Why a copy or a backup failed.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("there is no store at {0}")]
    NoSource(String),
    #[error("{0} exists already; choose another name, or remove it")]
    Exists(String),
    #[error("cannot write {file}: {cause}")]
    File { file: String, cause: std::io::Error },
}

/// How many feeds a copy has dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The source had this many at the start.
    pub expected: u64,
    pub copied: u64,
    /// The target has this very version.
    pub same: u64,
    /// The target has a later one, which stays.
    pub later: u64,
}

/// Unlike `store::open`, this fails if the store is down.
async fn connect(storage: &Storage) -> Result<Box<dyn Store>, StoreError> {
    if storage.servers.is_empty() {
        return Ok(Box::new(Sqlite::at(&storage.path)));
    }
    let store = Valkey::at(&storage.servers, storage.ca.as_deref(), CALL_LIMIT)?;
    store.connect().await?;
    Ok(Box::new(store))
}

/// Opening a file that isn't there would make an empty store of it.
fn require_exists(source: &Storage) -> Result<(), CopyError> {
    let is_there = !source.servers.is_empty() || source.path.metadata().is_ok_and(|file| file.len() > 0);
    if is_there { Ok(()) } else { Err(CopyError::NoSource(source.to_string())) }
}

/// Each feed is copied as of one moment, so the source may be in use. Another run takes up what this one left.
pub async fn copy(from: &Storage, to: &Storage, progress: impl FnMut(Progress)) -> Result<Progress, CopyError> {
    require_exists(from)?;
    let source = connect(from).await?;
    // The source is read first, so that no target is made if it cannot be used.
    let expected = source.usage(SiteId(0)).await?.feeds;
    let target = connect(to).await?;
    let counts = copy_all(&*source, &*target, Progress { expected, ..Progress::default() }, progress).await;
    source.close().await;
    target.close().await;
    Ok(counts?)
}

async fn copy_all(
    source: &dyn Store,
    target: &dyn Store,
    mut counts: Progress,
    mut progress: impl FnMut(Progress),
) -> Result<Progress, StoreError> {
    let latest = target.notices(0).await?.last().map_or(0, |notice| notice.stamp);
    let mut from = None;
    loop {
        let batch = source.keys(None, from, FEEDS_AT_A_TIME).await?;
        for key in &batch.keys {
            if let Some(export) = source.export(key).await? {
                copy_feed(target, key, export, &mut counts).await?;
                progress(counts);
            }
        }
        from = batch.next;
        if from.is_none() {
            break;
        }
    }
    for notice in source.notices(latest).await? {
        target.announce(notice).await?;
    }
    Ok(counts)
}

async fn copy_feed(target: &dyn Store, key: &Key, export: Export, counts: &mut Progress) -> Result<(), StoreError> {
    let (ours, theirs) =
        (export.record.head.version_id(), target.export(key).await?.map(|theirs| theirs.record.head.version_id()));
    match theirs {
        Some(theirs) if theirs == ours => counts.same += 1,
        Some(theirs) if (theirs.date, theirs.seq) > (ours.date, ours.seq) => counts.later += 1,
        _ => match target.import(key, theirs, export).await {
            Ok(()) => counts.copied += 1,
            // A proxy has just written to it.
            Err(StoreError::VersionConflict) => counts.later += 1,
            Err(error) => return Err(error),
        },
    }
    Ok(())
}

/// The file appears whole or not at all, and never in place of another.
pub async fn backup(storage: &Storage, file: &Path, progress: impl FnMut(Progress)) -> Result<(), CopyError> {
    require_exists(storage)?;
    // SQLite would apply a log that some earlier file of this name left behind.
    for taken in [file.to_owned(), [file.as_os_str(), "-wal".as_ref()].join("".as_ref()).into()] {
        if taken.symlink_metadata().is_ok() {
            return Err(CopyError::Exists(taken.display().to_string()));
        }
    }
    let failed = |cause| CopyError::File { file: file.display().to_string(), cause };
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let scratch = tempfile::Builder::new().prefix(".deltafeed-backup").tempdir_in(folder).map_err(failed)?;
    let draft = tempfile::NamedTempFile::new_in(&scratch).map_err(failed)?;
    if storage.servers.is_empty() {
        Sqlite::at(&storage.path).snapshot(draft.path()).await?;
    } else {
        copy(storage, &Storage { path: draft.path().to_owned(), ..Storage::default() }, progress).await?;
    }
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist_noclobber(file).map_err(|error| failed(error.error))?;
    std::fs::File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)
}
