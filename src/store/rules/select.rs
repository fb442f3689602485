//! Which departed items a query selects, and where its limit cuts.

use std::cmp::Reverse;

use crate::core::history::{ChangePosition, Seq};
use crate::store::backend::ItemRange;
use crate::store::{DepartedFilter, DepartedQuery, DepartedRow};

/// Gives the range in which a query's items lie, and how many of them it wants at most.
pub fn range(query: DepartedQuery) -> (ItemRange, usize) {
    match query {
        DepartedQuery::Owed { base, .. } => (owed_range(base), usize::MAX),
        DepartedQuery::After { position, limit } => (ItemRange::After(position), limit),
        DepartedQuery::Latest { limit } => (ItemRange::Withdrawn, limit),
        DepartedQuery::Page(page) => (ItemRange::Page(page), usize::MAX),
        DepartedQuery::OneBeforePage(page) => (ItemRange::BeforePage(page), 1),
        DepartedQuery::Item(short) => (ItemRange::ShortId(short), usize::MAX),
    }
}

pub fn owed_range(base: Seq) -> ItemRange {
    ItemRange::After(ChangePosition::before(base.saturating_add(1)))
}

/// Picks a query's items from rows of its range, and counts those that its size limit leaves out.
pub fn select(mut items: Vec<DepartedRow>, filter: DepartedFilter, query: DepartedQuery) -> (Vec<DepartedRow>, usize) {
    items.retain(|item| passes(item, filter));
    let DepartedQuery::Owed { base, up_to, max_bytes } = query else {
        items.truncate(range(query).1);
        return (items, 0);
    };
    items.retain(|item| owed_for(item, base).is_some_and(|version| version <= up_to));
    items.sort_by_key(|item| Reverse((item.former.withdrawn, item.order)));
    let (owed, mut bytes) = (items.len(), 0_u64);
    items.retain(|item| {
        bytes = bytes.saturating_add(item.size);
        bytes <= max_bytes as u64
    });
    let left_out = owed - items.len();
    (items, left_out)
}

/// Gives the versions that brought the first `limit` items that a reader at `base` lacks.
pub fn owed_versions(items: &[DepartedRow], filter: DepartedFilter, base: Seq, limit: usize) -> Vec<Seq> {
    let wanted = items.iter().filter(|item| passes(item, filter));
    let mut versions: Vec<Seq> = wanted.filter_map(|item| owed_for(item, base)).collect();
    versions.sort_unstable();
    versions.truncate(limit);
    versions
}

fn passes(item: &DepartedRow, filter: DepartedFilter) -> bool {
    item.left_at >= filter.left_since && if item.former.withdrawn { filter.withdrawn } else { filter.scrolled_off }
}

/// Gives the version for whose sake a reader at `base` must be sent the item: the one that changed it or resent it.
fn owed_for(item: &DepartedRow, base: Seq) -> Option<Seq> {
    let changed = item.former.change.changed;
    if changed > base {
        return Some(changed);
    }
    item.resent_from.is_some_and(|from| (from..item.owed_until).contains(&base)).then_some(item.owed_until)
}
