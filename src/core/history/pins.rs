//! Pinned posts, which keep their place while the feed's other items move past them.
//!
//! A pin says nothing about why its neighbours left, and it leaves from the middle of the feed when it is unpinned. So
//! pins are set apart before departures are judged. Every list here has the newest end first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::core::feed::{Item, ItemId};

/// A feed that seems to have more pins than this is in some order of its own.
const MAX_PINS: usize = 20;
/// A recent post doesn't show by its date that it is pinned, so this many may stand above an old pin.
const MAX_YOUNG_PINS: usize = 2;
/// An item at the old end that outlasts its neighbour looks like that neighbour's deletion. It is taken for a pin once
/// it has done so this many times in a row, or if it is further behind the others than this many times their span.
const OUTLASTED_FOR_PIN: u8 = 3;
const SPANS_BEHIND_FOR_PIN: u32 = 4;

/// What a feed's versions have shown of its pins. Items are named by `ItemId::short`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pins {
    #[serde(rename = "ids")]
    ids: Vec<u64>,
    /// An item at the old end that may be a pin, and how many neighbours it has outlasted.
    #[serde(rename = "outlasting")]
    outlasting: Option<(u64, u8)>,
}

impl Pins {
    pub fn contains(&self, item: &Item) -> bool {
        self.ids.contains(&item.id.short())
    }

    /// Follows a post whose id has changed.
    pub fn rename(&mut self, former: ItemId, new: ItemId) {
        self.ids.iter_mut().filter(|id| **id == former.short()).for_each(|id| *id = new.short());
    }

    /// Adds the posts near the top that are older than the rest, which takes no earlier version to see.
    pub fn add_leading(&mut self, items: &[&Item]) {
        let others = self.others(items);
        let older = older_than_the_last(&others);
        let is_leading = |&(older_above, item): &(usize, &Item)| {
            others.iter().skip(older_above).take(MAX_YOUNG_PINS + 1).any(|other| other.id == item.id)
        };
        self.add(older.into_iter().enumerate().take_while(is_leading).map(|(_, item)| item));
    }

    /// The pins of `after`, given that these are those of `before`. `scrolled_off` and `departed` name the items of
    /// `after` that had scrolled off earlier, and those that had left in any way.
    pub fn next(
        &self,
        before: &[&Item],
        after: &[&Item],
        scrolled_off: &HashSet<ItemId>,
        departed: &HashSet<ItemId>,
    ) -> Self {
        let known: HashSet<ItemId> = before.iter().map(|item| item.id).collect();
        let mut next = self.clone();
        next.ids.retain(|&id| after.iter().any(|item| item.id.short() == id));

        let others = next.others(after);
        next.add(older_than_the_last(&others).into_iter().filter(|item| !known.contains(&item.id)));
        // Without dates, a post is known to be old only if it has been seen to scroll off.
        if others.iter().any(|item| known.contains(&item.id)) {
            next.add(
                others.iter().copied().take_while(|item| item.date().is_none() && scrolled_off.contains(&item.id)),
            );
        }

        let (were, are) = (self.places(before), next.places(after));
        next.ids.retain(|id| were.get(id).zip(are.get(id)).is_none_or(|(was, is)| !is.has_sunk_from(*was)));

        let outlasting = next.outlasting.take_if(|_| after.iter().any(|item| !known.contains(&item.id)));
        if let Some(slide) = Slide::find(before, after, &next, |id| !known.contains(&id) && !departed.contains(&id)) {
            next.learn(&slide, outlasting);
        }
        next
    }

    fn learn(&mut self, slide: &Slide<'_>, outlasting: Option<(u64, u8)>) {
        self.add(slide.passed.iter().copied());
        let Some(first) = slide.at_old_end.first() else { return };
        let earlier = outlasting.filter(|&(id, _)| id == first.id.short()).map_or(0, |(_, count)| count);
        if earlier.saturating_add(1) >= OUTLASTED_FOR_PIN || is_far_behind(first, &slide.moving) {
            self.add(slide.at_old_end.iter().copied());
        } else {
            self.outlasting = Some((first.id.short(), earlier + 1));
        }
    }

    fn add<'a>(&mut self, items: impl Iterator<Item = &'a Item>) {
        let new: Vec<u64> = items.filter(|item| !self.contains(item)).map(|item| item.id.short()).collect();
        if self.ids.len() + new.len() <= MAX_PINS {
            self.ids.extend(new);
        }
    }

    /// The items that are not pinned.
    pub fn others<'a>(&self, items: &[&'a Item]) -> Vec<&'a Item> {
        items.iter().copied().filter(|item| !self.contains(item)).collect()
    }

    fn places(&self, items: &[&Item]) -> HashMap<u64, PinPlace> {
        let (others, mut places) = (items.iter().filter(|item| !self.contains(item)).count(), HashMap::new());
        for (at, item) in items.iter().enumerate().filter(|(_, item)| self.contains(item)) {
            let above = at - places.len();
            places.insert(item.id.short(), PinPlace { above, below: others.saturating_sub(above) });
        }
        places
    }
}

/// How many items that are not pinned stand on each side of a pin.
#[derive(Clone, Copy)]
struct PinPlace {
    above: usize,
    below: usize,
}

impl PinPlace {
    /// A post that moves down with the others has been unpinned, or never was a pin.
    fn has_sunk_from(self, earlier: Self) -> bool {
        self.above > earlier.above && (earlier.below, self.below) != (0, 0)
    }
}

/// A change in which new posts pushed the items down, all but a few that kept their exact places.
struct Slide<'a> {
    /// The items of the earlier version that were pushed down or out.
    moving: Vec<&'a Item>,
    /// Those that kept their places and were passed by others, and those that kept theirs below all others.
    passed: Vec<&'a Item>,
    at_old_end: Vec<&'a Item>,
}

impl<'a> Slide<'a> {
    fn find(before: &[&'a Item], after: &[&'a Item], pins: &Pins, is_new: impl Fn(ItemId) -> bool) -> Option<Self> {
        let is_fixed = |at: usize| before.get(at).zip(after.get(at)).is_some_and(|(was, is)| was.id == is.id);
        let select = |items: &[&'a Item], fixed: bool| -> Vec<(usize, &'a Item)> {
            let others = items.iter().copied().enumerate().filter(|(_, item)| !pins.contains(item));
            others.filter(|&(at, _)| is_fixed(at) == fixed).collect()
        };
        let (moving, moved, fixed) = (select(before, false), select(after, false), select(after, true));
        let (arrived, pushed) = moved.split_at(moved.iter().take_while(|(_, item)| is_new(item.id)).count());
        let keeps_order =
            pushed.len() <= moving.len() && pushed.iter().zip(&moving).all(|(is, was)| is.1.id == was.1.id);
        let &(lowest, _) = pushed.last().filter(|_| !arrived.is_empty() && keeps_order && fixed.len() < moved.len())?;
        let (passed, at_old_end) = fixed.split_at(fixed.partition_point(|&(at, _)| at < lowest));
        let items = |placed: &[(usize, &'a Item)]| placed.iter().map(|&(_, item)| item).collect();
        // In a very short feed, replacing the latest post would look the same.
        let at_old_end = if pushed.len() > 1 { items(at_old_end) } else { Vec::new() };
        Some(Self { moving: items(&moving), passed: items(passed), at_old_end })
    }
}

/// The items that are older than the last, in a feed that is otherwise mostly in order of publication or of editing.
fn older_than_the_last<'a>(items: &[&'a Item]) -> Vec<&'a Item> {
    let Some(oldest) = items.last().and_then(|last| last.date()) else { return Vec::new() };
    if items.is_sorted_by_key(|item| Reverse(item.published.max(item.updated))) {
        return Vec::new();
    }
    let (older, rest): (Vec<&Item>, Vec<&Item>) =
        items.iter().partition(|item| item.date().is_some_and(|date| date < oldest));
    let is_in_order = |pair: &&[&Item]| !is_older_in_every_way(pair[0], pair[1]);
    let in_order = 1 + rest.windows(2).rev().take_while(is_in_order).count();
    if in_order > 1 && in_order * 2 > rest.len() { older } else { Vec::new() }
}

/// Whether `item` belongs below `other`, whether the feed is in order of publication or of editing.
pub fn is_older_in_every_way(item: &Item, other: &Item) -> bool {
    item.date().is_some()
        && item.date() < other.date()
        && item.published.max(item.updated) < other.published.max(other.updated)
}

fn is_far_behind(item: &Item, others: &[&Item]) -> bool {
    let dates = || others.iter().map(|other| other.date());
    let (Some(date), Some(Some(oldest)), Some(Some(newest))) = (item.date(), dates().min(), dates().max()) else {
        return false;
    };
    newest > oldest && oldest.since(date) > newest.since(oldest).saturating_mul(SPANS_BEHIND_FOR_PIN)
}
