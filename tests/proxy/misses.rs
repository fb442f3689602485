//! Cache misses: the first request for a URL, and which requests count as the same feed.

use crate::rig::{Blog, FEED, Format, HOST, Origin, Page, REFRESH, Reader, Rig, Validators, encode};

/// Whether a second request is answered without the origin.
async fn is_stored(rig: &Rig, target: &str) -> bool {
    rig.get(target).await;
    rig.origin.take_requests();
    rig.get(target).await;
    rig.origin.take_requests().is_empty()
}

#[tokio::test]
async fn a_plain_first_request_is_the_only_fetch() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    assert_eq!(rig.get(FEED).header("accept", "*/*").await.text(), blog.render());
    assert_eq!(rig.get(FEED).await.text(), blog.render());
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
async fn a_feed_is_recognised_whatever_its_path_or_declared_type() {
    let rig = Rig::setup().start().await;
    let types = ["text/xml", "text/html", "text/plain", "application/json", "application/octet-stream"];
    for format in Format::ALL {
        for media_type in types {
            let path = format!("/{format:?}/{media_type}.php");
            rig.origin.serve(&path, Page::new(media_type, Blog::new(format).with_posts(3).render()));
            assert!(is_stored(&rig, &path).await, "{path}");
        }
    }
}

#[tokio::test]
async fn other_documents_and_media_are_not_taken_for_feeds() {
    let rig = Rig::setup().start().await;
    let feed = Blog::rss().with_posts(3).render();
    let pages = [
        ("/sitemap", Page::new("text/xml", "<urlset><url><loc>/</loc></url></urlset>")),
        ("/api", Page::new("application/json", r#"{"version": 2, "items": []}"#)),
        ("/image", Page::new("image/png", feed.clone())),
        ("/events", Page::new("text/event-stream", feed)),
    ];
    for (path, page) in pages {
        rig.origin.serve(path, page);
        assert!(!is_stored(&rig, path).await, "{path}");
    }
}

#[tokio::test]
async fn an_answer_that_a_readers_header_may_have_shaped_is_not_stored() {
    let blog = Blog::rss().with_posts(3);
    for (name, value) in [("x-edition", "short"), ("if-modified-since", "Wed, 01 Jan 2025 02:00:00 GMT")] {
        let rig = Rig::setup().start().await;
        let (subset, whole) = (blog.render_posts(&[3]), blog.render());
        rig.origin
            .choose(FEED, move |request| if request.headers().contains_key(name) { &*subset } else { &*whole }.into());
        assert_eq!(rig.get(FEED).header(name, value).await.full(), [3, 2, 1], "{name}");
        assert_eq!(rig.get(FEED).await.full(), [3, 2, 1], "{name}");

        let sent: Vec<_> = rig.origin.take_requests().iter().map(|seen| seen.header(name).is_some()).collect();
        assert_eq!(sent, [true, false], "{name}");
    }
}

#[tokio::test]
async fn a_reader_that_holds_the_origins_tag_is_moved_over_to_ours() {
    let rig = Rig::serving(Blog::rss().with_posts(3).page().validators(Validators::Frozen)).await;
    let answer = rig.get(FEED).a_im().having("\"frozen\"").await;
    assert_eq!(answer.full(), [3, 2, 1]);
    assert_ne!(answer.tag(), "\"frozen\"");
}

#[tokio::test]
async fn a_first_head_is_answered_from_our_own_fetch() {
    let rig = Rig::serving(&Blog::rss().with_posts(3)).await;
    let head = rig.request("HEAD", FEED).await;
    assert_eq!(rig.get(FEED).having(head.tag()).await.status, 304);
    let methods: Vec<_> = rig.origin.take_requests().into_iter().map(|seen| seen.method).collect();
    assert_eq!(methods, ["HEAD", "GET"]);
}

#[tokio::test]
async fn a_first_206_is_not_stored_as_the_feed() {
    let feed = Blog::rss().with_posts(3).render();
    let rig = Rig::setup().start().await;
    let whole = Page::from(&*feed);
    let range = format!("bytes 0-299/{}", feed.len());
    let part = Page::new("application/xml", feed[..300].to_owned()).header("content-range", &range);
    rig.origin.handle(FEED, move |request| {
        let ranged = request.headers().contains_key("range");
        let mut response = if ranged { &part } else { &whole }.answer(request.headers());
        if ranged {
            *response.status_mut() = http::StatusCode::PARTIAL_CONTENT;
        }
        std::future::ready(response)
    });
    let first = rig.get(FEED).header("range", "bytes=0-299").await;
    assert_eq!((first.status, first.text()), (206, &feed[..300]));
    let second = rig.get(FEED).await;
    assert_eq!((second.text(), second.tag()), (&*feed, first.tag()));
}

#[tokio::test]
async fn identical_first_requests_share_a_feed_but_not_a_page() {
    let feed = Blog::rss().with_posts(3).page();
    for (page, fetches) in [(feed, 1), (Page::new("text/html", "<html><p>Hello</p></html>"), 8)] {
        let rig = Rig::serving(page).await;
        rig.origin.hang();
        let waiting: Vec<_> = (0..8).map(|_| rig.get(FEED).spawn()).collect();
        rig.origin.received(1).await;
        rig.run_until_idle().await;
        rig.origin.release();
        for request in waiting {
            assert_eq!(request.await.unwrap().status, 200);
        }
        assert_eq!(rig.origin.take_requests().len(), fetches);
    }
}

#[tokio::test]
async fn our_fetch_carries_the_host_and_nothing_of_the_readers() {
    let rig = Rig::serving(&Blog::rss().with_posts(3)).await;
    rig.get(FEED).await;
    rig.origin.take_requests();
    rig.advance(REFRESH);
    let names = ["user-agent", "referer", "accept-language", "x-forwarded-for", "x-forwarded-host", "x-other", "a-im"];
    names.iter().fold(rig.get(FEED), |ask, name| ask.header(name, "readers-own")).having("\"readers-own\"").await;

    let fetch = rig.origin.take_requests().remove(0);
    assert_eq!(fetch.header("host"), Some(HOST));
    assert!(!format!("{:?}", fetch.headers).contains("readers-own"), "{fetch:?}");
}

fn titled(title: &str) -> Page {
    let mut blog = Blog::rss().with_posts(3);
    blog.title = format!("[{title}]");
    blog.page()
}

fn echo_header(rig: &Rig, name: &'static str) {
    rig.origin.choose(FEED, move |request| {
        titled(request.headers().get(name).map_or("none", |value| value.to_str().unwrap())).header("vary", name)
    });
}

#[tokio::test]
async fn each_host_and_query_is_a_feed_of_its_own() {
    let rig = Rig::setup().start().await;
    rig.origin
        .choose(FEED, |request| titled(&format!("{}{}", request.headers()["host"].to_str().unwrap(), request.uri())));
    for _ in 0..2 {
        for (host, target) in [("a.example", "/feed"), ("b.example", "/feed"), ("a.example", "/feed?cat=2")] {
            let answer = rig.get(target).header("host", host).await;
            assert!(answer.text().contains(&format!("[{host}{target}]")), "{answer:?}");
        }
    }
    assert_eq!(rig.origin.take_requests().len(), 3);
}

#[tokio::test]
async fn a_header_that_vary_names_is_keyed_and_fetched_with() {
    let mut rig = Rig::setup().start().await;
    echo_header(&rig, "accept-language");
    for _ in 0..2 {
        for language in ["nl", "fr", "nl"] {
            let answer = rig.get(FEED).header("accept-language", language).await;
            assert!(answer.text().contains(&format!("[{language}]")), "{answer:?}");
            assert!(answer.list("vary").contains(&"accept-language".to_owned()));
        }
        assert!(rig.get(FEED).await.text().contains("[none]"));
        rig.origin.take_requests();
        assert!(rig.get(FEED).header("accept-language", "fr").await.text().contains("[fr]"));
        assert!(rig.origin.take_requests().is_empty());

        rig.restart().await;
        rig.advance(REFRESH);
    }
}

#[tokio::test]
async fn a_feed_that_varies_on_everything_is_not_stored() {
    let rig = Rig::serving(titled("any").header("vary", "*")).await;
    assert!(!is_stored(&rig, FEED).await);
}

#[tokio::test]
async fn ignored_parameters_are_neither_keyed_nor_echoed_into_the_feed() {
    for (setup, name) in [(Rig::setup(), "utm_source"), (Rig::with("ignore_params = [\"from\"]"), "from")] {
        let rig = setup.start().await;
        rig.origin.choose(FEED, |request| titled(&request.uri().to_string().replace('&', "&amp;")));
        let first = rig.get(&format!("/feed?{name}=mail&cat=2")).await;
        assert!(first.text().contains("[/feed?cat=2]"), "{first:?}");

        rig.origin.take_requests();
        rig.advance(REFRESH);
        assert_eq!(rig.get(&format!("/feed?cat=2&{name}=chat")).having(first.tag()).await.status, 304);
        let targets: Vec<_> = rig.origin.take_requests().into_iter().map(|seen| seen.target).collect();
        assert_eq!(targets, ["/feed?cat=2"]);
    }
}

#[tokio::test]
async fn the_host_chooses_the_upstream() {
    let second = Origin::start().await;
    second.serve(FEED, titled("second"));
    let toml = format!("hosts = [\"{HOST}\"]\n[[upstream]]\nurl = \"{}\"\nhosts = [\"*.blogs.example\"]", second.url());
    let rig = Rig::with(&toml).serving(titled("first")).await;
    for (host, title) in [(HOST, "[first]"), ("BLOG.example:8080", "[first]"), ("ann.blogs.example", "[second]")] {
        assert!(rig.get(FEED).header("host", host).await.text().contains(title), "{host}");
    }

    let _ = (rig.origin.take_requests(), second.take_requests());
    assert!(rig.get(FEED).header("host", "other.example").await.status >= 400);
    assert!(rig.origin.take_requests().is_empty() && second.take_requests().is_empty());
}

#[tokio::test]
async fn a_paths_settings_override_the_upstreams_and_inherit_the_rest() {
    let rig = Rig::with("refresh = \"10s\"\n[[upstream.feed]]\npath = \"/whole/*\"\ndeltas = false").start().await;
    for (path, status) in [("/whole/feed", 200), ("/other/feed", 226)] {
        let mut blog = Blog::rss().with_posts(3);
        rig.origin.serve(path, &blog);
        let mut reader = Reader::by_tag().of(path).subscribed(&rig).await;
        rig.origin.serve(path, blog.publish(1));
        rig.advance(REFRESH / 6);
        assert_eq!(reader.poll(&rig).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn bypass_passes_feeds_through() {
    let rig = Rig::with("bypass = true").serving(titled("any").validators(Validators::Frozen)).await;
    assert!(!is_stored(&rig, FEED).await);
    assert_eq!(rig.get(FEED).await.tag(), "\"frozen\"");
}

fn long_blog() -> Blog {
    let mut blog = Blog::rss().with_posts(200);
    blog.window = 200;
    blog
}

#[tokio::test]
async fn a_feed_over_max_feed_size_streams_through() {
    let feed = long_blog().render();
    let zipped = encode("gzip", feed.as_bytes());
    assert!(zipped.len() < 16 * 1024, "the limit must be met only after decompression");
    for page in [Page::from(&*feed), Page::new("text/xml", zipped).header("content-encoding", "gzip")] {
        let rig = Rig::with("max_feed_size = \"16KiB\"").serving(page).await;
        assert_eq!(rig.get(FEED).header("accept-encoding", "gzip").await.text(), feed);
        assert!(!is_stored(&rig, FEED).await);
    }
}

#[tokio::test]
async fn a_feed_that_outgrows_max_feed_size_is_not_served_stale() {
    let rig = Rig::with("max_feed_size = \"16KiB\"").serving(&Blog::rss().with_posts(3)).await;
    let mut reader = rig.subscriber().await;
    rig.update(&long_blog());
    assert_eq!(reader.poll(&rig).await.full().len(), 200);
}

#[tokio::test]
async fn a_private_path_stays_private_in_other_letter_case() {
    let rig = Rig::with("[[upstream.feed]]\npath = \"/staff/*\"\nprivate = true").start().await;
    rig.origin.serve("/Staff/feed", &Blog::rss().with_posts(2));
    assert_eq!(rig.get("/Staff/feed").await.header("cache-control"), Some("private"));
}
