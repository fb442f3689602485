//! The tables of feeds and hosts, through the admin port: searching, sorting, and one customer's figures.

use serde_json::{Value, json};

use crate::rig::{Blog, FEED, HOUR, RequestBuilder, Rig};

async fn open() -> Rig {
    Rig::setup().top("trusted_proxies = ['127.0.0.1']").admin("").serving(&Blog::rss().with_posts(3)).await
}

fn poll(rig: &Rig, host: &str, target: &str) -> RequestBuilder {
    RequestBuilder::new(rig.address(), "GET", target).header("host", host)
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

async fn csv_column(rig: &Rig, route: &str, name: &str) -> Vec<String> {
    let table = rig.admin(route).await;
    let mut reader = csv::Reader::from_reader(&*table.body);
    let at = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|row| row.unwrap()[at].to_owned()).collect()
}

fn search(text: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("search", text).finish()
}

#[tokio::test]
async fn a_host_has_its_own_feeds_and_nothing_of_a_host_with_a_like_name() {
    let rig = open().await;
    rig.origin.serve("/comments", &Blog::rss().with_posts(1));
    for (host, target, agent) in [
        ("blog.example", FEED, "Both/1"),
        ("blog.example", "/comments", "Both/1"),
        ("BLOG.example", FEED, "Feedly/1.0 (7 subscribers)"),
        ("blog.example.:8080", FEED, "Port/1"),
        ("myblog.example", FEED, "Other/1"),
        ("blog.example.org", FEED, "Other/1"),
        ("www.blog.example", FEED, "Other/1"),
    ] {
        poll(&rig, host, target).header("user-agent", agent).await.full();
    }
    let hosts = rig.api("/api/hosts?sort=name").await;
    let names = ["blog.example", "blog.example.org", "myblog.example", "www.blog.example"];
    assert_eq!(column(&hosts["hosts"], "host"), json!(names));
    assert_eq!(column(&hosts["hosts"], "requests"), json!([4, 1, 1, 1]));
    assert_eq!(hosts["sum"], rig.api("/api/summary?period=30d").await["total"]);

    for name in ["blog.example", "BLOG.Example.:443", "https%3A%2F%2Fblog.example%2Ffeed"] {
        let host = rig.api(&format!("/api/hosts/{name}")).await;
        let figures = ["host", "feed_count", "requests", "subscribers", "top_feed_subscribers"].map(|it| &host[it]);
        assert_eq!(json!(figures), json!(["blog.example", 3, 4, 10, 8]));
        assert_eq!(column(&host["feeds"], "host"), json!(vec!["blog.example"; 3]));
        assert!(names[1..].iter().all(|other| !host.to_string().contains(other)));
        assert_eq!(csv_column(&rig, &format!("/api/feeds.csv?host={name}"), "host").await, ["blog.example"; 3]);
        assert_eq!(csv_column(&rig, &format!("/api/hosts.csv?host={name}"), "subscribers").await, ["10"]);
    }
    assert_eq!(rig.admin("/api/hosts/example").await.status, 404);
    assert_eq!(rig.api("/api/hosts?search=BLOG.example").await["matching"], 4);
    let pasted = rig.api(&format!("/api/hosts?{}", search("https://myblog.example/feed"))).await;
    assert_eq!((column(&pasted["hosts"], "host"), &pasted["other"]), (json!(["myblog.example"]), &Value::Null));
}

#[tokio::test]
async fn the_host_is_the_one_that_a_proxy_in_front_names() {
    let rig = open().await;
    for forwarded in ["One.example:443", "two.example", "=not a host"] {
        poll(&rig, "backend", FEED).header("x-forwarded-host", forwarded).await.full();
    }
    let hosts = rig.api("/api/hosts?sort=name").await;
    assert_eq!(column(&hosts["hosts"], "host"), json!(["backend", "one.example", "two.example"]));
    let found = rig.api(&format!("/api/feeds?{}", search("https://two.example/feed"))).await;
    assert_eq!(column(&found["feeds"], "host"), json!(["two.example"]));
}

#[tokio::test]
async fn a_host_that_serves_no_feed_gets_no_row_and_an_erased_one_loses_its_row() {
    let rig = open().await;
    for host in ["stays.example", "leaves.example"] {
        poll(&rig, host, FEED).await.full();
    }
    assert_eq!(poll(&rig, "made-up.example", "/no-such-feed").await.status, 404);
    let erase = RequestBuilder::new(rig.admin_address(), "POST", "/api/erase?scope=host&url=leaves.example");
    assert_eq!(erase.header("host", "localhost").await.status, 200);
    rig.tick().await;
    let hosts = rig.api("/api/hosts").await;
    assert_eq!((column(&hosts["hosts"], "host"), &hosts["other"]["requests"]), (json!(["stays.example"]), &json!(1)));
    assert_eq!(rig.admin("/api/hosts/leaves.example").await.status, 404);
}

#[tokio::test]
async fn a_pasted_url_finds_its_feed() {
    let mut rig = open().await;
    let token = "/p/9f86d081884c7d65/rss?u=swordfish";
    for target in [FEED, "/feed/atom", "/caf%C3%A9/rss?cat=2", token] {
        rig.origin.serve(target.split('?').next().unwrap(), &Blog::rss().with_posts(1));
        rig.get(target).await.full();
    }
    poll(&rig, "myblog.example", FEED).await.full();
    let (cafe, private) = ("blog.example/caf%C3%A9/rss?cat=2", "blog.example/p/*/rss?u=*");
    let cases: [(&str, &[&str]); 15] = [
        ("https://blog.example/feed", &["blog.example/feed"]),
        (" \tHTTP://Blog.Example:80/Feed#top\n", &["blog.example/feed"]),
        ("<feed://blog.example.:443/%66eed?>", &["blog.example/feed"]),
        ("https://blog.example/feed?utm_source=mail&df-since=3", &["blog.example/feed"]),
        ("https://blog.example/feed/", &["blog.example/feed", "blog.example/feed/atom"]),
        ("blog.example/feed", &["blog.example/feed", "blog.example/feed/atom", "myblog.example/feed"]),
        ("https://myblog.example", &["myblog.example/feed"]),
        ("https://blog.example/café/rss?utm_medium=x&cat=2", &[cafe]),
        ("blog.example/caf%c3%a9/rss?cat=2#x", &[cafe]),
        ("café", &[cafe]),
        ("https://blog.example/café/rss?cat=3", &[]),
        ("https://blog.example/p/9f86d081884c7d65/rss?u=swordfish", &[private]),
        // A guess at a token, or at its start, gets the same answer whether it is right or not.
        ("https://blog.example/p/0123456789abcdef/rss?u=wrong", &[private]),
        ("https://blog.example/p/9f86", &[]),
        ("https://log.example/feed", &[]),
    ];
    for _ in 0..2 {
        for (text, addresses) in cases {
            let found = rig.api(&format!("/api/feeds?sort=address&{}", search(text))).await;
            assert_eq!(column(&found["feeds"], "address"), json!(addresses), "{text}");
        }
        rig.restart().await;
    }
}

#[tokio::test]
async fn both_tables_sort_by_each_column_both_ways_and_no_page_repeats_a_row() {
    let rig = open().await;
    for number in 0..7 {
        let (mut blog, path) = (Blog::rss().with_posts(1 + number % 4), format!("/{number}.rss"));
        blog.title = ["zebra", "Ant", "mole"][number as usize % 3].to_owned();
        rig.origin.serve(&path, &blog);
        for client in 0..=number % 3 {
            let request = poll(&rig, &format!("{}.example", ["c", "a", "d", "b"][number as usize % 4]), &path);
            let coding = if number % 2 == 0 { "gzip" } else { "identity" };
            request.header("user-agent", &format!("Reader/{client}")).header("accept-encoding", coding).await;
        }
    }
    let value = |row: &Value, sort: &str| {
        let number = |name: &str| row[name].as_f64().unwrap();
        match sort {
            "saved" => (number("alone") - number("sent"), String::new()),
            "saved_share" => ((number("alone") - number("sent")) / number("alone"), String::new()),
            "name" => (0.0, row.get("title").unwrap_or(&row["host"]).as_str().unwrap().to_lowercase()),
            "address" => (0.0, row[sort].as_str().unwrap().to_owned()),
            _ => (number(sort), String::new()),
        }
    };
    for (table, own, id, count) in [("feeds", "address", "id", 7), ("hosts", "feed_count", "host", 4)] {
        for sort in ["sent", "requests", "saved", "saved_share", "subscribers", "last_post", "name", own] {
            for order in ["asc", "desc"] {
                let query = format!("period=1h&sort={sort}&order={order}");
                let mut rows = Vec::new();
                for offset in [0, 3, 6] {
                    let page = rig.api(&format!("/api/{table}?{query}&limit=3&offset={offset}")).await;
                    rows.extend(page[table].as_array().unwrap().clone());
                }
                let all = csv_column(&rig, &format!("/api/{table}.csv?{query}"), id).await;
                assert_eq!((column(&json!(rows), id), all.len()), (json!(all), count), "{table} {query}");
                let mut values: Vec<_> = rows.iter().map(|row| value(row, sort)).collect();
                if order == "desc" {
                    values.reverse();
                }
                assert!(values.is_sorted() && values.first() < values.last(), "{table} {query}: {values:?}");
            }
        }
    }
}

#[tokio::test]
async fn every_route_follows_the_period_and_its_csv_names_it() {
    let rig = open().await;
    rig.get(FEED).await;
    rig.advance(3 * HOUR);
    rig.get(FEED).await;
    let feed = crate::admin::first_feed(&rig).await;
    for (period, requests, since) in [("1h", 1, "02"), ("1d", 2, "00")] {
        for route in [&feed, "/api/hosts/blog.example"] {
            assert_eq!(rig.api(&format!("{route}?period={period}")).await["requests"], requests);
        }
        for table in ["feeds", "hosts", "readers"] {
            assert_eq!(rig.api(&format!("/api/{table}?period={period}")).await[table][0]["requests"], requests);
            let route = format!("/api/{table}.csv?period={period}");
            assert_eq!(csv_column(&rig, &route, "requests").await, [requests.to_string()]);
            let interval = format!("2026-01-01T{since}:00:00Z/2026-01-01T03:00:00Z");
            assert_eq!(csv_column(&rig, &route, "period").await, [interval]);
        }
    }
    assert_eq!(rig.api("/api/feeds?period=2h").await, rig.api("/api/feeds?period=24h").await);
    assert!(csv_column(&rig, "/api/feeds.csv?search=nothing", "id").await.is_empty());
    for (route, words) in [
        ("/api/readers?period=soon", "a length of time"),
        ("/api/hosts?sort=address", "one of sent, requests"),
        ("/api/feeds?order=up", "one of asc, desc"),
        ("/api/feeds.csv?host=*.example", "a host's name"),
    ] {
        let refused = rig.admin(route).await;
        assert!(refused.status == 400 && refused.text().contains(words), "{refused:?}");
    }
}
