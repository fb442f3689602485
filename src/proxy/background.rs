//! Fetching feeds between their readers' polls, so that nothing scrolls off unseen.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::Proxy;
use super::directory::Known;
use super::fetch::Target;
use super::refresh::Occasion;
use crate::policy::key::Key;
use crate::store::Update;
use crate::time::HOUR;

/// A turn a second, so this caps the rate after a restart, when every feed is due.
const FEEDS_PER_TURN: usize = 64;
const AT_ONCE: usize = 4;

impl Proxy {
    /// Fetches feeds that are due, and returns when they are done.
    pub async fn background_turn(self: &Arc<Self>) {
        let now = self.clock.now();
        // A store that is down is reported by each fetch that it fails.
        let due = self.store.take_due(now, now + HOUR, FEEDS_PER_TURN).await.unwrap_or_default();
        let mut running = JoinSet::new();
        for target in due.into_iter().filter_map(|key| self.target_of(key)) {
            if running.len() == AT_ONCE {
                running.join_next().await;
            }
            running.spawn(Arc::clone(self).follow(target));
        }
        while running.join_next().await.is_some() {}
    }

    /// `None` if the configuration no longer has the feed's host.
    fn target_of(&self, key: Key) -> Option<Target> {
        let (_, host, target) = key.url();
        let upstream = self.config.route(host)?;
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let settings = self.config.upstreams[upstream].settings(path, query);
        Some(Target { key, upstream, settings })
    }

    async fn follow(self: Arc<Self>, target: Target) {
        let Ok(Some(Known::Feed(feed))) = self.known(&target).await else { return };
        let mut notes = feed.notes.clone();
        notes.status.last_read = feed.last_read();
        let update: Update = self.update(&target, &notes);
        let now = self.clock.now();
        // The settings may have changed since this fetch was planned.
        if update.next_fetch.is_some_and(|due| due <= now) && notes.status.is_followed(now) {
            self.refresh(&target, Occasion::Stale).result().await;
        } else {
            let next_fetch = update.next_fetch.filter(|&due| due > now);
            self.save_notes(&target, &feed.version, Update { next_fetch, ..update }).await;
        }
    }
}
