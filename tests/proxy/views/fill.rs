use super::*;
use crate::pull_others::link as to;
use crate::rig::{FEED, HOUR, Page, SECOND};

const FILL: &str = "views = true\nfill_archive = true";

/// Caches a feed whose older pages are `/b` and `/a`, and lets the fill end.
async fn filled(head: &str, b: impl Into<Page>, a: impl Into<Page>) -> Rig {
    let rig = Rig::with(FILL).serving(rss(&(to("prev-archive", "/b") + head), &[9, 8])).await;
    rig.origin.serve("/b", b);
    rig.origin.serve("/a", a);
    rig.get(FEED).await;
    rig.advance(SECOND);
    rig.settle().await;
    rig
}

fn fetches_of_a(rig: &Rig) -> usize {
    rig.origin.take_requests().iter().filter(|seen| seen.target == "/a").count()
}

#[tokio::test]
async fn a_view_waits_for_the_fill_but_not_for_long() {
    let rig = Rig::with(FILL).serving(rss(&to("prev-archive", "/a"), &[9, 8])).await;
    let (open, gate) = tokio::sync::watch::channel(false);
    rig.origin.handle("/a", move |_| {
        let mut gate = gate.clone();
        async move {
            gate.wait_for(|open| *open).await.unwrap();
            Page::from(rss("", &[2, 1])).answer(&http::HeaderMap::new())
        }
    });
    rig.get(FEED).await;
    let early = rig.get("/feed?df-since=0").spawn();
    rig.run_until_idle().await;
    rig.advance(10 * SECOND);
    let early = early.await.unwrap();
    assert_eq!((early.status, early.header("retry-after")), (503, Some("10")));
    let later = rig.get("/feed?df-since=0").spawn();
    rig.run_until_idle().await;
    open.send_replace(true);
    assert_eq!(later.await.unwrap().full(), [1, 2, 8, 9]);
}

#[tokio::test]
async fn tombstones_along_the_way_are_heeded() {
    let b = rss(&[to("prev-archive", "/a"), tombstone(2, 20), tombstone(3, 1)].concat(), &[5, 4]);
    let rig = filled(&tombstone(4, 20), b, rss("", &[3, 2, 1])).await;
    assert_eq!(everything(&rig).await, [1, 3, 5, 8, 9]);
}

#[tokio::test]
async fn a_circle_is_walked_once() {
    let rig = filled("", rss(&to("prev-archive", "/a"), &[5]), rss(&to("prev-archive", "/b"), &[1])).await;
    assert_eq!((fetches_of_a(&rig), everything(&rig).await), (1, vec![1, 5, 8, 9]));
}

#[tokio::test]
async fn a_failing_fill_pauses_and_ends_after_three_attempts() {
    let rig = filled("", rss(&to("prev-archive", "/a"), &[5]), Page::status(500)).await;
    assert_eq!(fetches_of_a(&rig), 1);
    assert!(rig.get("/feed?df-since=0").await.header("deltafeed-notice").unwrap().contains("older pages"));
    rig.origin.serve("/a", Page::status(503).header("retry-after", "7200"));
    for (wait, fetches) in [(30 * MINUTE, 0), (HOUR, 1), (HOUR, 0), (HOUR, 1), (3 * HOUR, 0)] {
        rig.advance(wait);
        rig.get(FEED).await;
        rig.settle().await;
        assert_eq!(fetches_of_a(&rig), fetches);
    }
    assert_eq!(everything(&rig).await, [5, 8, 9]);
}

#[tokio::test]
async fn the_page_that_the_feed_links_to_outlasts_its_items() {
    let rig = Rig::with(&format!("{FILL}\nretention = \"1h\"")).start().await;
    rig.origin.choose(FEED, |request| rss("", if request.uri().query().is_some() { &[1] } else { &[9] }).into());
    rig.get(FEED).await;
    rig.advance(SECOND);
    rig.settle().await;
    rig.advance(2 * HOUR);
    let pages = follow(&rig, FEED, "prev-archive").await;
    assert_eq!((pages.len(), posts(&pages)), (2, vec![9]));
}
