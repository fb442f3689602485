//! One shared fetch of a feed, and what it does to the feed's status.

use std::sync::Arc;

use super::Proxy;
use super::directory::{Known, Other};
use super::fetch::{Fetched, Found};
use super::flights::{Flight, Imminent};
use super::kept::{Feed, Version};
use super::target::Target;
use crate::core::feed::Unusable;

use crate::core::policy::answer::NoDelta;
use crate::core::policy::headers;
use crate::core::policy::status::Validators;
use crate::core::time::Time;
use crate::stats::FeedReport;
use crate::store::{FetchState, StateUpdate, StoreError};

/// In characters, as the statistics keep it.
const LONGEST_TITLE: usize = 200;

#[derive(Clone)]
pub enum Refreshed {
    /// It may be in trouble, or suspended.
    Feed(Arc<Feed>),
    /// The URL's feeds have other keys now.
    Rekeyed,
    /// We keep no feed under this key, and got none.
    Nothing(Other),
}

/// Why a fetch is wanted.
pub enum Occasion {
    Stale,
    /// A request that was passed through showed that there is, or may be, a feed.
    Sighting,
    /// Such a request got the very answer that our own fetch would, after the purge with this stamp.
    Delivery(Box<Found>, i64),
    /// What we hold may be behind, however fresh it is.
    Doubt,
    /// The archive has been filled, and the feed may have to link to it.
    Filled {
        any: bool,
    },
}

impl Occasion {
    /// Where the store can't say what is current, so that the origin must.
    pub fn in_doubt(self) -> Self {
        if matches!(self, Self::Stale) { Self::Doubt } else { self }
    }
}

impl Proxy {
    pub(super) fn refresh(self: &Arc<Self>, target: &Target, occasion: Occasion) -> Flight<Refreshed> {
        self.fetches.join(&target.key, |imminent| Arc::clone(self).run_refresh(target.clone(), occasion, imminent))
    }

    async fn run_refresh(self: Arc<Self>, target: Target, occasion: Occasion, imminent: Imminent) -> Refreshed {
        // If the store fails here it fails again when the feed is recorded, and that is logged.
        let before = match self.known(&target).await.ok().flatten() {
            Some(Known::Varies(_)) => return Refreshed::Rekeyed,
            Some(Known::Feed(feed)) => Some(feed),
            None => None,
        };
        if self.fleet.is_some() {
            return Box::pin(self.refresh_for_all(&target, before, occasion, &imminent)).await;
        }
        self.fetch_and_apply(&target, before, occasion, &imminent).await
    }

    pub(super) async fn fetch_and_apply(
        self: &Arc<Self>,
        target: &Target,
        before: Option<Arc<Feed>>,
        occasion: Occasion,
        imminent: &Imminent,
    ) -> Refreshed {
        let mut notes = before.as_ref().map_or_else(FetchState::default, |feed| feed.notes());
        let now = self.clock.now();
        notes.status.last_read = before
            .as_ref()
            .filter(|_| matches!(occasion, Occasion::Stale | Occasion::Doubt))
            .map_or(now, |feed| feed.last_read());
        let purge = self.purges.latest(target.key.site());
        if purge > notes.status.purge {
            // After a purge the origin's validators are not believed.
            (notes.status.purge, notes.status.verified) = (purge, Time::default());
        }

        let fetched = match (occasion, &before) {
            (Occasion::Delivery(found, as_of), None) if as_of == purge => Fetched::Feed(found),
            (Occasion::Filled { any }, _) => {
                notes.status.filled = Some(any);
                self.fetch_warily(target, before.as_deref(), &mut notes).await
            }
            // Another fetch ended between the request's look and its joining.
            (Occasion::Stale | Occasion::Sighting | Occasion::Delivery(..), Some(feed))
                if !feed.is_suspended() && self.is_fresh(feed, &target.settings, now) =>
            {
                return Refreshed::Feed(Arc::clone(feed));
            }
            _ => self.fetch_warily(target, before.as_deref(), &mut notes).await,
        };
        let title = title_of(&fetched).filter(|_| self.ledger.is_some());
        let refreshed = self.apply(target, before.as_deref(), notes, fetched, imminent).await;
        if let Refreshed::Feed(after) = &refreshed {
            after.note_reader(before.as_ref().map_or(now, |before| before.last_read()).max(after.last_read()));
            self.tell_ledger(target, after, title);
            self.tell_hub(target, before.as_deref(), after);
            self.fill_if_asked(target, after);
        }
        refreshed
    }

    /// Fetches conditionally where that is safe, and notes when the origin's validators lie.
    async fn fetch_warily(&self, target: &Target, before: Option<&Feed>, notes: &mut FetchState) -> Fetched {
        let (rules, now) = (target.rules(notes), self.clock.now());
        let status = &mut notes.status;
        let head = before.and_then(|feed| feed.version.head());
        let head = head.as_ref();
        let in_service = head.map(|head| head.fingerprints);
        let is_changed = |found: &Found| {
            in_service.is_some_and(|fingerprints| fingerprints.without_ignored != found.fingerprints.without_ignored)
        };
        // What we add to a feed can change only with a document in hand.
        let is_up_to_date = head.is_some_and(|head| !head.is_outdated_by(&rules, now));
        let mut unconfirmed = None;
        if let Some(conditions) = status.conditions(&target.settings, now).filter(|_| is_up_to_date) {
            match self.fetch(target, Some(conditions), in_service).await {
                // Some origins answer a conditional request with a part of the feed.
                Fetched::Feed(found) if head.is_some_and(|head| head.changes_for_readers(&found.fingerprints, now)) => {
                    unconfirmed = Some(found.fingerprints.without_ignored);
                }
                other => return other,
            }
        }
        let fetched = self.fetch(target, None, in_service).await;
        if let Fetched::Feed(found) = &fetched {
            let hid_change = is_changed(found) && status.validators.would_match(&Validators::of(&found.headers, now));
            let gave_part = unconfirmed.is_some_and(|mark| mark != found.fingerprints.without_ignored);
            if (hid_change || gave_part) && !status.lies {
                tracing::info!(feed = %target.key, "the origin's validators are unreliable; fetching unconditionally from now on");
                status.lies = true;
            }
            status.verified = now;
        }
        fetched
    }

    async fn apply(
        &self,
        target: &Target,
        before: Option<&Feed>,
        mut notes: FetchState,
        fetched: Fetched,
        imminent: &Imminent,
    ) -> Refreshed {
        let (settings, now) = (&target.settings, self.clock.now());
        let since = now.since(notes.status.tried);
        let status = &mut notes.status;
        let (mut unreachable, mut seen) = (None, Other::Unshared);
        match fetched {
            Fetched::Feed(found) => {
                status.succeed(&found.headers, now);
                status.validators = Validators::of(&found.headers, now);
                status.baseline = found.alone;
                if before.is_none() {
                    (status.verified, status.last_arrival) = (now, now);
                }
                notes.headers = headers::lasting(found.headers.clone(), settings);
                return self.record(target, before, notes, *found, since, imminent).await.map_or(
                    Refreshed::Nothing(Other::Unsettled),
                    |feed| {
                        report(before, &feed);
                        Refreshed::Feed(self.directory.put(feed))
                    },
                );
            }
            Fetched::NotModified(headers) => {
                let mut effective = notes.headers.clone();
                headers::renew(&mut effective, headers);
                status.succeed(&effective, now);
                notes.headers = headers::lasting(effective, settings);
            }
            Fetched::Varies(names) => {
                self.directory.put_varies(target.key.unvaried(), names);
                self.retire(target, before, notes).await;
                return Refreshed::Rekeyed;
            }
            Fetched::Trouble { cause, retry_after } => {
                status.fail(cause, false, retry_after, now);
                seen = Other::after_trouble(status);
            }
            Fetched::Unreachable(failure) => {
                status.fail(failure.to_string(), false, None, now);
                (unreachable, seen) = (Some(failure), Other::Unsettled);
            }
            Fetched::NotFeed => status.fail(Unusable::NotFeed.to_string(), true, None, now),
            Fetched::Refused(cause) => status.suspend(cause, now),
            Fetched::TooLarge => {
                status.suspend("the feed is over max_feed_size".to_owned(), now);
                seen = Other::TooLarge;
            }
        }
        let Some(before) = before else { return Refreshed::Nothing(seen) };
        notes.status.learn_pace(None, since, settings, now);
        let mut feed = Feed::new(target, before.version.clone(), notes);
        feed.unreachable = unreachable.map(Box::new);
        report(Some(before), &feed);
        self.save_notes(target, &feed.version, self.update(target, &feed.notes())).await;
        Refreshed::Feed(self.directory.put(feed))
    }

    pub(super) fn tell_ledger(&self, target: &Target, feed: &Feed, title: Option<String>) {
        let Some(ledger) = &self.ledger else { return };
        let (status, upstream) = (&feed.status, &target.origin.upstream);
        ledger.note(FeedReport {
            time: self.clock.now(),
            key: feed.key.clone(),
            origin: format!("{}://{}", upstream.scheme, upstream.authority),
            title,
            alone: status.baseline,
            version: feed.version.version_id().map_or(0, |at| at.seq),
            last_post: feed.version.head().map_or(status.last_arrival, |head| head.last_post()),
            whole_only: if target.settings.deltas { feed.current.whole_only } else { Some(NoDelta::SwitchedOff) },
            trouble: status.trouble.as_ref().map(|trouble| trouble.cause.clone()),
            suspended: status.suspended.clone(),
        });
    }

    /// Stops following a key that no request leads to any more.
    async fn retire(&self, target: &Target, before: Option<&Feed>, mut notes: FetchState) {
        let Some(before) = before else { return };
        notes.status.suspend("the origin varies it by more headers".to_owned(), self.clock.now());
        self.save_notes(target, &before.version, StateUpdate { next_fetch: None, ..self.update(target, &notes) }).await;
    }

    pub(super) fn update(&self, target: &Target, notes: &FetchState) -> StateUpdate {
        let expire_before = self.clock.now() - target.settings.retention;
        StateUpdate { notes: notes.clone(), next_fetch: notes.status.next_fetch(&target.settings), expire_before }
    }

    pub(super) async fn save_notes(&self, target: &Target, version: &Version, update: StateUpdate) {
        let Some(at) = version.version_id() else { return };
        match self.store.update(&target.key, at, update).await {
            // A log that has moved on is met, and dealt with, at the next version.
            Ok(()) | Err(StoreError::VersionConflict) => {}
            Err(error) => tracing::error!(feed = %target.key, "{error}"),
        }
    }
}

fn title_of(fetched: &Fetched) -> Option<String> {
    let Fetched::Feed(found) = fetched else { return None };
    let parsed = found.document.as_ref()?.parsed.as_ref().ok()?;
    Some(parsed.title.trim().chars().take(LONGEST_TITLE).collect())
}

/// Tells the operator of each change in a feed's standing, once.
fn report(before: Option<&Feed>, after: &Feed) {
    let standing = |feed: &Feed| {
        (feed.status.suspended.clone(), feed.status.trouble.as_ref().map(|trouble| trouble.cause.clone()))
    };
    let (now, feed) = (standing(after), &after.key);
    if before.map(standing).unwrap_or_default() == now {
        return;
    }
    match now {
        (Some(cause), _) => tracing::warn!(%feed, "{cause}; requests pass through until it is a public feed again"),
        (None, Some(cause)) => tracing::warn!(%feed, "{cause}; readers get the last good version"),
        (None, None) => tracing::info!(%feed, "the origin serves the feed again"),
    }
}
