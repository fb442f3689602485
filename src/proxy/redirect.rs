//! Answers for feeds that have ended (RFC 9110 §15.5.11) or moved (§15.4.2).

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Response, StatusCode};

use super::context::RequestContext;
use super::outcome::Answer;
use crate::config::RedirectForm;
use crate::core::feed::redirect::Relocation;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::Time;
use crate::engine::{FeedCache, NegativeEntry};
use crate::net::body::Body;

/// Without a limit a browser keeps a 301 or a 410 for good, and a mistaken rule could not be taken back.
const CACHED: HeaderValue = HeaderValue::from_static("max-age=86400");

/// The body is the XML `<redirect>` in either form, for readers that look at nothing else.
pub fn announce(relocation: &Relocation, form: RedirectForm) -> Answer {
    let mut response = Response::new(Body::from(Bytes::from(relocation.document())));
    response.headers_mut().extend([(CONTENT_TYPE, HeaderValue::from_static("text/xml")), (CACHE_CONTROL, CACHED)]);
    let (kind, status, location) = match relocation {
        Relocation::Ended => (AnswerKind::Gone, StatusCode::GONE, None),
        Relocation::Moved(url) => (AnswerKind::Moved, StatusCode::MOVED_PERMANENTLY, HeaderValue::try_from(url).ok()),
    };
    if form == RedirectForm::Http {
        *response.status_mut() = status;
        response.headers_mut().extend(location.map(|location| (LOCATION, location)));
    }
    Answer::new(kind, response)
}

/// Whether the configuration says that the feed at this address has ended or moved.
pub fn configured(context: &RequestContext) -> Option<Relocation> {
    if !context.settings.has_left() {
        return None;
    }
    let Some(destination) = &context.settings.moved_to else { return Some(Relocation::Ended) };
    let uri = &context.request.uri;
    let location = destination.location(uri.path(), uri.query());
    // A rule for every host also covers the new address, which must not be sent to itself.
    let is_here = context.key().at(uri.path()).public_url() == location.split('?').next().unwrap_or_default();
    let is_same_query = location.split_once('?').map(|(_, query)| query) == uri.query();
    (!(is_here && is_same_query)).then_some(Relocation::Moved(location))
}

/// With a `cache`, the outcome names the feed that used to be here, so that the statistics can compare with it.
pub async fn answer(context: &RequestContext, relocation: Relocation, cache: Option<&FeedCache>, now: Time) -> Answer {
    let mut answer = announce(&relocation, context.settings.redirect_form);
    if let Some(cache) = cache.filter(|_| !context.is_private()) {
        let (key, feed) = cache.resolve(&context.key(), &context.request.headers, |key| context.target(key)).await;
        if feed.is_none() {
            cache.negative.put(&key, NegativeEntry::Inconclusive, now);
        }
        (answer.outcome.feed, answer.outcome.baseline) = (Some(key.id()), feed.map(|feed| feed.status.baseline));
    }
    answer
}
