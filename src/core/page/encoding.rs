//! The encoding that a page declares (HTML §13.2.3.2).

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};
use html5gum::Token;

use super::scan::{attribute, tokens};
use crate::core::feed::encoding_of;

/// Browsers look at 1 KiB first, but also obey a declaration that comes later in the head.
const DECLARED_WITHIN: usize = 64 << 10;

/// The encoding that the header's `charset` names, else a `<meta>`, else the XML declaration.
pub fn declared(bytes: &[u8], charset: Option<&str>) -> Option<&'static str> {
    let by_xml = || Some(encoding_of(bytes, None)).filter(|&encoding| encoding != UTF_8);
    charset.and_then(named).or_else(|| by_meta(bytes)).or_else(by_xml).map(Encoding::name)
}

fn named(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn by_meta(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARED_WITHIN)]);
    let found = tokens(&start).find_map(|token| match token {
        Token::StartTag(tag) if tag.name.as_slice() == b"meta" => {
            let is_type = attribute(&tag, "http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("content-type"));
            let in_content = || charset_in(&attribute(&tag, "content").filter(|_| is_type)?.to_ascii_lowercase());
            attribute(&tag, "charset").and_then(|label| named(&label)).or_else(in_content)
        }
        _ => None,
    })?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(if found == X_USER_DEFINED { WINDOWS_1252 } else { found.output_encoding() })
}

fn charset_in(content: &str) -> Option<&'static Encoding> {
    let value = content.split_once("charset")?.1.trim_start().strip_prefix('=')?;
    named(value.split([' ', '"', '\'', ';']).find(|part| !part.is_empty())?)
}
