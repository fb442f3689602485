//! Bounded pools for CPU work, which keep it off the threads that serve connections.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::task::TaskError;
use super::threads;

#[derive(Clone)]
pub struct Workers {
    normal: Arc<Semaphore>,
    /// Low-priority work has a queue of its own, so that it delays nothing else.
    low_priority: Arc<Semaphore>,
}

impl Workers {
    pub fn for_this_machine() -> Self {
        let cores = threads::cores();
        Self { normal: Semaphore::new(cores.max(2)).into(), low_priority: Semaphore::new((cores / 2).max(1)).into() }
    }

    /// Runs work that a reader waits for: parsing, assembling and quick compression.
    pub async fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, TaskError> {
        let permit = Arc::clone(&self.normal).acquire_owned().await.or(Err(TaskError::Cancelled))?;
        threads::spawn_shared_blocking(move || run(work, permit)).await?
    }

    /// Runs work that can wait, such as strong compression. It gets a new thread, because a thread cannot raise its
    /// priority again.
    pub async fn spawn_low_priority<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, TaskError> {
        let permit = Arc::clone(&self.low_priority).acquire_owned().await.or(Err(TaskError::Cancelled))?;
        let (done, result) = oneshot::channel();
        let thread = std::thread::Builder::new().name("compression".to_owned()).spawn(move || {
            threads::lowest_priority();
            done.send(run(work, permit)).unwrap_or_default();
        });
        if let Err(error) = thread {
            tracing::error!("cannot start a thread: {error}");
        }
        result.await.unwrap_or(Err(TaskError::Cancelled))
    }
}

/// Catches a panic on the worker itself, so that it is logged even if nobody waits for the result any more.
fn run<T>(work: impl FnOnce() -> T, _permit: OwnedSemaphorePermit) -> Result<T, TaskError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(TaskError::from_panic)
}
