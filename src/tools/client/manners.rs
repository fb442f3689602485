//! Taking turns: one request at a time for each host, with a pause between, and only so many hosts at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, SemaphorePermit};

use crate::core::time::{MINUTE, SECOND, Time};
use crate::runtime::clock::Clock;

/// A host that asks for a longer pause than this is not waited for.
pub const LONGEST_WAIT: Duration = MINUTE;
/// With this many hosts remembered, those whose pause is over are forgotten.
const TIDY_AT: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Manners {
    /// From the end of one request to a host to the start of the next.
    pub pause: Duration,
    pub hosts: usize,
    /// For one whole answer.
    pub timeout: Duration,
}

impl Manners {
    pub const POLITE: Self = Self { pause: SECOND.saturating_mul(2), hosts: 8, timeout: SECOND.saturating_mul(30) };
    /// For one feed and its pages, which may be large.
    pub const ONE_FEED: Self = Self { pause: Duration::ZERO, timeout: MINUTE.saturating_mul(2), ..Self::POLITE };
}

pub struct Turns {
    pause: Duration,
    clock: Clock,
    /// By name, whatever the port: when each may be asked again.
    hosts: parking_lot::Mutex<HashMap<String, Arc<Mutex<Time>>>>,
    room: Semaphore,
}

/// The host's pause starts when this is dropped.
pub struct Turn<'a> {
    turns: &'a Turns,
    next: OwnedMutexGuard<Time>,
    _room: Option<SemaphorePermit<'a>>,
}

impl Turns {
    pub fn new(manners: Manners, clock: Clock) -> Self {
        Self { pause: manners.pause, clock, hosts: Default::default(), room: Semaphore::new(manners.hosts) }
    }

    /// The error is what is left of a long pause that the host has asked for.
    pub async fn take(&self, host: &str) -> Result<Turn<'_>, Duration> {
        let next = self.queue(host).lock_owned().await;
        match next.since(self.clock.now()) {
            wait if wait > LONGEST_WAIT.max(self.pause) => return Err(wait),
            // Times are in whole milliseconds, and a pause must not come out short.
            wait if !wait.is_zero() => self.clock.sleep(wait + self.slack()).await,
            _ => {}
        }
        Ok(Turn { turns: self, next, _room: self.room.acquire().await.ok() })
    }

    fn slack(&self) -> Duration {
        Duration::from_millis(matches!(self.clock, Clock::System).into())
    }

    fn queue(&self, host: &str) -> Arc<Mutex<Time>> {
        let (mut hosts, now) = (self.hosts.lock(), self.clock.now());
        if hosts.len() >= TIDY_AT && hosts.len() == hosts.capacity() {
            hosts.retain(|_, next| Arc::strong_count(next) > 1 || next.try_lock().is_ok_and(|next| *next > now));
        }
        Arc::clone(hosts.entry(host.trim_end_matches('.').to_owned()).or_default())
    }
}

impl Turn<'_> {
    pub fn stay_away(&mut self, pause: Duration) {
        *self.next = self.turns.clock.now() + pause;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.next = (*self.next).max(self.turns.clock.now() + self.turns.pause);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::runtime::clock::ManualClock;

    #[tokio::test]
    async fn a_host_gets_one_request_at_a_time_with_a_pause_and_hosts_are_few_at_once() {
        let clock = ManualClock::new(Time(1));
        let turns = Turns::new(Manners { hosts: 2, ..Manners::POLITE }, Clock::Manual(clock.clone()));
        let at_once = |host| turns.take(host).now_or_never();
        let (a, mut b) = (at_once("a").unwrap().unwrap(), at_once("b").unwrap().unwrap());
        assert!(at_once("a.").is_none() && at_once("c").is_none());

        b.stay_away(10 * MINUTE);
        drop((a, b));
        assert!(at_once("a").is_none() && at_once("c").is_some());
        clock.advance(2 * SECOND);
        assert!(at_once("a").is_some());
        assert_eq!(at_once("b").unwrap().err(), Some(10 * MINUTE - 2 * SECOND));
    }
}
