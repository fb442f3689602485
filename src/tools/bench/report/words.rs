//! The report's sentences, which the terminal and the page share.

use super::bill::TotalBill;
use super::numbers::{grouped, size};
use super::{FeedReport, Report};
use crate::tools::bench::kind::{self, Strategy};
use crate::tools::bench::setup::{CONFIGURED, Remedy};

/// The saving in one sentence: at the defaults, and with the last of the other setups.
pub fn saving(report: &Report) -> String {
    let Some((defaults, others)) = report.remedies.split_first() else { return String::new() };
    let monthly = |bytes: u64| size(bytes as f64 * report.subscribers as f64);
    let clause = |bill: &TotalBill| {
        let change = match (100.0 * (1.0 - bill.shares.wire_of_nginx)).round() {
            0.0 => "about the same".to_owned(),
            less @ 0.0.. => format!("{less}% less"),
            less => format!("{}% more", -less),
        };
        format!("{} ({change}) {}", monthly(bill.figures.wire_per_month.deltafeed.total()), bill.remedy.phrase)
    };
    let subscribers = match report.subscribers {
        1 => "one subscriber".to_owned(),
        count => format!("{} subscribers", grouped(count)),
    };
    let feeds = match report.feeds.len() {
        1 => "this feed".to_owned(),
        count => format!("each of these {count} feeds"),
    };
    format!(
        "Where nginx sends {} a month for {subscribers} to {feeds}, deltafeed sends {}{}.",
        monthly(defaults.figures.wire_per_month.nginx.total()),
        clause(defaults),
        others.last().map(|bill| format!(", and {}", clause(bill))).unwrap_or_default()
    )
}

/// What the figures rest on.
pub fn assumptions(report: &Report) -> String {
    let whole: f64 = report.audience.mix.iter().map(|&(_, weight)| f64::from(weight)).sum();
    let part = |&(name, weight): &(&str, u32)| {
        let habit = match kind::named(name).map(|kind| kind.strategy) {
            Ok(Strategy::Always) => "send no validator",
            Ok(Strategy::Date | Strategy::Conditional) => "are conditional",
            _ => "ask for deltas",
        };
        format!("{:.0}% {habit} ({name})", 100.0 * f64::from(weight) / whole)
    };
    let mix: Vec<_> = report.audience.mix.iter().map(part).collect();
    let transport = match report.connections.chain_bytes {
        Some(chain) => format!("HTTPS connection, with a certificate chain of {} bytes", grouped(chain)),
        None => "HTTP connection".to_owned(),
    };
    let front = if report.connections.behind_server { " The server in front of deltafeed holds it." } else { "" };
    format!(
        "The audience is assumed. Of its readers, {}. They poll every {}, but {:.0}% of those with validators obey hints. \
         Each poll opens a new {transport}.{front}",
        mix.join(", "),
        report.every,
        100.0 * report.audience.obeying
    )
}

pub fn verdict(report: &Report) -> String {
    match report.faults().len() {
        0 => "No reader was worse off: after every poll, each had all the posts that its settings promise.".to_owned(),
        count => format!("FAILED: {count} of the readers were worse off than their settings promise."),
    }
}

pub fn history(feed: &FeedReport) -> String {
    let summary = &feed.summary;
    let (days, polls) = (summary.seconds as f64 / 86_400.0, grouped(summary.polls));
    let mut note = format!("{} versions, {} items, {days:.1} days, {polls} polls", summary.versions, summary.items);
    note.extend(summary.source.caveat().map(|caveat| format!("; {caveat}")));
    note
}

/// The setup under which each kind of reader was counted.
pub fn setup_of_kinds(report: &Report) -> &'static str {
    let is_configured = report.remedies.iter().any(|bill| *bill.remedy == CONFIGURED);
    if is_configured { CONFIGURED.phrase } else { "at the defaults" }
}

pub fn terms(report: &Report) -> Vec<(&'static str, String)> {
    let setting = |remedy: &Remedy| match remedy.keys {
        "" => remedy.effect.to_owned(),
        keys => format!("{} Set {}.", remedy.effect, keys.replace(" = ", "=").replace('\n', ", ")),
    };
    let fixed = |(term, meaning): (&'static str, &str)| (term, meaning.to_owned());
    let remedies = report.remedies.iter().map(|bill| (bill.remedy.name, setting(bill.remedy)));
    BASELINES.map(fixed).into_iter().chain(remedies).chain(COLUMNS.map(fixed)).collect()
}

const BASELINES: [(&str, &str); 2] = [
    ("plain", "An origin with no compression and no 304s. It is modelled."),
    ("nginx", "nginx with gzip and ETags. It is modelled, and checked against a real one."),
];

const COLUMNS: [(&str, &str); 14] = [
    ("bytes", "All that the server sends in 30 days, with IP, TCP and TLS. A reader's first download is left out."),
    ("connections", "Opening and closing a connection for each poll. Over HTTPS, most of that is the certificates."),
    ("heads", "The status line and headers of each response."),
    ("bodies", "The feeds themselves, with the packets that carry them."),
    ("origin requests", "What reaches your site. Subscribers share fetches, which is estimated from their polls."),
    ("missed", "Posts that came and went without reaching an average subscriber, over the whole history."),
    ("left out", "Old posts that a new subscriber does not get, because of a short window."),
    ("delay", "The time from a post's appearance until a subscriber has it."),
    ("always", "A reader that sends no validator (an ETag or a date), and so downloads the feed at every poll."),
    ("conditional", "A reader that sends a validator, and gets an empty 304 while nothing has changed."),
    ("feed", "A reader that also asks for deltas (A-IM: feed), and gets only the posts that it lacks."),
    ("-gzip, -br", "The best compression that the reader takes."),
    ("mix", "The mean of the kinds of reader, weighted as in the audience."),
    ("saved by", "Cheaper connections; 304s or 429s where nginx sends the feed; deltas; compression; shorter heads."),
];
