//! Advice: it is given when it is due, its lines can be pasted, and pasting them ends it.

mod unstable;

use std::time::Duration;

use deltafeed::internals::core::cost::{Server, Transport};
use serde_json::Value;

use crate::admin::first_feed;
use crate::rig::{Blog, DAY, FEED, Format, HOUR, Page, RequestBuilder, Rig, START, Setup, Time, http_date};

/// A [`Blog`]'s posts are then `silence` old, to the day.
fn after(silence: Duration) -> Setup {
    Rig::setup().admin("").at(START - 364 * DAY + silence)
}

async fn fresh(upstream: &str, page: impl Into<Page>) -> Rig {
    after(DAY).upstream(upstream).serving(page).await
}

async fn poll(times: usize, ask: impl Fn() -> RequestBuilder) {
    for _ in 0..times {
        ask().await;
    }
}

/// Polls as a reader that sends validators.
async fn check(rig: &Rig, target: &str, times: usize) {
    let first = rig.get(target).await;
    poll(times, || rig.get(target).having(first.tag())).await;
}

async fn advice(rig: &Rig) -> Vec<Value> {
    rig.api("/api/advice").await["advice"].as_array().unwrap().clone()
}

async fn of_kind(rig: &Rig, kind: &str) -> Vec<Value> {
    advice(rig).await.into_iter().filter(|each| each["kind"] == kind).collect()
}

async fn only(rig: &Rig, kind: &str) -> Value {
    let found = of_kind(rig, kind).await;
    assert_eq!(found.len(), 1, "{kind} among {:#?}", advice(rig).await);
    assert!(found[0]["saving"].as_u64().unwrap() > 0);
    found[0].clone()
}

async fn assert_pasting_ends(rig: &mut Rig, given: &Value) {
    rig.setup = rig.setup.clone().upstream(given["config"].as_str().expect("nothing to paste"));
    rig.restart().await;
    assert_ne!(rig.api("/api/feeds").await["matching"], 0, "the figures are gone, and the advice with them");
    assert_eq!(of_kind(rig, given["kind"].as_str().unwrap()).await, [] as [Value; 0]);
}

/// Shows `page(1)` to `page(6)` to a reader with validators.
async fn watch(upstream: &str, page: impl Fn(u32) -> Page) -> Rig {
    let rig = fresh(upstream, page(0)).await;
    let mut last = rig.get(FEED).await;
    for fetch in 1..=6 {
        rig.update(page(fetch));
        last = rig.get(FEED).having(last.tag()).await;
    }
    rig
}

fn rewritten(blog: &Blog, old: &str, new: &str) -> Page {
    Page::new(blog.format.media_type(), blog.render().replace(old, new))
}

fn changed(blog: &Blog, times: u32, change: fn(&mut Blog) -> &mut Blog) -> Blog {
    let mut blog = blog.clone();
    for _ in 0..times {
        change(&mut blog);
    }
    blog
}

fn with_counter(blog: &Blog, count: u32) -> Page {
    let counter = format!("<slash:comments xmlns:slash='urn:slash'>{count}</slash:comments></item>");
    rewritten(blog, "</item>", &counter)
}

#[tokio::test]
async fn a_lively_feed_with_good_readers_needs_no_advice() {
    let rig = fresh("", &Blog::rss().with_posts(3)).await;
    check(&rig, FEED, 40).await;
    assert_eq!(rig.api("/api/feeds").await["feeds"][0]["requests"], 41);
    assert_eq!(advice(&rig).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_dormant_feed_saves_all_but_a_poll_a_week() {
    let mut rig = after(3 * 365 * DAY).serving(&Blog::rss().with_posts(3)).await;
    check(&rig, FEED, 9).await;
    let given = only(&rig, "dormant").await;
    assert_eq!(given["finding"], "Dormant for three years");
    let feed = rig.api(&first_feed(&rig).await).await;
    assert_eq!(feed["advice"][0], given);
    // Ten polls in what counts as a day, of which a seventh of one is left.
    let share = 30.0 * (1.0 - 1.0 / 70.0);
    let expected = feed["sent"].as_f64().unwrap() * share;
    assert!((given["saving"].as_f64().unwrap() - expected).abs() < 2.0, "{given} against {expected}");
    let bodies = Transport::Http.poll(Server::Nginx, 0, expected as u64).bodies;
    let on_wire = bodies as f64 + 10.0 * share * Transport::Http.connection(Server::Nginx) as f64;
    assert!((given["wire_saving"].as_f64().unwrap() - on_wire).abs() < 2.0, "{given} against {on_wire}");
    assert_pasting_ends(&mut rig, &given).await;
    assert_eq!(advice(&rig).await, [] as [Value; 0]);
}

#[tokio::test]
async fn many_quiet_feeds_get_one_rule_for_all_which_comes_first() {
    let mut rig = after(100 * DAY).start().await;
    for path in ["/a", "/b", "/c"] {
        rig.origin.serve(path, &Blog::rss().with_posts(3));
        check(&rig, path, 5).await;
    }
    let given = of_kind(&rig, "quiet").await;
    let savings: Vec<_> = given.iter().map(|each| each["saving"].as_u64().unwrap()).collect();
    assert_eq!((given.len(), &given[0]["feed"]), (4, &Value::Null));
    assert_eq!(given[1]["finding"], "No new post for three months");
    assert_eq!(savings[0], savings[1..].iter().sum::<u64>());
    assert_pasting_ends(&mut rig, &given[0]).await;
}

#[tokio::test]
async fn an_odd_address_gets_a_rule_that_fits_it_or_none() {
    for (target, has_rule) in [("/it's/a\\b/caf%C3%A9", true), ("/?feed=rss2", true), ("/a*", false), ("/a%2Ab", false)]
    {
        let mut rig = after(100 * DAY).start().await;
        rig.origin.serve(target.split('?').next().unwrap(), &Blog::rss().with_posts(3));
        check(&rig, target, 5).await;
        let given = only(&rig, "quiet").await;
        assert_eq!(given["config"].is_string(), has_rule, "{given}");
        if has_rule {
            assert_pasting_ends(&mut rig, &given).await;
        }
    }
}

#[tokio::test]
async fn a_rule_names_the_upstream_that_it_goes_under() {
    let mut rig = after(100 * DAY).serving(&Blog::rss().with_posts(3)).await;
    let second = format!("[[upstream]]\nurl = '{}'\nhosts = ['blog.example']", rig.origin.url());
    rig.setup = rig.setup.clone().upstream(&second);
    rig.restart().await;
    check(&rig, FEED, 5).await;
    rig.get(FEED).a_im().since(&http_date(Time(0))).header("via", "1.1 edge").await;
    for given in [only(&rig, "quiet").await, only(&rig, "via_cache").await] {
        let config = given["config"].as_str().unwrap();
        assert!(config.contains("upstream number 2") && !config.contains("number 1"), "{config}");
        assert_pasting_ends(&mut rig, &given).await;
    }
}

#[tokio::test]
async fn a_counter_in_every_item_is_named_and_ignoring_it_brings_304s() {
    let blog = Blog::rss().with_posts(5);
    let page = |fetch| with_counter(&changed(&blog, fetch, Blog::rebuild), fetch);
    let mut rig = watch("ignore = ['ttl']", page).await;
    let given = only(&rig, "churn").await;
    assert_eq!(given["finding"], "Every item changes on each fetch: ignore `slash:comments`");
    assert!(given["config"].as_str().unwrap().contains(r#"ignore = ["ttl", "slash:comments"]"#));
    assert_pasting_ends(&mut rig, &given).await;
    let settled = rig.show(page(7)).await;
    rig.update(page(8));
    assert_eq!(rig.get(FEED).having(settled.tag()).await.status, 304);
}

#[tokio::test]
async fn stamps_in_the_head_and_in_json_are_found_too() {
    let (rss, json) = (Blog::rss().with_posts(5), Blog::new(Format::Json).with_posts(5));
    let mut rig = watch("", |fetch| rewritten(&rss, "<channel>", &format!("<channel><built at='{fetch}'/>"))).await;
    let given = only(&rig, "churn").await;
    assert_eq!(given["finding"], "The feed's head changes on each fetch: ignore `built`");
    assert_pasting_ends(&mut rig, &given).await;

    let mut rig = watch("", |fetch| rewritten(&json, "\"id\"", &format!("\"_views\":{fetch},\"id\""))).await;
    let given = only(&rig, "churn").await;
    assert_eq!(given["finding"], "Every item changes on each fetch: ignore `_views`");
    assert_pasting_ends(&mut rig, &given).await;
}

#[tokio::test]
async fn real_edits_are_not_churn_even_beside_a_counter() {
    let blog = Blog::rss().with_posts(5);
    let rig = watch("", |fetch| with_counter(&changed(&blog, fetch, |blog| blog.edit(3)), fetch)).await;
    assert_eq!(rig.api(&first_feed(&rig).await).await["version"], 7);
    assert_eq!(of_kind(&rig, "churn").await, [] as [Value; 0]);
}

#[tokio::test]
async fn wasteful_pollers_are_estimated_or_taken_from_the_dry_run() {
    for (upstream, words) in [("", "Downloaded in full 60 times"), ("throttle = 'dry-run'", "The dry run would have")] {
        let mut rig = fresh(upstream, &Blog::rss().with_posts(5)).await;
        poll(60, || rig.get(FEED)).await;
        let given = only(&rig, "wasteful").await;
        assert!(given["finding"].as_str().unwrap().starts_with(words), "{given}");
        assert_pasting_ends(&mut rig, &given).await;
    }
}

#[tokio::test]
async fn whatever_keeps_deltas_and_compression_off_is_named() {
    for (upstream, header, kind) in [
        ("deltas = false", "x-nothing", "deltas_off"),
        ("compress = false", "x-nothing", "compression_off"),
        ("", "via", "via_cache"),
    ] {
        let mut blog = Blog::rss().with_posts(5);
        let mut rig = fresh(upstream, &blog).await;
        let first = rig.get(FEED).header("accept-encoding", "gzip").await;
        rig.update(blog.publish(1));
        rig.get(FEED).a_im().having(first.tag()).header(header, "1.1 edge").await;
        let given = only(&rig, kind).await;
        assert_pasting_ends(&mut rig, &given).await;
    }
}

#[tokio::test]
async fn an_opaque_feed_is_explained_and_has_no_rule() {
    let broken = |blog: &Blog| rewritten(blog, "</guid>", "</id>");
    let mut blog = Blog::rss().with_posts(5);
    let rig = fresh("", broken(&blog)).await;
    let first = rig.get(FEED).await;
    rig.update(broken(blog.publish(1)));
    rig.get(FEED).a_im().having(first.tag()).await;
    let given = only(&rig, "opaque").await;
    assert!(given["finding"].as_str().unwrap().contains("its markup is broken at byte"), "{given}");
    assert_eq!(given["config"], Value::Null);
}

#[tokio::test]
async fn a_removed_feed_may_be_ended_for_its_host_alone_unless_the_rule_would_end_another_there() {
    for has_neighbour in [false, true] {
        let blog = Blog::rss().with_posts(3);
        // A background fetch would find that the neighbour's feed is removed too.
        let mut rig = fresh("background = false", &blog).await;
        rig.get(FEED).await;
        rig.get(FEED).header("host", "myblog.example").await.full();
        if has_neighbour {
            rig.get(&format!("{FEED}?tag=news")).await.full();
        }
        rig.update(Page::status(404));
        for _ in 0..3 {
            assert_eq!(rig.get(FEED).await.status, 404);
            rig.advance(HOUR);
        }
        let given = only(&rig, "removed").await;
        assert_eq!(given["config"].is_null(), has_neighbour, "{given}");
        if !has_neighbour {
            assert_pasting_ends(&mut rig, &given).await;
            rig.update(&blog);
            assert_eq!(rig.get(FEED).await.status, 410);
            assert_eq!(rig.get(FEED).header("host", "myblog.example").await.status, 200);
        }
    }
}
