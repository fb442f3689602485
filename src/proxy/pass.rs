//! Forwards a request to the origin, and relays its response (RFC 9110 §7.6).

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, ETAG, LAST_MODIFIED, TRANSFER_ENCODING, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::Body as _;
use hyper::upgrade::OnUpgrade;

use super::compression::{self, Compression};
use super::context::RequestContext;
use super::min_rate::{MinRate, RateCheckedUpload};
use super::outcome::Answer;
use super::tunnel::Tunnel;
use super::{error, redirect};
use crate::config::RedirectForm;
use crate::core::feed::redirect::Relocation;
use crate::core::http::conditions::NARROWING;
use crate::core::http::hops::{self, Hop};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::{headers, privacy};
use crate::engine::{Engine, Rejection, SniffError, Upstreams};
use crate::net::body::Body;
use crate::net::spool::Spool;
use crate::net::upstream::Failure;
use crate::runtime::clock::Clock;

#[derive(Clone, PartialEq, Eq)]
pub enum Forward {
    Verbatim,
    /// The request goes as a plain GET, because its validators are ours and the origin would misread them.
    Unconditional,
    /// The same, but with this header, which has the origin's own validator for what the client holds.
    Conditional(HeaderName, HeaderValue),
}

/// A request has this among its extensions if its connection can send a 103 (RFC 8297). It takes the 103's headers.
#[derive(Clone)]
pub struct EarlyHints(pub Arc<dyn Fn(HeaderMap) + Send + Sync>);

/// The last step for a response of the origin's, once it is certain that the client gets it.
pub struct Downloads {
    spool: Arc<Spool>,
    upstreams: Arc<Upstreams>,
}

impl Downloads {
    pub fn new(engine: &Engine) -> Self {
        Self { spool: engine.spool.clone(), upstreams: engine.upstreams.clone() }
    }

    pub async fn begin(&self, Answer { response, outcome }: Answer) -> Answer {
        let capacity = self.upstreams.current().config.limits.spool;
        let response = response.map(|body| self.spool.read_ahead(body, capacity));
        Answer { response: compression::carry_out(response).await, outcome }
    }
}

/// What it takes to hand the origin's answer to the client.
pub struct Relay<'a> {
    context: &'a RequestContext,
    compression: Compression,
    mode: Forward,
}

impl Relay<'_> {
    /// Whether the response is a 200 with its body.
    pub fn has_document(&self, response: &Response<Body>) -> bool {
        response.status() == StatusCode::OK
            && (self.mode != Forward::Verbatim || self.context.request.method == Method::GET)
    }

    /// Whether the response is a 304 to a validator that we put in place of the client's.
    pub fn is_our_304(&self, response: &Response<Body>) -> bool {
        response.status() == StatusCode::NOT_MODIFIED && matches!(self.mode, Forward::Conditional(..))
    }

    /// Hands on a response that was not taken as a feed.
    pub fn finish_unsniffed(self, error: SniffError) -> Answer {
        match error {
            SniffError::Rejected(Rejection::OutOfMemory(_), response) => {
                self.finish(response).degraded(Degradation::Passed)
            }
            SniffError::Rejected(_, response) => self.finish(response),
            SniffError::Broken(status, cause) => error::gateway_error(self.context, status, &cause),
        }
    }

    pub fn finish(self, mut response: Response<Body>) -> Answer {
        let (context, settings, status) = (self.context, &self.context.settings, response.status());
        if let Some(relocation) = response.extensions().get::<Relocation>().filter(|_| settings.xml_redirects) {
            let mut redirect = redirect::announce(relocation, RedirectForm::Http);
            // The origin may send this redirect only to this client.
            headers::make_private(redirect.response.headers_mut());
            return redirect.after_origin_status(status);
        }
        redirect::rewrite(context, &mut response);
        if self.mode != Forward::Verbatim && (status.is_client_error() || status.is_server_error()) {
            // A feed reader would store an error page's validators.
            response.headers_mut().remove(ETAG);
            response.headers_mut().remove(LAST_MODIFIED);
        }
        let is_private = || {
            privacy::has_ambient_credentials(&context.request.headers, settings)
                || context.is_private()
                || privacy::of_answer(response.headers(), false).is_some()
        };
        let allowed = settings.compress && !settings.bypass && (settings.compress_private || !is_private());
        Answer::new(AnswerKind::Passed, self.compression.plan(response, allowed)).after_origin_status(status)
    }
}

/// The client's request as the origin is to get it.
pub fn forwarded<B>(context: &RequestContext, body: B) -> Request<B> {
    let mut request = Request::new(body);
    (*request.method_mut(), *request.version_mut()) = (context.request.method.clone(), context.request.version);
    *request.uri_mut() =
        Uri::from(context.request.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")));
    let headers = request.headers_mut();
    headers.clone_from(&context.request.headers);
    // RFC 9112 §6.3
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let hop = Hop {
        peer: context.peer,
        trusted: context.trusted,
        scheme: context.scheme,
        host: &context.host,
        version: context.request.version,
    };
    hops::forward(headers, &hop);
    hop.offer_trailers(&context.request.headers, headers);
    request
}

fn upstream_request(context: &RequestContext, mode: Forward, body: Body) -> (Request<Body>, Relay<'_>) {
    let mut request = forwarded(context, body);
    if let Some(EarlyHints(send)) = context.request.extensions.get().cloned() {
        hyper::ext::on_informational(&mut request, move |interim| {
            if interim.status() == StatusCode::EARLY_HINTS {
                send(interim.headers().clone());
            }
        });
    }
    if mode != Forward::Verbatim {
        *request.method_mut() = Method::GET;
        for name in NARROWING {
            request.headers_mut().remove(name);
        }
    }
    if let Forward::Conditional(name, value) = &mode {
        request.headers_mut().insert(name, value.clone());
    }
    let compression = Compression::prepare(&context.request.method, request.headers_mut());
    (request, Relay { context, compression, mode })
}

/// Forwards a request that has no body, and leaves the response to the caller.
pub async fn forward(context: &RequestContext, mode: Forward) -> Result<(Response<Body>, Relay<'_>), Failure> {
    let (request, relay) = upstream_request(context, mode, Body::empty());
    Ok((context.origin.send(request, &context.settings).await?, relay))
}

/// Passes a request for a feed that the cache cannot serve just now.
pub async fn whole_feed(context: &RequestContext) -> Answer {
    match forward(context, Forward::Unconditional).await {
        Ok((response, relay)) => relay.finish(response),
        Err(failure) => error::origin_failure(context, &failure),
    }
}

/// Passes any request that cannot be for a feed, with its body or its upgrade.
pub async fn with_body(context: &mut RequestContext, body: Body, reader_timeout: Duration, clock: &Clock) -> Answer {
    let reader_side = context.request.extensions.remove::<OnUpgrade>();
    let context = &*context;
    let protocol = hops::upgrade(&context.request.headers).filter(|_| reader_side.is_some());
    let was_slow = (!body.is_end_stream()).then(Arc::<AtomicBool>::default);
    let body = was_slow.clone().map_or_else(Body::empty, |was_slow| {
        Body::stream(RateCheckedUpload { body, min_rate: MinRate::new(reader_timeout), was_slow })
    });
    let (mut request, relay) = upstream_request(context, Forward::Verbatim, body);
    if let Some(protocol) = protocol {
        hops::extend(request.headers_mut(), CONNECTION, "upgrade");
        request.headers_mut().insert(UPGRADE, protocol.clone());
    }
    let mut response = match context.origin.send(request, &context.settings).await {
        Ok(response) => response,
        Err(_) if was_slow.is_some_and(|was_slow| was_slow.load(Relaxed)) => {
            return error::gateway_error(context, StatusCode::REQUEST_TIMEOUT, "the upload is too slow");
        }
        Err(failure) => return error::origin_failure(context, &failure),
    };
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return relay.finish(response);
    }
    match reader_side.filter(|_| protocol.is_some()).zip(response.extensions_mut().remove::<OnUpgrade>()) {
        Some((reader, origin)) => {
            let (clock, idle) = (clock.clone(), context.settings.stream_timeout);
            response.extensions_mut().insert(Tunnel { reader, origin, clock, idle });
            Answer::new(AnswerKind::Passed, response)
        }
        None => error::gateway_error(context, StatusCode::BAD_GATEWAY, "the origin switched protocols unasked"),
    }
}
