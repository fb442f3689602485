//! The feeds whose last fetch failed or was refused.

use super::feeds::FeedMetadata;
use crate::core::policy::key::Key;
use crate::core::time::{DAY, Time};

#[derive(Clone, Debug)]
pub struct FeedTrouble {
    pub key: Key,
    /// The upstream that the fetch went to.
    pub origin: String,
    pub since: Time,
    /// When it last happened. After a restart, only the day is known.
    pub last: Time,
    /// The origin answered with a 4xx, so requests pass through. Otherwise the fetch failed.
    pub is_refusal: bool,
}

impl FeedTrouble {
    pub(super) fn of(feed: &FeedMetadata) -> Option<Self> {
        let (since, is_refusal) = (feed.trouble_since?, feed.trouble.is_none());
        let last = since.max(Time::from_seconds(i64::from(feed.day) * DAY.as_secs().cast_signed()));
        Some(Self { key: feed.key.clone(), origin: feed.origin.clone(), since, last, is_refusal })
    }
}
