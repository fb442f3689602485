//! Bodies flow as they come, and one that breaks never looks whole.

use http_body_util::BodyExt;

use super::raw::{self, RawOrigin, RawSocket};
use crate::rig::{HOUR, MINUTE, Mode, Rig, with_timeout};

#[tokio::test]
async fn each_event_arrives_before_the_next_is_sent() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "GET /events", "accept-encoding: gzip\r\n").await;
    origin.begin_chunks("text/event-stream").await;
    assert!(!client.head().await.contains("content-encoding"));
    origin.pass("data: 1\n\n", &mut client).await;
    origin.pass("data: 2\n\n", &mut client).await;
}

#[tokio::test]
async fn an_upload_and_its_answer_flow_at_the_same_time() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /", "transfer-encoding: chunked\r\n").await;
    client.pass("first", &mut origin).await;
    origin.begin_chunks("text/plain").await;
    origin.pass("got it", &mut client).await;
    client.pass("second", &mut origin).await;
    origin.chunk("").await;
    assert_eq!(client.head().await, "0\r\n\r\n");
}

#[tokio::test]
async fn a_large_download_arrives_whole() {
    const SIZE: usize = 64 << 20;
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let serve = async {
        let mut origin = raw.request().await;
        origin.send(&format!("HTTP/1.1 200 OK\r\ncontent-length: {SIZE}\r\n\r\n")).await;
        origin.flood(SIZE).await
    };
    let (answer, _) = tokio::join!(raw::ask(&rig, "GET").into_future(), serve);
    assert_eq!(answer.body.len(), SIZE);
}

#[tokio::test]
async fn trailers_arrive() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    for offer in ["identity", "gzip"] {
        let serve = async {
            let mut origin = raw.request().await;
            let head = "content-type: text/css\r\ntrailer: x-sum\r\ntransfer-encoding: chunked\r\nconnection: close";
            origin.send(&format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n1\r\na\r\n0\r\nx-sum: 97\r\n\r\n")).await;
        };
        let ask = raw::ask(&rig, "GET").header("te", "trailers").header("accept-encoding", offer);
        let (response, ()) = tokio::join!(ask.stream(), serve);
        let body = with_timeout("a body", response.collect()).await.unwrap();
        assert_eq!(body.trailers().unwrap()["x-sum"], "97", "{offer}");
    }
}

#[tokio::test]
async fn an_answer_that_is_cut_short_ends_in_an_error() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    for framing in ["content-length: 999\r\n\r\nsome", "transfer-encoding: chunked\r\n\r\n4\r\nsome\r\n"] {
        for offer in ["identity", "gzip"] {
            let serve = async {
                let mut origin = raw.request().await;
                origin.send(&format!("HTTP/1.1 200 OK\r\ncontent-type: text/css\r\n{framing}")).await;
                origin
            };
            let (response, origin) =
                tokio::join!(raw::ask(&rig, "GET").header("accept-encoding", offer).stream(), serve);
            drop(origin);
            assert!(with_timeout("an abort", response.collect()).await.is_err(), "{offer}, {framing}");
        }
    }
}

#[tokio::test]
async fn an_http_1_0_client_too_can_tell_that_an_answer_was_cut_short() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let mut client = RawSocket::connect(&rig).await;
    client.send("GET / HTTP/1.0\r\nhost: wire.example\r\n\r\n").await;
    let mut origin = raw.request().await;
    origin.begin_chunks("image/png").await;
    origin.chunk("some").await;
    client.until("some").await;
    drop(origin);
    assert!(client.rest().await.is_err());
}

#[tokio::test]
async fn an_upload_that_is_cut_short_is_a_400_and_never_looks_whole_to_the_origin() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /", "transfer-encoding: chunked\r\n").await;
    client.pass("some", &mut origin).await;
    client.finish_sending().await;
    assert!(client.head().await.starts_with("HTTP/1.1 400"));
    assert_eq!(origin.rest().await.unwrap(), "");
}

#[tokio::test]
async fn an_early_refusal_reaches_a_client_that_sends_everything_before_it_reads() {
    const SIZE: usize = 16 << 20;
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "PUT /", &format!("content-length: {SIZE}\r\n")).await;
    origin.send("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").await;
    client.0.readable().await.unwrap();
    drop(origin);
    assert_eq!(client.flood(SIZE).await, SIZE);
    assert!(client.head().await.starts_with("HTTP/1.1 413"));
}

async fn websocket(rig: &Rig, raw: &RawOrigin) -> (RawSocket, RawSocket) {
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n";
    let (mut client, mut origin) = raw.exchange(rig, "GET /chat", upgrade).await;
    origin.send(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}sec-websocket-accept: k\r\n\r\nwelcome")).await;
    let head = client.head().await;
    for line in ["HTTP/1.1 101", "connection: upgrade", "upgrade: websocket", "sec-websocket-accept: k"] {
        assert!(head.contains(line), "{head}");
    }
    assert_eq!(client.until("welcome").await, "welcome");
    (client, origin)
}

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways_until_one_side_leaves() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = websocket(&rig, &raw).await;
    client.pass("ping", &mut origin).await;
    origin.send("goodbye").await;
    drop(origin);
    assert_eq!(client.rest().await.unwrap(), "goodbye");
}

#[tokio::test]
async fn a_websocket_is_closed_only_when_both_sides_are_silent() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = websocket(&rig, &raw).await;
    for _ in 0..3 {
        rig.advance(59 * MINUTE);
        client.pass("ping", &mut origin).await;
    }
    rig.advance(HOUR);
    assert_eq!((client.rest().await.unwrap(), origin.rest().await.unwrap()), Default::default());
}

/// With `TCP_DEFER_ACCEPT`, a connection that has sent nothing would still be the kernel's, and not ours to close.
#[tokio::test]
async fn stopping_closes_idle_connections_and_finishes_answers_under_way() {
    let (mut rig, raw) = RawOrigin::start(Rig::setup().mode(Mode::Replay)).await;
    let mut idle = RawSocket::connect(&rig).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /", "").await;
    let finish = async {
        assert_eq!(idle.rest().await.unwrap(), "");
        origin.send("HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nlate").await;
        client.rest().await.unwrap()
    };
    let ((), answer) = tokio::join!(rig.stop(), finish);
    assert!(answer.ends_with("\r\n\r\nlate"), "{answer}");
}
