//! The operator hears of every feed that passes through unshared, with its cause and its cure, and without its tokens.

use serde_json::Value;

use crate::freshness::fetches;
use crate::rig::{Blog, FEED, HOUR, Page, Rig, Validators};

const SECRET: &str = "9f86d081884c7d659a2f";

fn page() -> Page {
    Blog::rss().with_posts(3).page()
}

async fn advice(rig: &Rig) -> Vec<Value> {
    let all = rig.api("/api/advice").await["advice"].as_array().unwrap().clone();
    all.into_iter().filter(|each| each["kind"] == "unshared").collect()
}

/// A firewall that turns our own fetch away.
fn behind_firewall(rig: &Rig) {
    rig.origin.choose(FEED, |request| match request.headers().get("user-agent") {
        Some(agent) if agent.as_bytes().starts_with(b"deltafeed/") => Page::status(403),
        _ => page().validators(Validators::Honest),
    });
}

/// Requires that two requests with this header are counted for one feed, and that all reports give this cause.
async fn assert_reported(rig: &Rig, header: &str, name: &str, cause: &str, cure: &str) {
    rig.get(FEED).header(header, "1").await.full();
    let probed = rig.get(FEED).header(header, "1").header("a-im", "feed, df-probe").await;
    assert_eq!(probed.header("deltafeed-unshared"), Some(name));
    assert_eq!(rig.api("/api/summary").await["feeds"], 1, "{name}");
    let row = &rig.api("/api/feeds").await["feeds"][0];
    let [given] = &advice(rig).await[..] else { panic!("not one piece of advice for {name}") };
    assert_eq!(
        (&row["address"], &row["requests"], &row["id"]),
        (&"blog.example/feed".into(), &2.into(), &given["feed"])
    );
    assert_eq!(rig.api(&format!("/api/feeds/{}", row["id"].as_str().unwrap())).await["advice"][0], *given);
    for text in [row["suspended"].to_string(), format!("{} {}", given["finding"], given["remedy"])] {
        assert!(text.contains(cause) && text.contains(cure), "{text}");
    }
}

#[tokio::test]
async fn each_cause_is_named_with_its_cure() {
    for (settings, header, said, name, cause, cure) in [
        ("", "x-other", ("set-cookie", "id=1"), "set_cookie", "`Set-Cookie`", "`public = true`"),
        ("", "x-other", ("cache-control", "private"), "private", "`Cache-Control: private`", "`public = true`"),
        ("", "x-other", ("cache-control", "no-store"), "no_store", "`Cache-Control: no-store`", "`public = true`"),
        ("", "x-other", ("vary", "*"), "vary", "`Vary`", "`public = true`"),
        ("", "cookie", ("x-other", "1"), "cookie", "`Cookie`", "`ignore_cookies = true`"),
        ("", "authorization", ("x-other", "1"), "authorization", "`Authorization`", "credential"),
        ("", "x-api-key", ("x-other", "1"), "private_headers", "`private_headers`", "credential"),
        ("private = true", "x-other", ("x-other", "1"), "private_setting", "`private = true`", "remove"),
        ("max_feed_size = \"100B\"", "x-other", ("x-other", "1"), "too_large", "over `max_feed_size`", "Raise"),
    ] {
        let rig = Rig::with(settings).admin("").serving(page().header(said.0, said.1)).await;
        assert_reported(&rig, header, name, cause, cure).await;
    }
    let rig = Rig::setup().admin("").start().await;
    behind_firewall(&rig);
    assert_reported(&rig, "accept-language", "fetch_403", "403 to deltafeed's own fetch", "firewall").await;
}

#[tokio::test]
async fn the_advised_rule_shares_the_feed_and_ends_the_advice() {
    let private = page().header("set-cookie", "id=1").header("cache-control", "no-store");
    for was_shared in [false, true] {
        let mut rig = Rig::setup().admin("").serving(if was_shared { page() } else { private.clone() }).await;
        rig.get(FEED).await;
        rig.show(private.clone()).await;
        rig.setup = rig.setup.clone().upstream(advice(&rig).await[0]["config"].as_str().unwrap());
        rig.reload().await;
        assert_eq!(rig.get(FEED).await.header("set-cookie"), None);
        let feeds = rig.api("/api/feeds").await;
        assert_eq!((&feeds["matching"], &feeds["feeds"][0]["suspended"]), (&1.into(), &Value::Null));
        assert_eq!((&feeds["feeds"][0]["requests"], advice(&rig).await), (&3.into(), Vec::new()));
    }
}

#[tokio::test]
async fn pages_are_not_listed() {
    let rig = Rig::setup().admin("").start().await;
    rig.origin.serve("/about", Page::new("text/html", "<p>Hello").header("set-cookie", "id=1"));
    rig.get("/about").await;
    rig.get("/about").header("cookie", "id=1").await;
    assert_eq!((&rig.api("/api/summary").await["feeds"], advice(&rig).await), (&0.into(), Vec::new()));
}

#[tokio::test]
async fn subscribers_tokens_make_one_row_and_are_nowhere_to_be_seen() {
    let mut rig = Rig::with("private_params = [\"author\"]").admin("").serving(page()).await;
    for member in 0..3 {
        rig.origin.serve(&format!("/p/{SECRET}{member}/feed"), page().header("cache-control", "private"));
        rig.get(&format!("/p/{SECRET}{member}/feed")).await.full();
        rig.get(&format!("/feed?token={SECRET}{member}&cat=2")).await.full();
        rig.get(&format!("/feed?author=sesame{member}")).await.full();
    }
    let feeds = rig.api("/api/feeds").await;
    let mut rows: Vec<_> = feeds["feeds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {}", row["address"], row["requests"]))
        .collect();
    rows.sort();
    assert_eq!(
        rows,
        ["feed?author=*", "feed?token=*&cat=2", "p/*/feed"].map(|path| format!("\"blog.example/{path}\" 3"))
    );
    let mut seen = format!("{feeds} {:?}", advice(&rig).await);
    rig.stop().await;
    for file in std::fs::read_dir(rig.store_path().parent().unwrap()).unwrap() {
        seen += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(!seen.contains(SECRET) && !seen.contains("sesame") && !seen.contains("Field notes"));
}

#[tokio::test]
async fn a_fetch_that_is_turned_away_is_tried_ever_more_rarely() {
    let rig = Rig::setup().start().await;
    behind_firewall(&rig);
    for _ in 0..24 {
        rig.get(FEED).header("accept-language", "nl").await.full();
        rig.advance(HOUR);
    }
    assert_eq!(fetches(&rig).len(), 24 + 3);
}

#[tokio::test]
async fn a_reload_or_a_head_of_a_page_costs_the_origin_no_fetch_of_ours() {
    let rig = Rig::setup().start().await;
    for path in ["/about", "/style.css"] {
        rig.origin.serve(path, Page::new("text/html", "<p>Hello").validators(Validators::Frozen));
    }
    assert_eq!(rig.request("HEAD", "/about").await.status, 200);
    assert_eq!(rig.get("/style.css").having("\"frozen\"").await.status, 304);
    assert_eq!(fetches(&rig).len(), 2);
}
