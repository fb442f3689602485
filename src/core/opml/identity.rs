//! When two spellings of an address are one subscription.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// The address as an http or https URL, if it is one. `feed:` and the podcast schemes stand for those.
pub fn web_link(written: &str) -> Option<Url> {
    let written = written.trim();
    let spelled = match written.split_once(':') {
        Some((scheme, rest)) if ["feed", "itpc", "pcast"].iter().any(|each| scheme.eq_ignore_ascii_case(each)) => {
            if rest.starts_with("//") {
                format!("http:{rest}")
            } else {
                rest.to_owned()
            }
        }
        _ => written.to_owned(),
    };
    Url::parse(&spelled).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A key that is equal for addresses that differ only in http and https, the host's case, a default port,
/// a trailing slash, an empty query, a fragment or needless percent-encoding.
pub fn identity(written: &str) -> String {
    let Some(url) = web_link(written) else { return written.trim().to_owned() };
    let query = url.query().filter(|query| !query.is_empty()).map(|query| format!("?{}", normalize_percent(query)));
    let host = &url[Position::BeforeUsername..Position::AfterPort];
    format!("//{host}{}{}", normalize_percent(url.path().trim_end_matches('/')), query.unwrap_or_default())
}

/// Normalises percent-encoding (RFC 3986 §6.2.2.1 and §6.2.2.2).
fn normalize_percent(part: &str) -> String {
    let mut plain = String::new();
    let mut rest = part;
    while let Some((before, from)) = rest.find('%').map(|at| rest.split_at(at)) {
        let (escape, after) = from.split_at_checked(3).unwrap_or((from, ""));
        plain.push_str(before);
        match percent_decode_str(escape).next() {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => plain.push(byte.into()),
            _ => plain.push_str(&escape.to_ascii_uppercase()),
        }
        rest = after;
    }
    plain + rest
}
