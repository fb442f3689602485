//! Every wait ends, but a transfer that keeps moving may take as long as it likes.

use super::raw::{RawOrigin, RawSocket};
use crate::rig::{HOUR, MINUTE, Rig, SECOND, Setup};

#[tokio::test]
async fn an_origin_that_never_answers_is_a_504() {
    let rig = Rig::with("origin_timeout = \"5s\"").start().await;
    rig.origin.hang();
    for ask in [rig.get("/"), rig.request("POST", "/").body("a form")] {
        let answer = ask.spawn();
        rig.origin.received(1).await;
        rig.advance(5 * SECOND);
        assert_eq!(answer.await.unwrap().status, 504);
        assert_eq!(rig.origin.take_requests().len(), 1);
    }
}

#[tokio::test]
async fn a_steady_upload_may_outlast_the_timeout() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "PUT /", "transfer-encoding: chunked\r\n").await;
    for piece in ["one", "two", "three", ""] {
        client.pass(piece, &mut origin).await;
        rig.advance(59 * SECOND);
    }
    origin.send("HTTP/1.1 201 Created\r\ncontent-length: 0\r\n\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 201"));
}

#[tokio::test]
async fn a_stalled_upload_is_the_clients_fault() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "PUT /", "transfer-encoding: chunked\r\n").await;
    client.pass("one", &mut origin).await;
    rig.advance(MINUTE);
    assert!(client.head().await.starts_with("HTTP/1.1 408"));
    assert_eq!(origin.rest().await.unwrap(), "");
}

#[tokio::test]
async fn each_gap_in_an_answer_is_limited_and_an_event_stream_gets_longer() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    for (media_type, limit) in [("video/mp4", MINUTE), ("text/event-stream", HOUR)] {
        let (mut client, mut origin) = raw.exchange(&rig, "GET /", "").await;
        origin.begin_chunks(media_type).await;
        origin.pass("first", &mut client).await;
        for _ in 0..3 {
            rig.advance(limit - SECOND);
            rig.run_until_idle().await;
            origin.pass("more", &mut client).await;
        }
        rig.advance(limit);
        assert_eq!(client.rest().await.unwrap(), "", "no last chunk");
        assert_eq!(origin.rest().await.unwrap(), "");
    }
}

#[tokio::test]
async fn a_slow_reader_is_not_held_against_the_origin() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "GET /", "connection: close\r\n").await;
    origin.send("HTTP/1.1 200 OK\r\ncontent-type: video/mp4\r\n\r\n").await;
    client.head().await;
    // The origin writes until every buffer on the way is full, and stays so.
    while origin.0.try_write(&[b'x'; 1 << 16]).is_ok() {
        rig.run_until_idle().await;
    }
    rig.advance(HOUR);
    rig.run_until_idle().await;
    drop(origin);
    assert!(client.rest().await.unwrap().ends_with("\r\n0\r\n\r\n"));
}

/// `reader_timeout` runs in real time, so these tests make it short.
fn impatient() -> Setup {
    Rig::setup().top("reader_timeout = \"1s\"")
}

#[tokio::test]
async fn a_client_that_sends_no_whole_request_is_dropped() {
    let rig = impatient().start().await;
    let (mute, mut unfinished) = (RawSocket::connect(&rig).await, RawSocket::connect(&rig).await);
    unfinished.send("GET / HTTP/1.1\r\nhost: a").await;
    let mut idle = RawSocket::ask(&rig, "GET /", "").await;
    idle.head().await;
    for mut client in [mute, unfinished, idle] {
        assert_eq!(client.rest().await.unwrap(), "");
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_is_dropped_and_little_was_buffered_for_it() {
    let (rig, raw) = RawOrigin::start(impatient()).await;
    let (_client, mut origin) = raw.exchange(&rig, "GET /", "").await;
    origin.send("HTTP/1.1 200 OK\r\ncontent-type: video/mp4\r\n\r\n").await;
    // The kernel's own buffers, on two connections, account for this much.
    let sent = origin.flood(1 << 30).await;
    assert!(sent < 64 << 20, "{sent}");
}

#[tokio::test]
async fn a_client_that_left_releases_a_silent_event_stream() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "GET /events", "").await;
    origin.begin_chunks("text/event-stream").await;
    origin.pass("data: 1\n\n", &mut client).await;
    drop(client);
    rig.advance(SECOND);
    assert_eq!(origin.rest().await.unwrap(), "");
}
