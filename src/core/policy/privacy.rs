//! Which requests and answers belong to one visitor, and so must not be shared.

use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::key::parameter_name;
use super::settings::Settings;
use super::unshared::Unshared;
use crate::core::http::{caching, hops, list};

/// Whether a request has credentials that a browser sends by itself, as the BREACH attack needs.
pub fn has_ambient_credentials(request: &HeaderMap, settings: &Settings) -> bool {
    settings.private || request.contains_key(AUTHORIZATION) || request.contains_key(COOKIE)
}

/// Why a request must not get the shared feed. RFC 9111 §3.5 names only `Authorization`; we are stricter.
pub fn of_request(request: &HeaderMap, query: Option<&str>, settings: &Settings) -> Option<Unshared> {
    if settings.private {
        return Some(Unshared::Setting);
    }
    let mut parameters = query.into_iter().flat_map(|query| query.split(['&', ';']));
    let by_header = |name: &HeaderName| match *name {
        AUTHORIZATION => Some(Unshared::Authorization),
        COOKIE => (!settings.ignores_cookies()).then_some(Unshared::Cookie),
        _ => settings.private_headers.contains(name).then_some(Unshared::PrivateHeader),
    };
    // A cookie is the least of the causes, and the only one with a cure.
    let has_parameter = parameters.any(|pair| settings.private_params.matches(&parameter_name(pair)));
    let causes = request.keys().filter_map(by_header).chain(has_parameter.then_some(Unshared::PrivateParam));
    causes.min_by_key(|cause| *cause == Unshared::Cookie)
}

pub fn sets_cookie(name: &HeaderName) -> bool {
    name == SET_COOKIE || name == "set-cookie2"
}

/// Whether a member of `Vary` stands for one client. `*` never matches (RFC 9111 §4.1), and keying by the others would
/// store visitors' addresses.
pub fn names_client(vary: &str) -> bool {
    ["*", "x-forwarded-for", "x-real-ip", "forwarded"].iter().any(|each| vary.eq_ignore_ascii_case(each))
}

/// Why a shared cache must not store an answer (RFC 9111 §3, §5.2.2.5 and §5.2.2.7). To us, a cookie is a reason too.
pub fn of_answer(answer: &HeaderMap, ignore_cookies: bool) -> Option<Unshared> {
    let causes = [
        (!ignore_cookies && answer.keys().any(sets_cookie), Unshared::SetCookie),
        (caching::has(answer, "private"), Unshared::Private),
        (caching::has(answer, "no-store"), Unshared::NoStore),
        (list::members(answer, &VARY).any(names_client), Unshared::Vary),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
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
