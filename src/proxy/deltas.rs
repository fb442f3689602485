//! Finding a reader's base and making its delta, once for all readers with that base.

use std::sync::Arc;

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Proxy;
use super::bodies::{Coded, Era};
use super::flights::Flights;
use super::kept::Feed;
use super::visit::Visit;
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::feed::Document;
use crate::core::history::{self, Extent, Live, Seq, Validator, VersionId};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{NoDelta, bases};
use crate::core::policy::key::Key;
use crate::core::time::{SECOND, Time};
use crate::core::view::Address;
use crate::store::{DepartedFilter, DepartedQuery, StoreError};

/// What an entry of either cache costs, roughly.
const ENTRY_SIZE: u64 = 256;

pub struct ItemDelta {
    pub base: Validator,
    pub coded: Coded,
    /// It says something that the current document doesn't.
    pub catches_up: bool,
    pub stop: Option<Stop>,
}

/// Where a page of a longer delta ends.
#[derive(Clone)]
pub struct Stop {
    pub date: Time,
    pub cursor: Tag,
    pub next: Option<Arc<str>>,
}

/// The tag of a page that stops at `date`: half marks the feed, half is the date. So it needs no storing,
/// and it is no document's tag.
fn cursor(key: &Key, date: Time) -> Tag {
    Tag(Digest::of(key.as_str().as_bytes()).short() << 32 | u64::from(date.seconds() as u32))
}

/// The store knows a cursor by its date.
pub fn as_stored(key: &Key, named: Validator) -> Validator {
    let Validator::Tag(tag) = named else { return named };
    let date = Time::from_seconds((tag.0 as u32).into());
    if cursor(key, date) == tag { Validator::Date(date) } else { named }
}

pub enum Answer {
    Delta(ItemDelta),
    Whole(NoDelta),
}

#[derive(Clone)]
struct Made {
    /// The delta's name among the bodies; `None` where the whole feed says the same.
    body: Option<Digest>,
    catches_up: bool,
    stop: Option<Stop>,
    /// When a scrolled-off item in it passes `retention`.
    expires: Time,
}

type Making = Result<(Made, Option<Bytes>), StoreError>;

/// All keyed by `Feed::id`, which a new version changes.
pub struct Deltas {
    bases: Cache<(Digest, Validator), Option<Seq>>,
    made: Cache<(Digest, Era, Seq), Made>,
    flights: Flights<(Digest, Era, Seq), Making>,
}

impl Deltas {
    pub fn new(capacity: u64) -> Self {
        let entries = capacity / 2 / ENTRY_SIZE;
        Self {
            bases: Cache::builder().max_capacity(entries).eviction_policy(EvictionPolicy::lru()).build(),
            made: Cache::builder().max_capacity(entries).eviction_policy(EvictionPolicy::lru()).build(),
            flights: Flights::default(),
        }
    }

    pub fn clear(&self) {
        self.bases.invalidate_all();
        self.made.invalidate_all();
    }

    /// Whether the store has been asked about this name while the feed had this version.
    pub fn has_looked_up(&self, feed: &Feed, named: Validator) -> bool {
        self.bases.contains_key(&(feed.id, named))
    }

    pub fn note_base(&self, feed: &Feed, named: Validator, seq: Option<Seq>) {
        self.bases.insert((feed.id, named), seq);
    }
}

impl Proxy {
    pub(super) async fn delta(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        offer: Offer,
        now: Time,
    ) -> Result<Answer, StoreError> {
        let Some(at) = feed.version.version_id() else { return Ok(Answer::Whole(NoDelta::StoreDown)) };
        let mut newest: Option<(Seq, Validator)> = None;
        for named in bases(&visit.conditions) {
            let seq = match self.deltas.bases.get(&(feed.id, named)) {
                Some(seq) => seq,
                None => {
                    let seq = self.store.find(&feed.key, at, as_stored(&feed.key, named)).await?;
                    self.deltas.note_base(feed, named, seq);
                    seq
                }
            };
            if seq > newest.map(|(seq, _)| seq) {
                newest = seq.map(|seq| (seq, named));
            }
        }
        let Some((base, named)) = newest else { return Ok(Answer::Whole(NoDelta::UnknownBase)) };

        let made = self.deltas.made.get(&(feed.id, self.bodies.era(), base)).filter(|made| now <= made.expires);
        let ready = made.as_ref().and_then(|made| made.body).and_then(|body| self.bodies.ready(body, offer));
        let coded = match (made, ready) {
            (Some(Made { body: None, .. }), _) => None,
            (Some(made), Some(coded)) => Some((made, coded)),
            (made, _) => Box::pin(self.encode_delta(visit, feed, base, made, offer)).await?,
        };
        Ok(coded.map_or(Answer::Whole(NoDelta::AllNew), |(Made { catches_up, stop, .. }, coded)| {
            Answer::Delta(ItemDelta { base: named, coded, catches_up, stop })
        }))
    }

    async fn encode_delta(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        base: Seq,
        made: Option<Made>,
        offer: Offer,
    ) -> Result<Option<(Made, Coded)>, StoreError> {
        let kept = made.and_then(|made| self.bodies.plain(made.body?).map(|plain| (made, Some(plain))));
        let (made, plain) = match kept {
            Some(kept) => kept,
            None => {
                let era = self.bodies.era();
                let work = |_| Arc::clone(self).make_delta(Arc::clone(feed), era, base, Arc::clone(&visit.settings));
                self.deltas
                    .flights
                    .join(&(feed.id, era, base), work)
                    .result()
                    .await
                    .unwrap_or(Err(StoreError::VersionConflict))?
            }
        };
        let Some((body, plain)) = made.body.zip(plain) else { return Ok(None) };
        Ok(Some((made, self.bodies.encode(body, plain, offer).await)))
    }

    async fn make_delta(self: Arc<Self>, feed: Arc<Feed>, era: Era, base: Seq, settings: Arc<Settings>) -> Making {
        let at = feed.version.version_id().ok_or(StoreError::VersionConflict)?;
        let contents = self.store.contents(&feed.key, at).await?;
        let left_since = self.clock.now() - settings.retention;
        let wanted = DepartedFilter { left_since, scrolled_off: settings.catch_up, withdrawn: settings.tombstones };
        let (stop_seq, stop) = self.page_stop(&feed, &contents.live, (base, at), wanted, &settings).await?.unzip();
        // What a page left out no later page would bring, and `page_items` bounds it already.
        let limit = if settings.page_items.is_some() { settings.max_feed_size } else { contents.document.bytes.len() };
        let max_bytes = settings.max_delta_size.max(limit);
        let owed = self
            .store
            .departed(&feed.key, at, wanted, DepartedQuery::Owed { base, up_to: stop_seq.unwrap_or(at.seq), max_bytes })
            .await?;
        let expires = owed.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);

        let catches_up = stop.is_some() || !owed.departed.is_empty();
        let next = stop.as_ref().and_then(|stop| stop.next.clone());
        let assemble = move || {
            let document = Document::split(contents.document.bytes, contents.document.media, &settings.ignore).ok()?;
            let extent = Extent { base, stop: stop_seq, next: next.as_deref(), max_size: max_bytes };
            let delta = history::delta(&document, &contents.live, extent, &owed.departed);
            Some((delta.bytes.map(|bytes| (Digest::of(&bytes), Bytes::from(bytes))), delta.left_out + owed.left_out))
        };
        let (delta, left_out) = self.workers.urgently(assemble).await.flatten().unwrap_or_default();
        if left_out > 0 {
            tracing::warn!(feed = %feed.key, base, left_out, "scrolled-off items are past max_delta_size, or don't fit the feed as it is now");
        }
        let (body, plain) = delta.unzip();
        if let Some((body, plain)) = body.zip(plain.clone()) {
            self.bodies.keep_made(era, body, plain);
        }
        let made = Made { body, catches_up, stop, expires };
        self.deltas.made.insert((feed.id, era, base), made.clone());
        Ok((made, plain))
    }

    async fn page_stop(
        &self,
        feed: &Feed,
        live: &[Live],
        (base, at): (Seq, VersionId),
        wanted: DepartedFilter,
        settings: &Settings,
    ) -> Result<Option<(Seq, Stop)>, StoreError> {
        let Some(cap) = settings.page_items else { return Ok(None) };
        let mut changes = self.store.owed_versions(&feed.key, at, wanted, base, cap + 1).await?;
        changes.extend(live.iter().map(|live| live.trail.changed).filter(|&changed| changed > base));
        let Some(stop) = history::page_stop(changes, cap, at.seq) else { return Ok(None) };
        Ok(self.store.date_of(&feed.key, at, stop).await?.map(|date| {
            let next = settings.views.then(|| Address::new(feed.key.public_url()).since(date + SECOND).into());
            (stop, Stop { date, cursor: cursor(&feed.key, date), next })
        }))
    }
}
