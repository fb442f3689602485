//! A new configuration for a running proxy.

use crate::rig::{Blog, FEED, Origin, Rig};

#[tokio::test]
async fn new_settings_apply_at_once_to_a_fresh_feed_and_its_history_stays() {
    let mut blog = Blog::rss().with_posts(9);
    let mut rig = Rig::serving(&blog).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.publish(1)).await;
    rig.origin.take_requests();
    for (toml, coding) in [("compress = false", None), ("", Some("gzip"))] {
        rig.setup = Rig::with(toml);
        rig.reload().await;
        assert_eq!(rig.get(FEED).header("accept-encoding", "gzip").await.header("content-encoding"), coding);
    }
    assert_eq!(reader.poll(&rig).await.delta(), [10]);
    assert!(rig.origin.take_requests().is_empty());
}

#[tokio::test]
async fn bypass_takes_a_path_out_of_our_hands_at_once_and_gives_it_back() {
    let mut blog = Blog::rss().with_posts(3);
    let mut rig = Rig::serving(&blog).await;
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.serve(blog.publish(1));
    rig.setup = Rig::with("[[upstream.feed]]\npath = '/feed'\nbypass = true");
    rig.reload().await;
    assert_eq!(rig.get(FEED).a_im().having(&tag).await.text(), blog.render());

    rig.setup = Rig::setup();
    rig.reload().await;
    rig.update(&blog);
    assert_eq!(rig.get(FEED).a_im().having(&tag).await.delta(), [4]);
}

#[tokio::test]
async fn a_request_under_way_finishes_at_its_old_origin_and_the_next_goes_to_the_new() {
    let mut rig = Rig::serving(&Blog::rss().with_posts(1)).await;
    rig.origin.hang();
    let waiting = rig.get(FEED).header("cookie", "a=b").spawn();
    rig.origin.received(1).await;
    let old = std::mem::replace(&mut rig.origin, Origin::start().await);
    rig.serve(&Blog::rss().with_posts(2));
    rig.reload().await;
    assert_eq!(rig.get(FEED).await.full(), [2, 1]);
    old.release();
    assert_eq!(waiting.await.unwrap().full(), [1]);
}

#[tokio::test]
async fn a_rotated_log_goes_on_in_a_new_file() {
    let mut rig = Rig::setup().top("[log]\naccess = 'access.log'").start().await;
    let (log, rotated) = (rig.store_path().with_file_name("access.log"), rig.store_path().with_file_name("old.log"));
    rig.get("/before").await;
    std::fs::rename(&log, &rotated).unwrap();
    rig.reload().await;
    rig.get("/after").await;
    rig.stop().await;
    for (file, target) in [(rotated, "/before"), (log, "/after")] {
        let text = std::fs::read_to_string(file).unwrap();
        assert!(text.lines().count() == 1 && text.contains(target), "{text}");
    }
}
