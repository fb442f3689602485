//! A time of day that follows a jump of the clock only gradually, so that a wrong clock expires little.

use crate::core::time::{DAY, Time};

pub struct SlewedClock {
    /// What the clock said last.
    seen: Time,
    trusted: Time,
}

impl SlewedClock {
    pub fn new(now: Time) -> Self {
        Self { seen: now, trusted: now }
    }

    /// The result is never later than `now`. After a jump it catches up by running twice as fast.
    pub fn follow(&mut self, now: Time) -> Time {
        let step = now.since(std::mem::replace(&mut self.seen, now));
        if step > 2 * DAY {
            tracing::warn!(
                days = step.as_secs() / DAY.as_secs(),
                "the clock has jumped ahead; expiry doesn't follow it at once"
            );
        }
        self.trusted = now.min(self.trusted + 2 * step.min(DAY));
        self.trusted
    }
}
