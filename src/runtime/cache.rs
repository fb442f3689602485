//! Caches with a limit on their size. Most use moka, through [`weighted_lru`].
//!
//! [`ShardedLru`] is for what nearly every request looks up. moka spends some 300 bytes on an entry and lets its size
//! run over for a while, which with a hundred thousand feeds is more than the feeds' own tags take.

use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ahash::RandomState;
use lru::LruCache;
use parking_lot::Mutex;

/// A moka cache that holds at most `capacity` by `weight`, and evicts the least recently used entry.
pub fn weighted_lru<K, V>(capacity: u64, weight: fn(&V) -> usize) -> moka::sync::Cache<K, V>
where
    K: Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    moka::sync::Cache::builder()
        .max_capacity(capacity)
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .weigher(move |_, value| u32::try_from(weight(value)).unwrap_or(u32::MAX))
        .build()
}

const SHARDS: usize = 64;

struct Slot<V> {
    value: V,
    weight: u64,
    /// How many insertions there had been when it was last used.
    used: u64,
}

/// Aligned, so that two cores that use different shards share no cache line.
#[repr(align(128))]
struct Shard<K, V>(Mutex<LruCache<K, Slot<V>, RandomState>>);

/// Shards of `lru` caches under one limit in bytes.
pub struct ShardedLru<K, V> {
    shards: Box<[Shard<K, V>]>,
    hasher: RandomState,
    weight: AtomicU64,
    insertions: AtomicU64,
}

impl<K: Hash + Eq, V> Default for ShardedLru<K, V> {
    fn default() -> Self {
        let shard = |_| Shard(Mutex::new(LruCache::unbounded_with_hasher(RandomState::new())));
        Self {
            shards: (0..SHARDS).map(shard).collect(),
            hasher: RandomState::new(),
            weight: 0.into(),
            insertions: 0.into(),
        }
    }
}

impl<K: Hash + Eq, V> ShardedLru<K, V> {
    fn shard(&self, key: &K) -> &Mutex<LruCache<K, Slot<V>, RandomState>> {
        &self.shards[self.hasher.hash_one(key) as usize % SHARDS].0
    }

    pub fn weight(&self) -> u64 {
        self.weight.load(Relaxed)
    }

    /// Marks the entry as used. `read` runs under a lock.
    pub fn with<T>(&self, key: &K, read: impl FnOnce(&mut V) -> T) -> Option<T> {
        let mut shard = self.shard(key).lock();
        let slot = shard.get_mut(key)?;
        slot.used = self.insertions.load(Relaxed);
        Some(read(&mut slot.value))
    }

    /// Inserts if `may_replace` accepts the present value. The caller enforces its limit with `shrink_to`.
    pub fn insert_if(&self, key: K, value: V, weight: usize, may_replace: impl FnOnce(Option<&V>) -> bool) {
        let (mut shard, weight) = (self.shard(&key).lock(), weight as u64);
        if may_replace(shard.peek(&key).map(|slot| &slot.value)) {
            self.weight.fetch_add(weight, Relaxed);
            let replaced = shard.put(key, Slot { value, weight, used: self.insertions.fetch_add(1, Relaxed) + 1 });
            drop(shard);
            self.release(replaced);
        }
    }

    /// Evicts the least recently used entries.
    pub fn shrink_to(&self, capacity: u64) {
        while self.weight() > capacity {
            let tails = self.shards.iter().filter_map(|Shard(shard)| Some((shard.lock().peek_lru()?.1.used, shard)));
            let Some((_, oldest)) = tails.min_by_key(|(used, _)| *used) else { return };
            let dropped = oldest.lock().pop_lru();
            self.release(dropped.map(|(_, slot)| slot));
        }
    }

    pub fn remove(&self, key: &K) {
        let removed = self.shard(key).lock().pop(key);
        self.release(removed);
    }

    pub fn remove_where(&self, mut unwanted: impl FnMut(&K, &V) -> bool)
    where
        K: Clone,
    {
        for Shard(shard) in &self.shards {
            let mut shard = shard.lock();
            let keys: Vec<K> =
                shard.iter().filter(|(key, slot)| unwanted(key, &slot.value)).map(|(key, _)| key.clone()).collect();
            keys.iter().for_each(|key| self.release(shard.pop(key)));
        }
    }

    fn release(&self, slot: Option<Slot<V>>) {
        self.weight.fetch_sub(slot.map_or(0, |slot| slot.weight), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_last_stays_and_the_weight_is_exact() {
        let cache = ShardedLru::default();
        for number in 0..1000 {
            cache.insert_if(number, (), 10, |_| true);
            cache.shrink_to(500);
            assert!(cache.with(&0, |()| ()).is_some());
        }
        let kept: Vec<u32> = (1..1000).filter(|number| cache.with(number, |()| ()).is_some()).collect();
        assert_eq!((kept, cache.weight()), ((951..1000).collect(), 500));

        cache.insert_if(0, (), 99, |kept| kept.is_none());
        cache.insert_if(999, (), 1, |_| true);
        cache.remove_where(|number, ()| (1..999).contains(number));
        assert_eq!(cache.weight(), 11);
    }
}
