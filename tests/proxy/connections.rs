//! What comes before a request is looked at: limits, PROXY headers, framing and targets.

mod open_files;

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::passthrough::raw::{RawOrigin, RawSocket};
use crate::rig::{HOST, Page, Rig, with_timeout};

const REQUEST: &str = "GET / HTTP/1.1\r\nhost: blog.example\r\nconnection: close\r\n\r\n";
const BINARY: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

/// All that comes back for these bytes.
async fn answer_to(rig: &Rig, bytes: &[u8]) -> String {
    let mut client = RawSocket::connect(rig).await;
    client.0.write_all(bytes).await.unwrap();
    client.rest().await.unwrap_or_default()
}

#[tokio::test]
async fn a_balancer_names_the_client_in_either_version() {
    let rig = Rig::setup().top("proxy_protocol = [\"127.0.0.1\"]").start().await;
    let with_extension = [BINARY, &[0x21, 0x11, 0, 16, 192, 0, 2, 9, 10, 0, 0, 1, 0, 9, 0, 80, 4, 0, 1, 0]].concat();
    for (header, client) in [
        (b"PROXY TCP4 192.0.2.7 10.0.0.1 5000 80\r\n".to_vec(), "192.0.2.7"),
        (b"PROXY TCP6 2001:db8::7 ::1 5000 80\r\n".to_vec(), "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "0.0.0.0"),
        (with_extension, "192.0.2.9"),
        ([BINARY, &[0x20, 0, 0, 0]].concat(), "127.0.0.1"),
    ] {
        assert!(answer_to(&rig, &[&header, REQUEST.as_bytes()].concat()).await.starts_with("HTTP/1.1 404"));
        assert_eq!(rig.origin.take_requests()[0].header("x-forwarded-for"), Some(client));
    }
}

#[tokio::test]
async fn a_balancer_must_send_a_good_header_in_time() {
    let rig = Rig::setup().top("proxy_protocol = [\"127.0.0.1\"]\nreader_timeout = \"1s\"").start().await;
    for start in [String::new(), "PROXY TCP4 nonsense\r\n".to_owned(), format!("PROXY {}", "x".repeat(200))] {
        assert_eq!(answer_to(&rig, format!("{start}{REQUEST}").as_bytes()).await, "");
    }
    assert_eq!(answer_to(&rig, b"PROXY TCP4 192.0.").await, "");
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
async fn nobody_else_can_name_a_client() {
    let rig = Rig::setup().top("proxy_protocol = [\"192.0.2.1\"]").start().await;
    let answer = answer_to(&rig, format!("PROXY TCP4 192.0.2.7 10.0.0.1 5000 80\r\n{REQUEST}").as_bytes()).await;
    assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
    assert_eq!(rig.get("/").await.status, 404);
}

#[tokio::test]
async fn an_idle_connection_makes_room_and_a_busy_one_does_not() {
    let (rig, raw) = RawOrigin::start(Rig::setup().top("[limits]\nconnections = 2")).await;
    let (mut busy, mut origin) = raw.exchange(&rig, "POST /", "").await;
    let mut idle = RawSocket::ask(&rig, "GET /", "").await;
    idle.head().await;
    let _also_busy = raw.exchange(&rig, "POST /", "").await;
    assert_eq!(idle.rest().await.unwrap(), "");

    let refused = rig.get("/").await;
    assert_eq!((refused.status, refused.text()), (503, "Too many connections.\n"));
    origin.send("HTTP/1.1 201 Created\r\ncontent-length: 0\r\n\r\n").await;
    assert!(busy.rest().await.unwrap().starts_with("HTTP/1.1 201"));
    assert_eq!(rig.get("/").await.status, 404);
}

#[tokio::test]
async fn a_head_over_the_limit_is_a_431_and_a_reload_moves_the_limit() {
    let mut rig = Rig::setup().top("[limits]\nheader_size = \"8KiB\"").start().await;
    assert_eq!(rig.get("/").header("x-long", &"x".repeat(8000)).await.status, 404);
    assert_eq!(rig.get("/").header("x-long", &"x".repeat(8200)).await.status, 431);
    rig.setup = Rig::setup().top("[limits]\nheader_size = \"128KiB\"");
    rig.reload().await;
    assert_eq!(rig.get("/").header("x-long", &"x".repeat(100_000)).await.status, 404);
}

/// `reader_timeout` runs in real time.
#[tokio::test]
async fn an_upload_that_drips_is_a_408() {
    let (rig, raw) = RawOrigin::start(Rig::setup().top("reader_timeout = \"1s\"")).await;
    let (mut client, _origin) = raw.exchange(&rig, "PUT /", "content-length: 9999\r\n").await;
    let drip = async {
        while tokio::time::timeout(Duration::from_millis(100), client.0.peek(&mut [0])).await.is_err() {
            client.send("x").await;
        }
    };
    with_timeout("a refusal", drip).await;
    assert!(client.head().await.starts_with("HTTP/1.1 408"));
}

#[tokio::test]
async fn doubtful_framing_targets_and_hosts_reach_no_origin() {
    let rig = Rig::setup().start().await;
    let host = format!("host: {HOST}\r\n");
    for (line, headers, status) in [
        ("POST /", format!("{host}content-length: 1\r\ncontent-length: 2\r\n"), 400),
        ("POST /", format!("{host}content-length: +1\r\n"), 400),
        ("POST /", format!("{host}content-length: 1, 2\r\n"), 400),
        ("POST /", format!("{host}transfer-encoding : chunked\r\n"), 400),
        ("POST /", format!("{host}transfer-encoding: chunked, identity\r\n"), 400),
        ("POST /", format!("{host}transfer-encoding: chunked, chunked\r\n"), 501),
        ("POST /", format!("{host}transfer-encoding: gzip\r\ntransfer-encoding: chunked\r\n"), 501),
        ("GET /", format!("{host}x: a\r\n transfer-encoding: chunked\r\n"), 400),
        ("GET other.example:80", host.clone(), 400),
        ("GET feed", host.clone(), 400),
        ("GET *", host.clone(), 400),
        ("GET ftp://blog.example/", host.clone(), 400),
        ("GET http://other.example@blog.example/", host.clone(), 400),
        ("GET /", format!("{host}host: other.example\r\n"), 400),
        ("GET /", "host: blog.example/x?\r\n".to_owned(), 400),
        ("GET /", "host: blog.example:80@other.example\r\n".to_owned(), 400),
        ("GET /", "host: blog.example, other.example\r\n".to_owned(), 400),
        ("GET /", "host:\r\n".to_owned(), 400),
    ] {
        let answer = answer_to(&rig, format!("{line} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n").as_bytes()).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line} {headers}: {answer}");
    }
    assert_eq!(rig.origin.take_requests().len(), 0);
}

#[tokio::test]
async fn chunks_overrule_a_length_and_nothing_after_them_is_read() {
    let rig = Rig::setup().start().await;
    rig.origin.serve("/form", Page::status(204));
    for framing in
        ["content-length: 3\r\ntransfer-encoding: chunked", "transfer-encoding: chunked\r\ncontent-length: 3"]
    {
        let request = format!("POST /form HTTP/1.1\r\nhost: {HOST}\r\n{framing}\r\n\r\n1\r\na\r\n0\r\n\r\n{REQUEST}");
        assert_eq!(answer_to(&rig, request.as_bytes()).await.matches("HTTP/1.1").count(), 1);
        let seen = rig.origin.take_requests();
        assert_eq!((seen.len(), seen[0].header("content-length")), (1, None));
    }
}

#[tokio::test]
async fn an_absolute_target_decides_both_the_upstream_and_its_host() {
    let (rig, _raw) = RawOrigin::start(Rig::setup()).await;
    answer_to(&rig, b"GET http://blog.example?a HTTP/1.1\r\nhost: wire.example\r\nconnection: close\r\n\r\n").await;
    let seen = rig.origin.take_requests().remove(0);
    assert_eq!((&*seen.target, seen.header("host"), seen.header("x-forwarded-host")), ("/?a", Some(HOST), Some(HOST)));
}

#[tokio::test]
async fn a_tunnel_works_while_we_drain_and_is_cut_afterwards() {
    let (mut rig, raw) = RawOrigin::start(Rig::setup().top("drain = \"2s\"")).await;
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n";
    let (mut client, mut origin) = raw.exchange(&rig, "GET /chat", upgrade).await;
    origin.send(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n")).await;
    let mut idle = RawSocket::ask(&rig, "GET /", "").await;
    idle.head().await;
    client.head().await;
    let chat = async {
        idle.rest().await.unwrap();
        client.pass("still there", &mut origin).await;
        assert_eq!(client.rest().await.unwrap(), "");
    };
    tokio::join!(rig.stop(), chat);
}
