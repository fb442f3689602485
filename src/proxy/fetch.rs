//! Our own request for a feed, and what its answer means.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, IF_MODIFIED_SINCE, IF_NONE_MATCH, USER_AGENT, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};

use super::Proxy;
use super::intake::{Candidate, Haste, Intake, Reason};
use super::target::Target;
use crate::config::Settings;
use crate::core::feed::{self, Document, Fingerprints, Unusable};
use crate::core::http::caching;
use crate::core::http::hops::{X_FORWARDED_HOST, X_FORWARDED_PROTO};
use crate::core::policy::baseline::OriginBaseline;
use crate::core::policy::key::{Key, wider_vary};
use crate::core::policy::privacy::is_private_answer;
use crate::core::policy::status::Validators;
use crate::core::time::Time;
use crate::net::body::Body;
use crate::net::upstream::Failure;

#[derive(Clone)]
pub struct Found {
    pub headers: HeaderMap,
    pub fingerprints: Fingerprints,
    pub alone: OriginBaseline,
    /// When the origin was asked for it.
    pub asked: Time,
    /// `None` if it has the very bytes that are in service, and so wasn't split.
    pub document: Option<Arc<Document>>,
}

pub enum Fetched {
    Feed(Box<Found>),
    NotModified(HeaderMap),
    /// The answer depends on headers that the key lacks; these are all that it needs.
    Varies(Vec<HeaderName>),
    /// The log is left alone, and the last good version stays in service.
    Trouble {
        cause: String,
        retry_after: Option<Duration>,
    },
    Unreachable(Failure),
    /// A 200 with something else.
    NotFeed,
    /// The origin's word that there is no feed here for us to share.
    Refused(String),
    TooLarge,
}

impl Fetched {
    fn trouble(cause: impl ToString) -> Self {
        Self::Trouble { cause: cause.to_string(), retry_after: None }
    }
}

impl Proxy {
    pub(super) async fn ask(
        &self,
        target: &Target,
        conditions: Option<&Validators>,
    ) -> Result<Response<Body>, Box<Fetched>> {
        let upstream = &target.origin.upstream;
        // On this machine compression costs both ends more than it saves, but the statistics must know of it.
        let is_local = matches!(upstream.authority.host(), "localhost" | "127.0.0.1" | "[::1]");
        let coding = if is_local && self.ledger.is_none() { "identity" } else { "gzip" };
        let request = request(&target.key, coding, conditions)
            .map_err(|_| Fetched::Refused("its address cannot be requested".to_owned()))?;
        if let Some(ledger) = &self.ledger {
            ledger.count_fetch(self.clock.now());
        }
        Ok(target.origin.client.send(request, &target.settings).await.map_err(Fetched::Unreachable)?)
    }

    /// `in_service` are the marks of the version that we have.
    pub(super) async fn fetch(
        &self,
        target: &Target,
        conditions: Option<&Validators>,
        in_service: Option<Fingerprints>,
    ) -> Fetched {
        let settings = &target.settings;
        let Some(_room) = self.clock.within(settings.origin_timeout, target.origin.fetches.acquire()).await else {
            return Fetched::trouble("max_fetches were under way for all of origin_timeout");
        };
        let asked = self.clock.now();
        let answer = match self.ask(target, conditions).await {
            Ok(answer) => answer,
            Err(fetched) => return *fetched,
        };
        let status = answer.status();
        let said = format!("the origin answered {}", status.as_u16());
        match status {
            StatusCode::OK => {}
            StatusCode::NOT_MODIFIED if conditions.is_some() => {
                return objection(target, answer.headers())
                    .unwrap_or_else(|| Fetched::NotModified(answer.into_parts().0.headers));
            }
            StatusCode::NOT_MODIFIED | StatusCode::REQUEST_TIMEOUT => return Fetched::trouble(said),
            _ if status != StatusCode::TOO_MANY_REQUESTS && (status.is_redirection() || status.is_client_error()) => {
                return Fetched::Refused(said);
            }
            _ => {
                return Fetched::Trouble {
                    cause: said,
                    retry_after: caching::retry_after(answer.headers(), self.clock.now()),
                };
            }
        }
        match self.take_in(answer, settings, Haste::None).await {
            Intake::Broken(_, cause) => Fetched::trouble(cause),
            Intake::Other(Reason::NotFeed, _) => Fetched::NotFeed,
            Intake::Other(Reason::TooLarge, _) => Fetched::TooLarge,
            Intake::Other(Reason::Redirect, _) => {
                Fetched::Refused("the origin answered with a <redirect> document".to_owned())
            }
            Intake::Other(Reason::TooSlow, _) => Fetched::trouble("the feed took longer than origin_timeout to arrive"),
            Intake::Other(Reason::NoRoom, _) => {
                Fetched::trouble("too many large answers are arriving for `memory` to hold")
            }
            Intake::Other(Reason::Unclear, _) => Fetched::trouble("the body is empty or cut short"),
            Intake::Candidate(candidate) => match self.examine(&candidate, settings, in_service).await {
                Ok(found) => {
                    objection(target, &found.headers).unwrap_or(Fetched::Feed(Box::new(Found { asked, ..*found })))
                }
                Err(Unusable::NotFeed) => Fetched::NotFeed,
                Err(unusable) => Fetched::trouble(unusable),
            },
        }
    }

    pub(super) async fn examine(
        &self,
        candidate: &Candidate,
        settings: &Settings,
        in_service: Option<Fingerprints>,
    ) -> Result<Box<Found>, Unusable> {
        let (bytes, media, ignore) = (candidate.plain.clone(), candidate.media.clone(), Arc::clone(&settings.ignore));
        let split = move || match in_service
            .filter(|fingerprints| fingerprints.exact == feed::exact_fingerprint(&bytes, &media))
        {
            Some(fingerprints) => Ok((fingerprints, None)),
            None => Document::split(bytes, media, &ignore)
                .map(|document| (document.fingerprints(), Some(Arc::new(document)))),
        };
        let (fingerprints, document) = self.workers.urgently(split).await.unwrap_or(Err(Unusable::NotFeed))?;
        let headers = candidate.parts.headers.clone();
        let alone = OriginBaseline::of(&headers, candidate.plain.len(), candidate.raw.len());
        Ok(Box::new(Found { headers, fingerprints, alone, asked: self.clock.now(), document }))
    }
}

/// Why a feed with these headers cannot be kept under the target's key.
pub fn objection(target: &Target, headers: &HeaderMap) -> Option<Fetched> {
    if is_private_answer(headers, target.settings.ignore_cookies) {
        return Some(Fetched::Refused("the origin's answer is private (Set-Cookie, Cache-Control or Vary)".to_owned()));
    }
    wider_vary(&target.key, headers, &target.settings).map(Fetched::Varies)
}

/// What the key holds and fixed headers of our own: nothing else of any reader's.
fn request(key: &Key, coding: &str, conditions: Option<&Validators>) -> http::Result<Request<Body>> {
    let (scheme, host, target) = key.url();
    let mut request = Request::get(target)
        .header(HOST, host)
        .header(ACCEPT_ENCODING, coding)
        .header(VIA, "1.1 deltafeed")
        .header(X_FORWARDED_HOST, host)
        .header(X_FORWARDED_PROTO, scheme);
    request = match conditions {
        Some(Validators { etag: Some(etag), .. }) => request.header(IF_NONE_MATCH, etag),
        Some(Validators { last_modified: Some(date), .. }) => request.header(IF_MODIFIED_SINCE, date),
        _ => request,
    };
    let mut request = request.body(Body::empty())?;
    let keyed = key.varies_by();
    let defaults = [(USER_AGENT, concat!("deltafeed/", env!("CARGO_PKG_VERSION"))), (ACCEPT, "*/*")];
    let defaults = defaults.into_iter().filter(|(name, _)| !keyed.contains(name));
    for (name, value) in defaults.map(|(name, value)| (name, HeaderValue::from_static(value))).chain(key.headers()) {
        request.headers_mut().insert(name, value);
    }
    Ok(request)
}
