//! From a page to its feed, for `probe` and `pull`.

use deltafeed::internals::tools::pull::Via;

use super::*;
use crate::oddities::wild;
use crate::pull::Mirror;

fn naming(feeds: &[&str]) -> Page {
    let links: String =
        feeds.iter().map(|href| format!("<link rel=alternate type=application/rss+xml href={href}>")).collect();
    Page::new("text/html", format!("<!doctype html>{links}"))
}

#[tokio::test]
async fn the_next_feed_is_taken_when_the_first_is_dead() {
    let origin = Origin::start().await;
    origin.serve("/", wild("dead-first-link.html"));
    origin.serve("/f", &blog());
    for (dead, cause) in [(Page::status(404), "404"), (Page::status(500), "500"), (naming(&["/f"]), "not a feed")] {
        origin.serve("/old.atom", dead);
        let report = attempt(origin.url()).await.unwrap();
        assert_eq!(report.feed, origin.url() + "/f");
        assert!(report.notes[0].contains("/old.atom") && report.notes[0].contains(cause), "{:?}", report.notes);
    }
}

#[tokio::test]
async fn five_feeds_are_tried_once_each_and_comments_do_not_stand_in() {
    let origin = Origin::start().await;
    origin.serve("/", naming(&["/comments/feed", "/1", "/1", "/2", "/3", "/4", "/5", "/6"]));
    let error = attempt(origin.url()).await.unwrap_err().to_string();
    assert!(error.contains("/1 answers 404") && error.contains("/5 answers 404"), "{error}");
    let targets = || origin.take_requests().into_iter().map(|seen| seen.target).collect::<Vec<_>>();
    assert_eq!(targets(), ["/", "/1", "/2", "/3", "/4", "/5"]);

    origin.serve("/", naming(&["/1", "/comments/feed"]));
    attempt(origin.url()).await.unwrap_err();
    assert_eq!(targets(), ["/", "/1"]);
}

#[tokio::test]
async fn a_feed_is_found_in_a_link_header() {
    let origin = Origin::start().await;
    origin.serve("/blog/feed", &blog());
    let links = "</wp-json/wp/v2/pages/2>; rel=alternate; type=application/json, </de/>; rel=alternate; hreflang=de, \
        </x>; anchor=\"/y\"; rel=alternate; type=application/rss+xml, \
        <feed>; title=\"Notes, all\"; type=\"application/rss+xml; charset=utf-8\"; REL=\"Alternate\"";
    for body in ["<!doctype html><base href=/elsewhere/><a href=/rss>RSS</a>", ""] {
        origin.serve("/blog/", Page::new("text/html", body).header("link", links));
        let report = attempt(origin.url() + "/blog/").await.unwrap();
        assert_eq!((report.feed, report.notes.len()), (origin.url() + "/blog/feed", 0));
    }
}

#[tokio::test]
async fn pull_takes_a_home_page_and_keeps_to_the_feed_that_it_found() {
    for via in [Via::Auto, Via::Get, Via::Since, Via::Sync] {
        let mut blog = Blog::rss().with_posts(2);
        let rig = Rig::with("views = true").serving(&blog).await;
        rig.origin.serve("/", naming(&["/dead", FEED]));
        let mirror = Mirror::new(&rig, format!("http://{}/", rig.address()), via);
        let report = mirror.pull().await;
        assert!(report.moved.is_none() && report.notes.iter().any(|note| note.ends_with(FEED)), "{report:?}");

        rig.origin.serve("/", naming(&["/other"]));
        rig.update(blog.publish(1));
        assert_eq!((mirror.pull().await.new.len(), mirror.posts()), (1, vec![3, 2, 1]), "{via:?}");
    }
}

#[tokio::test]
async fn a_page_leads_pull_neither_to_another_local_port_nor_away_from_its_copy() {
    let (rig, other) = (Rig::serving(&blog()).await, Origin::start().await);
    rig.origin.serve("/", naming(&[&(other.url() + FEED)]));
    assert!(Mirror::new(&rig, rig.origin.url(), Via::Auto).failure().await.contains("--allow-private"));
    assert!(other.take_requests().is_empty());

    let mirror = Mirror::new(&rig, rig.origin.url() + FEED, Via::Get);
    mirror.pull().await;
    rig.serve(naming(&["/other"]));
    rig.origin.serve("/other", &blog());
    assert!(mirror.failure().await.contains("the body is not a feed"));
}
