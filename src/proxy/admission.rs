//! Whether to take on another feed. Sites make up feed URLs without end, so those we have are never pushed out for it.

use parking_lot::Mutex;

use super::Proxy;
use super::directory::Other;
use crate::core::policy::key::Key;
use crate::core::time::{DAY, HOUR, Time};

#[derive(Default)]
pub struct Admission {
    /// The start of the day that is being counted, and the feeds taken on at first sight in it.
    today: Mutex<(Time, usize)>,
    warned: Mutex<Time>,
}

impl Admission {
    fn count(&self, most: usize, now: Time) -> bool {
        let (began, taken) = &mut *self.today.lock();
        if !now.is_within(DAY, *began) {
            (*began, *taken) = (now, 0);
        }
        *taken += 1;
        *taken <= most
    }
}

impl Proxy {
    /// A feed that is not taken on is served from each request's own copy, as a private one is.
    pub(super) async fn admits(&self, key: &Key, seen: Option<Other>) -> bool {
        let (config, now) = (self.config(), self.clock.now());
        let limits = &config.limits;
        let reached = if seen != Some(Other::Waiting) && !self.admission.count(limits.new_feeds_per_day, now) {
            "new_feeds_per_day"
        } else {
            // Without the store nothing is written, and memory has its own limit.
            match self.store.usage(key.site()).await.unwrap_or_default() {
                usage if usage.feeds >= limits.feeds as u64 => "feeds",
                usage if usage.of_site >= limits.feeds_per_host as u64 => "feeds_per_host",
                // Before the cap, at which the feeds that we have start to lose their history.
                usage if usage.bytes >= config.store.max_size / 5 * 4 => "max_size",
                _ => return true,
            }
        };
        let mut warned = self.admission.warned.lock();
        if !now.is_within(HOUR, *warned) {
            *warned = now;
            tracing::warn!(feed = %key, "the limit `{reached}` is reached; new feeds are served, but get no history for now");
        }
        false
    }
}
