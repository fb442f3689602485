use super::*;
use crate::rig::{FEED, Format, Page, Reader};

#[tokio::test]
async fn a_long_delta_comes_in_pages_oldest_first_by_tag_or_by_date() {
    for (format, reader) in Format::ALL.into_iter().zip([Reader::by_tag(), Reader::by_date()].into_iter().cycle()) {
        let (mut rig, mut blog) = blog_behind("page_items = 10", Blog::new(format), 5).await;
        let mut reader = reader.subscribed(&rig).await;
        publish(&rig, &mut blog, 20).await;
        let first = reader.poll(&rig).await;
        assert_eq!(first.delta(), (6..=13).rev().collect::<Vec<_>>());
        rig.restart().await;
        assert_eq!(reader.poll(&rig).await.delta(), (14..=21).rev().collect::<Vec<_>>());
        assert_eq!(reader.poll(&rig).await.delta(), [25, 24, 23, 22]);
        assert_eq!(reader.poll(&rig).await.status, 304);
        assert_eq!(first.header("link"), None);
    }
}

#[tokio::test]
async fn a_page_has_its_versions_date_but_not_its_tag_and_links_to_the_rest() {
    let (rig, mut blog) = blog_behind("page_items = 2\nviews = true", Blog::rss(), 5).await;
    let base = rig.get(FEED).await;
    let stop = rig.show(blog.publish(4)).await;
    rig.show(blog.publish(3)).await;
    let page = rig.get(FEED).a_im().having(base.tag()).await;
    // One version that brings more than the cap goes whole.
    assert_eq!((page.delta(), page.date()), (vec![9, 8, 7, 6], stop.date()));
    assert_ne!(page.tag(), stop.tag());
    assert_eq!(rig.get(FEED).header("a-im", "vcdiff").having(page.tag()).await.status, 200);
    let next = link(&page, "next").unwrap();
    assert!(page.header("link").unwrap().contains(&next));
    assert_eq!(rig.get(&next).await.full(), [10, 11, 12]);
}

#[tokio::test]
async fn a_tombstone_names_what_was_withdrawn_and_never_what_scrolled_off() {
    for format in [Format::Rss, Format::Atom] {
        let (rig, mut blog) = blog_behind(ALL_ON, Blog::new(format), 5).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.delete(4)).await;
        // All that is left is new, so without the tombstone this would be a 200.
        rig.show(blog.edit(1).edit(2).edit(3).edit(5)).await;
        let delta = reader.poll(&rig).await;
        assert_eq!((delta.delta(), tombstones(&delta)), (vec![5, 3, 2, 1], vec![4]));
        assert!(!delta.text().contains("Post 4"));
        publish(&rig, &mut blog, 8).await;
        assert_eq!(tombstones(&reader.poll(&rig).await), [0; 0]);
        assert_eq!(tombstones(&rig.get(FEED).await), [0; 0]);
    }
}

#[tokio::test]
async fn without_the_setting_there_are_no_tombstones() {
    let (rig, mut blog) = blog_behind("views = true", Blog::rss(), 5).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.delete(4)).await;
    assert_eq!(tombstones(&reader.poll(&rig).await), [0; 0]);
    let since = rig.get("/feed?df-since=0").await;
    assert_eq!((since.full(), tombstones(&since)), (vec![1, 2, 3, 5], vec![]));
}

#[tokio::test]
async fn the_origins_own_tombstone_passes_and_withdraws_what_had_scrolled_off() {
    let (rig, mut blog) = blog_behind(ALL_ON, Blog::new(Format::Atom), 5).await;
    let mut reader = rig.subscriber().await;
    publish(&rig, &mut blog, 8).await;
    let name = blog.render_posts(&[7]).split("<id>").nth(2).unwrap().split('<').next().unwrap().to_owned();
    let own = format!(
        "<deleted-entry xmlns='http://purl.org/atompub/tombstones/1.0' ref='{name}' when='2026-01-02T00:00:00Z'/><title>"
    );
    rig.update(Page::new("text/xml", blog.render().replacen("<title>", &own, 1)));
    let delta = reader.poll(&rig).await;
    assert_eq!((delta.delta(), tombstones(&delta)), (vec![13, 12, 11, 10, 9, 8, 6], vec![7]));
}

#[tokio::test]
async fn a_feed_that_stays_empty_sends_tombstones_under_a_new_tag() {
    let (rig, blog) = blog_behind(ALL_ON, Blog::rss(), 5).await;
    let mut reader = rig.subscriber().await;
    rig.update(Page::new(blog.format.media_type(), blog.render_posts(&[])));
    assert_eq!(tombstones(&reader.poll(&rig).await), [0; 0]);
    rig.advance(crate::rig::VERIFY);
    assert_eq!(tombstones(&reader.poll(&rig).await), [5, 4, 3, 2, 1]);
}
