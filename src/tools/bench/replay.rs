//! One history through one proxy, on a manual clock that jumps from poll to poll.

use std::collections::HashSet;
use std::net::SocketAddr;

use indicatif::ProgressBar;

use super::Plan;
use super::baseline::Baseline;
use super::counts::{HistorySummary, PollCounts, ReplayResult};
use super::history::{History, Version};
use super::poller::CountingClient;
use super::reader::Reader;
use super::schedule::{Round, Schedule};
use super::testbed::Testbed;
use crate::core::feed::ItemId;
use crate::core::time::Time;
use crate::net::body::BoxError;

pub async fn replay(history: &History, plan: &Plan, progress: &ProgressBar) -> Result<ReplayResult, BoxError> {
    let (schedule, versions) = (Schedule::new(history, plan.every), &history.versions);
    let start = schedule.times[0];
    let testbed = Testbed::start(&format!("ranked = {}", plan.ranked), start).await?;
    let proxy = &testbed.proxy;
    let move_to = |time: Time| {
        let version = &versions[schedule.version_at(time)];
        testbed.serve(version.media(), version.body.clone());
        testbed.clock.set(time);
    };

    let readers = plan.kinds.iter().map(|kind| (Reader::new(kind), PollCounts::default())).collect();
    let mut replay = Replay { history, schedule: &schedule, readers, last: None, published: HashSet::new() };
    let (mut before, mut done) = (start, 0);
    for round in &schedule.rounds {
        for time in schedule.turns(before, round.time) {
            move_to(time);
            proxy.tick().await?;
        }
        move_to(round.time);
        replay.poll(proxy.address(), round).await?;
        // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
        proxy.settle().await;
        let reached = schedule.version_at(round.time) + 1;
        progress.inc(versions[done..reached].iter().map(|version| version.body.len() as u64).sum());
        (before, done) = (round.time, reached);
    }
    testbed.proxy.stop().await;
    Ok(replay.outcome())
}

/// The readers of one replay, and what they have seen so far.
struct Replay<'a> {
    history: &'a History,
    schedule: &'a Schedule,
    readers: Vec<(Reader, PollCounts)>,
    /// The version of the last round, and its cost without the proxy.
    last: Option<(usize, Baseline)>,
    /// The items that the origin showed at some round.
    published: HashSet<ItemId>,
}

fn ids(version: &Version) -> impl Iterator<Item = ItemId> {
    version.content.items().map(|(id, _)| *id)
}

impl Replay<'_> {
    async fn poll(&mut self, proxy: SocketAddr, round: &Round) -> Result<(), BoxError> {
        let (versions, index) = (&self.history.versions, self.schedule.version_at(round.time));
        let (current, fresh) = (&versions[index], &versions[self.schedule.fresh_at(round.time)]);
        let is_first = self.last.is_none();
        let (changed, baseline) = match self.last.take() {
            Some((last, baseline)) if last == index => (false, baseline),
            _ => (true, Baseline::of(current)?),
        };
        self.published.extend(ids(current));
        let mut client = CountingClient::new(proxy);
        for (reader, counts) in &mut self.readers {
            let answer = reader.poller.poll(&mut client).await?;
            let fault = match reader.take(&answer, &versions[..=index]) {
                Err(fault) => Some(fault.to_string()),
                Ok(()) if fresh.iter().any(|version| reader.is_up_to_date_with(version)) => None,
                Ok(()) => Some(format!("it lacks an item, or an edit, after a {}", answer.status)),
            };
            counts.worse_off.extend(fault.map(|fault| format!("{}: {fault}", current.name)));
            let costs @ [.., nginx] = baseline.costs(reader.kind, changed);
            tracing::debug!(
                // The manual names this target, so it does not follow the module's path.
                target: "deltafeed::bench",
                history = ?self.history.name, version = ?current.name, reader = reader.kind.name,
                status = answer.status.as_u16(), body = answer.body.len(), nginx = nginx.body, "poll"
            );
            if !is_first {
                counts.add(&answer, costs, round.weight);
            }
        }
        self.last = Some((index, baseline));
        Ok(())
    }

    fn outcome(self) -> ReplayResult {
        let (history, rounds) = (self.history, &self.schedule.rounds);
        let all: HashSet<_> = history.versions.iter().flat_map(ids).collect();
        let finish = |(reader, counts): (Reader, PollCounts)| {
            let missed = all.iter().filter(|id| !reader.has(id)).count();
            (reader.kind, PollCounts { missed, missed_directly: all.len() - self.published.len(), ..counts })
        };
        let summary = HistorySummary {
            name: history.name.clone(),
            source: history.source,
            versions: history.versions.len(),
            items: all.len(),
            seconds: rounds.last().map_or(0, |last| last.time.since(rounds[0].time).as_secs()),
            polls: rounds.iter().skip(1).map(|round| round.weight).sum(),
            polls_sent: rounds.len() - 1,
        };
        ReplayResult { summary, readers: self.readers.into_iter().map(finish).collect() }
    }
}
