//! What the proxy says that it sent, in the access log and the statistics, against what clients got.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::rig::{Blog, FEED, HOST, Page, Rig};

async fn logged(mut rig: Rig) -> Vec<String> {
    rig.stop().await;
    let log = std::fs::read_to_string(rig.store_path().with_file_name("access.log")).unwrap();
    log.lines().map(str::to_owned).collect()
}

async fn logged_json(rig: Rig) -> Vec<Value> {
    logged(rig).await.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

const JSON_LOG: &str = "[log]\naccess = 'access.log'\nformat = 'json'";

/// Sends GETs on one connection, all at once, and counts the bytes that come back.
async fn received(rig: &Rig, requests: &[(&str, &str)]) -> u64 {
    let mut wire = String::new();
    for (at, (target, headers)) in requests.iter().enumerate() {
        let close = if at + 1 == requests.len() { "connection: close\r\n" } else { "" };
        wire += &format!("GET {target} HTTP/1.1\r\nhost: {HOST}\r\n{headers}{close}\r\n");
    }
    let mut stream = TcpStream::connect(rig.address()).await.unwrap();
    stream.write_all(wire.as_bytes()).await.unwrap();
    stream.read_to_end(&mut Vec::new()).await.unwrap() as u64
}

#[tokio::test]
async fn each_line_has_the_outcome_its_reason_and_the_bytes_on_the_socket() {
    let mut blog = Blog::rss().with_posts(5);
    let rules = "throttle = 'dry-run'\nthrottle_burst = 1\n[[upstream.feed]]\npath = '/old'\ngone = true";
    let rig = Rig::with(rules).top(JSON_LOG).serving(&blog).await;
    rig.origin.serve("/large", Page::new("text/css", "a{}".repeat(1 << 20)));
    let old = format!("if-none-match: {}\r\na-im: feed\r\n", rig.get(FEED).await.tag());
    let new = format!("if-none-match: {}\r\n", rig.show(blog.publish(1)).await.tag());
    let cached = format!("{old}via: 1.1 cache\r\n");

    let mut expected = Vec::new();
    for (target, headers, outcome, reason) in [
        (FEED, "accept-encoding: br\r\n", "whole", Some("not_asked")),
        (FEED, "", "whole", Some("would_throttle")),
        (FEED, &old, "delta", None),
        (FEED, &new, "not_modified", None),
        (FEED, &cached, "whole", Some("via_cache")),
        ("/old", "", "gone", None),
        ("/large", "accept-encoding: gzip\r\n", "passed", None),
        ("/large", "", "passed", None),
        (FEED, "host: twice\r\n", "error", None),
    ] {
        expected.push(json!([outcome, reason, received(&rig, &[(target, headers)]).await]));
    }
    let lines = logged_json(rig).await;
    let said: Vec<_> = lines[2..].iter().map(|line| json!([line["outcome"], line["reason"], line["sent"]])).collect();
    assert_eq!(said, expected);
    assert!(lines.iter().all(|line| line["address"].is_null()));
}

#[tokio::test]
async fn the_combined_format_keeps_others_text_in_its_field_and_shows_no_token() {
    let top = "trusted_proxies = ['127.0.0.1']\n[log]\naccess = 'access.log'\naddresses = 'network'";
    let rig = Rig::setup().top(top).serving(&Blog::rss().with_posts(1)).await;
    let ask = rig.get("/feed?token=hunter2").header("user-agent", "a\" \t\\b");
    let ask = ask.header("referer", "https://r.example/?key=hunter2").header("x-forwarded-for", "10.1.1.1, 192.0.2.77");
    let length = ask.await.wire.len();
    let line = format!(
        r#"192.0.2.0 - - [01/Jan/2026:00:00:00 +0000] "GET /feed?token=* HTTP/1.1" 200 {length} "https://r.example/?key=*" "a\x22 \x09\x5Cb" "{HOST}" whole not_asked"#
    );
    assert_eq!(logged(rig).await, [line]);
}

#[tokio::test]
async fn a_stale_answer_is_marked_in_either_format() {
    for format in ["combined", "json"] {
        let top = format!("[log]\naccess = 'access.log'\nformat = '{format}'");
        let rig = Rig::setup().top(&top).serving(&Blog::rss().with_posts(1)).await;
        let tag = rig.get(FEED).await.tag().to_owned();
        rig.show(Page::status(500)).await;
        rig.get(FEED).having(&tag).await;
        if format == "json" {
            let marks: Vec<_> =
                logged_json(rig).await.iter().map(|line| json!([line["reason"], line["stale"]])).collect();
            assert_eq!(json!(marks), json!([["not_asked", null], ["not_asked", "failing"], [null, "failing"]]));
        } else {
            let lines = logged(rig).await;
            let ends: Vec<_> = lines.iter().map(|line| line.rsplit_once("\" ").unwrap().1).collect();
            assert_eq!(ends, ["whole not_asked", "whole not_asked,stale", "not_modified stale"]);
        }
    }
}

#[tokio::test]
async fn an_access_log_that_cannot_be_opened_is_named_at_the_start() {
    let mut rig = Rig::setup().start().await;
    rig.setup = Rig::setup().top("[log]\naccess = 'no/such/folder/access.log'");
    let started =
        deltafeed::internals::server::start(rig.config(), deltafeed::internals::runtime::clock::Clock::System).await;
    let message = started.err().unwrap().to_string();
    assert!(message.contains("cannot open the access log") && message.contains("no/such/folder"), "{message}");
}
