//! Item by item: what arrived, what changed and what left.

use std::collections::{HashMap, HashSet};

use super::advance::{Previous, Rules};
use super::departure::Windows;
use super::retraction::{FINAL_RANK, retractions};
use super::withdrawals::{Order, Withdrawals};
use super::{ChangeRecord, Commit, Departed, DepartedRecord, Groups, Live, LogHead, Removal, Renames, by_id};
use crate::core::feed::{DetachedItem, Document, Item, ItemId, ParsedFeed};
use crate::core::time::Time;

/// The record of an item that appears, changes or is withdrawn in the version `head`.
fn next_trail(earlier: Option<&ChangeRecord>, head: &LogHead, rank: usize) -> ChangeRecord {
    ChangeRecord {
        changed: head.seq,
        changed_on: head.date,
        updates: earlier.map_or(1, |change| change.updates.saturating_add(1)),
        rank: rank as u32,
        page: earlier.map_or(head.open_page, |change| change.page),
    }
}

/// The origin's tombstones, each with its latest date.
#[derive(Default)]
pub struct Tombstones(HashMap<ItemId, Time>);

impl Tombstones {
    /// Adds a document's tombstones, but none that it contradicts by having the item.
    pub fn collect(&mut self, parsed: &ParsedFeed) {
        self.extend(new_deletions(parsed, None));
    }

    /// The tombstones that are new since `anchor`, for items that `parsed` lacks.
    pub(super) fn since(parsed: &ParsedFeed, anchor: Option<&Document>) -> Self {
        let mut tombstones = Self::default();
        tombstones.extend(new_deletions(parsed, anchor));
        tombstones
    }

    fn extend<'a>(&mut self, deletions: impl Iterator<Item = (ItemId, &'a str, Option<Time>)>) {
        for (id, _, when) in deletions {
            let when = when.unwrap_or(Time(i64::MAX));
            self.0.entry(id).and_modify(|latest| *latest = when.max(*latest)).or_insert(when);
        }
    }

    /// Whether an item is deleted. One that is newer than its tombstone was published again (RFC 6721 §3).
    pub(super) fn covers(&self, item: &Item) -> bool {
        self.0.get(&item.id).is_some_and(|&when| Some(when) >= item.published.max(item.updated))
    }
}

/// The tombstones for items that `parsed` lacks. Those that `anchor` had were judged then.
fn new_deletions<'a>(
    parsed: &'a ParsedFeed,
    anchor: Option<&'a Document>,
) -> impl Iterator<Item = (ItemId, &'a str, Option<Time>)> {
    let named = |parsed: &'a ParsedFeed| {
        parsed.deletions.iter().map(|each| (ItemId::named(&each.name), each.name.as_str(), each.when))
    };
    let judged: HashSet<_> =
        anchor.and_then(|anchor| anchor.parsed.as_ref().ok()).into_iter().flat_map(named).collect();
    let present: HashSet<ItemId> = parsed.items.iter().map(|item| item.id).collect();
    named(parsed).filter(move |each| !judged.contains(each) && !present.contains(&each.0))
}

/// Applies the origin's tombstones to the items that had scrolled off.
pub fn withdraw_departed(commit: &mut Commit, previous: &Previous<'_>, parsed: &ParsedFeed) {
    let mut kept: HashMap<ItemId, &DepartedRecord> =
        previous.former.iter().filter(|former| !former.withdrawn).map(|former| (former.id, former)).collect();
    for (id, name, _) in new_deletions(parsed, previous.anchor) {
        if let Some(former) = kept.remove(&id) {
            let change = next_trail(Some(&former.change), &commit.head, FINAL_RANK);
            commit.departed.push(Departed::new(id, change, Removal::Withdrawn(Some(name.into()))));
            commit.summary.withdrawn += 1;
        }
    }
}

/// Fills `commit` with the live and departed items of `document`.
pub fn compare(
    commit: &mut Commit,
    previous: Option<&Previous<'_>>,
    document: &Document,
    renames: &Renames,
    rules: &Rules,
) {
    let Ok(parsed) = &document.parsed else { return };
    let anchor = previous.and_then(|previous| previous.anchor);
    let earlier = anchor.and_then(|anchor| Some((anchor, anchor.parsed.as_ref().ok()?)));
    let (before, after) = (Groups::of(anchor.map_or(&[], Document::items)), Groups::of(&parsed.items));
    let known = by_id(previous.map_or(&[], |previous| previous.live));
    let former: HashMap<ItemId, &DepartedRecord> =
        previous.iter().flat_map(|previous| previous.former).map(|each| (each.id, each)).collect();
    // A post under a new id has stayed, and so shows what became of its neighbours.
    let as_before = |item: &Item| {
        let (former, mut copy) = (renames.former(item.id)?, item.clone());
        copy.id = former;
        Some((item.id, copy))
    };
    let renamed: HashMap<ItemId, Item> = after.list.iter().filter_map(|group| as_before(group.first)).collect();
    let staying = after.list.iter().map(|group| renamed.get(&group.first.id).unwrap_or(group.first)).collect();
    let rising = earlier.map_or(0, |(_, earlier)| earlier.rising_dates()) + parsed.rising_dates();
    let windows = Windows::new(before.firsts(), staying, rising);
    let order = Order::find(&windows, previous, rules);
    // This comes first, since it may close the archive page on which new items would go.
    if let Some((previous, earlier)) = previous.zip(earlier)
        && before.list.iter().any(|group| after.get(group.first.id).is_none())
    {
        let gone = Withdrawals::find(&windows, &order, previous, parsed, renames, rules, commit.at);
        note_departures(commit, previous, earlier, (&before, &after), &windows, &gone);
    }
    if let Some(previous) = previous {
        let tombstoned = new_deletions(parsed, None).map(|(id, ..)| id);
        commit.retractions =
            retractions(&order.pins.others(&windows.after), !order.shuffles, previous.former, tombstoned);
        withdraw_departed(commit, previous, parsed);
    }
    commit.head.pins = order.pins;
    renamed.iter().for_each(|(&new, item)| commit.head.pins.rename(item.id, new));

    let releasing = previous.is_none_or(|previous| previous.head.is_release_due(commit.at));
    let all_changed = commit.resend_from.is_some()
        || previous.is_some_and(|previous| previous.was_bypassed)
        || earlier.is_some_and(|(_, earlier)| !earlier.scope.reads_like(&parsed.scope));
    let oldest_first = parsed.is_oldest_first();
    for (at, group) in after.list.iter().enumerate() {
        let id = group.first.id;
        let was = before.get(id).zip(anchor);
        let kept = was.zip(known.get(&id)).filter(|_| !all_changed).and_then(|((was, anchor), entry)| {
            let same_bytes =
                was.items().map(|item| anchor.bytes_of(item)).eq(group.items().map(|item| document.bytes_of(item)));
            let held_back = entry.held_back || !same_bytes;
            let is_same = same_bytes || was.digests(anchor).eq(group.digests(document));
            (is_same && !(held_back && releasing)).then_some(Live { held_back, ..*entry })
        });
        let is_new = was.is_none() && renames.former(id).is_none();
        commit.summary.arrived += usize::from(is_new);
        commit.summary.edited += usize::from(!is_new && kept.is_none());
        commit.returned.extend(former.contains_key(&id).then_some(id));
        commit.contents.live.push(kept.unwrap_or_else(|| {
            let earlier = known.get(&id).map(|entry| &entry.change).or(former.get(&id).map(|former| &former.change));
            let rank = if oldest_first { at + 1 } else { after.list.len() - at };
            Live { id, change: next_trail(earlier, &commit.head, rank), held_back: false }
        }));
    }
    commit.summary.gap =
        !before.list.is_empty() && !after.list.is_empty() && commit.summary.arrived == after.list.len();
    let places = after.list.iter().filter_map(|group| before.index.get(&renames.as_before(group.first)));
    commit.head.shuffles = previous.is_some_and(|previous| previous.head.shuffles) && !places.is_sorted();
    commit.head.holds_back = commit.contents.live.iter().any(|entry| entry.held_back);
    if let Some(previous) = previous.filter(|_| commit.head.holds_back) {
        commit.head.renewed = previous.head.renewed;
    }
}

fn note_departures(
    commit: &mut Commit,
    previous: &Previous<'_>,
    (anchor, earlier): (&Document, &ParsedFeed),
    (before, after): (&Groups<'_>, &Groups<'_>),
    windows: &Windows<'_>,
    gone: &Withdrawals<'_>,
) {
    let known = by_id(previous.live);
    let mut closes_page = false;
    for (at, item) in windows.before.iter().enumerate().filter(|(_, item)| after.get(item.id).is_none()) {
        let Some(group) = before.get(item.id) else { continue };
        let (id, change) = (item.id, known.get(&item.id).map(|entry| entry.change));
        commit.departed.push(if let Some(rank) = gone.rank(id, windows.before.len() - at) {
            commit.summary.withdrawn += usize::from(!gone.renamed.contains(&id));
            Departed::new(id, next_trail(change.as_ref(), &commit.head, rank), Removal::Withdrawn(item.name.clone()))
        } else {
            commit.summary.scrolled_off += 1;
            let change = change.unwrap_or_else(|| next_trail(None, &commit.head, 1));
            closes_page |= change.page == commit.head.open_page;
            Departed::new(
                id,
                change,
                Removal::ScrolledOff(group.items().map(|item| DetachedItem::of(anchor, earlier, item)).collect()),
            )
        });
    }
    // Otherwise an item would be neither in the feed nor on a finished page.
    commit.head.open_page += i64::from(closes_page);
}

/// The items of one of the origin's own older pages, as those of archive page `page`. They count as
/// changed before the first version, so no delta has them.
pub fn older_page(
    document: &Document,
    parsed: &ParsedFeed,
    live: &[Live],
    tombstones: &Tombstones,
    page: i64,
    first_date: Time,
) -> Vec<Departed> {
    let live = by_id(live);
    let groups = Groups::of(&parsed.items);
    let is_wanted = |item: &Item| !live.contains_key(&item.id) && !tombstones.covers(item);
    let older = groups.list.iter().filter(|group| is_wanted(group.first)).map(|group| {
        let changed_on = group.first.date().map_or(first_date, |date| date.whole_second().min(first_date));
        let rank = changed_on.seconds().clamp(1, u32::MAX.into()) as u32;
        let items = group.items().map(|item| DetachedItem::of(document, parsed, item)).collect();
        Departed::new(
            group.first.id,
            ChangeRecord { changed: 0, changed_on, updates: 1, rank, page },
            Removal::ScrolledOff(items),
        )
    });
    older.collect()
}
