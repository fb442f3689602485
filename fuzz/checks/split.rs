//! The splitter and the assembler.

use std::time::Duration;

use bytes::Bytes;

use super::digest::Digest;
use super::feed::{DetachedItem, Document, Flaws, Format, ParsedFeed, Sniff, WeekHour, assemble, sniff, with_preface};
use super::http::media::MediaType;

/// Returns whether the input could be split.
pub fn split(input: &[u8]) -> bool {
    // Choices come from a hash, so that any feed is a seed as it is.
    let dice = Digest::of(input).short() as usize;
    let charset = ["", "", "", "", "", "; charset=utf-8", "; charset=latin1", "; charset=shift_jis"][dice % 8];
    let media = MediaType::parse(&format!("application/xml{charset}"));
    let ignore = if dice & 8 == 0 { Vec::new() } else { vec!["link".to_owned(), "url".to_owned()] };
    let verdicts = [input, &input[..(dice >> 8) % (input.len() + 1)]].map(|start| sniff(start, &media));

    let Ok(document) = Document::split(Bytes::copy_from_slice(input), media, &ignore) else { return false };
    document.fingerprints();
    let Ok(parsed) = &document.parsed else { return false };
    spans_join(&document, parsed);
    let whole = assemble(&document, parsed, &vec![true; parsed.items.len()], &[]);
    assert_eq!(whole, input, "with every item kept, the document changed");
    subset_splits_again(&document, parsed, dice >> 16);
    additions_do_no_harm(&document, parsed, dice as u64);
    if parsed.flaws == Flaws::default() {
        assert!(!verdicts.contains(&Sniff::No), "a sound feed was turned away by its start");
        strict_parser_agrees(input, parsed);
    }
    true
}

fn spans_join(document: &Document, parsed: &ParsedFeed) {
    let (mut joined, mut next) = (Vec::new(), 0);
    for item in &parsed.items {
        assert!(next <= item.span.start && item.span.start < item.span.end, "spans out of order");
        joined.extend_from_slice(&document.bytes[next..item.span.start]);
        joined.extend_from_slice(document.bytes_of(item));
        next = item.span.end;
        document.digest_of(item);
    }
    joined.extend_from_slice(&document.bytes[next..]);
    assert_eq!(joined, document.bytes);
}

fn items_of(bytes: Vec<u8>, source: &Document) -> Vec<Vec<u8>> {
    let again = Document::split(bytes.into(), source.media.clone(), &[]);
    assert!(again.as_ref().is_ok_and(|again| again.parsed.is_ok()), "a delta cannot be split: {again:?}");
    again.iter().flat_map(|again| again.items().iter().map(|item| again.bytes_of(item).to_vec())).collect()
}

fn subset_splits_again(document: &Document, parsed: &ParsedFeed, dice: usize) {
    let keep: Vec<bool> = (0..parsed.items.len()).map(|at| (dice >> (at % 16)) & 1 == 1).collect();
    let those = |kept| parsed.items.iter().zip(&keep).filter(move |(_, keep)| **keep == kept).map(|(item, _)| item);
    let mut expected: Vec<&[u8]> = those(true).map(|item| document.bytes_of(item)).collect();
    assert_eq!(items_of(assemble(document, parsed, &keep, &[]), document), expected);

    let older: Vec<_> = those(false).filter_map(|item| DetachedItem::of(document, parsed, item).fit(parsed)).collect();
    expected.extend(older.iter().map(|item| item.bytes.as_ref()));
    let mut found = items_of(assemble(document, parsed, &keep, &older), document);
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "with the other items put back as scrolled off");
}

fn additions_do_no_harm(document: &Document, parsed: &ParsedFeed, dice: u64) {
    let mut markup = parsed.hub("https://hub.example/?a&b") + &parsed.interval(Duration::from_secs(dice % 3_000_000));
    if parsed.scope.format == Format::Rss {
        markup += &parsed.skip_all_but(WeekHour::chosen_by(dice));
    }
    let Some((bytes, _)) = with_preface(document, parsed, &markup) else { return };
    if parsed.flaws == Flaws::default() {
        strict_parser_agrees(&bytes, parsed);
    }
    let expected: Vec<&[u8]> = parsed.items.iter().map(|item| document.bytes_of(item)).collect();
    assert_eq!(items_of(bytes, document), expected, "with hints and a hub");
}

fn strict_parser_agrees(input: &[u8], parsed: &ParsedFeed) {
    if parsed.scope.doctype.is_some() || parsed.scope.encoding != "UTF-8" {
        return;
    }
    let text = String::from_utf8_lossy(input);
    assert_eq!(text.as_bytes(), input, "called flawless, but not UTF-8");
    let error = if parsed.scope.format == Format::Json {
        let parsed = serde_json::from_str::<serde::de::IgnoredAny>(text.trim_start_matches('\u{feff}'));
        parsed.err().map(|error| error.to_string())
    } else {
        roxmltree::Document::parse(&text).err().map(|error| error.to_string())
    };
    assert_eq!(error, None, "called flawless: {text}");
}
