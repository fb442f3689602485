//! The signs that a request came through another server, which may be a cache.
//!
//! A cache that revalidates sends its own tag beside the reader's `A-IM` (RFC 9111 §4.3.2), and a delta from that tag
//! would skip items. No sign tells such a cache from a harmless proxy.

use http::{HeaderMap, Version};

use crate::core::http::hops;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RelaySign {
    /// RFC 9110 §7.6.3
    #[error("a `Via` header")]
    Via,
    /// RFC 8586
    #[error("a `CDN-Loop` header")]
    CdnLoop,
    #[error("an `X-Varnish` header")]
    Varnish,
    #[error("HTTP/1.0")]
    Http10,
    #[error("a forwarding header, such as `X-Forwarded-For`")]
    Forwarding,
    #[error("an address in `trusted_proxies`")]
    TrustedProxy,
}

impl RelaySign {
    pub const ALL: [Self; 6] =
        [Self::Via, Self::CdnLoop, Self::Varnish, Self::Http10, Self::Forwarding, Self::TrustedProxy];

    /// `TrustedProxy` is the result only where there is no sign but the operator's own proxy and its forwarding headers.
    pub fn of(version: Version, headers: &HeaderMap, from_trusted_proxy: bool) -> Option<Self> {
        let named = headers.keys().find_map(|name| match name.as_str() {
            "via" => Some(Self::Via),
            "cdn-loop" => Some(Self::CdnLoop),
            "x-varnish" => Some(Self::Varnish),
            _ => None,
        });
        named
            .or((version < Version::HTTP_11).then_some(Self::Http10))
            .or(from_trusted_proxy.then_some(Self::TrustedProxy))
            .or_else(|| headers.keys().any(hops::is_forwarding).then_some(Self::Forwarding))
    }

    /// Its name in the answer to a probe.
    pub fn name(self) -> &'static str {
        match self {
            Self::Via => "via",
            Self::CdnLoop => "cdn-loop",
            Self::Varnish => "x-varnish",
            Self::Http10 => "http-1.0",
            Self::Forwarding => "forwarding",
            Self::TrustedProxy => "trusted-proxy",
        }
    }
}
