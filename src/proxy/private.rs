//! Feeds that belong to one client (RFC 9111 §3.5). Each request goes to the origin, and only hashes of items are kept.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{Method, StatusCode};
use moka::sync::Cache;

use super::context::RequestContext;
use super::error;
use super::outcome::Answer;
use super::pass::{self, Forward};
use super::reply::{Reply, Resource};
use crate::core::codec::Effort;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::{Document, ParsedFeed};
use crate::core::history::{self, Validator};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::headers::{self, Compressible, ResponseHeaders};
use crate::core::policy::privacy::has_ambient_credentials;
use crate::core::time::DAY;
use crate::engine::{EncodedBody, Engine, FeedCache, SniffError, SniffedFeed, Sniffer};
use crate::runtime::cache::weighted_lru;
use crate::runtime::clock::Clock;
use crate::runtime::workers::Workers;

/// Sorted hashes of a document's items.
type ItemSet = Arc<[u64]>;

const ENTRY_WEIGHT: usize = 256;

pub struct PrivateHandler {
    /// The items that each weak tag stands for, by a hash of the URL.
    item_sets: Cache<(Digest, Tag), ItemSet>,
    cache: Arc<FeedCache>,
    sniffer: Arc<Sniffer>,
    workers: Workers,
    clock: Clock,
}

/// Hashes each item so that the hash differs whenever a reader may need the item again: under other flaws or another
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

impl PrivateHandler {
    pub fn new(engine: &Engine) -> Self {
        Self {
            item_sets: weighted_lru(engine.memory.private_item_sets, |set: &ItemSet| {
                ENTRY_WEIGHT + size_of_val(&**set)
            }),
            cache: engine.cache.clone(),
            sniffer: engine.sniffer.clone(),
            workers: engine.workers.clone(),
            clock: engine.clock.clone(),
        }
    }

    pub async fn answer(&self, context: &RequestContext) -> Answer {
        let is_feed =
            self.cache.get(&context.key()).is_some() || context.conditions.tags.iter().any(|listed| listed.weak);
        let mode = if is_feed { Forward::Unconditional } else { Forward::Verbatim };
        let (response, relay) = match pass::forward(context, mode).await {
            Ok(forwarded) => forwarded,
            Err(failure) => return error::origin_failure(context, &failure),
        };
        let has_body = is_feed || context.request.method == Method::GET;
        if response.status() != StatusCode::OK || !has_body {
            return relay.finish(response);
        }
        match self.sniffer.sniff(response, &context.settings, None).await {
            Ok(mut sniffed) => {
                let reservation = std::mem::take(&mut sniffed.response.reservation);
                let Answer { response, outcome } = self.answer_from(context, *sniffed).await;
                Answer { response: reservation.hold_until_sent(response).await, outcome }
            }
            Err(SniffError::Rejected(_, response)) => relay.finish(response),
            Err(SniffError::Broken(status, cause)) => error::gateway_error(context, status, &cause),
        }
    }

    /// Answers from the document that this very request got.
    pub async fn answer_from(&self, context: &RequestContext, SniffedFeed { feed, response }: SniffedFeed) -> Answer {
        let Some(document) = feed.document else { return Answer::new(AnswerKind::Passed, response.into_response()) };
        let (settings, now) = (&context.settings, self.clock.now());
        // Compressing a secret beside an attacker's text would let its size give the secret away (BREACH).
        let is_exposed =
            has_ambient_credentials(&context.request.headers, settings) && !feed.headers.contains_key(CONTENT_ENCODING);
        let mut stored_headers = headers::stored_headers(feed.headers, settings);
        headers::make_private(&mut stored_headers);
        let shared = ResponseHeaders::new(
            &stored_headers,
            &[],
            settings,
            Compressible::of(
                settings.compress && (settings.compress_private || !is_exposed),
                feed.baseline.is_compressed(),
            ),
        );

        // Changes in ignored elements are held back until the day turns.
        let has_ignored = feed.fingerprints.without_ignored != feed.fingerprints.without_stamps;
        let day = if has_ignored { now.seconds().unsigned_abs() / DAY.as_secs() } else { 0 };
        let url = Digest::of(context.key().as_str().as_bytes());
        let tag =
            Tag(Hasher::default().digest(url).digest(feed.fingerprints.without_ignored).number(day).finish().short());
        let complete = document.parsed.as_ref().is_ok_and(|parsed| parsed.complete);
        let whole_only = NoDelta::of_document(document.parsed.is_err(), complete, shared.no_transform);
        let current = CurrentVersion { tag, date: None, whole_only };
        let reply = Reply { context, headers: &shared, current, resource: Resource::Private, now };

        let decision = answer::choose(&context.for_policy(), current, settings, now);
        let mut named_sets = context
            .conditions
            .tags
            .iter()
            .filter_map(|named| Some((named.tag, self.item_sets.get(&(url, named.tag))?)));
        let base = named_sets.next().filter(|_| decision == Decision::Delta);
        let wants_set = context.conditions.wants_delta && !self.item_sets.contains_key(&(url, tag));
        let (held, plain) = (base.as_ref().map(|(_, held)| Arc::clone(held)), document.bytes.clone());
        let compare = move || {
            let parsed = document.parsed.as_ref().ok()?;
            let mut hashes = item_hashes(&document, parsed, day);
            let delta = held.and_then(|held| without(&document, parsed, &hashes, &held));
            hashes.sort_unstable();
            Some((hashes, delta))
        };
        let compared = if wants_set || decision != Decision::NotModified {
            self.workers.spawn(compare).await.ok().flatten()
        } else {
            None
        };
        let delta = compared.and_then(|(hashes, delta)| {
            self.item_sets.insert((url, tag), hashes.into());
            delta
        });

        let mut answer = match (decision, base.zip(delta)) {
            (Decision::NotModified, _) => reply.not_modified(),
            (_, Some(((base, _), delta))) => {
                let mut answer =
                    reply.delta(Validator::Tag(base), self.compress_once(delta.into(), reply.codings()).await);
                headers::make_private(answer.response.headers_mut());
                answer
            }
            (decision, None) => {
                let why = if let Decision::Whole(why) = decision { why } else { NoDelta::UnknownBase };
                reply.whole(self.compress_once(plain, reply.codings_for_whole()).await, why)
            }
        };
        answer.outcome.baseline = Some(feed.baseline);
        answer
    }

    async fn compress_once(&self, plain: Bytes, offer: Offer) -> EncodedBody {
        let Some(coding) = offer.first() else { return EncodedBody::plain(plain) };
        let input = plain.clone();
        self.workers
            .spawn(move || EncodedBody::compress(&input, coding, Effort::Quick))
            .await
            .unwrap_or(EncodedBody::plain(plain))
    }
}
