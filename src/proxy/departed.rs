//! Feeds that have ended or moved.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Response, StatusCode};

use super::Proxy;
use super::directory::{Known, Other};
use super::visit::Visit;
use crate::config::RedirectForm;
use crate::core::feed::redirect::Relocation;
use crate::core::policy::answer_kind::AnswerKind;
use crate::net::body::Body;

/// Without a limit a browser keeps a 301 or a 410 for good, and a mistaken rule could not be taken back.
const CACHED: HeaderValue = HeaderValue::from_static("max-age=86400");

/// The body is the XML form in either case, for readers that look at nothing else.
pub fn announce(visit: &Visit, relocation: &Relocation, form: RedirectForm) -> Response<Body> {
    let mut answer = Response::new(Body::from(Bytes::from(relocation.document())));
    answer.headers_mut().extend([(CONTENT_TYPE, HeaderValue::from_static("text/xml")), (CACHE_CONTROL, CACHED)]);
    let (outcome, status, location) = match relocation {
        Relocation::Ended => (AnswerKind::Gone, StatusCode::GONE, None),
        Relocation::Moved(url) => (AnswerKind::Moved, StatusCode::MOVED_PERMANENTLY, HeaderValue::try_from(url).ok()),
    };
    if form == RedirectForm::Http {
        *answer.status_mut() = status;
        answer.headers_mut().extend(location.map(|location| (LOCATION, location)));
    }
    visit.verdict.lock().outcome = outcome;
    answer
}

/// What the configuration says of this address.
pub fn configured(visit: &Visit) -> Option<Relocation> {
    if !visit.settings.has_left() {
        return None;
    }
    let Some(destination) = &visit.settings.moved_to else { return Some(Relocation::Ended) };
    let uri = &visit.request.uri;
    let location = destination.location(uri.path(), uri.query());
    // A rule for every host also covers the new address, which must not be sent to itself.
    let is_here = visit.key().at(uri.path()).public_url() == location.split('?').next().unwrap_or_default();
    let is_same_query = location.split_once('?').map(|(_, query)| query) == uri.query();
    (!(is_here && is_same_query)).then_some(Relocation::Moved(location))
}

impl Proxy {
    pub(super) async fn answer_departed(&self, visit: &Visit, relocation: Relocation) -> Response<Body> {
        // The statistics compare with the feed that used to be here.
        if self.ledger.is_some() && !visit.is_private() {
            match self.resolve(visit, &visit.key()).await {
                (_, Some(Known::Feed(feed))) => visit.verdict.lock().concerns(&feed),
                (key, _) => {
                    self.directory.put_other(&key, Other::Unsettled, self.clock.now());
                    visit.verdict.lock().feed = Some(key.id());
                }
            }
        }
        announce(visit, &relocation, visit.settings.redirect_form)
    }
}
