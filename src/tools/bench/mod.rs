//! The bench replays feed histories through the real proxy, and counts the bytes. `docs/benchmarks.md` has the method.

mod baseline;
mod counts;
mod history;
mod input;
pub mod kind;
pub mod log;
pub mod origin;
pub mod poller;
mod reader;
mod replay;
pub mod report;
pub mod sample;
pub mod scenario;
mod schedule;
mod testbed;

use std::sync::Arc;

use indicatif::ProgressBar;
use tokio::task::JoinSet;

pub use history::History;
pub use input::{InputError, download, load};
pub use schedule::PollInterval;

use crate::net::body::BoxError;
use crate::runtime::threads;
use kind::{MixShare, ReaderKind};
use report::Report;

/// How the histories are to be replayed, and for what audience the figures are.
pub struct Plan {
    pub every: PollInterval,
    pub kinds: Vec<&'static ReaderKind>,
    pub ranked: bool,
    pub mix: Vec<MixShare>,
    pub subscribers: u64,
}

/// Each history gets a proxy of its own, and a core. `progress` counts the bytes of the versions that are done.
pub async fn run(histories: Vec<History>, plan: Plan, progress: &ProgressBar) -> Result<Report, BoxError> {
    progress.set_length(histories.iter().map(History::size).sum());
    let (plan, cores) = (Arc::new(plan), threads::cores());
    let mut waiting: Vec<_> = histories.into_iter().enumerate().collect();
    // The largest start first, so that no core is left alone with one at the end.
    waiting.sort_by_key(|(_, history)| history.size());
    let (mut running, mut outcomes) = (JoinSet::new(), Vec::new());
    loop {
        while running.len() < cores
            && let Some((place, history)) = waiting.pop()
        {
            let (plan, progress) = (Arc::clone(&plan), progress.clone());
            running.spawn(async move {
                let outcome = replay::replay(&history, &plan, &progress).await;
                outcome.map(|outcome| (place, outcome)).map_err(|cause| format!("{:?}: {cause}", history.name))
            });
        }
        let Some(done) = running.join_next().await else { break };
        outcomes.push(done??);
    }
    outcomes.sort_by_key(|(place, _)| *place);
    Ok(Report::new(outcomes.into_iter().map(|(_, outcome)| outcome), &plan))
}
