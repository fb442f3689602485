//! Our entity tags (RFC 9110 §8.8.3): a short hash, with a suffix for each content coding (§8.8.3.3).

use std::fmt;

use http::HeaderValue;
use serde::{Deserialize, Serialize};

use super::coding::Coding;

/// The digits have no `-`, so that whatever others append to a tag is easy to cut off.
const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LENGTH: usize = 11;
const MARK: &str = "m";
const DERIVED: &str = "w";

/// The number in an entity tag. It names a version of a feed, in whatever coding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tag(pub u64);

/// How a body is coded. A quick compression has other bytes than the final one, so it has
/// another suffix too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub coding: Coding,
    pub quick: bool,
}

impl Variant {
    fn suffix(self) -> &'static str {
        match (self.coding, self.quick) {
            (Coding::Brotli, false) => "br",
            (Coding::Zstd, false) => "zs",
            (Coding::Gzip, false) => "gz",
            (Coding::Brotli, true) => "b",
            (Coding::Zstd, true) => "z",
            (Coding::Gzip, true) => "g",
        }
    }

    fn with_suffix(suffix: &str) -> Option<Self> {
        Coding::ALL
            .into_iter()
            .flat_map(|coding| [false, true].map(|quick| Self { coding, quick }))
            .find(|variant| variant.suffix() == suffix)
    }
}

/// A tag as it stands in `ETag` or `If-None-Match`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntityTag {
    pub tag: Tag,
    pub variant: Option<Variant>,
    pub weak: bool,
    /// It came in a 226 through another server. Caches don't store a 226, so such a tag can only be a reader's own.
    pub marked: bool,
    /// It came in a 200 with fewer or more items than the version's document, which is no base for a byte delta.
    pub derived: bool,
}

impl EntityTag {
    /// Reads one of our tags, however it was mangled on the way: `W/` added, `-gzip` appended,
    /// quotes lost, doubled or escaped.
    pub fn parse(member: &str) -> Option<Self> {
        let is_quote = |c| matches!(c, '"' | '\\' | '\'');
        let mut rest = member.trim_matches(is_quote);
        let mut weak = false;
        while let Some(inner) = rest.strip_prefix("W/").or_else(|| rest.strip_prefix("w/")) {
            rest = inner.trim_matches(is_quote);
            weak = true;
        }
        let mut parts = rest.split(|c: char| !c.is_ascii_alphanumeric());
        let digits = parts.next().filter(|digits| digits.len() == LENGTH)?;
        let number = digits.bytes().try_fold(0_u64, |number, digit| {
            let value = match digit {
                b'0'..=b'9' => digit - b'0',
                b'A'..=b'Z' => digit - b'A' + 10,
                _ => digit - b'a' + 36,
            };
            number.checked_mul(62)?.checked_add(value.into())
        })?;
        let suffixes = [parts.next(), parts.next()];
        let variant = suffixes[0].and_then(Variant::with_suffix);
        let last = suffixes[usize::from(variant.is_some())];
        Some(Self { tag: Tag(number), variant, weak, marked: last == Some(MARK), derived: last == Some(DERIVED) })
    }

    pub fn header(self) -> HeaderValue {
        let mut text = Vec::with_capacity(LENGTH + 9);
        text.extend_from_slice(if self.weak { b"W/\"" } else { b"\"" });
        text.extend_from_slice(&self.tag.digits());
        let last = if self.marked { Some(MARK) } else { self.derived.then_some(DERIVED) };
        for suffix in self.variant.map(Variant::suffix).into_iter().chain(last) {
            text.push(b'-');
            text.extend_from_slice(suffix.as_bytes());
        }
        text.push(b'"');
        HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static("\"\""))
    }
}

impl Tag {
    fn digits(self) -> [u8; LENGTH] {
        let mut digits = [0; LENGTH];
        let mut rest = self.0;
        for digit in digits.iter_mut().rev() {
            *digit = DIGITS[(rest % 62) as usize];
            rest /= 62;
        }
        digits
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.digits()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_back() {
        for number in [0, 61, 62, u64::MAX] {
            for variant in [None, Some(Variant { coding: Coding::Zstd, quick: true })] {
                for (marked, derived) in [(false, false), (true, false), (false, true)] {
                    for weak in [false, true] {
                        let written = EntityTag { tag: Tag(number), variant, weak, marked, derived };
                        assert_eq!(EntityTag::parse(written.header().to_str().unwrap()), Some(written));
                    }
                }
            }
        }
    }

    #[test]
    fn other_servers_tags_are_not_ours() {
        for member in ["\"\"", "*", "\"5f3a-1b2c\"", "\"zzzzzzzzzzz\"", "\"0123456789ab\"", "é"] {
            assert_eq!(EntityTag::parse(member), None, "{member}");
        }
    }
}
