//! What a reader lacks, as a document.

use std::collections::HashSet;

use super::{Departed, Live, Removal, Seq, by_id};
use crate::core::feed::{Document, FittedItem, ItemId, ParsedFeed, assemble_with};

/// Which changes a delta holds.
#[derive(Clone, Copy, Debug)]
pub struct DeltaRange<'a> {
    pub base: Seq,
    /// The last version that the delta covers, if `page_items` stops it short of the current one.
    pub stop: Option<Seq>,
    /// The URL from which a reader can fetch the rest at once.
    pub next: Option<&'a str>,
    pub max_size: usize,
}

/// The body of a 226, or of a 200 that is not the version's own document.
#[derive(Debug)]
pub struct Delta {
    /// It is `None` if the delta would be the whole document.
    pub bytes: Option<Vec<u8>>,
    /// How many of the scrolled-off items are past the size limit, or don't fit the current frame.
    pub left_out: usize,
    /// It says something that a plain 200 doesn't.
    pub catches_up: bool,
}

impl Delta {
    pub(super) fn of_opaque(departed: &[Departed]) -> Self {
        Self { bytes: None, left_out: departed.len(), catches_up: false }
    }
}

/// Where a delta is cut so that it has at most `cap` items, given the version of each change in it.
/// A first version that brings more goes whole.
pub fn page_stop(mut changes: Vec<Seq>, cap: usize, current: Seq) -> Option<Seq> {
    changes.sort_unstable();
    let one_too_many = *changes.get(cap)?;
    let stop = changes.into_iter().take_while(|&seq| seq < one_too_many).last().unwrap_or(one_too_many);
    (stop < current).then_some(stop)
}

/// `departed` holds the items that left and lie within `extent`, newest first.
pub fn delta(document: &Document, live: &[Live], extent: DeltaRange<'_>, departed: &[Departed]) -> Delta {
    let Ok(parsed) = &document.parsed else { return Delta::of_opaque(departed) };
    let known = by_id(live);
    let is_within = |seq| seq > extent.base && extent.stop.is_none_or(|stop| seq <= stop);
    let keep: Vec<bool> = parsed
        .items
        .iter()
        .map(|item| known.get(&item.id).is_none_or(|entry| is_within(entry.change.changed)))
        .collect();

    let dropped: usize =
        parsed.items.iter().zip(&keep).filter(|(_, keep)| !**keep).map(|(item, _)| item.span.len()).sum();
    let room = extent.max_size.saturating_sub(document.bytes.len()) + dropped;
    let (older, left_out) = fit_scrolled_off(parsed, departed.iter(), room);
    let mut preface: String =
        absent(parsed, departed.iter()).filter_map(|each| each.removal.tombstone(&each.change, parsed)).collect();
    // A `next` link of the origin's own is never replaced.
    let own = parsed.linked("next");
    let next = extent.next.filter(|_| own.is_none_or(str::is_empty));
    preface.extend(next.map(|next| parsed.link("next", next)));
    let mut bytes = subset(document, parsed, &preface, keep, &older);
    if let Some(bytes) = bytes.as_mut().filter(|_| next.is_some() && own.is_some()) {
        document.drop_blank_next(bytes);
    }
    // A page that happens to be the whole document must still not get that document's tag.
    let bytes = bytes.or_else(|| extent.stop.map(|_| document.bytes.to_vec()));
    Delta { bytes, left_out, catches_up: extent.stop.is_some() || !departed.is_empty() }
}

fn absent<'a>(parsed: &ParsedFeed, departed: impl Iterator<Item = &'a Departed>) -> impl Iterator<Item = &'a Departed> {
    let present: HashSet<ItemId> = parsed.items.iter().map(|item| item.id).collect();
    departed.filter(move |each| !present.contains(&each.id))
}

/// Adapts scrolled-off items to the frame until they take `room` bytes, and counts those that are left out.
pub(super) fn fit_scrolled_off<'a>(
    parsed: &ParsedFeed,
    departed: impl Iterator<Item = &'a Departed>,
    room: usize,
) -> (Vec<FittedItem>, usize) {
    let (mut older, mut left_out, mut room) = (Vec::new(), 0, Some(room));
    for each in absent(parsed, departed) {
        let Removal::ScrolledOff(items) = &each.removal else { continue };
        let fitted = items.iter().map(|item| item.fit(parsed)).collect::<Option<Vec<_>>>();
        room = room.and_then(|room| room.checked_sub(fitted.iter().flatten().map(|item| item.bytes.len()).sum()));
        match fitted.filter(|_| room.is_some()) {
            Some(fitted) => older.extend(fitted),
            None => left_out += 1,
        }
    }
    (older, left_out)
}

/// The document with `preface`, only the items in `keep`, and `older`; `None` if that is the whole of it.
pub fn subset(
    document: &Document,
    parsed: &ParsedFeed,
    preface: &str,
    mut keep: Vec<bool>,
    older: &[FittedItem],
) -> Option<Vec<u8>> {
    if older.is_empty() && !keep.contains(&true) {
        // Given no item, some readers keep their old tag and ask again for ever.
        let newest = parsed.items.iter().rev().max_by_key(|item| item.date()).map(|item| item.id);
        keep = parsed.items.iter().map(|item| Some(item.id) == newest).collect();
    }
    let differs = !preface.is_empty() || !older.is_empty() || keep.contains(&false);
    differs.then(|| assemble_with(document, parsed, preface, &keep, older))
}
