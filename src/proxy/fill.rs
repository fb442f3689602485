//! Filling a feed's archive from the origin's own older pages.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;

use url::{Position, Url};

use super::Proxy;
use super::directory::{Feed, Known};
use super::fetch::{Fetched, Target};
use super::refresh::Occasion;
use crate::feed::{Cut, Document, ItemId};
use crate::history;
use crate::view::Address;

const MOST_PAGES: i64 = 2000;

impl Proxy {
    pub(super) fn fill_if_asked(self: &Arc<Self>, target: &Target, feed: &Feed) {
        let status = &feed.notes.status;
        let is_ready = status.filled.is_none() && status.trouble.is_none() && !feed.is_suspended();
        if target.settings.views && target.settings.fill_archive && is_ready {
            self.fills.join(&target.key, |_| Arc::clone(self).fill(target.clone()));
        }
    }

    /// Boxed, because a fetch starts it and it ends with a fetch.
    fn fill(self: Arc<Self>, target: Target) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            let walk = self.filling.lock().await;
            let Some(pages) = self.walk(&target).await else {
                tracing::warn!(feed = %target.key, "the archive could not be filled yet; the next fetch tries again");
                return;
            };
            drop(walk);
            tracing::info!(feed = %target.key, pages, "filled the archive from the origin's older pages");
            loop {
                let mut flight = self.refresh(&target, Occasion::Filled { any: pages > 0 });
                if flight.result().await.is_none() || flight.is_new {
                    return;
                }
            }
        })
    }

    /// Stores the older pages as archive pages 0, -1, …, and says how many there were.
    async fn walk(&self, target: &Target) -> Option<i64> {
        let (scheme, host, path) = target.key.url();
        let feed_url = Url::parse(&format!("{scheme}://{host}{path}")).ok()?;
        let (mut url, mut seen, mut linked) = (feed_url.clone(), HashSet::<ItemId>::new(), false);
        for pages in 0..=MOST_PAGES {
            let key = target.key.at(&url[Position::BeforePath..Position::AfterQuery]);
            let document = match self.fetch(&Target { key, ..target.clone() }, None, None).await {
                Fetched::Feed(found) => found.document?,
                Fetched::Trouble { .. } | Fetched::Unreachable(_) => return None,
                _ => return Some((pages - 1).max(0)),
            };
            let known = seen.len();
            seen.extend(document.items().iter().map(|item| item.id));
            let Ok(cut) = &document.cut else { return Some((pages - 1).max(0)) };
            let older = cut.linked("prev-archive").or(cut.linked("next"));
            // An origin that knows no `paged` sends the same feed again.
            if pages > 0 && seen.len() == known && !(linked && older.is_some()) {
                return Some(pages - 1);
            }
            if pages > 0 {
                self.store_page(target, &document, cut, 1 - pages).await?;
            }
            linked |= older.is_some();
            let next = match older {
                Some(older) => url.join(older).ok().filter(|next| self.is_on_upstream(next, &feed_url, target)),
                None if linked => None,
                None => Url::parse(&Address::new(feed_url.to_string()).with(&format!("paged={}", pages + 2))).ok(),
            };
            match next.filter(|next| *next != url) {
                Some(next) => url = next,
                None => return Some(pages),
            }
        }
        Some(MOST_PAGES)
    }

    /// Only a link's path is ever used, and only if it names this site.
    fn is_on_upstream(&self, link: &Url, feed: &Url, target: &Target) -> bool {
        let upstream = &self.config.upstreams[target.upstream];
        link.host_str() == feed.host_str()
            || link.authority() == upstream.authority
            || upstream.origin_host.as_ref().is_some_and(|host| host == link.authority())
    }

    async fn store_page(&self, target: &Target, document: &Document, cut: &Cut, page: i64) -> Option<()> {
        let Known::Feed(feed) = self.known(target).await.ok()?? else { return None };
        let head = feed.version.head()?;
        let live = self.store.contents(&target.key, head.seq).await.ok()?.live;
        let departed = history::older_page(document, cut, &live, page, head.born);
        self.store.fill(&target.key, head.seq, departed, self.clock.now()).await.ok()
    }
}
