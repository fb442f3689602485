//! From the log and a fetched document to the next version.

use std::collections::HashSet;
use std::time::Duration;

use super::departure::Windows;
use super::{Blemish, Commit, Contents, Groups, HOLD_BACK, Head, Live, Original, ScrolledOff, Seq, Summary, by_id};
use crate::digest::Hasher;
use crate::feed::{Cut, Document, ItemId, Loose, Marks};
use crate::protocol::tag::Tag;
use crate::time::{SECOND, Time};

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub ranked: bool,
    pub verify: Duration,
}

/// What the log holds, and what happened around it.
pub struct Previous<'a> {
    pub head: &'a Head,
    pub live: &'a [Live],
    /// The document that `live` describes.
    pub anchor: Option<&'a Document>,
    /// Those of the new document's first and last items that had scrolled off.
    pub returning: &'a [ItemId],
    pub was_suspended: bool,
    /// Readers may have been given documents that the log never saw.
    pub was_bypassed: bool,
}

impl Head {
    fn is_renewal_due(&self, now: Time) -> bool {
        !now.is_within(HOLD_BACK, self.renewed)
    }

    fn has_stayed_empty(&self, rules: Rules, now: Time) -> bool {
        self.empty_since.is_some_and(|since| now.since(since) >= rules.verify)
    }

    pub fn changes_for_readers(&self, marks: &Marks, now: Time) -> bool {
        marks.without_ignored != self.marks.without_ignored
            || (self.is_renewal_due(now) && (self.holds_back || marks.without_stamps != self.marks.without_stamps))
    }
}

/// Whether a document with these marks calls for a commit.
pub fn is_news(head: &Head, marks: &Marks, rules: Rules, now: Time) -> bool {
    head.changes_for_readers(marks, now) || head.has_stayed_empty(rules, now)
}

pub fn advance(previous: Option<Previous<'_>>, document: &Document, marks: Marks, rules: Rules, now: Time) -> Commit {
    let mut commit = begin(previous.as_ref().map(|previous| previous.head), document, marks, now);
    commit.starts_over = previous.as_ref().is_some_and(|previous| is_another_feed(previous, document));
    let previous = previous.filter(|_| !commit.starts_over);
    let seq = commit.head.seq;
    let (lasting, ended) = blemishes(previous.as_ref().map_or(&[], |previous| &previous.head.blemishes), document, seq);
    commit.head.blemishes = lasting;
    commit.resend_from = ended;

    let Some(previous) = previous else {
        compare(&mut commit, None, document, rules);
        return commit;
    };
    let is_empty = document.cut.is_ok() && document.items().is_empty();
    let stayed_empty = previous.head.has_stayed_empty(rules, now);
    if !document.items().is_empty() || (is_empty && (stayed_empty || rules.verify.is_zero())) {
        compare(&mut commit, Some(&previous), document, rules);
    } else {
        // Nothing is known of the items now, so they wait for a document that tells.
        commit.contents.anchor = previous.anchor.map(Original::from);
        commit.contents.live = previous.live.to_vec();
        commit.head.empty_since =
            (is_empty && !previous.live.is_empty()).then(|| previous.head.empty_since.unwrap_or(now));
    }

    let earlier = previous.head;
    if is_empty
        && !previous.was_bypassed
        && !earlier.changes_for_readers(&marks, now)
        && marks.exact == earlier.marks.exact
    {
        // Only the log's own books changed.
        (commit.head.tag, commit.head.date) = (earlier.tag, earlier.date);
    } else if marks.exact == earlier.marks.exact && commit.summary.edited > 0 {
        // Delta readers with this very tag still lack what was held back.
        commit.head.tag = Tag(Hasher::default().digest(marks.exact).number(seq).finish().short());
    }
    commit
}

fn begin(earlier: Option<&Head>, document: &Document, marks: Marks, now: Time) -> Commit {
    let head = Head {
        seq: earlier.map_or(1, |head| head.seq + 1),
        tag: Tag(marks.exact.short()),
        date: now.whole_second().max(earlier.map_or(Time(0), |head| head.date + SECOND)),
        media: document.media.clone(),
        marks,
        opaque: document.cut.as_ref().err().copied(),
        complete: document.cut.as_ref().is_ok_and(|cut| cut.complete),
        blemishes: Vec::new(),
        empty_since: None,
        renewed: now,
        holds_back: false,
    };
    Commit {
        follows: earlier.map(|head| head.seq),
        starts_over: false,
        at: now,
        head,
        contents: Contents { document: document.into(), anchor: None, live: Vec::new() },
        scrolled_off: Vec::new(),
        arrived: Vec::new(),
        resend_from: None,
        summary: Summary {
            items: document.items().len(),
            oldest: document.items().iter().filter_map(|item| item.date()).min(),
            ..Summary::default()
        },
    }
}

/// A feed that returns from suspension with another title and no item in common.
fn is_another_feed(previous: &Previous<'_>, document: &Document) -> bool {
    let title = |document: &Document| document.cut.as_ref().ok().map(|cut| cut.title.trim().to_owned());
    previous.was_suspended
        && previous.anchor.and_then(title).is_none_or(|earlier| Some(earlier) != title(document))
        && {
            let known = by_id(previous.live);
            !document.items().iter().any(|item| known.contains_key(&item.id))
        }
}

/// The blemishes of the new version, and since when the oldest one that it ends had lasted.
fn blemishes(earlier: &[(Blemish, Seq)], document: &Document, seq: Seq) -> (Vec<(Blemish, Seq)>, Option<Seq>) {
    let present: Vec<Blemish> = match &document.cut {
        Err(_) => vec![Blemish::Opaque],
        Ok(cut) => cut.flaws.iter().map(Blemish::Flaw).chain(cut.items.is_empty().then_some(Blemish::Empty)).collect(),
    };
    // Only a version with items can make up for anything.
    let (mut lasting, ended): (Vec<_>, Vec<_>) =
        earlier.iter().partition(|(blemish, _)| document.items().is_empty() || present.contains(blemish));
    for blemish in present {
        if !lasting.iter().any(|&(known, _)| known == blemish) {
            lasting.push((blemish, seq));
        }
    }
    (lasting, ended.into_iter().map(|(_, since)| since).min())
}

fn compare(commit: &mut Commit, previous: Option<&Previous<'_>>, document: &Document, rules: Rules) {
    let Ok(cut) = &document.cut else { return };
    let seq = commit.head.seq;
    let anchor = previous.and_then(|previous| previous.anchor);
    let earlier = anchor.and_then(|anchor| Some((anchor, anchor.cut.as_ref().ok()?)));
    let (before, after) = (Groups::of(anchor.map_or(&[], Document::items)), Groups::of(&cut.items));
    let known = by_id(previous.map_or(&[], |previous| previous.live));
    let renewing = previous.is_none_or(|previous| previous.head.is_renewal_due(commit.at));
    let all_changed = commit.resend_from.is_some()
        || previous.is_some_and(|previous| previous.was_bypassed)
        || earlier.is_some_and(|(_, earlier)| !earlier.scope.reads_like(&cut.scope));

    for group in &after.list {
        let id = group.first.id;
        let changed_now = Live { id, changed: seq, held_back: false };
        let Some((was, (anchor, _))) = before.get(id).zip(earlier) else {
            commit.arrived.push(id);
            commit.contents.live.push(changed_now);
            continue;
        };
        let same_bytes =
            was.items().map(|item| anchor.bytes_of(item)).eq(group.items().map(|item| document.bytes_of(item)));
        let kept = known
            .get(&id)
            .filter(|_| !all_changed && (same_bytes || was.digests(anchor).eq(group.digests(document))))
            .map(|entry| Live { held_back: entry.held_back || !same_bytes, ..*entry })
            .filter(|entry| !(entry.held_back && renewing));
        commit.summary.edited += usize::from(kept.is_none());
        commit.contents.live.push(kept.unwrap_or(changed_now));
    }
    commit.summary.arrived = commit.arrived.len();
    commit.summary.gap = !before.list.is_empty() && !after.list.is_empty() && commit.arrived.len() == after.list.len();

    let Some((previous, (anchor, earlier))) = previous.zip(earlier) else { return };
    commit.head.holds_back = commit.contents.live.iter().any(|entry| entry.held_back);
    if commit.head.holds_back {
        commit.head.renewed = previous.head.renewed;
    }
    let leaving = before.list.len() + commit.arrived.len() - after.list.len();
    if leaving == 0 {
        return;
    }
    let windows = Windows::new(before.firsts(), after.firsts(), earlier.rising_dates() + cut.rising_dates());
    let gone = gone_for_good(&windows, previous, cut, rules, commit.at);
    let left = windows.before.iter().filter(|item| after.get(item.id).is_none() && !gone.contains(&item.id));
    commit.scrolled_off = left
        .filter_map(|item| before.get(item.id))
        .map(|group| ScrolledOff {
            id: group.first.id,
            changed: known.get(&group.first.id).map_or(seq, |entry| entry.changed),
            items: group.items().map(|item| Loose::of(anchor, earlier, item)).collect(),
        })
        .collect();
    commit.summary.scrolled_off = commit.scrolled_off.len();
    commit.summary.withdrawn = leaving - commit.scrolled_off.len();
}

/// Of the items that left, those whose bytes we drop.
fn gone_for_good(
    windows: &Windows<'_>,
    previous: &Previous<'_>,
    cut: &Cut,
    rules: Rules,
    now: Time,
) -> HashSet<ItemId> {
    let emptied = cut.items.is_empty() || previous.head.has_stayed_empty(rules, now);
    if cut.complete || (emptied && !rules.ranked) {
        return windows.before.iter().map(|item| item.id).collect();
    }
    let mut gone = windows.superseded();
    if !rules.ranked {
        gone.extend(windows.withdrawn(previous.returning));
    }
    gone
}
