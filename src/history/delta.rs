//! What a reader lacks, as a document.

use std::collections::HashSet;

use super::{Live, ScrolledOff, Seq, by_id};
use crate::feed::{Cut, Document, Fitted, ItemId, assemble};

#[derive(Debug)]
pub struct Delta {
    /// `None` where the whole document says all the same.
    pub bytes: Option<Vec<u8>>,
    /// How many of the scrolled-off items are past the size limit, or don't fit the current frame.
    pub left_out: usize,
}

/// The delta from `base`. `scrolled_off` holds those that changed after it, newest first.
pub fn delta(document: &Document, live: &[Live], base: Seq, scrolled_off: &[ScrolledOff], max_size: usize) -> Delta {
    let Ok(cut) = &document.cut else { return Delta { bytes: None, left_out: scrolled_off.len() } };
    let known = by_id(live);
    let keep: Vec<bool> =
        cut.items.iter().map(|item| known.get(&item.id).is_none_or(|entry| entry.changed > base)).collect();

    let dropped: usize = cut.items.iter().zip(&keep).filter(|(_, keep)| !**keep).map(|(item, _)| item.span.len()).sum();
    let mut room = max_size.saturating_sub(document.bytes.len()) + dropped;
    let present: HashSet<ItemId> = cut.items.iter().map(|item| item.id).collect();
    let (mut older, mut included) = (Vec::new(), 0);
    for group in scrolled_off.iter().filter(|group| !present.contains(&group.id)) {
        let Some(fitted) = group.items.iter().map(|item| item.fit(cut)).collect::<Option<Vec<_>>>() else { continue };
        let Some(rest) = room.checked_sub(fitted.iter().map(|item| item.bytes.len()).sum()) else { break };
        room = rest;
        included += 1;
        older.extend(fitted);
    }
    Delta { bytes: subset(document, cut, keep, &older), left_out: scrolled_off.len() - included }
}

/// The document with only the items in `keep`, and `older`; `None` if that is the whole of it.
pub fn subset(document: &Document, cut: &Cut, mut keep: Vec<bool>, older: &[Fitted]) -> Option<Vec<u8>> {
    if older.is_empty() && !keep.contains(&true) {
        // Given no item, some readers keep their old tag and ask again for ever.
        let newest = cut.items.iter().rev().max_by_key(|item| item.date())?.id;
        keep = cut.items.iter().map(|item| item.id == newest).collect();
    }
    (!older.is_empty() || keep.contains(&false)).then(|| assemble(document, cut, &keep, older))
}
