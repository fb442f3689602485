//! Runs many short blocking calls on a few threads.
//!
//! A semaphore around `spawn_blocking` bounds the calls, but not the threads. One of low priority is preempted by the
//! caller that it wakes, before Tokio counts it as idle, so the next call starts another.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::task::TaskError;
use super::threads::spawn_shared_blocking;

type Call = Box<dyn FnOnce() + Send>;

pub struct BlockingQueue(Arc<Mutex<State>>);

struct State {
    calls: VecDeque<Call>,
    spare_threads: usize,
}

impl BlockingQueue {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Mutex::new(State { calls: VecDeque::new(), spare_threads: threads })))
    }

    /// Work whose caller has left before its turn is skipped.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, TaskError> {
        let (done, result) = oneshot::channel();
        self.push(Box::new(move || {
            if !done.is_closed() {
                done.send(catch_unwind(AssertUnwindSafe(work)).map_err(TaskError::from_panic)).unwrap_or_default();
            }
        }));
        result.await.unwrap_or(Err(TaskError::Cancelled))
    }

    fn push(&self, call: Call) {
        let mut state = self.0.lock();
        state.calls.push_back(call);
        let Some(left) = state.spare_threads.checked_sub(1) else { return };
        state.spare_threads = left;
        drop(state);
        let state = Arc::clone(&self.0);
        spawn_shared_blocking(move || std::iter::from_fn(|| next_call(&state)).for_each(|call| call()));
    }
}

/// With no call left the thread is given back, under the same lock so that none is overlooked.
fn next_call(state: &Mutex<State>) -> Option<Call> {
    let mut state = state.lock();
    let call = state.calls.pop_front();
    state.spare_threads += usize::from(call.is_none());
    call
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_thread_is_held_until_its_call_ends_though_the_caller_has_left() {
        let queue = BlockingQueue::new(1);
        let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
        let mut first = Box::pin(queue.run(move || {
            start.send(thread::current().id()).unwrap();
            released.recv().unwrap()
        }));
        assert!((&mut first).now_or_never().is_none());
        let busy = started.recv().unwrap();
        drop(first);

        let mut second = Box::pin(queue.run(|| thread::current().id()));
        assert!((&mut second).now_or_never().is_none());
        release.send(()).unwrap();
        assert_eq!(second.await, Ok(busy));

        assert!(queue.run(|| panic!("on purpose")).await.is_err());
        assert_eq!(queue.run(|| 7).await, Ok(7));
    }
}
