//! A feed's freshness and revalidation: when the origin is asked, with which validators, and what a failure means.

use std::time::Duration;

use http::HeaderMap;
use http::header::{DATE, ETAG, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

use super::baseline::OriginBaseline;
use super::settings::Settings;
use crate::core::history::ChangeSummary;
use crate::core::http::{caching, date, text};
use crate::core::time::{DAY, HOUR, MINUTE, SECOND, Time};

/// A feed is fetched in the background for this long after its last reader.
const FOLLOWED_FOR: Duration = Duration::from_secs(30 * DAY.as_secs());
const MAX_INTERVAL: Duration = Duration::from_secs(6 * HOUR.as_secs());
/// A hub hears of a post only when we fetch it, and its subscribers hardly poll.
const MAX_INTERVAL_WITH_HUB: Duration = Duration::from_secs(15 * MINUTE.as_secs());
/// We aim to fetch this many times between an item's arrival and its scrolling off.
const FETCHES_PER_WINDOW: u32 = 4;

/// The origin's own validators (RFC 9110 §8.8). They go back to the origin, and never to readers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validators {
    #[serde(rename = "etag")]
    pub etag: Option<String>,
    #[serde(rename = "last_modified")]
    pub last_modified: Option<String>,
}

impl Validators {
    pub fn of(answer: &HeaderMap, now: Time) -> Self {
        // A date this close to the answer's cannot tell it from a change in the same second (RFC 9110 §8.8.2.2).
        let sent = date::of(answer, &DATE).unwrap_or(now).whole_second();
        let is_strong = date::of(answer, &LAST_MODIFIED).is_some_and(|modified| modified < sent);
        Self {
            etag: text(answer, &ETAG).map(str::to_owned),
            last_modified: text(answer, &LAST_MODIFIED).filter(|_| is_strong).map(str::to_owned),
        }
    }

    /// Whether an origin that sends `newer` would answer these with a 304. A tag overrules a date (RFC 9110 §13.2.2).
    pub fn would_match(&self, newer: &Self) -> bool {
        let date = |validators: &Self| validators.last_modified.as_deref().and_then(date::parse);
        match &self.etag {
            Some(_) => self.etag == newer.etag,
            None => date(self).zip(date(newer)).is_some_and(|(earlier, newer)| newer <= earlier),
        }
    }
}

/// Why the last fetch failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchFailure {
    #[serde(rename = "cause")]
    pub cause: String,
    /// Since when the origin has been answering 200 with something other than a feed.
    #[serde(rename = "not_feed_since")]
    pub not_feed_since: Option<Time>,
    /// The origin's `Retry-After`.
    #[serde(rename = "not_before")]
    pub not_before: Option<Time>,
}

/// What the fetches of a feed have found, and when. It is stored with the feed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FetchStatus {
    /// When the last fetch was made, whether or not it succeeded.
    #[serde(rename = "tried")]
    pub tried: Time,
    /// When a fetch last succeeded.
    #[serde(rename = "checked")]
    pub checked: Time,
    /// When an unconditional fetch last succeeded.
    #[serde(rename = "verified")]
    pub verified: Time,
    /// The freshness lifetime that the origin gave at the last successful fetch (RFC 9111 §4.2.1).
    #[serde(rename = "lifetime")]
    pub lifetime: Option<Duration>,
    #[serde(rename = "validators")]
    pub validators: Validators,
    /// The origin's validators are not used, because they once hid a change or fetched only a part of the feed.
    #[serde(rename = "lies")]
    pub validators_unreliable: bool,
    #[serde(rename = "trouble")]
    pub trouble: Option<FetchFailure>,
    /// Why requests pass through until our fetch gets a feed again.
    #[serde(rename = "suspended")]
    pub suspended: Option<String>,
    #[serde(rename = "last_read")]
    pub last_read: Time,
    /// The time between background fetches.
    #[serde(rename = "pace")]
    pub fetch_interval: Duration,
    /// When an item last arrived, or we first saw the feed.
    #[serde(rename = "last_arrival")]
    pub last_arrival: Time,
    #[serde(rename = "oldest_item")]
    pub oldest_item: Option<Time>,
    /// How often a version shared no item with the one before.
    #[serde(rename = "gaps")]
    pub gaps: u64,
    /// Whether the origin had older pages for the archive. It is `None` until they have been looked for.
    #[serde(rename = "filled")]
    pub filled: Option<bool>,
    #[serde(rename = "alone")]
    pub baseline: OriginBaseline,
    /// The stamp that the site's latest purge had when the last fetch began.
    #[serde(rename = "purge")]
    pub purge: i64,
}

impl FetchStatus {
    fn refresh(&self, settings: &Settings) -> Duration {
        settings.refresh.unwrap_or_else(|| self.lifetime.unwrap_or(MINUTE).clamp(SECOND, MINUTE))
    }

    /// Whether the stored version is served without asking the origin (RFC 9111 §4.2). A failed fetch counts too, or
    /// each reader would wait for the origin; and so does its `Retry-After` (RFC 9110 §10.2.3).
    pub fn is_fresh(&self, settings: &Settings, now: Time) -> bool {
        now.is_within(self.refresh(settings), self.tried)
            || self.retry_after().is_some_and(|until| self.tried <= now && now < until)
    }

    fn retry_after(&self) -> Option<Time> {
        self.trouble.as_ref()?.not_before
    }

    /// Whether the stored version may be served while the origin is slow or failing (RFC 9111 §4.2.4, RFC 5861 §4).
    pub fn can_serve_stale(&self, settings: &Settings, now: Time) -> bool {
        now.since(self.checked) < self.refresh(settings).saturating_add(settings.stale_if_error)
    }

    /// The validators to send with the next fetch (RFC 9111 §4.3.1).
    pub fn conditions(&self, settings: &Settings, now: Time) -> Option<&Validators> {
        let trusted =
            !self.validators_unreliable && self.suspended.is_none() && now.is_within(settings.verify, self.verified);
        // After a 200 without a feed, a 304 would say nothing about what is served now.
        let serves_feed = self.trouble.as_ref().is_none_or(|trouble| trouble.not_feed_since.is_none());
        Some(&self.validators).filter(|&validators| trusted && serves_feed && *validators != Validators::default())
    }

    pub fn succeed(&mut self, answer: &HeaderMap, now: Time) {
        (self.tried, self.checked) = (now, now);
        self.lifetime = caching::lifetime(answer, now);
        (self.trouble, self.suspended) = (None, None);
    }

    pub fn fail(&mut self, cause: String, not_feed: bool, retry_after: Option<Duration>, now: Time) {
        let earlier = self.trouble.take().and_then(|trouble| trouble.not_feed_since);
        let not_feed_since = earlier.or(not_feed.then_some(now));
        self.tried = now;
        // A login page or a maintenance notice passes. After an hour, the URL is taken to serve something else.
        if not_feed && not_feed_since.is_some_and(|since| now.since(since) >= HOUR) {
            self.suspend(cause, now);
        } else {
            let not_before = retry_after.map(|wait| now + wait.min(DAY));
            self.trouble = Some(FetchFailure { cause, not_feed_since, not_before });
        }
    }

    pub fn suspend(&mut self, cause: String, now: Time) {
        self.tried = now;
        (self.trouble, self.suspended) = (None, Some(cause));
    }

    /// Sets the time between background fetches. `since` is the time since the previous fetch.
    pub fn update_fetch_interval(
        &mut self,
        change: Option<&ChangeSummary>,
        since: Duration,
        settings: &Settings,
        now: Time,
    ) {
        let mut fetch_interval = self.fetch_interval.max(since.min(self.fetch_interval).mul_f32(1.5));
        if let Some(change) = change {
            self.oldest_item = change.oldest;
            if let Some(per_arrival) = now.since(self.last_arrival).checked_div(change.arrived as u32) {
                // On a front page, the very next arrival may push an item out.
                let window = if settings.ranked { 1 } else { change.items as u32 };
                fetch_interval = fetch_interval.min(per_arrival.saturating_mul(window) / FETCHES_PER_WINDOW);
                self.last_arrival = now;
            }
            if change.gap {
                self.gaps += 1;
                fetch_interval = fetch_interval.min(since.min(self.fetch_interval) / FETCHES_PER_WINDOW);
            }
        }
        if let Some(oldest) = self.oldest_item {
            fetch_interval = fetch_interval.min(now.since(oldest) / FETCHES_PER_WINDOW);
        }
        let longest = if settings.hub.is_some() { MAX_INTERVAL_WITH_HUB } else { MAX_INTERVAL };
        self.fetch_interval = fetch_interval.min(longest).max(self.refresh(settings)).max(SECOND);
    }

    /// When the next background fetch is due, if any is.
    pub fn next_fetch(&self, settings: &Settings) -> Option<Time> {
        let due =
            (self.tried + self.fetch_interval.max(self.refresh(settings))).max(self.retry_after().unwrap_or_default());
        let wanted = settings.background && settings.is_kept();
        (wanted && self.is_followed(due)).then_some(due)
    }

    pub fn is_followed(&self, at: Time) -> bool {
        at < self.last_read + FOLLOWED_FOR
    }
}
