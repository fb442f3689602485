//! Rate limiting: one request at a time for each host, with a pause between, and only so many hosts at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, SemaphorePermit};

use crate::core::time::{MINUTE, SECOND, Time};
use crate::runtime::clock::Clock;

/// A host that asks for a longer pause than this is not waited for.
const MAX_WAIT: Duration = MINUTE;
/// With this many hosts remembered, those whose pause is over are forgotten.
const PRUNE_AT: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The time from the end of one request to a host to the start of the next.
    pub pause: Duration,
    /// How many hosts may have a request in flight at once.
    pub hosts: usize,
    /// The limit for one whole response.
    pub timeout: Duration,
}

impl RateLimit {
    pub const POLITE: Self = Self { pause: SECOND.saturating_mul(2), hosts: 8, timeout: SECOND.saturating_mul(30) };
    /// The limits for one feed and its pages, which may be large.
    pub const ONE_FEED: Self = Self { pause: Duration::ZERO, timeout: MINUTE.saturating_mul(2), ..Self::POLITE };
}

pub struct RateLimiter {
    pause: Duration,
    clock: Clock,
    /// When each host may be asked again. Hosts are told apart by name, whatever the port.
    hosts: parking_lot::Mutex<HashMap<String, Arc<Mutex<Time>>>>,
    slots: Semaphore,
}

/// The right to send one request to a host. The host's pause starts when this is dropped.
pub struct HostPermit<'a> {
    limiter: &'a RateLimiter,
    next: OwnedMutexGuard<Time>,
    _slot: Option<SemaphorePermit<'a>>,
}

impl RateLimiter {
    pub fn new(limit: RateLimit, clock: Clock) -> Self {
        Self { pause: limit.pause, clock, hosts: Default::default(), slots: Semaphore::new(limit.hosts) }
    }

    /// Waits for the host's turn. If the host has asked for a long pause, the error is what is left of that.
    pub async fn take(&self, host: &str) -> Result<HostPermit<'_>, Duration> {
        let next = self.queue(host).lock_owned().await;
        // The system's time is cut to whole milliseconds, and a pause must not come out short.
        let margin = Duration::from_millis(matches!(self.clock, Clock::System).into());
        match next.since(self.clock.now()) {
            wait if wait > MAX_WAIT.max(self.pause) => return Err(wait),
            wait if !wait.is_zero() => self.clock.sleep(wait + margin).await,
            _ => {}
        }
        Ok(HostPermit { limiter: self, next, _slot: self.slots.acquire().await.ok() })
    }

    fn queue(&self, host: &str) -> Arc<Mutex<Time>> {
        let (mut hosts, now) = (self.hosts.lock(), self.clock.now());
        if hosts.len() >= PRUNE_AT && hosts.len() == hosts.capacity() {
            hosts.retain(|_, next| Arc::strong_count(next) > 1 || next.try_lock().is_ok_and(|next| *next > now));
        }
        Arc::clone(hosts.entry(host.trim_end_matches('.').to_owned()).or_default())
    }
}

impl HostPermit<'_> {
    pub fn back_off(&mut self, pause: Duration) {
        *self.next = self.limiter.clock.now() + pause;
    }
}

impl Drop for HostPermit<'_> {
    fn drop(&mut self) {
        *self.next = (*self.next).max(self.limiter.clock.now() + self.limiter.pause);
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
        let limiter = RateLimiter::new(RateLimit { hosts: 2, ..RateLimit::POLITE }, Clock::Manual(clock.clone()));
        let at_once = |host| limiter.take(host).now_or_never();
        let (a, mut b) = (at_once("a").unwrap().unwrap(), at_once("b").unwrap().unwrap());
        assert!(at_once("a.").is_none() && at_once("c").is_none());

        b.back_off(10 * MINUTE);
        drop((a, b));
        assert!(at_once("a").is_none() && at_once("c").is_some());
        clock.advance(2 * SECOND);
        assert!(at_once("a").is_some());
        assert_eq!(at_once("b").unwrap().err(), Some(10 * MINUTE - 2 * SECOND));
    }
}
