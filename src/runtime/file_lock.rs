//! An exclusive lock on a file, which keeps a second run of a command out.

use std::fs::{File, TryLockError};
use std::path::Path;

/// It ends when it is dropped, or however the process ends.
pub struct FileLock(File);

impl FileLock {
    /// Creates the file if need be, and does not wait.
    pub fn try_acquire(path: &Path) -> Result<Self, TryLockError> {
        let file = File::options().create(true).append(true).open(path).map_err(TryLockError::Error)?;
        file.try_lock()?;
        Ok(Self(file))
    }
}

impl Drop for FileLock {
    /// Closing is not enough: a child that another thread is starting has a copy of the descriptor until its `exec`.
    fn drop(&mut self) {
        self.0.unlock().unwrap_or_default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_ends_though_a_copy_of_its_descriptor_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let lock = FileLock::try_acquire(&path).unwrap();
        let _copy = lock.0.try_clone().unwrap();
        assert!(matches!(FileLock::try_acquire(&path), Err(TryLockError::WouldBlock)));
        drop(lock);
        assert!(FileLock::try_acquire(&path).is_ok());
    }
}
