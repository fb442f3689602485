//! Where the logs are kept.
//!
//! A call that concerns one feed is atomic, and a commit names the version that it follows, so several proxies
//! can share a store.

pub mod copy;
mod encoding;
mod export;
mod notice;
mod sqlite;
mod valkey;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName};

pub use export::{Base, Departure, Export};
pub use notice::{Notice, NoticeKind};
pub use sqlite::Sqlite;
pub use valkey::Valkey;

use crate::config::Storage;
use crate::core::feed::ItemId;
use crate::core::history::{
    ChangePosition, ChangeSummary, Commit, Contents, Departed, Former, LogHead, Seq, Validator, VersionId,
};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::policy::key::{Key, SiteId};
use crate::core::policy::status::FetchStatus;
use crate::core::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the feed's log has moved on")]
    VersionConflict,
    #[error("the store {store} is unavailable: {cause}")]
    Unavailable { store: String, cause: String },
    /// Damaged, newer or not ours. Nothing more is written to it.
    #[error("the store {store} {cause}; it is left untouched")]
    Refused { store: String, cause: String },
}

/// What changes with each fetch. Losing the latest costs a fetch, never an item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FetchState {
    pub status: FetchStatus,
    /// The origin's lasting headers.
    pub headers: HeaderMap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FeedRecord {
    pub head: LogHead,
    pub notes: FetchState,
}

#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    Feed(Box<FeedRecord>),
    /// The feeds at this URL are kept under keys with these headers.
    Varies(Vec<HeaderName>),
}

/// Notes to keep, and the housekeeping that goes with them.
#[derive(Clone, Debug)]
pub struct StateUpdate {
    pub notes: FetchState,
    pub next_fetch: Option<Time>,
    /// The bytes of items that scrolled off, and of documents that were replaced, before this are dropped.
    pub expire_before: Time,
}

/// Which kinds of departed item count.
#[derive(Clone, Copy, Debug)]
pub struct DepartedFilter {
    pub left_since: Time,
    pub scrolled_off: bool,
    pub withdrawn: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum DepartedQuery {
    /// What a reader at `base` lacks, up to a version; the latest to leave first.
    Owed {
        base: Seq,
        up_to: Seq,
        max_bytes: usize,
    },
    /// In the order of changes.
    After {
        place: ChangePosition,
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
pub struct DepartedItems {
    pub departed: Vec<Departed>,
    /// When the first of them left.
    pub earliest: Option<Time>,
    /// How many more there are, past `max_bytes`.
    pub left_out: usize,
}

/// How a client names a whole document that it holds.
#[derive(Clone, Copy, Debug)]
pub enum DiffBase {
    Tag(Tag),
    Dictionary(Sha256),
}

/// What lets a new version serve as a base for byte deltas, and the one before it go on doing so.
#[derive(Debug)]
pub struct PatchChain {
    pub sha256: Sha256,
    /// Turns the new document back into the one before.
    pub patch: Option<Vec<u8>>,
    pub most_patches: usize,
    /// The latest patch is kept even if it alone is larger.
    pub most_bytes: usize,
    /// The tags and dates of versions further back are forgotten.
    pub most_versions: usize,
}

/// How many of a feed's latest versions keep their `Revision`.
pub const REVISIONS: usize = 50;

/// A version, and what changed in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    pub seq: Seq,
    pub date: Time,
    pub tag: Tag,
    pub summary: ChangeSummary,
}

impl Revision {
    fn of(commit: &Commit) -> Self {
        Self { seq: commit.head.seq, date: commit.head.date, tag: commit.head.tag, summary: commit.summary }
    }
}

/// How full a store is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreUsage {
    pub feeds: u64,
    pub of_site: u64,
    pub bytes: u64,
}

/// A part of a walk over the feeds, which meets each one that is there all along.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPage {
    pub keys: Vec<Key>,
    /// Where to go on; `None` at the end.
    pub next: Option<String>,
}

/// A job that only one node of a fleet should do at a time.
#[derive(Clone, Copy, Debug)]
pub enum Lease<'a> {
    /// Fetching this feed from its origin.
    Fetch(&'a Key),
    /// Expiring old history.
    Sweep,
}

/// A call that takes `at` fails with `VersionConflict` unless that is the feed's current version.
#[async_trait]
pub trait Store: Send + Sync {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError>;

    async fn contents(&self, key: &Key, at: VersionId) -> Result<Contents, StoreError>;

    /// The document with quick gzip, where it is stored like that. It costs no more than reading.
    async fn gzipped(&self, key: &Key, at: VersionId) -> Result<Option<Bytes>, StoreError>;

    /// The earliest version with that tag or date.
    async fn find(&self, key: &Key, at: VersionId, named: Validator) -> Result<Option<Seq>, StoreError>;

    /// The first version from `date` on.
    async fn first_since(&self, key: &Key, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError>;

    /// `None` for a version that shares its date with the one before.
    async fn date_of(&self, key: &Key, at: VersionId, version: Seq) -> Result<Option<Time>, StoreError>;

    async fn departed(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        select: DepartedQuery,
    ) -> Result<DepartedItems, StoreError>;

    /// For the first `limit` departed items that a reader at `base` lacks, the version that brought each.
    async fn owed_versions(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError>;

    /// Those of `ids` that have departed, even if their bytes have expired.
    async fn former(&self, key: &Key, at: VersionId, ids: Vec<ItemId>) -> Result<Vec<Former>, StoreError>;

    /// Adds items from before the first version, except those that the log knows.
    async fn fill(&self, key: &Key, at: VersionId, items: Vec<Departed>, now: Time) -> Result<(), StoreError>;

    /// The patches that lead from the current document back to the one held, in that order.
    async fn patches_back_to(
        &self,
        key: &Key,
        at: VersionId,
        held: DiffBase,
    ) -> Result<Option<Vec<Vec<u8>>>, StoreError>;

    /// Up to `limit` patches, which lead from the current document back one version at a time.
    async fn latest_patches(&self, key: &Key, at: VersionId, limit: usize) -> Result<Vec<Vec<u8>>, StoreError>;

    /// The latest, newest first.
    async fn versions(&self, key: &Key, at: VersionId) -> Result<Vec<Revision>, StoreError>;

    /// Durable once it returns.
    async fn append(
        &self,
        key: &Key,
        commit: Commit,
        patch_chain: PatchChain,
        update: StateUpdate,
    ) -> Result<(), StoreError>;

    async fn update(&self, key: &Key, at: VersionId, update: StateUpdate) -> Result<(), StoreError>;

    /// The feeds whose background fetch is due, longest due first. Each is put off until `again`,
    /// so that one whose fetch never reports back doesn't block the rest.
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError>;

    /// Every tag and date that `find` knows.
    async fn names(&self, key: &Key, at: VersionId) -> Result<Vec<(Validator, Seq)>, StoreError>;

    /// Whether other proxies write to it too.
    fn is_shared(&self) -> bool;

    /// Takes or extends a lease, for `span` by the store's own clock. It only spares the origin:
    /// nothing goes wrong if it runs out.
    async fn acquire(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError>;

    /// Gives that right up, if it is still ours.
    async fn release(&self, lease: Lease<'_>);

    /// Keeps a notice in place of any earlier one of its event, raising its stamp above all others if need be.
    /// Those more than 30 days older are dropped.
    async fn announce(&self, notice: Notice) -> Result<(), StoreError>;

    /// Those with a later stamp, oldest first.
    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError>;

    /// Quick, however many feeds there are.
    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError>;

    /// About `limit` feeds, of one site or of all.
    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError>;

    /// As `StateUpdate::expire_before`, but leaves the notes alone.
    async fn expire(&self, key: &Key, at: VersionId, before: Time) -> Result<(), StoreError>;

    /// Drops a departed item's text and name, and every earlier document, since those may hold it. The item counts as
    /// withdrawn from then on. False if no such item has departed.
    async fn erase_item(&self, key: &Key, at: VersionId, id: ItemId) -> Result<bool, StoreError>;

    /// Drops all that is kept under a key. False if there was nothing.
    async fn remove(&self, key: &Key) -> Result<bool, StoreError>;

    /// All that is kept under a key, as of one moment.
    async fn export(&self, key: &Key) -> Result<Option<Export>, StoreError>;

    /// Puts a whole history in place of the one whose current version is `replaces`, or of none.
    async fn import(&self, key: &Key, replaces: Option<VersionId>, export: Export) -> Result<(), StoreError>;

    /// Makes what was dropped leave the store's files, and gives its room back.
    async fn scrub(&self) -> Result<(), StoreError>;

    async fn close(&self);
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
