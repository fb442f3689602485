//! The report. Its fields are the members of `--json`, and its `Display` is the text for a terminal.

mod config;
mod notes;
mod text;

use jiff::Timestamp;
use serde::Serialize;

use super::collect::Log;
use super::fetch::Fetched;
use super::poll::Facts;
use super::predict::{Estimate, Predictor, Remedies};
use super::read::Lines;
use super::traffic::{Counts, FeedRow, ReaderRow, Traffic};
use crate::core::cost::{Transport, WireBytes};

/// Each remedy has a price, so it is recommended only if it saves this share of what the defaults leave.
const WORTHWHILE: f64 = 0.02;

/// All bytes are those of the period, on the wire.
#[derive(Serialize)]
pub struct Report {
    summary: String,
    period: Period,
    lines: Lines,
    /// The traffic has been through deltafeed, so the defaults' saving is in `today` already.
    behind_deltafeed: bool,
    today: Today,
    savings: Savings,
    feed_count: u64,
    feeds: Vec<FeedRow>,
    reader_count: usize,
    readers: Vec<ReaderRow>,
    config: String,
    /// What the figures rest on.
    assumptions: Vec<String>,
    /// What was skipped, and which bounds were hit.
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Period {
    from: String,
    to: String,
    /// The time covered, without gaps of over a week.
    seconds: u64,
}

#[derive(Serialize)]
struct Today {
    #[serde(flatten)]
    counts: Counts,
    wire: WireBytes,
}

/// Each remedy stands alone on top of the defaults, except that `dormant` includes `hints`.
#[derive(Serialize)]
struct Savings {
    defaults: Saving,
    throttle: Saving,
    hints: Saving,
    window: Saving,
    dormant: Saving,
    gone: Saving,
    /// `throttle`, `hints` and `window` together.
    all: Saving,
    /// With `config`.
    recommended: Saving,
}

#[derive(Serialize)]
struct Saving {
    wire_bytes: u64,
    wire_bytes_range: [u64; 2],
    wire: WireBytes,
    /// A share of today's bytes.
    saving: f64,
    saving_range: [f64; 2],
}

impl Saving {
    fn new(estimate: Estimate, today: u64) -> Self {
        let saving =
            |bytes: u64| if today == 0 { 0.0 } else { (1e4 - 1e4 * bytes as f64 / today as f64).round() / 1e4 };
        let [fewest, most] = estimate.range();
        Self {
            wire_bytes: estimate.likely.total(),
            wire_bytes_range: [fewest, most],
            wire: estimate.likely,
            saving: saving(estimate.likely.total()),
            saving_range: [saving(most), saving(fewest)],
        }
    }
}

fn date(seconds: u32) -> String {
    Timestamp::from_second(seconds.into()).unwrap_or_default().to_string()
}

impl Report {
    pub fn new(log: Log, traffic: Traffic, fetched: &Fetched, transport: Transport) -> Self {
        let predictor = Predictor { log: &log, traffic: &traffic, fetched, transport };
        let all = Remedies::THROTTLE | Remedies::HINTS | Remedies::WINDOW;
        let plans = [
            Remedies::empty(),
            Remedies::THROTTLE,
            Remedies::HINTS,
            Remedies::WINDOW,
            Remedies::HINTS | Remedies::DORMANT,
            Remedies::GONE,
            all,
        ];
        let prediction = predictor.predict(plans);
        let [defaults, throttle, hints, window, dormant, gone, together] = prediction.estimates;

        let pays = |with: Estimate, without: Estimate| {
            without.likely.total().saturating_sub(with.likely.total()) as f64
                > WORTHWHILE * defaults.likely.total() as f64
        };
        let mut chosen = Remedies::empty();
        chosen.set(Remedies::THROTTLE, pays(throttle, defaults));
        chosen.set(Remedies::WINDOW, pays(window, defaults));
        chosen.set(Remedies::DORMANT, pays(dormant, hints));
        chosen.set(Remedies::HINTS, pays(hints, defaults) || pays(dormant, hints));
        let recommended = match plans.iter().position(|plan| *plan == chosen) {
            Some(at) => prediction.estimates[at],
            None => predictor.predict([chosen]).estimates[0],
        };

        let saving = |estimate| Saving::new(estimate, traffic.total.wire_bytes);
        let mut report = Self {
            summary: String::new(),
            period: Period {
                from: date(log.period.first),
                to: date(log.period.last),
                seconds: log.period.covered.as_secs(),
            },
            behind_deltafeed: traffic.facts.contains(Facts::PROXIED) && saving(defaults).saving < WORTHWHILE,
            savings: Savings {
                defaults: saving(defaults),
                throttle: saving(throttle),
                hints: saving(hints),
                window: saving(window),
                dormant: saving(dormant),
                gone: saving(gone),
                all: saving(together),
                recommended: saving(recommended),
            },
            config: config::write(chosen, &log, &traffic),
            assumptions: notes::assumptions(&predictor, &prediction),
            warnings: notes::warnings(&log, &traffic, fetched),
            lines: log.lines,
            today: Today { counts: traffic.total, wire: traffic.wire },
            feed_count: traffic.feed_count,
            feeds: traffic.feeds,
            reader_count: traffic.reader_count,
            readers: traffic.readers,
        };
        report.summary = report.summary();
        report
    }
}
