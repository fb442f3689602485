//! Leases, with which the nodes of a fleet avoid doing a job twice. Nothing goes wrong if one runs out.

use std::time::Duration;

use async_trait::async_trait;

use super::StoreError;
use crate::core::policy::key::Key;

/// Grants each lease to one process at a time.
#[async_trait]
pub trait Leases: Send + Sync {
    /// Takes or extends a lease, for `span` by the store's own clock. The result is false if another process has it.
    async fn acquire(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError>;

    /// As `acquire`, but if another process has the lease, this one joins the queue to which it is handed on.
    async fn acquire_or_queue(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError>;

    /// Gives up a lease, or a place in its queue. The next in the queue has it for the rest of its span.
    async fn release(&self, lease: Lease<'_>);
}

/// A job that only one node of a fleet should do at a time.
#[derive(Clone, Copy, Debug)]
pub enum Lease<'a> {
    /// Fetching this feed from its origin.
    Fetch(&'a Key),
    /// Expiring old history.
    Sweep,
}
