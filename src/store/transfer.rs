//! All that is kept of one feed, in a form that every store can give and take.

use async_trait::async_trait;

use super::{FeedRecord, Revision, StoreError, encoding};
use crate::core::history::{Departed, Former, Removal, Seq, Validator, VersionId};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::time::Time;

/// Takes whole feeds out of a store, and puts them in.
#[async_trait]
pub trait Transfer: Send + Sync {
    /// Reads all that is kept under a key, as of one moment.
    async fn export(&self, key: &Key) -> Result<Option<Export>, StoreError>;

    /// Puts a whole history in place of the one whose current version is `replaces`, or of none.
    async fn import(&self, key: &Key, replaces: Option<VersionId>, export: Export) -> Result<(), StoreError>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub record: FeedRecord,
    pub next_fetch: Option<Time>,
    /// Requests for its URL are keyed by the same headers as it is.
    pub sets_varies: bool,
    /// Packed.
    pub contents: Vec<u8>,
    /// Oldest first, as are the lists below.
    pub names: Vec<(Validator, Seq)>,
    pub revisions: Vec<Revision>,
    pub departures: Vec<Departure>,
    pub documents: Vec<Base>,
}

/// A departed item as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Departure {
    pub former: Former,
    pub owed_until: Seq,
    pub resent_from: Option<Seq>,
    pub left_seq: Seq,
    pub left_at: Time,
    pub size: u64,
    /// Its fate, until that expires.
    pub packed: Option<Vec<u8>>,
}

impl Departure {
    pub(super) fn of(departed: &Departed, left_seq: Seq, left_at: Time) -> std::io::Result<Self> {
        let Departed { id, trail, owed_until, ref removal } = *departed;
        let (withdrawn, size) = match removal {
            Removal::ScrolledOff(items) => (false, items.iter().map(|item| item.bytes.len() as u64).sum()),
            Removal::Withdrawn(_) => (true, 0),
        };
        let (former, packed) = (Former { id, trail, withdrawn }, Some(encoding::write_fate(removal)?));
        Ok(Self { former, owed_until, resent_from: None, left_seq, left_at, size, packed })
    }
}

/// A document that can be the base of a byte delta.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    pub seq: Seq,
    pub tag: Tag,
    pub sha256: Sha256,
    /// When the next one came, and the patch that leads back from that.
    pub replaced: Option<(Time, Vec<u8>)>,
}
