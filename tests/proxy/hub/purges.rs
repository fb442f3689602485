//! After a purge, the hub hears of every feed that has changed.

use super::*;
use crate::rig::Setup;

/// A site whose feeds are `/feed?0`, `/feed?1` and so on, each its own topic.
struct Site {
    rig: Rig,
    hub: Origin,
    blog: Blog,
}

fn with_topic(feed: &str, target: &str) -> Page {
    feed.replacen("<title>", &format!("{}<title>", link("self", &format!("https://blog.example{target}"))), 1).into()
}

impl Site {
    async fn start(setup: Setup, feeds: usize) -> Self {
        let hub = Origin::start().await;
        hub.serve("/hub", Page::status(204));
        let setup = setup.upstream(&format!("hub = '{}/hub'\nrefresh = '1h'", hub.url()));
        let rig = setup.top("[purge]\nallow = ['127.0.0.1']").start().await;
        let mut site = Self { rig, hub, blog: Blog::rss() };
        site.publish();
        for feed in 0..feeds {
            site.rig.get(&format!("{FEED}?{feed}")).await;
        }
        site
    }

    fn publish(&mut self) {
        let text = self.blog.publish(1).render();
        self.rig.origin.choose(FEED, move |request| with_topic(&text, &request.uri().to_string()));
        self.rig.advance(SECOND);
    }

    async fn purge(&self) {
        assert_eq!(self.rig.request("PURGE", "/").await.status, 200);
    }

    async fn pings(&self) -> usize {
        self.rig.tick().await;
        self.rig.settle().await;
        self.hub.take_requests().len()
    }
}

async fn every_feed_is_pinged(setup: Setup) {
    let mut site = Site::start(setup, 201).await;
    site.publish();
    site.purge().await;
    assert_eq!(site.pings().await, 201);

    // Now the feeds are only in the store.
    site.rig.restart().await;
    site.publish();
    site.purge().await;
    assert_eq!(site.pings().await, 201);
    assert_eq!(site.pings().await, 0);
}

#[tokio::test]
async fn each_of_201_feeds_is_pinged() {
    every_feed_is_pinged(Rig::setup()).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn each_of_201_feeds_is_pinged_on_valkey_too() {
    every_feed_is_pinged(Rig::setup().nodes(1)).await;
}

#[tokio::test]
async fn a_fetch_from_before_the_purge_is_followed_by_another() {
    let mut site = Site::start(Rig::setup(), 1).await;
    let (open, gate) = tokio::sync::watch::channel(false);
    let earlier = with_topic(&site.blog.render(), "/feed?0");
    site.rig.origin.handle(FEED, move |_| {
        let (mut gate, page) = (gate.clone(), earlier.clone());
        async move {
            gate.wait_for(|open| *open).await.unwrap();
            page.answer(&http::HeaderMap::new())
        }
    });
    site.purge().await;
    site.rig.origin.take_requests();
    let reader = site.rig.get("/feed?0").spawn();
    site.rig.origin.received(1).await;

    site.publish();
    site.purge().await;
    let (pings, ()) = tokio::join!(site.pings(), async {
        site.rig.run_until_idle().await;
        open.send_replace(true);
    });
    reader.await.unwrap();
    // A live loop is still busy with the first purge, so it leaves the second for its next tick.
    assert_eq!(pings + site.pings().await, 1);
}
