//! What happens to readers when the process is killed or its store fails.

mod compare;
mod copies;
mod full;
mod hosted;
mod outages;
pub mod program;
mod sample;
mod slot_moves;
mod suite;

use std::fs;
use std::os::unix::fs::MetadataExt;

use rusqlite::Connection;

use crate::rig::{Answer, Blog, FEED, Origin, RequestBuilder, Rig};
use program::Site;

async fn site_with(blog: &Blog) -> (Origin, Site) {
    let origin = Origin::start().await;
    origin.serve(FEED, blog);
    let site = Site::new(&origin.url());
    (origin, site)
}

/// The site has served three posts, and was then killed.
async fn used_site() -> (Blog, Origin, Site, Answer) {
    let blog = Blog::rss().with_posts(3);
    let (origin, site) = site_with(&blog).await;
    let program = site.run();
    let first = (program.asker(FEED).await)().await;
    assert_eq!(first.full(), [3, 2, 1]);
    (blog, origin, site, first)
}

#[tokio::test]
async fn only_its_owner_can_read_a_new_store() {
    let rig = Rig::setup().on_a_file().serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    for suffix in ["db", "db-wal", "db-shm"] {
        assert_eq!(rig.store_path().with_extension(suffix).metadata().unwrap().mode() & 0o777, 0o600, "{suffix}");
    }
}

/// The origin has a fourth post, which can't be stored.
async fn expect_unstored(get: impl Fn() -> RequestBuilder, first: &Answer) -> Answer {
    let unstored = get().a_im().having(first.tag()).await;
    assert_eq!(unstored.full(), [4, 3, 2, 1]);
    assert_eq!(unstored.header("last-modified"), None, "a date that was never stored");
    assert_eq!(get().a_im().since(first.date()).await.full(), [4, 3, 2, 1]);
    unstored
}

/// The store works again.
async fn expect_recovery(
    get: impl Fn() -> RequestBuilder,
    origin: &Origin,
    blog: &mut Blog,
    first: &Answer,
    unstored: &Answer,
) {
    origin.serve(FEED, blog.publish(1));
    // It may be more: a reader could have been sent any form of any item meanwhile.
    assert!(get().a_im().having(first.tag()).await.posts().starts_with(&[5, 4]));
    assert!(get().a_im().since(first.date()).await.posts().starts_with(&[5, 4]));
    let stored = get().a_im().having(unstored.tag()).await;
    assert_eq!(stored.full(), [5, 4, 3, 2, 1]);

    origin.serve(FEED, blog.publish(1));
    assert_eq!(get().a_im().having(stored.tag()).await.delta(), [6]);
    assert_eq!(get().a_im().since(stored.date()).await.delta(), [6]);
}

#[tokio::test]
async fn every_tag_and_date_outlives_kill_9() {
    let (mut blog, origin, site, first) = used_site().await;
    let mut answers = vec![first];
    for _ in 0..2 {
        origin.serve(FEED, blog.publish(1));
        let program = site.run();
        answers.push((program.asker(FEED).await)().await);
    }

    let program = site.run();
    let get = program.asker(FEED).await;
    assert_eq!(get().having(answers[2].tag()).await.status, 304);
    assert_eq!(get().since(answers[2].date()).await.status, 304);
    origin.serve(FEED, blog.publish(1));
    for (answer, missed) in answers.iter().zip([&[6, 5, 4][..], &[6, 5], &[6]]) {
        assert_eq!(get().a_im().having(answer.tag()).await.delta(), missed);
        assert_eq!(get().a_im().since(answer.date()).await.delta(), missed);
    }
}

#[tokio::test]
async fn a_locked_store_means_full_feeds_until_it_is_released() {
    let (mut blog, origin, site, first) = used_site().await;
    let program = site.run();
    let get = program.asker(FEED).await;
    assert_eq!(get().having(first.tag()).await.status, 304);

    let intruder = Connection::open(site.store()).unwrap();
    intruder.execute_batch("BEGIN IMMEDIATE").unwrap();
    origin.serve(FEED, blog.publish(1));
    let unstored = expect_unstored(&get, &first).await;
    program.logged(&["ERROR", "deltafeed.db", "locked"]).await;

    drop(intruder);
    expect_recovery(&get, &origin, &mut blog, &first, &unstored).await;
    program.logged(&["WARN", "a version that the store lacks", "all items are sent again"]).await;
}

#[tokio::test]
async fn a_store_that_is_locked_at_the_start_is_taken_up_later() {
    let (mut blog, origin, site, first) = used_site().await;
    let intruder = Connection::open(site.store()).unwrap();
    intruder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    origin.serve(FEED, blog.publish(1));
    let program = site.run();
    let get = program.asker(FEED).await;
    let unstored = expect_unstored(&get, &first).await;
    program.logged(&["ERROR", "deltafeed.db", "locked"]).await;

    drop(intruder);
    expect_recovery(&get, &origin, &mut blog, &first, &unstored).await;
}

/// A limit on file size stands in for permissions and a full disk, since it also binds root.
async fn survives_a_size_limit(blocks: u32, title: String) {
    let (mut blog, origin, site, first) = used_site().await;
    let mut swollen = blog.publish(1).clone();
    swollen.title = title;
    origin.serve(FEED, &swollen);
    let program = site.run_after(&format!("trap '' XFSZ && ulimit -f {blocks}"));
    let unstored = expect_unstored(program.asker(FEED).await, &first).await;
    program.logged(&["ERROR", "deltafeed.db"]).await;
    drop(program);

    let program = site.run();
    expect_recovery(program.asker(FEED).await, &origin, &mut blog, &first, &unstored).await;
}

#[tokio::test]
async fn an_unwritable_store_means_full_feeds_and_loses_nothing() {
    survives_a_size_limit(0, Blog::rss().title).await;
}

#[tokio::test]
async fn a_store_that_fills_up_means_full_feeds_and_loses_nothing() {
    let incompressible = (0..40_000_u32).map(|n| blake3::hash(&n.to_le_bytes()).to_string()).collect();
    survives_a_size_limit(1024, incompressible).await;
}

async fn expect_refusal(site: &Site, reason: &str) {
    let before = fs::read(site.store()).unwrap();
    let mut program = site.run();
    assert_eq!(program.exit_code().await, Some(1), "{}", program.log());
    program.logged(&["deltafeed.db", reason]).await;
    assert!(!program.log().contains("listening"), "{}", program.log());
    assert!(fs::read(site.store()).unwrap() == before, "the store was written to");
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named_and_left_alone() {
    let (_origin, site) = site_with(&Blog::rss()).await;
    fs::write(site.store(), "Somebody's notes.\n".repeat(500)).unwrap();
    expect_refusal(&site, "damaged").await;
}

#[tokio::test]
async fn a_damaged_store_is_named_and_left_alone() {
    let (_, _origin, site, _) = used_site().await;
    Connection::open(site.store()).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let mut bytes = fs::read(site.store()).unwrap();
    let half = bytes.len() / 2;
    bytes[half..].fill(0xAA);
    fs::write(site.store(), bytes).unwrap();
    expect_refusal(&site, "damaged").await;
}

#[tokio::test]
async fn another_programs_database_is_named_and_left_alone() {
    let (_origin, site) = site_with(&Blog::rss()).await;
    Connection::open(site.store()).unwrap().execute_batch("CREATE TABLE recipes (name TEXT)").unwrap();
    expect_refusal(&site, "not a deltafeed store").await;
}

#[tokio::test]
async fn a_newer_store_is_named_and_left_alone() {
    let (_, _origin, site, _) = used_site().await;
    Connection::open(site.store()).unwrap().pragma_update(None, "user_version", 1000).unwrap();
    expect_refusal(&site, "newer").await;
}
