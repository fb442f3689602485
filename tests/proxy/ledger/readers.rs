//! Subscribers, and the chart of readers.

use deltafeed::internals::stats::readers_csv;
use deltafeed::internals::stats::report::ReaderRow;

use super::*;

async fn reader(books: &Books, name: &str) -> ReaderRow {
    books.ledger.readers(books.now).await.unwrap().into_iter().find(|row| row.reader == name).unwrap()
}

#[tokio::test]
async fn subscribers_are_a_days_clients_and_what_hosted_readers_report() {
    let mut books = Books::new();
    books.note("/feed", "Blog");
    for day in 0..3 {
        for client in (0..20).chain(0..20).map(|client| client + 100 * day) {
            books.poll("/feed", client, "Newsboat/2");
            books.poll("/feed", client, &format!("Feedly/1.0 ({} subscribers)", 50 - day));
            books.poll("/feed", client, "Feedbin feed-id:1 - 3 subscribers");
            books.poll("/feed", client, "Feedbin feed-id:2 - 4 subscribers");
        }
        books.restart().await;
        books.poll("/feed", 100 * day, "Newsboat/2");
        books.pass(DAY).await;
    }
    let feed = books.feed("/feed").await.unwrap();
    let reported: Vec<_> = feed.reported.iter().map(|each| (&*each.reader, each.subscribers)).collect();
    assert_eq!((feed.subscribers, reported), (75, vec![("Feedly", 48), ("Feedbin", 7)]));
}

#[tokio::test]
async fn the_chart_shows_what_each_reader_sends_and_how_often() {
    let mut books = Books::new();
    for hour in 0..8 {
        let mut entry = RequestSample { hint: Some(2 * HOUR), ..books.entry("/feed", 1, "Eager/1") };
        entry.client.sent_tag = hour % 4 > 0;
        books.ledger.record(entry);
        if hour % 2 == 0 {
            books.ledger.record(RequestSample { hint: Some(2 * HOUR), ..books.entry("/feed", 1, "Polite/1") });
            books.poll("/feed", 1, "Untold/1");
        }
        books.pass(HOUR).await;
    }
    books.ledger.record(RequestSample { hint: Some(HOUR), ..books.entry("/feed", 1, "Once/1") });
    books.pass(3 * DAY).await;
    books.restart().await;
    assert_eq!(
        readers_csv(&books.ledger.readers(books.now).await.unwrap()),
        "reader,requests,sent,validators,etag,date,a_im,gzip,br,zstd,interval,obeys_hints,obeys_410,obeys_429,\
         monthly_cost\n\
         Eager,8,8000,0.750,0.750,0.000,0.000,0.000,0.000,0.000,3600,0.000,,,720000\n\
         Polite,4,4000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,7200,1.000,,,360000\n\
         Untold,4,4000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,7200,,,,360000\n\
         Once,1,1000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,,,,,\n"
    );
}

#[tokio::test]
async fn refusals_are_judged_only_when_there_was_time_to_see() {
    for (outcome, patience) in [(AnswerKind::Gone, 2 * DAY), (AnswerKind::Throttled, 3 * HOUR)] {
        let mut books = Books::new();
        let refuse = |books: &Books, agent| {
            books.ledger.record(RequestSample { outcome, hint: Some(3 * HOUR), ..books.entry("/feed", 1, agent) });
        };
        let obeys = |row: ReaderRow| if outcome == AnswerKind::Gone { row.obeys_410 } else { row.obeys_429 };
        ["Polite", "Deaf"].iter().for_each(|agent| books.poll("/feed", 1, agent));
        books.pass(HOUR).await;
        ["Polite", "Deaf", "Passing"].iter().for_each(|agent| refuse(&books, agent));
        books.pass(HOUR).await;
        books.poll("/feed", 1, "Deaf");
        assert_eq!(obeys(reader(&books, "Polite").await), None);
        books.pass(patience).await;
        for (name, expected) in [("Polite", Some(1.0)), ("Deaf", Some(0.0)), ("Passing", None)] {
            assert_eq!(obeys(reader(&books, name).await), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn a_flood_of_made_up_readers_displaces_no_real_one() {
    let mut books = Books::new();
    books.note("/feed", "Blog");
    for _ in 0..2 {
        books.poll("/feed", 1, "Rare/1");
        books.pass(HOUR).await;
    }
    for n in 0..40_000 {
        books.poll(if n % 2 == 0 { "/feed" } else { "/made-up" }, n, &format!("Fake-{n}/1 (1 subscriber)"));
    }
    books.ledger.record(RequestSample { outcome: AnswerKind::Gone, ..books.entry("/feed", 1, "Rare/1") });
    books.poll("/feed", 2, "Feedly/1.0 (9 subscribers)");
    books.pass(3 * DAY).await;
    books.restart().await;

    let rows = books.ledger.readers(books.now).await.unwrap();
    assert_eq!((rows.len(), rows.iter().map(|row| row.requests).sum()), (102, 40_004));
    assert_eq!(reader(&books, "Rare").await.obeys_410, Some(1.0));
    assert_eq!(books.feed("/feed").await.unwrap().reported[0].reader, "Feedly");
    assert!(books.file().metadata().unwrap().len() < 200_000);
}
