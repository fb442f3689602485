//! `catch_up = "all"`: readers that ask for no delta get what came and went, and without it the statistics count that.

use crate::rig::{Answer, Blog, DAY, FEED, Format, Page, Reader, Rig, SECOND, http_date};

const ALL: &str = "catch_up = \"all\"";

/// Publishes six posts, two at a time, so that one of them scrolls off a feed of five.
async fn burst(rig: &Rig, blog: &mut Blog) {
    for _ in 0..3 {
        rig.show(blog.publish(2)).await;
    }
}

/// Gives the first 200 of a feed of five posts, which then has a burst.
async fn after_burst(rig: &Rig, blog: &mut Blog) -> Answer {
    let first = rig.show(&*blog).await;
    burst(rig, blog).await;
    first
}

#[tokio::test]
async fn what_came_and_went_follows_the_current_items_whatever_their_order() {
    for (format, oldest_first) in Format::ALL.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::new(format).with_posts(5));
        blog.oldest_first = oldest_first;
        let first = after_burst(&rig, &mut blog).await;
        rig.show(blog.publish(1)).await;
        let expected = [blog.shown(), vec![7, 6]].concat();
        assert_eq!(rig.get(FEED).having(first.tag()).await.full(), expected, "{format:?}");
        assert_eq!(rig.get(FEED).since(first.date()).await.full(), expected, "{format:?}");
    }
}

#[tokio::test]
async fn a_superset_is_private_and_weak_and_its_tag_gets_304s() {
    let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
    let first = after_burst(&rig, &mut blog).await;
    let shared = blog.page().header("cache-control", "public, max-age=60, s-maxage=600");
    rig.show(shared.header("cdn-cache-control", "max-age=600")).await;
    let superset = rig.get(FEED).having(first.tag()).header("sec-fetch-mode", "cors").await;
    assert_eq!(superset.header("cache-control"), Some("private, max-age=60"));
    assert_eq!((superset.header("cdn-cache-control"), superset.header("use-as-dictionary")), (None, None));
    assert!(superset.tag().starts_with("W/"), "{superset:?}");
    let again = rig.get(FEED).having(superset.tag()).await;
    assert_eq!((again.status, again.tag()), (304, superset.tag()));
}

#[tokio::test]
async fn a_superset_is_no_range_and_no_base_for_a_byte_delta() {
    let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
    let first = after_burst(&rig, &mut blog).await;
    let superset = rig.get(FEED).having(first.tag()).header("range", "bytes=0-99").header("a-im", "vcdiff").await;
    assert_eq!(superset.full(), [11, 10, 9, 8, 7, 6]);
    for validator in [superset.tag(), superset.date()] {
        assert_eq!(rig.get(FEED).header("range", "bytes=100-").header("if-range", validator).await.status, 200);
    }
    let plain = rig.get(FEED).await;
    rig.update(blog.edit(11));
    assert_eq!(rig.get(FEED).having(plain.tag()).header("a-im", "vcdiff").await.status, 226);
    assert_eq!(rig.get(FEED).having(superset.tag()).header("a-im", "vcdiff").await.text(), blog.render());
}

#[tokio::test]
async fn a_reader_that_lacks_nothing_or_names_no_version_of_ours_gets_the_origins_document() {
    let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
    let start = rig.now();
    after_burst(&rig, &mut blog).await;
    let recent = rig.get(FEED).await;
    rig.update(blog.publish(1));
    let requests = [
        rig.get(FEED),
        rig.get(FEED).having(recent.tag()),
        rig.get(FEED).having("\"0123456789A\""),
        rig.get(FEED).since("Sat, 01 Jan 2000 00:00:00 GMT"),
        rig.get(FEED).since(&http_date(start + 61 * SECOND)),
    ];
    for request in requests {
        let answer = request.await;
        assert_eq!((answer.text(), answer.header("cache-control")), (blog.render().as_str(), None));
        assert!(answer.tag().starts_with('"'));
    }
}

#[tokio::test]
async fn the_oldest_version_that_a_request_names_is_the_base() {
    let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
    let first = after_burst(&rig, &mut blog).await;
    let of_cache = rig.get(FEED).await;
    rig.update(blog.edit(11));
    let both = format!("{}, {}", of_cache.tag(), first.tag());
    assert_eq!(rig.get(FEED).having(&both).await.full(), [11, 10, 9, 8, 7, 6]);
}

#[tokio::test]
async fn withdrawn_and_expired_posts_are_left_out() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with(ALL).upstream("tombstones = true\nretention = \"2d\"").start().await;
    let first = after_burst(&rig, &mut blog).await;
    rig.show(blog.delete(10).publish(2)).await;
    let answer = rig.get(FEED).having(first.tag()).await;
    assert_eq!(answer.full(), [13, 12, 11, 9, 8, 7, 6]);
    assert!(!answer.text().contains("deleted-entry"));
    rig.advance(3 * DAY);
    assert_eq!(rig.get(FEED).having(first.tag()).await.text(), blog.render());
}

#[tokio::test]
async fn nothing_is_added_where_the_origin_forbids_it() {
    let complete = |blog: &Blog| {
        let marker = "<fh:complete xmlns:fh='http://purl.org/syndication/history/1.0'/><title>";
        Page::new("application/rss+xml", blog.render().replacen("<title>", marker, 1))
    };
    let pages: [&dyn Fn(&Blog) -> Page; 2] = [&complete, &|blog| blog.page().header("cache-control", "no-transform")];
    for page in pages {
        let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
        let first = rig.show(page(&blog)).await;
        for _ in 0..3 {
            rig.show(page(blog.publish(2))).await;
        }
        assert_eq!(rig.get(FEED).having(first.tag()).await.full(), blog.shown());
    }
}

#[tokio::test]
async fn missed_items_are_counted_and_the_advice_ends_that() {
    let mut blog = Blog::rss().with_posts(5);
    let mut rig = Rig::setup().admin("").serving(&blog).await;
    let mut readers = Vec::new();
    for reader in [Reader::by_tag().without_a_im(), Reader::by_date().without_a_im(), Reader::by_tag()] {
        readers.push(reader.subscribed(&rig).await);
    }
    let mut sleep_through_bursts = async |rig: &Rig| {
        burst(rig, &mut blog).await;
        burst(rig, &mut blog).await;
        for reader in &mut readers {
            reader.poll(rig).await;
            reader.poll(rig).await;
        }
        readers.iter().map(|reader| reader.posts().len()).collect::<Vec<_>>()
    };
    assert_eq!(sleep_through_bursts(&rig).await, [10, 10, 17]);
    assert_eq!(rig.api("/api/summary").await["total"]["missed_items"], 14);
    assert!(rig.admin("/metrics").await.text().contains("\ndeltafeed_missed_items_total 14\n"));

    let missed = |advice: serde_json::Value| {
        advice["advice"].as_array().unwrap().iter().find(|each| each["kind"] == "missed_items").cloned()
    };
    let advice = missed(rig.api("/api/advice").await).unwrap();
    assert!(advice["finding"].as_str().unwrap().contains("missed 14 items"), "{advice}");
    assert!(advice["remedy"].as_str().unwrap().contains("kB more in 30 days"), "{advice}");
    rig.setup = rig.setup.clone().upstream(advice["config"].as_str().unwrap());
    rig.restart().await;
    assert_eq!(sleep_through_bursts(&rig).await, [22, 22, 29]);
    assert_eq!(rig.api("/api/feeds").await["feeds"][0]["missed_items"], 14);
    assert_eq!(missed(rig.api("/api/advice").await), None);
}

#[tokio::test]
async fn a_post_that_filled_a_gap_for_a_while_goes_only_to_readers_that_never_had_it() {
    let (rig, mut blog) = (Rig::with(ALL).start().await, Blog::rss().with_posts(5));
    let first = after_burst(&rig, &mut blog).await;
    let recent = rig.get(FEED).await;
    for deleted in [11, 12] {
        assert!(rig.show(blog.delete(deleted)).await.full().contains(&6));
        rig.show(blog.publish(1)).await;
    }
    assert_eq!(rig.get(FEED).having(recent.tag()).await.text(), blog.render());
    assert_eq!(rig.get(FEED).having(first.tag()).await.full(), [13, 10, 9, 8, 7, 6]);
}
