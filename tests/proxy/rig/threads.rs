//! The threads on which a rig's proxies run, and a way to tell when all of them are idle.
//!
//! A thread that has been woken counts as running in `/proc` at once, however long it waits for a core. So if two
//! scans find every thread asleep, and none has gone to sleep again in between, the proxy can do nothing until a peer
//! or a timer wakes it. Strong compression and the access log have threads of their own, which are not watched.
//!
//! A thread that waits for a lock is asleep too, but not idle: the allocator's and SQLite's locks are shared by all tests
//! in the process, so it may be woken by a thread that is not watched.

use std::collections::HashSet;
use std::fs;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use deltafeed::internals::config::Config;
use deltafeed::internals::runtime::clock::Clock;
use deltafeed::internals::server::{self, Mode, Running};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::TIMEOUT;

const SCAN_INTERVAL: Duration = Duration::from_micros(200);

#[derive(Default)]
struct Registry {
    /// Threads that were spawned, but have not yet added themselves to `folders`.
    starting: usize,
    /// Each thread's folder in `/proc`.
    folders: Vec<PathBuf>,
    /// The folders of the shared runtime's workers that have run out of tasks.
    parked: HashSet<PathBuf>,
}

pub struct ProxyThreads {
    pub mode: Mode,
    /// In [`Mode::Replay`] there is none, since the proxy runs on the test's runtime.
    shared: Option<Runtime>,
    registry: Arc<Mutex<Registry>>,
}

impl ProxyThreads {
    pub fn new(mode: Mode) -> Self {
        // Without Linux's `/proc`, only a proxy on the test's own thread is deterministic.
        let mode = if cfg!(target_os = "linux") { mode } else { Mode::Replay };
        let registry = Arc::<Mutex<Registry>>::default();
        Self { mode, shared: (mode != Mode::Replay).then(|| shared_runtime(&registry)), registry }
    }

    pub async fn start(&self, config: Config, clock: Clock) -> Running {
        let started = self.enter(server::start_as(self.mode, config, clock, Vec::new())).await;
        let proxy = started.unwrap_or_else(|error| panic!("{error}"));
        if self.shared.is_some() {
            for runtime in &proxy.threads.runtimes {
                let folder = runtime.spawn(async { own_folder() }).await.unwrap();
                self.registry.lock().folders.push(folder);
            }
        }
        proxy
    }

    /// Polls `work` in the context of the shared runtime, as the main thread of `deltafeed serve` does.
    pub async fn enter<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let _context = self.shared.as_ref().map(Runtime::enter);
            work.as_mut().poll(cx)
        })
        .await
    }

    /// Blocks until these threads and the `store` process are asleep. The result changes whenever one of them has run.
    pub fn wait_until_idle(&self, store: Option<u32>) -> u64 {
        let (began, mut previous) = (Instant::now(), None);
        loop {
            match self.scan(store) {
                Some(sleeps) if previous == Some(sleeps) => return sleeps,
                Some(sleeps) => previous = Some(sleeps),
                None => std::thread::sleep(SCAN_INTERVAL),
            }
            assert!(began.elapsed() < TIMEOUT, "gave up waiting for the proxy to be idle");
        }
    }

    /// Gives the total number of times that the threads have gone to sleep, or `None` if one is busy.
    fn scan(&self, store: Option<u32>) -> Option<u64> {
        // The lock is not held during the scan, since a parked worker that waited for it would look idle.
        let (folders, parked) = {
            let registry = self.registry.lock();
            (registry.starting == 0).then(|| (registry.folders.clone(), registry.parked.clone()))?
        };
        let threads = folders
            .iter()
            .map(|folder| sleeps_of(folder).filter(|_| parked.contains(folder) || !may_wait_for_lock(folder)));
        threads.chain(store.map(|process| sleeps_of(Path::new(&format!("/proc/{process}"))))).sum()
    }
}

impl Drop for ProxyThreads {
    fn drop(&mut self) {
        // Dropping a runtime would block, which is not allowed within the test's own runtime.
        if let Some(shared) = self.shared.take() {
            shared.shutdown_background();
        }
    }
}

/// Builds a runtime whose workers and blocking threads add themselves to `registry`.
fn shared_runtime(registry: &Arc<Mutex<Registry>>) -> Runtime {
    let [at_spawn, at_start, at_park, at_unpark] = std::array::from_fn(|_| Arc::clone(registry));
    let mut builder = Builder::new_multi_thread();
    // Tokio asks for the name on the spawning thread, before the new one exists.
    builder.thread_name_fn(move || {
        at_spawn.lock().starting += 1;
        "shared".to_owned()
    });
    builder.on_thread_start(move || {
        let (folder, mut registry) = (own_folder(), at_start.lock());
        registry.folders.push(folder);
        registry.starting -= 1;
    });
    builder.on_thread_park(move || {
        let folder = own_folder();
        at_park.lock().parked.insert(folder);
    });
    builder.on_thread_unpark(move || {
        // Nothing here may allocate while the worker still counts as parked.
        FOLDER.with(|folder| at_unpark.lock().parked.remove(folder));
    });
    builder.worker_threads(2).enable_all().build().unwrap()
}

thread_local! {
    static FOLDER: PathBuf = fs::canonicalize("/proc/thread-self").unwrap();
}

fn own_folder() -> PathBuf {
    FOLDER.with(PathBuf::clone)
}

/// Gives a thread's voluntary context switches, or `None` if it is runnable or waits for the disk.
fn sleeps_of(folder: &Path) -> Option<u64> {
    let Ok(status) = fs::read_to_string(folder.join("status")) else {
        // The thread has ended.
        return Some(0);
    };
    let state = status.lines().find_map(|line| line.strip_prefix("State:\t")).unwrap();
    let switches = status.lines().rev().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:\t")).unwrap();
    (!state.starts_with(['R', 'D'])).then(|| switches.parse().unwrap())
}

/// Whether a thread is in a `futex` call without a timeout, or is running again. Tokio's idle threads wait in `epoll` or
/// with a timeout, except for parked workers.
fn may_wait_for_lock(folder: &Path) -> bool {
    // The call's number and its arguments, of which the fourth is the timeout. A thread that has ended has no such file.
    let call = fs::read_to_string(folder.join("syscall")).unwrap_or_default();
    match call.split_whitespace().collect::<Vec<_>>()[..] {
        ["running"] => true,
        #[cfg(target_os = "linux")]
        [number, _, _, _, "0x0", ..] => number.parse() == Ok(libc::SYS_futex),
        _ => false,
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_thread_that_waits_for_a_lock_is_not_idle() {
    for is_blocking in [false, true] {
        let (threads, lock) = (ProxyThreads::new(Mode::Stepped), Arc::new(std::sync::Mutex::new(())));
        let (held, (send, receive)) = (lock.lock().unwrap(), std::sync::mpsc::channel());
        let (shared, wanted) = (threads.shared.as_ref().unwrap(), Arc::clone(&lock));
        let wait = move || {
            send.send(()).unwrap();
            drop(wanted.lock());
        };
        let task = if is_blocking { shared.spawn_blocking(wait) } else { shared.spawn(async move { wait() }) };
        receive.recv().unwrap();
        while threads.registry.lock().starting > 0 {
            std::thread::yield_now();
        }
        let folders = threads.registry.lock().folders.clone();
        while folders.iter().any(|folder| sleeps_of(folder).is_none()) {
            std::thread::yield_now();
        }
        assert_eq!(threads.scan(None), None);

        drop(held);
        threads.wait_until_idle(None);
        assert!(task.is_finished());
    }
}
