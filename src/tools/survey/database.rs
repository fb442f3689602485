//! The survey's file: making it, telling it from others, and keeping to one step at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use super::Error;
use crate::runtime::file_lock::FileLock;
use crate::store::database::{DatabaseError, Schema};

const SCHEMA: Schema = Schema {
    application_id: *b"DLTS",
    migrations: &[include_str!("schema.sql")],
    creation_pragmas: "",
    connection_pragmas: "PRAGMA synchronous = NORMAL",
    busy_timeout: Duration::from_secs(10),
    checked_up_to: 0,
};

/// Each step, the table that it fills, and what the error says while that is empty.
const STEPS: [(&str, &str, &str); 4] = [
    ("list", "listing", "no sites are listed"),
    ("sample", "sample", "no sample is drawn"),
    ("fetch", "fetch", "no page is fetched"),
    ("analyze", "analysis", "nothing is analyzed"),
];

/// An open survey. A step that writes holds its lock.
pub struct Database {
    pub(super) sql: Connection,
    _lock: Option<FileLock>,
}

impl Database {
    pub fn create(path: &Path) -> Result<Self, Error> {
        exists(path)?;
        Self::connect(path)?.for_writing(path)
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::read(path)?.for_writing(path)
    }

    /// Takes no lock, so it works while a step runs.
    pub fn read(path: &Path) -> Result<Self, Error> {
        if !exists(path)? {
            return Err(Error::TooEarly(format!("there is no survey in {}", path.display()), "list"));
        }
        Self::connect(path)
    }

    fn connect(path: &Path) -> Result<Self, Error> {
        Ok(Self { sql: with_file(path, Schema::connect)?.0, _lock: None })
    }

    fn for_writing(self, path: &Path) -> Result<Self, Error> {
        let lock = lock(path)?;
        self.sql.execute_batch("PRAGMA journal_mode = WAL")?;
        Ok(Self { _lock: Some(lock), ..self })
    }

    /// `rows` is what follows FROM.
    pub(super) fn count(&self, rows: &'static str) -> Result<i64, Error> {
        Ok(self.sql.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get(0))?)
    }

    pub(super) fn texts(&self, query: &str) -> Result<Vec<String>, Error> {
        Ok(self.sql.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Unless `needed` has run, names the first step that has not.
    pub(super) fn require(&self, needed: &str) -> Result<(), Error> {
        let mut first_missing = None;
        for (step, table, message) in STEPS {
            let is_empty = self.count(table)? == 0;
            first_missing = first_missing.or(is_empty.then(|| Error::TooEarly(message.to_owned(), step)));
            if step == needed {
                return first_missing.filter(|_| is_empty).map_or(Ok(()), Err);
            }
        }
        Ok(())
    }
}

/// Returns false for a missing or empty file, and refuses any other that is not a survey.
fn exists(path: &Path) -> Result<bool, Error> {
    match File::open(path).and_then(|mut file| file.read(&mut [0])) {
        Ok(0) => Ok(false),
        Ok(_) => with_file(path, Schema::inspect)?.then_some(true).ok_or_else(|| Error::Foreign(path.into())),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(cause) => Err(Error::File(path.into(), cause)),
    }
}

fn with_file<T>(path: &Path, open: fn(&Schema, &Path) -> Result<T, DatabaseError>) -> Result<T, Error> {
    // SQLite gives some bare names, such as :memory:, another meaning.
    open(&SCHEMA, &Path::new(".").join(path)).map_err(|error| match error {
        DatabaseError::Foreign | DatabaseError::NotSqlite(_) => Error::Foreign(path.into()),
        DatabaseError::Format(format) => Error::Format(path.into(), format),
        DatabaseError::Damaged(cause) => Error::Damaged(cause),
        DatabaseError::Sql(cause) => cause.into(),
    })
}

/// Locks a file of its own, because on some systems this kind of lock collides with SQLite's.
fn lock(path: &Path) -> Result<FileLock, Error> {
    let failed = |cause| Error::File(path.into(), cause);
    let mut name = path.canonicalize().map_err(failed)?.into_os_string();
    name.push("-lock");
    FileLock::try_acquire(Path::new(&name)).map_err(|error| match error {
        TryLockError::WouldBlock => Error::InUse(path.into()),
        TryLockError::Error(cause) => failed(cause),
    })
}
