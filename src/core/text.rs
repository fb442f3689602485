//! Turning a file's or a response's bytes into text, and small helpers for that text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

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
