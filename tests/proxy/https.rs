//! HTTPS and HTTP/2 for readers. `acme.rs` has the ordering of certificates.

mod handshake;
pub mod site;

use std::future::poll_fn;

use http::Request;
use http_body_util::BodyExt;
use rustls::HandshakeKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::passthrough::raw::{RawOrigin, RawSocket};
use crate::rig::{Blog, FEED, HOST, Page, with_timeout};
use site::{Site, connect};

#[tokio::test]
async fn the_name_chooses_the_certificate_and_the_first_is_the_fallback() {
    let mut site = Site::new();
    let first = site.issue("blog", &[HOST, "127.0.0.1"]);
    let (wild, exact) = (site.issue("wild", &["*.blogs.example"]), site.issue("exact", &["Ann.blogs.example"]));
    let rig = site.setup("", &["blog", "wild", "exact"]).start().await;
    for (name, expected) in
        [(HOST, &first), ("127.0.0.1", &first), ("bob.blogs.example", &wild), ("ANN.blogs.example", &exact)]
    {
        assert_eq!(site.shown(&rig, name).await.as_ref(), Some(expected), "{name}");
    }
}

#[tokio::test]
async fn changed_files_are_taken_in_once_they_are_whole_and_match() {
    let mut site = Site::new();
    let rig = site.setup("", &["blog"]).start().await;
    let (old, old_key) = (site.shown(&rig, HOST).await.unwrap(), site.read("blog.key"));
    let new = site.issue("next", &[HOST]);
    let (chain, key) = (site.read("next.pem"), site.read("next.key"));
    for (chain, key, cause) in [
        (&*chain, &*old_key, "blog.key: it is not the key of"),
        (&chain[..200], &key, "blog.pem: it is cut short"),
        (&format!("{chain}{}", &chain[..200]), &key, "blog.pem: it is cut short"),
        ("", &key, "blog.pem: it has no certificate"),
        (&chain, "", "blog.key: it has no private key"),
    ] {
        site.write("blog.pem", chain);
        site.write("blog.key", key);
        rig.tick().await;
        let refusal = rig.refused_reload().await;
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(site.shown(&rig, HOST).await.as_ref(), Some(&old));
    }
    site.write("blog.key", &format!("\u{feff}{}", key.replace('\n', "\r\n")));
    rig.tick().await;
    assert_eq!(site.shown(&rig, HOST).await, Some(new));
}

#[tokio::test]
async fn a_reload_adds_a_certificate() {
    let mut site = Site::new();
    let added = site.issue("other", &["other.example"]);
    let mut rig = site.setup("", &["blog"]).start().await;
    assert_eq!(site.shown(&rig, "other.example").await, None);
    rig.setup = site.setup("", &["blog", "other"]);
    rig.reload().await;
    assert_eq!(site.shown(&rig, "other.example").await, Some(added));
}

#[tokio::test]
async fn a_second_connection_resumes_and_the_origin_hears_of_https() {
    let site = Site::new();
    let (rig, client) = (site.setup("", &["blog"]).start().await, site.client("http/1.1"));
    for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
        let (mut stream, mut answer) = (connect(&client, &rig, HOST).await.unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.1\r\nhost: blog.example\r\nconnection: close\r\n\r\n").await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 404"), "{answer}");
        assert_eq!(stream.get_ref().1.handshake_kind(), Some(kind));
        assert_eq!(rig.origin.take_requests()[0].header("x-forwarded-proto"), Some("https"));
    }
}

#[tokio::test]
async fn plain_requests_are_redirected_where_that_can_work() {
    let site = Site::new();
    let rig =
        site.setup("trusted_proxies = [\"127.0.0.1\"]\n[purge]\nallow = [\"127.0.0.1\"]", &["blog"]).start().await;
    let moved = rig.get("//a?b=c").await;
    assert_eq!((moved.status, moved.header("location")), (301, Some("https://blog.example//a?b=c")));
    let posted = rig.request("POST", "/").header("host", "Blog.example:8080").await;
    let location = format!("https://blog.example:{}/", rig.tls_address().port());
    assert_eq!((posted.status, posted.header("location")), (308, Some(&*location)));
    for (ask, status) in [
        (rig.get("/").header("host", "other.example"), 404),
        (rig.get("/").header("x-forwarded-proto", "https"), 404),
        (rig.get("/.well-known/acme-challenge/theirs"), 404),
        (rig.get("/purge/feed"), 200),
        (rig.request("PURGE", "/"), 200),
    ] {
        assert_eq!(ask.await.status, status);
    }
}

#[tokio::test]
async fn a_reader_gets_deltas_over_http_2_and_no_body_for_head() {
    let (site, mut blog) = (Site::new(), Blog::rss().with_posts(3));
    let rig = site.setup("", &["blog"]).serving(&blog).await;
    let (mut client, _) = site.http2(&rig).await;
    let first = client.ask("GET", FEED, &[]).await;
    let tag = first.headers()["etag"].to_str().unwrap();
    assert_eq!(client.ask("GET", FEED, &[("if-none-match", tag)]).await.status(), 304);
    rig.update(blog.publish(1));
    let delta = client.ask("GET", FEED, &[("if-none-match", tag), ("a-im", "feed")]).await;
    assert_eq!(delta.status(), 226);
    assert_eq!(crate::rig::items(&delta.collect().await.unwrap().to_bytes()).unwrap().len(), 1);
    for (path, host) in [(FEED, HOST), ("/", "other.example")] {
        let head = client.ask("HEAD", path, &[("host", host)]).await;
        assert_ne!(head.headers()["content-length"], "0");
        assert_eq!(head.collect().await.unwrap().to_bytes(), "");
    }
}

#[tokio::test]
async fn the_origin_gets_an_http_2_request_as_http_1_1_would_put_it() {
    let site = Site::new();
    let rig = site.setup("[limits]\nheader_size = \"8KiB\"", &["blog"]).upstream("via = true").start().await;
    let (mut client, _) = site.http2(&rig).await;
    client.ask("GET", "/a?b", &[("cookie", "a=1"), ("cookie", "b=2")]).await;
    assert_eq!(client.ask("GET", "/", &[("host", "other.example")]).await.status(), 400);
    assert_eq!(client.ask("GET", "/", &[("x-long", &"x".repeat(9000))]).await.status(), 431);
    let seen = rig.origin.take_requests();
    assert_eq!((seen.len(), &*seen[0].target), (1, "/a?b"));
    assert_eq!(["host", "cookie", "via"].map(|name| seen[0].header(name).unwrap()), [HOST, "a=1; b=2", "2 deltafeed"]);
}

#[tokio::test]
async fn each_stream_is_logged_with_its_own_bytes() {
    let site = Site::new();
    let mut rig = site.setup("[log]\naccess = \"access.log\"\nformat = \"json\"", &["blog"]).start().await;
    rig.origin.serve("/film", Page::new("video/mp4", vec![0; 1 << 20]));
    rig.origin.serve("/icon", Page::new("image/png", vec![0; 10]));
    let (mut client, _) = site.http2(&rig).await;
    let film = client.ask("GET", "/film", &[]).await;
    client.ask("GET", "/icon", &[]).await.collect().await.unwrap();
    film.collect().await.unwrap();
    rig.stop().await;
    let log = std::fs::read_to_string(rig.store_path().with_file_name("access.log")).unwrap();
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line["body"].as_u64().unwrap()).collect::<Vec<_>>(), [10, 1 << 20]);
    assert!(lines[0]["sent"].as_u64().unwrap() < 200, "{log}");
}

#[tokio::test]
async fn mute_idle_and_stalled_clients_are_dropped() {
    let site = Site::new();
    let rig = site.setup("reader_timeout = \"1s\"", &["blog"]).start().await;
    rig.origin.serve("/film", Page::new("video/mp4", vec![0; 1 << 20]));
    let mut mute = RawSocket(TcpStream::connect(rig.tls_address()).await.unwrap());
    let ((_idle, idle_end), (mut stalled, stalled_end)) = (site.http2(&rig).await, site.http2(&rig).await);
    let film = stalled.ask("GET", "/film", &[]).await;
    let _ = with_timeout("both to close", async { tokio::join!(idle_end, stalled_end) }).await;
    assert!(film.collect().await.is_err());
    assert_eq!(mute.rest().await.unwrap(), "");
}

#[tokio::test]
async fn stopping_finishes_an_http_2_answer_under_way() {
    let site = Site::new();
    let mut rig = site.setup("", &["blog"]).start().await;
    rig.origin.serve("/film", Page::new("video/mp4", vec![0; 1 << 20]));
    let ((mut client, _), (_idle, idle_end)) = (site.http2(&rig).await, site.http2(&rig).await);
    let film = client.ask("GET", "/film", &[]).await;
    let finish = async {
        let _ = idle_end.await;
        film.collect().await.unwrap().to_bytes().len()
    };
    assert_eq!(tokio::join!(rig.stop(), finish).1, 1 << 20);
}

#[tokio::test]
async fn a_websocket_works_over_tls() {
    let site = Site::new();
    let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
    let mut client = connect(&site.client("http/1.1"), &rig, HOST).await.unwrap();
    let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n\r\n";
    client.write_all(format!("GET / HTTP/1.1\r\nhost: wire.example\r\n{upgrade}").as_bytes()).await.unwrap();
    let mut origin = raw.request().await;
    origin.send(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}!")).await;
    while with_timeout("a greeting", client.read_u8()).await.unwrap() != b'!' {}
    client.write_all(b"ping").await.unwrap();
    assert_eq!(origin.until("ping").await, "ping");
}

#[tokio::test]
async fn over_http_2_an_upload_gets_its_100_and_the_origins_103_and_trailers_arrive() {
    let site = Site::new();
    let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
    let request = Request::put("https://wire.example/").header("expect", "100-continue").header("content-length", 4);
    let (mut response, mut upload) = site.frames(&rig).await.send_request(request.body(()).unwrap(), false).unwrap();
    let mut interim = async || {
        with_timeout("an interim response", poll_fn(|cx| response.poll_informational(cx))).await.unwrap().unwrap()
    };
    assert_eq!(interim().await.status(), 100);
    upload.send_data("data".into(), true).unwrap();
    let mut origin = raw.request().await;
    assert_eq!(origin.until("data").await, "data");

    origin.send("HTTP/1.1 103 Early Hints\r\nlink: </a.css>\r\nconnection: keep-alive\r\n\r\n").await;
    let hints = interim().await;
    assert_eq!((hints.status().as_u16(), hints.headers()["link"].as_bytes()), (103, &b"</a.css>"[..]));

    origin.begin_chunks("image/png").await;
    origin.send("1\r\na\r\n0\r\nx-sum: 97\r\n\r\n").await;
    let (head, mut body) = with_timeout("the response", response).await.unwrap().into_parts();
    assert!(head.status == 200 && head.headers.contains_key("date"));
    assert_eq!(body.data().await.unwrap().unwrap(), "a");
    assert_eq!(body.trailers().await.unwrap().unwrap()["x-sum"], "97");
}

#[tokio::test]
async fn over_http_2_a_large_upload_arrives_and_an_answer_that_is_cut_short_is_reset() {
    let site = Site::new();
    let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
    let request = Request::post("https://wire.example/").body(()).unwrap();
    let (response, mut upload) = site.frames(&rig).await.send_request(request, false).unwrap();
    upload.send_data(("x".repeat(1_100_000) + "!").into(), true).unwrap();
    let mut origin = raw.request().await;
    assert_eq!(origin.until("!\r\n0\r\n\r\n").await.matches('x').count(), 1_100_000);
    origin.begin_chunks("image/png").await;
    origin.chunk("some").await;
    let mut body = with_timeout("the response", response).await.unwrap().into_body();
    assert_eq!(body.data().await.unwrap().unwrap(), "some");
    drop(origin);
    assert!(with_timeout("a reset", body.data()).await.unwrap().is_err());
}

#[tokio::test]
async fn a_stream_that_the_client_resets_frees_the_origin() {
    let site = Site::new();
    let (rig, raw) = RawOrigin::start(site.setup("", &["blog"])).await;
    let mut client = site.frames(&rig).await;
    for has_begun in [false, true] {
        let (response, mut stream) =
            client.send_request(Request::post("https://wire.example/").body(()).unwrap(), true).unwrap();
        let mut origin = raw.request().await;
        if has_begun {
            origin.begin_chunks("text/event-stream").await;
            response.await.unwrap();
        }
        stream.send_reset(h2::Reason::CANCEL);
        assert_eq!(origin.rest().await.unwrap(), "");
    }
}
