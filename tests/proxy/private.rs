//! One visitor's content never reaches another, yet a private feed still gets 304s and deltas.

mod savings;

use std::fs;

use crate::erase::unpacked;
use crate::rig::{Blog, DAY, FEED, Page, Reader, RequestBuilder, Rig, Validators, encode};

const SECRET: &str = "open-sesame";

/// As WordPress: with the secret anywhere in a request, the feed has post 4, under the same ETag and with no `Vary`.
fn hide_a_post(rig: &Rig) {
    rig.origin.choose(FEED, |request| {
        let knows = format!("{} {:?}", request.uri(), request.headers()).contains(SECRET);
        Blog::rss().with_posts(if knows { 4 } else { 3 }).page().validators(Validators::Frozen)
    });
}

/// One request for each way to show a credential.
fn members(rig: &Rig) -> Vec<RequestBuilder> {
    let by_header = ["cookie", "authorization", "x-api-key", "x-member"].map(|name| rig.get(FEED).header(name, SECRET));
    let by_query = ["token", "key", "auth", "secret", "member"].map(|name| rig.get(&format!("{FEED}?{name}={SECRET}")));
    by_header.into_iter().chain(by_query).collect()
}

async fn club() -> Rig {
    let rig = Rig::with("private_headers = [\"x-member\"]\nprivate_params = [\"member\"]").start().await;
    hide_a_post(&rig);
    rig
}

fn as_member(rig: &Rig) -> RequestBuilder {
    rig.get(FEED).header("cookie", SECRET)
}

async fn subscribed_member(rig: &Rig) -> Reader {
    Reader::by_tag().header("cookie", SECRET).subscribed(rig).await
}

#[tokio::test]
async fn members_and_the_public_each_get_their_own_feed_whoever_comes_first() {
    let rig = club().await;
    for _ in 0..2 {
        for member in members(&rig) {
            assert_eq!(member.await.full(), [4, 3, 2, 1]);
        }
        assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    }
}

#[tokio::test]
async fn a_header_that_we_do_not_know_as_a_credential_leaks_nothing() {
    let rig = club().await;
    assert_eq!(rig.get(FEED).header("x-homemade-login", SECRET).await.status, 200);
    assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
}

#[tokio::test]
async fn a_visitor_never_shares_a_members_request_in_flight() {
    let rig = club().await;
    rig.origin.hang();
    let member = as_member(&rig).spawn();
    rig.origin.received(1).await;
    let visitor = rig.get(FEED).spawn();
    rig.origin.received(2).await;
    rig.origin.release();
    assert_eq!(member.await.unwrap().full(), [4, 3, 2, 1]);
    assert_eq!(visitor.await.unwrap().full(), [3, 2, 1]);
}

#[tokio::test]
async fn every_private_request_goes_to_the_origin_and_none_is_repeated_in_the_background() {
    let rig = club().await;
    for member in members(&rig).into_iter().chain(members(&rig)) {
        member.await;
        assert_eq!(rig.origin.take_requests().len(), 1);
    }
    rig.advance(DAY);
    rig.tick().await;
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
async fn no_content_or_credential_reaches_the_disk() {
    let mut rig = club().await;
    for member in members(&rig) {
        member.await;
    }
    rig.get(FEED).await;
    rig.stop().await;
    let files = fs::read_dir(rig.store_path().parent().unwrap()).unwrap();
    let mut disk: Vec<u8> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    disk.extend(unpacked(&disk));
    let holds = |text: &str| memchr::memmem::find(&disk, text.as_bytes()).is_some();
    assert!(holds("posts/3"), "this search can't see what is stored");
    assert!(!holds("posts/4") && !holds(SECRET));
}

#[tokio::test]
async fn an_answer_that_says_it_is_private_is_never_shared() {
    for (name, value) in [("set-cookie", "id=1"), ("cache-control", "private"), ("cache-control", "no-store")] {
        let mut blog = Blog::rss().with_posts(3);
        let rig = Rig::serving(blog.page().header(name, value)).await;
        let first = rig.get(FEED).await;
        assert!(first.header(name).unwrap().contains(value), "{first:?}");

        rig.serve(blog.publish(1).page().header(name, value));
        assert_eq!(rig.get(FEED).await.full(), [4, 3, 2, 1], "{value}");
        assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [4], "{value}");
    }
}

#[tokio::test]
async fn a_public_feed_that_starts_setting_cookies_gives_each_visitor_their_own() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    rig.get(FEED).await;
    rig.update(blog.page().header("set-cookie", "id=1"));
    assert_eq!(rig.get(FEED).await.header("set-cookie"), Some("id=1"));
    rig.serve(blog.page().header("set-cookie", "id=2"));
    assert_eq!(rig.get(FEED).await.header("set-cookie"), Some("id=2"));
}

#[tokio::test]
async fn under_private_true_the_origin_judges_every_request() {
    let rig = Rig::with("private = true").serving(&Blog::rss().with_posts(3)).await;
    let allowed = rig.get(FEED).await;
    assert_eq!(allowed.full(), [3, 2, 1]);
    assert_eq!(rig.origin.take_requests()[0].header("x-forwarded-for"), Some("127.0.0.1"));
    rig.serve(Page::status(403));
    assert_eq!(rig.get(FEED).await.status, 403);
    assert_eq!(rig.get(FEED).having(allowed.tag()).await.status, 403);
}

#[tokio::test]
async fn a_private_feed_gets_304s_and_deltas_under_a_weak_tag() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut member = subscribed_member(&rig).await;
    rig.serve(blog.rebuild());
    assert_eq!(member.poll(&rig).await.status, 304);

    rig.serve(blog.publish(1).edit(2));
    let delta = member.poll(&rig).await;
    assert_eq!(delta.delta(), [4, 2]);
    assert!(delta.tag().starts_with("W/"), "{delta:?}");
    assert_eq!(member.poll(&rig).await.status, 304);
}

#[tokio::test]
async fn no_shared_cache_may_keep_a_private_feed() {
    let rig = Rig::serving(Blog::rss().with_posts(3).page().header("cache-control", "public, s-maxage=600")).await;
    assert_eq!(as_member(&rig).await.list("cache-control"), ["private"]);
}

#[tokio::test]
async fn a_private_delta_needs_a_im_and_a_tag_that_we_know() {
    let mut blog = Blog::rss().with_posts(3);
    let mut rig = Rig::serving(&blog).await;
    let (public, private) = (rig.get(FEED).await, as_member(&rig).await);
    rig.serve(blog.publish(1));
    assert_eq!(as_member(&rig).having(private.tag()).await.full(), [4, 3, 2, 1]);
    assert_eq!(as_member(&rig).a_im().since(public.date()).await.full(), [4, 3, 2, 1]);
    rig.restart().await;
    assert_eq!(as_member(&rig).a_im().having(private.tag()).await.full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn a_private_delta_has_only_what_this_requests_own_document_has() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut member = subscribed_member(&rig).await;
    rig.serve(blog.publish(2));
    assert_eq!(as_member(&rig).await.full(), [5, 4, 3, 2, 1]);
    rig.serve(blog.publish(5));
    assert_eq!(member.poll(&rig).await.posts(), [10, 9, 8, 7, 6]);
}

#[tokio::test]
async fn a_members_tag_unlocks_nothing_for_a_visitor() {
    let rig = club().await;
    let tag = as_member(&rig).await.tag().to_owned();
    assert_eq!(rig.get(FEED).a_im().having(&tag).await.full(), [3, 2, 1]);
}

#[tokio::test]
async fn a_failing_origin_means_no_stale_answer_for_a_member() {
    let mut rig = club().await;
    rig.get(FEED).await;
    as_member(&rig).await;
    rig.serve(Page::status(503));
    assert_eq!(as_member(&rig).await.status, 503);
    rig.origin.die().await;
    assert_eq!(as_member(&rig).await.status, 502);
}

#[tokio::test]
async fn ignore_cookies_drops_them_both_ways_from_feeds_only() {
    let rig = Rig::with("ignore_cookies = true").start().await;
    rig.origin.choose(FEED, |request| {
        let posts = if request.headers().contains_key("cookie") { 4 } else { 3 };
        Blog::rss().with_posts(posts).page().header("set-cookie", "id=1")
    });
    let answer = as_member(&rig).await;
    assert_eq!((answer.full(), answer.header("set-cookie")), (vec![3, 2, 1], None));
    rig.origin.take_requests();
    assert_eq!(as_member(&rig).await.full(), [3, 2, 1]);
    assert_eq!(rig.origin.take_requests().len(), 0);

    rig.origin.serve("/account", Page::new("text/html", "<p>Hello").header("set-cookie", "id=2"));
    assert_eq!(rig.get("/account").header("cookie", SECRET).await.header("set-cookie"), Some("id=2"));
    assert_eq!(rig.origin.take_requests()[0].header("cookie"), Some(SECRET));
}

async fn coding(ask: RequestBuilder) -> Option<String> {
    let answer = ask.header("accept-encoding", "gzip").await;
    assert_eq!(answer.full(), [3, 2, 1]);
    answer.header("content-encoding").map(str::to_owned)
}

#[tokio::test]
async fn a_private_feed_is_compressed_unless_a_browser_could_be_made_to_ask_for_it() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    assert_eq!(coding(rig.get("/feed?token=1")).await.as_deref(), Some("gzip"));
    assert_eq!(coding(as_member(&rig)).await, None);
    assert_eq!(coding(rig.get(FEED).header("authorization", SECRET)).await, None);

    let by_address = Rig::with("private = true").serving(&blog).await;
    assert_eq!(coding(by_address.get(FEED)).await, None);
    let on_request = Rig::with("compress_private = true").serving(&blog).await;
    assert_eq!(coding(as_member(&on_request)).await.as_deref(), Some("gzip"));
}

#[tokio::test]
async fn a_private_feed_that_the_origin_compressed_stays_compressed() {
    let coded = encode("gzip", Blog::rss().with_posts(3).render().as_bytes());
    let rig = Rig::serving(Page::new("application/rss+xml", coded).header("content-encoding", "gzip")).await;
    assert_eq!(coding(as_member(&rig)).await.as_deref(), Some("gzip"));
}
