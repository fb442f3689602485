//! A feed's freshness and revalidation: when the origin is asked, with which validators, and what a failure means.

use std::time::Duration;

use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::baseline::OriginBaseline;
use super::pace::Pace;
use super::settings::{DEFAULT_VERIFY, Settings};
use super::validation::{Validation, Validators};
use crate::core::feed::DocumentSize;
use crate::core::http::caching;
use crate::core::time::{DAY, HOUR, MINUTE, SECOND, Time};

/// A feed is fetched in the background for this long after its last reader.
const FOLLOWED_FOR: Duration = Duration::from_secs(30 * DAY.as_secs());

/// What a fetch is for. It should cost the origin no more than the request behind it would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// No reader is waiting.
    Background,
    /// The reader is going to get no body, unless the feed has changed.
    Validation,
    /// The reader is going to get a body. With `needs_gzip`, we must also know what the origin sends for gzip.
    Body { needs_gzip: bool },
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
    /// The freshness lifetime that the origin gave at the last successful fetch (RFC 9111 §4.2.1).
    #[serde(rename = "lifetime")]
    pub lifetime: Option<Duration>,
    #[serde(flatten)]
    pub validation: Validation,
    #[serde(rename = "trouble")]
    pub trouble: Option<FetchFailure>,
    /// The status of the response to the last fetch. It is `None` if there was none, and in records without it.
    #[serde(rename = "origin_status", default, skip_serializing_if = "Option::is_none")]
    pub origin_status: Option<u16>,
    /// Why requests pass through until our fetch gets a feed again.
    #[serde(rename = "suspended")]
    pub suspended: Option<String>,
    #[serde(rename = "last_read")]
    pub last_read: Time,
    /// Only one request has come for the feed, which may have been a crawler's.
    #[serde(rename = "asked_once", default, skip_serializing_if = "std::ops::Not::not")]
    pub asked_once: bool,
    #[serde(flatten)]
    pub pace: Pace,
    /// Whether the origin had older pages for the archive. It is `None` until they have been looked for.
    #[serde(rename = "filled")]
    pub filled: Option<bool>,
    #[serde(rename = "alone")]
    pub baseline: OriginBaseline,
    /// The stamp that the site's latest purge had when the last fetch began.
    #[serde(rename = "purge")]
    pub purge: i64,
    /// The size of the stored version. Records without it have zero.
    #[serde(rename = "size", default)]
    pub size: DocumentSize,
}

impl FetchStatus {
    /// Where the size of the stored version is not known, that of the origin's last answer is close to it.
    pub fn document_size(&self) -> DocumentSize {
        if self.size.bytes > 0 { self.size } else { DocumentSize { bytes: self.baseline.plain, items: 0 } }
    }

    fn refresh(&self, settings: &Settings) -> Duration {
        settings.refresh.unwrap_or_else(|| self.lifetime.unwrap_or(MINUTE).clamp(SECOND, MINUTE))
    }

    /// Whether the stored version is served without asking the origin (RFC 9111 §4.2). A failed fetch counts too, or
    /// each reader would wait for the origin; and so does its `Retry-After` (RFC 9110 §10.2.3).
    pub fn is_fresh(&self, settings: &Settings, now: Time) -> bool {
        now.is_within(self.refresh(settings), self.tried)
            || self.retry_after().is_some_and(|until| self.tried <= now && now < until)
    }

    /// The seconds for which the stored version stays fresh, which are negative once it is stale (RFC 9211 §2.4).
    pub fn ttl(&self, settings: &Settings, now: Time) -> i32 {
        let left = (self.checked + self.refresh(settings)).seconds() - now.seconds();
        left.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    fn retry_after(&self) -> Option<Time> {
        self.trouble.as_ref()?.not_before
    }

    /// Whether the stored version may be served while the origin is slow or failing (RFC 9111 §4.2.4, RFC 5861 §4).
    pub fn can_serve_stale(&self, settings: &Settings, now: Time) -> bool {
        now.since(self.checked) < self.refresh(settings).saturating_add(settings.stale_if_error)
    }

    /// Whether this demand calls for the whole feed from the origin, however recent its last 304.
    pub fn is_unverified(&self, demand: Demand, settings: &Settings, now: Time) -> bool {
        let Demand::Body { needs_gzip } = demand else { return false };
        let max_age = DEFAULT_VERIFY.max(self.refresh(settings));
        let is_old = settings.verify.is_none() && !now.is_within(max_age, self.validation.verified);
        is_old || (needs_gzip && self.baseline.lacks_gzip)
    }

    /// The validators to send with the next fetch (RFC 9111 §4.3.1).
    pub fn conditions(&self, demand: Demand, settings: &Settings, now: Time) -> Option<Validators> {
        let verified = self.validation.verified;
        let is_due = match settings.verify {
            Some(verify) => !now.is_within(verify, verified),
            None if demand == Demand::Background => verified == Time::default(),
            None => !now.is_within(DAY, verified),
        };
        // After a 200 without a feed, a 304 would say nothing about what is served now.
        let serves_feed =
            self.suspended.is_none() && self.trouble.as_ref().is_none_or(|trouble| trouble.not_feed_since.is_none());
        let is_trusted = !is_due && !self.is_unverified(demand, settings, now) && !self.validation.is_unreliable();
        Some(self.validation.in_use())
            .filter(|validators| is_trusted && serves_feed && validators.condition().is_some())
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

    /// Ends each change of `pace`.
    pub fn limit_pace(&mut self, settings: &Settings, now: Time) {
        self.pace.limit(self.refresh(settings).max(SECOND), settings, now);
    }

    /// Follows a fetch that brought no version, `since` after the one before it.
    pub fn slow_down(&mut self, since: Duration, settings: &Settings, now: Time) {
        self.pace.slow_down(since);
        self.limit_pace(settings, now);
    }

    /// When the next background fetch is due, if any is.
    pub fn next_fetch(&self, settings: &Settings) -> Option<Time> {
        let due =
            (self.tried + self.pace.interval.max(self.refresh(settings))).max(self.retry_after().unwrap_or_default());
        let wanted = settings.background && settings.is_kept();
        (wanted && self.is_followed(due)).then_some(due)
    }

    pub fn is_followed(&self, at: Time) -> bool {
        at < self.last_read + FOLLOWED_FOR
    }
}
