//! The admin port: who gets in, and what its routes show.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltafeed::internals::runtime::clock::Clock;
use deltafeed::internals::server;
use deltafeed::internals::store::REVISIONS;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{Answer, Blog, DAY, FEED, Page, REFRESH, RequestBuilder, Rig, START, with_timeout};

const TOKEN: &str = "correct:horse-battery";
const PAGES: [&str; 4] = ["/", "/dashboard.js", "/dashboard.css", "/icon.svg"];
const DATA: [&str; 11] = [
    "/metrics",
    "/api/status",
    "/api/summary",
    "/api/feeds",
    "/api/feeds.csv",
    "/api/hosts",
    "/api/hosts.csv",
    "/api/readers",
    "/api/readers.csv",
    "/api/origins",
    "/api/advice",
];

async fn open() -> Rig {
    Rig::setup().admin("").start().await
}

fn with_host(rig: &Rig, host: &str, target: &str) -> RequestBuilder {
    RequestBuilder::new(rig.admin_address(), "GET", target).header("host", host)
}

#[track_caller]
fn assert_refused(answer: &Answer, status: u16, words: &str) {
    assert_eq!(answer.status, status, "{answer:?}");
    assert!(answer.json()["error"].as_str().unwrap().contains(words), "{answer:?}");
}

/// The route of the costliest feed.
pub async fn first_feed(rig: &Rig) -> String {
    format!("/api/feeds/{}", rig.api("/api/feeds").await["feeds"][0]["id"].as_str().expect("no feed is listed"))
}

#[tokio::test]
async fn every_route_answers_get_and_head_safely_and_no_other_method() {
    let rig = open().await;
    for route in PAGES.iter().chain(&DATA).chain(&["/healthz", "/readyz"]) {
        let ask = |method| RequestBuilder::new(rig.admin_address(), method, route).header("host", "localhost");
        let (got, head, posted) = (ask("GET").await, ask("HEAD").await, ask("POST").await);
        assert_eq!((got.status, head.status, head.body.len()), (200, 200, 0), "{route}");
        assert_eq!(head.header("content-length"), Some(&*got.body.len().to_string()), "{route}");
        assert_refused(&posted, 405, "GET");
        assert_eq!(posted.header("allow"), Some("GET, HEAD"));
        for answer in [got, posted] {
            let policy = answer.header("content-security-policy").unwrap();
            assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("unsafe"));
            assert_eq!(answer.header("x-content-type-options"), Some("nosniff"));
            assert_eq!(answer.header("cache-control"), Some("no-store"));
            assert_eq!(answer.header("access-control-allow-origin"), None);
        }
    }
    assert_eq!(rig.get("/api/summary").await.status, 404, "the readers' port has none of this");
}

#[tokio::test]
async fn bad_requests_are_told_their_cause() {
    let rig = open().await;
    for (target, status, words) in [
        ("/api/summary?period=soon", 400, "`period` is \"soon\""),
        ("/api/summary?period=0", 400, "`period`"),
        ("/api/feeds?limit=1001", 400, "from 1 to 1000"),
        ("/api/feeds?offset=-1", 400, "`offset`"),
        ("/api/feeds/0123456789abcdef", 404, "no feed"),
        ("/api/feeds/%ff", 404, "no feed"),
        ("/../Cargo.toml", 404, "nothing at this path"),
    ] {
        assert_refused(&rig.admin(target).await, status, words);
    }
    for target in ["/api/summary?period=1ms", "/api/summary?period=100y", "/api/feeds?search=%25%00%ff'&offset=&limit="]
    {
        assert!(rig.api(target).await.is_object());
    }
}

#[tokio::test]
async fn without_a_token_only_loopback_names_get_in() {
    let rig = open().await;
    for host in ["localhost", "LOCALHOST.:9", "admin.localhost:9", "127.0.0.1:9", "[::1]:9"] {
        assert_eq!(with_host(&rig, host, "/api/origins").await.status, 200, "{host}");
    }
    for host in ["blog.example", "localhost.blog.example", "127.0.0.1.blog.example", "a@localhost", "0.0.0.0:9", ""] {
        assert_refused(&with_host(&rig, host, "/api/origins").await, 403, "`Host`");
    }
    assert_eq!(with_host(&rig, "blog.example", "/healthz").await.text(), "ok\n");
}

#[tokio::test]
async fn with_a_token_every_route_but_healthz_needs_it() {
    let rig = Rig::setup().admin(&format!("token = '{TOKEN}'")).start().await;
    let basic = |pair: &str| format!("Basic {}", STANDARD.encode(pair));
    for route in PAGES.iter().chain(&DATA) {
        let refused = rig.admin(route).await;
        assert_refused(&refused, 401, "needs the admin token");
        assert!(refused.header("www-authenticate").unwrap().starts_with("Basic "));
    }
    for (credentials, status) in [
        (format!("Bearer {TOKEN}"), 200),
        (format!("bearer  {TOKEN}"), 200),
        (basic(&format!("anyone:{TOKEN}")), 200),
        (format!("Bearer {TOKEN}x"), 401),
        (basic(TOKEN), 401),
        ("Basic !".to_owned(), 401),
    ] {
        let answer = with_host(&rig, "admin.example", "/api/origins").header("authorization", &credentials).await;
        assert_eq!(answer.status, status, "{credentials}");
    }
    assert_eq!(rig.admin("/healthz").await.text(), "ok\n");
}

#[tokio::test]
async fn another_sites_page_may_link_to_the_dashboard_but_not_call_it() {
    for keys in [String::new(), format!("token = '{TOKEN}'")] {
        let rig = Rig::setup().admin(&keys).start().await;
        let ask = || with_host(&rig, "localhost:9", "/api/origins").header("authorization", &format!("Bearer {TOKEN}"));
        for origin in ["http://blog.example", "http://localhost:8", "null"] {
            assert_refused(&ask().header("origin", origin).await, 403, "another site");
        }
        assert_eq!(ask().header("origin", "http://localhost:9").await.status, 200);
        for (site, mode, destination, status) in [
            ("same-origin", "cors", "empty", 200),
            ("cross-site", "navigate", "document", 200),
            ("cross-site", "navigate", "iframe", 403),
            ("cross-site", "no-cors", "script", 403),
            ("same-site", "cors", "empty", 403),
        ] {
            let fetch = ask().header("sec-fetch-site", site).header("sec-fetch-mode", mode);
            assert_eq!(fetch.header("sec-fetch-dest", destination).await.status, status, "{site} {destination}");
        }
    }
}

#[tokio::test]
async fn a_taken_admin_port_stops_the_start() {
    let mut rig = open().await;
    rig.stop().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = rig.config();
    config.admin.listen = Some(taken.local_addr().unwrap().into());
    let error = server::start(config, Clock::Manual(rig.clock.clone())).await.err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot listen on {}", taken.local_addr().unwrap())), "{error}");
}

#[tokio::test]
async fn a_connection_past_the_limit_waits_for_a_place_and_readers_do_not() {
    let rig = Rig::setup().admin("").serving(&Blog::rss().with_posts(1)).await;
    let mut idle = Vec::new();
    for _ in 0..64 {
        let mut stream = TcpStream::connect(rig.admin_address()).await.unwrap();
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
        with_timeout("an answer", stream.read_u8()).await.unwrap();
        idle.push(stream);
    }
    let waiting = rig.admin("/healthz").spawn();
    rig.run_until_idle().await;
    assert_eq!(rig.get(FEED).await.full(), [1]);
    assert!(!waiting.is_finished());
    idle.pop();
    assert_eq!(waiting.await.unwrap().status, 200);
}

#[tokio::test]
async fn a_feed_shows_what_changed_in_each_version_also_after_a_restart() {
    let mut blog = Blog::rss().with_posts(5);
    let mut rig = Rig::setup().admin("").serving(&blog).await;
    rig.get(FEED).await;
    rig.show(blog.publish(2)).await;
    rig.show(blog.edit(6)).await;
    let latest = rig.show(blog.publish(5)).await;
    rig.restart().await;

    let feed = rig.api(&first_feed(&rig).await).await;
    let column = |name| Value::from_iter(feed["versions"].as_array().unwrap().iter().map(|row| row[name].clone()));
    assert_eq!(feed["address"], "blog.example/feed");
    assert_eq!(column("version"), Value::from([4, 3, 2, 1]));
    assert_eq!(column("arrived"), Value::from([5, 0, 2, 5]));
    assert_eq!(column("edited"), Value::from([0, 1, 0, 0]));
    assert_eq!(column("scrolled_off"), Value::from([5, 0, 2, 0]));
    assert_eq!(column("gap"), Value::from([true, false, false, false]));
    assert_eq!(column("date")[3], START.seconds());
    assert_eq!(column("tag")[0], latest.tag().trim_matches('"'));
}

#[tokio::test]
async fn only_the_latest_versions_are_listed() {
    let mut blog = Blog::rss();
    let rig = open().await;
    for _ in 0..REVISIONS + 2 {
        rig.show(blog.publish(1)).await;
    }
    let feed = rig.api(&first_feed(&rig).await).await;
    let versions = feed["versions"].as_array().unwrap();
    assert_eq!((versions.len(), &versions[REVISIONS - 1]["version"]), (REVISIONS, &3.into()));
}

#[tokio::test]
async fn no_route_shows_a_token_from_a_feeds_address() {
    let rig = Rig::setup().admin("").at(START + 1000 * DAY).start().await;
    let (path, target) = ("/p/9f86d081884c7d65/rss", "/p/9f86d081884c7d65/rss?u=swordfish");
    rig.origin.serve(path, &Blog::rss().with_posts(3));
    for _ in 0..40 {
        rig.get(target).await.full();
    }
    let feed = first_feed(&rig).await;
    assert_eq!(rig.api(&feed).await["advice"][0]["config"], Value::Null);
    assert_eq!(rig.api(&feed).await["advice"][0]["address"], "blog.example/p/*/rss?u=*");
    for status in [500, 404] {
        rig.origin.serve(path, Page::status(status));
        rig.advance(REFRESH);
        rig.get(target).await;
        for route in DATA.iter().chain(&[feed.as_str()]) {
            let shown = rig.admin(route).await;
            assert!(!shown.text().contains("9f86d08") && !shown.text().contains("swordfish"), "{}", shown.text());
        }
    }
    assert_eq!(rig.api("/api/feeds?search=swordfish").await["matching"], 0);
}

#[tokio::test]
async fn a_title_stays_text() {
    let mut blog = Blog::rss().with_posts(1);
    blog.title = "=1+1,\"&lt;script&gt;".to_owned();
    let rig = Rig::setup().admin("").serving(&blog).await;
    rig.get(FEED).await;
    assert_eq!(rig.api(&first_feed(&rig).await).await["title"], "=1+1,\"<script>");
    let csv = rig.admin("/api/feeds.csv").await;
    let row = csv::Reader::from_reader(&*csv.body).records().next().unwrap().unwrap();
    let title = row.iter().find(|cell| cell.ends_with("=1+1,\"<script>")).unwrap();
    assert!(!title.starts_with('='), "a spreadsheet would run {title}");
    assert!(!rig.admin("/").await.text().contains("=1+1"));
}
