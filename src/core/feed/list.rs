//! What the proxy needs to know of an OPML list, which is never split but has stamps.

use super::byte_view::ByteView;
use super::xml::prolog::{self, RootSearch};
use super::{Flaw, Flaws, Span};

/// Exporters write the time of the export into these.
const STAMPS: [&str; 2] = ["datecreated", "datemodified"];

/// Where the root element starts, if it is `opml`.
pub fn list_root(text: &str) -> Option<usize> {
    match prolog::find_root(text) {
        RootSearch::Found(prolog) if prolog.is_list => Some(prolog.root),
        _ => None,
    }
}

/// What stands around the root and the dates in the head, in order; and on which sides of the root there is junk.
pub(super) fn stamps(text: &ByteView<'_>) -> (Vec<Span>, Flaws) {
    let RootSearch::Found(prolog) = prolog::find_root(&text.view) else { return Default::default() };
    let mut junk = Flaws::when(prolog.flaws.has(Flaw::JunkBefore), Flaw::JunkBefore);
    let view = text.view.to_ascii_lowercase();
    let head = &view[..view.find("<outline").unwrap_or(view.len())];
    let dates = STAMPS.iter().filter_map(|name| {
        let start = head.find(&format!("<{name}>"))? + name.len() + 2;
        Some(start..start + head[start..].find('<')?)
    });
    let mut stamps: Vec<Span> = prolog.stamps.into_iter().chain(prolog.junk).chain(dates).collect();
    if let Some(end) = view.rfind("</opml>").map(|start| start + "</opml>".len())
        && let Some(flaws) = prolog::read_epilog(&view, end, &["outline"], |comment| stamps.push(comment))
    {
        stamps.push(end..view.len());
        junk |= Flaws::when(flaws.has(Flaw::JunkAfter), Flaw::JunkAfter);
    }
    stamps.sort_by_key(|span| span.start);
    (stamps.into_iter().map(|span| text.span(span)).collect(), junk)
}
