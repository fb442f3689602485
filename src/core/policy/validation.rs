//! The origin's validators: which of them a fetch sends, and how far its 304s are believed (RFC 9111 §4.3).

use std::time::Duration;

use http::HeaderMap;
use http::header::{DATE, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::core::history::ChangeSummary;
use crate::core::http::conditions::Conditions;
use crate::core::http::{date, list, text};
use crate::core::time::{DAY, Time};

/// Validators that have hidden changes go unused for this long after the last of those.
const UNRELIABLE_FOR: Duration = Duration::from_secs(7 * DAY.as_secs());

/// The origin's own validators (RFC 9110 §8.8).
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

    /// The one header that makes a request conditional on these. A tag overrules a date (RFC 9110 §13.2.2).
    pub fn condition(&self) -> Option<(HeaderName, HeaderValue)> {
        let by_date = || Some((IF_MODIFIED_SINCE, self.last_modified.as_ref()?));
        let (name, value) = self.etag.as_ref().map(|etag| (IF_NONE_MATCH, etag)).or_else(by_date)?;
        Some((name, value.parse().ok()?))
    }

    /// Whether an origin that sends `newer` would answer `condition` with a 304.
    pub fn would_match(&self, newer: &Self) -> bool {
        let date = |validators: &Self| validators.last_modified.as_deref().and_then(date::parse);
        match &self.etag {
            Some(_) => self.etag == newer.etag,
            None => date(self).zip(date(newer)).is_some_and(|(earlier, newer)| newer <= earlier),
        }
    }
}

/// What is known of a feed's validators at the origin.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validation {
    /// When the origin last sent the whole feed. A purge sets it back to the default, which calls for the next at once.
    #[serde(rename = "verified")]
    pub verified: Time,
    #[serde(rename = "validators")]
    validators: Validators,
    /// They have hidden two changes in a row, and are not used for now.
    #[serde(rename = "lies")]
    is_unreliable: bool,
    /// When they last hid a change, unless they have shown one since.
    #[serde(rename = "hid_change", default, skip_serializing_if = "Option::is_none")]
    hid_change: Option<Time>,
    /// The origin doesn't know its own tag, as WordPress doesn't once nginx has made that weak.
    #[serde(rename = "by_date", default, skip_serializing_if = "std::ops::Not::not")]
    by_date: bool,
}

impl Validation {
    pub fn is_unreliable(&self) -> bool {
        self.is_unreliable
    }

    /// Whether the origin would answer `request` with a 304, as for a reader that subscribed before the proxy was there.
    pub fn is_named_by(&self, request: &HeaderMap, conditions: &Conditions) -> bool {
        let Validators { etag, last_modified } = &self.validators;
        if let Some(named) = conditions.deciding_date() {
            return last_modified.as_deref().and_then(date::parse).is_some_and(|modified| modified <= named);
        }
        let is_same = |named: &str, etag: &str| named.trim_start_matches("W/") == etag.trim_start_matches("W/");
        conditions.listed > conditions.tags.len()
            && etag
                .as_ref()
                .is_some_and(|etag| list::members(request, &IF_NONE_MATCH).any(|named| is_same(named, etag)))
    }

    /// The validators that a conditional fetch sends.
    pub fn in_use(&self) -> Validators {
        let Validators { etag, last_modified } = self.validators.clone();
        Validators { etag: etag.filter(|_| !self.by_date || last_modified.is_none()), last_modified }
    }

    /// Notes that the origin sent the whole feed. It `was_needless` if a conditional fetch brought nothing new.
    pub fn renew(&mut self, newer: Validators, was_needless: bool, now: Time) {
        // The other validator might have got a 304.
        let has_same_date = newer.last_modified.is_some() && newer.last_modified == self.validators.last_modified;
        self.by_date ^= was_needless && has_same_date;
        (self.validators, self.verified) = (newer, now);
        if self.is_unreliable {
            self.is_unreliable = now.since(*self.hid_change.get_or_insert(now)) < UNRELIABLE_FOR;
        }
    }

    /// Judges the validators by a change. One that they hid proves little: it may have come while the origin answered.
    pub fn note_change(&mut self, was_hidden: bool, now: Time) {
        self.is_unreliable = was_hidden && self.hid_change.is_some();
        self.hid_change = was_hidden.then_some(now);
    }
}

/// Whether a conditional fetch may have got only the items that changed, as Serendipity sends them.
pub fn may_be_partial(change: &ChangeSummary) -> bool {
    let lost = change.scrolled_off + change.withdrawn;
    let keeps_none = change.arrived + change.edited >= change.items;
    lost > change.arrived || (lost > 0 && keeps_none)
}
