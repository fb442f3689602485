//! Opening the store's file, and copying it.

use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::store::backend::Fault;
use crate::store::database::{DatabaseError, Schema};

pub const SCHEMA: Schema = Schema {
    application_id: *b"DLTF",
    migrations: &[include_str!("schema.sql")],
    creation_pragmas: "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
    // Withdrawn text must not linger in free pages.
    connection_pragmas: "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216",
    busy_timeout: Duration::from_millis(250),
    // Checking a larger file would hold up the start.
    checked_up_to: 64 << 20,
};

impl From<DatabaseError> for Fault {
    fn from(error: DatabaseError) -> Self {
        let known = SCHEMA.format();
        match error {
            DatabaseError::Format(format) if format > known => Self::Refused(format!(
                "has format {format}, from a newer deltafeed than this one, which reads format {known}"
            )),
            DatabaseError::Foreign | DatabaseError::Format(_) => Self::Refused("is not a deltafeed store".to_owned()),
            DatabaseError::NotSqlite(how) | DatabaseError::Damaged(how) => Self::Refused(format!("is damaged ({how})")),
            DatabaseError::Sql(error) => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        DatabaseError::from(error).into()
    }
}

pub fn connect(path: &Path) -> Result<Connection, Fault> {
    // If these fail, the file is there already, or opening fails too and says so. SQLite gives its log the same mode.
    let _ = path.parent().map(std::fs::create_dir_all);
    let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    let (connection, created) = SCHEMA.connect(path)?;
    if created {
        tracing::info!("starting a new history in {}", path.display());
    }
    Ok(connection)
}

/// The mode of a file that exists is left alone, because another user's backup job may depend on it.
pub fn warn_if_public(path: &Path) {
    if path.metadata().is_ok_and(|file| file.mode() & 0o004 != 0) {
        let path = path.display();
        tracing::warn!("every user can read {path}, which has the URLs and history of all feeds; give it mode 600");
    }
}

pub fn snapshot(from: &Path, into: &Path) -> Result<(), Fault> {
    SCHEMA.inspect(from)?;
    let connection = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.execute("VACUUM INTO CAST(? AS TEXT)", [into.as_os_str().as_encoded_bytes()])?;
    // The copy loses this setting, and needs it to be put back as a store.
    Ok(Connection::open(into)?.execute_batch("PRAGMA journal_mode = WAL")?)
}
