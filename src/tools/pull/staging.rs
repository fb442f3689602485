//! Writing many small files durably, without waiting for the disk once for each.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::{mem, thread};

use parking_lot::Mutex;

/// This many files stay open until they are synced. It is half of the usual limit on macOS.
const BATCH: usize = 128;
/// A file system serves syncs that wait together with one commit of its journal.
const THREADS: usize = 8;

/// Files that have been written, and may not be on the disk until `sync` returns.
#[derive(Default)]
pub struct Staging {
    unsynced: Mutex<Vec<File>>,
    /// A sync that failed may succeed the next time though the data is lost, so its failure stands.
    failure: Mutex<Option<io::ErrorKind>>,
}

impl Staging {
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = File::create(path)?;
        // A part of an item must not stay under the name of the whole.
        file.write_all(bytes).inspect_err(|_| drop(fs::remove_file(path)))?;
        let mut unsynced = self.unsynced.lock();
        unsynced.push(file);
        let is_full = unsynced.len() >= BATCH;
        drop(unsynced);
        if is_full { self.sync() } else { Ok(()) }
    }

    pub fn sync(&self) -> io::Result<()> {
        let (files, mut failure) = (mem::take(&mut *self.unsynced.lock()), self.failure.lock());
        match *failure {
            Some(kind) => Err(kind.into()),
            None => sync_together(&files).inspect_err(|error| *failure = Some(error.kind())),
        }
    }
}

fn sync_together(files: &[File]) -> io::Result<()> {
    thread::scope(|scope| {
        let mut running = Vec::new();
        for share in files.chunks(BATCH / THREADS) {
            running.push(thread::Builder::new().spawn_scoped(scope, || share.iter().try_for_each(File::sync_all))?);
        }
        running.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    })
}
