//! Opening the file, after making sure that it is ours to write to.

use std::path::Path;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::{BUSY_WAIT, Fault};

/// "DLTF"
const APPLICATION_ID: i32 = 0x444c_5446;
const FORMAT: i32 = 1;
/// Checking a larger file would hold up the start. Damage there is found when it is read.
const CHECKED_UP_TO: u64 = 64 << 20;

/// Whether the file has our tables yet.
fn is_set_up(connection: &Connection) -> Result<bool, Fault> {
    let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i32>(0));
    let tables: i64 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match (number("application_id")?, number("user_version")?) {
        (0, 0) if tables == 0 => Ok(false),
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, format) if format > FORMAT => Err(Fault::Refused(format!(
            "has format {format}, from a newer deltafeed than this one, which reads format {FORMAT}"
        ))),
        _ => Err(Fault::Refused("is not a deltafeed store".to_owned())),
    }
}

/// Looks at an existing file without writing: even closing a writable connection can change it.
pub fn inspect(path: &Path) -> Result<(), Fault> {
    let Some(size) = path.metadata().ok().map(|metadata| metadata.len()).filter(|&size| size > 0) else {
        return Ok(());
    };
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_WAIT)?;
    if is_set_up(&connection)? && size <= CHECKED_UP_TO {
        let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Fault::Refused(format!("is damaged ({})", verdict.replace('\n', " "))));
        }
    }
    Ok(())
}

pub fn snapshot(from: &Path, into: &Path) -> Result<(), Fault> {
    inspect(from)?;
    let connection = Connection::open_with_flags(from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.execute("VACUUM INTO CAST(? AS TEXT)", [into.as_os_str().as_encoded_bytes()])?;
    // The copy loses this setting, and needs it to be put back as a store.
    Ok(Connection::open(into)?.execute_batch("PRAGMA journal_mode = WAL")?)
}

pub fn connect(path: &Path) -> Result<Connection, Fault> {
    if let Some(folder) = path.parent() {
        // If this fails, opening fails too, and says so.
        let _ = std::fs::create_dir_all(folder);
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_WAIT)?;
    connection.set_prepared_statement_cache_capacity(48);
    // Withdrawn text must not linger in free pages.
    connection.execute_batch("PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216")?;
    if !is_set_up(&connection)? {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !is_set_up(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
            tracing::info!("starting a new history in {}", path.display());
        }
        transaction.commit()?;
    }
    Ok(connection)
}
