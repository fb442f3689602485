//! All that is kept of one feed, in a form that every store can give and take.

use std::io;

use async_trait::async_trait;

use super::backend::Rows;
use super::{FeedRecord, Revision, StoreError, encoding};
use crate::core::history::{Departed, DepartedRecord, Removal, Seq, Validator, VersionId};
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

/// One feed's whole history. Each list has the oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub record: FeedRecord,
    pub next_fetch: Option<Time>,
    /// Requests for the feed's URL are keyed by the same headers as the feed is.
    pub sets_varies: bool,
    /// The current document, in its stored form.
    pub contents: Vec<u8>,
    pub validators: Vec<(Validator, Seq)>,
    pub revisions: Vec<Revision>,
    pub departures: Vec<DepartedRow>,
    /// Each comes with the patch that leads back to it from the next.
    pub documents: Vec<(BaseDocument, Option<Vec<u8>>)>,
}

impl Export {
    pub(super) fn of(key: &Key, mut rows: Rows) -> io::Result<Self> {
        rows.validators.sort_by_key(|&(validator, seq)| (seq, matches!(validator, Validator::Tag(_))));
        rows.revisions.sort_by_key(|revision| revision.seq);
        rows.items.sort_by_key(|item| item.order);
        for item in &mut rows.items {
            (item.order, item.packed) = (0, rows.texts.remove(&item.former.id));
        }
        Ok(Self {
            record: encoding::read_record(&rows.head, &rows.state)?,
            next_fetch: rows.next_fetch,
            sets_varies: rows.varies == Some(encoding::write_varies(key)),
            contents: rows.contents,
            validators: rows.validators,
            revisions: rows.revisions,
            departures: rows.items,
            documents: rows.documents.iter().map(|base| (*base, rows.patches.remove(&base.seq))).collect(),
        })
    }
}

/// A departed item as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DepartedRow {
    pub former: DepartedRecord,
    /// Readers from `resent_from` up to the version before `owed_until` are sent the item again.
    pub owed_until: Seq,
    pub resent_from: Option<Seq>,
    pub left_seq: Seq,
    pub left_at: Time,
    pub size: u64,
    /// Its place in the order of leaving. Each store gives its own numbers, so this is 0 outside one.
    pub order: u64,
    /// Its text, compressed, unless that has expired or was not read.
    pub packed: Option<Vec<u8>>,
}

impl DepartedRow {
    pub(super) fn all(departed: &[Departed], left_seq: Seq, left_at: Time) -> io::Result<Vec<Self>> {
        let pack = |&Departed { id, change, owed_until, ref removal }: &Departed| {
            let (withdrawn, size) = match removal {
                Removal::ScrolledOff(items) => (false, items.iter().map(|item| item.bytes.len() as u64).sum()),
                Removal::Withdrawn(_) => (true, 0),
            };
            let (former, packed) = (DepartedRecord { id, change, withdrawn }, Some(encoding::write_removal(removal)?));
            Ok(Self { former, owed_until, resent_from: None, left_seq, left_at, size, order: 0, packed })
        };
        departed.iter().map(pack).collect()
    }

    pub(super) fn unpack(&self, packed: Option<&Vec<u8>>) -> io::Result<Departed> {
        let DepartedRecord { id, change, withdrawn } = self.former;
        let removal = encoding::read_removal(packed.ok_or_else(encoding::malformed)?, withdrawn)?;
        Ok(Departed { id, change, owed_until: self.owed_until, removal })
    }
}

/// A document that can be the base of a byte delta.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BaseDocument {
    pub seq: Seq,
    pub tag: Tag,
    pub sha256: Sha256,
    /// When the next document came. Only a document that has been replaced has a patch.
    pub replaced_at: Option<Time>,
}
