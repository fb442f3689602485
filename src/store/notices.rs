//! What one process tells the others through the store. It names sites and feeds by their hashes only.

use async_trait::async_trait;

use super::StoreError;
use crate::core::policy::key::{FeedId, SiteId};

/// Keeps purges and erasures, for other processes and for this one after a restart.
#[async_trait]
pub trait Notices: Send + Sync {
    /// Keeps a notice in place of any earlier one of its event, raising its stamp above all others if need be.
    /// Those more than 30 days older are dropped.
    async fn announce(&self, notice: Notice) -> Result<(), StoreError>;

    /// Lists those with a later stamp, oldest first.
    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError>;
}

/// The event that a notice tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Purged(SiteId),
    SiteErased(SiteId),
    FeedErased(FeedId),
    ItemErased(FeedId),
}

impl NoticeKind {
    /// Gives the stored form: a kind and a subject.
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

/// An event, and when it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Unix milliseconds, or a little more: stamps only rise.
    pub stamp: i64,
    pub event: NoticeKind,
}

impl Notice {
    /// How long a notice is kept, in milliseconds.
    pub const KEPT_FOR: i64 = 30 * 86_400_000;

    /// Gives the stamp below which others are dropped when this notice is stored.
    pub(super) fn oldest_kept(self) -> i64 {
        self.stamp.saturating_sub(Self::KEPT_FOR)
    }
}
