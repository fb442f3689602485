//! When each purge goes on to the upstream. A plugin's burst goes at once, and a flood at a pace that a site can take.

use std::collections::HashSet;
use std::time::Duration;

use http::uri::Authority;

use crate::core::http::rate::TokenBuckets;
use crate::core::policy::key::SiteId;
use crate::core::time::{MINUTE, SECOND, Time};

/// This also bounds the length of the queue, since the rates are fixed.
pub const MAX_WAIT: Duration = MINUTE;

pub enum Turn {
    Now,
    After(Duration),
    /// An identical purge is waiting already.
    Merged,
    Full,
}

/// Purges are known by a hash of the whole request.
pub struct Queue {
    waiting: HashSet<u64>,
    repeats: TokenBuckets<u64>,
    sites: TokenBuckets<SiteId>,
    /// Without this, made-up hosts would each bring a new budget.
    upstreams: TokenBuckets<Authority>,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            waiting: HashSet::new(),
            repeats: TokenBuckets::new(5, 2 * SECOND),
            sites: TokenBuckets::new(100, SECOND / 2),
            upstreams: TokenBuckets::new(500, SECOND / 10),
        }
    }
}

impl Queue {
    /// After `Turn::After`, the caller must `leave` before it sends the purge.
    pub fn join(&mut self, purge: u64, site: SiteId, upstream: &Authority, now: Time) -> Turn {
        if self.waiting.contains(&purge) {
            return Turn::Merged;
        }
        let wait =
            self.repeats.wait(&purge, now).max(self.sites.wait(&site, now)).max(self.upstreams.wait(upstream, now));
        if wait > MAX_WAIT {
            return Turn::Full;
        }
        self.repeats.reserve(purge, now);
        self.sites.reserve(site, now);
        self.upstreams.reserve(upstream.clone(), now);
        if wait.is_zero() {
            return Turn::Now;
        }
        self.waiting.insert(purge);
        Turn::After(wait)
    }

    pub fn leave(&mut self, purge: u64) {
        self.waiting.remove(&purge);
    }
}
