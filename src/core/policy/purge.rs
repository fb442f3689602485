//! Which requests are purges, and who may send them.

use std::fmt;
use std::net::IpAddr;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;
use ipnet::IpNet;

use super::patterns;
use super::relay::RelaySign;
use crate::core::digest::Digest;

/// Headers in which plugins can be set to send a secret.
const TOKEN_HEADERS: [&str; 3] = ["x-purge-token", "authorization", VARNISH_KEY];
/// A Varnish behind us checks this header too.
const VARNISH_KEY: &str = "x-vc-purge-key";

/// Who may purge: anyone in one of the networks, and anyone with the token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purge {
    pub allow: Vec<IpNet>,
    pub token: Option<Token>,
}

/// A shared secret. Only its hash is kept, so that neither a log nor the time of a comparison gives it away.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(Digest);

impl Token {
    pub fn new(secret: &[u8]) -> Self {
        Self(Digest::of(secret))
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        Self::new(offered) == *self
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Token")
    }
}

/// The ways in which cache plugins ask for a purge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `PURGE`, or Varnish's `BAN`.
    Method,
    /// A path under `/purge/`, where nginx's purge module usually is.
    Path,
}

pub fn form(request: &Parts) -> Option<Form> {
    if matches!(request.method.as_str(), "PURGE" | "BAN") {
        return Some(Form::Method);
    }
    let path = request.uri.path();
    if !path.contains('%') && !path.contains("/purge/") {
        return None;
    }
    // nginx would also take `//purge/` and `/%70urge/` for its own.
    let decoded = patterns::decode(path);
    patterns::normalize(&decoded).as_deref().unwrap_or(&decoded).starts_with(b"/purge/").then_some(Form::Path)
}

/// Who sent a purge, if that is known. `client` is the address that a trusted proxy forwarded for, if it named one.
pub fn sender(request: &Parts, peer: IpAddr, client: Option<IpAddr>) -> Option<IpAddr> {
    client.or((!is_relayed(request)).then_some(peer))
}

pub fn is_allowed(request: &Parts, sender: Option<IpAddr>, purge: &Purge) -> bool {
    sender.is_some_and(|sender| purge.allow.iter().any(|network| network.contains(&sender)))
        || TOKEN_HEADERS.into_iter().any(|name| has_token(&request.headers, name, purge))
}

/// Keeps our token from the upstream, where it would let one site purge all the others.
pub fn remove_token(headers: &mut HeaderMap, purge: &Purge) {
    for name in TOKEN_HEADERS {
        if name != VARNISH_KEY && has_token(headers, name, purge) {
            headers.remove(name);
        }
    }
}

/// Completes the sentence "refused a purge", with the line of the configuration that would allow it.
pub fn advice(request: &Parts, sender: Option<IpAddr>, purge: &Purge) -> String {
    let is_offered = TOKEN_HEADERS.into_iter().any(|name| offered_token(&request.headers, name).is_some());
    let by_token = match (&purge.token, is_offered) {
        (Some(_), true) => "send the right `token` of [purge]",
        (Some(_), false) => "send the `token` of [purge] in X-Purge-Token",
        (None, _) => "set `token = \"...\"` under [purge] and send it in X-Purge-Token",
    };
    let Some(sender) = sender else {
        return format!("that came through another server; to allow it, {by_token}");
    };
    let caveat = if sender.is_loopback() { " if no server in front connects from there" } else { "" };
    format!("from {sender}; to allow it, {by_token}, or set `allow = [\"{sender}\"]` under [purge]{caveat}")
}

/// Behind a server on this machine, every client has the address of the operator's own plugin, so a relayed request's
/// peer proves nothing. Some servers leave none of these signs, which is why `check` warns.
fn is_relayed(request: &Parts) -> bool {
    RelaySign::of(request.version, &request.headers, false).is_some()
}

fn has_token(headers: &HeaderMap, name: &str, purge: &Purge) -> bool {
    purge.token.as_ref().zip(offered_token(headers, name)).is_some_and(|(token, offered)| token.matches(offered))
}

/// The secret in a plugin's header, or a bearer token (RFC 6750 §2.1).
fn offered_token<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a [u8]> {
    let value = headers.get(name)?.as_bytes();
    if AUTHORIZATION != name {
        return Some(value);
    }
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
}
