//! A page's text: by its BOM, else its header, else its own declaration, else a guess.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252, X_USER_DEFINED};
use html5gum::Token;

use super::scan::{attribute, tokens};
use crate::core::http::media::MediaType;

/// Browsers look at 1 KiB first, but also obey a declaration that comes later in the head.
const DECLARED_WITHIN: usize = 64 << 10;

pub fn decode<'a>(bytes: &'a [u8], media: &MediaType) -> Cow<'a, str> {
    let encoding = media.charset.as_deref().and_then(named).or_else(|| declared(bytes));
    // `decode` lets a BOM overrule the encoding.
    encoding.unwrap_or_else(|| guess(bytes)).decode(bytes).0
}

fn named(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARED_WITHIN)]);
    let by_meta = tokens(&start).find_map(|token| match token {
        Token::StartTag(tag) if tag.name.as_slice() == b"meta" => {
            let is_type = attribute(&tag, "http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("content-type"));
            let in_content = || label_after("charset", &attribute(&tag, "content").filter(|_| is_type)?);
            attribute(&tag, "charset").and_then(|label| named(&label)).or_else(in_content)
        }
        _ => None,
    });
    let by_prolog = || label_after("encoding", start.strip_prefix("<?xml")?.split_once("?>")?.0);
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    by_meta.or_else(by_prolog).map(|found| if found == X_USER_DEFINED { WINDOWS_1252 } else { found.output_encoding() })
}

fn label_after(name: &str, text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split_once(name)?.1.trim_start().strip_prefix('=')?;
    named(value.split([' ', '"', '\'', ';']).find(|part| !part.is_empty())?)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        // A page may be cut inside a character.
        _ if str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none()) => UTF_8,
        _ => WINDOWS_1252,
    }
}
