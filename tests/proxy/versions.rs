//! What makes a fetched document a new version.

use crate::rig::{Blog, DAY, FEED, Format, HOUR, Page, Reader, Rig, items};

#[tokio::test]
async fn a_build_that_changes_only_stamps_is_not_a_version() {
    for format in [Format::Rss, Format::Rdf, Format::Atom] {
        let mut blog = Blog::new(format).with_posts(3);
        let first = blog.render();
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.update(blog.rebuild());
        assert_ne!(blog.render(), first);
        assert_eq!(reader.poll(&rig).await.status, 304, "{format:?}");
        assert_eq!(rig.get(FEED).await.text(), first);
    }
}

#[tokio::test]
async fn the_generator_and_comments_and_white_space_outside_items_are_stamps() {
    let feed = Blog::rss().with_posts(3).render();
    let built = |stamps: &str| feed.replace("</channel>", &format!("{stamps}</channel>"));
    let rig = Rig::serving(built("<generator>Quill 1</generator><!-- 12 ms -->")).await;
    let mut reader = rig.subscriber().await;
    rig.update(built("\n  <generator>Quill 2</generator>\n<!-- 31 ms -->\n"));
    assert_eq!(reader.poll(&rig).await.status, 304);
}

#[tokio::test]
async fn a_date_inside_an_item_is_not_a_stamp() {
    let feed = Blog::rss().with_posts(3).render();
    let rig = Rig::serving(&*feed).await;
    let mut reader = rig.subscriber().await;
    rig.update(feed.replace("02:00:00", "02:30:00"));
    assert_eq!(reader.poll(&rig).await.delta(), [2]);
}

#[tokio::test]
async fn a_new_title_is_a_version() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    blog.title = "Marsh notes".to_owned();
    rig.update(&blog);
    let answer = reader.poll(&rig).await;
    assert_eq!(answer.delta(), [3]);
    assert!(answer.text().contains("<title>Marsh notes</title>"));
}

#[tokio::test]
async fn a_new_media_type_or_charset_is_a_version() {
    let feed = Blog::rss().with_posts(3).render();
    let rig = Rig::serving(Page::new("text/xml", feed.clone())).await;
    let mut readers = [Reader::by_tag().subscribed(&rig).await, Reader::by_date().subscribed(&rig).await];
    for media_type in ["application/rss+xml", "application/rss+xml; charset=iso-8859-1"] {
        rig.update(Page::new(media_type, feed.clone()));
        for reader in &mut readers {
            let answer = reader.poll(&rig).await;
            assert_ne!(answer.status, 304, "{media_type}");
            assert_eq!(answer.header("content-type"), Some(media_type));
        }
    }
}

#[tokio::test]
async fn a_stamp_that_mends_the_feed_is_a_version() {
    let feed = Blog::rss().with_posts(3).render();
    let built = |by: &str| feed.replace("</channel>", &format!("<generator>{by}</generator></channel>"));
    let rig = Rig::serving(built("Pen & ink")).await;
    let mut reader = rig.subscriber().await;
    rig.update(built("Pen &amp; ink"));
    assert_eq!(reader.poll(&rig).await.full(), [3, 2, 1]);
}

#[tokio::test]
async fn the_origins_other_headers_are_refreshed_without_a_version() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(blog.page().header("access-control-allow-origin", "http://a.example")).await;
    let before = rig.get(FEED).await;
    let after = rig.show(blog.page().header("access-control-allow-origin", "*")).await;
    assert_eq!(after.header("access-control-allow-origin"), Some("*"));
    assert_eq!((after.tag(), after.date()), (before.tag(), before.date()));
}

fn with_comment_count(blog: &Blog, count: u32) -> String {
    let feed = blog.render().replace("<rss ", "<rss xmlns:slash=\"http://purl.org/rss/1.0/modules/slash/\" ");
    feed.replace("</item>", &format!("<slash:comments>{count}</slash:comments></item>"))
}

#[tokio::test]
async fn a_change_in_an_ignored_element_is_held_back_for_a_day_at_most() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::with("ignore = [\"slash:comments\"]").serving(with_comment_count(&blog, 0)).await;
    let mut reader = rig.subscriber().await;
    rig.update(with_comment_count(&blog, 1));
    assert_eq!(reader.poll(&rig).await.status, 304);
    rig.advance(DAY / 2);
    assert_eq!(reader.poll(&rig).await.status, 304);

    rig.advance(DAY / 2);
    assert_eq!(reader.poll(&rig).await.text().matches("<slash:comments>1<").count(), 3);
}

#[tokio::test]
async fn a_new_post_does_not_restart_the_day_of_an_ignored_change() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with("ignore = [\"slash:comments\"]").serving(with_comment_count(&blog, 0)).await;
    let mut reader = rig.subscriber().await;
    rig.show(with_comment_count(&blog, 1)).await;
    rig.advance(DAY / 2);
    rig.run_until_idle().await;
    rig.update(with_comment_count(blog.publish(1), 1));
    assert_eq!(reader.poll(&rig).await.posts()[0], 4);

    rig.advance(DAY / 2 + HOUR);
    reader.poll(&rig).await;
    for item in items(with_comment_count(&blog, 1).as_bytes()).unwrap() {
        assert!(reader.has(&item), "{item:?}");
    }
}

#[tokio::test]
async fn the_current_tag_names_the_current_version_when_bytes_return() {
    let mut blog = Blog::rss().with_posts(3);
    let original = blog.page();
    let rig = Rig::serving(original.clone()).await;
    let mut asleep = rig.subscriber().await;
    let first = rig.get(FEED).await;
    rig.update(blog.edit(2));
    let mut awake = rig.subscriber().await;

    let returned = rig.show(original).await;
    assert_eq!(returned.tag(), first.tag());
    assert_ne!(returned.date(), first.date());
    assert_eq!(asleep.poll(&rig).await.status, 304);
    let answer = awake.poll(&rig).await;
    assert_eq!(answer.delta(), [2]);
    assert_eq!(answer.items()[0].title, "Post 2");
}

#[tokio::test]
async fn a_tag_that_was_issued_twice_names_its_earliest_place() {
    let blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(blog.render_posts(&[3, 2])).await;
    let mut reader = rig.subscriber().await;
    // Post 1 is seen only between the two times that the reader's bytes were current.
    rig.show(blog.render_posts(&[3, 2, 1])).await;
    rig.show(blog.render_posts(&[3, 2])).await;
    rig.update(blog.render_posts(&[4, 3, 2]));
    assert_eq!(reader.poll(&rig).await.delta(), [4, 1]);
}
