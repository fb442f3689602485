//! The statistics' file, and the admin routes, JSON members and metrics that show it.

use serde_json::{Map, Value};

use crate::fixture::{self, Facts, assert_keeps, assert_none_lost, column, schema, shape, values};
use crate::origin::LAST_DAY;
use crate::rig::{ADMIN, Folder, PROXY, Site, send};

pub fn file_facts(folder: &Folder) -> Facts {
    let file = folder.database("statistics.db");
    let mut facts = schema(&file);
    // A released file is migrated, which the tests below check.
    facts.retain(|fact| !fact.starts_with("user_version "));
    for table in ["series", "readers", "usage"] {
        let rows = column::<String>(&file, &format!("SELECT json FROM {table}"));
        facts.extend(rows.iter().flat_map(|json| shape(table, &serde_json::from_str(json).unwrap())));
    }
    let feeds = "SELECT concat_ws(' ', id, key, origin, day, whole_only) FROM feeds JOIN roll USING (id)";
    facts.extend(column::<String>(&file, feeds));
    facts
}

fn started() -> Site {
    let mut site = Site::with(&["store.db", "statistics.db"]);
    site.set_day(LAST_DAY);
    site.start_proxy();
    site
}

#[track_caller]
fn get(route: &str) -> String {
    let response = send(ADMIN, &format!("GET {route}"));
    assert_eq!(response.status, 200, "{route}: {}", response.text());
    response.text()
}

fn get_json(route: &str) -> Value {
    serde_json::from_str(&get(route)).unwrap()
}

/// The exact values, but for the comment in an advised rule and the `host` to which it is now narrowed.
fn comparable(answers: &Value) -> Facts {
    let bare_rule = |fact: String| {
        let Some((member, rule)) = fact.split_once(".config = \"") else { return fact };
        let lines = rule.split("\\n").filter(|line| !line.starts_with('#') && !line.starts_with("host = "));
        format!("{member}.config = {}", lines.collect::<Vec<_>>().join(" "))
    };
    values("", answers).into_iter().map(bare_rule).collect()
}

#[test]
#[ignore = "needs libfaketime"]
fn the_released_statistics_give_the_same_json_and_counting_goes_on() {
    let _site = started();
    let routes = "summary?period=10m summary?period=1y feeds feeds?search=blog&offset=1&limit=1 readers origins advice";
    let mut routes: Vec<_> = routes.split(' ').map(|route| format!("/api/{route}")).collect();
    for name in ["blog.atom", "opaque", "hinted"] {
        let found = get_json(&format!("/api/feeds?search={name}"));
        routes.push(format!("/api/feeds/{}", found["feeds"][0]["id"].as_str().unwrap()));
    }
    let mut current: Map<_, _> = routes.into_iter().map(|route| (route.clone(), get_json(&route))).collect();
    current.insert("error".to_owned(), send(ADMIN, "GET /api/summary?period=soon").json());
    let current = Value::Object(current);
    assert_none_lost(&comparable(&fixture::json("admin.json", &current)), &comparable(&current));

    let requests = || get_json("/api/summary?period=1y")["total"]["requests"].as_u64().unwrap();
    let before = requests();
    send(PROXY, "GET /blog.rss");
    assert_eq!(requests(), before + 1);
}

#[test]
#[ignore = "needs libfaketime"]
fn the_released_figures_of_ten_days_count_in_the_year_and_in_no_shorter_period() {
    let _site = started();
    send(PROXY, "GET /blog.rss");
    let requests = |figures: &Value| figures["requests"].as_u64().unwrap();
    for period in ["1h", "24h", "7d", "30d", "1y"] {
        let summary = get_json(&format!("/api/summary?period={period}"));
        let total = requests(&summary["total"]);
        for shares in ["feed_outcomes", "feed_statuses"] {
            assert_eq!(summary[shares].as_array().unwrap().iter().map(requests).sum::<u64>(), total);
        }
        assert_eq!(summary["feed_statuses"][1]["name"], "unknown");
        for table in ["feeds", "hosts", "readers"] {
            let table = get_json(&format!("/api/{table}?period={period}"));
            assert_eq!(requests(&table["sum"]) + requests(&table["other"]), total);
            if period == "1y" {
                assert_eq!(table["since"], summary["since"]);
                assert!(requests(&table["sum"]) > 300);
            } else {
                assert!(table["since"].as_i64() > summary["since"].as_i64());
                assert_eq!(requests(&table["sum"]), 1);
                assert!(table["other"]["meaning"].as_str().unwrap().contains("before the upgrade"));
            }
        }
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn the_released_statistics_give_the_same_metrics_and_the_other_routes_answer() {
    let _site = started();
    let mut facts: Facts =
        get("/metrics").lines().filter(|line| !line.starts_with("# HELP")).map(str::to_owned).collect();
    for route in ["/api/feeds.csv", "/api/readers.csv"] {
        let table = get(route);
        facts.extend(table.lines().next().unwrap().split(',').map(|name| format!("{route} has {name}")));
    }
    assert_keeps("metrics-and-csv.txt", &facts);
    assert_eq!(get("/healthz").trim(), "ok");
    assert!(get("/").contains("<html"));
}
