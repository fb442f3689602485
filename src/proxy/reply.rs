//! Our own answers, as they go on the wire.

use std::cell::RefCell;
use std::thread::LocalKey;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_MATCH, IF_RANGE, RANGE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use super::bodies::Coded;
use super::deltas::ItemDelta;
use super::visit::Visit;
use crate::core::history::Validator;
use crate::core::http::coding::Offer;
use crate::core::http::conditions::Conditions;
use crate::core::http::dictionary::{self, AVAILABLE_DICTIONARY, Diff, USE_AS_DICTIONARY};
use crate::core::http::range::{self, Selection};
use crate::core::http::tag::{EntityTag, Variant};
use crate::core::http::{DELTA_BASE, IM, date, hops, list, sign, text};
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::headers::{self, ResponseHeaders};
use crate::core::policy::redact;
use crate::core::time::Time;
use crate::net::body::Body;
use crate::net::upstream::Failure;

fn response(status: StatusCode, headers: HeaderMap, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    response
}

/// It has no validators: readers would store them.
pub fn error(status: StatusCode, message: &str) -> Response<Body> {
    let headers = [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::CACHE_CONTROL, "no-store")];
    let headers = headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
    response(status, headers, Bytes::from(format!("{message}\n")).into())
}

pub fn too_often(visit: &Visit, wait: Duration) -> Response<Body> {
    let mut verdict = visit.verdict.lock();
    (verdict.outcome, verdict.hint) = (AnswerKind::Throttled, Some(wait));
    let mut refusal =
        error(StatusCode::TOO_MANY_REQUESTS, "This feed has not changed. Send If-None-Match, or ask less often.");
    refusal.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
    refusal
}

/// The cause goes to the log, and not to the client.
pub fn failure(visit: &Visit, failure: &Failure) -> Response<Body> {
    gateway_error(visit, failure.status(), &failure.to_string())
}

pub fn gateway_error(visit: &Visit, status: StatusCode, cause: &str) -> Response<Body> {
    visit.verdict.lock().outcome = AnswerKind::Error;
    let path = redact::target(visit.request.uri.path());
    tracing::warn!(host = ?visit.host, ?path, status = status.as_u16(), "{cause}");
    error(status, status.canonical_reason().unwrap_or_default())
}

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
pub enum Subject {
    Feed,
    View,
    /// One visitor's document.
    Private,
}

/// One version of a feed, and one request for it.
pub struct Reply<'a> {
    pub visit: &'a Visit,
    pub heads: &'a ResponseHeaders,
    pub current: CurrentVersion,

    pub subject: Subject,
    pub now: Time,
}

impl Reply<'_> {
    fn is_weak(&self) -> bool {
        self.subject == Subject::Private
    }

    fn request(&self) -> &HeaderMap {
        &self.visit.request.headers
    }

    pub fn offer(&self) -> Offer {
        if self.heads.compressible { self.visit.conditions.offer } else { Offer::IDENTITY }
    }

    /// Ranges are of the plain document, the one variant whose bytes can never differ.
    pub fn offer_for_whole(&self) -> Offer {
        if self.range().is_some() { Offer::IDENTITY } else { self.offer() }
    }

    fn last_modified(&self) -> Option<HeaderValue> {
        self.current.date.map(|date| date_header(&MODIFIED, date))
    }

    fn tag(&self, variant: Option<Variant>) -> EntityTag {
        EntityTag { tag: self.current.tag, variant, weak: self.is_weak() }
    }

    fn range(&self) -> Option<&str> {
        let range = text(self.request(), &RANGE).filter(|_| self.visit.request.method == Method::GET)?;
        let Some(validator) = self.request().get(IF_RANGE) else { return Some(range) };
        // A date doesn't say which coding the client holds the start of.
        let is_same_plain = (!self.is_weak() && *validator == self.tag(None).header())
            || (self.offer() == Offer::IDENTITY && Some(validator) == self.last_modified().as_ref());
        is_same_plain.then_some(range)
    }

    fn stamp(&self, headers: &mut HeaderMap, variant: Option<Variant>) {
        headers.insert(DATE, date_header(&NOW, self.now.max(self.current.date.unwrap_or_default())));
        headers.insert(ETAG, self.tag(variant).header());
    }

    /// The headers of dictionary compression are spent only on clients that may have a use for them.
    fn offers_dictionary(&self) -> bool {
        self.subject == Subject::Feed
            && self.heads.compressible
            && answer::has_byte_deltas(&self.visit.settings, self.heads)
            && dictionary::may_use_dictionary(self.request())
    }

    fn announce_dictionary(&self, headers: &mut HeaderMap) {
        if self.offers_dictionary() {
            hops::extend(headers, header::VARY, AVAILABLE_DICTIONARY.as_str());
            headers.extend(
                dictionary::use_as_dictionary(self.visit.request.uri.path()).map(|value| (USE_AS_DICTIONARY, value)),
            );
        }
    }

    fn note(&self, outcome: AnswerKind, why: Option<NoDelta>) {
        let mut verdict = self.visit.verdict.lock();
        (verdict.outcome, verdict.no_delta) =
            if self.subject == Subject::View { (AnswerKind::View, None) } else { (outcome, why) };
        tracing::debug!(
            host = ?self.visit.host,
            path = ?redact::target(self.visit.request.uri.path()),
            outcome = outcome.name(),
            no_delta = why.map(tracing::field::display),
            "feed"
        );
    }

    /// RFC 9110 §13.2.2
    pub fn failed_precondition(&self) -> Option<Response<Body>> {
        let holds = if self.request().contains_key(IF_MATCH) {
            let is_current = |named: EntityTag| named.tag == self.current.tag && !named.weak;
            list::members(self.request(), &IF_MATCH)
                .any(|member| member == "*" || EntityTag::parse(member).is_some_and(is_current))
        } else {
            date::of(self.request(), &header::IF_UNMODIFIED_SINCE).is_none_or(|since| self.current.date <= Some(since))
        };
        (!holds).then(|| error(StatusCode::PRECONDITION_FAILED, "The feed has changed."))
    }

    pub fn not_modified(&self) -> Response<Body> {
        let mut headers = self.heads.for_not_modified();
        // The tag tells a cache which of its copies is still good, so it is the one that was named.
        let named = self.visit.conditions.tags.iter().find(|named| named.tag == self.current.tag);
        let likely = || self.offer().first().map(|coding| Variant { coding, quick: self.is_weak() });
        self.stamp(&mut headers, named.map_or_else(likely, |named| named.variant));
        if self.offers_dictionary() {
            hops::extend(&mut headers, header::VARY, AVAILABLE_DICTIONARY.as_str());
            headers.extend(named.map(|named| (ETAG, named.header())));
        }
        self.note(AnswerKind::NotModified, None);
        response(StatusCode::NOT_MODIFIED, headers, Body::empty())
    }

    fn headers_for(&self, coded: &Coded) -> HeaderMap {
        self.completed(self.heads.for_whole(), coded)
    }

    fn completed(&self, mut headers: HeaderMap, coded: &Coded) -> HeaderMap {
        self.stamp(&mut headers, coded.variant);
        // libcurl drops a body whose date is not after the one it asked with, and its caller keeps the tag.
        let would_be_dropped = self.visit.conditions.modified_since >= self.current.date;
        if let Some(last_modified) = self.last_modified().filter(|_| !would_be_dropped) {
            headers.insert(header::LAST_MODIFIED, last_modified);
        }
        if let Some(variant) = coded.variant {
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(variant.coding.name()));
        }
        headers
    }

    fn send(&self, status: StatusCode, mut headers: HeaderMap, bytes: Bytes) -> Response<Body> {
        headers.insert(CONTENT_LENGTH, bytes.len().into());
        response(status, headers, if self.visit.request.method == Method::HEAD { Body::empty() } else { bytes.into() })
    }

    pub fn whole(&self, coded: Coded, why: NoDelta) -> Response<Body> {
        self.note(AnswerKind::Whole, Some(why));
        let mut headers = self.headers_for(&coded);
        let length = coded.bytes.len();
        let content_range = |range: String| {
            HeaderValue::try_from(format!("bytes {range}/{length}")).ok().map(|value| (CONTENT_RANGE, value))
        };
        match self.range().map_or(Selection::Whole, |range| range::select(range, length)) {
            Selection::Whole => {
                // Only a client that probes is told; on every answer it would be wasted bytes.
                if self.visit.request.method == Method::HEAD {
                    headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
                }
                self.announce_dictionary(&mut headers);
                if self.visit.conditions.wants_delta && sign::is_asked(self.request()) {
                    self.sign_for_probe(&mut headers);
                }
                self.send(StatusCode::OK, headers, coded.bytes)
            }
            Selection::Part(part) => {
                headers.extend(content_range(format!("{}-{}", part.start, part.end - 1)));
                self.send(StatusCode::PARTIAL_CONTENT, headers, coded.bytes.slice(part))
            }
            Selection::Unsatisfiable => {
                let mut refusal =
                    error(StatusCode::RANGE_NOT_SATISFIABLE, "The range starts past the end of the feed.");
                refusal.headers_mut().extend(content_range("*".to_owned()));
                refusal
            }
        }
    }

    /// Says what this request would get if it named a known version. No cache may give that to others.
    fn sign_for_probe(&self, headers: &mut HeaderMap) {
        let conditions = &Conditions::of(&sign::request());
        let request = answer::Request { conditions, ..self.visit.for_policy() };
        let refusal = match answer::choose(&request, self.current, &self.visit.settings, self.now) {
            Decision::Whole(why) => Some(why.name()),
            Decision::Delta | Decision::NotModified => None,
        };
        sign::give(headers, self.request(), refusal);
        headers::make_private(headers);
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }

    /// Its tag is weak, because its bytes differ with the dictionary.
    pub fn with_dictionary(&self, form: Diff, bytes: Bytes) -> Response<Body> {
        self.note(AnswerKind::ByteDelta, None);
        let coded = Coded::plain(bytes);
        let mut headers = self.headers_for(&coded);
        headers.insert(ETAG, EntityTag { weak: true, ..self.tag(None) }.header());
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static(form.name()));
        self.announce_dictionary(&mut headers);
        self.send(StatusCode::OK, headers, coded.bytes)
    }

    pub fn vcdiff(&self, base: Validator, form: Diff, bytes: Bytes) -> Response<Body> {
        self.note(AnswerKind::ByteDelta, None);
        let mut answer = self.part(base, Coded::plain(bytes));
        answer.headers_mut().insert(IM, HeaderValue::from_static(form.name()));
        answer
    }

    /// A page of a longer delta has the validators of the version where it stops.
    pub fn items(&self, delta: ItemDelta) -> Response<Body> {
        let Some(stop) = delta.stop else { return self.delta(delta.base, delta.coded) };
        let current = CurrentVersion { tag: stop.cursor, date: Some(stop.date), ..self.current };
        let mut answer = Reply { current, ..*self }.delta(delta.base, delta.coded);
        if let Some(link) = stop.next.and_then(|next| headers::link("next", &next)) {
            answer.headers_mut().append(header::LINK, link);
        }
        answer
    }

    pub fn delta(&self, base: Validator, coded: Coded) -> Response<Body> {
        self.note(AnswerKind::Delta, None);
        self.part(base, coded)
    }

    fn part(&self, base: Validator, coded: Coded) -> Response<Body> {
        // It has no `max-age`.
        self.visit.verdict.lock().hint = None;
        let mut headers = self.completed(self.heads.for_delta(), &coded);
        headers::make_delta(&mut headers, matches!(base, Validator::Date(_)));
        let conditions = &self.visit.conditions;
        if conditions.listed > 1 {
            let named = conditions.tags.iter().find(|named| Validator::Tag(named.tag) == base);
            headers.extend(named.map(|named| (DELTA_BASE, named.header())));
        }
        self.send(StatusCode::IM_USED, headers, coded.bytes)
    }
}
