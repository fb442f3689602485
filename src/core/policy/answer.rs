//! Choosing between 304, 226 and 200.

use http::header::{RANGE, USER_AGENT, VIA};
use http::{HeaderMap, Method, Version};

use super::headers::ResponseHeaders;
use crate::config::Settings;
use crate::core::history::Validator;
use crate::core::http::conditions::Conditions;
use crate::core::http::dictionary::{self, DictionaryOffer, VcdiffOffer};
use crate::core::http::hops;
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
    #[error("the request came through a cache")]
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

    /// The reason that lies in a document itself, if any does.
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
}

pub struct Request<'a> {
    pub method: &'a Method,
    pub version: Version,
    pub headers: &'a HeaderMap,
    pub from_trusted_proxy: bool,
    pub conditions: &'a Conditions,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    NotModified,
    /// From the newest of `bases` that is known.
    Delta,
    Whole(NoDelta),
}

pub fn choose(request: &Request<'_>, current: CurrentVersion, settings: &Settings, now: Time) -> Decision {
    let conditions = request.conditions;
    let names_current = conditions.any
        || conditions.tags.iter().any(|named| named.tag == current.tag)
        || conditions
            .deciding_date()
            .zip(current.date)
            .is_some_and(|(named, date)| date <= named && named <= now.max(date));
    if names_current {
        return Decision::NotModified;
    }
    refusal(request, current, settings).map_or(Decision::Delta, Decision::Whole)
}

/// The byte deltas that a request asks for and may have.
pub struct ByteOffers {
    pub vcdiff: Option<VcdiffOffer>,
    pub dictionary: Option<DictionaryOffer>,
}

pub fn has_byte_deltas(settings: &Settings, heads: &ResponseHeaders) -> bool {
    settings.deltas && settings.earlier_documents > 0 && !heads.no_transform
}

/// They rebuild the exact document, so nothing about its content or the reader's habits rules them out.
pub fn byte_offers(request: &Request<'_>, heads: &ResponseHeaders, settings: &Settings) -> Option<ByteOffers> {
    let headers = request.headers;
    if request.method != Method::GET || !has_byte_deltas(settings, heads) || headers.contains_key(RANGE) {
        return None;
    }
    let vcdiff = VcdiffOffer::of(headers).filter(|_| settings.deltas_via_caches || !may_come_through_cache(request));
    // A dictionary is named by its own hash, which no cache can swap unnoticed.
    let dictionary = DictionaryOffer::of(headers)
        .filter(|_| heads.compressible && dictionary::is_readable_by_page(headers, heads.allowed_origin()));
    (vcdiff.is_some() || dictionary.is_some()).then_some(ByteOffers { vcdiff, dictionary })
}

pub fn bases(conditions: &Conditions) -> impl Iterator<Item = Validator> {
    conditions.tags.iter().map(|named| Validator::Tag(named.tag)).chain(conditions.deciding_date().map(Validator::Date))
}

fn refusal(request: &Request<'_>, current: CurrentVersion, settings: &Settings) -> Option<NoDelta> {
    let agent = request.headers.get(USER_AGENT);
    Some(if !request.conditions.wants_delta || request.method != Method::GET {
        NoDelta::NotAsked
    } else if !settings.deltas {
        NoDelta::SwitchedOff
    } else if let Some(reason) = current.whole_only {
        reason
    } else if bases(request.conditions).next().is_none() {
        NoDelta::UnknownBase
    } else if agent.is_some_and(|agent| settings.no_delta_agents.matches(agent.as_bytes())) {
        NoDelta::Agent
    } else if !settings.deltas_via_caches && may_come_through_cache(request) {
        NoDelta::ViaCache
    } else {
        return None;
    })
}

/// A cache may have swapped the reader's tag for its own.
fn may_come_through_cache(request: &Request<'_>) -> bool {
    request.version < Version::HTTP_11
        || request.headers.keys().any(|name| {
            name == VIA
                || matches!(name.as_str(), "cdn-loop" | "x-varnish")
                || (!request.from_trusted_proxy && hops::is_forwarding(name))
        })
}
