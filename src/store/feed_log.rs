//! The log of each feed: its versions, the items that have left it, and patches back to its earlier documents.
//!
//! A call that takes `at` fails with `VersionConflict` unless that is the feed's current version.

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderName};

use super::StoreError;
use crate::core::feed::ItemId;
use crate::core::history::{
    ChangePosition, ChangeSummary, Commit, Contents, Departed, DepartedRecord, LogHead, Seq, Validator, VersionId,
};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::time::Time;

/// Everything that can be done with one feed's log.
pub trait FeedLog: CurrentLog + VersionIndex + DepartedLog + Patches + LogChanges {}
impl<T: CurrentLog + VersionIndex + DepartedLog + Patches + LogChanges> FeedLog for T {}

/// Reads a feed's current version.
#[async_trait]
pub trait CurrentLog: Send + Sync {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError>;

    async fn contents(&self, key: &Key, at: VersionId) -> Result<Contents, StoreError>;

    /// Gives the document in gzip, if it is stored like that, which costs no more than reading it.
    async fn gzipped(&self, key: &Key, at: VersionId) -> Result<Option<Bytes>, StoreError>;
}

/// Looks up a feed's versions by their entity tags and dates.
#[async_trait]
pub trait VersionIndex: Send + Sync {
    /// Finds the earliest version with that tag or date.
    async fn find(&self, key: &Key, at: VersionId, validator: Validator) -> Result<Option<Seq>, StoreError>;

    /// Lists every tag and date that `find` knows.
    async fn validators(&self, key: &Key, at: VersionId) -> Result<Vec<(Validator, Seq)>, StoreError>;

    /// Finds the first version from `date` on.
    async fn first_since(&self, key: &Key, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError>;

    /// The result is `None` for a version that shares its date with the one before.
    async fn date_of(&self, key: &Key, at: VersionId, version: Seq) -> Result<Option<Time>, StoreError>;

    /// Lists the latest `REVISIONS` versions, newest first.
    async fn revisions(&self, key: &Key, at: VersionId) -> Result<Vec<Revision>, StoreError>;
}

/// Reads the items that have left a feed.
#[async_trait]
pub trait DepartedLog: Send + Sync {
    async fn departed(
        &self,
        key: &Key,
        at: VersionId,
        filter: DepartedFilter,
        query: DepartedQuery,
    ) -> Result<DepartedItems, StoreError>;

    /// For the first `limit` departed items that a reader at `base` lacks, gives the version that brought each.
    async fn owed_versions(
        &self,
        key: &Key,
        at: VersionId,
        filter: DepartedFilter,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError>;

    /// Finds those of `ids` that have departed, even if their text has expired.
    async fn find_departed(
        &self,
        key: &Key,
        at: VersionId,
        ids: Vec<ItemId>,
    ) -> Result<Vec<DepartedRecord>, StoreError>;
}

/// Reads the patches that lead from a feed's current document back, one version at a time and in that order.
#[async_trait]
pub trait Patches: Send + Sync {
    /// The result is `None` if the document that the client holds is not kept.
    async fn patches_back_to(
        &self,
        key: &Key,
        at: VersionId,
        held: DiffBase,
    ) -> Result<Option<Vec<Vec<u8>>>, StoreError>;

    async fn latest_patches(&self, key: &Key, at: VersionId, limit: usize) -> Result<Vec<Vec<u8>>, StoreError>;
}

/// Changes a feed's log.
#[async_trait]
pub trait LogChanges: Send + Sync {
    /// Commits a version, which is durable once this returns.
    async fn append(&self, key: &Key, commit: Commit, chain: PatchChain, update: StateUpdate)
    -> Result<(), StoreError>;

    /// Records a fetch that brought no new version.
    async fn update(&self, key: &Key, at: VersionId, update: StateUpdate) -> Result<(), StoreError>;

    /// Adds items from before the first version, newest first, except those that the log knows.
    async fn fill(&self, key: &Key, at: VersionId, items: Vec<Departed>, now: Time) -> Result<(), StoreError>;

    /// Drops the text of items that left, and the documents that were replaced, before that time.
    async fn expire(&self, key: &Key, at: VersionId, before: Time) -> Result<(), StoreError>;

    /// Drops a departed item's text and name, and every earlier document, since those may hold it. The item counts as
    /// withdrawn from then on. The result is false if no such item has departed.
    async fn erase_item(&self, key: &Key, at: VersionId, id: ItemId) -> Result<bool, StoreError>;

    /// Drops all that is kept under a key. The result is false if there was nothing.
    async fn remove(&self, key: &Key) -> Result<bool, StoreError>;
}

/// The part of a feed's record that changes with each fetch. Losing the latest costs a fetch, never an item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FetchState {
    pub status: FetchStatus,
    /// The origin's response headers that are stored with the feed.
    pub headers: HeaderMap,
}

/// A feed's current version without its document, and the state of its last fetch.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedRecord {
    pub head: LogHead,
    pub state: FetchState,
}

/// What a store has under a key.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    Feed(Box<FeedRecord>),
    /// The feeds at this URL are kept under keys with these request headers (RFC 9111, section 4.1).
    Varies(Vec<HeaderName>),
}

/// What is written after every fetch.
#[derive(Clone, Debug)]
pub struct StateUpdate {
    pub state: FetchState,
    pub next_fetch: Option<Time>,
    /// The write is followed by `LogChanges::expire` with this time.
    pub expire_before: Time,
}

/// Which kinds of departed item count.
#[derive(Clone, Copy, Debug)]
pub struct DepartedFilter {
    pub left_since: Time,
    pub scrolled_off: bool,
    pub withdrawn: bool,
}

/// Which departed items to read, of those whose text is kept.
#[derive(Clone, Copy, Debug)]
pub enum DepartedQuery {
    /// Those that a reader at `base` lacks, up to a version: withdrawn ones first, then the latest to leave.
    Owed { base: Seq, up_to: Seq, max_bytes: usize },
    /// Those after a position, in the order of changes.
    After { position: ChangePosition, limit: usize },
    /// The latest to be withdrawn.
    Latest { limit: usize },
    /// Those of one archive page.
    Page(i64),
    /// The first of any earlier archive page.
    OneBeforePage(i64),
    /// Those with this `ItemId::short`.
    Item(u64),
}

/// The answer to a `DepartedQuery`.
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

/// A new version's link in the chain of patches, and the limits on what is kept behind it.
#[derive(Debug)]
pub struct PatchChain {
    pub sha256: Sha256,
    /// Turns the new document back into the one before.
    pub patch: Option<Vec<u8>>,
    pub max_patches: usize,
    /// The latest patch is kept even if it alone is larger.
    pub max_bytes: usize,
    /// The tags and dates of versions further back are forgotten.
    pub max_versions: usize,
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
