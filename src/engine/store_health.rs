//! Whether the store takes new versions. One that is full or read-only still answers reads.

use std::time::Duration;

use parking_lot::Mutex;

use crate::core::time::{MINUTE, Time};
use crate::store::StoreError;

/// A failed write is forgotten after this long, since a node that was taken out of service may try no other.
const REMEMBERED_FOR: Duration = MINUTE.saturating_mul(5);

#[derive(Default)]
pub struct StoreHealth(Mutex<Writes>);

#[derive(Default)]
struct Writes {
    failures: u64,
    /// The last failure, unless a version has been stored since.
    failed: Option<(Time, StoreError)>,
}

impl StoreHealth {
    pub(super) fn note_failure(&self, error: &StoreError, now: Time) {
        if *error != StoreError::VersionConflict {
            let mut writes = self.0.lock();
            *writes = Writes { failures: writes.failures + 1, failed: Some((now, error.clone())) };
        }
    }

    pub(super) fn note_version_stored(&self) {
        self.0.lock().failed = None;
    }

    pub fn failed_writes(&self) -> u64 {
        self.0.lock().failures
    }

    pub fn write_error(&self, now: Time) -> Option<StoreError> {
        let (failed, error) = self.0.lock().failed.clone()?;
        now.is_within(REMEMBERED_FOR, failed).then_some(error)
    }
}
