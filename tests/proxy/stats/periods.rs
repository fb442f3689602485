//! Every table covers its period, and agrees with the summary.

use deltafeed::internals::stats::report::{Share, Volume};
use http::StatusCode;
use rusqlite::Connection;

use super::*;

fn during(period: Period) -> Selection {
    Selection { period: Some(period), ..Selection::costliest(100) }
}

/// Compares each report with the samples that were recorded. Those for `/unlisted` belong to no feed's row.
async fn assert_agree(fixture: &Fixture, recorded: &[RequestSample], period: Period) {
    let (stats, now) = (&fixture.stats, fixture.now);
    let summary = stats.summary(period.length(), now).await.unwrap();
    let feeds = stats.feeds(during(period), now).await.unwrap();
    let hosts = stats.hosts(during(period), now).await.unwrap();
    let readers = stats.readers_in(Some(period), now).await.unwrap();
    let earliest = (now - period.length() - period.length() / 12).seconds();
    assert!((earliest..=(now - period.length()).max(START).seconds()).contains(&summary.since), "{period:?}");
    for covers in [feeds.table.covers, hosts.table.covers, readers.covers] {
        assert_eq!((covers.since, covers.until), (summary.since, summary.until), "{period:?}");
    }

    let sum = |counts: &dyn Fn(&RequestSample) -> bool| {
        let samples = recorded.iter().filter(|sample| sample.time.seconds() >= summary.since && counts(sample));
        samples.fold((0, 0), |(requests, sent), sample| (requests + 1, sent + sample.sent))
    };
    assert_eq!((summary.total.requests, summary.total.sent), sum(&|_| true), "{period:?}");
    for table in [&feeds.table, &hosts.table] {
        let other = table.other.as_ref().unwrap().figures;
        assert_eq!((other.requests, other.sent), sum(&|sample| sample.feed == Some(key("/unlisted").id())));
        assert_eq!(table.sum.baseline + other.baseline, summary.total.baseline);
        assert_eq!(table.sum.saved.compression + other.saved.compression, summary.total.saved.compression);
    }
    assert_eq!((feeds.feeds.len(), hosts.hosts.len()), (3, 2));
    for row in &feeds.feeds {
        let id = key(row.address.trim_start_matches("blog")).id();
        let (requests, sent) = sum(&|sample| sample.feed == Some(id));
        let own_page = stats.feed_in(id, period, now).await.unwrap().unwrap();
        assert_eq!((row.traffic.requests, row.traffic.sent), (requests, sent), "{period:?}");
        assert_eq!((own_page.traffic, own_page.unconditional_sent), (row.traffic, sent));
        assert_eq!(own_page.no_delta.first().map_or(0, |share| share.sent), sent);
    }
    for host in &hosts.hosts {
        let own = feeds.feeds.iter().filter(|feed| feed.host == host.host);
        let sums = own.fold((0, 0), |sums, feed| (sums.0 + feed.traffic.sent, sums.1 + feed.subscribers));
        assert_eq!((host.traffic.sent, host.subscribers), sums);
    }
    for row in &readers.readers {
        assert_eq!((row.requests, row.sent), sum(&|sample| sample.client.agent.as_ref().unwrap() == &row.reader));
    }
    assert_eq!(readers.sum, Volume { requests: summary.total.requests, sent: summary.total.sent });
}

#[tokio::test]
async fn feeds_hosts_and_readers_add_up_to_the_summary_in_every_period_for_over_a_year() {
    let (mut fixture, mut recorded, mut seed) = (Fixture::new(), Vec::new(), 1_u64);
    let mut random = |below: u32| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as u32 % below
    };
    let targets = ["/a", "/b", ".org/a", "/unlisted"];
    for step in 0..240 {
        targets[..3].iter().for_each(|target| fixture.register_feed(target, "Blog"));
        let gap = [30, 400, 4000, 40_000, 200_000, 2_000_000][random(6) as usize];
        fixture.advance(random(gap) * SECOND).await;
        for _ in 0..3 {
            let (target, agent) = (targets[random(4) as usize], ["Alpha", "Beta", "Feedly"][random(3) as usize]);
            let sample = RequestSample {
                sent: (1 + random(5000)).into(),
                baseline: Some(random(9000).into()),
                no_delta: Some(NoDelta::NotAsked),
                ..fixture.sample(target, random(5), agent)
            };
            fixture.stats.record(sample.clone());
            recorded.push(sample);
        }
        if step % 50 == 49 {
            fixture.restart().await;
        }
        // The same period twice in a row meets the totals that were kept from before a flush.
        assert_agree(&fixture, &recorded, Period::ALL[step / 2 % 5]).await;
    }
    assert!(fixture.now > START + 400 * DAY);
    for period in Period::ALL {
        assert_agree(&fixture, &recorded, period).await;
    }
}

#[tokio::test]
async fn a_feed_that_is_always_busy_takes_bounded_room() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    for (gap, polls) in [(5 * DAY, 150), (6 * HOUR, 160), (HOUR, 48), (5 * MINUTE, 48)] {
        for _ in 0..polls {
            fixture.poll("/feed", 1, "a");
            fixture.advance(gap).await;
        }
    }
    let file = Connection::open(fixture.file()).unwrap();
    let number = |query: &str| file.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    // A timeline starts with the number of its slots.
    for (table, slots) in [("usage_day", 36..=38), ("usage_month", 46..=52), ("usage_year", 32..=35)] {
        let found = number(&format!("SELECT unicode(timeline) FROM {table}"));
        assert!(slots.contains(&found), "{table} has {found}");
    }
    assert!(number("SELECT count(*) FROM reader_slots") <= 90 && number("SELECT count(*) FROM readers") <= 45);
}

#[tokio::test]
async fn an_erased_feed_moves_to_the_remainder_and_does_not_get_its_figures_back() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Stays");
    fixture.register_feed(".gone/feed", "Leaves");
    for gap in [50 * DAY, 3 * DAY, MINUTE, MINUTE] {
        ["/feed", ".gone/feed"].iter().for_each(|target| fixture.poll(target, 1, "a"));
        fixture.advance(gap).await;
    }
    assert_eq!(fixture.stats.hosts(during(Period::Year), fixture.now).await.unwrap().matching, 2);
    fixture.stats.erase_feeds(|key| key.url().1 == "blog.gone").await.unwrap();
    let hosts = fixture.stats.hosts(during(Period::Year), fixture.now).await.unwrap();
    assert_eq!((hosts.matching, hosts.table.sum.requests, hosts.table.other.unwrap().figures.requests), (1, 4, 4));
    assert_eq!(fixture.stats.feeds_by_host(), [("blog".to_owned(), 1)]);

    fixture.register_feed(".gone/feed", "Is back");
    for period in Period::ALL.into_iter().rev() {
        let back = fixture.stats.hosts(during(period), fixture.now).await.unwrap().hosts.remove(1);
        assert_eq!((&*back.host, back.traffic.requests, back.subscribers), ("blog.gone", 0, 0));
    }
}

#[tokio::test]
async fn the_tables_take_up_what_a_draining_process_saves() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/both", "Both");
    fixture.poll("/both", 1, "a");
    fixture.advance(MINUTE).await;
    fixture.register_feed("/late", "Known only to the first");
    ["/both", "/late"].iter().for_each(|target| fixture.poll(target, 1, "a"));
    let successor = Stats::open(&fixture.file(), fixture.now);
    let draining = std::mem::replace(&mut fixture.stats, successor);
    fixture.poll("/both", 1, "a");
    fixture.advance(MINUTE).await;
    assert_eq!(fixture.stats.feeds(during(Period::Hour), fixture.now).await.unwrap().table.sum.requests, 2);

    draining.close(fixture.now).await;
    let feeds = fixture.stats.feeds(during(Period::Hour), fixture.now).await.unwrap();
    assert_eq!(feeds.feeds.iter().map(|feed| feed.traffic.requests).collect::<Vec<_>>(), [3, 1]);
    assert_eq!(feeds.table.other.unwrap().figures.requests, 0);
    assert_eq!(fixture.stats.readers_in(Some(Period::Hour), fixture.now).await.unwrap().sum.requests, 4);
}

#[tokio::test]
async fn the_last_save_outwaits_a_successor_that_holds_the_file() {
    let mut fixture = Fixture::new();
    fixture.poll("/feed", 1, "a");
    let successor = Connection::open(fixture.file()).unwrap();
    successor.execute_batch("BEGIN IMMEDIATE").unwrap();
    // SQLite waits by the real clock. Any other save gives up after half a second.
    let commit = async {
        tokio::time::sleep(SECOND * 6 / 5).await;
        successor.execute_batch("COMMIT").unwrap();
    };
    tokio::join!(fixture.restart(), commit);
    assert_eq!(fixture.summary().await.total.requests, 1);
}

#[tokio::test]
async fn the_tables_follow_the_period_while_the_file_is_unusable() {
    let mut fixture = Fixture::new();
    fixture.stats.close(START).await;
    std::fs::write(fixture.file(), "not a database, though long enough to be taken for one").unwrap();
    fixture.stats = Stats::open(&fixture.file(), START);
    let mut recorded = Vec::new();
    for gap in [9 * DAY, 2 * DAY, 3 * HOUR, MINUTE] {
        for target in ["/a", "/b", ".org/a"] {
            fixture.register_feed(target, "Blog");
            recorded.push(RequestSample { no_delta: Some(NoDelta::NotAsked), ..fixture.sample(target, 1, "Alpha") });
            fixture.stats.record(recorded.last().unwrap().clone());
        }
        fixture.advance(gap).await;
    }
    for period in Period::ALL {
        assert_agree(&fixture, &recorded, period).await;
    }
}

#[tokio::test]
async fn the_summary_tells_feeds_from_the_rest_of_the_site_and_errors_from_successes() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    for (outcome, target, status) in [
        (AnswerKind::Whole, "/feed", 200),
        (AnswerKind::Passed, "/feed", 200),
        (AnswerKind::Error, "/feed", 502),
        (AnswerKind::Passed, "/page", 200),
        (AnswerKind::Passed, "/page", 500),
        (AnswerKind::Passed, "/page", 500),
        (AnswerKind::Error, "/page", 421),
    ] {
        let (status, forwarded) = (StatusCode::from_u16(status).unwrap(), outcome == AnswerKind::Passed);
        fixture.stats.record(RequestSample { outcome, status, forwarded, ..fixture.sample(target, 1, "a") });
    }
    (0..5).for_each(|_| fixture.stats.count_fetch(fixture.now));
    let counts = |shares: &[Share]| shares.iter().map(|share| (share.name, share.requests)).collect::<Vec<_>>();
    for _ in 0..2 {
        let summary = fixture.summary().await;
        assert_eq!((summary.total.requests, summary.site), (3, Volume { requests: 4, sent: 4000 }));
        assert_eq!(counts(&summary.feed_outcomes), [("error", 1), ("passed", 1), ("whole", 1)]);
        assert_eq!(counts(&summary.site_outcomes), [("passed", 3), ("error", 1)]);
        assert_eq!(counts(&summary.feed_statuses), [("2xx", 2), ("5xx", 1)]);
        assert_eq!(counts(&summary.site_statuses), [("2xx", 1), ("4xx", 1), ("5xx", 2)]);
        assert_eq!((summary.origin_fetches, summary.origin_passed, summary.origin_requests_spared), (5, 1, -3));
        fixture.restart().await;
    }
}
