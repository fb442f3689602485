//! The tags of a list. No XML parser will do: exports are often made by pasting titles between quotes.

use super::Error;
use crate::core::feed::Span;

const MAX_TAGS: usize = 1_000_000;
const MAX_ATTRIBUTES: usize = 256;
/// How far past a quote we look to tell whether it ends a value.
const LOOKAHEAD: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Open,
    Empty,
    Close,
}

pub struct Attribute<'a> {
    pub name: &'a str,
    pub written: &'a str,
    /// The span of the value, with its quotes.
    pub span: Span,
}

pub struct StartTag<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub span: Span,
    pub attributes: Vec<Attribute<'a>>,
}

impl StartTag<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.name.rsplit(':').next().is_some_and(|local| local.eq_ignore_ascii_case(name))
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute<'_>> {
        self.attributes.iter().find(|each| each.name.eq_ignore_ascii_case(name))
    }
}

/// The tags from the root element, which starts at `at`, to its end tag.
pub fn tags(text: &str, mut at: usize) -> Result<Vec<StartTag<'_>>, Error> {
    let mut tags = Vec::new();
    while tags.len() < MAX_TAGS {
        at += text[at..].find('<').ok_or(Error::CutShort)?;
        let rest = &text[at..];
        let skipped = [("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", ">")];
        if let Some((_, end)) = skipped.iter().find(|(start, _)| rest.starts_with(start)) {
            at += rest.find(end).ok_or(Error::CutShort)? + end.len();
        } else if rest[1..].strip_prefix('/').unwrap_or(&rest[1..]).starts_with(char::is_alphabetic) {
            let tag = tag(text, at)?;
            at = tag.span.end;
            let is_last = tag.is("opml") && tag.kind != Kind::Open;
            tags.push(tag);
            if is_last {
                let more = text[at..].match_indices('<').find(|(start, _)| opens_outline(&text[at + start..]));
                return more.map_or(Ok(tags), |(start, _)| Err(Error::GoesOn(line(text, at + start))));
            }
        } else {
            at += 1;
        }
    }
    Err(Error::TooComplex)
}

fn line(text: &str, at: usize) -> usize {
    text[..at].matches('\n').count() + 1
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|each: char| !each.is_alphanumeric() && !"_-:.".contains(each)).unwrap_or(text.len()))
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

fn opens_outline(text: &str) -> bool {
    strip_any_case(text, "<outline").is_some_and(|rest| rest.starts_with(char::is_whitespace))
}

fn after_tag_end(text: &str) -> Option<&str> {
    text.strip_prefix('/').map_or(text, str::trim_start).strip_prefix('>')
}

fn tag(text: &str, start: usize) -> Result<StartTag<'_>, Error> {
    let place = |rest: &str| text.len() - rest.len();
    let broken = || {
        let is_closed = text[start..].to_ascii_lowercase().contains("opml>");
        if is_closed { Error::Broken(line(text, start)) } else { Error::CutShort }
    };
    let closing = text[start..].strip_prefix("</");
    let (name, mut rest) = split_name(closing.unwrap_or(&text[start + 1..]));
    let mut attributes = Vec::new();
    while attributes.len() <= MAX_ATTRIBUTES {
        rest = rest.trim_start();
        if let Some(after) = after_tag_end(rest) {
            let kind = match closing {
                Some(_) => Kind::Close,
                None if rest.starts_with('/') => Kind::Empty,
                None => Kind::Open,
            };
            return Ok(StartTag { name, kind, span: start..place(after), attributes });
        }
        let first = rest.chars().next().filter(|first| *first != '<').ok_or_else(broken)?;
        let (name, after) = split_name(rest);
        rest = match after.trim_start().strip_prefix('=').map(str::trim_start) {
            Some(value) => {
                let (written, after) = split_value(value).ok_or_else(broken)?;
                attributes.push(Attribute { name, written, span: place(value)..place(after) });
                after
            }
            None if name.is_empty() => &rest[first.len_utf8()..],
            None => after,
        };
    }
    Err(Error::TooComplex)
}

/// The value that `text` starts with, and what follows it.
fn split_value(text: &str) -> Option<(&str, &str)> {
    let (inside, quotes): (_, &[char]) = match text.chars().next()? {
        '"' => (&text[1..], &['"']),
        '\'' => (&text[1..], &['\'']),
        '“' | '”' => (&text['“'.len_utf8()..], &['”', '“', '"']),
        _ => {
            let end = text.find(|each: char| each.is_whitespace() || each == '>')?;
            return Some(text.split_at(end - usize::from(text[..end].ends_with('/') && text[end..].starts_with('>'))));
        }
    };
    let (mut has_markup, mut in_tag) = (false, false);
    for (at, character) in inside.char_indices() {
        let after = &inside[at + character.len_utf8()..];
        match character {
            '<' if opens_outline(&inside[at..]) => return None,
            '<' if after.starts_with(char::is_alphabetic) => (has_markup, in_tag) = (true, true),
            '>' => in_tag = false,
            _ if quotes.contains(&character) && ends_value(after, has_markup, in_tag) => {
                return Some((&inside[..at], after));
            }
            _ => {}
        }
    }
    None
}

/// A quote ends a value if another attribute or the tag's end follows. HTML in the value has both of those too.
fn ends_value(after: &str, has_markup: bool, in_tag: bool) -> bool {
    let mut rest = &after[..after.floor_char_boundary(LOOKAHEAD)];
    // Some attributes have no value.
    for _ in 0..3 {
        rest = rest.trim_start();
        if let Some(next) = after_tag_end(rest).map(str::trim_start) {
            let goes_on = |start: &&str| strip_any_case(next, start).is_some();
            return !has_markup || ["<outline", "</outline", "</body", "<!--"].iter().any(goes_on);
        }
        let (name, next) = split_name(rest);
        if name.is_empty() {
            return rest.is_empty();
        }
        if next.trim_start().starts_with('=') {
            let is_ours =
                ["xmlUrl", "htmlUrl", "text", "title", "type"].iter().any(|ours| name.eq_ignore_ascii_case(ours));
            return !in_tag || is_ours;
        }
        rest = next;
    }
    false
}
