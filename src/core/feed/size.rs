//! How large a document is, and the limit on its number of parts.

use serde::{Deserialize, Serialize};

use super::{Document, ParsedFeed};

/// A document may have this many stamps, texts and other marked spans for each item that it may have.
const SPANS_PER_ITEM: usize = 8;

/// The two figures on which the memory for work on a document depends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DocumentSize {
    #[serde(rename = "bytes")]
    pub bytes: u64,
    #[serde(rename = "items")]
    pub items: u64,
}

impl DocumentSize {
    /// The size of a body that is not split into items.
    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes: bytes as u64, items: 0 }
    }

    pub fn times(self, count: u64) -> Self {
        Self { bytes: self.bytes.saturating_mul(count), items: self.items.saturating_mul(count) }
    }

    pub fn max(self, other: Self) -> Self {
        Self { bytes: self.bytes.max(other.bytes), items: self.items.max(other.items) }
    }
}

impl Document {
    /// In an OPML list, each tag counts as an item, and its attributes as spans.
    pub fn size(&self) -> DocumentSize {
        let count = |byte| memchr::memchr_iter(byte, &self.bytes).count();
        let items = match &self.parsed {
            Ok(parsed) => parsed.weight_in_items(),
            Err(_) if self.is_list() => count(b'<').max(count(b'=') / SPANS_PER_ITEM),
            Err(_) => 0,
        };
        DocumentSize { bytes: self.bytes.len() as u64, items: items as u64 }
    }
}

impl ParsedFeed {
    /// The number of items, links and tombstones, or what the spans amount to if that is more.
    pub(super) fn weight_in_items(&self) -> usize {
        let entries = self.rdf_seq.as_ref().map_or(0, |rdf_seq| rdf_seq.entries.len());
        let spans = self.stamps.len() + self.ignored.len() + self.texts.len() + self.history_markers.len() + entries;
        (self.items.len() + self.links.len() + self.deletions.len()).max(spans / SPANS_PER_ITEM)
    }
}
