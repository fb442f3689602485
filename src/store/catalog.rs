//! The list of all feeds in a store.

use async_trait::async_trait;

use super::StoreError;
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;

/// Lists, counts and schedules the feeds.
#[async_trait]
pub trait Catalog: Send + Sync {
    /// Takes the feeds whose background fetch is due, longest due first. Each is put off until `again`, so that one
    /// whose fetch never reports back doesn't block the rest.
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError>;

    /// This is quick, however many feeds there are.
    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError>;

    /// Lists about `limit` feeds, of one site or of all.
    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError>;
}

/// How full a store is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreUsage {
    pub feeds: u64,
    pub of_site: u64,
    pub bytes: u64,
    /// Of the servers whose `maxmemory` is known, this is the fullest.
    pub memory: Option<ServerMemory>,
}

impl StoreUsage {
    /// Gives whichever is nearer: `max_size`, or nine tenths of `maxmemory`. The last tenth lets a server take new
    /// versions while room is being made.
    pub fn cap(&self, max_size: u64) -> SizeCap {
        let configured = SizeCap { name: "max_size", used: self.bytes, limit: max_size };
        let Some(ServerMemory { used, limit }) = self.memory else { return configured };
        let server = SizeCap { name: "maxmemory", used, limit: limit - limit / 10 };
        let is_nearer = u128::from(used) * u128::from(max_size) > u128::from(self.bytes) * u128::from(server.limit);
        if is_nearer { server } else { configured }
    }
}

/// The bytes that a server uses, and its `maxmemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerMemory {
    pub used: u64,
    pub limit: u64,
}

/// The size at which old history is dropped, and how many bytes count towards it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeCap {
    /// The setting that it comes from.
    pub name: &'static str,
    pub used: u64,
    pub limit: u64,
}

/// One page of a scan over the feeds. A scan lists every feed that exists from its start to its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPage {
    pub keys: Vec<Key>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}
