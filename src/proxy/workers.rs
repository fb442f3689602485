//! CPU work, kept off the request threads and bounded.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Semaphore;

#[derive(Clone)]
pub struct Workers {
    /// Splitting, assembling and quick compression, which readers wait for.
    urgent: Arc<Semaphore>,
    /// Strong compression. It has a queue of its own, so that it holds up nothing else.
    patient: Arc<Semaphore>,
}

impl Workers {
    pub fn for_this_machine() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { urgent: Arc::new(Semaphore::new(cores.max(2))), patient: Arc::new(Semaphore::new((cores / 2).max(1))) }
    }

    /// `None` only if `work` panicked, or the process is ending.
    pub async fn urgently<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        run(&self.urgent, work).await
    }

    pub async fn patiently<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        run(&self.patient, work).await
    }
}

async fn run<T: Send + 'static>(places: &Arc<Semaphore>, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let place = Arc::clone(places).acquire_owned().await.ok()?;
    let task = tokio::task::spawn_blocking(move || {
        let _place = place;
        work()
    });
    task.await.ok()
}
