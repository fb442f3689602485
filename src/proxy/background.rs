//! Fetching feeds between their readers' polls, so that nothing scrolls off unseen.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::Proxy;
use super::directory::Known;
use super::refresh::Occasion;
use super::target::Target;
use crate::config::Settings;
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::SECOND;
use crate::store::StateUpdate;

/// A turn a second, so this caps the rate after a restart, when every feed is due.
const FEEDS_PER_TURN: usize = 64;
/// When a feed is due again if its fetch doesn't report back: it found no room, or the process ended.
const LEASE: Duration = Duration::from_secs(5);

impl Proxy {
    /// Fetches feeds that are due, and returns when they are done. Turns may overlap.
    pub async fn background_turn(self: &Arc<Self>) {
        self.announce_purges_again().await;
        self.heed_notices().await;
        let now = self.clock.now();
        if let Some(ledger) = &self.ledger {
            ledger.turn(now).await;
        }
        // A store that is down is reported by each fetch that it fails.
        let due = self.store.take_due(now, now + LEASE, FEEDS_PER_TURN).await.unwrap_or_default();
        let mut running = JoinSet::new();
        for site in self.purges.take_unpushed() {
            running.spawn(Arc::clone(self).push_purged(site));
        }
        for key in due.into_iter().filter(|key| !self.fetches.is_flying(key)) {
            running.spawn(Arc::clone(self).follow(self.target_of(key)));
        }
        self.sweep().await;
        while running.join_next().await.is_some() {}
    }

    pub(super) fn target_of(&self, key: Key) -> Target {
        let (_, host, target) = key.url();
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        let sites = self.sites.load();
        let upstream = sites.config.route(host);
        let settings = match upstream {
            Some(upstream) => sites.config.upstreams[upstream].settings(path, query),
            // Its host has left the configuration: it is no longer fetched, and its history is kept until it is forgotten.
            None => Arc::new(Settings { background: false, retention: Duration::MAX, ..Settings::default() }),
        };
        Target { key, origin: Arc::clone(&sites.origins[upstream.unwrap_or_default()]), settings }
    }

    /// A hub is to hear of a new post at once, not when some reader happens to ask.
    async fn push_purged(self: Arc<Self>, site: SiteId) {
        let keys = self.store.keys(Some(site), None, FEEDS_PER_TURN).await.unwrap_or_default().keys;
        for target in keys.into_iter().map(|key| self.target_of(key)) {
            if target.settings.hub.is_some() && target.settings.is_kept() {
                let _room = target.origin.lane.acquire().await;
                self.refresh(&target, Occasion::Stale).result().await;
            }
        }
    }

    async fn follow(self: Arc<Self>, target: Target) {
        let Ok(Some(Known::Feed(feed))) = self.known(&target).await else { return };
        // Another node may have had readers since this one last looked.
        let feed = if self.fleet.is_some() { self.reread(&target, Some(feed)).await.into_feed() } else { Some(feed) };
        let Some(feed) = feed else { return };
        let mut notes = feed.notes();
        notes.status.last_read = feed.last_read();
        let update: StateUpdate = self.update(&target, &notes);
        let now = self.clock.now();
        // The settings may have changed since this fetch was planned.
        if update.next_fetch.is_some_and(|due| due <= now) && notes.status.is_followed(now) {
            // It may have been erased during the wait.
            if let Some(_room) = self.clock.within(SECOND, target.origin.lane.acquire()).await
                && self.still_keeps(&target).await
            {
                self.refresh(&target, Occasion::Stale).result().await;
            }
        } else {
            let next_fetch = update.next_fetch.filter(|&due| due > now);
            self.save_notes(&target, &feed.version, StateUpdate { next_fetch, ..update }).await;
        }
    }
}
