//! `deltafeed bench --log`, on logs whose figures can be worked out by hand.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::Folder;

const HOUR: i64 = 3600;
const MINIFLUX: &str = "Mozilla/5.0 (compatible; Miniflux/2.2.6; +https://miniflux.app)";
const LIFEREA: &str = "Liferea/1.15.8 (Linux; https://lzone.de/liferea/)";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";

/// A client's requests for one target, an hour apart. `answer` gives the status and the size for each hour.
fn hourly(client: u8, agent: &str, target: &str, hours: i64, answer: impl Fn(i64) -> (u16, u32)) -> String {
    let line = |hour| {
        let time = jiff::Timestamp::from_second(1_700_000_000 + hour * HOUR).unwrap().strftime("%d/%b/%Y:%T +0000");
        let (status, size) = answer(hour);
        format!("192.0.2.{client} - - [{time}] \"GET {target} HTTP/1.1\" {status} {size} \"-\" \"{agent}\"\n")
    };
    (0..hours).map(line).collect()
}

/// Four days of a feed that changes once, with a script that always downloads it and a reader that revalidates.
fn blog() -> String {
    let size = |hour| if hour < 48 { 80_000 } else { 81_000 };
    hourly(1, "python-requests/2.32", "/feed.xml", 96, |hour| (200, size(hour)))
        + &hourly(2, MINIFLUX, "/feed.xml", 96, |hour| if hour % 48 == 0 { (200, size(hour)) } else { (304, 0) })
        + &hourly(3, FIREFOX, "/about/", 10, |_| (200, 5000))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn with_log(bytes: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    fs::write(folder.0.path().join("access.log"), bytes).unwrap();
    folder
}

#[track_caller]
fn predict(folder: &Folder, args: &str) -> Value {
    let outcome = folder.run(&format!("bench --json --log {args}"));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn report(log: impl AsRef<[u8]>) -> Value {
    predict(&with_log(log), "access.log")
}

fn figures(report: &Value) -> [&Value; 5] {
    ["period", "today", "savings", "feeds", "readers"].map(|member| &report[member])
}

fn urls(report: &Value) -> Vec<&str> {
    let mut urls: Vec<_> = report["feeds"].as_array().unwrap().iter().map(|it| it["url"].as_str().unwrap()).collect();
    urls.sort_unstable();
    urls
}

fn bytes(report: &Value, remedy: &str) -> u64 {
    report["savings"][remedy]["wire_bytes"].as_u64().unwrap()
}

#[test]
fn the_feed_its_readers_their_pace_and_their_waste_are_found() {
    let report = report(blog());
    let (feed, readers) = (&report["feeds"][0], &report["readers"]);
    assert_eq!(urls(&report), ["/feed.xml"]);
    let counts = ["requests", "clients", "not_modified", "repeats", "changes"].map(|it| feed[it].as_u64().unwrap());
    assert_eq!(counts, [192, 2, 94, 94, 1]);
    let row = |at: usize| json!([readers[at]["name"], readers[at]["seconds_between_polls"], readers[at]["repeats"]]);
    assert_eq!([row(0), row(1)], [json!(["python-requests", 3600, 94]), json!(["Miniflux", 3600, 0])]);

    // Of each version's 48 downloads, the first, a burst of 20, and one in six hours from the second on are allowed.
    let bodies = |remedy: &str| report["savings"][remedy]["wire"]["bodies"].as_f64().unwrap();
    let (downloads, allowed) = (2.0 * (48.0 + 0.85), 2.0 * (1.0 + 20.0 + 7.0 + 0.85));
    assert!((bodies("throttle") / bodies("defaults") - allowed / downloads).abs() < 0.005, "{report}");
}

#[test]
fn the_text_opens_with_the_saving_and_ends_in_a_valid_config() {
    let folder = with_log(blog() + &hourly(4, LIFEREA, "/old/feed/", 96, |_| (404, 150)));
    let (text, report) = (folder.run("bench --log access.log").stdout, predict(&folder, "access.log"));
    let saving = (report["savings"]["defaults"]["saving"].as_f64().unwrap() * 100.0).round();
    assert!(text.starts_with(&format!("deltafeed would save about {saving}% of the ")), "{text}");

    let config = report["config"].as_str().unwrap();
    assert!(text.contains(config) && config.contains("throttle = \"on\"") && config.contains("window = \"7d\""));
    assert!(config.contains("# path = \"/old/feed/\"\n# gone = true"), "{config}");
    assert!(bytes(&report, "gone") < bytes(&report, "defaults"));
    let uncommented = config.replace("# [[", "[[").replace("# path", "path").replace("# gone", "gone");
    for config in [config, &uncommented] {
        assert_eq!(Folder::with_config(config).run("check").status, Some(0), "{config}");
    }
}

#[test]
fn a_feed_that_has_been_silent_for_months_gets_hints_of_up_to_a_week() {
    let report = report(hourly(1, LIFEREA, "/feed/", 24 * 120, |hour| if hour == 0 { (200, 9000) } else { (304, 0) }));
    assert!(bytes(&report, "hints") < bytes(&report, "defaults") / 10);
    assert_eq!(bytes(&report, "throttle"), bytes(&report, "defaults"));
    assert!(bytes(&report, "dormant") < bytes(&report, "hints") / 2);
    let config = report["config"].as_str().unwrap();
    assert!(config.contains("dormant_after") && config.contains("sy:updatePeriod") && !config.contains("throttle"));
    assert_eq!(Folder::with_config(config).run("check").status, Some(0), "{config}");
}

#[test]
fn rotation_compression_order_and_a_pipe_make_no_difference() {
    let (log, clean) = (blog(), report(blog()));
    let part = |offset| log.lines().rev().skip(offset).step_by(4).map(|line| format!("{line}\r\n")).collect::<String>();
    let folder = with_log(format!("\u{feff}\n{}", part(0)));
    let path = |name| folder.0.path().join(name);
    fs::write(path("access.log.1"), zstd::encode_all(part(1).as_bytes(), 1).unwrap()).unwrap();
    fs::write(path("access.log.2.gz"), [gzip(&part(2)), gzip(&part(3))].concat()).unwrap();
    let rotated = predict(&folder, "access.log.2.gz access.log ./access.log access.log.1");
    assert_eq!((figures(&rotated), &rotated["warnings"]), (figures(&clean), &json!([])));

    fs::write(path("all.gz"), gzip(&log)).unwrap();
    let piped = folder.command("bench --log - --json").stdin(File::open(path("all.gz")).unwrap()).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&piped.stdout).unwrap(), clean);
    let utf16: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(report(utf16), clean);
}

#[test]
fn broken_lines_are_counted_and_skipped() {
    let junk = [b"not a request\n{\"msg\":1}\n\xff\xfe\xfd\n".as_slice(), &vec![b'x'; 3 << 20], b"\n"].concat();
    let folder = with_log([&[0; 100_000], blog().as_bytes(), &junk].concat());
    let cut = gzip(&hourly(3, FIREFOX, "/about/", 90, |_| (200, 5000)));
    fs::write(folder.0.path().join("cut.gz"), &cut[..cut.len() / 2]).unwrap();
    let (dirty, clean) = (predict(&folder, "access.log cut.gz"), report(blog()));
    assert_eq!(figures(&dirty), figures(&clean));
    let lines = &dirty["lines"];
    assert_eq!(lines["skipped_as"], json!({"unknown_format": 2, "not_utf8": 1, "too_long": 1, "cut_short": 1}));
    assert_eq!(lines["first_skipped"], "line 203 of \"access.log\"");
    assert!(lines["read"].as_u64().unwrap() > 202 && dirty["warnings"][1].as_str().unwrap().contains("cut.gz"));
}

#[test]
fn a_stray_date_does_not_stretch_the_period() {
    let stray = "192.0.2.9 - - [02/Jan/1970:00:00:00 +0000] \"GET / HTTP/1.1\" 200 5\n";
    assert_eq!(report(blog() + stray)["period"]["seconds"], 95 * HOUR);
}

#[test]
fn feeds_are_known_by_their_readers_too_and_what_else_readers_fetch_is_no_feed() {
    let ok = |_| (200, 9000);
    let log = [
        hourly(1, MINIFLUX, "/latest", 5, ok),
        hourly(2, "curl/8", "/latest?utm_source=mail", 2, ok),
        hourly(1, MINIFLUX, "/podcast.xml", 1, ok),
        hourly(1, MINIFLUX, "/post?utm_medium=feed", 5, ok),
        hourly(1, MINIFLUX, "/post.html", 5, ok),
        hourly(1, MINIFLUX, "/episode.mp3", 5, ok),
        hourly(1, MINIFLUX, "/", 5, ok),
        hourly(3, FIREFOX, "/", 5, ok),
        hourly(3, FIREFOX, "/feed", 30, |hour| (200, 9000 + hour as u32)),
        hourly(4, "Googlebot/2.1", "/sitemap.xml", 5, ok),
        hourly(5, "UptimeRobot/2.0", "/health", 50, ok),
        hourly(6, "scanner", "/rss.xml", 5, |_| (404, 150)),
    ];
    let report = report(log.concat());
    assert_eq!((urls(&report), &report["today"]["requests"]), (vec!["/latest", "/podcast.xml"], &json!(8)));
}

#[test]
fn a_broken_off_download_or_a_rebuild_is_no_change() {
    let log = hourly(1, "curl/8", "/feed", 9, |hour| (200, if hour == 4 { 16_384 } else { 80_000 }))
        + &hourly(
            2,
            MINIFLUX,
            "/feed",
            9,
            |hour| if hour % 3 == 0 { (200, 20_000 + hour as u32 / 3) } else { (304, 0) },
        );
    assert_eq!(report(log)["feeds"][0]["changes"], 0);
}

#[test]
fn a_feed_that_differs_at_every_poll_is_never_throttled() {
    let report = report(hourly(1, "curl/8", "/feed", 99, |hour| (200, 9000 + 100 * hour as u32)));
    assert_eq!((&report["feeds"][0]["changes"], bytes(&report, "throttle")), (&json!(98), bytes(&report, "defaults")));
}

#[test]
fn no_address_token_or_control_character_is_printed() {
    let (token, ok) = ("9f86d081884c7d659a2f", |_| (200, 9000));
    let log = [
        hourly(1, MINIFLUX, "/feed?token=hunter2&u=hunter2", 30, ok),
        hourly(1, MINIFLUX, &format!("/{token}/feed"), 30, |_| (404, 9)),
        hourly(1, MINIFLUX, &format!("/{}/feed?{token}", "a-b/".repeat(72)), 30, ok),
        hourly(1, MINIFLUX, "/feed", 30, ok).replace(" - - ", " - hunter2 "),
        hourly(1, MINIFLUX, "/by/192.0.2.1/feed", 30, ok),
        hourly(1, MINIFLUX, "/feed", 30, ok).replace("192.0.2.1", "192.0.2.7 10.0.0.1"),
        hourly(1, MINIFLUX, "/\u{1b}[2J\u{9b}\u{202e}\\\"/feed", 30, |_| (404, 9)),
        hourly(1, MINIFLUX, "/${HOME}/feed", 30, |_| (404, 9)),
        hourly(1, &format!("{token} (hunter2)"), "/feed", 30, ok),
        hourly(1, "host192.0.2.1 \u{1b}[2J", "/feed", 30, ok),
        "192.0.2.1 hunter2 is broken\n".to_owned(),
    ];
    let folder = with_log(log.concat());
    assert_eq!(predict(&folder, "access.log")["feed_count"], 7);
    for args in ["bench --log access.log", "bench --log access.log --json"] {
        let printed = folder.run(args).stdout;
        assert!(printed.chars().all(|each| each == '\n' || matches!(each, ' '..='~')), "{printed}");
        for secret in ["hunter2", &token[..6], "192.0.2", "10.0.0.1", "gone = "] {
            assert!(!printed.contains(secret), "{secret}: {printed}");
        }
    }
}

#[test]
fn only_fetch_makes_requests_and_only_for_public_feeds_of_the_site() {
    let [site, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [site_address, other_address] = [&site, &other].map(|listener| listener.local_addr().unwrap());
    let ok = |_| (200, 9000);
    let log = hourly(1, MINIFLUX, "/feed?token=abc", 9, ok)
        + &hourly(1, MINIFLUX, &format!("http://{other_address}//localhost:{}/feed", other_address.port()), 9, ok);
    let folder = with_log(log);
    predict(&folder, "access.log");

    let server = std::thread::spawn(move || {
        let (mut socket, mut request) = (site.accept().unwrap().0, [0; 4096]);
        let length = std::io::Read::read(&mut socket, &mut request).unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\n<html>").unwrap();
        String::from_utf8_lossy(&request[..length]).into_owned()
    });
    let report = predict(&folder, &format!("access.log --fetch http://{site_address}"));
    assert!(server.join().unwrap().starts_with("GET //localhost:"));
    let warnings = report["warnings"].to_string();
    assert!(warnings.matches("Not fetched").count() == 1 && warnings.contains("is not a feed"), "{warnings}");
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err());
}

#[test]
fn a_log_without_feeds_says_so_and_a_wrong_file_is_refused() {
    let outcome = with_log(hourly(1, FIREFOX, "/", 3, |_| (200, 9))).run("bench --log access.log");
    assert!(outcome.status == Some(0) && outcome.stdout.contains("none is for a feed"), "{}", outcome.stdout);

    for (bytes, words) in [
        (b"".as_slice(), "the log is empty"),
        (b"2024/01/01 [error] 7#7: oops\n", "no line is a request in a known format"),
        (b"\xfd7zXZ\0", "compressed with xz"),
    ] {
        with_log(bytes).run("bench --log access.log").assert_fails(2, words);
    }
    let folder = with_log(blog());
    for (args, words) in [
        ("--log access.log missing.log", "cannot read \"missing.log\""),
        ("--log .", "it is a folder"),
        ("--log access.log --html a.html", "cannot be used with"),
        ("--fetch http://127.0.0.1:9", "--log"),
        ("--log access.log --fetch blog.example", "not a URL"),
    ] {
        folder.run(&format!("bench {args}")).assert_fails(2, words);
    }
}
