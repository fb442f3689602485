//! `probe` against origins with known faults, and against the proxy with and without something in front.

mod discovery;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use deltafeed::internals::core::cost::NOT_MODIFIED_HEAD;
use deltafeed::internals::net::client::Resolve;
use deltafeed::internals::runtime::clock::{Clock, ManualClock};
use deltafeed::internals::tools::client::{AddressGuard, Client, RateLimit, head_size};
use deltafeed::internals::tools::probe::{self, CacheEffect, Churn, Error, Report, Revalidation, Support};
use http_body_util::Full;
use url::Url;

use crate::rig::*;

async fn attempt(url: String) -> Result<Report, Error> {
    let (url, limit) = (Url::parse(&url).unwrap(), RateLimit { pause: Duration::ZERO, ..RateLimit::POLITE });
    let client = Client::new(AddressGuard::new([&url], false), limit, Clock::Manual(ManualClock::new(START))).unwrap();
    with_timeout("a probe", probe::probe(&client, &Resolve::new(&[]), &url, START, &|_| ())).await
}

async fn probe_site(choose: impl Fn(&http::HeaderMap) -> Page + Send + Sync + 'static) -> Report {
    let origin = Origin::start().await;
    origin.choose(FEED, move |request| choose(request.headers()));
    let report = attempt(origin.url() + FEED).await.unwrap();
    assert_eq!(report.requests as usize, origin.take_requests().len());
    report
}

async fn probe_proxy(rig: &Rig) -> Report {
    attempt(format!("http://{}{FEED}", rig.address())).await.unwrap()
}

/// Through a proxy that leaves out some request headers, and adds some.
async fn probe_front(rig: &Rig, dropped: &'static [&str], added: &'static [(&str, &str)]) -> Report {
    let (front, address) = (Origin::start().await, rig.address());
    front.handle(FEED, move |request| async move {
        let passed = request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        let headers =
            passed.filter(|(name, _)| *name != "host" && !dropped.contains(name)).chain(added.iter().copied());
        let ask = headers.fold(RequestBuilder::new(address, "GET", FEED), |ask, (name, value)| ask.header(name, value));
        let answer = ask.await;
        let mut response = http::Response::new(Full::new(answer.wire));
        (*response.status_mut(), *response.headers_mut()) = (answer.status.try_into().unwrap(), answer.headers);
        response
    });
    attempt(front.url() + FEED).await.unwrap()
}

fn blog() -> Blog {
    let mut blog = Blog::rss().with_posts(10);
    // With fewer posts as short as these, a delta's headers would outweigh what it leaves out.
    blog.window = 10;
    blog
}

fn fixes(report: &Report) -> Vec<&str> {
    report.fixes.iter().map(|fix| fix.id).collect()
}

#[tokio::test]
async fn a_feed_without_validators_costs_its_whole_size_at_each_poll() {
    let report = probe_site(|_| blog().page()).await;
    let size = blog().render().len();
    assert_eq!((report.measured.bytes, report.measured.churn, report.requests), (size, Churn::None, 3));
    assert_eq!(report.measured.deltas.support, Support::Unknown);
    assert_eq!(fixes(&report), ["validators", "compression", "deltas", "hints"]);
    assert!((size as u64..size as u64 + 100).contains(&(report.cost.now.ordinary_reader / 720)));
}

#[tokio::test]
async fn a_page_leads_to_its_feed_and_what_that_offers() {
    let origin = Origin::start().await;
    origin.serve("/", Page::new("text/html", "<!doctype html><link rel=alternate type=application/rss+xml href=old>"));
    origin.serve("/old", Page::status(301).header("location", FEED));
    let links = "<https://hub.example/>; rel=\"hub\", </2025>; rel=prev-archive";
    let feed = blog().page().validators(Validators::Honest).header("link", links).header("cache-control", "max-age=60");
    origin.serve(FEED, feed);
    let report = attempt(origin.url()).await.unwrap();
    assert_eq!(report.feed, origin.url() + FEED);
    assert_eq!(fixes(&report), ["compression", "deltas", "redirect"]);
    let measured = report.measured;
    assert_eq!(measured.plain.unwrap().etag, Revalidation::Works);
    assert_eq!(
        (measured.hub.unwrap(), measured.archive.unwrap()),
        ("https://hub.example/".into(), origin.url() + "/2025")
    );
}

#[tokio::test]
async fn what_is_no_feed_is_named_and_a_page_cannot_lead_to_another_local_port() {
    let (origin, other) = (Origin::start().await, Origin::start().await);
    origin.serve("/bare", Page::new("text/html", "<!doctype html><p>Hello<br>"));
    origin.serve("/", Page::new("text/html", format!("<html><a href={}/feed>RSS</a>", other.url())));
    for (path, cause) in [("/bare", "names none"), ("/gone", "404"), ("/", "--allow-private")] {
        let error = attempt(origin.url() + path).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(other.take_requests().is_empty());
}

#[tokio::test]
async fn a_stamp_that_moves_the_tag_is_told_from_content_that_does() {
    let changing = |change: fn(u32) -> String| {
        let count = AtomicU32::new(0);
        probe_site(move |_| Page::from(change(count.fetch_add(1, Ordering::Relaxed))).validators(Validators::Honest))
    };
    let stamped = changing(|count| format!("{}<!-- {count} -->", blog().render())).await;
    assert_eq!((stamped.measured.churn, fixes(&stamped)[0]), (Churn::Stamps, "stamps"));
    let counting = changing(|count| blog().render().replace("</item>", &format!("<n>{count}</n></item>"))).await;
    assert_eq!((counting.measured.churn, fixes(&counting)[0]), (Churn::Content, "churn"));
    assert_eq!(counting.assumed.changes, 720.0);
    let publishing = changing(|count| Blog::rss().with_posts(10 + count.min(1)).render()).await;
    assert_eq!(publishing.measured.plain.unwrap().etag, Revalidation::Untested);
    assert!(!fixes(&publishing).contains(&"validators"));
}

#[tokio::test]
async fn what_differs_between_requests_is_quoted() {
    let changing = |change: fn(u32) -> String| {
        let count = AtomicU32::new(0);
        probe_site(move |_| Page::from(change(count.fetch_add(1, Ordering::Relaxed))).validators(Validators::Honest))
    };
    let measured = changing(|count| blog().render().replace("/posts/", &format!("/{count}/"))).await.measured;
    let difference = measured.difference.unwrap();
    assert_eq!((measured.churn, measured.plain.unwrap().etag), (Churn::Content, Revalidation::Unstable));
    assert_eq!(difference.part.to_string(), "the items' ids change");
    assert!(difference.earlier.contains("/0/10<") && difference.later.contains("/1/10<"), "{difference}");

    let shuffled = changing(|count| blog().render_posts(&[[1, 2], [2, 1]][count as usize % 2])).await;
    assert_eq!((shuffled.measured.churn, shuffled.assumed.changes_from), (Churn::Order, "dates"));
    assert_eq!(shuffled.measured.difference.unwrap().part.to_string(), "the order of the items changes");
    let beacon = changing(|count| format!("{}<img src='/{count}'>", blog().render())).await.measured;
    assert_eq!((beacon.churn, beacon.difference), (Churn::Stamps, None));
}

#[tokio::test]
async fn a_tag_that_fails_only_when_compressed_is_found() {
    let report = probe_site(|request| {
        if request["accept-encoding"].to_str().unwrap().contains("gzip") {
            let coded = Page::new("application/rss+xml", encode("gzip", blog().render().as_bytes()));
            coded.header("content-encoding", "gzip").header("etag", "\"1-gzip\"")
        } else {
            blog().page().validators(Validators::Honest)
        }
    })
    .await;
    let outcomes = [report.measured.plain, report.measured.compressed].map(|both| both.unwrap().etag);
    assert_eq!(outcomes, [Revalidation::Works, Revalidation::Ignored]);
    assert!(report.fixes[0].advice.contains("only without compression"));
}

#[tokio::test]
async fn a_server_that_sends_deltas_by_date_is_seen_to() {
    let report =
        probe_site(|request| match request.contains_key("a-im") && request.contains_key("if-modified-since") {
            true => Page::status(226).header("im", "feed"),
            false => blog().page().validators(Validators::Honest),
        })
        .await;
    assert_eq!((report.measured.deltas.support, report.measured.deltas.deltafeed), (Support::Yes, false));
    assert!(report.cost.now.delta_reader < report.cost.now.ordinary_reader);
}

#[tokio::test]
async fn a_server_that_asks_for_a_pause_is_asked_no_more() {
    let count = AtomicU32::new(0);
    let report = probe_site(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        0 => blog().page().validators(Validators::Honest),
        _ => Page::status(429).header("retry-after", "30"),
    })
    .await;
    assert_eq!((report.requests, report.measured.plain.unwrap().etag), (2, Revalidation::Untested));
    assert!(report.notes[0].contains("429"));
}

#[tokio::test]
async fn the_proxy_has_every_coding_and_deltas_of_the_size_that_was_foretold() {
    let mut blog = blog();
    let rig = Rig::serving(&blog).await;
    let foretold = attempt(rig.origin.url() + FEED).await.unwrap().assumed;
    let report = probe_proxy(&rig).await;
    assert_eq!((report.measured.codings.len(), report.measured.deltas.support), (3, Support::Yes));
    for both in [report.measured.plain.unwrap(), report.measured.compressed.unwrap()] {
        assert_eq!([both.etag, both.last_modified], [Revalidation::Works; 2]);
    }
    assert_eq!(fixes(&report), ["hints"]);

    let held = rig.get(FEED).await;
    rig.update(blog.publish(1));
    let delta = rig.get(FEED).a_im().having(held.tag()).header("accept-encoding", "br, zstd, gzip").await;
    assert_eq!(delta.delta(), [11]);
    let unchanged = rig.get(FEED).having(delta.tag()).header("accept-encoding", "br, zstd, gzip").await;
    let size = |answer: &Answer| head_size(answer.status.try_into().unwrap(), &answer.headers) + answer.wire.len();
    assert!(size(&delta).abs_diff(foretold.delta_bytes as usize) < 20, "{foretold:?} {}", size(&delta));
    assert_eq!([foretold.not_modified_bytes, NOT_MODIFIED_HEAD], [size(&unchanged) as u64; 2]);
}

#[tokio::test]
async fn the_proxy_says_why_it_sends_no_deltas_but_only_to_a_probe() {
    let rig = Rig::with("deltas = false").serving(&blog()).await;
    let deltas = probe_proxy(&rig).await.measured.deltas;
    assert_eq!((deltas.support, deltas.cache), (Support::No, None));
    assert!(deltas.evidence.contains("switched off"));
    assert_eq!(rig.get(FEED).a_im().having("\"0deltaprobe\"").await.header("deltafeed-probe"), None);
    let signed = rig.get(FEED).header("a-im", "feed, df-probe").await;
    assert_eq!(signed.header("cache-control"), Some("no-store"));
}

#[tokio::test]
async fn what_a_front_does_to_deltas_is_told() {
    let rig = Rig::serving(&blog()).await;
    assert_eq!(probe_front(&rig, &[], &[]).await.measured.deltas.support, Support::Yes);
    let relayed = probe_front(&rig, &[], &[("x-forwarded-for", "192.0.2.1")]).await.measured.deltas;
    assert_eq!((relayed.support, relayed.cache), (Support::Yes, None));
    assert!(relayed.evidence.contains("`X-Forwarded-For`"), "{}", relayed.evidence);
    let blocked = probe_front(&rig, &["if-none-match"], &[("cdn-loop", "cdn")]).await;
    assert!(blocked.fixes[0].advice.contains("`CDN-Loop`"), "{:?}", blocked.fixes);
    for (report, harm) in [
        (probe_front(&rig, &["if-none-match"], &[("via", "1.1 cache")]).await, CacheEffect::Blocks),
        (probe_front(&rig, &["if-none-match"], &[]).await, CacheEffect::Endangers),
        (probe_front(&rig, &["a-im"], &[]).await, CacheEffect::Answers),
    ] {
        assert_eq!((report.measured.deltas.cache, fixes(&report)[0]), (Some(harm), "cache"));
    }
}

#[tokio::test]
async fn a_feed_that_is_not_shared_is_told_with_its_cause_and_its_cure() {
    let with_cookie = Rig::serving(blog().page().header("set-cookie", "id=1")).await;
    let by_setting = Rig::with("private = true").serving(&blog()).await;
    for (rig, words) in [(with_cookie, ["`Set-Cookie`", "`public = true`"]), (by_setting, ["applies", "remove"])] {
        let report = probe_proxy(&rig).await;
        assert_eq!(fixes(&report)[0], "unshared");
        assert!(words.iter().all(|word| report.fixes[0].advice.contains(word)), "{:?}", report.fixes);
    }
}
