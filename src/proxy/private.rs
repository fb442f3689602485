//! Feeds that belong to one visitor. Each request goes to the origin, and no content is kept.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{Method, Response, StatusCode};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Proxy;
use super::bodies::Coded;
use super::meet::Sighted;
use super::pass::Ask;
use super::reply::{Reply, Subject};
use super::visit::Visit;
use crate::core::codec::Effort;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::{Document, ParsedFeed};
use crate::core::history::{self, Validator};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::headers::{self, ResponseHeaders};
use crate::core::policy::privacy::has_ambient_credentials;
use crate::core::time::DAY;
use crate::net::body::Body;

/// Sorted hashes of a document's items.
type ItemSet = Arc<[u64]>;

/// What each weak tag names, by URL.
pub struct ItemSets(Cache<(Digest, Tag), ItemSet>);

impl ItemSets {
    pub fn new(capacity: u64) -> Self {
        let weigh = |_: &_, set: &ItemSet| u32::try_from(256 + 8 * set.len()).unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru()).weigher(weigh).build())
    }
}

/// Hashes that differ whenever a reader may need the item again: under other flaws or another
/// encoding, or on another `day`.
fn item_hashes(document: &Document, parsed: &ParsedFeed, day: u64) -> Vec<u64> {
    let scope = &parsed.scope;
    let mut frame = Hasher::default();
    frame.number(day).number(parsed.flaws.bits().into()).field(&scope.encoding).field(scope.bases.join(" "));
    let frame = frame.finish().short();
    parsed.items.iter().map(|item| document.digest_of(item).short() ^ frame).collect()
}

/// The document less the items in `held`. Items that share an id are sent together.
fn without(document: &Document, parsed: &ParsedFeed, hashes: &[u64], held: &[u64]) -> Option<Vec<u8>> {
    let lacking = parsed.items.iter().zip(hashes).filter(|(_, hash)| held.binary_search(hash).is_err());
    let lacking: HashSet<_> = lacking.map(|(item, _)| item.id).collect();
    history::subset(document, parsed, "", parsed.items.iter().map(|item| lacking.contains(&item.id)).collect(), &[])
}

impl Proxy {
    pub(super) async fn answer_privately(&self, visit: &Visit) -> Response<Body> {
        let is_feed =
            self.directory.get(&visit.key()).is_some() || visit.conditions.tags.iter().any(|named| named.weak);
        let (answer, relay) = match self.forward(visit, if is_feed { Ask::Plainly } else { Ask::AsItIs }).await {
            Ok(forwarded) => forwarded,
            Err(error) => return error,
        };
        let has_body = is_feed || visit.request.method == Method::GET;
        if answer.status() != StatusCode::OK || !has_body {
            return relay.finish(answer);
        }
        match self.sight(visit, answer).await {
            Ok(mut sighted) => {
                let share = std::mem::take(&mut sighted.candidate.share);
                share.until_sent(self.answer_from_own_copy(visit, sighted).await).await
            }
            Err((_, answer)) => relay.finish(answer),
        }
    }

    /// Answers from the document that this very request got.
    pub(super) async fn answer_from_own_copy(
        &self,
        visit: &Visit,
        Sighted { candidate, found }: Sighted,
    ) -> Response<Body> {
        let Some(document) = found.document else { return candidate.into_response() };
        let (settings, now) = (&visit.settings, self.clock.now());
        visit.verdict.lock().alone = Some(found.alone);
        let exposed =
            has_ambient_credentials(&visit.request.headers, settings) && !found.headers.contains_key(CONTENT_ENCODING);
        let mut lasting = headers::lasting(found.headers, settings);
        headers::make_private(&mut lasting);
        let heads =
            ResponseHeaders::new(&lasting, &[], settings, settings.compress && (settings.compress_private || !exposed));

        // Changes in ignored elements are held back until the day turns.
        let has_ignored = found.fingerprints.without_ignored != found.fingerprints.without_stamps;
        let day = if has_ignored { now.seconds().unsigned_abs() / DAY.as_secs() } else { 0 };
        let url = Digest::of(visit.key().as_str().as_bytes());
        let tag =
            Tag(Hasher::default().digest(url).digest(found.fingerprints.without_ignored).number(day).finish().short());
        let complete = document.parsed.as_ref().is_ok_and(|parsed| parsed.complete);
        let whole_only = NoDelta::of_document(document.parsed.is_err(), complete, heads.no_transform);
        let current = CurrentVersion { tag, date: None, whole_only };
        let reply = Reply { visit, heads: &heads, current, subject: Subject::Private, now };

        let plan = answer::choose(&visit.for_policy(), current, settings, now);
        let mut named_sets = visit
            .conditions
            .tags
            .iter()
            .filter_map(|named| Some((named.tag, self.item_sets.0.get(&(url, named.tag))?)));
        let base = named_sets.next().filter(|_| plan == Decision::Delta);
        let wants_set = visit.conditions.wants_delta && !self.item_sets.0.contains_key(&(url, tag));
        let (held, plain) = (base.as_ref().map(|(_, held)| Arc::clone(held)), document.bytes.clone());
        let compare = move || {
            let parsed = document.parsed.as_ref().ok()?;
            let mut hashes = item_hashes(&document, parsed, day);
            let delta = held.and_then(|held| without(&document, parsed, &hashes, &held));
            hashes.sort_unstable();
            Some((hashes, delta))
        };
        let compared = if wants_set || plan != Decision::NotModified {
            self.workers.urgently(compare).await.flatten()
        } else {
            None
        };
        let delta = compared.and_then(|(hashes, delta)| {
            self.item_sets.0.insert((url, tag), hashes.into());
            delta
        });

        match (plan, base.zip(delta)) {
            (Decision::NotModified, _) => reply.not_modified(),
            (_, Some(((base, _), delta))) => {
                let mut answer =
                    reply.delta(Validator::Tag(base), self.compress_once(delta.into(), reply.offer()).await);
                headers::make_private(answer.headers_mut());
                answer
            }
            (plan, None) => {
                let why = if let Decision::Whole(why) = plan { why } else { NoDelta::UnknownBase };
                reply.whole(self.compress_once(plain, reply.offer_for_whole()).await, why)
            }
        }
    }

    async fn compress_once(&self, plain: Bytes, offer: Offer) -> Coded {
        let Some(coding) = offer.first() else { return Coded::plain(plain) };
        let input = plain.clone();
        self.workers
            .urgently(move || Coded::compress(&input, coding, Effort::Quick))
            .await
            .unwrap_or(Coded::plain(plain))
    }
}
