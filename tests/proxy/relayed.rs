//! Deltas through another server, which may be a cache that sends its own tag beside the reader's `A-IM`.

use crate::rig::{Blog, FEED, Reader, RequestBuilder, Rig};

const VIA: (&str, &str) = ("via", "1.1 front");

fn relayed(rig: &Rig) -> RequestBuilder {
    rig.get(FEED).a_im().header(VIA.0, VIA.1)
}

/// A reader behind another server, which has paid for its marked tag with post 4 of `blog`.
async fn marked_reader(rig: &Rig, blog: &mut Blog) -> (Reader, String) {
    let mut reader = Reader::by_tag().header(VIA.0, VIA.1).subscribed(rig).await;
    rig.update(blog.publish(1));
    let answer = reader.poll(rig).await;
    assert_eq!(answer.delta(), [4, 3, 2, 1]);
    (reader, answer.tag().to_owned())
}

#[tokio::test]
async fn whatever_the_sign_a_reader_pays_for_one_whole_feed_and_then_gets_deltas() {
    type Sign = fn(RequestBuilder) -> RequestBuilder;
    let signs: [(&str, Sign); 8] = [
        ("", |ask| ask.http_1_0()),
        ("", |ask| ask.header("via", "1.1 squid")),
        ("", |ask| ask.header("cdn-loop", "cloudflare")),
        ("", |ask| ask.header("x-varnish", "1")),
        ("", |ask| ask.header("x-forwarded-for", "192.0.2.1")),
        ("", |ask| ask.header("forwarded", "for=192.0.2.1")),
        ("", |ask| ask.header("x-real-ip", "192.0.2.1").header("accept-encoding", "gzip")),
        ("trusted_proxies = [\"127.0.0.1\"]", |ask| ask),
    ];
    for (top, sign) in signs {
        let mut blog = Blog::rss().with_posts(3);
        let rig = Rig::setup().top(top).serving(&blog).await;
        let poll = |tag: &str| sign(rig.get(FEED).a_im().having(tag));
        let first = poll("\"unknown\"").await;
        assert_eq!((first.status, poll(first.tag()).await.tag()), (200, first.tag()));

        rig.update(blog.publish(1));
        let second = poll(first.tag()).await;
        assert_eq!((second.delta(), second.text()), (vec![4, 3, 2, 1], &*blog.render()));
        assert_eq!(second.list("cache-control"), ["no-store", "im"]);
        let unchanged = poll(second.tag()).await;
        assert_eq!((unchanged.status, unchanged.tag()), (304, second.tag()));

        rig.update(blog.publish(1));
        let third = poll(second.tag()).await;
        assert_eq!(third.delta(), [5]);
        rig.update(blog.publish(1));
        assert_eq!(poll(third.tag()).await.delta(), [6]);
    }
}

#[tokio::test]
async fn an_ordinary_tag_gets_the_whole_feed_and_what_scrolled_off_and_is_never_paged() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("page_items = 2").serving(&blog).await;
    let first = rig.get(FEED).await;
    for _ in 0..4 {
        rig.show(blog.publish(2)).await;
    }
    let caught_up = relayed(&rig).having(first.tag()).await;
    assert_eq!(caught_up.delta(), [13, 12, 11, 10, 9, 8, 7, 6]);

    for _ in 0..2 {
        rig.show(blog.publish(2)).await;
    }
    let page = relayed(&rig).having(caught_up.tag()).await;
    assert_eq!(page.delta(), [15, 14]);
    assert_eq!(relayed(&rig).having(page.tag()).await.delta(), [17, 16]);
}

#[tokio::test]
async fn a_caches_newer_tag_costs_the_reader_no_item() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let (_, readers) = marked_reader(&rig, &mut blog).await;
    let caches = rig.show(blog.publish(1)).await.tag().to_owned();
    rig.update(blog.publish(1));
    assert_eq!(relayed(&rig).having(&caches).await.delta(), [6, 5, 4, 3, 2]);
    assert_eq!(relayed(&rig).having(&format!("{caches}, {readers}")).await.delta(), [6, 5]);
}

#[tokio::test]
async fn nothing_that_a_cache_stores_has_a_marked_tag() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let (_, marked) = marked_reader(&rig, &mut blog).await;
    let ordinary = relayed(&rig).await.tag().to_owned();
    assert_ne!(marked, ordinary);
    let both = relayed(&rig).having(&format!("{marked}, {ordinary}")).await;
    assert_eq!((both.status, both.tag()), (304, &*ordinary));

    let current = rig.show(blog.publish(1)).await;
    let without_a_im = rig.get(FEED).header(VIA.0, VIA.1).having(&marked).await;
    assert_eq!((without_a_im.status, without_a_im.tag()), (200, current.tag()));
}

#[tokio::test]
async fn a_mark_outlasts_a_wholly_new_feed_a_restart_and_mangling() {
    let mut blog = Blog::rss().with_posts(3);
    let mut rig = Rig::serving(&blog).await;
    let (mut reader, _) = marked_reader(&rig, &mut blog).await;
    rig.update(blog.publish(5));
    let all_new = reader.poll(&rig).await;
    assert_eq!(all_new.delta(), [9, 8, 7, 6, 5]);

    rig.restart().await;
    rig.update(blog.publish(1));
    let bare = all_new.tag().trim_matches('"');
    for mangled in [format!("W/\"{bare}\""), format!("\"{bare}-gzip\""), bare.to_owned()] {
        assert_eq!(relayed(&rig).having(&mangled).await.delta(), [10], "{mangled}");
    }
}

#[tokio::test]
async fn vcdiff_needs_a_marked_tag_too() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let (_, marked) = marked_reader(&rig, &mut blog).await;
    let ordinary = rig.get(FEED).await.tag().to_owned();
    let vcdiff = |tag: &str| rig.get(FEED).header(VIA.0, VIA.1).header("a-im", "vcdiff").having(tag);
    rig.update(blog.publish(1));
    assert_eq!(vcdiff(&ordinary).await.status, 200);
    let first = vcdiff(&marked).await;
    rig.update(blog.publish(1));
    assert_eq!([first.header("im"), vcdiff(first.tag()).await.header("im")], [Some("vcdiff"); 2]);
}

#[tokio::test]
async fn a_private_answers_tag_needs_no_mark() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut member = Reader::by_tag().header(VIA.0, VIA.1).header("cookie", "id=1").subscribed(&rig).await;
    rig.serve(blog.publish(1));
    assert_eq!(member.poll(&rig).await.delta(), [4]);
}

#[tokio::test]
async fn a_date_alone_is_a_base_only_through_a_trusted_proxy() {
    for (top, status) in [("", 200), ("trusted_proxies = [\"127.0.0.1\"]", 226)] {
        let mut blog = Blog::rss().with_posts(3);
        let rig = Rig::setup().top(top).serving(&blog).await;
        let mut reader = Reader::by_date().header("x-forwarded-for", "192.0.2.1").subscribed(&rig).await;
        rig.update(blog.publish(1));
        assert_eq!(reader.poll(&rig).await.status, status, "{top}");
    }
}

#[tokio::test]
async fn the_advice_names_the_sign_and_ends_once_deltas_pass() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::setup().admin("").serving(&blog).await;
    let (mut reader, _) = marked_reader(&rig, &mut blog).await;
    assert!(rig.api("/api/advice").await.to_string().contains("another server, known by a `Via` header"));
    rig.update(blog.publish(1));
    assert_eq!(reader.poll(&rig).await.delta(), [5]);
    assert!(!rig.api("/api/advice").await.to_string().contains("via_cache"));
}
