//! Makes the body that a reader gets from a cached feed. Each body is made and compressed once for all readers.
//!
//! Whether a reader may have a delta is decided in `core::policy::answer`. This file picks the smallest of the
//! bodies that it may have.

mod byte_deltas;
mod catch_up;
mod compressor;
mod deltas;
mod documents;
mod sources;
mod views;

use std::cmp::Ordering;
use std::sync::Arc;

use byte_deltas::ByteDeltas;
use bytes::Bytes;
use catch_up::CatchUps;
pub use deltas::ItemDelta;
use deltas::ItemDeltas;
pub use documents::Documents;
use sources::Sources;
pub use views::{RenderedView, ViewError, Views};

use super::cache::{BaseIndex, BodyCache, EncodedBody};
use super::error::EngineError;
use super::feed::CachedFeed;
use super::memory::{MemoryBudget, WorkQueue};
use crate::config::Settings;
use crate::core::history::ShortFeed;
use crate::core::http::coding::Offer;
use crate::core::http::conditions::Conditions;
use crate::core::http::dictionary::Diff;
use crate::core::http::tag::{EntityTag, Tag};
use crate::core::policy::answer::{ByteOffers, NoDelta};
use crate::core::time::Time;
use crate::runtime::clock::Clock;
use crate::runtime::workers::Workers;
use crate::store::{DiffBase, FeedLog};

/// A byte delta this many times smaller than the plain document beats any compression of a real feed, so the whole
/// feed is not compressed just to compare.
const CLEAR_WIN: usize = 200;

/// What a reader holds and accepts.
pub struct RenderRequest<'a> {
    pub conditions: &'a Conditions,
    pub settings: &'a Arc<Settings>,
    /// Why the reader may not have a delta of items, if it may not.
    pub no_delta: Option<NoDelta>,
    /// Only a marked tag shows what this reader holds, and only a 226 can give it one.
    pub needs_mark: bool,
    /// What a 200 holds for this reader in place of the origin's document.
    pub short_feed: Option<ShortFeed>,
    /// A 200 for this reader also has the items that scrolled off since its version.
    pub catches_up: bool,
    pub codings: Offer,
    /// These differ from `codings` for a range request.
    pub codings_for_whole: Offer,
    pub byte_offers: Option<ByteOffers>,
    pub now: Time,
}

/// Whether a 200 with more than the current items depends on the version that its reader names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Superset {
    ForOneReader,
    ForAll,
}

pub enum Representation {
    /// The origin's document, or the short feed where there is one.
    Whole(EncodedBody, NoDelta),
    /// The same, and then other items.
    Superset(EncodedBody, NoDelta, Superset),
    /// Only the items that the reader lacks (RFC 3229, with the `feed` manipulation).
    Items(ItemDelta),
    /// A byte delta from the version with this tag (RFC 3229 and RFC 3284).
    Vcdiff(Tag, Diff, Bytes),
    /// The whole feed, compressed with the reader's copy as its dictionary (RFC 9842).
    Dictionary(Diff, Bytes),
}

impl Representation {
    fn size(&self) -> usize {
        match self {
            Self::Whole(body, _) | Self::Superset(body, ..) | Self::Items(ItemDelta { body, .. }) => body.bytes.len(),
            Self::Vcdiff(_, _, bytes) | Self::Dictionary(_, bytes) => bytes.len(),
        }
    }
}

pub struct Renderer {
    pub documents: Arc<Documents>,
    pub views: Arc<Views>,
    pub catch_ups: Arc<CatchUps>,
    deltas: Arc<ItemDeltas>,
    byte_deltas: ByteDeltas,
}

impl Renderer {
    pub fn new(
        memory: &MemoryBudget,
        log: Arc<dyn FeedLog>,
        bodies: Arc<BodyCache>,
        bases: Arc<BaseIndex>,
        work: WorkQueue,
        workers: Workers,
        clock: Clock,
    ) -> Self {
        let documents = Arc::new(Documents::new(log, bodies, work, workers, clock));
        let sources = Arc::new(Sources::new(documents.clone()));
        let for_counts = memory.deltas / 4;
        let deltas = Arc::new(ItemDeltas::new(memory.deltas - for_counts, bases.clone(), sources.clone()));
        Self {
            views: Arc::new(Views::new(memory.views, sources.clone())),
            catch_ups: Arc::new(CatchUps::new(for_counts, bases, deltas.clone(), documents.clone())),
            deltas,
            byte_deltas: ByteDeltas::new(documents.clone()),
            documents,
        }
    }

    pub async fn render(
        &self,
        feed: &Arc<CachedFeed>,
        request: &RenderRequest<'_>,
    ) -> Result<Representation, EngineError> {
        let items = match request.no_delta {
            Some(why) => Err(why),
            None => match self.deltas.get(feed, request).await {
                Ok(items) => items,
                Err(error) => return self.without_store(feed, request, error).await,
            },
        };
        if let Err(why) = items
            && (request.catches_up || request.short_feed.is_some())
        {
            match Box::pin(self.catch_ups.get(feed, request, why)).await {
                Ok(Some(representation)) => return Ok(representation),
                Ok(None) => {}
                Err(error) => return self.without_store(feed, request, error).await,
            }
        }
        match (&request.byte_offers, items) {
            (Some(offers), items) => Box::pin(self.smallest(feed, request, items, offers)).await,
            (None, Ok(delta)) => Ok(Representation::Items(delta)),
            (None, Err(why)) => self.whole(feed, request.codings_for_whole, why).await,
        }
    }

    /// Drops the indexes of deltas and views, after an erasure.
    pub fn clear(&self) {
        self.deltas.clear();
        self.catch_ups.clear();
        self.views.clear();
    }

    /// If the store has failed, what the reader lacks is unknown, so it gets all that the origin has.
    async fn without_store(
        &self,
        feed: &Arc<CachedFeed>,
        request: &RenderRequest<'_>,
        error: EngineError,
    ) -> Result<Representation, EngineError> {
        if !matches!(error, EngineError::Store(_)) || error.is_conflict() {
            return Err(error);
        }
        tracing::error!(feed = %feed.key, "{error}; this reader gets the full feed");
        let body = self.documents.encoded(feed, request.codings_for_whole).await?;
        Ok(match request.short_feed {
            Some(_) => Representation::Superset(body, NoDelta::StoreDown, Superset::ForOneReader),
            None => Representation::Whole(body, NoDelta::StoreDown),
        })
    }

    async fn whole(&self, feed: &Arc<CachedFeed>, codings: Offer, why: NoDelta) -> Result<Representation, EngineError> {
        Ok(Representation::Whole(self.documents.encoded(feed, codings).await?, why))
    }

    /// Follows the client's q-values (RFC 3229 §10.5.3), and then takes the smallest body that loses no item.
    async fn smallest(
        &self,
        feed: &Arc<CachedFeed>,
        request: &RenderRequest<'_>,
        items: Result<ItemDelta, NoDelta>,
        offers: &ByteOffers,
    ) -> Result<Representation, EngineError> {
        let why = items.as_ref().err().copied().unwrap_or(NoDelta::AllNew);
        let (mut items, mut candidates) = (items.ok(), Vec::new());
        if let Some(offer) = offers.vcdiff.as_ref().filter(|offer| offer.against_feed.is_ge() || items.is_none()) {
            let is_base = |listed: &&EntityTag| !listed.derived && (listed.marked || !request.needs_mark);
            for listed in request.conditions.tags.iter().filter(is_base) {
                let found = self.byte_deltas.smallest(feed, DiffBase::Tag(listed.tag), &offer.forms).await?;
                candidates.extend(found.map(|(form, bytes)| Representation::Vcdiff(listed.tag, form, bytes)));
            }
            items.take_if(|_| offer.against_feed == Ordering::Greater && !candidates.is_empty());
        }
        // A byte delta rebuilds the current document, which lacks what has scrolled off.
        if let Some(delta) = items.take_if(|delta| delta.catches_up) {
            return Ok(Representation::Items(delta));
        }
        let mut may_send_whole = items.is_none();
        candidates.extend(items.map(Representation::Items));
        if let Some(offer) = &offers.dictionary {
            let found = self.byte_deltas.smallest(feed, DiffBase::Dictionary(offer.held), &offer.forms).await?;
            may_send_whole &= !(offer.preferred && found.is_some());
            candidates.extend(found.map(|(form, bytes)| Representation::Dictionary(form, bytes)));
        }

        let Some(best) = candidates.into_iter().min_by_key(Representation::size) else {
            return self.whole(feed, request.codings_for_whole, why).await;
        };
        if may_send_whole && (best.size() * CLEAR_WIN) as u64 > feed.status.document_size().bytes {
            let whole = self.whole(feed, request.codings, why).await?;
            if whole.size() <= best.size() {
                return Ok(whole);
            }
        }
        Ok(best)
    }
}
