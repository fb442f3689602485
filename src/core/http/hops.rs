//! Hop-by-hop and forwarding headers, which describe the connection and the route of a request.

use std::net::{IpAddr, SocketAddr};

use http::header::{CONNECTION, COOKIE, HOST, TE, UPGRADE, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Version};

use super::{list, remove_where};

pub const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Whether a header concerns only one connection (RFC 9110 §7.6.1 and §11.7).
pub fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authentication-info"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<HeaderName> = list::members(headers, &CONNECTION).filter_map(|name| name.parse().ok()).collect();
    remove_where(headers, |name| is_hop_by_hop(name) || named.contains(name));
}

/// Whether a header is one in which a proxy names the client. CGI reads `_` as `-`, so those spellings count too.
pub fn is_forwarding(name: &HeaderName) -> bool {
    let name = name.as_str();
    let begins = |prefix: &str| {
        name.len() >= prefix.len() && name.bytes().zip(prefix.bytes()).all(|(a, b)| a == b || (a, b) == (b'_', b'-'))
    };
    name == "forwarded" || begins("x-forwarded-") || begins("x-real-ip")
}

/// The protocol that a request asks to switch to (RFC 9110 §7.8).
pub fn upgrade(headers: &HeaderMap) -> Option<&HeaderValue> {
    // After h2c or TLS (RFC 2817), the client could go on to send the origin requests that we never see.
    let hides_requests = |protocol: &str| {
        let name = protocol.split('/').next().unwrap_or(protocol);
        name.eq_ignore_ascii_case("h2c") || name.eq_ignore_ascii_case("tls")
    };
    headers.get(UPGRADE).filter(|_| {
        list::contains(headers, &CONNECTION, "upgrade") && !list::members(headers, &UPGRADE).any(hides_requests)
    })
}

/// The nearest sender of a request that is not a trusted proxy. Earlier entries of `X-Forwarded-For` may be forged.
pub fn client(headers: &HeaderMap, peer: IpAddr, is_ours: impl Fn(&IpAddr) -> bool) -> IpAddr {
    if !is_ours(&peer) {
        return peer;
    }
    let senders: Vec<&str> = list::members(headers, &X_FORWARDED_FOR).collect();
    let address = |text: &str| text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip())).ok();
    let mut client = peer;
    for sender in senders.into_iter().rev().map_while(address) {
        client = sender.to_canonical();
        if !is_ours(&client) {
            break;
        }
    }
    client
}

/// Where a request came from.
pub struct Hop<'a> {
    pub peer: IpAddr,
    /// Whether the peer's own forwarding headers count.
    pub trusted: bool,
    pub scheme: &'static str,
    pub host: &'a HeaderValue,
    pub version: Version,
}

impl Hop<'_> {
    /// Tells the origin that trailers will arrive, if the client said so and can get them (RFC 9110 §10.1.4).
    pub fn offer_trailers(&self, received: &HeaderMap, forwarded: &mut HeaderMap) {
        if self.version > Version::HTTP_10 && list::contains(received, &TE, "trailers") {
            forwarded
                .extend([(TE, HeaderValue::from_static("trailers")), (CONNECTION, HeaderValue::from_static("te"))]);
        }
    }
}

/// Turns a client's headers into those that the origin gets (RFC 9110 §7.6).
pub fn forward(headers: &mut HeaderMap, hop: &Hop<'_>) {
    strip_hop_by_hop(headers);
    if !hop.trusted {
        remove_where(headers, is_forwarding);
    }
    headers.insert(HOST, hop.host.clone());
    headers.entry(X_FORWARDED_HOST).or_insert_with(|| hop.host.clone());
    headers.insert(X_FORWARDED_PROTO, HeaderValue::from_static(hop.scheme));
    extend(headers, X_FORWARDED_FOR, &hop.peer.to_string());
}

/// Names us in `Via` (RFC 9110 §7.6.3), with the version in which we received the request.
pub fn add_via(headers: &mut HeaderMap, received: Version) {
    let via = match received {
        Version::HTTP_10 => "1.0 deltafeed",
        Version::HTTP_2 => "2 deltafeed",
        _ => "1.1 deltafeed",
    };
    extend(headers, VIA, via);
}

/// Whether `X-Forwarded-Proto` says https. The caller must check that the peer is trusted.
pub fn came_by_https(headers: &HeaderMap) -> bool {
    list::members(headers, &X_FORWARDED_PROTO).next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"))
}

/// HTTP/2 may send each cookie by itself, and HTTP/1.1 must not (RFC 9113 §8.2.3).
pub fn join_cookies(headers: &mut HeaderMap) {
    let crumbs: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if crumbs.len() > 1
        && let Ok(line) = HeaderValue::try_from(crumbs.join(&b"; "[..]))
    {
        headers.insert(COOKIE, line);
    }
}

/// Adds a member to a list and joins its lines (RFC 9110 §5.3), since many applications read only one.
pub fn extend(headers: &mut HeaderMap, name: HeaderName, member: &str) {
    let mut line = Vec::new();
    for earlier in headers.get_all(&name) {
        line.extend_from_slice(earlier.as_bytes());
        line.extend_from_slice(b", ");
    }
    line.extend_from_slice(member.as_bytes());
    if let Ok(line) = HeaderValue::try_from(line) {
        headers.insert(name, line);
    }
}
