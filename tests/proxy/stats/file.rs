//! The statistics file: crashes, faults and erasing.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use super::*;

fn holds(fixture: &Fixture, text: &str) -> bool {
    let mut files = fs::read_dir(fixture.folder.path()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    files.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

async fn is_saving(fixture: &Fixture) -> bool {
    fixture.stats.metrics().await.unwrap().contains("\ndeltafeed_statistics_saving 1\n")
}

#[tokio::test]
async fn a_crash_loses_only_what_came_after_the_last_save() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    fixture.poll("/feed", 1, "a");
    fixture.advance(10 * SECOND).await;
    fixture.poll("/feed", 1, "a");
    let killed =
        std::mem::replace(&mut fixture.stats, Stats::open(&fixture.folder.path().join("statistics"), fixture.now));
    assert_eq!(fixture.summary().await.total.requests, 1);

    // Had it been draining instead, its figures would join its successor's.
    fixture.poll("/feed", 1, "a");
    fixture.advance(10 * SECOND).await;
    killed.close(fixture.now).await;
    assert_eq!(fixture.summary().await.total.requests, 3);
    assert_eq!(fixture.feed("/feed").await.unwrap().traffic.requests, 3);
}

#[tokio::test]
async fn a_damaged_newer_or_foreign_file_is_left_alone_and_counting_goes_on() {
    fn run(file: &Path, statement: &str) {
        Connection::open(file).unwrap().execute_batch(statement).unwrap();
    }
    let spoilers: [fn(&Path); 5] = [
        |file| fs::write(file, "not a database, though long enough to be taken for one").unwrap(),
        |file| fs::write(file, [&fs::read(file).unwrap()[..4096], &[0xff; 30_000]].concat()).unwrap(),
        |file| run(file, "PRAGMA user_version = 3"),
        |file| run(file, "PRAGMA application_id = 7"),
        |file| run(file, "INSERT INTO series VALUES (1 << 40, 0, '{')"),
    ];
    for spoil in spoilers {
        let mut fixture = Fixture::new();
        fixture.stats.close(START).await;
        spoil(&fixture.file());
        let before = fs::read(fixture.file()).unwrap();
        fixture.stats = Stats::open(&fixture.file(), START);
        fixture.register_feed("/feed", "Blog");
        fixture.poll("/feed", 1, "a");
        fixture.advance(MINUTE).await;
        assert_eq!(fixture.summary().await.total.sent, 1000);
        assert_eq!(fixture.found("blog").await, ["blog/feed"]);
        assert!(!is_saving(&fixture).await);
        assert!(fixture.stats.erase_feeds(|_| true).await.is_err());
        fixture.stats.close(fixture.now).await;
        assert!(fs::read(fixture.file()).unwrap() == before);
    }
}

#[tokio::test]
async fn what_could_not_be_saved_is_saved_later_and_once() {
    // A trigger stands in for a full disk, in each of a save's two transactions.
    for table in ["readers", "usage"] {
        let mut fixture = Fixture::new();
        let other = Connection::open(fixture.file()).unwrap();
        let fail = format!("CREATE TRIGGER no_room BEFORE INSERT ON {table} BEGIN SELECT raise(ABORT, 'full'); END");
        other.execute_batch(&fail).unwrap();
        fixture.register_feed("/feed", "Blog");
        for polls in 1..=2 {
            fixture.poll("/feed", 1, "a");
            fixture.advance(MINUTE).await;
            assert_eq!(fixture.summary().await.total.requests, polls);
            assert!(!is_saving(&fixture).await);
        }
        other.execute_batch("DROP TRIGGER no_room").unwrap();
        fixture.advance(MINUTE).await;
        assert!(is_saving(&fixture).await);
        fixture.restart().await;
        assert_eq!(fixture.summary().await.total.requests, 2);
        assert_eq!(fixture.feed("/feed").await.unwrap().traffic.requests, 2);
        assert_eq!(fixture.stats.readers(fixture.now).await.unwrap()[0].requests, 2);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_made_at_first_is_tried_again() {
    let mut fixture = Fixture::new();
    let obstacle = fixture.folder.path().join("folder");
    fs::write(&obstacle, "").unwrap();
    fixture.stats = Stats::open(&obstacle.join("statistics"), START);
    fixture.poll("/feed", 1, "a");
    fixture.advance(MINUTE).await;
    assert!(!is_saving(&fixture).await);
    fs::remove_file(&obstacle).unwrap();
    fixture.advance(MINUTE).await;
    fixture.stats = Stats::open(&obstacle.join("statistics"), fixture.now);
    assert_eq!(fixture.summary().await.total.requests, 1);
}

#[tokio::test]
async fn a_forgotten_feed_leaves_no_trace_in_the_files() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/leaver/saved", "Farewell");
    fixture.register_feed("/stays", "Stays");
    fixture.poll("/leaver/saved", 1, "Mine/1 (hush)");
    fixture.advance(MINUTE).await;
    fixture.register_feed("/leaver/unsaved", "Farewell");
    assert!(holds(&fixture, "leaver") && holds(&fixture, "Farewell") && !holds(&fixture, "hush"));

    assert_eq!(fixture.stats.erase_feeds(|key| key.as_str().contains("leaver")).await.unwrap(), 2);
    fixture.advance(MINUTE).await;
    assert!(!holds(&fixture, "leaver") && !holds(&fixture, "arewell"));
    assert_eq!(fixture.found("").await, ["blog/stays"]);
    assert_eq!(fixture.summary().await.total.requests, 1);
}
