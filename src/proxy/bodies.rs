//! Documents and deltas in memory, each compressed once per coding.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::flights::Flights;
use super::workers::Workers;
use crate::codec::{self, Effort, STRONG_LIMIT};
use crate::digest::Digest;
use crate::protocol::coding::{Coding, Offer};
use crate::protocol::tag::Variant;

/// With more bytes than this waiting for strong compression, a reader gets a quick one meanwhile.
const SHORT_QUEUE: usize = 512 << 10;
/// With more than this, the quick one is all there will be.
const LONG_QUEUE: usize = 32 << 20;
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

/// Bodies go by a hash of what they are made from, so nothing here can be out of date.
pub struct Bodies {
    /// For each offer, its smallest coding.
    cache: Cache<Slot, Coded>,
    flights: Flights<Slot, Option<Coded>>,
    workers: Workers,
    queued_bytes: AtomicUsize,
    era: AtomicU64,
}

impl Bodies {
    pub fn new(capacity: u64, workers: Workers) -> Self {
        let cache = Cache::builder()
            .max_capacity(capacity)
            // The default policy may refuse a new entry, which is what a new version is.
            .eviction_policy(EvictionPolicy::lru())
            .weigher(|_, coded: &Coded| u32::try_from(coded.bytes.len() + OVERHEAD).unwrap_or(u32::MAX))
            .build();
        Self { cache, flights: Flights::default(), workers, queued_bytes: AtomicUsize::new(0), era: AtomicU64::new(0) }
    }

    pub fn era(&self) -> Era {
        Era(self.era.load(Ordering::SeqCst))
    }

    /// Begins a new era. It looks at every entry.
    pub fn keep_only(&self, bodies: &HashSet<Digest>) {
        self.era.fetch_add(1, Ordering::SeqCst);
        self.cache
            .iter()
            .filter(|(slot, _)| !bodies.contains(&slot.0))
            .for_each(|(slot, _)| self.cache.invalidate(&*slot));
        self.cache.run_pending_tasks();
    }

    fn keep(&self, era: Era, slot: Slot, coded: Coded) {
        self.cache.insert(slot, coded);
        // Looking first would leave a moment in which an era could end unseen.
        if era != self.era() {
            self.cache.invalidate(&slot);
        }
    }

    /// For what was made from reading the store in `era`.
    pub fn keep_made(&self, era: Era, body: Digest, plain: Bytes) {
        self.keep(era, (body, Offer::IDENTITY), Coded::plain(plain));
    }

    pub fn ready(&self, body: Digest, offer: Offer) -> Option<Coded> {
        self.cache.get(&(body, offer))
    }

    pub fn plain(&self, body: Digest) -> Option<Bytes> {
        self.ready(body, Offer::IDENTITY).map(|coded| coded.bytes)
    }

    pub fn keep_plain(&self, body: Digest, plain: Bytes) {
        self.cache.insert((body, Offer::IDENTITY), Coded::plain(plain));
    }

    pub async fn encode(self: &Arc<Self>, body: Digest, plain: Bytes, offer: Offer) -> Coded {
        if offer == Offer::IDENTITY {
            return Coded::plain(plain);
        }
        let (bodies, input, era) = (Arc::clone(self), plain.clone(), self.era());
        let recipe = Arc::new(move |effort| bodies.smallest(era, body, &input, offer, effort));
        self.share((body, offer), plain.len(), recipe).await.unwrap_or(Coded::plain(plain))
    }

    /// Makes and keeps a body of another kind, whose cost is like that of compressing `size` bytes.
    pub async fn make(self: &Arc<Self>, name: Digest, size: usize, recipe: Recipe) -> Option<Coded> {
        self.share((name, Offer::IDENTITY), size, recipe).await
    }

    async fn share(self: &Arc<Self>, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        let era = self.era();
        self.flights.join(&slot, |_| Arc::clone(self).first_attempt(era, slot, size, recipe)).result().await.flatten()
    }

    async fn first_attempt(self: Arc<Self>, era: Era, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        if let Some(coded) = self.cache.get(&slot) {
            return Some(coded);
        }
        let queued = self.queued_bytes.load(Ordering::Relaxed);
        let gets_strong = size <= STRONG_LIMIT && queued <= LONG_QUEUE;
        if gets_strong && queued <= SHORT_QUEUE {
            return self.strongly(era, slot, size, recipe).await;
        }
        let quickly = Arc::clone(&recipe);
        let quick = self.workers.urgently(move || quickly(Effort::Quick)).await?;
        self.keep(era, slot, quick.clone());
        if gets_strong {
            tokio::spawn(self.strongly(era, slot, size, recipe));
        }
        Some(quick)
    }

    async fn strongly(self: Arc<Self>, era: Era, slot: Slot, size: usize, recipe: Recipe) -> Option<Coded> {
        self.queued_bytes.fetch_add(size, Ordering::Relaxed);
        let coded = self.workers.patiently(move || recipe(Effort::Strong)).await;
        self.queued_bytes.fetch_sub(size, Ordering::Relaxed);
        coded.inspect(|coded| self.keep(era, slot, coded.clone()))
    }

    fn smallest(&self, era: Era, body: Digest, plain: &Bytes, offer: Offer, effort: Effort) -> Coded {
        let variant = |coding| {
            let only = Offer::only(coding);
            self.ready(body, only).filter(|kept| effort == Effort::Quick || !kept.is_quick()).unwrap_or_else(|| {
                let coded = Coded::compress(plain, coding, effort);
                self.keep(era, (body, only), coded.clone());
                coded
            })
        };
        let smallest = offer.codings().map(variant).min_by_key(|coded| coded.bytes.len());
        smallest.unwrap_or_else(|| Coded::plain(plain.clone()))
    }
}
