//! Rate limiting for clients that download an unchanged feed again and again.

use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZero;
use std::time::Duration;

use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH, RANGE, USER_AGENT};
use http::{HeaderMap, Method};
use ipnet::IpNet;
use lru::LruCache;
use parking_lot::Mutex;

use super::settings::Settings;
use crate::core::digest::Digest;
use crate::core::http::dictionary::AVAILABLE_DICTIONARY;
use crate::core::http::hops::X_FORWARDED_FOR;
use crate::core::time::{SECOND, Time};

const SHARDS: usize = 16;
/// An evicted client starts afresh, so a full table makes the limit more lenient.
const PER_SHARD: NonZero<usize> = NonZero::new(8192).expect("not zero");
/// A household or a machine changes its IPv6 address within a prefix of this length.
const IPV6_PREFIX: u8 = 64;

/// Whether a request is an unconditional GET of the whole feed.
pub fn is_unconditional(method: &Method, headers: &HeaderMap) -> bool {
    let narrowing = [IF_NONE_MATCH, IF_MODIFIED_SINCE, RANGE, AVAILABLE_DICTIONARY];
    method == Method::GET && !narrowing.iter().any(|name| headers.contains_key(name))
}

/// A rate limiter by the generic cell rate algorithm. For a salted hash of each client and version, it holds the
/// theoretical arrival time of the next download.
pub struct DownloadLimiter {
    salt: ahash::RandomState,
    shards: [Mutex<LruCache<u64, Time>>; SHARDS],
}

impl Default for DownloadLimiter {
    fn default() -> Self {
        Self {
            salt: ahash::RandomState::new(),
            shards: std::array::from_fn(|_| Mutex::new(LruCache::sparse(PER_SHARD))),
        }
    }
}

impl DownloadLimiter {
    /// Counts an unconditional download of `version`. The error is how long the client should wait instead.
    pub fn admit(
        &self,
        client: IpAddr,
        headers: &HeaderMap,
        version: Digest,
        settings: &Settings,
        now: Time,
    ) -> Result<(), Duration> {
        // Behind one address, other programs and those that a proxy tells apart are other clients.
        let who = (headers.get(USER_AGENT), headers.get(X_FORWARDED_FOR), version);
        let is_first = self.with_shard((client, who), |table, hash| table.put(hash, now).is_none());
        if is_first {
            return Ok(());
        }
        let network = IpNet::new(client, IPV6_PREFIX).map_or(client.into(), |network| network.trunc());
        // `X-Forwarded-For` holds the full IPv6 address, which would split the prefix into many clients again.
        let who = (who.0, who.1.filter(|_| client.is_ipv4()), version);
        let (interval, burst) =
            (settings.throttle_interval, u32::try_from(settings.throttle_burst).unwrap_or(u32::MAX));
        let limit = now + interval.saturating_mul(burst);
        self.with_shard((network, who), |table, hash| {
            let arrival = table.get_or_insert_mut(hash, || now);
            *arrival = (*arrival).clamp(now, limit);
            let wait = (*arrival + interval).since(limit);
            if !wait.is_zero() {
                return Err(Duration::from_secs((wait + SECOND - Duration::from_millis(1)).as_secs()));
            }
            *arrival = *arrival + interval;
            Ok(())
        })
    }

    fn with_shard<T>(&self, who: impl Hash, work: impl FnOnce(&mut LruCache<u64, Time>, u64) -> T) -> T {
        let hash = self.salt.hash_one(who);
        work(&mut self.shards[hash as usize % SHARDS].lock(), hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_clients_do_not_grow_the_table() {
        let (downloads, settings) = (DownloadLimiter::default(), Settings::default());
        for client in 0..1_000_000_u32 {
            let address = IpAddr::from(client.to_be_bytes());
            assert_eq!(downloads.admit(address, &HeaderMap::new(), Digest(1), &settings, Time(0)), Ok(()));
        }
        let kept: usize = downloads.shards.iter().map(|shard| shard.lock().len()).sum();
        assert_eq!(kept, SHARDS * PER_SHARD.get());
    }
}
