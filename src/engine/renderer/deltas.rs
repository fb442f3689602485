//! Documents with the items that a reader lacks since its base. Each is made once for all readers with that base.

use std::sync::Arc;

use bytes::Bytes;
use moka::sync::Cache;

use super::RenderRequest;
use super::documents::Documents;
use super::sources::{Purpose, Sources};
use crate::config::{CatchUp, Settings};
use crate::core::digest::Digest;
use crate::core::feed::Document;
use crate::core::history::{
    self, CatchUpRange, Contents, Delta, DeltaRange, Departed, Live, Seq, Validator, VersionId, WindowIndex,
};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, NoDelta};
use crate::core::time::{SECOND, Time};
use crate::core::view::FeedUrl;
use crate::engine::cache::{BaseIndex, EncodedBody, Epoch, page_cursor};
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::engine::memory::Counted;
use crate::runtime::cache::weighted_lru;
use crate::runtime::single_flight::SingleFlight;
use crate::store::{DepartedFilter, DepartedQuery, StoreError};

const ENTRY_WEIGHT: usize = 256;

pub struct ItemDelta {
    pub base: Validator,
    pub body: EncodedBody,
    /// It says something that the current document doesn't.
    pub catches_up: bool,
    pub page_end: Option<PageEnd>,
    /// Why it has every current item, where it is a 226 only for the sake of the marked tag or what scrolled off.
    pub why_whole: Option<NoDelta>,
}

/// Where a page of a longer delta ends.
#[derive(Clone)]
pub struct PageEnd {
    pub date: Time,
    pub cursor: Tag,
    pub next: Option<Arc<str>>,
}

/// Which items a document has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    /// Those that changed since the base.
    Changes,
    /// Those and all current ones, since the base may be a cache's and not the reader's.
    ChangesAndFeed,
    /// The same, where the reader is sent the window as the feed.
    ChangesAndWindow,
    /// Those of a 200, and then the others that arrived since the base. See `ShortFeed::before_burst`.
    CatchUp { before_burst: Option<Seq> },
}

#[derive(Clone)]
pub(super) struct DeltaEntry {
    /// The delta's key in the `BodyCache`. It is `None` where the whole feed says the same.
    digest: Option<Digest>,
    pub catches_up: bool,
    page_end: Option<PageEnd>,
    /// When a scrolled-off item in the delta passes `retention`.
    expires: Time,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct DeltaKey {
    /// The feed's digest, which a new version changes.
    feed: Digest,
    epoch: Epoch,
    base: Seq,
    extent: Extent,
}

/// It is `None` where the whole feed says the same.
type BuiltDelta = Option<(DeltaEntry, EncodedBody)>;

pub struct ItemDeltas {
    entries: Cache<DeltaKey, DeltaEntry>,
    in_flight: SingleFlight<(DeltaKey, Offer), Result<Counted<BuiltDelta>, EngineError>>,
    bases: Arc<BaseIndex>,
    sources: Arc<Sources>,
    documents: Arc<Documents>,
}

impl ItemDeltas {
    pub fn new(capacity: u64, bases: Arc<BaseIndex>, sources: Arc<Sources>) -> Self {
        let (entries, documents) = (weighted_lru(capacity, |_| ENTRY_WEIGHT), Arc::clone(&sources.documents));
        Self { entries, in_flight: SingleFlight::default(), bases, sources, documents }
    }

    pub fn clear(&self) {
        self.bases.clear();
        self.entries.invalidate_all();
    }

    /// Returns the delta from the newest version that the reader names (RFC 3229 §7.1), or why there is none.
    pub async fn get(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        request: &RenderRequest<'_>,
    ) -> Result<Result<ItemDelta, NoDelta>, EngineError> {
        let &RenderRequest { conditions, needs_mark, codings, short_feed, .. } = request;
        let Some(at) = feed.version.id() else { return Ok(Err(NoDelta::StoreDown)) };
        let mut own: Option<(Seq, Validator)> = None;
        let mut doubtful = own;
        for validator in answer::bases(conditions) {
            let Some(seq) = self.bases.find(feed, at, validator).await? else { continue };
            if answer::is_readers_own(validator, conditions, needs_mark) {
                own = own.filter(|(newest, _)| *newest >= seq).or(Some((seq, validator)));
            } else {
                doubtful = doubtful.filter(|(oldest, _)| *oldest <= seq).or(Some((seq, validator)));
            }
        }
        let Some((seq, base)) = own.or(doubtful) else { return Ok(Err(NoDelta::UnknownBase)) };

        let extent = match (own, short_feed) {
            (Some(_), _) => Extent::Changes,
            (None, None) => Extent::ChangesAndFeed,
            (None, Some(_)) => Extent::ChangesAndWindow,
        };
        let found = self.rendered(feed, request, extent, seq, codings).await?;
        let why_whole = own.is_none().then_some(NoDelta::ViaCache);
        Ok(match found {
            Some((DeltaEntry { catches_up, page_end, .. }, body)) => {
                Ok(ItemDelta { base, body, catches_up, page_end, why_whole })
            }
            // A 200 would leave the reader without a marked tag, or without the changes outside the window.
            None if needs_mark || short_feed.is_some() => {
                let (body, why_whole) =
                    (self.documents.encoded(feed, codings).await?, why_whole.or(Some(NoDelta::AllNew)));
                Ok(ItemDelta { base, body, catches_up: false, page_end: None, why_whole })
            }
            None => Err(NoDelta::AllNew),
        })
    }

    /// Gives a document from the cache, or makes it.
    pub(super) async fn rendered(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        &RenderRequest { settings, now, .. }: &RenderRequest<'_>,
        extent: Extent,
        base: Seq,
        codings: Offer,
    ) -> Result<BuiltDelta, EngineError> {
        let key = DeltaKey { feed: feed.digest, epoch: self.documents.bodies.epoch(), base, extent };
        let entry = self.entries.get(&key).filter(|entry| now <= entry.expires);
        let body = entry.as_ref().and_then(|entry| self.documents.compressor.cached(entry.digest?, codings));
        Ok(match (entry, body) {
            (Some(DeltaEntry { digest: None, .. }), _) => None,
            (Some(entry), Some(body)) => Some((entry, body)),
            (entry, _) => {
                let (this, feed, settings) = (Arc::clone(self), Arc::clone(feed), Arc::clone(settings));
                let build = |_| {
                    Box::pin(async move {
                        let size = feed.status.document_size();
                        let built = this.build(feed, key, entry, settings, codings).await?;
                        let bytes = built.as_ref().map_or(0, |(_, body)| body.bytes.len());
                        Ok(this.documents.work.count(built, bytes, size))
                    })
                };
                self.in_flight.join(&(key, codings), build).result().await??.value
            }
        })
    }

    /// `known` is the entry of a delta that has been made before, but not in these codings.
    async fn build(
        &self,
        feed: Arc<CachedFeed>,
        key @ DeltaKey { epoch, base, extent, .. }: DeltaKey,
        known: Option<DeltaEntry>,
        settings: Arc<Settings>,
        codings: Offer,
    ) -> Result<BuiltDelta, EngineError> {
        if let Some(entry @ DeltaEntry { digest: Some(digest), .. }) = known
            && let Some(body) = self.sources.recode(digest, codings).await
        {
            return Ok(Some((entry, body)));
        }
        let Documents { log, workers, clock, .. } = &*self.documents;
        let source = self.sources.lock(&feed, Purpose::Deltas, &settings).await?;
        let (at, contents) = (source.head.version_id(), &source.contents);
        let left_since = clock.now() - settings.retention;
        let withdrawn = settings.tombstones && !matches!(extent, Extent::CatchUp { .. });
        let filter = DepartedFilter { left_since, scrolled_off: settings.catch_up != CatchUp::Off, withdrawn };
        let page = match extent {
            Extent::Changes => self.page_end(&feed, &contents.live, base, at, filter, &settings).await?,
            _ => None,
        };
        let (stop, page_end) = page.unzip();
        // No later page would bring what a page leaves out, and `page_items` bounds a page already.
        let limit = if settings.page_items.is_some() { settings.max_feed_size } else { contents.document.bytes.len() };
        let max_bytes = settings.max_delta_size.max(limit);
        let earliest = if let Extent::CatchUp { before_burst: Some(seq) } = extent { seq.min(base) } else { base };
        let query = DepartedQuery::Owed { base: earliest, up_to: stop.unwrap_or(at.seq), max_bytes };
        let owed = log.departed(&feed.key, at, filter, query).await?;
        let expires = owed.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);

        let next = page_end.as_ref().and_then(|end| end.next.clone());
        let departed = self.sources.charge(&owed.departed);
        let assemble = move || {
            let range = DeltaRange { base, stop, next: next.as_deref(), max_size: max_bytes };
            let delta =
                source.document.as_ref().map(|each| assemble(each, &source.contents, extent, range, &owed.departed));
            let left_out = delta.as_ref().map_or(0, |delta| delta.left_out + owed.left_out);
            let catches_up = delta.as_ref().is_some_and(|delta| delta.catches_up);
            let bytes = delta.and_then(|delta| delta.bytes).map(|bytes| (Digest::of(&bytes), Bytes::from(bytes)));
            (source, bytes, left_out, catches_up)
        };
        let (source, delta, left_out, catches_up) = workers.spawn(assemble).await?;
        drop(departed);
        if left_out > 0 {
            tracing::warn!(feed = %feed.key, base, left_out, "scrolled-off items are past max_delta_size, or don't fit the feed as it is now");
        }
        let entry = DeltaEntry { digest: delta.as_ref().map(|(digest, _)| *digest), catches_up, page_end, expires };
        self.entries.insert(key, entry.clone());
        let Some(delta) = delta else { return Ok(None) };
        Ok(Some((entry, self.sources.finish(source, epoch, delta, codings).await)))
    }

    /// Finds the version at which a delta stops, if it has more items than `page_items`.
    async fn page_end(
        &self,
        feed: &CachedFeed,
        live: &[Live],
        base: Seq,
        at: VersionId,
        filter: DepartedFilter,
        settings: &Settings,
    ) -> Result<Option<(Seq, PageEnd)>, StoreError> {
        let (Some(page_items), log) = (settings.page_items, &self.documents.log) else { return Ok(None) };
        let mut changes = log.owed_versions(&feed.key, at, filter, base, page_items + 1).await?;
        changes.extend(live.iter().map(|live| live.change.changed).filter(|&changed| changed > base));
        let Some(stop) = history::page_stop(changes, page_items, at.seq) else { return Ok(None) };
        let Some(date) = log.date_of(&feed.key, at, stop).await? else { return Ok(None) };
        let next = settings.views.then(|| FeedUrl::new(feed.key.public_url()).since(date + SECOND).into());
        Ok(Some((stop, PageEnd { date, cursor: page_cursor(&feed.key, date), next })))
    }
}

fn assemble(
    document: &Document,
    contents @ Contents { live, window, .. }: &Contents,
    extent: Extent,
    range: DeltaRange<'_>,
    departed: &[Departed],
) -> Delta {
    match extent {
        Extent::Changes => history::delta(document, live, range, departed),
        // An item without a record counts as changed.
        Extent::ChangesAndFeed => history::delta(document, &[], range, departed),
        Extent::ChangesAndWindow => {
            let window = WindowIndex::of(window);
            let outside: Vec<Live> = live.iter().filter(|live| !window.holds(live.id)).copied().collect();
            history::delta(document, &outside, range, departed)
        }
        Extent::CatchUp { before_burst } => {
            let range = CatchUpRange { base: range.base, with_burst: before_burst.is_some(), max_size: range.max_size };
            history::catch_up(document, contents, range, departed)
        }
    }
}
