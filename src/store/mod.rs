//! Where the logs are kept.
//!
//! Every call concerns one feed and is atomic, and a commit names the version that it follows, so
//! a store on the network, shared by several proxies, can meet this trait too.

mod encoding;
mod sqlite;

use async_trait::async_trait;
use http::{HeaderMap, HeaderName};

pub use sqlite::Sqlite;

use crate::feed::ItemId;
use crate::history::{Commit, Contents, Departed, Former, Head, Named, Place, Seq, Summary};
use crate::policy::key::Key;
use crate::policy::status::Status;
use crate::protocol::dictionary::Sha256;
use crate::protocol::tag::Tag;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the feed's log has moved on")]
    Moved,
    #[error("the store {store} is unavailable: {cause}")]
    Unavailable { store: String, cause: String },
    /// Damaged, newer or not ours. Nothing more is written to it.
    #[error("the store {store} {cause}; it is left untouched")]
    Refused { store: String, cause: String },
}

/// What changes with each fetch. Losing the latest costs a fetch, never an item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub status: Status,
    /// The origin's lasting headers.
    pub headers: HeaderMap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub head: Head,
    pub notes: Notes,
}

#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    Feed(Box<Record>),
    /// The feeds at this URL are kept under keys with these headers.
    Varies(Vec<HeaderName>),
}

/// Notes to keep, and the housekeeping that goes with them.
#[derive(Clone, Debug)]
pub struct Update {
    pub notes: Notes,
    pub next_fetch: Option<Time>,
    /// The bytes of items that scrolled off, and of documents that were replaced, before this are dropped.
    pub expire_before: Time,
}

/// Which kinds of departed item count.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub left_since: Time,
    pub scrolled_off: bool,
    pub withdrawn: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Select {
    /// What a reader at `base` lacks, up to a version; the latest to leave first.
    Owed {
        base: Seq,
        up_to: Seq,
        max_bytes: usize,
    },
    /// In the order of changes.
    After {
        place: Place,
        limit: usize,
    },
    /// The latest to be withdrawn.
    Latest {
        limit: usize,
    },
    Page(i64),
    OneBeforePage(i64),
    /// By `ItemId::short`.
    Item(u64),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub departed: Vec<Departed>,
    /// When the first of them left.
    pub earliest: Option<Time>,
    /// How many more there are, past `max_bytes`.
    pub left_out: usize,
}

/// How a client names a whole document that it holds.
#[derive(Clone, Copy, Debug)]
pub enum Held {
    Tag(Tag),
    Dictionary(Sha256),
}

/// What lets a new version serve as a base for byte deltas, and the one before it go on doing so.
#[derive(Debug)]
pub struct Lineage {
    pub sha256: Sha256,
    /// Turns the new document back into the one before.
    pub patch: Option<Vec<u8>>,
    pub most_patches: usize,
    /// The latest patch is kept even if it alone is larger.
    pub most_bytes: usize,
}

/// How many of a feed's latest versions keep their `Revision`.
pub const REVISIONS: usize = 50;

/// A version, and what changed in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    pub seq: Seq,
    pub date: Time,
    pub tag: Tag,
    pub summary: Summary,
}

/// A call that takes `at` fails with `Moved` unless that is the feed's current version.
#[async_trait]
pub trait Store: Send + Sync {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError>;

    async fn contents(&self, key: &Key, at: Seq) -> Result<Contents, StoreError>;

    /// The earliest version with that tag or date.
    async fn find(&self, key: &Key, at: Seq, named: Named) -> Result<Option<Seq>, StoreError>;

    /// The first version from `date` on.
    async fn first_since(&self, key: &Key, at: Seq, date: Time) -> Result<Option<Seq>, StoreError>;

    /// `None` for a version that shares its date with the one before.
    async fn date_of(&self, key: &Key, at: Seq, version: Seq) -> Result<Option<Time>, StoreError>;

    async fn departed(&self, key: &Key, at: Seq, wanted: Wanted, select: Select) -> Result<Selection, StoreError>;

    /// For the first `limit` departed items that a reader at `base` lacks, the version that brought each.
    async fn owed_versions(
        &self,
        key: &Key,
        at: Seq,
        wanted: Wanted,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError>;

    /// Those of `ids` that have departed, even if their bytes have expired.
    async fn former(&self, key: &Key, at: Seq, ids: Vec<ItemId>) -> Result<Vec<Former>, StoreError>;

    /// Adds items from before the first version, except those that the log knows.
    async fn fill(&self, key: &Key, at: Seq, items: Vec<Departed>, now: Time) -> Result<(), StoreError>;

    /// The patches that lead from the current document back to the one held, in that order.
    async fn patches_back_to(&self, key: &Key, at: Seq, held: Held) -> Result<Option<Vec<Vec<u8>>>, StoreError>;

    /// Up to `limit` patches, which lead from the current document back one version at a time.
    async fn latest_patches(&self, key: &Key, at: Seq, limit: usize) -> Result<Vec<Vec<u8>>, StoreError>;

    /// The latest, newest first.
    async fn versions(&self, key: &Key, at: Seq) -> Result<Vec<Revision>, StoreError>;

    /// Durable once it returns.
    async fn append(&self, key: &Key, commit: Commit, lineage: Lineage, update: Update) -> Result<(), StoreError>;

    async fn update(&self, key: &Key, at: Seq, update: Update) -> Result<(), StoreError>;

    /// The feeds whose background fetch is due, longest due first. Each is put off until `again`,
    /// so that one whose fetch never reports back doesn't block the rest.
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError>;

    async fn close(&self);
}
