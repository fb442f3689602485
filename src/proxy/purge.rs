//! Making a site's feeds stale, so that a new post is served at once. Their history stays.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};

use http::{Response, StatusCode};
use parking_lot::Mutex;

use super::kept::Feed;
use super::visit::Visit;
use super::{Proxy, reply};
use crate::config::Settings;
use crate::core::http::hops::X_FORWARDED_FOR;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::key::SiteId;
use crate::core::policy::purge::{self, Form};
use crate::core::time::Time;
use crate::net::body::Body;
use crate::store::{Notice, NoticeKind, StoreError};

/// Sites that share a slot share their purges, which costs a fetch and no more.
const SLOTS: usize = 1 << 16;
const MOST_PENDING: usize = 1000;

/// The stamp of each site's latest purge. It takes no lock to read, and no purge makes it grow.
pub struct Purges {
    stamps: Box<[AtomicI64]>,
    /// Sites whose feeds may have a hub to tell.
    unpushed: Mutex<HashSet<SiteId>>,
    /// Sites whose purge the store did not take.
    unannounced: Mutex<HashSet<SiteId>>,
}

impl Default for Purges {
    fn default() -> Self {
        Self {
            stamps: (0..SLOTS).map(|_| AtomicI64::new(0)).collect(),
            unpushed: Mutex::default(),
            unannounced: Mutex::default(),
        }
    }
}

impl Purges {
    fn slot(&self, site: SiteId) -> &AtomicI64 {
        &self.stamps[site.0 as usize % SLOTS]
    }

    pub fn latest(&self, site: SiteId) -> i64 {
        self.slot(site).load(Ordering::Acquire)
    }

    pub fn heed(&self, site: SiteId, stamp: i64) {
        if self.slot(site).fetch_max(stamp, Ordering::AcqRel) < stamp {
            note(&self.unpushed, site);
        }
    }

    pub fn take_unpushed(&self) -> HashSet<SiteId> {
        std::mem::take(&mut self.unpushed.lock())
    }
}

fn note(pending: &Mutex<HashSet<SiteId>>, site: SiteId) {
    let mut pending = pending.lock();
    if pending.len() < MOST_PENDING {
        pending.insert(site);
    }
}

impl Proxy {
    pub(super) fn is_fresh(&self, feed: &Feed, settings: &Settings, now: Time) -> bool {
        feed.status.is_fresh(settings, now) && feed.status.purge >= self.purges.latest(feed.site)
    }

    /// Whether the purge counts, if the request is one.
    pub(super) fn asks_for_purge(&self, visit: &Visit) -> Option<bool> {
        let form = purge::form(&visit.request).filter(|_| !visit.settings.bypass)?;
        let is_named = visit.trusted && visit.request.headers.contains_key(X_FORWARDED_FOR);
        let client = is_named.then_some(visit.client).filter(|client| *client != visit.peer);
        let is_allowed = purge::is_allowed(&visit.request, visit.peer, client, &self.config().purge);
        (is_allowed || form == Form::Method).then_some(is_allowed)
    }

    pub(super) async fn answer_purge(&self, visit: &Visit, is_allowed: bool) -> Response<Body> {
        if !is_allowed {
            // It is not passed on: a cache behind us would take it for ours.
            return reply::error(
                StatusCode::FORBIDDEN,
                "A purge counts only from an allowed address, or with the token.",
            );
        }
        self.purge(visit.site()).await;
        visit.verdict.lock().outcome = AnswerKind::Service;
        reply::error(StatusCode::OK, "This site's feeds will be fetched anew.")
    }

    /// False if only this process knows of it.
    pub async fn purge(&self, site: SiteId) -> bool {
        let now = self.clock.now().0;
        let later = |stamp: i64| now.max(stamp.saturating_add(1));
        let earlier =
            self.purges.slot(site).fetch_update(Ordering::AcqRel, Ordering::Acquire, |stamp| Some(later(stamp)));
        note(&self.purges.unpushed, site);
        let announced = self.announce_purge(site, later(earlier.unwrap_or(now))).await;
        announced.inspect_err(|error| tracing::error!("{error}; other nodes hear of a purge when it is back")).is_ok()
    }

    async fn announce_purge(&self, site: SiteId, stamp: i64) -> Result<(), StoreError> {
        let announced = self.store.announce(Notice { stamp, event: NoticeKind::Purged(site) }).await;
        announced.inspect_err(|_| note(&self.purges.unannounced, site))
    }

    pub(super) async fn announce_purges_again(&self) {
        let sites = std::mem::take(&mut *self.purges.unannounced.lock());
        for site in sites {
            // The failure was logged when the purge came.
            self.announce_purge(site, self.purges.latest(site)).await.ok();
        }
    }
}
