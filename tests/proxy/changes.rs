//! Which items a delta holds: new, edited and scrolled-off ones, and never withdrawn ones.

use crate::rig::{Blog, DAY, FEED, Format, Page, REFRESH, Reader, Rig, VERIFY};

fn blogs(posts: u32) -> [Blog; 4] {
    Format::ALL.map(|format| Blog::new(format).with_posts(posts))
}

#[tokio::test]
async fn a_new_post_comes_alone() {
    for mut blog in blogs(5) {
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.update(blog.publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [6], "{:?}", blog.format);
        assert_eq!(reader.poll(&rig).await.status, 304);
    }
}

#[tokio::test]
async fn an_edited_post_comes_again_in_its_newest_form() {
    for mut blog in blogs(5) {
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.edit(3)).await;
        rig.update(blog.edit(3));
        let answer = reader.poll(&rig).await;
        assert_eq!(answer.delta(), [3]);
        assert_eq!(answer.items()[0].title, "Post 3, edit 2");
    }
}

#[tokio::test]
async fn each_reader_gets_what_changed_since_its_own_version() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut early = rig.subscriber().await;
    rig.update(blog.publish(1).edit(4));
    let mut late = rig.subscriber().await;
    rig.update(blog.publish(1));
    assert_eq!(late.poll(&rig).await.delta(), [7]);
    assert_eq!(early.poll(&rig).await.delta(), [7, 6, 4]);
}

#[tokio::test]
async fn posts_that_came_and_scrolled_off_between_polls_are_caught_up() {
    for (mut blog, dated) in blogs(5).into_iter().flat_map(|blog| [(blog.clone(), true), (blog, false)]) {
        blog.dated = dated;
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        for _ in 0..3 {
            rig.show(blog.publish(3)).await;
        }
        assert_eq!(reader.poll(&rig).await.delta(), [14, 13, 12, 11, 10, 9, 8, 7, 6], "{blog:?}");
    }
}

#[tokio::test]
async fn a_reader_without_a_im_gets_just_the_origins_feed() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
    rig.show(blog.publish(4)).await;
    rig.update(blog.publish(4));
    let answer = reader.poll(&rig).await;
    assert_eq!((answer.status, answer.text()), (200, &*blog.render()));
}

#[tokio::test]
async fn a_delta_of_every_live_item_and_no_other_is_a_200() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(5));
    let answer = reader.poll(&rig).await;
    assert_eq!((answer.status, answer.text()), (200, &*blog.render()));
}

#[tokio::test]
async fn catch_up_can_be_turned_off() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("catch_up = false").serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(4)).await;
    rig.update(blog.publish(4));
    assert_eq!(reader.poll(&rig).await.full(), [13, 12, 11, 10, 9]);
}

#[tokio::test]
async fn a_post_that_left_from_above_an_older_one_is_withdrawn() {
    for mut blog in blogs(5) {
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.publish(2)).await;
        rig.update(blog.delete(6).publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [8, 7], "{:?}", blog.format);
    }
}

#[tokio::test]
async fn the_oldest_post_is_withdrawn_when_one_with_an_earlier_date_fills_its_gap() {
    for mut blog in blogs(6) {
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.edit(2)).await;
        rig.update(blog.delete(2));
        assert_eq!(reader.poll(&rig).await.delta(), [1], "{:?}", blog.format);
    }
}

#[tokio::test]
async fn the_oldest_post_is_withdrawn_when_one_that_had_scrolled_off_fills_its_gap() {
    let mut blog = Blog::rss().with_posts(5);
    blog.dated = false;
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(1).edit(2)).await;
    rig.update(blog.delete(2));
    assert_eq!(reader.poll(&rig).await.delta(), [6, 1]);
}

#[tokio::test]
async fn with_nothing_else_to_send_a_delta_holds_the_newest_item() {
    for (oldest_first, mut blog) in [false, true].into_iter().flat_map(|order| blogs(4).map(|blog| (order, blog))) {
        blog.oldest_first = oldest_first;
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.update(blog.delete(2));
        assert_eq!(reader.poll(&rig).await.delta(), [4], "{blog:?}");
    }
}

#[tokio::test]
async fn a_withdrawn_post_that_is_published_again_is_sent_again() {
    let blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(blog.render_posts(&[4, 3, 2, 1])).await;
    rig.get(FEED).await;
    rig.update(blog.render_posts(&[4, 2, 1]));
    let mut reader = rig.subscriber().await;
    rig.update(blog.render_posts(&[5, 4, 3, 2, 1]));
    assert_eq!(reader.poll(&rig).await.delta(), [5, 3]);
}

#[tokio::test]
async fn an_oldest_first_feed_scrolls_off_at_the_top_and_keeps_its_order() {
    for mut blog in blogs(5) {
        blog.oldest_first = true;
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.publish(4)).await;
        rig.show(blog.publish(3)).await;
        rig.update(blog.delete(11).publish(1));
        assert_eq!(reader.poll(&rig).await.delta(), [6, 7, 8, 9, 10, 12, 13], "{:?}", blog.format);
    }
}

#[tokio::test]
async fn a_ranked_feed_withdraws_nothing() {
    for (ranked, expected) in [(true, vec![5, 6]), (false, vec![6])] {
        let blog = Blog::rss().with_posts(6);
        let rig = Rig::with(&format!("ranked = {ranked}")).serving(blog.render_posts(&[4, 3, 2, 1])).await;
        let mut reader = rig.subscriber().await;
        rig.show(blog.render_posts(&[4, 5, 3, 2, 1])).await;
        rig.update(blog.render_posts(&[6, 4, 3, 2, 1]));
        let mut sent = reader.poll(&rig).await.delta();
        sent.sort_unstable();
        assert_eq!(sent, expected, "ranked = {ranked}");
    }
}

#[tokio::test]
async fn the_items_of_a_feed_that_turned_empty_are_not_sent() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(1)).await;
    rig.update(Page::new(blog.format.media_type(), blog.render_posts(&[])));
    assert_eq!(reader.poll(&rig).await.full(), [0; 0]);
}

/// A reader sleeps while post 6 comes, the feed is empty for `span`, and then has only later posts.
async fn posts_after_being_empty_for(span: std::time::Duration) -> Vec<u32> {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(1)).await;
    rig.show(Page::new(blog.format.media_type(), blog.render_posts(&[]))).await;
    rig.advance(span);
    rig.get(FEED).await;
    rig.update(blog.publish(5));
    reader.poll(&rig).await.posts()
}

#[tokio::test]
async fn a_feed_that_is_empty_for_a_moment_loses_nothing() {
    assert_eq!(posts_after_being_empty_for(REFRESH).await, [11, 10, 9, 8, 7, 6]);
}

#[tokio::test]
async fn a_feed_that_stays_empty_has_withdrawn_its_items() {
    assert_eq!(posts_after_being_empty_for(VERIFY + REFRESH).await, [11, 10, 9, 8, 7]);
}

#[tokio::test]
async fn a_reader_that_subscribed_to_an_empty_feed_gets_the_items_when_they_return() {
    let blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(&blog).await;
    rig.get(FEED).await;
    rig.update(Page::new(blog.format.media_type(), blog.render_posts(&[])));
    let mut reader = rig.subscriber().await;
    rig.update(&blog);
    reader.poll(&rig).await;
    assert_eq!(reader.posts(), [1, 2, 3]);
}

#[tokio::test]
async fn scrolled_off_items_expire_but_old_tags_do_not() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("retention = \"10d\"").serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(4)).await;
    rig.show(blog.publish(3)).await;
    rig.advance(9 * DAY);
    assert_eq!(reader.clone().poll(&rig).await.delta(), [12, 11, 10, 9, 8, 7, 6]);

    rig.advance(2 * DAY);
    rig.show(blog.publish(1)).await;
    rig.show(blog.publish(1)).await;
    assert_eq!(reader.poll(&rig).await.delta(), [14, 13, 12, 11, 10, 9, 8]);
}

#[tokio::test]
async fn past_max_delta_size_the_oldest_scrolled_off_items_are_left_out() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("max_delta_size = \"3KiB\"").serving(&blog).await;
    let mut reader = rig.subscriber().await;
    for _ in 0..10 {
        rig.show(blog.publish(4)).await;
    }
    let answer = reader.poll(&rig).await;
    let sent = answer.delta();
    assert!((2048..=3072).contains(&answer.body.len()), "{} bytes", answer.body.len());
    assert_eq!(sent, (6..=45).rev().take(sent.len()).collect::<Vec<_>>());
}

#[tokio::test]
async fn max_delta_size_never_costs_a_live_item() {
    let mut blog = Blog::rss().with_posts(20);
    blog.window = 20;
    let rig = Rig::with("max_delta_size = \"1KiB\"").serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.update(blog.publish(15));
    assert_eq!(reader.poll(&rig).await.delta(), (21..=35).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_reader_that_polled_the_empty_feed_still_gets_what_it_hid() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(1)).await;
    rig.update(Page::new(blog.format.media_type(), blog.render_posts(&[])));
    reader.poll(&rig).await;
    rig.update(blog.publish(5));
    assert!(reader.poll(&rig).await.delta().starts_with(&[11, 10, 9, 8, 7, 6]));
}

fn rss_of(items: &[String]) -> Page {
    Page::new("text/xml", format!("<rss><channel><title>T</title>{}</channel></rss>", items.concat()))
}

#[tokio::test]
async fn an_old_post_lifted_by_a_new_date_does_not_make_its_juniors_withdrawn() {
    let post = |n: u32, day: u32| format!("<item><guid>/{n}</guid><pubDate>{day} Jan 2025 00:00 GMT</pubDate></item>");
    let rig = Rig::serving(rss_of(&[post(3, 3), post(2, 2), post(1, 1)])).await;
    let mut reader = rig.subscriber().await;
    rig.show(rss_of(&[post(5, 5), post(4, 4), post(3, 3)])).await;
    rig.update(rss_of(&[post(7, 8), post(6, 7), post(3, 6)]));
    assert_eq!(reader.poll(&rig).await.delta(), [7, 6, 3, 5, 4]);
}

#[tokio::test]
async fn the_earlier_text_of_an_edited_item_without_id_is_not_sent() {
    let posts = |texts: [&str; 2]| rss_of(&texts.map(|text| format!("<item><description>{text}</description></item>")));
    let rig = Rig::serving(posts(["one", "zero"])).await;
    let mut reader = rig.subscriber().await;
    rig.show(posts(["two, secret", "one"])).await;
    rig.show(posts(["three", "two, secret"])).await;
    rig.update(posts(["three", "two, redacted"]));
    let answer = reader.poll(&rig).await;
    assert!(answer.text().contains("redacted") && !answer.text().contains("secret"), "{}", answer.text());
}
