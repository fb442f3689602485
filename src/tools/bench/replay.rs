//! One history through one proxy, on a manual clock that jumps from poll to poll.

use std::time::Duration;

use http::StatusCode;
use indicatif::ProgressBar;

use super::audience::HintUse;
use super::baseline::Baseline;
use super::counts::{Connection, HistorySummary, PollCounts, ReplayResult};
use super::history::History;
use super::kind::{GZIP, ReaderKind, Strategy};
use super::poller::{CountingClient, SimulatedReader};
use super::promises::Promises;
use super::schedule::Schedule;
use super::setup::Setup;
use super::subscription::Subscription;
use super::testbed::{HOST, PATH, Testbed};
use crate::config::Hints;
use crate::core::time::{DAY, Time};
use crate::net::body::BoxError;

pub struct Replay<'a> {
    pub history: &'a History,
    pub schedule: &'a Schedule,
    pub setup: &'a Setup,
    pub connection: Connection,
    pub promises: Promises<'a>,
    /// Whether polls that repeat are multiplied out.
    pub skips_repeats: bool,
}

impl<'a> Replay<'a> {
    pub fn new(history: &'a History, schedule: &'a Schedule, setup: &'a Setup, connection: Connection) -> Self {
        let promises = Promises::new(history, schedule, setup);
        // Where only some polls cause a fetch, leaving any out would change which do, and so how late posts come.
        let skips_repeats = setup.refresh() <= schedule.step;
        Self { history, schedule, setup, connection, promises, skips_repeats }
    }

    pub async fn run(
        &self,
        readers: &[(&'static ReaderKind, HintUse)],
        progress: &ProgressBar,
    ) -> Result<ReplayResult, BoxError> {
        let Self { history: History { versions, .. }, schedule, setup, .. } = self;
        let testbed = Testbed::start(setup.settings.clone(), schedule.times[0]).await?;
        let subscribe = |(number, &(kind, hints))| Subscription::new(number, kind, hints, self);
        let mut subscriptions: Vec<_> = readers.iter().enumerate().map(subscribe).collect();
        let mut watcher = HintWatcher::new(setup);
        let (mut before, mut reached, mut background_fetches) = (schedule.times[0], 0, 0);
        let mut baseline = Baseline::of(&versions[0])?;

        while let Some(mut round) = subscriptions.iter().filter_map(|subscription| subscription.due).min() {
            if watcher.is_some() && subscriptions.iter().any(Subscription::is_repeating) {
                round = round.min(schedule.round_from(before + HintWatcher::INTERVAL));
            }
            let now = schedule.time_of(round);
            background_fetches += self.tick_between(&testbed, before, now).await?;
            self.move_to(&testbed, now);
            let index = schedule.version_at(now);
            if index != schedule.version_at(before) {
                baseline = Baseline::of(&versions[index])?;
            }

            let mut client = CountingClient::new(testbed.proxy.address());
            if let Some(watcher) = &mut watcher {
                let change = watcher.look(&mut client).await?;
                for subscription in subscriptions.iter_mut().filter(|subscription| change.concerns(subscription.hints))
                {
                    subscription.stop_repeating(round, self, &baseline);
                }
            }
            for subscription in subscriptions.iter_mut().filter(|subscription| subscription.due == Some(round)) {
                subscription.poll(round, self, &baseline, &mut client).await?;
            }
            // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
            testbed.proxy.settle().await;
            progress.inc(versions[reached..index + 1].iter().map(|version| version.body.len() as u64).sum());
            (before, reached) = (now, index + 1);
        }
        testbed.proxy.stop().await;
        Ok(self.result(subscriptions, background_fetches))
    }

    fn move_to(&self, testbed: &Testbed, time: Time) {
        let version = &self.history.versions[self.schedule.version_at(time)];
        testbed.serve(version.media(), version.body.clone());
        testbed.clock.set(time);
    }

    /// Returns the number of fetches that the proxy made by itself.
    async fn tick_between(&self, testbed: &Testbed, before: Time, after: Time) -> Result<u64, BoxError> {
        let requests = testbed.origin_requests();
        for time in self.schedule.turns(before, after) {
            self.move_to(testbed, time);
            testbed.proxy.tick().await?;
        }
        Ok(testbed.origin_requests() - requests)
    }

    fn result(&self, subscriptions: Vec<Subscription>, background_fetches: u64) -> ReplayResult {
        let Self { history, schedule, .. } = self;
        let summary = HistorySummary {
            name: history.name.clone(),
            source: history.source,
            versions: history.versions.len(),
            items: self.promises.items(),
            seconds: schedule.time_of(schedule.last).since(schedule.times[0]).as_secs(),
            polls: schedule.last,
            polls_sent: subscriptions.iter().map(|subscription| subscription.polls_sent).max().unwrap_or(0),
        };
        let finish = |Subscription { reader, hints, counts, .. }| {
            (reader.kind, hints, PollCounts { deliveries: self.promises.deliveries(&reader), ..counts })
        };
        let readers = subscriptions.into_iter().map(finish).collect();
        ReplayResult { summary, setup: self.setup.clone(), readers, background_fetches }
    }
}

/// Adaptive hints and dormancy change the answers although the origin is silent. So while polls are being multiplied
/// out, this uncounted reader looks for such a change.
struct HintWatcher {
    poller: SimulatedReader,
    cache_control: Option<String>,
}

#[derive(Clone, Copy)]
enum Change {
    None,
    MaxAge,
    Document,
}

impl Change {
    fn concerns(self, hints: HintUse) -> bool {
        match self {
            Self::None => false,
            Self::MaxAge => hints == HintUse::LatestAnswer,
            Self::Document => true,
        }
    }
}

impl HintWatcher {
    /// A change is noticed this late at most. Hints rise over ten days, after four days of silence or more.
    const INTERVAL: Duration = DAY;

    fn new(Setup { settings, .. }: &Setup) -> Option<Self> {
        let poller = SimulatedReader::new(&ReaderKind::new("watcher", Strategy::Conditional, GZIP), HOST, PATH);
        let is_needed = settings.hints == Hints::Adaptive || settings.dormant_after != Duration::MAX;
        (is_needed && settings.is_kept()).then_some(Self { poller, cache_control: None })
    }

    async fn look(&mut self, client: &mut CountingClient) -> Result<Change, BoxError> {
        let answer = self.poller.poll(client).await?;
        self.poller.update_validator(&answer);
        let before = std::mem::replace(&mut self.cache_control, answer.header("cache-control").map(str::to_owned));
        Ok(match answer.status {
            StatusCode::NOT_MODIFIED if before == self.cache_control => Change::None,
            StatusCode::NOT_MODIFIED => Change::MaxAge,
            _ => Change::Document,
        })
    }
}
