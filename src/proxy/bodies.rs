//! Documents and deltas in memory, each compressed once per coding.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::directory::Directory;
use super::flights::Flights;
use super::workers::Workers;
use crate::core::codec::{self, Effort, STRONG_LIMIT};
use crate::core::digest::Digest;
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::tag::Variant;
use crate::core::time::{MINUTE, SECOND, Time};
use crate::runtime::cache::Cache;
use crate::runtime::clock::Clock;
use crate::runtime::threads;

/// No more is queued for strong compression than this, and one body.
const SHORT_QUEUE: usize = 512 << 10;
/// A reader that is next in that queue waits for this long, and then gets a quick one meanwhile.
const LONGEST_WAIT: Duration = SECOND;
/// Bodies that are not yet popular get a tenth of the time for it, and may take a minute's share at once.
const TIME_SHARE: u32 = 10;
const IN_ADVANCE: Duration = MINUTE;
/// A quick body that has been sent this often is worth a strong one.
const POPULAR: u8 = 32;
/// Documents that are wanted from the store closer together than this are served as they are stored.
const CALM: Duration = Duration::from_millis(250);
/// What an entry costs beside its bytes.
const OVERHEAD: usize = 256;

#[derive(Clone, Debug)]
pub struct Coded {
    pub bytes: Bytes,
    /// `None` for identity.
    pub variant: Option<Variant>,
}

impl Coded {
    pub fn plain(bytes: Bytes) -> Self {
        Self { bytes, variant: None }
    }

    /// Falls back to the plain bytes where compression fails or gains nothing.
    pub fn compress(plain: &Bytes, coding: Coding, effort: Effort) -> Self {
        match codec::compress(plain, coding, effort) {
            Ok(coded) if coded.len() < plain.len() => {
                Self { bytes: coded.into(), variant: Some(Variant { coding, quick: effort == Effort::Quick }) }
            }
            _ => Self::plain(plain.clone()),
        }
    }

    fn is_quick(&self) -> bool {
        self.variant.is_some_and(|variant| variant.quick)
    }
}

/// How many erasures came before. What was begun in an earlier era is neither kept nor shared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Era(u64);

type Slot = (Digest, Offer);
type Recipe = Arc<dyn Fn(Effort) -> Coded + Send + Sync>;

struct Kept {
    coded: Coded,
    /// For a quick body that a strong one could replace: how often it has been sent.
    sent: Option<u8>,
}

/// Bodies go by a hash of what they are made from, so nothing here can be out of date.
pub struct Bodies {
    /// For each offer, its smallest coding.
    cache: Cache<Slot, Kept>,
    /// Shared with the directory, which has first call on it.
    room: u64,
    directory: Arc<Directory>,
    flights: Flights<Slot, Option<Coded>>,
    workers: Workers,
    clock: Clock,
    queued_bytes: AtomicUsize,
    last_miss: AtomicI64,
    /// When the time spent on strong compression will have been earned.
    in_debt_until: Mutex<Time>,
    era: AtomicU64,
}

impl Bodies {
    pub fn new(room: u64, directory: Arc<Directory>, workers: Workers, clock: Clock) -> Self {
        let (cache, flights) = (Cache::default(), Flights::default());
        Self {
            cache,
            room,
            directory,
            flights,
            workers,
            clock,
            queued_bytes: 0.into(),
            last_miss: 0.into(),
            in_debt_until: Mutex::default(),
            era: 0.into(),
        }
    }

    pub fn era(&self) -> Era {
        Era(self.era.load(Ordering::SeqCst))
    }

    /// Begins a new era. It looks at every entry.
    pub fn keep_only(&self, bodies: &HashSet<Digest>) {
        self.era.fetch_add(1, Ordering::SeqCst);
        self.cache.remove_where(|(body, _), _| !bodies.contains(body));
    }

    fn keep(&self, era: Era, slot: Slot, coded: Coded, may_improve: bool) {
        let weight = coded.bytes.len() + OVERHEAD;
        // One that fits nowhere must not push out all the rest first.
        if weight as u64 <= self.room {
            self.cache.insert_if(slot, Kept { coded, sent: may_improve.then_some(0) }, weight, |_| era == self.era());
        }
        self.give_way();
    }

    pub fn give_way(&self) {
        self.cache.shrink_to(self.room.saturating_sub(self.directory.weight()));
    }

    /// For what was made from reading the store in `era`.
    pub fn keep_made(&self, era: Era, body: Digest, plain: Bytes) {
        self.keep(era, (body, Offer::IDENTITY), Coded::plain(plain), false);
    }

    pub fn keep_plain(&self, body: Digest, plain: Bytes) {
        self.keep_made(self.era(), body, plain);
    }

    /// `None` also for a quick body whose turn for strong compression has come.
    pub fn ready(&self, body: Digest, offer: Offer) -> Option<Coded> {
        let read = |kept: &mut Kept| {
            kept.sent = kept.sent.map(|sent| sent.saturating_add(1));
            let is_due = kept.sent.take_if(|sent| *sent >= POPULAR && self.is_idle()).is_some();
            (!is_due).then(|| kept.coded.clone())
        };
        self.cache.with(&(body, offer), read)?
    }

    fn kept(&self, slot: Slot) -> Option<Coded> {
        self.cache.with(&slot, |kept| kept.coded.clone())
    }

    pub fn plain(&self, body: Digest) -> Option<Bytes> {
        self.kept((body, Offer::IDENTITY)).map(|coded| coded.bytes)
    }

    fn is_idle(&self) -> bool {
        self.queued_bytes.load(Ordering::Relaxed) == 0
    }

    /// A debt that is further off than any can be is a clock set back.
    fn has_time(&self) -> bool {
        !(IN_ADVANCE..=2 * IN_ADVANCE).contains(&self.in_debt_until.lock().since(self.clock.now()))
    }

    /// Whether a document that has to be read from the store is to go out as it is stored, for lack of time.
    pub fn takes_stored(&self, body: Digest, offer: Offer) -> bool {
        if !offer.has(Coding::Gzip) || self.plain(body).is_some() || self.kept((body, offer)).is_some() {
            return false;
        }
        let now = self.clock.now();
        now.is_within(CALM, Time(self.last_miss.swap(now.0, Ordering::Relaxed))) || !self.is_idle() || !self.has_time()
    }

    pub fn keep_stored(&self, era: Era, body: Digest, offer: Offer, gzip: Bytes) -> Coded {
        let coded = Coded { bytes: gzip, variant: Some(Variant { coding: Coding::Gzip, quick: true }) };
        self.keep(era, (body, offer), coded.clone(), true);
        coded
    }

    pub async fn encode(self: &Arc<Self>, body: Digest, plain: Bytes, offer: Offer) -> Coded {
        if offer == Offer::IDENTITY {
            return Coded::plain(plain);
        }
        let (bodies, input, era) = (Arc::clone(self), plain.clone(), self.era());
        let recipe = Arc::new(move |effort| bodies.smallest(era, body, &input, offer, effort));
        self.make_in((body, offer), plain.len(), recipe).await.unwrap_or(Coded::plain(plain))
    }

    /// Makes and keeps a body of another kind, whose cost is like that of compressing `size` bytes.
    pub async fn make(self: &Arc<Self>, name: Digest, size: usize, recipe: Recipe) -> Option<Coded> {
        self.make_in((name, Offer::IDENTITY), size, recipe).await
    }

    async fn make_in(self: &Arc<Self>, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        let era = self.era();
        self.flights.join(&slot, |_| Arc::clone(self).attempt(era, slot, size, recipe)).result().await.flatten()
    }

    async fn attempt(self: Arc<Self>, era: Era, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        let kept = self.kept(slot);
        let may_be_strong =
            size <= STRONG_LIMIT && kept.as_ref().is_none_or(|kept| kept.variant.is_none_or(|variant| variant.quick));
        let has_turn = self.queued_bytes.load(Ordering::Relaxed) <= SHORT_QUEUE && (kept.is_some() || self.has_time());
        if may_be_strong && has_turn {
            let is_next = self.queued_bytes.fetch_add(size, Ordering::Relaxed) == 0;
            let strong = threads::spawn_shared(Arc::clone(&self).strongly(era, slot, size, Arc::clone(&recipe)));
            if is_next
                && kept.is_none()
                && let Some(Ok(strong)) = self.clock.within(LONGEST_WAIT, strong).await
            {
                return strong;
            }
        }
        if kept.is_some() {
            return kept;
        }
        let quick = self.workers.urgently(move || recipe(Effort::Quick)).await?;
        Some(self.kept(slot).filter(|kept| !kept.is_quick()).unwrap_or_else(|| {
            self.keep(era, slot, quick.clone(), may_be_strong);
            quick
        }))
    }

    async fn strongly(self: Arc<Self>, era: Era, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        let clock = self.clock.clone();
        let timed = move || {
            let began = clock.now();
            (recipe(Effort::Strong), clock.now().since(began))
        };
        let (coded, took) = self.workers.patiently(timed).await.unzip();
        {
            let (mut until, now) = (self.in_debt_until.lock(), self.clock.now());
            *until =
                ((*until).max(now) + took.unwrap_or_default().saturating_mul(TIME_SHARE)).min(now + 2 * IN_ADVANCE);
        }
        self.queued_bytes.fetch_sub(size, Ordering::Relaxed);
        coded.inspect(|coded| self.keep(era, slot, coded.clone(), false))
    }

    fn smallest(&self, era: Era, body: Digest, plain: &Bytes, offer: Offer, effort: Effort) -> Coded {
        // At the quick levels, the first is nearly always the smallest.
        if let (Effort::Quick, Some(first)) = (effort, offer.first()) {
            return Coded::compress(plain, first, effort);
        }
        let variant = |coding| {
            let only = (body, Offer::only(coding));
            self.kept(only).filter(|kept| !kept.is_quick()).unwrap_or_else(|| {
                let coded = Coded::compress(plain, coding, effort);
                self.keep(era, only, coded.clone(), false);
                coded
            })
        };
        let smallest = offer.codings().map(variant).min_by_key(|coded| coded.bytes.len());
        smallest.unwrap_or_else(|| Coded::plain(plain.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::clock::ManualClock;

    #[tokio::test]
    async fn strong_compression_that_has_used_its_share_of_time_gives_way_until_that_is_earned() {
        let clock = ManualClock::new(Time(1));
        let (directory, workers) = (Arc::new(Directory::new(1 << 20)), Workers::for_this_machine());
        let bodies = Arc::new(Bodies::new(1 << 20, directory, workers, Clock::Manual(clock.clone())));
        let is_quick = async |number: u8| {
            let clock = clock.clone();
            let recipe = Arc::new(move |effort| {
                clock.advance(if effort == Effort::Strong { SECOND / 2 } else { Duration::ZERO });
                Coded::compress(&vec![0; 1000].into(), Coding::Gzip, effort)
            });
            bodies.make(Digest::of(&[number]), 1000, recipe).await.unwrap().is_quick()
        };
        let mut quick = Vec::new();
        for number in 0..20 {
            quick.push(is_quick(number).await);
        }
        // Each runs up 5 s of debt, and pays off half a second while it works.
        assert_eq!(quick, [[false; 14].as_slice(), &[true; 6]].concat());
        clock.advance(10 * SECOND);
        assert!(!is_quick(20).await);
    }
}
