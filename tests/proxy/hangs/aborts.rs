//! Clients that leave before their response is complete.

use http::Request;
use tokio::io::AsyncWriteExt;

use crate::https::site::{Site, connect};
use crate::passthrough::raw::{RawOrigin, RawSocket};
use crate::rig::{Blog, FEED, HOST, Rig, SECOND};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nhost: wire.example\r\naccept-encoding: gzip\r\n\r\n";

/// What an origin may have sent before it hangs: nothing, or the start of a file, a page, a feed or a spooled download.
fn beginnings() -> Vec<String> {
    let start = |media: &str, rest: &str| format!("HTTP/1.1 200 OK\r\ncontent-type: {media}\r\n{rest}");
    vec![
        String::new(),
        start("image/png", "content-length: 999\r\n\r\nsome"),
        start("text/html", "transfer-encoding: chunked\r\n\r\n6\r\n<html>\r\n"),
        start("application/rss+xml", "content-length: 999\r\n\r\n<rss><channel>"),
        start("audio/mpeg", &format!("content-length: 9999999\r\n\r\n{}", "x".repeat(40_000))),
    ]
}

/// No timeout of the origin's is so short.
async fn pass_a_second(rig: &Rig) {
    rig.run_until_idle().await;
    rig.advance(SECOND);
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_origin_socket() {
    for beginning in beginnings() {
        let (rig, raw) = RawOrigin::start(Rig::setup()).await;
        let (client, mut origin) = raw.exchange(&rig, "GET /", "accept-encoding: gzip\r\n").await;
        origin.send(&beginning).await;
        pass_a_second(&rig).await;
        drop(client);
        assert_eq!(origin.rest().await.unwrap(), "", "{beginning:.60}");
    }
}

#[tokio::test]
async fn so_does_one_over_tls_with_only_a_close_notify_or_without_one() {
    let site = Site::new();
    for (beginning, says_so) in beginnings().into_iter().flat_map(|sent| [(sent.clone(), true), (sent, false)]) {
        let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
        let mut client = connect(&site.client("http/1.1"), &rig, HOST).await.unwrap();
        client.write_all(REQUEST).await.unwrap();
        let mut origin = raw.request().await;
        origin.send(&beginning).await;
        pass_a_second(&rig).await;
        if says_so {
            client.get_mut().1.send_close_notify();
            client.flush().await.unwrap();
        } else {
            client.get_mut().0.shutdown().await.unwrap();
        }
        assert_eq!(origin.rest().await.unwrap(), "", "{beginning:.60}");
    }
}

#[tokio::test]
async fn so_does_one_over_http_2_that_resets_its_stream_or_drops_its_connection() {
    let site = Site::new();
    for (beginning, resets) in beginnings().into_iter().flat_map(|sent| [(sent.clone(), true), (sent, false)]) {
        let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
        let stream = connect(&site.client("h2"), &rig, HOST).await.unwrap();
        let (mut sender, connection) = h2::client::handshake(stream).await.unwrap();
        let connection = tokio::spawn(connection);
        let request = Request::get("https://wire.example/").header("accept-encoding", "gzip").body(()).unwrap();
        let (_response, mut stream) = sender.send_request(request, true).unwrap();
        let mut origin = raw.request().await;
        origin.send(&beginning).await;
        rig.run_until_idle().await;
        if resets {
            stream.send_reset(h2::Reason::CANCEL);
        } else {
            connection.abort();
        }
        assert_eq!(origin.rest().await.unwrap(), "", "{beginning:.60}");
    }
}

#[tokio::test]
async fn clients_that_wait_behind_another_for_the_same_url_are_freed_too() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (first, mut origin) = raw.exchange(&rig, "GET /", "").await;
    let mut others = Vec::new();
    for _ in 0..20 {
        let mut client = RawSocket::connect(&rig).await;
        client.0.write_all(REQUEST).await.unwrap();
        client.finish_sending().await;
        others.push(client);
    }
    pass_a_second(&rig).await;
    for mut client in others {
        assert_eq!(client.rest().await.unwrap(), "");
    }
    drop(first);
    assert_eq!(origin.rest().await.unwrap(), "");
}

#[tokio::test]
async fn a_pipelined_request_is_answered_and_does_not_hide_that_its_client_has_left() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /first", "").await;
    client.send("POST /second HTTP/1.1\r\nhost: wire.example\r\n\r\n").await;
    pass_a_second(&rig).await;
    origin.send("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 204"));

    let mut origin = raw.request().await;
    client.0.write_all(REQUEST).await.unwrap();
    drop(client);
    pass_a_second(&rig).await;
    assert_eq!(origin.rest().await.unwrap(), "");
}

#[tokio::test]
async fn an_upload_goes_on_after_a_pause() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /", "transfer-encoding: chunked\r\n").await;
    for _ in 0..3 {
        pass_a_second(&rig).await;
        client.pass("more", &mut origin).await;
    }
}

#[tokio::test]
async fn a_client_that_has_only_closed_its_sending_side_gets_a_response_that_keeps_coming() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "GET /", "").await;
    client.finish_sending().await;
    origin.begin_chunks("image/png").await;
    for _ in 0..4 {
        origin.pass("more", &mut client).await;
        rig.advance(SECOND * 3 / 4);
    }
    origin.chunk("").await;
    assert_eq!(client.rest().await.unwrap(), "0\r\n\r\n");
}

#[tokio::test]
async fn a_purge_counts_though_its_plugin_hangs_up_at_once() {
    let (site, mut blog) = (Site::new(), Blog::rss().with_posts(1));
    let rig = site.setup("", &["blog"]).top("[purge]\nallow = ['127.0.0.1']").upstream("refresh = '1h'");
    let rig = rig.serving(&blog).await;
    let feed = async || site.http2(&rig).await.0.ask("GET", FEED, &[]).await.headers()["etag"].clone();
    let purge = format!("PURGE / HTTP/1.1\r\nhost: {HOST}\r\n\r\n");
    for is_secure in [false, true] {
        let before = feed().await;
        rig.serve(blog.publish(1));
        rig.origin.take_requests();
        rig.origin.hang();
        if is_secure {
            let mut plugin = connect(&site.client("http/1.1"), &rig, HOST).await.unwrap();
            plugin.write_all(purge.as_bytes()).await.unwrap();
            plugin.shutdown().await.unwrap();
        } else {
            RawSocket::connect(&rig).await.send(&purge).await;
        }
        rig.origin.received(1).await;
        pass_a_second(&rig).await;
        rig.origin.release();
        rig.run_until_idle().await;
        assert_ne!(feed().await, before);
    }
}

#[tokio::test]
async fn a_shared_fetch_goes_on_when_the_reader_that_began_it_leaves() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(1));
    rig.origin.take_requests();
    rig.origin.hang();
    let mut first = RawSocket::ask(&rig, &format!("GET {FEED}"), "").await;
    rig.origin.received(1).await;
    first.finish_sending().await;
    pass_a_second(&rig).await;
    assert_eq!(first.rest().await.unwrap(), "");
    rig.origin.release();
    rig.settle().await;
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
    assert_eq!(rig.origin.take_requests().len(), 1);
}
