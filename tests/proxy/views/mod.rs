//! The history, as since pages, paged deltas, archives, tombstones, FeedSync and an index.

mod archive;
mod fill;
mod lists;
mod oddities;
mod paging;
mod pins;
mod real;
mod since;
mod stale;
mod sync;

use crate::pull_others::rss;
use crate::rig::{Answer, Blog, DAY, HOST, MINUTE, Rig, START};

const ALL_ON: &str = "views = true\ntombstones = true\nretention = \"forever\"";

/// Shows the proxy `count` new posts, a few at a time so that none passes unseen.
async fn publish(rig: &Rig, blog: &mut Blog, count: u32) {
    for start in (0..count).step_by(4) {
        rig.show(blog.publish((count - start).min(4))).await;
    }
}

async fn blog_behind(settings: &str, mut blog: Blog, posts: u32) -> (Rig, Blog) {
    blog.publish(5);
    let rig = Rig::with(settings).serving(&blog).await;
    rig.show(&blog).await;
    publish(&rig, &mut blog, posts - 5).await;
    (rig, blog)
}

/// The given attributes of each element with this local name.
fn elements(answer: &Answer, name: &str, attributes: &[&str]) -> Vec<Vec<String>> {
    let document = roxmltree::Document::parse(answer.text()).unwrap();
    let found = document.descendants().filter(|node| node.has_tag_name(name));
    found
        .map(|node| attributes.iter().map(|&each| node.attribute(each).unwrap_or_default().to_owned()).collect())
        .collect()
}

fn on_this_site(url: &str) -> String {
    url.strip_prefix(&format!("http://{HOST}")).unwrap_or_else(|| panic!("not absolute: {url}")).to_owned()
}

/// The path and query of the document's link with this relation.
fn link(answer: &Answer, relation: &str) -> Option<String> {
    if answer.text().starts_with('{') {
        let feed: serde_json::Value = serde_json::from_slice(&answer.body).unwrap();
        return feed["next_url"].as_str().filter(|_| relation == "next").map(on_this_site);
    }
    let links: Vec<_> =
        elements(answer, "link", &["rel", "href"]).into_iter().filter(|link| link[0] == relation).collect();
    assert!(links.len() < 2, "two links for {relation}");
    links.first().map(|link| on_this_site(&link[1]))
}

async fn follow(rig: &Rig, start: &str, relation: &str) -> Vec<Answer> {
    let mut pages = vec![rig.get(start).await];
    while let Some(next) = link(pages.last().unwrap(), relation) {
        pages.push(rig.get(&next).await);
        assert!(pages.len() < 500, "the links never end");
    }
    pages
}

fn posts(pages: &[Answer]) -> Vec<u32> {
    pages.iter().flat_map(Answer::full).collect()
}

/// Gives a tombstone as an origin would write it. Its time is on the scale on which post `n` is from minute `n`.
fn tombstone(post: u32, minute: u32) -> String {
    let when = jiff::Timestamp::from_second((START - DAY + MINUTE * minute).seconds()).unwrap();
    format!("<deleted-entry xmlns='http://purl.org/atompub/tombstones/1.0' ref='/{post}' when='{when}'/>")
}

async fn everything(rig: &Rig) -> Vec<u32> {
    rig.get("/feed?df-since=0").await.full()
}

fn tombstones(answer: &Answer) -> Vec<u32> {
    let number = |tombstone: &Vec<String>| tombstone[0].rsplit('/').next().unwrap().parse().unwrap();
    elements(answer, "deleted-entry", &["ref"]).iter().map(number).collect()
}
