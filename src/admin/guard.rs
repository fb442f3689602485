//! Access control for the admin port: the token, and defences against DNS rebinding and cross-site requests.

use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderMap, Method};

use super::reply::Refusal;
use crate::config::Token;
use crate::core::http::text;

pub fn admit(request: &Parts, token: Option<&Token>) -> Result<(), Refusal> {
    let headers = &request.headers;
    let host = text(headers, &HOST).filter(|_| headers.get_all(HOST).iter().count() == 1).unwrap_or_default();
    // In DNS rebinding a page points a name of its own at 127.0.0.1, but the browser still sends that name in `Host`.
    if token.is_none() && !is_loopback(host) {
        return Err(Refusal::ForeignHost);
    }
    // This is checked before the token, so that another site cannot even raise the password prompt.
    if is_from_another_site(headers, host) && !is_navigation(request) {
        return Err(Refusal::ForeignPage);
    }
    match token.map(|token| offered_token(headers).map(|offered| token.matches(&offered))) {
        None | Some(Some(true)) => Ok(()),
        Some(Some(false)) => Err(Refusal::WrongToken),
        Some(None) => Err(Refusal::NoToken),
    }
}

fn is_loopback(host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
    let name = authority.host().to_ascii_lowercase();
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        // Every name under `localhost` is a loopback name (RFC 6761 §6.3).
        Err(_) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

fn is_from_another_site(headers: &HeaderMap, host: &str) -> bool {
    // `Origin` (RFC 6454 §7) may have either scheme, since a proxy in front may add TLS.
    let is_ours = |origin: &str| {
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        authority.is_some_and(|authority| authority.eq_ignore_ascii_case(host))
    };
    // `same-site` is foreign too: it takes in every other port, and every blog under the same domain.
    headers.get_all(ORIGIN).iter().any(|origin| !origin.to_str().is_ok_and(is_ours))
        || headers.get_all("sec-fetch-site").iter().any(|site| site != "same-origin" && site != "none")
}

/// Returns whether the user followed a link. That is safe, since the linking page can't read the response.
fn is_navigation(request: &Parts) -> bool {
    let has = |name: &str, value: &str| request.headers.get(name).is_some_and(|found| found == value);
    request.method == Method::GET && has("sec-fetch-mode", "navigate") && has("sec-fetch-dest", "document")
}

/// Returns whether a browser will show the response as a page.
pub fn is_visit(request: &Parts) -> bool {
    // Over plain HTTP to another machine, browsers send no `Sec-Fetch-*`. `Accept` alone would not do for the API,
    // since some libraries list `text/html` by default.
    let accepts_html = text(&request.headers, &ACCEPT).is_some_and(|accept| accept.contains("text/html"));
    is_navigation(request) || (accepts_html && request.uri.path() == "/")
}

/// Returns the bearer token (RFC 6750 §2.1), or the password of Basic authentication (RFC 7617 §2).
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = text(headers, &AUTHORIZATION)?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = STANDARD.decode(credentials.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}
