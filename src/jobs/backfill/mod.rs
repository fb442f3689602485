//! Fills a feed's archive from the origin's own older pages: those that it links to (RFC 5005), or else WordPress's.

mod crawl;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::core::feed::{Document, ParsedFeed};
use crate::core::history::{self, Tombstones};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::{DAY, HOUR, Time};
use crate::engine::{
    CachedFeed, Engine, FeedCache, FeedEvent, FeedListener, Fetcher, RefreshReason, Refresher, Target, WorkQueue,
};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Flight, SingleFlight};
use crate::store::FeedLog;
use crawl::{Crawl, End, PageFailed};

/// The wait after a failure. It doubles with each attempt that gets no further, up to the longest.
const FIRST_WAIT: Duration = HOUR;
const LONGEST_WAIT: Duration = DAY.saturating_mul(7);

/// A backfill that has failed, and will be tried again.
struct Backoff {
    wait: Duration,
    not_before: Time,
    crawl: Crawl,
    /// The first date of the history that was being filled. Another feed may have taken the URL since.
    history: Option<Time>,
}

/// It is held while a page is fetched and stored, so that a site is asked for one at a time.
type SiteLock = tokio::sync::Mutex<()>;

pub struct Backfill {
    in_flight: SingleFlight<Key, ()>,
    site_locks: Mutex<HashMap<SiteId, Weak<SiteLock>>>,
    backoffs: Mutex<HashMap<Key, Backoff>>,
    log: Arc<dyn FeedLog>,
    cache: Arc<FeedCache>,
    fetcher: Arc<Fetcher>,
    work: WorkQueue,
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
            site_locks: Mutex::default(),
            backoffs: Mutex::default(),
            log: engine.store.clone(),
            cache: engine.cache.clone(),
            fetcher: engine.fetcher.clone(),
            work: engine.work.clone(),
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
        let feed = self.cache.load_feed(&target).await;
        // Whoever started this may have seen the feed before another backfill ended.
        if feed.as_ref().is_some_and(|feed| !self.is_due(feed)) {
            return;
        }
        let history = feed.and_then(|feed| feed.version.head()).map(|head| head.first_date);
        let earlier = self.backoffs.lock().remove(&target.key).filter(|earlier| earlier.history == history);
        let (last_wait, earlier) = earlier.map(|earlier| (earlier.wait, earlier.crawl)).unzip();
        let Some(mut crawl) = earlier.or_else(|| Crawl::new(&target.key)) else { return self.finish(&target, 0).await };
        let (feed, pages_before) = (&target.key, crawl.pages);
        let (outcome, pages) = (self.crawl(&target, &mut crawl).await, crawl.pages);
        match outcome {
            Ok(end @ (End::OtherSite | End::Limit)) => {
                tracing::warn!(%feed, pages, "the archive lacks the origin's oldest pages: {end}");
            }
            Ok(end) => tracing::info!(%feed, pages, "filled the archive from the origin's older pages: {end}"),
            Err(_) if self.cache.is_gone(&target).await => return,
            Err(PageFailed { cause, retry_after }) => {
                let doubled = last_wait.filter(|_| pages == pages_before).map(|wait| (2 * wait).min(LONGEST_WAIT));
                let wait = doubled.unwrap_or(FIRST_WAIT);
                let pause = wait.max(retry_after.unwrap_or_default().min(DAY));
                let (page, hours) = (crawl.key(feed), pause.as_secs().div_ceil(HOUR.as_secs()));
                tracing::warn!(%feed, %page, pages, "the archive could not be filled yet: {cause}; next try in {hours} h");
                crawl.rewind();
                let backoff = Backoff { wait, not_before: self.clock.now() + pause, crawl, history };
                self.backoffs.lock().insert(feed.clone(), backoff);
                return;
            }
        }
        self.finish(&target, pages).await;
    }

    async fn finish(&self, target: &Target, pages: i64) {
        // Only a refresh that this call starts records that the archive is filled.
        while !self.cache.is_gone(target).await {
            let mut flight = self.refresher.refresh(target, RefreshReason::Backfilled { has_pages: pages > 0 });
            if flight.result().await.is_err() || flight.is_leader {
                return;
            }
        }
    }

    /// Stores the older pages, one by one. Turns are taken for each page, so that a long archive holds up no other.
    async fn crawl(&self, target: &Target, crawl: &mut Crawl) -> Result<End, PageFailed> {
        let site_lock = self.site_lock(target.key.site());
        loop {
            let _turn = site_lock.lock().await;
            let _permit = target.origin.background_fetches.acquire().await;
            let page = Target { key: crawl.key(&target.key), ..target.clone() };
            let Some(fetched) = crawl.accept(self.fetcher.fetch(&page).await)? else {
                return Ok(End::NotFound);
            };
            let document = fetched.document.as_deref().ok_or_else(|| PageFailed::because("it was not parsed"))?;
            let parsed = document.parsed.as_ref();
            let parsed = parsed.map_err(|why| PageFailed::because(format!("it cannot be cut into items: {why}")))?;
            if !crawl.read(parsed) {
                return Ok(End::NothingNew);
            }
            if let Some(number) = crawl.archive_page() {
                self.store_page(target, document, parsed, &crawl.tombstones, number).await?;
            }
            if let Err(end) = crawl.advance(parsed, target) {
                return Ok(end);
            }
        }
    }

    fn site_lock(&self, site: SiteId) -> Arc<SiteLock> {
        let mut locks = self.site_locks.lock();
        if locks.len() == locks.capacity() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let lock = locks.get(&site).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(site, Arc::downgrade(&lock));
        lock
    }

    async fn store_page(
        &self,
        target: &Target,
        document: &Document,
        parsed: &ParsedFeed,
        tombstones: &Tombstones,
        page: i64,
    ) -> Result<(), PageFailed> {
        let stored = self.cache.load_feed(target).await.and_then(|feed| Some((feed.version.head()?, feed)));
        let (head, feed) = stored.ok_or_else(|| PageFailed::because("the store lacks the feed's current version"))?;
        // The page has its turn already, so the feed's document is only counted.
        let _counted = self.work.charge(2 * feed.status.document_size().bytes as usize);
        let live = self.log.contents(&target.key, head.version_id()).await.map_err(PageFailed::because)?.live;
        let departed = history::older_page(document, parsed, &live, tombstones, page, head.first_date);
        self.log.fill(&target.key, head.version_id(), departed, self.clock.now()).await.map_err(PageFailed::because)
    }
}
