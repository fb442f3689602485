//! Fills a feed's archive from the origin's own older pages: those that it links to (RFC 5005), or else WordPress's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::{Position, Url};

use crate::core::feed::{Document, ItemId, ParsedFeed};
use crate::core::history::{self, Tombstones};
use crate::core::policy::key::Key;
use crate::core::time::{DAY, HOUR, Time};
use crate::core::view::FeedUrl;
use crate::engine::{
    CachedFeed, Engine, FeedCache, FeedEvent, FeedListener, FetchResult, Fetcher, RefreshReason, Refresher, Target,
};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Flight, SingleFlight};
use crate::store::FeedLog;

const MAX_PAGES: i64 = 2000;
const MAX_FAILURES: u32 = 3;

/// A backfill that has failed, and will be tried again.
#[derive(Clone, Copy, Default)]
struct Backoff {
    failures: u32,
    not_before: Time,
    /// The most pages that any attempt has stored.
    pages: i64,
}

#[derive(Default)]
struct CrawlFailed {
    retry_after: Option<Duration>,
}

pub struct Backfill {
    in_flight: SingleFlight<Key, ()>,
    /// It is held during a crawl, so that origins see one at a time.
    crawling: tokio::sync::Mutex<()>,
    backoffs: Mutex<HashMap<Key, Backoff>>,
    log: Arc<dyn FeedLog>,
    cache: Arc<FeedCache>,
    fetcher: Arc<Fetcher>,
    refresher: Arc<Refresher>,
    clock: Clock,
}

impl FeedListener for Backfill {
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>) {
        match event {
            FeedEvent::Fetched { target, after, .. } => drop(self.start_if_due(target, after)),
            FeedEvent::Removed(key) => drop(self.backoffs.lock().remove(key)),
            FeedEvent::OriginRequested | FeedEvent::Loaded { .. } | FeedEvent::Unshared { .. } => {}
        }
    }
}

impl Backfill {
    pub fn new(engine: &Engine) -> Self {
        Self {
            in_flight: SingleFlight::default(),
            crawling: tokio::sync::Mutex::default(),
            backoffs: Mutex::default(),
            log: engine.store.clone(),
            cache: engine.cache.clone(),
            fetcher: engine.fetcher.clone(),
            refresher: engine.refresher.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// Returns the backfill that is now under way, if one is due.
    pub fn start_if_due(self: &Arc<Self>, target: &Target, feed: &CachedFeed) -> Option<Flight<()>> {
        let is_due = target.settings.views && target.settings.fill_archive && self.is_due(feed);
        is_due.then(|| self.in_flight.join(&target.key, |_| Arc::clone(self).run(target.clone())))
    }

    pub fn forget(&self, is_erased: impl Fn(&Key) -> bool) {
        self.backoffs.lock().retain(|key, _| !is_erased(key));
    }

    pub async fn settle(&self) {
        self.in_flight.settle().await;
    }

    pub fn abort(&self) {
        self.in_flight.abort();
    }

    fn is_due(&self, feed: &CachedFeed) -> bool {
        feed.status.filled.is_none()
            && feed.status.trouble.is_none()
            && !feed.is_suspended()
            && !feed.version.head().is_some_and(|head| head.is_list)
            && self.backoffs.lock().get(&feed.key).is_none_or(|backoff| backoff.not_before <= self.clock.now())
    }

    async fn run(self: Arc<Self>, target: Target) {
        let crawling = self.crawling.lock().await;
        // Whoever started this may have seen the feed before another backfill ended.
        if self.cache.load_feed(&target).await.is_some_and(|feed| !self.is_due(&feed)) {
            return;
        }
        let Backoff { failures, mut pages, .. } = self.backoffs.lock().remove(&target.key).unwrap_or_default();
        match self.crawl(&target, &mut pages).await {
            Ok(()) => tracing::info!(feed = %target.key, pages, "filled the archive from the origin's older pages"),
            Err(_) if self.cache.is_gone(&target).await => return,
            Err(CrawlFailed { retry_after }) if failures + 1 < MAX_FAILURES => {
                let not_before = self.clock.now() + retry_after.unwrap_or(HOUR).min(DAY);
                self.backoffs.lock().insert(target.key.clone(), Backoff { failures: failures + 1, not_before, pages });
                tracing::warn!(feed = %target.key, pages, "the archive could not be filled yet; a later fetch tries again");
                return;
            }
            Err(_) => {
                tracing::warn!(feed = %target.key, pages, "filling the archive keeps failing; it ends with what there is");
            }
        }
        drop(crawling);
        // Only a refresh that this call starts records that the archive is filled.
        while !self.cache.is_gone(&target).await {
            let mut flight = self.refresher.refresh(&target, RefreshReason::Backfilled { has_pages: pages > 0 });
            if flight.result().await.is_err() || flight.is_leader {
                return;
            }
        }
    }

    /// Stores the older pages as archive pages 0, -1, …, and raises `stored` to their number.
    async fn crawl(&self, target: &Target, stored: &mut i64) -> Result<(), CrawlFailed> {
        let (scheme, host, path) = target.key.url();
        let feed_url = Url::parse(&format!("{scheme}://{host}{path}")).or(Err(CrawlFailed::default()))?;
        let (mut url, mut seen, mut has_links) = (feed_url.clone(), HashSet::<ItemId>::new(), false);
        let (mut visited, mut tombstones) = (HashSet::new(), Tombstones::default());
        for pages in 0..=MAX_PAGES {
            let key = target.key.at(&url[Position::BeforePath..Position::AfterQuery]);
            if !visited.insert(key.clone()) {
                break;
            }
            let document = match self.fetcher.fetch(&Target { key, ..target.clone() }, None, None).await {
                FetchResult::Feed(feed) => feed.document.ok_or(CrawlFailed::default())?,
                FetchResult::Failed { retry_after, .. } => return Err(CrawlFailed { retry_after }),
                FetchResult::Unreachable(_) => return Err(CrawlFailed::default()),
                _ => break,
            };
            let seen_before = seen.len();
            seen.extend(document.items().iter().map(|item| item.id));
            let Ok(parsed) = &document.parsed else { break };
            tombstones.collect(parsed);
            let link = |relation| parsed.linked(relation).filter(|target| !target.is_empty());
            let older = link("prev-archive").or(link("next"));
            // An origin that doesn't know `paged` sends the same feed again.
            if pages > 0 && seen.len() == seen_before && !(has_links && older.is_some()) {
                break;
            }
            if pages > 0 {
                self.store_page(target, &document, parsed, &tombstones, 1 - pages)
                    .await
                    .ok_or(CrawlFailed::default())?;
                *stored = pages.max(*stored);
            }
            has_links |= older.is_some();
            let next = match older {
                Some(older) => url.join(older).ok().filter(|next| is_on_site(next, &feed_url, target)),
                None if has_links => None,
                None => Url::parse(&FeedUrl::new(feed_url.to_string()).with(&format!("paged={}", pages + 2))).ok(),
            };
            let Some(next) = next else { break };
            url = next;
        }
        Ok(())
    }

    async fn store_page(
        &self,
        target: &Target,
        document: &Document,
        parsed: &ParsedFeed,
        tombstones: &Tombstones,
        page: i64,
    ) -> Option<()> {
        let head = self.cache.load_feed(target).await?.version.head()?;
        let live = self.log.contents(&target.key, head.version_id()).await.ok()?.live;
        let departed = history::older_page(document, parsed, &live, tombstones, page, head.first_date);
        self.log.fill(&target.key, head.version_id(), departed, self.clock.now()).await.ok()
    }
}

/// Only a link's path is ever used, and only if the link names this site.
fn is_on_site(link: &Url, feed: &Url, target: &Target) -> bool {
    let upstream = &target.origin.upstream;
    link.host_str() == feed.host_str()
        || link.authority() == upstream.authority
        || upstream.origin_host.as_ref().is_some_and(|host| host == link.authority())
}
