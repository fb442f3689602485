//! `Origin` and `User-Agent`, which may matter to the origin although they are not in the cache key.

use crate::freshness::fetches;
use crate::rig::{Blog, FEED, Page, REFRESH, Reader, Rig};

const APP: &str = "https://app.example";
const ALLOW: &str = "access-control-allow-origin";

/// As S3 does, the origin speaks of CORS only to a page that it allows.
fn serve_like_s3(rig: &Rig, blog: &Blog) {
    let page = blog.page();
    rig.origin.choose(FEED, move |request| match request.headers().get("origin") {
        Some(origin) if origin == APP => page.clone().header(ALLOW, APP).header("vary", "Origin"),
        _ => page.clone(),
    });
}

#[tokio::test]
async fn cors_headers_that_the_origin_sends_only_when_asked_reach_whoever_asks_whoever_came_first() {
    for first in ["x-other", "origin"] {
        let (mut rig, mut blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
        serve_like_s3(&rig, &blog);
        rig.get(FEED).header(first, APP).await;
        let mut plain = rig.subscriber().await;
        let mut app = Reader::by_tag().header("origin", APP);
        for status in [200, 304, 226] {
            if status == 226 {
                rig.restart().await;
                serve_like_s3(&rig, blog.publish(1));
                rig.advance(REFRESH);
            }
            let answer = app.poll(&rig).await;
            assert_eq!((answer.status, answer.header(ALLOW)), (status, Some(APP)), "{first}");
            assert!(answer.list("vary").contains(&"origin".to_owned()));
        }
        let delta = plain.poll(&rig).await;
        assert_eq!((delta.delta(), delta.header(ALLOW)), (vec![4], None));
        assert_eq!(rig.get(FEED).header("origin", "https://other.example").await.header(ALLOW), None);

        fetches(&rig);
        assert_eq!(rig.get(FEED).header("origin", APP).await.header(ALLOW), Some(APP));
        assert!(fetches(&rig).is_empty());
    }
}

#[tokio::test]
async fn a_feed_that_allows_every_page_needs_no_second_look() {
    let rig = Rig::serving(Blog::rss().with_posts(3).page().header(ALLOW, "*")).await;
    rig.get(FEED).await;
    assert_eq!(rig.get(FEED).header("origin", APP).await.header(ALLOW), Some("*"));
    assert_eq!(fetches(&rig).len(), 1);
}

/// The reader Heron gets a feed with a title of its own.
fn serve_by_agent(rig: &Rig, blog: &Blog) {
    let (usual, mut special) = (blog.page(), blog.clone());
    special.title = "For Heron".to_owned();
    rig.origin.choose(FEED, move |request| {
        let is_heron = request.headers().get("user-agent").is_some_and(|agent| agent == "Heron");
        if is_heron { special.page() } else { usual.clone() }.header("vary", "User-Agent")
    });
}

#[tokio::test]
async fn each_reader_gets_its_own_variant_and_those_that_do_not_differ_share_one_history() {
    for agents in [["Heron", "Magpie", "Wren"], ["Magpie", "Wren", "Heron"]] {
        let (rig, mut blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
        serve_by_agent(&rig, &blog);
        let mut readers = agents.map(|agent| (agent, Reader::by_tag().header("user-agent", agent)));
        for (agent, reader) in &mut readers {
            let answer = reader.poll(&rig).await;
            assert_eq!(answer.text().contains("For Heron"), *agent == "Heron", "{agent}");
            assert_eq!(answer.tag().starts_with("W/"), *agent == "Heron", "{agent}");
        }
        serve_by_agent(&rig, blog.publish(1));
        rig.advance(REFRESH);
        fetches(&rig);
        for (agent, reader) in &mut readers {
            let answer = reader.poll(&rig).await;
            assert_eq!((answer.delta(), answer.text().contains("For Heron")), (vec![4], *agent == "Heron"));
        }
        assert_eq!(fetches(&rig).len(), 2);
    }
}

#[tokio::test]
async fn neither_a_new_post_nor_a_failure_is_taken_for_a_variant() {
    let (rig, mut blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
    serve_by_agent(&rig, &blog);
    rig.get(FEED).await;
    serve_by_agent(&rig, blog.publish(1));
    rig.advance(REFRESH / 2);
    let newer = rig.get(FEED).header("user-agent", "Magpie").await;
    assert_eq!((newer.full(), newer.tag()), (vec![4, 3, 2, 1], rig.get(FEED).await.tag()));
    rig.serve(Page::status(503));
    assert_eq!(rig.get(FEED).header("user-agent", "Wren").await.full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn where_the_operator_ignores_the_variants_all_get_the_one_for_our_own_fetch() {
    let rig = Rig::with("ignore_vary = [\"user-agent\"]").start().await;
    serve_by_agent(&rig, &Blog::rss().with_posts(3));
    for agent in ["Heron", "Magpie"] {
        assert!(!rig.get(FEED).header("user-agent", agent).await.text().contains("For Heron"));
    }
    assert_eq!(fetches(&rig).len(), 2);
}
