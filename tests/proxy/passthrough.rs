//! The rest of the site passes through as it is.

mod compression;
mod loops;
mod pauses;
pub mod raw;
mod redirects;
mod streams;
mod timeouts;
mod tls;

use http::Response;
use http_body_util::{BodyExt, Full};

use crate::rig::{Blog, FEED, HOST, Page, Rig, encode};
use crate::store::program::Site;
use raw::{RawOrigin, RawSocket};

fn page() -> Page {
    Page::new("text/html", "<p>Hello")
}

/// Answers `/echo` with the request's body.
fn echo(rig: &Rig) {
    rig.origin.handle("/echo", |request| async {
        Response::new(Full::new(request.into_body().collect().await.unwrap().to_bytes()))
    });
}

#[tokio::test]
async fn every_method_arrives_with_its_target_and_body() {
    let rig = Rig::setup().start().await;
    echo(&rig);
    for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"] {
        let target = "/echo?b=%2f+x&utm_source=a&b";
        assert_eq!(rig.request(method, target).body("a body").await.text(), "a body", "{method}");
        let seen = rig.origin.take_requests();
        assert_eq!((seen.len(), &*seen[0].method, &*seen[0].target), (1, method, target));
    }
}

#[tokio::test]
async fn a_post_to_a_stored_feed_reaches_the_origin() {
    let rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    rig.serve(Page::status(405));
    assert_eq!(rig.request("POST", FEED).body("x").await.status, 405);
}

#[tokio::test]
async fn options_for_the_whole_server_keeps_its_asterisk() {
    let rig = Rig::setup().start().await;
    rig.origin.serve("*", Page::status(204).header("allow", "GET"));
    assert_eq!(rig.request("OPTIONS", "*").await.header("allow"), Some("GET"));
    assert_eq!(rig.origin.take_requests()[0].target, "*");
}

#[tokio::test]
async fn a_chunked_body_survives_even_on_a_get() {
    let rig = Rig::setup().start().await;
    echo(&rig);
    for method in ["GET", "POST"] {
        let mut client = RawSocket::ask(&rig, &format!("{method} /echo"), "transfer-encoding: chunked\r\n").await;
        client.send("3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n").await;
        assert!(client.until("onetwo").await.starts_with("HTTP/1.1 200"));
    }
}

#[tokio::test]
async fn a_client_that_expects_100_gets_it_from_us() {
    let rig = Rig::setup().start().await;
    echo(&rig);
    let mut client = RawSocket::ask(&rig, "PUT /echo", "content-length: 4\r\nexpect: 100-continue\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 100"));
    client.send("data").await;
    assert!(client.until("\r\n\r\ndata").await.starts_with("HTTP/1.1 200"));
    assert_eq!(rig.origin.take_requests()[0].header("expect"), None);
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_its_cookies_stay_apart() {
    let rig = Rig::setup().start().await;
    let cookies = ["a=1; Expires=Wed, 01 Jan 2031 00:00:00 GMT", "b=2"];
    let moved = Page::status(302).header("location", "/new");
    rig.origin.serve("/old", moved.header("set-cookie", cookies[0]).header("set-cookie", cookies[1]));
    let answer = rig.get("/old").await;
    assert_eq!((answer.status, answer.header("location")), (302, Some("/new")));
    assert_eq!(answer.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), cookies);
    assert_eq!(rig.origin.take_requests().len(), 1);
}

#[tokio::test]
async fn a_range_is_the_origins_to_answer() {
    let rig = Rig::setup().start().await;
    let part = Page::status(206).header("content-type", "audio/mpeg").header("content-range", "bytes 2-4/9");
    rig.origin.handle("/talk.mp3", move |request| {
        std::future::ready(part.answer(request.headers()).map(|_| Full::from("cde")))
    });
    let answer = rig.get("/talk.mp3").header("range", "bytes=2-4").await;
    assert_eq!((answer.status, answer.header("content-range"), answer.text()), (206, Some("bytes 2-4/9"), "cde"));
    assert_eq!(rig.origin.take_requests()[0].header("range"), Some("bytes=2-4"));
}

#[tokio::test]
async fn head_keeps_the_length_of_the_body() {
    let rig = Rig::setup().start().await;
    rig.origin.serve("/", page());
    let answer = rig.request("HEAD", "/").await;
    assert_eq!((answer.status, answer.header("content-length"), answer.text()), (200, Some("8"), ""));
}

#[tokio::test]
async fn hop_by_hop_headers_stop_here_in_both_directions() {
    let rig = Rig::setup().start().await;
    let headers = [("connection", "x-hop"), ("x-hop", "1"), ("keep-alive", "timeout=5"), ("x-end", "1")];
    rig.origin.serve("/", headers.iter().fold(page(), |page, (name, value)| page.header(name, value)));
    let answer = headers.iter().fold(rig.get("/"), |ask, (name, value)| ask.header(name, value)).await;
    let seen = &rig.origin.take_requests()[0];
    for (name, value) in headers {
        let expected = (name == "x-end").then_some(value);
        assert_eq!((seen.header(name), answer.header(name)), (expected, expected), "{name}");
    }
}

/// What the origin hears of a client that claims to be forwarding for another.
async fn forwarded(rig: Rig) -> [String; 4] {
    rig.get("/").header("x-forwarded-for", "192.0.2.7").header("x-forwarded-proto", "https").await;
    let seen = &rig.origin.take_requests()[0];
    ["host", "x-forwarded-host", "x-forwarded-for", "x-forwarded-proto"]
        .map(|name| seen.header(name).unwrap_or_default().to_owned())
}

#[tokio::test]
async fn a_clients_forwarding_headers_count_only_from_a_trusted_proxy() {
    let strict = Rig::setup().top("trusted_proxies = []").start().await;
    assert_eq!(forwarded(strict).await, [HOST, HOST, "127.0.0.1", "http"]);
    let trusting = Rig::setup().top("trusted_proxies = [\"127.0.0.0/8\"]").start().await;
    assert_eq!(forwarded(trusting).await, [HOST, HOST, "192.0.2.7, 127.0.0.1", "https"]);
}

#[tokio::test]
async fn origin_host_replaces_only_the_host() {
    let rig = Rig::with("origin_host = \"inner.example\"").start().await;
    assert_eq!(forwarded(rig).await[..2], ["inner.example", HOST]);
}

#[tokio::test]
async fn an_http_1_0_client_gets_no_chunks_and_no_promise_of_keep_alive() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let mut client = RawSocket::connect(&rig).await;
    client.send("GET /a.png HTTP/1.0\r\nhost: wire.example\r\nconnection: keep-alive\r\n\r\n").await;
    let mut origin = raw.request().await;
    origin.begin_chunks("image/png").await;
    origin.send("3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n").await;
    let head = client.head().await;
    assert!(head.starts_with("HTTP/1.0 200") && !head.contains("keep-alive") && !head.contains("chunked"), "{head}");
    assert_eq!(client.rest().await.unwrap(), "onetwo");
}

#[tokio::test]
async fn a_client_that_has_closed_its_sending_side_and_named_no_host_is_answered() {
    let rig = Rig::setup().start().await;
    rig.origin.serve("/", page());
    rig.origin.hang();
    let mut client = RawSocket::connect(&rig).await;
    client.send("GET / HTTP/1.0\r\n\r\n").await;
    client.finish_sending().await;
    rig.origin.received(1).await;
    rig.origin.release();
    assert!(client.rest().await.unwrap().ends_with("\r\n\r\n<p>Hello"));
}

#[tokio::test]
async fn a_feed_over_the_limit_passes_through_as_any_file() {
    let mut blog = Blog::rss().with_posts(3);
    blog.title = "long ".repeat(100_000);
    let rig = Rig::with("max_feed_size = \"64KiB\"").start().await;
    let coded = Page::new("application/rss+xml", encode("gzip", blog.render().as_bytes()));
    for (path, page) in [("/plain", blog.page()), ("/coded", coded.header("content-encoding", "gzip"))] {
        rig.origin.serve(path, page.header("last-modified", "Tue, 01 Jan 1980 00:00:00 GMT"));
        for _ in 0..2 {
            let answer = rig.get(path).header("accept-encoding", "gzip").await;
            assert!(answer.text() == blog.render(), "{path}");
            assert_eq!(answer.date(), "Tue, 01 Jan 1980 00:00:00 GMT", "{path}");
        }
    }
}

#[tokio::test]
async fn only_a_get_is_repeated_when_a_reused_connection_dies() {
    for (method, repeated) in [("GET", true), ("POST", false)] {
        // Each connection thread has its own pool of connections to the origin.
        let (rig, raw) = RawOrigin::start(Rig::setup().top("threads = 1")).await;
        let first = raw::ask(&rig, "GET").spawn();
        let mut origin = raw.request().await;
        origin.send("HTTP/1.1 204 No Content\r\n\r\n").await;
        first.await.unwrap();

        let second = raw::ask(&rig, method).spawn();
        origin.head().await;
        drop(origin);
        if repeated {
            raw.request().await.send("HTTP/1.1 204 No Content\r\n\r\n").await;
        }
        assert_eq!(second.await.unwrap().status, if repeated { 204 } else { 502 });
    }
}

#[tokio::test]
async fn an_origin_that_hangs_up_or_talks_nonsense_is_a_502() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    for reply in ["", "220 mail ready\r\n", "HTTP/1.1 101 Switching Protocols\r\nupgrade: unasked\r\n\r\n"] {
        let answer = raw::ask(&rig, "GET").spawn();
        raw.request().await.send(reply).await;
        assert_eq!(answer.await.unwrap().status, 502, "{reply}");
    }
}

#[tokio::test]
async fn a_dead_origin_is_a_502_and_the_log_says_why_without_the_query() {
    // The socket is bound but does not listen, so it refuses, and no other test can be given the port.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = dead.local_addr().unwrap().to_string();
    let site = Site::new(&format!("http://{address}"));
    let program = site.run();
    let answer = (program.asker("/feed?who=hush").await)().await;
    assert_eq!((answer.status, answer.header("etag")), (502, None));
    program.logged(&[&address, "refused"]).await;
    assert!(!program.log().contains("hush"), "{}", program.log());
}

#[tokio::test]
async fn a_head_that_browsers_take_is_repaired_and_passed_on() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let many: String = (0..500).map(|n| format!("set-cookie: c{n}=1\r\n")).collect();
    for (lines, value) in [
        (format!("{many}x-a: 1"), "1"),
        ("x-a : 1".to_owned(), "1"),
        ("x-a: 1\r\n\t2".to_owned(), "1 2"),
        ("PHP Warning on line 3\r\nx-a: 1".to_owned(), "1"),
    ] {
        let (mut client, mut origin) = raw.exchange(&rig, "GET /", "").await;
        origin.send(&format!("HTTP/1.1 200 OK\r\n{lines}\r\nconnection: close\r\ncontent-length : 2\r\n\r\nok")).await;
        let answer = client.until("\r\n\r\nok").await;
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains(&format!("\nx-a: {value}\r\n")), "{answer}");
        assert_eq!(answer.matches("set-cookie").count(), lines.matches("set-cookie").count());
    }
}

#[tokio::test]
async fn a_request_may_have_more_than_100_headers() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let many: String = (0..200).map(|n| format!("x-{n}: 1\r\n")).collect();
    let (mut client, mut origin) = raw.exchange(&rig, "GET /", &many).await;
    origin.send("HTTP/1.1 204 No Content\r\n\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 204"));
}

#[tokio::test]
async fn an_offer_to_upgrade_to_tls_is_still_a_poll() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let poll = || rig.get(FEED).header("connection", "Upgrade").header("upgrade", "TLS/1.2").a_im();
    let first = poll().await;
    assert_eq!(poll().having(first.tag()).await.status, 304);
    rig.update(blog.publish(1));
    assert_eq!(poll().having(first.tag()).await.delta(), [4]);
    assert!(rig.origin.take_requests().iter().all(|seen| seen.header("upgrade").is_none()));
}

#[tokio::test]
async fn the_origin_hears_that_the_client_takes_trailers() {
    let rig = Rig::setup().start().await;
    rig.get("/").header("te", "deflate, trailers").await;
    assert_eq!(rig.origin.take_requests()[0].header("te"), Some("trailers"));
}

#[tokio::test]
async fn over_http_1_a_103_is_dropped_and_the_final_response_arrives() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "GET /", "").await;
    origin.send("HTTP/1.1 103 Early Hints\r\nlink: </a.css>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n").await;
    assert!(client.head().await.starts_with("HTTP/1.1 204"));
}
