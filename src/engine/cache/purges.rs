//! Purges, which make a site's feeds stale so that a new post is served at once. The feeds keep their history.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;

use crate::core::policy::key::SiteId;
use crate::runtime::clock::Clock;
use crate::store::{Notice, NoticeKind, Notices, StoreError};

/// Sites that share a slot share their purges, which costs a fetch and no more.
const SLOTS: usize = 1 << 16;
const MAX_PENDING: usize = 1000;

/// The stamp of each site's latest purge. Reading one takes no lock, and no number of purges makes the table grow.
pub struct Purges {
    stamps: Box<[AtomicI64]>,
    /// Sites that were purged since the last `take_recent`.
    recent: Mutex<HashSet<SiteId>>,
    /// Sites whose purge could not be written to the store.
    unannounced: Mutex<HashSet<SiteId>>,
    notices: Arc<dyn Notices>,
    clock: Clock,
}

impl Purges {
    pub fn new(notices: Arc<dyn Notices>, clock: Clock) -> Self {
        let stamps = (0..SLOTS).map(|_| AtomicI64::new(0)).collect();
        Self { stamps, recent: Mutex::default(), unannounced: Mutex::default(), notices, clock }
    }

    pub fn latest(&self, site: SiteId) -> i64 {
        self.slot(site).load(Ordering::Acquire)
    }

    /// Purges a site, and tells other processes through the store. Returns false if the store did not take that.
    pub async fn purge(&self, site: SiteId) -> bool {
        let now = self.clock.now().0;
        let later = |stamp: i64| now.max(stamp.saturating_add(1));
        let earlier = self.slot(site).fetch_update(Ordering::AcqRel, Ordering::Acquire, |stamp| Some(later(stamp)));
        remember(&self.recent, site);
        let announced = self.announce(site, later(earlier.unwrap_or(now))).await;
        announced.inspect_err(|error| tracing::error!("{error}; other nodes hear of a purge when it is back")).is_ok()
    }

    /// Applies a purge that was announced through the store.
    pub fn apply(&self, site: SiteId, stamp: i64) {
        if self.slot(site).fetch_max(stamp, Ordering::AcqRel) < stamp {
            remember(&self.recent, site);
        }
    }

    pub fn take_recent(&self) -> HashSet<SiteId> {
        std::mem::take(&mut self.recent.lock())
    }

    pub async fn retry_announcements(&self) {
        let sites = std::mem::take(&mut *self.unannounced.lock());
        for site in sites {
            // The failure was logged when the purge came.
            self.announce(site, self.latest(site)).await.ok();
        }
    }

    async fn announce(&self, site: SiteId, stamp: i64) -> Result<(), StoreError> {
        let announced = self.notices.announce(Notice { stamp, event: NoticeKind::Purged(site) }).await;
        announced.inspect_err(|_| remember(&self.unannounced, site))
    }

    fn slot(&self, site: SiteId) -> &AtomicI64 {
        &self.stamps[site.0 as usize % SLOTS]
    }
}

fn remember(pending: &Mutex<HashSet<SiteId>>, site: SiteId) {
    let mut pending = pending.lock();
    if pending.len() < MAX_PENDING {
        pending.insert(site);
    }
}
