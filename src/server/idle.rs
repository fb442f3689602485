//! Noticing that an HTTP/1 connection only waits for its next request. hyper holds 16 KiB of buffers for it then,
//! which it can do without.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use super::socket::Exchange;

/// After this long without a request, or up to twice that, a connection is idle.
const PATIENCE: Duration = Duration::from_millis(100);

/// A timer for hyper that never goes off. hyper polls it just when it waits for the head of a request, and has no
/// other way of saying so.
#[derive(Clone)]
pub struct HeadSignal {
    exchange: Arc<Exchange>,
    made: std::time::Instant,
}

impl HeadSignal {
    pub fn new(exchange: &Arc<Exchange>) -> Self {
        Self { exchange: Arc::clone(exchange), made: std::time::Instant::now() }
    }
}

impl Future for HeadSignal {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        self.exchange.awaits_head.store(true, Relaxed);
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
        self.made
    }

    fn reset(&self, _: &mut Pin<Box<dyn hyper::rt::Sleep>>, _: std::time::Instant) {}
}

/// A busy connection sets its timer once in each `PATIENCE`, not once for each request.
#[derive(Default)]
pub struct Idleness {
    timer: Option<Pin<Box<Sleep>>>,
    /// How many requests there had been when the wait began, and when that was.
    wait: Option<(u64, Instant)>,
}

impl Idleness {
    /// To be called while hyper waits for a head. Gives the time since which it has.
    pub fn poll_idle(&mut self, cx: &mut Context<'_>, requests: u64) -> Poll<Instant> {
        loop {
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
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
