//! This folder owns what outlives the process: each feed's log, the list of feeds, leases and notices. They are kept
//! in a SQLite file or in Valkey.
//!
//! A commit is atomic and names the version that it follows, so several proxies can share a store. `rules` decides
//! what a change keeps and prunes, `log` carries that out, and `sqlite` and `valkey` only read rows and apply writes.

mod backend;
mod catalog;
pub mod copy;
pub mod database;
mod encoding;
mod feed_log;
mod leases;
mod log;
mod maintenance;
mod notices;
mod rules;
mod sqlite;
mod transfer;
mod valkey;

pub use catalog::{Catalog, KeyPage, ServerMemory, SizeCap, StoreUsage};
pub use feed_log::*;
pub use leases::{Lease, Leases};
pub use maintenance::{Exemption, Maintenance};
pub use notices::{Notice, NoticeKind, Notices};
pub use sqlite::Sqlite;
pub use transfer::{BaseDocument, DepartedRow, Export, Transfer};
pub use valkey::Valkey;

use crate::config::Storage;

/// A whole store. An `Arc<dyn Store>` converts to each of the smaller traits, so a user can ask for only what it needs.
pub trait Store: FeedLog + Catalog + Leases + Notices + Transfer + Maintenance {}
impl<T: FeedLog + Catalog + Leases + Notices + Transfer + Maintenance> Store for T {}

/// Why a call to a store failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the feed's log has moved on")]
    VersionConflict,
    #[error("the store {store} is unavailable: {cause}")]
    Unavailable { store: String, cause: String },
    /// The store is damaged, newer or not ours. Nothing more is written to it.
    #[error("the store {store} {cause}; it is left untouched")]
    Refused { store: String, cause: String },
}

/// Refuses a store that is not ours to use. One that is only unavailable is returned, and may come back.
pub async fn open(storage: &Storage) -> Result<Box<dyn Store>, StoreError> {
    let (opened, store): (_, Box<dyn Store>) = if storage.servers.is_empty() {
        let store = Sqlite::at(&storage.path);
        (store.open().await, Box::new(store))
    } else {
        let store = Valkey::at(&storage.servers, storage.ca.as_deref(), Valkey::CALL_LIMIT)?;
        (store.open().await, Box::new(store))
    };
    match opened {
        Err(refused @ StoreError::Refused { .. }) => return Err(refused),
        Err(error) => tracing::error!("{error}; readers get full feeds until it is back"),
        Ok(()) => {}
    }
    Ok(store)
}
