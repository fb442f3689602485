//! Feeds as they are found: odd, flawed, or impossible to cut. Their bytes are never rewritten.

use crate::rig::{Blog, FEED, Format, Page, Reader, Rig, well_formed};

fn rss(root_attributes: &str, items: &[&str]) -> String {
    format!("<rss version=\"2.0\"{root_attributes}><channel><title>Odd</title>\n{}\n</channel></rss>", items.join("\n"))
}

fn item(id: u32, inside: &str) -> String {
    format!("<item><guid>{id}</guid>{inside}</item>")
}

#[tokio::test]
async fn a_delta_is_the_origins_document_with_items_left_out() {
    for format in Format::ALL {
        let mut blog = Blog::new(format).with_posts(5);
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        blog.title = "Notes from the marsh".to_owned();
        rig.update(blog.publish(1).edit(3));
        let answer = reader.poll(&rig).await;
        let words = |text: &str| text.split_whitespace().collect::<String>();
        assert_eq!(words(answer.text()), words(&blog.render_posts(&[6, 3])));
        assert_eq!(answer.header("content-type"), Some(format.media_type()));
    }
}

#[tokio::test]
async fn rdf_seq_lists_exactly_the_items_of_the_delta() {
    let mut blog = Blog::new(Format::Rdf).with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(4)).await;
    rig.update(blog.publish(3));
    let answer = reader.poll(&rig).await;
    assert_eq!(answer.delta(), [12, 11, 10, 9, 8, 7, 6]);

    let document = roxmltree::Document::parse(answer.text()).unwrap();
    let entries = document.descendants().filter(|node| node.has_tag_name("li"));
    let listed: Vec<_> = entries.map(|entry| entry.attributes().next().unwrap().value()).collect();
    assert_eq!(listed, answer.items().iter().map(|item| &item.id).collect::<Vec<_>>());
}

#[tokio::test]
async fn items_that_share_an_id_are_sent_together() {
    let [first, second, edited, other] = [item(2, "A"), item(2, "B"), item(2, "B, edited"), item(1, "")];
    let rig = Rig::serving(rss("", &[&first, &other, &second])).await;
    let mut reader = rig.subscriber().await;
    rig.update(rss("", &[&first, &other, &edited]));
    let sent: Vec<_> = reader.poll(&rig).await.items().into_iter().map(|item| item.source).collect();
    assert_eq!(sent, [first, edited]);
}

#[tokio::test]
async fn an_item_without_a_guid_is_known_by_its_link_or_its_bytes() {
    let linked = |title| format!("<item><link>http://blog.example/1</link><title>{title}</title></item>");
    let bare = "<item><title>Bare</title></item>";
    let rig = Rig::serving(rss("", &[bare, &linked("Draft")])).await;
    let mut reader = rig.subscriber().await;
    rig.show(rss("", &[bare, &linked("Second draft")])).await;
    rig.update(rss("", &["<item><title>New</title></item>", bare, &linked("Final")]));
    let sent: Vec<_> = reader.poll(&rig).await.items().into_iter().map(|item| item.title).collect();
    assert_eq!(sent, ["New", "Final"]);
}

#[tokio::test]
async fn an_item_tag_in_cdata_or_a_comment_is_not_an_item() {
    let quoting = item(2, "<description><![CDATA[</item><item><guid>9</guid>]]></description><!-- </item> -->");
    let rig = Rig::serving(rss("", &[&item(1, "")])).await;
    let mut reader = rig.subscriber().await;
    rig.update(rss("", &[&quoting, &item(1, "")]));
    let answer = reader.poll(&rig).await;
    assert_eq!(answer.delta(), [2]);
    assert_eq!(answer.items()[0].source, quoting);
}

#[tokio::test]
async fn a_flawed_feed_gets_deltas_and_keeps_its_flaws() {
    let flaws = [("", "Q & A"), ("", "a&nbsp;b"), ("", "\u{b}"), ("\u{feff}", ""), ("Warning: line 3\n\n", "")];
    for (before, inside) in flaws {
        let (old, new) = (item(1, inside), item(2, inside));
        let rig = Rig::serving(format!("{before}{}", rss("", &[&old]))).await;
        let mut reader = rig.subscriber().await;
        let document = format!("{before}{}", rss("", &[&new, &old]));
        assert_eq!(rig.show(&*document).await.text(), document);

        let answer = reader.poll(&rig).await;
        assert_eq!(answer.status, 226, "{document}");
        let delta = answer.text();
        assert!(delta.starts_with(before) && delta.contains(&new) && !delta.contains(&old), "{delta}");
    }
}

#[tokio::test]
async fn a_strict_reader_gets_all_it_refused_once_the_feed_is_well_formed_again() {
    let mut blog = Blog::rss().with_posts(5);
    let flawed = |blog: &mut Blog| Page::new(blog.format.media_type(), blog.render().replace("Seen on", "Seen & on"));
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    for _ in 0..2 {
        rig.update(flawed(blog.publish(4)));
        assert!(!well_formed(&reader.poll(&rig).await.body));
    }
    rig.update(&blog);
    reader.poll(&rig).await;
    assert_eq!(reader.posts(), (1..=13).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_flawed_item_that_scrolled_off_does_not_spoil_a_delta() {
    let [one, two, three, four] = [item(1, ""), item(2, "Q & A"), item(3, ""), item(4, "")];
    let rig = Rig::serving(rss("", &[&one])).await;
    let mut reader = rig.subscriber().await;
    rig.show(rss("", &[&three, &two])).await;
    rig.update(rss("", &[&four, &three]));
    let sent = reader.poll(&rig).await.posts();
    assert!(sent.starts_with(&[4, 3]) && !sent.contains(&2), "{sent:?}");
}

#[tokio::test]
async fn a_scrolled_off_item_is_given_the_namespace_that_the_frame_has_dropped() {
    let [one, two, three, four] = [item(1, ""), item(2, "<geo:lat>52</geo:lat>"), item(3, ""), item(4, "")];
    let rig = Rig::serving(rss("", &[&one])).await;
    let mut reader = rig.subscriber().await;
    rig.show(rss(" xmlns:geo=\"urn:example:geo\"", &[&three, &two])).await;
    rig.update(rss("", &[&four, &three]));
    let answer = reader.poll(&rig).await;
    assert_eq!(answer.delta(), [4, 3, 2]);
    let document = roxmltree::Document::parse(answer.text()).unwrap();
    assert!(document.descendants().any(|node| node.has_tag_name(("urn:example:geo", "lat"))));
}

#[tokio::test]
async fn a_new_xml_base_changes_every_item() {
    let items = [&*item(2, "<link>two</link>"), &*item(1, "<link>one</link>")];
    let rig = Rig::serving(rss(" xml:base=\"http://blog.example/a/\"", &items)).await;
    let mut reader = rig.subscriber().await;
    rig.update(rss(" xml:base=\"http://blog.example/b/\"", &items));
    assert_eq!(reader.poll(&rig).await.full(), [2, 1]);
}

fn encoded(label: &str, items: &[&str]) -> Page {
    let text = format!("<?xml version=\"1.0\" encoding=\"{label}\"?>{}", rss("", items));
    let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
    Page::new("application/xml", encoding.encode(&text).0.into_owned())
}

#[tokio::test]
async fn a_feed_in_latin_1_gets_deltas_in_latin_1() {
    let [one, two] = [item(1, "<title>Thé</title>"), item(2, "<title>Café</title>")];
    let rig = Rig::serving(encoded("ISO-8859-1", &[&one])).await;
    let mut reader = rig.subscriber().await;
    rig.update(encoded("ISO-8859-1", &[&two, &one]));
    let answer = reader.poll(&rig).await;
    assert_eq!(answer.delta(), [2]);
    assert_eq!(answer.items()[0].title, "Café");
}

#[tokio::test]
async fn a_new_encoding_changes_every_item_and_is_never_mixed_with_the_old() {
    let [one, two, three, four] = [item(1, ""), item(2, "<title>Café</title>"), item(3, ""), item(4, "")];
    let rig = Rig::serving(encoded("ISO-8859-1", &[&one])).await;
    let mut asleep = rig.subscriber().await;
    rig.update(encoded("ISO-8859-1", &[&four, &three, &two]));
    let mut awake = rig.subscriber().await;
    rig.update(encoded("UTF-8", &[&four, &three]));
    for reader in [&mut asleep, &mut awake] {
        assert!(reader.poll(&rig).await.posts().starts_with(&[4, 3]));
    }
}

/// The unclosed `<item>` leaves no safe place to cut.
fn opaque(blog: &Blog) -> String {
    blog.render().replacen("</item>", "", 1)
}

#[tokio::test]
async fn an_opaque_feed_gets_304s_and_compression_but_no_deltas() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(opaque(&blog)).await;
    let mut reader = Reader::by_tag().header("accept-encoding", "gzip").subscribed(&rig).await;
    assert_eq!(reader.poll(&rig).await.status, 304);

    rig.update(opaque(blog.publish(1)));
    let answer = reader.poll(&rig).await;
    assert_eq!((answer.status, answer.text()), (200, &*opaque(&blog)));
    assert_eq!(answer.header("content-encoding"), Some("gzip"));
}

#[tokio::test]
async fn after_an_opaque_version_every_item_counts_as_changed() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(blog.render()).await;
    rig.get(FEED).await;
    rig.update(opaque(blog.publish(1)));
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(1).render());
    reader.poll(&rig).await;
    assert_eq!(reader.posts(), [1, 2, 3, 4, 5]);
}
