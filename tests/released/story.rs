//! The six days that filled the released store and statistics. The fixtures fit only this story, so don't edit it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::origin::{FEEDS, LAST_DAY};
use crate::rig::{ADMIN, PROXY, Site, send};

const HOSTED_READER: &str = "User-Agent: Feedbin feed-id:7 - 12 subscribers | Accept-Encoding: gzip";
const DELTA_READER: &str = "User-Agent: Newsboat/2.21 | A-IM: feed";
const WASTEFUL_READER: &str = "User-Agent: Gull/1.0";

const VIEWS: &str = "since=0 since=2026-01-04 archive=-1 archive=0 archive=1 archive=2 sync sync&df-since=0 index";

/// Runs the story from the proxy's start to its stop, and calls `each_day` after each day's polls.
/// It returns the requests that readers could make afterwards: with each tag and date that was issued, and for views.
pub fn play(site: &mut Site, mut each_day: impl FnMut(&Site, usize)) -> BTreeSet<String> {
    site.set_day(0);
    site.start_proxy();
    let mut requests = BTreeSet::new();
    let mut tags = vec![String::new(); FEEDS.len()];
    for day in 0..=LAST_DAY {
        site.set_day(day);
        for ((path, header, _), last_tag) in FEEDS.iter().zip(&mut tags) {
            let get = format!("GET {path} | {header}");
            let get = get.trim_end_matches([' ', '|']);
            let full = send(PROXY, &format!("{get} | {HOSTED_READER}"));
            send(PROXY, &format!("{get} | {DELTA_READER} | If-None-Match: {last_tag}"));
            if *path == "/filled.rss" {
                // A view waits for the archive to be filled.
                assert_eq!(send(PROXY, "GET /filled.rss?df-since=0").status, 200);
            }
            requests.insert(get.to_owned());
            if full.status != 200 {
                continue;
            }
            let plain = send(PROXY, &format!("{get} | {WASTEFUL_READER}"));
            let (tag, date) = (&plain.headers["etag"], &plain.headers["last-modified"]);
            requests.insert(format!("{get} | A-IM: feed | If-None-Match: {tag}"));
            requests.insert(format!("{get} | A-IM: feed | If-Modified-Since: {date}"));
            requests.insert(format!("{get} | A-IM: vcdiff | If-None-Match: {tag}"));
            if *path == "/blog.rss" {
                let hash = BASE64_STANDARD.encode(Sha256::digest(&plain.body));
                requests.insert(format!("{get} | Accept-Encoding: dcz | Available-Dictionary: :{hash}:"));
            }
            last_tag.clone_from(tag);
        }
        for path in ["/about", "/gone.rss", "/moved.rss", "/hinted.rss", "/hinted.rss"] {
            send(PROXY, &format!("GET {path} | {WASTEFUL_READER}"));
        }
        each_day(site, day);
    }
    purge_and_erase();
    site.stop_proxy();

    for path in ["/blog.rss", "/blog.atom", "/filled.rss"] {
        requests.extend(VIEWS.split(' ').map(|view| format!("GET {path}?df-{view}")));
    }
    for path in ["/blog.json", "/blog.rdf", "/erased.rss", "/flawed.rss", "/opaque.rss", "/empty.atom"] {
        requests.insert(format!("GET {path}?df-since=0"));
    }
    requests.insert("GET /list.opml?df-changes".to_owned());
    requests
}

/// Leaves a notice of each kind in the store. No fetch follows the purge, so it is still due at the next start.
fn purge_and_erase() {
    send(PROXY, "GET /dropped.rss");
    send(PROXY, "GET /dropped.rss | Host: dropped.example");
    for order in [
        format!("erase?scope=item&url=http://{PROXY}/erased.rss&item=urn:post:3"),
        format!("erase?scope=feed&url=http://{PROXY}/dropped.rss"),
        "erase?scope=host&url=dropped.example".to_owned(),
        "purge?url=purged.example".to_owned(),
    ] {
        let answer = send(ADMIN, &format!("POST /api/{order} | Content-Length: 0")).json();
        assert_eq!(answer["feeds"], 1, "{order}: {answer}");
    }
}
