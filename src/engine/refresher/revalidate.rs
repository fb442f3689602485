//! One revalidation of a feed with its origin (RFC 9111 §4.3), and what the result does to the feed's status.

use std::sync::Arc;

use super::commit::Committer;
use crate::core::feed::Unusable;
use crate::core::policy::headers;
use crate::core::policy::status::Validators;
use crate::core::time::Time;
use crate::engine::cache::{FeedCache, NegativeEntry, RefreshResult};
use crate::engine::events::{FeedEvent, Listeners};
use crate::engine::feed::CachedFeed;
use crate::engine::fetcher::{FetchResult, FetchedFeed, Fetcher, Rejection};
use crate::engine::target::Target;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::Finishing;
use crate::store::{FetchState, StateUpdate};

/// A title is cut to this many characters for the listeners.
const MAX_TITLE: usize = 200;

pub enum RefreshReason {
    Stale,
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

pub struct Revalidator {
    cache: Arc<FeedCache>,
    fetcher: Arc<Fetcher>,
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

    pub(super) async fn revalidate(
        &self,
        target: &Target,
        cached: Option<Arc<CachedFeed>>,
        reason: RefreshReason,
        finishing: &Finishing,
    ) -> RefreshResult {
        let (before, now) = (cached.as_deref(), self.clock.now());
        let mut state = before.map_or_else(FetchState::default, CachedFeed::fetch_state);
        // These two reasons can arise in the background, so they are no sign of a reader.
        let keeps_last_read = matches!(reason, RefreshReason::Stale | RefreshReason::Resync);
        state.status.last_read = before.filter(|_| keeps_last_read).map_or(now, CachedFeed::last_read);
        let latest_purge = self.cache.purges.latest(target.key.site());
        if latest_purge > state.status.purge {
            // After a purge the origin's validators are not believed.
            (state.status.purge, state.status.verified) = (latest_purge, Time::default());
        }
        if let RefreshReason::Backfilled { has_pages } = reason {
            state.status.filled = Some(has_pages);
        }

        let fetched = match (reason, &cached) {
            (RefreshReason::MissWithFeed { feed, purge }, None) if purge == latest_purge => FetchResult::Feed(feed),
            // Another refresh ended between the request's lookup and this one's start.
            (RefreshReason::Stale | RefreshReason::Miss | RefreshReason::MissWithFeed { .. }, Some(feed))
                if !feed.is_suspended() && self.cache.is_fresh(feed, &target.settings, now) =>
            {
                return RefreshResult::Feed(Arc::clone(feed));
            }
            _ => self.fetch(target, before, &mut state).await,
        };
        let title = title_of(&fetched);
        let result = self.apply(target, before, state, fetched, finishing).await;
        if let RefreshResult::Feed(after) = &result {
            after.mark_read(before.map_or(now, CachedFeed::last_read).max(after.last_read()));
            self.listeners.emit(FeedEvent::Fetched { target, before, after, title: title.as_deref() });
        }
        result
    }

    /// Fetches conditionally where that is safe, and notes when the origin's validators prove unreliable.
    async fn fetch(&self, target: &Target, before: Option<&CachedFeed>, state: &mut FetchState) -> FetchResult {
        let (rules, now) = (target.rules(state), self.clock.now());
        let status = &mut state.status;
        let head = before.and_then(|feed| feed.version.head());
        let cached = head.as_ref().map(|head| head.fingerprints);
        let mut unconfirmed = None;
        // What we add to a feed can change only with a document in hand, so an outdated one is fetched in full.
        if let Some(head) = head.filter(|head| !head.is_outdated_by(&rules, now))
            && let Some(validators) = status.conditions(&target.settings, now)
        {
            match self.fetcher.fetch(target, Some(validators), cached).await {
                // Some origins answer a conditional request with a part of the feed, so a change is fetched again.
                FetchResult::Feed(feed) if head.changes_for_readers(&feed.fingerprints, now) => {
                    unconfirmed = Some(feed.fingerprints.without_ignored);
                }
                other => return other,
            }
        }
        let fetched = self.fetcher.fetch(target, None, cached).await;
        if let FetchResult::Feed(feed) = &fetched {
            let content = feed.fingerprints.without_ignored;
            let hid_change = cached.is_some_and(|cached| cached.without_ignored != content)
                && status.validators.would_match(&Validators::of(&feed.headers, now));
            let sent_part = unconfirmed.is_some_and(|unconfirmed| unconfirmed != content);
            if (hid_change || sent_part) && !status.validators_unreliable {
                tracing::info!(feed = %target.key, "the origin's validators are unreliable; fetching unconditionally from now on");
                status.validators_unreliable = true;
            }
            status.verified = now;
        }
        fetched
    }

    async fn apply(
        &self,
        target: &Target,
        before: Option<&CachedFeed>,
        mut state: FetchState,
        fetched: FetchResult,
        finishing: &Finishing,
    ) -> RefreshResult {
        let (settings, now) = (&target.settings, self.clock.now());
        let since_last_fetch = now.since(state.status.tried);
        let status = &mut state.status;
        let (mut unreachable, mut negative) = (None, NegativeEntry::Unshareable);
        match fetched {
            FetchResult::Feed(fetched) => {
                status.succeed(&fetched.headers, now);
                status.validators = Validators::of(&fetched.headers, now);
                status.baseline = fetched.baseline;
                if before.is_none() {
                    (status.verified, status.last_arrival) = (now, now);
                }
                state.headers = headers::stored_headers(fetched.headers.clone(), settings);
                let Some(feed) =
                    self.committer.commit(target, before, state, &fetched, since_last_fetch, finishing).await
                else {
                    return RefreshResult::Uncacheable(NegativeEntry::Inconclusive);
                };
                log_health_change(before, &feed);
                return RefreshResult::Feed(self.cache.put(feed));
            }
            // A 304 updates the stored headers (RFC 9111 §4.3.4).
            FetchResult::NotModified(newer) => {
                let mut merged = state.headers.clone();
                headers::renew(&mut merged, newer);
                status.succeed(&merged, now);
                state.headers = headers::stored_headers(merged, settings);
            }
            FetchResult::Varies(names) => {
                self.cache.put_varies(target.key.unvaried(), names);
                // No request leads to this key any more, so its background fetches stop.
                if let Some(before) = before {
                    status.suspend("the origin varies it by more headers".to_owned(), now);
                    let update = StateUpdate { next_fetch: None, ..target.state_update(state, now) };
                    self.committer.save_state(&target.key, &before.version, update).await;
                }
                return RefreshResult::Superseded;
            }
            FetchResult::Failed { cause, retry_after } => {
                status.fail(cause, false, retry_after, now);
                negative = NegativeEntry::after_failure(status);
            }
            FetchResult::Unreachable(failure) => {
                status.fail(failure.to_string(), false, None, now);
                (unreachable, negative) = (Some(Box::new(failure)), NegativeEntry::Inconclusive);
            }
            FetchResult::NotFeed => status.fail(Unusable::NotFeed.to_string(), true, None, now),
            FetchResult::Refused(cause) => status.suspend(cause, now),
            FetchResult::TooLarge => {
                status.suspend(Rejection::TooLarge.to_string(), now);
                negative = NegativeEntry::TooLarge;
            }
        }
        let Some(before) = before else { return RefreshResult::Uncacheable(negative) };
        state.status.update_fetch_interval(None, since_last_fetch, settings, now);
        let mut feed = CachedFeed::new(target, before.version.clone(), state);
        feed.unreachable = unreachable;
        log_health_change(Some(before), &feed);
        self.committer.save_state(&target.key, &feed.version, target.state_update(feed.fetch_state(), now)).await;
        RefreshResult::Feed(self.cache.put(feed))
    }
}

fn title_of(fetched: &FetchResult) -> Option<String> {
    let FetchResult::Feed(feed) = fetched else { return None };
    let parsed = feed.document.as_ref()?.parsed.as_ref().ok()?;
    Some(parsed.title.trim().chars().take(MAX_TITLE).collect())
}

/// Tells the operator once when a feed starts or stops failing, or fails for another reason.
fn log_health_change(before: Option<&CachedFeed>, after: &CachedFeed) {
    let health = |feed: &CachedFeed| {
        (feed.status.suspended.clone(), feed.status.trouble.as_ref().map(|trouble| trouble.cause.clone()))
    };
    let (now, feed) = (health(after), &after.key);
    if before.map(health).unwrap_or_default() == now {
        return;
    }
    match now {
        (Some(cause), _) => tracing::warn!(%feed, "{cause}; requests pass through until it is a public feed again"),
        (None, Some(cause)) => tracing::warn!(%feed, "{cause}; readers get the last good version"),
        (None, None) => tracing::info!(%feed, "the origin serves the feed again"),
    }
}
