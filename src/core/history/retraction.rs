//! Taking back a withdrawal that was inferred from a stale answer.
//!
//! A lagging replica's feed lacks the newest posts, just as if they had been deleted. When one of them returns, the
//! others may be live too, though the feed no longer reaches them. They then get no more tombstones. Their text is not
//! brought back, since a publisher who deleted several posts and restored one would have sent the same documents.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use super::{DepartedRecord, Seq};
use crate::core::feed::{Item, ItemId};

/// The `rank` of a withdrawal that is never retracted: one that the origin stated, as by a tombstone or a new id, or the
/// only one that its version inferred.
pub(super) const FINAL_RANK: usize = 1;

/// The `rank` of one of several inferred withdrawals, by the item's last distance from the feed's old end, from 1.
pub(super) fn inferred_rank(distance: usize) -> usize {
    FINAL_RANK + distance
}

/// Some of the items that were withdrawn in one version, and now count as scrolled off without their text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retraction {
    pub version: Seq,
    pub ranks: RangeInclusive<u32>,
    /// The origin has a tombstone for these by now.
    pub except: HashSet<ItemId>,
}

impl Retraction {
    pub fn covers(&self, item: &DepartedRecord) -> bool {
        is_inferred(item)
            && item.change.changed == self.version
            && self.ranks.contains(&item.change.rank)
            && !self.except.contains(&item.id)
    }
}

fn is_inferred(item: &DepartedRecord) -> bool {
    item.withdrawn && item.change.rank as usize > FINAL_RANK
}

/// Finds what a document's returned items retract. `window` has its items, newest first and without the pins, and
/// `former` the departed items that it has or has a tombstone for.
///
/// Only items that belong beyond an end of the feed are covered. One that is missing from within it is really gone.
pub(super) fn retractions(
    window: &[&Item],
    is_in_order: bool,
    former: &[DepartedRecord],
    tombstoned: impl Iterator<Item = ItemId>,
) -> Vec<Retraction> {
    let inferred: HashMap<ItemId, _> =
        former.iter().filter(|item| is_inferred(item)).map(|item| (item.id, item.change)).collect();
    let except: HashSet<ItemId> = tombstoned.filter(|id| inferred.contains_key(id)).collect();
    let retract = |version, ranks| Retraction { version, ranks, except: except.clone() };
    let withdrawal = |item: &&Item| inferred.get(&item.id);
    if !is_in_order {
        let versions: BTreeSet<Seq> = window.iter().filter_map(withdrawal).map(|change| change.changed).collect();
        return versions.into_iter().map(|version| retract(version, 0..=u32::MAX)).collect();
    }
    let older = window.last().and_then(withdrawal).map(|change| retract(change.changed, 0..=change.rank));
    let newer = window.first().and_then(withdrawal).map(|change| retract(change.changed, change.rank..=u32::MAX));
    older.into_iter().chain(newer).collect()
}
