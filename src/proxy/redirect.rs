//! Answers for feeds that have ended (RFC 9110 §15.5.11) or moved (§15.4.2), and the origin's own redirects.

use std::net::IpAddr;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use http::uri::Scheme;
use http::{HeaderValue, Response, StatusCode};

use super::context::RequestContext;
use super::lookup::STORE_WAIT;
use super::outcome::Answer;
use crate::config::{Address, RedirectForm, bare_host};
use crate::core::feed::redirect::Relocation;
use crate::core::http::hops::X_FORWARDED_HOST;
use crate::core::http::location::Rewrite;
use crate::core::policy::answer_kind::AnswerKind;
use crate::engine::{FeedCache, NegativeEntry};
use crate::net::body::Body;
use crate::runtime::clock::Clock;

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
pub async fn answer(
    context: &RequestContext,
    relocation: Relocation,
    cache: Option<&FeedCache>,
    clock: &Clock,
) -> Answer {
    let mut answer = announce(&relocation, context.settings.redirect_form);
    let (unvaried, headers) = (context.key(), &context.request.headers);
    if let Some(cache) = cache.filter(|_| !context.is_private())
        && let Some((key, feed)) =
            clock.within(STORE_WAIT, cache.resolve(&unvaried, headers, |key| context.target(key))).await
    {
        if feed.is_none() {
            cache.negative.put(&key, NegativeEntry::Inconclusive, clock.now());
        }
        (answer.outcome.feed, answer.outcome.baseline) = (Some(key.id()), feed.map(|feed| feed.status.baseline));
    }
    answer
}

/// Gives the client its own scheme and host in a redirect that names the origin's, as nginx's `proxy_redirect` does.
pub fn rewrite(context: &RequestContext, response: &mut Response<Body>) {
    if !context.settings.rewrite_redirects || !Rewrite::is_needed(response.headers()) {
        return;
    }
    let (upstream, request) = (&context.origin.upstream, &context.request);
    let addresses = upstream.addresses.iter().filter_map(|address| match address {
        Address::Tcp(address) => Some(address),
        Address::Unix(_) => None,
    });
    // After other redirects, a client follows with a GET (RFC 9110 §15.4).
    let is_repeated = request.method.is_safe() || matches!(response.status().as_u16(), 307 | 308);
    let rewrite = Rewrite {
        client_is_https: context.secure || (context.scheme == "https" && !is_fronts_name_for_us(context)),
        client_host: context.host.to_str().unwrap_or_default(),
        repeatable_target: request.uri.path_and_query().filter(|_| is_repeated).map(|target| target.as_str()),
        origin_is_https: upstream.scheme == Scheme::HTTPS,
        origin_addresses: addresses.chain([&upstream.authority]).collect(),
        origin_host: upstream.origin_host.as_ref().and_then(|host| host.to_str().ok()),
    };
    rewrite.apply(response.headers_mut());
}

/// A server in front that doesn't pass `Host` on rewrites redirects itself, but only those to the `http` URL that it used.
fn is_fronts_name_for_us(context: &RequestContext) -> bool {
    let name = bare_host(context.host.to_str().unwrap_or_default());
    match context.request.headers.get(X_FORWARDED_HOST) {
        Some(public) => public.to_str().is_ok_and(|public| !bare_host(public).eq_ignore_ascii_case(name)),
        None => !name.contains('.') || name.parse::<IpAddr>().is_ok(),
    }
}
