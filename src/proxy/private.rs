//! Feeds that belong to one client (RFC 9111 §3.5). Each request goes to the origin, and only hashes of items and
//! the origin's validators are kept.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, LAST_MODIFIED, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use moka::sync::Cache;

use super::context::RequestContext;
use super::error;
use super::outcome::Answer;
use super::pass::{self, Forward, Relay};
use super::reply::{Reply, Resource};
use crate::core::codec::Effort;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::{Document, ParsedFeed};
use crate::core::history::{self, Validator};
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::tag::{Tag, Variant};
use crate::core::http::{date, probe};
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::degradation::Degradation;
use crate::core::policy::headers::{self, Compressible, ResponseHeaders};
use crate::core::policy::privacy::has_ambient_credentials;
use crate::core::policy::unshared::Unshared;
use crate::core::policy::validation::Validators;
use crate::core::time::{DAY, Time};
use crate::engine::{
    CacheEntry, EncodedBody, Engine, Evidence, FeedCache, FetchedFeed, OutgoingBodies, Requester, SniffedFeed, Sniffer,
    UnsharedFeeds,
};
use crate::net::body::Body;
use crate::runtime::cache::weighted_lru;
use crate::runtime::clock::Clock;
use crate::runtime::workers::Workers;

/// Sorted hashes of a document's items.
type ItemSet = Arc<[u64]>;

const ENTRY_WEIGHT: usize = 256;

/// The origin's validator for a document that a client got under a tag of ours.
#[derive(Clone)]
struct OriginValidator {
    condition: (HeaderName, HeaderValue),
    /// When the origin sent that document.
    verified: Time,
}

pub struct PrivateHandler {
    validators: Cache<Digest, OriginValidator>,
    /// The items that each weak tag stands for, by a hash of the URL.
    item_sets: Cache<(Digest, Tag), ItemSet>,
    unshared: Arc<UnsharedFeeds>,
    cache: Arc<FeedCache>,
    sniffer: Arc<Sniffer>,
    outgoing: Arc<OutgoingBodies>,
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

/// An origin may give the same document other validators for another visitor, or in another coding.
fn validator_key(context: &RequestContext, tag: Tag) -> Digest {
    let mut key = Hasher::default();
    key.field(context.key().as_str()).number(tag.0);
    for name in [AUTHORIZATION, COOKIE, ACCEPT_ENCODING].iter().chain(&*context.settings.private_headers) {
        key.field(context.request.headers.get(name).map_or(&[][..], HeaderValue::as_bytes));
    }
    key.finish()
}

fn response_headers(context: &RequestContext, origin: HeaderMap, origin_compresses: bool) -> ResponseHeaders {
    let settings = &context.settings;
    // Compressing a secret beside an attacker's text would let its size give the secret away (BREACH).
    let is_exposed = has_ambient_credentials(&context.request.headers, settings) && !origin_compresses;
    let is_allowed = settings.compress && (settings.compress_private || !is_exposed);
    let mut stored = headers::stored_headers(origin, settings);
    headers::make_private(&mut stored);
    ResponseHeaders::new(&stored, &[], settings, Compressible::of(is_allowed, origin_compresses))
}

impl PrivateHandler {
    pub fn new(engine: &Engine) -> Self {
        let memory = engine.memory.private_item_sets;
        Self {
            validators: weighted_lru(memory / 4, |held: &OriginValidator| ENTRY_WEIGHT + held.condition.1.len()),
            item_sets: weighted_lru(memory / 4 * 3, |set: &ItemSet| ENTRY_WEIGHT + size_of_val(&**set)),
            unshared: engine.unshared.clone(),
            cache: engine.cache.clone(),
            sniffer: engine.sniffer.clone(),
            outgoing: engine.outgoing.clone(),
            workers: engine.workers.clone(),
            clock: engine.clock.clone(),
        }
    }

    pub async fn answer(&self, context: &RequestContext, cause: Unshared) -> Answer {
        let mode = self.mode(context, self.cache.get(&context.key()).as_ref());
        let (response, relay) = match pass::forward(context, mode).await {
            Ok(forwarded) => forwarded,
            Err(failure) => return error::origin_failure(context, &failure),
        };
        if !relay.has_document(&response) {
            return self.without_document(context, response, relay, Some(cause));
        }
        match self.sniffer.sniff(response, &context.settings, Requester::Client(context.settings.stale_wait)).await {
            Ok(sniffed) => self.answer_from(context, *sniffed, relay, cause).await,
            Err(error) => relay.finish_unsniffed(error),
        }
    }

    /// How to forward a request that the cache won't answer. `cached` is what that has at the request's URL.
    pub fn mode(&self, context: &RequestContext, cached: Option<&CacheEntry>) -> Forward {
        let (conditions, headers) = (&context.conditions, &context.request.headers);
        let our_date = if let Some(CacheEntry::Feed(feed)) = cached { feed.current.date } else { None };
        let has_origins_validator = conditions.tags.is_empty()
            && (conditions.listed > 0 || conditions.modified_since.is_some_and(|date| Some(date) != our_date));
        let is_feed = cached.is_some() || conditions.tags.iter().any(|named| named.weak);
        if !is_feed || has_origins_validator || headers.contains_key(RANGE) {
            return Forward::Verbatim;
        }
        let held = conditions.tags.first().and_then(|named| self.validators.get(&validator_key(context, named.tag)));
        // The origin's validators may hide a change, so they are believed no longer than a shared feed's.
        let max_age = context.settings.verify.unwrap_or(DAY);
        match held.filter(|held| self.clock.now().is_within(max_age, held.verified)) {
            Some(OriginValidator { condition: (name, value), .. }) => Forward::Conditional(name, value),
            None => Forward::Unconditional,
        }
    }

    /// Hands on a response that has no document to examine. `cause` says why a feed here would not be shared.
    pub fn without_document(
        &self,
        context: &RequestContext,
        response: Response<Body>,
        relay: Relay<'_>,
        cause: Option<Unshared>,
    ) -> Answer {
        let is_304 = response.status() == StatusCode::NOT_MODIFIED;
        let mut answer = match context.conditions.tags.first().filter(|_| relay.is_our_304(&response)) {
            Some(named) => {
                let headers = &response_headers(context, response.into_parts().0.headers, named.variant.is_some());
                let current = CurrentVersion { tag: named.tag, date: None, whole_only: None, short_feed: None };
                Reply { context, headers, current, resource: Resource::Private, now: self.clock.now() }
                    .not_modified()
                    .after_origin_status(StatusCode::NOT_MODIFIED)
            }
            None => relay.finish(response),
        };
        if let Some(cause) = cause.filter(|_| is_304) {
            self.report(context, &mut answer, cause, Evidence::None);
        }
        answer
    }

    /// Tells the operator, and a probe, why the feed in this answer was not shared.
    pub fn report(&self, context: &RequestContext, answer: &mut Answer, cause: Unshared, evidence: Evidence<'_>) {
        let key = context.key();
        let is_stored = !cause.is_of_request() && matches!(self.cache.get(&key), Some(CacheEntry::Feed(_)));
        answer.outcome.feed = self.unshared.note(&context.target(key), cause, evidence, is_stored);
        if probe::is_asked(&context.request.headers) {
            answer.response.headers_mut().extend(cause.name().parse().ok().map(|name| (probe::UNSHARED, name)));
        }
    }

    /// Answers from the document that this very request got.
    pub async fn answer_from(
        &self,
        context: &RequestContext,
        mut sniffed: SniffedFeed,
        relay: Relay<'_>,
        cause: Unshared,
    ) -> Answer {
        if sniffed.feed.document.is_none() {
            sniffed = match self
                .sniffer
                .parse(sniffed.response, &context.settings, Requester::Client(context.settings.stale_wait))
                .await
            {
                Ok(parsed) => *parsed,
                Err(error) => return relay.finish_unsniffed(error),
            };
        }
        let SniffedFeed { feed, response } = sniffed;
        let Some(mut answer) = self.compare(context, &feed, response.encoded()).await else {
            return relay.finish(response.into_response());
        };
        if self.outgoing.admit(&mut answer.response, None).await.is_err() {
            answer = relay.finish(response.into_response()).degraded(Degradation::Passed);
        }
        // libcurl drops a body whose date is not after the one it asked with, and its caller keeps the tag.
        let is_kept = date::of(&feed.headers, &LAST_MODIFIED) > context.conditions.modified_since;
        if let Some(date) = feed.headers.get(LAST_MODIFIED).filter(|_| is_kept && answer.response.status().is_success())
        {
            answer.response.headers_mut().insert(LAST_MODIFIED, date.clone());
        }
        self.report(context, &mut answer, cause, Evidence::Document(&feed));
        answer.after_origin_status(StatusCode::OK)
    }

    /// Makes a 304, a delta or the whole feed, by what the reader's tag stands for.
    async fn compare(
        &self,
        context: &RequestContext,
        feed: &FetchedFeed,
        as_sent: Option<(Coding, Bytes)>,
    ) -> Option<Answer> {
        let document = feed.document.clone()?;
        let (settings, now) = (&context.settings, self.clock.now());
        let condition = Validators::of(&feed.headers, now).condition();
        let shared = response_headers(context, feed.headers.clone(), feed.baseline.is_compressed());

        // Changes in ignored elements are held back until the day turns.
        let has_ignored = feed.fingerprints.without_ignored != feed.fingerprints.without_stamps;
        let day = if has_ignored { now.seconds().unsigned_abs() / DAY.as_secs() } else { 0 };
        let url = Digest::of(context.key().as_str().as_bytes());
        let tag_of = |content| Tag(Hasher::default().digest(url).digest(content).number(day).finish().short());
        // The order of the items counts only under `ranked`, but a reader may hold a tag that was made with it.
        let ordered = tag_of(feed.fingerprints.without_ignored);
        let keeps_order = settings.ranked || context.conditions.tags.iter().any(|named| named.tag == ordered);
        let tag = feed.fingerprints.without_order.filter(|_| !keeps_order).map_or(ordered, tag_of);
        match condition {
            Some(condition) => {
                self.validators.insert(validator_key(context, tag), OriginValidator { condition, verified: now })
            }
            None => self.validators.invalidate(&validator_key(context, tag)),
        }
        let complete = document.parsed.as_ref().is_ok_and(|parsed| parsed.complete);
        let whole_only = NoDelta::of_document(document.parsed.is_err(), complete, shared.no_transform);
        let current = CurrentVersion { tag, date: None, whole_only, short_feed: None };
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
                let codings = reply.codings_for_whole();
                let ours = self.compress_once(plain, codings).await;
                // The origin may have had more time to compress than we have.
                let body = match as_sent {
                    Some((coding, bytes)) if codings.has(coding) && bytes.len() < ours.bytes.len() => {
                        EncodedBody { bytes, variant: Some(Variant { coding, quick: true }) }
                    }
                    _ => ours,
                };
                reply.whole(body, why)
            }
        };
        answer.outcome.baseline = Some(feed.baseline);
        Some(answer)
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
