//! The ledger's file: crashes, faults and erasing.

use std::fs;
use std::path::Path;

use rusqlite::Connection;

use super::*;

fn holds(books: &Books, text: &str) -> bool {
    let mut files = fs::read_dir(books.folder.path()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    files.any(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

async fn is_saving(books: &Books) -> bool {
    books.ledger.metrics(books.now).await.unwrap().contains("\ndeltafeed_statistics_saving 1\n")
}

#[tokio::test]
async fn a_crash_loses_only_what_came_after_the_last_save() {
    let mut books = Books::new();
    books.note("/feed", "Blog");
    books.poll("/feed", 1, "a");
    books.pass(10 * SECOND).await;
    books.poll("/feed", 1, "a");
    let killed = std::mem::replace(&mut books.ledger, Stats::open(&books.folder.path().join("statistics"), books.now));
    assert_eq!(books.summary().await.total.requests, 1);

    // Had it been draining instead, its figures would join its successor's.
    books.poll("/feed", 1, "a");
    books.pass(10 * SECOND).await;
    killed.close(books.now).await;
    assert_eq!(books.summary().await.total.requests, 3);
    assert_eq!(books.feed("/feed").await.unwrap().tally.requests, 3);
}

#[tokio::test]
async fn a_damaged_newer_or_foreign_file_is_left_alone_and_counting_goes_on() {
    fn run(file: &Path, statement: &str) {
        Connection::open(file).unwrap().execute_batch(statement).unwrap();
    }
    let spoilers: [fn(&Path); 5] = [
        |file| fs::write(file, "not a database, though long enough to be taken for one").unwrap(),
        |file| fs::write(file, [&fs::read(file).unwrap()[..4096], &[0xff; 30_000]].concat()).unwrap(),
        |file| run(file, "PRAGMA user_version = 2"),
        |file| run(file, "PRAGMA application_id = 7"),
        |file| run(file, "INSERT INTO series VALUES (1 << 40, 0, '{')"),
    ];
    for spoil in spoilers {
        let mut books = Books::new();
        books.ledger.close(START).await;
        spoil(&books.file());
        let before = fs::read(books.file()).unwrap();
        books.ledger = Stats::open(&books.file(), START);
        books.note("/feed", "Blog");
        books.poll("/feed", 1, "a");
        books.pass(MINUTE).await;
        assert_eq!(books.summary().await.total.sent, 1000);
        assert_eq!(books.found("blog").await, ["blog/feed"]);
        assert!(!is_saving(&books).await);
        assert!(books.ledger.forget(|_| true).await.is_err());
        books.ledger.close(books.now).await;
        assert!(fs::read(books.file()).unwrap() == before);
    }
}

#[tokio::test]
async fn what_could_not_be_saved_is_saved_later_and_once() {
    // A trigger stands in for a full disk, in each of a save's two transactions.
    for table in ["readers", "usage"] {
        let mut books = Books::new();
        let other = Connection::open(books.file()).unwrap();
        let fail = format!("CREATE TRIGGER no_room BEFORE INSERT ON {table} BEGIN SELECT raise(ABORT, 'full'); END");
        other.execute_batch(&fail).unwrap();
        books.note("/feed", "Blog");
        for polls in 1..=2 {
            books.poll("/feed", 1, "a");
            books.pass(MINUTE).await;
            assert_eq!(books.summary().await.total.requests, polls);
            assert!(!is_saving(&books).await);
        }
        other.execute_batch("DROP TRIGGER no_room").unwrap();
        books.pass(MINUTE).await;
        assert!(is_saving(&books).await);
        books.restart().await;
        assert_eq!(books.summary().await.total.requests, 2);
        assert_eq!(books.feed("/feed").await.unwrap().tally.requests, 2);
        assert_eq!(books.ledger.readers(books.now).await.unwrap()[0].requests, 2);
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_made_at_first_is_tried_again() {
    let mut books = Books::new();
    let obstacle = books.folder.path().join("folder");
    fs::write(&obstacle, "").unwrap();
    books.ledger = Stats::open(&obstacle.join("statistics"), START);
    books.poll("/feed", 1, "a");
    books.pass(MINUTE).await;
    assert!(!is_saving(&books).await);
    fs::remove_file(&obstacle).unwrap();
    books.pass(MINUTE).await;
    books.ledger = Stats::open(&obstacle.join("statistics"), books.now);
    assert_eq!(books.summary().await.total.requests, 1);
}

#[tokio::test]
async fn a_forgotten_feed_leaves_no_trace_in_the_files() {
    let mut books = Books::new();
    books.note("/leaver/saved", "Farewell");
    books.note("/stays", "Stays");
    books.poll("/leaver/saved", 1, "Mine/1 (hush)");
    books.pass(MINUTE).await;
    books.note("/leaver/unsaved", "Farewell");
    assert!(holds(&books, "leaver") && holds(&books, "Farewell") && !holds(&books, "hush"));

    assert_eq!(books.ledger.forget(|key| key.as_str().contains("leaver")).await.unwrap(), 2);
    books.pass(MINUTE).await;
    assert!(!holds(&books, "leaver") && !holds(&books, "arewell"));
    assert_eq!(books.found("").await, ["blog/stays"]);
    assert_eq!(books.summary().await.total.requests, 1);
}
