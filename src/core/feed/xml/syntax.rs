//! The rules of well-formedness that quick-xml leaves to its caller.

use memchr::memmem;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::prolog::is_space;
use crate::core::feed::{Flaw, Flaws};

/// A reader that accepts a bare `&`, as feed readers do.
pub fn lenient_reader(text: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    reader
}

/// XML 1.0 §2.2
pub fn has_illegal_character(text: &str) -> bool {
    let is_control = |byte: u8| byte < 0x20 && !matches!(byte, b'\t' | b'\n' | b'\r');
    // Without an early exit inside a block, the compiler checks many bytes at once.
    text.as_bytes().chunks(256).any(|block| block.iter().fold(false, |found, &byte| found | is_control(byte)))
        || ["\u{fffe}", "\u{ffff}"].iter().any(|illegal| memmem::find(text.as_bytes(), illegal.as_bytes()).is_some())
}

/// XML 1.0 §2.3
fn starts_name(character: char) -> bool {
    matches!(character, 'a'..='z' | 'A'..='Z' | '_')
        || matches!(u32::from(character),
            0xc0..=0xd6 | 0xd8..=0xf6 | 0xf8..=0x2ff | 0x370..=0x37d | 0x37f..=0x1fff | 0x200c..=0x200d
            | 0x2070..=0x218f | 0x2c00..=0x2fef | 0x3001..=0xd7ff | 0xf900..=0xfdcf | 0xfdf0..=0xfffd
            | 0x10000..=0xeffff)
}

fn continues_name(character: char) -> bool {
    starts_name(character)
        || matches!(character, '0'..='9' | '-' | '.' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}'..='\u{2040}')
}

pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| part.starts_with(starts_name) && part.chars().all(continues_name);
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

/// The flaws of an attribute's value (XML 1.0 §3.1).
pub fn value_flaws(value: &str) -> Flaws {
    let flaw = |piece: &str| piece.split_once(';').map_or(Some(Flaw::BareAmpersand), |(name, _)| resolve(name).err());
    let of_references = value.split('&').skip(1).filter_map(flaw);
    of_references.fold(Flaws::when(value.contains('<'), Flaw::Markup), |flaws, flaw| flaws | flaw.into())
}

/// Resolves XML's own references and leaves the rest. Stored item ids are hashes of its result, so it must not change.
pub fn unescape(value: &str) -> String {
    crate::core::text::unescape(value, |name| Some(resolve(name).ok()?.encode_utf16(&mut [0; 2]).to_vec()))
}

/// Appends the characters that a text, CDATA or reference event stands for.
pub fn push_text(text: &mut String, event: &Event<'_>) {
    match event {
        Event::Text(content) => text.push_str(content),
        Event::CData(content) => text.push_str(content),
        Event::GeneralRef(name) => text.push_str(&unescape(&format!("&{};", &**name))),
        _ => {}
    }
}

pub fn text_flaws(text: &str) -> Flaws {
    // quick-xml starts a new text event at an `&` that begins no reference.
    Flaws::when(text.starts_with('&'), Flaw::BareAmpersand)
        | Flaws::when(text.contains('>') && text.contains("]]>"), Flaw::Markup)
}

/// `content` stands between `<?` and `?>`.
pub fn instruction_flaws(content: &str) -> Flaws {
    let target = content.split(is_space).next().unwrap_or_default();
    Flaws::when(!is_name(target) || target.eq_ignore_ascii_case("xml"), Flaw::Markup)
}

/// XML 1.0 §2.8. `fields` stands between `<?xml` and `?>`.
pub fn declaration_flaws(mut fields: &str) -> Flaws {
    let mut take = |name: &str| {
        let value = fields.strip_prefix(is_space)?.trim_start_matches(is_space).strip_prefix(name)?;
        let value = value.trim_start_matches(is_space).strip_prefix('=')?.trim_start_matches(is_space);
        let quote = value.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
        let (value, rest) = value[1..].split_once(quote)?;
        fields = rest;
        Some(value)
    };
    let is_minor = |minor: &str| !minor.is_empty() && minor.bytes().all(|byte| byte.is_ascii_digit());
    let sound = take("version").and_then(|version| version.strip_prefix("1.")).is_some_and(is_minor)
        && take("encoding").is_none_or(is_name)
        && take("standalone").is_none_or(|value| matches!(value, "yes" | "no"));
    Flaws::when(!(sound && fields.chars().all(is_space)), Flaw::Markup)
}

/// Namespaces in XML §3: two prefixes and their URIs are reserved, and a prefix cannot be unbound.
pub fn binding_flaws(prefix: &str, uri: &str) -> Flaws {
    let uri = unescape(uri);
    let reserved = (prefix == "xml") != (uri == "http://www.w3.org/XML/1998/namespace")
        || prefix == "xmlns"
        || uri == "http://www.w3.org/2000/xmlns/";
    Flaws::when(reserved, Flaw::Markup) | Flaws::when(uri.is_empty() && !prefix.is_empty(), Flaw::UnknownPrefix)
}

pub fn comment_flaws(comment: &str) -> Flaws {
    Flaws::when(comment.contains("--") || comment.ends_with('-'), Flaw::Markup)
}
