//! Which thread does what. Connections have threads to themselves, each with a runtime of its own; fetching, parsing
//! and the store share another runtime; and strong compression gets what time is left.

use std::cell::OnceCell;
use std::io;
use std::num::NonZero;

use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::task::JoinHandle;

thread_local! {
    /// A connection thread holds its number, from 1, and the shared runtime.
    static CONNECTION_THREAD: OnceCell<(usize, Handle)> = const { OnceCell::new() };
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// Gives the number of this connection thread, or 0 on any other thread.
pub fn number() -> usize {
    CONNECTION_THREAD.with(|cell| cell.get().map_or(0, |(number, _)| *number))
}

fn shared_runtime() -> Handle {
    CONNECTION_THREAD.with(|cell| cell.get().map_or_else(Handle::current, |(_, shared)| shared.clone()))
}

/// Starts a task on the shared runtime, where it holds up no connection.
pub fn spawn_shared<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    shared_runtime().spawn(task)
}

pub fn spawn_shared_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    shared_runtime().spawn_blocking(work)
}

/// The threads that serve readers' connections, which end when this is dropped.
pub struct ConnectionThreads {
    pub runtimes: Vec<Handle>,
    _running: watch::Sender<()>,
}

impl ConnectionThreads {
    /// With a `count` of 0, connections share the caller's runtime.
    pub fn start(count: usize) -> io::Result<Self> {
        let (running, ended) = watch::channel(());
        let start = |number| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (handle, shared, mut ended) = (runtime.handle().clone(), Handle::current(), ended.clone());
            std::thread::Builder::new().name("connections".to_owned()).spawn(move || {
                CONNECTION_THREAD.with(|cell| cell.get_or_init(|| (number, shared)).0);
                runtime.block_on(ended.changed()).unwrap_or_default();
                runtime.shutdown_background();
            })?;
            Ok(handle)
        };
        let runtimes =
            if count == 0 { vec![Handle::current()] } else { (1..=count).map(start).collect::<io::Result<_>>()? };
        Ok(Self { runtimes, _running: running })
    }
}

/// Lets the threads for connections go before this one.
pub fn lower_priority() {
    set_niceness(10);
}

/// Lets every other thread go before this one. That cannot be undone.
pub fn lowest_priority() {
    set_niceness(19);
}

/// Only Linux has a priority for each thread. Where it may not be set, all stay equal.
fn set_niceness(niceness: i32) {
    #[cfg(target_os = "linux")]
    if rustix::process::getpriority_process(None).is_ok_and(|now| now < niceness) {
        let _ = rustix::process::setpriority_process(None, niceness);
    }
}
