//! Opening the store's file, and copying it.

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
    // If this fails, opening fails too, and says so.
    let _ = path.parent().map(std::fs::create_dir_all);
    let (connection, created) = SCHEMA.connect(path)?;
    if created {
        tracing::info!("starting a new history in {}", path.display());
    }
    Ok(connection)
}

pub fn snapshot(from: &Path, into: &Path) -> Result<(), Fault> {
    SCHEMA.inspect(from)?;
    let connection = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.execute("VACUUM INTO CAST(? AS TEXT)", [into.as_os_str().as_encoded_bytes()])?;
    // The copy loses this setting, and needs it to be put back as a store.
    Ok(Connection::open(into)?.execute_batch("PRAGMA journal_mode = WAL")?)
}
