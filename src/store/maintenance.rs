//! What concerns a store as a whole.

use async_trait::async_trait;

use super::StoreError;

/// Looks after a store's files and connections.
#[async_trait]
pub trait Maintenance: Send + Sync {
    /// Says whether other proxies write to the store too.
    fn is_shared(&self) -> bool;

    /// Makes what was dropped leave the store's files, and gives its room back.
    async fn scrub(&self) -> Result<(), StoreError>;

    async fn close(&self);
}
