//! Asking for byte deltas: dictionary compression (RFC 9842), and `A-IM: vcdiff` (RFC 3229).

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::header::{ACCEPT_ENCODING, ORIGIN};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::coding::Coding;
use super::{A_IM, list, text};

pub const AVAILABLE_DICTIONARY: HeaderName = HeaderName::from_static("available-dictionary");
pub const USE_AS_DICTIONARY: HeaderName = HeaderName::from_static("use-as-dictionary");
const SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const SEC_FETCH_MODE: HeaderName = HeaderName::from_static("sec-fetch-mode");

/// The hash by which a client names a dictionary (RFC 9842 §2.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sha256(pub [u8; 32]);

/// A form of byte delta.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Diff {
    Dcz,
    Dcb,
    Vcdiff,
    VcdiffGzip,
}

impl Diff {
    /// The form's name in `Content-Encoding` (dictionaries) or in `IM` (VCDIFF).
    pub const fn name(self) -> &'static str {
        match self {
            Self::Dcz => "dcz",
            Self::Dcb => "dcb",
            Self::Vcdiff => "vcdiff",
            Self::VcdiffGzip => "vcdiff, gzip",
        }
    }

    fn dictionary_coding(token: &str) -> Option<Self> {
        [Self::Dcz, Self::Dcb].into_iter().find(|form| token.eq_ignore_ascii_case(form.name()))
    }
}

/// Whether the client could use a dictionary, so that telling it of one is worth the bytes.
pub fn may_use_dictionary(request: &HeaderMap) -> bool {
    request.keys().any(|name| name.as_str().starts_with("sec-fetch-"))
        || list::members(request, &ACCEPT_ENCODING)
            .any(|member| Diff::dictionary_coding(list::weighted(member).0).is_some())
}

/// A dictionary that the client holds, and the codings for it that it likes best.
#[derive(Debug, PartialEq, Eq)]
pub struct DictionaryOffer {
    pub held: Sha256,
    pub forms: Vec<Diff>,
    /// The client gives them a higher q-value than any ordinary coding.
    pub preferred: bool,
}

impl DictionaryOffer {
    pub fn of(request: &HeaderMap) -> Option<Self> {
        let encoded = text(request, &AVAILABLE_DICTIONARY)?.trim().strip_prefix(':')?.split_once(':')?.0;
        let held = Sha256(STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?.try_into().ok()?);
        let weights = || list::members(request, &ACCEPT_ENCODING).map(list::weighted);
        let is_ordinary =
            |token: &str| Coding::named(token).is_some() || token == "*" || token.eq_ignore_ascii_case("identity");
        let ordinary = weights().filter(|(token, _)| is_ordinary(token)).map(|(_, weight)| weight).max().unwrap_or(0);
        let offered = || weights().filter_map(|(token, weight)| Some((Diff::dictionary_coding(token)?, weight)));
        let best = offered().map(|(_, weight)| weight).max().filter(|&best| best > 0 && best >= ordinary)?;
        let forms =
            [Diff::Dcz, Diff::Dcb].into_iter().filter(|&form| offered().any(|each| each == (form, best))).collect();
        Some(Self { held, forms, preferred: best > ordinary })
    }
}

/// RFC 9842 §9.3.3: a page that may not read the answer must not learn from its size either.
pub fn is_readable_by_page(request: &HeaderMap, allowed: Option<&HeaderValue>) -> bool {
    match (text(request, &SEC_FETCH_SITE), text(request, &SEC_FETCH_MODE)) {
        (None | Some("same-origin"), _) | (_, None | Some("navigate" | "same-origin")) => true,
        (_, Some("cors")) => {
            request.get(ORIGIN).zip(allowed).is_some_and(|(origin, allowed)| allowed == "*" || allowed == origin)
        }
        _ => false,
    }
}

/// Offers an answer as the dictionary for later requests for the same path (RFC 9842 §2.1).
pub fn use_as_dictionary(path: &str) -> Option<HeaderValue> {
    const ENCODED: &percent_encoding::AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b' ');
    let mut value = String::from("match=\"");
    for character in utf8_percent_encode(path, ENCODED).flat_map(str::chars) {
        // One backslash for the URL pattern, and one to put that in a string.
        if ":*?(){}+".contains(character) {
            value.push_str("\\\\");
        }
        value.push(character);
    }
    HeaderValue::try_from(value + "\"").ok()
}

/// What `A-IM` says about `vcdiff`.
#[derive(Debug, PartialEq, Eq)]
pub struct VcdiffOffer {
    pub forms: Vec<Diff>,
    /// How its q-value compares with that of `feed`.
    pub against_feed: std::cmp::Ordering,
}

impl VcdiffOffer {
    pub fn of(request: &HeaderMap) -> Option<Self> {
        let find = |wanted: &str| {
            let members = list::members(request, &A_IM).map(list::weighted).enumerate();
            members
                .filter(|(_, (token, weight))| *weight > 0 && token.eq_ignore_ascii_case(wanted))
                .map(|(at, (_, weight))| (at, weight))
                .next()
        };
        let (at, weight) = find("vcdiff")?;
        // The order of the list is the order of application (RFC 3229 §10.5.3).
        let then_gzip = find("gzip").filter(|&(later, _)| later > at).map(|_| Diff::VcdiffGzip);
        let against_feed = weight.cmp(&find("feed").map_or(0, |(_, weight)| weight));
        Some(Self { forms: std::iter::once(Diff::Vcdiff).chain(then_gzip).collect(), against_feed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_escaped_as_a_pattern() {
        assert_eq!(use_as_dictionary("/a:b/(c)*+/é").unwrap(), r#"match="/a\\:b/\\(c\\)\\*\\+/%C3%A9""#);
    }
}
