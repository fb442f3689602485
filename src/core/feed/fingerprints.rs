//! What counts when two documents are compared, and its hashes.

use serde::{Deserialize, Serialize};

use super::byte_view::ByteView;
use super::{Document, Flaws, Item, ParsedFeed, Span, list};
use crate::core::digest::{Digest, Hasher};
use crate::core::http::media::MediaType;

/// Hashes by which two documents are compared without their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprints {
    /// The hash of the bytes and their media type.
    #[serde(rename = "exact")]
    pub exact: Digest,
    #[serde(rename = "without_stamps")]
    pub without_stamps: Digest,
    /// This leaves out the stamps and also what `ignore` names.
    #[serde(rename = "without_ignored")]
    pub without_ignored: Digest,
    /// This leaves out the items' order as well. It is `None` for an opaque document, and stored versions may lack it.
    #[serde(rename = "without_order", default)]
    pub without_order: Option<Digest>,
}

impl Fingerprints {
    /// Whether the documents differ in nothing but stamps, ignored elements and the order of their items.
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.without_ignored == other.without_ignored
            || (self.without_order.is_some() && self.without_order == other.without_order)
    }
}

impl ParsedFeed {
    /// A hash of the item's summary and content, if it has any. `bytes` is the document that this was split from.
    pub fn text_digest(&self, bytes: &[u8], item: &Item) -> Option<u64> {
        let mut hasher = Hasher::default();
        for span in &self.texts[item.texts.clone()] {
            hasher.field(&bytes[span.clone()]);
        }
        (!item.texts.is_empty()).then(|| hasher.finish().short())
    }

    fn all_stamps(&self) -> impl Iterator<Item = &Span> {
        self.stamps.iter().chain(&self.outside_root)
    }

    /// All but the frame's own content, in order: the stamps, what is ignored, the items and their `rdf:Seq` entries.
    fn outside_frame(&self) -> Vec<Span> {
        let entries = self.rdf_seq.iter().flat_map(|rdf_seq| &rdf_seq.entries).map(|(span, _)| span);
        let items = self.items.iter().map(|item| &item.span);
        ordered(self.all_stamps().chain(&self.ignored).chain(items).chain(entries))
    }
}

impl Document {
    /// The item's hash, less what `ignore` names.
    pub fn digest_of(&self, item: &Item) -> Digest {
        digest_without(&self.bytes, item.span.clone(), self.ignored_in(item))
    }

    /// The item's bytes, less what `ignore` names.
    pub fn compared_bytes_of(&self, item: &Item) -> Vec<u8> {
        parts(&self.bytes, item.span.clone(), self.ignored_in(item)).collect::<Vec<_>>().concat()
    }

    /// The frame, less its stamps and what `ignore` names. An opaque document is all frame.
    pub fn compared_frame(&self) -> Vec<u8> {
        let left_out = match &self.parsed {
            Ok(parsed) => parsed.outside_frame(),
            Err(_) if self.is_list() => self.list_stamps().0,
            Err(_) => Vec::new(),
        };
        parts(&self.bytes, 0..self.bytes.len(), &left_out).collect::<Vec<_>>().concat()
    }

    fn ignored_in(&self, item: &Item) -> &[Span] {
        self.parsed.as_ref().map_or(&[], |parsed| &parsed.ignored[item.ignored.clone()])
    }

    fn list_stamps(&self) -> (Vec<Span>, Flaws) {
        list::stamps(&ByteView::of(&self.bytes, self.media.charset.as_deref()))
    }

    pub fn fingerprints(&self) -> Fingerprints {
        let exact = exact_fingerprint(&self.bytes, &self.media);
        let Ok(parsed) = &self.parsed else {
            let rest = if self.is_list() { self.list_fingerprint() } else { exact };
            return Fingerprints { exact, without_stamps: rest, without_ignored: rest, without_order: None };
        };
        // Junk around the root is a stamp, but some readers refuse it. So the flaws count: its coming and going is news.
        let mark = |left_out: &[Span]| {
            let rest = digest_without(&self.bytes, 0..self.bytes.len(), left_out);
            media_hasher(&self.media).number(parsed.flaws.bits().into()).digest(rest).finish()
        };
        let without_stamps = mark(&ordered(parsed.all_stamps()));
        let without_ignored = if parsed.ignored.is_empty() {
            without_stamps
        } else {
            mark(&ordered(parsed.all_stamps().chain(&parsed.ignored)))
        };
        let without_order = Some(self.with_sorted_items(mark(&parsed.outside_frame()), parsed));
        Fingerprints { exact, without_stamps, without_ignored, without_order }
    }

    fn with_sorted_items(&self, frame: Digest, parsed: &ParsedFeed) -> Digest {
        let mut hasher = Hasher::default();
        hasher.digest(frame).number(parsed.items.len() as u64);
        // The sort is stable, since the order of items that share an id decides which of them a reader keeps.
        let mut items: Vec<&Item> = parsed.items.iter().collect();
        items.sort_by_key(|item| item.id);
        for item in items {
            hasher.digest(self.digest_of(item));
        }
        let mut listed: Vec<&String> =
            parsed.rdf_seq.iter().flat_map(|rdf_seq| &rdf_seq.entries).map(|(_, resource)| resource).collect();
        listed.sort_unstable();
        for resource in listed {
            hasher.field(resource);
        }
        hasher.finish()
    }

    fn list_fingerprint(&self) -> Digest {
        let (stamps, junk) = self.list_stamps();
        let mut hasher = media_hasher(&self.media);
        hasher.digest(digest_without(&self.bytes, 0..self.bytes.len(), &stamps));
        // Stored fingerprints of lists without junk must stay valid.
        if junk != Flaws::default() {
            hasher.number(junk.bits().into());
        }
        hasher.finish()
    }
}

/// `Fingerprints::exact`, for a body that has not been split.
pub fn exact_fingerprint(bytes: &[u8], media: &MediaType) -> Digest {
    media_hasher(media).digest(Digest::of(bytes)).finish()
}

fn media_hasher(media: &MediaType) -> Hasher {
    let mut hasher = Hasher::default();
    hasher.field(&media.essence).field(media.charset.as_deref().unwrap_or_default());
    hasher
}

fn ordered<'a>(spans: impl Iterator<Item = &'a Span>) -> Vec<Span> {
    let mut spans: Vec<Span> = spans.cloned().collect();
    spans.sort_by_key(|span| span.start);
    spans
}

/// What remains of `whole`. `left_out` is ordered by start; its spans may overlap, or lie before `whole`.
fn parts<'a>(bytes: &'a [u8], whole: Span, left_out: &'a [Span]) -> impl Iterator<Item = &'a [u8]> {
    let inside = &left_out[left_out.partition_point(|span| span.start < whole.start)..];
    let mut next = whole.start;
    inside.iter().cloned().chain(std::iter::once(whole.end..whole.end)).map(move |span| {
        let part = bytes.get(next..span.start).unwrap_or_default();
        next = next.max(span.end);
        part
    })
}

pub(super) fn digest_without(bytes: &[u8], whole: Span, left_out: &[Span]) -> Digest {
    let mut hasher = Hasher::default();
    for part in parts(bytes, whole, left_out) {
        hasher.bytes(part);
    }
    hasher.finish()
}
