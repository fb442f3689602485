//! From bytes and markup to plain text.

use std::borrow::Cow;

use html5gum::{Token, Tokenizer};

use crate::core::feed::credible_label;
use crate::core::text::{self, collapse};

/// The text of a feed or a list, which may declare its own encoding.
pub fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    text::decode(bytes, credible_label(bytes, charset))
}

pub fn without_markup(html: &str) -> String {
    let text = |token| match token {
        Token::String(text) => Some(String::from_utf8_lossy(&text).into_owned()),
        _ => None,
    };
    Tokenizer::new(html).flatten().filter_map(text).collect()
}

/// Collapses white space. Returns `None` if nothing is left.
pub fn tidy(text: &str) -> Option<String> {
    Some(collapse(text)).filter(|text| !text.is_empty())
}
