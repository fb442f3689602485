//! Advice on feeds that are polled more than they change.

use std::time::Duration;

use super::context::{BODILESS_BYTES, FeedContext};
use super::{Finding, words};
use crate::config::{Hints, Throttle};
use crate::core::time::{DAY, Time};

const ADAPTIVE: &str = "hints = \"adaptive\"";
const DORMANT: &str = "dormant_after = \"1y\"";
const THROTTLE: &str = "throttle = \"on\"";

const QUIET_AFTER: Duration = Duration::from_secs(30 * DAY.as_secs());
const YEAR: Duration = Duration::from_secs(365 * DAY.as_secs());
const WEEK: Duration = Duration::from_secs(7 * DAY.as_secs());

pub fn inactive(feed: &FeedContext<'_>) -> Option<Finding> {
    let (settings, silence) = (feed.settings, feed.now.since(Time::from_seconds(feed.row.last_post)));
    let lacks_hints = settings.hints == Hints::Off && !feed.has_hint;
    let (obeying, assumes) = words::obedience(feed.readers.obeys_hints, "obey hints");
    let saving = |interval| {
        let polls_left = feed.pollers() * feed.observed().div_duration_f64(interval);
        let (polls, sent) = (feed.row.traffic.requests as f64, feed.row.traffic.sent as f64);
        let spared = 1.0 - polls_left / polls.max(1.0);
        feed.saving(feed.monthly(polls) * spared * obeying, feed.monthly(sent) * spared * obeying)
    };
    if silence >= YEAR && settings.dormant_after == Duration::MAX {
        return Some(Finding {
            kind: "dormant",
            finding: format!("Dormant for {}", words::duration(silence)),
            remedy: "Ask readers to come once a week. If the feed wakes, its first post may reach them a week late."
                .to_owned(),
            keys: if lacks_hints {
                format!("{ADAPTIVE}\nmax_interval = \"1w\"\n{DORMANT}")
            } else {
                DORMANT.to_owned()
            },
            saving: saving(WEEK),
            assumes: format!("{assumes}, and that those then poll once a week"),
        });
    }
    (silence >= QUIET_AFTER && lacks_hints).then(|| Finding {
        kind: "quiet",
        finding: format!("No new post for {}", words::duration(silence)),
        remedy:
            "Tell readers to poll less often while it is quiet. Its next post may reach them up to `max_interval` late."
                .to_owned(),
        keys: ADAPTIVE.to_owned(),
        saving: saving(settings.max_interval),
        assumes: format!("{assumes}, and that the silence is long enough, for this feed, to reach `max_interval`"),
    })
}

pub fn wasteful(feed: &FeedContext<'_>) -> Option<Finding> {
    let (row, settings) = (feed.row, feed.settings);
    let (refused, bytes, finding, assumes) = match settings.throttle {
        Throttle::On => return None,
        Throttle::DryRun => (
            row.traffic.would_throttle as f64,
            row.traffic.would_throttle_sent as f64,
            format!("The dry run would have refused {} needless downloads", row.traffic.would_throttle),
            "the requests that the dry run counted are refused",
        ),
        Throttle::Off => {
            let downloads = row.unconditional as f64;
            let clients = (feed.pollers() * downloads / row.traffic.requests.max(1) as f64).ceil();
            let refills = feed.observed().div_duration_f64(settings.throttle_interval);
            let refused = downloads - clients * (settings.throttle_burst as f64 + feed.versions + refills);
            (
                refused,
                refused * row.unconditional_sent as f64 / downloads.max(1.0),
                format!("Downloaded in full {} times by readers that never ask if it has changed", row.unconditional),
                "all clients poll equally often; `throttle = \"dry-run\"` would count exactly",
            )
        }
    };
    (refused >= 1.0).then(|| Finding {
        kind: "wasteful",
        finding,
        remedy: "Answer 429 to clients that download the unchanged feed again and again. Some readers show that as an error."
            .to_owned(),
        keys: THROTTLE.to_owned(),
        saving: feed.saving(0.0, feed.monthly(bytes - refused * BODILESS_BYTES)),
        assumes: assumes.to_owned(),
    })
}
