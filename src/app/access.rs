//! A request's `Outcome`, on its way to the statistics and the access log.

use http::header::{IF_MODIFIED_SINCE, USER_AGENT};
use http::request::Parts;
use http::{Method, StatusCode};

use crate::core::http::coding::{Coding, Offer};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::time::Time;
use crate::logging::access::RequestFields;
use crate::proxy::{Answer, Outcome, Peer, RequestContext};
use crate::stats::{ClientInfo, RequestSample};

/// All that is recorded of a request but the response's size, which is known only once it is written.
pub struct AccessRecord {
    pub(super) sample: RequestSample,
    pub(super) logged: Option<Box<RequestFields>>,
}

impl AccessRecord {
    /// There is no `context` for a request that reached no upstream's rules.
    pub(super) fn new(
        answer: &Answer,
        request: &Parts,
        peer: Peer,
        context: Option<&RequestContext>,
        is_logged: bool,
        time: Time,
    ) -> Self {
        let client = ClientInfo {
            address: context.map_or(peer.address, |context| context.client),
            agent: request.headers.get(USER_AGENT).cloned(),
            sent_tag: context.is_some_and(|context| context.conditions.listed > 0),
            sent_date: request.headers.contains_key(IF_MODIFIED_SINCE),
            wants_delta: context.is_some_and(|context| context.conditions.wants_delta),
            codings: context.map_or(Offer::IDENTITY, |context| context.conditions.offer),
        };
        let Outcome { cache, kind, no_delta, degradation, feed, hint, would_throttle, missed_items, .. } =
            answer.outcome;
        let sample = RequestSample {
            time,
            status: answer.response.status(),
            outcome: kind,
            no_delta,
            degradation,
            feed,
            sent: 0,
            baseline: context.and_then(|context| baseline_size(answer, context)),
            forwarded: cache.is_forwarded(),
            would_throttle,
            missed_items,
            hint,
            client,
        };
        Self { sample, logged: is_logged.then(|| Box::new(RequestFields::of(request))) }
    }
}

/// What the origin would have sent without us, unless that would have been much the same.
fn baseline_size(Answer { response, outcome }: &Answer, context: &RequestContext) -> Option<u64> {
    let (baseline, conditions) = (outcome.baseline?, &context.conditions);
    let is_conditional = conditions.listed > 0 || conditions.modified_since.is_some();
    if outcome.lost_304 || (outcome.kind == AnswerKind::NotModified && baseline.has_validators && is_conditional) {
        return Some(baseline.not_modified.into()).filter(|size| *size > 0);
    }
    let is_same = match outcome.kind {
        AnswerKind::NotModified => false,
        AnswerKind::Gone | AnswerKind::Moved => baseline.has_validators && is_conditional,
        AnswerKind::Whole => !matches!(response.status(), StatusCode::OK | StatusCode::IM_USED),
        AnswerKind::Delta | AnswerKind::ByteDelta | AnswerKind::Throttled => false,
        AnswerKind::View | AnswerKind::NotFound | AnswerKind::Passed | AnswerKind::Service | AnswerKind::Error => true,
    };
    (!is_same && context.request.method == Method::GET).then(|| baseline.whole(conditions.offer.has(Coding::Gzip)))
}
