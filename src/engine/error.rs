//! How the engine's work fails.

use super::memory::OutOfMemory;
use crate::runtime::task::TaskError;
use crate::store::StoreError;

/// How often work starts over because its feed got a new version meanwhile.
pub const MAX_ATTEMPTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Task(#[from] TaskError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

impl EngineError {
    /// The store has another version than the one in memory. Looking the feed up again cures that.
    pub const CONFLICT: Self = Self::Store(StoreError::VersionConflict);

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(StoreError::VersionConflict))
    }
}
