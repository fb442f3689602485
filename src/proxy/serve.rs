//! Answering from a feed that we keep.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};

use super::bodies::Coded;
use super::kept::{Feed, Version};
use super::refresh::{Occasion, Refreshed};
use super::reply::{self, Reply, Subject};
use super::visit::Visit;
use super::{Proxy, deltas};
use crate::config::Throttle;
use crate::core::http::coding::Offer;
use crate::core::policy::answer::{self, Decision, NoDelta};
use crate::core::policy::throttle;
use crate::core::time::{SECOND, Time};
use crate::net::body::Body;
use crate::store::StoreError;

pub enum Served {
    Answer(Response<Body>),
    /// What we know of the URL has changed.
    StartOver,
    /// We have nothing that we may serve.
    AskOrigin,
}

impl Proxy {
    pub(super) async fn serve(self: &Arc<Self>, visit: &Visit, feed: Arc<Feed>) -> Served {
        let now = self.clock.now();
        feed.note_reader(now);
        if !self.is_fresh(&feed, &visit.settings, now) {
            return Box::pin(self.serve_stale(visit, feed)).await;
        }
        self.answer(visit, &feed, now).await
    }

    async fn serve_stale(self: &Arc<Self>, visit: &Visit, feed: Arc<Feed>) -> Served {
        let settings = &visit.settings;
        let target = visit.target(feed.key.clone());
        let can_serve_stale = feed.status.can_serve_stale(settings, self.clock.now());
        let mut patience = self.clock.sleep(settings.stale_wait);
        let mut flight = self.refresh(&target, Occasion::Stale);
        let mut too_early = !flight.is_new && settings.refresh.is_some_and(|refresh| refresh.is_zero());
        let purge = self.purges.latest(feed.site);
        let (mut newest, mut extended) = (feed, false);
        loop {
            tokio::select! {
                biased;
                refreshed = flight.result() => match refreshed {
                    Some(Refreshed::Feed(feed)) if feed.is_suspended() => return Served::StartOver,
                    Some(Refreshed::Feed(feed)) => {
                        newest = feed;
                        if !std::mem::take(&mut too_early) && newest.status.purge >= purge {
                            break;
                        }
                        (flight, extended) = (self.refresh(&target, Occasion::Stale), false);
                    }
                    Some(Refreshed::Rekeyed) => return Served::StartOver,
                    Some(Refreshed::Nothing(_)) | None => return Served::AskOrigin,
                },
                () = &mut patience, if can_serve_stale => {
                    // Waiting for the next second doesn't count against stale_wait.
                    if extended || !flight.is_imminent() {
                        break;
                    }
                    (patience, extended) = (self.clock.sleep(SECOND.saturating_add(settings.stale_wait.max(SECOND))), true);
                }
            }
        }
        self.answer(visit, &newest, self.clock.now()).await
    }

    pub(super) async fn answer(self: &Arc<Self>, visit: &Visit, feed: &Arc<Feed>, now: Time) -> Served {
        let renewed = (feed.generation < visit.origin.generation)
            .then(|| self.directory.renew(feed, &visit.target(feed.key.clone())));
        let feed = renewed.as_ref().unwrap_or(feed);
        if self.fleet.is_none() {
            return self.answer_as_it_stands(visit, feed, now).await;
        }
        Box::pin(async {
            match self.catch_up_with(visit, feed, now).await {
                None => self.answer_as_it_stands(visit, feed, self.clock.now()).await,
                // With the store down, starting over would only raise the same doubt.
                Some(Refreshed::Feed(same))
                    if !same.is_suspended() && (same.id == feed.id || same.version.version_id().is_none()) =>
                {
                    self.answer_as_it_stands(visit, &same, self.clock.now()).await
                }
                Some(Refreshed::Feed(_) | Refreshed::Rekeyed) => Served::StartOver,
                Some(Refreshed::Nothing(_)) => Served::AskOrigin,
            }
        })
        .await
    }

    async fn answer_as_it_stands(self: &Arc<Self>, visit: &Visit, feed: &Arc<Feed>, now: Time) -> Served {
        visit.verdict.lock().concerns(feed);
        let status = &feed.status;
        if status.trouble.is_some() && !status.can_serve_stale(&visit.settings, now) {
            return feed
                .unreachable
                .as_ref()
                .map_or(Served::AskOrigin, |failure| Served::Answer(reply::failure(visit, failure)));
        }
        let answer = match visit.view() {
            None => self.answer_feed(visit, feed, now).await,
            Some(Ok(view)) => Box::pin(self.answer_view(visit, feed, view, now)).await,
            Some(Err(bad)) => Ok(reply::error(StatusCode::BAD_REQUEST, &bad.to_string())),
        };
        match answer {
            Ok(answer) => self.intake.outgoing.admit(answer).await.map_or(Served::AskOrigin, Served::Answer),
            Err(StoreError::VersionConflict) => {
                Box::pin(self.catch_up_with_store(visit, feed)).await;
                Served::StartOver
            }
            Err(error) => {
                tracing::error!(feed = %feed.key, "{error}; this reader gets the origin's answer");
                Served::AskOrigin
            }
        }
    }

    async fn answer_feed(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        now: Time,
    ) -> Result<Response<Body>, StoreError> {
        let reply = Reply { visit, heads: &feed.dress.heads, current: feed.current, subject: Subject::Feed, now };
        if let Some(refusal) = reply.failed_precondition() {
            return Ok(refusal);
        }
        if let Some(wait) = self.throttle(visit, feed, now) {
            return Ok(reply::too_often(visit, wait));
        }
        visit.verdict.lock().hint = feed.hint;
        match answer::choose(&visit.for_policy(), feed.current, &visit.settings, now) {
            Decision::NotModified => Ok(reply.not_modified()),
            Decision::Whole(why) => self.send(&reply, feed, deltas::Answer::Whole(why)).await,
            Decision::Delta => match self.delta(visit, feed, reply.offer(), now).await {
                Ok(items) => self.send(&reply, feed, items).await,
                Err(StoreError::VersionConflict) => Err(StoreError::VersionConflict),
                Err(error) => {
                    tracing::error!(feed = %feed.key, "{error}; this reader gets the full feed");
                    self.whole(&reply, feed, NoDelta::StoreDown).await
                }
            },
        }
    }

    /// How long this client is to wait, if it is to be refused.
    fn throttle(&self, visit: &Visit, feed: &Feed, now: Time) -> Option<Duration> {
        let (settings, headers) = (&visit.settings, &visit.request.headers);
        if settings.throttle == Throttle::Off || !throttle::is_blind(&visit.request.method, headers) {
            return None;
        }
        let wait = self.downloads.admit(visit.client, headers, feed.id, settings, now).err()?;
        visit.verdict.lock().would_throttle = settings.throttle == Throttle::DryRun;
        (settings.throttle == Throttle::On).then_some(wait)
    }

    /// For a feed that the store has another version of, unless a fetch has replaced it already.
    async fn catch_up_with_store(self: &Arc<Self>, visit: &Visit, feed: &Feed) {
        if !matches!(self.directory.get(&feed.key), Some(super::Known::Feed(known)) if known.id == feed.id) {
            return;
        }
        // A shared store may be the one that is behind.
        if self.fleet.is_none()
            || !matches!(self.settle_doubt(&visit.target(feed.key.clone())).await, Some(Refreshed::Feed(_)))
        {
            self.directory.forget(&feed.key);
        }
    }

    async fn send(&self, reply: &Reply<'_>, feed: &Feed, items: deltas::Answer) -> Result<Response<Body>, StoreError> {
        match (answer::byte_offers(&reply.visit.for_policy(), &feed.dress.heads, &reply.visit.settings), items) {
            (Some(offers), items) => Box::pin(self.smallest_answer(reply, feed, items, offers)).await,
            (None, deltas::Answer::Delta(delta)) => Ok(reply.items(delta)),
            (None, deltas::Answer::Whole(why)) => self.whole(reply, feed, why).await,
        }
    }

    pub(super) async fn whole(
        &self,
        reply: &Reply<'_>,
        feed: &Feed,
        why: NoDelta,
    ) -> Result<Response<Body>, StoreError> {
        Ok(reply.whole(self.coded_whole(feed, reply.offer_for_whole()).await?, why))
    }

    pub(super) async fn coded_whole(&self, feed: &Feed, offer: Offer) -> Result<Coded, StoreError> {
        match self.bodies.ready(feed.version.body(), offer) {
            Some(coded) => Ok(coded),
            None => Box::pin(self.encode_whole(feed, offer)).await,
        }
    }

    async fn encode_whole(&self, feed: &Feed, offer: Offer) -> Result<Coded, StoreError> {
        let (body, era) = (feed.version.body(), self.bodies.era());
        if let Some(at) = feed.version.version_id()
            && self.bodies.takes_stored(body, offer)
            && let Some(gzip) = self.store.gzipped(&feed.key, at).await?
        {
            return Ok(self.bodies.keep_stored(era, body, offer, gzip));
        }
        Ok(self.bodies.encode(body, self.document(feed).await?, offer).await)
    }

    pub(super) async fn document(&self, feed: &Feed) -> Result<Bytes, StoreError> {
        let head = match &feed.version {
            Version::Unlogged(unlogged) => return Ok(unlogged.document.clone()),
            Version::Logged(head) => head,
        };
        if let Some(plain) = self.bodies.plain(head.body) {
            return Ok(plain);
        }
        let plain = self.store.contents(&feed.key, head.at).await?.document.bytes;
        self.bodies.keep_plain(head.body, plain.clone());
        Ok(plain)
    }
}
