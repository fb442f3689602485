//! CPU work, kept off the connections' threads and bounded.

use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use crate::runtime::threads;

#[derive(Clone)]
pub struct Workers {
    /// Splitting, assembling and quick compression, which readers wait for.
    urgent: Arc<Semaphore>,
    /// Strong compression. It has a queue of its own, so that it holds up nothing else.
    patient: Arc<Semaphore>,
}

impl Workers {
    pub fn for_this_machine() -> Self {
        let cores = threads::cores();
        Self { urgent: Arc::new(Semaphore::new(cores.max(2))), patient: Arc::new(Semaphore::new((cores / 2).max(1))) }
    }

    /// `None` only if `work` panicked, or the process is ending.
    pub async fn urgently<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let place = Arc::clone(&self.urgent).acquire_owned().await.ok()?;
        threads::spawn_shared_blocking(move || (work(), place).0).await.ok()
    }

    /// Each gets a new thread, since a priority cannot be raised again.
    pub async fn patiently<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (place, (done, result)) = (Arc::clone(&self.patient).acquire_owned().await.ok()?, oneshot::channel());
        let run = move || {
            threads::lowest_priority();
            done.send((work(), place).0).unwrap_or_default();
        };
        std::thread::Builder::new().name("compression".to_owned()).spawn(run).ok()?;
        result.await.ok()
    }
}
