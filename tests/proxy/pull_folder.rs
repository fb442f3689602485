//! `pull` over time: interruptions, a folder that was meddled with, and watching.

use std::fs;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use deltafeed::internals::tools::pull::Error;
use tokio::sync::Notify;

use crate::pull_others::{direct, link, rss};
use crate::rig::*;

fn tagged(feed: String) -> Page {
    Page::from(feed).validators(Validators::Honest)
}

/// Is notified of each request for `path`, which is never answered.
fn stall(rig: &Rig, path: &str) -> Arc<Notify> {
    let reached = Arc::new(Notify::new());
    let signal = reached.clone();
    rig.origin.handle(path, move |_| {
        signal.notify_one();
        pending::<http::Response<String>>()
    });
    reached
}

#[tokio::test]
async fn a_pull_dropped_midway_changes_nothing_and_keeps_no_validator() {
    let (rig, mirror) = direct(tagged(rss("", &[1]))).await;
    mirror.pull().await;
    rig.serve(tagged(rss(&link("prev-archive", "old"), &[3])));
    let (reached, mut pull) = (stall(&rig, "/old"), mirror.open().unwrap());
    tokio::select! {
        _ = pull.poll(false) => panic!("it did not wait"),
        () = reached.notified() => assert!(matches!(mirror.open(), Err(Error::Locked(_)))),
    }
    drop(pull);
    assert_eq!(mirror.posts(), [1]);
    rig.origin.serve("/old", rss("", &[2]));
    assert_eq!((mirror.pull().await.new.len(), mirror.posts()), (2, vec![3, 2, 1]));
    assert_eq!(fs::read_dir(mirror.path(".deltafeed/store")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_commit_that_was_not_published_is_finished_without_the_server() {
    let (rig, mirror) = direct(rss("", &[1])).await;
    mirror.pull().await;
    rig.serve(rss("", &[2]));
    let mut pull = mirror.open().unwrap();
    // A folder in the merged feed's place stops the run after its commit.
    fs::remove_file(mirror.path("feed.xml")).unwrap();
    fs::create_dir(mirror.path("feed.xml")).unwrap();
    assert!(matches!(pull.poll(false).await, Err(Error::Disk { .. })));
    drop(pull);
    fs::remove_dir(mirror.path("feed.xml")).unwrap();
    rig.serve(Page::status(500));
    assert!(mirror.failure().await.contains("500"));
    assert_eq!(mirror.posts(), [2, 1]);
}

#[tokio::test]
async fn a_removed_file_is_fetched_again() {
    let (_rig, mirror) = direct(tagged(rss("", &[2, 1]))).await;
    fs::remove_file(mirror.path(&mirror.pull().await.new[0].file)).unwrap();
    assert_eq!((mirror.pull().await.new.len(), mirror.posts()), (1, vec![2, 1]));
}

#[tokio::test]
async fn a_folder_of_another_feed_or_version_is_refused() {
    let (rig, mut mirror) = direct(rss("", &[1])).await;
    let right = std::mem::replace(&mut mirror.url, format!("{}/typo", rig.origin.url()));
    assert!(mirror.failure().await.contains("404"));
    let wrong = std::mem::replace(&mut mirror.url, right.clone());
    mirror.pull().await;
    mirror.url = wrong;
    assert!(matches!(mirror.open(), Err(Error::WrongFolder(why)) if why.contains(&right)));
    fs::write(mirror.path(".deltafeed/state.json"), r#"{"version": 2}"#).unwrap();
    assert!(matches!(mirror.open(), Err(Error::WrongFolder(why)) if why.contains("another version")));
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let (rig, mirror) = direct("").await;
    let reached = stall(&rig, FEED);
    let (failure, ()) = tokio::join!(mirror.failure(), async {
        reached.notified().await;
        rig.advance(2 * MINUTE);
    });
    assert!(failure.contains("no whole answer"), "{failure}");
}

#[tokio::test]
async fn watching_eases_off_and_comes_back_at_the_first_new_post() {
    let mut blog = Blog::rss().with_posts(5);
    let (rig, mirror) = direct(blog.page().validators(Validators::Honest)).await;
    let (mut pull, mut waits) = (mirror.open().unwrap(), Vec::new());
    for _ in 0..100 {
        let report = pull.poll(false).await.unwrap();
        let (wait, mut waiting) = (report.next.unwrap().since(rig.now()), pin!(pull.wait(&report)));
        rig.advance(wait - SECOND);
        tokio::select! {
            biased;
            _ = &mut waiting => panic!("it is early"),
            () = async {} => rig.advance(MINUTE),
        }
        assert!(waiting.await);
        waits.push(wait);
    }
    assert!(waits.is_sorted());
    assert_eq!((waits[0], waits[99]), (15 * MINUTE, 30 * DAY));
    rig.serve(blog.publish(1));
    assert_eq!(pull.poll(false).await.unwrap().next, Some(rig.now() + 15 * MINUTE));
}

#[tokio::test]
async fn a_fixed_pace_stays_fixed_and_an_expired_feed_ends_the_watch() {
    let blog = Blog::new(Format::Json).with_posts(1);
    let (rig, mut mirror) = direct(&blog).await;
    mirror.options.every = Some(HOUR);
    for _ in 0..2 {
        assert_eq!(mirror.pull().await.next, Some(rig.now() + HOUR));
        rig.advance(400 * DAY);
    }
    rig.serve(blog.render().replace("\"language\"", "\"expired\": true, \"language\""));
    let report = mirror.pull().await;
    assert!(!mirror.open().unwrap().wait(&report).await);
}
