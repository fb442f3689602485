//! The splitter's view of a document in any encoding, which a UTF-8 parser can scan.
//!
//! The *view* has one byte for each code unit of the original, with all but ASCII masked unless the
//! original is UTF-8. So a position in the view is a position in the original, which alone is served.

use std::borrow::Cow;

use encoding_rs::{
    BIG5, EUC_KR, Encoding, GB18030, GBK, ISO_2022_JP, REPLACEMENT, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE,
};
use memchr::memmem;

use super::{Flaw, Flaws, Span};

const MASK: char = '_';

pub struct ByteView<'a> {
    pub bytes: &'a [u8],
    pub view: Cow<'a, str>,
    pub encoding: &'static Encoding,
    /// The XML declaration's encoding, if it differs from `encoding`. Some readers go by it.
    pub conflicting: Option<&'static Encoding>,
    /// Markup in the view may not be markup in the document.
    pub is_ambiguous: bool,
    /// A label is unknown, or cannot be true.
    mislabelled: bool,
    bom: usize,
}

impl<'a> ByteView<'a> {
    pub fn of(bytes: &'a [u8], charset: Option<&str>) -> Self {
        // UTF-16 without a byte order mark shows in the first characters (XML 1.0 Appendix F.1).
        let marked = Encoding::for_bom(bytes).or(match bytes {
            [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some((UTF_16LE, 0)),
            [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some((UTF_16BE, 0)),
            _ => None,
        });
        let bom = marked.map_or(0, |(_, length)| length);
        let body = &bytes[bom..];
        if let Some((encoding, _)) = marked.filter(|(encoding, _)| is_utf16(encoding)) {
            let view = narrow(body, encoding);
            let mislabelled =
                declared_label(view.as_bytes()).is_some_and(|label| !Encoding::for_label(label).is_some_and(is_utf16));
            return Self {
                bytes,
                view: view.into(),
                encoding,
                conflicting: None,
                is_ambiguous: false,
                mislabelled,
                bom,
            };
        }

        let labels = [charset.map(str::as_bytes), declared_label(body)];
        let [served, declared] =
            labels.map(|label| label.and_then(Encoding::for_label).filter(|found| !is_utf16(found)));
        // The byte order mark overrules the charset, and that the declaration (RFC 7303 §3.2).
        let encoding = marked.map(|(encoding, _)| encoding).or(served).or(declared).unwrap_or(UTF_8);
        let conflicting = declared.filter(|&declared| declared != encoding);
        let says_ascii = labels.into_iter().flatten().any(|label| label.eq_ignore_ascii_case(b"us-ascii"));
        let mislabelled = labels[0].is_some() != served.is_some()
            || labels[1].is_some() != declared.is_some()
            || (says_ascii && !body.is_ascii());

        let mut candidates = [Some(encoding), conflicting].into_iter().flatten();
        let shifts_state = candidates.clone().any(|each| each == ISO_2022_JP || each == REPLACEMENT);
        let double_byte = candidates.find(|each| [SHIFT_JIS, GBK, GB18030, BIG5, EUC_KR].contains(each));
        let (view, is_ambiguous) = match (str::from_utf8(body), double_byte) {
            (_, Some(double)) if is_valid(body, double) => (mask(body, Some(double)).into(), false),
            (Ok(view), _) => (Cow::Borrowed(view), false),
            (Err(_), double) => (mask(body, None).into(), double.is_some()),
        };
        Self { bytes, view, encoding, conflicting, is_ambiguous: is_ambiguous || shifts_state, mislabelled, bom }
    }

    /// Converts a position in the view to a byte offset in the document.
    pub fn offset(&self, position: usize) -> usize {
        self.bom + position * if is_utf16(self.encoding) { 2 } else { 1 }
    }

    pub fn span(&self, range: Span) -> Span {
        self.offset(range.start)..self.offset(range.end)
    }

    /// Where a slice of the view lies in it.
    pub fn locate(&self, part: &str) -> Span {
        let start = part.as_ptr().addr().saturating_sub(self.view.as_ptr().addr()).min(self.view.len());
        start..(start + part.len()).min(self.view.len())
    }

    /// The characters that a range of the view stands for.
    pub fn decode(&self, range: Span) -> Cow<'a, str> {
        self.encoding.decode_without_bom_handling(self.bytes.get(self.span(range)).unwrap_or_default()).0
    }

    pub fn encoding_flaws(&self) -> Flaws {
        let checked_already =
            self.encoding == UTF_8 && self.conflicting.is_none() && matches!(self.view, Cow::Borrowed(_));
        let flaws = if checked_already { Flaws::default() } else { self.encoding_flaws_in(self.bom..self.bytes.len()) };
        flaws | Flaws::when(self.mislabelled, Flaw::Encoding)
    }

    pub fn encoding_flaws_in(&self, span: Span) -> Flaws {
        let bytes = self.bytes.get(span).unwrap_or_default();
        Flaws::when(
            [Some(self.encoding), self.conflicting].into_iter().flatten().any(|each| !is_valid(bytes, each)),
            Flaw::Encoding,
        )
    }
}

/// The encoding of an XML document by its byte order mark, else `charset`, else its declaration, else UTF-8.
pub fn encoding_of(bytes: &[u8], charset: Option<&str>) -> &'static Encoding {
    ByteView::of(bytes.get(..super::SNIFF_LIMIT).unwrap_or(bytes), charset).encoding
}

/// The name of [`encoding_of`], unless the bytes contradict it: an editor that converts a file to or from UTF-8 leaves
/// its declaration as it was.
pub fn credible_label(bytes: &[u8], charset: Option<&str>) -> Option<&'static str> {
    let is_credible = |&encoding: &&'static Encoding| match encoding {
        _ if bytes.is_ascii() || !encoding.is_ascii_compatible() => true,
        _ if encoding == UTF_8 => bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()),
        _ => str::from_utf8(bytes).is_err(),
    };
    [charset, None].into_iter().map(|charset| encoding_of(bytes, charset)).find(is_credible).map(Encoding::name)
}

pub fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

fn is_valid(bytes: &[u8], encoding: &'static Encoding) -> bool {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some()
}

fn declared_label(body: &[u8]) -> Option<&[u8]> {
    let start = body.get(..super::SNIFF_LIMIT).unwrap_or(body);
    let declares = |&at: &usize| start.get(at + 5).is_some_and(u8::is_ascii_whitespace);
    let (before, declaration) = start.split_at(memmem::find_iter(start, b"<?xml").find(declares)?);
    // A post may quote a declaration. Only junk and whole comments can stand before the document's own.
    if memmem::find(before, b"<![CDATA[").is_some() || memmem::rfind(before, b"<!--") > memmem::rfind(before, b"-->") {
        return None;
    }
    let declaration = &declaration[..memchr::memchr(b'>', declaration)?];
    let rest = &declaration[memmem::find(declaration, b"encoding")?..];
    rest.split(|&byte| byte == b'"' || byte == b'\'').nth(1)
}

fn narrow(body: &[u8], encoding: &'static Encoding) -> String {
    let read = if encoding == UTF_16LE { u16::from_le_bytes } else { u16::from_be_bytes };
    let narrowed = |unit| match unit {
        0..0x80 => char::from(unit as u8),
        // U+FFFE and U+FFFF are as illegal in XML as a control character.
        0xfffe.. => '\u{1}',
        _ => MASK,
    };
    body.as_chunks::<2>().0.iter().map(|&pair| narrowed(read(pair))).collect()
}

/// In a double-byte encoding the second byte of a character can look like `]` or `\`.
fn mask(body: &[u8], double_byte: Option<&'static Encoding>) -> String {
    let leads = |byte: u8| match double_byte {
        Some(encoding) if encoding == SHIFT_JIS => matches!(byte, 0x81..=0x9f | 0xe0..=0xfc),
        Some(_) => byte > 0x80,
        None => false,
    };
    let mut trailing = false;
    body.iter()
        .map(|&byte| {
            let hidden = trailing || !byte.is_ascii();
            trailing = !trailing && leads(byte);
            if hidden { MASK } else { char::from(byte) }
        })
        .collect()
}
