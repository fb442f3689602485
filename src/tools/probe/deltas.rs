//! Testing for `A-IM: feed` (RFC 3229 §10.5.3) without waiting for a change, and for a cache in front of a deltafeed.

use http::header::{AGE, ETAG, IF_MODIFIED_SINCE, LAST_MODIFIED, VARY, VIA};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Serialize, Serializer};

use super::session::{ProbeResponse, ProbedFeed, Session};
use crate::core::feed::Item;
use crate::core::http::tag::EntityTag;
use crate::core::http::{A_IM, IM, date, list, probe, text};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::privacy;
use crate::core::policy::relay::RelaySign;
use crate::core::policy::unshared::Unshared;
use crate::core::time::{DAY, SECOND};

const CACHE_HEADERS: [&str; 5] = ["x-cache", "x-cache-status", "cache-status", "cf-cache-status", "x-varnish"];

#[derive(Debug, Serialize)]
pub struct Deltas {
    pub support: Support,
    /// What `support` was concluded from.
    pub evidence: String,
    pub deltafeed: bool,
    /// What something in front of a deltafeed does to its deltas.
    pub cache: Option<CacheEffect>,
    /// The headers that caches and proxies add.
    pub cache_headers: Vec<String>,
    /// The sign by which deltafeed saw that the request came through another server.
    pub sign: Option<String>,
    /// Why deltafeed passes the feed through unshared, or would.
    #[serde(serialize_with = "as_text")]
    pub unshared: Option<Unshared>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Support {
    Yes,
    No,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheEffect {
    /// It changes readers' tags. deltafeed sees that there is another server, and sends whole feeds.
    Blocks,
    /// It answers requests for deltas itself.
    Answers,
    /// It changes readers' tags, and deltafeed does not see it.
    Endangers,
}

pub async fn examine(session: &mut Session<'_>, first: &ProbedFeed) -> Deltas {
    let mut deltas = Deltas {
        support: Support::Unknown,
        evidence: "the request for a delta failed".to_owned(),
        deltafeed: has_our_tag(first),
        cache: None,
        cache_headers: cache_headers(&first.answer.headers),
        sign: None,
        unshared: None,
    };
    // A proxy in front may have removed deltafeed's tag, so a feed without one is tested too.
    if text(&first.answer.headers, &ETAG).is_none_or(|tag| EntityTag::parse(tag).is_some()) {
        let mut headers = first.same_coding();
        headers.extend(probe::request());
        if let Some(reply) = session.ask("asking for a delta by a made-up tag", &headers).await {
            deltas.read_diagnosis(&reply);
        }
    }
    if !deltas.deltafeed {
        deltas.unshared = deltas.unshared.or(privacy::of_answer(&first.answer.headers, false));
        deltas.try_date(session, first).await;
    }
    deltas
}

/// A tag could have deltafeed's form by chance, so it must also be the document's hash, or have our suffix for its
/// coding.
fn has_our_tag(feed: &ProbedFeed) -> bool {
    text(&feed.answer.headers, &ETAG).and_then(EntityTag::parse).is_some_and(|named| {
        named.tag.0 == feed.document.fingerprints().exact.short()
            || named.variant.is_some_and(|variant| Some(variant.coding.name()) == feed.coding)
    })
}

fn as_text<S: Serializer>(cause: &Option<Unshared>, out: S) -> Result<S::Ok, S::Error> {
    cause.map(|cause| cause.to_string()).serialize(out)
}

fn cache_headers(headers: &HeaderMap) -> Vec<String> {
    let names = [AGE, VIA].into_iter().chain(CACHE_HEADERS.map(HeaderName::from_static));
    names.filter_map(|name| Some(format!("{name}: {}", text(headers, &name)?))).collect()
}

impl Deltas {
    fn conclude(&mut self, support: Support, cache: Option<CacheEffect>, evidence: &str) {
        (self.support, self.cache, self.evidence) = (support, cache, evidence.to_owned());
    }

    fn read_diagnosis(&mut self, reply: &ProbeResponse) {
        let mut probe = None;
        if let ProbeResponse::Full(copy) = reply {
            probe = probe::read(&copy.answer.headers);
            self.unshared = text(&copy.answer.headers, &probe::UNSHARED).and_then(Unshared::named);
            // The first answer may have been a miss.
            let seen = cache_headers(&copy.answer.headers);
            if !seen.is_empty() {
                self.cache_headers = seen;
            }
        }
        self.deltafeed |= probe.is_some();
        let named = probe.as_ref().and_then(|probe| probe.sign);
        self.sign = RelaySign::ALL.into_iter().find(|sign| Some(sign.name()) == named).map(|sign| sign.to_string());
        let seen_by = self.sign.as_ref().map(|sign| format!(", which it knows by {sign}")).unwrap_or_default();
        let blocked = format!("deltafeed says that the request lost its tag at another server{seen_by}");
        let (cache, evidence) = match probe.map(|probe| (probe.refusal, probe.tag_lost)) {
            _ if !self.deltafeed => return,
            Some((None, false)) => {
                let through = if self.sign.is_some() { " through another server" } else { "" };
                let evidence = format!("deltafeed says that requests for them reach it intact{through}{seen_by}");
                return self.conclude(Support::Yes, None, &evidence);
            }
            Some((None, true)) => (CacheEffect::Endangers, "the request reached deltafeed without its tag"),
            Some((Some(name), _)) if name == NoDelta::ViaCache.name() => (CacheEffect::Blocks, blocked.as_str()),
            Some((Some(name), _)) => {
                let known = NoDelta::ALL.into_iter().find(|why| why.name() == name);
                let why = known.map_or_else(|| name.to_owned(), |why| why.to_string());
                return self.conclude(Support::No, None, &format!("deltafeed says that {why}"));
            }
            None if matches!(reply, ProbeResponse::Full(_)) => (
                CacheEffect::Answers,
                "the feed has deltafeed's tag, but a request for a delta was not answered by deltafeed",
            ),
            None => (CacheEffect::Endangers, "a made-up tag was answered as if it were a real one"),
        };
        self.conclude(Support::No, Some(cache), evidence);
    }

    /// Servers that filter by date show it at once. Those that go by their own older tags cannot be made to.
    async fn try_date(&mut self, session: &mut Session<'_>, first: &ProbedFeed) {
        let modified = date::of(&first.answer.headers, &LAST_MODIFIED);
        let newest = first.document.items().iter().filter_map(Item::date).max();
        let base =
            [newest.map(|date| date - SECOND), modified.map(|date| date - if newest.is_some() { SECOND } else { DAY })];
        let mut headers = first.same_coding();
        headers.insert(A_IM, HeaderValue::from_static("feed"));
        headers.extend(base.into_iter().flatten().min().map(|base| (IF_MODIFIED_SINCE, date::header(base))));
        let (support, evidence) = match session.ask("asking for a delta by an earlier date", &headers).await {
            None => return,
            Some(ProbeResponse::Delta(part)) if list::contains(&part.headers, &IM, "feed") => {
                (Support::Yes, "an earlier date got a 226")
            }
            Some(ProbeResponse::Delta(_)) => (Support::Unknown, "an earlier date got a 226 without IM: feed"),
            Some(ProbeResponse::NotModified) => {
                session.notes.push("a date before the newest change got a 304, so readers may miss items".to_owned());
                (Support::Unknown, "an earlier date got a 304")
            }
            Some(ProbeResponse::Full(copy)) if list::contains(&copy.answer.headers, &VARY, A_IM.as_str()) => {
                (Support::Unknown, "it varies by A-IM, so it may send them, but an earlier date got the whole feed")
            }
            Some(ProbeResponse::Full(_)) => {
                (Support::Unknown, "none was seen; a server that goes by its older tags shows it only after a change")
            }
        };
        self.conclude(support, None, evidence);
    }
}
