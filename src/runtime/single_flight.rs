//! Request coalescing: work that many requests want at once is done once.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::task::TaskError;
use super::threads;

/// How the work tells its waiters how far it has come, and learns whether there are any.
#[derive(Clone, Default)]
pub struct Progress(Weak<ProgressState>);

#[derive(Default)]
struct ProgressState {
    is_finishing: AtomicBool,
    stage: Mutex<Stage>,
}

/// What the work is waiting for. Its waiters may have more patience with one than with another.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// Another machine.
    #[default]
    Remote,
    /// A turn to ask another machine.
    Queued,
    /// This machine's memory, processors or disk.
    Local,
}

impl Progress {
    /// Says that the work has begun its last step.
    pub fn begin_last_step(&self) {
        if let Some(progress) = self.0.upgrade() {
            progress.is_finishing.store(true, Ordering::Release);
        }
    }

    pub fn enter(&self, stage: Stage) {
        if let Some(progress) = self.0.upgrade() {
            *progress.stage.lock() = stage;
        }
    }

    /// Whether any caller of `join` still has its `Flight`. One more is in the table of work in flight.
    pub fn is_awaited(&self) -> bool {
        self.0.strong_count() > 1
    }
}

/// A handle on work that is in flight.
#[derive(Clone)]
pub struct Flight<V> {
    result: watch::Receiver<Option<Result<V, TaskError>>>,
    progress: Arc<ProgressState>,
    /// Whether this caller of `join` started the work.
    pub is_leader: bool,
}

impl<V: Clone> Flight<V> {
    pub async fn result(&mut self) -> Result<V, TaskError> {
        let result = self.result.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.unwrap_or(Err(TaskError::Cancelled))
    }

    /// Returns when the work has ended, in whatever way.
    pub async fn wait(&mut self) {
        self.result.wait_for(Option::is_some).await.ok();
    }

    pub fn stage(&self) -> Stage {
        *self.progress.stage.lock()
    }

    pub fn is_finishing(&self) -> bool {
        self.progress.is_finishing.load(Ordering::Acquire)
    }
}

type InFlight<K, V> = Arc<Mutex<HashMap<K, Flight<V>>>>;

/// Runs at most one piece of work for each key at a time, and gives its result to all who joined it.
pub struct SingleFlight<K, V> {
    in_flight: InFlight<K, V>,
    abort: Arc<Notify>,
}

impl<K, V> Default for SingleFlight<K, V> {
    fn default() -> Self {
        Self { in_flight: Arc::default(), abort: Arc::default() }
    }
}

/// Frees a key however its task ends.
struct KeyGuard<K: Eq + Hash, V>(InFlight<K, V>, K);

impl<K: Eq + Hash, V> Drop for KeyGuard<K, V> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + Sync + 'static> SingleFlight<K, V> {
    /// The work is a task of its own, so it goes on when the request that started it is dropped.
    pub fn join<F>(&self, key: &K, work: impl FnOnce(Progress) -> F) -> Flight<V>
    where
        F: Future<Output = V> + Send + 'static,
    {
        let mut in_flight = self.in_flight.lock();
        if let Some(flight) = in_flight.get(key) {
            return flight.clone();
        }
        let (sender, result) = watch::channel(None);
        let flight = Flight { result, progress: Arc::default(), is_leader: false };
        in_flight.insert(key.clone(), flight.clone());
        drop(in_flight);

        let guard = KeyGuard(Arc::clone(&self.in_flight), key.clone());
        let (work, aborted) =
            (work(Progress(Arc::downgrade(&flight.progress))), Arc::clone(&self.abort).notified_owned());
        threads::spawn_shared(async move {
            let result = tokio::select! {
                result = AssertUnwindSafe(work).catch_unwind() => result.map_err(TaskError::from_panic),
                () = aborted => Err(TaskError::Cancelled),
            };
            // Whoever sees the result and joins again must start new work.
            drop(guard);
            sender.send_replace(Some(result));
        });
        Flight { is_leader: true, ..flight }
    }

    /// Returns when nothing is in flight. The work does not count as awaited by this.
    pub async fn settle(&self) {
        let any = || self.in_flight.lock().values().next().map(|flight| flight.result.clone());
        while let Some(mut result) = any() {
            result.wait_for(Option::is_some).await.ok();
        }
    }

    pub fn is_in_flight(&self, key: &K) -> bool {
        self.in_flight.lock().contains_key(key)
    }

    pub fn abort(&self) {
        self.abort.notify_waiters();
    }
}
