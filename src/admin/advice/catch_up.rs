//! Advice for the readers that ask for no delta: catch-up for all, and the short window.

use std::time::Duration;

use indicatif::DecimalBytes;

use super::context::{BODILESS_BYTES, FeedContext, Saving};
use super::{Finding, gzip_size, words};
use crate::config::{CatchUp, Settings};
use crate::core::feed::Document;
use crate::core::history::{self, WindowSize};
use crate::core::policy::answer::{self, NoDelta};
use crate::core::time::{DAY, Time};

const WEEK: Duration = Duration::from_secs(7 * DAY.as_secs());
/// A window that leaves more than this share of the bytes is not worth its price.
const MAX_SHARE_LEFT: f64 = 0.75;

/// What a window of a week would leave of a feed.
#[derive(Clone, Copy)]
pub struct Shortening {
    items: usize,
    /// The share of the bytes, both documents being compressed.
    share: f64,
}

impl Shortening {
    /// Whether it is worth reading the feed to find out.
    pub fn may_help(settings: &Settings, items: usize) -> bool {
        settings.window.is_none() && items > settings.window_items
    }

    pub fn of(document: &Document, settings: &Settings, now: Time) -> Option<Self> {
        let (short, items) =
            history::first_window(document, WindowSize { span: WEEK, items: settings.window_items }, now)?;
        Some(Self { items, share: gzip_size(&short)? / gzip_size(&document.bytes)? })
    }
}

/// The number of 200s that a window would shorten, and the bytes of their bodies.
fn whole_feeds(feed: &FeedContext<'_>) -> (f64, f64) {
    let reasons = [NoDelta::NotAsked, NoDelta::UnknownBase, NoDelta::SwitchedOff, NoDelta::Agent, NoDelta::ViaCache];
    let shares = || feed.row.no_delta.iter().filter(|share| reasons.iter().any(|reason| reason.name() == share.name));
    let count: f64 = shares().map(|share| share.requests as f64).sum();
    (count, (shares().map(|share| share.sent as f64).sum::<f64>() - count * BODILESS_BYTES).max(0.0))
}

pub(super) fn missed_items(feed: &FeedContext<'_>) -> Option<Finding> {
    let missed = feed.row.traffic.missed_items;
    // `catch_up = false` is the operator's wish that those items be out of reach.
    if missed == 0 || feed.settings.catch_up == CatchUp::Off || answer::catches_up_all(feed.settings) {
        return None;
    }
    let (count, bytes) = whole_feeds(feed);
    let item_size = bytes / count.max(1.0) / feed.items.max(1) as f64;
    let price = DecimalBytes(feed.saving(0.0, feed.monthly(missed as f64 * item_size)).wire);
    Some(Finding {
        kind: "missed_items",
        finding: format!("Readers without deltas missed {missed} items that scrolled off between their polls"),
        remedy: format!(
            "Send them those items after the current ones. That saves no bytes, and costs about {price} more in 30 \
            days. A cache in front cannot store such a response."
        ),
        keys: "catch_up = \"all\"".to_owned(),
        saving: Saving::default(),
        assumes: "each missed item is of the feed's average size".to_owned(),
    })
}

pub(super) fn long_feed(feed: &FeedContext<'_>) -> Option<Finding> {
    let Shortening { items, share } = feed.shortening.filter(|short| short.share <= MAX_SHARE_LEFT)?;
    let (count, bytes) = whole_feeds(feed);
    // Each subscriber's first download is no waste.
    (count > feed.pollers()).then(|| Finding {
        kind: "long_feed",
        finding: format!("Each download has all {} posts, where {items} would do", feed.items),
        remedy:
            "Send only the last week's posts, and the others to readers that lack them. A new subscriber then sees \
            only recent posts, and undoing this can bring old ones back as unread."
                .to_owned(),
        keys: "window = \"7d\"".to_owned(),
        saving: feed.saving(0.0, feed.monthly(bytes * (1.0 - share))),
        assumes: format!("the window stays at {} of the feed's bytes", words::percent(share)),
    })
}
