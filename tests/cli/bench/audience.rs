//! The bill of a whole audience: on the wire, under each remedy, and with an operator's configuration.

use std::net::TcpListener;

use serde_json::Value;

use super::{Folder, HOUR, feed, line};

const DAY: u64 = 24 * HOUR;

fn bill<'a>(report: &'a Value, remedy: &str) -> &'a Value {
    report["feeds"][0]["remedies"].as_array().unwrap().iter().find(|bill| bill["remedy"] == remedy).unwrap()
}

fn group<'a>(bill: &'a Value, reader: &str, hints: &str) -> &'a Value {
    bill["groups"].as_array().unwrap().iter().find(|it| it["reader"] == reader && it["hints"] == hints).unwrap()
}

fn number(value: &Value, pointer: &str) -> f64 {
    value.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {value}"))
}

/// One new post, half an hour before the 240th poll.
fn ten_days() -> Folder {
    Folder::with_history("h", &[(0, 3), (10 * DAY - HOUR / 2, 4)])
}

#[test]
fn the_wire_adds_connections_to_the_messages() {
    let folder = ten_days();
    let [https, http] = ["", " --plain-http"].map(|flag| folder.bench(&format!("h --remedies defaults{flag}")));
    let [https, http] = [&https, &http].map(|report| &line(report, "conditional-gzip")["counted"]);
    assert_eq!(https["bytes"], http["bytes"]);
    let per_poll = |counts| number(counts, "/wire_bytes/deltafeed/connections") / 240.0;
    assert!((2500.0..3500.0).contains(&per_poll(https)) && (150.0..300.0).contains(&per_poll(http)), "{https}{http}");
    assert_eq!(
        number(https, "/wire_bytes/deltafeed/heads"),
        number(https, "/bytes/deltafeed") - number(https, "/body_bytes/deltafeed")
    );
}

#[test]
fn the_audience_is_the_weighted_sum_of_its_readers() {
    let report = ten_days().bench("h --remedies defaults");
    let bodies = |reader| number(line(&report, reader), "/wire_per_month/deltafeed/bodies");
    let expected = 0.3 * bodies("always-gzip") + 0.55 * bodies("conditional-gzip") + 0.15 * bodies("feed-gzip");
    assert!((number(bill(&report, "defaults"), "/wire_per_month/deltafeed/bodies") - expected).abs() < 5.0);
}

#[test]
fn each_reader_obeys_hints_in_its_own_way_and_pays_with_delay() {
    let folder = ten_days();
    folder.write("proxy.toml", "[[upstream]]\nurl = 'http://blog.example'\nhints = '14h'");
    let report = folder.bench("h --config proxy.toml --remedies defaults");
    let of = |hints| group(bill(&report, "config"), "conditional-gzip", hints);
    let readers = ["ignored", "latest_answer", "latest_body", "after_body"].map(of);
    assert_eq!(readers.map(|it| number(it, "/polls")), [240.0, 17.0, 48.0, 227.0]);
    assert_eq!(readers.map(|it| number(it, "/late/most_seconds") / 3600.0), [0.5, 12.5, 0.5, 0.5]);
    // nginx gives no hints, so it is polled as often as before.
    let nginx = |remedy| &bill(&report, remedy)["wire_per_month"]["nginx"];
    assert_eq!(nginx("config"), nginx("defaults"));
}

#[test]
fn a_throttled_reader_goes_on_paying_for_connections() {
    let report = ten_days().bench("h --remedies throttle --mix always-gzip=1,always=1");
    for reader in ["always-gzip", "always"] {
        let [before, after] = ["defaults", "throttle"].map(|remedy| group(bill(&report, remedy), reader, "ignored"));
        // It gets the burst of 20, one download in each six hours after its second, and the new version.
        assert_eq!(number(after, "/polls") - number(after, "/throttled"), 20.0 + 39.0 + 1.0, "{reader}");
        assert_eq!(before["wire_bytes"]["connections"], after["wire_bytes"]["connections"]);
    }
}

#[test]
fn catch_up_for_all_and_a_window_bring_conditional_readers_what_scrolled_off() {
    let versions: Vec<_> = (0..=6).map(|day| (day * DAY, 3 + day)).collect();
    let report = Folder::with_history("h", &versions).bench("h --every 1w --remedies catch-up,window");
    let missed = |remedy| number(group(bill(&report, remedy), "conditional-gzip", "ignored"), "/missed");
    assert_eq!(["defaults", "catch-up", "window"].map(missed), [3.0, 0.0, 0.0]);
}

#[test]
fn a_window_saves_bytes_and_leaves_old_posts_out() {
    let folder = Folder::new();
    folder.write("h/0.xml", &feed(3, 0));
    folder.write("h/1.xml", &feed(4, 0));
    folder.write("proxy.toml", "[[upstream]]\nurl = 'http://blog.example'\nwindow = '1h'\nwindow_items = 1");
    let report = folder.bench("h --config proxy.toml --remedies defaults --mix always=1");
    let config = bill(&report, "config");
    assert_eq!((number(config, "/left_out"), number(config, "/missed")), (2.0, 0.0));
    assert!(number(config, "/shares/bodies_of_plain") < 0.4, "{config}");
}

#[test]
fn a_burst_in_the_window_is_paid_for_only_until_it_lapses() {
    // Posts 4 to 6 scroll off an hour after they came, and then the feed is silent for a year.
    let versions = [(0, 3), (30 * DAY, 6), (30 * DAY + HOUR, 9), (395 * DAY, 9)];
    let report = Folder::with_history("h", &versions).bench("h --remedies window --mix always=1");
    let bodies = number(bill(&report, "window"), "/shares/bodies_of_plain");
    assert!((1.01..1.03).contains(&bodies), "{bodies}");
}

#[test]
fn a_configuration_lends_its_feed_settings_and_its_chain_and_nothing_else() {
    let (folder, taken) = (ten_days(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, origin) = (taken.local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let site = format!("http://{}", origin.local_addr().unwrap());
    let link = "<title>t</title><link xmlns='http://www.w3.org/2005/Atom' rel='self' href='https://blog.example/rss'/>";
    for (seconds, newest) in [(0, 3), (10 * DAY - HOUR / 2, 4)] {
        folder.write(&format!("h/{seconds}.xml"), &feed(newest, 0).replace("<title>t</title>", link));
    }
    let certificate = rcgen::generate_simple_self_signed(["blog.example".to_owned()]).unwrap().cert;
    folder.write("chain.pem", &certificate.pem().repeat(2));
    let config = format!(
        "listen = '{address}'\n[admin]\nlisten = '{address}'\n[log]\naccess = 'access.log'\n\
         [tls]\nlisten = '{address}'\nacme_hosts = ['blog.example']\nacme_directory = 'https://{}/'\n\
         certificate = [{{ chain = 'chain.pem', key = 'absent.pem' }}]\n\
         [[upstream]]\nurl = '{site}'\nhosts = ['shop.example']\ngone = true\n\
         [[upstream]]\nurl = '{site}'\nhosts = ['blog.example']\nhub = '{site}/hub'\n\
         [[upstream.feed]]\npath = '/rss'\nthrottle = 'on'\n",
        origin.local_addr().unwrap()
    );
    folder.write("proxy.toml", &config);
    let before = folder.files();
    let run = "h --config proxy.toml --remedies defaults";
    let throttled = |report: &Value| number(line(report, "always-gzip"), "/counted/throttled");
    let report = folder.bench(&format!("{run} --feed-url https://blog.example/rss"));
    assert_eq!(
        (throttled(&report), &report["connections"]["chain_bytes"]),
        (180.0, &(2 * certificate.der().len()).into())
    );
    assert_eq!(throttled(&folder.bench(&format!("{run} --feed-url https://blog.example/atom"))), 0.0);

    assert_eq!(folder.files(), before);
    origin.set_nonblocking(true).unwrap();
    assert_eq!(origin.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    let fails = |more: &str, words| folder.run(&format!("bench {run}{more}")).assert_fails(2, words);
    fails("", "several upstreams");
    fails(" --feed-url https://other.example/", "no upstream");
    fails(" --feed-url https://shop.example/", "is gone");
    folder.write("chain.pem", "hello");
    fails("", "no certificate");
}

#[test]
fn behind_another_server_connections_cost_what_they_did() {
    let folder = ten_days();
    folder.write("proxy.toml", "trusted_proxies = ['127.0.0.1']\n[[upstream]]\nurl = 'http://blog.example'");
    let report = folder.bench("h --config proxy.toml --remedies defaults");
    let wire = &bill(&report, "config")["wire_per_month"];
    assert_eq!(wire["deltafeed"]["connections"], wire["nginx"]["connections"]);
}

#[test]
fn every_setting_that_changes_the_answers_can_be_replayed() {
    let versions: Vec<_> = (0..=4).map(|step| (step * 30 * HOUR, 3 + 2 * step)).collect();
    let folder = Folder::with_history("h", &versions);
    for keys in [
        "bypass = true",
        "private = true",
        "refresh = '1d'",
        "deltas = false\ncompress = false",
        "views = true\ntombstones = true\npage_items = 1",
        "dormant_after = '1d'\nthrottle = 'dry-run'",
        "ignore = ['description']\ncatch_up = false",
        "max_feed_size = '1KiB'",
    ] {
        folder.write("proxy.toml", &format!("[[upstream]]\nurl = 'http://blog.example'\n{keys}"));
        let report = folder.bench("h --config proxy.toml --remedies defaults --every 3h");
        assert_eq!(number(bill(&report, "config"), "/missed"), 0.0, "{keys}");
    }
}

#[test]
fn the_text_and_the_page_open_with_the_same_sentence() {
    let folder = ten_days();
    let outcome = folder.run("bench h --remedies throttle --html page.html");
    let sentence = outcome.stdout.split("\n\n").next().unwrap().replace('\n', " ");
    assert!(
        sentence.contains("% less) at its defaults, and ") && sentence.ends_with("with the throttle."),
        "{sentence}"
    );
    let page = std::fs::read_to_string(folder.0.path().join("page.html")).unwrap();
    assert!(page.contains(&format!("<body>\n<h1>{sentence}</h1>")), "{page}");
}
