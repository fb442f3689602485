//! `Cache-Status` (RFC 9211), for a client that asks with `Deltafeed-Debug: 1`.

use crate::rig::{Blog, FEED, HOUR, Page, REFRESH, RequestBuilder, Rig, SECOND};

async fn status_of(request: RequestBuilder) -> String {
    let answer = request.header("deltafeed-debug", "1").await;
    let lines: Vec<_> = answer.headers.get_all("cache-status").iter().map(|line| line.to_str().unwrap()).collect();
    lines.join(", ")
}

#[tokio::test]
async fn a_feed_is_a_miss_then_a_hit_and_a_whole_one_has_its_reason() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("background = false").serving(&blog).await;
    let miss = r#"deltafeed; fwd=uri-miss; fwd-status=200; ttl=60; detail="whole not_asked""#;
    assert_eq!(status_of(rig.get(FEED)).await, miss);
    let asked = rig.origin.take_requests();
    assert_eq!((asked.len(), asked[0].header("deltafeed-debug")), (1, None), "asking changes nothing at the origin");

    rig.advance(15 * SECOND);
    let tag = rig.get(FEED).await.tag().to_owned();
    let hit = "deltafeed; hit; df-origin-status=200; ttl=45";
    assert_eq!(status_of(rig.get(FEED).having(&tag)).await, format!(r#"{hit}; detail="not_modified""#));
    assert_eq!(status_of(rig.get(FEED).having("\"x\"").a_im()).await, format!(r#"{hit}; detail="whole unknown_base""#));

    rig.update(blog.publish(1));
    let revalidated = r#"deltafeed; fwd=stale; fwd-status=200; ttl=60; detail="delta""#;
    assert_eq!(status_of(rig.get(FEED).having(&tag).a_im()).await, revalidated);
    let relayed = status_of(rig.get(FEED).having(&tag).a_im().header("via", "1.1 cache")).await;
    assert!(relayed.ends_with(r#"detail="whole via_cache""#), "{relayed}");
}

#[tokio::test]
async fn a_stale_answer_says_what_the_origin_did_but_not_where_it_is() {
    let mut rig = Rig::with("background = false\nstale_if_error = '1h'").serving(&Blog::rss().with_posts(5)).await;
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.update(Page::status(503));
    rig.advance(10 * SECOND);
    let failing = r#"deltafeed; fwd=stale; fwd-status=503; ttl=-10; detail="not_modified stale failing""#;
    assert_eq!(status_of(rig.get(FEED).having(&tag)).await, failing);
    rig.restart().await;
    assert_eq!(status_of(rig.get(FEED).having(&tag)).await, failing);

    rig.origin.die().await;
    rig.advance(REFRESH);
    let silent = r#"deltafeed; fwd=stale; ttl=-70; detail="whole not_asked stale failing no_response""#;
    assert_eq!(status_of(rig.get(FEED)).await, silent);
    rig.advance(HOUR);
    for _ in 0..2 {
        assert_eq!(status_of(rig.get(FEED)).await, r#"deltafeed; fwd=stale; detail="error no_response""#);
    }
    assert_eq!(status_of(rig.get("/page")).await, r#"deltafeed; fwd=uri-miss; detail="error no_response""#);
}

#[tokio::test]
async fn a_slow_origin_makes_a_stale_answer() {
    let rig = Rig::with("background = false\nstale_wait = '2s'").serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    rig.advance(REFRESH);
    rig.origin.take_requests();
    rig.origin.hang();
    let waiting = tokio::spawn(status_of(rig.get(FEED)));
    rig.origin.received(1).await;
    rig.advance(2 * SECOND);
    let slow = r#"deltafeed; fwd=stale; df-origin-status=200; ttl=-2; detail="whole not_asked stale slow""#;
    assert_eq!(waiting.await.unwrap(), slow);
    rig.origin.release();
}

#[tokio::test]
async fn what_passes_through_says_why_after_the_origins_own_cache() {
    let rig = Rig::with("[[upstream.feed]]\npath = '/old'\ngone = true").serving(&Blog::rss().with_posts(1)).await;
    rig.origin.serve("/page", Page::new("text/html", "<p>").header("cache-status", "varnish; hit"));
    let page = r#"varnish; hit, deltafeed; fwd=uri-miss; fwd-status=200; detail="passed not_feed""#;
    assert_eq!(status_of(rig.get("/page")).await, page);
    let post = r#"deltafeed; fwd=method; fwd-status=404; detail="passed method""#;
    assert_eq!(status_of(rig.request("POST", "/form")).await, post);
    let private = status_of(rig.get("/feed?token=hunter2").header("authorization", "Bearer hunter2")).await;
    assert_eq!(private, r#"deltafeed; fwd=bypass; fwd-status=200; detail="whole not_asked private""#);
    assert_eq!(status_of(rig.get("/old")).await, r#"deltafeed; detail="gone""#);
}

#[tokio::test]
async fn nobody_else_gets_it() {
    let rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    assert_ne!(status_of(rig.get(FEED)).await, "");
    assert_eq!(rig.get(FEED).await.header("cache-status"), None);
    assert_eq!(rig.get(FEED).header("deltafeed-debug", "0").await.header("cache-status"), None);
}
