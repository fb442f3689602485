//! A request for a URL at which we serve no feed: it passes through, and we look at the answer.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, Response, StatusCode};
use tokio::sync::oneshot;

use super::Proxy;
use super::directory::Other;
use super::fetch::{self, Fetched, Found};
use super::intake::{Candidate, Haste, Intake, Reason};
use super::kept::Feed;
use super::pass::{Ask, Relay};
use super::refresh::{Occasion, Refreshed};
use super::reply;
use super::serve::Served;
use super::visit::Visit;
use crate::core::digest::Digest;
use crate::core::feed::Unusable;
use crate::core::http::media::MediaType;
use crate::core::policy::key::Key;
use crate::net::body::Body;

/// How long identical requests wait for the first. The URL may turn out to be a long poll.
const MEETING_WAIT: Duration = Duration::from_secs(10);

struct Meeting<'a> {
    visit: &'a Visit,
    key: Key,
    suspended: bool,
    seen: Option<Other>,
    /// The latest when the request was forwarded.
    purge: i64,
}

/// An answer that was read whole, and is a feed.
pub struct Sighted {
    pub candidate: Box<Candidate>,
    pub found: Box<Found>,
}

fn page(media: &MediaType) -> Other {
    Other::Page(Digest::of(media.essence.as_bytes()).short())
}

impl Proxy {
    pub(super) async fn meet(
        self: &Arc<Self>,
        visit: &Visit,
        key: Key,
        suspended: Option<Arc<Feed>>,
        may_wait: &mut bool,
    ) -> Served {
        let now = self.clock.now();
        if let Some(feed) = &suspended {
            feed.note_reader(now);
            visit.verdict.lock().concerns(feed);
        }
        if let Some(not_found) = self.repeat_not_found(visit, &key).await {
            return Served::Answer(not_found);
        }
        let seen = self.directory.other(&key, now);
        // Dropping `leading` lets those who wait go on.
        let (leading, led) = oneshot::channel::<()>();
        if seen.is_none() && suspended.is_none() && std::mem::take(may_wait) {
            let mut meeting = self.meetings.join(&key, |_| async move { led.await.unwrap_or_default() });
            if !meeting.is_new {
                self.clock.within(MEETING_WAIT, meeting.result()).await;
                return Served::StartOver;
            }
            if self.directory.get(&key).is_some() {
                return Served::StartOver;
            }
        }

        let conditions = &visit.conditions;
        let names_ours = match &suspended {
            Some(feed) => {
                let is_foreign = conditions.tags.is_empty()
                    && (conditions.listed > 0 || conditions.modified_since > feed.current.date);
                !is_foreign && !visit.request.headers.contains_key(http::header::RANGE)
            }
            None => conditions.tags.iter().any(|named| named.weak),
        };
        let purge = self.purges.latest(key.site());
        let served = match self.forward(visit, if names_ours { Ask::Plainly } else { Ask::AsItIs }).await {
            Ok((answer, relay)) => {
                if answer.status() == StatusCode::NOT_FOUND {
                    self.missing.suspect(&key, suspended.is_some());
                }
                let has_body = names_ours || visit.request.method == Method::GET;
                self.look_at(
                    Meeting { visit, key, suspended: suspended.is_some(), seen, purge },
                    answer,
                    has_body,
                    relay,
                )
                .await
            }
            Err(error) => Served::Answer(error),
        };
        drop(leading);
        served
    }

    async fn look_at(
        self: &Arc<Self>,
        meeting: Meeting<'_>,
        answer: Response<Body>,
        has_body: bool,
        relay: Relay<'_>,
    ) -> Served {
        let media = MediaType::of(answer.headers());
        let is_open = matches!(meeting.seen, None | Some(Other::Unsettled | Other::Waiting));
        let (other, answer) = match answer.status() {
            StatusCode::OK if has_body => {
                let is_settled = meeting.seen == Some(Other::TooLarge)
                    || (meeting.seen == Some(page(&media)) && !media.suggests_feed());
                if is_settled {
                    return Served::Answer(relay.finish(answer));
                }
                match self.sight(meeting.visit, answer).await {
                    Ok(mut sighted) => {
                        let share = std::mem::take(&mut sighted.candidate.share);
                        return match self.adopt(meeting, sighted).await {
                            Served::Answer(answer) => Served::Answer(share.until_sent(answer).await),
                            served => served,
                        };
                    }
                    Err((Reason::NotFeed, answer)) => (page(&media), answer),
                    Err((Reason::TooLarge, answer)) => (Other::TooLarge, answer),
                    Err((Reason::Unclear | Reason::TooSlow | Reason::NoRoom | Reason::Redirect, answer)) => {
                        (Other::Unsettled, answer)
                    }
                }
            }
            _ if !is_open => return Served::Answer(relay.finish(answer)),
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::IM_USED | StatusCode::NOT_MODIFIED
                if media.may_be_feed() =>
            {
                match self.fetch_for(&meeting, Occasion::Sighting).await {
                    Ok(served) => return served,
                    Err(later @ (Other::Busy(_) | Other::Waiting)) => (later, answer),
                    // Whatever it is, asking again at each conditional request would double the origin's load.
                    Err(_) => (Other::Unshared, answer),
                }
            }
            _ => (Other::Unsettled, answer),
        };
        self.directory.put_other(&meeting.key, other, self.clock.now());
        Served::Answer(relay.finish(answer))
    }

    /// Reads a 200 that a client waits for. The error has the answer to relay instead.
    pub(super) async fn sight(
        &self,
        visit: &Visit,
        answer: Response<Body>,
    ) -> Result<Sighted, (Reason, Response<Body>)> {
        match self.take_in(answer, &visit.settings, Haste::ReaderWaits).await {
            Intake::Other(reason, answer) => Err((reason, answer)),
            Intake::Broken(status, cause) => Err((Reason::Unclear, reply::gateway_error(visit, status, &cause))),
            Intake::Candidate(candidate) => match self.examine(&candidate, &visit.settings, None).await {
                Ok(found) => Ok(Sighted { candidate, found }),
                Err(Unusable::NotFeed) => Err((Reason::NotFeed, candidate.into_response())),
                Err(Unusable::Empty | Unusable::CutShort) => Err((Reason::Unclear, candidate.into_response())),
            },
        }
    }

    /// Starts keeping a feed that a reader's request brought to light, if it may be shared.
    async fn adopt(self: &Arc<Self>, meeting: Meeting<'_>, sighted: Sighted) -> Served {
        let visit = meeting.visit;
        let occasion = match fetch::objection(&visit.target(meeting.key.clone()), &sighted.found.headers) {
            Some(Fetched::Varies(names)) => {
                self.directory.put_varies(meeting.key.unvaried(), names);
                return Served::StartOver;
            }
            // The reader's own cookie, which is to be ignored, may be why the answer is private.
            Some(_) if !visit.request.headers.contains_key(http::header::COOKIE) => None,
            None if visit.is_like_our_fetch() && !meeting.suspended => {
                Some(Occasion::Delivery(sighted.found.clone(), meeting.purge))
            }
            _ => (!matches!(meeting.seen, Some(Other::Unshared | Other::Busy(_)))).then_some(Occasion::Sighting),
        };
        let other = match occasion {
            Some(occasion) => match self.fetch_for(&meeting, occasion).await {
                Ok(served) => return served,
                Err(other) => Some(other),
            },
            None => meeting.seen.is_none().then_some(Other::Unsettled),
        };
        if let Some(other) = other {
            self.directory.put_other(&meeting.key, other, self.clock.now());
        }
        Served::Answer(self.answer_from_own_copy(visit, sighted).await)
    }

    /// Answers from our own fetch. The error is what that found instead of a feed to share.
    async fn fetch_for(self: &Arc<Self>, meeting: &Meeting<'_>, occasion: Occasion) -> Result<Served, Other> {
        if !meeting.suspended && !self.admits(&meeting.key, meeting.seen).await {
            return Err(Other::Waiting);
        }
        // The reader has an answer from the origin already, so it need not sit out our own fetch.
        let settings = &meeting.visit.settings;
        let mut flight = self.refresh(&meeting.visit.target(meeting.key.clone()), occasion);
        let Some(refreshed) = self.clock.within(settings.stale_wait.max(MEETING_WAIT / 2), flight.result()).await
        else {
            return Err(Other::Busy(self.clock.now() + settings.origin_timeout));
        };
        match refreshed {
            Some(Refreshed::Feed(feed)) if !feed.is_suspended() => {
                Ok(self.answer(meeting.visit, &feed, self.clock.now()).await)
            }
            Some(Refreshed::Feed(feed)) if feed.status.trouble.is_none() => Err(Other::Unshared),
            Some(Refreshed::Rekeyed) => Ok(Served::StartOver),
            Some(Refreshed::Nothing(other)) => Err(other),
            Some(Refreshed::Feed(feed)) => Err(Other::after_trouble(&feed.status)),
            None => Err(Other::Unsettled),
        }
    }
}
