//! The metrics of the running process, `/readyz` and `/api/status`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::rig::{Blog, FEED, HOST, MINUTE, Page, REFRESH, RequestBuilder, Rig, SECOND, START};

/// The sum of a metric's series whose labels contain `labels`, if there are any.
pub async fn sample(rig: &Rig, name: &str, labels: &str) -> Option<f64> {
    let (metrics, name) = (rig.admin("/metrics").await, format!("deltafeed_{name}"));
    let samples = metrics.text().lines().filter_map(|line| line.rsplit_once(' '));
    let matching = samples.filter(|(series, _)| series.split('{').next() == Some(&name) && series.contains(labels));
    matching.map(|(_, value)| value.parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
}

async fn two_sites() -> Rig {
    let mut rig = Rig::setup().admin("").serving(&Blog::rss().with_posts(2)).await;
    let second = format!("[[upstream]]\nurl = '{}'\nhosts = ['*.shop.example']", rig.origin.url());
    rig.setup = Rig::with(&format!("hosts = ['{HOST}']\nbackground = false\n{second}")).admin("");
    rig.reload().await;
    rig
}

#[tokio::test]
async fn responses_count_by_upstream_and_status_class_across_reloads() {
    let rig = two_sites().await;
    rig.origin.serve("/broken", Page::status(500));
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.get(FEED).having(&tag).await;
    rig.reload().await;
    rig.show(Page::status(502)).await;
    for host in ["a.shop.example", "b.shop.example"] {
        rig.get("/broken").header("host", host).await;
    }
    assert_eq!(rig.get("/").header("host", "made-up.example").await.status, 421);

    let url = rig.origin.url();
    for (upstream, site, class, count) in [
        (&*url, HOST, "2xx", 2.0),
        (&url, HOST, "3xx", 1.0),
        (&url, HOST, "5xx", 0.0),
        (&url, "*.shop.example", "5xx", 2.0),
        ("none", "none", "4xx", 1.0),
    ] {
        let labels = format!(r#"upstream="{upstream}",site="{site}",class="{class}""#);
        assert_eq!(sample(&rig, "upstream_responses_total", &labels).await, Some(count), "{labels}");
    }
    assert_eq!(sample(&rig, "upstream_responses_total", "").await, sample(&rig, "requests_total", "").await);
    assert_eq!(sample(&rig, "upstream_stale_responses_total", HOST).await, Some(1.0));
    let metrics = rig.admin("/metrics").await;
    assert!(!metrics.text().contains("made-up") && !metrics.text().contains("a.shop"), "a client named a series");
}

#[tokio::test]
async fn latency_is_the_wait_for_the_head_and_the_connection_is_open_meanwhile() {
    let rig = two_sites().await;
    rig.origin.hang();
    let waiting = rig.get("/page").spawn();
    rig.origin.received(1).await;
    assert_eq!(sample(&rig, "open_connections", "").await, Some(1.0));
    rig.advance(3 * SECOND);
    rig.origin.release();
    waiting.await.unwrap();
    for (bound, count) in [("2.5", 0.0), ("5.0", 1.0), ("+Inf", 1.0)] {
        let bucket = sample(&rig, "response_duration_seconds_bucket", &format!("le=\"{bound}\"")).await;
        assert_eq!(bucket, Some(count), "{bound}");
    }
    assert_eq!(sample(&rig, "response_duration_seconds_sum", "cache=\"miss\"").await, Some(3.0));
    assert_eq!(sample(&rig, "upstream_wait_seconds_total", HOST).await, Some(3.0));
    rig.run_until_idle().await;
    assert_eq!(sample(&rig, "open_connections", "").await, Some(0.0));
}

#[tokio::test]
async fn a_store_that_takes_no_writes_is_down_and_the_node_is_not_ready() {
    let mut blog = Blog::rss().with_posts(2);
    let rig = Rig::with("background = false").on_a_file().admin("token = 'correct-horse-battery'").serving(&blog).await;
    let with_token = |route: &str| rig.admin(route).header("authorization", "Bearer correct-horse-battery");
    let store = async || with_token("/api/status").await.json()["store"].clone();
    rig.get(FEED).await;
    assert_eq!((rig.admin("/readyz").await.status, &store().await["error"]), (200, &json!(null)));
    assert!(store().await["size"].as_u64().unwrap() > 0 && store().await["feeds"] == 1);

    let file = rusqlite::Connection::open(rig.store_path()).unwrap();
    file.execute_batch("CREATE TRIGGER full BEFORE INSERT ON revision BEGIN SELECT raise(FAIL, 'no room'); END")
        .unwrap();
    assert_eq!(rig.show(blog.publish(1)).await.full(), [3, 2, 1]);
    assert!(store().await["error"].as_str().unwrap().contains("no room"));
    let (unready, metrics) = (rig.admin("/readyz").await, with_token("/metrics").await);
    assert_eq!((unready.status, unready.json()), (503, json!({"error": "not ready: the store is unavailable"})));
    assert!(metrics.text().contains("\ndeltafeed_store_up 0\n"));
    assert!(metrics.text().contains("\ndeltafeed_store_failed_writes_total 1\n"));
    for (route, status) in [("/healthz", 200), ("/readyz?exclude=store", 200), ("/readyz?exclude=stor", 400)] {
        assert_eq!(rig.admin(route).await.status, status, "{route}");
    }
    rig.advance(5 * MINUTE);
    assert_eq!(rig.admin("/readyz").await.status, 200, "a node without traffic gets another chance");

    rig.show(blog.publish(1)).await;
    assert_eq!(rig.admin("/readyz").await.status, 503);
    file.execute_batch("DROP TRIGGER full").unwrap();
    rig.advance(REFRESH);
    rig.get(FEED).await;
    assert_eq!(rig.admin("/readyz").await.status, 200);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_dead_valkey_is_down_without_any_request() {
    let mut rig = Rig::setup().nodes(1).admin("").start().await;
    assert_eq!(sample(&rig, "store_up", "").await, Some(1.0));
    rig.valkey_mut().kill();
    assert_eq!((sample(&rig, "store_up", "").await, sample(&rig, "store_size_bytes", "").await), (Some(0.0), None));
    assert_eq!(rig.admin("/readyz").await.status, 503);
}

#[tokio::test]
async fn a_failing_origin_leaves_the_node_ready() {
    let mut rig = two_sites().await;
    rig.origin.die().await;
    assert_eq!(rig.get(FEED).await.status, 502);
    let from_a_balancer = RequestBuilder::new(rig.admin_address(), "GET", "/readyz").header("host", "10.0.0.7");
    assert_eq!(from_a_balancer.await.text(), "ok\n");
}

#[tokio::test]
async fn damaged_statistics_cost_the_scrape_nothing_else() {
    let mut rig = Rig::setup().on_a_file().admin("").start().await;
    rig.stop().await;
    std::fs::write(rig.store_path().with_extension("statistics.db"), "not a database, and long enough to tell")
        .unwrap();
    rig.resume().await;
    assert_eq!(sample(&rig, "statistics_saving", "").await, Some(0.0));
    assert_eq!(sample(&rig, "store_up", "").await, Some(1.0));
    assert!(rig.api("/api/status").await["statistics"]["error"].as_str().unwrap().contains("statistics.db"));
}

#[tokio::test]
async fn a_fresh_install_says_where_it_listens_and_what_to_try() {
    let rig = two_sites().await;
    let (status, address) = (rig.api("/api/status").await, rig.address());
    assert_eq!(json!([status["listen"], status["upstreams"]]), json!([[format!("http://{address}")], 2]));
    assert_eq!(status["examples"][1], json!({"origin": rig.origin.url(), "hosts": ["*.shop.example"]}));
    assert!(status["try"].as_str().unwrap().ends_with(&format!("'::{address}' 'http://{HOST}/feed/'")), "{status}");
    assert_eq!(sample(&rig, "build_info", env!("CARGO_PKG_VERSION")).await, Some(1.0));
    assert_eq!(sample(&rig, "start_time_seconds", "").await, Some(START.seconds() as f64));
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let rig =
        Rig::with("[[upstream]]\nurl = 'unix:/no/\"such\\ socket'\nhosts = ['odd.example']").admin("").start().await;
    rig.get(FEED).header("host", "odd.example").await;
    let metrics = rig.admin("/metrics").await;
    assert!(metrics.text().contains(r#"upstream="unix:/no/\"such\\ socket""#));
    let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(&metrics.body).unwrap();
    assert!(promtool.wait().unwrap().success());
}
