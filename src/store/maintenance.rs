//! What concerns a store as a whole.

use std::sync::Arc;

use async_trait::async_trait;

use super::StoreError;
use crate::core::policy::key::Key;

/// Lets a feed be written to a full store until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Exemption(pub(super) Arc<()>);

/// Looks after a store's files and connections.
#[async_trait]
pub trait Maintenance: Send + Sync {
    /// Says whether other proxies write to the store too.
    fn is_shared(&self) -> bool;

    /// To erase an item takes a new version of its feed, which a server at its `maxmemory` would refuse.
    fn exempt_from_size_limit(&self, _: &Key) -> Exemption {
        Exemption::default()
    }

    /// Makes what was dropped leave the store's files, and gives its room back.
    async fn scrub(&self) -> Result<(), StoreError>;

    async fn close(&self);
}
