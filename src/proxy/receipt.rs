//! What became of a request, on its way to the statistics and the access log.

use std::time::Duration;

use http::header::{IF_MODIFIED_SINCE, USER_AGENT};
use http::request::Parts;
use http::{Method, StatusCode};

use super::Proxy;
use super::kept::Feed;
use super::visit::{Peer, Visit};
use crate::core::http::coding::{Coding, Offer};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::policy::key::FeedId;
use crate::logging::access::Asked;
use crate::stats::{ClientInfo, RequestSample};

/// Filled in by whoever makes the answer.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub outcome: AnswerKind,
    pub no_delta: Option<NoDelta>,
    pub feed: Option<FeedId>,
    pub alone: Option<OriginBaseline>,
    pub hint: Option<Duration>,
    pub forwarded: bool,
    pub would_throttle: bool,
}

impl Verdict {
    pub const OPEN: Self = Self {
        outcome: AnswerKind::Error,
        no_delta: None,
        feed: None,
        alone: None,
        hint: None,
        forwarded: false,
        would_throttle: false,
    };

    pub fn concerns(&mut self, feed: &Feed) {
        (self.feed, self.alone) = (Some(feed.account), Some(feed.status.baseline));
    }

    /// `None` where the origin's answer would have been much the same.
    fn origin_alone(&self, visit: &Visit, status: StatusCode, codings: Offer) -> Option<u64> {
        let alone = self.alone?;
        let is_conditional = visit.conditions.listed > 0 || visit.conditions.modified_since.is_some();
        let is_same = match self.outcome {
            AnswerKind::NotModified | AnswerKind::Gone | AnswerKind::Moved => alone.has_validators && is_conditional,
            AnswerKind::Whole => status != StatusCode::OK,
            AnswerKind::Delta | AnswerKind::ByteDelta | AnswerKind::Throttled => false,
            AnswerKind::View | AnswerKind::NotFound | AnswerKind::Passed | AnswerKind::Service | AnswerKind::Error => {
                true
            }
        };
        (!is_same && visit.request.method == Method::GET).then(|| alone.whole(codings.has(Coding::Gzip)))
    }
}

/// All but the size, which is known only once the answer is written.
pub struct Receipt {
    entry: RequestSample,
    asked: Option<Box<Asked>>,
}

impl Proxy {
    /// `None` if nobody wants one. There is no `visit` for a request that was refused outright.
    pub(super) fn receipt(
        &self,
        request: &Parts,
        peer: Peer,
        visit: Option<&Visit>,
        status: StatusCode,
    ) -> Option<Receipt> {
        let is_logged = self.sites.load().access.is_some();
        if self.ledger.is_none() && !is_logged {
            return None;
        }
        let unvisited = Verdict {
            outcome: if status.is_success() || status.is_redirection() {
                AnswerKind::Service
            } else {
                AnswerKind::Error
            },
            ..Verdict::OPEN
        };
        let (headers, verdict) = (&request.headers, visit.map_or(unvisited, |visit| *visit.verdict.lock()));
        let client = ClientInfo {
            address: visit.map_or(peer.address, |visit| visit.client),
            agent: headers.get(USER_AGENT).cloned(),
            sent_tag: visit.is_some_and(|visit| visit.conditions.listed > 0),
            sent_date: headers.contains_key(IF_MODIFIED_SINCE),
            wants_delta: visit.is_some_and(|visit| visit.conditions.wants_delta),
            codings: visit.map_or(Offer::IDENTITY, |visit| visit.conditions.offer),
        };
        let Verdict { outcome, no_delta, feed, hint, forwarded, would_throttle, .. } = verdict;
        let alone = visit.and_then(|visit| verdict.origin_alone(visit, status, client.codings));
        let time = self.clock.now();
        Some(Receipt {
            entry: RequestSample {
                time,
                outcome,
                no_delta,
                feed,
                sent: 0,
                alone,
                forwarded,
                would_throttle,
                hint,
                client,
            },
            asked: is_logged.then(|| Box::new(Asked::of(request, status))),
        })
    }

    /// `sent` includes the head.
    pub fn file(&self, Receipt { mut entry, asked }: Receipt, sent: u64, body: u64) {
        entry.sent = sent;
        if let Some(asked) = asked
            && let Some(access) = &self.sites.load().access
        {
            access.write(&asked, &entry, body);
        }
        if let Some(ledger) = &self.ledger {
            ledger.record(entry);
        }
    }
}
