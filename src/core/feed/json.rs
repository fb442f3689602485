//! Splitting JSON Feed.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::byte_view::ByteView;
use super::xml::prolog::is_space;
use super::{
    Document, Fields, Flaw, Flaws, Format, Item, Link, Opaque, ParsedFeed, Span, SplitError, Unusable, podcast,
};
use crate::core::http::media::MediaType;

/// The members of a larger object are not read, because their index would be many times its size.
const MAX_MEMBERS: usize = 10_000;
/// A longer list of hubs or attachments is not read.
const MAX_LIST_LEN: usize = 64 << 10;

/// An object's members in order, each value still as it was written.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Members<'de>;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let members = std::iter::from_fn(|| map.next_entry().transpose()).take(MAX_MEMBERS + 1);
                let members: Vec<_> = members.collect::<Result<_, _>>()?;
                if members.len() > MAX_MEMBERS {
                    Err(A::Error::custom("too many members"))
                } else {
                    Ok(Members(members))
                }
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

/// A JSON Feed's `version` is a URL. Where a generator wrote a bare number or nothing, the media type or the members that
/// only this format has must tell it from an API's list of items.
fn is_feed(members: &[(String, &RawValue)], is_labelled: bool) -> bool {
    let value = |wanted: &str| members.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.get());
    let has_bare_version =
        value("version").is_some_and(|version| matches!(version.trim_matches('"'), "1" | "1.0" | "1.1"));
    let has_own_member = value("feed_url").or(value("home_page_url")).is_some();
    members.iter().any(|(name, value)| name == "version" && value.get().contains("jsonfeed.org"))
        || (value("items").is_some_and(|items| items.starts_with('['))
            && (is_labelled || (has_bare_version && has_own_member)))
}

pub fn split(
    text: &ByteView<'_>,
    media: &MediaType,
    ignore: &[String],
    max_items: usize,
) -> Result<ParsedFeed, SplitError> {
    let is_labelled = media.essence == "application/feed+json";
    let mut values = serde_json::Deserializer::from_str(&text.view).into_iter::<Members<'_>>();
    let members = match values.next() {
        Some(Ok(Members(members))) => members,
        Some(Err(error)) if error.is_eof() => return Err(SplitError::Unusable(Unusable::CutShort)),
        Some(Err(error)) if text.view.contains("jsonfeed.org") || (is_labelled && text.view.contains("\"items\"")) => {
            if error.is_data() {
                return Err(SplitError::Opaque(Opaque::TooComplex));
            }
            let line_start: usize =
                text.view.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            return Err(SplitError::Opaque(Opaque::Markup(text.offset(line_start + error.column()))));
        }
        _ => return Err(SplitError::Unusable(Unusable::NotFeed)),
    };
    if !is_feed(&members, is_labelled) {
        return Err(SplitError::Unusable(Unusable::NotFeed));
    }
    if text.is_ambiguous {
        return Err(SplitError::Opaque(Opaque::Encoding));
    }

    let mut parsed = ParsedFeed::empty(Format::Json, text);
    let end = values.byte_offset();
    parsed.flaws |= Flaws::when(!text.view[end..].chars().all(is_space), Flaw::JunkAfter);
    let mut frame_from = 0;
    let inside = text.view.find('{').map_or(0, |brace| brace + 1);
    parsed.head_offset = Some(text.offset(inside));
    let mut member_start = inside;
    for (name, value) in members {
        let range = text.locate(value.get());
        // A member goes with the comma before it, and the first with the one after.
        let comma = || text.view[range.end..].find(',').map_or(0, |at| at + 1);
        let member = member_start..range.end + if member_start == inside { comma() } else { 0 };
        member_start = range.end;
        parsed.own.hub_list |= name == "hubs";
        parsed.is_podcast |= name == "_itunes";
        match name.as_str() {
            "items" if parsed.items_offset.is_some() => return Err(SplitError::Opaque(Opaque::Scattered)),
            "items" => {
                let malformed = |_| SplitError::Opaque(Opaque::Markup(text.offset(range.start)));
                // Counting them takes no memory, and is needed only if there is room for so many.
                if range.len() > 2 * max_items
                    && serde_json::from_str::<Vec<IgnoredAny>>(value.get()).map_err(malformed)?.len() > max_items
                {
                    return Err(SplitError::Opaque(Opaque::TooComplex));
                }
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(malformed)?;
                parsed.items_offset = Some(text.offset(range.start + 1));
                for item in items {
                    let range = text.locate(item.get());
                    note_white_space(text, frame_from..range.start, &mut parsed, max_items)?;
                    frame_from = range.end;
                    let item = read_item(text, item, ignore, &mut parsed);
                    parsed.items.push(item);
                    check_weight(&parsed, max_items)?;
                }
            }
            _ if names(ignore, &name) => parsed.ignored.push(text.span(range)),
            "feed_url" => parsed.own.push.note("self", scalar(text, value).trim()),
            "hubs" => {
                let hubs = read_list(text, range).unwrap_or_default();
                for url in hubs.iter().filter_map(|hub| hub["url"].as_str()) {
                    parsed.own.push.note("hub", url.trim());
                }
            }
            "next_url" => parsed.links.push(Link {
                relation: "next".to_owned(),
                target: scalar(text, value),
                span: text.span(member),
            }),
            "title" => parsed.title = scalar(text, value),
            _ => {}
        }
    }
    note_white_space(text, frame_from..text.view.len(), &mut parsed, max_items)?;
    parsed.outside_root.push(text.span(end..text.view.len()));
    Ok(parsed)
}

impl Document {
    /// Removes the origin's blank `next_url` from a page made from this document. Most readers would prefer it to ours.
    pub fn drop_blank_next(&self, bytes: &mut Vec<u8>) {
        let Ok(page) = Self::split(bytes.clone().into(), self.media.clone(), &[]) else { return };
        let links = page.parsed.iter().flat_map(|parsed| &parsed.links);
        for link in links.rev().filter(|link| link.relation == "next" && link.target.is_empty()) {
            bytes.drain(link.span.clone());
        }
    }
}

fn names(ignore: &[String], name: &str) -> bool {
    ignore.iter().any(|ignored| ignored.eq_ignore_ascii_case(name))
}

/// A string's characters. Any other value counts as it is written, so the id `7` is `"7"`.
fn scalar(text: &ByteView<'_>, value: &RawValue) -> String {
    let written = text.decode(text.locate(value.get()));
    serde_json::from_str::<Option<String>>(&written).map_or_else(|_| written.to_string(), Option::unwrap_or_default)
}

fn read_item(text: &ByteView<'_>, raw: &RawValue, ignore: &[String], parsed: &mut ParsedFeed) -> Item {
    let mut fields = Fields::default();
    for (name, value) in serde_json::from_str(raw.get()).map_or_else(|_| Vec::new(), |Members(members)| members) {
        parsed.is_podcast = parsed.is_podcast || (name == "attachments" && has_episode(text, value));
        match name.as_str() {
            _ if names(ignore, &name) => parsed.ignored.push(text.span(text.locate(value.get()))),
            "id" => fields.id = scalar(text, value),
            "url" => fields.link = scalar(text, value),
            "title" => fields.title = scalar(text, value),
            "summary" | "content_text" | "content_html" if !matches!(value.get(), "\"\"" | "null") => {
                parsed.texts.push(text.span(text.locate(value.get())));
            }
            "date_published" => fields.published = scalar(text, value),
            "date_modified" => fields.updated = scalar(text, value),
            _ => {}
        }
    }
    let mut item = fields.into_item(text.bytes, text.span(text.locate(raw.get())), parsed);
    if parsed.flaws.has(Flaw::Encoding) {
        item.flaws = text.encoding_flaws_in(item.span.clone());
    }
    item
}

fn has_episode(text: &ByteView<'_>, attachments: &RawValue) -> bool {
    let is_episode = |each: &serde_json::Value| {
        podcast::is_episode(each["mime_type"].as_str().unwrap_or_default(), each["url"].as_str().unwrap_or_default())
    };
    // A list that is too long to read may hold one.
    read_list(text, text.locate(attachments.get())).is_none_or(|list| list.iter().any(is_episode))
}

/// Gives `None` for a list that is too long. Any other value than a list counts as an empty one.
fn read_list(text: &ByteView<'_>, range: Span) -> Option<Vec<serde_json::Value>> {
    (range.len() <= MAX_LIST_LEN).then(|| serde_json::from_str(&text.decode(range)).unwrap_or_default())
}

fn check_weight(parsed: &ParsedFeed, max_items: usize) -> Result<(), SplitError> {
    if parsed.weight_in_items() > max_items { Err(SplitError::Opaque(Opaque::TooComplex)) } else { Ok(()) }
}

/// Notes the white space outside strings, in a range that starts outside one.
fn note_white_space(
    text: &ByteView<'_>,
    range: Span,
    parsed: &mut ParsedFeed,
    max_items: usize,
) -> Result<(), SplitError> {
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in range.clone().zip(text.view[range].bytes()) {
        if !quoted && byte.is_ascii_whitespace() {
            let span = text.span(at..at + 1);
            match parsed.stamps.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => parsed.stamps.push(span),
            }
            check_weight(parsed, max_items)?;
        }
        quoted ^= byte == b'"' && !escaped;
        escaped = quoted && byte == b'\\' && !escaped;
    }
    Ok(())
}
