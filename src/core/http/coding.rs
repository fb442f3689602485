//! Content codings and `Accept-Encoding` (RFC 9110 §12.5.3).

use http::HeaderMap;
use http::header::ACCEPT_ENCODING;

use super::list;

/// A content coding that the proxy can produce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coding {
    Brotli,
    Zstd,
    Gzip,
}

impl Coding {
    /// The order is that of their usual sizes, smallest first.
    pub const ALL: [Self; 3] = [Self::Brotli, Self::Zstd, Self::Gzip];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Brotli => "br",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
        }
    }

    /// `x-gzip` is the same as `gzip` (RFC 9110 §8.4.1.3).
    pub fn named(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("x-gzip") { "gzip" } else { name };
        Self::ALL.into_iter().find(|coding| coding.name().eq_ignore_ascii_case(name))
    }
}

/// The codings that a client likes best, among those we have. Empty means identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer([bool; 3]);

impl Offer {
    pub const IDENTITY: Self = Self([false; 3]);

    pub fn only(coding: Coding) -> Self {
        Self(Coding::ALL.map(|each| each == coding))
    }

    pub fn of(headers: &HeaderMap) -> Self {
        let (mut named, mut any, mut identity) = ([None; 3], None, None);
        for (token, weight) in list::members(headers, &ACCEPT_ENCODING).map(list::weighted) {
            if let Some(coding) = Coding::named(token) {
                named[coding as usize] = Some(weight);
            } else if token == "*" {
                any = Some(weight);
            } else if token.eq_ignore_ascii_case("identity") {
                identity = Some(weight);
            }
        }
        let weights = named.map(|weight| weight.or(any).unwrap_or(0));
        let best = weights.into_iter().chain(identity).max().unwrap_or(0);
        Self(weights.map(|weight| weight > 0 && weight == best))
    }

    pub fn codings(self) -> impl Iterator<Item = Coding> {
        Coding::ALL.into_iter().filter(move |&coding| self.has(coding))
    }

    pub fn has(self, coding: Coding) -> bool {
        self.0[coding as usize]
    }

    pub fn first(self) -> Option<Coding> {
        self.codings().next()
    }
}

#[cfg(test)]
mod tests {
    use super::Coding::*;
    use super::*;

    fn offered(value: &'static str) -> Vec<Coding> {
        let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, http::HeaderValue::from_static(value))]);
        Offer::of(&headers).codings().collect()
    }

    #[test]
    fn only_the_best_liked_codings_are_offered() {
        assert_eq!(offered("gzip, deflate, BR"), [Brotli, Gzip]);
        assert_eq!(offered("gzip;q=1, br;q=0.5"), [Gzip]);
        assert_eq!(offered("*, br;q=0"), [Zstd, Gzip]);
        assert_eq!(offered("x-gzip;q=0.1"), [Gzip]);
        assert_eq!(offered("identity, gzip;q=0.5"), []);
        assert_eq!(offered("gzip;q=0"), []);
        assert_eq!(offered(""), []);
    }
}
