//! Builds the status line and headers of a 200, 206, 226 or 304 for a feed.

use std::cell::RefCell;
use std::thread::LocalKey;

use bytes::Bytes;
use http::header::{self, ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_MATCH, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use super::context::RequestContext;
use super::error::error;
use super::outcome::Answer;
use crate::core::history::Validator;
use crate::core::http::coding::Offer;
use crate::core::http::conditions::Conditions;
use crate::core::http::dictionary::{self, AVAILABLE_DICTIONARY, Diff, USE_AS_DICTIONARY};
use crate::core::http::probe::{self, Diagnosis};
use crate::core::http::range::{self, Selection};
use crate::core::http::tag::{EntityTag, Tag, Variant};
use crate::core::http::{DELTA_BASE, IM, date, hops, list, text};
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::headers::{self, ResponseHeaders};
use crate::core::policy::relay::RelaySign;
use crate::core::time::Time;
use crate::engine::{EncodedBody, ItemDelta, Superset};
use crate::net::body::Body;

fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// The last date that this thread formatted, with its Unix time.
type LatestDate = RefCell<(i64, HeaderValue)>;

thread_local! {
    static NOW: LatestDate = const { RefCell::new((i64::MIN, HeaderValue::from_static(""))) };
    static MODIFIED: LatestDate = const { RefCell::new((i64::MIN, HeaderValue::from_static(""))) };
}

fn date_header(latest: &'static LocalKey<LatestDate>, time: Time) -> HeaderValue {
    latest.with_borrow_mut(|latest| {
        if latest.0 != time.seconds() {
            *latest = (time.seconds(), date::header(time));
        }
        latest.1.clone()
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Feed,
    View,
    /// A feed that belongs to one client.
    Private,
}

/// One version of a feed, and one request for it.
pub struct Reply<'a> {
    pub context: &'a RequestContext,
    pub headers: &'a ResponseHeaders,
    pub current: CurrentVersion,
    pub resource: Resource,
    pub now: Time,
}

impl Reply<'_> {
    fn is_weak(&self) -> bool {
        self.resource == Resource::Private
    }

    fn request(&self) -> &HeaderMap {
        &self.context.request.headers
    }

    pub fn codings(&self) -> Offer {
        if self.headers.compressible { self.context.conditions.offer } else { Offer::IDENTITY }
    }

    /// Ranges are of the plain document, the one variant whose bytes can never differ.
    pub fn codings_for_whole(&self) -> Offer {
        if self.range().is_some() { Offer::IDENTITY } else { self.codings() }
    }

    fn last_modified(&self) -> Option<HeaderValue> {
        self.current.date.map(|date| date_header(&MODIFIED, date))
    }

    fn tag(&self, variant: Option<Variant>) -> EntityTag {
        let derived = self.current.short_feed.is_some();
        EntityTag { tag: self.current.tag, variant, weak: self.is_weak(), marked: false, derived }
    }

    fn range(&self) -> Option<&str> {
        let range = text(self.request(), &RANGE).filter(|_| self.context.request.method == Method::GET)?;
        let Some(validator) = self.request().get(IF_RANGE) else { return Some(range) };
        // `If-Range` needs a strong match (RFC 9110 §13.1.5), and a date doesn't say which coding the client holds,
        // nor whether more items followed the current ones.
        let has_one_form = self.codings() == Offer::IDENTITY
            && self.current.short_feed.is_none()
            && !answer::catches_up_all(&self.context.settings);
        let is_same_plain = (!self.is_weak() && *validator == self.tag(None).header())
            || (has_one_form && Some(validator) == self.last_modified().as_ref());
        is_same_plain.then_some(range)
    }

    fn add_date_and_tag(&self, headers: &mut HeaderMap, tag: EntityTag) {
        headers.insert(DATE, date_header(&NOW, self.now.max(self.current.date.unwrap_or_default())));
        headers.insert(ETAG, tag.header());
    }

    /// The headers of dictionary compression are spent only on clients that may have a use for them.
    fn offers_dictionary(&self) -> bool {
        self.resource == Resource::Feed
            && self.headers.compressible
            && answer::has_byte_deltas(self.current, &self.context.settings, self.headers)
            && dictionary::may_use_dictionary(self.request())
    }

    fn announce_dictionary(&self, headers: &mut HeaderMap) {
        if self.offers_dictionary() {
            hops::extend(headers, header::VARY, AVAILABLE_DICTIONARY.as_str());
            headers.extend(
                dictionary::use_as_dictionary(self.context.request.uri.path()).map(|value| (USE_AS_DICTIONARY, value)),
            );
        }
    }

    fn answer(&self, kind: AnswerKind, response: Response<Body>) -> Answer {
        Answer::new(if self.resource == Resource::View { AnswerKind::View } else { kind }, response)
    }

    /// RFC 9110 §13.2.2
    pub fn failed_precondition(&self) -> Option<Answer> {
        let holds = if self.request().contains_key(IF_MATCH) {
            let is_current = |named: EntityTag| named.tag == self.current.tag && !named.weak;
            list::members(self.request(), &IF_MATCH)
                .any(|member| member == "*" || EntityTag::parse(member).is_some_and(is_current))
        } else {
            date::of(self.request(), &header::IF_UNMODIFIED_SINCE).is_none_or(|since| self.current.date <= Some(since))
        };
        (!holds).then(|| error(StatusCode::PRECONDITION_FAILED, "The feed has changed."))
    }

    /// RFC 9110 §15.4.5
    pub fn not_modified(&self) -> Answer {
        let mut headers = self.headers.for_not_modified();
        // The tag tells a cache which of its copies is still good, so it is the one that was listed (RFC 9111 §4.3.4).
        // A cache copies that tag into what it stores, so one that lists its own beside the reader's gets no mark.
        let listed = self.context.conditions.tags.iter().filter(|named| self.current.has_same_200(named.tag));
        let named = listed.min_by_key(|named| named.marked);
        let likely = || self.codings().first().map(|coding| Variant { coding, quick: self.is_weak() });
        // Other servers weaken tags on the way, but of ours only a private one and a superset's are weak.
        let as_issued =
            |named: &EntityTag| EntityTag { weak: self.is_weak() || (named.weak && named.derived), ..*named };
        self.add_date_and_tag(&mut headers, named.map_or_else(|| self.tag(likely()), as_issued));
        if self.offers_dictionary() {
            hops::extend(&mut headers, header::VARY, AVAILABLE_DICTIONARY.as_str());
            headers.extend(named.map(|named| (ETAG, named.header())));
        }
        self.answer(AnswerKind::NotModified, response(StatusCode::NOT_MODIFIED, headers, Body::empty()))
    }

    fn headers_for(&self, body: &EncodedBody) -> HeaderMap {
        self.with_validators(self.headers.for_whole(), self.tag(body.variant))
    }

    fn with_validators(&self, mut headers: HeaderMap, tag: EntityTag) -> HeaderMap {
        self.add_date_and_tag(&mut headers, tag);
        // libcurl drops a body whose date is not after the one it asked with, and its caller keeps the tag.
        let would_be_dropped = self.context.conditions.modified_since >= self.current.date;
        if let Some(last_modified) = self.last_modified().filter(|_| !would_be_dropped) {
            headers.insert(header::LAST_MODIFIED, last_modified);
        }
        if let Some(variant) = tag.variant {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(variant.coding.name()));
        }
        headers
    }

    fn send(&self, status: StatusCode, mut headers: HeaderMap, bytes: Bytes) -> Response<Body> {
        headers.insert(CONTENT_LENGTH, bytes.len().into());
        response(
            status,
            headers,
            if self.context.request.method == Method::HEAD { Body::empty() } else { bytes.into() },
        )
    }

    /// A 200, or a 206 or 416 for a range request (RFC 9110 §14.2).
    pub fn whole(&self, body: EncodedBody, why: NoDelta) -> Answer {
        let (mut headers, length) = (self.headers_for(&body), body.bytes.len());
        let content_range = |range: String| {
            HeaderValue::try_from(format!("bytes {range}/{length}")).ok().map(|value| (CONTENT_RANGE, value))
        };
        let response = match self.range().map_or(Selection::Whole, |range| range::select(range, length)) {
            Selection::Whole => {
                // Only a HEAD is told of ranges, because on every response the header would be wasted bytes.
                if self.context.request.method == Method::HEAD {
                    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
                }
                self.announce_dictionary(&mut headers);
                self.explain_to_probe(&mut headers);
                self.send(StatusCode::OK, headers, body.bytes)
            }
            Selection::Part(part) => {
                headers.extend(content_range(format!("{}-{}", part.start, part.end - 1)));
                // A slice would keep the whole document in memory for as long as its reader takes.
                let part = if part.len() == length { body.bytes } else { Bytes::copy_from_slice(&body.bytes[part]) };
                self.send(StatusCode::PARTIAL_CONTENT, headers, part)
            }
            Selection::Unsatisfiable => {
                let mut refusal =
                    error(StatusCode::RANGE_NOT_SATISFIABLE, "The range starts past the end of the feed.");
                refusal.response.headers_mut().extend(content_range("*".to_owned()));
                refusal.response
            }
        };
        let mut answer = self.answer(AnswerKind::Whole, response);
        answer.outcome.no_delta = Some(why).filter(|_| self.resource != Resource::View);
        answer
    }

    /// A 200 with more than the current items. Its bytes vary under one tag, so it is never a range or a dictionary.
    pub fn superset(&self, body: EncodedBody, why: NoDelta, superset: Superset) -> Answer {
        let tag = EntityTag { weak: true, derived: true, ..self.tag(body.variant) };
        let mut headers = self.with_validators(self.headers.for_whole(), tag);
        if superset == Superset::ForOneReader {
            headers::make_private(&mut headers);
        }
        self.explain_to_probe(&mut headers);
        let mut answer = self.answer(AnswerKind::Whole, self.send(StatusCode::OK, headers, body.bytes));
        answer.outcome.no_delta = Some(why);
        answer
    }

    /// Tells `deltafeed probe` what this request would get if it named a known version. No cache may store that.
    fn explain_to_probe(&self, headers: &mut HeaderMap) {
        if !self.context.conditions.wants_delta || !probe::is_asked(self.request()) {
            return;
        }
        let conditions = &Conditions::of(&probe::request());
        let request = answer::Request { conditions, ..self.context.for_policy() };
        let (settings, tag_lost) = (&self.context.settings, probe::has_lost_tag(self.request()));
        let refusal = match answer::choose(&request, self.current, settings, self.now) {
            Decision::Whole(why) => Some(why.name()),
            // Whatever took the probe's tag takes readers' marked tags too.
            _ if tag_lost && request.needs_mark(settings) => Some(NoDelta::ViaCache.name()),
            Decision::Delta | Decision::NotModified => None,
        };
        probe::give(headers, &Diagnosis { refusal, tag_lost, sign: request.relay_sign().map(RelaySign::name) });
        headers::make_private(headers);
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }

    /// A 200 that is compressed with a dictionary (RFC 9842). Its bytes differ with that, so its tag is weak.
    pub fn with_dictionary(&self, form: Diff, bytes: Bytes) -> Answer {
        let body = EncodedBody::plain(bytes);
        let mut headers = self.headers_for(&body);
        headers.insert(ETAG, EntityTag { weak: true, ..self.tag(None) }.header());
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(form.name()));
        self.announce_dictionary(&mut headers);
        self.answer(AnswerKind::ByteDelta, self.send(StatusCode::OK, headers, body.bytes))
    }

    pub fn vcdiff(&self, base: Tag, form: Diff, bytes: Bytes) -> Answer {
        let mut response = self.im_used(Validator::Tag(base), EncodedBody::plain(bytes));
        response.headers_mut().insert(IM, HeaderValue::from_static(form.name()));
        self.answer(AnswerKind::ByteDelta, response)
    }

    /// A page of a longer delta has the validators of the version at which it ends.
    pub fn items(&self, delta: ItemDelta) -> Answer {
        if let Some(why) = delta.why_whole {
            let mut answer = self.answer(AnswerKind::Whole, self.im_used(delta.base, delta.body));
            answer.outcome.no_delta = Some(why);
            return answer;
        }
        let Some(end) = delta.page_end else { return self.delta(delta.base, delta.body) };
        let current = CurrentVersion { tag: end.cursor, date: Some(end.date), ..self.current };
        let mut answer = Reply { current, ..*self }.delta(delta.base, delta.body);
        if let Some(link) = end.next.and_then(|next| headers::link("next", &next)) {
            answer.response.headers_mut().append(header::LINK, link);
        }
        answer
    }

    pub fn delta(&self, base: Validator, body: EncodedBody) -> Answer {
        self.answer(AnswerKind::Delta, self.im_used(base, body))
    }

    /// A 226 (RFC 3229 §10.4.1).
    fn im_used(&self, base: Validator, body: EncodedBody) -> Response<Body> {
        // Caches don't store a private answer either, so its tag needs no mark.
        let marked = self.resource == Resource::Feed && self.context.for_policy().needs_mark(&self.context.settings);
        let tag = EntityTag { marked, derived: false, ..self.tag(body.variant) };
        let mut headers = self.with_validators(self.headers.for_delta(), tag);
        headers::make_delta(&mut headers, matches!(base, Validator::Date(_)));
        // A client that listed several tags must be told which is the base (RFC 3229 §10.5.1).
        let conditions = &self.context.conditions;
        if conditions.listed > 1 {
            let listed = conditions.tags.iter().find(|listed| Validator::Tag(listed.tag) == base);
            headers.extend(listed.map(|listed| (DELTA_BASE, listed.header())));
        }
        self.send(StatusCode::IM_USED, headers, body.bytes)
    }
}
