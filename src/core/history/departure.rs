//! Why an item left: did it scroll off, or did the publisher withdraw it?

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::pins::{Pins, is_older_in_every_way};
use crate::core::feed::{Item, ItemId};

/// Fewer items than this are too often in order by chance.
const MIN_TO_SHOW_ORDER: usize = 4;

/// The items of two successive versions of a feed, one for each id, newest first.
pub struct Windows<'a> {
    pub before: Vec<&'a Item>,
    pub after: Vec<&'a Item>,
}

impl<'a> Windows<'a> {
    /// Takes the items in document order. `rising` is `ParsedFeed::rising_dates` of both documents.
    pub fn new(mut before: Vec<&'a Item>, mut after: Vec<&'a Item>, rising: isize) -> Self {
        if new_post_came_last(&before, &after).unwrap_or(rising > 0) {
            before.reverse();
            after.reverse();
        }
        Self { before, after }
    }

    /// Whether both versions are in strict date order below their top third, where posts may have been pinned. Pinning
    /// changes the order of a feed, but not as shuffling does.
    pub fn is_in_date_order(&self, pins: &Pins) -> bool {
        [&self.before, &self.after].into_iter().all(|items| {
            let others = pins.others(items);
            let lower = &others[(items.len() / 3).saturating_sub(items.len() - others.len())..];
            lower.len() >= MIN_TO_SHOW_ORDER && lower.windows(2).all(|pair| is_older(pair[1], pair[0]))
        })
    }

    /// Of the items that left, those that did so for another reason than scrolling off. `pins` are those of each version,
    /// and `returning` holds the items that had scrolled off before.
    pub fn withdrawn(&self, pins: [&Pins; 2], returning: &HashSet<ItemId>, shuffles: bool) -> HashSet<ItemId> {
        let others = Self { before: pins[0].others(&self.before), after: pins[1].others(&self.after) };
        let mut gone =
            if shuffles { others.withdrawn_in_any_order(returning) } else { others.withdrawn_by_place(returning) };
        // A post that is only unpinned falls back among the others, unless they are all newer. A pin at the old end may
        // have given way to an older one.
        let above_old_end = self.before.iter().rev().skip_while(|item| pins[0].contains(item));
        let would_show = |pin: &Item| others.after.iter().any(|item| is_older_in_every_way(item, pin));
        gone.extend(above_old_end.filter(|item| pins[0].contains(item) && would_show(item)).map(|item| item.id));
        gone
    }

    fn withdrawn_by_place(&self, returning: &HashSet<ItemId>) -> HashSet<ItemId> {
        let by_place = self.withdrawn_by_order(returning);
        if !is_shuffled(&self.before) {
            return by_place;
        }
        // In a feed that is not in date order, the old end by place and by date differ.
        // An item at either one has scrolled off, provided that something newer pushed it.
        let (by_date, was_pushed) = (self.withdrawn_by_date(returning), self.was_pushed());
        let is_withdrawn = |item: &Item| match (by_place.contains(&item.id), by_date.contains(&item.id)) {
            (position, date) if position == date => position,
            _ => !was_pushed(item),
        };
        self.before.iter().filter(|item| is_withdrawn(item)).map(|item| item.id).collect()
    }

    /// The same for a feed that shuffles its items, so that their places say nothing.
    fn withdrawn_in_any_order(&self, returning: &HashSet<ItemId>) -> HashSet<ItemId> {
        let is_dated = self.before.iter().all(|item| item.date().is_some());
        let (by_date, was_pushed) = (self.withdrawn_by_date(returning), self.was_pushed());
        let is_withdrawn = |item: &Item| !was_pushed(item) && (!is_dated || by_date.contains(&item.id));
        self.before.iter().filter(|item| is_withdrawn(item)).map(|item| item.id).collect()
    }

    /// Gives the test of whether anything has arrived that may be newer than an item.
    fn was_pushed(&self) -> impl Fn(&Item) -> bool + use<> {
        let known = ids(&self.before);
        let newest_arrival = self.after.iter().filter(|item| !known.contains(&item.id)).map(|item| item.date()).max();
        move |item| newest_arrival.is_some_and(|arrival| arrival.is_none() || arrival >= item.date())
    }

    fn withdrawn_by_date(&self, returning: &HashSet<ItemId>) -> HashSet<ItemId> {
        let sorted = |items: &[&'a Item]| {
            let mut items = items.to_vec();
            items.sort_by_key(|item| Reverse(item.date()));
            items
        };
        Self { before: sorted(&self.before), after: sorted(&self.after) }.withdrawn_by_order(returning)
    }

    fn withdrawn_by_order(&self, returning: &HashSet<ItemId>) -> HashSet<ItemId> {
        let places: HashMap<ItemId, usize> = self.before.iter().enumerate().map(|(at, item)| (item.id, at)).collect();
        let oldest_in_place = self.oldest_in_place(&places);
        let filler = self.after.last().filter(|item| !places.contains_key(&item.id));
        // A filler that is newer than the item takes the place of a pin at the old end.
        let fills_gap_of = |item: &Item| {
            filler.is_some_and(|filler| {
                is_older(filler, item) || (returning.contains(&filler.id) && !is_older_in_every_way(item, filler))
            })
        };
        let staying = ids(&self.after);
        let left = self.before.iter().enumerate().filter(|(_, item)| !staying.contains(&item.id));
        left.filter(|&(at, item)| oldest_in_place > Some(at) || fills_gap_of(item)).map(|(_, item)| item.id).collect()
    }

    /// The former place of the oldest item that kept its place. Those that did are the longest run
    /// whose order is unchanged; an edit that lifts an old post to the top is no part of it.
    fn oldest_in_place(&self, places: &HashMap<ItemId, usize>) -> Option<usize> {
        let latest = |item: &Item| item.published.max(item.updated);
        let is_sorted_by_edit =
            self.after.len() >= self.before.len() && self.after.is_sorted_by_key(|item| Reverse(latest(item)));
        // Unless the order is known to follow `updated`, a new one says nothing about a post's place.
        let follows_updated = !self.before.is_sorted_by_key(|item| Reverse(item.published));
        let was_lifted = |was: &Item, now: &Item| {
            is_sorted_by_edit && (now.date() > was.date() || (follows_updated && latest(now) > latest(was)))
        };
        let mut newest_arrival_below = None;
        let mut candidates = Vec::new();
        for item in self.after.iter().rev() {
            match places.get(&item.id) {
                None => newest_arrival_below = newest_arrival_below.max(item.date()),
                Some(&at) => {
                    let overtook = self.before[at].date().is_some_and(|date| newest_arrival_below > Some(date));
                    candidates.extend((!overtook && !was_lifted(self.before[at], item)).then_some(at));
                }
            }
        }
        // Patience sorting: `ends[n]` is the smallest place that ends a rising run of n + 1.
        let mut ends: Vec<usize> = Vec::new();
        for at in candidates.into_iter().rev() {
            let length = ends.partition_point(|&end| end < at);
            match ends.get_mut(length) {
                Some(end) => *end = at,
                None => ends.push(at),
            }
        }
        ends.last().copied()
    }

    /// An item with neither id nor link becomes another when it is edited, but keeps its newer neighbour. Sending both
    /// would double the post.
    pub fn superseded(&self) -> HashSet<ItemId> {
        let (known, staying) = (ids(&self.before), ids(&self.after));
        let is_new_and_nameless = |item: &Item| item.name.is_none() && !known.contains(&item.id);
        let followed: HashSet<ItemId> =
            self.after.windows(2).filter(|pair| is_new_and_nameless(pair[1])).map(|pair| pair[0].id).collect();
        let edited = self.before.windows(2).filter(|pair| pair[1].name.is_none() && followed.contains(&pair[0].id));
        edited.map(|pair| pair[1].id).filter(|id| !staying.contains(id)).collect()
    }
}

fn ids(items: &[&Item]) -> HashSet<ItemId> {
    items.iter().map(|item| item.id).collect()
}

fn is_older(item: &Item, than: &Item) -> bool {
    item.date().zip(than.date()).is_some_and(|(date, other)| date < other)
}

/// Whether a post that is newer than all known ones came in at the end. That shows which end is the new one better than
/// the order of dates does, which edits can upset.
fn new_post_came_last(before: &[&Item], after: &[&Item]) -> Option<bool> {
    let newest = before.iter().filter_map(|item| item.date()).max()?;
    let known = ids(before);
    let is_new = |item: &Item| !known.contains(&item.id) && item.date() > Some(newest);
    let (first, last) = (is_new(after.first()?), is_new(after.last()?));
    (first != last).then_some(last)
}

/// Whether every item has a date of publication, yet neither that nor its last edit explains the order.
fn is_shuffled(items: &[&Item]) -> bool {
    items.iter().all(|item| item.published.is_some())
        && !items.is_sorted_by_key(|item| Reverse(item.published))
        && !items.is_sorted_by_key(|item| Reverse(item.published.max(item.updated)))
}
