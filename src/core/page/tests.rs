use encoding_rs::{SHIFT_JIS, WINDOWS_1251};

use super::*;

fn here() -> Url {
    "https://blog.example/a/post".parse().unwrap()
}

fn read(html: impl AsRef<[u8]>) -> Page {
    Page::read(html.as_ref(), &MediaType::default(), &here())
}

fn picks(html: &str) -> [String; 4] {
    let path = |url: Url| url.as_str().trim_start_matches("https://blog.example").to_owned();
    Rule::ALL.map(|rule| rule.pick(&read(html), &here()).map(path).unwrap_or_default())
}

fn rss(href: &str) -> String {
    format!("<link rel=alternate type=application/rss+xml href='{href}'>")
}

#[test]
fn the_encoding_is_the_boms_then_the_headers_then_the_pages_then_a_guess() {
    let title = |bytes: &[u8], media| Page::read(bytes, &MediaType::parse(media), &here()).title.unwrap();
    let wide: Vec<u8> = "\u{feff}<title>Жук".encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(title(&wide, "text/html; charset=latin1"), "Жук");
    assert_eq!(title(&WINDOWS_1251.encode("<meta charset=utf-8><title>Жук").0, "text/html; charset=cp1251"), "Жук");
    let declared = "<!-- <meta charset=koi8-r> --><title>表示</title>\
        <meta http-equiv=Content-Type content='text/html; charset=Shift_JIS'>";
    assert_eq!(title(&SHIFT_JIS.encode(declared).0, "text/html; charset=none"), "表示");
    assert_eq!(title(&WINDOWS_1251.encode("<?xml version='1.0' encoding='cp1251'?><title>Жук").0, ""), "Жук");
    assert_eq!(title("<meta charset=utf-16><title>é".as_bytes(), ""), "é");
    assert_eq!(title(b"<title>caf\xe9 noir", ""), "café noir");
    assert_eq!(title(b"<title>caf\xc3\xa9</title>\xc3", ""), "café");
}

#[test]
fn scripts_comments_and_templates_hide_markup() {
    let link = rss("/hidden");
    let page = read(format!(
        "<script>'{link}'</script><!-- {link} --><template><template></template>{link}</template>\
         <style>{link}</style><noscript>{}</noscript></head><svg><title>Icon</title></svg>\
         <title> A &amp;\n <b> </title><meta name=Description content=' x\ty '><textarea>{link}</textarea>{}",
        rss("/one"),
        rss("/two")
    ));
    let links: Vec<_> = page.links.iter().map(|link| (link.href.as_str(), link.in_head)).collect();
    assert_eq!(links, [("/one", true), ("/two", false)]);
    assert_eq!((page.title.unwrap(), page.description.unwrap()), ("A & <b>".into(), "x y".into()));
}

#[test]
fn the_first_base_holds_for_every_link_but_not_for_parrot() {
    let page = format!("{}<base href=/b/><base href=/c/>", rss("feed/?x=1&amp;y=2"));
    assert_eq!(picks(&page), ["/b/feed/?x=1&y=2", "/a/feed", "/b/feed/?x=1&y=2", "/b/feed/?x=1&y=2"]);
}

#[test]
fn each_rule_picks_its_own_feed() {
    let page = format!(
        "<link rel=alternate type=application/json href=/wp-json/wp/v2/pages/feed>\
         <link rel=alternate type=application/atom+xml href=//other.example/p title='Blog » Comments Feed'>{}\
         <LINK REL='home Alternate' TYPE='application/feed+json' HREF=/main.json>",
        rss("/comments/feed/")
    );
    assert_eq!(picks(&page), ["/main.json", "/comments/feed", "https://other.example/p", "/comments/feed/"]);
}

#[test]
fn parrot_keeps_a_few_queries() {
    for kept in ["https://www.youtube.com/feeds/videos.xml?channel_id=1", "https://archive.org/rss.php?collection=a"] {
        assert_eq!(picks(&rss(kept))[1], kept);
    }
    assert_eq!(picks(&rss("/news?a=1&format=rss"))[1], "/news?format=rss");
}

#[test]
fn without_a_link_we_take_the_sites_own_anchor() {
    let page = "<a href=/why>Why RSS matters</a><a href=/feedback>Feedback</a><a href=/sitemap.xml>Map</a>\
        <a href=//friend.example/rss.xml>A friend</a><a href=/follow><img alt='RSS feed'></a><a href=index.xml>Follow";
    let texts: Vec<_> = read(page).anchors.into_iter().map(|anchor| anchor.text).collect();
    assert_eq!(texts, ["A friend", "RSS feed", "Follow"]);
    assert_eq!(picks(page), ["/a/index.xml", "", "", ""]);
}

#[test]
fn only_web_addresses_are_picked() {
    assert_eq!(picks(&[rss("javascript:feed()"), rss("file:///feed"), rss("")].concat()), ["", "", "", ""]);
    assert_eq!(picks("<a href=feed://blog.example/x>Follow</a>")[0], "http://blog.example/x");
}

#[test]
fn a_huge_page_gives_a_bounded_result() {
    let page = read(format!("<title>{}</title>{}", "é".repeat(9000), "<link><a href=rss>".repeat(3000)));
    assert_eq!((page.title.unwrap().len(), page.links.len(), page.anchors.len()), (4096, 2000, 2000));
}
