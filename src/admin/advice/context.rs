//! The inputs of the advice rules.

use std::time::Duration;

use super::catch_up::Shortening;
use super::churn::Churn;
use super::unstable::Instability;
use crate::config::{Config, Place, Settings, Upstream};
use crate::core::cost::{Server, Transport};
use crate::core::feed::Opaque;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::key::Key;
use crate::core::time::{DAY, Time};
use crate::stats::report::{FeedRow, ReaderRow};

const MONTH: Duration = Duration::from_secs(30 * DAY.as_secs());
/// A 304, 404 or 429 takes about this many bytes.
pub const BODILESS_BYTES: f64 = 250.0;

/// An upstream, with its position in the configuration.
#[derive(Clone, Copy)]
pub struct UpstreamRef<'a> {
    pub index: usize,
    pub upstream: &'a Upstream,
    pub place: Option<&'a Place>,
}

impl<'a> UpstreamRef<'a> {
    pub fn of(key: &Key, config: &'a Config) -> Option<Self> {
        let index = config.route(key.url().1)?;
        Some(Self { index, upstream: config.upstreams.get(index)?, place: config.place(index) })
    }
}

/// How this site's readers behave, as shares of their requests. A share is `None` until it has been observed.
#[derive(Clone, Copy)]
pub struct ReaderBehaviour {
    pub obeys_hints: Option<f64>,
    pub obeys_410: Option<f64>,
    pub takes_compression: Option<f64>,
}

impl ReaderBehaviour {
    pub fn of(readers: &[ReaderRow]) -> Self {
        let mean = |share: fn(&ReaderRow) -> Option<f64>| {
            let known = || readers.iter().filter_map(|row| Some((share(row)?, row.requests as f64)));
            let all: f64 = known().map(|(_, requests)| requests).sum();
            (all > 0.0).then(|| known().map(|(share, requests)| share * requests).sum::<f64>() / all)
        };
        Self {
            obeys_hints: mean(|row| row.obeys_hints),
            obeys_410: mean(|row| row.obeys_410),
            takes_compression: mean(|row| Some(row.gzip.max(row.br).max(row.zstd))),
        }
    }
}

/// Bytes that are saved: those of HTTP messages, and all on the wire.
#[derive(Clone, Copy, Default)]
pub struct Saving {
    pub http: u64,
    pub wire: u64,
}

/// Everything that the rules know about one feed.
pub struct FeedContext<'a> {
    pub now: Time,
    pub key: &'a Key,
    pub row: &'a FeedRow,
    pub upstream: UpstreamRef<'a>,
    pub settings: &'a Settings,
    pub readers: ReaderBehaviour,
    /// The feed's responses already name a polling interval.
    pub has_hint: bool,
    pub items: usize,
    /// How many versions came since `row.since`.
    pub versions: f64,
    pub opaque: Option<Opaque>,
    pub churn: Option<Churn>,
    /// The feed changes at every fetch.
    pub instability: Option<Instability>,
    /// If compression is off, this is the share of the feed's size that gzip would leave.
    pub compresses_to: Option<f64>,
    pub shortening: Option<Shortening>,
    /// The server that holds readers' connections. Any in front is taken to be like nginx.
    pub server: Server,
    /// The origin has removed the feed, and a rule for its path might match another feed too.
    pub shares_path: bool,
}

impl FeedContext<'_> {
    pub fn observed(&self) -> Duration {
        observed(self.row.since, self.now)
    }

    pub fn monthly(&self, amount: f64) -> f64 {
        monthly(amount, self.observed())
    }

    /// Gives the saving of so many bytes of HTTP, and of the connections of so many polls.
    pub fn saving(&self, polls: f64, http: f64) -> Saving {
        let transport = if self.key.url().0 == "https" { Transport::USUAL } else { Transport::Http };
        let connections = polls * transport.connection(self.server) as f64;
        Saving { http: http as u64, wire: connections as u64 + transport.poll(self.server, 0, http as u64).bodies }
    }

    /// Estimates how many clients poll the feed. A hosted reader counts once, whatever its subscribers.
    pub fn pollers(&self) -> f64 {
        let behind_others: u64 = self.row.reported.iter().map(|each| each.subscribers.saturating_sub(1)).sum();
        self.row.subscribers.saturating_sub(behind_others).max(1) as f64
    }

    /// Sums the bytes of the whole feeds that went out for this reason.
    pub fn sent_for(&self, reason: NoDelta) -> f64 {
        self.row.no_delta.iter().filter(|share| share.name == reason.name()).map(|share| share.sent as f64).sum()
    }
}

/// Returns how long traffic was observed, but at least a day, so that a few minutes are not scaled up to a month.
pub fn observed(since: i64, now: Time) -> Duration {
    now.since(Time::from_seconds(since)).max(DAY)
}

pub fn monthly(amount: f64, observed: Duration) -> f64 {
    amount * MONTH.div_duration_f64(observed)
}
