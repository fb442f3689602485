//! Splitting a feed into byte spans, its items and the frame around them, and assembling documents from those.
//!
//! Nothing here repairs or refuses a document. A feed that cannot be split safely is *opaque*.

mod assemble;
mod byte_view;
mod date;
mod detached;
mod fingerprints;
mod flaws;
mod json;
mod list;
pub mod markup;
pub mod permalink;
mod podcast;
mod polling;
pub mod redirect;
mod size;
mod sniff;
mod xml;

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use assemble::{assemble, assemble_after, assemble_with, compose, with_preface};
pub use byte_view::{credible_label, encoding_of};
pub use date::is_date;
pub use detached::{DetachedItem, FittedItem, Scope};
pub use fingerprints::{Fingerprints, exact_fingerprint};
pub use flaws::{Flaw, Flaws};
pub use list::list_root;
pub use polling::{DAYS, PublisherHints, PushLinks, WeekHour};
pub use size::DocumentSize;
pub use sniff::{SNIFF_LIMIT, Sniff, sniff};
pub use xml::syntax::{lenient_reader, push_text, unescape};

use crate::core::digest::Digest;
use crate::core::http::media::MediaType;
use crate::core::time::Time;
use byte_view::ByteView;
use fingerprints::digest_without;

pub type Span = Range<usize>;

/// With more items than this, the index of a document would be many times its size.
pub const MAX_ITEMS: usize = 500_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    #[serde(rename = "Rss")]
    Rss,
    #[serde(rename = "Rdf")]
    Rdf,
    #[serde(rename = "Atom")]
    Atom,
    #[serde(rename = "Json")]
    Json,
}

/// Why a body is not a feed at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("the body is not a feed")]
    NotFeed,
    #[error("the body is empty")]
    Empty,
    #[error("the feed is cut short")]
    CutShort,
}

/// Why a feed cannot be split safely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Opaque {
    #[error("its markup is broken at byte {0}")]
    #[serde(rename = "Markup")]
    Markup(usize),
    #[error("its character encoding can hide markup, or is not the one declared")]
    #[serde(rename = "Encoding")]
    Encoding,
    #[error("its items stand in more than one place")]
    #[serde(rename = "Scattered")]
    Scattered,
    #[error(
        "it is nested too deeply, or has too many items, attributes or namespaces, or an overlong namespace or base"
    )]
    #[serde(rename = "TooComplex")]
    TooComplex,
    #[error("it is an OPML list of feeds, which `deltafeed opml sync` can follow")]
    #[serde(rename = "List")]
    List,
}

/// Why a splitter gave up.
enum SplitError {
    Unusable(Unusable),
    Opaque(Opaque),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(pub Digest);

impl ItemId {
    pub fn named(name: &str) -> Self {
        Self(Digest::of(name.as_bytes()))
    }

    /// The first half, which is enough to tell apart the items of one feed in a URL.
    pub fn short(self) -> u64 {
        (self.0.0 >> 64) as u64
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub span: Span,
    pub id: ItemId,
    /// The guid or link that `id` is the hash of. With neither, `id` is the hash of the item's bytes.
    pub name: Option<Box<str>>,
    pub published: Option<Time>,
    pub updated: Option<Time>,
    /// Hashes of its link and of its title, which help to recognise a post whose id has changed.
    pub link: Option<u64>,
    pub title: Option<u64>,
    pub flaws: Flaws,
    /// Where the white space before the item starts.
    space_start: usize,
    /// Which of `ParsedFeed::ignored` lie inside it.
    ignored: Range<usize>,
    /// Which of `ParsedFeed::texts` lie inside it.
    texts: Range<usize>,
    /// The name by which `rdf:Seq` lists it.
    about: Option<Box<str>>,
}

impl Item {
    pub fn date(&self) -> Option<Time> {
        self.published.or(self.updated)
    }
}

/// What a splitter reads from an item.
#[derive(Default)]
struct Fields {
    id: String,
    link: String,
    title: String,
    published: String,
    updated: String,
}

impl Fields {
    fn into_item(self, bytes: &[u8], span: Span, parsed: &ParsedFeed) -> Item {
        let ignored = &parsed.ignored;
        let name = [self.id.trim(), self.link.trim()].into_iter().find(|name| !name.is_empty());
        let id = name.map_or_else(|| ItemId(digest_without(bytes, span.clone(), ignored)), ItemId::named);
        let inside = |parts: &[Span]| parts.partition_point(|part| part.start < span.start)..parts.len();
        let (published, updated) = (date::parse(&self.published), date::parse(&self.updated));
        let hash = |field: &str| (!field.is_empty()).then(|| Digest::of(field.as_bytes()).short());
        Item {
            space_start: span.start,
            ignored: inside(ignored),
            texts: inside(&parsed.texts),
            span,
            id,
            name: name.map(Into::into),
            published,
            updated,
            link: hash(self.link.trim()),
            title: hash(self.title.trim()),
            flaws: Flaws::default(),
            about: None,
        }
    }
}

/// The `rdf:Seq` that lists a feed's items (RSS 1.0 §5.3.5).
#[derive(Debug, Default)]
struct RdfSeq {
    /// Each `rdf:li`, with the white space before it, and the resource that it names.
    entries: Vec<(Span, String)>,
    /// The prefix of RDF's names, colon included, and the offset at which a new entry can go.
    insert_at: Option<(String, usize)>,
}

/// A feed's own Atom link, or a JSON Feed's `next_url`.
#[derive(Debug)]
pub struct Link {
    pub relation: String,
    pub target: String,
    span: Span,
}

impl Link {
    /// Whether the relation places the document among pages or archives (RFC 5005 §3 and §4).
    pub fn is_paging(&self) -> bool {
        ["first", "last", "previous", "prev", "next", "prev-archive", "next-archive", "current"]
            .contains(&self.relation.as_str())
    }
}

/// A tombstone in the document (RFC 6721 §3).
#[derive(Debug)]
pub struct Deletion {
    pub name: String,
    pub when: Option<Time>,
}

/// The items of a feed, and the places in its frame that matter.
#[derive(Debug, Default)]
pub struct ParsedFeed {
    pub items: Vec<Item>,
    pub scope: Scope,
    pub title: String,
    pub flaws: Flaws,
    /// The feed has `fh:complete`, so an absent item is deleted (RFC 5005 §2).
    pub complete: bool,
    /// The feed encloses audio or video, or has iTunes elements.
    pub is_podcast: bool,
    pub links: Vec<Link>,
    pub deletions: Vec<Deletion>,
    pub own: PublisherHints,
    /// `fh:complete` and `fh:archive`, which are true only of this very document.
    history_markers: Vec<Span>,
    /// Where elements about the whole feed can go.
    head_offset: Option<usize>,
    /// Where items go if there are none.
    items_offset: Option<usize>,
    /// The parts that generators rewrite on every build, such as `lastBuildDate`, in order.
    stamps: Vec<Span>,
    /// The junk before the root, and all that follows the root. In comparisons it is a stamp, but views keep it.
    outside_root: Vec<Span>,
    /// What the operator's `ignore` names, in order.
    ignored: Vec<Span>,
    /// The items' summaries and contents, where they are not blank, in order.
    texts: Vec<Span>,
    rdf_seq: Option<RdfSeq>,
}

impl ParsedFeed {
    /// The target of the first link with this relation, as it is written.
    pub fn linked(&self, relation: &str) -> Option<&str> {
        self.links.iter().find(|link| link.relation == relation).map(|link| link.target.as_str())
    }

    /// The items' dates tell their order. A feed without dates is taken to be newest first.
    pub fn is_oldest_first(&self) -> bool {
        self.rising_dates() > 0
    }

    /// How many more neighbours have rising dates than falling ones.
    pub fn rising_dates(&self) -> isize {
        let dates = || self.items.iter().filter_map(Item::date);
        dates().zip(dates().skip(1)).map(|(upper, lower)| lower.cmp(&upper) as isize).sum()
    }
}

/// A feed's bytes and the result of splitting them.
#[derive(Debug)]
pub struct Document {
    pub bytes: Bytes,
    pub media: MediaType,
    pub parsed: Result<ParsedFeed, Opaque>,
}

impl Document {
    /// `ignore` names elements, or JSON members, whose changes don't count.
    pub fn split(bytes: Bytes, media: MediaType, ignore: &[String]) -> Result<Self, Unusable> {
        Self::split_up_to(bytes, media, ignore, MAX_ITEMS)
    }

    /// Like `split`, but the document is opaque if it has more than `max_items`.
    pub fn split_up_to(bytes: Bytes, media: MediaType, ignore: &[String], max_items: usize) -> Result<Self, Unusable> {
        let text = ByteView::of(&bytes, media.charset.as_deref());
        let parsed = match text.view.trim_start().bytes().next() {
            None => Err(SplitError::Unusable(Unusable::Empty)),
            Some(b'{') => json::split(&text, &media, ignore, max_items),
            Some(_) => xml::split(&text, ignore, max_items),
        };
        let parsed = match parsed {
            Ok(parsed) => Ok(parsed),
            Err(SplitError::Opaque(why)) => Err(why),
            Err(SplitError::Unusable(why)) => return Err(why),
        };
        let mut document = Self { bytes, media, parsed };
        if document.is_list() && document.size().items > max_items as u64 {
            document.parsed = Err(Opaque::TooComplex);
        }
        Ok(document)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.parsed, Err(Opaque::List))
    }

    pub fn items(&self) -> &[Item] {
        self.parsed.as_ref().map_or(&[], |parsed| &parsed.items)
    }

    pub fn bytes_of(&self, item: &Item) -> &[u8] {
        &self.bytes[item.span.clone()]
    }
}
