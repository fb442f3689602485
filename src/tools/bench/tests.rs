//! The bench's own checks: that its shortcuts change no figure, and that a wrong answer is noticed.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use indicatif::ProgressBar;

use super::audience::{Audience, USUAL_OBEYING};
use super::counts::{Connection, ReplayResult};
use super::history::{History, Source, Version};
use super::poller::CountedResponse;
use super::promises::Promises;
use super::reader::{Context, Reader};
use super::replay::Replay;
use super::sample::Posts;
use super::schedule::Schedule;
use super::setup::{CONFIGURED, Setup};
use super::{kind, testbed};
use crate::core::cost::{Server, Transport};
use crate::core::time::{DAY, HOUR, MINUTE};

/// A blog that has posted daily. Each version is its hours after the tenth post, and its newest post.
fn blog(versions: &[(u32, usize)]) -> History {
    let opened = UNIX_EPOCH + 20_000 * DAY;
    let version = |&(hours, newest): &(u32, usize)| {
        let built = opened + 10 * DAY + HOUR * hours + MINUTE * (hours % 60);
        let feed = Posts::new(opened, DAY).feed(newest, built, |_| String::new());
        Version::new(format!("hour {hours}"), built.into(), feed.into())
    };
    History { name: "blog".to_owned(), source: Source::Sample, versions: versions.iter().map(version).collect() }
}

fn setup(keys: &str) -> Setup {
    Setup { remedy: &CONFIGURED, settings: testbed::settings(keys).unwrap() }
}

/// Returns the audience's replay with repeated polls multiplied out, and with every poll sent.
async fn both_ways(history: &History, every: &str, keys: &str) -> (ReplayResult, ReplayResult) {
    let setup = setup(keys);
    let schedule = Schedule::new(history, every.parse().unwrap(), setup.refresh());
    let mix = kind::USUAL_MIX.into_iter().flat_map(kind::share).collect();
    let groups = Audience { mix, obeying: USUAL_OBEYING }.groups();
    let readers: Vec<_> = groups.iter().map(|group| (group.kind, group.hints)).collect();
    let connection = Connection { transport: Transport::USUAL, server: Server::Deltafeed };
    let run = async |skips_repeats| {
        let replay = Replay { skips_repeats, ..Replay::new(history, &schedule, &setup, connection) };
        replay.run(&readers, &ProgressBar::hidden()).await.unwrap()
    };
    let (quick, full) = (run(true).await, run(false).await);
    assert!(quick.summary.polls_sent * 3 < full.summary.polls_sent * 2, "{keys}: {}", quick.summary.polls_sent);
    (quick, full)
}

#[tokio::test]
async fn multiplying_polls_out_changes_no_count() {
    // The second version changes only a stamp, so the throttle's allowance goes on across it.
    let history = blog(&[(0, 10), (150, 10), (290, 11), (292, 12), (400, 13)]);
    for (every, keys) in [
        ("1h", "throttle = 'on'\nhints = '7h'\nwindow = '3d'"),
        ("90m", "throttle = 'on'\nthrottle_burst = 3\nthrottle_interval = '4h'"),
        ("2h", "refresh = '2h'\ncatch_up = 'all'"),
    ] {
        let (quick, full) = both_ways(&history, every, keys).await;
        for ((kind, hints, quick), (.., full)) in quick.readers.iter().zip(&full.readers) {
            assert_eq!(quick.worse_off, [""; 0]);
            let [quick, full] = [quick, full].map(|counts| serde_json::to_value(counts).unwrap());
            assert_eq!(quick, full, "{keys}: {}, {hints:?}", kind.name);
        }
    }
}

#[tokio::test]
async fn multiplying_polls_out_follows_hints_that_rise_in_a_silence() {
    let history = blog(&[(0, 10), (1000, 11), (1030, 12)]);
    let (quick, full) = both_ways(&history, "2h", "throttle = 'on'\nthrottle_burst = 5\nhints = 'adaptive'").await;
    for ((kind, hints, quick), (.., full)) in quick.readers.iter().zip(&full.readers) {
        let [quick, full] = [quick, full].map(|counts| counts.wire_bytes.deltafeed.total() as f64);
        // The rise is noticed up to a day late.
        assert!((quick / full - 1.0).abs() < 0.03, "{}, {hints:?}: {quick} against {full}", kind.name);
    }
}

fn answer(status: u16, body: &[u8]) -> CountedResponse {
    let (status, body) = (status.try_into().unwrap(), Bytes::copy_from_slice(body));
    CountedResponse { status, headers: Default::default(), body, sent: 0, received: 0 }
}

/// Returns the feed with only the items at these places.
fn with_items(version: &Version, places: &[usize]) -> Vec<u8> {
    let text = str::from_utf8(&version.body).unwrap();
    let (start, end) = (text.find("<item>").unwrap(), text.rfind("</item>").unwrap() + "</item>".len());
    let items: Vec<_> = text[start..end].split_inclusive("</item>").collect();
    let chosen: String = places.iter().map(|&place| items[place]).collect();
    [&text[..start], &chosen, &text[end..]].concat().into()
}

#[test]
fn wrong_answers_are_noticed() {
    let history = blog(&[(0, 10), (24, 11)]);
    let version = &history.versions[1];
    let is_taken = |keys: &str, status, body: &[u8]| {
        let context = Context { published: &history.versions, settings: &setup(keys).settings, now: version.time };
        Reader::new(kind::named("conditional").unwrap()).take(&answer(status, body), context).is_ok()
    };
    assert!(is_taken("", 200, &version.body));
    assert!(!is_taken("", 200, &version.body[1..]) && !is_taken("", 226, &version.body));
    assert!(!is_taken("throttle = 'on'", 429, b""));

    let subset = with_items(version, &[0, 1, 2]);
    assert!(is_taken("window = '2d'", 200, &subset));
    assert!(!is_taken("", 200, &subset) && !is_taken("catch_up = 'all'", 200, &subset));
    assert!(!is_taken("window = '2d'", 200, &with_items(version, &[0, 1, 1])));
    let reworded = String::from_utf8(subset).unwrap().replace("No. 11", "No. 12");
    assert!(!is_taken("window = '2d'", 200, reworded.as_bytes()));
}

#[test]
fn a_short_window_excuses_old_posts_and_no_others() {
    let (history, setup) = (blog(&[(0, 10), (24, 11)]), setup("window = '3d'\nwindow_items = 2"));
    let schedule = Schedule::new(&history, "1h".parse().unwrap(), Duration::ZERO);
    let promises = Promises::new(&history, &schedule, &setup);
    let mut reader = Reader::new(kind::named("conditional").unwrap());
    let mut is_content_with = |version: usize, places: &[usize]| {
        let (published, now) = (&history.versions[..=version], schedule.times[version] + HOUR * version as u32);
        let context = Context { published, settings: &setup.settings, now };
        reader.take(&answer(200, &with_items(&published[version], places)), context).unwrap();
        promises.are_kept(&reader, now)
    };
    assert!(!is_content_with(0, &[0, 1]));
    assert!(is_content_with(0, &[0, 1, 2]));
    assert!(!is_content_with(1, &[1, 2]));
    assert!(is_content_with(1, &[0]));
}
