//! When a host whose orders fail is tried again.

use std::time::Duration;

use instant_acme::ChallengeType;

use super::failure::{Failure, Kind};
use crate::core::time::{HOUR, MINUTE, SECOND, Time};

pub const FIRST_BACKOFF: Duration = MINUTE.saturating_mul(5);
pub const MAX_BACKOFF: Duration = HOUR.saturating_mul(6);
/// Let's Encrypt allows a host five failed validations at once, and then one in 12 minutes.
const BURST: u32 = 5;
const MIN_REFILL: Duration = MINUTE.saturating_mul(15);

/// Doubles `first` so many times, up to `max`.
pub fn doubled(first: Duration, times: u32, max: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(max)
}

/// What has gone wrong since a host's last certificate.
#[derive(Default)]
pub struct Backoff {
    /// The orders that failed, apart from `deferrals`.
    pub failures: u32,
    /// The orders that the authority put off with `Retry-After`.
    pub deferrals: u32,
    /// Whether the next challenge is TLS-ALPN-01 or HTTP-01. They alternate after each failed validation.
    uses_tls_alpn: bool,
    pub tried: Time,
    wait: Duration,
    /// How many attempts may skip `wait`, since a reload asked for them.
    early_attempts: u8,
    /// When the token bucket of failed validations is full again. No attempt overdraws it.
    refilled: Time,
    /// The last two causes, the latest first. Each challenge may have its own.
    causes: Vec<String>,
}

impl Backoff {
    pub fn challenge(&self) -> ChallengeType {
        if self.uses_tls_alpn { ChallengeType::TlsAlpn01 } else { ChallengeType::Http01 }
    }

    pub fn next_attempt(&self, now: Time) -> Time {
        // A clock that was set back must not prolong the wait.
        if now < self.tried {
            return now;
        }
        let wait = if self.early_attempts > 0 { Duration::ZERO } else { self.wait };
        (self.tried + wait).max(self.refilled - self.refill() * (BURST - 1))
    }

    /// The time to earn one more attempt. It grows, since Let's Encrypt blocks a host after 1,152 failures in a row.
    fn refill(&self) -> Duration {
        MINUTE.saturating_mul(self.failures).clamp(MIN_REFILL, MAX_BACKOFF)
    }

    pub fn cause(&self) -> Option<String> {
        (!self.causes.is_empty()).then(|| self.causes.join("; before that, "))
    }

    /// Has both challenges tried as soon as the bucket allows.
    pub fn hurry(&mut self) {
        if self.failures > 0 {
            self.early_attempts = 2;
        }
    }

    pub fn fail(&mut self, failure: &Failure, now: Time) {
        if now < self.tried {
            self.refilled = now;
        }
        self.tried = now;
        self.causes.retain(|cause| *cause != failure.cause);
        self.causes.insert(0, failure.cause.clone());
        self.causes.truncate(2);
        if failure.is_temporary() && failure.retry_after.is_some() {
            // The authority's own wait is kept in `Pauses`. This one prevents a loop if that is always tiny.
            (self.wait, self.early_attempts) = (doubled(SECOND, self.deferrals, FIRST_BACKOFF), 0);
            self.deferrals = self.deferrals.saturating_add(1);
            return;
        }
        // After the first failure, the other challenge is tried at once.
        let doublings = self.failures.checked_sub(1);
        self.wait = doublings.map_or(Duration::ZERO, |times| doubled(FIRST_BACKOFF, times, MAX_BACKOFF));
        self.failures = self.failures.saturating_add(1);
        if failure.kind == Kind::Validation {
            self.uses_tls_alpn = !self.uses_tls_alpn;
            self.early_attempts = self.early_attempts.saturating_sub(1);
        } else {
            self.early_attempts = 0;
        }
        if failure.kind != Kind::Outage {
            self.refilled = self.refilled.max(now) + self.refill();
        }
    }

    /// Forgets the failures, keeps the challenge that worked, and allows no order for `wait`.
    pub fn succeed(&mut self, wait: Duration, now: Time) {
        *self = Self { uses_tls_alpn: self.uses_tls_alpn, tried: now, wait, ..Self::default() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists the minute and the challenge of each attempt.
    fn attempts(days: u32, reloads_every_minute: bool) -> Vec<(u32, bool)> {
        let (mut backoff, mut attempts) = (Backoff::default(), Vec::new());
        for minute in 0..days * 24 * 60 {
            let now = Time(0) + MINUTE * minute;
            if reloads_every_minute {
                backoff.hurry();
            }
            while backoff.next_attempt(now) <= now {
                attempts.push((minute, backoff.uses_tls_alpn));
                backoff.fail(&Failure::new(Kind::Validation, "no"), now);
            }
        }
        attempts
    }

    #[test]
    fn failures_alternate_the_challenges_and_come_ever_more_slowly() {
        let attempts = attempts(2, false);
        assert_eq!(attempts[..6], [(0, false), (0, true), (5, false), (15, true), (35, false), (75, true)]);
        assert_eq!(attempts[11].0 - attempts[10].0, 6 * 60);
    }

    #[test]
    fn endless_reloads_stay_within_both_of_lets_encrypts_limits_for_300_days() {
        let attempts = attempts(300, true);
        // Each is a token bucket, given by its size and the minutes in which it gains a token.
        for (size, refill) in [(5, 12), (1152, 24 * 60)] {
            let mut full = 0;
            for &(minute, _) in &attempts {
                full = minute.max(full) + refill;
                assert!(full - minute <= size * refill, "over {size} at minute {minute}");
            }
        }
        assert_eq!(attempts[2].0, 1);
    }
}
