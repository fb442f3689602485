//! Waiting for the authority to work on an order (RFC 8555 §7.4 and §7.5.1).
//!
//! instant-acme's own polling isn't used. It gives up before its time, and at the first request that fails.

use std::time::Duration;

use super::failure::{Failure, Kind};
use super::http::Recorder;
use crate::core::time::{MINUTE, Time};
use crate::runtime::clock::Clock;

/// How long the authority has to validate, and again to issue.
const TIMEOUT: Duration = MINUTE.saturating_mul(5);
const FIRST_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(5);

pub struct Polling<'a> {
    http: &'a Recorder,
    clock: &'a Clock,
    /// What the authority is to do: "validate the host".
    task: &'static str,
    started: Time,
    interval: Duration,
    last_failure: Option<Failure>,
}

impl<'a> Polling<'a> {
    pub fn new(http: &'a Recorder, clock: &'a Clock, task: &'static str) -> Self {
        Self { http, clock, task, started: clock.now(), interval: FIRST_INTERVAL, last_failure: None }
    }

    /// Sleeps until the next poll. It fails only once a poll has been made at the end of the time.
    pub async fn wait(&mut self) -> Result<(), Failure> {
        let (now, asked) = (self.clock.now(), self.http.take_retry_after());
        let cause = if let Some(asked) = asked.filter(|asked| *asked > TIMEOUT) {
            format!("the authority wants {} s more to {}", asked.as_secs(), self.task)
        } else if now.since(self.started) >= TIMEOUT {
            format!("the authority did not {} within {} minutes", self.task, TIMEOUT.as_secs() / 60)
        } else {
            self.clock.sleep(asked.unwrap_or_default().max(self.interval)).await;
            self.interval = (self.interval * 2).min(MAX_INTERVAL);
            return Ok(());
        };
        Err(self.last_failure.take().unwrap_or_else(|| Failure::new(Kind::Rejected, cause).retrying_after(asked)))
    }

    /// Returns `None` for a poll that failed but is worth repeating.
    pub fn tolerate<T>(&mut self, polled: Result<T, instant_acme::Error>) -> Result<Option<T>, Failure> {
        self.last_failure = None;
        match polled.map_err(Failure::from) {
            Err(failure) if failure.is_temporary() => self.last_failure = Some(failure),
            polled => return polled.map(Some),
        }
        Ok(None)
    }
}
