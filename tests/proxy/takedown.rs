//! Erasing one post from every feed of a host.

use serde_json::{Value, json};

use crate::rig::{Answer, Page, RequestBuilder, Rig, SECOND};

/// An id, a link and a title.
type Item = [String; 3];

fn post(n: u32) -> Item {
    [format!("http://blog.example/?p={n}"), format!("https://blog.example/post-{n}/"), format!("Tom &amp; Jerry {n}")]
}

/// As WordPress's RDF has it over plain HTTP.
fn by_link(n: u32) -> Item {
    let link = format!("http://blog.example/post-{n}/");
    [link.clone(), link, format!("<![CDATA[Tom &#038; Jerry {n}]]>")]
}

fn feed(items: impl IntoIterator<Item = Item>) -> Page {
    let item =
        |[id, link, title]: Item| format!("<item><guid>{id}</guid><link>{link}</link><title>{title}</title></item>");
    let items: String = items.into_iter().map(item).collect();
    Page::new("application/rss+xml", format!("<rss version='2.0'><channel><title>T</title>{items}</channel></rss>"))
}

async fn store(rig: &Rig, path: &str, page: Page) {
    rig.origin.serve(path, page);
    assert_eq!(rig.get(path).await.status, 200);
}

async fn take_down(rig: &Rig, url: &str, item: &str) -> Answer {
    rig.advance(SECOND);
    let order = json!({ "url": url, "scope": "item", "item": item }).to_string();
    RequestBuilder::new(rig.admin_address(), "POST", "/api/erase").header("host", "localhost").body(order).await
}

fn urls(paths: &[&str]) -> Value {
    paths.iter().map(|path| format!("http://blog.example{path}")).collect()
}

async fn history(rig: &Rig, path: &str) -> String {
    rig.get(&format!("{path}?df-since=2020-01-01")).await.text().to_string()
}

async fn leaves_every_feed_that_holds_it(rig: &Rig, name: &str) {
    store(rig, "/feed", feed([2, 1].map(post))).await;
    store(rig, "/rdf", feed([2, 1].map(by_link))).await;
    store(rig, "/tag", feed([post(2)])).await;
    rig.origin.serve("/feed", feed([3, 2].map(post)));
    rig.origin.serve("/rdf", feed([3, 2].map(by_link)));
    rig.origin.take_requests();

    let answer = take_down(rig, "Blog.Example:8443", name).await;
    let expected = json!({ "feeds": 2, "erased": urls(&["/feed", "/rdf"]), "not_erased": [] });
    assert_eq!((answer.status, answer.json()), (200, expected), "{name}");
    assert!(rig.origin.take_requests().iter().all(|request| request.target != "/tag"));
    for path in ["/feed", "/rdf"] {
        let history = history(rig, path).await;
        assert!(history.contains("Jerry 2") && !history.contains("Jerry 1"), "{history}");
    }
}

#[tokio::test]
async fn a_post_leaves_every_feed_that_holds_it_whichever_of_its_names_is_given() {
    for name in ["http://blog.example/?p=1", "https://blog.example/?p=1", "https://blog.example/post-1/"] {
        leaves_every_feed_that_holds_it(&Rig::with("views = true").admin("").start().await, name).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_post_leaves_every_feed_on_valkey() {
    let rig = Rig::with("views = true").admin("").nodes(2).start().await;
    leaves_every_feed_that_holds_it(&rig, "http://blog.example/?p=1").await;
}

#[tokio::test]
async fn another_site_keeps_its_item_with_the_same_id_even_under_a_shared_host() {
    let rig = Rig::setup().top("trusted_proxies = ['127.0.0.1']").admin("").start().await;
    store(&rig, "/feed", feed([2, 1].map(post))).await;
    for host in ["www.blog.example", "blog.example.net"] {
        rig.get("/feed").header("host", host).await;
    }
    rig.get("/feed").header("x-forwarded-host", "shop.example").await;
    rig.get("/feed").header("host", "backend").header("x-forwarded-host", "blog.example").await;
    rig.origin.serve("/feed", feed([3, 2].map(post)));

    let erased = async |host| take_down(&rig, host, "http://blog.example/?p=1").await.json()["erased"].clone();
    assert_eq!(erased("https://blog.example/").await, urls(&["/feed", "/feed"]));
    assert_eq!(erased("shop.example").await, json!(["http://shop.example/feed"]));
    assert_eq!(take_down(&rig, "example", "http://blog.example/?p=1").await.status, 404);
    assert_eq!(take_down(&rig, "blog.example", "http://blog.example/?p=9").await.status, 404);
}

#[tokio::test]
async fn a_feed_that_still_lists_the_post_is_named_with_what_to_do_and_the_others_are_done() {
    let rig = Rig::setup().admin("").start().await;
    store(&rig, "/feed", feed([2, 1].map(post))).await;
    store(&rig, "/rdf", feed([2, 1].map(by_link))).await;
    rig.origin.serve("/feed", feed([post(2)]));

    let answer = take_down(&rig, "blog.example", "http://blog.example/?p=1").await;
    let report = answer.json();
    assert_eq!((answer.status, &report["feeds"], &report["erased"]), (409, &json!(1), &urls(&["/feed"])));
    assert_eq!(report["not_erased"][0]["feed"], "http://blog.example/rdf");
    let cause = report["not_erased"][0]["error"].as_str().unwrap();
    assert!(cause.contains("still serves") && cause.contains("as \"http://blog.example/post-1/\""), "{cause}");

    rig.origin.serve("/rdf", feed([by_link(2)]));
    let answer = take_down(&rig, "blog.example", "http://blog.example/post-1/").await;
    assert_eq!((answer.status, &answer.json()["erased"]), (200, &urls(&["/rdf"])));
}

#[tokio::test]
async fn an_item_that_only_resembles_the_post_stays() {
    let item = |id: &str, link: &str, title: &str| [id.into(), format!("http://blog.example/{link}"), title.into()];
    let rig = Rig::with("views = true").admin("").start().await;
    let before = [
        ("/show", vec![item("s2", "", "Two"), item("s1", "", "One")]),
        ("/other-show", vec![item("o1", "", "Pilot")]),
        ("/posts", vec![item("1", "tides", "Tides")]),
        ("/jobs", vec![item("1", "cook", "Cook wanted")]),
        ("/links", vec![item("l1", "tides", "Worth reading")]),
    ];
    for (path, items) in before {
        store(&rig, path, feed(items.clone())).await;
        rig.origin.serve(path, feed([item("new", "new", "New")].into_iter().chain(items.into_iter().rev().skip(1))));
    }
    // The episodes all link to the home page.
    let answer = take_down(&rig, "blog.example", "s1").await;
    assert_eq!((answer.status, &answer.json()["erased"]), (200, &urls(&["/show"])));

    let answer = take_down(&rig, "blog.example", "http://blog.example/cook").await;
    assert_eq!((answer.status, &answer.json()["erased"]), (409, &urls(&["/jobs"])));
    assert!(answer.json()["error"].as_str().unwrap().contains("/posts has the same id or link, but may be another"));

    let answer = take_down(&rig, "blog.example", "l1").await;
    assert_eq!((answer.status, &answer.json()["erased"]), (409, &urls(&["/links"])));
    assert!(history(&rig, "/posts").await.contains("Tides"));
}

#[tokio::test]
async fn a_feed_that_cannot_be_split_and_names_the_post_is_reported() {
    let rig = Rig::setup().admin("").start().await;
    store(&rig, "/feed", feed([2, 1].map(post))).await;
    let item = "<item><link>https://blog.example/post-1/</link></channel><channel></item>";
    let opaque = format!("<rss version='2.0'><channel><title>T</title>{item}</channel></rss>");
    store(&rig, "/opaque", Page::new("application/rss+xml", opaque)).await;
    rig.origin.serve("/feed", feed([post(2)]));

    let answer = take_down(&rig, "blog.example", "http://blog.example/?p=1").await;
    assert_eq!((answer.status, &answer.json()["not_erased"][0]["feed"]), (409, &json!("http://blog.example/opaque")));
}
