//! Which departures count as withdrawals, by what the origin states, the feed's settings and the items' places.

use std::collections::HashSet;

use super::departure::Windows;
use super::pins::Pins;
use super::retraction::{FINAL_RANK, inferred_rank};
use super::{DepartedRecord, Previous, Renames, Rules, Tombstones};
use crate::core::feed::{Item, ItemId, ParsedFeed};
use crate::core::time::Time;

/// What the items' places mean in two successive versions.
#[derive(Default)]
pub struct Order {
    pub shuffles: bool,
    earlier_pins: Pins,
    pub pins: Pins,
}

impl Order {
    pub fn find(windows: &Windows<'_>, previous: Option<&Previous<'_>>, rules: &Rules) -> Self {
        if rules.ranked {
            return Self { shuffles: true, ..Self::default() };
        }
        let former = previous.map_or(&[][..], |previous| previous.former);
        let mut earlier_pins = previous.map(|previous| previous.head.pins.clone()).unwrap_or_default();
        let shuffles =
            previous.is_some_and(|previous| previous.head.shuffles) && !windows.is_in_date_order(&earlier_pins);
        if !shuffles {
            earlier_pins.add_leading(&windows.before);
        }
        let departed = former.iter().map(|item| item.id).collect();
        let mut pins = earlier_pins.next(&windows.before, &windows.after, &scrolled_off(former), &departed);
        if !shuffles {
            pins.add_leading(&windows.after);
        }
        Self { shuffles, earlier_pins, pins }
    }
}

fn scrolled_off(former: &[DepartedRecord]) -> HashSet<ItemId> {
    former.iter().filter(|item| !item.withdrawn).map(|item| item.id).collect()
}

/// Of the items that left, those that count as withdrawn, so that their bytes are dropped.
pub struct Withdrawals<'a> {
    /// A former id is withdrawn, so that its tombstone takes the older copy from a reader that acts on those.
    pub renamed: &'a HashSet<ItemId>,
    settled: HashSet<ItemId>,
    /// These rest on the items' absence alone, which a stale answer explains too.
    inferred: HashSet<ItemId>,
}

impl<'a> Withdrawals<'a> {
    pub fn find(
        windows: &Windows<'_>,
        order: &Order,
        previous: &Previous<'_>,
        parsed: &ParsedFeed,
        renames: &'a Renames,
        rules: &Rules,
        now: Time,
    ) -> Self {
        let mut settled = windows.superseded();
        let tombstones = Tombstones::since(parsed, previous.anchor);
        let is_stated = |item: &Item| parsed.complete || tombstones.covers(item);
        settled.extend(windows.before.iter().filter(|item| is_stated(item)).map(|item| item.id));
        let mut inferred = if rules.ranked || parsed.complete {
            HashSet::new()
        } else if parsed.items.is_empty() || previous.head.has_stayed_empty(rules, now) {
            windows.before.iter().map(|item| item.id).collect()
        } else {
            windows.withdrawn([&order.earlier_pins, &order.pins], &scrolled_off(previous.former), order.shuffles)
        };
        // A lone withdrawal has no others whose return could retract it.
        if inferred.len() == 1 {
            settled.extend(inferred.drain());
        }
        Self { renamed: renames.replaced(), settled, inferred }
    }

    /// The rank of an item's withdrawal, unless it has scrolled off. It stood at that `distance` from the old end.
    pub fn rank(&self, id: ItemId, distance: usize) -> Option<usize> {
        if self.renamed.contains(&id) || self.settled.contains(&id) {
            return Some(FINAL_RANK);
        }
        self.inferred.contains(&id).then(|| inferred_rank(distance))
    }
}
