//! Differences that are no news: what stands around the root, and the order of the items.

use super::*;
use crate::rig::{DAY, Reader};

#[tokio::test]
async fn a_beacon_after_the_root_and_a_shuffle_get_a_304() {
    for name in ["beacon", "shuffled"] {
        let rig = Rig::serving(wild(&format!("{name}-1.xml"))).await;
        let first = rig.get(FEED).await;
        rig.update(wild(&format!("{name}-2.xml")));
        assert_eq!(rig.get(FEED).having(first.tag()).await.status, 304, "{name}");
        assert_eq!(rig.get(FEED).since(first.date()).await.status, 304, "{name}");
        assert_eq!(rig.get(FEED).await.body, first.body, "{name}");
    }
}

#[tokio::test]
async fn a_shuffled_private_feed_gets_a_304_unless_it_is_ranked() {
    for (config, status) in [("", 304), ("ranked = true", 200)] {
        let rig = Rig::with(config).serving(wild("shuffled-1.xml")).await;
        let mut reader = Reader::by_tag().without_a_im().header("cookie", "a=b").subscribed(&rig).await;
        rig.update(wild("shuffled-2.xml"));
        assert_eq!(reader.poll(&rig).await.status, status, "{config}");
    }
}

#[tokio::test]
async fn junk_around_the_root_is_a_stamp_but_its_coming_and_going_is_news() {
    let after = Format::ALL.map(|format| (format, "$", JUNK));
    let before = [Rss, Rdf, Atom].map(|format| (format, "^", WARNING));
    for (format, place, junk) in after.into_iter().chain(before) {
        for header in ["x-none", "cookie"] {
            let page = |junk: &str| shape(format, &[(place, junk)]).page(&[2, 1]);
            let rig = Rig::serving(page("")).await;
            let mut reader = Reader::by_tag().without_a_im().header(header, "a=b").subscribed(&rig).await;
            for (junk, status) in [(junk, 200), (&junk.replace(['2', '3'], "17"), 304), ("", 200)] {
                rig.update(page(junk));
                assert_eq!(reader.poll(&rig).await.status, status, "{format:?} {header} {junk}");
            }
        }
    }
}

#[tokio::test]
async fn the_declaration_and_a_stylesheet_among_junk_are_no_stamps() {
    let page = |sheet| shape(Rss, &[("^", WARNING), ("<rss ", &format!("<?xml-stylesheet href='{sheet}'?><rss "))]);
    let rig = Rig::serving(page("a").page(&[1])).await;
    let first = rig.get(FEED).await;
    assert_ne!(rig.show(page("b").page(&[1])).await.tag(), first.tag());
}

#[tokio::test]
async fn junk_after_a_list_is_a_stamp_unless_it_holds_an_outline() {
    let list = |after: &str| Page::new("text/xml", format!("<opml><body><outline xmlUrl='/a'/></body></opml>{after}"));
    let rig = Rig::serving(list("")).await;
    let mut reader = Reader::by_tag().subscribed(&rig).await;
    for (after, status) in
        [("<img src=1>", 200), ("<img src=2>", 304), ("", 200), ("<outline a>", 200), ("<OUTLINE b>", 200)]
    {
        rig.update(list(after));
        assert_eq!(reader.poll(&rig).await.status, status, "{after}");
    }
}

#[tokio::test]
async fn a_new_order_is_held_back_for_a_day_unless_the_feed_is_ranked() {
    for shape in Format::ALL.map(|format| shape(format, &[])) {
        let rig = Rig::serving(shape.page(&[3, 2, 1])).await;
        let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
        for posts in [[2, 3, 1], [1, 3, 2]] {
            rig.update(shape.page(&posts));
            assert_eq!(reader.poll(&rig).await.status, 304, "{shape:?}");
        }
        rig.advance(DAY);
        assert_eq!(reader.poll(&rig).await.full(), [1, 3, 2]);

        let rig = Rig::with("ranked = true").serving(shape.page(&[3, 2, 1])).await;
        let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
        rig.update(shape.page(&[2, 3, 1]));
        assert_eq!(reader.poll(&rig).await.full(), [2, 3, 1]);
    }
}

#[tokio::test]
async fn an_edit_among_shuffled_items_is_news_and_so_is_the_order_of_items_that_share_an_id() {
    let rig = Rig::serving(shape(Rss, &[]).page(&[3, 2, 1])).await;
    let mut reader = rig.subscriber().await;
    rig.show(shape(Rss, &[]).page(&[2, 3, 1])).await;
    rig.update(shape(Rss, &[("walk 2", "stroll 2")]).page(&[1, 2, 3]));
    assert_eq!(reader.poll(&rig).await.delta(), [2]);

    let twins = shape(Rss, &[("posts/3<", "posts/2<")]);
    let first = rig.show(twins.page(&[3, 2, 1])).await;
    assert_ne!(rig.show(twins.page(&[2, 3, 1])).await.tag(), first.tag());
}

#[tokio::test]
async fn places_in_a_shuffled_feed_withdraw_nothing_that_a_new_post_pushed_out() {
    let mut blog = Blog::rss().with_posts(9);
    for dated in [false, true] {
        blog.dated = dated;
        let mut rig = Rig::serving(blog.render_posts(&[2, 1])).await;
        let mut reader = rig.subscriber().await;
        for posts in [[5, 4, 3], [3, 5, 4]] {
            rig.show(blog.render_posts(&posts)).await;
        }
        rig.restart().await;
        // In the stored order, post 3 is an older item that has kept its place.
        rig.update(blog.render_posts(&[7, 6, 3]));
        reader.poll(&rig).await;
        assert_eq!(reader.posts(), [1, 2, 3, 4, 5, 6, 7], "dated: {dated}");
    }
}

#[tokio::test]
async fn a_post_that_left_a_shuffled_feed_with_nothing_to_push_it_is_withdrawn() {
    let mut blog = Blog::rss().with_posts(9);
    for dated in [false, true] {
        blog.dated = dated;
        let rig = Rig::serving(blog.render_posts(&[2, 1])).await;
        let mut reader = rig.subscriber().await;
        for posts in [[2, 3, 1, 4], [4, 1, 2, 3]] {
            rig.show(blog.render_posts(&posts)).await;
        }
        rig.update(blog.render_posts(&[1, 3, 2]));
        assert_eq!(reader.poll(&rig).await.delta(), [3], "dated: {dated}");
    }
}

#[tokio::test]
async fn a_json_feed_with_a_bare_version_is_known_by_its_type_or_its_members() {
    let rig = Rig::serving(wild("bare-version.json")).await;
    let first = rig.get(FEED).await;
    assert_eq!(rig.get(FEED).having(first.tag()).await.status, 304);

    let bare = |version| shape(Json, &[("\"https://jsonfeed.org/version/1.1\"", version)]);
    let as_json = |shape| Shape { media: "application/json", ..shape };
    let with_home = as_json(bare("\"1\", \"home_page_url\": \"/\""));
    all_get_deltas([bare("\"1.1\""), bare("1"), bare("1").and("\"version\": 1, ", ""), with_home]).await;

    for no_feed in [as_json(bare("\"1.1\"")), bare("\"1.1\"").and("\"items\"", "\"errors\"")] {
        let rig = Rig::serving(no_feed.page(&[1])).await;
        assert_eq!(rig.get(FEED).await.header("etag"), None, "{no_feed:?}");
    }
}
