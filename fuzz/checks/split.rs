//! The splitter and the assembler.

use std::time::Duration;

use bytes::Bytes;

use super::digest::Digest;
use super::feed::{Cut, Document, Flaws, Format, Loose, Sniff, WeekHour, assemble, sniff, with_preface};
use super::protocol::media::MediaType;

/// Returns whether the input could be cut.
pub fn split(input: &[u8]) -> bool {
    // Choices come from a hash, so that any feed is a seed as it is.
    let dice = Digest::of(input).short() as usize;
    let charset = ["", "", "", "", "", "; charset=utf-8", "; charset=latin1", "; charset=shift_jis"][dice % 8];
    let media = MediaType::parse(&format!("application/xml{charset}"));
    let ignore = if dice & 8 == 0 { Vec::new() } else { vec!["link".to_owned(), "url".to_owned()] };
    let verdicts = [input, &input[..(dice >> 8) % (input.len() + 1)]].map(|start| sniff(start, &media));

    let Ok(document) = Document::split(Bytes::copy_from_slice(input), media, &ignore) else { return false };
    document.marks();
    let Ok(cut) = &document.cut else { return false };
    spans_join(&document, cut);
    let whole = assemble(&document, cut, &vec![true; cut.items.len()], &[]);
    assert_eq!(whole, input, "with every item kept, the document changed");
    subset_splits_again(&document, cut, dice >> 16);
    additions_do_no_harm(&document, cut, dice as u64);
    if cut.flaws == Flaws::default() {
        assert!(!verdicts.contains(&Sniff::No), "a sound feed was turned away by its start");
        strict_parser_agrees(input, cut);
    }
    true
}

fn spans_join(document: &Document, cut: &Cut) {
    let (mut joined, mut next) = (Vec::new(), 0);
    for item in &cut.items {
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
    assert!(again.as_ref().is_ok_and(|again| again.cut.is_ok()), "a delta cannot be cut: {again:?}");
    again.iter().flat_map(|again| again.items().iter().map(|item| again.bytes_of(item).to_vec())).collect()
}

fn subset_splits_again(document: &Document, cut: &Cut, dice: usize) {
    let keep: Vec<bool> = (0..cut.items.len()).map(|at| (dice >> (at % 16)) & 1 == 1).collect();
    let those = |kept| cut.items.iter().zip(&keep).filter(move |(_, keep)| **keep == kept).map(|(item, _)| item);
    let mut expected: Vec<&[u8]> = those(true).map(|item| document.bytes_of(item)).collect();
    assert_eq!(items_of(assemble(document, cut, &keep, &[]), document), expected);

    let older: Vec<_> = those(false).filter_map(|item| Loose::of(document, cut, item).fit(cut)).collect();
    expected.extend(older.iter().map(|item| item.bytes.as_ref()));
    let mut found = items_of(assemble(document, cut, &keep, &older), document);
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "with the other items put back as scrolled off");
}

fn additions_do_no_harm(document: &Document, cut: &Cut, dice: u64) {
    let mut markup = cut.hub("https://hub.example/?a&b") + &cut.interval(Duration::from_secs(dice % 3_000_000));
    if cut.scope.format == Format::Rss {
        markup += &cut.skip_all_but(WeekHour::chosen_by(dice));
    }
    let Some((bytes, _)) = with_preface(document, cut, &markup) else { return };
    if cut.flaws == Flaws::default() {
        strict_parser_agrees(&bytes, cut);
    }
    let expected: Vec<&[u8]> = cut.items.iter().map(|item| document.bytes_of(item)).collect();
    assert_eq!(items_of(bytes, document), expected, "with hints and a hub");
}

fn strict_parser_agrees(input: &[u8], cut: &Cut) {
    if cut.scope.doctype.is_some() || cut.scope.encoding != "UTF-8" {
        return;
    }
    let text = String::from_utf8_lossy(input);
    assert_eq!(text.as_bytes(), input, "called flawless, but not UTF-8");
    let error = if cut.scope.format == Format::Json {
        let parsed = serde_json::from_str::<serde::de::IgnoredAny>(text.trim_start_matches('\u{feff}'));
        parsed.err().map(|error| error.to_string())
    } else {
        roxmltree::Document::parse(&text).err().map(|error| error.to_string())
    };
    assert_eq!(error, None, "called flawless: {text}");
}
