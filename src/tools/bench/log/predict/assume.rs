//! What is assumed of a feed and its clients where the log is silent. `docs/tools.md` has the same as a table.

use std::cell::OnceCell;
use std::time::Duration;

use super::{Predictor, WINDOW};
use crate::core::history::PostingHistory;
use crate::core::time::{DAY, HOUR, Time};
use crate::tools::bench::log::feed::{Compression, Feed};
use crate::tools::bench::log::fetch::Sample;
use crate::tools::bench::log::poll::{Facts, Poll, Response};
use crate::tools::bench::log::program::{Kind, Program};

/// With nothing else to go by, a smaller body is taken to be compressed. Feeds of 20 posts are several times this
/// size, and about half of it when compressed.
const LARGEST_LIKELY_COMPRESSED: u32 = 30_000;
/// The share of a compressed feed that even one item needs: the feed's head, and the words that items have in common.
const FRAME: f64 = 0.07;
/// With fewer changes than this in the log, their times say less than their number.
const ENOUGH_CHANGES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    Likely,
    Worst,
    Best,
}

impl Case {
    fn pick<T>(self, worst: T, likely: T, best: T) -> T {
        match self {
            Self::Worst => worst,
            Self::Likely => likely,
            Self::Best => best,
        }
    }
}

/// The sizes of a feed's forms.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// This and the next two are shares of the plain feed: as the origin compresses it, and as the proxy does.
    pub origin: f64,
    pub gzip: f64,
    pub brotli: f64,
    /// This and the next are shares of the compressed feed: the delta for one change, and the short window.
    pub delta: f64,
    pub window: f64,
    /// The window's share where neither is compressed.
    pub plain_window: f64,
}

/// One case's view of a feed.
pub struct Assumptions<'a> {
    pub case: Case,
    pub feed: &'a Feed<'a>,
    pub shares: Shares,
    /// Where the log doesn't say, a body up to this size was compressed, and a larger one was not.
    pub largest_compressed: u32,
    sample: Option<&'a Sample>,
    predictor: &'a Predictor<'a>,
    /// The times of the posts, oldest first. Most feeds have no reader that obeys hints, and never need them.
    posts: OnceCell<(Vec<Time>, PostingHistory)>,
    has_own_hints: bool,
}

/// One case's view of a client of that feed.
pub struct Client<'a> {
    pub assumed: &'a Assumptions<'a>,
    pub program: &'a Program,
    pub polls: &'a [Poll],
    pub news: &'a [u16],
    /// It would send validators to the proxy.
    pub revalidates: bool,
    /// It got a 304, so a 200 means that the origin's validator had moved.
    pub got_304: bool,
    pub asks_for_deltas: bool,
    /// It may be many clients that the log doesn't tell apart, so nothing can be said of their pace.
    pub may_be_many: bool,
}

pub fn has_unknown_coding(poll: &Poll) -> bool {
    poll.response == Response::Whole && !poll.has(Facts::COMPRESSED | Facts::UNCOMPRESSED | Facts::PROXIED)
}

impl<'a> Assumptions<'a> {
    pub fn new(feed: &'a Feed<'a>, case: Case, predictor: &'a Predictor<'a>) -> Self {
        let sample = predictor.fetched.samples.get(&feed.id());
        let between = |small: f64, large: f64| (small * large).sqrt() as u32;
        let largest_compressed = match (sample, feed.compression) {
            (_, Compression::Seen { compressed, plain }) => between(compressed.into(), plain.into()),
            (Some(sample), _) if sample.shares.origin >= 1.0 => 0,
            (Some(sample), _) => between(f64::from(sample.plain_size) * sample.shares.origin, sample.plain_size.into()),
            (None, Compression::NotSeen { witnesses: 2.. }) => 0,
            (None, Compression::NotSeen { witnesses }) => {
                let votes = predictor.traffic.compression_votes;
                let is_likely = votes > 0 || (votes == 0 && feed.size <= LARGEST_LIKELY_COMPRESSED);
                if case.pick(true, witnesses == 0 && is_likely, false) { u32::MAX } else { 0 }
            }
        };
        let has_own_hints = match sample {
            Some(sample) => sample.has_own_hints,
            None => case == Case::Worst || feed.polls.iter().any(|poll| poll.has(Facts::OWN_LIFETIME)),
        };
        let shares = match sample {
            Some(sample) => measured_shares(sample.shares, feed, case),
            None => guessed_shares(feed, case, predictor),
        };
        Self { case, feed, shares, largest_compressed, sample, predictor, posts: OnceCell::new(), has_own_hints }
    }

    pub fn client(&'a self, program: &'a Program, polls: &'a [Poll], news: &'a [u16]) -> Client<'a> {
        let any = |fact| polls.iter().any(|poll| poll.has(fact));
        let got_304 = polls.iter().any(|poll| matches!(poll.response, Response::NotModified | Response::Delta));
        let repeats = polls.iter().zip(news).any(|(poll, &news)| poll.response == Response::Whole && news == 0);
        let is_reader = program.kind == Kind::FeedReader;
        let has_validators = self.feed.has_304s || any(Facts::PROXIED);
        let revalidates = if got_304 || any(Facts::VALIDATOR) {
            true
        } else if has_validators && (repeats || any(Facts::HEADERS)) {
            // It may have met a rebuild at every poll, or an ETag that never matches, as Apache's `-gzip` ones don't.
            self.case == Case::Best && is_reader && !any(Facts::HEADERS | Facts::PROXIED)
        } else {
            let is_offered = self.sample.is_some_and(|sample| sample.has_validators) && any(Facts::HEADERS);
            !is_offered && self.case.pick(program.always_revalidates, is_reader, program.kind != Kind::Tool)
        };
        // Some readers ask for a delta only once they have a validator.
        let asks_for_deltas = any(Facts::ASKS_DELTA) || (program.asks_for_deltas && !(any(Facts::HEADERS) && got_304));
        let is_merged = self.case == Case::Worst && self.predictor.log.has_one_address;
        let may_be_many = is_merged || (any(Facts::ANONYMOUS) && self.case != Case::Best);
        Client { assumed: self, program, polls, news, revalidates, got_304, asks_for_deltas, may_be_many }
    }

    pub fn was_compressed(&self, poll: &Poll) -> bool {
        if has_unknown_coding(poll) { poll.size <= self.largest_compressed } else { poll.has(Facts::COMPRESSED) }
    }

    /// The share of the plain feed that the proxy would send to this client, in the best coding that it accepts.
    pub fn coded_share(&self, poll: &Poll, program: &Program) -> f64 {
        let (gzip, brotli) = if poll.has(Facts::HEADERS) {
            (poll.has(Facts::ACCEPTS_GZIP), poll.has(Facts::ACCEPTS_BROTLI))
        } else {
            // An origin that compresses left this body plain, although nginx does that also for HTTP/1.0 and `Via`.
            let is_likely = program.accepts_gzip && self.largest_compressed == 0;
            let gzip = self.was_compressed(poll) || self.case.pick(is_likely, is_likely, true);
            (gzip, gzip && self.case.pick(false, program.accepts_brotli, true))
        };
        match (gzip, brotli) {
            (_, true) => self.shares.brotli,
            (true, false) => self.shares.gzip,
            (false, false) => 1.0,
        }
    }

    /// The interval that adaptive hints would state at this time.
    pub fn hint(&self, now: Time, longest: Duration) -> Option<Duration> {
        if self.has_own_hints {
            return None;
        }
        let (posts, history) = self.posts.get_or_init(|| {
            let (posts, mut history) = (self.post_times(), PostingHistory::default());
            history.add_posts(posts.iter().copied(), Time(i64::MAX));
            (posts, history)
        });
        let last_post = posts[..posts.partition_point(|&post| post <= now)].last();
        Some(history.interval(last_post.map_or(Duration::ZERO, |&post| now.since(post)), longest))
    }

    fn post_times(&self) -> Vec<Time> {
        if let Some(sample) = self.sample.filter(|sample| !sample.posts.is_empty()) {
            return sample.posts.clone();
        }
        let (period, changes) = (self.predictor.log.period, &self.feed.changes);
        let seen = changes.iter().map(|&time| Time::from_seconds(time.into()));
        if changes.len() >= ENOUGH_CHANGES {
            return seen.collect();
        }
        // Earlier posts are made up, at the pace that so few changes suggest.
        let pace = (period.covered.max(HOUR) * 2 / (2 * changes.len() as u32).max(1)).min(30 * DAY);
        let gap = pace * self.case.pick(1, 2, 8) / 2;
        let silence = if changes.is_empty() { self.case.pick(Duration::ZERO, period.covered, 365 * DAY) } else { gap };
        let latest = seen.clone().next().unwrap_or(Time::from_seconds(period.first.into())) - silence;
        (0..2 * ENOUGH_CHANGES as u32).rev().map(|back| latest - gap * back).chain(seen).collect()
    }
}

/// One download shows neither how the next posts will differ, nor how many items are edited with each.
fn measured_shares(shares: Shares, feed: &Feed<'_>, case: Case) -> Shares {
    let mut origin = shares.origin;
    if let Compression::Seen { compressed, plain } = feed.compression {
        origin = f64::from(compressed) / f64::from(plain);
    }
    let varied = |window: f64| window.powf(case.pick(0.75, 1.0, 1.25));
    let delta = (shares.delta * case.pick(3.0, 1.0, 0.7)).min(1.0);
    Shares { origin, delta, window: varied(shares.window), plain_window: varied(shares.plain_window), ..shares }
}

fn guessed_shares(feed: &Feed<'_>, case: Case, predictor: &Predictor<'_>) -> Shares {
    // nginx compresses at level 1 unless told otherwise, and Apache at 6.
    let gain = case.pick(1.0, 0.88, 0.75);
    let origin = match feed.compression {
        Compression::Seen { compressed, plain } => f64::from(compressed) / f64::from(plain),
        Compression::NotSeen { .. } => case.pick(0.4, 0.25, 0.1) / gain,
    };
    let gzip = origin * gain;

    // WordPress puts 10 posts into a feed unless told otherwise.
    let is_wordpress = predictor.log.addresses.get(&feed.id()).is_some_and(|(it, _)| it.is_like_wordpress());
    let items = case.pick(WINDOW.items as f64, if is_wordpress { 10.0 } else { 20.0 }, 100.0);
    let of_items = |count: f64| (FRAME + (1.0 - FRAME) * count / items).min(1.0);
    let weeks = predictor.log.period.covered.max(DAY).div_duration_f64(WINDOW.span);
    // A change may be an edit, and need not bring a post.
    let recent = feed.changes.len() as f64 / weeks * case.pick(1.0, 1.0, 0.5);
    let listeners = feed.polls.iter().filter(|poll| predictor.log.programs.get(poll.program).plays_podcasts).count();
    let is_podcast = 4 * listeners > feed.polls.len();
    let kept = if is_podcast { items } else { recent.max(WINDOW.items as f64).min(items) };
    Shares {
        origin,
        gzip,
        brotli: gzip * case.pick(0.9, 0.85, 0.75),
        delta: of_items(case.pick(3.0, 1.5, 1.0)),
        window: of_items(kept),
        plain_window: kept / items,
    }
}
