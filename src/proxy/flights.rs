//! Work that many requests want at once, done once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

/// Lets the work tell those who wait that its result is certain, and near.
#[derive(Clone, Default)]
pub struct Imminent(Arc<AtomicBool>);

impl Imminent {
    pub fn announce(&self) {
        self.0.store(true, Ordering::Release);
    }
}

#[derive(Clone)]
pub struct Flight<V> {
    result: watch::Receiver<Option<V>>,
    imminent: Imminent,
    /// Whether the caller of `join` started it.
    pub is_new: bool,
}

impl<V: Clone> Flight<V> {
    /// `None` if the work was aborted.
    pub async fn result(&mut self) -> Option<V> {
        self.result.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn is_imminent(&self) -> bool {
        self.imminent.0.load(Ordering::Acquire)
    }
}

type Table<K, V> = Arc<Mutex<HashMap<K, Flight<V>>>>;

pub struct Flights<K, V> {
    table: Table<K, V>,
    abort: Arc<Notify>,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self { table: Arc::default(), abort: Arc::default() }
    }
}

/// Takes a flight off the table however its task ends.
struct Landing<K: Eq + Hash, V>(Table<K, V>, K);

impl<K: Eq + Hash, V> Drop for Landing<K, V> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + Sync + 'static> Flights<K, V> {
    /// The work is a task of its own, so it goes on when the request that started it is dropped.
    pub fn join<F: Future<Output = V> + Send + 'static>(&self, key: &K, work: impl FnOnce(Imminent) -> F) -> Flight<V> {
        let mut table = self.table.lock();
        if let Some(flight) = table.get(key) {
            return flight.clone();
        }
        let (sender, result) = watch::channel(None);
        let flight = Flight { result, imminent: Imminent::default(), is_new: false };
        table.insert(key.clone(), flight.clone());
        drop(table);

        let landing = Landing(Arc::clone(&self.table), key.clone());
        let (work, aborted) = (work(flight.imminent.clone()), Arc::clone(&self.abort).notified_owned());
        crate::runtime::threads::spawn_shared(async move {
            let value = tokio::select! {
                value = work => Some(value),
                () = aborted => None,
            };
            // Whoever sees the result and joins again must get a later flight.
            drop(landing);
            sender.send_replace(value);
        });
        Flight { is_new: true, ..flight }
    }

    pub async fn settle(&self) {
        let any = || self.table.lock().values().next().cloned();
        while let Some(mut flight) = any() {
            flight.result().await;
        }
    }

    pub fn is_flying(&self, key: &K) -> bool {
        self.table.lock().contains_key(key)
    }

    pub fn abort(&self) {
        self.abort.notify_waiters();
    }
}
