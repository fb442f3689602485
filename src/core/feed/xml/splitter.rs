//! Follows a document's elements and notes which are items, stamps and fields.

use std::mem;

use quick_xml::events::BytesStart;

use super::element::{MAX_INHERITED_LEN, Name, Namespace, Tags};
use super::prolog::{self, Prolog, is_space};
use super::syntax::has_illegal_character;
use crate::core::digest::Digest;
use crate::core::feed::byte_view::ByteView;
use crate::core::feed::{
    Deletion, Fields, Flaw, Flaws, Format, Link, Opaque, ParsedFeed, RdfSeq, Scope, Span, SplitError, Unusable, date,
    podcast,
};

const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Id,
    Link,
    Title,
    Published,
    Updated,
    FeedTitle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Root,
    Channel,
    Item,
    Field(Field),
    /// An item's summary or content.
    Text,
    Stamp,
    Ignored,
    /// Children of the channel: an Atom link, a tombstone, and `fh:complete` or `fh:archive`.
    Link,
    Deletion,
    HistoryMarker,
    /// RSS 1.0's `items`, the `rdf:Seq` in it, and an `rdf:li` in that.
    Listing,
    Sequence,
    Entry,
    Other,
}

struct Open<'a> {
    role: Role,
    name: Name<'a>,
    start: usize,
    /// Where its start tag ends.
    content_start: usize,
}

pub struct Splitter<'a> {
    text: &'a ByteView<'a>,
    ignore: &'a [String],
    tags: Tags<'a>,
    path: Vec<Open<'a>>,
    parsed: ParsedFeed,
    /// The namespace of the format's own elements.
    own_uri: Option<&'a str>,
    /// Where the element that holds the items starts.
    parent: Option<usize>,
    /// What items directly under the root would inherit.
    root_scope: Option<Scope>,
    /// The item being read.
    item: Option<(Fields, Flaws)>,
    /// The `rdf:about` or `rdf:resource` of the open item or entry.
    resource: Option<String>,
    /// The text of the open field.
    captured: Option<String>,
    /// The reader is inside a stamp or an ignored element, which is noted as a whole.
    skipping: bool,
    has_illegal_character: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a ByteView<'a>, ignore: &'a [String], prolog: Prolog) -> Self {
        let mut parsed = ParsedFeed::empty(Format::Rss, text);
        let has_illegal_character = has_illegal_character(&text.view);
        parsed.flaws |= prolog.flaws | Flaws::when(has_illegal_character, Flaw::ControlCharacter);
        parsed.stamps = prolog.stamps.into_iter().map(|stamp| text.span(stamp)).collect();
        parsed.outside_root = prolog.junk.into_iter().map(|junk| text.span(junk)).collect();
        parsed.scope.doctype = prolog.doctype.map(|range| Digest::of(&text.bytes[text.span(range)]));
        Self {
            text,
            ignore,
            tags: Tags::new(text),
            path: Vec::new(),
            parsed,
            own_uri: None,
            parent: None,
            root_scope: None,
            item: None,
            resource: None,
            captured: None,
            skipping: false,
            has_illegal_character,
        }
    }

    pub fn is_closed(&self) -> bool {
        self.path.is_empty()
    }

    pub fn weight_in_items(&self) -> usize {
        self.parsed.weight_in_items()
    }

    pub fn note(&mut self, flaws: Flaws) {
        self.parsed.flaws |= flaws;
        if let Some((_, of_item)) = &mut self.item {
            *of_item |= flaws;
        }
    }

    pub fn open(&mut self, tag: &BytesStart<'_>, range: Span) -> Result<(), SplitError> {
        if self.path.len() == MAX_DEPTH {
            return Err(SplitError::Opaque(Opaque::TooComplex));
        }
        let (name, flaws) = self.tags.open(tag, self.path.len()).map_err(SplitError::Opaque)?;
        let role = match self.path.last() {
            None => self.open_root(name)?,
            Some(parent) => self.role_of(name, parent.role),
        };
        if self.path.last().is_some_and(|parent| parent.role == Role::Channel) {
            self.note_hint(name, role);
        }
        match role {
            Role::Channel => {
                self.open_channel(name)?;
                self.parsed.head_offset =
                    (!self.text.view[range.clone()].ends_with("/>")).then(|| self.text.offset(range.end));
            }
            Role::Item => self.open_item()?,
            Role::Field(Field::Link) if self.parsed.scope.format == Format::Atom => {
                self.captured = self
                    .tags
                    .attribute("href")
                    .filter(|_| self.tags.attribute("rel").is_none_or(|rel| rel == "alternate"));
            }
            Role::Field(_) => self.captured = Some(String::new()),
            Role::Stamp | Role::Ignored => self.skipping = true,
            Role::Sequence => self.parsed.rdf_seq = Some(RdfSeq::default()),
            Role::Entry => self.resource = self.tags.rdf_attribute("resource"),
            Role::Link => self.parsed.links.push(Link {
                relation: self.tags.attribute("rel").unwrap_or_default().trim().to_ascii_lowercase(),
                target: self.tags.attribute("href").unwrap_or_default().trim().to_owned(),
                span: 0..0,
            }),
            Role::Deletion => self.parsed.deletions.extend(self.tags.attribute("ref").map(|name| Deletion {
                name: name.trim().to_owned(),
                when: self.tags.attribute("when").as_deref().and_then(date::parse),
            })),
            Role::Root | Role::Text | Role::HistoryMarker | Role::Listing | Role::Other => {}
        }
        self.parsed.complete |= self.item.is_none() && (name.namespace, name.local) == (Namespace::History, "complete");
        self.parsed.is_podcast = self.parsed.is_podcast || self.shows_podcast(name);
        self.note(flaws);
        self.path.push(Open { role, name, start: range.start, content_start: range.end });
        Ok(())
    }

    fn shows_podcast(&self, name: Name<'a>) -> bool {
        let attribute = |key| self.tags.attribute(key).unwrap_or_default();
        let url = match name.local {
            _ if name.namespace == Namespace::Itunes || name.written.starts_with("itunes:") => return true,
            "enclosure" => self.tags.attribute("url").or(self.tags.rdf_attribute("resource")).unwrap_or_default(),
            "link" if attribute("rel").trim().eq_ignore_ascii_case("enclosure") => attribute("href"),
            _ => return false,
        };
        podcast::is_episode(&attribute("type"), &url)
    }

    fn note_hint(&mut self, name: Name<'a>, role: Role) {
        let (own, is_native) = (&mut self.parsed.own, self.own_uri == Some(name.uri));
        // Readers honour the prefix `sy:` even where it is undeclared or bound to another URI.
        let is_sy = name.namespace == Namespace::Syndication || name.written.starts_with("sy:");
        match name.local {
            "ttl" if is_native => own.ttl = true,
            "updatePeriod" | "updateFrequency" if is_sy => own.period = true,
            other => return own.skips |= is_native && matches!(other, "skipHours" | "skipDays"),
        }
        own.states_interval |= role != Role::Ignored;
    }

    fn open_root(&mut self, name: Name<'a>) -> Result<Role, SplitError> {
        self.parsed.scope.format = match (name.local, name.namespace) {
            ("rss", _) => Format::Rss,
            ("feed", Namespace::Atom | Namespace::None) => Format::Atom,
            ("RDF", Namespace::Rdf) => Format::Rdf,
            _ => return Err(SplitError::Unusable(Unusable::NotFeed)),
        };
        self.inherit()?;
        Ok(if self.parsed.scope.format == Format::Atom { Role::Channel } else { Role::Root })
    }

    fn open_channel(&mut self, name: Name<'a>) -> Result<(), SplitError> {
        if self.own_uri.replace(name.uri).is_some() {
            return Err(SplitError::Opaque(Opaque::Scattered));
        }
        self.parsed.scope.item_namespace = name.uri.to_owned();
        if self.parsed.scope.format == Format::Rss {
            self.root_scope = Some(self.parsed.scope.clone());
            self.inherit()?;
        }
        Ok(())
    }

    /// Notes what the element just opened passes on to its children.
    fn inherit(&mut self) -> Result<(), SplitError> {
        let scope = &mut self.parsed.scope;
        scope.namespaces = self.tags.bound_at(self.path.len()).collect();
        scope.bases.extend(self.tags.attribute("xml:base"));
        scope.language = self.tags.attribute("xml:lang").or(scope.language.take());
        let too_long = scope.bases.iter().chain(&scope.language).any(|value| value.len() > MAX_INHERITED_LEN);
        if too_long { Err(SplitError::Opaque(Opaque::TooComplex)) } else { Ok(()) }
    }

    fn open_item(&mut self) -> Result<(), SplitError> {
        let parent = self.path.last().map(|parent| (parent.start, parent.role));
        if mem::replace(&mut self.parent, parent.map(|(start, _)| start))
            .is_some_and(|earlier| Some(earlier) != self.parent)
        {
            return Err(SplitError::Opaque(Opaque::Scattered));
        }
        if let Some(scope) = self.root_scope.take_if(|_| parent.is_some_and(|(_, role)| role == Role::Root)) {
            self.parsed.scope = scope;
        }
        self.resource = self.tags.rdf_attribute("about").filter(|_| self.parsed.scope.format == Format::Rdf);
        let id = self.resource.as_deref().unwrap_or_default().trim().to_owned();
        self.item = Some((Fields { id, ..Fields::default() }, Flaws::default()));
        Ok(())
    }

    fn role_of(&self, name: Name<'a>, parent: Role) -> Role {
        use Format::{Atom, Rdf, Rss};
        let format = self.parsed.scope.format;
        let own = self.own_uri == Some(name.uri);
        match (parent, name.local) {
            _ if self.skipping => Role::Other,
            (Role::Root, "channel") if format == Rss || name.namespace == Namespace::RdfSite => Role::Channel,
            (Role::Root, "item") if own => Role::Item,
            (Role::Channel, "item") if own && format == Rss => Role::Item,
            (Role::Channel, "entry") if own && format == Atom => Role::Item,
            _ if self.ignore.iter().any(|ignored| ignored.eq_ignore_ascii_case(name.written)) => Role::Ignored,
            (Role::Channel, "lastBuildDate" | "pubDate" | "updated" | "modified" | "generator") if own => Role::Stamp,
            (Role::Channel, "updated") if name.namespace == Namespace::Atom => Role::Stamp,
            (Role::Channel, "date") if name.namespace == Namespace::DublinCore => Role::Stamp,
            (Role::Channel, "generatorAgent") if name.namespace == Namespace::Admin => Role::Stamp,
            (Role::Channel, "link") if (own && format == Atom) || name.namespace == Namespace::Atom => Role::Link,
            (Role::Channel, "deleted-entry") if name.namespace == Namespace::Tombstones => Role::Deletion,
            (Role::Channel, "complete" | "archive") if name.namespace == Namespace::History => Role::HistoryMarker,
            (Role::Channel, "title") if own => Role::Field(Field::FeedTitle),
            (Role::Channel, "items") if own && format == Rdf => Role::Listing,
            (Role::Listing, "Seq") if name.namespace == Namespace::Rdf && self.parsed.rdf_seq.is_none() => {
                Role::Sequence
            }
            (Role::Sequence, "li") => Role::Entry,
            (Role::Item, "guid") if own && format != Atom => Role::Field(Field::Id),
            (Role::Item, "id") if own && format == Atom => Role::Field(Field::Id),
            (Role::Item, "link") if own => Role::Field(Field::Link),
            (Role::Item, "title") if own => Role::Field(Field::Title),
            (Role::Item, "pubDate" | "published" | "issued") if own => Role::Field(Field::Published),
            (Role::Item, "date") if name.namespace == Namespace::DublinCore => Role::Field(Field::Published),
            (Role::Item, "updated" | "modified") if own || name.namespace == Namespace::Atom => {
                Role::Field(Field::Updated)
            }
            (Role::Item, "description" | "summary" | "content") if own => Role::Text,
            (Role::Item, "encoded") => Role::Text,
            _ => Role::Other,
        }
    }

    /// `range` is the end tag, and empty for `<element/>`.
    pub fn close(&mut self, range: Span) -> Result<(), SplitError> {
        let Some(open) = self.path.pop() else { return Ok(()) };
        self.tags.close(self.path.len());
        let whole = open.start..range.end;
        let inner_end = (!range.is_empty()).then(|| self.text.offset(range.start));
        match open.role {
            Role::Item => self.close_item(whole),
            Role::Field(field) => self.close_field(field),
            Role::Text => {
                let content = open.content_start..range.start;
                if !self.text.view[content.clone()].trim_ascii().is_empty() {
                    self.parsed.texts.push(self.text.span(content));
                }
            }
            Role::Stamp | Role::Ignored => {
                self.skipping = false;
                let spans = if open.role == Role::Stamp { &mut self.parsed.stamps } else { &mut self.parsed.ignored };
                spans.push(self.text.span(whole));
            }
            Role::Entry => {
                let span = self.text.span(self.space_before(whole.start)..whole.end);
                if let Some(rdf_seq) = &mut self.parsed.rdf_seq {
                    rdf_seq.entries.extend(self.resource.take().map(|resource| (span, resource)));
                }
            }
            Role::Link => {
                if let Some(link) = self.parsed.links.last_mut() {
                    link.span = self.text.span(whole);
                    self.parsed.own.push.note(&link.relation, &link.target);
                }
            }
            Role::HistoryMarker => self.parsed.history_markers.push(self.text.span(whole)),
            Role::Sequence => {
                let prefix = open.name.written.strip_suffix("Seq").unwrap_or_default().to_owned();
                if let Some(rdf_seq) = &mut self.parsed.rdf_seq {
                    rdf_seq.insert_at = inner_end.map(|end| (prefix, end));
                }
            }
            Role::Channel if self.parsed.scope.format != Format::Rdf => self.parsed.items_offset = inner_end,
            Role::Root if self.own_uri.is_none() => return Err(SplitError::Unusable(Unusable::NotFeed)),
            Role::Root if self.parsed.scope.format == Format::Rdf => self.parsed.items_offset = inner_end,
            Role::Root | Role::Channel | Role::Deletion | Role::Listing | Role::Other => {}
        }
        Ok(())
    }

    fn space_before(&self, start: usize) -> usize {
        self.text.view[..start].trim_end_matches(is_space).len()
    }

    fn close_item(&mut self, range: Span) {
        let Some((fields, mut flaws)) = self.item.take() else { return };
        let span = self.text.span(range.clone());
        if self.has_illegal_character {
            flaws |= Flaws::when(has_illegal_character(&self.text.view[range.clone()]), Flaw::ControlCharacter);
        }
        if self.parsed.flaws.has(Flaw::Encoding) {
            flaws |= self.text.encoding_flaws_in(span.clone());
        }
        let listed_as = (self.parsed.scope.format == Format::Rdf)
            .then(|| self.resource.take().unwrap_or_else(|| fields.link.trim().to_owned()));
        let mut item = fields.into_item(self.text.bytes, span, &self.parsed);
        item.flaws = flaws;
        item.space_start = self.text.offset(self.space_before(range.start));
        item.about = listed_as.filter(|name| !name.is_empty()).map(Into::into);
        self.parsed.items.push(item);
    }

    fn close_field(&mut self, field: Field) {
        let captured = self.captured.take().unwrap_or_default();
        let target = match (field, &mut self.item) {
            (Field::FeedTitle, _) | (_, None) => &mut self.parsed.title,
            (Field::Id, Some((fields, _))) => &mut fields.id,
            (Field::Link, Some((fields, _))) => &mut fields.link,
            (Field::Title, Some((fields, _))) => &mut fields.title,
            (Field::Published, Some((fields, _))) => &mut fields.published,
            (Field::Updated, Some((fields, _))) => &mut fields.updated,
        };
        // The first value wins. It is stored trimmed, so that a repeated field does not trim it again.
        if target.is_empty() {
            captured.trim().clone_into(target);
        }
    }

    pub fn text(&mut self, range: Span) {
        if self.item.is_none() && !self.skipping {
            let view = self.text.view.as_bytes();
            let between_tags = view[..range.start].ends_with(b">") && view[range.end..].starts_with(b"<");
            if between_tags && view[range.clone()].trim_ascii().is_empty() {
                self.parsed.stamps.push(self.text.span(range.clone()));
            }
        }
        self.characters(range);
    }

    pub fn characters(&mut self, range: Span) {
        if let Some(captured) = self.captured.as_mut().filter(|_| !self.skipping) {
            captured.push_str(&self.text.decode(range));
        }
    }

    pub fn character(&mut self, character: char) {
        if let Some(captured) = self.captured.as_mut().filter(|_| !self.skipping) {
            captured.push(character);
        }
    }

    pub fn comment(&mut self, range: Span) {
        if self.item.is_none() && !self.skipping {
            self.parsed.stamps.push(self.text.span(range));
        }
    }

    /// `end` is where the root element ends.
    pub fn finish(mut self, end: usize, max_items: usize) -> Result<ParsedFeed, SplitError> {
        let text = self.text;
        let flaws = prolog::read_epilog(&text.view, end, &["item", "entry"], |stamp| {
            if self.parsed.weight_in_items() <= max_items {
                self.parsed.stamps.push(text.span(stamp));
            }
        });
        if self.parsed.weight_in_items() > max_items {
            return Err(SplitError::Opaque(Opaque::TooComplex));
        }
        self.parsed.flaws |= flaws.ok_or(SplitError::Opaque(Opaque::Scattered))?;
        self.parsed.outside_root.push(text.span(end..text.view.len()));
        Ok(self.parsed)
    }
}
