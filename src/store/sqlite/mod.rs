//! The store in one SQLite file.

mod departed;
mod documents;
mod open;
mod queries;
mod revisions;
mod store;
mod transfer;
mod upkeep;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::Mutex;

use super::{StoreError, database};
use crate::core::history::VersionId;
use crate::core::policy::key::Key;

/// How long a call may take, queueing included, before the disk is taken to hang.
const CALL_LIMIT: Duration = Duration::from_secs(10);

enum Fault {
    Moved,
    Unavailable(String),
    Refused(String),
}

/// Only decoding a stored value does I/O of this kind.
impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Refused(format!("is damaged ({error})"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
    /// On the disk before the call returns.
    WriteDurably,
    /// And what it replaced is off the disk.
    Scrub,
}

/// A connection that is opened when it is needed, so that a store can become available later.
#[derive(Default)]
struct Slot {
    connection: Option<Connection>,
    /// After a failure we don't wait for locks, or a locked store would slow every feed in turn.
    failing: bool,
}

struct File {
    path: PathBuf,
    inspected: OnceLock<()>,
    refused: OnceLock<String>,
}

pub struct Sqlite {
    file: Arc<File>,
    reader: Arc<Mutex<Slot>>,
    writer: Arc<Mutex<Slot>>,
}

impl File {
    fn error(&self, fault: Fault) -> StoreError {
        let store = self.path.display().to_string();
        match fault {
            Fault::Moved => StoreError::VersionConflict,
            Fault::Unavailable(cause) => StoreError::Unavailable { store, cause },
            Fault::Refused(cause) => StoreError::Refused { store, cause: self.refused.get_or_init(|| cause).clone() },
        }
    }

    fn transact<T>(
        &self,
        slot: &mut Slot,
        access: Access,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if let Some(cause) = self.refused.get() {
            return Err(Fault::Refused(cause.clone()));
        }
        if self.inspected.get().is_none() {
            open::SCHEMA.inspect(&self.path)?;
            self.inspected.get_or_init(|| ());
        }
        let connection = match &mut slot.connection {
            Some(connection) => connection,
            empty => empty.insert(open::connect(&self.path)?),
        };
        connection.busy_timeout(if slot.failing { Duration::ZERO } else { open::SCHEMA.busy_timeout })?;
        if access != Access::Read {
            connection.pragma_update(None, "synchronous", if access == Access::Write { "NORMAL" } else { "FULL" })?;
        }
        let behavior =
            if access == Access::Read { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
        let transaction = connection.transaction_with_behavior(behavior)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        if access == Access::Scrub {
            upkeep::scrub(connection)?;
        }
        Ok(result)
    }
}

impl Sqlite {
    /// Touches nothing; the first call opens the file.
    pub fn at(path: &Path) -> Self {
        let file = File { path: path.to_owned(), inspected: OnceLock::new(), refused: OnceLock::new() };
        Self { file: Arc::new(file), reader: Arc::default(), writer: Arc::default() }
    }

    /// Opens the file now, to learn early what is wrong with it.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.call(Access::Write, |_| Ok(())).await
    }

    /// Copies the store as of one moment into an empty file, without holding up a proxy that uses it.
    pub async fn snapshot(&self, into: &Path) -> Result<(), StoreError> {
        let (from, into) = (self.file.path.clone(), into.to_owned());
        let done = tokio::task::spawn_blocking(move || open::snapshot(&from, &into)).await;
        done.unwrap_or_else(|error| Err(Fault::Unavailable(error.to_string()))).map_err(|fault| self.file.error(fault))
    }

    async fn disconnect(&self) {
        for slot in [&self.reader, &self.writer] {
            let Ok(mut slot) = tokio::time::timeout(CALL_LIMIT, slot.lock()).await else { continue };
            let Some(connection) = slot.connection.take() else { continue };
            let refused = self.file.refused.get().is_some();
            let _ = tokio::task::spawn_blocking(move || {
                if refused {
                    database::leave_untouched(&connection);
                }
            })
            .await;
        }
    }

    async fn call<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Transaction<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let slot = Arc::clone(if access == Access::Read { &self.reader } else { &self.writer });
        let file = Arc::clone(&self.file);
        let call = async move {
            let mut slot = slot.lock_owned().await;
            let blocking = crate::runtime::threads::spawn_shared_blocking(move || {
                let result = file.transact(&mut slot, access, work);
                slot.failing = matches!(result, Err(Fault::Unavailable(_)));
                // A file that was read-only when it was opened stays so for that connection.
                slot.connection.take_if(|connection| connection.is_readonly("main").unwrap_or(true));
                result
            });
            blocking.await.unwrap_or_else(|error| Err(Fault::Unavailable(error.to_string())))
        };
        let hung = |_| Err(Fault::Unavailable(format!("no answer within {} s", CALL_LIMIT.as_secs())));
        tokio::time::timeout(CALL_LIMIT, call).await.unwrap_or_else(hung).map_err(|fault| self.file.error(fault))
    }

    /// Runs `work` with the feed's row id, if its current version is `at`.
    async fn with_feed<T: Send + 'static>(
        &self,
        access: Access,
        (key, at): (&Key, VersionId),
        work: impl FnOnce(&Transaction<'_>, i64) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let key = key.clone();
        self.call(access, move |store| match queries::current(store, &key)? {
            Some((feed, current)) if current == at => work(store, feed),
            _ => Err(Fault::Moved),
        })
        .await
    }
}
