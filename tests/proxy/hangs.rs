//! One fetch that hangs, drips or is refused must cost nothing else.

mod aborts;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;

use crate::rig::{Blog, DAY, FEED, HOUR, MINUTE, Mode, Page, Rig, SECOND};

/// Has the origin answer readers at once, and our own fetch as `ours` says.
fn treat_our_fetch_apart(rig: &Rig, ours: Option<Page>) {
    let feed = Blog::rss().with_posts(2).page();
    rig.origin.handle(FEED, move |request| {
        let is_ours =
            request.headers().get("user-agent").is_some_and(|agent| agent.as_bytes().starts_with(b"deltafeed"));
        let page = if is_ours { ours.clone() } else { Some(feed.clone()) };
        async move {
            match page {
                Some(page) => page.answer(request.headers()),
                None => std::future::pending::<Response<Full<Bytes>>>().await,
            }
        }
    });
}

#[tokio::test]
async fn a_reader_with_an_answer_does_not_sit_out_our_own_fetch() {
    let rig = Rig::setup().start().await;
    treat_our_fetch_apart(&rig, None);
    let ask = || rig.get(FEED).header("accept", "application/rss+xml");
    let first = ask().spawn();
    rig.origin.received(2).await;
    rig.advance(5 * SECOND);
    assert_eq!(first.await.unwrap().full(), [2, 1]);
    assert_eq!(ask().await.full(), [2, 1]);
}

#[tokio::test]
async fn retry_after_is_obeyed_for_a_feed_that_is_not_stored_yet() {
    let rig = Rig::setup().start().await;
    treat_our_fetch_apart(&rig, Some(Page::status(429).header("retry-after", "3600")));
    let ask = || rig.get(FEED).header("accept", "application/rss+xml");
    for _ in 0..4 {
        assert_eq!(ask().await.full(), [2, 1]);
        rig.advance(14 * MINUTE);
    }
    assert_eq!(rig.origin.take_requests().len(), 4 + 1);
    rig.advance(HOUR);
    ask().await;
    assert_eq!(rig.origin.take_requests().len(), 2);
}

#[tokio::test]
async fn a_background_fetch_that_hangs_holds_up_no_other_and_is_taken_up_after_a_restart() {
    let mut blog = Blog::rss().with_posts(5);
    // The test must know which tick is the one that hangs.
    let mut rig = Rig::with("origin_timeout = \"1w\"").mode(Mode::Stepped).serving(&blog).await;
    rig.origin.serve("/slow", &blog);
    let mut reader = rig.subscriber().await;
    for path in ["/slow", "/slow", FEED] {
        rig.get(path).await;
    }
    rig.origin.handle("/slow", |_| std::future::pending::<Response<Full<Bytes>>>());
    rig.origin.take_requests();

    rig.advance(DAY);
    let later_ticks = async {
        rig.origin.received(2).await;
        rig.get(FEED).await;
        for _ in 0..3 {
            rig.serve(blog.publish(4));
            rig.advance(DAY);
            rig.tick().await;
        }
    };
    tokio::select! {
        () = rig.tick() => panic!("the first tick should still hang"),
        () = later_ticks => {}
    }
    assert_eq!(reader.poll(&rig).await.delta(), (6..=17).rev().collect::<Vec<_>>());

    rig.restart().await;
    rig.origin.serve("/slow", &blog);
    rig.origin.take_requests();
    rig.advance(5 * SECOND);
    rig.tick().await;
    assert!(rig.origin.take_requests().iter().any(|request| request.target == "/slow"));
}
