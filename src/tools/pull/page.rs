//! One document that a server sent, read for everything that we act on.

use std::mem;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::Value;

use super::extras::{self, About, Extras};
use crate::core::feed::{Document, Format, Opaque, ParsedFeed, Unusable};
use crate::core::http::media::MediaType;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error("the feed cannot be cut into items: {0}")]
    Opaque(#[from] Opaque),
}

pub struct Page {
    pub as_sent: Bytes,
    /// Without what belongs to the transfer, so that an item is the same by every means.
    pub document: Document,
    pub parsed: ParsedFeed,
    pub extras: Extras,
}

impl Page {
    pub fn read(bytes: Bytes, media: MediaType) -> Result<Self, Unreadable> {
        let (mut document, mut parsed) = split(bytes.clone(), media.clone())?;
        let encoding = Encoding::for_label(parsed.scope.encoding.as_bytes()).unwrap_or(UTF_8);
        let text = encoding.decode_without_bom_handling(&bytes).0;
        let mut extras =
            if parsed.scope.format == Format::Json { json_extras(&text) } else { Extras::read(&text, &parsed.scope) };
        if !extras.transport.is_empty() {
            let (mut kept, mut next) = (String::new(), 0);
            for range in &extras.transport {
                kept.push_str(text.get(next..range.start).unwrap_or_default());
                next = range.end;
            }
            kept.push_str(text.get(next..).unwrap_or_default());
            let deletions = mem::take(&mut parsed.deletions);
            (document, parsed) = split(encode(&kept, encoding).into(), media)?;
            parsed.deletions = deletions;
        }
        // If the two readings disagree, we cannot tell which item a note is about.
        if extras.items.len() != parsed.items.len() {
            extras.items = parsed.items.iter().map(|_| About::default()).collect();
        }
        Ok(Self { as_sent: bytes, document, parsed, extras })
    }
}

/// The XML redirect's new location. URLs are ASCII, so only UTF-16 needs telling apart.
pub fn redirect(bytes: &[u8]) -> Option<String> {
    let encoding = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, ..] => UTF_16BE,
        _ => UTF_8,
    };
    extras::redirect(&encoding.decode(bytes.get(..16 << 10).unwrap_or(bytes)).0)
}

fn split(bytes: Bytes, media: MediaType) -> Result<(Document, ParsedFeed), Unreadable> {
    let mut document = Document::split(bytes, media, &[])?;
    // Whatever works on a cut is handed it beside the document.
    let parsed = mem::replace(&mut document.parsed, Err(Opaque::TooComplex))?;
    Ok((document, parsed))
}

fn json_extras(text: &str) -> Extras {
    let mut values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<Value>();
    let feed = values.next().and_then(Result::ok).unwrap_or_default();
    let about = |item: &Value| About { title: item["title"].as_str().unwrap_or_default().into(), ..About::default() };
    let items = feed["items"].as_array().into_iter().flatten().map(about).collect();
    Extras { items, expired: feed["expired"] == true, ..Extras::default() }
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        encoding.encode(text).0.into_owned()
    }
}
