//! The audience: which kinds of reader poll, and what they make of `Cache-Control: max-age`.

use std::time::Duration;

use http::StatusCode;
use serde::Serialize;

use super::kind::{MixShare, ReaderKind, Strategy};
use super::poller::CountedResponse;
use crate::core::http::caching;
use crate::core::time::{DAY, HOUR, Time};

/// The share of the readers with validators that obey hints, unless the operator knows better.
pub const USUAL_OBEYING: f64 = 1.0 / 3.0;

/// How a reader schedules by `max-age`. Each way is that of real readers. The names are those of `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HintUse {
    /// It polls at its own pace, also after a 429: the readers that obey `Retry-After` send validators, and get none.
    Ignored,
    /// FreshRSS, Liferea and the `reader` library go by their latest answer. FreshRSS waits a day at most.
    LatestAnswer,
    /// NetNewsWire goes by its latest 200, and waits five hours at most.
    LatestBody,
    /// Miniflux and CommaFeed wait once after a 200, and a 304 puts them back to their own pace.
    AfterBody,
}

impl HintUse {
    /// Returns how long the reader waits after `answer`, given that it waited `before` after the one before.
    pub fn wait(self, answer: &CountedResponse, before: Duration, now: Time) -> Duration {
        let stated = || caching::lifetime(&answer.headers, now).unwrap_or_default();
        match (self, answer.status == StatusCode::NOT_MODIFIED) {
            (Self::Ignored, _) | (Self::AfterBody, true) => Duration::ZERO,
            (Self::LatestAnswer, _) | (Self::AfterBody, false) => stated().min(DAY),
            (Self::LatestBody, true) => before,
            (Self::LatestBody, false) => stated().min(5 * HOUR),
        }
    }

    /// The ways in which readers of a kind obey hints. They are taken to be equally common.
    fn of_obeying(kind: &ReaderKind) -> &'static [Self] {
        match kind.strategy {
            Strategy::Always => &[],
            Strategy::Date | Strategy::Conditional => &[Self::LatestAnswer, Self::LatestBody, Self::AfterBody],
            Strategy::Feed | Strategy::Vcdiff | Strategy::Dictionary => &[Self::LatestAnswer],
        }
    }
}

/// The subscribers that behave alike. One simulated reader stands for them all.
#[derive(Clone, Copy)]
pub struct Group {
    pub kind: &'static ReaderKind,
    pub hints: HintUse,
    /// Their share of all subscribers, and so of the polls where there are no hints.
    pub share: f64,
}

pub struct Audience {
    pub mix: Vec<MixShare>,
    /// The share of the readers with validators that obey hints.
    pub obeying: f64,
}

impl Audience {
    /// Each kind has a group that ignores hints, even if that is empty, since it shows what nginx would be asked.
    pub fn groups(&self) -> Vec<Group> {
        let whole: f64 = self.mix.iter().map(|share| f64::from(share.weight)).sum();
        let mut groups = Vec::new();
        for &MixShare { kind, weight } in &self.mix {
            let share = f64::from(weight) / whole;
            let ways = if self.obeying > 0.0 { HintUse::of_obeying(kind) } else { &[] };
            let obeying = if ways.is_empty() { 0.0 } else { share * self.obeying };
            groups.push(Group { kind, hints: HintUse::Ignored, share: share - obeying });
            groups.extend(ways.iter().map(|&hints| Group { kind, hints, share: obeying / ways.len() as f64 }));
        }
        groups
    }
}
