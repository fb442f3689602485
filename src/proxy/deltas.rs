//! Finding a reader's base and making its delta, once for all readers with that base.

use std::sync::Arc;

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Proxy;
use super::bodies::Coded;
use super::directory::Feed;
use super::flights::Flights;
use super::visit::Visit;
use crate::config::Settings;
use crate::digest::Digest;
use crate::feed::Document;
use crate::history::{self, Named, Seq};
use crate::policy::answer::{NoDelta, bases};
use crate::protocol::coding::Offer;
use crate::store::{CatchUp, StoreError, Wanted};
use crate::time::Time;

/// What an entry of either cache costs, roughly.
const ENTRY_SIZE: u64 = 256;

pub struct ItemDelta {
    pub base: Named,
    pub coded: Coded,
    /// It holds items that the current document no longer has.
    pub catches_up: bool,
}

pub enum Answer {
    Delta(ItemDelta),
    Whole(NoDelta),
}

#[derive(Clone, Copy)]
struct Made {
    /// The delta's name among the bodies; `None` where the whole feed says the same.
    body: Option<Digest>,
    catches_up: bool,
    /// When a scrolled-off item in it passes `retention`.
    expires: Time,
}

type Making = Result<(Made, Option<Bytes>), StoreError>;

/// All keyed by `Feed::id`, which a new version changes.
pub struct Deltas {
    bases: Cache<(Digest, Named), Option<Seq>>,
    made: Cache<(Digest, Seq), Made>,
    flights: Flights<(Digest, Seq), Making>,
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
}

impl Proxy {
    pub(super) async fn delta(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        offer: Offer,
        now: Time,
    ) -> Result<Answer, StoreError> {
        let Some(head) = feed.version.head() else { return Ok(Answer::Whole(NoDelta::StoreDown)) };
        let mut newest: Option<(Seq, Named)> = None;
        for named in bases(&visit.conditions) {
            let seq = match self.deltas.bases.get(&(feed.id, named)) {
                Some(seq) => seq,
                None => {
                    let seq = self.store.find(&feed.key, head.seq, named).await?;
                    self.deltas.bases.insert((feed.id, named), seq);
                    seq
                }
            };
            if seq > newest.map(|(seq, _)| seq) {
                newest = seq.map(|seq| (seq, named));
            }
        }
        let Some((base, named)) = newest else { return Ok(Answer::Whole(NoDelta::UnknownBase)) };

        let made = self.deltas.made.get(&(feed.id, base)).filter(|made| now <= made.expires);
        let coded = match made.map(|made| (made, made.body.map(|body| self.bodies.ready(body, offer)))) {
            Some((_, None)) => None,
            Some((made, Some(Some(coded)))) => Some((made, coded)),
            _ => Box::pin(self.encode_delta(visit, feed, base, made, offer)).await?,
        };
        Ok(coded.map_or(Answer::Whole(NoDelta::AllNew), |(made, coded)| {
            Answer::Delta(ItemDelta { base: named, coded, catches_up: made.catches_up })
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
        let kept = made.and_then(|made| Some((made, Some(self.bodies.plain(made.body?)?))));
        let (made, plain) = match kept {
            Some(kept) => kept,
            None => {
                let work = |_| Arc::clone(self).make_delta(Arc::clone(feed), base, Arc::clone(&visit.settings));
                self.deltas.flights.join(&(feed.id, base), work).result().await.unwrap_or(Err(StoreError::Moved))?
            }
        };
        let Some((body, plain)) = made.body.zip(plain) else { return Ok(None) };
        Ok(Some((made, self.bodies.encode(body, plain, offer).await)))
    }

    async fn make_delta(self: Arc<Self>, feed: Arc<Feed>, base: Seq, settings: Arc<Settings>) -> Making {
        let seq = feed.version.head().ok_or(StoreError::Moved)?.seq;
        let contents = self.store.contents(&feed.key, seq).await?;
        let max_bytes = settings.max_delta_size.max(contents.document.bytes.len());
        let catch_up = if settings.catch_up {
            let wanted = Wanted { changed_after: base, left_since: self.clock.now() - settings.retention, max_bytes };
            self.store.catch_up(&feed.key, seq, wanted).await?
        } else {
            CatchUp::default()
        };
        let expires = catch_up.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);

        let catches_up = !catch_up.items.is_empty();
        let assemble = move || {
            let document = Document::split(contents.document.bytes, contents.document.media, &settings.ignore).ok()?;
            let delta = history::delta(&document, &contents.live, base, &catch_up.items, max_bytes);
            Some((
                delta.bytes.map(|bytes| (Digest::of(&bytes), Bytes::from(bytes))),
                delta.left_out + catch_up.left_out,
            ))
        };
        let (delta, left_out) = self.workers.urgently(assemble).await.flatten().unwrap_or_default();
        if left_out > 0 {
            tracing::warn!(feed = %feed.key, base, left_out, "scrolled-off items are past max_delta_size, or don't fit the feed as it is now");
        }
        let (body, plain) = delta.unzip();
        if let Some((body, plain)) = body.zip(plain.clone()) {
            self.bodies.keep_plain(body, plain);
        }
        let made = Made { body, catches_up, expires };
        self.deltas.made.insert((feed.id, base), made);
        Ok((made, plain))
    }
}
