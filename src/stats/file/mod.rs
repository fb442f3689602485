//! The statistics' SQLite file. One that is damaged, foreign or of a newer format is never written to.

pub mod read;
pub mod readers;
pub mod usage;
pub mod write;

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::store::database::{self, DatabaseError, Schema};

const SCHEMA: Schema = Schema {
    application_id: *b"DLTS",
    migrations: &[include_str!("schema.sql"), include_str!("format-2.sql")],
    creation_pragmas: "PRAGMA journal_mode = WAL",
    connection_pragmas: "PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216",
    busy_timeout: Duration::from_millis(500),
    // Checking a larger file would hold up the start.
    checked_up_to: 16 << 20,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    /// The failure may pass, as a lock or a full disk does, so the next flush tries again.
    #[error("{0}")]
    Unavailable(String),
    /// The file is not used again.
    #[error("the file {0}")]
    Refused(String),
}

fn damaged(how: impl std::fmt::Display) -> FileError {
    FileError::Refused(format!("is damaged ({how})"))
}

impl From<DatabaseError> for FileError {
    fn from(error: DatabaseError) -> Self {
        let ours = SCHEMA.format();
        match error {
            DatabaseError::Format(format) if format > ours => {
                Self::Refused(format!("has format {format}, from a newer deltafeed; this one reads format {ours}"))
            }
            DatabaseError::Foreign | DatabaseError::Format(_) => {
                Self::Refused("does not hold deltafeed's statistics".to_owned())
            }
            DatabaseError::NotSqlite(how) | DatabaseError::Damaged(how) => damaged(how),
            // An error without a code comes from a stored value of the wrong type or range.
            DatabaseError::Sql(error) if error.sqlite_error_code().is_none() => damaged(error),
            DatabaseError::Sql(error) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for FileError {
    fn from(error: rusqlite::Error) -> Self {
        DatabaseError::from(error).into()
    }
}

pub struct StatsFile {
    pub path: PathBuf,
    /// The connection, or the reason why there is none.
    connection: Result<Connection, FileError>,
}

impl StatsFile {
    /// Names the file, without opening it.
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), connection: Err(FileError::Unavailable("the file isn't open".to_owned())) }
    }

    /// Opens the file, unless it is open or refused already. It counts as open only once `load` has succeeded.
    pub fn open(&mut self, load: impl FnOnce(&Connection) -> Result<(), FileError>) -> Result<(), FileError> {
        if let Err(FileError::Unavailable(_)) = self.connection {
            self.connection = connect(&self.path);
            if let Err(error) = self.with_connection(|connection| load(connection)) {
                self.connection = Err(error);
            }
        }
        self.connection.as_ref().map(drop).map_err(FileError::clone)
    }

    /// Sets how long a write waits for another process's.
    pub fn wait_for_writers(&mut self, timeout: Duration) -> Result<(), FileError> {
        self.with_connection(|connection| Ok(connection.busy_timeout(timeout)?))
    }

    pub fn close(&mut self) {
        self.connection = Err(FileError::Refused("is closed".to_owned()));
    }

    /// Runs a query. A file that isn't open reads as empty, so that reports still show the figures in memory.
    pub fn read<T: Default>(&mut self, work: impl FnOnce(&Connection) -> Result<T, FileError>) -> Result<T, FileError> {
        match self.with_connection(|connection| work(connection)) {
            Err(_) if self.connection.is_err() => Ok(T::default()),
            result => result,
        }
    }

    pub fn write<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> Result<T, FileError>) -> Result<T, FileError> {
        self.with_connection(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// Empties the write-ahead log, which holds earlier states of the pages.
    pub fn truncate_log(&mut self) -> Result<(), FileError> {
        let is_empty = self.with_connection(|connection| Ok(database::truncate_log(connection)?))?;
        if is_empty { Ok(()) } else { Err(FileError::Unavailable("another program is reading the file".to_owned())) }
    }

    fn with_connection<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, FileError>,
    ) -> Result<T, FileError> {
        let connection = self.connection.as_mut().map_err(|error| error.clone())?;
        let result = work(connection);
        if let Err(error @ FileError::Refused(_)) = &result {
            database::leave_untouched(connection);
            self.connection = Err(error.clone());
        }
        result
    }
}

fn connect(path: &Path) -> Result<Connection, FileError> {
    SCHEMA.inspect(path)?;
    // If these fail, connecting fails too, and says why. The file is private, since feeds' URLs may hold tokens.
    let _ = path.parent().map(std::fs::create_dir_all);
    let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    let (connection, _) = SCHEMA.connect(path)?;
    Ok(connection)
}
