//! One revalidation of a feed with its origin (RFC 9111 §4.3), and what the result does to the feed's status.

use std::sync::Arc;

use super::commit::{CommitResult, Committer, FetchNotes};
use crate::core::feed::Unusable;
use crate::core::history;
use crate::core::policy::headers;
use crate::core::policy::status::Demand;
use crate::core::policy::unshared::Unshared;
use crate::core::policy::validation::Validators;
use crate::core::time::Time;
use crate::engine::cache::{FeedCache, NegativeEntry, RefreshResult};
use crate::engine::events::{FeedEvent, Listeners};
use crate::engine::feed::CachedFeed;
use crate::engine::fetcher::{FetchResult, FetchedFeed, Fetcher, Rejection};
use crate::engine::memory::LARGE_BODY;
use crate::engine::target::Target;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Progress, Stage};
use crate::store::{FetchState, StateUpdate};

/// A title is cut to this many characters for the listeners.
const MAX_TITLE: usize = 200;

pub enum RefreshReason {
    Stale(Demand),
    /// A request that was forwarded showed that there is, or may be, a feed.
    Miss,
    /// Such a request got the very response that our own fetch would. It was sent after the purge with this stamp.
    MissWithFeed {
        feed: Box<FetchedFeed>,
        purge: i64,
    },
    /// The cached feed may be behind, however fresh it is.
    Resync,
    /// The archive has been filled, and the feed has to link to it if it has pages.
    Backfilled {
        has_pages: bool,
    },
}

impl RefreshReason {
    pub(super) fn demand(&self) -> Demand {
        if let Self::Stale(demand) = self { *demand } else { Demand::Background }
    }

    /// The feed that a request got after this purge. Any other is dropped, so that its memory is free for a fetch.
    fn into_feed(self, after_purge: Option<i64>) -> Option<Box<FetchedFeed>> {
        match self {
            Self::MissWithFeed { feed, purge } if Some(purge) == after_purge => Some(feed),
            _ => None,
        }
    }
}

pub struct Revalidator {
    cache: Arc<FeedCache>,
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) committer: Committer,
    listeners: Arc<Listeners>,
    clock: Clock,
}

impl Revalidator {
    pub fn new(
        cache: Arc<FeedCache>,
        fetcher: Arc<Fetcher>,
        committer: Committer,
        listeners: Arc<Listeners>,
        clock: Clock,
    ) -> Self {
        Self { cache, fetcher, committer, listeners, clock }
    }

    /// `is_in_doubt` says that a shared store could not confirm `cached`, so that it may be behind however fresh it is.
    pub(super) async fn revalidate(
        &self,
        target: &Target,
        cached: Option<Arc<CachedFeed>>,
        reason: RefreshReason,
        is_in_doubt: bool,
        progress: &Progress,
    ) -> RefreshResult {
        let (before, now) = (cached.as_deref(), self.clock.now());
        let mut state = before.map_or_else(FetchState::default, CachedFeed::fetch_state);
        // These two reasons can arise in the background, so they are no sign of a reader.
        let keeps_last_read = matches!(reason, RefreshReason::Stale(_) | RefreshReason::Resync);
        state.status.last_read = before.filter(|_| keeps_last_read).map_or(now, CachedFeed::last_read);
        let demand = reason.demand();
        state.status.asked_once = before.is_none() || (state.status.asked_once && demand == Demand::Background);
        let latest_purge = self.cache.purges.latest(target.key.site());
        if latest_purge > state.status.purge {
            // After a purge the origin's validators are not believed.
            (state.status.purge, state.status.validation.verified) = (latest_purge, Time::default());
        }
        if let RefreshReason::Backfilled { has_pages } = reason {
            state.status.filled = Some(has_pages);
        }

        let may_skip = match reason {
            RefreshReason::Stale(_) => !is_in_doubt,
            RefreshReason::Miss | RefreshReason::MissWithFeed { .. } => true,
            RefreshReason::Resync | RefreshReason::Backfilled { .. } => false,
        };
        let mut validators = before.and_then(|feed| conditions(target, feed, &state, demand, now));
        let mut fetched = match (reason.into_feed(before.is_none().then_some(latest_purge)), &cached) {
            (Some(feed), _) => {
                if feed.baseline.plain >= LARGE_BODY as u64 {
                    progress.enter(Stage::Local);
                }
                FetchResult::Feed(feed)
            }
            // Another refresh ended between the request's lookup and this one's start.
            (_, Some(feed))
                if may_skip && !feed.is_suspended() && self.cache.satisfies(feed, demand, &target.settings, now) =>
            {
                return RefreshResult::Feed(Arc::clone(feed));
            }
            _ => self.fetcher.refetch(target, validators.as_ref(), before, progress).await,
        };
        let (result, title) = loop {
            let (title, was_conditional) = (title_of(&fetched), validators.take().is_some());
            if let Some(result) = self.apply(target, before, state.clone(), fetched, was_conditional, progress).await {
                break (result, title);
            }
            progress.begin_last_step();
            fetched = self.fetcher.refetch(target, None, before, progress).await;
        };
        if let RefreshResult::Feed(after) = &result {
            after.mark_read(before.map_or(now, CachedFeed::last_read).max(after.last_read()));
            self.listeners.emit(FeedEvent::Fetched { target, before, after, title: title.as_deref() });
        }
        result
    }

    /// Returns `None` if a conditional fetch has brought what may be only a part of the feed.
    async fn apply(
        &self,
        target: &Target,
        before: Option<&CachedFeed>,
        mut state: FetchState,
        fetched: FetchResult,
        was_conditional: bool,
        progress: &Progress,
    ) -> Option<RefreshResult> {
        let (settings, now) = (&target.settings, self.clock.now());
        let since_last_fetch = now.since(state.status.tried);
        let status = &mut state.status;
        let (mut unreachable, mut negative) = (None, NegativeEntry::Inconclusive);
        status.origin_status = fetched.origin_status();
        if matches!(fetched, FetchResult::Feed(_) | FetchResult::NotModified(_)) {
            target.origin.health.note_feed_served(now);
        }
        match fetched {
            FetchResult::Feed(fetched) => {
                status.succeed(&fetched.headers, now);
                let (validation, validators) = (&mut status.validation, Validators::of(&fetched.headers, now));
                let was_hidden = validation.in_use().would_match(&validators);
                // A change that the origin has announced by a purge did no harm by being hidden.
                let is_harmless = was_conditional || validation.verified == Time::default();
                let was_hidden = (!was_hidden || !is_harmless).then_some(was_hidden);
                let is_same = before
                    .and_then(|feed| feed.version.fingerprints())
                    .is_some_and(|cached| cached.has_content_of(&fetched.fingerprints));
                validation.renew(validators, was_conditional && is_same, now);
                status.baseline = fetched.baseline;
                state.headers = headers::shared_headers(fetched.headers.clone(), settings);
                let notes = FetchNotes { since_last_fetch, is_unconfirmed: was_conditional && !is_same, was_hidden };
                return match self.committer.commit(target, before, state, &fetched, notes, progress).await {
                    CommitResult::Feed(feed) => {
                        log_health_change(target, before, &feed);
                        Some(RefreshResult::Feed(self.cache.put(*feed)))
                    }
                    CommitResult::Nothing => Some(RefreshResult::Uncacheable(NegativeEntry::Inconclusive)),
                    CommitResult::Unconfirmed => None,
                };
            }
            // A 304 updates the stored headers (RFC 9111 §4.3.4).
            FetchResult::NotModified(newer) => {
                let mut merged = state.headers.clone();
                headers::renew(&mut merged, newer);
                status.succeed(&merged, now);
                state.headers = headers::shared_headers(merged, settings);
            }
            FetchResult::Varies(names) => {
                self.cache.put_varies(target.key.unvaried(), names);
                // No request leads to this key any more, so its background fetches stop.
                if let Some(before) = before {
                    status.suspend("the origin varies it by more headers".to_owned(), now);
                    let update = StateUpdate { next_fetch: None, ..target.state_update(state, now) };
                    self.committer.save_state(&target.key, &before.version, update).await;
                }
                return Some(RefreshResult::Superseded);
            }
            FetchResult::Failed { cause, retry_after, .. } => {
                status.fail(cause, false, retry_after, now);
                negative = NegativeEntry::after_failure(status);
            }
            FetchResult::Unreachable(failure) => {
                status.fail(failure.to_string(), false, None, now);
                unreachable = Some(Box::new(failure));
            }
            FetchResult::NotFeed => {
                status.fail(Unusable::NotFeed.to_string(), true, None, now);
                negative = NegativeEntry::Unshareable(Unshared::FetchNotFeed);
            }
            FetchResult::Refused(why, cause) => {
                status.suspend(cause, now);
                negative = NegativeEntry::Unshareable(why);
            }
            FetchResult::TooLarge => {
                status.suspend(Rejection::TooLarge.to_string(), now);
                negative = NegativeEntry::TooLarge;
            }
        }
        let Some(before) = before else { return Some(RefreshResult::Uncacheable(negative)) };
        state.status.slow_down(since_last_fetch, settings, now);
        let mut feed = CachedFeed::new(target, before.version.clone(), state);
        (feed.unreachable, feed.unshared) = (unreachable, negative.cause());
        log_health_change(target, Some(before), &feed);
        self.committer.save_state(&target.key, &feed.version, target.state_update(feed.fetch_state(), now)).await;
        Some(RefreshResult::Feed(self.cache.put(feed)))
    }
}

/// The validators for the next fetch of `feed`, unless that has to be unconditional.
fn conditions(target: &Target, feed: &CachedFeed, state: &FetchState, demand: Demand, now: Time) -> Option<Validators> {
    // A commit that is due for the same document, as when our additions to it change, needs that document in hand.
    let head = feed.version.head()?;
    let is_commit_due = history::needs_commit(&head, &head.fingerprints, &target.rules(state), now);
    state.status.conditions(demand, &target.settings, now).filter(|_| !is_commit_due)
}

fn title_of(fetched: &FetchResult) -> Option<String> {
    let FetchResult::Feed(feed) = fetched else { return None };
    let parsed = feed.document.as_ref()?.parsed.as_ref().ok()?;
    Some(parsed.title.trim().chars().take(MAX_TITLE).collect())
}

/// Tells the operator once when a feed starts or stops failing, or fails for another reason.
fn log_health_change(target: &Target, before: Option<&CachedFeed>, after: &CachedFeed) {
    let health = |feed: &CachedFeed| {
        (feed.status.suspended.clone(), feed.status.trouble.as_ref().map(|trouble| trouble.cause.clone()))
    };
    let (now, feed) = (health(after), &after.key);
    let is_unreliable = |feed: &CachedFeed| feed.status.validation.is_unreliable();
    match (before.is_some_and(is_unreliable), is_unreliable(after)) {
        (false, true) => {
            tracing::warn!(%feed, "the origin's validators hid two changes in a row, so each fetch gets the whole feed");
        }
        (true, false) => tracing::info!(%feed, "fetches are conditional again"),
        _ => {}
    }
    if before.map(health).unwrap_or_default() == now {
        return;
    }
    match now {
        (Some(cause), _) => tracing::warn!(%feed, "{cause}; requests pass through until it is a public feed again"),
        (None, Some(cause)) if after.status.can_serve_stale(&target.settings, after.status.tried) => {
            tracing::warn!(%feed, "{cause}; readers get the last good version");
        }
        (None, Some(cause)) => tracing::warn!(%feed, "{cause}; readers get the error, as stale_if_error has run out"),
        (None, None) => tracing::info!(%feed, "the origin serves the feed again"),
    }
}
