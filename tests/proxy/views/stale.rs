//! A stale answer, as from a lagging replica, looks like the deletion of the newest posts until one of them returns.

use super::*;
use crate::rig::{FEED, Format, Setup};

/// The posts that have a tombstone in the since pages. FeedSync must agree.
async fn withdrawn(rig: &Rig) -> Vec<u32> {
    let mut posts = tombstones(&rig.get("/feed?df-since=0").await);
    for view in ["/feed?df-sync", "/feed?df-sync&df-since=0"] {
        assert_eq!(rig.get(view).await.text().matches("deleted=\"true\"").count(), posts.len(), "{view}");
    }
    posts.sort_unstable();
    posts
}

async fn the_others_get_no_more_tombstones(setup: Setup, mut blog: Blog) {
    let mut rig = setup.upstream(ALL_ON).serving(blog.publish(7)).await;
    let (mut asleep, lagging) = (rig.subscriber().await, blog.clone());
    rig.show(blog.publish(3)).await;
    let items = elements(&rig.get("/feed?df-index").await, "item", &["ref"]);
    let mut awake = rig.subscriber().await;
    rig.update(&lagging);
    let mut misled = tombstones(&awake.poll(&rig).await);
    misled.sort_unstable();
    assert_eq!((misled, withdrawn(&rig).await), (vec![8, 9, 10], vec![8, 9, 10]));

    rig.restart().await;
    rig.update(blog.publish(4));
    for reader in [&mut asleep, &mut awake] {
        let answer = reader.poll(&rig).await;
        assert!((10..=14).all(|post| answer.posts().contains(&post)) && tombstones(&answer).is_empty(), "{answer:?}");
    }
    assert_eq!(withdrawn(&rig).await, [0; 0]);
    let mut statuses = Vec::new();
    for item in items.iter().filter(|item| !item[0].is_empty()) {
        statuses.push(rig.get(&on_this_site(&item[0])).await.status);
    }
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 200, 404, 404]);
}

#[tokio::test]
async fn when_one_post_returns_those_that_have_scrolled_off_get_no_more_tombstones() {
    for (format, dated, oldest_first) in
        [(Format::Rss, true, false), (Format::Atom, true, true), (Format::Rss, false, false)]
    {
        let mut blog = Blog::new(format);
        (blog.dated, blog.oldest_first) = (dated, oldest_first);
        the_others_get_no_more_tombstones(Rig::setup(), blog).await;
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn tombstones_are_retracted_on_valkey_too() {
    the_others_get_no_more_tombstones(Rig::setup().nodes(1), Blog::rss()).await;
}

async fn after(versions: &[String]) -> Rig {
    let rig = Rig::with(ALL_ON).start().await;
    for version in versions {
        rig.show(version.as_str()).await;
    }
    rig
}

#[tokio::test]
async fn a_reader_that_got_tombstones_gets_the_posts_again_from_the_very_same_document() {
    let (fresh, stale) = (rss("", &[5, 4, 3]), rss("", &[3, 2, 1]));
    let rig = after(&[stale.clone(), fresh.clone()]).await;
    let mut reader = rig.subscriber().await;
    for _ in 0..2 {
        rig.update(stale.as_str());
        assert_eq!(tombstones(&reader.poll(&rig).await).len(), 2);
        rig.update(fresh.as_str());
        let answer = reader.poll(&rig).await;
        assert!(answer.posts().starts_with(&[5, 4]) && tombstones(&answer).is_empty(), "{answer:?}");
    }
}

#[tokio::test]
async fn a_replica_that_has_caught_up_in_part_ends_the_tombstones_of_newer_posts() {
    let rig = after(&[rss("", &[6, 5, 4, 3]), rss("", &[3, 2, 1]), rss("", &[4, 3, 2, 1])]).await;
    assert_eq!(withdrawn(&rig).await, [0; 0]);
    let mut reader = rig.subscriber().await;
    rig.update(rss("", &[6, 5, 4, 3]));
    assert_eq!(reader.poll(&rig).await.delta(), [6, 5]);
}

#[tokio::test]
async fn a_post_that_is_still_missing_from_within_the_feed_stays_withdrawn() {
    let rig = after(&[rss("", &[6, 5, 4, 3]), rss("", &[3, 2, 1]), rss("", &[7, 5, 3, 2])]).await;
    assert_eq!(withdrawn(&rig).await, [4, 6]);
}

#[tokio::test]
async fn other_withdrawals_and_the_origins_own_tombstones_stand() {
    let rig = after(&[
        rss("", &[9, 8, 7, 6, 5, 4]),
        rss("", &[9, 8, 7, 6, 4]),
        rss(&tombstone(6, 20), &[4, 3]),
        rss(&tombstone(7, 20), &[11, 10, 9]),
    ])
    .await;
    // A view has the feed's frame, and so the origin's tombstone for post 7.
    assert_eq!(rig.get("/feed?df-sync").await.text().matches("deleted=\"true\"").count(), 3);
    let history = rig.get("/feed?df-since=0").await;
    assert!([5, 6].iter().all(|post| tombstones(&history).contains(post)) && !tombstones(&history).contains(&8));
    assert!(!history.full().contains(&8), "its text is not brought back");
    assert_eq!(rig.get(FEED).await.full(), [11, 10, 9]);
}
