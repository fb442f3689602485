//! Sharing a store with other nodes: one fetches for all, and none takes a reader backwards.

use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Proxy;
use super::deltas;
use super::flights::{Flights, Imminent};
use super::kept::{Feed, Version};
use super::refresh::{Occasion, Refreshed};
use super::target::Target;
use super::visit::Visit;
use crate::core::digest::Digest;
use crate::core::history::{Seq, Validator};
use crate::core::policy::answer::{self, Decision};
use crate::core::policy::key::Key;
use crate::core::time::{SECOND, Time};
use crate::store::{Lease, StoreError, Stored};

/// Short, so that the others take over from a dead node within the default `stale_wait`.
const LEASE: Duration = Duration::from_millis(1200);
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// About 6 MB.
const MOST_NAMES: u64 = 250_000;

/// The tags and dates of a feed's versions.
type Names = Arc<[(Validator, Seq)]>;

pub struct Fleet {
    checks: Flights<Key, Checked>,
    /// By a feed's id, what its last check found. Readers with earlier versions need not wait for the next.
    names: Cache<Digest, Names>,
}

impl Default for Fleet {
    fn default() -> Self {
        let weigh = |_: &Digest, names: &Names| u32::try_from(names.len() + 10).unwrap_or(u32::MAX);
        let names = Cache::builder().max_capacity(MOST_NAMES).eviction_policy(EvictionPolicy::lru()).weigher(weigh);
        Self { checks: Flights::default(), names: names.build() }
    }
}

fn version_named(known: &Names, feed: &Feed, named: Validator) -> Option<Seq> {
    let stored = deltas::as_stored(&feed.key, named);
    known.iter().rev().find(|(each, _)| *each == stored).map(|(_, seq)| *seq)
}

#[derive(Clone)]
enum Checked {
    /// The store is at the version with this id, and knows these names.
    Level(Digest, Names),
    Otherwise(Option<Refreshed>),
}

/// A feed, by what the store has now.
pub enum Reread {
    Stored(Arc<Feed>),
    /// The store is down, or has lost what we know. Only the origin can say what is current.
    Doubtful(Option<Arc<Feed>>),
}

impl Reread {
    pub fn into_feed(self) -> Option<Arc<Feed>> {
        match self {
            Self::Stored(feed) => Some(feed),
            Self::Doubtful(feed) => feed,
        }
    }
}

impl Proxy {
    pub(super) async fn reread(&self, target: &Target, ours: Option<Arc<Feed>>) -> Reread {
        let Ok(stored) = self.store.load(&target.key).await else { return Reread::Doubtful(ours) };
        let stored = match stored {
            Stored::Feed(record) => Some(Arc::new(Feed::new(target, Version::logged(&record.head), record.notes))),
            Stored::Nothing | Stored::Varies(_) => None,
        };
        let Some(ours) = ours else { return stored.map_or(Reread::Doubtful(None), Reread::Stored) };
        let Some(head) = ours.version.head() else { return Reread::Doubtful(Some(ours)) };
        match stored {
            Some(stored) if stored.current.date >= ours.current.date => {
                stored.note_reader(ours.last_read().max(stored.last_read()));
                Reread::Stored(stored)
            }
            // Our document stays in service if the origin fails too, but its tag names nothing any more.
            stored => Reread::Doubtful(self.bodies.plain(head.body).map_or(stored, |document| {
                let version = Version::unlogged(document, head.fingerprints, false);
                Some(Arc::new(Feed::new(target, version, ours.notes())))
            })),
        }
    }

    /// Takes what another node has fetched, or else fetches while the others wait.
    pub(super) async fn refresh_for_all(
        self: &Arc<Self>,
        target: &Target,
        mut before: Option<Arc<Feed>>,
        occasion: Occasion,
        imminent: &Imminent,
    ) -> Refreshed {
        let mut is_ours = false;
        let is_doubtful = loop {
            before = match self.reread(target, before).await {
                Reread::Stored(feed) if self.suffices(&feed, target, &occasion) => {
                    if is_ours {
                        self.store.release(Lease::Fetch(&target.key)).await;
                    }
                    self.tell_ledger(target, &feed, None);
                    return Refreshed::Feed(self.directory.put(feed));
                }
                Reread::Stored(feed) if is_ours => {
                    before = Some(feed);
                    break false;
                }
                reread if is_ours => {
                    before = reread.into_feed();
                    break true;
                }
                reread => reread.into_feed(),
            };
            match self.store.acquire(Lease::Fetch(&target.key), LEASE).await {
                Ok(true) => is_ours = true,
                Ok(false) => tokio::time::sleep(LOOK_AGAIN).await,
                Err(_) => return self.fetch_and_apply(target, before, occasion.in_doubt(), imminent).await,
            }
        };
        let occasion = if is_doubtful { occasion.in_doubt() } else { occasion };
        let refreshed = tokio::select! {
            refreshed = self.fetch_and_apply(target, before, occasion, imminent) => refreshed,
            never = self.keep_lease(&target.key) => match never {},
        };
        self.store.release(Lease::Fetch(&target.key)).await;
        refreshed
    }

    fn suffices(&self, feed: &Feed, target: &Target, occasion: &Occasion) -> bool {
        match occasion {
            Occasion::Filled { .. } => false,
            Occasion::Doubt => true,
            Occasion::Stale => self.is_fresh(feed, &target.settings, self.clock.now()),
            _ => !feed.is_suspended() && self.is_fresh(feed, &target.settings, self.clock.now()),
        }
    }

    async fn keep_lease(&self, key: &Key) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            // Losing it costs the origin a second fetch, and no more.
            self.store.acquire(Lease::Fetch(key), LEASE).await.ok();
        }
    }

    /// A refresh that begins after this call.
    pub(super) async fn settle_doubt(self: &Arc<Self>, target: &Target) -> Option<Refreshed> {
        let mut flight = self.refresh(target, Occasion::Doubt);
        if !flight.is_new {
            flight.result().await;
            flight = self.refresh(target, Occasion::Doubt);
        }
        flight.result().await
    }

    /// The feed to answer from, if the reader may hold a later version than `feed` is.
    pub(super) async fn catch_up_with(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        now: Time,
    ) -> Option<Refreshed> {
        let fleet = self.fleet.as_ref()?;
        let is_current = |named: &Validator| {
            [Some(Validator::Tag(feed.current.tag)), feed.current.date.map(Validator::Date)].contains(&Some(*named))
        };
        let names: Vec<Validator> = answer::bases(&visit.conditions).collect();
        let is_in_doubt = |named: &Validator| match named {
            Validator::Date(date) if Some(*date) < feed.current.date && !visit.conditions.wants_delta => false,
            _ => !self.deltas.has_looked_up(feed, *named),
        };
        if names.iter().any(is_current) || !names.iter().any(is_in_doubt) {
            return None;
        }
        let note_bases = |known: &Names| {
            for &named in &names {
                self.deltas.note_base(feed, named, version_named(known, feed, named));
            }
        };
        let is_earlier = |known: &Names, named: Validator| match named {
            Validator::Date(date) => Some(date) < feed.current.date,
            Validator::Tag(_) => version_named(known, feed, named).is_some(),
        };
        if let Some(known) = fleet.names.get(&feed.id)
            && names.iter().all(|&named| is_earlier(&known, named))
        {
            note_bases(&known);
            return None;
        }
        // A 304 takes nobody backwards, so it need not wait for the next look.
        let is_unmodified =
            answer::choose(&visit.for_policy(), feed.current, &visit.settings, now) == Decision::NotModified;
        if is_unmodified && now.is_within(SECOND, feed.last_check()) {
            return None;
        }
        let join = || {
            fleet.checks.join(&feed.key, |asked| {
                Arc::clone(self).check(visit.target(feed.key.clone()), Arc::clone(feed), asked)
            })
        };
        let mut check = join();
        // The store may have answered that one before this reader got its tag.
        if !check.is_new && check.is_imminent() {
            check.result().await;
            check = join();
        }
        match check.result().await? {
            Checked::Level(id, known) if id == feed.id => {
                note_bases(&known);
                fleet.names.insert(id, known);
                None
            }
            Checked::Level(..) => Some(Refreshed::Rekeyed),
            Checked::Otherwise(refreshed) => refreshed,
        }
    }

    /// At most one a second, so that made-up tags load neither the store nor the origin.
    async fn check(self: Arc<Self>, target: Target, feed: Arc<Feed>, asked: Imminent) -> Checked {
        let pause = (feed.last_check() + SECOND).since(self.clock.now()).min(SECOND);
        self.clock.sleep(pause).await;
        asked.announce();
        feed.note_check(self.clock.now());
        let names = match feed.version.head() {
            Some(head) => self.store.names(&feed.key, head.version_id()).await,
            None => Err(StoreError::VersionConflict),
        };
        if let Ok(names) = names {
            return Checked::Level(feed.id, names.into());
        }
        let refreshed = self.settle_doubt(&target).await;
        if let Some(Refreshed::Feed(after)) = &refreshed
            && after.id == feed.id
        {
            after.note_check(feed.last_check());
        }
        Checked::Otherwise(refreshed)
    }
}
