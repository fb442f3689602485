//! Purges, which make a site's feeds stale so that a new post is served at once. The feeds keep their history.
//!
//! Those that come from the network are coalesced. Each can cost the origin a full fetch of every feed, and the store
//! a write, so both have a budget. A purge beyond it is held back until a later tick, and never dropped.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use crate::core::http::rate::TokenBuckets;
use crate::core::policy::key::SiteId;
use crate::core::time::{SECOND, Time};
use crate::runtime::clock::Clock;
use crate::store::{Notice, NoticeKind, Notices, StoreError};

/// Sites that share a slot share their purges, which costs a fetch and no more.
const SLOTS: usize = 1 << 16;
/// Made-up hosts must not fill the memory, so no list of waiting sites grows past this.
const MAX_PENDING: usize = 100_000;
/// A site's feeds go stale this many times in a row, and after that once in each `INTERVAL`.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(10);
/// The lowest bit of a slot says that its stamp has been read, and so that a fetch may have begun under it.
const WAS_READ: u64 = 1;

/// The stamp of each site's latest purge. Reading one takes no lock, and no number of purges makes the table grow.
pub struct Purges {
    stamps: Box<[AtomicU64]>,
    /// Purged sites that `take_recent` has yet to give out.
    recent: Mutex<HashSet<SiteId>>,
    /// How many sites found `recent` full since the last tick.
    overflowed: AtomicU64,
    /// For each slot whose latest purge is not yet in the store, a site that was purged. One stands for all of a slot.
    unannounced: Mutex<HashMap<usize, SiteId>>,
    budgets: Mutex<Budgets>,
    notices: Arc<dyn Notices>,
    clock: Clock,
}

struct Budgets {
    /// By slot, so that made-up hosts earn no more.
    refetches: TokenBuckets<usize>,
    /// The sites that were purged while their slots were over that budget.
    held_back: HashSet<SiteId>,
    /// Each write makes the other nodes refetch.
    writes: TokenBuckets<SiteId>,
    /// This keeps a plugin's burst from using up `writes` before its last purge.
    write_spacing: TokenBuckets<SiteId>,
    all_writes: TokenBuckets<()>,
}

impl Budgets {
    fn take_write(&mut self, site: SiteId, now: Time) -> bool {
        self.writes.wait(&site, now).is_zero()
            && self.write_spacing.wait(&site, now).is_zero()
            && self.all_writes.take((), now)
            && self.writes.take(site, now)
            && self.write_spacing.take(site, now)
    }
}

impl Purges {
    pub fn new(notices: Arc<dyn Notices>, clock: Clock) -> Self {
        let stamps = (0..SLOTS).map(|_| AtomicU64::new(0)).collect();
        let budgets = Mutex::new(Budgets {
            refetches: TokenBuckets::new(BURST, INTERVAL),
            held_back: HashSet::new(),
            writes: TokenBuckets::new(BURST, INTERVAL),
            write_spacing: TokenBuckets::new(2, SECOND),
            all_writes: TokenBuckets::new(200, SECOND / 50),
        });
        let (recent, overflowed, unannounced) = Default::default();
        Self { stamps, recent, overflowed, unannounced, budgets, notices, clock }
    }

    pub fn latest(&self, site: SiteId) -> i64 {
        let slot = self.slot(site);
        let held = slot.load(Ordering::Acquire);
        unpack(if held & WAS_READ == 0 { slot.fetch_or(WAS_READ, Ordering::AcqRel) } else { held })
    }

    /// Purges a site at once, and tells other processes through the store. Returns false if the store did not take that.
    pub async fn purge(&self, site: SiteId) -> bool {
        self.raise_stamp(site);
        self.announce(site).await.inspect_err(log_failure).is_ok()
    }

    /// Like `purge`, within the budgets.
    pub async fn purge_coalesced(&self, site: SiteId) {
        let may_write = {
            let (mut budgets, now) = (self.budgets.lock(), self.clock.now());
            // If nothing has been fetched since the last purge, one more costs the origin nothing.
            let is_free = self.slot(site).load(Ordering::Acquire) & WAS_READ == 0;
            // A purge that finds no room to wait takes effect at once.
            if !is_free && !budgets.refetches.take(index(site), now) && remember(&mut budgets.held_back, site) {
                return;
            }
            self.raise_stamp(site);
            budgets.take_write(site, now)
        };
        if may_write {
            self.announce(site).await.inspect_err(log_failure).ok();
        } else {
            self.announce_later(site);
        }
    }

    /// Applies a purge that was announced through the store.
    pub fn apply(&self, site: SiteId, stamp: i64) {
        if self.slot(site).fetch_max(pack(stamp), Ordering::AcqRel) < pack(stamp) {
            self.note_recent(site);
        }
    }

    /// Gives out up to `limit` of the sites that were purged. The rest wait for the next call.
    pub fn take_recent(&self, limit: usize) -> Vec<SiteId> {
        self.recent.lock().extract_if(|_| true).take(limit).collect()
    }

    /// Has `take_recent` give out this site, or give it out again.
    pub fn note_recent(&self, site: SiteId) {
        if !remember(&mut self.recent.lock(), site) {
            self.overflowed.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Carries out what was held back, or what the store did not take, as far as the budgets now allow.
    pub async fn tick(&self) {
        let sites = self.overflowed.swap(0, Ordering::Relaxed);
        if sites > 0 {
            tracing::warn!(sites, "{MAX_PENDING} purged sites are waiting; a hub hears of these at their next fetch");
        }
        self.release(false).await;
    }

    /// Carries out all that was held back, so that it outlasts a restart.
    pub async fn flush(&self) {
        self.release(true).await;
    }

    async fn release(&self, all: bool) {
        let due: Vec<SiteId> = {
            let (budgets, now) = (&mut *self.budgets.lock(), self.clock.now());
            for site in budgets.held_back.extract_if(|site| all || budgets.refetches.take(index(*site), now)) {
                self.raise_stamp(site);
                self.announce_later(site);
            }
            let mut unannounced = self.unannounced.lock();
            unannounced.extract_if(|_, site| all || budgets.take_write(*site, now)).map(|(_, site)| site).collect()
        };
        let mut due = due.into_iter();
        for site in &mut due {
            // A store that is down is reported by each fetch that it fails.
            if self.announce(site).await.is_err() {
                break;
            }
        }
        due.for_each(|site| self.announce_later(site));
    }

    fn announce_later(&self, site: SiteId) {
        self.unannounced.lock().insert(index(site), site);
    }

    fn raise_stamp(&self, site: SiteId) {
        let now = self.clock.now().0;
        let later = |held: u64| Some(pack(now.max(unpack(held).saturating_add(1))));
        self.slot(site).fetch_update(Ordering::AcqRel, Ordering::Acquire, later).ok();
        self.note_recent(site);
    }

    async fn announce(&self, site: SiteId) -> Result<(), StoreError> {
        let stamp = unpack(self.slot(site).load(Ordering::Acquire));
        let announced = self.notices.announce(Notice { stamp, event: NoticeKind::Purged(site) }).await;
        announced.inspect_err(|_| {
            self.announce_later(site);
            // A write that failed made no node refetch, and mustn't delay the news once the store is back.
            let mut budgets = self.budgets.lock();
            budgets.writes.refill(&site);
            budgets.write_spacing.refill(&site);
        })
    }

    fn slot(&self, site: SiteId) -> &AtomicU64 {
        &self.stamps[index(site)]
    }
}

fn index(site: SiteId) -> usize {
    site.0 as usize % SLOTS
}

fn pack(stamp: i64) -> u64 {
    stamp.max(0).cast_unsigned() << 1
}

fn unpack(held: u64) -> i64 {
    (held >> 1).cast_signed()
}

fn log_failure(error: &StoreError) {
    tracing::error!("{error}; other nodes hear of a purge when it is back");
}

/// Returns false if there is no room.
fn remember(pending: &mut HashSet<SiteId>, site: SiteId) -> bool {
    if pending.len() < MAX_PENDING {
        pending.insert(site);
    }
    pending.contains(&site)
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;
    use crate::runtime::clock::ManualClock;

    #[derive(Default)]
    struct Written(Mutex<Vec<i64>>);

    #[async_trait]
    impl Notices for Written {
        async fn announce(&self, notice: Notice) -> Result<(), StoreError> {
            self.0.lock().push(notice.stamp);
            Ok(())
        }

        async fn notices(&self, _: i64) -> Result<Vec<Notice>, StoreError> {
            Ok(Vec::new())
        }
    }

    #[tokio::test]
    async fn a_flood_takes_few_writes_and_its_last_purge_reaches_the_store() {
        let (store, clock, site) = (Arc::new(Written::default()), ManualClock::new(Time(1_000_000)), SiteId(7));
        let purges = Purges::new(store.clone(), Clock::Manual(clock.clone()));
        for _ in 0..1000 {
            purges.purge_coalesced(site).await;
        }
        assert_eq!(store.0.lock().len(), 2);
        clock.advance(SECOND);
        purges.tick().await;
        let latest = purges.latest(site);
        assert_eq!(store.0.lock()[2..], [latest]);

        purges.purge_coalesced(site).await;
        purges.flush().await;
        assert!(store.0.lock()[3] > latest);
    }

    #[tokio::test]
    async fn each_of_thousands_of_sites_is_announced_and_given_out() {
        let (store, clock) = (Arc::new(Written::default()), ManualClock::new(Time(1_000_000)));
        let purges = Purges::new(store.clone(), Clock::Manual(clock.clone()));
        for site in 0..3000 {
            purges.purge_coalesced(SiteId(site)).await;
        }
        assert!(store.0.lock().len() < 3000);
        for _ in 0..60 {
            clock.advance(SECOND);
            purges.tick().await;
        }
        assert_eq!(store.0.lock().len(), 3000);
        assert_eq!([2000; 3].map(|limit| purges.take_recent(limit).len()), [2000, 1000, 0]);
    }

    #[tokio::test]
    async fn sites_that_share_a_slot_are_each_held_back() {
        let clock = ManualClock::new(Time(1_000_000));
        let purges = Purges::new(Arc::new(Written::default()), Clock::Manual(clock.clone()));
        let sites = [SiteId(7), SiteId(7 + SLOTS as u64)];
        for site in sites.repeat(BURST as usize) {
            purges.latest(site);
            purges.purge_coalesced(site).await;
        }
        purges.take_recent(usize::MAX);
        clock.advance(2 * INTERVAL);
        purges.tick().await;
        assert_eq!(purges.take_recent(usize::MAX).len(), 2);
    }
}
