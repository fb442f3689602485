//! A post whose id changes is sent once, and a new post that resembles an old one is never taken for it.

use super::*;
use crate::admin::first_feed;
use crate::rig::{Answer, HOUR};

fn titles(answer: &Answer) -> Vec<String> {
    answer.items().into_iter().map(|item| item.title).collect()
}

#[tokio::test]
async fn a_delta_has_each_post_once_and_no_version_counts_as_a_gap() {
    let rig = Rig::setup().admin("").serving(wild("changing-guids-1.xml")).await;
    let mut reader = rig.subscriber().await;
    rig.show(wild("changing-guids-2.xml")).await;
    rig.update(wild("changing-guids-3.xml"));
    assert_eq!(titles(&reader.poll(&rig).await), ["Post 3", "Post 2", "Post 1"]);
    let latest = &rig.api(&first_feed(&rig).await).await["versions"][0];
    let counts =
        ["version", "arrived", "edited", "scrolled_off", "withdrawn"].map(|name| latest[name].as_u64().unwrap());
    assert_eq!((counts, &latest["gap"]), ([3, 0, 3, 0, 0], &false.into()));
}

#[tokio::test]
async fn under_changing_ids_what_scrolled_off_is_caught_up_and_what_was_withdrawn_is_not() {
    for (format, dated) in Format::ALL.into_iter().flat_map(|format| [(format, true), (format, false)]) {
        let mut blog = Blog::new(format).with_posts(9);
        blog.dated = dated;
        let page = |fetch: usize, posts: &[u32]| {
            Page::new(format.media_type(), blog.render_posts(posts).replace("/posts/", &format!("/{fetch}/")))
        };
        let rig = Rig::serving(page(9, &[3, 2, 1])).await;
        let mut reader = rig.subscriber().await;
        for (fetch, posts) in [[5, 4, 3], [6, 5, 4], [7, 6, 5], [8, 7, 5]].iter().enumerate() {
            rig.show(page(fetch, posts)).await;
        }
        assert_eq!(reader.poll(&rig).await.delta(), [8, 7, 5, 4, 3], "{format:?}, dated: {dated}");
    }
}

/// An item from `id link title text day`, where `-` leaves a part out.
fn item(sketch: &str) -> String {
    let names = ["guid", "link", "title", "description", "pubDate"];
    let element = |(name, value): (&str, &str)| match (name, value) {
        (_, "-") => String::new(),
        ("pubDate", day) => format!("<pubDate>{day} Jan 2025 00:00 GMT</pubDate>"),
        _ => format!("<{name}>{value}</{name}>"),
    };
    format!("<item>{}</item>", names.into_iter().zip(sketch.split(' ')).map(element).collect::<String>())
}

fn feed(items: &[&str]) -> String {
    format!("<rss><channel><title>T</title>{}</channel></rss>", items.iter().copied().map(item).collect::<String>())
}

/// Whether a reader that slept through `before` gets its item `old`, now that the feed is `after`.
async fn is_still_sent(before: &[&str], after: &[&str]) -> bool {
    // Under `ranked`, an item's place withdraws nothing.
    let rig = Rig::with("ranked = true").serving(feed(&["first /first First first -"])).await;
    let mut reader = rig.subscriber().await;
    rig.show(feed(before)).await;
    rig.update(feed(after));
    reader.poll(&rig).await.text().contains("<guid>old</guid>")
}

const OTHER: &str = "other /other Other other -";

#[tokio::test]
async fn a_post_is_known_by_its_link_or_by_its_title_and_its_text_or_date() {
    for (old, new) in [
        ("old /a Title text -", "new /a Title noise -"),
        ("old /a Title text -", "new /a Mended text -"),
        ("old /a Title text 1", "new /a Mended noise 1"),
        ("old /a?1 Title text -", "new /a?2 Title text -"),
        ("old - - text -", "new - - text -"),
        ("old /a?1 Title text 1", "new /a?2 Title noise 1"),
    ] {
        assert!(!is_still_sent(&[OTHER, old], &[OTHER, new]).await, "{old} and {new}");
    }
}

#[tokio::test]
async fn a_new_post_that_resembles_one_that_left_does_not_replace_it() {
    let home = "other / Other other -";
    for (before, after) in [
        // The link is used again.
        (&[OTHER, "old /today Daily text 1"][..], &["new /today Daily text 2", OTHER][..]),
        (&[OTHER, "old /today Monday sun -"], &["new /today Tuesday rain -", OTHER]),
        (&["old / Daily sun -"], &["new / Daily rain -"]),
        // Every episode links to the home page.
        (&[home, "old / Daily sun -"], &["new / Daily rain -", home]),
        (&[home, "old / One text 1"], &["new / Two more 1", home]),
        // The title and the text are the same each day.
        (&["old /1 Daily text 1"], &["new /2 Daily text 2"]),
        (&["b /2 Daily text -", "old /1 Daily text -"], &["new /3 Daily text -", "b /2 Daily text -"]),
        (&["old /1 Daily - -"], &["new /2 Daily - -"]),
        // Two posts share an id, and only one of them is still there.
        (&["old /2 Two two -", "old /1 One one -"], &[OTHER, "new /2 Two two -"]),
    ] {
        assert!(is_still_sent(before, after).await, "{before:?} and {after:?}");
    }
}

#[tokio::test]
async fn a_former_id_gets_a_tombstone() {
    let rig = Rig::with("tombstones = true").serving(feed(&["old /a Title text -", OTHER])).await;
    let mut reader = rig.subscriber().await;
    rig.update(feed(&["new /a Title text -", OTHER]));
    let delta = reader.poll(&rig).await;
    assert!(titles(&delta) == ["Title"] && delta.text().contains("ref=\"old\""), "{}", delta.text());
}

#[tokio::test]
async fn new_ids_do_not_hasten_background_fetches() {
    let mut fetches = Vec::new();
    for changes in [false, true] {
        let rig = Rig::setup().start().await;
        let count = std::sync::atomic::AtomicU32::new(0);
        rig.origin.choose(FEED, move |_| {
            let id = count.fetch_add(changes.into(), std::sync::atomic::Ordering::Relaxed);
            feed(&[&format!("a{id} /a A a -"), &format!("b{id} /b B b -")]).into()
        });
        // A feed that is asked for only once is not fetched in the background.
        rig.get(FEED).await;
        rig.advance(HOUR);
        rig.get(FEED).await;
        for _ in 0..96 {
            rig.advance(HOUR / 2);
            rig.tick().await;
        }
        fetches.push(rig.origin.take_requests().len());
    }
    assert!(fetches[0] > 2 && fetches[1] == fetches[0], "{fetches:?}");
}
