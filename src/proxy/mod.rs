//! Routes each request to the handler that answers it. The proxy has handles to the engine, and stores no feed itself.
//!
//! | Request | Handler |
//! |---|---|
//! | For a cached feed | `hit` |
//! | For a cached feed that the origin may send otherwise to this client | `variants` |
//! | For a URL where no feed is cached | `miss` |
//! | With credentials | `private` |
//! | That cannot be for a feed | `pass` |
//! | A purge | `purge` |
//! | For a feed that has ended or moved | `redirect` |

pub mod cache_status;
mod compression;
mod context;
mod error;
mod hit;
mod lookup;
mod min_rate;
mod miss;
mod not_found;
mod outcome;
mod pass;
mod private;
mod purge;
mod redirect;
mod reply;
mod tunnel;
mod variants;
mod view;

use std::sync::Arc;

pub use context::{Peer, RequestContext, Route};
pub use error::bad_request;
use hit::HitHandler;
use lookup::StoreLookup;
pub use min_rate::MinRate;
use miss::MissHandler;
pub use outcome::{Answer, CacheStatus, Outcome};
use outcome::{Attempt, PassReason};
use pass::Downloads;
pub use pass::EarlyHints;
use private::PrivateHandler;
use purge::PurgeHandler;
pub use tunnel::Tunnel;
use variants::VariantHandler;

use crate::core::http::invalidate;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::degradation::Degradation;
use crate::engine::{Engine, FeedCache, MAX_ATTEMPTS, Upstreams};
use crate::jobs::backfill::Backfill;
use crate::net::body::Body;
use crate::runtime::clock::Clock;

pub struct Proxy {
    hits: Arc<HitHandler>,
    variants: Arc<VariantHandler>,
    misses: MissHandler,
    store: StoreLookup,
    private: Arc<PrivateHandler>,
    purges: Arc<PurgeHandler>,
    downloads: Downloads,
    cache: Arc<FeedCache>,
    upstreams: Arc<Upstreams>,
    clock: Clock,
}

impl Proxy {
    pub fn new(engine: &Engine, backfill: Arc<Backfill>) -> Self {
        let (hits, private) = (Arc::new(HitHandler::new(engine, backfill)), Arc::new(PrivateHandler::new(engine)));
        let variants = Arc::new(VariantHandler::new(engine, hits.clone(), private.clone()));
        Self {
            misses: MissHandler::new(engine, hits.clone(), private.clone(), variants.clone()),
            store: StoreLookup::new(engine),
            variants,
            hits,
            private,
            purges: Arc::new(PurgeHandler::new(engine)),
            downloads: Downloads::new(engine),
            cache: engine.cache.clone(),
            upstreams: engine.upstreams.clone(),
            clock: engine.clock.clone(),
        }
    }

    pub async fn handle(&self, context: &mut RequestContext, body: impl Into<Body>) -> Answer {
        let body = body.into();
        // The slow paths are boxed, so that the future for a hit stays small.
        let answer = if context.has_looped() {
            error::looped(context)
        } else if let Some(permission) = self.purges.permission(context) {
            Box::pin(self.purges.answer(context, permission, body)).await
        } else if let Some(relocation) = redirect::configured(context) {
            let has_statistics = self.upstreams.config().statistics().is_some();
            Box::pin(redirect::answer(context, relocation, has_statistics.then_some(&*self.cache), &self.clock)).await
        } else if let Some(reason) = context.pass_reason(&body) {
            let reader_timeout = self.upstreams.current().config.reader_timeout;
            let passed = Box::pin(pass::with_body(context, body, reader_timeout, &self.clock)).await;
            if !context.request.method.is_safe() && invalidate::concerns_feeds(passed.response.headers()) {
                Box::pin(self.purges.after_write(context)).await;
            }
            passed.with_status(CacheStatus::Pass(reason))
        } else if let Some(cause) = context.why_private() {
            Box::pin(self.private.answer(context, cause)).await.with_status(CacheStatus::Pass(PassReason::Private))
        } else {
            self.look_up(context).await
        };
        if answer.outcome.kind == AnswerKind::Passed { Box::pin(self.downloads.begin(answer)).await } else { answer }
    }

    /// Answers a public GET or HEAD: from the cache if it can, and from the origin otherwise.
    async fn look_up(&self, context: &RequestContext) -> Answer {
        let unvaried = context.key();
        let (mut subject, mut is_miss, mut may_coalesce, mut attempts) = (None, false, true, 0);
        let mut answer = loop {
            let resolved = match self.cache.resolve_in_memory(&unvaried, &context.request.headers) {
                Some(resolved) => Ok(resolved),
                None => Box::pin(self.store.resolve(context, &unvaried, &self.misses, &mut may_coalesce)).await,
            };
            if let Ok((_, Some(feed))) = &resolved {
                subject = Some((feed.id, feed.status.baseline));
            }
            let attempt = match resolved {
                Ok((_, Some(feed))) if !feed.is_suspended() && self.variants.applies(context, &feed) => {
                    Box::pin(self.variants.answer(context, feed)).await
                }
                Ok((_, Some(feed))) if !feed.is_suspended() => self.hits.on_hit(context, feed).await,
                Ok((key, suspended)) => Box::pin(self.misses.on_miss(context, key, suspended, &mut may_coalesce)).await,
                Err(forwarded) => *forwarded,
            };
            attempts += 1;
            let reason = match attempt {
                Attempt::Answered(answer) => break answer,
                Attempt::Retry { was_forwarded } if attempts < MAX_ATTEMPTS => {
                    is_miss |= was_forwarded;
                    continue;
                }
                Attempt::Retry { .. } if context.conditions.wants_delta && !context.conditions.tags.is_empty() => {
                    break error::busy(Degradation::Contended);
                }
                Attempt::Retry { .. } => PassReason::Contended,
                Attempt::Pass(reason) => reason,
            };
            break Box::pin(pass::whole_feed(context)).await.with_status(CacheStatus::Pass(reason));
        };
        let outcome = &mut answer.outcome;
        if let Some((feed, baseline)) = subject {
            outcome.feed.get_or_insert(feed);
            outcome.baseline.get_or_insert(baseline);
        }
        if is_miss && !outcome.cache.is_forwarded() {
            outcome.cache = CacheStatus::Miss;
        }
        answer
    }
}
