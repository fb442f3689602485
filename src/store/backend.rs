//! What SQLite and Valkey each do for a feed's log: check preconditions, apply writes and read rows, all atomically.

use std::collections::HashMap;
use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::JoinError;

use super::{BaseDocument, DepartedRow, Revision, StoreError};
use crate::core::feed::ItemId;
use crate::core::history::{ChangePosition, Seq, Validator, VersionId};
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::runtime::task::TaskError;
use crate::runtime::workers::Workers;

/// A place that keeps rows. `log.rs` makes a `FeedLog` of it.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn execute(&self, key: &Key, transaction: Transaction) -> Result<Rows, Fault>;

    /// Words a fault for the operator.
    fn error(&self, fault: Fault) -> StoreError;

    fn workers(&self) -> &StoreWorkers;
}

/// Where stored values are compressed and decompressed. The pools are bounded, because each task holds a document and
/// a compressor's memory. There are two, so that a burst of commits delays no reader.
pub struct StoreWorkers {
    pub packing: Workers,
    pub unpacking: Workers,
}

impl StoreWorkers {
    pub fn for_this_machine() -> Self {
        Self { packing: Workers::for_this_machine(), unpacking: Workers::for_this_machine() }
    }
}

/// A `StoreError` that does not name its store yet.
pub enum Fault {
    VersionConflict,
    /// The rows that a call rests on have changed, though the version has not. The call can be tried again.
    RowsChanged,
    Unavailable(String),
    Refused(String),
    /// A stored value cannot be decoded.
    Damaged(String),
}

impl Fault {
    pub fn named(self, store: String) -> StoreError {
        match self {
            Self::VersionConflict => StoreError::VersionConflict,
            Self::RowsChanged => StoreError::Unavailable { store, cause: "a feed keeps changing".to_owned() },
            Self::Unavailable(cause) => StoreError::Unavailable { store, cause },
            Self::Refused(cause) => StoreError::Refused { store, cause },
            Self::Damaged(how) => StoreError::Refused { store, cause: format!("has a damaged feed ({how})") },
        }
    }
}

/// In this folder only the decoders of stored values return such errors.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<TaskError> for Fault {
    fn from(error: TaskError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<JoinError> for Fault {
    fn from(error: JoinError) -> Self {
        TaskError::from(error).into()
    }
}

/// One atomic step on one feed. If the preconditions hold, the writes are applied, and then the reads are made.
#[derive(Default)]
pub struct Transaction {
    /// Names the call in Valkey's slow log.
    pub name: &'static str,
    pub expect: Expect,
    /// Reads that must still give these rows. A fill, an expiry or an erasure changes rows but not the version.
    pub unchanged: Option<(Vec<Read>, Rows)>,
    pub writes: Vec<Write>,
    /// The writes must be on the disk before the call returns.
    pub is_durable: bool,
    pub reads: Vec<Read>,
    /// The rows may come back as the `unchanged` of a later transaction.
    pub is_for_plan: bool,
}

/// The precondition on a feed's current version.
#[derive(Clone, Copy, Default)]
pub enum Expect {
    #[default]
    Any,
    /// `None` requires that there is no such feed.
    Version(Option<VersionId>),
}

/// A read, which adds what it finds to the `Rows`.
#[derive(Clone, Debug)]
pub enum Read {
    /// The head, the fetch state and the time of the next fetch.
    Record,
    /// The request headers that tell the feeds at this URL apart.
    Varies,
    Contents,
    Validator(Validator),
    ValidatorsUpTo(Seq),
    FirstDateFrom(Time),
    DateOf(Seq),
    Revision(Seq),
    /// A departed item, without its text.
    Item(ItemId),
    /// Up to so many departed items that still have their text, without that text.
    Items(ItemRange, usize),
    Text(ItemId),
    /// The bases for byte deltas, oldest first, without their patches.
    Documents,
    Patch(Seq),
    PatchSize(Seq),
    /// All of the above but `Varies` and `PatchSize`, in any order.
    Everything,
}

impl Read {
    /// Whether it may fetch megabytes.
    pub fn is_bulky(&self) -> bool {
        matches!(
            self,
            Self::Contents | Self::Item(_) | Self::Items(..) | Self::Text(_) | Self::Patch(_) | Self::Everything
        )
    }
}

/// A range of one of the indexes of departed items, in that index's order.
#[derive(Clone, Copy, Debug)]
pub enum ItemRange {
    All,
    After(ChangePosition),
    /// The latest comes first.
    Withdrawn,
    Page(i64),
    BeforePage(i64),
    ShortId(u64),
    LeftBefore(Time),
}

/// What the reads of a transaction found.
#[derive(Debug, Default, PartialEq)]
pub struct Rows {
    /// Whether the feed existed before the writes. This is set only under `Expect::Any`.
    pub exists: bool,
    pub head: String,
    pub state: String,
    pub next_fetch: Option<Time>,
    pub varies: Option<String>,
    pub contents: Vec<u8>,
    pub validators: Vec<(Validator, Seq)>,
    pub revisions: Vec<Revision>,
    pub items: Vec<DepartedRow>,
    pub texts: HashMap<ItemId, Vec<u8>>,
    pub documents: Vec<BaseDocument>,
    pub patches: HashMap<Seq, Vec<u8>>,
    pub patch_sizes: HashMap<Seq, usize>,
    /// Valkey checks `unchanged` by this hash of its reply, and numbers new items on from `last_order`.
    pub digest: String,
    pub last_order: u64,
}

/// A write, which needs no decision. One that changes an item carries the stored row, which locates its index entries.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Deletes the feed's history. A `PutVersion` and a `PutState` must follow.
    Clear,
    /// Deletes the feed, and what its URL varies by.
    Remove,
    PutVersion {
        id: VersionId,
        head: String,
        contents: Bytes,
    },
    PutState {
        state: String,
        next_fetch: Option<Time>,
    },
    PutVaries(String),
    AddValidator(Validator, Seq),
    DeleteValidator(Validator, Seq),
    AddRevision(Revision),
    DeleteRevision(Seq),
    /// Adds an item as the last in the order of leaving.
    AddItem(DepartedRow),
    DeleteItem(DepartedRow),
    /// Replaces the row of an item that keeps its text.
    UpdateItem {
        old: DepartedRow,
        new: DepartedRow,
    },
    /// Stores this row, and deletes the item's text.
    DropText(DepartedRow),
    PutDocument(BaseDocument, Option<Vec<u8>>),
    DeleteDocument(Seq),
}
