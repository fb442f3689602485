//! A Valkey server at or near its `maxmemory`.

use std::collections::HashMap;

use deltafeed::internals::core::feed::ItemId;
use serde_json::json;

use crate::rig::valkey::Server;
use crate::rig::{Blog, DAY, FEED, HOST, MINUTE, Mode, Page, RequestBuilder, Rig, SECOND};

fn set_maxmemory(server: &Server, bytes: u64) {
    server.tell(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]);
}

fn memory(server: &Server, name: &str) -> u64 {
    let stats: HashMap<String, redis::Value> = server.ask(&["MEMORY", "STATS"]);
    redis::from_redis_value_ref(&stats[name]).unwrap()
}

async fn erase(rig: &Rig, scope: &str, item: Option<u32>) {
    rig.advance(SECOND);
    let mut order = json!({ "url": format!("http://{HOST}{FEED}"), "scope": scope });
    if let Some(post) = item {
        order["item"] = format!("http://{HOST}/posts/{post}").into();
    }
    let request = RequestBuilder::new(rig.admin_address(), "POST", "/api/erase").header("host", "localhost");
    let answer = request.body(order.to_string()).await;
    assert_eq!(answer.status, 200, "{}", answer.text());
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_purge_on_a_full_server_reaches_the_other_nodes() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = Rig::setup().top("[purge]\nallow = ['127.0.0.1']").nodes(2).serving(&blog).await;
    rig.on(1).get(FEED).await;
    set_maxmemory(rig.valkey(), 1);
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    assert_eq!(rig.on(0).request("PURGE", "/").await.status, 200);
    rig.on(1).tick().await;
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn items_feeds_and_hosts_are_erased_from_a_full_server() {
    let mut blog = Blog::rss().with_posts(1);
    blog.window = 2;
    // The size cap is to drop nothing by itself.
    let rig = Rig::setup().admin("").nodes(1).mode(Mode::Stepped).serving(&blog).await;
    let mut reader = rig.subscriber().await;
    for _ in 0..5 {
        rig.show(blog.publish(1)).await;
    }
    rig.get("/feed?other").await;
    set_maxmemory(rig.valkey(), 1);

    // Post 2 has scrolled off. Post 6 is in the stored document, so erasing it takes a new version.
    erase(&rig, "item", Some(2)).await;
    rig.serve(blog.delete(6));
    erase(&rig, "item", Some(6)).await;
    assert_eq!(reader.poll(&rig).await.delta(), [5, 4, 3]);
    assert_eq!(rig.show(blog.publish(1)).await.header("last-modified"), None, "the feed is still exempt");

    erase(&rig, "feed", None).await;
    assert_eq!(rig.valkey().keys("*:log").len(), 1);
    erase(&rig, "host", None).await;
    assert_eq!(rig.valkey().keys("*:log").len(), 0);
}

/// One post of about 250 kB when it is compressed.
fn heavy(post: u32) -> Page {
    let text: String = (0..8000).map(|n| blake3::hash(format!("{post} {n}").as_bytes()).to_string()).collect();
    let item = format!("<item><title>Post {post}</title><guid>{post}</guid><description>{text}</description></item>");
    Page::new("application/rss+xml", format!("<rss version='2.0'><channel><title>T</title>{item}</channel></rss>"))
}

/// A feed with 16 heavy posts that have scrolled off, on a server with these ACL rules.
async fn heavy_history(rules: &str) -> Rig {
    let rig = Rig::with("background = false\nretention = '1y'").nodes(1).mode(Mode::Stepped).serving(heavy(0)).await;
    rig.valkey().restrict(rules);
    rig.get(FEED).await;
    for post in 1..=16 {
        rig.advance(8 * DAY);
        rig.show(heavy(post)).await;
    }
    rig
}

/// The posts that have scrolled off and still have their text.
fn stored_posts(rig: &Rig) -> Vec<u32> {
    let fields: Vec<String> = rig.valkey().ask(&["HKEYS", &rig.valkey().keys("*:log")[0]]);
    (0..16).filter(|post| fields.contains(&format!("text:{:032x}", ItemId::named(&post.to_string()).0.0))).collect()
}

async fn expect_oldest_dropped(rig: &Rig) {
    let posts = stored_posts(rig);
    assert!((3..16).contains(&posts.len()), "{posts:?}");
    assert_eq!(posts, Vec::from_iter(16 - posts.len() as u32..16));
    assert!(rig.show(heavy(17)).await.header("last-modified").is_some(), "a new version was refused");
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn near_maxmemory_new_feeds_are_not_stored_and_then_the_oldest_history_goes() {
    let mut rig = heavy_history("~* +@all").await;
    rig.restart().await;
    let used = memory(rig.valkey(), "total.allocated");
    set_maxmemory(rig.valkey(), used * 100 / 80);
    rig.tick().await;
    assert_eq!(rig.get("/feed?new").await.header("last-modified"), None);
    assert_eq!(stored_posts(&rig), Vec::from_iter(0..16));

    set_maxmemory(rig.valkey(), used * 100 / 97);
    rig.advance(MINUTE);
    rig.tick().await;
    expect_oldest_dropped(&rig).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_full_server_is_given_room_whether_or_not_it_tells_its_maxmemory() {
    for rules in ["~* +@all", "~* +@all -@dangerous"] {
        let mut rig = heavy_history(rules).await;
        rig.restart().await;
        set_maxmemory(rig.valkey(), memory(rig.valkey(), "total.allocated") * 95 / 100);
        rig.tick().await;
        expect_oldest_dropped(&rig).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn max_size_holds_without_info() {
    let mut rig = heavy_history("~* +@all -@dangerous").await;
    rig.stop().await;
    let mut config = rig.config();
    config.store.max_size = memory(rig.valkey(), "dataset.bytes") * 3 / 4;
    let capped = rig.start_proxy(config).await;
    capped.tick().await.unwrap();
    capped.stop().await;
    rig.resume().await;
    expect_oldest_dropped(&rig).await;
}
