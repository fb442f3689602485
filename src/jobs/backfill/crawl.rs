//! One walk through an origin's older pages: which page is next, and what marks the end.

use std::collections::HashSet;
use std::time::Duration;

use url::{Position, Url};

use crate::core::feed::{ItemId, ParsedFeed, Unusable};
use crate::core::history::Tombstones;
use crate::core::policy::key::Key;
use crate::core::policy::unshared::Unshared;
use crate::core::view::FeedUrl;
use crate::engine::{FetchResult, FetchedFeed, Rejection, Target};

const MAX_PAGES: i64 = 2000;

/// Why a page could not be read or stored. Only a later attempt can tell whether the archive goes on.
pub struct PageFailed {
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl PageFailed {
    pub fn because(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry_after: None }
    }
}

/// What showed that there are no more pages to read.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum End {
    #[error("the origin has no further page")]
    NotFound,
    #[error("the next page has no further item")]
    NothingNew,
    #[error("the last page links to no older one")]
    NoLink,
    #[error("the next link leaves the site")]
    OtherSite,
    #[error("the links go round in a circle")]
    Circle,
    #[error("no more than {MAX_PAGES} pages are read")]
    Limit,
}

#[derive(Clone)]
struct Page {
    url: Url,
    /// The feed itself is page 0.
    number: i64,
}

/// The state of a walk, which outlasts a failure so that the next attempt need not read every page again.
pub struct Crawl {
    feed_url: Url,
    current: Page,
    /// The last page that was stored. A later attempt reads it once more, since deletions move posts to earlier pages.
    checkpoint: Option<Page>,
    /// The origin links its pages, so their addresses are not guessed.
    has_links: bool,
    pub tombstones: Tombstones,
    /// The most pages that any attempt has stored.
    pub pages: i64,
    /// The pages and the items that this attempt has read.
    visited: HashSet<Key>,
    seen: HashSet<ItemId>,
}

impl Crawl {
    pub fn new(feed: &Key) -> Option<Self> {
        let (scheme, host, path) = feed.url();
        let feed_url = Url::parse(&format!("{scheme}://{host}{path}")).ok()?;
        let (tombstones, visited, seen) = Default::default();
        let current = Page { url: feed_url.clone(), number: 0 };
        Some(Self { feed_url, current, checkpoint: None, has_links: false, tombstones, pages: 0, visited, seen })
    }

    /// Prepares for another attempt, which reads the feed and then goes on from the checkpoint.
    pub fn rewind(&mut self) {
        self.current = Page { url: self.feed_url.clone(), number: 0 };
        (self.visited, self.seen) = Default::default();
    }

    /// The key under which the current page is requested.
    pub fn key(&self, feed: &Key) -> Key {
        feed.at(&self.current.url[Position::BeforePath..Position::AfterQuery])
    }

    /// The archive page for the current page's items: 0, -1 and so on. The feed itself has none.
    pub fn archive_page(&self) -> Option<i64> {
        (self.current.number > 0).then(|| 1 - self.current.number)
    }

    /// Interprets the origin's response for the current page. The result is `None` past the last page.
    pub fn accept(&mut self, fetched: FetchResult) -> Result<Option<Box<FetchedFeed>>, PageFailed> {
        match fetched {
            FetchResult::Feed(page) => Ok(Some(page)),
            // WordPress answers 404 past its last page. A 403 or a redirect may be a firewall's, and says nothing.
            FetchResult::Refused(Unshared::FetchRefused(404 | 410), cause) if self.current.number > 0 => {
                // A link that worked before may have expired, so the links are followed anew.
                let number = self.current.number;
                match self.checkpoint.take_if(|page| self.has_links && page.number == number) {
                    Some(_) => Err(PageFailed::because(cause)),
                    None => Ok(None),
                }
            }
            FetchResult::Refused(_, cause) => Err(PageFailed::because(cause)),
            FetchResult::Failed { cause, retry_after, .. } => Err(PageFailed { cause, retry_after }),
            FetchResult::Unreachable(failure) => Err(PageFailed::because(failure)),
            FetchResult::NotFeed | FetchResult::NotModified(_) => Err(PageFailed::because(Unusable::NotFeed)),
            FetchResult::TooLarge => Err(PageFailed::because(Rejection::TooLarge)),
            FetchResult::Varies(_) => Err(PageFailed::because("it varies by more headers than the feed does")),
        }
    }

    /// Notes the current page's items and tombstones. Returns false if the page only repeats what came before.
    pub fn read(&mut self, page: &ParsedFeed) -> bool {
        let seen_before = self.seen.len();
        self.seen.extend(page.items.iter().map(|item| item.id));
        self.tombstones.collect(page);
        // An origin that doesn't know `paged` sends the same feed again.
        self.current.number == 0 || self.seen.len() > seen_before || (self.has_links && older_link(page).is_some())
    }

    /// Moves on from the current page, once that is stored.
    pub fn advance(&mut self, page: &ParsedFeed, target: &Target) -> Result<(), End> {
        let (Page { url, number }, link) = (self.current.clone(), older_link(page));
        self.visited.insert(self.key(&target.key));
        if number > 0 {
            (self.checkpoint, self.pages) = (Some(self.current.clone()), self.pages.max(number));
        } else if let Some(checkpoint) = &self.checkpoint {
            self.current = checkpoint.clone();
            return Ok(());
        }
        self.has_links = link.is_some() || (self.has_links && number > 0);
        let next = match link {
            Some(link) => url.join(link).ok().filter(|next| self.is_on_site(next, target)).ok_or(End::OtherSite)?,
            None if self.has_links => return Err(End::NoLink),
            None => {
                let numbered = FeedUrl::new(self.feed_url.to_string()).with(&format!("paged={}", number + 2));
                Url::parse(&numbered).or(Err(End::NoLink))?
            }
        };
        self.current = Page { url: next, number: number + 1 };
        if self.visited.contains(&self.key(&target.key)) {
            return Err(End::Circle);
        }
        if number < MAX_PAGES { Ok(()) } else { Err(End::Limit) }
    }

    /// Only a link's path is ever used, and only if the link names this site.
    fn is_on_site(&self, link: &Url, target: &Target) -> bool {
        let upstream = &target.origin.upstream;
        link.host_str() == self.feed_url.host_str()
            || link.authority() == upstream.authority
            || upstream.origin_host.as_ref().is_some_and(|host| host == link.authority())
    }
}

fn older_link(page: &ParsedFeed) -> Option<&str> {
    let link = |relation| page.linked(relation).filter(|target| !target.is_empty());
    link("prev-archive").or(link("next"))
}
