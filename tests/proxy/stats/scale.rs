//! Time and memory with many feeds. It prints the figures that the manual gives.

use std::time::Instant;

use super::*;

const FEEDS: u32 = 100_000;
const HOSTS: u32 = 10_000;

fn resident_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

/// Of all threads, in steps of 10 ms.
fn cpu_ms() -> u64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum()
}

async fn timed<T>(what: &str, work: impl Future<Output = T>) -> T {
    let (start, cpu) = (Instant::now(), cpu_ms());
    let result = work.await;
    println!("{what}: {:.0?}, {} ms of CPU, then {} MiB", start.elapsed(), cpu_ms() - cpu, resident_mib());
    result
}

#[tokio::test]
#[ignore = "a measurement"]
async fn a_hundred_thousand_feeds() {
    let mut fixture = Fixture::new();
    let target = |feed: u32| format!("-{feed}.example.com/feed/");
    for feed in 0..FEEDS {
        fixture.register_feed(&target(feed), &format!("The blog with the number {feed}"));
        if feed % 5000 == 0 {
            fixture.advance(10 * SECOND).await;
        }
    }
    let ids: Vec<_> = (0..FEEDS).map(|feed| key(&target(feed)).id()).collect();
    let usual = fixture.sample("/", 0, "FreshRSS/1.24.3 (Linux; https://freshrss.org)");
    for (what, feeds) in [("a million polls of one feed", 1), ("a million polls, spread evenly", FEEDS)] {
        let polls = async {
            for n in 0..1_000_000 {
                let mut sample =
                    RequestSample { feed: Some(ids[(n % feeds) as usize]), time: fixture.now, ..usual.clone() };
                sample.client.address = Ipv4Addr::from_bits(n / FEEDS).into();
                fixture.stats.record(sample);
            }
        };
        timed(what, polls).await;
    }
    timed("one save", fixture.advance(10 * SECOND)).await;
    let flood = async { (0..1_000_000).for_each(|n| fixture.poll(&format!("/{n}"), n, &format!("Fake-{n}/1"))) };
    timed("a million made-up readers and feeds", flood).await;
    let hosted = async {
        (0..FEEDS).for_each(|n| fixture.poll("/", n, &format!("Feedbin feed-id:{n} - 2 subscribers")));
    };
    timed("100,000 polls, each with a hosted reader's header of its own", hosted).await;
    for (search, matching) in [("", FEEDS), ("example", FEEDS), ("number 4242", 11)] {
        let found = timed(&format!("search {search:?}"), fixture.stats.feeds(searching(search), fixture.now)).await;
        assert_eq!(found.unwrap().matching, u64::from(matching));
    }
    timed("close", fixture.stats.close(fixture.now)).await;
    fixture.stats = timed("start", async { Stats::open(&fixture.file(), fixture.now) }).await;
    assert_eq!(fixture.summary().await.total.requests, 3_100_000);
    println!("file: {} MB", fixture.file().metadata().unwrap().len() / 1_000_000);
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_thousand_hosts_after_a_busy_year() {
    let mut fixture = Fixture::new();
    let target = |feed: u32| format!("-{}.example.com/{feed}/feed/", feed % HOSTS);
    let poll = |fixture: &Fixture, feed: u32| {
        let whole = RequestSample { sent: 200_000, baseline: Some(900_000), ..fixture.sample(&target(feed), 1, "a") };
        let unchanged = RequestSample { outcome: AnswerKind::NotModified, sent: 200, ..whole.clone() };
        fixture.stats.record(RequestSample { no_delta: Some(NoDelta::NotAsked), ..whole });
        fixture.stats.record(unchanged);
    };
    // One feed is polled in every slot of a year, and the others get copies of its rows.
    fixture.register_feed(&target(0), "The blog");
    for (gap, polls) in [(10 * DAY, 35), (6 * HOUR, 160), (HOUR, 30), (5 * MINUTE, 15)] {
        for _ in 0..polls {
            poll(&fixture, 0);
            fixture.advance(gap).await;
        }
    }
    (1..FEEDS).for_each(|feed| fixture.register_feed(&target(feed), "The blog"));
    fixture.stats.close(fixture.now).await;
    let file = rusqlite::Connection::open(fixture.file()).unwrap();
    for (table, column) in
        [("usage", "json"), ("usage_day", "timeline"), ("usage_month", "timeline"), ("usage_year", "timeline")]
    {
        let copy = format!("REPLACE INTO {table} SELECT id, (SELECT {column} FROM {table}) FROM roll");
        file.execute(&copy, []).unwrap();
    }
    drop(file);
    println!("file: {} MB", fixture.file().metadata().unwrap().len() / 1_000_000);

    fixture.stats = timed("start", async { Stats::open(&fixture.file(), fixture.now) }).await;
    for period in Period::ALL {
        let selection = Selection { period: Some(period), ..searching("") };
        for when in ["first", "again"] {
            let what = format!("{period:?}, feeds, {when}");
            let feeds = timed(&what, fixture.stats.feeds(selection.clone(), fixture.now)).await;
            assert_eq!(feeds.unwrap().requested, u64::from(FEEDS));
        }
        let hosts = timed(&format!("{period:?}, hosts"), fixture.stats.hosts(selection, fixture.now)).await;
        assert_eq!(hosts.unwrap().matching, u64::from(HOSTS));
    }
    (0..FEEDS).for_each(|feed| poll(&fixture, feed));
    timed("one save", fixture.advance(10 * SECOND)).await;
    timed("close", fixture.stats.close(fixture.now)).await;
}
