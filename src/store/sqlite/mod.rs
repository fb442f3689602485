//! This folder owns the store in one SQLite file. This file runs its transactions, on one connection for writing
//! and two for reading.

mod global;
mod open;
mod read;
mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use super::backend::{Backend, Expect, Fault, Read, Rows, StoreWorkers, Transaction};
use super::{Maintenance, StoreError, database};
use crate::core::policy::key::Key;
use crate::runtime::threads::spawn_shared_blocking;
use open::SCHEMA;
use read::Feed;

/// How long a call may take, queueing included, before the disk is taken to hang.
const CALL_LIMIT: Duration = Duration::from_secs(10);

/// A store in a SQLite file.
pub struct Sqlite {
    file: Arc<File>,
    reader: Arc<Mutex<LazyConnection>>,
    /// Documents and items are read apart, so that looking a URL up never waits for a podcast.
    bulk_reader: Arc<Mutex<LazyConnection>>,
    writer: Arc<Mutex<LazyConnection>>,
    workers: StoreWorkers,
}

/// What all connections know of the file.
struct File {
    path: PathBuf,
    inspected: OnceLock<()>,
    /// Once the file has been refused, for this reason, it is not used again.
    refused: OnceLock<String>,
}

/// A connection that is opened when it is needed, so that a store can become available later.
#[derive(Default)]
struct LazyConnection {
    connection: Option<Connection>,
    /// After a failure we don't wait for locks, or a locked store would slow every feed in turn.
    failing: bool,
}

/// What a transaction does to the file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    ReadInBulk,
    Write,
    /// The write is on the disk before the call returns.
    WriteDurably,
    /// What earlier writes replaced is off the disk before the call returns.
    Scrub,
}

impl Sqlite {
    /// Touches nothing; the first call opens the file.
    pub fn at(path: &Path) -> Self {
        let file = File { path: path.to_owned(), inspected: OnceLock::new(), refused: OnceLock::new() };
        Self {
            file: Arc::new(file),
            reader: Arc::default(),
            bulk_reader: Arc::default(),
            writer: Arc::default(),
            workers: StoreWorkers::for_this_machine(),
        }
    }

    /// Opens the file now, to learn early what is wrong with it.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.call(Access::Write, |_| Ok(())).await?;
        open::warn_if_public(&self.file.path);
        Ok(())
    }

    /// Copies the store as of one moment into an empty file, without holding up a proxy that uses it.
    pub async fn snapshot(&self, into: &Path) -> Result<(), StoreError> {
        let (from, into) = (self.file.path.clone(), into.to_owned());
        let done = spawn_shared_blocking(move || open::snapshot(&from, &into)).await;
        done.unwrap_or_else(|error| Err(error.into())).map_err(|fault| self.error(fault))
    }

    async fn call<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(access, work).await.map_err(|fault| self.error(fault))
    }

    /// Runs `work` in a transaction, on a thread that may block.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let lazy = Arc::clone(match access {
            Access::Read => &self.reader,
            Access::ReadInBulk => &self.bulk_reader,
            Access::Write | Access::WriteDurably | Access::Scrub => &self.writer,
        });
        let file = Arc::clone(&self.file);
        let call = async move {
            let mut lazy = lazy.lock_owned().await;
            let blocking = spawn_shared_blocking(move || {
                let result = file.transact(&mut lazy, access, work);
                lazy.failing = matches!(result, Err(Fault::Unavailable(_)));
                // A file that was read-only when it was opened stays so for that connection.
                lazy.connection.take_if(|connection| connection.is_readonly("main").unwrap_or(true));
                result
            });
            blocking.await?
        };
        let hung = |_| Err(Fault::Unavailable(format!("no answer within {} s", CALL_LIMIT.as_secs())));
        tokio::time::timeout(CALL_LIMIT, call).await.unwrap_or_else(hung)
    }
}

impl File {
    fn transact<T>(
        &self,
        lazy: &mut LazyConnection,
        access: Access,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if let Some(cause) = self.refused.get() {
            return Err(Fault::Refused(cause.clone()));
        }
        if self.inspected.get().is_none() {
            SCHEMA.inspect(&self.path)?;
            self.inspected.get_or_init(|| ());
        }
        let connection = match &mut lazy.connection {
            Some(connection) => connection,
            empty => empty.insert(open::connect(&self.path)?),
        };
        connection.busy_timeout(if lazy.failing { Duration::ZERO } else { SCHEMA.busy_timeout })?;
        let mut behavior = TransactionBehavior::Deferred;
        if !matches!(access, Access::Read | Access::ReadInBulk) {
            connection.pragma_update(None, "synchronous", if access == Access::Write { "NORMAL" } else { "FULL" })?;
            behavior = TransactionBehavior::Immediate;
        }
        let transaction = connection.transaction_with_behavior(behavior)?;
        let result = work(&transaction)?;
        transaction.commit()?;
        if access == Access::Scrub {
            // Freed pages are overwritten already, but the write-ahead log still has their earlier states.
            connection.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            if !database::truncate_log(connection)? {
                let cause = "another process is reading it, so its log could not be emptied";
                return Err(Fault::Unavailable(cause.to_owned()));
            }
        }
        Ok(result)
    }
}

#[async_trait]
impl Backend for Sqlite {
    fn workers(&self) -> &StoreWorkers {
        &self.workers
    }

    async fn execute(&self, key: &Key, transaction: Transaction) -> Result<Rows, Fault> {
        let (key, Transaction { expect, unchanged, writes, is_durable, reads, .. }) = (key.clone(), transaction);
        let write = if is_durable { Access::WriteDurably } else { Access::Write };
        let read = if reads.iter().any(Read::is_bulky) { Access::ReadInBulk } else { Access::Read };
        self.run(if writes.is_empty() { read } else { write }, move |sql| {
            let (mut feed, version) = Feed::find(sql, &key)?;
            if matches!(expect, Expect::Version(expected) if expected != version) {
                return Err(Fault::VersionConflict);
            }
            if let Some((reads, rows)) = unchanged
                && feed.read(&reads)? != rows
            {
                return Err(Fault::RowsChanged);
            }
            writes.iter().try_for_each(|write| feed.write(write))?;
            Ok(Rows { exists: matches!(expect, Expect::Any) && version.is_some(), ..feed.read(&reads)? })
        })
        .await
    }

    /// One damaged value condemns the whole file.
    fn error(&self, fault: Fault) -> StoreError {
        let refuse = |cause| Fault::Refused(self.file.refused.get_or_init(|| cause).clone());
        let fault = match fault {
            Fault::Damaged(how) => refuse(format!("is damaged ({how})")),
            Fault::Refused(cause) => refuse(cause),
            other => other,
        };
        fault.named(self.file.path.display().to_string())
    }
}

#[async_trait]
impl Maintenance for Sqlite {
    fn is_shared(&self) -> bool {
        false
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.call(Access::Scrub, |_| Ok(())).await
    }

    async fn close(&self) {
        for lazy in [&self.reader, &self.bulk_reader, &self.writer] {
            let Ok(mut lazy) = tokio::time::timeout(CALL_LIMIT, lazy.lock()).await else { continue };
            let Some(connection) = lazy.connection.take() else { continue };
            if self.file.refused.get().is_some() {
                database::leave_untouched(&connection);
            }
            // Closing writes the log back, which blocks.
            spawn_shared_blocking(move || drop(connection)).await.map_err(Fault::from).ok();
        }
    }
}
