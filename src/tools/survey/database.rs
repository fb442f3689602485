//! The survey's file: making it, telling it from others, and keeping to one step at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::Error;

const APPLICATION_ID: [u8; 4] = *b"DLTS";
const FORMAT: i32 = 1;

/// Each step, the table that it fills, and what is amiss while that is empty.
const STEPS: [(&str, &str, &str); 4] = [
    ("list", "listing", "no sites are listed"),
    ("sample", "sample", "no sample is drawn"),
    ("fetch", "fetch", "no page is fetched"),
    ("analyze", "analysis", "nothing is analyzed"),
];

pub struct Database {
    pub(super) sql: Connection,
    _lock: Option<File>,
}

impl Database {
    pub fn create(path: &Path) -> Result<Self, Error> {
        is_begun(path)?;
        let sql = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        let database = Self { _lock: Some(lock(path)?), sql };
        if database.count("sqlite_schema")? == 0 {
            // Before WAL mode, so that the marks are in the file's own header from the start.
            database.sql.execute_batch(&format!(
                "BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {FORMAT}; {} COMMIT;",
                i32::from_be_bytes(APPLICATION_ID),
                include_str!("schema.sql")
            ))?;
        }
        database.checked(path)?.for_writing()
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let Self { sql, .. } = Self::read(path)?;
        Self { _lock: Some(lock(path)?), sql }.for_writing()
    }

    /// Also while a step runs.
    pub fn read(path: &Path) -> Result<Self, Error> {
        if !is_begun(path)? {
            return Err(Error::TooEarly(format!("there is no survey in {}", path.display()), "list"));
        }
        Self { sql: connect(path, OpenFlags::empty())?, _lock: None }.checked(path)
    }

    /// The header alone may be behind the log.
    fn checked(self, path: &Path) -> Result<Self, Error> {
        check_format(path, self.sql.pragma_query_value(None, "user_version", |row| row.get(0))?)?;
        Ok(self)
    }

    fn for_writing(self) -> Result<Self, Error> {
        self.sql.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        Ok(self)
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
        for (step, table, amiss) in STEPS {
            let is_empty = self.count(table)? == 0;
            first_missing = first_missing.or(is_empty.then(|| Error::TooEarly(amiss.to_owned(), step)));
            if step == needed {
                return first_missing.filter(|_| is_empty).map_or(Ok(()), Err);
            }
        }
        Ok(())
    }
}

/// Goes by the header, since SQLite may write to a file just by opening it.
fn is_begun(path: &Path) -> Result<bool, Error> {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| file.take(100).read_to_end(&mut header)) {
        Ok(0) => return Ok(false),
        Ok(_) => {}
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
        Err(cause) => return Err(Error::File(path.into(), cause)),
    }
    let word = |at: usize| header.get(at..)?.first_chunk::<4>().copied();
    if !header.starts_with(b"SQLite format 3\0") || word(68) != Some(APPLICATION_ID) {
        return Err(Error::Foreign(path.into()));
    }
    check_format(path, word(60).map_or(0, i32::from_be_bytes)).map(|()| true)
}

fn check_format(path: &Path, format: i32) -> Result<(), Error> {
    if format == FORMAT { Ok(()) } else { Err(Error::Format(path.into(), format)) }
}

fn connect(path: &Path, more: OpenFlags) -> Result<Connection, Error> {
    // SQLite gives some bare names, such as :memory:, another meaning.
    let sql = Connection::open_with_flags(Path::new(".").join(path), OpenFlags::SQLITE_OPEN_READ_WRITE | more)?;
    sql.busy_timeout(Duration::from_secs(10))?;
    Ok(sql)
}

/// On a file of its own, because on some systems this kind of lock collides with SQLite's.
fn lock(path: &Path) -> Result<File, Error> {
    let failed = |cause| Error::File(path.into(), cause);
    let mut name = path.canonicalize().map_err(failed)?.into_os_string();
    name.push("-lock");
    let file = File::options().create(true).append(true).open(name).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.into())),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}
