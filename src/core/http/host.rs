//! Host names, as they stand in `Host` and in URLs (RFC 9110 §7.2, RFC 3986 §3.2).

use std::net::Ipv6Addr;

use http::uri::Authority;

/// A `Host` without its port and any final dot.
pub fn bare_host(host: &str) -> &str {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    name.trim_end_matches('.')
}

/// Parses a host with an optional port. `Authority` alone also takes an empty host, a user name, and any port text.
pub fn authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok()?;
    let has_port = authority.port_u16().is_some_and(|port| port != 0);
    let is_sound = !authority.host().is_empty() && !text.contains(['@', '*']) && (has_port || authority.host() == text);
    is_sound.then_some(authority)
}

/// Returns the name as it stands in a `Host` header. The error is advice on how to write it.
pub fn canonical_name(name: &str) -> Result<String, &'static str> {
    if let Ok(address) = name.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        return Ok(format!("[{address}]"));
    }
    let name = name.trim_end_matches('.');
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if name.split('.').all(is_label) {
        Ok(name.to_owned())
    } else if !name.is_ascii() {
        Err("write it as readers send it, in Punycode (\"xn--...\")")
    } else if name.contains([':', '/']) {
        Err("write the name alone, with no scheme, port or path")
    } else {
        Err("write each one as \"blog.example\" or \"*.blogs.example\"")
    }
}
