//! Responses of our own that are a line of text. They have no validators, because feed readers would store those.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::context::{BadRequest, RequestContext};
use super::outcome::{Answer, OriginStatus};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::redact;
use crate::net::upstream::Failure;

const BUSY_FOR: Duration = Duration::from_secs(10);

pub fn text(kind: AnswerKind, status: StatusCode, message: &str) -> Answer {
    let mut response = Response::new(Bytes::from(format!("{message}\n")).into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Answer::new(kind, response)
}

pub fn error(status: StatusCode, message: &str) -> Answer {
    text(AnswerKind::Error, status, message)
}

pub fn bad_request(why: &BadRequest) -> Answer {
    error(why.status(), &why.to_string())
}

/// RFC 6585 §4
pub fn too_many_requests(wait: Duration) -> Answer {
    let message = "This feed has not changed. Send If-None-Match, or ask less often.";
    let mut answer = text(AnswerKind::Throttled, StatusCode::TOO_MANY_REQUESTS, message);
    answer.response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
    answer.outcome.hint = Some(wait);
    answer
}

/// RFC 9110 §15.6.4
pub fn retry_later(message: &str, wait: Duration) -> Answer {
    retry_later_with(StatusCode::SERVICE_UNAVAILABLE, message, wait)
}

/// The reader keeps its tag, and so loses no item, as it could with the origin's own answer.
pub fn busy(cause: Degradation) -> Answer {
    retry_later("This server is busy with other feeds.", BUSY_FOR).degraded(cause)
}

pub fn retry_later_with(status: StatusCode, message: &str, wait: Duration) -> Answer {
    let mut answer = error(status, message);
    answer.response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
    answer
}

/// RFC 5842 §7.2
pub fn looped(context: &RequestContext) -> Answer {
    let upstream = &context.origin.upstream.authority;
    let cause =
        format!("a request has looped: the upstream {upstream} leads back here. Point `url` at the site itself");
    gateway_error(context, StatusCode::LOOP_DETECTED, &cause)
}

pub fn origin_failure(context: &RequestContext, failure: &Failure) -> Answer {
    let mut answer = gateway_error(context, failure.status(), &failure.to_string());
    answer.outcome.origin_status = Some(OriginStatus::NoResponse);
    answer
}

/// The cause goes to the log, and not to the client.
pub fn gateway_error(context: &RequestContext, status: StatusCode, cause: &str) -> Answer {
    let path = redact::target(context.request.uri.path());
    tracing::warn!(host = ?context.host, ?path, status = status.as_u16(), "{cause}");
    error(status, status.canonical_reason().unwrap_or_default())
}
