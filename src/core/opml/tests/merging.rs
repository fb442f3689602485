use std::collections::HashSet;

use encoding_rs::{UTF_16LE, WINDOWS_1252};

use super::*;
use crate::core::text::encode;

fn merged(file: &[u8], theirs: &str, followed: MergeBase) -> Result<Merged, Error> {
    merge(file, List::read(theirs.as_bytes(), None).unwrap(), followed, &HashSet::new())
}

fn following(base: &str) -> MergeBase {
    merged(sketch("").as_bytes(), &sketch(base), MergeBase::default()).unwrap().followed
}

#[track_caller]
fn assert_holds(file: &[u8], feeds: &str) {
    let (mut held, mut expected) = (List::read(file, None).unwrap().subscriptions, read(&sketch(feeds)));
    held.sort();
    expected.sort();
    assert_eq!(held, expected);
}

#[test]
fn the_lists_changes_are_taken_where_the_owner_made_none() {
    for (base, mine, theirs, expected) in [
        ("a b", "a b own", "b X/Y/c", "b own X/Y/c"),
        ("a b", "b", "z=a b c", "b c"),
        ("a b", "a mine=b", "y=a z=b", "y=a mine=b"),
        ("X/a X/b", "X/a Mine/b", "Y/a Y/b", "Y/a Mine/b"),
        ("X/a", "Mine/a", "X/a X/b", "Mine/a Mine/b"),
        ("a b", "Mine/z=a", "a=new b=newer", "Mine/z=new"),
        ("X/a", "X/a", "X/a Y/a", "X/a Y/a"),
        ("X/a", "X/a", "Y/a=new", "Y/a=new"),
        ("a", "a Mine/b", "a X/b", "a Mine/b"),
    ] {
        let first = merged(sketch(mine).as_bytes(), &sketch(theirs), following(base)).unwrap();
        assert_holds(&first.file, expected);
        assert_eq!(merged(&first.file, &sketch(theirs), first.followed).unwrap().file, first.file);
    }
}

#[test]
fn the_owners_additions_and_removals_outlast_the_lists_changes_of_mind() {
    let (mut file, mut followed) = (sketch("a own").into_bytes(), following("a unwanted"));
    for theirs in ["a own", "a unwanted"] {
        Merged { file, followed, .. } = merged(&file, &sketch(theirs), followed).unwrap();
        assert_holds(&file, "a own");
    }
}

#[test]
fn all_else_in_the_file_stays_byte_for_byte() {
    let kept = "<?xml version='1.0'?>\r\n<!-- café -->\r\n<opml x:y='z'><head><odd>1</odd></head>\r\n<body>\r\n\t\
                <outline TEXT='a' xmlUrl='https://a/' colour='red'><note>Q&A</note></outline>";
    let mine = format!("{kept}\r\n\t<outline text='b' xmlUrl='https://b/'/>\r\n</body></opml>");
    for encoding in [WINDOWS_1252, UTF_16LE] {
        let file = merged(&encode(&mine, encoding), &sketch("a 七=c"), following("a b")).unwrap().file;
        assert!(file.starts_with(&encode(kept, encoding)));
        assert_holds(&file, "a 七=c");
    }
}

#[test]
fn a_folder_that_the_list_renames_leaves_no_empty_one() {
    let file = merged(sketch("X/Z/a").as_bytes(), &sketch("Y/a"), following("X/Z/a")).unwrap().file;
    assert_eq!(String::from_utf8(file).unwrap(), sketch("Y/a"));
}

#[test]
fn empty_elements_are_opened_for_what_goes_into_them() {
    for mine in ["<opml><body/></opml>", &list("<outline text='X' />")] {
        let file = merged(mine.as_bytes(), &sketch("X/a b"), MergeBase::default()).unwrap().file;
        roxmltree::Document::parse(str::from_utf8(&file).unwrap()).unwrap();
        assert_holds(&file, "X/a b");
    }
}

#[test]
fn an_address_that_is_not_on_the_web_never_enters_the_file() {
    let theirs = list("<outline xmlUrl='exec:date'/><outline text='a' xmlUrl='https://a/' htmlUrl='javascript:1'/>");
    let merged = merged(sketch("").as_bytes(), &theirs, MergeBase::default()).unwrap();
    assert_holds(&merged.file, "a");
    assert_eq!(merged.skipped, ["exec:date"]);
}

#[test]
fn a_damaged_file_is_refused_or_keeps_its_own_subscriptions() {
    let (seed, theirs) = (sketch("é=own X/a X/b Y/Z/c").into_bytes(), sketch("X/d Y/z=a W/c e"));
    let (followed, mut accepted) = (following("X/a X/b Y/Z/c"), 0);
    let words = ["", "\"", "'", "<", ">", "/", "&", "=", "“", "</outline>", "<outline text='o'>", "</body>", "<body>"];
    for (at, word) in (0..seed.len()).flat_map(|at| words.map(|word| (at, word))) {
        let file = [&seed[..at], word.as_bytes(), &seed[at + usize::from(word.is_empty())..]].concat();
        let Ok(merged) = merged(&file, &theirs, followed.clone()) else { continue };
        let lost: Vec<_> = merged.diff.removed.iter().filter(|feed| identity(&feed.url) != "//b").collect();
        assert!(lost.is_empty(), "{lost:?} from {}", String::from_utf8_lossy(&file));
        accepted += 1;
    }
    assert!(accepted > 1000, "{accepted}");
}

#[test]
fn what_is_commented_out_stays_as_it_is_and_is_not_added_again() {
    let comments = "<outline text='X' isComment='true'><outline text='a' xmlUrl='https://a/'/></outline>";
    let (mut file, mut followed) = (list(comments).into_bytes(), MergeBase::default());
    for (theirs, expected) in [("X/a X/b", "X/b"), ("Y/z=a X/b", "X/b"), ("c", "c")] {
        Merged { file, followed, .. } = merged(&file, &sketch(theirs), followed).unwrap();
        assert_holds(&file, expected);
        assert!(String::from_utf8_lossy(&file).contains(comments));
    }
}

#[test]
fn a_feed_that_the_list_comments_out_is_removed() {
    let theirs = sketch("a b").replace("text=\"a\"", "isComment=\"true\"");
    assert_holds(&merged(sketch("a b").as_bytes(), &theirs, following("a b")).unwrap().file, "b");
}
