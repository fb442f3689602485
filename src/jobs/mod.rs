//! Work that no request waits for. Each job owns its state, and either listens for `FeedEvent`s or runs at a tick.
//!
//! | Job | Runs | Does |
//! |---|---|---|
//! | [`Poller`] | at a tick | fetches feeds between their readers' polls |
//! | [`Refetcher`] | at a tick | fetches a purged site's feeds for the sake of their hub |
//! | [`Recheck`] | at a tick | finds out when an unreachable origin is back |
//! | [`Sweeper`] | at a tick | expires old history, and holds the store to `max_size` |
//! | [`NoticeWatcher`] | at a tick | applies the purges and erasures that processes announce through the store |
//! | [`Backfill`] | after a fetch | fills the archive from the origin's older pages |
//! | [`WebSub`] | after a fetch | tells a hub of a new version |
//! | [`Eraser`] | when the operator asks | erases an item, a feed or a host |

pub mod backfill;
pub mod erase;
pub mod notices;
pub mod poller;
mod recheck;
pub mod refetcher;
pub mod sweeper;
pub mod websub;

use std::sync::Arc;

use backfill::Backfill;
use erase::Eraser;
use notices::{ErasableStatistics, NoticeWatcher};
use poller::Poller;
use recheck::Recheck;
use refetcher::Refetcher;
use sweeper::Sweeper;
use websub::WebSub;

use crate::engine::Engine;
use crate::runtime::task::TaskError;

pub struct Jobs {
    pub backfill: Arc<Backfill>,
    pub eraser: Arc<Eraser>,
    notices: Arc<NoticeWatcher>,
    poller: Arc<Poller>,
    /// Only the admin port shows an origin's health.
    recheck: Option<tokio::sync::Mutex<Recheck>>,
    refetcher: Arc<Refetcher>,
    sweeper: tokio::sync::Mutex<Sweeper>,
    websub: Arc<WebSub>,
}

impl Jobs {
    pub async fn start(engine: &Engine, statistics: Option<Arc<dyn ErasableStatistics>>) -> Self {
        let (websub, backfill) = (Arc::new(WebSub::new(engine.clock.clone())), Arc::new(Backfill::new(engine)));
        engine.listeners.add(&websub);
        engine.listeners.add(&backfill);
        let recheck = statistics.is_some().then(|| Recheck::new(engine).into());
        let notices = Arc::new(NoticeWatcher::new(engine, backfill.clone(), statistics));
        notices.tick().await;
        // Purges from before the start are old news, and would have every site fetched at once.
        engine.cache.purges.take_recent(usize::MAX);
        Self {
            eraser: Arc::new(Eraser::new(engine, backfill.clone(), notices.clone())),
            poller: Arc::new(Poller::new(engine)),
            refetcher: Arc::new(Refetcher::new(engine, websub.clone())),
            sweeper: Sweeper::new(engine).into(),
            backfill,
            notices,
            recheck,
            websub,
        }
    }

    /// Is called once a second, and returns when the fetches that it began are done. Ticks may overlap.
    pub async fn tick(&self) {
        self.notices.tick().await;
        let refetches = self.refetcher.start_due();
        let mut fetches = self.poller.start_due().await;
        if let Ok(mut sweeper) = self.sweeper.try_lock() {
            sweeper.tick().await;
        }
        while let Some(ended) = fetches.join_next().await {
            // The conversion logs a panic.
            ended.map_err(TaskError::from).ok();
        }
        for mut refetch in refetches {
            refetch.wait().await;
        }
        if let Some(mut recheck) = self.recheck.as_ref().and_then(|recheck| recheck.try_lock().ok()) {
            recheck.tick().await;
        }
    }

    /// Returns when no backfill or ping is under way.
    pub async fn settle(&self) {
        self.backfill.settle().await;
        self.websub.settle().await;
    }

    pub fn abort(&self) {
        self.backfill.abort();
        self.refetcher.abort();
        self.websub.abort();
    }
}
