//! What the log knows of an item.

use crate::core::digest::Digest;
use crate::core::feed::{DetachedItem, ItemId, ParsedFeed};
use crate::core::time::Time;

use super::Seq;

/// An item's change record. It stays with the item when that leaves the feed, and when it returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeRecord {
    /// The version in which it last appeared, changed or was withdrawn, and that version's date.
    pub changed: Seq,
    pub changed_on: Time,
    /// How often that has happened.
    pub updates: u32,
    /// Its distance from the feed's old end in that version, from 1. For a withdrawn item, see `retraction`.
    pub rank: u32,
    /// The archive page that was open when it first appeared.
    pub page: i64,
}

/// A position in the order of all changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChangePosition {
    pub seq: Seq,
    pub rank: u32,
    pub id: ItemId,
}

impl ChangePosition {
    /// The position before every change of that version.
    pub fn before(seq: Seq) -> Self {
        Self { seq, rank: 0, id: ItemId(Digest(0)) }
    }
}

/// An item of the last document that had items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live {
    pub id: ItemId,
    pub change: ChangeRecord,
    /// An ignored element in it has changed since.
    pub held_back: bool,
}

impl Live {
    pub fn position(&self) -> ChangePosition {
        ChangePosition { seq: self.change.changed, rank: self.change.rank, id: self.id }
    }
}

/// How an item left the feed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    ScrolledOff(Vec<DetachedItem>),
    /// Only the text of its id is kept, if it had one.
    Withdrawn(Option<Box<str>>),
}

impl Removal {
    /// The tombstone for a withdrawn item (RFC 6721), unless the document has the origin's own.
    pub fn tombstone(&self, change: &ChangeRecord, frame: &ParsedFeed) -> Option<String> {
        let Self::Withdrawn(Some(name)) = self else { return None };
        let is_wanted = frame.takes_tombstones() && !frame.deletions.iter().any(|own| *own.name == **name);
        is_wanted.then(|| frame.tombstone(name, change.changed_on))
    }
}

/// The items with one id, after they left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departed {
    pub id: ItemId,
    pub change: ChangeRecord,
    /// Readers with an earlier version lack it. It is `change.changed`, or a later version that had to resend it.
    pub owed_until: Seq,
    pub removal: Removal,
}

impl Departed {
    pub fn new(id: ItemId, change: ChangeRecord, removal: Removal) -> Self {
        Self { id, change, owed_until: change.changed, removal }
    }

    pub fn position(&self) -> ChangePosition {
        ChangePosition { seq: self.owed_until, rank: self.change.rank, id: self.id }
    }
}

/// What stays known of a departed item even when its bytes have expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DepartedRecord {
    pub id: ItemId,
    pub change: ChangeRecord,
    pub withdrawn: bool,
}
