//! `deltafeed bench`, on histories whose figures can be worked out by hand.

mod audience;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::Folder;

const START: u64 = 1_700_000_000;
const HOUR: u64 = 3600;

/// Holds the three posts up to `newest`.
fn feed(newest: u64, stamp: u64) -> String {
    let item = |n: u64| {
        let date = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(START + n * 24 * HOUR));
        let text: String = (0..200).map(|word| format!("w{} ", (word * word + n) * 7919 % 1009)).collect();
        format!("<item><guid>{n}</guid><pubDate>{date}</pubDate><description>{text}</description></item>")
    };
    let items: String = (newest - 2..=newest).rev().map(item).collect();
    format!(
        "<rss version=\"2.0\"><channel><title>t</title><lastBuildDate>{stamp}</lastBuildDate>{items}</channel></rss>"
    )
}

impl Folder {
    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Each version is its seconds from the start, and its newest post.
    fn with_history(name: &str, versions: &[(u64, u64)]) -> Self {
        let (folder, mut times) = (Self::new(), String::new());
        for &(seconds, newest) in versions {
            folder.write(&format!("{name}/{seconds}.xml"), &feed(newest, seconds));
            times += &format!("{seconds}.xml\t{}\r\n", START + seconds);
        }
        folder.write(&format!("{name}/times.tsv"), &times);
        folder
    }

    #[track_caller]
    fn bench(&self, args: &str) -> Value {
        let outcome = self.run(&format!("bench --json {args}"));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        serde_json::from_str(&outcome.stdout).unwrap()
    }
}

fn line<'a>(report: &'a Value, reader: &str) -> &'a Value {
    report["feeds"][0]["readers"].as_array().unwrap().iter().find(|line| line["reader"] == reader).unwrap()
}

fn answers(report: &Value, reader: &str) -> [u64; 3] {
    ["whole_feeds", "deltas", "not_modified"].map(|name| line(report, reader)["counted"][name].as_u64().unwrap())
}

#[test]
fn the_samples_need_no_input_and_leave_nothing_behind() {
    let folder = Folder::new();
    let outcome = folder.run("bench --readers feed-gzip --remedies defaults");
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    for words in ["sample-blog", "made up", "No reader was worse off"] {
        assert!(outcome.stdout.contains(words), "{}", outcome.stdout);
    }
    assert_eq!(folder.files(), [""; 0]);
}

#[test]
fn a_year_of_polls_is_counted_from_a_few() {
    let folder = Folder::with_history("h", &[(0, 3), (100 * HOUR - 900, 3), (8760 * HOUR - 900, 4)]);
    let report = folder.bench("h --all-readers --subscribers 7");
    assert_eq!((&report["feeds"][0]["polls"], &report["feeds"][0]["polls_sent"]), (&8760.into(), &7.into()));
    assert_eq!(answers(&report, "always"), [8760, 0, 0]);
    assert_eq!(answers(&report, "conditional-br"), [1, 0, 8759]);
    for reader in ["feed", "feed-zstd", "vcdiff", "vcdiff-gzip", "dcz", "dcb"] {
        assert_eq!(answers(&report, reader), [0, 1, 8759], "{reader}");
    }
    let plain = &line(&report, "conditional")["counted"];
    let [stamped, last] = [feed(3, 100 * HOUR - 900), feed(4, 8760 * HOUR - 900)].map(|feed| feed.len());
    assert_eq!((&plain["body_bytes"]["deltafeed"], &plain["saved"]["stamps"]), (&last.into(), &stamped.into()));

    let counted = &line(&report, "feed-gzip")["counted"];
    let [ours, theirs] = ["deltafeed", "nginx"].map(|name| counted["bytes"][name].as_i64().unwrap());
    let causes: i64 = counted["saved"].as_object().unwrap().values().map(|it| it.as_i64().unwrap()).sum();
    assert_eq!(causes, theirs - ours);
    let total = report["total"].as_array().unwrap().iter().find(|total| total["reader"] == "feed-gzip").unwrap();
    let bill = total["all_subscribers_per_month"]["deltafeed"].as_f64().unwrap();
    assert!((bill - 7.0 * ours as f64 * 30.0 / 365.0).abs() < 0.01, "{bill}");
}

#[test]
fn only_a_delta_reader_gets_what_scrolled_off_between_polls() {
    let versions: Vec<_> = (0..=6).map(|day| (day * 24 * HOUR, 3 + day)).collect();
    let report = Folder::with_history("h", &versions).bench("h --every 1w --readers dcz --mix feed=1,conditional=2");
    let missed = ["feed", "conditional", "dcz", "mix"].map(|reader| line(&report, reader)["missed"].as_f64().unwrap());
    assert_eq!(missed, [0.0, 3.0, 3.0, 2.0]);
    assert_eq!(line(&report, "feed")["missed_directly"], 3.0);
}

#[test]
fn every_change_is_seen_however_close() {
    let report = Folder::with_history("h", &[(0, 3), (1, 4), (2, 5)]).bench(". --every change --readers feed");
    assert_eq!(answers(&report, "feed"), [0, 2, 0]);
}

#[test]
fn assumed_histories_are_labelled() {
    let folder = Folder::new();
    folder.write("h/a.xml", &feed(3, 0));
    folder.write("h/b.xml", &feed(4, 0));
    let report = folder.bench("h/a.xml h --readers feed");
    let facts = |at: usize| ["source", "versions"].map(|name| report["feeds"][at][name].to_string()).join(" ");
    assert_eq!([facts(0), facts(1)], ["\"simulated\" 3", "\"untimed\" 2"]);
}

#[cfg(unix)]
#[test]
fn names_stay_text() {
    let folder = Folder::with_history("<script>&\x1b[2J", &[(0, 3), (HOUR, 4)]);
    let outcome = folder.run("bench . --readers feed --html .page.html --svg .chart.svg");
    assert!(outcome.stdout.contains("<script>&\u{fffd}[2J"), "{}{}", outcome.stdout, outcome.stderr);
    let [page, chart] =
        [".page.html", ".chart.svg"].map(|name| fs::read_to_string(folder.0.path().join(name)).unwrap());
    assert!(page.contains("&lt;script&gt;&amp;") && !page.contains("<script") && page.contains(&chart));
    assert!(roxmltree::Document::parse(&chart).unwrap().descendants().any(|node| node.text() == Some("feed")));
}

/// Gives the answers in turn, and reports each request's head.
fn site(answers: Vec<(&'static str, String)>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (heads, received)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for (start, body) in answers {
            let (mut socket, _) = listener.accept().unwrap();
            let lines = BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let _ = heads.send(lines.collect::<Vec<_>>().join("\n"));
            let _ = socket.write_all(format!("HTTP/1.1 {start}\r\nConnection: close\r\n\r\n{body}").as_bytes());
        }
    });
    (url, received)
}

#[test]
fn a_url_is_fetched_under_our_name() {
    let (url, heads) = site(vec![("301 Moved\r\nLocation: ../new", String::new()), ("200 OK", feed(3, 0))]);
    let report = Folder::new().bench(&format!("{url}/old/feed?token=secret --readers feed"));
    assert_eq!(report["feeds"][0]["name"], format!("{url}/old/feed"));
    assert_eq!(answers(&report, "feed")[1], 2);
    assert_eq!(report["connections"]["https"], false);
    let head = heads.iter().nth(1).unwrap();
    assert!(head.starts_with("GET /new ") && head.contains("user-agent: deltafeed/"), "{head}");
}

#[test]
fn a_home_page_leads_to_its_feed_but_to_another_local_port_only_if_allowed() {
    let (feeds, heads) = site(vec![("404 Not Found", String::new()), ("200 OK", feed(3, 0))]);
    let link = |path| format!("<link rel=alternate type=application/rss+xml href='{feeds}{path}'>");
    let (home, _) = site(vec![("200 OK", format!("<html>{}{}", link("/old"), link("/feed?key=secret"))); 2]);
    Folder::new().run(&format!("bench {home}")).assert_fails(1, "--allow-private");
    assert!(heads.try_recv().is_err());
    let report = Folder::new().bench(&format!("{home} --allow-private --readers feed"));
    assert_eq!((&report["feeds"][0]["name"], answers(&report, "feed")[1]), (&format!("{feeds}/feed").into(), 2));

    let (bare, _) = site(vec![("200 OK", "<html>Hello".to_owned())]);
    Folder::new().run(&format!("bench {bare}")).assert_fails(2, "names none");
}

#[test]
fn a_url_that_gives_no_feed_fails() {
    let fails = |answers, words| Folder::new().run(&format!("bench {}", site(answers).0)).assert_fails(1, words);
    fails(vec![("404 Not Found", String::new())], "404");
    fails(vec![("200 OK", " ".repeat(33 << 20))], "over 32 MiB");
    fails(vec![("302 Found\r\nLocation: /", String::new()); 11], "redirects");
}

#[test]
fn bad_input_is_explained() {
    let folder = Folder::with_history("backwards", &[(9, 3), (0, 4)]);
    folder.write("one/a.xml", &feed(3, 0));
    folder.write("pages/a.html", "<html></html>");
    folder.write("pages/b.html", "");
    folder.write("garbled/times.tsv", "a.xml yesterday");
    for (args, words) in [
        ("nowhere", "nowhere"),
        ("backwards", "line 2 has an earlier time"),
        ("garbled", "line 1 is not"),
        ("one", "at least two versions"),
        ("pages", "none of its files is a feed"),
        ("pages/a.html", "not a feed"),
        ("ftp://127.0.0.1/feed", "only URLs that start with http"),
        ("--every 0s", "from 1m to 1y"),
        ("--readers fed", "the kinds are"),
        ("--mix feed=0", "a weight"),
        ("--remedies windows", "the choices are"),
        ("--obeying 101", "from 0 to 100"),
        ("--config nowhere.toml", "cannot read nowhere.toml"),
        ("--feed-url https://blog.example/feed", "--config"),
        ("--subscribers 0", "--subscribers"),
        ("--html nowhere/page.html", "cannot write"),
    ] {
        folder.run(&format!("bench {args}")).assert_fails(2, words);
    }
}

#[test]
fn a_dead_feed_costs_a_thousand_times_less_with_validators_and_hints() {
    let report = Folder::new().bench("--scenario dead-feed");
    let alone = report["origin_alone_bytes"].as_u64().unwrap();
    assert!(report["feed_bytes"] == 13_000 && (93_600_000..95_000_000).contains(&alone), "{report}");
    let figure = |remedy: &str, reader: &str, name: &str| {
        let row = report["remedies"].as_array().unwrap().iter().find(|row| row["remedy"] == remedy).unwrap();
        row["readers"].as_array().unwrap().iter().find(|bill| bill["reader"] == reader).unwrap()[name].as_u64().unwrap()
    };
    assert!((1..=alone / 1000).contains(&figure("hints", "both", "bytes")), "{report}");
    let polls_of_one = ["none", "hints", "month-long hints", "gone"].map(|remedy| figure(remedy, "both", "polls") / 20);
    assert_eq!(polls_of_one, [360, 30, 1, 0]);
    assert!((4..=5).contains(&(figure("dormant", "both", "polls") / 20)));
    assert!(figure("hints", "neither", "bytes") >= alone);
    assert!(figure("throttle", "neither", "bytes") < alone / 2);
    assert_eq!(figure("throttle", "validators", "bytes"), figure("none", "validators", "bytes"));
}

#[test]
fn the_first_post_after_a_pause_is_no_later_than_the_settings_allow() {
    let report = Folder::new().bench("--scenario pause");
    let rows = report["remedies"].as_array().unwrap();
    assert_eq!(rows.len(), 16);
    for row in rows {
        let (pause, late) = (row["pause_days"].as_u64().unwrap() * 24, row["most_late_seconds"].as_u64().unwrap());
        let hours = match row["remedy"].as_str().unwrap() {
            "hints" => 24,
            "month-long hints" => 30 * 24,
            "dormant" if pause > 365 * 24 => 7 * 24,
            _ => 2,
        };
        assert!(late <= hours.min(pause / 10) * HOUR, "{row}");
        assert!(pause < 730 * 24 || late > hours * HOUR / 2, "{row}");
        assert!(row["then_every_seconds"].as_u64().unwrap() <= 3 * HOUR, "{row}");
    }
}

#[test]
fn a_scenario_takes_no_option_of_a_replay() {
    let outcome = Folder::new().run("bench --scenario pause --every 1h");
    assert!(outcome.status == Some(2) && outcome.stderr.contains("--every"), "{}", outcome.stderr);
}
