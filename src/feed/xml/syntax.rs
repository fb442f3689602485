//! The rules of well-formedness that quick-xml leaves to its caller.

use memchr::memmem;

use crate::feed::{Flaw, Flaws};

/// XML 1.0 §2.2
pub fn has_illegal_character(text: &str) -> bool {
    let is_control = |byte: u8| byte < 0x20 && !matches!(byte, b'\t' | b'\n' | b'\r');
    // Without an early exit inside a block, the compiler checks many bytes at once.
    text.as_bytes().chunks(256).any(|block| block.iter().fold(false, |found, &byte| found | is_control(byte)))
        || ["\u{fffe}", "\u{ffff}"].iter().any(|illegal| memmem::find(text.as_bytes(), illegal.as_bytes()).is_some())
}

pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        let starts = |byte: u8| byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii();
        part.bytes().next().is_some_and(starts)
            && part.bytes().all(|byte| starts(byte) || byte.is_ascii_digit() || matches!(byte, b'-' | b'.'))
    };
    name.split_once(':').map_or_else(|| is_part(name), |(prefix, local)| is_part(prefix) && is_part(local))
}

/// What `&name;` stands for. No entity from a DTD is known.
pub fn resolve(name: &str) -> Result<char, Flaw> {
    let number = match name {
        "lt" => return Ok('<'),
        "gt" => return Ok('>'),
        "amp" => return Ok('&'),
        "quot" => return Ok('"'),
        "apos" => return Ok('\''),
        _ if is_name(name) => return Err(Flaw::UnknownEntity),
        _ => name.strip_prefix('#').filter(|number| !number.contains('+')).ok_or(Flaw::BareAmpersand)?,
    };
    let code = number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
    char::from_u32(code.map_err(|_| Flaw::BareAmpersand)?)
        .filter(|&character| matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..))
        .ok_or(Flaw::ControlCharacter)
}

/// Each `&` in an attribute's value, resolved, with the text that follows.
fn references(value: &str) -> impl Iterator<Item = Result<(char, &str), (Flaw, &str)>> {
    value.split('&').skip(1).map(|piece| {
        let (name, after) = piece.split_once(';').ok_or((Flaw::BareAmpersand, piece))?;
        resolve(name).map(|character| (character, after)).map_err(|flaw| (flaw, piece))
    })
}

pub fn value_flaws(value: &str) -> Flaws {
    references(value)
        .filter_map(Result::err)
        .fold(Flaws::when(value.contains('<'), Flaw::Markup), |flaws, (flaw, _)| flaws | flaw.into())
}

/// An attribute's value as a lenient reader sees it.
pub fn unescape(value: &str) -> String {
    let mut plain = value.split('&').next().unwrap_or_default().to_owned();
    for reference in references(value) {
        let (character, after) = reference.unwrap_or_else(|(_, piece)| ('&', piece));
        plain.push(character);
        plain.push_str(after);
    }
    plain
}

pub fn text_flaws(text: &str) -> Flaws {
    // quick-xml starts a new text event at an `&` that begins no reference.
    Flaws::when(text.starts_with('&'), Flaw::BareAmpersand)
        | Flaws::when(text.contains('>') && text.contains("]]>"), Flaw::Markup)
}

pub fn comment_flaws(comment: &str) -> Flaws {
    Flaws::when(comment.contains("--") || comment.ends_with('-'), Flaw::Markup)
}
