//! The 200 for a reader that gets no delta: the short window, catch-up for all, or else a count of what it misses.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::Semaphore;

use super::deltas::{Extent, ItemDeltas};
use super::documents::Documents;
use super::{RenderRequest, Representation, Superset};
use crate::core::digest::Digest;
use crate::core::history::{Seq, Validator, VersionId};
use crate::core::policy::answer::{self, NoDelta};
use crate::core::time::{SECOND, Time};
use crate::engine::cache::BaseIndex;
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::runtime::cache::weighted_lru;
use crate::runtime::single_flight::SingleFlight;
use crate::store::{DepartedFilter, StoreError};

const ENTRY_WEIGHT: usize = 256;
/// A reader waits no longer than this for a figure that only the statistics need.
const COUNT_WAIT: Duration = Duration::from_millis(50);
/// Made-up tags or a hung disk keep no more look-ups than this waiting.
const MAX_COUNTS_AT_ONCE: usize = 16;

pub struct CatchUps {
    /// For a version and an earlier one's validator, how many items have come and scrolled off between them.
    owed: Cache<(Digest, Validator), usize>,
    counts: SingleFlight<(Digest, Validator), Option<usize>>,
    count_turns: Semaphore,
    bases: Arc<BaseIndex>,
    deltas: Arc<ItemDeltas>,
    documents: Arc<Documents>,
}

impl CatchUps {
    pub fn new(capacity: u64, bases: Arc<BaseIndex>, deltas: Arc<ItemDeltas>, documents: Arc<Documents>) -> Self {
        let (owed, count_turns) = (weighted_lru(capacity, |_| ENTRY_WEIGHT), Semaphore::new(MAX_COUNTS_AT_ONCE));
        Self { owed, counts: SingleFlight::default(), count_turns, bases, deltas, documents }
    }

    pub fn clear(&self) {
        self.owed.invalidate_all();
    }

    /// Returns `None` if this reader gets the version's own document.
    pub async fn get(
        &self,
        feed: &Arc<CachedFeed>,
        request: &RenderRequest<'_>,
        why: NoDelta,
    ) -> Result<Option<Representation>, EngineError> {
        let Some(at) = feed.version.id() else { return Ok(None) };
        let left_since = request.now - request.settings.retention;
        let base = match (self.oldest_base(feed, at, request).await?, request.short_feed) {
            // Asking first spares the splitting of a large feed for each base.
            (Some((_, validator)), None) if self.owed(feed, at, validator, left_since).await? == 0 => return Ok(None),
            (Some((base, _)), _) => base,
            (None, Some(_)) => at.seq,
            (None, None) => return Ok(None),
        };
        let before_burst = request.short_feed.and_then(|short| short.before_burst(request.now));
        let extent = Extent::CatchUp { before_burst };
        let rendered = self.deltas.rendered(feed, request, extent, base, request.codings_for_whole).await?;
        Ok(rendered.map(|(entry, body)| match (entry.catches_up, before_burst) {
            (true, _) => Representation::Superset(body, why, Superset::ForOneReader),
            (false, Some(_)) => Representation::Superset(body, why, Superset::ForAll),
            (false, None) => Representation::Whole(body, why),
        }))
    }

    /// Of several versions that a request names, the oldest is safe: the others may be those of a cache on the way.
    async fn oldest_base(
        &self,
        feed: &CachedFeed,
        at: VersionId,
        request: &RenderRequest<'_>,
    ) -> Result<Option<(Seq, Validator)>, StoreError> {
        let mut known = Vec::new();
        for validator in answer::bases(request.conditions) {
            let base = match (self.bases.find(feed, at, validator).await?, validator) {
                (None, Validator::Date(date)) if request.short_feed.is_some() => {
                    self.version_on(feed, at, date).await?
                }
                (base, _) => base,
            };
            known.extend(base.map(|base| (base, validator)));
        }
        Ok(known.into_iter().min_by_key(|(base, _)| *base))
    }

    /// Some readers send the time of their last poll, and the window must cost them no post that the origin would have
    /// sent. A date from before the log began is taken for one that a new subscriber has made up.
    async fn version_on(&self, feed: &CachedFeed, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError> {
        if feed.version.head().is_none_or(|head| date < head.first_date) {
            return Ok(None);
        }
        let next = self.documents.log.first_since(&feed.key, at, date + SECOND).await?;
        Ok(next.map(|next| next.saturating_sub(1)))
    }

    async fn owed(
        &self,
        feed: &CachedFeed,
        at: VersionId,
        validator: Validator,
        left_since: Time,
    ) -> Result<usize, StoreError> {
        if let Some(count) = self.owed.get(&(feed.digest, validator)) {
            return Ok(count);
        }
        let filter = DepartedFilter { left_since, scrolled_off: true, withdrawn: false };
        let count = match self.bases.find(feed, at, validator).await? {
            Some(base) => self.documents.log.owed_versions(&feed.key, at, filter, base, usize::MAX).await?.len(),
            None => 0,
        };
        self.owed.insert((feed.digest, validator), count);
        Ok(count)
    }

    /// Counts the items that a reader misses if it gets only the current ones. It is `None` if that can't be told now.
    pub async fn missed(self: &Arc<Self>, feed: &Arc<CachedFeed>, request: &RenderRequest<'_>) -> Option<usize> {
        let (at, validator) = feed.version.id().zip(answer::bases(request.conditions).next())?;
        let key = (feed.digest, validator);
        if let Some(count) = self.owed.get(&key) {
            return Some(count);
        }
        let (this, feed, left_since) = (Arc::clone(self), Arc::clone(feed), request.now - request.settings.retention);
        let count = async move {
            let _turn = this.count_turns.try_acquire().ok()?;
            this.owed(&feed, at, validator, left_since).await.ok()
        };
        self.documents.clock.within(COUNT_WAIT, self.counts.join(&key, |_| count).result()).await?.ok()?
    }
}
