//! Detecting that an HTTP/1 connection is idle, so that the 16 KiB of buffers that hyper holds for it can be freed.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::socket::RequestState;

/// After this long without a request, or up to twice that, a connection is idle.
const IDLE_AFTER: Duration = Duration::from_millis(100);

/// A timer for hyper that never fires. Being polled is the only sign that hyper waits for the head of a request.
#[derive(Clone)]
pub struct HeadSignal {
    current: Arc<RequestState>,
    created: std::time::Instant,
}

impl HeadSignal {
    pub fn new(current: &Arc<RequestState>) -> Self {
        Self { current: Arc::clone(current), created: std::time::Instant::now() }
    }
}

impl Future for HeadSignal {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        self.current.awaits_head.store(true, Relaxed);
        Poll::Pending
    }
}

impl hyper::rt::Sleep for HeadSignal {}

impl hyper::rt::Timer for HeadSignal {
    fn sleep(&self, _: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(self.clone())
    }

    fn sleep_until(&self, _: std::time::Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(self.clone())
    }

    fn now(&self) -> std::time::Instant {
        self.created
    }

    fn reset(&self, _: &mut Pin<Box<dyn hyper::rt::Sleep>>, _: std::time::Instant) {}
}

/// A timer that a busy connection sets once in each `IDLE_AFTER`, not once for each request.
#[derive(Default)]
pub struct IdleTimer {
    timer: Option<Pin<Box<Sleep>>>,
    /// How many requests there had been when the wait began, and when that was.
    wait: Option<(u64, Instant)>,
}

impl IdleTimer {
    /// Call this while hyper waits for a head. Once the connection is idle, it gives the time when the wait began.
    pub fn poll_idle(&mut self, cx: &mut Context<'_>, requests: u64) -> Poll<Instant> {
        loop {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(IDLE_AFTER)));
            let (before, since) = *self.wait.get_or_insert_with(|| (requests, Instant::now()));
            ready!(timer.as_mut().poll(cx));
            self.timer = None;
            if before == requests {
                return Poll::Ready(since);
            }
            self.wait = None;
        }
    }
}
