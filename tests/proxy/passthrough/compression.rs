//! Pages are compressed on the way, and caches and conditional requests are none the worse.

use std::io::Write;

use http_body_util::BodyExt;

use super::raw::{self, RawOrigin};
use crate::rig::{Answer, Page, RequestBuilder, Rig, Setup, Validators, encode, with_timeout};

fn text() -> String {
    (0..9000).map(|n| format!("<p>Paragraph {n}</p>\n")).collect()
}

fn page() -> Page {
    Page::new("text/html", text()).validators(Validators::Honest)
}

async fn site(setup: Setup, page: Page) -> Rig {
    let rig = setup.start().await;
    rig.origin.serve("/", page);
    rig
}

fn offering(rig: &Rig, coding: &str) -> RequestBuilder {
    rig.get("/").header("accept-encoding", coding)
}

fn coding(answer: &Answer) -> Option<&str> {
    answer.header("content-encoding")
}

#[tokio::test]
async fn a_page_comes_in_the_offered_coding_under_a_tag_of_its_own() {
    let described = page().header("accept-ranges", "bytes").header("repr-digest", "x").header("vary", "cookie");
    let rig = site(Rig::setup(), described).await;
    let plain = rig.get("/").await;
    assert_eq!((coding(&plain), plain.header("accept-ranges")), (None, Some("bytes")));
    assert_eq!(plain.list("vary"), ["cookie", "accept-encoding"]);
    for name in ["gzip", "br", "zstd"] {
        let answer = offering(&rig, name).await;
        assert_eq!(coding(&answer), Some(name));
        assert!(answer.text() == text() && answer.wire.len() < text().len() / 4, "{name}");
        assert_eq!(answer.tag(), format!("{}-df-{name}\"", plain.tag().trim_end_matches('"')));
        assert_eq!(answer.list("vary"), plain.list("vary"));
        assert_eq!((answer.header("accept-ranges"), answer.header("repr-digest")), (None, None));
    }
}

#[tokio::test]
async fn a_compressed_pages_tag_earns_a_304_until_the_page_changes() {
    let rig = site(Rig::setup(), page()).await;
    let first = offering(&rig, "br").await;
    let again = offering(&rig, "br").having(first.tag()).await;
    assert_eq!((again.status, again.tag(), coding(&again)), (304, first.tag(), None));
    assert_eq!(again.list("vary"), ["accept-encoding"]);
    rig.origin.serve("/", Page::new("text/html", text() + "more").validators(Validators::Honest));
    assert_eq!(offering(&rig, "br").having(first.tag()).await.status, 200);
}

#[tokio::test]
async fn a_304_names_only_a_variant_that_the_client_has_and_can_read() {
    let rig = site(Rig::setup(), page()).await;
    let (plain, brotli) = (rig.get("/").await, offering(&rig, "br").await);
    let again = offering(&rig, "br").having(plain.tag()).await;
    assert_eq!((again.status, again.tag()), (304, plain.tag()));
    assert_eq!(offering(&rig, "gzip").having(brotli.tag()).await.status, 200);
}

#[tokio::test]
async fn the_origin_gets_its_own_tag_back_in_if_match_but_not_in_if_range() {
    let rig = site(Rig::setup(), page()).await;
    rig.request("PUT", "/").header("if-match", "\"a-df-br\", \"b\"").await;
    offering(&rig, "br").header("range", "bytes=9-").header("if-range", "\"a-df-br\"").await;
    let seen = rig.origin.take_requests();
    assert_eq!(seen[0].header("if-match"), Some("\"a\", \"b\""));
    assert_eq!(seen[1].header("if-range"), Some("\"a-df-br\""));
}

#[tokio::test]
async fn head_gets_the_headers_of_a_get() {
    let rig = site(Rig::setup(), page()).await;
    let (get, head) = (offering(&rig, "gzip").await, rig.request("HEAD", "/").header("accept-encoding", "gzip").await);
    for name in ["content-encoding", "content-length", "etag", "vary"] {
        assert_eq!(head.header(name), get.header(name), "{name}");
    }
}

#[tokio::test]
async fn what_must_not_or_need_not_be_compressed_keeps_its_bytes() {
    let gzipped = encode("gzip", text().as_bytes());
    let rig = site(Rig::setup(), page()).await;
    assert_eq!(coding(&offering(&rig, "br").header("range", "bytes=0-").await), None);
    for (page, wire) in [
        (Page::new("image/png", text()), text().into_bytes()),
        (Page::new("text/html", "<p>Short"), b"<p>Short".to_vec()),
        (page().header("cache-control", "no-transform"), text().into_bytes()),
        (Page::new("text/html", gzipped.clone()).header("content-encoding", "gzip"), gzipped),
    ] {
        rig.origin.serve("/", page);
        let answer = offering(&rig, "br, gzip").await;
        assert!(answer.wire == wire, "{:?}", answer.headers);
    }
    let off = site(Rig::with("compress = false"), page()).await;
    assert_eq!(coding(&offering(&off, "br").await), None);
}

#[tokio::test]
async fn private_pages_are_compressed_only_on_request() {
    for (setting, expected) in [("", None), ("compress_private = true", Some("br"))] {
        let rig = site(Rig::with(setting), page()).await;
        for name in ["cookie", "authorization"] {
            assert_eq!(coding(&offering(&rig, "br").header(name, "x").await), expected, "{name}");
        }
        for (name, value) in [("set-cookie", "id=1"), ("cache-control", "private")] {
            rig.origin.serve("/", page().header(name, value));
            assert_eq!(coding(&offering(&rig, "br").await), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn the_start_of_a_page_can_be_read_while_the_origin_works_on_the_rest() {
    let start = format!("<!doctype html>{}", &text()[..5000]);
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let serve = async {
        let mut origin = raw.request().await;
        origin.begin_chunks("text/html").await;
        origin.chunk(&start).await;
        origin
    };
    let (mut response, _origin) = tokio::join!(raw::ask(&rig, "GET").header("accept-encoding", "gzip").stream(), serve);
    let mut decoder = flate2::write::GzDecoder::new(Vec::new());
    while decoder.get_ref().len() < start.len() {
        let frame = with_timeout("the start of the page", response.frame()).await.unwrap().unwrap();
        decoder.write_all(frame.data_ref().unwrap()).unwrap();
        decoder.flush().unwrap();
    }
    assert_eq!(decoder.get_ref(), start.as_bytes());
}

#[tokio::test]
async fn no_body_grows() {
    let noise = |length: usize| {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        bytes
    };
    let rig = site(Rig::setup(), page()).await;
    for body in [noise(300), noise(20_000), noise(300_000), text().as_bytes()[..300].to_vec()] {
        rig.origin.serve("/", Page::new("text/css", body.clone()));
        for name in ["gzip", "br", "zstd"] {
            let answer = offering(&rig, name).await;
            assert!(answer.body == body && answer.wire.len() <= body.len(), "{name} of {}", body.len());
        }
    }
}

#[tokio::test]
async fn a_trickle_is_not_compressed_since_each_flush_would_cost_more_than_it_saves() {
    let (rig, raw) = RawOrigin::start(Rig::setup()).await;
    let (mut client, mut origin) = raw.exchange(&rig, "POST /progress", "accept-encoding: gzip\r\n").await;
    origin.begin_chunks("text/plain").await;
    origin.chunk("1%").await;
    assert!(!client.until("1%\r\n").await.contains("content-encoding"));
    origin.pass("2%", &mut client).await;
}

#[tokio::test]
async fn every_visitor_keeps_the_compression_of_an_origin_that_refuses_it_to_proxies() {
    let gzipped = encode("gzip", text().as_bytes());
    for setting in ["", "bypass = true"] {
        let (rig, coded) = (Rig::with(setting).start().await, Page::new("text/html", gzipped.clone()));
        rig.origin.choose("/", move |request| match request.headers().get("via") {
            None => coded.clone().header("content-encoding", "gzip"),
            Some(_) => page(),
        });
        for ask in [offering(&rig, "gzip"), offering(&rig, "gzip").header("cookie", "a=1")] {
            assert!(ask.await.wire == gzipped, "{setting}");
        }
    }
}
