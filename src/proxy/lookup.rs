//! Looks a URL up in the store. Most such URLs are pages, so if the store is slow the request is forwarded meanwhile.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{FusedFuture, FutureExt};
use http::header::ACCEPT;
use tokio::sync::Semaphore;

use super::context::RequestContext;
use super::miss::{MissHandler, looks_like_poll};
use super::outcome::Attempt;
use crate::core::http::list;
use crate::core::http::media::MediaType;
use crate::core::policy::key::Key;
use crate::engine::{CachedFeed, Engine, FeedCache};
use crate::runtime::clock::Clock;

/// No page waits longer than this for the store.
pub const STORE_WAIT: Duration = Duration::from_millis(25);
/// So many requests that look like polls may be forwarded ahead of the store, since a page may be named like a feed. With
/// no limit, a crowd after a restart would download every stored feed from the origin at once.
const MAX_FORWARDED_POLLS: usize = 16;

pub struct StoreLookup {
    forwarded_polls: Semaphore,
    cache: Arc<FeedCache>,
    clock: Clock,
}

impl StoreLookup {
    pub fn new(engine: &Engine) -> Self {
        let (cache, clock) = (engine.cache.clone(), engine.clock.clone());
        Self { forwarded_polls: Semaphore::new(MAX_FORWARDED_POLLS), cache, clock }
    }

    /// The error is the result of having forwarded the request.
    pub async fn resolve(
        &self,
        context: &RequestContext,
        unvaried: &Key,
        misses: &MissHandler,
        may_coalesce: &mut bool,
    ) -> Result<(Key, Option<Arc<CachedFeed>>), Box<Attempt>> {
        let mut lookup = pin!(self.cache.resolve(unvaried, &context.request.headers, |key| context.target(key)));
        // These are for a feed, and the origin's answer would cost them their tag.
        if context.conditions.wants_delta || !context.conditions.tags.is_empty() || context.view().is_some() {
            return Ok(lookup.await);
        }
        if let Some(resolved) = self.clock.within(STORE_WAIT, &mut lookup).await {
            return Ok(resolved);
        }
        let is_poll = looks_like_poll(context, unvaried);
        let _permit = if is_poll && !prefers_html(context) {
            tokio::select! {
                biased;
                resolved = &mut lookup => return Ok(resolved),
                permit = self.forwarded_polls.acquire() => permit.ok(),
            }
        } else {
            None
        };
        let mut lookup = lookup.fuse();
        let attempt = tokio::select! {
            biased;
            resolved @ (_, Some(_)) = &mut lookup => return Ok(resolved),
            attempt = misses.on_miss(context, unvaried.clone(), None, may_coalesce) => attempt,
        };
        let has_failed = matches!(&attempt, Attempt::Answered(answer) if answer.response.status().is_server_error());
        // A stored feed is served while its origin fails.
        if has_failed
            && is_poll
            && !lookup.is_terminated()
            && let resolved @ (_, Some(_)) = lookup.await
        {
            return Ok(resolved);
        }
        Err(Box::new(attempt))
    }
}

fn prefers_html(context: &RequestContext) -> bool {
    list::members(&context.request.headers, &ACCEPT).take(1).any(|first| MediaType::parse(first).essence == "text/html")
}
