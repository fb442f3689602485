//! Ended, moved and removed feeds, and clients that download too often.

use crate::rig::{Answer, Blog, DAY, FEED, HOUR, Page, REFRESH, RequestBuilder, Rig, SECOND, encode};

fn rule(path: &str, keys: &str) -> String {
    format!("[[upstream.feed]]\npath = '{path}'\n{keys}\n")
}

#[tokio::test]
async fn an_ended_feed_is_gone_without_asking_the_origin_now_or_in_the_background() {
    let mut rig = Rig::serving(&Blog::rss().with_posts(2)).await;
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.setup = Rig::with(&rule(FEED, "gone = true"));
    rig.restart().await;
    rig.origin.take_requests();

    for ask in [rig.get(FEED), rig.get(FEED).having(&tag).a_im(), rig.get(FEED).header("cookie", "a=b")] {
        let answer = ask.await;
        assert_eq!((answer.status, answer.header("etag")), (410, None));
        assert!(answer.text().contains("<redirect><newLocation/></redirect>"));
    }
    rig.advance(DAY);
    rig.tick().await;
    assert!(rig.origin.take_requests().is_empty());
    assert_eq!(rig.get("/other").await.status, 404);
}

#[tokio::test]
async fn a_moved_feed_keeps_the_rest_of_its_path_where_the_pattern_says_so() {
    let rules = [
        rule("/one", "moved_to = 'https://new.example/feed?a=b'"),
        rule("/old/*", "moved_to = 'https://new.example/blog/*'"),
        rule("/old/dead/*", "gone = true"),
        rule("/old/stays/*", "moved_to = ''"),
        rule("/u/*/tag/*/rss", "moved_to = 'https://new.example/feed?tag=*'"),
    ];
    let rig = Rig::with(&rules.concat()).start().await;
    for (target, location) in [
        ("/one?x=1", "https://new.example/feed?a=b"),
        ("/old/a/feed.xml", "https://new.example/blog/a/feed.xml"),
        ("/old/?feed=rss2", "https://new.example/blog/?feed=rss2"),
        ("/%6fld/caf%C3%A9%20x", "https://new.example/blog/caf%C3%A9%20x"),
        ("/old/a%0d%0aSet-Cookie:x%3f", "https://new.example/blog/a%0D%0ASet-Cookie%3Ax%3F"),
        ("/x/../old//b", "https://new.example/blog/b"),
        ("/u/me/tag/a&b/rss?p=2", "https://new.example/feed?tag=a%26b&p=2"),
    ] {
        let answer = rig.get(target).await;
        assert_eq!((answer.status, answer.header("location")), (301, Some(location)), "{target}");
    }
    assert_eq!(rig.get("/old/dead/feed").await.status, 410);
    assert!(rig.origin.take_requests().is_empty());
    assert_eq!(rig.get("/old/stays/feed").await.status, 404);
}

#[tokio::test]
async fn a_whole_site_moves_but_its_new_address_is_not_sent_to_itself() {
    let rig = Rig::with("moved_to = 'http://new.example/*'").serving(&Blog::rss().with_posts(1)).await;
    assert_eq!(rig.get("/feed?a=1").await.header("location"), Some("http://new.example/feed?a=1"));
    assert_eq!(rig.get(FEED).header("host", "new.example").await.full(), [1]);
}

#[tokio::test]
async fn the_xml_form_is_a_200_with_a_well_formed_document() {
    let rules = [rule("/a", "gone = true"), rule("/b", "moved_to = 'https://new.example/?a=1&b=2'")];
    let rig = Rig::with(&format!("redirect_form = 'xml'\n{}", rules.concat())).start().await;
    for (target, inside) in [("/a", "<newLocation/>"), ("/b", ">https://new.example/?a=1&amp;b=2<")] {
        let answer = rig.get(target).await;
        assert_eq!((answer.status, answer.header("location")), (200, None));
        assert!(answer.text().contains(inside), "{answer:?}");
        assert!(roxmltree::Document::parse(answer.text()).is_ok());
    }
}

#[tokio::test]
async fn bypass_overrules_gone() {
    let rig = Rig::with("gone = true\nbypass = true").serving(&Blog::rss().with_posts(1)).await;
    assert_eq!(rig.get(FEED).await.full(), [1]);
}

const MOVED: &str =
    "<?xml version=\"1.0\"?>\n<redirect>\n <newLocation> https://new.example/?a=1&amp;b=2 </newLocation>\n</redirect>";

#[tokio::test]
async fn the_origins_xml_redirect_becomes_the_http_one_however_it_is_saved() {
    let wide: Vec<u8> = "\u{feff}".encode_utf16().chain(MOVED.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let literal = "<redirect><newLocation><![CDATA[https://new.example/?a=1&b=2]]></newLocation></redirect>";
    for page in [
        Page::new("text/xml", MOVED),
        Page::new("text/html", format!("\u{feff}{}", MOVED.replace('\n', "\r\n").replace("&amp;", "&"))),
        Page::new("text/xml", wide),
        Page::new("text/xml", literal),
        Page::new("text/xml", encode("gzip", MOVED.as_bytes())).header("content-encoding", "gzip"),
    ] {
        let rig = Rig::with("xml_redirects = true").serving(&Blog::rss().with_posts(1)).await;
        let tag = rig.get(FEED).await.tag().to_owned();
        rig.update(page);
        for ask in [rig.get(FEED).having(&tag), rig.get(FEED), rig.get(FEED)] {
            let answer = ask.await;
            assert_eq!((answer.status, answer.header("location")), (301, Some("https://new.example/?a=1&b=2")));
        }
    }
}

#[tokio::test]
async fn only_an_empty_location_ends_a_feed() {
    for (inside, status) in [
        ("<newLocation/>", 410),
        ("<newLocation> </newLocation>", 410),
        ("<newLocation>javascript:alert(1)</newLocation>", 200),
        ("<newLocation>", 200),
        ("", 200),
    ] {
        let page = Page::new("text/xml", format!("<redirect>{inside}</redirect>"));
        let rig = Rig::with("xml_redirects = true").serving(page).await;
        assert_eq!(rig.get(FEED).await.status, status, "{inside}");
    }
}

#[tokio::test]
async fn by_default_the_origins_xml_redirect_reaches_readers_at_once_as_it_is() {
    let rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    assert_eq!(rig.show(Page::new("text/xml", MOVED)).await.text(), MOVED);
}

#[tokio::test]
async fn a_removed_feed_stays_a_404_and_costs_the_origin_little_until_it_returns() {
    let blog = Blog::rss().with_posts(1);
    let rig = Rig::serving(&blog).await;
    rig.get(FEED).await;
    assert_eq!(rig.show(Page::status(404)).await.status, 404);
    for _ in 0..3 {
        rig.origin.take_requests();
        for _ in 0..10 {
            assert_eq!(rig.get(FEED).header("accept", "application/rss+xml").await.status, 404);
        }
        assert_eq!(rig.origin.take_requests().len(), 1);
        rig.advance(400 * DAY);
    }
    rig.get(FEED).await;
    rig.serve(&blog);
    rig.advance(30 * SECOND);
    assert_eq!(rig.get(FEED).await.full(), [1]);
}

#[tokio::test]
async fn only_feeds_404s_are_repeated_and_not_to_browsers() {
    let rig = Rig::setup().start().await;
    for (target, accept, asked) in [("/a/feed/", "*/*", 2), ("/a/post", "*/*", 5), ("/b/feed/", "text/html,*/*", 5)] {
        for _ in 0..5 {
            assert_eq!(rig.get(target).header("accept", accept).await.status, 404);
        }
        assert_eq!(rig.origin.take_requests().len(), asked, "{target}");
    }
}

#[tokio::test]
async fn a_404_that_one_readers_headers_caused_reaches_no_other() {
    let rig = Rig::setup().start().await;
    let feed = Blog::rss().with_posts(1).page();
    rig.origin.choose(
        FEED,
        move |asked| if asked.headers().contains_key("x-odd") { Page::status(404) } else { feed.clone() },
    );
    for _ in 0..3 {
        assert_eq!(rig.get(FEED).header("x-odd", "1").await.status, 404);
    }
    assert_eq!(rig.get(FEED).await.full(), [1]);
}

const THROTTLE: &str = "throttle = 'on'\nthrottle_burst = 3\nthrottle_interval = '1h'";

/// Spends a first fetch and the burst, and gives the refusal that follows.
async fn exhaust(ask: impl Fn() -> RequestBuilder) -> Answer {
    for _ in 0..4 {
        assert_eq!(ask().await.status, 200);
    }
    let refusal = ask().await;
    assert_eq!(refusal.status, 429);
    refusal
}

#[tokio::test]
async fn a_wasteful_poller_is_told_when_to_return_and_is_served_then() {
    let rig = Rig::with(THROTTLE).serving(&Blog::rss().with_posts(2)).await;
    let refusal = exhaust(|| rig.get(FEED)).await;
    assert_eq!((refusal.header("retry-after"), refusal.header("etag")), (Some("3600"), None));
    rig.advance(HOUR - SECOND);
    assert_eq!(rig.get(FEED).await.header("retry-after"), Some("1"));
    rig.advance(SECOND);
    assert_eq!((rig.get(FEED).await.status, rig.get(FEED).await.status), (200, 429));

    rig.set_time(rig.now() - 30 * DAY);
    assert_eq!(rig.get(FEED).await.header("retry-after"), Some("3600"));
}

#[tokio::test]
async fn conditional_requests_first_fetches_and_changed_feeds_are_never_refused() {
    let mut blog = Blog::rss().with_posts(2);
    let rig = Rig::with(THROTTLE).serving(&blog).await;
    rig.origin.serve("/second", &blog);
    exhaust(|| rig.get(FEED)).await;
    for _ in 0..6 {
        assert_eq!(rig.get(FEED).having("\"unknown\"").await.status, 200);
        assert_eq!(rig.get(FEED).since("Thu, 01 Jan 2015 00:00:00 GMT").await.status, 200);
        assert_eq!(rig.get(FEED).header("range", "bytes=0-9").await.status, 206);
        assert_eq!(rig.request("HEAD", FEED).await.status, 200);
    }
    assert_eq!(rig.get("/second").await.status, 200);
    assert_eq!(rig.get(FEED).header("user-agent", "another program").await.status, 200);
    assert_eq!(rig.get(FEED).header("x-forwarded-for", "192.0.2.1").await.status, 200);
    rig.serve(blog.publish(1));
    rig.advance(REFRESH);
    assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
}

#[tokio::test]
async fn an_ipv6_prefix_shares_one_burst_but_each_address_gets_its_first_fetch() {
    let setup = Rig::with(THROTTLE).top("trusted_proxies = ['127.0.0.1']");
    let rig = setup.serving(&Blog::rss().with_posts(2)).await;
    let from = |address: &str| rig.get(FEED).header("x-forwarded-for", address);
    exhaust(|| from("2001:db8:0:1::1")).await;
    assert_eq!((from("2001:db8:0:1::2").await.status, from("2001:db8:0:1::2").await.status), (200, 429));
    exhaust(|| from("2001:db8:0:2::1")).await;
    exhaust(|| from("192.0.2.1")).await;
    exhaust(|| from("192.0.2.2")).await;
}
