//! The choice between 304, 226 and 200. Every condition for a delta (RFC 3229) is in this file.
//!
//! The `feed` instance manipulation is Bob Wyman's use of RFC 3229 for feeds: the delta is a feed that has only the
//! items which the reader lacks.

use http::header::{RANGE, USER_AGENT};
use http::{HeaderMap, Method, Version};

use super::headers::ResponseHeaders;
use super::relay::RelaySign;
use super::settings::{CatchUp, Settings};
use crate::core::history::{ShortFeed, Validator};
use crate::core::http::conditions::Conditions;
use crate::core::http::dictionary::{self, DictionaryOffer, VcdiffOffer};
use crate::core::http::tag::Tag;
use crate::core::time::Time;

/// Why a reader gets the whole feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoDelta {
    #[error("the reader didn't ask for one")]
    NotAsked,
    #[error("the reader named no version that we know")]
    UnknownBase,
    #[error("deltas are switched off")]
    SwitchedOff,
    #[error("the reader is on no_delta_agents")]
    Agent,
    #[error("the request came through another server, with a validator that may be a cache's")]
    ViaCache,
    #[error("the feed cannot be cut safely")]
    Opaque,
    #[error("the feed is marked fh:complete, or is an OPML list")]
    Complete,
    #[error("the origin said no-transform")]
    NoTransform,
    #[error("the whole feed says the same")]
    AllNew,
    #[error("the request is for a view")]
    View,
    #[error("the store is unavailable")]
    StoreDown,
}

impl NoDelta {
    pub const ALL: [Self; 11] = [
        Self::NotAsked,
        Self::UnknownBase,
        Self::SwitchedOff,
        Self::Agent,
        Self::ViaCache,
        Self::Opaque,
        Self::Complete,
        Self::NoTransform,
        Self::AllNew,
        Self::View,
        Self::StoreDown,
    ];

    /// The reason's name in logs, metrics and statistics.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotAsked => "not_asked",
            Self::UnknownBase => "unknown_base",
            Self::SwitchedOff => "switched_off",
            Self::Agent => "agent",
            Self::ViaCache => "via_cache",
            Self::Opaque => "opaque",
            Self::Complete => "complete",
            Self::NoTransform => "no_transform",
            Self::AllNew => "all_new",
            Self::View => "view",
            Self::StoreDown => "store_down",
        }
    }

    /// The reason that lies in a document itself, if any does. `fh:complete` means that a missing item is deleted (RFC
    /// 5005 §2), and `no-transform` forbids a proxy to change the content (RFC 9110 §7.7).
    pub fn of_document(opaque: bool, complete: bool, no_transform: bool) -> Option<Self> {
        let reasons = [(opaque, Self::Opaque), (complete, Self::Complete), (no_transform, Self::NoTransform)];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}

/// What we know of the version that is being served.
#[derive(Clone, Copy, Debug)]
pub struct CurrentVersion {
    pub tag: Tag,
    pub date: Option<Time>,
    /// Why this version has no deltas.
    pub whole_only: Option<NoDelta>,
    /// What a 200 holds in place of the origin's document, under `window`.
    pub short_feed: Option<ShortFeed>,
}

impl CurrentVersion {
    /// Whether a reader with this tag has what a 200 would bring.
    pub fn has_same_200(&self, tag: Tag) -> bool {
        tag == self.tag || self.short_feed.is_some_and(|short| short.is_named_by(tag))
    }
}

/// The parts of a request that the decision depends on.
pub struct Request<'a> {
    pub method: &'a Method,
    pub version: Version,
    pub headers: &'a HeaderMap,
    pub from_trusted_proxy: bool,
    pub conditions: &'a Conditions,
}

impl Request<'_> {
    pub fn relay_sign(&self) -> Option<RelaySign> {
        RelaySign::of(self.version, self.headers, self.from_trusted_proxy)
    }

    /// Whether only marked tags show what the reader holds, and a 226 therefore carries one.
    pub fn needs_mark(&self, settings: &Settings) -> bool {
        !settings.deltas_via_caches && self.relay_sign().is_some()
    }
}

/// The kind of answer that a request gets.
#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    NotModified,
    /// A 226, from the newest of `bases` that the log knows and that `is_readers_own`. From any other that it knows,
    /// the 226 has every current item too. If it knows none, the reader gets a 200 after all.
    Delta,
    Whole(NoDelta),
}

/// Decides how a request for a stored feed is answered.
pub fn choose(request: &Request<'_>, current: CurrentVersion, settings: &Settings, now: Time) -> Decision {
    let conditions = request.conditions;
    let is_unchanged = |is_current: &dyn Fn(Tag) -> bool, since: Option<Time>| {
        // RFC 9110 §13.1.2: `*` or any listed tag matches, by weak comparison.
        let tag_matches = conditions.any || conditions.tags.iter().any(|named| is_current(named.tag));
        // RFC 9110 §13.1.3. A date in the future is not one that we gave out, and would hide every change until then.
        let dates = conditions.deciding_date().zip(since);
        tag_matches || dates.is_some_and(|(named, since)| since <= named && Some(named) <= current.date.max(Some(now)))
    };
    if is_unchanged(&|tag| tag == current.tag, current.date) {
        return Decision::NotModified;
    }
    match (why_no_delta(request, current, settings), current.short_feed) {
        (None, _) => Decision::Delta,
        // Only a delta brings a change outside the window.
        (Some(_), Some(short)) if is_unchanged(&|tag| short.is_named_by(tag), Some(short.date)) => {
            Decision::NotModified
        }
        (Some(why), _) => Decision::Whole(why),
    }
}

/// Whether the settings put scrolled-off items into the 200 for a reader that names an older version.
pub fn catches_up_all(settings: &Settings) -> bool {
    settings.catch_up == CatchUp::All || (settings.catch_up == CatchUp::Deltas && settings.window.is_some())
}

fn why_no_delta(request: &Request<'_>, current: CurrentVersion, settings: &Settings) -> Option<NoDelta> {
    // RFC 3229 §10.4.1: a 226 answers a GET whose `A-IM` lists the instance manipulation.
    if !request.conditions.wants_delta || request.method != Method::GET {
        return Some(NoDelta::NotAsked);
    }
    // RFC 3229 §10.3: a server may send a delta, but never has to.
    if !settings.deltas {
        return Some(NoDelta::SwitchedOff);
    }
    if current.whole_only.is_some() {
        return current.whole_only;
    }
    // RFC 3229 §10.3 wants the base named in `If-None-Match`. We also take a date, as some readers keep no tag.
    if bases(request.conditions).next().is_none() {
        return Some(NoDelta::UnknownBase);
    }
    if request.headers.get(USER_AGENT).is_some_and(|agent| settings.no_delta_agents.matches(agent.as_bytes())) {
        return Some(NoDelta::Agent);
    }
    // A date cannot be marked. It counts through a trusted proxy, since a cache there would send our tag with it.
    let is_doubtful_date = request.conditions.tags.is_empty()
        && !settings.deltas_via_caches
        && request.relay_sign().is_some_and(|sign| sign != RelaySign::TrustedProxy);
    is_doubtful_date.then_some(NoDelta::ViaCache)
}

/// The byte deltas that a request asks for and may have.
pub struct ByteOffers {
    pub vcdiff: Option<VcdiffOffer>,
    pub dictionary: Option<DictionaryOffer>,
}

/// The earlier documents that we keep are the origin's, and a reader of a short feed holds none of those.
pub fn has_byte_deltas(current: CurrentVersion, settings: &Settings, shared: &ResponseHeaders) -> bool {
    settings.deltas && settings.earlier_documents > 0 && !shared.no_transform && current.short_feed.is_none()
}

/// A byte delta rebuilds the exact document, so neither the feed's content nor `no_delta_agents` rules it out.
pub fn byte_offers(
    request: &Request<'_>,
    current: CurrentVersion,
    shared: &ResponseHeaders,
    settings: &Settings,
) -> Option<ByteOffers> {
    let headers = request.headers;
    // RFC 3229 §4.1 lets a range and a delta be combined. We serve the range alone.
    if request.method != Method::GET || !has_byte_deltas(current, settings, shared) || headers.contains_key(RANGE) {
        return None;
    }
    let vcdiff = VcdiffOffer::of(headers);
    // RFC 9842 §2.2: a dictionary is named by its own hash, which no cache can swap unnoticed.
    let dictionary = DictionaryOffer::of(headers)
        .filter(|_| shared.compressible && dictionary::is_readable_by_page(headers, shared.allowed_origin()));
    (vcdiff.is_some() || dictionary.is_some()).then_some(ByteOffers { vcdiff, dictionary })
}

/// The versions that the reader says it holds. It may list several (RFC 3229 §7.1).
pub fn bases(conditions: &Conditions) -> impl Iterator<Item = Validator> {
    conditions.tags.iter().map(|named| Validator::Tag(named.tag)).chain(conditions.deciding_date().map(Validator::Date))
}

/// Whether one of `bases` is sure to be the reader's, and not that of a cache on the way.
pub fn is_readers_own(base: Validator, conditions: &Conditions, needs_mark: bool) -> bool {
    let Validator::Tag(tag) = base else { return true };
    !needs_mark || conditions.tags.iter().any(|named| named.tag == tag && named.marked)
}
