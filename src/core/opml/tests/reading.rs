use encoding_rs::{SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::*;
use crate::core::text::encode;

#[test]
fn titles_are_read_however_badly_they_are_escaped() {
    for (written, title) in [
        ("Q&A &amp; more", "Q&A & more"),
        ("caf&eacute;&nbsp;&#8217;&#x41;&#146; &notes;", "café ’A’ &notes;"),
        ("&#55357;&#56832;", "😀"),
        (r#"The "Best" 12" singles"#, r#"The "Best" 12" singles"#),
        (r#"Say "hi""#, r#"Say "hi""#),
        ("a < b > c <3 <d", "a < b > c <3 <d"),
        (r#"<a href="x" rel="y"><img src="z"/></a>"#, r#"<a href="x" rel="y"><img src="z"/></a>"#),
    ] {
        let read = read(&list(&format!(r#"<outline text="{written}" xmlUrl="http://a/?b=1&copy=2"/>"#)));
        assert_eq!((read.len(), &*read[0].title, &*read[0].url), (1, title, "http://a/?b=1&copy=2"));
    }
}

#[test]
fn attributes_are_read_in_any_case_and_any_quotes() {
    for outline in [
        "<OUTLINE TEXT='a' XMLURL = 'http://a/'></OUTLINE>",
        "<outline text=a xmlurl=http://a/ />",
        "<outline text=\"a\" open xmlUrl=“http://a/”/>",
        "<outline title=\"\" text=\"a\"type=\"RSS\" url=\"http://a/\"/><!-- <outline xmlUrl='http://b/'/> -->",
    ] {
        let expected = Subscription { url: "http://a/".into(), title: "a".into(), ..Subscription::default() };
        assert_eq!(read(&list(outline)), [expected], "{outline}");
    }
}

#[test]
fn feeds_without_their_slash_stay_in_their_folders() {
    let text = sketch("X/a X/b Y/c");
    assert_eq!(read(&text.replace("/>", ">")), read(&text));
    assert_eq!(read(&text.replacen("/>", ">", 1)), read(&text));
}

#[test]
fn any_encoding_is_read_also_under_a_stale_declaration() {
    for (start, label, encoding, title) in [
        ("\u{feff}", "UTF-8", UTF_8, "é七"),
        ("\u{feff}", "UTF-8", UTF_16LE, "é七"),
        ("", "UTF-16", UTF_16BE, "é七"),
        ("", "Shift_JIS", SHIFT_JIS, "表"),
        ("", "ISO-8859-1", WINDOWS_1252, "é"),
        ("", "UTF-8", WINDOWS_1252, "é"),
        ("", "ISO-8859-1", UTF_8, "é"),
        ("<b>Warning</b>: headers already sent<br />\n", "UTF-8", UTF_8, "é"),
    ] {
        let bytes = encode(&format!("{start}{}", sketch(&format!("{title}=a")).replace("UTF-8", label)), encoding);
        assert!(looks_like(&bytes));
        assert_eq!(List::read(&bytes, None).unwrap().subscriptions[0].title, title, "{label} {encoding:?}");
    }
}

#[test]
fn what_is_not_a_whole_list_is_an_error() {
    let whole = sketch("X/a b");
    for end in 0..whole.trim_end().len() {
        assert!(List::read(&whole.as_bytes()[..end], None).is_err(), "{}", &whole[..end]);
    }
    for (text, error) in [
        (" ", Error::Empty),
        ("<rss><channel/></rss>", Error::NotOpml),
        ("<html><body><opml></opml></body></html>", Error::NotOpml),
        ("<opml><head/></opml>", Error::NoBody),
        (&whole[..whole.len() - 40], Error::CutShort),
        (&list("\n<outline xmlUrl=\"http://a/>\n<outline xmlUrl=\"http://b/\"/>"), Error::Broken(2)),
        (&[list(""), list("<outline xmlUrl='a'/>")].join("\n"), Error::GoesOn(2)),
        (&list(&"<outline text='a'>".repeat(100)), Error::TooComplex),
    ] {
        assert_eq!(List::read(text.as_bytes(), None), Err(error), "{text}");
    }
    assert_eq!(read(&list("")), []);
}

#[test]
fn an_outline_that_is_commented_out_is_no_subscription_and_nor_are_its_children() {
    assert_eq!(read(include_str!("../../../../fixtures/wild/is-comment.opml")), []);
    let body = "<outline text='Off' ISCOMMENT=' True '><outline text='X'><outline xmlUrl='a' isComment='false'/></outline>\
        </outline><outline xmlUrl='b' isComment='false'/><outline xmlUrl='c' iscomment=TRUE /><outline xmlUrl='d'/>";
    assert_eq!(read(&list(body)).into_iter().map(|each| each.url).collect::<Vec<_>>(), ["b", "d"]);
}
