//! The 200 for a reader that asks for no delta: the current items or the window, and then what else it lacks.

use std::cmp::Reverse;

use super::delta::{Delta, fit_scrolled_off};
use super::window::WindowIndex;
use super::{Contents, Departed, Seq};
use crate::core::feed::{Document, FittedItem, Item, assemble_after};

/// Which items follow the current ones.
#[derive(Clone, Copy, Debug)]
pub struct CatchUpRange {
    /// The reader's version.
    pub base: Seq,
    /// Whether those count as current that have scrolled off the origin's feed, but not yet left the window.
    pub with_burst: bool,
    pub max_size: usize,
}

/// `departed` holds the items that have scrolled off since the reader's version or the burst's start, newest first.
pub fn catch_up(document: &Document, contents: &Contents, range: CatchUpRange, departed: &[Departed]) -> Delta {
    let Ok(parsed) = &document.parsed else { return Delta::of_opaque(departed) };
    let window = WindowIndex::of(&contents.window);
    let keep = window.keep(parsed);
    // A change outside the window brings no item back, and nor does a return, since readers would take it for new.
    let is_owed = |id| window.outside(id).is_none_or(|entry| entry.changed > range.base);
    let is_in_burst = |each: &Departed| range.with_burst && window.holds(each.id);
    let is_missed = |each: &Departed| {
        let returned = contents.returns.iter().find(|returned| returned.id == each.id.short());
        returned.map_or(each.owed_until, |returned| returned.changed) > range.base && is_owed(each.id)
    };

    let cut = parsed.items.iter().zip(&keep).filter(|(_, keep)| !**keep).map(|(item, _)| item);
    let (mut owed, dropped): (Vec<&Item>, Vec<&Item>) = cut.partition(|item| is_owed(item.id));
    if parsed.is_oldest_first() {
        owed.reverse();
    }
    owed.sort_by_key(|item| Reverse(window.outside(item.id).map(|entry| entry.arrival)));
    let catches_up = !owed.is_empty() || departed.iter().any(|each| is_missed(each) && !is_in_burst(each));

    let dropped: usize = dropped.iter().map(|item| item.span.len()).sum();
    let room = range.max_size.saturating_sub(document.bytes.len()) + dropped;
    let wanted = departed.iter().filter(|each| is_in_burst(each) || is_missed(each));
    let (scrolled_off, left_out) = fit_scrolled_off(parsed, wanted, room);
    let older: Vec<_> = owed.into_iter().map(|item| FittedItem::own(document, item)).chain(scrolled_off).collect();
    let bytes = (!older.is_empty() || keep.contains(&false)).then(|| assemble_after(document, parsed, &keep, &older));
    Delta { bytes, left_out, catches_up }
}
