//! The statistics, through the ledger's own calls: it is told of answers, and must report them.

mod file;
mod readers;
mod scale;

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use deltafeed::internals::core::policy::answer::NoDelta;
use deltafeed::internals::core::policy::answer_kind::AnswerKind;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::core::time::{DAY, HOUR, MINUTE, SECOND, Time};
use deltafeed::internals::stats::report::{FeedRow, Saved, Summary};
use deltafeed::internals::stats::{ClientInfo, FeedReport, RequestSample, Stats, feeds_csv};

/// A midnight.
const START: Time = Time::from_seconds(20_000 * 86_400);

struct Books {
    folder: tempfile::TempDir,
    ledger: Stats,
    now: Time,
}

impl Books {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { ledger: Stats::open(&folder.path().join("statistics"), START), folder, now: START }
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("statistics")
    }

    fn standing(&self, target: &str) -> FeedReport {
        FeedReport {
            time: self.now,
            key: key(target),
            origin: "http://origin".to_owned(),
            title: None,
            alone: Default::default(),
            version: 1,
            last_post: START,
            whole_only: None,
            trouble: None,
            suspended: None,
        }
    }

    fn note(&self, target: &str, title: &str) {
        self.ledger.note(FeedReport { title: Some(title.to_owned()), ..self.standing(target) });
    }

    /// A whole feed of 1000 bytes.
    fn entry(&self, target: &str, client: u32, agent: &str) -> RequestSample {
        RequestSample {
            time: self.now,
            outcome: AnswerKind::Whole,
            no_delta: None,
            feed: Some(key(target).id()),
            sent: 1000,
            alone: None,
            forwarded: false,
            would_throttle: false,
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
        self.ledger.record(self.entry(target, client, agent));
    }

    async fn pass(&mut self, time: std::time::Duration) {
        self.now = self.now + time;
        self.ledger.turn(self.now).await;
    }

    async fn restart(&mut self) {
        self.ledger.close(self.now).await;
        self.ledger = Stats::open(&self.file(), self.now);
    }

    async fn summary(&self) -> Summary {
        self.ledger.summary(DAY, self.now).await.unwrap()
    }

    async fn feed(&self, target: &str) -> Option<FeedRow> {
        self.ledger.feed(key(target).id(), self.now).await.unwrap().map(|(_, row)| row)
    }

    async fn found(&self, search: &str) -> Vec<String> {
        let found = self.ledger.feeds(search, 0, 100, self.now).await.unwrap();
        found.feeds.into_iter().map(|feed| feed.address).collect()
    }
}

fn key(target: &str) -> Key {
    Key::from_stored(&format!("https://blog{target}"))
}

#[tokio::test]
async fn each_saving_goes_to_its_cause_and_only_feeds_count_in_the_total() {
    let mut books = Books::new();
    books.note("/feed", "Blog");
    for (outcome, target, sent, alone) in [
        (AnswerKind::NotModified, "/feed", 100, Some(1000)),
        (AnswerKind::Delta, "/feed", 300, Some(1000)),
        (AnswerKind::Whole, "/feed", 1010, Some(1000)),
        (AnswerKind::Gone, "/unnoted", 50, Some(1000)),
        (AnswerKind::Passed, "/feed", 1000, None),
        (AnswerKind::Passed, "/unnoted", 7, None),
        (AnswerKind::Error, "/unnoted", 3, None),
    ] {
        let (forwarded, no_delta) = (outcome == AnswerKind::Passed, (sent == 1010).then_some(NoDelta::ViaCache));
        books.ledger.record(RequestSample { outcome, sent, alone, forwarded, no_delta, ..books.entry(target, 1, "a") });
    }
    books.ledger.count_fetch(books.now);

    for _ in 0..2 {
        let summary = books.summary().await;
        assert_eq!((summary.total.requests, summary.total.sent, summary.total.alone), (5, 2460, 5000));
        assert_eq!(summary.total.saved, Saved { not_modified: 900, delta: 700, compression: -10, refusal: 950 });
        assert_eq!(summary.outcomes.iter().map(|share| share.sent).sum::<u64>(), 2470);
        assert_eq!((summary.feeds, summary.origin_requests, summary.origin_requests_spared), (1, 2, 3));
        let feed = books.feed("/feed").await.unwrap();
        assert_eq!((feed.tally.sent, feed.unconditional_sent, feed.no_delta[0].name), (2410, 1010, "via_cache"));
        assert!(books.feed("/unnoted").await.is_none());
        books.restart().await;
    }

    let metrics = books.ledger.metrics(books.now).await.unwrap();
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
    let metrics = Books::new().ledger.metrics(START).await.unwrap();
    let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}

#[tokio::test]
async fn no_byte_is_lost_between_threads_saves_and_reports() {
    let books = Books::new();
    books.note("/feed", "Blog");
    let (entry, books) = (books.entry("/feed", 1, "a"), std::sync::Arc::new(books));
    let record = |_| {
        let (books, entry) = (books.clone(), entry.clone());
        std::thread::spawn(move || (0..20_000).for_each(|_| books.ledger.record(entry.clone())))
    };
    let threads: Vec<_> = (0..5).map(record).collect();
    let mut seen = 0;
    for turn in 1..20 {
        books.ledger.turn(START + turn * 10 * SECOND).await;
        let before = std::mem::replace(&mut seen, books.summary().await.total.sent);
        assert!(before <= seen);
    }
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(books.summary().await.total.sent, 100_000_000);
    assert_eq!(books.feed("/feed").await.unwrap().tally.sent, 100_000_000);
}

#[tokio::test]
async fn every_period_has_a_gapless_series_that_adds_up() {
    let mut books = Books::new();
    for _ in 0..200 * 4 {
        books.pass(6 * HOUR).await;
        books.poll("/feed", 1, "a");
    }
    for (period, step, requests) in
        [(HOUR, 60, 1), (DAY, 900, 5), (7 * DAY, 7200, 29), (30 * DAY, 21_600, 121), (365 * DAY, 172_800, 800)]
    {
        let summary = books.ledger.summary(period, books.now).await.unwrap();
        assert_eq!((summary.step, summary.total.requests), (step, requests));
        assert!(summary.series.len() <= 122);
        assert!(summary.series.windows(2).all(|pair| pair[1].time - pair[0].time == step as i64));
        assert_eq!(summary.series.iter().map(|point| point.tally.requests).sum::<u64>(), requests);
    }
    assert_eq!(books.ledger.summary(std::time::Duration::MAX, books.now).await.unwrap().since, START.seconds());
}

#[tokio::test]
async fn a_clock_set_back_loses_nothing_and_saving_goes_on() {
    let mut books = Books::new();
    books.note("/feed", "Blog");
    books.poll("/feed", 1, "a");
    books.pass(MINUTE).await;
    books.now = START - 2 * HOUR;
    books.poll("/feed", 1, "a");
    books.pass(SECOND).await;
    books.ledger = Stats::open(&books.file(), books.now);
    assert_eq!(books.summary().await.total.requests, 2);
    assert_eq!(books.feed("/feed").await.unwrap().tally.requests, 2);
}

#[tokio::test]
async fn feeds_are_ranked_and_found_by_what_is_shown() {
    let mut books = Books::new();
    for (target, title, polls) in [("/a?token=hush", "Über 100%", 1), ("/b", "Second", 3), ("/c", "Third", 2)] {
        books.note(target, title);
        (0..polls).for_each(|_| books.poll(target, 1, "a"));
    }
    for _ in 0..2 {
        assert_eq!(books.found("").await, ["blog/b", "blog/c", "blog/a?token=*"]);
        let page = books.ledger.feeds("BLOG/", 1, 1, books.now).await.unwrap();
        assert_eq!((page.matching, page.feeds.len(), &*page.feeds[0].address), (3, 1, "blog/c"));
        assert_eq!(books.found("über").await, ["blog/a?token=*"]);
        assert_eq!(books.found("%").await, ["blog/a?token=*"]);
        assert!(books.found("hush").await.is_empty());
        books.restart().await;
    }
    (0..2).for_each(|_| books.poll("/c", 1, "a"));
    books.ledger.note(books.standing("/c"));
    assert_eq!(books.found("").await[0], "blog/c");
    assert_eq!(books.found("third").await, ["blog/c"]);
    books.note("/c", "Renamed");
    assert!(books.found("third").await.is_empty());
}

#[tokio::test]
async fn old_figures_leave_the_ranking_and_unseen_feeds_expire() {
    let mut books = Books::new();
    books.note("/old", "Old");
    books.note("/live", "Live");
    (0..9).for_each(|_| books.poll("/old", 1, "a"));
    books.pass(MINUTE).await;
    books.pass(60 * DAY).await;
    books.poll("/live", 1, "a");
    assert_eq!(books.ledger.feeds("", 0, 1, books.now).await.unwrap().feeds[0].address, "blog/live");
    assert_eq!(books.feed("/old").await.unwrap().tally.sent, 0);
    books.pass(70 * DAY).await;
    books.restart().await;
    assert_eq!(books.found("").await, ["blog/live"]);
}

#[tokio::test]
async fn an_origin_is_in_trouble_from_its_first_failure_until_it_recovers() {
    let mut books = Books::new();
    books.note("/fine", "Fine");
    for _ in 0..2 {
        books.ledger.note(FeedReport { trouble: Some("it answered 500".to_owned()), ..books.standing("/bad") });
        books.pass(HOUR).await;
        books.restart().await;
    }
    let origins = books.ledger.origins_in_trouble(books.now).await.unwrap();
    assert_eq!((origins[0].feeds, origins[0].in_trouble, origins[0].since), (2, 1, START.seconds()));
    assert_eq!(origins[0].examples[0].trouble.as_deref(), Some("it answered 500"));
    books.note("/bad", "Better");
    assert!(books.ledger.origins_in_trouble(books.now).await.unwrap().is_empty());
}

#[tokio::test]
async fn titles_stay_text_in_a_spreadsheet() {
    let books = Books::new();
    for (title, cell) in [("=1+1", "'=1+1"), ("\t@x", "' @x"), ("a;-1", "a;'-1"), ("a, \"b\"\nc", "a, \"b\" c")] {
        books.note("/feed", title);
        let table = feeds_csv(&[books.feed("/feed").await.unwrap()]);
        assert_eq!(&csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap()[2], cell);
    }
}
