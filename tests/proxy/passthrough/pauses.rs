//! A listener who pauses is not cut off by the origin, which sees us go on reading.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use crate::rig::{Rig, SECOND, with_timeout};

const BLOCK: usize = 64 << 10;
/// More than all the sockets on the way can hold.
const BLOCKS: usize = 1024;

fn block(number: usize) -> Bytes {
    (number as u16).to_be_bytes().repeat(BLOCK / 2).into()
}

/// How many bytes the origin could send during a pause of 50 seconds. The download must arrive intact after it.
async fn sent_during_pause(limits: &str) -> usize {
    let rig = Rig::setup().top(limits).start().await;
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    rig.origin.handle("/talk.mp3", move |_| {
        let counter = counter.clone();
        let blocks = stream::iter(0..BLOCKS).map(move |number| {
            counter.fetch_add(BLOCK, Ordering::Relaxed);
            std::io::Result::Ok(Frame::data(block(number)))
        });
        let head = Response::builder().header("content-type", "audio/mpeg").header("content-length", BLOCKS * BLOCK);
        std::future::ready(head.body(StreamBody::new(blocks)).unwrap())
    });
    let paused = rig.get("/talk.mp3").stream().await;
    rig.run_until_idle().await;
    let before = sent.load(Ordering::Relaxed);
    for _ in 0..10 {
        rig.advance(5 * SECOND);
        rig.run_until_idle().await;
    }
    let during = sent.load(Ordering::Relaxed) - before;
    let whole = with_timeout("the rest", paused.collect()).await.unwrap().to_bytes();
    assert!(whole == (0..BLOCKS).flat_map(block).collect::<Vec<_>>());
    during
}

#[tokio::test]
async fn a_paused_download_is_read_ahead_at_a_bounded_pace() {
    let sent = sent_during_pause("").await;
    assert!((5 << 20..24 << 20).contains(&sent), "{sent}");
}

#[tokio::test]
async fn without_room_on_disk_the_origin_waits_and_nothing_is_lost() {
    let sent = sent_during_pause("[limits]\nspool = '200KiB'").await;
    assert!(sent < 5 << 20, "{sent}");
}
