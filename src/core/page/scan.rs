//! One pass over a page's tags, without a tree.

use std::iter;

use html5gum::{StartTag, State, Token, Tokenizer};

use super::{Anchor, Link, Page, is_feed_word, names_feed, words};
use crate::core::text::collapse;

/// At most this many links are kept, and as many anchors.
pub const MAX_LINKS: usize = 2000;
/// Text over this many bytes is truncated, and a longer address is left out.
pub const MAX_TEXT_LEN: usize = 4096;
/// Any other element starts the body.
const HEAD_ELEMENTS: [&[u8]; 11] =
    [b"html", b"head", b"base", b"basefont", b"link", b"meta", b"noframes", b"noscript", b"script", b"style", b"title"];

/// The page's tokens, as a browser without scripts reads them.
pub fn tokens(text: &str) -> impl Iterator<Item = Token> {
    let mut tokenizer = Tokenizer::new(text);
    iter::from_fn(move || {
        let Ok(token) = tokenizer.next()?;
        // XHTML and SVG may close these at once.
        if let Token::StartTag(tag) = &token
            && !tag.self_closing
            && let Some(state) = content_of(&tag.name)
        {
            tokenizer.set_state(state);
        }
        Some(token)
    })
}

fn content_of(element: &[u8]) -> Option<State> {
    match element {
        b"title" | b"textarea" => Some(State::RcData),
        b"script" => Some(State::ScriptData),
        b"style" | b"iframe" | b"xmp" | b"noembed" | b"noframes" => Some(State::RawText),
        b"plaintext" => Some(State::PlainText),
        _ => None,
    }
}

pub fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(&value.value).into_owned())
}

fn truncate(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_LEN));
    text
}

#[derive(Default)]
struct Scan {
    page: Page,
    base: Option<String>,
    og_description: Option<String>,
    in_body: bool,
    template_depth: usize,
    svg_depth: usize,
    /// This is `Some` inside an element whose content is not markup, and true if that is the page's title.
    raw: Option<bool>,
    anchor: Option<Anchor>,
}

/// The page with its addresses unresolved, and its `<base>`.
pub fn read(text: &str) -> (Page, Option<String>) {
    let mut scan = Scan::default();
    for token in tokens(text) {
        match token {
            Token::StartTag(tag) if tag.name.as_slice() == b"template" => scan.template_depth += 1,
            Token::EndTag(tag) if tag.name.as_slice() == b"template" => {
                scan.template_depth = scan.template_depth.saturating_sub(1);
            }
            _ if scan.template_depth > 0 => {}
            Token::StartTag(tag) => scan.open(&tag),
            Token::EndTag(tag) => scan.close(&tag.name),
            Token::String(text) => scan.text(&String::from_utf8_lossy(&text.value)),
            _ => {}
        }
    }
    scan.end_anchor();
    let tidy = |text: Option<String>| text.map(|text| truncate(collapse(&text))).filter(|text| !text.is_empty());
    let description = tidy(scan.page.description).or_else(|| tidy(scan.og_description));
    (Page { title: tidy(scan.page.title), description, ..scan.page }, scan.base)
}

impl Scan {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = tag.name.as_slice();
        let value = |name| attribute(tag, name).map(truncate);
        let href = || attribute(tag, "href").filter(|href| href.len() <= MAX_TEXT_LEN);
        self.in_body |= !HEAD_ELEMENTS.contains(&name);
        self.raw = content_of(name).filter(|_| !tag.self_closing).map(|_| false);
        match name {
            b"svg" if !tag.self_closing => self.svg_depth += 1,
            b"title" if self.page.title.is_none() && self.svg_depth == 0 && !tag.self_closing => {
                (self.page.title, self.raw) = (Some(String::new()), Some(true));
            }
            b"base" if self.base.is_none() => self.base = href(),
            b"meta" => {
                let slot = match value("name").or_else(|| value("property")).map(|name| name.to_lowercase()).as_deref()
                {
                    Some("description") => &mut self.page.description,
                    Some("og:description") => &mut self.og_description,
                    _ => return,
                };
                *slot = slot.take().or_else(|| attribute(tag, "content"));
            }
            b"link" if self.page.links.len() < MAX_LINKS => self.page.links.push(Link {
                rel: value("rel"),
                media_type: value("type"),
                title: value("title"),
                href: href().unwrap_or_default(),
                url: None,
                in_head: !self.in_body,
            }),
            b"a" => {
                self.end_anchor();
                self.anchor = href().map(|href| Anchor { href, url: None, text: String::new() });
            }
            b"img" => self.label(&format!(" {} ", value("alt").unwrap_or_default())),
            _ => {}
        }
    }

    fn close(&mut self, name: &[u8]) {
        self.raw = None;
        match name {
            b"head" => self.in_body = true,
            b"svg" => self.svg_depth = self.svg_depth.saturating_sub(1),
            b"a" => self.end_anchor(),
            _ => {}
        }
    }

    fn text(&mut self, text: &str) {
        match self.raw {
            Some(true) => self.page.title.get_or_insert_default().push_str(text),
            Some(false) => {}
            None => {
                self.in_body |= !text.trim().is_empty();
                self.label(text);
            }
        }
    }

    fn label(&mut self, text: &str) {
        if let Some(anchor) = self.anchor.as_mut().filter(|anchor| anchor.text.len() < MAX_TEXT_LEN) {
            anchor.text.push_str(text);
        }
    }

    fn end_anchor(&mut self) {
        let Some(anchor) = self.anchor.take().filter(|_| self.page.anchors.len() < MAX_LINKS) else { return };
        // "RSS" and "Subscribe via RSS" are feeds; "Why RSS matters" is a post.
        let is_filler =
            |word: &str| "subscribe via by to the our my with news json xml 0 1 2".split(' ').any(|each| each == word);
        let mut telling = words(&anchor.text).filter(|word| !is_filler(word)).peekable();
        let is_called_one = telling.peek().is_some() && telling.all(is_feed_word) && !anchor.href.starts_with('#');
        if is_called_one || names_feed(&anchor.href) {
            self.page.anchors.push(Anchor {
                text: truncate(collapse(&anchor.text)),
                href: anchor.href.clone(),
                url: None,
            });
        }
    }
}
