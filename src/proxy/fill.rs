//! Filling a feed's archive from the origin's own older pages.

use std::collections::{HashMap, HashSet};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::{Position, Url};

use super::Proxy;
use super::directory::Known;
use super::fetch::Fetched;
use super::flights::Flight;
use super::kept::Feed;
use super::refresh::Occasion;
use super::target::Target;
use crate::core::feed::{Document, ItemId, ParsedFeed};
use crate::core::history::{self, Tombstones};
use crate::core::policy::key::Key;
use crate::core::time::{DAY, HOUR, Time};
use crate::core::view::Address;

const MOST_PAGES: i64 = 2000;
const MOST_FAILURES: u32 = 3;

/// The fills that have failed, until they end.
pub type Setbacks = Mutex<HashMap<Key, Setback>>;

#[derive(Clone, Copy, Default)]
pub struct Setback {
    failures: u32,
    not_before: Time,
    /// The most pages that any attempt has stored.
    pages: i64,
}

impl Proxy {
    /// The fill that is under way, if one is due.
    pub(super) fn fill_if_asked(self: &Arc<Self>, target: &Target, feed: &Feed) -> Option<Flight<()>> {
        let is_due = target.settings.views && target.settings.fill_archive && self.is_fill_due(feed);
        is_due.then(|| self.fills.join(&target.key, |_| Arc::clone(self).fill(target.clone())))
    }

    fn is_fill_due(&self, feed: &Feed) -> bool {
        let status = &feed.status;
        let is_ready = status.filled.is_none() && status.trouble.is_none() && !feed.is_suspended();
        is_ready
            && !feed.version.head().is_some_and(|head| head.is_list)
            && self.views.setbacks.lock().get(&feed.key).is_none_or(|setback| setback.not_before <= self.clock.now())
    }

    /// Boxed, because a fetch starts it and it ends with a fetch.
    fn fill(self: Arc<Self>, target: Target) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            let walk = self.filling.lock().await;
            // The request that started it may have seen the feed before another fill ended.
            if matches!(self.known(&target).await, Ok(Some(Known::Feed(feed))) if !self.is_fill_due(&feed)) {
                return;
            }
            let Setback { failures, mut pages, .. } =
                self.views.setbacks.lock().remove(&target.key).unwrap_or_default();
            match self.walk(&target, &mut pages).await {
                Ok(()) => tracing::info!(feed = %target.key, pages, "filled the archive from the origin's older pages"),
                Err(_) if !self.still_keeps(&target).await => return,
                Err(retry_after) if failures + 1 < MOST_FAILURES => {
                    let not_before = self.clock.now() + retry_after.unwrap_or(HOUR).min(DAY);
                    self.views
                        .setbacks
                        .lock()
                        .insert(target.key.clone(), Setback { failures: failures + 1, not_before, pages });
                    tracing::warn!(feed = %target.key, pages, "the archive could not be filled yet; a later fetch tries again");
                    return;
                }
                Err(_) => {
                    tracing::warn!(feed = %target.key, pages, "filling the archive keeps failing; it ends with what there is")
                }
            }
            drop(walk);
            while self.still_keeps(&target).await {
                let mut flight = self.refresh(&target, Occasion::Filled { any: pages > 0 });
                if flight.result().await.is_none() || flight.is_new {
                    return;
                }
            }
        })
    }

    /// Stores the older pages as archive pages 0, -1, …, and raises `stored` to their number.
    /// A failure has the origin's `Retry-After`.
    async fn walk(&self, target: &Target, stored: &mut i64) -> Result<(), Option<Duration>> {
        let (scheme, host, path) = target.key.url();
        let feed_url = Url::parse(&format!("{scheme}://{host}{path}")).or(Err(None))?;
        let (mut url, mut seen, mut linked) = (feed_url.clone(), HashSet::<ItemId>::new(), false);
        let (mut visited, mut tombstones) = (HashSet::new(), Tombstones::default());
        for pages in 0..=MOST_PAGES {
            let key = target.key.at(&url[Position::BeforePath..Position::AfterQuery]);
            if !visited.insert(key.clone()) {
                break;
            }
            let document = match self.fetch(&Target { key, ..target.clone() }, None, None).await {
                Fetched::Feed(found) => found.document.ok_or(None)?,
                Fetched::Trouble { retry_after, .. } => return Err(retry_after),
                Fetched::Unreachable(_) => return Err(None),
                _ => break,
            };
            let known = seen.len();
            seen.extend(document.items().iter().map(|item| item.id));
            let Ok(parsed) = &document.parsed else { break };
            tombstones.collect(parsed);
            let link = |relation| parsed.linked(relation).filter(|target| !target.is_empty());
            let older = link("prev-archive").or(link("next"));
            // An origin that knows no `paged` sends the same feed again.
            if pages > 0 && seen.len() == known && !(linked && older.is_some()) {
                break;
            }
            if pages > 0 {
                self.store_page(target, &document, parsed, &tombstones, 1 - pages).await.ok_or(None)?;
                *stored = pages.max(*stored);
            }
            linked |= older.is_some();
            let next = match older {
                Some(older) => url.join(older).ok().filter(|next| self.is_on_upstream(next, &feed_url, target)),
                None if linked => None,
                None => Url::parse(&Address::new(feed_url.to_string()).with(&format!("paged={}", pages + 2))).ok(),
            };
            let Some(next) = next else { break };
            url = next;
        }
        Ok(())
    }

    /// Only a link's path is ever used, and only if it names this site.
    fn is_on_upstream(&self, link: &Url, feed: &Url, target: &Target) -> bool {
        let upstream = &target.origin.upstream;
        link.host_str() == feed.host_str()
            || link.authority() == upstream.authority
            || upstream.origin_host.as_ref().is_some_and(|host| host == link.authority())
    }

    async fn store_page(
        &self,
        target: &Target,
        document: &Document,
        parsed: &ParsedFeed,
        tombstones: &Tombstones,
        page: i64,
    ) -> Option<()> {
        let Known::Feed(feed) = self.known(target).await.ok()?? else { return None };
        let head = feed.version.head()?;
        let live = self.store.contents(&target.key, head.version_id()).await.ok()?.live;
        let departed = history::older_page(document, parsed, &live, tombstones, page, head.born);
        self.store.fill(&target.key, head.version_id(), departed, self.clock.now()).await.ok()
    }
}
