//! The feeds whose last fetch failed or was refused.

use super::feeds::FeedMetadata;
use crate::core::policy::key::Key;
use crate::core::time::Time;

#[derive(Clone, Debug)]
pub struct FeedTrouble {
    pub key: Key,
    /// The upstream that the fetch went to.
    pub origin: String,
    pub since: Time,
    /// The origin answered with a 4xx, so requests pass through. Otherwise the fetch failed.
    pub is_refusal: bool,
}

impl FeedTrouble {
    pub(super) fn of(feed: &FeedMetadata) -> Option<Self> {
        let (since, is_refusal) = (feed.trouble_since?, feed.trouble.is_none());
        Some(Self { key: feed.key.clone(), origin: feed.origin.clone(), since, is_refusal })
    }
}
