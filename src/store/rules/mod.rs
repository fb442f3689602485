//! The rules of a feed's log: what each change keeps and prunes. They turn rows into writes, and do no I/O.

pub mod select;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;

use super::backend::{ItemRange, Read, Rows, Write};
use super::{BaseDocument, DepartedRow, Export, PatchChain, REVISIONS, Revision, StateUpdate, encoding};
use crate::core::feed::ItemId;
use crate::core::history::{ChangePosition, Commit, Retraction, Seq, Validator};
use crate::core::policy::key::Key;
use crate::core::time::Time;

/// One transaction expires at most so many items, so that it holds up no other for long.
pub const EXPIRY_BATCH: usize = 1000;

/// A change to a log whose writes depend on what is stored.
pub enum Change {
    Append(Box<Append>),
    /// Adds those of these items, newest first, that the log does not know.
    Fill(Vec<DepartedRow>),
    Expire(Time),
    Erase(ItemId),
}

impl Change {
    /// Lists the reads whose rows `writes` needs.
    pub fn reads(&self) -> Vec<Read> {
        match self {
            Self::Append(append) => append.reads(),
            Self::Fill(items) => items.iter().map(|item| Read::Item(item.former.id)).collect(),
            Self::Expire(before) => vec![Read::Items(ItemRange::LeftBefore(*before), EXPIRY_BATCH), Read::Documents],
            Self::Erase(id) => vec![Read::Item(*id), Read::Documents],
        }
    }

    pub fn writes(&self, rows: &Rows) -> Vec<Write> {
        match self {
            Self::Append(append) => append.writes(rows),
            Self::Fill(items) => {
                let mut known: HashSet<ItemId> = rows.items.iter().map(|item| item.former.id).collect();
                items.iter().rev().filter(|item| known.insert(item.former.id)).cloned().map(Write::AddItem).collect()
            }
            Self::Expire(before) => {
                let texts = rows.items.iter().cloned().map(Write::DropText);
                texts.chain(expire_documents(&rows.documents, *before)).collect()
            }
            Self::Erase(_) => {
                let Some(mut item) = rows.items.first().cloned() else { return Vec::new() };
                (item.former.withdrawn, item.size) = (true, 0);
                [Write::DropText(item)].into_iter().chain(expire_documents(&rows.documents, Time(i64::MAX))).collect()
            }
        }
    }
}

/// Documents go by number, not by time, so that the chain of patches stays unbroken if the clock was set back.
fn expire_documents(documents: &[BaseDocument], before: Time) -> impl Iterator<Item = Write> {
    let last = documents.iter().rposition(|document| document.replaced_at.is_some_and(|at| at < before));
    documents.iter().take(last.map_or(0, |last| last + 1)).map(|document| Write::DeleteDocument(document.seq))
}

/// A commit in its stored form.
pub struct Append {
    /// The writes that depend on no row.
    record: Vec<Write>,
    /// The feed is new or starts over, so nothing earlier is kept.
    clears: bool,
    revision: Revision,
    at: Time,
    /// The newest comes first.
    departed: Vec<DepartedRow>,
    returned: Vec<ItemId>,
    retractions: Vec<Retraction>,
    resend_from: Option<Seq>,
    chain: PatchChain,
}

impl Append {
    /// Compresses the document and the items, which may take a while.
    pub fn new(key: &Key, commit: Commit, chain: PatchChain, update: &StateUpdate) -> io::Result<Self> {
        let Commit { follows, starts_over, at, head, contents, departed, returned, retractions, resend_from, summary } =
            commit;
        let contents = encoding::write_contents(&contents)?.into();
        let mut record = vec![
            Write::PutVersion { id: head.version_id(), head: serde_json::to_string(&head)?, contents },
            Write::PutState { state: encoding::write_state(&update.state)?, next_fetch: update.next_fetch },
        ];
        if follows.is_none() && !key.varies_by().is_empty() {
            record.push(Write::PutVaries(encoding::write_varies(key)));
        }
        let revision = Revision { seq: head.seq, date: head.date, tag: head.tag, summary };
        let (clears, departed) = (starts_over || follows.is_none(), DepartedRow::all(&departed, head.seq, at)?);
        Ok(Self { record, clears, revision, at, departed, returned, retractions, resend_from, chain })
    }

    fn validators(&self) -> [Validator; 2] {
        [Validator::Tag(self.revision.tag), Validator::Date(self.revision.date)]
    }

    /// The tags and dates of this version and of earlier ones are forgotten.
    fn last_forgotten(&self) -> Seq {
        self.revision.seq.saturating_sub(self.chain.max_versions as u64)
    }

    /// These items' stored rows give way, because they have returned or have left once more.
    fn superseded(&self) -> impl Iterator<Item = ItemId> {
        self.returned.iter().copied().chain(self.departed.iter().map(|item| item.former.id))
    }

    fn reads(&self) -> Vec<Read> {
        if self.clears {
            return Vec::new();
        }
        let mut reads = vec![Read::ValidatorsUpTo(self.last_forgotten()), Read::Documents];
        reads.extend(self.validators().map(Read::Validator));
        reads.extend((1..self.revision.seq).rev().take(self.chain.max_patches).map(Read::PatchSize));
        reads.extend(self.superseded().map(Read::Item));
        let retracted = self.retractions.iter().map(|retraction| ChangePosition::before(retraction.version)).min();
        let range = self.resend_from.map(|_| ItemRange::All).or(retracted.map(ItemRange::After));
        reads.extend(range.map(|range| Read::Items(range, usize::MAX)));
        reads
    }

    fn writes(&self, rows: &Rows) -> Vec<Write> {
        let mut writes = Vec::from_iter(self.clears.then_some(Write::Clear));
        writes.extend_from_slice(&self.record);
        self.index_version(rows, &mut writes);
        self.move_items(rows, &mut writes);
        self.extend_chain(rows, &mut writes);
        writes
    }

    /// A tag or date that comes again keeps naming its earliest version, so that a reader who sends it misses nothing.
    fn index_version(&self, rows: &Rows, writes: &mut Vec<Write>) {
        let seq = self.revision.seq;
        let (forgotten, kept): (Vec<_>, Vec<_>) =
            rows.validators.iter().copied().partition(|&(_, version)| version <= self.last_forgotten());
        writes.extend(forgotten.into_iter().map(|(validator, version)| Write::DeleteValidator(validator, version)));
        for validator in self.validators() {
            if kept.iter().all(|&(known, _)| known != validator) {
                writes.push(Write::AddValidator(validator, seq));
            }
        }
        writes.extend(seq.checked_sub(REVISIONS as u64).map(Write::DeleteRevision));
        writes.push(Write::AddRevision(self.revision));
    }

    fn move_items(&self, rows: &Rows, writes: &mut Vec<Write>) {
        let superseded: HashSet<ItemId> = self.superseded().collect();
        for item in &rows.items {
            if superseded.contains(&item.former.id) {
                writes.push(Write::DeleteItem(item.clone()));
            } else if self.retractions.iter().any(|retraction| retraction.covers(&item.former)) {
                // It is left as a scrolled-off item is after `retention`: known, but in no delta or view.
                let mut item = item.clone();
                item.former.withdrawn = false;
                writes.push(Write::DropText(item));
            } else if let Some(new) = self.resent(item) {
                writes.push(Write::UpdateItem { old: item.clone(), new });
            }
        }
        let mut seen = HashSet::new();
        let distinct: Vec<&DepartedRow> = self.departed.iter().filter(|item| seen.insert(item.former.id)).collect();
        for item in distinct.into_iter().rev() {
            writes.push(Write::AddItem(self.resent(item).unwrap_or_else(|| item.clone())));
        }
    }

    /// An item that has left since `resend_from` is owed again to every reader from that version up to this one.
    fn resent(&self, item: &DepartedRow) -> Option<DepartedRow> {
        let from = self.resend_from.filter(|&from| item.left_seq >= from)?;
        let resent_from = Some(item.resent_from.map_or(from, |earlier| earlier.min(from)));
        Some(DepartedRow { owed_until: self.revision.seq, resent_from, ..item.clone() })
    }

    /// The documents are an unbroken chain up to the current one, so without a patch all earlier ones go.
    fn extend_chain(&self, rows: &Rows, writes: &mut Vec<Write>) {
        let (Revision { seq, tag, .. }, chain) = (self.revision, &self.chain);
        let (mut is_kept, mut bytes) = (chain.patch.is_some(), 0);
        for document in rows.documents.iter().rev() {
            let age = seq.saturating_sub(document.seq);
            let new_patch = chain.patch.as_ref().filter(|_| age == 1);
            bytes += new_patch.map(Vec::len).or(rows.patch_sizes.get(&document.seq).copied()).unwrap_or(0);
            let is_over_limit = age > chain.max_patches as u64 || (bytes > chain.max_bytes && age > 1);
            is_kept &= !is_over_limit;
            if !is_kept {
                writes.push(Write::DeleteDocument(document.seq));
            } else if new_patch.is_some() {
                writes.push(Write::PutDocument(
                    BaseDocument { replaced_at: Some(self.at), ..*document },
                    new_patch.cloned(),
                ));
            }
        }
        if chain.max_patches > 0 {
            writes.push(Write::PutDocument(BaseDocument { seq, tag, sha256: chain.sha256, replaced_at: None }, None));
        }
    }
}

/// Gives the writes that put a whole history in place of whatever is there.
pub fn import(key: &Key, export: Export) -> io::Result<Vec<Write>> {
    let (head, contents) = (&export.record.head, export.contents.into());
    let mut writes = vec![
        Write::Clear,
        Write::PutVersion { id: head.version_id(), head: serde_json::to_string(head)?, contents },
        Write::PutState { state: encoding::write_state(&export.record.state)?, next_fetch: export.next_fetch },
    ];
    writes.extend(export.sets_varies.then(|| Write::PutVaries(encoding::write_varies(key))));
    writes.extend(export.validators.into_iter().map(|(validator, seq)| Write::AddValidator(validator, seq)));
    writes.extend(export.revisions.into_iter().map(Write::AddRevision));
    writes.extend(export.departures.into_iter().map(Write::AddItem));
    writes.extend(export.documents.into_iter().map(|(base, patch)| Write::PutDocument(base, patch)));
    Ok(writes)
}
