//! Predicts the wire bytes behind the proxy. Whatever a log cannot show is assumed three times over: as is likely,
//! and as is worst and best for the proxy.

mod assume;
mod replay;

use std::time::Duration;

use super::collect::Log;
use super::fetch::Fetched;
use super::traffic::Traffic;
use crate::core::cost::{Transport, WireBytes};
use crate::core::history::WindowSize;
use crate::core::time::DAY;
pub use assume::Shares;
use assume::{Assumptions, Case};
use replay::Replay;

/// The short window that is predicted and recommended.
pub const WINDOW: WindowSize = WindowSize { span: Duration::from_secs(7 * DAY.as_secs()), items: 5 };
/// The `max_interval` that goes with `dormant_after`.
pub const DORMANT_INTERVAL: Duration = Duration::from_secs(7 * DAY.as_secs());
pub const WORDPRESS_HINTS: [&str; 2] = ["sy:updatePeriod", "sy:updateFrequency"];

bitflags::bitflags! {
    /// The settings that differ from the defaults.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Remedies: u8 {
        const THROTTLE = 1;
        const HINTS = 1 << 1;
        const WINDOW = 1 << 2;
        /// It goes with `HINTS`, and lets them reach `DORMANT_INTERVAL`.
        const DORMANT = 1 << 3;
        const GONE = 1 << 4;
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub likely: WireBytes,
    worst: WireBytes,
    best: WireBytes,
}

impl Estimate {
    /// The fewest and the most bytes. A remedy may do most where the defaults do least, so any case can be either.
    pub fn range(&self) -> [u64; 2] {
        let totals = [self.likely, self.worst, self.best].map(WireBytes::total);
        [totals.into_iter().fold(u64::MAX, u64::min), totals.into_iter().fold(0, u64::max)]
    }
}

pub struct Predictor<'a> {
    pub log: &'a Log,
    pub traffic: &'a Traffic,
    pub fetched: &'a Fetched,
    pub transport: Transport,
}

/// What was predicted, and for how many of today's wire bytes it rests on a guess.
pub struct Prediction<const N: usize> {
    pub estimates: [Estimate; N],
    pub guessed_compressed: u64,
    pub guessed_plain: u64,
}

impl Predictor<'_> {
    pub fn predict<const N: usize>(&self, plans: [Remedies; N]) -> Prediction<N> {
        let mut prediction =
            Prediction { estimates: [Estimate::default(); N], guessed_compressed: 0, guessed_plain: 0 };
        let mut replay = Replay::new(self.transport);
        for feed in self.log.feeds() {
            let cases = [Case::Likely, Case::Worst, Case::Best].map(|case| Assumptions::new(&feed, case, self));
            if cases[1].largest_compressed != cases[2].largest_compressed {
                let guessed = if cases[0].largest_compressed > 0 {
                    &mut prediction.guessed_compressed
                } else {
                    &mut prediction.guessed_plain
                };
                let unknown = feed.polls.iter().filter(|poll| assume::has_unknown_coding(poll));
                *guessed += unknown.map(|poll| poll.cost(self.transport).bodies).sum::<u64>();
            }
            for (polls, news) in feed.clients() {
                let program = self.log.programs.get(polls[0].program);
                let clients = cases.each_ref().map(|assumed| assumed.client(program, polls, news));
                for (estimate, plan) in prediction.estimates.iter_mut().zip(plans) {
                    estimate.likely += replay.run(&clients[0], plan);
                    estimate.worst += replay.run(&clients[1], plan);
                    estimate.best += replay.run(&clients[2], plan);
                }
            }
        }
        prediction
    }
}
