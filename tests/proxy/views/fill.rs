use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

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

/// Lets time pass, and the feed be fetched, which starts a fill that is due.
async fn wait(rig: &Rig, span: Duration) {
    rig.advance(span);
    rig.get(FEED).await;
    rig.advance(SECOND);
    rig.settle().await;
}

async fn is_unfilled(rig: &Rig) -> bool {
    rig.get("/feed?df-since=0").await.header("deltafeed-notice").is_some_and(|notice| notice.contains("older pages"))
}

#[tokio::test]
async fn a_failing_fill_is_tried_ever_less_often_and_never_counts_as_done() {
    let rig = filled("", rss(&to("prev-archive", "/a"), &[5]), Page::status(500)).await;
    assert_eq!(fetches_of_a(&rig), 1);
    for hours in [1, 2, 4, 8, 16, 32, 64, 128, 168, 168] {
        wait(&rig, hours * HOUR - 5 * MINUTE).await;
        assert_eq!(fetches_of_a(&rig), 0, "before {hours} h");
        wait(&rig, 5 * MINUTE).await;
        assert_eq!((fetches_of_a(&rig), is_unfilled(&rig).await), (1, true), "after {hours} h");
    }
    rig.origin.serve("/a", rss("", &[1]));
    wait(&rig, 7 * DAY).await;
    assert_eq!((everything(&rig).await, is_unfilled(&rig).await), (vec![1, 5, 8, 9], false));
}

#[tokio::test]
async fn a_longer_retry_after_is_obeyed() {
    let rig = filled("", rss(&to("prev-archive", "/a"), &[5]), Page::status(503).header("retry-after", "7200")).await;
    assert_eq!(fetches_of_a(&rig), 1);
    for fetches in [0, 1] {
        wait(&rig, HOUR).await;
        assert_eq!(fetches_of_a(&rig), fetches);
    }
}

/// A site that numbers its pages as WordPress does, with ten posts on each.
struct Paged {
    posts: Vec<u32>,
    /// The answer for this page and all later ones.
    trouble: Option<(usize, Page)>,
}

async fn paged(trouble: (usize, Page)) -> (Rig, Arc<Mutex<Paged>>) {
    let site = Arc::new(Mutex::new(Paged { posts: (1..=100).rev().collect(), trouble: Some(trouble) }));
    let (rig, served) = (Rig::with(FILL).start().await, Arc::clone(&site));
    rig.origin.choose(FEED, move |request| {
        let number = request.uri().query().map_or(1, |query| query["paged=".len()..].parse().unwrap());
        let site = served.lock();
        match (&site.trouble, site.posts.chunks(10).nth(number - 1)) {
            (Some((from, page)), _) if number >= *from => page.clone(),
            (_, Some(posts)) => rss("", posts).into(),
            (_, None) => Page::status(404),
        }
    });
    wait(&rig, SECOND).await;
    (rig, site)
}

#[tokio::test]
async fn a_page_that_is_refused_or_is_no_feed_is_tried_again() {
    for page in [
        Page::status(403),
        Page::status(401),
        Page::status(302).header("location", "/login"),
        Page::status(301).header("location", "/"),
        Page::new("text/html", "<html><body>Back soon</body></html>"),
        Page::from(rss("", &[80])).header("cache-control", "private"),
        Page::from(rss("", &[80]).replace("</item>", "</b></item>")),
    ] {
        let (rig, site) = paged((3, page.clone())).await;
        assert_eq!((everything(&rig).await.len(), is_unfilled(&rig).await), (20, true), "{page:?}");
        site.lock().trouble = None;
        wait(&rig, HOUR).await;
        assert_eq!((everything(&rig).await, is_unfilled(&rig).await), ((1..=100).collect(), false), "{page:?}");
    }
}

#[tokio::test]
async fn a_missing_empty_or_repeated_page_is_the_end() {
    let repeated = Vec::from_iter((91..=100).rev());
    for page in [Page::status(404), Page::status(410), rss("", &[]).into(), rss("", &repeated).into()] {
        let (rig, _) = paged((3, page.clone())).await;
        assert_eq!((everything(&rig).await.len(), is_unfilled(&rig).await), (20, false), "{page:?}");
    }
}

#[tokio::test]
async fn a_retry_goes_on_from_the_last_good_page_though_the_posts_have_moved() {
    let (rig, site) = paged((6, Page::status(403))).await;
    rig.origin.take_requests();
    site.lock().posts.retain(|post| !(60..63).contains(post));
    site.lock().trouble = Some((8, Page::status(403)));
    wait(&rig, HOUR).await;
    let asked = rig.origin.take_requests().into_iter().filter_map(|seen| seen.target.split('=').nth(1)?.parse().ok());
    assert_eq!(asked.collect::<Vec<u32>>(), [5, 6, 7, 8]);

    // That attempt got further, so the wait is an hour again.
    site.lock().trouble = None;
    site.lock().posts.splice(..0, (101..=108).rev());
    wait(&rig, HOUR).await;
    assert_eq!(posts(&follow(&rig, "/feed?df-since=0", "next").await), (1..=108).collect::<Vec<_>>());
}

#[tokio::test]
async fn links_that_have_expired_by_the_retry_are_followed_anew() {
    let rig = filled("", rss(&to("prev-archive", "/a"), &[5]), Page::status(403)).await;
    rig.serve(rss(&to("prev-archive", "/c"), &[9, 8]));
    rig.origin.serve("/b", Page::status(404));
    rig.origin.serve("/c", rss("", &[5, 1]));
    wait(&rig, HOUR).await;
    wait(&rig, 2 * HOUR).await;
    assert_eq!(everything(&rig).await, [1, 5, 8, 9]);
}

#[tokio::test]
async fn a_site_that_hangs_holds_up_no_other() {
    let rig = Rig::with(FILL).serving(rss(&to("prev-archive", "/a"), &[9])).await;
    rig.origin.serve("/a", rss("", &[1]));
    rig.origin.serve("/slow", rss(&to("prev-archive", "/hangs"), &[9]));
    rig.origin.handle("/hangs", |_| std::future::pending::<http::Response<String>>());
    rig.get("/slow").header("host", "slow.example").await;
    rig.origin.received(3).await;
    rig.get(FEED).await;
    rig.advance(SECOND);
    assert_eq!(everything(&rig).await, [1, 9]);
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
