//! The bench replays feed histories through the real proxy, and counts the bytes. `docs/benchmarks.md` has the method.
//!
//! Each history runs once for each `setup`: the defaults, each remedy, and the operator's configuration. In a `replay`,
//! one `subscription` stands for each group of the `audience`, and `promises` checks what it holds after every poll.

pub mod audience;
mod baseline;
mod counts;
mod history;
mod input;
pub mod kind;
pub mod log;
pub mod origin;
pub mod poller;
mod promises;
mod reader;
mod repetition;
mod replay;
pub mod report;
pub mod sample;
pub mod scenario;
mod schedule;
pub mod setup;
mod subscription;
mod testbed;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use indicatif::ProgressBar;
use tokio::task::JoinSet;

pub use counts::Connection;
pub use history::History;
pub use input::{InputError, download, load};
pub use schedule::PollInterval;

use crate::net::body::BoxError;
use crate::runtime::threads;
use audience::{Audience, HintUse};
use kind::{MixShare, ReaderKind};
use replay::Replay;
use report::Report;
use schedule::Schedule;
use setup::{CONFIGURED, DEFAULTS, Remedy, Setup};

/// How the histories are to be replayed, and for what audience the figures are.
pub struct Plan {
    pub every: PollInterval,
    /// The kinds of reader that get rows of their own, and a weighted mean of some of them.
    pub kinds: Vec<&'static ReaderKind>,
    pub mix: Vec<MixShare>,
    pub audience: Audience,
    pub subscribers: u64,
    pub connection: Connection,
    pub ranked: bool,
    /// The remedies to compare with the defaults.
    pub remedies: Vec<&'static Remedy>,
}

/// A history, and the operator's own settings for it.
pub struct Subject {
    pub history: History,
    pub configured: Option<Setup>,
}

/// One history under one setup.
struct Job {
    history: Arc<History>,
    schedule: Arc<Schedule>,
    setup: Setup,
    readers: Vec<(&'static ReaderKind, HintUse)>,
}

/// Each replay gets a proxy of its own, and a core. `progress` counts the bytes of the versions that are done.
pub async fn run(subjects: Vec<Subject>, plan: Plan, progress: &ProgressBar) -> Result<Report, BoxError> {
    let mut waiting = Vec::new();
    let mut results: Vec<_> = subjects.iter().map(|_| Vec::new()).collect();
    for (feed, subject) in subjects.into_iter().enumerate() {
        waiting.extend(plan.jobs(subject)?.into_iter().enumerate().map(|(place, job)| (feed, place, job)));
    }
    progress.set_length(waiting.iter().map(|(.., job)| job.history.size()).sum());
    // The largest start first, so that no core is left alone with one at the end.
    waiting.sort_by_key(|(.., job)| job.history.size() * job.readers.len() as u64);
    let (mut running, mut done) = (JoinSet::new(), Vec::new());
    loop {
        while running.len() < threads::cores()
            && let Some((feed, place, Job { history, schedule, setup, readers })) = waiting.pop()
        {
            let (connection, progress) = (plan.connection, progress.clone());
            running.spawn(async move {
                let result = Replay::new(&history, &schedule, &setup, connection).run(&readers, &progress).await;
                result.map(|result| (feed, place, result)).map_err(|cause| format!("{:?}: {cause}", history.name))
            });
        }
        let Some(ended) = running.join_next().await else { break };
        done.push(ended??);
    }
    done.sort_by_key(|&(_, place, _)| place);
    for (feed, _, result) in done {
        results[feed].push(result);
    }
    Ok(Report::new(&results, &plan))
}

impl Plan {
    fn jobs(&self, Subject { history, configured }: Subject) -> Result<Vec<Job>, BoxError> {
        let for_kinds = if configured.is_some() { &CONFIGURED } else { &DEFAULTS };
        let remedies = [&DEFAULTS].into_iter().chain(self.remedies.iter().copied());
        let mut setups = remedies.map(Setup::of).collect::<Result<Vec<_>, _>>()?;
        setups.extend(configured);
        let refresh = setups.iter().map(Setup::refresh).max().unwrap_or_default();
        let (schedule, history) = (Arc::new(Schedule::new(&history, self.every, refresh)), Arc::new(history));

        let job = |mut setup: Setup| {
            setup.settings.ranked |= self.ranked;
            let kinds = self.kinds.iter().filter(|_| setup.remedy == for_kinds).map(|&kind| (kind, HintUse::Ignored));
            let mut readers: Vec<_> = kinds.collect();
            for group in self.audience.groups() {
                if !readers.contains(&(group.kind, group.hints)) {
                    readers.push((group.kind, group.hints));
                }
            }
            Job { history: Arc::clone(&history), schedule: Arc::clone(&schedule), setup, readers }
        };
        Ok(setups.into_iter().map(job).collect())
    }
}
