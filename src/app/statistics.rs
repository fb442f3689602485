//! Tells the statistics of fetches and erasures.

use std::sync::Arc;

use async_trait::async_trait;

use crate::core::feed::{Document, Item};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::unshared::{Unshared, is_refusal};
use crate::engine::{FeedEvent, FeedListener, FetchedFeed, Target};
use crate::jobs::notices::{ErasableStatistics, ErasedFeeds};
use crate::runtime::clock::Clock;
use crate::stats::{FeedReport, Stats};

pub struct StatsListener {
    pub stats: Stats,
    pub clock: Clock,
}

impl StatsListener {
    /// The feed gets no title, since that is part of what may be private.
    fn register_unshared(&self, target: &Target, cause: Unshared, document: Option<&FetchedFeed>) {
        let items = document.and_then(|feed| feed.document.as_deref()).map_or(&[][..], Document::items);
        self.stats.register_feed(FeedReport {
            time: self.clock.now(),
            key: target.key.clone(),
            origin: target.origin.upstream.name(),
            title: None,
            baseline: document.map(|feed| feed.baseline).unwrap_or_default(),
            version: 0,
            last_post: items.iter().filter_map(Item::date).max().unwrap_or(self.clock.now()),
            whole_only: None,
            trouble: None,
            suspended: Some(format!("{cause}. {}", cause.cure().advice)),
            is_refused: matches!(cause, Unshared::FetchRefused(status) if is_refusal(status)),
        });
    }
}

impl FeedListener for StatsListener {
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>) {
        let (target, feed, title) = match event {
            FeedEvent::OriginRequested => return self.stats.count_fetch(self.clock.now()),
            FeedEvent::Fetched { target, after, title, .. } => (target, after, title),
            FeedEvent::Loaded { target, feed } => (target, feed, None),
            FeedEvent::Unshared { target, cause, document } => return self.register_unshared(target, cause, document),
            FeedEvent::Removed(_) => return,
        };
        let status = &feed.status;
        self.stats.register_feed(FeedReport {
            time: self.clock.now(),
            key: feed.key.clone(),
            origin: target.origin.upstream.name(),
            title: title.map(str::to_owned),
            baseline: status.baseline,
            version: feed.version.id().map_or(0, |id| id.seq),
            last_post: feed.version.head().map_or(status.pace.last_arrival, |head| head.last_post()),
            whole_only: if target.settings.deltas { feed.current.whole_only } else { Some(NoDelta::SwitchedOff) },
            trouble: status.trouble.as_ref().map(|trouble| trouble.cause.clone()),
            suspended: status.suspended.clone(),
            is_refused: status.suspended.is_some() && status.origin_status.is_some_and(is_refusal),
        });
    }
}

#[async_trait]
impl ErasableStatistics for StatsListener {
    async fn last_applied(&self) -> Result<i64, String> {
        self.stats.last_notice().await.map_err(|error| error.to_string())
    }

    async fn apply(&self, erased: &ErasedFeeds, stamp: i64) -> Result<(), String> {
        self.stats.erase_feeds(|key| erased.contains(key)).await.map_err(|error| error.to_string())?;
        self.stats.set_last_notice(stamp).await.map_err(|error| error.to_string())
    }
}
