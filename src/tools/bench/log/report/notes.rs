//! The sentences that say what the figures rest on, and what is missing from them.

use crate::core::cost::Transport;
use crate::core::time::DAY;
use crate::tools::bench::log::collect::{Log, MAX_ADDRESSES};
use crate::tools::bench::log::fetch::Fetched;
use crate::tools::bench::log::poll::Facts;
use crate::tools::bench::log::predict::{Prediction, Predictor};
use crate::tools::bench::log::program::MAX_PROGRAMS;
use crate::tools::bench::log::traffic::Traffic;
use crate::tools::bench::report::grouped;
use crate::tools::client::printable;

/// A doubt is worth a sentence if it concerns one part in this many of the bytes.
const NOTABLE: u64 = 10;

/// Returns the sentences whose conditions hold.
fn those_that_hold<const N: usize>(sentences: [(bool, &str); N]) -> Vec<String> {
    sentences.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.to_owned()).collect()
}

pub fn assumptions<const N: usize>(predictor: &Predictor<'_>, prediction: &Prediction<N>) -> Vec<String> {
    let Predictor { traffic, fetched, transport, .. } = predictor;
    if traffic.feed_count == 0 {
        return Vec::new();
    }
    let has = |fact| traffic.facts.contains(fact);
    let is_notable = |bytes: u64| bytes * NOTABLE > traffic.total.wire_bytes;
    let connection = match transport {
        Transport::Http => "Each poll opens a connection, without TLS.",
        Transport::Https { .. } => {
            "Each poll opens a connection, as most readers' do: by HTTPS, unless the log shows plain HTTP."
        }
    };
    let measured = format!("Fetched from the site, and measured: {} of the feeds.", fetched.samples.len());
    those_that_hold([
        (true, connection),
        (
            !has(Facts::PROXIED),
            "deltafeed takes those connections itself. The low end of each range leaves them with today's server.",
        ),
        (
            has(Facts::PROXIED),
            "Requests in deltafeed's own log have its saving in them already, and that of any remedy that was on. \
             Its dashboard shows what it saved, and gives more exact advice.",
        ),
        (
            has(Facts::INEXACT_SIZE),
            "The logged sizes include headers and any TLS handshake, as Apache's %O does. The usual size of a 304 \
             was taken off each.",
        ),
        (
            is_notable(prediction.guessed_compressed),
            "The log does not show whether the feeds are compressed today. They are taken to be; if they are not, \
             expect the high end of each range.",
        ),
        (
            is_notable(prediction.guessed_plain),
            "The log does not prove that the feeds are uncompressed today. They are taken to be; if they are \
             compressed, expect the low end of each range.",
        ),
        (
            is_notable(traffic.without_304s) && !has(Facts::PROXIED),
            "Feeds that never answered 304 (Not Modified) are taken to lack a working ETag or date. Feed readers \
             would use deltafeed's, and scripts would not.",
        ),
        (
            has(Facts::LOGIN) || has(Facts::TOKEN),
            "Requests with a login, a cookie or a token are private, so no remedy applies to them.",
        ),
        (!fetched.samples.is_empty(), &measured),
        (
            fetched.samples.is_empty(),
            "A log shows neither how well a feed compresses, nor its own polling hints, nor its number of posts, on \
             which the window's saving depends: 20 are assumed, or 10 at a URL like WordPress's. \
             `--fetch https://your.site` measures all three, and narrows the ranges.",
        ),
    ])
}

pub fn warnings(log: &Log, traffic: &Traffic, fetched: &Fetched) -> Vec<String> {
    let (lines, overflow, has_feeds) = (&log.lines, log.overflow, traffic.feed_count > 0);
    let is_anonymous = traffic.facts.contains(Facts::ANONYMOUS);
    let skipped = format!("Lines skipped: {} ({}).", grouped(lines.skipped), lines.why_skipped());
    let damaged = format!("Cut short or damaged, and read up to there: {}.", lines.damaged_files.join(", "));
    let early = format!(
        "Memory is bounded, so the figures are for the latest {} requests, and {} earlier ones are left out.",
        grouped(log.polls.len() as u64),
        grouped(overflow.polls)
    );
    let addresses = format!(
        "Memory is bounded, so of over {} URLs only the most requested can be named. That changes no figure.",
        grouped(MAX_ADDRESSES as u64)
    );
    let programs = format!(
        "Memory is bounded, so past {} programs the unknown ones are listed as (others).",
        grouped(MAX_PROGRAMS as u64)
    );
    let mut warnings = those_that_hold([
        (lines.skipped > 0, &skipped),
        (!lines.damaged_files.is_empty(), &damaged),
        (overflow.polls > 0, &early),
        (
            overflow.pages && overflow.polls == 0,
            "Memory is bounded, so a feed that is known only by its readers may lack some other clients' requests.",
        ),
        (overflow.addresses, &addresses),
        (log.programs.overflowed, &programs),
        (log.period.has_gaps(), "The log has gaps of over a week, which do not count as time."),
        (
            has_feeds && log.period.covered < 3 * DAY,
            "The log covers under three days, which understates what the throttle and hints save. A week or more \
             is better.",
        ),
        (
            is_anonymous,
            "Where the log has no client addresses, the users of one program count as one client, and hints and \
             the throttle show only in the ranges. In deltafeed's own log, `addresses = \"network\"` and \
             `throttle = \"dry-run\"` would tell.",
        ),
        (
            has_feeds && log.has_one_address && !is_anonymous,
            "All polls come from one address, as they do behind a proxy. The users of one program then count as one \
             client, which overstates the waste and the saving. Log X-Forwarded-For after the User-Agent.",
        ),
    ]);
    warnings.extend(fetched.failures.iter().map(|failure| format!("Not fetched: {}.", printable(failure))));
    warnings
}
