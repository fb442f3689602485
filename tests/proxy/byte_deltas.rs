//! `vcdiff`, `dcz` and `dcb`: when they are sent. The reference decoders check them in `tests/real`.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use sha2::{Digest, Sha256};

use crate::rig::{Blog, DAY, FEED, Page, RequestBuilder, Rig};

/// A feed in which every item changes a little at every version.
fn charts(version: u32) -> String {
    let item = |n: u32| {
        let text: Vec<String> = (0..60).map(|word| format!("{:x}", (n * 7919 + word * word) * 4729 % 99_991)).collect();
        format!(
            "<item><guid>{n}</guid><title>{} views</title><description>{}</description></item>",
            n * version,
            text.join(" ")
        )
    };
    format!("<rss><channel><title>Charts</title>{}</channel></rss>", (1..=20).map(item).collect::<String>())
}

fn page(document: &str) -> Page {
    Page::new("application/rss+xml", document.to_owned())
}

fn holding(ask: RequestBuilder, document: &str, codings: &str) -> RequestBuilder {
    let hash = STANDARD.encode(Sha256::digest(document));
    ask.header("available-dictionary", &format!(":{hash}:")).header("accept-encoding", codings)
}

/// The status, the one header that says how the body is made, and the body as it came.
async fn sent(ask: RequestBuilder) -> (u16, String, Vec<u8>) {
    let (head, body) = ask.stream().await.into_parts();
    let how = head.headers.get("im").or(head.headers.get("content-encoding"));
    (
        head.status.as_u16(),
        how.map_or("", |how| how.to_str().unwrap()).to_owned(),
        body.collect().await.unwrap().to_bytes().into(),
    )
}

async fn how(ask: RequestBuilder) -> String {
    sent(ask).await.1
}

fn undo_dcz(base: &str, body: &[u8]) -> String {
    assert_eq!(body[8..40], Sha256::digest(base)[..]);
    std::io::read_to_string(zstd::Decoder::with_ref_prefix(&body[40..], base.as_bytes()).unwrap()).unwrap()
}

fn undo_vcdiff(base: &str, body: &[u8]) -> String {
    String::from_utf8(oxidelta::compress::decoder::decode_all(base.as_bytes(), body).unwrap()).unwrap()
}

/// Shows versions 1 to `count`, and returns their tags.
async fn history(settings: &str, count: u32) -> (Rig, Vec<String>) {
    let rig = Rig::with(settings).start().await;
    let mut tags = Vec::new();
    for version in 1..=count {
        tags.push(rig.show(page(&charts(version))).await.tag().to_owned());
    }
    (rig, tags)
}

#[tokio::test]
async fn every_kept_version_is_a_base_after_a_restart_though_nobody_had_asked() {
    let (mut rig, tags) = history("earlier_documents = 3", 5).await;
    rig.restart().await;
    for version in 2..=4 {
        let base = charts(version);
        let (status, how, body) =
            sent(rig.get(FEED).header("a-im", "vcdiff").having(&tags[version as usize - 1])).await;
        assert_eq!((status, how.as_str(), undo_vcdiff(&base, &body)), (226, "vcdiff", charts(5)));
        assert!(body.len() * 10 < charts(5).len());
        let (status, how, body) = sent(holding(rig.get(FEED), &base, "gzip, dcz")).await;
        assert_eq!((status, how.as_str(), undo_dcz(&base, &body)), (200, "dcz", charts(5)));
    }
    assert_eq!(rig.get(FEED).header("a-im", "vcdiff").having(&tags[0]).await.text(), charts(5));
    assert_eq!(how(holding(rig.get(FEED), &charts(1), "gzip, dcz")).await, "gzip");
}

#[tokio::test]
async fn earlier_documents_expire_with_retention() {
    let (rig, _) = history("retention = \"1d\"", 2).await;
    rig.advance(2 * DAY);
    assert_eq!(how(holding(rig.get(FEED), &charts(1), "gzip, dcz")).await, "gzip");
}

#[tokio::test]
async fn gzip_follows_vcdiff_only_in_that_order() {
    let (rig, tags) = history("", 1).await;
    let longer = charts(1).replace(
        "<title>Charts",
        &format!("{}<title>Charts", (0..900).map(|n| format!("<x>{n:09b}</x>")).collect::<String>()),
    );
    rig.show(page(&longer)).await;
    let (_, form, body) = sent(rig.get(FEED).header("a-im", "vcdiff, gzip").having(&tags[0])).await;
    let mut delta = Vec::new();
    flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut delta).unwrap();
    assert_eq!((form.as_str(), undo_vcdiff(&charts(1), &delta)), ("vcdiff, gzip", longer));
    assert_eq!(how(rig.get(FEED).header("a-im", "gzip, vcdiff").having(&tags[0])).await, "vcdiff");
}

#[tokio::test]
async fn q_values_decide_before_size() {
    let (rig, tags) = history("", 2).await;
    rig.show(page(&charts(2).replace("2 views", "3 views"))).await;
    let asking = |ways| rig.get(FEED).header("a-im", ways).having(&tags[1]);
    assert_eq!(how(asking("feed, vcdiff")).await, "vcdiff");
    assert_eq!(how(asking("feed, vcdiff;q=0.5")).await, "feed");
    assert_eq!(how(asking("vcdiff;q=0")).await, "");
    assert_eq!(how(holding(rig.get(FEED), &charts(2), "gzip, dcz;q=0.5")).await, "gzip");
    assert_eq!(how(holding(rig.get(FEED), &charts(2), "dcb, dcz;q=0.5")).await, "dcb");
}

#[tokio::test]
async fn a_delta_with_scrolled_off_items_wins_over_a_smaller_one() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let first = rig.get(FEED).await;
    rig.show(blog.publish(4)).await;
    rig.show(blog.publish(4)).await;
    let ask = holding(rig.get(FEED), first.text(), "dcz").header("a-im", "vcdiff, feed").having(first.tag());
    assert_eq!(ask.await.delta(), (6..=13).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn opaque_and_complete_feeds_get_byte_deltas() {
    for oddity in ["<br>", "<complete xmlns=\"http://purl.org/syndication/history/1.0\"/>"] {
        let odd = |version| charts(version).replace("<channel>", &format!("<channel>{oddity}"));
        let rig = Rig::serving(page(&odd(1))).await;
        let first = rig.get(FEED).await;
        rig.show(page(&odd(2))).await;
        let (_, _, body) = sent(rig.get(FEED).header("a-im", "feed, vcdiff").having(first.tag())).await;
        assert_eq!(undo_vcdiff(&odd(1), &body), odd(2));
    }
}

#[tokio::test]
async fn no_byte_delta_goes_where_it_could_harm() {
    let (rig, tags) = history("", 2).await;
    let browser = || holding(rig.get(FEED), &charts(1), "gzip, dcz");
    assert_eq!(how(browser().header("cookie", "me=1")).await, "");
    assert_eq!(how(browser().header("sec-fetch-site", "cross-site").header("sec-fetch-mode", "no-cors")).await, "gzip");
    assert_eq!(how(browser().header("sec-fetch-site", "same-origin").header("sec-fetch-mode", "cors")).await, "dcz");
    assert_eq!(how(rig.get(FEED).header("a-im", "vcdiff").having(&tags[0]).header("via", "1.1 cache")).await, "");

    let (off, _) = history("earlier_documents = 0", 2).await;
    assert_eq!(how(holding(off.get(FEED), &charts(1), "gzip, dcz")).await, "gzip");
}

#[tokio::test]
async fn only_likely_users_are_told_of_dictionaries() {
    let (rig, tags) = history("", 1).await;
    let reader = rig.get(FEED).header("accept-encoding", "gzip, br").await;
    assert_eq!((reader.header("use-as-dictionary"), reader.header("vary")), (None, Some("accept-encoding")));
    for (name, value) in [("sec-fetch-mode", "cors"), ("accept-encoding", "dcb")] {
        let browser = rig.get(FEED).header(name, value).await;
        assert_eq!(browser.header("use-as-dictionary"), Some("match=\"/feed\""));
        assert_eq!(browser.header("vary"), Some("accept-encoding, available-dictionary"));
        assert_eq!(rig.get(FEED).header(name, value).having(&tags[0]).await.header("vary"), browser.header("vary"));
    }
}

#[tokio::test]
async fn lean_heads_keep_what_browsers_and_robots_need() {
    let kept = [
        ("access-control-allow-origin", "*"),
        ("link", "<https://hub.example/>; rel=hub"),
        ("content-security-policy", "default-src 'none'"),
        ("strict-transport-security", "max-age=60"),
        ("x-robots-tag", "noindex"),
    ];
    let dressed = |blog: &Blog| kept.iter().fold(blog.page(), |page, (name, value)| page.header(name, value));
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(dressed(&blog)).await;
    let whole = rig.get(FEED).await;
    rig.update(dressed(blog.publish(1)));
    let delta = rig.get(FEED).a_im().having(whole.tag()).await;
    assert_eq!(delta.status, 226);
    for (name, value) in kept {
        assert_eq!((whole.header(name), delta.header(name)), (Some(value), Some(value)));
    }
    let unchanged = rig.get(FEED).having(delta.tag()).await;
    assert_eq!((unchanged.header(kept[0].0), unchanged.header("link")), (Some("*"), None));
}
