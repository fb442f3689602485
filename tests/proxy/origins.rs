//! Origins as they are: how they code, frame, label and ration a feed.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use flate2::Compression;
use hyper::body::{Body, Frame};

use crate::rig::{Blog, FEED, Format, HOUR, MINUTE, Page, REFRESH, Reader, Rig, SECOND, encode, http_date};

/// A body of no stated length, sent as one chunk per part. It may end by cutting the connection.
struct Chunks {
    parts: VecDeque<Bytes>,
    parsed: bool,
    flushed: bool,
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(part) = self.parts.pop_front() {
            return Poll::Ready(Some(Ok(Frame::data(part))));
        }
        if !std::mem::replace(&mut self.flushed, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(self.parsed.then(|| Err(io::ErrorKind::ConnectionAborted.into())))
    }
}

fn serve_chunks(rig: &Rig, media: &'static str, coding: &'static str, wire: Vec<u8>, size: usize, parsed: bool) {
    rig.origin.handle(FEED, move |_| {
        let body = Chunks { parts: wire.chunks(size).map(Bytes::copy_from_slice).collect(), parsed, flushed: false };
        let response = http::Response::builder().header("content-type", media).header("content-encoding", coding);
        std::future::ready(response.body(body).unwrap())
    });
}

/// A body in each coding that origins use, with the name under which it is sent.
fn codings(body: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let (mut zlib, mut bare) = (Vec::new(), Vec::new());
    flate2::read::ZlibEncoder::new(body, Compression::fast()).read_to_end(&mut zlib).unwrap();
    flate2::read::DeflateEncoder::new(body, Compression::fast()).read_to_end(&mut bare).unwrap();
    let (front, back) = body.split_at(body.len() / 2);
    vec![
        ("identity", body.to_vec()),
        ("gzip", encode("gzip", body)),
        ("x-gzip", [encode("gzip", front), encode("gzip", back)].concat()),
        ("gzip", [encode("gzip", body), b"\n<!-- cached -->".to_vec()].concat()),
        ("deflate", zlib),
        ("deflate", bare),
        ("br", encode("br", body)),
        ("zstd", encode("zstd", body)),
    ]
}

#[tokio::test]
async fn a_feed_is_kept_in_any_coding_and_chunks_of_any_size() {
    // The long one is past the sniffing limit, and past a block of any coding.
    for (posts, size, media) in
        [(2, 1, "text/html"), (2, 1, "text/xml"), (2, 1 << 20, "text/plain"), (900, 7, "text/xml")]
    {
        let mut blog = Blog::rss().with_posts(posts);
        blog.window = usize::MAX;
        let (old, new) = (blog.render(), blog.publish(1).render());
        for ((coding, first), (_, second)) in codings(old.as_bytes()).into_iter().zip(codings(new.as_bytes())) {
            let rig = Rig::setup().start().await;
            serve_chunks(&rig, media, coding, first, size, false);
            let mut reader = Reader::by_tag();
            let answer = reader.poll(&rig).await;
            assert!(answer.wire == old, "{posts} posts as {media} in {coding}, {size} at a time: {}", answer.status);
            assert_eq!(answer.header("content-length"), Some(&*old.len().to_string()));
            serve_chunks(&rig, media, coding, second, size, false);
            rig.advance(REFRESH);
            assert_eq!(reader.poll(&rig).await.delta(), [posts + 1], "{coding}");
        }
    }
}

#[tokio::test]
async fn utf_16_is_recognised_a_byte_at_a_time() {
    let feed = Blog::rss().with_posts(2).render().replace("UTF-8", "UTF-16BE");
    let wire: Vec<u8> = feed.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let rig = Rig::setup().start().await;
    serve_chunks(&rig, "text/xml", "identity", wire.clone(), 1, false);
    let first = rig.get(FEED).await;
    assert_eq!(first.body, wire);
    assert_eq!(rig.get(FEED).having(first.tag()).await.status, 304);
}

#[tokio::test]
async fn a_feed_that_ends_early_is_no_version_in_any_coding() {
    let mut blog = Blog::rss().with_posts(3);
    let (old, new) = (blog.page(), blog.publish(1).render());
    for (coding, wire) in codings(new.as_bytes()) {
        let rig = Rig::serving(old.clone()).await;
        let mut reader = rig.subscriber().await;
        for (length, parsed) in [(wire.len(), true), (wire.len() / 2, true), (wire.len() / 2, false), (3, false)] {
            serve_chunks(&rig, "text/xml", coding, wire[..length].to_vec(), 100, parsed);
            rig.advance(REFRESH);
            assert_eq!(reader.poll(&rig).await.status, 304, "{length} bytes of {coding}");
        }
        rig.update(&blog);
        assert_eq!(reader.poll(&rig).await.delta(), [4], "{coding}");
    }
}

#[tokio::test]
async fn any_xml_type_may_hold_a_feed_but_an_image_does_not() {
    for (media, format, is_kept) in [
        ("application/xhtml+xml", Format::Rss, true),
        ("application/podcast+xml", Format::Rss, true),
        ("application/x.atom+xml", Format::Atom, true),
        ("Text/RSS+XML; charset=UTF-8", Format::Rss, true),
        ("text/json", Format::Json, true),
        ("image/svg+xml", Format::Rss, false),
    ] {
        let rig = Rig::serving(Page::new(media, Blog::new(format).with_posts(2).render())).await;
        assert_eq!(rig.get(FEED).await.header("etag").is_some(), is_kept, "{media}");
    }
}

#[tokio::test]
async fn an_origin_that_refuses_head_is_no_obstacle() {
    for refusal in [403, 405, 501] {
        let (rig, blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
        rig.origin
            .choose(FEED, move |request| if request.method() == "HEAD" { Page::status(refusal) } else { blog.page() });
        assert_eq!(rig.request("HEAD", FEED).await.status, refusal);
        let first = rig.get(FEED).await;
        rig.advance(REFRESH);
        let head = rig.request("HEAD", FEED).await;
        assert_eq!((head.status, head.tag()), (200, first.tag()));
    }
}

#[tokio::test]
async fn retry_after_is_obeyed_in_seconds_or_as_a_date() {
    for (status, as_date) in [(429, false), (429, true), (503, false)] {
        let mut blog = Blog::rss().with_posts(3);
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        let wait = if as_date { http_date(rig.now() + REFRESH + HOUR) } else { "3600".to_owned() };
        rig.show(Page::status(status).header("retry-after", &wait)).await;
        rig.serve(blog.publish(1));
        rig.origin.take_requests();

        rig.advance(HOUR - SECOND);
        rig.tick().await;
        assert_eq!(reader.poll(&rig).await.status, 304, "{wait}");
        assert!(rig.origin.take_requests().is_empty(), "{wait}");
        rig.advance(SECOND);
        assert_eq!(reader.poll(&rig).await.delta(), [4], "{wait}");
    }
}

#[tokio::test]
async fn each_variant_has_deltas_of_its_own() {
    for (name, config) in [("accept", ""), ("user-agent", "ignore_vary = []")] {
        let rig = Rig::with(config).start().await;
        let serve = |posts| {
            rig.origin.choose(FEED, move |request| {
                let wants_atom = request.headers().get(name).is_some_and(|value| value == "atom");
                Blog::new(if wants_atom { Format::Atom } else { Format::Rss })
                    .with_posts(posts)
                    .page()
                    .header("vary", name)
            });
        };
        serve(3);
        let mut atom = Reader::by_tag().header(name, "atom").subscribed(&rig).await;
        let mut rss = Reader::by_tag().header(name, "rss").subscribed(&rig).await;
        serve(4);
        rig.advance(REFRESH);
        for (reader, format) in [(&mut atom, Format::Atom), (&mut rss, Format::Rss)] {
            let answer = reader.poll(&rig).await;
            assert_eq!((answer.delta(), answer.header("content-type")), (vec![4], Some(format.media_type())));
            assert!(answer.list("vary").contains(&name.to_owned()));
        }
    }
}

#[tokio::test]
async fn an_origin_that_alternates_between_two_bodies_costs_no_reader_a_post() {
    let (rig, blog, turn) = (Rig::setup().start().await, Blog::rss().with_posts(4), AtomicUsize::new(0));
    let bodies = [blog.render_posts(&[3, 2, 1]), blog.render_posts(&[4, 3, 2])];
    let served = bodies.clone();
    rig.origin.choose(FEED, move |_| served[turn.fetch_add(1, Ordering::Relaxed) % 2].as_str().into());
    let mut readers = [(1, rig.subscriber().await), (3, Reader::by_date()), (2, Reader::by_tag())];
    for round in 1..=12 {
        rig.advance(MINUTE);
        let whole = rig.get(FEED).await;
        assert_eq!(whole.text(), bodies[round % 2]);
        for (_, reader) in readers.iter_mut().filter(|(every, _)| round % every == 0) {
            reader.poll(&rig).await;
            assert!(whole.items().iter().all(|item| reader.has(item)), "round {round}");
        }
    }
}
