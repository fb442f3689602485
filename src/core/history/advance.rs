//! From the log and a fetched document to the next version.

use std::time::Duration;

use super::additions::{self, Additions, Polling};
use super::compare::{compare, withdraw_departed};
use super::pins::Pins;
use super::returns::{self, Return};
use super::rhythm::PostingHistory;
use super::window::{self, WindowEntry, WindowSize};
use super::{
    ChangeSummary, Commit, Contents, Defect, DepartedRecord, HOLD_BACK, Live, LogHead, Renames, Seq, StoredDocument,
    by_id,
};
use crate::core::digest::Hasher;
use crate::core::feed::{Document, Fingerprints};
use crate::core::http::tag::Tag;
use crate::core::time::{SECOND, Time};

/// The settings that shape a feed's log.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub ranked: bool,
    pub verify: Duration,
    pub tombstones: bool,
    /// The URL of the archive's pages, up to their number, if the feed is to link to them.
    pub archive: Option<String>,
    /// Whether the origin had older pages for the archive. It is `None` until they have been looked for.
    pub filled: Option<bool>,
    /// It is `None` without `hints`, `dormant_after` and `hub`.
    pub polling: Option<Polling>,
    pub window: Option<WindowSize>,
}

/// What the log holds, and what happened around it.
pub struct Previous<'a> {
    pub head: &'a LogHead,
    pub live: &'a [Live],
    pub window: &'a [WindowEntry],
    pub returns: &'a [Return],
    /// The document that `live` describes.
    pub anchor: Option<&'a Document>,
    /// The departed items that the new document has, or has a tombstone for.
    pub former: &'a [DepartedRecord],
    pub was_suspended: bool,
    /// Readers may have been given documents that the log never saw.
    pub was_bypassed: bool,
}

impl LogHead {
    pub(super) fn is_release_due(&self, now: Time) -> bool {
        !now.is_within(HOLD_BACK, self.renewed)
    }

    pub(super) fn has_stayed_empty(&self, rules: &Rules, now: Time) -> bool {
        self.empty_since.is_some_and(|since| now.since(since) >= rules.verify)
    }

    /// A new order is held back as a change in an ignored element is, so it counts only once that is due.
    pub fn changes_for_readers(&self, fingerprints: &Fingerprints, now: Time) -> bool {
        !fingerprints.has_content_of(&self.fingerprints)
            || (self.is_release_due(now)
                && (self.holds_back || fingerprints.without_stamps != self.fingerprints.without_stamps))
    }

    /// Whether the document has this version's items in another order, and no other news.
    fn is_reordered_by(&self, fingerprints: &Fingerprints) -> bool {
        fingerprints.has_content_of(&self.fingerprints)
            && fingerprints.without_ignored != self.fingerprints.without_ignored
    }

    fn needs_new_document(&self, fingerprints: &Fingerprints, rules: &Rules, now: Time) -> bool {
        self.changes_for_readers(fingerprints, now)
            // On a front page or a chart, the order is content.
            || (rules.ranked && self.is_reordered_by(fingerprints))
            || self.has_stayed_empty(rules, now)
            || self.is_outdated_by(rules, now)
            || self.window.as_ref().map(|window| window.size) != rules.window
    }
}

/// Whether a document with these fingerprints calls for a commit.
pub fn needs_commit(head: &LogHead, fingerprints: &Fingerprints, rules: &Rules, now: Time) -> bool {
    head.needs_new_document(fingerprints, rules, now) || (head.is_reordered_by(fingerprints) && !head.shuffles)
}

/// A commit that only notes that the origin shuffles its items. Readers keep their document, tag and date.
fn note_shuffling(previous: &Previous<'_>, served: &Document, now: Time) -> Commit {
    let earlier = previous.head;
    let mut commit = begin(Some(earlier), served, earlier.fingerprints, now);
    commit.head = LogHead { seq: commit.head.seq, changes_items: false, shuffles: true, ..earlier.clone() };
    (commit.contents.live, commit.contents.window) = (previous.live.to_vec(), previous.window.to_vec());
    commit.contents.returns = previous.returns.to_vec();
    commit
}

/// Makes the next version from a fetched document, or the first one if there is no `previous`.
pub fn advance(
    previous: Option<Previous<'_>>,
    document: &Document,
    fingerprints: Fingerprints,
    rules: &Rules,
    now: Time,
) -> Commit {
    if let Some(previous @ Previous { head, anchor: Some(served), was_bypassed: false, .. }) = &previous
        && head.is_reordered_by(&fingerprints)
        && !head.needs_new_document(&fingerprints, rules, now)
    {
        return note_shuffling(previous, served, now);
    }
    let mut commit = begin(previous.as_ref().map(|previous| previous.head), document, fingerprints, now);
    commit.starts_over = previous.as_ref().is_some_and(|previous| {
        previous.head.is_list != document.is_list() || (!document.is_list() && is_another_feed(previous, document))
    });
    let previous = previous.filter(|_| !commit.starts_over);
    if let Some(previous) = &previous {
        (commit.head.first_date, commit.head.open_page) = (previous.head.first_date, previous.head.open_page);
    }
    let seq = commit.head.seq;
    let (ongoing, ended) = defects(previous.as_ref().map_or(&[], |previous| &previous.head.defects), document, seq);
    commit.head.defects = ongoing;
    commit.resend_from = ended;

    let Some(previous) = previous else {
        commit.head.rhythm = PostingHistory::of_first_version(document.parsed.as_ref().ok(), now);
        compare(&mut commit, None, document, &Renames::default(), rules);
        shape(&mut commit, None, document, &Renames::default(), rules);
        return commit;
    };
    commit.head.rhythm = previous.head.rhythm.clone();
    let renames = previous.anchor.map(|anchor| Renames::between(anchor, document)).unwrap_or_default();
    if let Ok(parsed) = &document.parsed {
        commit.head.rhythm.update(&previous, parsed, &renames, now);
    }
    let is_empty = document.parsed.is_ok() && document.items().is_empty();
    let stayed_empty = previous.head.has_stayed_empty(rules, now);
    if !document.items().is_empty() || (is_empty && (stayed_empty || rules.verify.is_zero())) {
        compare(&mut commit, Some(&previous), document, &renames, rules);
    } else {
        // Nothing is known of the items now, so they wait for a document that tells.
        commit.contents.anchor = previous.anchor.map(StoredDocument::from);
        commit.contents.live = previous.live.to_vec();
        commit.head.pins = previous.head.pins.clone();
        commit.head.empty_since =
            (is_empty && !previous.live.is_empty()).then(|| previous.head.empty_since.unwrap_or(now));
        if let Ok(parsed) = &document.parsed {
            withdraw_departed(&mut commit, &previous, parsed);
        }
    }

    commit.contents.returns = returns::advance(&commit, &previous);
    shape(&mut commit, Some(&previous), document, &renames, rules);

    let (earlier, summary) = (previous.head, commit.summary);
    commit.head.changes_items = summary.arrived + summary.edited + summary.withdrawn > 0;
    if summary.looks_like_churn() && !fingerprints.has_content_of(&earlier.fingerprints) {
        commit.head.churning = earlier.churning + 1;
    }
    if commit.head.body == earlier.body && commit.head.window_fingerprint() == earlier.window_fingerprint() {
        if summary.edited > 0 || (rules.tombstones && summary.withdrawn > 0) {
            // Delta readers with this very tag still lack something.
            commit.head.set_tag(Tag(Hasher::default().digest(earlier.body).number(seq).finish().short()));
        } else if !previous.was_bypassed {
            // Nothing changed for readers, so the tag stays. The date stays too, unless a view shows the change.
            let changes_views = rules.archive.is_some() && (summary.withdrawn > 0 || earlier.filled != rules.filled);
            commit.head.tag = earlier.tag;
            if !changes_views {
                commit.head.date = earlier.date;
            }
        }
    }
    commit
}

/// Applies the settings that make the served document differ from the origin's.
fn shape(commit: &mut Commit, previous: Option<&Previous<'_>>, document: &Document, renames: &Renames, rules: &Rules) {
    // The window may close a page of the archive, to which the additions link.
    window::advance(commit, previous, document, renames, rules);
    additions::add(commit, document, rules);
    window::describe(commit, previous.map(|previous| previous.head), document);
    commit.head.set_tag(commit.head.tag);
}

fn begin(earlier: Option<&LogHead>, document: &Document, fingerprints: Fingerprints, now: Time) -> Commit {
    let parsed = document.parsed.as_ref().ok();
    let date = now.whole_second().max(earlier.map_or(Time(0), |head| head.date + SECOND));
    let head = LogHead {
        seq: earlier.map_or(1, |head| head.seq + 1),
        tag: Tag(fingerprints.exact.short()),
        date,
        first_date: date,
        body: fingerprints.exact,
        added: 0..0,
        additions: Additions::default(),
        rhythm: PostingHistory::default(),
        // An opaque document probably says what the one before did.
        own: parsed.map(|parsed| &parsed.own).or(earlier.map(|head| &head.own)).cloned().unwrap_or_default(),
        format: parsed.map(|parsed| parsed.scope.format),
        changes_items: false,
        filled: None,
        open_page: 1,
        media: document.media.clone(),
        fingerprints,
        opaque: document.parsed.as_ref().err().copied().filter(|_| !document.is_list()),
        is_list: document.is_list(),
        complete: parsed.map_or(document.is_list(), |parsed| parsed.complete),
        defects: Vec::new(),
        empty_since: None,
        renewed: now,
        holds_back: false,
        shuffles: false,
        churning: 0,
        pins: Pins::default(),
        window: None,
    };
    Commit {
        follows: earlier.map(LogHead::version_id),
        starts_over: false,
        at: now,
        head,
        contents: Contents {
            document: document.into(),
            anchor: None,
            journal: None,
            live: Vec::new(),
            window: Vec::new(),
            returns: Vec::new(),
        },
        departed: Vec::new(),
        returned: Vec::new(),
        retractions: Vec::new(),
        resend_from: None,
        summary: ChangeSummary {
            items: document.items().len(),
            oldest: document.items().iter().filter_map(|item| item.date()).min(),
            ..ChangeSummary::default()
        },
    }
}

/// Whether the URL, after a suspension, serves a feed with another title and no item in common.
fn is_another_feed(previous: &Previous<'_>, document: &Document) -> bool {
    let title = |document: &Document| document.parsed.as_ref().ok().map(|parsed| parsed.title.trim().to_owned());
    previous.was_suspended
        && previous.anchor.and_then(title).is_none_or(|earlier| Some(earlier) != title(document))
        && {
            let known = by_id(previous.live);
            !document.items().iter().any(|item| known.contains_key(&item.id))
        }
}

/// The faults of the new version, and the version in which the oldest of those that it ends had begun.
fn defects(earlier: &[(Defect, Seq)], document: &Document, seq: Seq) -> (Vec<(Defect, Seq)>, Option<Seq>) {
    let present: Vec<Defect> = match &document.parsed {
        Err(_) => vec![Defect::Opaque],
        Ok(parsed) => {
            parsed.flaws.iter().map(Defect::Flaw).chain(parsed.items.is_empty().then_some(Defect::Empty)).collect()
        }
    };
    // Only a version with items can resend what readers missed, so no other ends a fault.
    let (mut ongoing, ended): (Vec<_>, Vec<_>) =
        earlier.iter().partition(|(defect, _)| document.items().is_empty() || present.contains(defect));
    for defect in present {
        if !ongoing.iter().any(|&(known, _)| known == defect) {
            ongoing.push((defect, seq));
        }
    }
    (ongoing, ended.into_iter().map(|(_, since)| since).min())
}
