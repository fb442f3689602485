//! A list and the state beside it, which change together or not at all.
//!
//! Both are staged, the list first. The list's rename is the commit: staged state without a staged list belongs to
//! a change that took place.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use super::Error;
use crate::runtime::file;
use crate::tools::client::SIZE_LIMIT;

const MAX_LINKS: usize = 40;

pub struct Files {
    list: PathBuf,
    pub state: PathBuf,
    staged_list: PathBuf,
    staged_state: PathBuf,
    /// The folder is locked so that syncs take turns. A lock on the list would be lost when the list is replaced.
    folder: File,
}

/// Resolves symbolic links. Unlike `canonicalize`, it allows a last target that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Files {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let list = follow_links(path)?;
            let is_file = unless_absent(fs::metadata(&list))?.is_none_or(|found| found.is_file());
            let parts = list.parent().zip(list.file_name()).filter(|_| is_file);
            let (parent, name) = parts.ok_or_else(|| io::Error::other("it is not a plain file"))?;
            let [state, staged_list, staged_state] = [".deltafeed", ".deltafeed-list", ".deltafeed-next"]
                .map(|suffix| parent.join(OsString::from_iter([".".as_ref(), name, suffix.as_ref()])));
            let folder = File::open(parent)?;
            folder.lock()?;
            let files = Self { list, state, staged_list, staged_state, folder };
            files.recover().map(|()| files)
        };
        open().map_err(Error::disk(path))
    }

    /// Undoes or finishes a change that was cut off.
    fn recover(&self) -> io::Result<()> {
        if self.staged_list.try_exists()? {
            unless_absent(fs::remove_file(&self.staged_state))?;
            self.folder.sync_all()?;
            fs::remove_file(&self.staged_list)
        } else {
            unless_absent(fs::rename(&self.staged_state, &self.state)).map(drop)
        }
    }

    pub fn read(&self) -> Result<Option<Vec<u8>>, Error> {
        unless_absent(file::read(&self.list, SIZE_LIMIT)).map_err(Error::disk(&self.list))
    }

    pub fn read_state(&self) -> Result<Option<Vec<u8>>, Error> {
        unless_absent(fs::read(&self.state)).map_err(Error::disk(&self.state))
    }

    /// Fails unless the list still is `before`.
    pub fn commit(&self, before: Option<&[u8]>, list: &[u8], state: &[u8]) -> Result<(), Error> {
        let committed = self.stage(list, state).map_err(Error::disk(&self.list)).and_then(|()| {
            let done = match self.read()? {
                now if now.as_deref() != before => return Err(Error::Raced(self.list.display().to_string())),
                _ if before == Some(list) => fs::remove_file(&self.staged_list),
                _ => fs::rename(&self.staged_list, &self.list),
            };
            done.and_then(|()| self.folder.sync_all()).map_err(Error::disk(&self.list))
        });
        committed.and(self.recover().map_err(Error::disk(&self.state)))
    }

    fn stage(&self, list: &[u8], state: &[u8]) -> io::Result<()> {
        let like = unless_absent(fs::metadata(&self.list))?;
        // The state is private, since a list's URL may hold a token.
        let steps = [(&self.staged_list, list, like.as_ref(), 0o666), (&self.staged_state, state, None, 0o600)];
        for (path, bytes, like, mode) in steps {
            let mode = if like.is_some() { 0o600 } else { mode };
            let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
            if let Some(like) = like {
                // Only root may give a file away; for others it becomes their own.
                let _ = fchown(&file, Some(like.uid()), Some(like.gid()));
                file.set_permissions(like.permissions())?;
            }
            file.write_all(bytes)?;
            file.sync_all()?;
            self.folder.sync_all()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_at_any_step_leaves_both_files_old_or_both_new() {
        type Crash = fn(&Files);
        let crashes: [(Crash, &[u8]); 4] = [
            (|files| fs::remove_file(&files.staged_state).unwrap(), b"old"),
            (|files| fs::write(&files.staged_state, "ne").unwrap(), b"old"),
            (|_| {}, b"old"),
            (|files| fs::rename(&files.staged_list, &files.list).unwrap(), b"new"),
        ];
        for (crash, expected) in crashes {
            let folder = tempfile::tempdir().unwrap();
            let open = || Files::open(&folder.path().join("feeds.opml")).unwrap();
            let files = open();
            files.commit(None, b"old", b"old").unwrap();
            files.stage(b"new", b"new").unwrap();
            crash(&files);
            drop(files);
            let files = open();
            assert_eq!([files.read().unwrap().unwrap(), files.read_state().unwrap().unwrap()], [expected; 2]);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        }
    }

    #[test]
    fn a_list_that_was_saved_meanwhile_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::open(&folder.path().join("feeds.opml")).unwrap();
        fs::write(&files.list, "edited").unwrap();
        assert!(matches!(files.commit(Some(b"old"), b"new", b"new"), Err(Error::Raced(_))));
        assert_eq!((files.read().unwrap().unwrap(), files.read_state().unwrap()), (b"edited".to_vec(), None));
    }
}
