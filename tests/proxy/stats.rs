//! The statistics, through the methods of `Stats`: it is given samples, and must report them.

mod file;
mod periods;
mod readers;
mod scale;
mod tables;

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use deltafeed::internals::core::policy::answer::NoDelta;
use deltafeed::internals::core::policy::answer_kind::AnswerKind;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::core::time::{DAY, HOUR, MINUTE, SECOND, Time};
use deltafeed::internals::stats::report::{FeedRow, Saved, Summary};
use deltafeed::internals::stats::{ClientInfo, FeedReport, Period, RequestSample, Search, Selection, Stats, feeds_csv};

/// A midnight.
const START: Time = Time::from_seconds(20_000 * 86_400);

struct Fixture {
    folder: tempfile::TempDir,
    stats: Stats,
    now: Time,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { stats: Stats::open(&folder.path().join("statistics"), START), folder, now: START }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("statistics")
    }

    fn feed_report(&self, target: &str) -> FeedReport {
        FeedReport {
            time: self.now,
            key: key(target),
            origin: "http://origin".to_owned(),
            title: None,
            baseline: Default::default(),
            version: 1,
            last_post: START,
            whole_only: None,
            trouble: None,
            suspended: None,
            is_refused: false,
        }
    }

    fn register_feed(&self, target: &str, title: &str) {
        self.stats.register_feed(FeedReport { title: Some(title.to_owned()), ..self.feed_report(target) });
    }

    /// A whole feed of 1000 bytes.
    fn sample(&self, target: &str, client: u32, agent: &str) -> RequestSample {
        RequestSample {
            degradation: None,
            time: self.now,
            status: http::StatusCode::OK,
            outcome: AnswerKind::Whole,
            no_delta: None,
            feed: Some(key(target).id()),
            sent: 1000,
            baseline: None,
            forwarded: false,
            would_throttle: false,
            missed_items: 0,
            hint: None,
            client: ClientInfo {
                address: Ipv4Addr::from_bits(client).into(),
                agent: Some(agent.parse().unwrap()),
                sent_tag: false,
                sent_date: false,
                wants_delta: false,
                codings: Default::default(),
            },
        }
    }

    fn poll(&self, target: &str, client: u32, agent: &str) {
        self.stats.record(self.sample(target, client, agent));
    }

    async fn advance(&mut self, time: std::time::Duration) {
        self.now = self.now + time;
        self.stats.tick(self.now).await;
    }

    async fn restart(&mut self) {
        self.stats.close(self.now).await;
        self.stats = Stats::open(&self.file(), self.now);
    }

    async fn summary(&self) -> Summary {
        self.stats.summary(DAY, self.now).await.unwrap()
    }

    async fn feed(&self, target: &str) -> Option<FeedRow> {
        self.stats.feed(key(target).id(), self.now).await.unwrap().map(|(_, row)| row)
    }

    async fn found(&self, search: &str) -> Vec<String> {
        let found = self.stats.feeds(searching(search), self.now).await.unwrap();
        found.feeds.into_iter().map(|feed| feed.address).collect()
    }
}

fn searching(text: &str) -> Selection {
    Selection { search: Search::part(text), ..Selection::costliest(50) }
}

fn key(target: &str) -> Key {
    Key::from_stored(&format!("https://blog{target}"))
}

#[tokio::test]
async fn each_saving_goes_to_its_cause_and_only_feeds_count_in_the_total() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    for (outcome, target, sent, baseline) in [
        (AnswerKind::NotModified, "/feed", 100, Some(1000)),
        (AnswerKind::Delta, "/feed", 300, Some(1000)),
        (AnswerKind::Whole, "/feed", 1010, Some(1000)),
        (AnswerKind::Gone, "/unnoted", 50, Some(1000)),
        (AnswerKind::Passed, "/feed", 1000, None),
        (AnswerKind::Passed, "/unnoted", 7, None),
        (AnswerKind::Error, "/unnoted", 3, None),
    ] {
        let (forwarded, no_delta) = (outcome == AnswerKind::Passed, (sent == 1010).then_some(NoDelta::ViaCache));
        fixture.stats.record(RequestSample {
            outcome,
            sent,
            baseline,
            forwarded,
            no_delta,
            ..fixture.sample(target, 1, "a")
        });
    }
    fixture.stats.count_fetch(fixture.now);

    for _ in 0..2 {
        let summary = fixture.summary().await;
        assert_eq!((summary.total.requests, summary.total.sent, summary.total.baseline), (5, 2460, 5000));
        assert_eq!(summary.total.saved, Saved { not_modified: 900, delta: 700, compression: -10, refusal: 950 });
        assert_eq!(summary.outcomes.iter().map(|share| share.sent).sum::<u64>(), 2470);
        assert_eq!((summary.feeds, summary.origin_requests, summary.origin_requests_spared), (1, 2, 3));
        let feed = fixture.feed("/feed").await.unwrap();
        assert_eq!((feed.traffic.sent, feed.unconditional_sent, feed.no_delta[0].name), (2410, 1010, "via_cache"));
        assert!(fixture.feed("/unnoted").await.is_none());
        fixture.restart().await;
    }

    let metrics = fixture.stats.metrics().await.unwrap();
    for line in [
        r#"deltafeed_sent_bytes_total{outcome="passed"} 1007"#,
        r#"deltafeed_saved_bytes_total{cause="delta"} 700"#,
        r#"deltafeed_saved_bytes_total{cause="compression"} 0"#,
        r#"deltafeed_added_bytes_total{cause="compression"} 10"#,
        "deltafeed_origin_requests_total 2",
    ] {
        assert!(metrics.lines().any(|each| each == line), "{line} in {metrics}");
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let metrics = Fixture::new().stats.metrics().await.unwrap();
    let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}

#[tokio::test]
async fn no_byte_is_lost_between_threads_saves_and_reports() {
    let fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    let (sample, fixture) = (fixture.sample("/feed", 1, "a"), std::sync::Arc::new(fixture));
    let record = |_| {
        let (fixture, sample) = (fixture.clone(), sample.clone());
        std::thread::spawn(move || (0..20_000).for_each(|_| fixture.stats.record(sample.clone())))
    };
    let threads: Vec<_> = (0..5).map(record).collect();
    let mut seen = 0;
    for tick in 1..20 {
        fixture.stats.tick(START + tick * 10 * SECOND).await;
        let before = std::mem::replace(&mut seen, fixture.summary().await.total.sent);
        assert!(before <= seen);
    }
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(fixture.summary().await.total.sent, 100_000_000);
    assert_eq!(fixture.feed("/feed").await.unwrap().traffic.sent, 100_000_000);
}

#[tokio::test]
async fn every_period_has_a_gapless_series_that_adds_up() {
    let mut fixture = Fixture::new();
    for _ in 0..200 * 4 {
        fixture.advance(6 * HOUR).await;
        fixture.poll("/feed", 1, "a");
    }
    for (period, step, requests) in
        [(HOUR, 60, 1), (DAY, 900, 5), (7 * DAY, 7200, 29), (30 * DAY, 21_600, 121), (365 * DAY, 172_800, 800)]
    {
        let summary = fixture.stats.summary(period, fixture.now).await.unwrap();
        assert_eq!((summary.step, summary.total.requests), (step, requests));
        assert!(summary.series.len() <= 125);
        assert!(summary.series.windows(2).all(|pair| pair[1].time - pair[0].time == step as i64));
        assert_eq!(summary.series.iter().map(|point| point.traffic.requests).sum::<u64>(), requests);
    }
    assert_eq!(fixture.stats.summary(std::time::Duration::MAX, fixture.now).await.unwrap().since, START.seconds());
}

#[tokio::test]
async fn a_clock_set_back_loses_nothing_and_saving_goes_on() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/feed", "Blog");
    fixture.poll("/feed", 1, "a");
    fixture.advance(MINUTE).await;
    fixture.now = START - 2 * HOUR;
    fixture.poll("/feed", 1, "a");
    fixture.advance(SECOND).await;
    fixture.stats = Stats::open(&fixture.file(), fixture.now);
    assert_eq!(fixture.summary().await.total.requests, 2);
    assert_eq!(fixture.feed("/feed").await.unwrap().traffic.requests, 2);
}

#[tokio::test]
async fn feeds_are_ranked_and_found_by_what_is_shown() {
    let mut fixture = Fixture::new();
    for (target, title, polls) in [("/a?token=hush", "Über 100%", 1), ("/b", "Second", 3), ("/c", "Third", 2)] {
        fixture.register_feed(target, title);
        (0..polls).for_each(|_| fixture.poll(target, 1, "a"));
    }
    for _ in 0..2 {
        assert_eq!(fixture.found("").await, ["blog/b", "blog/c", "blog/a?token=*"]);
        let page =
            fixture.stats.feeds(Selection { offset: 1, limit: 1, ..searching("BLOG/") }, fixture.now).await.unwrap();
        assert_eq!((page.matching, page.feeds.len(), &*page.feeds[0].address), (3, 1, "blog/c"));
        assert_eq!(fixture.found("über").await, ["blog/a?token=*"]);
        assert_eq!(fixture.found("%").await, ["blog/a?token=*"]);
        assert!(fixture.found("hush").await.is_empty());
        fixture.restart().await;
    }
    (0..2).for_each(|_| fixture.poll("/c", 1, "a"));
    fixture.stats.register_feed(fixture.feed_report("/c"));
    assert_eq!(fixture.found("").await[0], "blog/c");
    assert_eq!(fixture.found("third").await, ["blog/c"]);
    fixture.register_feed("/c", "Renamed");
    assert!(fixture.found("third").await.is_empty());
}

#[tokio::test]
async fn old_figures_leave_the_ranking_and_unseen_feeds_expire() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/old", "Old");
    fixture.register_feed("/live", "Live");
    (0..9).for_each(|_| fixture.poll("/old", 1, "a"));
    fixture.advance(MINUTE).await;
    fixture.advance(60 * DAY).await;
    fixture.poll("/live", 1, "a");
    assert_eq!(fixture.stats.feeds(Selection::costliest(1), fixture.now).await.unwrap().feeds[0].address, "blog/live");
    assert_eq!(fixture.feed("/old").await.unwrap().traffic.sent, 0);
    fixture.advance(70 * DAY).await;
    fixture.restart().await;
    assert_eq!(fixture.found("").await, ["blog/live"]);
}

#[tokio::test]
async fn a_feed_is_in_trouble_from_its_first_failure_until_it_recovers() {
    let mut fixture = Fixture::new();
    fixture.register_feed("/fine", "Fine");
    for _ in 0..2 {
        fixture
            .stats
            .register_feed(FeedReport { trouble: Some("it answered 500".to_owned()), ..fixture.feed_report("/bad") });
        fixture.advance(HOUR).await;
        fixture.restart().await;
    }
    let troubles = fixture.stats.troubles();
    let listed: Vec<_> = troubles.iter().map(|each| (each.key.clone(), each.since, each.is_refusal)).collect();
    assert_eq!(listed, [(key("/bad"), START, false)]);
    assert_eq!(fixture.stats.feeds_by_host(), [("blog".to_owned(), 2)]);
    fixture.register_feed("/bad", "Better");
    assert!(fixture.stats.troubles().is_empty());
}

#[tokio::test]
async fn every_column_of_the_feeds_table_has_its_value() {
    let fixture = Fixture::new();
    let text = |text: &str| Some(text.to_owned());
    let (title, trouble, suspended, whole_only) = (text("Blog"), text("a"), text("b"), Some(NoDelta::SwitchedOff));
    fixture.stats.register_feed(FeedReport { title, trouble, suspended, whole_only, ..fixture.feed_report("/feed") });
    fixture.stats.record(RequestSample { baseline: Some(990), ..fixture.sample("/feed", 1, "a") });
    let table = feeds_csv(&fixture.stats.feeds(searching(""), fixture.now).await.unwrap());
    let row = csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap();
    let (id, start, reason) = (key("/feed").id(), START.seconds(), NoDelta::SwitchedOff);
    assert_eq!(
        row.iter().collect::<Vec<_>>().join("|"),
        format!(
            "{id}|blog/feed|Blog|{start}|1|1000|990|0|0|-10|0|0|0|1|1000|1|0|1|{start}|{reason}|a|b|0|blog|{start}|\
             {start}|2024-10-04T00:00:00Z/2024-10-04T00:00:00Z"
        )
    );
}

#[tokio::test]
async fn titles_stay_text_in_a_spreadsheet() {
    let fixture = Fixture::new();
    for (title, cell) in [("=1+1", "'=1+1"), ("\t@x", "' @x"), ("a;-1", "a;'-1"), ("a, \"b\"\nc", "a, \"b\" c")] {
        fixture.register_feed("/feed", title);
        let table = feeds_csv(&fixture.stats.feeds(searching(""), fixture.now).await.unwrap());
        assert_eq!(&csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap()[2], cell);
    }
}
