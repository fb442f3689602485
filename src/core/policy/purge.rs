//! Which requests are purges, and who may send them.

use std::fmt;
use std::net::IpAddr;

use http::header::{AUTHORIZATION, VIA};
use http::request::Parts;
use http::{HeaderMap, Method, Version};
use ipnet::IpNet;

use crate::core::digest::Digest;
use crate::core::http::hops;

/// Headers in which plugins can be set to send a secret.
const TOKEN_HEADERS: [&str; 2] = ["x-purge-token", "x-vc-purge-key"];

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
    /// `GET /purge/…`, which may also be a page of the site.
    Path,
}

pub fn form(request: &Parts) -> Option<Form> {
    match request.method {
        Method::GET => request.uri.path().starts_with("/purge/").then_some(Form::Path),
        ref other => matches!(other.as_str(), "PURGE" | "BAN").then_some(Form::Method),
    }
}

/// `client` is the address that a trusted proxy forwarded for, if it named one.
pub fn is_allowed(request: &Parts, peer: IpAddr, client: Option<IpAddr>, purge: &Purge) -> bool {
    let sender = client.or((!is_relayed(request)).then_some(peer));
    sender.is_some_and(|sender| purge.allow.iter().any(|network| network.contains(&sender)))
        || purge
            .token
            .as_ref()
            .is_some_and(|token| offered_tokens(&request.headers).any(|offered| token.matches(offered)))
}

/// Behind a TLS terminator on this machine, every client has the address of the operator's own plugin, so a relayed
/// request's peer proves nothing. HTTP/1.0 counts as relayed, since nginx speaks it unless told otherwise.
fn is_relayed(request: &Parts) -> bool {
    request.version < Version::HTTP_11 || request.headers.keys().any(|name| name == VIA || hops::is_forwarding(name))
}

/// The secrets in the plugins' headers, and any bearer token (RFC 6750 §2.1).
fn offered_tokens(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("bearer ".len()));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer ")).map(|(_, token)| token);
    TOKEN_HEADERS.into_iter().filter_map(|name| Some(headers.get(name)?.as_bytes())).chain(bearer)
}
