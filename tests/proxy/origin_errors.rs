//! An origin that fails, and one that says that the feed is gone.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};

use crate::rig::{Blog, DAY, FEED, HOUR, MINUTE, Page, REFRESH, Reader, Rig, SECOND};

async fn subscribed() -> (Rig, Blog, Reader) {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let reader = rig.subscriber().await;
    rig.origin.take_requests();
    (rig, blog, reader)
}

fn login_page() -> Page {
    Page::new("text/html", "<!DOCTYPE html><html><body>Please log in</body></html>")
}

#[tokio::test]
async fn a_failed_fetch_leaves_the_last_good_version_and_the_log_alone() {
    let cut_short = Page::from(&Blog::rss().with_posts(4).render()[..700]);
    for failure in [Page::status(500), Page::status(503), Page::status(429), Page::from(""), cut_short, login_page()] {
        let (rig, mut blog, mut reader) = subscribed().await;
        assert_eq!(rig.show(failure.clone()).await.text(), blog.render(), "{failure:?}");
        assert_eq!(reader.poll(&rig).await.status, 304, "{failure:?}");

        rig.advance(10 * MINUTE);
        rig.serve(blog.publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [4], "{failure:?}");
    }
}

#[tokio::test]
async fn a_body_shorter_than_its_content_length_is_a_failure() {
    let (rig, mut blog, mut reader) = subscribed().await;
    let feed = blog.publish(1).render();
    // The document is whole, so only the connection's early end tells.
    rig.origin.handle(FEED, move |_| {
        let body = Unsized(Some(feed.clone().into()));
        let response = http::Response::builder().header("content-length", feed.len() + 100).body(body);
        std::future::ready(response.unwrap())
    });
    rig.advance(REFRESH);
    assert_eq!(reader.poll(&rig).await.status, 304);
    assert!(!rig.origin.take_requests().is_empty());
}

/// A body that doesn't know its size, so that hyper believes the header.
struct Unsized(Option<Bytes>);

impl Body for Unsized {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        Poll::Ready(self.0.take().map(|data| Ok(Frame::data(data))))
    }
}

#[tokio::test]
async fn a_failing_origin_is_not_asked_once_per_reader() {
    let (rig, ..) = subscribed().await;
    rig.update(Page::status(503));
    for _ in 0..10 {
        assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    }
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
async fn deltas_go_on_while_the_origin_is_dead_even_after_a_restart() {
    let (mut rig, mut blog, mut reader) = subscribed().await;
    rig.show(blog.publish(1)).await;
    rig.origin.die().await;
    rig.restart().await;
    rig.advance(DAY);
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
}

#[tokio::test]
async fn after_stale_if_error_readers_get_the_error() {
    let rig = Rig::with("stale_if_error = \"2h\"").serving(&Blog::rss().with_posts(3)).await;
    let mut reader = rig.subscriber().await;
    rig.show(Page::status(503)).await;
    rig.advance(HOUR);
    assert_eq!(reader.poll(&rig).await.status, 304);

    rig.advance(HOUR + MINUTE);
    let answer = reader.poll(&rig).await;
    assert_eq!((answer.status, answer.header("etag"), answer.header("last-modified")), (503, None, None));
}

#[tokio::test]
async fn a_page_that_is_no_longer_a_feed_is_passed_on_after_an_hour() {
    let (rig, mut blog, _) = subscribed().await;
    rig.show(login_page()).await;
    rig.advance(50 * MINUTE);
    assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    rig.advance(11 * MINUTE);
    assert!(rig.get(FEED).await.text().contains("Please log in"));
    assert_eq!(rig.show(blog.publish(1)).await.full(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn a_fetch_that_hangs_is_given_up_at_origin_timeout() {
    let (rig, mut blog, mut reader) = subscribed().await;
    rig.origin.handle(FEED, |_| std::future::pending::<http::Response<String>>());
    rig.advance(REFRESH);
    let waiting = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    rig.advance(MINUTE + SECOND);
    assert_eq!(waiting.await.unwrap().full(), [3, 2, 1]);
    rig.settle().await;

    rig.advance(10 * MINUTE);
    rig.serve(blog.publish(1));
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
}

#[tokio::test]
async fn with_nothing_stored_a_dead_origin_is_a_502() {
    let mut rig = Rig::setup().start().await;
    rig.origin.die().await;
    let answer = rig.get(FEED).await;
    assert_eq!((answer.status, answer.header("etag"), answer.header("last-modified")), (502, None, None));
}

#[tokio::test]
async fn with_nothing_stored_a_silent_origin_is_a_504() {
    let rig = Rig::with("origin_timeout = \"5s\"").start().await;
    rig.origin.hang();
    let waiting = rig.get(FEED).spawn();
    rig.origin.received(1).await;
    rig.advance(5 * SECOND);
    let answer = waiting.await.unwrap();
    assert_eq!((answer.status, answer.header("etag"), answer.header("last-modified")), (504, None, None));
}

#[tokio::test]
async fn a_redirect_or_refusal_is_passed_on_until_the_feed_returns_to_its_log() {
    for status in [301, 302, 401, 403, 404, 410] {
        let (rig, mut blog, mut reader) = subscribed().await;
        rig.update(Page::status(status).header("location", "/elsewhere"));
        for _ in 0..2 {
            let answer = reader.poll(&rig).await;
            assert_eq!(answer.status, status);
            // A 404 is repeated in our own words.
            assert!(status == 404 || answer.header("location") == Some("/elsewhere"));
        }
        assert!(rig.origin.take_requests().iter().all(|seen| seen.target == FEED), "a redirect was followed");

        rig.update(blog.publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [4], "{status}");
    }
}

#[tokio::test]
async fn a_suspended_feed_is_not_served_stale_even_after_a_restart() {
    let (mut rig, _, mut reader) = subscribed().await;
    assert_eq!(rig.show(Page::status(403)).await.status, 403);
    rig.serve(Page::status(503));
    assert_eq!(reader.poll(&rig).await.status, 503);
    rig.restart().await;
    assert_eq!(reader.poll(&rig).await.status, 503);
}

#[tokio::test]
async fn a_background_fetch_suspends_a_feed_too() {
    let (rig, _, mut reader) = subscribed().await;
    reader.poll(&rig).await;
    rig.serve(Page::status(410));
    rig.advance(2 * DAY);
    rig.tick().await;
    assert_eq!(rig.origin.take_requests().len(), 1);
    rig.serve(Page::status(500));
    assert_eq!(reader.poll(&rig).await.status, 500);
}

#[tokio::test]
async fn a_feed_that_returns_with_another_title_and_no_item_in_common_starts_a_new_log() {
    let cases = [
        ("New owner", 5, (200, vec![9, 8, 7, 6, 5])),
        ("Field notes", 5, (226, vec![9, 8, 7, 6, 5, 4])),
        ("New name", 1, (226, vec![5, 4])),
    ];
    for (title, new_posts, expected) in cases {
        let (rig, mut blog, mut reader) = subscribed().await;
        rig.show(blog.publish(1)).await;
        rig.show(Page::status(404)).await;
        blog.title = title.to_owned();
        rig.update(blog.publish(new_posts));
        let answer = reader.poll(&rig).await;
        assert_eq!((answer.status, answer.posts()), expected, "{title}");
    }
}
