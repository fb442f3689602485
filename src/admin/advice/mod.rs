//! What an operator could change, and what that would save. Nothing here has I/O or a clock.

pub mod churn;
mod deltas;
pub mod facts;
mod polling;
pub mod removed;
pub mod site;
mod snippet;
mod words;

use std::cmp::Reverse;

use super::report::Advice;
use facts::Facts;

/// What one rule has found.
struct Finding {
    kind: &'static str,
    finding: String,
    remedy: String,
    /// Keys for an `[[upstream.feed]]` table, a line each; none if no setting helps.
    keys: String,
    /// Bytes in 30 days.
    saving: f64,
    /// A clause to follow "Assumes that".
    assumes: String,
}

type Rule = fn(&Facts<'_>) -> Option<Finding>;

const FOR_LIVE_FEEDS: [Rule; 6] =
    [polling::silent, polling::wasteful, churn::advise, deltas::switched_off, deltas::uncompressed, deltas::opaque];

fn findings(facts: &Facts<'_>) -> impl Iterator<Item = Finding> {
    let rules: &[Rule] = match facts.row.suspended {
        _ if facts.settings.bypass || facts.settings.private || facts.settings.has_left() => &[],
        Some(_) => &[removed::advise],
        None => &FOR_LIVE_FEEDS,
    };
    rules.iter().filter_map(|rule| rule(facts)).filter(|found| found.saving >= 1.0)
}

pub fn for_feed(facts: &Facts<'_>) -> Vec<Advice> {
    let advise = |found: Finding| {
        let table = (!found.keys.is_empty()).then(|| snippet::for_feed(facts.key, facts.upstream, &found.keys));
        let remedy = match &table {
            Some(Err(why_not)) => {
                format!(
                    "{} {why_not}; the keys for one of your own are `{}`.",
                    found.remedy,
                    found.keys.replace('\n', "`, `")
                )
            }
            _ => found.remedy,
        };
        Advice {
            kind: found.kind,
            feed: Some(facts.row.id.clone()),
            address: Some(facts.row.address.clone()),
            finding: found.finding,
            remedy,
            config: table.and_then(Result::ok),
            saving: found.saving as u64,
            assumes: words::assumption(&found.assumes, facts.watched()),
        }
    };
    largest_first(findings(facts).map(advise).collect())
}

pub fn largest_first(mut advice: Vec<Advice>) -> Vec<Advice> {
    advice.sort_by_key(|each| Reverse(each.saving));
    advice
}
