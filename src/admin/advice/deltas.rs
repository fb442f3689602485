//! Advice on feeds that were sent whole or uncompressed, and could have been smaller.

use super::context::{BODILESS_BYTES, FeedContext};
use super::{Finding, words};
use crate::core::policy::answer::NoDelta;

/// A feed whose items can't be counted is assumed to have this many.
pub const USUAL_ITEMS: usize = 10;

/// Estimates what deltas would save on `bytes` of whole feeds, and states the assumption behind that.
pub fn by_deltas(bytes: f64, items: usize) -> (f64, String) {
    let saving = bytes * (1.0 - 1.0 / items.max(1) as f64);
    (saving, format!("each delta holds one item of {items}"))
}

pub fn switched_off(feed: &FeedContext<'_>) -> Option<Finding> {
    let (saving, assumes) = by_deltas(feed.monthly(feed.sent_for(NoDelta::SwitchedOff)), feed.items);
    (!feed.settings.deltas).then(|| Finding {
        kind: "deltas_off",
        finding: "Readers ask for deltas, which are switched off".to_owned(),
        remedy: "Switch them on, unless a cache in front puts its own tags in place of the readers'.".to_owned(),
        keys: "deltas = true".to_owned(),
        saving: feed.saving(0.0, saving),
        assumes,
    })
}

pub fn uncompressed(feed: &FeedContext<'_>) -> Option<Finding> {
    let left = feed.compresses_to.filter(|_| !feed.settings.compress)?;
    let bodies = feed.row.no_delta.iter().map(|share| share.sent as f64 - share.requests as f64 * BODILESS_BYTES);
    let (taking, takers) = words::obedience(feed.readers.takes_compression, "take compression");
    Some(Finding {
        kind: "compression_off",
        finding: format!("Sent uncompressed, though gzip leaves {} of it", words::percent(left)),
        remedy: "Switch compression on, unless something in front compresses already.".to_owned(),
        keys: "compress = true".to_owned(),
        saving: feed.saving(0.0, feed.monthly(bodies.sum()) * (1.0 - left) * taking),
        assumes: takers,
    })
}

pub fn opaque(feed: &FeedContext<'_>) -> Option<Finding> {
    let (saving, assumes) = by_deltas(feed.monthly(feed.sent_for(NoDelta::Opaque)), USUAL_ITEMS);
    Some(Finding {
        kind: "opaque",
        finding: format!("No deltas, because {}", feed.opaque?),
        remedy: "Mend the feed at the origin; no setting helps. Deltas then start by themselves.".to_owned(),
        keys: String::new(),
        saving: feed.saving(0.0, saving),
        assumes,
    })
}
