//! Feeds as they are. Each is served byte for byte, and gets deltas or has a reason not to.

mod changing_ids;
mod noise;

use std::io::Write;
use std::time::{Duration, Instant};

use deltafeed::internals::core::codec::{DecodeError, Received};
use deltafeed::internals::core::feed::{Document, Flaws, Opaque};
use deltafeed::internals::core::http::coding::Coding;
use deltafeed::internals::core::http::media::MediaType;
use encoding_rs::{Encoding, ISO_2022_JP, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1251, WINDOWS_1252};

use crate::rig::Format::{Atom, Json, Rdf, Rss};
use crate::rig::{Blog, FEED, Format, Page, Rig, encode, items};

/// A file of `fixtures/wild`.
pub fn wild(name: &str) -> Page {
    let media = match name.rsplit('.').next() {
        Some("json") => "application/feed+json",
        Some("html") => "text/html",
        _ => "text/xml",
    };
    Page::new(media, std::fs::read(format!("{}/fixtures/wild/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap())
}

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>";
const WARNING: &str = "<br />\n<b>Warning</b>:  Undefined variable in <b>feed.php</b> on line <b>3</b><br />\n";
const JUNK: &str = "<script>count()</script> 0.2 seconds";

/// A blog's feed after some replacements, in some encoding. `^` and `$` stand for its start and end.
#[derive(Clone, Debug)]
struct Shape {
    format: Format,
    edits: Vec<(String, String)>,
    encoding: &'static Encoding,
    media: &'static str,
}

fn shape(format: Format, edits: &[(&str, &str)]) -> Shape {
    let edits = edits.iter().map(|&(from, to)| (from.to_owned(), to.to_owned())).collect();
    Shape { format, edits, encoding: UTF_8, media: format.media_type() }
}

/// With `word` in each post, and `label` in the declaration.
fn encoded(format: Format, encoding: &'static Encoding, label: &str, word: &str) -> Shape {
    Shape { encoding, ..shape(format, &[("UTF-8", label), ("café", word)]) }
}

impl Shape {
    fn and(mut self, from: &str, to: &str) -> Self {
        self.edits.push((from.to_owned(), to.to_owned()));
        self
    }

    fn bytes(&self, posts: &[u32]) -> Vec<u8> {
        let text = Blog::new(self.format).with_posts(9).render_posts(posts);
        let text = self.edits.iter().fold(text, |text, (from, to)| match from.as_str() {
            "^" => format!("{to}{text}"),
            "$" => text + to,
            _ => text.replace(from, to),
        });
        match self.encoding.name() {
            "UTF-16LE" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "UTF-16BE" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => self.encoding.encode(&text).0.into_owned(),
        }
    }

    fn page(&self, posts: &[u32]) -> Page {
        Page::new(self.media, self.bytes(posts))
    }

    fn split(&self, posts: &[u32]) -> Document {
        Document::split(self.bytes(posts).into(), MediaType::parse(self.media), &[]).unwrap()
    }

    /// The titles that another parser finds, once it is spared what only a lenient one takes.
    fn titles(&self, body: &[u8]) -> Vec<String> {
        let (text, _, damaged) = self.encoding.decode(body);
        assert!(!damaged, "{self:?}");
        let text = [WARNING, JUNK, "& ", "&nbsp;", "\u{b}"].iter().fold(text.into_owned(), |t, s| t.replace(s, ""));
        let declared = text.trim_start().strip_prefix("<?xml").and_then(|rest| rest.split_once("?>"));
        let found = items(declared.map_or(&*text, |(_, rest)| rest).as_bytes());
        found.unwrap_or_else(|why| panic!("{why}: {self:?}")).into_iter().map(|item| item.title).collect()
    }

    /// Shows each version, then expects the given posts for a reader of each but the last.
    async fn expect(&self, versions: &[&[u32]], deltas: &[&[u32]]) {
        let (rig, mut seen) = (Rig::setup().start().await, Vec::new());
        for posts in versions {
            let answer = rig.show(self.page(posts)).await;
            assert!(answer.status == 200 && answer.body == self.bytes(posts), "{self:?}");
            assert_eq!(answer.header("content-type"), Some(self.media));
            seen.push(answer);
        }
        for (base, posts) in seen.iter().zip(deltas) {
            let delta = rig.get(FEED).a_im().having(base.tag()).await;
            assert_eq!(delta.status, 226, "{self:?}");
            let titles: Vec<_> = posts.iter().map(|post| format!("Post {post}")).collect();
            assert_eq!(self.titles(&delta.body), titles, "{self:?}");
            let solid = |body: &[u8]| body.iter().copied().filter(|b| !b"\0\r\n ".contains(b)).collect::<Vec<_>>();
            assert!(solid(&delta.body) == solid(&self.bytes(posts)), "more than spacing differs: {self:?}");
        }
    }
}

/// Post 4 comes and scrolls off between the first reader's polls.
async fn all_get_deltas(shapes: impl IntoIterator<Item = Shape>) {
    for shape in shapes {
        shape.expect(&[&[3, 2, 1], &[5, 4, 3], &[7, 6, 5]], &[&[7, 6, 5, 4], &[7, 6]]).await;
    }
}

#[tokio::test]
async fn what_stands_around_the_root_is_kept() {
    let stylesheet = format!("{DECLARATION}<?xml-stylesheet title='a > b' href='feed.xsl'?>");
    let doctype = format!("{DECLARATION}<!DOCTYPE rss [<!ENTITY sign '<item>]>'><!-- it's ]> -->]>");
    let around = [("^", "\u{feff}"), ("^", "\n\n"), ("^", WARNING), ("$", "<!-- <item> -->"), ("$", JUNK)];
    let layout = [("\n", "\r\n"), ("\n", " "), (DECLARATION, ""), (DECLARATION, &stylesheet), (DECLARATION, &doctype)];
    for format in [Rss, Rdf, Atom] {
        all_get_deltas(around.iter().chain(&layout).map(|&edit| shape(format, &[edit]))).await;
    }
    all_get_deltas([around[0], around[1], around[4], layout[0], layout[1]].map(|edit| shape(Json, &[edit]))).await;
}

#[tokio::test]
async fn flaws_in_items_are_kept() {
    for format in [Rss, Rdf, Atom] {
        all_get_deltas(["fish & chips", "a&nbsp;b", "a\u{b}b"].map(|word| shape(format, &[("café", word)]))).await;
    }
}

#[tokio::test]
async fn a_delta_is_in_the_feeds_own_encoding() {
    // The second byte of ゾ is `]`, and that of ソ is `\`.
    let japanese = || encoded(Rss, SHIFT_JIS, "Shift_JIS", "<![CDATA[ゾ]></description></item>]]>");
    let quoting = "<![CDATA[<?xml version='1.0' encoding='ISO-2022-JP'?>]]>";
    all_get_deltas([
        encoded(Rss, WINDOWS_1252, "ISO-8859-1", "café"),
        encoded(Rdf, WINDOWS_1251, "windows-1251", "кафе"),
        japanese(),
        japanese().and("<?xml ", "<?xml\n"),
        Shape {
            media: "application/json; charset=shift_jis",
            ..encoded(Json, SHIFT_JIS, "", "ソ").and("ソ,", "ソ\",\"x\":\"")
        },
        encoded(Rss, UTF_16LE, "UTF-16", "㰼🐦").and("^", "\u{feff}"),
        encoded(Rdf, UTF_16BE, "UTF-16", "㰼🐦").and("^", "\u{feff}"),
        encoded(Atom, UTF_16BE, "UTF-16BE", "кафе"),
        encoded(Json, UTF_16LE, "", "кафе").and("^", "\u{feff}"),
        shape(Rss, &[(DECLARATION, ""), ("café", quoting)]),
    ])
    .await;
}

#[tokio::test]
async fn a_wrong_charset_label_changes_nothing() {
    all_get_deltas([
        encoded(Rss, WINDOWS_1252, "UTF-8", "café"),
        encoded(Rss, UTF_8, "ISO-8859-1", "café"),
        encoded(Rss, UTF_8, "UTF-16", "café"),
        encoded(Atom, UTF_8, "no-such-thing", "café"),
        encoded(Atom, UTF_16LE, "UTF-8", "café").and("^", "\u{feff}"),
        Shape { media: "text/xml; charset=utf-8", ..encoded(Rss, WINDOWS_1251, "windows-1251", "кафе") },
        Shape { media: "text/xml; charset=us-ascii", ..shape(Rss, &[]) },
    ])
    .await;
}

#[tokio::test]
async fn namespaces_count_and_only_the_outer_item_is_one() {
    all_get_deltas([
        shape(Atom, &[("<", "<a:"), ("<a:/", "</a:"), ("<a:?", "<?"), ("xmlns=", "xmlns:a=")]),
        shape(Rss, &[("<rss ", "<rss xmlns='http://backend.userland.com/rss2' ")]),
        shape(Atom, &[("<feed ", "<feed xml:base='http://blog.example/posts/' ")]),
        shape(Atom, &[("<entry>", "<entry xml:base='../'>")]),
        shape(Atom, &[("<entry>", "<entry><entry><id>inner</id><title>Inner</title></entry>")]),
        shape(Rss, &[("<item>", "<item><x:guid xmlns:x='urn:x'>same</x:guid>")]),
    ])
    .await;
}

#[tokio::test]
async fn ids_may_be_missing_empty_or_in_cdata() {
    all_get_deltas([
        shape(Rss, &[("guid>", "link>")]),
        shape(Rss, &[("guid>", "comments>")]),
        shape(Rss, &[("guid>", "link>"), ("<item>", "<item><guid> </guid>")]),
        shape(Rss, &[("<guid>", "<guid>\n<![CDATA["), ("</guid>", "]]></guid>")]),
        shape(Json, &[("\"id\"", "\"_id\"")]),
    ])
    .await;
}

#[tokio::test]
async fn a_repeated_id_brings_its_twin_along() {
    shape(Rss, &[("posts/4<", "posts/2<")]).expect(&[&[3, 2, 1], &[4, 3, 2, 1]], &[&[4, 2]]).await;
}

#[tokio::test]
async fn when_all_ids_change_at_once_no_post_comes_twice() {
    let rig = Rig::serving(shape(Rss, &[]).page(&[2, 1])).await;
    let mut reader = rig.subscriber().await;
    rig.show(shape(Rss, &[]).page(&[3, 2, 1])).await;
    let moved = shape(Rss, &[("http://blog.example/posts", "https://new.example")]);
    rig.update(moved.page(&[3, 2, 1]));
    assert_eq!(reader.poll(&rig).await.body, moved.bytes(&[3, 2, 1]));
    rig.update(moved.page(&[4, 3, 2]));
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
}

#[tokio::test]
async fn items_may_stand_in_any_order_or_be_absent() {
    for shape in Format::ALL.map(|format| shape(format, &[])) {
        shape.expect(&[&[1, 2, 3], &[3, 4, 5], &[5, 6, 7]], &[&[4, 5, 6, 7], &[6, 7]]).await;
        shape.expect(&[&[2, 3, 1], &[3, 5, 1, 4, 2]], &[&[5, 4]]).await;
        shape.expect(&[&[], &[2, 1], &[3, 2]], &[&[3, 2, 1], &[3]]).await;
    }
}

#[tokio::test]
async fn a_podcast_of_many_megabytes_gets_a_delta_of_one_episode() {
    let mut blog = Blog::rss().with_posts(3000);
    blog.window = usize::MAX;
    let podcast = |blog: &Blog| blog.render().replace("café", &"show notes ".repeat(200));
    let rig = Rig::serving(podcast(&blog)).await;
    let first = rig.get(FEED).await;
    assert!(first.body.len() > 6 << 20 && first.body == podcast(&blog));
    rig.update(podcast(blog.publish(1)));
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [3001]);
}

#[tokio::test]
async fn tokens_in_enclosures_are_changes_unless_ignored() {
    let signed = |token| shape(Rss, &[("</item>", &format!("<enclosure url='/a.mp3?token={token}'/></item>"))]);
    for (config, unchanged, posts) in [("", 200, &[3, 2, 1][..]), ("ignore = ['enclosure']", 304, &[3])] {
        let rig = Rig::with(config).serving(signed(1).page(&[2, 1])).await;
        let mut reader = rig.subscriber().await;
        rig.update(signed(2).page(&[2, 1]));
        assert_eq!(reader.poll(&rig).await.status, unchanged);
        rig.update(signed(3).page(&[3, 2, 1]));
        assert_eq!(reader.poll(&rig).await.items(), items(&signed(3).bytes(posts)).unwrap());
    }
}

#[tokio::test]
async fn what_cannot_be_cut_safely_is_served_whole_for_a_reason() {
    let in_post = |word: &str| shape(Rss, &[("café", word)]);
    let attributes: String = (0..300).map(|n| format!(" a{n}=''")).collect();
    let long = "x".repeat(2000);
    for (shape, reason) in [
        (in_post("<br>"), Opaque::Markup(0)),
        (in_post("<![CDATA["), Opaque::Markup(0)),
        (shape(Json, &[("\n]", ",]")]), Opaque::Markup(0)),
        (encoded(Rss, ISO_2022_JP, "ISO-2022-JP", "七"), Opaque::Encoding),
        (encoded(Rss, WINDOWS_1252, "Shift_JIS", "café"), Opaque::Encoding),
        (shape(Rss, &[("</rss>", "<item/></rss>")]), Opaque::Scattered),
        (shape(Rss, &[("</rss>", "<channel/></rss>")]), Opaque::Scattered),
        (shape(Atom, &[("$", "<a:entry/>")]), Opaque::Scattered),
        (in_post(&("<a>".repeat(50_000) + &"</a>".repeat(50_000))), Opaque::TooComplex),
        (in_post(&format!("<a{attributes}/>")), Opaque::TooComplex),
        (shape(Json, &[("\"language\"", &("\"title\": 0, ".repeat(300_000) + "\"language\""))]), Opaque::TooComplex),
        (shape(Rss, &[("<rss ", &format!("<rss xmlns='{long}' "))]), Opaque::TooComplex),
        (shape(Atom, &[("<feed ", &format!("<feed xml:base='{long}' "))]), Opaque::TooComplex),
    ] {
        let found = shape.split(&[2, 1]).parsed.err();
        assert_eq!(found.map(|why| if let Opaque::Markup(_) = why { Opaque::Markup(0) } else { why }), Some(reason));
        let rig = Rig::serving(shape.page(&[2, 1])).await;
        let mut reader = rig.subscriber().await;
        rig.update(shape.page(&[3, 2, 1]));
        let answer = reader.poll(&rig).await;
        assert!(answer.status == 200 && answer.body == shape.bytes(&[3, 2, 1]), "{reason}");
        assert_eq!(reader.poll(&rig).await.status, 304, "{reason}");
    }
}

#[test]
fn instructions_around_the_root_are_no_flaw() {
    let shape = shape(Rss, &[("<rss ", "<?xml-stylesheet title='a > b'?><rss "), ("$", "<?cached today?>")]);
    assert_eq!(shape.split(&[1]).parsed.unwrap().flaws, Flaws::default());
}

#[tokio::test]
async fn an_entity_bomb_is_never_expanded() {
    let entities: String =
        (1..20).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10))).collect();
    let doctype = format!("<!DOCTYPE rss [<!ENTITY e0 'ha'>{entities}]><rss ");
    let bomb = shape(Rss, &[("<rss ", &doctype), ("<guid>", "<guid>&e19;"), ("\n", "")]);
    let rig = Rig::serving(bomb.page(&[2, 1])).await;
    let first = rig.get(FEED).await;
    rig.update(bomb.page(&[3, 2, 1]));
    let delta = rig.get(FEED).a_im().having(first.tag()).await;
    assert_eq!((delta.status, delta.body), (226, bomb.bytes(&[3]).into()));
}

#[tokio::test]
async fn a_compression_bomb_is_unpacked_no_further_than_the_limit() {
    let bomb = shape(Rss, &[("café", &" ".repeat(16 << 20))]).bytes(&[1]);
    for coding in Coding::ALL {
        let wire = encode(coding.name(), &bomb);
        // Decoding to the end would find it broken instead.
        let cut_short = Received::Coded(coding).decode(&wire[..wire.len() - 4], 1 << 20);
        assert!(matches!(cut_short, Err(DecodeError::TooLarge)), "{coding:?}");

        let page = Page::new("text/xml", wire.clone()).header("content-encoding", coding.name());
        let rig = Rig::with("max_feed_size = '1MiB'").serving(page).await;
        let answer = rig.get(FEED).header("accept-encoding", coding.name()).await;
        assert!(answer.wire == wire && answer.header("etag").is_none(), "{coding:?}");
    }
}

#[test]
fn brotli_may_not_ask_for_a_huge_window() {
    let params = brotli::enc::BrotliEncoderParams { large_window: true, lgwin: 25, quality: 3, ..Default::default() };
    let mut wire = Vec::new();
    brotli::CompressorWriter::with_params(&mut wire, 4096, &params).write_all(b"<rss/>").unwrap();
    assert!(matches!(Received::Coded(Coding::Brotli).decode(&wire, 100), Err(DecodeError::Broken(_))));
}

/// Each would take minutes if a part of it were read again for each of its repeats.
#[test]
fn hostile_repeats_are_read_once() {
    let many = |part: &str| part.repeat(300_000);
    for (case, (format, from, to)) in [
        (Rss, "^", "<".repeat(16_000) + &many("1234567890")),
        (Rss, "^", "<b ".repeat(5000) + &many("1234567890")),
        (Rss, "$", many("<?")),
        (Rss, "$", many("<a:")),
        (Rss, "$", many("<!-- -->x")),
        (Rss, "<item>", format!("<item><title>{}x</title>{}", many(" "), many("<title/>"))),
        (Rss, "<item>", format!("<item a='{}'>", many("&"))),
        (Rss, "café", many("&]")),
        (Json, "\"en\"", many("[") + &many("]")),
        (Json, "\"language\"", format!("\"title\": {}, ", "1".repeat(300)).repeat(9000) + "\"language\""),
    ]
    .into_iter()
    .enumerate()
    {
        let (bytes, started) = (shape(format, &[(from, &to)]).bytes(&[1]), Instant::now());
        let found = Document::split(bytes.into(), MediaType::default(), &[]).map(|document| document.items().len());
        assert!(started.elapsed() < Duration::from_secs(10), "case {case}");
        assert_eq!(found.ok(), (from != "^").then_some(1), "case {case}");
    }
}
