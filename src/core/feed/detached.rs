//! An item outside the document it came in, and whether it can be put into another.

use std::collections::BTreeMap;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::escape::escape;
use quick_xml::events::Event;
use serde::{Deserialize, Serialize};

use super::byte_view::{ByteView, is_utf16};
use super::{Document, Flaw, Flaws, Format, Item, ParsedFeed, lenient_reader};
use crate::core::digest::Digest;
use crate::core::text::encode;

/// The context that an item inherits from its frame, and without which its bytes would read differently.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    #[serde(rename = "format")]
    pub format: Format,
    /// The namespace of the item element.
    #[serde(rename = "dialect")]
    pub item_namespace: String,
    #[serde(rename = "encoding")]
    pub encoding: String,
    /// The XML declaration's encoding, where the server says otherwise.
    #[serde(rename = "rival_encoding")]
    pub declared_encoding: Option<String>,
    #[serde(rename = "doctype")]
    pub doctype: Option<Digest>,
    /// The namespace URIs by prefix. The default namespace has the empty prefix.
    #[serde(rename = "namespaces")]
    pub namespaces: BTreeMap<String, String>,
    /// Each `xml:base` above the items, outermost first.
    #[serde(rename = "bases")]
    pub bases: Vec<String>,
    #[serde(rename = "language")]
    pub language: Option<String>,
}

impl Scope {
    pub fn encoding(&self) -> &'static Encoding {
        Encoding::for_label(self.encoding.as_bytes()).unwrap_or(UTF_8)
    }

    fn has_encoding_of(&self, other: &Self) -> bool {
        self.encoding == other.encoding && self.declared_encoding == other.declared_encoding
    }

    /// Whether an item with unchanged bytes still says the same. One more prefix changes nothing.
    pub fn reads_like(&self, other: &Self) -> bool {
        let rebound = |(prefix, uri)| other.namespaces.get(prefix).is_some_and(|now| now != uri);
        self.has_encoding_of(other)
            && (self.format, &self.item_namespace, self.doctype, &self.bases)
                == (other.format, &other.item_namespace, other.doctype, &other.bases)
            && !self.namespaces.iter().any(rebound)
    }
}

impl ParsedFeed {
    pub(super) fn empty(format: Format, text: &ByteView<'_>) -> Self {
        let encoding = text.encoding.name().to_owned();
        let declared_encoding = text.conflicting.map(|conflicting| conflicting.name().to_owned());
        let scope = Scope { format, encoding, declared_encoding, ..Scope::default() };
        Self { scope, flaws: text.encoding_flaws(), ..Self::default() }
    }
}

/// An item with the scope that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DetachedItem {
    #[serde(skip)]
    pub bytes: Bytes,
    #[serde(rename = "scope")]
    scope: Scope,
    #[serde(rename = "flaws")]
    flaws: Flaws,
    #[serde(rename = "about")]
    about: Option<Box<str>>,
}

/// An item's bytes, adapted to one particular frame.
#[derive(Debug)]
pub struct FittedItem {
    pub bytes: Bytes,
    pub(super) about: Option<Box<str>>,
}

impl FittedItem {
    /// An item for the frame that it came in.
    pub fn own(document: &Document, item: &Item) -> Self {
        Self { bytes: document.bytes.slice(item.span.clone()), about: item.about.clone() }
    }

    /// An item that deltafeed generates. `about` is its name in `rdf:Seq`.
    pub fn written(markup: &str, about: &str, frame: &ParsedFeed) -> Self {
        Self { bytes: encode(markup, frame.scope.encoding()).into(), about: Some(about.into()) }
    }

    /// Whether the XML item has an element of this name, as opposed to text that looks like one.
    pub fn has_element(&self, name: &str, frame: &ParsedFeed) -> bool {
        let encoding = frame.scope.encoding();
        if memchr::memmem::find(&self.bytes, &encode(name, encoding)).is_none() {
            return false;
        }
        let item = encoding.decode_without_bom_handling(&self.bytes).0;
        let mut reader = lenient_reader(&item);
        loop {
            match reader.read_event() {
                Ok(Event::Start(tag) | Event::Empty(tag)) if tag.name().into_inner() == name => return true,
                Ok(Event::Eof) | Err(_) => return false,
                Ok(_) => {}
            }
        }
    }

    /// The XML item with one more child at its end. `<item/>` stays as it is.
    pub fn with_child(self, markup: &str, frame: &ParsedFeed) -> Self {
        let encoding = frame.scope.encoding();
        let Some(end_tag) = memchr::memmem::rfind(&self.bytes, &encode("</", encoding)) else { return self };
        let (before, after) = self.bytes.split_at(end_tag);
        Self { bytes: [before, &encode(markup, encoding), after].concat().into(), ..self }
    }
}

impl DetachedItem {
    pub fn of(document: &Document, parsed: &ParsedFeed, item: &Item) -> Self {
        let bytes = document.bytes.slice(item.span.clone());
        let mut scope = parsed.scope.clone();
        let encoding = scope.encoding();
        // `retain` would leave the map's nodes allocated, for each of thousands of items.
        let is_used = |(prefix, _): &(String, String)| {
            prefix.is_empty() || memchr::memmem::find(&bytes, &encode(&format!("{prefix}:"), encoding)).is_some()
        };
        scope.namespaces = scope.namespaces.into_iter().filter(is_used).collect();
        Self { bytes, scope, flaws: item.flaws, about: item.about.clone() }
    }

    /// Returns `None` if the item would read differently there, or could make a reader refuse the document.
    pub fn fit(&self, frame: &ParsedFeed) -> Option<FittedItem> {
        let (from, into) = (&self.scope, &frame.scope);
        let narrow = !is_utf16(from.encoding()) && !is_utf16(into.encoding());
        let readable = from.has_encoding_of(into) || (narrow && self.bytes.is_ascii());
        // A reader that takes this document already puts up with each of its flaws. But behind a
        // DOCTYPE, what we call an unknown entity may be a declared one.
        let tolerated = self.flaws.is_subset_of(frame.flaws)
            && !(self.flaws.has(Flaw::UnknownEntity) && (from.doctype.is_some() || into.doctype.is_some()));
        let has_place = frame.items_offset.is_some() || !frame.items.is_empty();
        if !(readable
            && tolerated
            && has_place
            && (from.format, &from.item_namespace) == (into.format, &into.item_namespace))
        {
            return None;
        }
        let bytes = if from.format == Format::Json { self.bytes.clone() } else { self.with_declarations(into)? };
        Some(FittedItem { bytes, about: self.about.clone() })
    }

    /// The item, with what it inherited and `into` doesn't supply declared on its start tag.
    fn with_declarations(&self, into: &Scope) -> Option<Bytes> {
        let from = &self.scope;
        let mut lacking = Vec::new();
        let no_default = (!from.namespaces.contains_key("")).then_some(("", ""));
        for (prefix, uri) in
            from.namespaces.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str())).chain(no_default)
        {
            if into.namespaces.get(prefix).map_or("", String::as_str) != uri {
                lacking.push((if prefix.is_empty() { "xmlns".to_owned() } else { format!("xmlns:{prefix}") }, uri));
            }
        }
        if from.language != into.language {
            lacking.push(("xml:lang".to_owned(), from.language.as_deref().unwrap_or_default()));
        }
        if lacking.is_empty() && from.bases == into.bases {
            return Some(self.bytes.clone());
        }

        let encoding = from.encoding();
        let item = encoding.decode_without_bom_handling(&self.bytes).0;
        let Ok(Event::Start(tag) | Event::Empty(tag)) = Reader::from_str(&item).read_event() else { return None };
        let own = |name: &str| tag.try_get_attribute(name).ok().flatten();
        let is_absolute = |base: &str| base.contains("://");
        if from.bases != into.bases {
            match own("xml:base") {
                Some(base) if is_absolute(&base.value) => {}
                Some(_) => return None,
                None => lacking.push(("xml:base".to_owned(), from.bases.last().filter(|base| is_absolute(base))?)),
            }
        }
        let declarations: String = lacking
            .iter()
            .filter(|(name, _)| own(name).is_none())
            .map(|(name, value)| format!(" {name}=\"{}\"", escape(*value)))
            .collect();
        let opening = encode(&format!("<{}", tag.name().into_inner()), encoding);
        let rest = self.bytes.strip_prefix(opening.as_slice())?;
        Some([&opening, &encode(&declarations, into.encoding()), rest].concat().into())
    }
}
