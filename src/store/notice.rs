//! What one process tells the others through the store. It names sites and feeds by their hashes only.

use crate::core::policy::key::{FeedId, SiteId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Purged(SiteId),
    SiteErased(SiteId),
    FeedErased(FeedId),
    ItemErased(FeedId),
}

impl NoticeKind {
    /// As it is stored: a kind and a subject.
    pub fn numbers(self) -> (u8, u64) {
        match self {
            Self::Purged(site) => (0, site.0),
            Self::SiteErased(site) => (1, site.0),
            Self::FeedErased(feed) => (2, feed.0),
            Self::ItemErased(feed) => (3, feed.0),
        }
    }

    pub fn from_numbers(kind: u8, subject: u64) -> Option<Self> {
        let (site, feed) = (SiteId(subject), FeedId(subject));
        let all = [Self::Purged(site), Self::SiteErased(site), Self::FeedErased(feed), Self::ItemErased(feed)];
        all.into_iter().find(|event| event.numbers().0 == kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Unix milliseconds, or a little more: stamps only rise.
    pub stamp: i64,
    pub event: NoticeKind,
}

impl Notice {
    /// In milliseconds.
    pub const KEPT_FOR: i64 = 30 * 86_400_000;
}
