//! Reads a feed's state and history from the engine, for its page and for advice.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::config::Settings;
use crate::core::codec;
use crate::core::history::LogHead;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::engine::{CachedFeed, Engine};
use crate::store::{Revision, StoreError};

/// A feed as it is now. What the store cannot tell is left out.
pub struct Inspection {
    pub settings: Arc<Settings>,
    /// The latest versions, newest first.
    pub versions: Vec<Revision>,
    feed: Option<Arc<CachedFeed>>,
}

impl Inspection {
    pub async fn of(engine: &Engine, key: Key) -> Self {
        let target = engine.upstreams.target(key);
        let mut inspection = Self { settings: Arc::clone(&target.settings), versions: Vec::new(), feed: None };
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

    pub fn hint(&self) -> Option<Duration> {
        self.feed.as_ref()?.hint
    }

    /// Runs `analyse` at low priority, on the current document and up to `earlier` before it, newest first.
    pub async fn with_documents<T: Send + 'static>(
        &self,
        engine: &Engine,
        earlier: usize,
        analyse: impl FnOnce(Vec<Bytes>) -> T + Send + 'static,
    ) -> Option<T> {
        let feed = self.feed.as_deref()?;
        let patches = engine.store.latest_patches(&feed.key, feed.version.id()?, earlier).await.ok()?;
        let current = engine.renderer.documents.plain(feed).await.ok()?;
        let undo = move || {
            let mut patches = patches.iter();
            let before = |later: &Bytes| codec::unpatch(later, patches.next()?).ok().map(Bytes::from);
            analyse(std::iter::successors(Some(current), before).collect())
        };
        engine.workers.spawn_low_priority(undo).await.ok()
    }
}
