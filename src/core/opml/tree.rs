//! A list's outlines, each with its place in the text.

use super::entities::unescape;
use super::scan::{self, Kind, StartTag};
use super::{Error, Subscription};
use crate::core::feed::{Span, list_root};
use crate::core::text::collapse;

const MAX_DEPTH: usize = 64;
/// Each outline gets a copy of its folders' names. This bounds their sum.
const MAX_FOLDER_BYTES: usize = 64 << 20;

pub struct Node<'a> {
    pub tag: StartTag<'a>,
    /// Its end tag. The span is empty where that is missing or not needed.
    pub close: Span,
    pub folders: Vec<String>,
    pub url: Option<String>,
    pub title: String,
    pub has_children: bool,
    /// It is commented out, by its own `isComment` or by that of an outline around it.
    pub is_comment: bool,
}

impl<'a> Node<'a> {
    fn new(tag: StartTag<'a>, folders: Vec<String>) -> Self {
        // Some podcast programs put the description in `text`.
        let title = collapse(&value(&tag, "title").or_else(|| value(&tag, "text")).unwrap_or_default());
        let is_comment = value(&tag, "isComment").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let (close, url) = (tag.span.end..tag.span.end, feed_url(&tag));
        Self { close, url, title, tag, folders, has_children: false, is_comment }
    }

    pub fn span(&self) -> Span {
        self.tag.span.start..self.close.end
    }

    /// An attribute's value, unless it is blank.
    pub fn attribute(&self, name: &str) -> Option<String> {
        value(&self.tag, name).map(|value| collapse(&value))
    }

    /// Whether feeds can be put into it.
    pub fn is_folder(&self) -> bool {
        self.url.is_none() && !self.title.is_empty() && !self.is_comment
    }

    /// The folder path of this outline's children.
    pub fn path(&self) -> Vec<String> {
        self.folders.iter().chain(self.is_folder().then_some(&self.title)).cloned().collect()
    }
}

pub struct Tree<'a> {
    pub title: String,
    pub body: Node<'a>,
    pub outlines: Vec<Node<'a>>,
}

fn value(tag: &StartTag<'_>, name: &str) -> Option<String> {
    Some(unescape(tag.attribute(name)?.written).trim().to_owned()).filter(|value| !value.is_empty())
}

fn feed_url(tag: &StartTag<'_>) -> Option<String> {
    let is_feed = |kind: String| ["rss", "atom"].iter().any(|each| kind.eq_ignore_ascii_case(each));
    value(tag, "xmlUrl").or_else(|| value(tag, "url").filter(|_| value(tag, "type").is_some_and(is_feed)))
}

fn title(text: &str, tags: &[StartTag<'_>]) -> Option<String> {
    let mut head = tags.iter().take_while(|tag| !tag.is("body")).filter(|tag| tag.is("title"));
    let written = text.get(head.next()?.span.end..head.next()?.span.start)?.trim();
    let literal = written.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>"));
    Some(collapse(&literal.map_or_else(|| unescape(written), str::to_owned)))
}

/// Makes up for missing end tags, by assuming that feeds were written as `<outline>` in place of `<outline/>`.
fn close_feeds(tags: &mut [StartTag<'_>]) {
    let is_open_feed = |tag: &StartTag<'_>| tag.kind == Kind::Open && feed_url(tag).is_some();
    let count = |kind| tags.iter().filter(|tag| tag.is("outline") && tag.kind == kind).count();
    let missing = count(Kind::Open).saturating_sub(count(Kind::Close));
    if missing == 0 {
        return;
    }
    let none_is_closed = missing >= tags.iter().filter(|tag| is_open_feed(tag)).count();
    for at in 1..tags.len() {
        let is_closed = tags[at].is("outline") && tags[at].kind == Kind::Close && !none_is_closed;
        if is_open_feed(&tags[at - 1]) && !is_closed {
            tags[at - 1].kind = Kind::Empty;
        }
    }
}

impl<'a> Tree<'a> {
    pub fn read(text: &'a str) -> Result<Self, Error> {
        let root = list_root(text).ok_or(if text.trim().is_empty() { Error::Empty } else { Error::NotOpml })?;
        let mut tags = scan::tags(text, root)?;
        close_feeds(&mut tags);
        let title = title(text, &tags).unwrap_or_default();
        let (mut body, mut outlines) = (None::<Node<'_>>, Vec::<Node<'_>>::new());
        let (mut open, mut folder_bytes, mut has_ended) = (Vec::<usize>::new(), 0, false);
        for tag in tags {
            if tag.is("outline") && tag.kind == Kind::Close {
                if let Some(at) = open.pop() {
                    outlines[at].close = tag.span;
                }
            } else if tag.is("outline") {
                let folders = open.last().map_or_else(Vec::new, |&parent| {
                    outlines[parent].has_children = true;
                    outlines[parent].path()
                });
                folder_bytes += folders.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>();
                if open.len() > MAX_DEPTH || folder_bytes > MAX_FOLDER_BYTES {
                    return Err(Error::TooComplex);
                }
                let mut node = Node::new(tag, folders);
                node.is_comment |= open.last().is_some_and(|&parent| outlines[parent].is_comment);
                open.extend((node.tag.kind == Kind::Open).then_some(outlines.len()));
                outlines.push(node);
            } else if tag.is("body") && tag.kind != Kind::Close && body.is_none() {
                has_ended = tag.kind == Kind::Empty;
                body = Some(Node { title: String::new(), ..Node::new(tag, Vec::new()) });
            } else if tag.kind == Kind::Close && (tag.is("body") || tag.is("opml")) && !has_ended {
                let here = tag.span.start..tag.span.start;
                open.drain(..).for_each(|at| outlines[at].close = here.clone());
                match &mut body {
                    Some(body) => body.close = here,
                    None if outlines.is_empty() => {}
                    // The outlines stand right in the root.
                    None => body = Some(Node::new(StartTag { span: here, ..tag }, Vec::new())),
                }
                has_ended = true;
            }
        }
        Ok(Self { title, body: body.ok_or(Error::NoBody)?, outlines })
    }

    /// The addresses of the feeds that are commented out.
    pub fn commented_out(&self) -> impl Iterator<Item = &str> {
        self.outlines.iter().filter(|node| node.is_comment).filter_map(|node| node.url.as_deref())
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = (&Node<'a>, Subscription)> {
        self.outlines.iter().filter(|node| !node.is_comment).filter_map(|node| {
            let (url, site) = (node.url.clone()?, value(&node.tag, "htmlUrl"));
            Some((node, Subscription { url, site, title: node.title.clone(), folders: node.folders.clone() }))
        })
    }
}
