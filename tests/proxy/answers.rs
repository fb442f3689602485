//! The heads of answers, who may have a delta, and HEAD, ranges and codings.

use crate::rig::{Answer, Blog, FEED, Format, Page, RequestBuilder, Rig, Setup, encode};

/// Gives a rig whose feed has a post 4, and an answer from before that post.
async fn one_post_behind(setup: Setup) -> (Rig, Answer) {
    let mut blog = Blog::rss().with_posts(3);
    let rig = setup.serving(&blog).await;
    let old = rig.get(FEED).await;
    rig.show(blog.publish(1)).await;
    (rig, old)
}

fn ask_for_delta(rig: &Rig, old: &Answer) -> RequestBuilder {
    rig.get(FEED).a_im().having(old.tag())
}

#[tokio::test]
async fn a_226_has_the_current_validators_and_no_cache_may_keep_it() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    let (current, delta) = (rig.get(FEED).await, ask_for_delta(&rig, &old).await);
    assert_eq!(delta.delta(), [4]);
    assert_eq!(delta.header("im"), Some("feed"));
    assert_eq!((delta.tag(), delta.date()), (current.tag(), current.date()));
    assert_eq!(delta.list("cache-control"), ["no-store", "im"]);
    assert_eq!(current.header("im"), None);
}

#[tokio::test]
async fn a_226_from_a_date_is_private_since_no_store_makes_readers_forget_the_date() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    let delta = rig.get(FEED).a_im().since(old.date()).await;
    assert_eq!(delta.delta(), [4]);
    assert_eq!(delta.list("cache-control"), ["private"]);
}

#[tokio::test]
async fn max_age_is_the_origins_and_a_226_is_never_public() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let old = rig.get(FEED).await;
    assert!(!old.list("cache-control").iter().any(|directive| directive.contains("max-age")));

    let current = rig.show(blog.publish(1).page().header("cache-control", "public, max-age=900")).await;
    for answer in [&current, &rig.get(FEED).having(current.tag()).await] {
        assert!(answer.list("cache-control").contains(&"max-age=900".to_owned()), "{answer:?}");
    }
    let directives = ask_for_delta(&rig, &old).await.list("cache-control");
    assert!(directives.contains(&"no-store".to_owned()) && !directives.contains(&"public".to_owned()));
}

#[tokio::test]
async fn a_304_is_lean() {
    let page = Blog::rss().with_posts(3).page().header("x-powered-by", "Quill").header("link", "</api>; rel=\"api\"");
    let rig = Rig::serving(page).await;
    let full = rig.get(FEED).await;
    let answer = rig.get(FEED).having(full.tag()).await;
    assert_eq!((answer.status, answer.tag()), (304, full.tag()));
    for name in ["content-type", "x-powered-by", "link"] {
        assert_eq!(answer.header(name), None, "{name}");
    }
}

#[tokio::test]
async fn a_im_is_read_as_a_weighted_list() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    for (value, status) in [("gdiff, Feed", 226), ("feed;q=0.5", 226), ("feed;q=0", 200), ("gdiff", 200)] {
        assert_eq!(rig.get(FEED).having(old.tag()).header("a-im", value).await.status, status, "{value}");
    }
}

#[tokio::test]
async fn deltas_can_be_turned_off() {
    let (rig, old) = one_post_behind(Rig::with("deltas = false")).await;
    let answer = ask_for_delta(&rig, &old).await;
    assert_eq!(answer.full(), [4, 3, 2, 1]);
    assert_eq!(ask_for_delta(&rig, &answer).await.status, 304);
}

#[tokio::test]
async fn a_feed_marked_complete_gets_no_delta() {
    for (namespace, status) in [("http://purl.org/syndication/history/1.0", 200), ("urn:example:other", 226)] {
        let marked = |blog: &Blog| {
            blog.render().replacen("<title>", &format!("<x:complete xmlns:x=\"{namespace}\"/><title>"), 1)
        };
        let mut blog = Blog::new(Format::Atom).with_posts(3);
        let rig = Rig::serving(marked(&blog)).await;
        let mut reader = rig.subscriber().await;
        rig.update(marked(blog.publish(1)));
        assert_eq!(reader.poll(&rig).await.status, status, "{namespace}");
    }
}

#[tokio::test]
async fn agents_known_to_mishandle_deltas_get_none() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    let agents = [
        ("Planet Heron +http://planet.example Planet/2.0 +http://www.planetplanet.org UniversalFeedParser/4.1", 200),
        ("feedparser/6.0.11", 226),
    ];
    for (agent, status) in agents {
        assert_eq!(ask_for_delta(&rig, &old).header("user-agent", agent).await.status, status, "{agent}");
    }
}

#[tokio::test]
async fn the_operator_can_name_agents_that_get_no_delta() {
    let (rig, old) = one_post_behind(Rig::with("no_delta_agents = [\"Magpie\"]")).await;
    assert_eq!(ask_for_delta(&rig, &old).header("user-agent", "Magpie/1.2").await.status, 200);
    assert_eq!(ask_for_delta(&rig, &old).header("user-agent", "Heron/1.2").await.status, 226);
}

#[tokio::test]
async fn an_ordinary_tag_that_may_be_a_caches_is_no_base_until_the_operator_allows_it() {
    let signs = [
        ("via", "1.1 cache"),
        ("cdn-loop", "cdn.example"),
        ("x-varnish", "32770"),
        ("x-forwarded-for", "192.0.2.7"),
        ("forwarded", "for=192.0.2.7"),
    ];
    for (setup, is_whole) in [(Rig::setup(), true), (Rig::with("deltas_via_caches = true"), false)] {
        let (rig, old) = one_post_behind(setup).await;
        let (whole, direct) = (rig.get(FEED).await, ask_for_delta(&rig, &old).await);
        let relayed = signs.map(|(name, value)| ask_for_delta(&rig, &old).header(name, value));
        for ask in relayed.into_iter().chain([ask_for_delta(&rig, &old).http_1_0()]) {
            let answer = ask.await;
            assert_eq!(answer.delta(), if is_whole { whole.full() } else { direct.delta() });
            assert_eq!(answer.tag() == direct.tag(), !is_whole);
        }
    }
}

#[tokio::test]
async fn head_says_what_a_get_of_the_whole_feed_would() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    for coding in ["identity", "gzip"] {
        let ask = |method| rig.request(method, FEED).header("accept-encoding", coding);
        // A 226 answers only a GET (RFC 3229 §10.4.1).
        let (mut head, get) = (ask("HEAD").a_im().having(old.tag()).await, ask("GET").await);
        assert_eq!(head.headers.remove("accept-ranges").unwrap(), "bytes");
        assert_eq!((head.status, &head.headers), (200, &get.headers));
        assert_eq!(head.header("content-length"), Some(&*get.wire.len().to_string()));
        assert_eq!(ask("HEAD").having(get.tag()).await.status, 304);
    }
}

#[tokio::test]
async fn a_range_is_cut_from_the_stored_feed() {
    let (rig, _) = one_post_behind(Rig::setup()).await;
    let full = rig.get(FEED).await;
    let size = full.body.len();
    for (range, start, end) in [("bytes=10-19", 10, 20), ("bytes=100-", 100, size), ("bytes=-30", size - 30, size)] {
        let part = rig.get(FEED).header("range", range).await;
        assert_eq!((part.status, &part.body), (206, &full.body.slice(start..end)), "{range}");
        assert_eq!(part.header("content-range"), Some(&*format!("bytes {start}-{}/{size}", end - 1)));
    }
    let beyond = rig.get(FEED).header("range", "bytes=99999-").await;
    assert_eq!((beyond.status, beyond.header("etag")), (416, None));
    assert_eq!(beyond.header("content-range"), Some(&*format!("bytes */{size}")));
}

#[tokio::test]
async fn a_range_of_an_older_version_gets_the_whole_new_one() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    let resume = |from: &Answer| rig.get(FEED).header("range", "bytes=100-").header("if-range", from.tag());
    let current = resume(&old).await;
    assert_eq!(current.full(), [4, 3, 2, 1]);
    assert_eq!(resume(&current).await.status, 206);
}

#[tokio::test]
async fn each_coding_has_its_own_tag_for_the_same_document() {
    let (rig, _) = one_post_behind(Rig::setup()).await;
    let plain = rig.get(FEED).await;
    assert_eq!(plain.header("content-encoding"), None);
    for (coding, suffix) in [("gzip", "gz"), ("br", "br"), ("zstd", "zs")] {
        let coded = rig.get(FEED).header("accept-encoding", coding).await;
        assert_eq!((coded.header("content-encoding"), &coded.body), (Some(coding), &plain.body));
        assert_eq!(coded.tag(), format!("{}-{suffix}\"", plain.tag().trim_end_matches('"')));
        assert!(coded.list("vary").contains(&"accept-encoding".to_owned()));
        assert_eq!(rig.get(FEED).having(coded.tag()).await.status, 304);
    }
}

#[tokio::test]
async fn the_smallest_of_the_offered_codings_is_used() {
    let (rig, _) = one_post_behind(Rig::setup()).await;
    let size = async |offer: &str| rig.get(FEED).header("accept-encoding", offer).await.wire.len();
    let (gzip, br, zstd) = (size("gzip").await, size("br").await, size("zstd").await);
    assert_eq!(size("gzip, zstd, br").await, gzip.min(br).min(zstd));
    assert_eq!(size("gzip, zstd, br;q=0").await, gzip.min(zstd));
    assert_eq!(rig.get(FEED).header("accept-encoding", "deflate").await.header("content-encoding"), None);
}

#[tokio::test]
async fn a_compressed_delta_has_an_ordinary_content_encoding() {
    let (rig, old) = one_post_behind(Rig::setup()).await;
    for coding in ["gzip", "br", "zstd"] {
        let answer = ask_for_delta(&rig, &old).header("accept-encoding", coding).await;
        assert_eq!(answer.delta(), [4]);
        assert_eq!((answer.header("im"), answer.header("content-encoding")), (Some("feed"), Some(coding)));
    }
}

#[tokio::test]
async fn a_feed_that_the_origin_compressed_reaches_a_reader_that_cannot_decode() {
    for coding in ["gzip", "br", "zstd"] {
        let coded = |blog: &Blog| {
            Page::new("text/xml", encode(coding, blog.render().as_bytes())).header("content-encoding", coding)
        };
        let mut blog = Blog::rss().with_posts(3);
        let rig = Rig::serving(coded(&blog)).await;
        let old = rig.get(FEED).header("accept-encoding", coding).await;
        assert_eq!(rig.get(FEED).await.wire, blog.render(), "{coding}");
        rig.update(coded(blog.publish(1)));
        assert_eq!(ask_for_delta(&rig, &old).await.delta(), [4], "{coding}");
    }
}
