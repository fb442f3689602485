//! What the admin port may ask the proxy.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Proxy;
use super::directory::Known;
use super::kept::Feed;
use crate::config::Settings;
use crate::core::codec;
use crate::core::history::LogHead;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::store::{Revision, StoreError};

/// A feed as it stands now. What the store cannot tell is left out.
pub struct Inspection {
    pub settings: Arc<Settings>,
    /// The latest, newest first.
    pub versions: Vec<Revision>,
    feed: Option<Arc<Feed>>,
}

impl Inspection {
    pub fn head(&self) -> Option<LogHead> {
        self.feed.as_ref()?.version.head()
    }

    pub fn hint(&self) -> Option<Duration> {
        self.feed.as_ref()?.hint
    }
}

impl Proxy {
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub async fn inspect(&self, key: Key) -> Inspection {
        let target = self.target_of(key);
        let mut inspection = Inspection { settings: Arc::clone(&target.settings), versions: Vec::new(), feed: None };
        // A second time if a fetch has brought a new version meanwhile.
        for _ in 0..2 {
            let Ok(Some(Known::Feed(feed))) = self.known(&target).await else { break };
            inspection.feed = Some(feed);
            let Some(head) = inspection.head() else { break };
            match self.store.versions(&target.key, head.version_id()).await {
                Ok(versions) => return Inspection { versions, ..inspection },
                Err(StoreError::VersionConflict) => {}
                Err(_) => break,
            }
        }
        inspection
    }

    /// Gives `study` the current document and up to `earlier` before it, newest first, where no reader waits for it.
    pub async fn study_documents<T: Send + 'static>(
        &self,
        inspection: &Inspection,
        earlier: usize,
        study: impl FnOnce(Vec<Bytes>) -> T + Send + 'static,
    ) -> Option<T> {
        let (feed, head) = inspection.feed.as_deref().zip(inspection.head())?;
        let patches = self.store.latest_patches(&feed.key, head.version_id(), earlier).await.ok()?;
        let current = self.document(feed).await.ok()?;
        let undo = move || {
            let mut patches = patches.iter();
            let before = |later: &Bytes| codec::unpatch(later, patches.next()?).ok().map(Bytes::from);
            study(std::iter::successors(Some(current), before).collect())
        };
        self.workers.patiently(undo).await
    }
}
