//! The ledger's SQLite file: opening it, and keeping away from one that isn't fit to write to.

pub mod read;
pub mod write;

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

/// "DLTS"
const APPLICATION_ID: i32 = 0x444c_5453;
const FORMAT: i32 = 1;
/// Checking a larger file would hold up the start. Damage there is found when it is read.
const CHECKED_UP_TO: u64 = 16 << 20;
const BUSY_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It may pass.
    #[error("{0}")]
    Unavailable(String),
    /// The file is not used again.
    #[error("the file {0}")]
    Refused(String),
}

fn damaged(how: impl std::fmt::Display) -> Fault {
    Fault::Refused(format!("is damaged ({how})"))
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => damaged(error),
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        damaged(error)
    }
}

pub struct File {
    pub path: PathBuf,
    /// Or why there is none.
    connection: Result<Connection, Fault>,
}

impl File {
    /// Touches nothing.
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), connection: Err(Fault::Unavailable("the file isn't open".to_owned())) }
    }

    /// Unless it is open or refused. It counts as open only once `load` has succeeded.
    pub fn open(&mut self, load: impl FnOnce(&Connection) -> Result<(), Fault>) -> Result<(), Fault> {
        if let Err(Fault::Unavailable(_)) = self.connection {
            self.connection = inspect(&self.path).and_then(|()| connect(&self.path));
            if let Err(error) = self.using(|connection| load(connection)) {
                self.connection = Err(error);
            }
        }
        self.connection.as_ref().map(drop).map_err(Fault::clone)
    }

    pub fn close(&mut self) {
        self.connection = Err(Fault::Refused("is closed".to_owned()));
    }

    /// A file that isn't in use holds nothing.
    pub fn read<T: Default>(&mut self, work: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        match self.using(|connection| work(connection)) {
            Err(_) if self.connection.is_err() => Ok(T::default()),
            result => result,
        }
    }

    pub fn write<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>) -> Result<T, Fault> {
        self.using(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// Empties the write-ahead log, which holds earlier states of the pages.
    pub fn scrub(&mut self) -> Result<(), Fault> {
        let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
        let is_busy: bool = self.using(|connection| Ok(connection.query_row(checkpoint, [], |row| row.get(0))?))?;
        if is_busy { Err(Fault::Unavailable("another program is reading the file".to_owned())) } else { Ok(()) }
    }

    fn using<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        let connection = self.connection.as_mut().map_err(|error| error.clone())?;
        let result = work(connection);
        if let Err(error @ Fault::Refused(_)) = &result {
            let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
            self.connection = Err(error.clone());
        }
        result
    }
}

fn is_set_up(connection: &Connection) -> Result<bool, Fault> {
    let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    let tables: i64 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match (number("application_id")?, number("user_version")?) {
        (0, 0) if tables == 0 => Ok(false),
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, format) if format > FORMAT => {
            Err(Fault::Refused(format!("has format {format}, from a newer deltafeed; this one reads format {FORMAT}")))
        }
        _ => Err(Fault::Refused("does not hold deltafeed's statistics".to_owned())),
    }
}

/// Looks at an existing file without writing: even closing a writable connection can change it.
fn inspect(path: &Path) -> Result<(), Fault> {
    let Some(size) = path.metadata().ok().map(|metadata| metadata.len()).filter(|&size| size > 0) else {
        return Ok(());
    };
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_WAIT)?;
    if is_set_up(&connection)? && size <= CHECKED_UP_TO {
        let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(damaged(verdict.replace('\n', " ")));
        }
    }
    Ok(())
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    // If these fail, opening fails too, and says so. Feeds' full addresses are for the owner's eyes only.
    let _ = path.parent().map(std::fs::create_dir_all);
    let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_WAIT)?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(
        "PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16777216",
    )?;
    if !is_set_up(&connection)? {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !is_set_up(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    Ok(connection)
}
