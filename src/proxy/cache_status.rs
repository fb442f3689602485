//! The `Cache-Status` header (RFC 9211), for a client that asks for it.
//!
//! Anyone may ask, so it holds only numbers and fixed words: no cache key, no address and no error's text.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::outcome::{CacheStatus, OriginStatus, Outcome, PassReason, StaleReason};
use crate::core::policy::answer_kind::AnswerKind;

const DEBUG: HeaderName = HeaderName::from_static("deltafeed-debug");
const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// Takes `Deltafeed-Debug` out of a request, so that asking changes nothing else. Returns whether it asked.
pub fn take_request(request: &mut HeaderMap) -> bool {
    request.remove(DEBUG).is_some_and(|value| value == "1")
}

/// Ours comes after the members of any cache behind us (RFC 9211 §2).
pub fn append(response: &mut HeaderMap, outcome: &Outcome) {
    if let Ok(value) = HeaderValue::try_from(member(outcome)) {
        response.append(CACHE_STATUS, value);
    }
}

fn member(outcome: &Outcome) -> String {
    let mut parameters = vec!["deltafeed".to_owned()];
    let forwarded = forward_reason(outcome);
    match forwarded {
        Some(reason) => parameters.push(format!("fwd={reason}")),
        None if outcome.cache == CacheStatus::Hit => parameters.push("hit".to_owned()),
        None => {}
    }
    if let Some(OriginStatus::Responded(status)) = outcome.origin_status {
        // `fwd-status` is the answer to what was forwarded (RFC 9211 §2.3), which a slow origin has yet to give.
        let is_answer = forwarded.is_some() && outcome.cache != CacheStatus::Stale(StaleReason::OriginSlow);
        parameters.push(format!("{}={status}", if is_answer { "fwd-status" } else { "df-origin-status" }));
    }
    if let Some(ttl) = outcome.ttl {
        // A purge makes a feed stale before its time.
        parameters.push(format!("ttl={}", if outcome.is_stale() { ttl.min(0) } else { ttl.max(0) }));
    }
    parameters.push(format!("detail=\"{}\"", detail(outcome).join(" ")));
    parameters.join("; ")
}

/// RFC 9211 §2.2
fn forward_reason(outcome: &Outcome) -> Option<&'static str> {
    Some(match outcome.cache {
        // The error of a fetch that failed just now is repeated, but is no hit.
        CacheStatus::Hit if outcome.origin_status == Some(OriginStatus::NoResponse) => "stale",
        CacheStatus::Hit | CacheStatus::Synthetic => return None,
        CacheStatus::Revalidated | CacheStatus::Stale(_) | CacheStatus::Pass(PassReason::Unavailable) => "stale",
        CacheStatus::Pass(PassReason::Bypass | PassReason::Private) => "bypass",
        CacheStatus::Pass(PassReason::Method) => "method",
        CacheStatus::Pass(PassReason::Error | PassReason::Contended) => "miss",
        CacheStatus::Miss | CacheStatus::Pass(_) => "uri-miss",
    })
}

/// The access log's outcome and reason, and then what held the cache back.
fn detail(outcome: &Outcome) -> Vec<&'static str> {
    let mut words = vec![outcome.kind.name()];
    words.extend(outcome.no_delta.filter(|_| outcome.kind != AnswerKind::View).map(|reason| reason.name()));
    words.extend(outcome.would_throttle.then_some("would_throttle"));
    words.extend(outcome.is_stale().then_some("stale"));
    words.extend(outcome.degradation.map(|cause| if cause.is_stale() { cause.name() } else { "overload" }));
    if let CacheStatus::Pass(reason) = outcome.cache {
        words.push(reason.name());
    }
    words.extend((outcome.origin_status == Some(OriginStatus::NoResponse)).then_some("no_response"));
    words
}
