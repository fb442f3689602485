//! From bytes and markup to plain text.

use std::borrow::Cow;

use encoding_rs::{UTF_8, WINDOWS_1252};
use html5gum::{Token, Tokenizer};

use crate::core::feed::encoding_of;

/// Bytes that have no other label and are not UTF-8 are taken for Windows-1252.
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    let labelled = encoding_of(bytes, charset);
    let is_western = labelled == UTF_8 && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii());
    if is_western { WINDOWS_1252 } else { labelled }.decode(bytes).0
}

pub fn without_markup(html: &str) -> String {
    let text = |token| match token {
        Token::String(text) => Some(String::from_utf8_lossy(&text).into_owned()),
        _ => None,
    };
    Tokenizer::new(html).flatten().filter_map(text).collect()
}

/// White space collapsed, and nothing for an empty text.
pub fn tidy(text: &str) -> Option<String> {
    Some(crate::core::page::collapse(text)).filter(|text| !text.is_empty())
}
