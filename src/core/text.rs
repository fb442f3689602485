//! Turning a file's or a response's bytes into text, and small helpers for that text.

use std::borrow::Cow;
use std::ops::Range;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// Decodes `bytes` in the encoding that [`encoding`] finds. The byte order mark is dropped, and a malformed sequence
/// becomes U+FFFD.
pub fn decode<'a>(bytes: &'a [u8], declared: Option<&str>) -> Cow<'a, str> {
    encoding(bytes, declared).decode_with_bom_removal(bytes).0
}

/// The encoding that the byte order mark names, else the `declared` label, else chardetng's guess.
pub fn encoding(bytes: &[u8], declared: Option<&str>) -> &'static Encoding {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    marked.or_else(|| Encoding::for_label_no_replacement(declared?.as_bytes())).unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // The end is left open, since a size limit may have truncated the bytes inside a character.
        detector.feed(bytes, false);
        detector.guess(None, Utf8Detection::Allow)
    })
}

/// Encodes markup. A character that the encoding lacks becomes a character reference.
pub fn encode(markup: &str, encoding: &'static Encoding) -> Vec<u8> {
    // encoding_rs has no encoder for UTF-16.
    if encoding == UTF_16LE {
        markup.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        markup.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        encoding.encode(markup).0.into_owned()
    }
}

/// Replaces each `&name;` that `resolve` knows. Any other `&` stays, as in `?a=1&copy=2`.
///
/// `resolve` returns UTF-16, because Android's OPML writer gives each half of a surrogate pair its own reference.
pub fn unescape(written: &str, resolve: impl Fn(&str) -> Option<Vec<u16>>) -> String {
    let Some((start, rest)) = written.split_once('&') else { return written.to_owned() };
    let mut units: Vec<u16> = start.encode_utf16().collect();
    for piece in rest.split('&') {
        let reference = piece.split_once(';').and_then(|(name, after)| Some((resolve(name)?, after)));
        let (resolved, after) = reference.unwrap_or_else(|| (vec![b'&'.into()], piece));
        units.extend(resolved.into_iter().chain(after.encode_utf16()));
    }
    String::from_utf16_lossy(&units)
}

/// Writes `value` as JSON, with `\u` escapes also for the characters that `needs_escape` picks.
pub fn escaped_json(value: &serde_json::Value, needs_escape: impl Fn(char) -> bool) -> String {
    let escape = |each: char| each.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    value.to_string().chars().map(|each| if needs_escape(each) { escape(each) } else { String::from(each) }).collect()
}

/// Replaces ranges of `text`. The edits may come in any order, and may overlap.
pub fn splice(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(span, _)| (span.start, span.end));
    let (mut edited, mut next) = (String::with_capacity(text.len()), 0);
    for (span, replacement) in edits {
        edited.push_str(text.get(next..span.start).unwrap_or_default());
        edited.push_str(&replacement);
        next = next.max(span.end);
    }
    edited + text.get(next..).unwrap_or_default()
}

/// Replaces each run of white space with one space, and trims the ends.
pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_overrules_a_label_and_a_label_overrules_a_guess() {
        assert_eq!(decode(b"\xff\xfe\xe9\0", Some("utf-8")), "é");
        assert_eq!(decode(b"caf\xe9 noir", Some("cp1251")), "cafй noir");
        assert_eq!(decode(b"caf\xe9 noir", Some("unknown")), "café noir");
        assert_eq!(decode(&encoding_rs::WINDOWS_1251.encode("Новости науки").0, None), "Новости науки");
    }
}
