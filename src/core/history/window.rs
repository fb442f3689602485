//! The short window: which of the origin's items a 200 holds under the `window` setting.
//!
//! The log still describes the origin's whole document. This file adds when each item arrived and when it left the
//! window, from which `catch_up` makes the document that is sent.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Commit, Groups, LogHead, Previous, Removal, Renames, Rules, Seq};
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::{Document, Item, ItemId, ParsedFeed, assemble};
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// The most scrolled-off items that stay in the window. Some readers take no more items than this from a document.
const MAX_BURST: usize = 100;
/// Of the items that have left both the window and the feed, this many are remembered, or as many as the feed has.
const MIN_REMEMBERED: usize = 256;

/// The settings `window` and `window_items`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    #[serde(rename = "span")]
    pub span: Duration,
    #[serde(rename = "items")]
    pub items: usize,
}

/// Why the window does less for a feed than the operator may expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum WindowLimit {
    #[error("it cuts nothing from a podcast, since directories drop absent episodes")]
    #[serde(rename = "Podcast")]
    Podcast,
    #[error("it cuts nothing from a feed that is marked fh:complete")]
    #[serde(rename = "Complete")]
    Complete,
    #[error("no item stays in the feed that long, so readers without validators get none that has scrolled off")]
    #[serde(rename = "Busy")]
    Busy,
    #[error("it holds items that have scrolled off, so for a while readers get more than the origin sends")]
    #[serde(rename = "Burst")]
    Burst,
}

/// What a version's head says of the window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    #[serde(rename = "size")]
    pub(super) size: WindowSize,
    /// The date of the oldest item that the feed had when the window began.
    #[serde(rename = "oldest")]
    oldest: Option<Time>,
    /// The newest arrival in the last version in which an item had outlasted the window.
    #[serde(rename = "outlasted")]
    outlasted: Option<Time>,
    #[serde(rename = "limit")]
    pub limit: Option<WindowLimit>,
    /// It is `None` if the window holds just the origin's document.
    #[serde(rename = "short")]
    pub short: Option<ShortFeed>,
}

/// The document that the window makes of a version. Several versions in a row may have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortFeed {
    /// A hash of its content. It is the upper half of each such version's tag, so that a 304 needs no look-up.
    #[serde(rename = "fingerprint")]
    fingerprint: u32,
    /// The date of the first such version.
    #[serde(rename = "date")]
    pub date: Time,
    #[serde(rename = "burst")]
    burst: Option<Burst>,
}

/// The items that have scrolled off the origin's feed, but not yet left the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Burst {
    /// The last version that had none of them.
    #[serde(rename = "after")]
    after: Seq,
    /// By then every reader that polls once per window has them, so a feed that falls silent doesn't stay long.
    #[serde(rename = "until")]
    until: Time,
}

impl ShortFeed {
    /// While the window holds items that have scrolled off, gives the last version that had none of them.
    pub fn before_burst(&self, now: Time) -> Option<Seq> {
        self.burst.filter(|burst| now <= burst.until).map(|burst| burst.after)
    }

    /// Whether the tag is that of a version with this very window.
    pub fn is_named_by(&self, tag: Tag) -> bool {
        self.tag(tag) == tag
    }

    fn tag(&self, of_version: Tag) -> Tag {
        Tag(u64::from(self.fingerprint) << 32 | u64::from(of_version.0 as u32))
    }
}

/// What the window knows of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowEntry {
    /// The item's `ItemId::short`.
    pub id: u64,
    pub arrival: Time,
    /// The last version that changed it while it was in the window. Readers with an earlier one lack it.
    pub changed: Seq,
    /// The version in which it left the window.
    pub left: Option<Seq>,
}

/// A version's entries, by item.
pub struct WindowIndex(HashMap<u64, WindowEntry>);

impl WindowIndex {
    pub fn of(entries: &[WindowEntry]) -> Self {
        Self(entries.iter().map(|entry| (entry.id, *entry)).collect())
    }

    pub fn holds(&self, id: ItemId) -> bool {
        self.0.get(&id.short()).is_some_and(|entry| entry.left.is_none())
    }

    /// Gives the entry of an item that has left the window.
    pub fn outside(&self, id: ItemId) -> Option<&WindowEntry> {
        self.0.get(&id.short()).filter(|entry| entry.left.is_some())
    }

    /// Says for each of a document's items whether a 200 has it.
    pub fn keep(&self, parsed: &ParsedFeed) -> Vec<bool> {
        parsed.items.iter().map(|item| self.outside(item.id).is_none()).collect()
    }
}

impl LogHead {
    pub fn short_feed(&self) -> Option<ShortFeed> {
        self.window.as_ref()?.short
    }

    pub fn window_limit(&self) -> Option<WindowLimit> {
        self.window.as_ref()?.limit
    }

    /// Under a short feed, the tag's upper half gives way to that feed's fingerprint.
    pub(super) fn set_tag(&mut self, tag: Tag) {
        self.tag = self.short_feed().map_or(tag, |short| short.tag(tag));
    }

    pub(super) fn window_fingerprint(&self) -> Option<u32> {
        self.short_feed().map(|short| short.fingerprint)
    }
}

/// Notes the new version's arrivals, and lets old items leave the window. `commit` has its live items already.
pub(super) fn advance(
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
            let mut known = WindowIndex::of(before).0;
            // Readers have gone without the items of a burst that has lapsed, so those stay out if they return.
            if earlier.and_then(|earlier| earlier.short).is_some_and(|short| short.before_burst(commit.at).is_none()) {
                let departed = before.iter().skip(previous.map_or(0, |previous| previous.live.len()));
                known.extend(
                    departed
                        .map(|entry| (entry.id, WindowEntry { left: entry.left.or(Some(commit.head.seq)), ..*entry })),
                );
            }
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
        let entry = WindowEntry { id: 0, arrival: now, changed: 0, left: None };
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
    // If such a post is published again, that is a new arrival.
    departed.retain(|entry| entry.left.is_some() || !withdrawn.contains(&entry.id));
    departed.sort_by_key(|entry| Reverse((entry.arrival, entry.id)));
    for entry in departed.iter_mut().filter(|entry| entry.arrival < start) {
        entry.left.get_or_insert(commit.head.seq);
    }
    departed.into_iter().partition(|entry| entry.left.is_none())
}

/// Works out whether the window differs from the origin's document, and since when it has been as it is. `commit` has
/// its additions already.
pub(super) fn describe(commit: &mut Commit, earlier: Option<&LogHead>, document: &Document) {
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
    let commit = super::advance(None, document, document.fingerprints(), &rules, now);
    let (_, parsed) = commit.head.short_feed().zip(document.parsed.as_ref().ok())?;
    let keep = WindowIndex::of(&commit.contents.window).keep(parsed);
    Some((assemble(document, parsed, &keep, &[]), keep.iter().filter(|&&keep| keep).count()))
}
