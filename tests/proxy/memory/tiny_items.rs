//! The index of very many tiny parts would be many times the size of their document, so such a feed is not split.

use deltafeed::internals::core::feed::{Document, Opaque};
use deltafeed::internals::core::http::media::MediaType;

use crate::rig::{Blog, FEED, Rig};

#[test]
fn every_kind_of_tiny_part_counts_towards_the_limit() {
    let json = r#"{"version": "https://jsonfeed.org/version/1.1", "#;
    let shapes = [
        ("<rss><channel>", "<item/>", "</channel></rss>".to_owned(), 1),
        ("<rss><channel>", "<a/> ", "</channel></rss>".to_owned(), 8),
        ("<rss><channel>", "<!---->", "</channel></rss>".to_owned(), 8),
        ("<rss><channel></channel></rss>", "<!---->", String::new(), 8),
        ("<rss><channel><item>", "<description>a</description>", "</item></channel></rss>".to_owned(), 8),
        ("<feed>", "<link/>", "</feed>".to_owned(), 1),
        ("<opml><body>", "<outline/>", "</body></opml>".to_owned(), 1),
        ("<opml><body><outline", " a=''", "/></body></opml>".to_owned(), 8),
        (&format!("{json}\"items\": ["), "0,", "0]}".to_owned(), 1),
        (&format!("{json}\"other\": ["), "0, ", "0]}".to_owned(), 8),
    ];
    for (start, part, end, parts_per_item) in shapes {
        let is_refused = |items: usize| {
            let text = format!("{start}{}{end}", part.repeat(items * parts_per_item));
            let document = Document::split_up_to(text.into(), MediaType::parse("text/xml"), &[], 100).unwrap();
            matches!(document.parsed, Err(Opaque::TooComplex))
        };
        assert_eq!([is_refused(90), is_refused(110)], [false, true], "{start}{part}");
    }
}

#[tokio::test]
async fn the_limit_grows_with_memory_and_a_feed_that_passes_it_for_a_while_loses_no_post() {
    for (memory, status) in [("16MiB", 200), ("32MiB", 226)] {
        let mut blog = Blog::rss().with_posts(5);
        let rig = Rig::setup().top(&format!("memory = '{memory}'")).serving(&blog).await;
        let (mut reader, tag) = (rig.subscriber().await, rig.get(FEED).await.tag().to_owned());
        rig.show(blog.publish(3)).await;

        let tiny: String = (0..11_000).map(|n| format!("<item><guid>tiny-{n}</guid></item>")).collect();
        let crowded = blog.render().replace("</channel>", &format!("{tiny}</channel>"));
        assert!(rig.show(crowded.as_str()).await.text() == crowded);
        assert_eq!(rig.get(FEED).a_im().having(&tag).await.status, status, "{memory}");

        if status == 200 {
            rig.show(blog.publish(5)).await;
            reader.poll(&rig).await;
            assert_eq!(reader.posts(), Vec::from_iter(1..=13));
        }
    }
}
