//! Erasing an item, a feed or a host, and purging through the admin port.

use std::io::Read;

use serde_json::{Value, json};

use crate::rig::{Answer, Blog, DAY, FEED, Format, HOUR, Page, Reader, RequestBuilder, Rig, SECOND};

const URL: &str = "https://blog.example/feed";

fn post(rig: &Rig, target: &str) -> RequestBuilder {
    RequestBuilder::new(rig.admin_address(), "POST", target).header("host", "localhost")
}

fn erase(rig: &Rig, order: &Value) -> RequestBuilder {
    post(rig, "/api/erase").body(order.to_string())
}

/// The clock first moves by a second, since a version's date must rise.
async fn erase_item(rig: &Rig, item: &str) -> Answer {
    rig.advance(SECOND);
    erase(rig, &json!({ "url": URL, "scope": "item", "item": item })).await
}

async fn erase_post(rig: &Rig, post: u32) -> Answer {
    erase_item(rig, &format!("http://blog.example/posts/{post}")).await
}

#[track_caller]
fn assert_done(answer: &Answer, feeds: u32) {
    assert_eq!((answer.status, answer.json()), (200, json!({ "feeds": feeds })));
}

#[track_caller]
fn assert_refused(answer: &Answer, status: u16, words: &str) {
    assert_eq!(answer.status, status, "{answer:?}");
    assert!(answer.json()["error"].as_str().unwrap().contains(words), "{answer:?}");
}

/// The blobs that a query gives.
pub fn stored(rig: &Rig, query: &str) -> Vec<Vec<u8>> {
    let store = rusqlite::Connection::open(rig.store_path()).unwrap();
    let mut query = store.prepare(query).unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// Whether any of the store's or the statistics' files has these bytes. `cat` reads them, since closing a file here
/// would give up SQLite's locks on it.
/// The contents of every zstd frame and gzip member in `bytes`, as which documents are stored.
pub fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    for start in memchr::memmem::find_iter(bytes, b"\x28\xB5\x2F\xFD") {
        zstd::Decoder::new(&bytes[start..]).unwrap().single_frame().read_to_end(&mut plain).unwrap();
    }
    for start in memchr::memmem::find_iter(bytes, b"\x1F\x8B\x08\0\0\0") {
        flate2::read::GzDecoder::new(&bytes[start..]).read_to_end(&mut plain).unwrap();
    }
    plain
}

fn is_on_disk(rig: &Rig, bytes: &[u8]) -> bool {
    let files = std::fs::read_dir(rig.store_path().parent().unwrap()).unwrap().map(|file| file.unwrap().path());
    let all = std::process::Command::new("cat").args(files).output().unwrap().stdout;
    memchr::memmem::find(&all, bytes).is_some()
}

async fn feeds_in_statistics(rig: &Rig) -> Value {
    rig.api("/api/feeds").await["matching"].clone()
}

/// Posts 4 to 8 are shown, and 1 to 3 have scrolled off. The reader has only post 1.
async fn with_history(format: Format) -> (Rig, Blog, Reader) {
    let mut blog = Blog::new(format).with_posts(1);
    let rig = Rig::with("views = true").admin("").serving(&blog).await;
    let reader = rig.subscriber().await;
    rig.show(blog.publish(4)).await;
    rig.show(blog.publish(3)).await;
    (rig, blog, reader)
}

#[tokio::test]
async fn an_erased_item_leaves_the_deltas_and_views_that_were_cached_and_the_rest_stays() {
    for format in Format::ALL {
        let (rig, mut blog, mut reader) = with_history(format).await;
        let has_post = async |view| rig.get(&format!("{FEED}?{view}")).await.text().contains("Post 2");
        assert_eq!(reader.clone().poll(&rig).await.delta(), [8, 7, 6, 5, 4, 3, 2]);
        assert!(has_post("df-since=2020-01-01").await, "{format:?}");
        assert_eq!(has_post("df-archive=1").await, format != Format::Json);

        assert_done(&erase_post(&rig, 2).await, 1);
        assert!(!has_post("df-since=2020-01-01").await && !has_post("df-archive=1").await, "{format:?}");
        assert_eq!(reader.poll(&rig).await.delta(), [8, 7, 6, 5, 4, 3]);
        rig.update(blog.publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [9]);
    }
}

#[tokio::test]
async fn an_erased_item_leaves_the_files_with_every_document_that_held_it() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::setup().admin("").serving(&blog).await;
    let first = rig.get(FEED).await;
    let mut blobs = stored(&rig, "SELECT packed FROM contents");
    rig.show(blog.publish(1)).await;
    blobs.extend(stored(&rig, "SELECT packed FROM departed UNION ALL SELECT patch FROM document WHERE patch NOT NULL"));
    assert_eq!(blobs.iter().filter(|blob| is_on_disk(&rig, blob)).count(), 3);
    let byte_delta = || rig.get(FEED).having(first.tag()).header("a-im", "vcdiff");
    assert_eq!(byte_delta().await.status, 226);

    assert_done(&erase_post(&rig, 1).await, 1);
    assert!(!blobs.iter().any(|blob| is_on_disk(&rig, blob)));
    assert_eq!(byte_delta().await.status, 200);
}

#[tokio::test]
async fn an_item_is_erased_only_once_the_origin_has_let_go_of_it() {
    let (rig, mut blog, mut reader) = with_history(Format::Rss).await;
    assert_refused(&erase_post(&rig, 6).await, 409, "the origin still serves");
    assert_refused(&erase_post(&rig, 60).await, 404, "has no item");
    rig.serve(blog.delete(6));
    assert_done(&erase_post(&rig, 6).await, 1);
    assert_eq!(reader.poll(&rig).await.delta(), [8, 7, 5, 4, 3, 2]);
}

#[tokio::test]
async fn an_item_is_found_by_its_link_whether_it_scrolled_off_or_was_withdrawn() {
    let feed = |posts: &[u32]| {
        let item = |n: &u32| format!("<item><guid>{n}</guid><link>http://blog.example/{}</link></item>", n.min(&5));
        let items: String = posts.iter().map(item).collect();
        Page::new("application/rss+xml", format!("<rss version='2.0'><channel><title>T</title>{items}</channel></rss>"))
    };
    let rig = Rig::setup().admin("").serving(feed(&[4, 3, 2, 1])).await;
    rig.get(FEED).await;
    rig.show(feed(&[6, 5, 4, 2])).await;
    assert_done(&erase_item(&rig, "http://blog.example/3").await, 1);
    assert_done(&erase_item(&rig, "http://blog.example/1").await, 1);
    assert!(stored(&rig, "SELECT packed FROM departed WHERE packed NOT NULL").is_empty());
    assert_refused(&erase_item(&rig, "http://blog.example/5").await, 409, "2 items");
}

#[tokio::test]
async fn an_item_leaves_the_document_that_an_empty_or_opaque_feed_falls_back_on() {
    let empty = Blog::rss().render();
    let opaque = empty.replace("</channel>", "<item><title>a</title></channel><channel></item></channel>");
    for broken in [empty, opaque] {
        let (rig, mut blog, mut reader) = with_history(Format::Rss).await;
        let broken = rig.show(Page::new("application/rss+xml", broken)).await;
        let contents = || unpacked(&stored(&rig, "SELECT packed FROM contents")[0]);
        let holds = |text: &str| String::from_utf8_lossy(&contents()).contains(text);
        assert!(holds("Post 6"));

        assert_done(&erase_post(&rig, 6).await, 1);
        assert!(!holds("Post 6") && holds("Post 7"));
        assert_eq!(rig.get(FEED).having(broken.tag()).await.status, 304);
        rig.update(blog.delete(6).publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [9, 8, 7, 5, 4, 3, 2]);
    }
}

#[tokio::test]
async fn a_suspended_feed_gives_up_what_scrolled_off_but_not_a_part_of_its_last_document() {
    let (rig, ..) = with_history(Format::Rss).await;
    rig.serve(Page::status(404));
    assert_done(&erase_post(&rig, 2).await, 1);
    assert_refused(&erase_post(&rig, 6).await, 409, "erase the whole feed");
}

#[tokio::test]
async fn filling_the_archive_does_not_bring_an_erased_item_back() {
    let blog = Blog::rss().with_posts(7);
    let rig = Rig::with("views = true\nfill_archive = true").admin("").start().await;
    let serve = |older: Page| {
        let newest = blog.page();
        rig.origin.choose(FEED, move |request| request.uri().query().map_or(&newest, |_| &older).clone());
    };
    serve(Page::status(503));
    rig.get(FEED).await;
    rig.settle().await;
    assert_eq!(erase_post(&rig, 2).await.status, 404);

    serve(Page::new("application/rss+xml", blog.render_posts(&[2, 1])));
    rig.advance(2 * HOUR);
    rig.get(FEED).await;
    rig.settle().await;
    assert_eq!(rig.get("/feed?df-archive=0").await.full(), [1]);
}

#[tokio::test]
async fn a_feed_is_erased_under_all_its_keys_and_its_neighbours_stay() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::setup().admin("").serving(blog.page().header("vary", "Accept-Language")).await;
    rig.origin.serve("/other", &blog);
    rig.get(FEED).header("accept-language", "de").await;
    rig.get(FEED).header("accept-language", "fr").await;
    rig.get(FEED).header("host", "blog.example:8443").await;
    rig.get(FEED).header("host", "shop.example").await;
    rig.get("/other").await;

    assert_done(&post(&rig, "/api/erase?scope=feed&url=https://Blog.example/feed%3Futm_source=x").await, 3);
    assert_eq!(stored(&rig, "SELECT packed FROM contents").len(), 2);
    assert_eq!(feeds_in_statistics(&rig).await, 2);
    assert!(!is_on_disk(&rig, b"blog.example/feed") && is_on_disk(&rig, b"blog.example/other"));
    assert_refused(&erase(&rig, &json!({ "url": URL, "scope": "feed" })).await, 404, "nothing is kept");
}

#[tokio::test]
async fn an_erased_host_leaves_no_trace_and_may_return_for_good() {
    let (mut rig, blog, mut reader) = with_history(Format::Rss).await;
    rig.restart().await;
    let mut blobs = stored(&rig, "SELECT packed FROM contents UNION ALL SELECT packed FROM departed");
    blobs.extend([b"blog.example".to_vec(), b"Field notes".to_vec()]);
    assert!(blobs.iter().all(|blob| is_on_disk(&rig, blob)));

    assert_done(&post(&rig, "/api/erase").body("url=blog.example&scope=host").await, 1);
    assert!(!blobs.iter().any(|blob| is_on_disk(&rig, blob)));
    assert_eq!(reader.poll(&rig).await.full(), blog.shown());
    rig.restart().await;
    assert_eq!(feeds_in_statistics(&rig).await, 1);
}

#[tokio::test]
async fn a_fetch_under_way_does_not_put_an_erased_feed_back() {
    let (rig, mut blog, _) = with_history(Format::Rss).await;
    rig.serve(blog.publish(1));
    rig.origin.take_requests();
    rig.origin.hang();
    let fetch = rig.tick();
    let erasure = async {
        rig.origin.received(1).await;
        let erasure = erase(&rig, &json!({ "url": URL, "scope": "feed" })).spawn();
        rig.run_until_idle().await;
        rig.origin.release();
        erasure.await.unwrap()
    };
    rig.advance(DAY);
    assert_done(&tokio::join!(fetch, erasure).1, 1);
    assert!(stored(&rig, "SELECT packed FROM contents").is_empty());
}

#[tokio::test]
async fn another_process_heeds_an_erasure_at_its_next_tick_or_start() {
    let (mut rig, _, mut reader) = with_history(Format::Rss).await;
    let mut config = rig.config();
    config.admin.statistics = Some(rig.store_path().with_extension("other.db"));
    let other = rig.start_proxy(config).await;
    let order = |query: &str| {
        let target = format!("/api/erase?url={URL}&{query}");
        RequestBuilder::new(other.admin_address().unwrap(), "POST", &target).header("host", "localhost")
    };
    assert!(reader.clone().poll(&rig).await.delta().contains(&2));
    assert_done(&order("scope=item&item=http://blog.example/posts/2").await, 1);
    rig.tick().await;
    assert_eq!(reader.poll(&rig).await.delta(), [8, 7, 6, 5, 4, 3]);
    assert_eq!(feeds_in_statistics(&rig).await, 1);

    rig.stop().await;
    assert_done(&order("scope=feed").await, 1);
    rig.resume().await;
    assert_eq!(feeds_in_statistics(&rig).await, 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn an_erasure_reaches_every_node_of_a_fleet() {
    let mut blog = Blog::rss().with_posts(1);
    let rig = Rig::setup().admin("").nodes(2).serving(&blog).await;
    let reader = rig.subscriber().await;
    rig.show(blog.publish(4)).await;
    rig.show(blog.publish(3)).await;
    assert!(reader.clone().poll(rig.on(1)).await.delta().contains(&2));

    assert_done(&erase_post(rig.on(0), 2).await, 1);
    rig.on(1).tick().await;
    assert_eq!(reader.clone().poll(&rig).await.delta(), [8, 7, 6, 5, 4, 3]);

    assert_done(&post(rig.on(0), "/api/erase?url=blog.example&scope=host").await, 1);
    rig.on(1).tick().await;
    assert_eq!(reader.clone().poll(&rig).await.full(), blog.shown());
}

#[tokio::test]
async fn a_purge_brings_the_new_post_at_once_as_a_delta() {
    let (rig, mut blog, _) = with_history(Format::Rss).await;
    let mut reader = rig.subscriber().await;
    rig.serve(blog.publish(1));
    rig.advance(SECOND);
    assert_eq!(reader.poll(&rig).await.status, 304);
    assert_done(&post(&rig, "/api/purge?url=https://blog.example/any/page").await, 1);
    assert_eq!(reader.poll(&rig).await.delta(), [9]);
    assert_refused(&post(&rig, "/api/purge?url=shop.example").await, 404, "shop.example");
}

#[tokio::test]
async fn an_order_that_is_unclear_or_from_a_web_page_erases_nothing() {
    let (rig, ..) = with_history(Format::Rss).await;
    for (order, words) in [
        (json!({ "url": URL }), "`scope` is missing"),
        (json!({ "url": URL, "scope": "item", "item": "" }), "`item` is missing"),
        (json!({ "url": URL, "scope": "feed", "item": "1" }), "no meaning"),
        (json!({ "url": URL, "scope": "all" }), "must be item, feed or host"),
        (json!({ "url": "/feed", "scope": "host" }), "write it as"),
        (json!({ "url": 1 }), "JSON"),
    ] {
        assert_refused(&erase(&rig, &order).await, 400, words);
    }
    let target = "/api/erase?url=blog.example&scope=host";
    assert_eq!(rig.admin(target).await.header("allow"), Some("POST"));
    for (name, value) in [("origin", "https://shop.example"), ("origin", "null"), ("sec-fetch-site", "cross-site")] {
        assert_refused(&post(&rig, target).header(name, value).await, 403, "another site");
    }
    assert_eq!(stored(&rig, "SELECT packed FROM contents").len(), 1);
}
