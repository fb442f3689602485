//! Which origins the admin port lists as in trouble, and what it says that a feed's readers get.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixListener};

use crate::admin::first_feed;
use crate::metrics::sample;
use crate::rig::valkey::eventually;
use crate::rig::{Blog, FEED, HOST, HOUR, MINUTE, Origin, Page, REFRESH, Rig, SECOND, Setup};

fn setup(keys: &str) -> Setup {
    Rig::with(&format!("hosts = ['{HOST}']\nbackground = false\n{keys}")).admin("")
}

fn blog() -> Blog {
    Blog::rss().with_posts(3)
}

async fn in_trouble(rig: &Rig) -> Vec<Value> {
    rig.api("/api/origins").await["origins"].as_array().unwrap().clone()
}

async fn is_up(rig: &Rig, site: &str) -> bool {
    sample(rig, "upstream_up", &format!("site=\"{site}\"")).await.unwrap() == 1.0
}

/// Requires that the feed's page names this state and these words, and that a reader then gets this status.
async fn assert_readers_get(rig: &Rig, state: &str, words: &str, status: u16) {
    let said = rig.api(&first_feed(rig).await).await["readers_get"].clone();
    assert_eq!(said["state"], state, "{said}");
    assert!(said["text"].as_str().unwrap().contains(words), "{said}");
    assert_eq!(rig.get(FEED).await.status, status, "{said}");
}

#[tokio::test]
async fn an_origin_that_never_answered_is_in_trouble_until_it_takes_connections() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("site.sock");
    let url = format!("unix:{}", socket.display());
    let rig = setup(&format!("[[upstream]]\nurl = '{url}'\nhosts = ['new.example']")).serving(&blog()).await;
    assert_eq!(rig.get(FEED).await.status, 200);
    assert_eq!(rig.get(FEED).header("host", "new.example").await.status, 502);
    let since = rig.now().seconds();
    rig.advance(HOUR);
    rig.tick().await;
    rig.reload().await;

    let [row] = &in_trouble(&rig).await[..] else { panic!("not one origin") };
    let shown = json!([row["origin"], row["feeds"], row["in_trouble"], row["since"], row["hosts"]]);
    assert_eq!(shown, json!([url, 0, 0, since, ["new.example"]]));
    assert!(row["cause"].as_str().unwrap().contains("No such file"), "{row}");
    assert!(is_up(&rig, HOST).await && !is_up(&rig, "new.example").await);
    assert_eq!(rig.api("/api/origins?host=New.Example").await["origins"], json!([row]));
    assert_eq!(rig.api(&format!("/api/origins?host={HOST}")).await["origins"], json!([]));

    let _mended = UnixListener::bind(&socket).unwrap();
    rig.advance(10 * SECOND);
    rig.tick().await;
    assert!(in_trouble(&rig).await.is_empty() && is_up(&rig, "new.example").await);
}

#[tokio::test]
async fn the_feeds_that_failed_while_an_origin_was_unreachable_recover_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("site.sock");
    let mut rig = setup("").serving(&blog()).await;
    rig.get(FEED).await;
    rig.setup = setup(&format!("addresses = ['unix:{}']", socket.display()));
    rig.reload().await;
    rig.advance(REFRESH);
    rig.get(FEED).await;
    assert_eq!(in_trouble(&rig).await[0]["in_trouble"], 1);

    let _mended = UnixListener::bind(&socket).unwrap();
    rig.advance(REFRESH);
    rig.tick().await;
    assert!(in_trouble(&rig).await.is_empty());
    assert_eq!(rig.api(&first_feed(&rig).await).await["readers_get"]["state"], "current");
}

#[tokio::test]
async fn of_the_hosts_of_one_upstream_each_sees_only_its_own_failing_feeds() {
    let rig = Rig::with("background = false").admin("").serving(&blog()).await;
    for host in ["a.example", "b.example"] {
        rig.get(FEED).header("host", host).await;
    }
    rig.update(Page::status(500));
    rig.get(FEED).header("host", "a.example").await;
    assert_eq!(rig.api("/api/origins?host=a.example").await["origins"][0]["hosts"], json!(["a.example"]));
    assert_eq!(rig.api("/api/origins?host=b.example").await["origins"], json!([]));
}

#[tokio::test]
async fn a_failed_feed_that_nobody_reads_is_forgotten() {
    let rig = setup("").serving(&blog()).await;
    rig.origin.serve("/crawled", &blog());
    rig.get("/crawled").await;
    rig.origin.serve("/crawled", Page::status(500));
    rig.advance(REFRESH);
    rig.get("/crawled").await;
    for listed in [1, 1, 0] {
        rig.advance(24 * HOUR);
        rig.get(FEED).await;
        let origins = in_trouble(&rig).await;
        assert!(origins.len() == listed && origins.iter().all(|origin| origin["down"] == false), "{origins:?}");
    }
}

#[tokio::test]
async fn an_origin_that_hangs_is_in_trouble_though_its_clients_leave_before_the_timeout() {
    let rig = setup("").start().await;
    rig.origin.hang();
    for (wait, is_listed) in [(2, false), (10, true)] {
        let mut client = TcpStream::connect(rig.address()).await.unwrap();
        client.write_all(format!("GET /{wait} HTTP/1.1\r\nhost: {HOST}\r\n\r\n").as_bytes()).await.unwrap();
        rig.origin.received(1).await;
        rig.origin.take_requests();
        rig.run_until_idle().await;
        rig.advance(wait * SECOND);
        drop(client);
        eventually("the request to be dropped", async || sample(&rig, "open_connections", "").await == Some(0.0)).await;
        assert_eq!(!in_trouble(&rig).await.is_empty(), is_listed);
    }
    let cause = "The last request failed: the client left after 10 s without a response";
    assert_eq!(in_trouble(&rig).await[0]["cause"], cause);
}

#[tokio::test]
async fn one_broken_page_is_no_outage_but_errors_in_a_row_are() {
    let rig = setup("").serving(&blog()).await;
    rig.origin.serve("/broken", Page::status(500));
    rig.origin.serve("/odd", Page::status(501));
    for path in [FEED, "/broken", "/broken", "/missing", "/broken", "/odd", "/odd", "/odd", "/broken", "/broken"] {
        rig.get(path).await;
        assert!(in_trouble(&rig).await.is_empty(), "{path}");
    }
    rig.get("/broken").await;
    assert_eq!(in_trouble(&rig).await[0]["cause"], "The last 3 requests failed: the origin answered 500");
    assert_eq!(rig.get(FEED).await.status, 200);
    assert!(!is_up(&rig, HOST).await, "a hit says nothing of the origin");
    rig.get("/missing").await;
    assert!(is_up(&rig, HOST).await);
}

#[tokio::test]
async fn an_origin_that_refuses_all_its_feeds_is_in_trouble_until_they_are_gone() {
    for (status, state) in [(403, "error"), (404, "not_found")] {
        let mut rig = setup("").serving(&blog()).await;
        rig.origin.serve("/comments", &blog());
        rig.get("/comments").await;
        rig.get(FEED).await;
        rig.get(FEED).await;

        rig.origin.serve("/comments", Page::status(status));
        rig.advance(REFRESH);
        rig.get("/comments").await;
        assert!(in_trouble(&rig).await.is_empty(), "one feed was deleted");
        assert_eq!(rig.show(Page::status(status)).await.status, status);
        for _ in 0..2 {
            let row = &in_trouble(&rig).await[0];
            assert_eq!(json!([row["feeds"], row["in_trouble"], row["hosts"]]), json!([2, 2, [HOST]]));
            assert_eq!(row["cause"], format!("It refuses a site's feeds: the origin answered {status}"));
            assert!(!is_up(&rig, HOST).await);
            assert_readers_get(&rig, state, &status.to_string(), status).await;
            rig.restart().await;
        }

        rig.setup = setup("gone = true");
        rig.reload().await;
        assert!(in_trouble(&rig).await.is_empty());
        assert_readers_get(&rig, "gone", "`gone` is set", 410).await;
    }
}

#[tokio::test]
async fn feeds_that_nobody_asks_for_do_not_hide_a_refusal() {
    let rig = setup("").start().await;
    let paths = ["/a", "/b", "/c", "/crawled-once"];
    for path in paths {
        rig.origin.serve(path, &blog());
        rig.get(path).await;
    }
    rig.advance(REFRESH);
    for path in &paths[..3] {
        assert!(in_trouble(&rig).await.is_empty());
        rig.origin.serve(path, Page::status(403));
        rig.get(path).await;
    }
    assert_eq!(in_trouble(&rig).await[0]["in_trouble"], 3);
    rig.get("/crawled-once").await;
    assert!(in_trouble(&rig).await.is_empty(), "it serves a feed again");
}

#[tokio::test]
async fn a_new_site_that_forbids_every_poll_is_in_trouble() {
    let rig = setup("").serving(Page::status(403)).await;
    for _ in 0..3 {
        assert_eq!(rig.get(FEED).await.status, 403);
    }
    assert_eq!(in_trouble(&rig).await[0]["cause"], "The origin answers 403 to every request for a feed");
    assert_eq!(rig.show(&blog()).await.status, 200);
    assert!(in_trouble(&rig).await.is_empty());
}

#[tokio::test]
async fn trouble_ends_when_the_site_is_removed_or_moves_to_another_origin() {
    let other = Origin::start().await;
    for is_moved in [false, true] {
        let mut rig = setup("").serving(&blog()).await;
        rig.get(FEED).await;
        rig.show(Page::status(500)).await;
        assert_eq!(in_trouble(&rig).await[0]["cause"], "The last fetch of a feed failed: the origin answered 500");
        assert_eq!(sample(&rig, "feeds_in_trouble", "").await, Some(1.0));

        let moved = format!("[[upstream]]\nurl = '{}'\nhosts = ['{HOST}']", other.url());
        rig.setup = Rig::with("hosts = ['other.example']").admin("").upstream(if is_moved { &moved } else { "" });
        rig.reload().await;
        assert!(in_trouble(&rig).await.is_empty());
        assert_eq!(sample(&rig, "feeds_in_trouble", "").await, Some(0.0));
        if !is_moved {
            assert_readers_get(&rig, "no_upstream", "421", 421).await;
        }
    }
}

#[tokio::test]
async fn a_feeds_page_says_what_its_readers_get() {
    let mut rig = setup("stale_if_error = '1h'").serving(&blog()).await;
    rig.get(FEED).await;
    assert_readers_get(&rig, "current", "the current version", 200).await;
    rig.show(Page::status(503)).await;
    assert_readers_get(&rig, "stale", "the last good version, from 2026-01-01 00:00 UTC", 200).await;
    rig.advance(HOUR);
    assert_readers_get(&rig, "error", "the origin's own 503 Service Unavailable", 503).await;
    rig.show(Page::status(301).header("location", "https://elsewhere.example/")).await;
    assert_readers_get(&rig, "moved", "a 301", 301).await;
    rig.show(blog().page().header("cache-control", "private")).await;
    assert_readers_get(&rig, "passed", "private", 200).await;

    rig.serve(&blog());
    rig.advance(24 * HOUR);
    rig.get(FEED).await;
    assert_readers_get(&rig, "current", "the current version", 200).await;
    rig.origin.die().await;
    rig.advance(HOUR + MINUTE);
    rig.get(FEED).await;
    assert_readers_get(&rig, "error", "502 Bad Gateway, because fetches fail", 502).await;
}
