//! Advice on an upstream or on the site as a whole.

use std::collections::BTreeMap;

use super::context::{self, FeedContext};
use super::{Finding, deltas, findings, snippet, words};
use crate::admin::report::Advice;
use crate::config::Settings;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::relay::RelaySign;
use crate::core::time::Time;
use crate::stats::report::Summary;

/// From this many feeds on, one rule for all is easier than one for each.
const MANY: usize = 3;

/// The remedies of these kinds adapt to each feed or client, and so are safe to set for all feeds.
const GENERAL: [(&str, &str); 3] =
    [("dormant", "are dormant"), ("quiet", "have gone quiet"), ("wasteful", "are downloaded needlessly")];

/// Advises one rule for a whole upstream, where several of its feeds have the same finding.
pub fn in_common(feeds: &[FeedContext<'_>]) -> Vec<Advice> {
    let found: Vec<(&FeedContext<'_>, Finding)> =
        feeds.iter().flat_map(|feed| findings(feed).map(move |found| (feed, found))).collect();
    let mut advice = Vec::new();
    let places: BTreeMap<_, _> = feeds.iter().map(|feed| (feed.upstream.index, feed.upstream)).collect();
    for (index, place) in places {
        let upstream = place.upstream;
        // A feed with a rule of its own might not follow the rule for all feeds, so it is left out.
        let general = upstream.settings("", "*", None);
        let is_plain = |feed: &FeedContext<'_>| feed.upstream.index == index && polls_alike(feed.settings, &general);
        for (kind, state) in GENERAL {
            let alike: Vec<_> = found.iter().filter(|(feed, found)| found.kind == kind && is_plain(feed)).collect();
            let Some((feed, first)) = alike.first().filter(|_| alike.len() >= MANY) else { continue };
            let assumption = words::assumption(&first.assumes, feed.observed());
            advice.push(Advice {
                kind,
                feed: None,
                address: None,
                finding: format!("{} of the costliest feeds at {} {state}", alike.len(), upstream.authority),
                remedy: format!("One rule covers every feed there, each by its own history. {}", first.remedy),
                config: Some(snippet::for_upstream(place, &first.keys)),
                saving: alike.iter().map(|(_, found)| found.saving.http).sum(),
                wire_saving: alike.iter().map(|(_, found)| found.saving.wire).sum(),
                assumes: format!("The sum for those feeds alone. {assumption}"),
            });
        }
    }
    advice
}

fn polls_alike(one: &Settings, other: &Settings) -> bool {
    let polling = |each: &Settings| (each.hints, each.max_interval, each.dormant_after, each.throttle);
    polling(one) == polling(other)
}

/// Advises on deltas lost to a cache in front. `lately` covers one day, so that the advice ends soon after its cause.
pub fn via_cache(lately: &Summary, sign: Option<RelaySign>, feeds: &[FeedContext<'_>], now: Time) -> Option<Advice> {
    let share = lately.no_delta.iter().find(|share| share.name == NoDelta::ViaCache.name() && share.sent > 0)?;
    // Behind a server that passes tags on, each subscriber pays for one whole feed, and deltas soon outnumber those.
    if lately.outcomes.iter().any(|deltas| deltas.name == AnswerKind::Delta.name() && deltas.requests >= share.requests)
    {
        return None;
    }
    // The setting is a risk, so it is offered only where it is seen to matter.
    let affected =
        feeds.iter().filter(|feed| !feed.settings.deltas_via_caches && feed.sent_for(NoDelta::ViaCache) > 0.0);
    let places: BTreeMap<_, _> = affected.map(|feed| (feed.upstream.index, feed.upstream)).collect();
    let keys =
        "# Only if nothing in front puts its own If-None-Match in place of a reader's.\ndeltas_via_caches = true";
    let tables: Vec<_> = places.into_values().map(|place| snippet::for_upstream(place, keys)).collect();
    let observed = context::observed(lately.since, now);
    let (saving, assumes) = deltas::by_deltas(context::monthly(share.sent as f64, observed), deltas::USUAL_ITEMS);
    let (requests, sign) = (share.requests, sign.map(|sign| format!(", known by {sign},")).unwrap_or_default());
    let found = Finding {
        kind: "via_cache",
        finding: format!("Requests through another server{sign} got the whole feed: {requests} in the last day"),
        remedy: "Each subscriber behind a plain proxy pays that once, and then gets deltas. If it goes on, the server is \
            a cache: make it pass requests with `A-IM` on untouched. Readers that keep only a date need it listed in \
            `trusted_proxies`. The lines below spare the one whole feed too, but behind a cache readers would miss items."
            .to_owned(),
        keys: keys.to_owned(),
        saving: feeds.first()?.saving(0.0, saving),
        assumes,
    };
    (!tables.is_empty()).then(|| found.into_advice(Some(tables.join("\n")), observed))
}
