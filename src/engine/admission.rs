//! Whether to start caching another feed. Sites can make up feed URLs without end, so a new one never evicts an old.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::Config;
use crate::core::policy::key::Key;
use crate::core::time::{DAY, HOUR, Time};
use crate::store::Catalog;

pub struct Admission {
    catalog: Arc<dyn Catalog>,
    /// The start of the day that is being counted, and how many feeds were seen for the first time in it.
    today: Mutex<(Time, usize)>,
    last_warning: Mutex<Time>,
}

impl Admission {
    pub fn new(catalog: Arc<dyn Catalog>) -> Self {
        Self { catalog, today: Mutex::default(), last_warning: Mutex::default() }
    }

    /// A feed that `was_refused` has been asked for twice, which exempts it from the daily limit.
    pub async fn allows(&self, key: &Key, was_refused: bool, config: &Config, now: Time) -> bool {
        let limits = &config.limits;
        let reached = if !was_refused && self.count_new_feed(now) > limits.new_feeds_per_day {
            "new_feeds_per_day"
        } else {
            // While the store is down nothing is written to it, and memory has its own limit.
            match self.catalog.usage(key.site()).await.unwrap_or_default() {
                usage if usage.feeds >= limits.feeds as u64 => "feeds",
                usage if usage.of_site >= limits.feeds_per_host as u64 => "feeds_per_host",
                usage => match usage.cap(config.store.max_size) {
                    // Admission stops short of the cap, at which the stored feeds start to lose their history.
                    cap if cap.used >= cap.limit / 5 * 4 => cap.name,
                    _ => return true,
                },
            }
        };
        let mut last_warning = self.last_warning.lock();
        if !now.is_within(HOUR, *last_warning) {
            *last_warning = now;
            tracing::warn!(feed = %key, "the limit `{reached}` is reached; new feeds are served, but get no history for now");
        }
        false
    }

    fn count_new_feed(&self, now: Time) -> usize {
        let (began, count) = &mut *self.today.lock();
        if !now.is_within(DAY, *began) {
            (*began, *count) = (now, 0);
        }
        *count += 1;
        *count
    }
}
