//! The 200 for a reader that asks for no delta: the current items or the window, and then what else it lacks.

use std::cmp::Reverse;

use super::delta::{Delta, fit_scrolled_off};
use super::window::{WindowEntry, WindowIndex};
use super::{Departed, Seq};
use crate::core::feed::{Document, FittedItem, Item, ItemId, assemble_after};

/// What follows the current items.
#[derive(Clone, Copy, Debug)]
pub enum Appended {
    /// What a reader at this version lacks.
    Since(Seq),
    /// The items that have scrolled off the origin's feed, but not yet left the window.
    Burst,
}

/// `departed` holds the items that have scrolled off since the reader's version or the burst's start, newest first.
pub fn catch_up(
    document: &Document,
    window: &[WindowEntry],
    appended: Appended,
    departed: &[Departed],
    max_size: usize,
) -> Delta {
    let Ok(parsed) = &document.parsed else { return Delta::of_opaque(departed) };
    let window = WindowIndex::of(window);
    // A change outside the window brings no item back, since readers would take it for new.
    let is_wanted = |id: ItemId| match appended {
        Appended::Since(base) => window.outside(id).is_none_or(|entry| entry.changed > base),
        Appended::Burst => window.holds(id),
    };
    let keep = window.keep(parsed);
    let cut = parsed.items.iter().zip(&keep).filter(|(_, keep)| !**keep).map(|(item, _)| item);
    let (mut owed, dropped): (Vec<&Item>, Vec<&Item>) = cut.partition(|item| is_wanted(item.id));
    if parsed.is_oldest_first() {
        owed.reverse();
    }
    owed.sort_by_key(|item| Reverse(window.outside(item.id).map(|entry| entry.arrival)));

    let room =
        max_size.saturating_sub(document.bytes.len()) + dropped.iter().map(|item| item.span.len()).sum::<usize>();
    let (scrolled_off, left_out) = fit_scrolled_off(parsed, departed.iter().filter(|each| is_wanted(each.id)), room);
    let older: Vec<_> = owed.into_iter().map(|item| FittedItem::own(document, item)).chain(scrolled_off).collect();
    let catches_up = !older.is_empty();
    let bytes = (catches_up || keep.contains(&false)).then(|| assemble_after(document, parsed, &keep, &older));
    Delta { bytes, left_out, catches_up }
}
