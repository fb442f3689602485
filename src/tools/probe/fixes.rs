//! What to fix, the most pressing first.

use std::cmp::Reverse;

use serde::Serialize;

use super::cost::CostModel;
use super::{CacheEffect, Churn, Measured, Revalidation, Support, Validators};
use crate::net::tls::Chain;

#[derive(Debug, Serialize)]
pub struct Fix {
    pub id: &'static str,
    pub advice: String,
    /// The wire bytes saved for each subscriber and month, if only this is fixed.
    pub saves: Option<u64>,
}

fn fix(id: &'static str, advice: impl Into<String>, saves: Option<u64>) -> Fix {
    Fix { id, advice: advice.into(), saves }
}

pub fn ranked(measured: &Measured, model: &CostModel, is_redirected: bool) -> Vec<Fix> {
    let revalidates = !measured.validators().deciding().fails();
    let (deltas, mut fixes) = (&measured.deltas, Vec::new());
    fixes.extend(deltas.cache.map(|cache| fix("cache", about_cache(cache, deltas.sign.as_deref()), None)));
    fixes.extend(deltas.unshared.map(|cause| {
        let shares =
            if deltas.deltafeed { "deltafeed doesn't share" } else { "A cache such as deltafeed would not share" };
        fix("unshared", format!("{shares} this feed, because {cause}. {}", cause.cure().advice), None)
    }));
    if !revalidates {
        let (id, advice) = about_validators(measured);
        fixes.push(fix(id, advice, Some(model.saved_by_validators())));
    } else if let Some(advice) = about_other_validators(measured) {
        fixes.push(fix("validators", advice, None));
    }
    if measured.churn == Churn::Content {
        let advice = "The feed's content differs at each request. Leave out what changes, such as counters or \
            random tokens, or name it in deltafeed's `ignore`.";
        fixes.push(fix("churn", advice, None));
    }
    if let Some(saves) = model.saved_by_gzip().filter(|_| measured.codings.is_empty()) {
        let advice = "Compress the feed. In nginx, set `gzip on` and add the feed's type to `gzip_types`.";
        fixes.push(fix("compression", advice, Some(saves)));
    }
    let gain = model.saved_by_deltas();
    if let Some(why) = &measured.opaque {
        fixes.push(fix("markup", format!("The feed cannot be cut into items for deltas: {why}."), None));
    } else if measured.deltas.support != Support::Yes && !measured.deltas.deltafeed && gain > 0 {
        let advice = "Send only new items to the readers that ask with `A-IM: feed`, as deltafeed does.";
        fixes.push(fix("deltas", advice, Some(gain)));
    }
    if is_redirected {
        fixes.push(fix("redirect", "Publish the feed's final URL: a redirect is one more request at each poll.", None));
    }
    if model.chain_share().is_some_and(|share| share > 0.5)
        && let Some(cure) = measured.chain.as_ref().and_then(Chain::advice)
    {
        fixes.push(fix("chain", format!("The certificate chain is most of the bill. {cure}"), None));
    }
    let hints = &measured.hints;
    if hints.max_age.is_none_or(|seconds| seconds == 0) && !(hints.ttl || hints.update_period || hints.skips) {
        let advice = "Say how often to poll, with `Cache-Control: max-age` or `ttl`, or deltafeed's `hints`.";
        fixes.push(fix("hints", advice, None));
    }
    fixes.sort_by_key(|fix| (fix.id != "cache", fix.id != "churn", fix.id != "unshared", Reverse(fix.saves)));
    fixes
}

fn about_cache(cache: CacheEffect, sign: Option<&str>) -> String {
    let (harm, cure) = match cache {
        CacheEffect::Blocks => (
            "A cache in front is breaking deltas: it doesn't pass on readers' tags, so deltafeed sends whole feeds.",
            "",
        ),
        CacheEffect::Answers => (
            "A cache in front is breaking deltas: it answers with its own whole copy, or drops A-IM. If it \
            revalidates with its own tag and deltafeed cannot tell, readers can also miss items.",
            "",
        ),
        CacheEffect::Endangers => (
            "A cache in front is endangering deltas: it doesn't pass on readers' tags, and deltafeed cannot tell. \
            Whenever it sends its own, readers can miss items.",
            " Until then, list its address in `trusted_proxies`.",
        ),
    };
    let sign = sign.map(|sign| format!(" deltafeed knows it by {sign}.")).unwrap_or_default();
    format!("{harm}{sign} Make requests with A-IM go round the cache, as docs/fronting.md shows.{cure}")
}

fn about_validators(measured: &Measured) -> (&'static str, String) {
    let Validators { etag, last_modified } = measured.validators();
    let name = if etag == Revalidation::Absent { "Last-Modified" } else { "ETag" };
    let works_plain = measured.plain.is_some_and(|plain| plain.deciding() == Revalidation::Works);
    let advice = match measured.validators().deciding() {
        Revalidation::Unstable if measured.churn == Churn::Stamps => {
            let advice = format!(
                "A stamp, such as lastBuildDate or a comment, changes at each request, and {name} with it. \
                Give the feed the date of its newest item."
            );
            return ("stamps", advice);
        }
        _ if works_plain => format!(
            "{name} gives a 304 only without compression. Make whatever compresses the feed keep the validators \
            and accept them back."
        ),
        Revalidation::Absent => "Send an ETag or Last-Modified, and answer 304 to a reader that has it.".to_owned(),
        Revalidation::Unstable => format!("{name} changes though no item is new. Derive it from the items."),
        _ if last_modified == Revalidation::Works => {
            "Answer 304 to If-None-Match. Last-Modified works, but a reader that sends both is judged by its tag."
                .into()
        }
        _ => format!("Answer 304 to a reader that sends back the current {name}."),
    };
    ("validators", advice)
}

/// Describes a fault that affects only some readers.
fn about_other_validators(measured: &Measured) -> Option<String> {
    let both = [("compressed", measured.compressed), ("plain", measured.plain)];
    both.into_iter().find_map(|(form, validators)| {
        let Validators { etag, last_modified } = validators?;
        let is_broken = |outcome: Revalidation| outcome.fails() && outcome != Revalidation::Absent;
        let (name, _) =
            [("ETag", etag), ("Last-Modified", last_modified)].into_iter().find(|each| is_broken(each.1))?;
        Some(format!(
            "{name} gives no 304 for the {form} feed, so readers that rely on it get the whole feed each time."
        ))
    })
}
