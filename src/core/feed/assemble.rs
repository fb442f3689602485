//! A document with items left out or put in. No byte of the publisher's is rewritten.

use std::collections::HashSet;

use quick_xml::escape::escape;

use super::{Document, FittedItem, Format, ParsedFeed, RdfSeq, Span};
use crate::core::text::encode;

/// A range of the document, and the bytes that replace it.
type Edit = (Span, Vec<u8>);

/// The frame, the items for which `keep` is true, and `older` (newest first) at the feed's old end.
pub fn assemble(document: &Document, parsed: &ParsedFeed, keep: &[bool], older: &[FittedItem]) -> Vec<u8> {
    assemble_with(document, parsed, "", keep, older)
}

/// The same, with `preface` at the start of the feed's own elements.
pub fn assemble_with(
    document: &Document,
    parsed: &ParsedFeed,
    preface: &str,
    keep: &[bool],
    older: &[FittedItem],
) -> Vec<u8> {
    let items = item_edits(document, parsed, keep, older, !older.is_empty() && parsed.is_oldest_first());
    apply(document, preface_edit(parsed, preface).into_iter().chain(items).collect())
}

/// The frame, the items for which `keep` is true, and then `older`, whatever the feed's order.
pub fn assemble_after(document: &Document, parsed: &ParsedFeed, keep: &[bool], older: &[FittedItem]) -> Vec<u8> {
    apply(document, item_edits(document, parsed, keep, older, false))
}

/// Another document in this one's frame: `preface`, and `items` in their order. The frame loses its
/// stamps and its paging, which were true only of the original.
pub fn compose(document: &Document, parsed: &ParsedFeed, preface: &str, items: &[FittedItem]) -> Vec<u8> {
    let paging = parsed.links.iter().filter(|link| link.is_paging()).map(|link| &link.span);
    let dropped =
        parsed.stamps.iter().chain(&parsed.history_markers).chain(paging).map(|span| (span.clone(), Vec::new()));
    let items = item_edits(document, parsed, &vec![false; parsed.items.len()], items, false);
    apply(document, preface_edit(parsed, preface).into_iter().chain(items).chain(dropped).collect())
}

/// The whole document with `preface`, and where that lies in it.
pub fn with_preface(document: &Document, parsed: &ParsedFeed, preface: &str) -> Option<(Vec<u8>, Span)> {
    let (at, bytes) = preface_edit(parsed, preface)?;
    let added = at.start..at.start + bytes.len();
    Some((apply(document, vec![(at, bytes)]), added))
}

fn preface_edit(parsed: &ParsedFeed, preface: &str) -> Option<Edit> {
    parsed.head_offset.map(|at| (at..at, encode(preface, parsed.scope.encoding())))
}

fn item_edits(
    document: &Document,
    parsed: &ParsedFeed,
    keep: &[bool],
    older: &[FittedItem],
    on_top: bool,
) -> Vec<Edit> {
    let mut older: Vec<&FittedItem> = older.iter().collect();
    if on_top {
        older.reverse();
    }
    match parsed.scope.format {
        Format::Json => json_edits(document, parsed, keep, &older, on_top),
        Format::Rss | Format::Rdf | Format::Atom => xml_edits(parsed, keep, &older, on_top),
    }
}

fn apply(document: &Document, mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|(span, _)| (span.start, span.end));

    let mut assembled = Vec::new();
    let mut next = 0;
    for (span, replacement) in edits {
        assembled.extend_from_slice(document.bytes.get(next..span.start).unwrap_or_default());
        assembled.extend_from_slice(&replacement);
        next = next.max(span.end);
    }
    assembled.extend_from_slice(&document.bytes[next..]);
    assembled.shrink_to_fit();
    assembled
}

/// From the first item to the last.
fn extent(parsed: &ParsedFeed) -> Option<Span> {
    let of_items = parsed.items.first().zip(parsed.items.last()).map(|(first, last)| first.space_start..last.span.end);
    of_items.or(parsed.items_offset.map(|items_offset| items_offset..items_offset))
}

fn json_edits(
    document: &Document,
    parsed: &ParsedFeed,
    keep: &[bool],
    older: &[&FittedItem],
    on_top: bool,
) -> Vec<Edit> {
    let comma = encode(",", parsed.scope.encoding());
    // Each item comes with the separator before it: the publisher's own, where it had one.
    let gaps = parsed.items.windows(2).map(|pair| &document.bytes[pair[0].span.end..pair[1].span.start]);
    let live = [comma.as_slice()].into_iter().chain(gaps).zip(parsed.items.iter().map(|item| document.bytes_of(item)));
    let kept = live.zip(keep).filter(|(_, keep)| **keep).map(|((gap, item), _)| [gap, item]);
    let older = older.iter().map(|item| [comma.as_slice(), &item.bytes]);
    let items: Vec<[&[u8]; 2]> = if on_top { older.chain(kept).collect() } else { kept.chain(older).collect() };
    let joined = items.as_flattened().get(1..).unwrap_or_default().concat();
    extent(parsed).map(|extent| (extent, joined)).into_iter().collect()
}

fn xml_edits(parsed: &ParsedFeed, keep: &[bool], older: &[&FittedItem], on_top: bool) -> Vec<Edit> {
    let left_out = parsed.items.iter().zip(keep).filter(|(_, keep)| !**keep);
    let mut edits: Vec<Edit> = left_out.map(|(item, _)| (item.space_start..item.span.end, Vec::new())).collect();
    if let Some(extent) = extent(parsed) {
        let at = if on_top { extent.start } else { extent.end };
        edits.push((at..at, older.iter().map(|item| item.bytes.as_ref()).collect::<Vec<_>>().concat()));
    }
    if let Some(rdf_seq) = &parsed.rdf_seq {
        edits.extend(rdf_seq_edits(parsed, rdf_seq, keep, older, on_top));
    }
    edits
}

/// Keeps `rdf:Seq` in step with the items.
fn rdf_seq_edits(
    parsed: &ParsedFeed,
    rdf_seq: &RdfSeq,
    keep: &[bool],
    older: &[&FittedItem],
    on_top: bool,
) -> Vec<Edit> {
    let named = |kept: bool| -> HashSet<&str> {
        parsed
            .items
            .iter()
            .zip(keep)
            .filter(|(_, keep)| **keep == kept)
            .filter_map(|(item, _)| item.about.as_deref())
            .collect()
    };
    let (staying, leaving) = (named(true), named(false));
    let (dropped, listed): (Vec<_>, Vec<_>) = rdf_seq
        .entries
        .iter()
        .partition(|(_, resource)| leaving.contains(resource.as_str()) && !staying.contains(resource.as_str()));
    let mut edits: Vec<Edit> = dropped.into_iter().map(|(span, _)| (span.clone(), Vec::new())).collect();

    if let Some((prefix, end)) = &rdf_seq.insert_at {
        let mut listed: HashSet<&str> = listed.into_iter().map(|(_, resource)| resource.as_str()).collect();
        let added: String = older
            .iter()
            .filter_map(|item| item.about.as_deref())
            .filter(|about| listed.insert(about))
            .map(|about| format!("<{prefix}li {prefix}resource=\"{}\"/>", escape(about)))
            .collect();
        let at = rdf_seq.entries.first().filter(|_| on_top).map_or(*end, |(span, _)| span.start);
        edits.push((at..at, encode(&added, parsed.scope.encoding())));
    }
    edits
}
