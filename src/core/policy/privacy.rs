//! Which requests and answers belong to one visitor, and so must not be shared.

use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::key::parameter_name;
use super::settings::Settings;
use crate::core::http::{caching, hops, list};

/// Whether a request has credentials that a browser sends by itself, as the BREACH attack needs.
pub fn has_ambient_credentials(request: &HeaderMap, settings: &Settings) -> bool {
    settings.private || request.contains_key(AUTHORIZATION) || request.contains_key(COOKIE)
}

/// Whether a request must not get the shared feed. RFC 9111 §3.5 names only `Authorization`; we are stricter.
pub fn is_private_request(request: &HeaderMap, query: Option<&str>, settings: &Settings) -> bool {
    let mut parameters = query.into_iter().flat_map(|query| query.split(['&', ';']));
    settings.private
        || request.keys().any(|name| {
            name == AUTHORIZATION
                || (name == COOKIE && !settings.ignore_cookies)
                || settings.private_headers.contains(name)
        })
        || parameters.any(|pair| settings.private_params.matches(&parameter_name(pair)))
}

pub fn sets_cookie(name: &HeaderName) -> bool {
    name == SET_COOKIE || name == "set-cookie2"
}

/// Whether a shared cache must not store an answer (RFC 9111 §3, §5.2.2.5 and §5.2.2.7), or it sets a cookie.
pub fn is_private_answer(answer: &HeaderMap, ignore_cookies: bool) -> bool {
    (!ignore_cookies && answer.keys().any(sets_cookie))
        || caching::has(answer, "private")
        || caching::has(answer, "no-store")
        || list::members(answer, &VARY).any(|name| {
            // `*` never matches (RFC 9111 §4.1), and keying by the others would store visitors' addresses.
            name == "*"
                || ["x-forwarded-for", "x-real-ip", "forwarded"].iter().any(|each| name.eq_ignore_ascii_case(each))
        })
}

/// Whether the origin's answer to this request is the one that our own fetch would get.
pub fn is_shareable(request: &HeaderMap, trusted: bool) -> bool {
    let is_neutral = |(name, value): (&HeaderName, &HeaderValue)| match name.as_str() {
        // Frameworks choose between a page and its feed by `Accept`, often with no `Vary`.
        "accept" => value == "*/*",
        "host" | "user-agent" | "accept-encoding" | "a-im" | "cache-control" | "pragma" | "dnt" | "via" => true,
        "x-forwarded-for" | "x-forwarded-proto" => true,
        _ => hops::is_hop_by_hop(name) || (!trusted && hops::is_forwarding(name)),
    };
    request.iter().all(is_neutral)
}
