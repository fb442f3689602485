//! How a new version moves the window.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Burst, ShortFeed, Window, WindowEntry, WindowIndex, WindowLimit, WindowSize};
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::{Document, Item, ParsedFeed, assemble};
use crate::core::history::{self, Commit, Groups, LogHead, Previous, Removal, Renames, Rules};
use crate::core::time::Time;

/// The most scrolled-off items that stay in the window. Some readers take no more items than this from a document.
const MAX_BURST: usize = 100;
/// Of the items that have left both the window and the feed, this many are remembered, or as many as the feed has.
const MIN_REMEMBERED: usize = 256;

/// Notes the new version's arrivals, and lets old items leave the window. `commit` has its live items already.
pub fn advance(
    commit: &mut Commit,
    previous: Option<&Previous<'_>>,
    document: &Document,
    renames: &Renames,
    rules: &Rules,
) {
    let Some(size) = rules.window else { return };
    let earlier = previous.and_then(|previous| previous.head.window.as_ref());
    let before = previous.map_or(&[][..], |previous| previous.window);
    let (oldest, outlasted) = earlier.map_or((None, None), |earlier| (earlier.oldest, earlier.outlasted));
    let oldest = if before.is_empty() { commit.summary.oldest } else { oldest };
    let mut window = Window { size, oldest, outlasted, limit: None, short: None };
    match &document.parsed {
        Ok(parsed) if parsed.is_podcast => window.limit = Some(WindowLimit::Podcast),
        Ok(parsed) if parsed.complete => window.limit = Some(WindowLimit::Complete),
        Ok(parsed) if !parsed.items.is_empty() => {
            let mut known = previous.map(|previous| known_entries(previous, commit)).unwrap_or_default();
            let mut live = live_entries(commit, parsed, &mut known, renames, oldest);
            // Another size is the operator's wish to see it applied.
            if earlier.is_some_and(|earlier| earlier.size != size) {
                live.iter_mut().for_each(|entry| entry.left = None);
            }
            window.shift(commit, parsed, live, known.into_values().collect(), rules);
        }
        // Nothing is known of the items now, so their entries wait for a document that tells.
        _ => commit.contents.window = before.to_vec(),
    }
    commit.head.window = Some(window);
}

fn known_entries(previous: &Previous<'_>, commit: &Commit) -> HashMap<u64, WindowEntry> {
    let mut known = previous.window.to_vec();
    // Readers have gone without the items of a burst that has lapsed, so those stay out if they return.
    if previous.head.short_feed().is_some_and(|short| short.before_burst(commit.at).is_none()) {
        for departed in known.iter_mut().skip(previous.live.len()) {
            departed.left.get_or_insert(commit.head.seq);
        }
    }
    WindowIndex::of(&known).0
}

/// Gives an entry for each of `commit`'s live items, in their order. Those that `known` has are taken out of it.
fn live_entries(
    commit: &Commit,
    parsed: &ParsedFeed,
    known: &mut HashMap<u64, WindowEntry>,
    renames: &Renames,
    oldest: Option<Time>,
) -> Vec<WindowEntry> {
    let (now, is_first_sight) = (commit.at, known.is_empty());
    let items = Groups::of(&parsed.items).firsts();
    let entries: Vec<_> = items.iter().map(|item| known.remove(&renames.as_before(item).short())).collect();
    let is_cut = entries.iter().flatten().any(|entry| entry.left.is_some());
    let new_entry = |item: &Item| {
        let own_date = item.date().map_or(now, |date| date.min(now));
        let has_returned = commit.contents.returns.iter().any(|returned| returned.id == item.id.short());
        let entry = WindowEntry { id: 0, arrival: now, changed: 0, left: None, has_returned };
        // An old post that fills the place of a deleted one is no news. Any other is, whatever date it claims.
        if is_cut && commit.summary.withdrawn > 0 && Some(own_date) < oldest {
            WindowEntry { arrival: own_date, left: Some(0), ..entry }
        } else if is_first_sight {
            WindowEntry { arrival: own_date, ..entry }
        } else {
            entry
        }
    };
    let entry_of = |(item, entry): (&&Item, Option<WindowEntry>)| WindowEntry {
        id: item.id.short(),
        ..entry.unwrap_or_else(|| new_entry(item))
    };
    items.iter().zip(entries).map(entry_of).collect()
}

impl Window {
    /// Lets the items leave that are too old, and puts the entries into `commit`.
    fn shift(
        &mut self,
        commit: &mut Commit,
        parsed: &ParsedFeed,
        mut live: Vec<WindowEntry>,
        departed: Vec<WindowEntry>,
        rules: &Rules,
    ) {
        let (seq, order) = (commit.head.seq, newest_first(parsed, &live));
        let newest = live[order[0]].arrival;
        let start = newest - self.size.span;
        let leaving: HashSet<u64> = commit.departed.iter().map(|each| each.id.short()).collect();
        let mut in_feed_until_now = live.iter().chain(departed.iter().filter(|entry| leaving.contains(&entry.id)));
        if in_feed_until_now.any(|entry| entry.left.is_none() && entry.arrival < start) {
            self.outlasted = Some(newest);
        }
        // An item that has left stays out, since readers take one that returns for new. But an empty feed is worse.
        if live.iter().all(|entry| entry.left.is_some()) {
            live[order[0]].left = None;
        }
        let (mut held, mut closes_page) = (0, false);
        for at in order {
            let (entry, change) = (&mut live[at], commit.contents.live[at].change);
            if entry.left.is_some() {
                continue;
            }
            entry.changed = change.changed;
            held += 1;
            if held > self.size.items && entry.arrival < start {
                entry.left = Some(seq);
                closes_page |= change.page == commit.head.open_page;
            }
        }
        // Otherwise an item would be neither in the feed nor on a finished page of the archive.
        commit.head.open_page += i64::from(closes_page);

        // In a feed that always turns over faster than the window, a burst would never end.
        let is_busy = self.outlasted < Some(start);
        let (mut burst, mut outside) = sort_departed(commit, departed, start);
        burst.truncate(if is_busy || rules.ranked { 0 } else { MAX_BURST });
        outside.truncate(live.len().max(MIN_REMEMBERED));
        if !burst.is_empty() {
            self.limit = Some(WindowLimit::Burst);
        } else if is_busy && live.len() > self.size.items {
            self.limit = Some(WindowLimit::Busy);
        }
        commit.contents.window = [live, burst, outside].concat();
        // Readers may have rejected every document since then, and kept its tag.
        if let Some(from) = commit.resend_from {
            let left_since = commit.contents.window.iter_mut().filter(|entry| entry.left >= Some(from));
            left_since.for_each(|entry| entry.changed = seq);
        }
    }
}

/// Orders the live items by arrival, then by their own dates, and then by their places.
fn newest_first(parsed: &ParsedFeed, live: &[WindowEntry]) -> Vec<usize> {
    let items = Groups::of(&parsed.items).firsts();
    let mut order: Vec<usize> = (0..live.len()).collect();
    if parsed.is_oldest_first() {
        order.reverse();
    }
    order.sort_by_key(|&at| Reverse((live[at].arrival, items[at].date())));
    order
}

/// Divides the entries of items that the feed no longer has into those inside and outside the window, newest first.
fn sort_departed(commit: &Commit, mut departed: Vec<WindowEntry>, start: Time) -> (Vec<WindowEntry>, Vec<WindowEntry>) {
    let is_withdrawn = |removal: &Removal| matches!(removal, Removal::Withdrawn(_));
    let withdrawn: HashSet<u64> =
        commit.departed.iter().filter(|each| is_withdrawn(&each.removal)).map(|each| each.id.short()).collect();
    // If a withdrawn post is published again, that is a new arrival.
    departed.retain(|entry| entry.left.is_some() || !(entry.has_returned || withdrawn.contains(&entry.id)));
    departed.sort_by_key(|entry| Reverse((entry.arrival, entry.id)));
    for entry in departed.iter_mut().filter(|entry| entry.arrival < start) {
        entry.left.get_or_insert(commit.head.seq);
    }
    departed.into_iter().partition(|entry| entry.left.is_none())
}

/// Works out whether the window differs from the origin's document, and since when it has been as it is. `commit` has
/// its additions already.
pub fn describe(commit: &mut Commit, earlier: Option<&LogHead>, document: &Document) {
    let (Some(window), Ok(parsed)) = (&mut commit.head.window, &document.parsed) else { return };
    let entries = &commit.contents.window;
    let keep = WindowIndex::of(entries).keep(parsed);
    let in_burst = || entries.iter().skip(commit.contents.live.len()).filter(|entry| entry.left.is_none());
    let bounds = in_burst().map(|entry| entry.changed).min().zip(in_burst().map(|entry| entry.arrival).max());
    let burst = bounds.map(|(first, last)| Burst { after: first.saturating_sub(1), until: last + window.size.span });
    if keep.is_empty() || (!keep.contains(&false) && burst.is_none()) {
        return;
    }
    let short = bytes::Bytes::from(assemble(document, parsed, &keep, &[]));
    let content = Document::split(short.clone(), document.media.clone(), &[])
        .map_or_else(|_| Digest::of(&short), |short| short.fingerprints().without_stamps);
    let mut hasher = Hasher::default();
    hasher.digest(content).field(commit.contents.document.bytes.get(commit.head.added.clone()).unwrap_or_default());
    for entry in entries.iter().filter(|entry| entry.left.is_none()) {
        hasher.number(entry.id);
    }
    let fingerprint = hasher.finish().short() as u32;
    let unchanged = earlier.and_then(LogHead::short_feed).filter(|short| short.fingerprint == fingerprint);
    let date = unchanged.map_or(commit.head.date, |short| short.date);
    window.short = Some(ShortFeed { fingerprint, date, burst });
}

/// Gives the short feed that a document makes at first sight, and its number of items, if the window cuts it.
pub fn first_window(document: &Document, size: WindowSize, now: Time) -> Option<(Vec<u8>, usize)> {
    let rules = Rules { window: Some(size), ..Rules::default() };
    let commit = history::advance(None, document, document.fingerprints(), &rules, now);
    let (_, parsed) = commit.head.short_feed().zip(document.parsed.as_ref().ok())?;
    let keep = WindowIndex::of(&commit.contents.window).keep(parsed);
    Some((assemble(document, parsed, &keep, &[]), keep.iter().filter(|&&keep| keep).count()))
}
