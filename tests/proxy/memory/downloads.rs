//! A large answer takes up memory until its reader has taken it, and there is only so much.

use futures_util::future::join_all;
use http_body_util::BodyExt;
use tokio::task::JoinHandle;

use super::{MAX_WAIT, assert_keeps_tag, count, padded, podcast};
use crate::rig::{Answer, Blog, FEED, Mode, Reader, Rig, SECOND};

/// More than the sockets between the proxy and a reader can hold.
const STALLED: usize = 24 << 20;

/// `/large` is stored, and a reader of [`FEED`] is owed 16 large posts, of which 11 have scrolled off.
async fn owing_posts(toml: &str) -> (Rig, Reader, String) {
    let mut blog = Blog::rss().with_posts(5);
    // A background fetch of the large feed would compete for the memory.
    let setup = Rig::with(toml).mode(Mode::Stepped).top("memory = '8MiB'").admin("");
    let rig = setup.serving(podcast(&blog, 64 << 10)).await;
    let reader = rig.subscriber().await;
    let tag = rig.get(FEED).await.tag().to_owned();
    for _ in 0..4 {
        rig.show(podcast(blog.publish(4), 64 << 10)).await;
    }
    rig.origin.serve("/large", padded(&blog, STALLED));
    rig.get("/large").await;
    (rig, reader, tag)
}

#[tokio::test]
async fn while_a_stalled_download_holds_all_the_memory_others_are_sent_from_the_spool() {
    let (rig, mut reader, _) = owing_posts("").await;
    let whole = rig.get(FEED).await;
    let stalled = rig.get("/large").stream().await;

    assert_eq!(reader.poll(&rig).await.delta().len(), 16);
    assert_eq!(reader.posts(), Vec::from_iter(1..=21));
    for spooled in join_all((0..8).map(|_| rig.get(FEED).spawn())).await.into_iter().map(Result::unwrap) {
        assert!(spooled.tag() == whole.tag() && spooled.body == whole.body);
    }
    let range = rig.get(FEED).header("range", "bytes=7-").await;
    assert!(range.status == 206 && range.body == whole.body[7..]);
    assert!(stalled.into_body().collect().await.unwrap().to_bytes().len() > STALLED);
    assert_eq!(count(&rig, "overload_answers", "refused").await, 0);
}

#[tokio::test]
async fn without_a_spool_a_reader_waits_for_room_and_is_then_refused_with_its_tag_intact() {
    for limits in ["[limits]\nspool = '0'", "[limits]\nspool = '100KiB'"] {
        let (rig, _, tag) = owing_posts(limits).await;
        let stalled = rig.get("/large").stream().await;
        let poll = || rig.get(FEED).a_im().having(&tag);

        let assert_waits = async |request: &JoinHandle<Answer>| {
            rig.run_until_idle().await;
            rig.advance(MAX_WAIT - SECOND);
            rig.run_until_idle().await;
            assert!(!request.is_finished());
        };

        let refused = poll().spawn();
        assert_waits(&refused).await;
        // The request has more than one wait, and on a busy machine the last may begin only after the clock's step.
        rig.advance(MAX_WAIT);
        assert_keeps_tag(&refused.await.unwrap());
        assert_eq!(count(&rig, "overload_answers", "refused").await, 1);

        let patient = poll().spawn();
        assert_waits(&patient).await;
        drop(stalled);
        assert_eq!(patient.await.unwrap().delta().len(), 16);
    }
}

#[tokio::test]
async fn a_private_feed_that_finds_no_room_comes_as_the_origin_sent_it_and_is_counted() {
    let (rig, ..) = owing_posts("[limits]\nspool = '0'").await;
    let private = || rig.get(FEED).header("authorization", "Bearer 1");
    let ours = private().await;
    let _stalled = rig.get("/large").stream().await;
    let passed = private().await;
    assert!(ours.header("etag").is_some() && passed.header("etag").is_none() && passed.body == ours.body);
    assert_eq!(count(&rig, "overload_answers", "passed").await, 1);
}

#[tokio::test]
async fn after_a_restart_a_crowd_gets_every_kind_of_answer_from_a_feed_larger_than_the_memory() {
    let mut blog = Blog::rss().with_posts(5);
    let mut rig = Rig::with("views = true").top("memory = '2MiB'").serving(podcast(&blog, 500 << 10)).await;
    let mut tags = vec![rig.get(FEED).await.tag().to_owned()];
    for _ in 0..6 {
        tags.push(rig.show(podcast(blog.publish(1), 500 << 10)).await.tag().to_owned());
    }
    rig.restart().await;

    let whole = ["br", "gzip", "zstd", "identity"].map(|coding| rig.get(FEED).header("accept-encoding", coding));
    let deltas: Vec<_> = tags[..6].iter().map(|tag| rig.get(FEED).a_im().having(tag)).collect();
    let others =
        [rig.get("/feed?df-since=2020-01-01T00:00:00Z"), rig.get(FEED).header("a-im", "vcdiff").having(&tags[5])];
    let requests = whole.into_iter().chain(deltas).chain(others);
    let answers: Vec<_> = join_all(requests.map(|request| request.spawn())).await.into_iter().flatten().collect();
    assert!(answers[..4].iter().all(|answer| answer.full() == blog.shown()));
    for (base, answer) in (0..).zip(&answers[4..10]) {
        assert_eq!(answer.posts(), Vec::from_iter((6 + base..=11).rev()));
    }
    assert_eq!((answers[10].full().len(), answers[11].header("im")), (11, Some("vcdiff")));
}
