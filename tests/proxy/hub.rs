//! Advertising a WebSub hub, and pinging it.

mod purges;

use std::sync::Arc;

use http_body_util::BodyExt;
use parking_lot::Mutex;

use crate::rig::{Blog, DAY, FEED, Format, HOUR, MINUTE, Origin, Page, Rig, SECOND, well_formed};

const TOPIC: &str = "https://blog.example/feed?a=1&b=2";
const PING: &str = "hub.mode=publish&hub.url=https%3A%2F%2Fblog.example%2Ffeed%3Fa%3D1%26b%3D2";

fn link(relation: &str, target: &str) -> String {
    format!(
        "<link xmlns=\"http://www.w3.org/2005/Atom\" rel=\"{relation}\" href=\"{}\"/>",
        target.replace('&', "&amp;")
    )
}

/// The blog's feed with its `rel=self`, and `more` in its head.
fn page(blog: &Blog, more: &str) -> Page {
    let text = match blog.format {
        Format::Json => blog.render().replacen("\"title\"", &format!("\"feed_url\": \"{TOPIC}\", {more} \"title\""), 1),
        _ => blog.render().replacen("<title>", &format!("{}{more}<title>", link("self", TOPIC)), 1),
    };
    Page::new(blog.format.media_type(), text)
}

struct HubRig {
    rig: Rig,
    hub: Origin,
    url: String,
    blog: Blog,
}

impl HubRig {
    async fn of(format: Format) -> Self {
        let (hub, blog) = (Origin::start().await, Blog::new(format).with_posts(3));
        hub.serve("/hub", Page::status(204));
        let url = format!("{}/hub", hub.url());
        let rig = Rig::with(&format!("hub = \"{url}\"\nhints = \"adaptive\"")).serving(page(&blog, "")).await;
        rig.get(FEED).await;
        Self { rig, hub, url, blog }
    }

    async fn publish(&mut self) {
        self.rig.show(page(self.blog.publish(1), "")).await;
    }

    async fn pings(&self) -> usize {
        self.rig.settle().await;
        self.hub.take_requests().len()
    }
}

#[tokio::test]
async fn the_hub_is_advertised_and_finds_the_new_post_when_it_is_pinged() {
    for format in Format::ALL {
        let mut site = HubRig::of(format).await;
        let answer = site.rig.get(FEED).await;
        assert_eq!(answer.list("link"), [format!("<{}>; rel=\"hub\"", site.url), format!("<{TOPIC}>; rel=\"self\"")]);
        if format == Format::Json {
            let feed: serde_json::Value = serde_json::from_slice(&answer.body).unwrap();
            assert_eq!(feed["hubs"], serde_json::json!([{ "type": "WebSub", "url": site.url }]));
        } else {
            assert!(well_formed(&answer.body) && answer.text().contains(&format!("rel=\"hub\" href=\"{}\"", site.url)));
        }
        assert_eq!(site.pings().await, 0);

        let (heard, proxy) = (Arc::new(Mutex::new(Vec::new())), site.rig.address());
        let noted = Arc::clone(&heard);
        site.hub.handle("/hub", move |request| {
            let noted = Arc::clone(&noted);
            async move {
                let form = request.into_body().collect().await.unwrap().to_bytes();
                let posts = crate::rig::RequestBuilder::new(proxy, "GET", FEED).await.posts();
                noted.lock().push((form, posts));
                Page::status(204).answer(&http::HeaderMap::new())
            }
        });
        site.publish().await;
        assert_eq!(site.pings().await, 1);
        assert_eq!(*heard.lock(), [(PING.into(), vec![4, 3, 2, 1])]);
    }
}

#[tokio::test]
async fn only_a_change_in_an_item_is_pinged() {
    let mut site = HubRig::of(Format::Rss).await;
    site.rig.show(page(site.blog.edit(2), "")).await;
    assert_eq!(site.pings().await, 1);
    site.publish().await;
    assert_eq!(site.pings().await, 1);

    site.rig.show(page(site.blog.rebuild(), "")).await;
    site.blog.title = "Other notes".to_owned();
    let renamed = site.rig.show(page(&site.blog, "")).await;
    site.rig.advance(400 * DAY);
    assert_ne!(site.rig.get(FEED).await.tag(), renamed.tag(), "the hint has stepped");
    assert_eq!(site.pings().await, 0);
}

#[tokio::test]
async fn a_post_is_pushed_though_nobody_polls() {
    let mut site = HubRig::of(Format::Atom).await;
    for _ in 0..30 {
        site.rig.advance(HOUR);
        site.rig.tick().await;
    }
    site.rig.serve(page(site.blog.publish(1), ""));
    site.rig.advance(15 * MINUTE);
    site.rig.tick().await;
    assert_eq!(site.pings().await, 1);
}

#[tokio::test]
async fn a_failing_hub_gets_five_retries_which_stand_for_later_posts_too() {
    let mut site = HubRig::of(Format::Rss).await;
    site.hub.serve("/hub", Page::status(503).header("retry-after", "120"));
    site.publish().await;
    assert_eq!(site.pings().await, 1);
    site.publish().await;
    site.rig.advance(59 * SECOND);
    site.rig.run_until_idle().await;
    assert_eq!(site.pings().await, 0);
    for _ in 0..5 {
        site.rig.advance(HOUR);
        site.hub.received(1).await;
        assert_eq!(site.pings().await, 1);
    }
    site.rig.advance(DAY);
    site.rig.run_until_idle().await;
    assert_eq!(site.pings().await, 0);
    site.publish().await;
    assert_eq!(site.pings().await, 1);
}

#[tokio::test]
async fn a_redirect_is_neither_followed_nor_retried() {
    let mut site = HubRig::of(Format::Rss).await;
    site.hub.serve("/hub", Page::status(307).header("location", "/elsewhere"));
    site.publish().await;
    site.rig.settle().await;
    site.rig.advance(DAY);
    site.rig.run_until_idle().await;
    assert_eq!(site.pings().await, 1);
}

#[tokio::test]
async fn a_feed_with_another_hub_or_no_address_of_its_own_is_left_alone() {
    let HubRig { rig, hub, url, mut blog } = HubRig::of(Format::Rss).await;
    let other = format!("{}/other", hub.url());
    let pages = [
        page(blog.publish(1), &link("hub", &other)),
        page(blog.publish(1), "").header("link", &format!("<{other}>; rel=hub")),
        blog.publish(1).page(),
        blog.publish(1).page().header("link", "</feed>; rel=self"),
    ];
    for page in pages {
        let answer = rig.show(page).await;
        assert!(!answer.text().contains(&url) && !answer.list("link").concat().contains(&url));
        rig.settle().await;
        assert!(hub.take_requests().is_empty());
    }
}

#[tokio::test]
async fn a_feed_that_names_our_hub_itself_is_pinged_and_gets_no_second_link() {
    let mut site = HubRig::of(Format::Json).await;
    let own = format!("\"hubs\": [{{\"type\": \"WebSub\", \"url\": \"{}\"}}],", site.url);
    let answer = site.rig.show(page(site.blog.publish(1), &own)).await;
    assert_eq!((answer.text().matches("\"hubs\"").count(), site.pings().await), (1, 1));
}
