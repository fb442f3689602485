//! `Cache-Control` and its relatives (RFC 9111).

use std::time::Duration;

use http::header::{AGE, CACHE_CONTROL, DATE, EXPIRES, RETRY_AFTER};
use http::{HeaderMap, HeaderName};

use super::{date, list, text};
use crate::core::time::Time;

/// The directive's argument, which is empty where it has none.
fn directive<'a>(headers: &'a HeaderMap, wanted: &str) -> Option<&'a str> {
    list::members(headers, &CACHE_CONTROL).find_map(|member| {
        let (name, argument) = member.split_once('=').unwrap_or((member, ""));
        name.trim().eq_ignore_ascii_case(wanted).then(|| argument.trim().trim_matches('"'))
    })
}

pub fn has(headers: &HeaderMap, name: &str) -> bool {
    directive(headers, name).is_some()
}

/// How much longer the origin lets a shared cache use this answer, if it says (§4.2.1). `no-cache` (§5.2.2.4) and an
/// invalid `Expires` (§5.3) mean no time at all.
pub fn lifetime(headers: &HeaderMap, now: Time) -> Option<Duration> {
    if has(headers, "no-cache") {
        return Some(Duration::ZERO);
    }
    let seconds = |text: &str| Duration::from_secs(text.trim().parse().unwrap_or(0));
    let stated = match directive(headers, "s-maxage").or_else(|| directive(headers, "max-age")) {
        Some(argument) => seconds(argument),
        None if headers.contains_key(EXPIRES) => time_until(headers, &EXPIRES, now).unwrap_or_default(),
        None => return None,
    };
    Some(stated.saturating_sub(text(headers, &AGE).map(seconds).unwrap_or_default()))
}

/// `Retry-After`, in seconds or as a date (RFC 9110 §10.2.3).
pub fn retry_after(headers: &HeaderMap, now: Time) -> Option<Duration> {
    let seconds = text(headers, &RETRY_AFTER)?.trim().parse().ok();
    seconds.map(Duration::from_secs).or_else(|| time_until(headers, &RETRY_AFTER, now))
}

/// The time until the date in a header, measured on the origin's own clock where it gave a `Date`.
fn time_until(headers: &HeaderMap, name: &HeaderName, now: Time) -> Option<Duration> {
    Some(date::of(headers, name)?.since(date::of(headers, &DATE).unwrap_or(now)))
}
