//! Subscribers, and the table of readers.

use deltafeed::internals::stats::readers_csv;
use deltafeed::internals::stats::report::ReaderRow;

use super::*;

async fn reader(fixture: &Fixture, name: &str) -> ReaderRow {
    fixture.stats.readers(fixture.now).await.unwrap().into_iter().find(|row| row.reader == name).unwrap()
}

#[tokio::test]
async fn subscribers_are_a_days_clients_and_what_hosted_readers_report() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    for day in 0..3 {
        for client in (0..20).chain(0..20).map(|client| client + 100 * day) {
            fixture.poll("/feed", client, "Newsboat/2");
            fixture.poll("/feed", client, &format!("Feedly/1.0 ({} subscribers)", 50 - day));
            fixture.poll("/feed", client, "Feedbin feed-id:1 - 3 subscribers");
            fixture.poll("/feed", client, "Feedbin feed-id:2 - 4 subscribers");
        }
        fixture.restart().await;
        fixture.poll("/feed", 100 * day, "Newsboat/2");
        fixture.advance(DAY).await;
    }
    let feed = fixture.feed("/feed").await.unwrap();
    let reported: Vec<_> = feed.reported.iter().map(|each| (&*each.reader, each.subscribers)).collect();
    assert_eq!((feed.subscribers, reported), (75, vec![("Feedly", 48), ("Feedbin", 7)]));
}

#[tokio::test]
async fn the_table_shows_what_each_reader_sends_and_how_often() {
    let mut fixture = Fixture::new();
    for hour in 0..8 {
        let mut sample = RequestSample { hint: Some(2 * HOUR), ..fixture.sample("/feed", 1, "Eager/1") };
        sample.client.sent_tag = hour % 4 > 0;
        fixture.stats.record(sample);
        if hour % 2 == 0 {
            fixture.stats.record(RequestSample { hint: Some(2 * HOUR), ..fixture.sample("/feed", 1, "Polite/1") });
            fixture.poll("/feed", 1, "Untold/1");
        }
        fixture.advance(HOUR).await;
    }
    fixture.stats.record(RequestSample { hint: Some(HOUR), ..fixture.sample("/feed", 1, "Once/1") });
    fixture.advance(3 * DAY).await;
    fixture.restart().await;
    let table = readers_csv(&fixture.stats.readers_in(None, fixture.now).await.unwrap());
    let period = ",1728000000,1728288000,2024-10-04T00:00:00Z/2024-10-07T08:00:00Z";
    assert_eq!(
        table.replace(period, ""),
        "reader,requests,sent,validators,etag,date,a_im,gzip,br,zstd,interval,obeys_hints,obeys_410,obeys_429,\
         monthly_cost,since,until,period\n\
         Eager,8,8000,0.750,0.750,0.000,0.000,0.000,0.000,0.000,3600,0.000,,,720000\n\
         Polite,4,4000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,7200,1.000,,,360000\n\
         Untold,4,4000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,7200,,,,360000\n\
         Once,1,1000,0.000,0.000,0.000,0.000,0.000,0.000,0.000,,,,,\n"
    );
}

#[tokio::test]
async fn refusals_are_judged_only_when_there_was_time_to_see() {
    for (outcome, wait) in [(AnswerKind::Gone, 2 * DAY), (AnswerKind::Throttled, 3 * HOUR)] {
        let mut fixture = Fixture::new();
        let refuse = |fixture: &Fixture, agent| {
            fixture.stats.record(RequestSample { outcome, hint: Some(3 * HOUR), ..fixture.sample("/feed", 1, agent) });
        };
        let obeys = |row: ReaderRow| if outcome == AnswerKind::Gone { row.obeys_410 } else { row.obeys_429 };
        ["Polite", "Deaf"].iter().for_each(|agent| fixture.poll("/feed", 1, agent));
        fixture.advance(HOUR).await;
        ["Polite", "Deaf", "Passing"].iter().for_each(|agent| refuse(&fixture, agent));
        fixture.advance(HOUR).await;
        fixture.poll("/feed", 1, "Deaf");
        assert_eq!(obeys(reader(&fixture, "Polite").await), None);
        fixture.advance(wait).await;
        for (name, expected) in [("Polite", Some(1.0)), ("Deaf", Some(0.0)), ("Passing", None)] {
            assert_eq!(obeys(reader(&fixture, name).await), expected, "{name}");
        }
    }
}

#[tokio::test]
async fn a_flood_of_made_up_readers_displaces_no_real_one() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    for _ in 0..2 {
        fixture.poll("/feed", 1, "Rare/1");
        fixture.advance(HOUR).await;
    }
    for n in 0..40_000 {
        fixture.poll(if n % 2 == 0 { "/feed" } else { "/made-up" }, n, &format!("Fake-{n}/1 (1 subscriber)"));
    }
    fixture.stats.record(RequestSample { outcome: AnswerKind::Gone, ..fixture.sample("/feed", 1, "Rare/1") });
    fixture.poll("/feed", 2, "Feedly/1.0 (9 subscribers)");
    fixture.advance(3 * DAY).await;
    fixture.restart().await;

    let rows = fixture.stats.readers(fixture.now).await.unwrap();
    assert_eq!((rows.len(), rows.iter().map(|row| row.requests).sum()), (102, 40_004));
    assert_eq!(reader(&fixture, "Rare").await.obeys_410, Some(1.0));
    assert_eq!(fixture.feed("/feed").await.unwrap().reported[0].reader, "Feedly");
    assert!(fixture.file().metadata().unwrap().len() < 200_000);
}
