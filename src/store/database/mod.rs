//! Opening a SQLite file: the store's, the statistics' or a survey's.
//!
//! Describe the file in a [`Schema`] constant. Call [`Schema::inspect`] once, which refuses a file without writing to
//! it, and then [`Schema::connect`] for each connection. The caller makes the folder, sets the file's permissions, and
//! words each [`DatabaseError`] for its own users.

#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// Why a file cannot be used.
#[derive(Debug)]
pub enum DatabaseError {
    /// It is a database of another kind.
    Foreign,
    /// It is of our kind, but has this format, which this version does not know.
    Format(i32),
    /// It is no SQLite file at all. The text is SQLite's.
    NotSqlite(String),
    /// It is corrupt. The text is SQLite's.
    Damaged(String),
    /// Any other failure, such as a lock or a full disk, which may pass.
    Sql(rusqlite::Error),
}

impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::NotSqlite(error.to_string()),
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            _ => Self::Sql(error),
        }
    }
}

/// One kind of SQLite file, and how to open it.
pub struct Schema {
    /// Marks the file's header, to tell it from other databases.
    pub application_id: [u8; 4],
    /// The SQL that makes format 1 of an empty file, then that which makes format 2 of format 1, and so on. To change
    /// the tables, add a step; never edit one that has been released.
    pub migrations: &'static [&'static str],
    /// Runs on an empty file before it gets its tables, which is when `auto_vacuum` must be set.
    pub creation_pragmas: &'static str,
    /// Runs on each connection.
    pub connection_pragmas: &'static str,
    /// How long to wait for another process's lock.
    pub busy_timeout: Duration,
    /// `inspect` checks files of up to this many bytes for damage. In larger ones it is found when it is read.
    pub checked_up_to: u64,
}

impl Schema {
    /// The format that this version reads and writes.
    pub const fn format(&self) -> i32 {
        self.migrations.len() as i32
    }

    /// Refuses a foreign, newer or damaged file. The result is false if the file is missing or has no tables yet.
    /// The file is opened read-only, because even closing a writable connection can change it.
    pub fn inspect(&self, path: &Path) -> Result<bool, DatabaseError> {
        let size = path.metadata().map_or(0, |metadata| metadata.len());
        if size == 0 {
            return Ok(false);
        }
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(self.busy_timeout)?;
        let has_tables = self.format_of(&connection)? > 0;
        if has_tables && size <= self.checked_up_to {
            let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(DatabaseError::Damaged(verdict.replace('\n', " ")));
            }
        }
        Ok(has_tables)
    }

    /// Opens or creates the file, and runs the migrations that it lacks in one transaction. The flag says whether
    /// this call created the tables.
    pub fn connect(&self, path: &Path) -> Result<(Connection, bool), DatabaseError> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(self.busy_timeout)?;
        connection.set_prepared_statement_cache_capacity(48);
        connection.execute_batch(self.connection_pragmas)?;
        match self.format_of(&connection)? {
            format if format == self.format() => return Ok((connection, false)),
            0 => connection.execute_batch(self.creation_pragmas)?,
            _ => {}
        }
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have migrated the file before this one got the lock.
        let format = self.format_of(&transaction)?;
        for step in self.migrations.iter().skip(format as usize) {
            transaction.execute_batch(step)?;
        }
        transaction.pragma_update(None, "application_id", i32::from_be_bytes(self.application_id))?;
        transaction.pragma_update(None, "user_version", self.format())?;
        transaction.commit()?;
        Ok((connection, format == 0))
    }

    /// An empty file has format 0.
    fn format_of(&self, connection: &Connection) -> Result<i32, DatabaseError> {
        let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                   FROM pragma_application_id, pragma_user_version";
        match connection.query_row(sql, [], |row| <(i32, i32, i64)>::try_from(row))? {
            (0, 0, 0) => Ok(0),
            (id, ..) if id.to_be_bytes() != self.application_id => Err(DatabaseError::Foreign),
            (_, format, _) if (1..=self.format()).contains(&format) => Ok(format),
            (_, format, _) => Err(DatabaseError::Format(format)),
        }
    }
}

/// Keeps a connection from writing its log back when it closes. Call it on a file that has turned out to be damaged.
pub fn leave_untouched(connection: &Connection) {
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).ok();
}

/// Empties the write-ahead log, which holds earlier states of the pages. The result is false if a reader prevents it.
pub fn truncate_log(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).map(|is_busy: bool| !is_busy)
}
