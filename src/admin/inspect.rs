//! Reads a feed's state and history from the engine, for its page and for advice.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use crate::config::Settings;
use crate::core::codec;
use crate::core::history::LogHead;
use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::policy::unshared::Unshared;
use crate::core::time::Time;
use crate::engine::{CachedFeed, Engine, MAX_WAIT, NegativeEntry, Origin};
use crate::store::{Revision, StoreError};

/// A feed as it is now. What the store cannot tell is left out.
pub struct Inspection {
    pub settings: Arc<Settings>,
    /// It is `None` if the host has left the configuration.
    pub origin: Option<Arc<Origin>>,
    /// Why the feed that readers got lately could not be shared.
    pub unshared: Option<Unshared>,
    /// The latest versions, newest first.
    pub versions: Vec<Revision>,
    feed: Option<Arc<CachedFeed>>,
}

impl Inspection {
    pub async fn of(engine: &Engine, key: Key) -> Self {
        let target = engine.upstreams.target(key);
        let origin = engine.upstreams.origin_of(target.key.url().1);
        let unshared = engine.cache.negative.get(&target.key, engine.clock.now()).and_then(NegativeEntry::cause);
        let mut inspection =
            Self { settings: Arc::clone(&target.settings), origin, unshared, versions: Vec::new(), feed: None };
        // The second attempt is for a fetch that has brought a new version meanwhile.
        for _ in 0..2 {
            let Some(feed) = engine.cache.load_feed(&target).await else { break };
            let Some(at) = inspection.feed.insert(feed).version.id() else { break };
            match engine.store.revisions(&target.key, at).await {
                Ok(versions) => return Self { versions, ..inspection },
                Err(StoreError::VersionConflict) => {}
                Err(_) => break,
            }
        }
        inspection
    }

    pub fn head(&self) -> Option<LogHead> {
        self.feed.as_ref()?.version.head()
    }

    /// When a fetch last succeeded.
    pub fn checked(&self) -> Option<Time> {
        Some(self.feed.as_ref()?.status.checked)
    }

    pub fn status(&self) -> Option<&FetchStatus> {
        Some(&self.feed.as_ref()?.status)
    }

    /// The status with which we answer for an origin that gave the last fetch no response.
    pub fn gateway_error(&self) -> Option<StatusCode> {
        Some(self.feed.as_ref()?.unreachable.as_ref()?.status())
    }

    pub fn hint(&self) -> Option<Duration> {
        self.feed.as_ref()?.hint
    }

    /// Runs `analyse` on the current document and up to `earlier` before it, newest first.
    pub async fn with_documents<T: Send + 'static>(
        &self,
        engine: &Engine,
        earlier: usize,
        analyse: impl FnOnce(Vec<Bytes>) -> T + Send + 'static,
    ) -> Option<T> {
        let feed = self.feed.as_deref()?;
        let size = feed.status.document_size();
        // One reservation has room for two documents and the work on them.
        let turns = earlier.div_ceil(2).clamp(1, engine.work.room_for(size).max(1));
        let (earlier, total) = (earlier.min(2 * turns - 1), size.times(turns as u64));
        let reservation = engine.work.reserve(total, MAX_WAIT).await.ok()?;
        let patches = engine.store.latest_patches(&feed.key, feed.version.id()?, earlier).await.ok()?;
        let current = engine.renderer.documents.plain(feed).await.ok()?;
        let undo = move || {
            let (_reservation, mut patches) = (reservation, patches.iter());
            let before = |later: &Bytes| codec::unpatch(later, patches.next()?).ok().map(Bytes::from);
            analyse(std::iter::successors(Some(current), before).collect())
        };
        // At a low priority it would keep that memory from readers for as long as the machine is busy.
        engine.workers.spawn(undo).await.ok()
    }
}
