//! When the origin is asked again, how, and who waits for it.

use std::time::Duration;

use crate::rig::{Blog, DAY, FEED, HOUR, MINUTE, Mode, Page, REFRESH, Rig, SECOND, Setup, VERIFY, Validators};

/// A rig that has cached a feed of three posts for two requests, and forgotten them.
async fn cached(setup: Setup, validators: Validators) -> (Rig, Blog) {
    let blog = Blog::rss().with_posts(3);
    let rig = setup.serving(blog.page().validators(validators)).await;
    rig.get(FEED).await;
    rig.get(FEED).await;
    rig.origin.take_requests();
    (rig, blog)
}

/// For each fetch since the last call, whether it was conditional.
pub fn fetches(rig: &Rig) -> Vec<bool> {
    rig.origin.take_requests().iter().map(|seen| seen.is_conditional()).collect()
}

#[tokio::test]
async fn a_feed_is_fresh_for_refresh_or_else_the_origins_shorter_lifetime() {
    let cases = [
        ("", "public", 60),
        ("", "max-age=3600", 60),
        ("", "max-age=10", 10),
        ("", "max-age=0", 1),
        ("", "no-cache", 1),
        ("refresh = \"5m\"", "max-age=10", 300),
    ];
    for (toml, cache_control, seconds) in cases {
        let mut blog = Blog::rss().with_posts(1);
        let rig = Rig::with(toml).serving(blog.page().header("cache-control", cache_control)).await;
        rig.get(FEED).await;
        rig.serve(blog.publish(1));
        rig.advance(Duration::from_millis(seconds * 1000 - 1));
        assert_eq!(rig.get(FEED).await.full(), [1], "{toml} {cache_control}");
        rig.advance(Duration::from_millis(1));
        assert_eq!(rig.get(FEED).await.full(), [2, 1], "{toml} {cache_control}");
    }
}

#[tokio::test]
async fn requests_for_a_stale_feed_wait_for_one_shared_fetch() {
    let (rig, mut blog) = cached(Rig::setup(), Validators::None).await;
    rig.update(blog.publish(1));
    rig.origin.hang();
    let waiting: Vec<_> = (0..20).map(|_| rig.get(FEED).spawn()).collect();
    rig.origin.received(1).await;
    rig.run_until_idle().await;
    rig.origin.release();
    for request in waiting {
        assert_eq!(request.await.unwrap().full(), [4, 3, 2, 1]);
    }
    assert_eq!(fetches(&rig).len(), 1);
}

#[tokio::test]
async fn after_stale_wait_a_request_gets_the_stored_version_and_the_fetch_goes_on() {
    let (rig, mut blog) = cached(Rig::setup(), Validators::None).await;
    rig.update(blog.publish(1));
    rig.origin.hang();
    let waiting = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    rig.advance(SECOND);
    rig.run_until_idle().await;
    assert!(!waiting.is_finished());
    rig.advance(SECOND);
    assert_eq!(waiting.await.unwrap().full(), [3, 2, 1]);

    rig.origin.release();
    rig.settle().await;
    assert_eq!(rig.get(FEED).await.full(), [4, 3, 2, 1]);
    assert_eq!(fetches(&rig).len(), 1);
}

#[tokio::test]
async fn a_fetch_outlives_the_reader_that_caused_it() {
    let (rig, mut blog) = cached(Rig::setup(), Validators::None).await;
    rig.update(blog.publish(1));
    rig.origin.hang();
    let impatient = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    impatient.abort();
    rig.run_until_idle().await;
    rig.origin.release();
    rig.settle().await;
    assert_eq!(rig.get(FEED).await.full(), [4, 3, 2, 1]);
    assert_eq!(fetches(&rig).len(), 1);
}

#[tokio::test]
async fn a_slow_feed_does_not_delay_another() {
    let (rig, blog) = cached(Rig::setup(), Validators::None).await;
    rig.origin.handle(FEED, |_| std::future::pending::<http::Response<String>>());
    rig.origin.serve("/other", &blog);
    rig.advance(REFRESH);
    let slow = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    assert_eq!(rig.get("/other").await.full(), [3, 2, 1]);
    assert!(!slow.is_finished());
}

#[tokio::test]
async fn with_refresh_0s_a_request_shares_only_a_fetch_begun_after_it_came() {
    let (rig, mut blog) = cached(Rig::with("refresh = \"0s\""), Validators::None).await;
    rig.advance(SECOND);
    rig.origin.hang();
    let early = rig.get(FEED).spawn();
    rig.origin.received(1).await;

    rig.serve(blog.publish(1));
    let late: Vec<_> = (0..5).map(|_| rig.get(FEED).spawn()).collect();
    rig.run_until_idle().await;
    rig.origin.release();
    assert_eq!(early.await.unwrap().status, 200);
    for request in late {
        assert_eq!(request.await.unwrap().full(), [4, 3, 2, 1]);
    }
    assert_eq!(fetches(&rig).len(), 2);
}

#[tokio::test]
async fn fetches_for_a_body_are_conditional_except_once_per_verify() {
    let (rig, _) = cached(Rig::setup(), Validators::Honest).await;
    for _ in 0..6 {
        rig.advance(VERIFY * 2 / 5);
        assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    }
    assert_eq!(fetches(&rig), [true, true, false, true, true, false]);
}

#[tokio::test]
async fn a_subset_sent_to_a_conditional_fetch_never_becomes_a_version() {
    let (rig, mut blog) = cached(Rig::setup(), Validators::Honest).await;
    blog.publish(1);
    let [subset, whole] = [&[4][..], &blog.shown()].map(|posts| Page::from(blog.render_posts(posts)));
    rig.origin.choose(FEED, move |request| {
        if request.headers().contains_key("if-none-match") { &subset } else { &whole }.clone().header("etag", "\"2\"")
    });
    rig.advance(REFRESH);
    assert_eq!(rig.get(FEED).await.full(), [4, 3, 2, 1]);
    assert_eq!(fetches(&rig), [true, false]);
}

/// Lets `span` pass in steps, with every background fetch that falls due.
pub async fn idle(rig: &Rig, span: Duration, step: Duration) {
    for _ in 0..span.as_secs() / step.as_secs() {
        rig.advance(step);
        rig.tick().await;
    }
}

#[tokio::test]
async fn background_fetches_see_what_scrolls_off_while_no_one_polls() {
    let mut blog = Blog::rss().with_posts(5);
    let mut rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    reader.poll(&rig).await;
    for post in 6..=25 {
        rig.serve(blog.publish(1));
        idle(&rig, 6 * HOUR, HOUR).await;
        if post == 15 {
            rig.restart().await;
        }
    }
    assert_eq!(reader.poll(&rig).await.delta(), (6..=25).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn background_fetches_end_30_days_after_the_last_reader_and_resume_with_the_next() {
    let (rig, _) = cached(Rig::setup(), Validators::None).await;
    rig.advance(HOUR);
    rig.get(FEED).await;
    idle(&rig, 25 * DAY, DAY).await;
    fetches(&rig);
    idle(&rig, 4 * DAY, DAY).await;
    assert!(!fetches(&rig).is_empty());

    idle(&rig, 3 * DAY, DAY).await;
    fetches(&rig);
    idle(&rig, 10 * DAY, DAY).await;
    assert!(fetches(&rig).is_empty());

    rig.get(FEED).await;
    fetches(&rig);
    idle(&rig, 4 * DAY, DAY).await;
    assert!(!fetches(&rig).is_empty());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn the_background_loop_ticks_with_the_clock_unless_it_is_stepped() {
    for (mode, expected) in [(Mode::Live, 1), (Mode::Stepped, 0)] {
        let (rig, _) = cached(Rig::setup().mode(mode), Validators::None).await;
        rig.advance(DAY);
        rig.run_until_idle().await;
        assert_eq!(fetches(&rig).len(), expected);
    }
}

#[tokio::test]
async fn background_fetches_can_be_turned_off() {
    let (rig, _) = cached(Rig::with("background = false"), Validators::None).await;
    idle(&rig, 5 * DAY, DAY).await;
    assert!(fetches(&rig).is_empty());
}

#[tokio::test]
async fn a_feed_whose_versions_share_no_item_is_fetched_more_often() {
    let mut counts = Vec::new();
    for posts_at_once in [1, 20] {
        let (rig, mut blog) = cached(Rig::setup(), Validators::None).await;
        blog.dated = false;
        for _ in 0..4 {
            rig.serve(blog.publish(posts_at_once));
            idle(&rig, DAY, 15 * MINUTE).await;
        }
        counts.push(fetches(&rig).len());
    }
    assert!(counts[0] < counts[1], "{counts:?}");
}
