//! Pinned posts: unpinning one withdraws nothing, and deletions around them are still seen.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::rig::FEED;

/// Shows these versions, and gives the posts that have a tombstone. Every other post must be in the history.
async fn withdrawn<V: AsRef<[u32]>>(blog: &Blog, versions: &[V]) -> Vec<u32> {
    let mut rig = Rig::with(ALL_ON).start().await;
    for version in versions {
        let mut posts = version.as_ref().to_vec();
        if blog.oldest_first {
            posts.reverse();
        }
        rig.show(blog.render_posts(&posts)).await;
    }
    let history = rig.get("/feed?df-since=0").await;
    let (mut gone, mut all) = (tombstones(&history), history.full());
    all.extend(&gone);
    all.sort_unstable();
    let shown: BTreeSet<u32> = versions.iter().flat_map(AsRef::as_ref).copied().collect();
    assert_eq!(all, Vec::from_iter(shown));
    rig.stop().await;
    gone.sort_unstable();
    gone
}

/// What happens, the versions with the newest end first, and the posts that are withdrawn in the end.
type Story = (&'static str, &'static [&'static [u32]], &'static [u32]);

async fn check(dated: bool, stories: &[Story]) {
    // Without dates the old end is taken to be the bottom.
    for oldest_first in [false, true].into_iter().filter(|&oldest_first| dated || !oldest_first) {
        let mut blog = Blog::rss().with_posts(99);
        (blog.dated, blog.oldest_first) = (dated, oldest_first);
        for (story, versions, expected) in stories {
            assert_eq!(withdrawn(&blog, versions).await, *expected, "{story}; oldest first: {oldest_first}");
        }
    }
}

#[tokio::test]
async fn an_unpinned_old_post_has_scrolled_off() {
    let stories: &[Story] = &[
        ("alone", &[&[1, 9, 8, 7, 6], &[9, 8, 7, 6]], &[]),
        ("with a new post", &[&[1, 9, 8, 7, 6], &[10, 9, 8, 7, 6]], &[]),
        ("refilled", &[&[1, 9, 8, 7, 6], &[9, 8, 7, 6, 5]], &[]),
        ("refilled by a known post", &[&[1, 8, 7, 6, 5], &[1, 9, 8, 7, 6], &[9, 8, 7, 6, 5]], &[]),
        ("replaced by a newer pin", &[&[1, 9, 8, 7, 6], &[2, 9, 8, 7, 6]], &[]),
        ("replaced by an older pin", &[&[2, 9, 8, 7, 6], &[1, 9, 8, 7, 6]], &[]),
        ("one of two", &[&[2, 1, 9, 8, 7, 6], &[1, 9, 8, 7, 6, 5], &[9, 8, 7, 6, 5, 4]], &[]),
        ("below a new post that is pinned", &[&[1, 9, 8, 7, 6], &[10, 1, 9, 8, 7], &[10, 9, 8, 7]], &[]),
        ("a second pin pushes a post off", &[&[1, 9, 8, 7, 6], &[2, 1, 9, 8, 7]], &[]),
        ("further down", &[&[9, 8, 1, 7, 6], &[10, 9, 1, 8, 7], &[10, 9, 8, 7, 6]], &[]),
        ("young enough to stay", &[&[7, 9, 8, 6, 5], &[7, 10, 9, 8, 6], &[11, 10, 9, 8, 7], &[12, 11, 10, 9, 8]], &[]),
        ("grown old while pinned", &[&[9, 8, 7, 6], &[9, 12, 11, 10], &[9, 13, 12, 11], &[13, 12, 11, 10]], &[]),
        ("pinned from within the feed", &[&[9, 8, 7, 6], &[6, 9, 8, 7], &[10, 9, 8, 7]], &[]),
    ];
    check(true, stories).await;
}

#[tokio::test]
async fn deletions_are_still_seen_beside_a_pin() {
    let stories: &[Story] = &[
        ("in the middle", &[&[1, 9, 8, 7, 6], &[1, 10, 9, 7, 6]], &[8]),
        ("the newest", &[&[1, 9, 8, 7, 6], &[1, 8, 7, 6]], &[9]),
        ("the oldest", &[&[1, 9, 8, 7, 6], &[1, 9, 8, 7, 5]], &[6]),
        ("with an unpinning", &[&[1, 9, 8, 7, 6], &[9, 7, 6, 5, 4]], &[8]),
        ("a pin that would be in the feed anyway", &[&[7, 9, 8, 6, 5], &[7, 10, 9, 8, 6], &[10, 9, 8, 6, 5]], &[7]),
        ("a pin whose gap an older post fills", &[&[5, 9, 8, 7, 6], &[9, 8, 7, 6, 4]], &[5]),
        (
            "a backdated post that moves with the feed",
            &[&[1, 9, 8, 7, 6, 5], &[12, 11, 10, 1, 9, 8], &[12, 11, 10, 9, 8]],
            &[1],
        ),
        (
            "after pinning only changed the order",
            &[&[9, 8, 7, 6, 5, 4], &[7, 9, 8, 6, 5, 4], &[7, 10, 9, 6, 5, 4]],
            &[8],
        ),
    ];
    check(true, stories).await;
}

#[tokio::test]
async fn a_pin_at_the_old_end_is_known_by_its_age() {
    let stories: &[Story] = &[
        ("posts pass it", &[&[93, 92, 91, 90, 1], &[94, 93, 92, 91, 1], &[98, 97, 96, 95, 1]], &[]),
        ("unpinned", &[&[93, 92, 91, 90, 1], &[94, 93, 92, 91, 1], &[94, 93, 92, 91, 90]], &[]),
        ("replaced", &[&[93, 92, 91, 90, 2], &[94, 93, 92, 91, 2], &[94, 93, 92, 91, 1]], &[]),
        ("a deletion above it", &[&[93, 92, 91, 90, 1], &[94, 93, 92, 91, 1], &[94, 93, 92, 90, 1]], &[91]),
        ("no pin", &[&[9, 8, 7, 6, 5], &[10, 9, 8, 7, 5]], &[6]),
    ];
    check(true, stories).await;
}

#[tokio::test]
async fn without_dates_a_pin_is_known_once_a_post_has_passed_it() {
    let stories: &[Story] = &[
        ("at the top", &[&[1, 9, 8, 7], &[1, 10, 9, 8], &[10, 9, 8, 7]], &[]),
        ("two, one by one", &[&[2, 1, 9, 8, 7], &[2, 1, 10, 9, 8], &[1, 10, 9, 8, 7], &[11, 10, 9, 8, 7]], &[]),
        ("further down", &[&[9, 8, 1, 7, 6], &[10, 9, 1, 8, 7], &[10, 9, 8, 7, 6]], &[]),
        ("it had scrolled off", &[&[8, 7, 6, 5], &[9, 8, 7, 6], &[5, 9, 8, 7], &[9, 8, 7, 6]], &[]),
        ("a deletion beside it", &[&[1, 9, 8, 7], &[1, 10, 9, 8], &[1, 10, 8, 7]], &[9]),
        ("unpinned, and then deleted", &[&[8, 9, 7, 6], &[8, 10, 9, 7], &[11, 10, 9, 8, 7], &[11, 10, 9, 7]], &[8]),
        ("never passed", &[&[1, 9, 8, 7], &[9, 8, 7]], &[1]),
        ("at the old end", &[&[7, 6, 5, 1], &[8, 7, 6, 1], &[9, 8, 7, 1], &[10, 9, 8, 1], &[11, 10, 9, 1]], &[5, 6]),
    ];
    check(false, stories).await;
}

#[tokio::test]
async fn a_pin_is_remembered_over_a_restart_and_reaches_a_reader_that_slept() {
    let mut blog = Blog::rss().with_posts(10);
    blog.dated = false;
    let mut rig = Rig::with(ALL_ON).serving(blog.render_posts(&[9, 8, 7, 6])).await;
    let mut reader = rig.subscriber().await;
    rig.show(blog.render_posts(&[1, 9, 8, 7])).await;
    rig.show(blog.render_posts(&[1, 10, 9, 8])).await;
    rig.restart().await;
    rig.update(blog.render_posts(&[10, 9, 8]));
    rig.get(FEED).await;
    let delta = reader.poll(&rig).await;
    assert_eq!((delta.delta(), tombstones(&delta)), (vec![10, 1], vec![]));
}

/// A site that lists up to two pins, and then its newest other posts.
struct Site {
    posts: Vec<u32>,
    pins: Vec<u32>,
    pins_take_room: bool,
}

impl Site {
    fn unpinned(&self) -> Vec<u32> {
        let room = 6 - if self.pins_take_room { self.pins.len() } else { 0 };
        self.posts.iter().rev().filter(|post| !self.pins.contains(post)).take(room).copied().collect()
    }

    fn shown(&self) -> Vec<u32> {
        [self.pins.clone(), self.unpinned()].concat()
    }
}

#[test]
fn whatever_is_pinned_only_deleted_posts_are_withdrawn() {
    let config = Config { cases: 64, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let steps = prop::collection::vec((0..5, any::<Index>(), any::<bool>()), 1..25);
    let outcome = runner.run(&(any::<bool>(), any::<bool>(), steps), |(oldest_first, pins_take_room, steps)| {
        let mut site = Site { posts: (1..=30).collect(), pins: Vec::new(), pins_take_room };
        let (mut versions, mut deleted) = (vec![site.shown()], Vec::new());
        for (new, (step, which, publishes)) in (31..).zip(steps) {
            match step {
                0 | 1 if site.pins.len() < 2 => {
                    let post = *which.get(&site.posts[site.posts.len() - 12..]);
                    site.pins.splice(..0, (!site.pins.contains(&post)).then_some(post));
                }
                0..=2 if !site.pins.is_empty() => _ = site.pins.remove(which.index(site.pins.len())),
                // The deletion of the oldest post in the feed is not seen if a new one comes with it.
                3 => {
                    let post = *which.get(&site.unpinned()[..3]);
                    site.posts.retain(|&other| other != post);
                    deleted.push(post);
                }
                _ => {}
            }
            site.posts.extend(publishes.then_some(new));
            versions.push(site.shown());
        }
        let mut blog = Blog::rss().with_posts(60);
        blog.oldest_first = oldest_first;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        deleted.sort_unstable();
        prop_assert_eq!(runtime.block_on(withdrawn(&blog, &versions)), deleted, "{:?}", versions);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
