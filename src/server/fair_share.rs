//! Makes large downloads take turns, so that a page never queues behind a write to each of a crowd.
//!
//! A thread runs its ready tasks in order. A download therefore waits outside that order after each share of bytes, and
//! one is let back in each time the thread has run out of other work.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::sync::{mpsc, oneshot};

/// The bytes that a response may send between two turns.
const SHARE: usize = 512 << 10;

thread_local! {
    static QUEUE: RefCell<Option<mpsc::UnboundedSender<oneshot::Sender<()>>>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub struct FairShare {
    request: u64,
    sent: usize,
    turn: Option<oneshot::Receiver<()>>,
    /// A turn lasts until a write succeeds, or a stalled client would queue again and again.
    has_turn: bool,
}

impl FairShare {
    /// Is ready when the connection may write `length` bytes. Each new `request` starts with a share of its own.
    pub fn poll_ready(&mut self, cx: &mut Context<'_>, request: u64, length: usize) -> Poll<()> {
        if request != self.request {
            (self.request, self.sent) = (request, 0);
        }
        if !self.has_turn && self.sent + length > SHARE {
            // Should the queue's task have ended, the write goes ahead all the same.
            ready!(Pin::new(self.turn.get_or_insert_with(join_queue)).poll(cx)).ok();
            (self.sent, self.turn, self.has_turn) = (0, None, true);
        }
        Poll::Ready(())
    }

    pub fn count(&mut self, bytes: usize) {
        (self.sent, self.has_turn) = (self.sent + bytes, false);
    }
}

fn join_queue() -> oneshot::Receiver<()> {
    let (grant, turn) = oneshot::channel();
    QUEUE.with_borrow_mut(|queue| {
        queue.take_if(|queue| queue.is_closed());
        queue.get_or_insert_with(start_queue).send(grant).ok();
    });
    turn
}

fn start_queue() -> mpsc::UnboundedSender<oneshot::Sender<()>> {
    let (queue, mut waiting) = mpsc::unbounded_channel::<oneshot::Sender<()>>();
    tokio::spawn(async move {
        while let Some(grant) = waiting.recv().await {
            grant.send(()).ok();
            // Tokio resumes this only after it has looked for new events and run what was ready.
            tokio::task::yield_now().await;
        }
    });
    queue
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[tokio::test]
    async fn a_page_goes_ahead_of_a_crowd_of_downloads_which_all_finish() {
        let writes = Arc::new(AtomicUsize::new(0));
        let download = |writes: Arc<AtomicUsize>| async move {
            let mut share = FairShare::default();
            for _ in 0..3 {
                poll_fn(|cx| share.poll_ready(cx, 0, SHARE + 1)).await;
                // A write that would block is tried again without queueing.
                assert!(poll_fn(|cx| Poll::Ready(share.poll_ready(cx, 0, SHARE + 1))).await.is_ready());
                share.count(SHARE);
                writes.fetch_add(1, Relaxed);
            }
        };
        let crowd: Vec<_> = (0..500).map(|_| tokio::spawn(download(writes.clone()))).collect();
        let seen = writes.clone();
        let page = tokio::spawn(async move {
            for _ in 0..5 {
                tokio::task::yield_now().await;
            }
            seen.load(Relaxed)
        });
        assert!(page.await.unwrap() < 20);
        futures_util::future::try_join_all(crowd).await.unwrap();
        assert_eq!(writes.load(Relaxed), 1500);
    }
}
