//! The byte goals, on recorded histories of real feeds. Settings are the defaults unless a test names a remedy.
//!
//! `DELTAFEED_CORPUS` names a folder of histories. `DELTAFEED_FLOORS` names a table of the body bytes that a model of
//! the design sends on each, to a reader that polls after every change, its first download left out.
//!
//! A test named `regression_guard_…` stands where a goal is missed. It keeps the measured figure from getting worse.
#![cfg(test)]

mod figures;

use figures::{AT_EVERY_CHANGE, FLOORS, Floors, HOURLY, group, median};

/// The history on which `feed` deltas miss their goals.
///
/// Its version 12 has a mismatched tag, so it goes whole. So does version 13, because a reader may have refused
/// version 12 and still kept its tag.
const MISSED: &str = "podcast-aufeinohr";

fn body_bytes(floors: &Floors, reader: &str) -> u64 {
    AT_EVERY_CHANGE.count(floors, reader, "/body_bytes/deltafeed")
}

fn all_but_missed() -> impl Iterator<Item = &'static Floors> {
    FLOORS.iter().filter(|floors| floors.history != MISSED)
}

fn all_but_podcasts() -> impl Iterator<Item = &'static Floors> {
    FLOORS.iter().filter(|floors| !floors.is_podcast())
}

#[track_caller]
fn assert_within(histories: impl Iterator<Item = &'static Floors>, reader: &str, percent: u64, column: &str) {
    let excess = |floors: &Floors| {
        let (sent, limit) = (body_bytes(floors, reader), floors.of(column) * (100 + percent) / 100);
        (sent > limit).then(|| format!("{}: {sent} bytes, over {limit}", floors.history))
    };
    let over: Vec<_> = histories.filter_map(excess).collect();
    assert!(over.is_empty(), "{reader}: {over:#?}");
}

#[track_caller]
fn assert_times_fewer_than_nginx(reader: &str, goal: f64) {
    let times = 1.0 / median(FLOORS.iter().map(|it| body_bytes(it, reader) as f64 / it.of("nginx") as f64));
    assert!(times >= goal, "{reader}: a median of {times} times fewer");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn feed_deltas_with_brotli() {
    assert_within(all_but_missed(), "feed-br", 3, "delta_br");
    assert_times_fewer_than_nginx("feed-br", 6.0);
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn feed_deltas_with_gzip() {
    assert_within(all_but_missed(), "feed-gzip", 0, "delta_gzip");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn regression_guard_for_feed_deltas_on_the_history_that_misses_its_floors() {
    let floors = FLOORS.iter().find(|floors| floors.history == MISSED).expect(MISSED);
    for (reader, measured) in [("feed-gzip", 25_464), ("feed-br", 22_460)] {
        let sent = body_bytes(floors, reader);
        assert!(sent <= measured, "{reader}: {sent} bytes, over {measured}");
    }
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn readers_without_a_im() {
    assert_within(FLOORS.iter(), "conditional-br", 3, "stamps_br");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn dictionary_compression() {
    for reader in ["dcz", "dcb"] {
        assert_within(FLOORS.iter(), reader, 0, "dictionary");
        assert_times_fewer_than_nginx(reader, 24.0);
    }
}

/// The 304s for `dcz` and `dcb` miss this goal, because they must repeat the longer `Vary`.
#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn a_304_without_a_dictionary_is_small() {
    for reader in ["feed-gzip", "feed-br"] {
        let largest = FLOORS.iter().map(|floors| HOURLY.count(floors, reader, "/largest_304")).max().unwrap();
        assert!((1..=120).contains(&largest), "{reader}: {largest} bytes");
    }
}

/// The median, over all histories, of the bytes that an hourly reader gets as a share of nginx's.
fn hourly_share(reader: &str) -> f64 {
    let bytes = |floors, of: &str| HOURLY.count(floors, reader, &format!("/bytes/{of}")) as f64;
    median(FLOORS.iter().map(|floors| bytes(floors, "deltafeed") / bytes(floors, "nginx")))
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn the_total_bytes_of_an_hourly_delta_reader_with_brotli() {
    let share = hourly_share("feed-br");
    assert!(share <= 0.4, "{share} of nginx's");
}

/// The goal of 0.4 is missed with gzip. The traffic of a feed that seldom changes is mostly 304s, which cost 0.65 of
/// nginx's, and such a feed is the median.
#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn regression_guard_for_the_total_bytes_of_an_hourly_delta_reader_with_gzip() {
    let share = hourly_share("feed-gzip");
    assert!(share <= 0.5, "{share} of nginx's");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn the_wire_bytes_of_a_reader_without_validators_with_a_short_window() {
    let readers = all_but_podcasts().map(|floors| group(HOURLY.bill(floors, "window"), "always-gzip"));
    let share = median(readers.map(|reader| reader["wire_share_of_nginx"].as_f64().unwrap()));
    assert!(share <= 0.75, "{share} of nginx's");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn the_wire_bytes_of_the_audience_with_all_remedies() {
    let bills = all_but_podcasts().map(|floors| HOURLY.bill(floors, "all"));
    let share = median(bills.map(|bill| bill["shares"]["wire_of_nginx"].as_f64().unwrap()));
    assert!(share <= 0.5, "{share} of nginx's");
}

#[test]
#[ignore = "needs DELTAFEED_CORPUS and DELTAFEED_FLOORS"]
fn with_a_short_window_no_reader_misses_more_than_at_the_origin() {
    for floors in all_but_podcasts() {
        let (history, bill) = (&floors.history, HOURLY.bill(floors, "window"));
        for reader in ["always-gzip", "conditional-gzip", "feed-gzip"].map(|name| group(bill, name)) {
            let [missed, directly] = ["missed", "missed_directly"].map(|name| reader[name].as_u64().unwrap());
            assert!(missed <= directly, "{history}: {reader}");
        }
    }
}
