//! How many feeds, versions and fetches the proxy takes on, and what readers get past that.

use crate::rig::{Blog, DAY, FEED, REFRESH, Rig, SECOND};

/// Only a feed with a history has a date.
async fn is_kept(rig: &Rig, host: &str, target: &str) -> bool {
    let answer = rig.get(target).header("host", host).await;
    assert_eq!(answer.full(), [3, 2, 1]);
    answer.header("last-modified").is_some()
}

fn made_up(number: usize) -> String {
    format!("{FEED}?page={number}")
}

#[tokio::test]
async fn past_the_caps_new_feeds_are_served_without_a_history_and_the_old_keep_theirs() {
    let mut blog = Blog::rss().with_posts(3);
    let mut rig = Rig::setup().top("[limits]\nfeeds = 3\nfeeds_per_host = 2").serving(&blog).await;
    let mut reader = rig.subscriber().await;
    for _ in 0..2 {
        let mut kept = Vec::new();
        for host in ["blog.example", "b.example"] {
            for number in 0..3 {
                kept.push(is_kept(&rig, host, &made_up(number)).await);
            }
        }
        assert_eq!(kept, [true, false, false, true, false, false]);
        rig.restart().await;
    }
    let tag = rig.get(&made_up(9)).await.tag().to_owned();
    assert_eq!(rig.get(&made_up(9)).having(&tag).await.status, 304);
    rig.update(blog.publish(1));
    assert_eq!(reader.poll(&rig).await.delta(), [4]);
}

#[tokio::test]
async fn in_a_flood_of_new_urls_only_those_asked_for_again_are_kept() {
    let rig = Rig::setup().top("[limits]\nnew_feeds_per_day = 2").serving(&Blog::rss().with_posts(3)).await;
    for number in 0..20 {
        assert_eq!(is_kept(&rig, "blog.example", &made_up(number)).await, number < 2);
    }
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.advance(DAY / 2);
    assert!(rig.get(FEED).having(&tag).await.header("last-modified").is_some());
    rig.advance(DAY);
    assert!(is_kept(&rig, "blog.example", &made_up(99)).await);
}

#[tokio::test]
async fn a_reader_further_back_than_max_versions_gets_the_full_feed() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::with("max_versions = 3").serving(&blog).await;
    let mut seen = vec![rig.get(FEED).await];
    for _ in 0..3 {
        seen.push(rig.show(blog.publish(1)).await);
    }
    assert_eq!(rig.get(FEED).a_im().having(seen[0].tag()).await.status, 200);
    assert_eq!(rig.get(FEED).a_im().since(seen[0].date()).await.status, 200);
    assert_eq!(rig.get(FEED).a_im().having(seen[1].tag()).await.delta(), [6, 5]);
}

#[tokio::test]
async fn fetches_past_max_fetches_wait_and_their_readers_get_the_stored_version() {
    let rig = Rig::with("max_fetches = 2").serving(&Blog::rss().with_posts(3)).await;
    for number in 0..5 {
        rig.get(&made_up(number)).await;
    }
    rig.advance(REFRESH);
    rig.origin.take_requests();
    rig.origin.hang();
    let waiting: Vec<_> = (0..5).map(|number| rig.get(&made_up(number)).spawn()).collect();
    rig.origin.received(2).await;
    rig.run_until_idle().await;
    assert_eq!(rig.origin.take_requests().len(), 2);
    rig.advance(2 * SECOND);
    for reader in waiting {
        assert_eq!(reader.await.unwrap().full(), [3, 2, 1]);
    }
    rig.origin.release();
    rig.settle().await;
    assert_eq!(rig.origin.take_requests().len(), 3);
}
