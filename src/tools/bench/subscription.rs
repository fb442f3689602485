//! One reader through a whole replay: when it polls, and what is counted of it.

use std::time::Duration;

use http::StatusCode;

use super::audience::HintUse;
use super::baseline::Baseline;
use super::counts::{Poll, PollCounts};
use super::kind::{ReaderKind, Strategy};
use super::poller::CountingClient;
use super::reader::{Context, Reader};
use super::repetition::{CycleFinder, Repetition};
use super::replay::Replay;
use crate::config::Throttle;
use crate::core::time::{DAY, Time};
use crate::net::body::BoxError;

pub struct Subscription {
    pub reader: Reader,
    pub hints: HintUse,
    pub counts: PollCounts,
    pub polls_sent: usize,
    /// The round of the next poll that is really sent. It is `None` once the reader has seen the end.
    pub due: Option<u64>,
    /// The version that the origin had at the last poll.
    version: Option<usize>,
    wait: Duration,
    finder: CycleFinder,
    /// The polls before `due` that are not sent.
    repetition: Option<Repetition>,
}

impl Subscription {
    pub fn new(number: usize, kind: &'static ReaderKind, hints: HintUse, replay: &Replay<'_>) -> Self {
        let (settings, mut reader) = (&replay.setup.settings, Reader::new(kind));
        if settings.throttle != Throttle::Off {
            // The throttle tells the readers at one address apart by this.
            reader.poller.set("user-agent", Some(format!("reader-{number}")));
        }
        let is_limited = settings.throttle == Throttle::On && settings.is_kept() && kind.strategy == Strategy::Always;
        let finder = CycleFinder::new(replay.schedule.step, is_limited.then_some(settings.throttle_interval));
        let (counts, wait) = (PollCounts::default(), Duration::ZERO);
        Self { reader, hints, counts, polls_sent: 0, due: Some(0), version: None, wait, finder, repetition: None }
    }

    pub fn is_repeating(&self) -> bool {
        self.repetition.is_some()
    }

    /// Counts the polls that were not sent before `round`, and goes back to sending them.
    pub fn stop_repeating(&mut self, round: u64, replay: &Replay<'_>, baseline: &Baseline) {
        self.finder.reset();
        let Some(repetition) = self.repetition.take() else { return };
        let costs = baseline.costs(self.reader.kind, false);
        self.due = Some(repetition.end(round, |poll, times| self.counts.add(poll, costs, replay.connection, times)));
    }

    pub async fn poll(
        &mut self,
        round: u64,
        replay: &Replay<'_>,
        baseline: &Baseline,
        client: &mut CountingClient,
    ) -> Result<(), BoxError> {
        let Replay { history, schedule, setup, .. } = replay;
        let now = schedule.time_of(round);
        let index = schedule.version_at(now);
        let has_refilled = self.is_repeating() && self.finder.is_throttled();
        if self.is_repeating() {
            self.stop_repeating(round, replay, baseline);
        }

        let answer = self.reader.poller.poll(client).await?;
        let context = Context { published: &history.versions[..=index], settings: &setup.settings, now };
        // A page of a delta leaves the rest to the next polls.
        let is_page = answer.status == StatusCode::IM_USED && setup.settings.page_items.is_some();
        let fault = match self.reader.take(&answer, context) {
            Err(fault) => Some(fault.to_string()),
            Ok(()) if is_page || replay.promises.are_kept(&self.reader, now) => None,
            Ok(()) => Some(format!("it lacks an item, or an edit, after a {}", answer.status)),
        };
        let version = &history.versions[index].name;
        self.counts.worse_off.extend(fault.map(|fault| format!("{version}: {fault}")));
        if has_refilled {
            self.spend_burst(setup.settings.throttle_burst, client).await?;
        }

        let changed = self.version.replace(index) != Some(index);
        let costs @ [.., nginx] = baseline.costs(self.reader.kind, changed);
        tracing::debug!(
            // The manual names this target, so it does not follow the module's path.
            target: "deltafeed::bench",
            history = ?history.name, remedy = setup.remedy.name, ?version, reader = self.reader.kind.name,
            hints = ?self.hints, status = answer.status.as_u16(), body = answer.body.len(), nginx = nginx.body, "poll"
        );
        self.wait = self.hints.wait(&answer, self.wait, now);
        let poll = Poll::new(&answer, self.wait, now);
        if (1..=schedule.last).contains(&round) {
            self.counts.add(poll, costs, replay.connection, 1);
            self.polls_sent += 1;
        }
        // A reader that waits past the last round polls once more, uncounted, for the sake of the last posts.
        let next = schedule.round_from(now + self.wait).max(round + 1);
        self.due = (round < schedule.last).then_some(next);

        // A short window keeps a burst's items for a while, and they lapse without a new version.
        let may_shrink = self.reader.kind.strategy == Strategy::Always
            && setup.settings.window.is_some()
            && self.reader.got_more_than(&history.versions[index]);
        let is_settled = has_settled(replay, index, now) && !may_shrink;
        if changed || !is_settled {
            self.finder.reset();
        }
        if is_settled
            && replay.skips_repeats
            && let Some(cycle) = self.finder.note(poll)
            // The last poll before a change is sent too, so that the proxy's state is realistic at the change.
            && let Some(repetition) = Repetition::new(cycle, next, next - round, schedule.last_round_of(index))
        {
            self.due = Some(repetition.until);
            self.repetition = Some(repetition);
        }
        Ok(())
    }

    /// The throttle has not seen the polls that were not sent, and so has given the reader a new burst.
    async fn spend_burst(&self, burst: usize, client: &mut CountingClient) -> Result<(), BoxError> {
        for _ in 0..=burst {
            if self.reader.poller.poll(client).await?.status == StatusCode::TOO_MANY_REQUESTS {
                break;
            }
        }
        Ok(())
    }
}

/// Whether the proxy's answers no longer depend on how long ago this version appeared.
fn has_settled(replay: &Replay<'_>, version: usize, now: Time) -> bool {
    let Replay { history, schedule, setup, .. } = replay;
    let is_feed = history.versions[version].is_feed();
    let unsettled = if is_feed { setup.refresh() } else { setup.settings.stale_if_error.saturating_add(DAY) };
    now.since(schedule.times[version]) >= unsettled
}
