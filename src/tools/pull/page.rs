//! One document that a server sent, read for everything that we act on.

use std::mem;

use bytes::Bytes;
use serde_json::Value;

use super::metadata::{ItemMetadata, Metadata};
use crate::core::feed::{Document, Format, Opaque, ParsedFeed, Unusable};
use crate::core::http::media::MediaType;
use crate::core::text::{encode, splice};

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error("the feed cannot be cut into items: {0}")]
    Opaque(#[from] Opaque),
}

pub struct FeedPage {
    pub as_sent: Bytes,
    /// The document less its tombstones and sync elements, so that an item has the same bytes by every means.
    pub document: Document,
    pub parsed: ParsedFeed,
    pub metadata: Metadata,
}

impl FeedPage {
    pub fn read(bytes: Bytes, media: MediaType) -> Result<Self, Unreadable> {
        let (mut document, mut parsed) = split(bytes.clone(), media.clone())?;
        let encoding = parsed.scope.encoding();
        let text = encoding.decode_without_bom_handling(&bytes).0;
        let mut metadata = if parsed.scope.format == Format::Json {
            json_metadata(&text)
        } else {
            Metadata::read(&text, &parsed.scope)
        };
        if !metadata.transport.is_empty() {
            let kept = splice(&text, metadata.transport.iter().map(|range| (range.clone(), String::new())).collect());
            let deletions = mem::take(&mut parsed.deletions);
            (document, parsed) = split(encode(&kept, encoding).into(), media)?;
            parsed.deletions = deletions;
        }
        // If the two parsers count differently, the metadata cannot be matched to the items.
        if metadata.items.len() != parsed.items.len() {
            metadata.items = parsed.items.iter().map(|_| ItemMetadata::default()).collect();
        }
        Ok(Self { as_sent: bytes, document, parsed, metadata })
    }
}

fn split(bytes: Bytes, media: MediaType) -> Result<(Document, ParsedFeed), Unreadable> {
    let mut document = Document::split(bytes, media, &[])?;
    // The result is moved out, since callers pass it beside the document and never read the placeholder.
    let parsed = mem::replace(&mut document.parsed, Err(Opaque::TooComplex))?;
    Ok((document, parsed))
}

fn json_metadata(text: &str) -> Metadata {
    let mut values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<Value>();
    let feed = values.next().and_then(Result::ok).unwrap_or_default();
    let metadata = |item: &Value| ItemMetadata {
        title: item["title"].as_str().unwrap_or_default().into(),
        ..ItemMetadata::default()
    };
    let items = feed["items"].as_array().into_iter().flatten().map(metadata).collect();
    Metadata { items, expired: feed["expired"] == true, ..Metadata::default() }
}
