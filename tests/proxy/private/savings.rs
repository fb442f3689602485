//! A feed that isn't shared keeps every saving that the origin gave, and `public` shares one that only says it is private.

use crate::freshness::fetches;
use crate::rig::{Blog, DAY, FEED, HOUR, Page, Reader, Rig, START, Validators, encode, http_date};

/// The ways in which a feed comes to be private: its URL, a header of the request, and a header of the response.
const WAYS: [(&str, &str, (&str, &str)); 4] = [
    (FEED, "cookie", ("x-other", "1")),
    ("/feed?token=1", "x-other", ("x-other", "1")),
    (FEED, "x-other", ("set-cookie", "id=1")),
    (FEED, "x-other", ("cache-control", "private")),
];

/// An origin that has only dates, and answers 304 to the current one.
fn serve_dated(rig: &Rig, page: Page, hours_ago: u32) {
    let date = http_date(START - hours_ago * HOUR);
    rig.origin.choose(FEED, move |request| match request.headers().get("if-modified-since") {
        Some(since) if *since == date => Page::status(304),
        _ => page.clone().header("last-modified", &date),
    });
}

#[tokio::test]
async fn a_reader_that_keeps_only_the_date_gets_the_origins_304s() {
    for (target, name, said) in WAYS {
        let (rig, mut blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
        serve_dated(&rig, blog.page().header(said.0, said.1), 2);
        let mut reader = Reader::by_date().of(target).header(name, "1").subscribed(&rig).await;
        for _ in 0..3 {
            rig.advance(HOUR);
            assert_eq!(reader.poll(&rig).await.status, 304, "{target} {name} {said:?}");
        }
        serve_dated(&rig, blog.publish(1).page().header(said.0, said.1), 1);
        assert_eq!(reader.poll(&rig).await.full(), [4, 3, 2, 1]);
        assert_eq!(fetches(&rig), [false, true, true, true, true], "{target} {name} {said:?}");
    }
}

#[tokio::test]
async fn so_it_does_beside_a_shared_feed_and_after_that_is_suspended() {
    for (name, said) in [("cookie", ("x-other", "1")), ("x-other", ("set-cookie", "id=1"))] {
        let blog = Blog::rss().with_posts(3);
        let rig = Rig::serving(&blog).await;
        rig.get(FEED).await;
        serve_dated(&rig, blog.page().header(said.0, said.1), 2);
        rig.advance(HOUR);
        let mut reader = Reader::by_date().header(name, "1").subscribed(&rig).await;
        assert_eq!(reader.poll(&rig).await.status, 304, "{name}");
    }
}

#[tokio::test]
async fn our_tag_is_turned_into_the_origins_so_that_it_keeps_its_cheap_304s() {
    for (target, name, said) in WAYS {
        let mut blog = Blog::rss().with_posts(3);
        let page = |blog: &Blog| blog.page().header(said.0, said.1).validators(Validators::Honest);
        let rig = Rig::serving(page(&blog)).await;
        let poll = |tag: &str| rig.get(target).header(name, "1").a_im().having(tag);
        let first = rig.get(target).header(name, "1").await;
        let unchanged = poll(first.tag()).await;
        assert_eq!((unchanged.status, unchanged.tag()), (304, first.tag()));
        assert!(unchanged.list("cache-control").contains(&"private".to_owned()));
        let asked = rig.origin.take_requests().pop().unwrap();
        assert!(asked.header("if-none-match").unwrap().starts_with("\"origin-") && asked.header("a-im").is_none());

        rig.serve(page(blog.publish(1)));
        assert_eq!(poll(first.tag()).await.delta(), [4], "{target} {name} {said:?}");
        assert_eq!(fetches(&rig), [true]);
    }
}

#[tokio::test]
async fn one_members_validators_are_not_used_for_another_nor_for_over_a_day() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(blog.page().validators(Validators::Frozen)).await;
    let poll = |member: &str, tag: &str| rig.get(FEED).header("cookie", member).having(tag);
    let tag = poll("ann", "\"none\"").await;
    assert_eq!(tag.status, 304, "a tag that isn't ours is the origin's to judge");
    let tag = rig.get(FEED).header("cookie", "ann").await.tag().to_owned();
    rig.serve(blog.publish(1).page().validators(Validators::Frozen));
    assert_eq!((poll("ann", &tag).await.status, poll("bob", &tag).await.status), (304, 200));
    rig.advance(DAY);
    assert_eq!(poll("ann", &tag).await.full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn a_date_that_does_not_rise_is_neither_believed_nor_passed_on() {
    const DATE: &str = "Tue, 01 Jan 1980 00:00:00 GMT";
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(blog.page().header("last-modified", DATE)).await;
    assert_eq!(rig.get("/feed?token=1").await.date(), DATE);
    rig.serve(blog.publish(1).page().header("last-modified", DATE));
    let second = rig.get("/feed?token=1").since(DATE).await;
    assert_eq!((second.full(), second.header("last-modified")), (vec![4, 3, 2, 1], None));
}

#[tokio::test]
async fn a_feed_is_no_larger_than_the_origin_compressed_it() {
    let feed = Blog::rss().with_posts(5).render();
    let mut best = Vec::new();
    brotli::BrotliCompress(&mut feed.as_bytes(), &mut best, &brotli::enc::BrotliEncoderParams::default()).unwrap();
    let rig = Rig::serving(Page::new("text/xml", best.clone()).header("content-encoding", "br")).await;
    assert!(rig.get("/feed?token=1").header("accept-encoding", "br").await.wire.len() <= best.len());

    let rig = Rig::setup().start().await;
    let (plain, coded) = (Page::from(&*feed), Page::new("application/xml", encode("gzip", feed.as_bytes())));
    rig.origin.choose(FEED, move |request| {
        match request.headers().get("accept-encoding") {
            Some(offer) if offer == "gzip" => coded.clone().header("content-encoding", "gzip"),
            _ => plain.clone(),
        }
        .header("cache-control", "no-transform")
    });
    assert_eq!(rig.get(FEED).await.header("content-encoding"), None);
    for target in [FEED, "/feed?token=1"] {
        let answer = rig.get(target).header("accept-encoding", "gzip").await;
        assert!(answer.wire.len() <= encode("gzip", feed.as_bytes()).len(), "{target}");
    }
}

/// As under a PHP session. A request with any credential gets one more post.
async fn session(settings: &str) -> Rig {
    let rig = Rig::with(settings).start().await;
    rig.origin.choose(FEED, |request| {
        let is_known =
            ["cookie", "authorization", "x-api-key"].iter().any(|name| request.headers().contains_key(*name));
        let page = Blog::rss().with_posts(if is_known || request.uri().query().is_some() { 4 } else { 3 }).page();
        page.header("set-cookie", "PHPSESSID=1")
            .header("cache-control", "private, no-store, max-age=60")
            .header("vary", "*")
    });
    rig
}

#[tokio::test]
async fn public_shares_a_feed_that_is_fetched_without_cookies_and_drops_what_says_otherwise() {
    let rig = session("public = true").await;
    for _ in 0..2 {
        let answer = rig.get(FEED).header("cookie", "PHPSESSID=1").await;
        assert_eq!((answer.full(), answer.header("set-cookie")), (vec![3, 2, 1], None));
        assert_eq!(
            (answer.list("cache-control"), answer.list("vary")),
            (vec!["max-age=60".into()], vec!["accept-encoding".into()])
        );
    }
    assert_eq!(rig.origin.take_requests().len(), 2);

    rig.origin.serve("/account", Page::new("text/html", "<p>Hello").header("set-cookie", "id=2"));
    assert_eq!(rig.get("/account").header("cookie", "id=1").await.header("set-cookie"), Some("id=2"));
    assert_eq!(rig.origin.take_requests()[0].header("cookie"), Some("id=1"));
}

#[tokio::test]
async fn public_yields_to_credentials_and_to_private() {
    let (public, private) = (session("public = true").await, session("public = true\nprivate = true").await);
    public.get(FEED).await;
    let members = [
        public.get(FEED).header("authorization", "Basic YTpi"),
        public.get(FEED).header("x-api-key", "1"),
        public.get("/feed?token=1"),
        private.get(FEED).header("cookie", "id=1"),
    ];
    for member in members {
        let answer = member.await;
        assert_eq!((answer.full(), answer.header("set-cookie")), (vec![4, 3, 2, 1], Some("PHPSESSID=1")));
        assert_eq!(answer.list("cache-control")[..2], ["private", "no-store"]);
    }
    assert_eq!(public.get(FEED).await.full(), [3, 2, 1]);
}
