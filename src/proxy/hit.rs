//! Answers a request for a cached feed, after a refresh if the feed is stale.

use std::sync::Arc;

use http::{Method, StatusCode};

use super::context::RequestContext;
use super::error;
use super::outcome::{Answer, Attempt, CacheStatus, OriginStatus, PassReason, StaleReason};
use super::reply::{Reply, Resource};
use super::view::ViewHandler;
use crate::config::Throttle;
use crate::core::http::coding::Coding;
use crate::core::policy::answer::{self, Decision, NoDelta};
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::status::Demand;
use crate::core::policy::throttle::{self, DownloadLimiter};
use crate::core::time::Time;
use crate::core::view::View;
use crate::engine::{
    CachedFeed, Coordinator, Engine, EngineError, FeedCache, Fetcher, OutgoingBodies, Refresher, RenderRequest,
    Renderer, Representation, Revalidation,
};
use crate::jobs::backfill::Backfill;
use crate::runtime::clock::Clock;

pub struct HitHandler {
    cache: Arc<FeedCache>,
    fetcher: Arc<Fetcher>,
    refresher: Arc<Refresher>,
    renderer: Arc<Renderer>,
    coordinator: Coordinator,
    views: ViewHandler,
    downloads: DownloadLimiter,
    outgoing: Arc<OutgoingBodies>,
    /// There are statistics, in which to count the items that readers miss.
    counts_missed: bool,
    clock: Clock,
}

/// Whether the request is going to get a body if `feed` is still current.
pub fn wants_body(context: &RequestContext, feed: &CachedFeed, now: Time) -> bool {
    let gets_304 = match context.view() {
        // Only making a view shows whether it has changed, so one that is asked for conditionally is taken not to have.
        Some(_) => answer::bases(&context.conditions).next().is_some(),
        None => context.decide(feed, now) == Decision::NotModified,
    };
    context.request.method == Method::GET && !gets_304
}

impl HitHandler {
    pub fn new(engine: &Engine, backfill: Arc<Backfill>) -> Self {
        Self {
            cache: engine.cache.clone(),
            fetcher: engine.fetcher.clone(),
            refresher: engine.refresher.clone(),
            renderer: engine.renderer.clone(),
            coordinator: engine.coordinator.clone(),
            views: ViewHandler { views: engine.renderer.views.clone(), backfill, clock: engine.clock.clone() },
            downloads: DownloadLimiter::default(),
            outgoing: engine.outgoing.clone(),
            counts_missed: engine.upstreams.config().statistics().is_some(),
            clock: engine.clock.clone(),
        }
    }

    pub async fn on_hit(&self, context: &RequestContext, mut feed: Arc<CachedFeed>) -> Attempt {
        let (mut now, mut status) = (self.clock.now(), CacheStatus::Hit);
        let is_second = feed.mark_requested(now);
        if let Some(demand) = self.unmet_demand(context, &feed, now) {
            let target = context.target(feed.key.clone());
            (feed, status) = match Box::pin(self.refresher.revalidate(&target, feed, demand)).await {
                Revalidation::Done(feed) => (feed, CacheStatus::Revalidated),
                Revalidation::TimedOut(feed) => (feed, CacheStatus::Stale(StaleReason::OriginSlow)),
                Revalidation::Superseded => return Attempt::RETRY,
                Revalidation::Unavailable => return Attempt::Pass(PassReason::Unavailable),
            };
            now = self.clock.now();
        } else if is_second {
            self.refresher.follow(&context.target(feed.key.clone()), Arc::clone(&feed));
        }
        self.serve(context, feed, status, now).await
    }

    /// What this request needs of the origin, unless `feed` will do as it is.
    fn unmet_demand(&self, context: &RequestContext, feed: &CachedFeed, now: Time) -> Option<Demand> {
        let is_met = |demand| self.cache.satisfies(feed, demand, &context.settings, now);
        let needs_gzip = context.conditions.offer.has(Coding::Gzip) && self.fetcher.needs_gzip(Some(feed));
        if is_met(Demand::Body { needs_gzip }) {
            return None;
        }
        let demand = if wants_body(context, feed, now) { Demand::Body { needs_gzip } } else { Demand::Validation };
        (!is_met(demand)).then_some(demand)
    }

    /// Answers from `feed` without regard to its freshness.
    pub async fn serve(
        &self,
        context: &RequestContext,
        mut feed: Arc<CachedFeed>,
        mut status: CacheStatus,
        mut now: Time,
    ) -> Attempt {
        if feed.generation != context.origin.generation {
            feed = self.cache.reconfigure(&feed, &context.target(feed.key.clone()));
        }
        if self.coordinator.may_be_behind(&feed, &context.conditions) {
            let gets_304 = context.decide(&feed, now) == Decision::NotModified;
            let target = context.target(feed.key.clone());
            feed = match Box::pin(self.refresher.catch_up(target, &feed, &context.conditions, gets_304)).await {
                Revalidation::Done(feed) | Revalidation::TimedOut(feed) => feed,
                Revalidation::Superseded => return Attempt::Retry { was_forwarded: status.is_forwarded() },
                Revalidation::Unavailable => return Attempt::Pass(PassReason::Unavailable),
            };
            now = self.clock.now();
        }
        let is_failing = feed.status.trouble.is_some();
        let answer = match context.view() {
            // The last good version is served for `stale_if_error`, and no longer (RFC 5861 §4).
            _ if is_failing && !feed.status.can_serve_stale(&context.settings, now) => match &feed.unreachable {
                Some(failure) => Ok(error::origin_failure(context, failure)),
                None => return Attempt::Pass(PassReason::Unavailable),
            },
            Some(Err(bad)) => Ok(error::error(StatusCode::BAD_REQUEST, &bad.to_string())),
            view => self.answer_in_turn(context, &feed, view.and_then(Result::ok), now).await,
        };
        let Answer { response, mut outcome } = match answer {
            Ok(answer) => answer,
            Err(error) if error.is_conflict() => {
                Box::pin(self.refresher.resolve_conflict(context.target(feed.key.clone()), &feed)).await;
                return Attempt::Retry { was_forwarded: status.is_forwarded() };
            }
            Err(EngineError::OutOfMemory(_)) => error::busy(Degradation::Refused),
            Err(error) => {
                tracing::error!(feed = %feed.key, "{error}; this reader gets the origin's answer");
                return Attempt::Pass(PassReason::Error);
            }
        };
        if is_failing && !status.is_forwarded() && outcome.kind != AnswerKind::Error {
            status = CacheStatus::Stale(StaleReason::OriginFailing);
        }
        outcome.degradation = outcome.degradation.or(match status {
            CacheStatus::Stale(StaleReason::OriginSlow) => Some(Degradation::Slow),
            CacheStatus::Stale(StaleReason::OriginFailing) => Some(Degradation::Failing),
            _ => None,
        });
        (outcome.cache, outcome.feed, outcome.baseline) = (status, Some(feed.id), Some(feed.status.baseline));
        outcome.origin_status = match feed.status.origin_status {
            None if is_failing => Some(OriginStatus::NoResponse),
            status => status.map(OriginStatus::Responded),
        };
        outcome.ttl = (outcome.kind != AnswerKind::Error).then(|| feed.status.ttl(&context.settings, now));
        outcome.lost_304 = matches!(outcome.kind, AnswerKind::Whole | AnswerKind::Delta)
            && feed.status.validation.is_named_by(&context.request.headers, &context.conditions);
        Attempt::Answered(Answer { response, outcome })
    }

    /// Makes the answer, and finds room for its body. If that has to be waited for, the answer is then made again.
    async fn answer_in_turn(
        &self,
        context: &RequestContext,
        feed: &Arc<CachedFeed>,
        view: Option<View>,
        now: Time,
    ) -> Result<Answer, EngineError> {
        let mut room = None;
        loop {
            let mut answer = match view {
                None => self.answer_feed(context, feed, now).await?,
                Some(view) => Box::pin(self.views.answer(context, feed, view, now)).await?,
            };
            // With room in hand, no body is turned away.
            let Err(lacking) = self.outgoing.admit(&mut answer.response, room.take()).await else { return Ok(answer) };
            drop(answer);
            room = Some(Box::pin(self.outgoing.wait_for_room(lacking)).await?);
        }
    }

    async fn answer_feed(
        &self,
        context: &RequestContext,
        feed: &Arc<CachedFeed>,
        now: Time,
    ) -> Result<Answer, EngineError> {
        let (settings, request, headers) = (&context.settings, &context.request, &feed.headers.response);
        let reply = Reply { context, headers, current: context.current(feed), resource: Resource::Feed, now };
        if let Some(refusal) = reply.failed_precondition() {
            return Ok(refusal);
        }
        let mut would_throttle = false;
        if settings.throttle != Throttle::Off
            && throttle::is_unconditional(&request.method, &request.headers)
            && let Err(wait) = self.downloads.admit(context.client, &request.headers, feed.digest, settings, now)
        {
            if settings.throttle == Throttle::On {
                return Ok(error::too_many_requests(wait));
            }
            would_throttle = true;
        }
        let mut answer = match context.decide(feed, now) {
            Decision::NotModified => reply.not_modified(),
            Decision::Delta => self.answer_with_body(&reply, feed, None).await?,
            Decision::Whole(why) => self.answer_with_body(&reply, feed, Some(why)).await?,
        };
        let is_226 = answer.response.status() == StatusCode::IM_USED;
        // A 226 has no `max-age`, and so carries no hint.
        (answer.outcome.hint, answer.outcome.would_throttle) = (feed.hint.filter(|_| !is_226), would_throttle);
        Ok(answer)
    }

    async fn answer_with_body(
        &self,
        reply: &Reply<'_>,
        feed: &Arc<CachedFeed>,
        no_delta: Option<NoDelta>,
    ) -> Result<Answer, EngineError> {
        let &Reply { context, headers, current, now, .. } = reply;
        let (settings, may_add_items) = (&context.settings, current.whole_only.is_none() && !context.wants_full());
        let request = RenderRequest {
            conditions: &context.conditions,
            settings,
            no_delta,
            needs_mark: context.for_policy().needs_mark(settings),
            short_feed: current.short_feed,
            catches_up: may_add_items && answer::catches_up_all(settings),
            codings: reply.codings(),
            codings_for_whole: reply.codings_for_whole(),
            byte_offers: answer::byte_offers(&context.for_policy(), current, headers, settings),
            now,
        };
        let mut answer = match self.renderer.render(feed, &request).await? {
            Representation::Items(delta) => return Ok(reply.items(delta)),
            Representation::Whole(body, why) => reply.whole(body, why),
            Representation::Superset(body, why, superset) => reply.superset(body, why, superset),
            Representation::Dictionary(form, bytes) => reply.with_dictionary(form, bytes),
            Representation::Vcdiff(base, form, bytes) => reply.vcdiff(base, form, bytes),
        };
        if self.counts_missed && may_add_items && !request.catches_up && context.request.method == Method::GET {
            answer.outcome.missed_items = self.renderer.catch_ups.missed(feed, &request).await.unwrap_or(0) as u64;
        }
        Ok(answer)
    }
}
