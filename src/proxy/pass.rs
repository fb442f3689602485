//! Passing a request through to the origin, and its answer back.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::header::{CONNECTION, CONTENT_LENGTH, ETAG, LAST_MODIFIED, TRANSFER_ENCODING, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;

use super::pace::{Pace, Paced};
use super::squeeze::Squeeze;
use super::visit::Visit;
use super::{Proxy, Tunnel, departed, reply};
use crate::config::RedirectForm;
use crate::core::feed::redirect::Relocation;
use crate::core::http::conditions::NARROWING;
use crate::core::http::hops::{self, Hop};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::{headers, privacy};
use crate::net::body::Body;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ask {
    AsItIs,
    /// For all of it. The reader's validators are ours, which the origin would misread.
    Plainly,
}

/// What it takes to hand the origin's answer to the client.
pub struct Relay<'a> {
    visit: &'a Visit,
    squeeze: Squeeze,
    ask: Ask,
}

impl Relay<'_> {
    pub fn finish(self, mut answer: Response<Body>) -> Response<Body> {
        let (visit, settings) = (self.visit, &self.visit.settings);
        if let Some(relocation) = answer.extensions().get::<Relocation>().filter(|_| settings.xml_redirects) {
            let mut redirect = departed::announce(visit, relocation, RedirectForm::Http);
            // It may be this visitor's alone.
            headers::make_private(redirect.headers_mut());
            return redirect;
        }
        if self.ask == Ask::Plainly && (answer.status().is_client_error() || answer.status().is_server_error()) {
            // A feed reader would store an error page's validators.
            answer.headers_mut().remove(ETAG);
            answer.headers_mut().remove(LAST_MODIFIED);
        }
        let is_private = || {
            privacy::has_ambient_credentials(&visit.request.headers, settings)
                || visit.is_private()
                || privacy::is_private_answer(answer.headers(), false)
        };
        let allowed = settings.compress && !settings.bypass && (settings.compress_private || !is_private());
        self.squeeze.apply(answer, allowed)
    }
}

fn upstream_request(visit: &Visit, ask: Ask, body: Body) -> (Request<Body>, Relay<'_>) {
    let mut verdict = visit.verdict.lock();
    (verdict.outcome, verdict.forwarded) = (AnswerKind::Passed, true);
    let mut request = Request::new(body);
    *request.method_mut() = if ask == Ask::Plainly { Method::GET } else { visit.request.method.clone() };
    *request.uri_mut() =
        Uri::from(visit.request.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")));
    let headers = request.headers_mut();
    headers.clone_from(&visit.request.headers);
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    let hop = Hop {
        peer: visit.peer,
        trusted: visit.trusted,
        scheme: visit.scheme,
        host: &visit.host,
        version: visit.request.version,
    };
    hops::forward(headers, &hop);
    if ask == Ask::Plainly {
        for name in NARROWING {
            headers.remove(name);
        }
    }
    let squeeze = Squeeze::prepare(&visit.request.method, headers);
    (request, Relay { visit, squeeze, ask })
}

impl Proxy {
    /// Sends a request that has no body. The error is the answer to give instead.
    pub(super) async fn forward<'a>(
        &self,
        visit: &'a Visit,
        ask: Ask,
    ) -> Result<(Response<Body>, Relay<'a>), Response<Body>> {
        let (request, relay) = upstream_request(visit, ask, Body::empty());
        match visit.origin.client.send(request, &visit.settings).await {
            Ok(answer) => Ok((answer, relay)),
            Err(failure) => Err(reply::failure(visit, &failure)),
        }
    }

    /// For a feed that we cannot serve ourselves just now.
    pub(super) async fn pass_for_feed(&self, visit: &Visit) -> Response<Body> {
        self.forward(visit, Ask::Plainly).await.map_or_else(|error| error, |(answer, relay)| relay.finish(answer))
    }

    /// For anything that cannot be a request for a feed.
    pub(super) async fn pass(&self, visit: &mut Visit, body: Incoming) -> Response<Body> {
        let reader_side = visit.request.extensions.remove::<OnUpgrade>();
        let visit = &*visit;
        let protocol = hops::upgrade(&visit.request.headers).filter(|_| reader_side.is_some());
        let was_slow = (!body.is_end_stream()).then(Arc::<AtomicBool>::default);
        let body = was_slow.clone().map_or_else(Body::empty, |was_slow| {
            Body::stream(Paced { body, pace: Pace::new(self.config().reader_timeout), was_slow })
        });
        let (mut request, relay) = upstream_request(visit, Ask::AsItIs, body);
        if let Some(protocol) = protocol {
            request.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
            request.headers_mut().insert(UPGRADE, protocol.clone());
        }
        let mut answer = match visit.origin.client.send(request, &visit.settings).await {
            Ok(answer) => answer,
            Err(_) if was_slow.is_some_and(|was_slow| was_slow.load(Relaxed)) => {
                return reply::gateway_error(visit, StatusCode::REQUEST_TIMEOUT, "the upload is too slow");
            }
            Err(failure) => return reply::failure(visit, &failure),
        };
        // Ghost marks the answer to a write in this way.
        if answer.headers().contains_key("x-cache-invalidate") && !visit.request.method.is_safe() {
            self.purge(visit.site()).await;
        }
        if answer.status() != StatusCode::SWITCHING_PROTOCOLS {
            return relay.finish(answer);
        }
        match reader_side.filter(|_| protocol.is_some()).zip(answer.extensions_mut().remove::<OnUpgrade>()) {
            Some((reader, origin)) => {
                let (clock, idle) = (self.clock.clone(), visit.settings.stream_timeout);
                answer.extensions_mut().insert(Tunnel { reader, origin, clock, idle });
                answer
            }
            None => reply::gateway_error(visit, StatusCode::BAD_GATEWAY, "the origin switched protocols unasked"),
        }
    }
}
