//! Large feeds that arrive together queue for memory, and their readers wait for them.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio::sync::watch;

use super::{MAX_WAIT, assert_keeps_tag, count, padded};
use crate::rig::{Blog, FEED, Mode, Page, REFRESH, Rig, SECOND, encode};

const SIZE: usize = 1 << 20;
const NO_SPOOL: &str = "[limits]\nspool = '0'";

/// Serves all of `feed` but its last bytes, which follow once the result is dropped.
fn hold_back_end(rig: &Rig, path: &str, feed: String) -> watch::Sender<()> {
    let (gate, opened) = watch::channel(());
    let feed = Bytes::from(feed);
    rig.origin.handle(path, move |_| {
        let (mut start, mut opened) = (feed.clone(), opened.clone());
        let end = start.split_off(start.len() - 10);
        let frames = stream::iter([start])
            .chain(stream::once(async move { opened.changed().await.map_or(end, |()| Bytes::new()) }));
        let body = StreamBody::new(frames.map(|data| Ok::<_, Infallible>(Frame::data(data))));
        async { Response::builder().header("content-type", "application/rss+xml").body(body).unwrap() }
    });
    gate
}

/// [`FEED`] has a fourth post, and the unfinished fetch of another feed wants all the memory for our fetches.
async fn behind_a_slow_fetch(toml: &str) -> (Rig, String, watch::Sender<()>) {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with(toml).mode(Mode::Stepped).top("memory = '2MiB'").admin("").serving(padded(&blog, SIZE)).await;
    rig.origin.serve("/slow", padded(&blog, SIZE));
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.get("/slow").await;
    rig.update(padded(blog.publish(1), SIZE));
    let gate = hold_back_end(&rig, "/slow", padded(&blog, SIZE));
    let reader = rig.get("/slow").spawn();
    rig.run_until_idle().await;
    rig.advance(2 * SECOND);
    assert_eq!(reader.await.unwrap().full(), [3, 2, 1], "that origin is slower than stale_wait");
    assert_eq!(count(&rig, "stale_answers", "slow").await, 1);
    (rig, tag, gate)
}

async fn pass_seconds(rig: &Rig, seconds: u64) {
    for _ in 0..seconds {
        rig.run_until_idle().await;
        rig.advance(SECOND);
    }
    rig.run_until_idle().await;
}

#[tokio::test]
async fn twenty_large_feeds_that_change_together_all_give_their_new_post() {
    for is_gzipped in [false, true] {
        let rig = Rig::setup().top("memory = '8MiB'").start().await;
        let (mut blog, paths) = (Blog::rss().with_posts(3), Vec::from_iter((0..20).map(|n| format!("/{n}"))));
        let serve = |blog: &Blog| {
            for path in &paths {
                let feed = padded(blog, SIZE) + &format!("<!-- {path} -->");
                let gzipped =
                    || Page::new("text/xml", encode("gzip", feed.as_bytes())).header("content-encoding", "gzip");
                rig.origin.serve(path, if is_gzipped { gzipped() } else { feed.as_str().into() });
            }
        };
        serve(&blog);
        let first: Vec<_> = paths.iter().map(|path| rig.get(path)).collect();
        let first = join_all(first.into_iter().map(|request| request.spawn())).await;
        serve(blog.publish(1));
        rig.advance(REFRESH);
        let polls: Vec<_> =
            paths.iter().zip(first).map(|(path, first)| rig.get(path).a_im().having(first.unwrap().tag())).collect();
        for answer in join_all(polls.into_iter().map(|request| request.spawn())).await {
            assert_eq!(answer.unwrap().delta(), [4]);
        }
    }
}

#[tokio::test]
async fn an_origin_that_trickles_a_large_feed_holds_up_no_other() {
    let (rig, tag, gate) = behind_a_slow_fetch("").await;
    assert_eq!(rig.get(FEED).a_im().having(&tag).await.delta(), [4]);
    drop(gate);
    rig.settle().await;
    assert!(rig.get("/slow").await.text() == padded(Blog::rss().with_posts(3).publish(1), SIZE));
}

#[tokio::test]
async fn a_feed_that_turns_out_too_large_passes_whole_wherever_its_start_was_kept() {
    let feed = padded(&Blog::rss().with_posts(3), 5 * SIZE);
    for spool in ["0", "1MiB", "1GiB"] {
        let setup = Rig::with(&format!("max_feed_size = '4MiB'\n[limits]\nspool = '{spool}'"));
        let rig = setup.top("memory = '2MiB'").start().await;
        drop(hold_back_end(&rig, FEED, feed.clone()));
        assert!(rig.get(FEED).await.text() == feed, "{spool}");
    }
}

#[tokio::test]
async fn a_reader_waits_past_stale_wait_for_a_feed_that_only_waits_its_turn() {
    let (rig, tag, gate) = behind_a_slow_fetch(NO_SPOOL).await;
    let reader = rig.get(FEED).a_im().having(&tag).spawn();
    pass_seconds(&rig, 10).await;
    assert!(!reader.is_finished());

    let small = Blog::rss().with_posts(2);
    rig.origin.serve("/small", &small);
    assert_eq!(rig.get("/small").await.full(), [2, 1], "a blog doesn't wait for podcasts");
    drop(gate);
    assert_eq!(reader.await.unwrap().delta(), [4]);
}

#[tokio::test]
async fn after_the_longest_wait_the_older_version_is_sent_and_counted_and_the_fetch_goes_on() {
    let (rig, tag, gate) = behind_a_slow_fetch(NO_SPOOL).await;
    rig.origin.take_requests();
    let reader = rig.get(FEED).a_im().having(&tag).spawn();
    pass_seconds(&rig, MAX_WAIT.as_secs()).await;
    assert_eq!(reader.await.unwrap().status, 304);
    assert_eq!(count(&rig, "stale_answers", "slow").await, 2);

    drop(gate);
    rig.settle().await;
    assert_eq!(rig.get(FEED).a_im().having(&tag).await.delta(), [4]);
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
async fn a_new_feed_that_gets_no_turn_is_refused_rather_than_sent_without_our_tag() {
    let (rig, _, gate) = behind_a_slow_fetch(NO_SPOOL).await;
    rig.origin.serve("/new", padded(&Blog::rss().with_posts(2), SIZE));
    // A request with such a header is not like our own fetch, which therefore has to follow.
    let reader = rig.get("/new").header("x-reader", "1").spawn();
    pass_seconds(&rig, MAX_WAIT.as_secs()).await;
    assert_keeps_tag(&reader.await.unwrap());
    assert_eq!(count(&rig, "overload_answers", "refused").await, 1);

    drop(gate);
    rig.settle().await;
    assert!(rig.get("/new").await.header("last-modified").is_some());
}

#[tokio::test]
async fn where_clients_responses_hold_the_memory_only_a_delta_reader_of_a_public_feed_is_refused() {
    let feed = padded(&Blog::rss().with_posts(3), SIZE);
    let rig = Rig::with(NO_SPOOL).top("memory = '2MiB'").admin("").serving(feed.clone()).await;
    rig.origin.serve("/other", feed.clone());
    let _gate = hold_back_end(&rig, "/stalls", feed.clone());
    let _stalled = rig.get("/stalls").spawn();
    rig.run_until_idle().await;

    let (delta, plain) = (rig.get(FEED).a_im().spawn(), rig.get("/other").spawn());
    let private = rig.get(FEED).header("authorization", "Bearer 1").spawn();
    pass_seconds(&rig, 2).await;
    let private = private.await.unwrap();
    pass_seconds(&rig, MAX_WAIT.as_secs() - 2).await;
    assert_keeps_tag(&delta.await.unwrap());
    for passed in [private, plain.await.unwrap()] {
        assert!(passed.text() == feed && passed.header("etag").is_none());
    }
    assert_eq!(count(&rig, "overload_answers", "passed").await, 2);
}

#[tokio::test]
async fn answers_from_the_last_good_version_are_counted() {
    let rig = Rig::setup().admin("").serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    assert_eq!(rig.show(Page::status(500)).await.full(), [1]);
    assert_eq!([count(&rig, "stale_answers", "failing").await, count(&rig, "stale_answers", "slow").await], [1, 0]);
}
