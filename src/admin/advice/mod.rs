//! The rules that advise an operator what to change, and estimate the saving. Nothing here has I/O or a clock.

pub mod catch_up;
pub mod churn;
pub mod context;
mod deltas;
mod polling;
pub mod removed;
pub mod site;
mod snippet;
pub mod unshared;
pub mod unstable;
mod words;

use std::cmp::Reverse;
use std::time::Duration;

use super::report::Advice;
use crate::core::codec::{self, Effort};
use crate::core::http::coding::Coding;
use context::{FeedContext, Saving};

/// What one rule has found.
struct Finding {
    kind: &'static str,
    finding: String,
    remedy: String,
    /// The keys for an `[[upstream.feed]]` table, one on each line. It is empty if no setting helps.
    keys: String,
    /// The estimate for 30 days.
    saving: Saving,
    /// A clause to follow "Assumes that".
    assumes: String,
}

impl Finding {
    /// Turns the finding into advice that names no feed. `observed` is how long the traffic was observed.
    fn into_advice(self, config: Option<String>, observed: Duration) -> Advice {
        let Self { kind, finding, remedy, .. } = self;
        let Saving { http: saving, wire: wire_saving } = self.saving;
        let assumes = words::assumption(&self.assumes, observed);
        Advice { kind, feed: None, address: None, finding, remedy, config, saving, wire_saving, assumes }
    }
}

type Rule = fn(&FeedContext<'_>) -> Option<Finding>;

const FOR_LIVE_FEEDS: [Rule; 9] = [
    catch_up::missed_items,
    catch_up::long_feed,
    polling::inactive,
    polling::wasteful,
    churn::advise,
    unstable::advise,
    deltas::switched_off,
    deltas::uncompressed,
    deltas::opaque,
];

fn findings(feed: &FeedContext<'_>) -> impl Iterator<Item = Finding> {
    let rules: &[Rule] = match feed.row.suspended {
        _ if feed.settings.bypass || feed.settings.private || feed.settings.has_left() => &[],
        Some(_) => &[removed::advise],
        None => &FOR_LIVE_FEEDS,
    };
    // A feed that changes at every fetch is reported even before that has cost a reader anything.
    let is_unstable = |kind| feed.instability.is_some() && matches!(kind, "churn" | "changing_ids" | "unstable");
    let is_due_anyway = move |kind| kind == "missed_items" || is_unstable(kind);
    rules.iter().filter_map(|rule| rule(feed)).filter(move |found| found.saving.http > 0 || is_due_anyway(found.kind))
}

pub fn for_feed(feed: &FeedContext<'_>) -> Vec<Advice> {
    let advise = |mut found: Finding| {
        let table = (!found.keys.is_empty()).then(|| snippet::for_feed(feed.key, feed.upstream, &found.keys));
        if let Some(Err(why_not)) = table {
            let keys = found.keys.replace('\n', "`, `");
            found.remedy += &format!(" {why_not}; the keys for one of your own are `{keys}`.");
        }
        let advice = found.into_advice(table.and_then(Result::ok), feed.observed());
        Advice { feed: Some(feed.row.id.clone()), address: Some(feed.row.address.clone()), ..advice }
    };
    largest_first(findings(feed).map(advise).collect())
}

pub fn largest_first(mut advice: Vec<Advice>) -> Vec<Advice> {
    advice.sort_by_key(|each| Reverse(each.saving));
    advice
}

/// Estimates a document's size on the wire.
pub fn gzip_size(plain: &[u8]) -> Option<f64> {
    Some(codec::compress(plain, Coding::Gzip, Effort::Quick).ok()?.len() as f64)
}
