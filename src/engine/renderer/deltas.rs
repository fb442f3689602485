//! Deltas of items: what a reader lacks since its base. Each is made once for all readers with that base.

use std::sync::Arc;

use bytes::Bytes;
use moka::sync::Cache;

use super::RenderRequest;
use super::documents::Documents;
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::feed::Document;
use crate::core::history::{self, DeltaRange, Live, Seq, Validator, VersionId};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, NoDelta};
use crate::core::time::{SECOND, Time};
use crate::core::view::FeedUrl;
use crate::engine::cache::{BaseIndex, EncodedBody, Epoch, page_cursor};
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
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

#[derive(Clone)]
struct DeltaEntry {
    /// The delta's key in the `BodyCache`. It is `None` where the whole feed says the same.
    digest: Option<Digest>,
    catches_up: bool,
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
    /// The base may be a cache's and not the reader's, so no current item is left out.
    keeps_all: bool,
}

#[derive(Clone)]
struct BuiltDelta {
    entry: DeltaEntry,
    plain: Option<Bytes>,
}

pub struct ItemDeltas {
    entries: Cache<DeltaKey, DeltaEntry>,
    in_flight: SingleFlight<DeltaKey, Result<BuiltDelta, EngineError>>,
    bases: Arc<BaseIndex>,
    documents: Arc<Documents>,
}

impl ItemDeltas {
    pub fn new(capacity: u64, bases: Arc<BaseIndex>, documents: Arc<Documents>) -> Self {
        Self { entries: weighted_lru(capacity, |_| ENTRY_WEIGHT), in_flight: SingleFlight::default(), bases, documents }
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
        let &RenderRequest { conditions, settings, needs_mark, codings, now, .. } = request;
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

        let keeps_all = own.is_none();
        let key = DeltaKey { feed: feed.digest, epoch: self.documents.bodies.epoch(), base: seq, keeps_all };
        let entry = self.entries.get(&key).filter(|entry| now <= entry.expires);
        let body = entry.as_ref().and_then(|entry| self.documents.compressor.cached(entry.digest?, codings));
        let found = match (entry, body) {
            (Some(DeltaEntry { digest: None, .. }), _) => None,
            (Some(entry), Some(body)) => Some((entry, body)),
            (entry, _) => Box::pin(self.encode(feed, at, key, entry, settings, codings)).await?,
        };
        let why_whole = keeps_all.then_some(NoDelta::ViaCache);
        Ok(match found {
            Some((DeltaEntry { catches_up, page_end, .. }, body)) => {
                Ok(ItemDelta { base, body, catches_up, page_end, why_whole })
            }
            // A 200 would leave the reader without a marked tag.
            None if needs_mark => {
                let (body, why_whole) =
                    (self.documents.encoded(feed, codings).await?, why_whole.or(Some(NoDelta::AllNew)));
                Ok(ItemDelta { base, body, catches_up: false, page_end: None, why_whole })
            }
            None => Err(NoDelta::AllNew),
        })
    }

    async fn encode(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        at: VersionId,
        key: DeltaKey,
        entry: Option<DeltaEntry>,
        settings: &Arc<Settings>,
        codings: Offer,
    ) -> Result<Option<(DeltaEntry, EncodedBody)>, EngineError> {
        let plain = entry.as_ref().and_then(|entry| self.documents.bodies.get_plain(entry.digest?));
        let BuiltDelta { entry, plain } = match entry {
            Some(entry) if plain.is_some() => BuiltDelta { entry, plain },
            _ => {
                let build = |_| Arc::clone(self).build(Arc::clone(feed), at, key, Arc::clone(settings));
                self.in_flight.join(&key, build).result().await??
            }
        };
        let Some((digest, plain)) = entry.digest.zip(plain) else { return Ok(None) };
        Ok(Some((entry, self.documents.compressor.compress(digest, plain, codings).await)))
    }

    async fn build(
        self: Arc<Self>,
        feed: Arc<CachedFeed>,
        at: VersionId,
        key @ DeltaKey { epoch, base, keeps_all, .. }: DeltaKey,
        settings: Arc<Settings>,
    ) -> Result<BuiltDelta, EngineError> {
        let Documents { log, bodies, workers, clock, .. } = &*self.documents;
        let contents = log.contents(&feed.key, at).await?;
        let left_since = clock.now() - settings.retention;
        let filter = DepartedFilter { left_since, scrolled_off: settings.catch_up, withdrawn: settings.tombstones };
        let page =
            if keeps_all { None } else { self.page_end(&feed, &contents.live, base, at, filter, &settings).await? };
        let (stop, page_end) = page.unzip();
        // No later page would bring what a page leaves out, and `page_items` bounds a page already.
        let limit = if settings.page_items.is_some() { settings.max_feed_size } else { contents.document.bytes.len() };
        let max_bytes = settings.max_delta_size.max(limit);
        let query = DepartedQuery::Owed { base, up_to: stop.unwrap_or(at.seq), max_bytes };
        let owed = log.departed(&feed.key, at, filter, query).await?;
        let expires = owed.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);

        let catches_up = page_end.is_some() || !owed.departed.is_empty();
        let next = page_end.as_ref().and_then(|end| end.next.clone());
        let assemble = move || {
            let document = Document::split(contents.document.bytes, contents.document.media, &settings.ignore).ok()?;
            let extent = DeltaRange { base, stop, next: next.as_deref(), max_size: max_bytes };
            // An item without a record counts as changed.
            let live = if keeps_all { &[][..] } else { &contents.live };
            let delta = history::delta(&document, live, extent, &owed.departed);
            Some((delta.bytes.map(|bytes| (Digest::of(&bytes), Bytes::from(bytes))), delta.left_out + owed.left_out))
        };
        let (delta, left_out) = workers.spawn(assemble).await?.unwrap_or_default();
        if left_out > 0 {
            tracing::warn!(feed = %feed.key, base, left_out, "scrolled-off items are past max_delta_size, or don't fit the feed as it is now");
        }
        if let Some((digest, plain)) = &delta {
            bodies.put_plain(epoch, *digest, plain.clone());
        }
        let (digest, plain) = delta.unzip();
        let entry = DeltaEntry { digest, catches_up, page_end, expires };
        self.entries.insert(key, entry.clone());
        Ok(BuiltDelta { entry, plain })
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
