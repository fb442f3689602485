//! From a file's bytes to characters, and back.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use html5gum::{Token, Tokenizer};

use crate::core::feed::{encode, encoding_of};

/// HTML's longest entity name has 31 letters.
const LONGEST_REFERENCE: usize = 32;

pub struct Decoded<'a> {
    pub text: String,
    encoding: &'static Encoding,
    bom: &'a [u8],
}

impl<'a> Decoded<'a> {
    /// An editor that saves in another encoding leaves the declaration as it was, so the bytes overrule it.
    pub fn of(bytes: &'a [u8], charset: Option<&str>) -> Self {
        let (bom, body) = bytes.split_at(Encoding::for_bom(bytes).map_or(0, |(_, length)| length));
        let labelled = encoding_of(bytes, charset);
        let is_utf8 = str::from_utf8(body).is_ok();
        let encoding = if labelled.is_ascii_compatible() && is_utf8 && !body.is_ascii() {
            UTF_8
        } else if labelled == UTF_8 && !is_utf8 && body.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) {
            Some(encoding_of(body, None)).filter(|declared| *declared != UTF_8).unwrap_or(WINDOWS_1252)
        } else {
            labelled
        };
        let mut text = String::with_capacity(body.len());
        if encoding == UTF_8 {
            for chunk in body.utf8_chunks() {
                text.push_str(chunk.valid());
                text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
            }
        } else {
            text.push_str(&encoding.decode_without_bom_handling(body).0);
        }
        Self { text, encoding, bom }
    }

    /// Another text, saved as this one was.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        [self.bom, &encode(text, self.encoding)].concat()
    }
}

/// Resolves XML's and HTML's references. An `&` that starts none stays, as in `?a=1&copy=2`.
pub fn unescape(written: &str) -> String {
    let mut pieces = written.split('&');
    // In UTF-16, since Android's writer gives each half of a surrogate pair its own reference.
    let mut units: Vec<u16> = pieces.next().unwrap_or_default().encode_utf16().collect();
    for piece in pieces {
        let reference = piece.split_once(';').and_then(|(name, after)| Some((resolve(name)?, after)));
        let (resolved, after) = reference.unwrap_or_else(|| (vec![b'&'.into()], piece));
        units.extend(resolved.into_iter().chain(after.encode_utf16()));
    }
    String::from_utf16_lossy(&units)
}

fn resolve(name: &str) -> Option<Vec<u16>> {
    if let Some(number) = name.strip_prefix('#') {
        let code = number.strip_prefix(['x', 'X']).map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
        if let code @ 0xd800..=0xdfff = code.ok()? {
            return Some(vec![code as u16]);
        }
    } else if name.len() > LONGEST_REFERENCE || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    let reference = format!("&{name};");
    let mut resolved = String::new();
    for token in Tokenizer::new(reference.as_str()).flatten() {
        if let Token::String(part) = token {
            resolved.push_str(str::from_utf8(&part).ok()?);
        }
    }
    // HTML would read `&notes;` as `¬es;`.
    (resolved == ";" || !resolved.ends_with(';')).then(|| resolved.encode_utf16().collect())
}

pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
