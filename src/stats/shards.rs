//! Per-thread buffers of samples, so that requests don't contend for the lock on the aggregates.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use ahash::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

use super::RequestSample;
use super::agent::UserAgent;
use super::aggregates::{Aggregates, AnonymousSample};

/// A thread adds its samples to the aggregates in batches of this size, if their lock is free.
const BATCH: usize = 128;
/// A thread with this many samples waits for the lock.
const MAX_BUFFERED: usize = 32 * BATCH;
const CACHED_AGENTS: NonZeroUsize = NonZeroUsize::new(3500).unwrap();

static THREADS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));

/// One thread's buffer. The alignment keeps two shards from sharing a cache line.
#[repr(align(128))]
struct Shard {
    samples: Vec<AnonymousSample>,
    /// Parsed `User-Agent` headers, by their hash.
    agents: LruCache<u64, UserAgent>,
}

pub struct Shards {
    /// The salt is random and never stored, so a hash can't be traced back to an address.
    salt: RandomState,
    shards: Box<[Mutex<Shard>]>,
}

impl Shards {
    pub fn new() -> Self {
        let shards = 2 * std::thread::available_parallelism().map_or(1, usize::from);
        let shard = |_| Mutex::new(Shard { samples: Vec::new(), agents: LruCache::sparse(CACHED_AGENTS) });
        Self { salt: RandomState::new(), shards: (0..shards).map(shard).collect() }
    }

    pub fn put(&self, request: &RequestSample, aggregates: &Mutex<Aggregates>) {
        let header = request.client.agent.as_ref().map_or(&[][..], |agent| agent.as_bytes());
        let hash = self.salt.hash_one(header);
        let shard = &mut *self.shards[THREAD.with(|thread| *thread) % self.shards.len()].lock();
        // `peek` spares each hit the reordering of the list. An evicted agent is merely parsed again.
        let cached = shard.agents.peek(&hash).copied();
        let agent = cached.unwrap_or_else(|| *shard.agents.get_or_insert(hash, || UserAgent::of(header)));
        let subscription = match agent.hosted {
            Some(hosted) => self.salt.hash_one((agent.name, hosted.listing, request.feed)),
            None => self.salt.hash_one((client_network(request.client.address), hash, request.feed)),
        };
        shard.samples.push(AnonymousSample::of(request, agent, subscription));
        if shard.samples.len().is_multiple_of(BATCH) {
            let is_full = shard.samples.len() >= MAX_BUFFERED;
            let locked = if is_full { Some(aggregates.lock()) } else { aggregates.try_lock() };
            if let Some(mut aggregates) = locked {
                aggregates.count(&mut shard.samples);
            }
        }
    }

    pub fn drain_into(&self, aggregates: &Mutex<Aggregates>) {
        for shard in &self.shards {
            let samples = &mut shard.lock().samples;
            if !samples.is_empty() {
                aggregates.lock().count(samples);
            }
        }
    }
}

/// Identifies a client by its IPv4 address or IPv6 /64, since hosts rotate the low half of the latter (RFC 8981).
fn client_network(address: IpAddr) -> (bool, u64) {
    match address.to_canonical() {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64),
    }
}
