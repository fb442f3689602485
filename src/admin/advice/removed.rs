//! Advice on feeds that the origin no longer has, and readers still ask for.

use super::context::{BODILESS_BYTES, FeedContext};
use super::{Finding, words};
use crate::stats::report::{FeedRow, Feeds};

pub fn is_removed(row: &FeedRow) -> bool {
    row.suspended.as_ref().is_some_and(|cause| cause.ends_with("answered 404"))
}

/// Returns whether a rule for this feed might match a live one. `found` is the result of a search for its address. A rule
/// holds for both schemes, and for any query unless it names one.
pub fn shares_path(row: &FeedRow, found: &Feeds) -> bool {
    let is_caught = |other: &FeedRow| {
        other.address.strip_prefix(&row.address).is_some_and(|rest| rest.is_empty() || rest.starts_with('?'))
    };
    found.matching > found.feeds.len() as u64 || found.feeds.iter().any(|other| is_caught(other) && !is_removed(other))
}

pub(super) fn advise(feed: &FeedContext<'_>) -> Option<Finding> {
    let (leaving, assumes) = words::obedience(feed.readers.obeys_410, "unsubscribe at a 410");
    let mut remedy =
        "Only if it has ended for good, answer 410: readers then unsubscribe, and won't return.".to_owned();
    if feed.shares_path {
        remedy += " No rule is shown, since it might end other feeds at this path. Have the origin answer 410.";
    }
    let polls = feed.row.traffic.requests as f64;
    is_removed(feed.row).then(|| Finding {
        kind: "removed",
        finding: "The origin answers 404, but readers still ask for it".to_owned(),
        remedy,
        keys: if feed.shares_path { "" } else { "gone = true" }.to_owned(),
        saving: feed.saving(feed.monthly(polls) * leaving, feed.monthly(polls * BODILESS_BYTES) * leaving),
        assumes: format!("each 404 costs {BODILESS_BYTES} bytes and a connection, and that {assumes}"),
    })
}
