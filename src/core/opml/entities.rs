//! The references in a list's text. Exporters use HTML's entities as well as XML's.

use html5gum::{Token, Tokenizer};

/// HTML's longest entity name has 31 letters.
const MAX_NAME_LEN: usize = 32;

pub fn unescape(written: &str) -> String {
    crate::core::text::unescape(written, resolve)
}

fn resolve(name: &str) -> Option<Vec<u16>> {
    if let Some(number) = name.strip_prefix('#') {
        let code = number.strip_prefix(['x', 'X']).map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
        if let code @ 0xd800..=0xdfff = code.ok()? {
            return Some(vec![code as u16]);
        }
    } else if name.len() > MAX_NAME_LEN || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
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
