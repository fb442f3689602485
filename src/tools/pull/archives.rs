//! Following a feed's links to its past: archives and pages (RFC 5005 §4 and §3), and FeedSync's complete feed.

use std::collections::HashSet;

use http::{HeaderMap, StatusCode};
use url::Url;

use super::error::Error;
use super::merge::{Age, keys};
use super::page::FeedPage;
use super::poll::{Poll, link, linked, status_error};
use super::state::{Archive, ItemKey, Validators};
use super::views::{is_view, with_view};
use crate::tools::client::Answer;

impl Poll<'_> {
    pub async fn by_archive(&mut self, first: Url) -> Result<(), Error> {
        let (mut next, mut visited, mut is_deltafeeds) = (Some(first), HashSet::new(), false);
        while let Some(url) = next.filter(|url| self.is_first_visit(&mut visited, url)) {
            let Some(archive) = self.archive(&url).await? else { break };
            is_deltafeeds |= archive.validators.is_some();
            self.copy.settled.extend(archive.items.iter().cloned());
            next = archive.previous.as_ref().and_then(|url| url.parse().ok());
            self.progress().archives.insert(url.into(), archive);
        }
        self.progress().archives.retain(|url, _| url.parse().is_ok_and(|url| visited.contains(&url)));
        if is_deltafeeds { self.drop_withdrawn().await } else { Ok(()) }
    }

    /// Returns `None` past the end of what the server keeps.
    async fn archive(&mut self, url: &Url) -> Result<Option<Archive>, Error> {
        let known = self.progress().archives.get(url.as_str()).cloned();
        let conditions = match known.as_ref().map(|known| &known.validators) {
            Some(None) => return Ok(known),
            Some(Some(validators)) => validators.conditions(),
            None => HeaderMap::new(),
        };
        let answer = self.get(url, &conditions).await?;
        if answer.status == StatusCode::NOT_MODIFIED && known.is_some() {
            return Ok(known);
        }
        let Some(page) = self.read_older(&answer, "archive")? else { return Ok(None) };
        let previous = linked(&answer, &page, "prev-archive")?.map(String::from);
        let validators = is_view(&answer).then(|| Validators::of(&answer.headers));
        Ok(Some(Archive { validators, previous, items: keys(&page).collect() }))
    }

    /// An item that is in no archive was withdrawn, or is past the server's retention. Only its own URL tells which.
    pub async fn drop_withdrawn(&mut self) -> Result<(), Error> {
        let absent: Vec<ItemKey> = self.copy.unmentioned();
        for key in absent {
            if self.progress().past_retention.contains(&key) {
                continue;
            }
            let url = with_view(&self.url, &format!("df-item={:016x}", key.id().short()));
            let answer = self.get(&url, &HeaderMap::new()).await?;
            match answer.status {
                StatusCode::GONE => self.copy.remove(&key),
                StatusCode::NOT_FOUND => drop(self.progress().past_retention.insert(key)),
                StatusCode::OK if is_view(&answer) => {}
                StatusCode::OK => {
                    self.progress().views = Some(false);
                    break;
                }
                // An undecided removal gives 503. A failed poll saves no validators, so the next one asks again.
                _ => return Err(status_error(&answer)),
            }
        }
        Ok(())
    }

    /// Goes on with an unfinished walk, and then follows `next` links to fill a gap. If the earlier pages were all in the
    /// copy before this poll (`was_paged`), that ends where it reaches them.
    pub async fn by_pages(&mut self, answer: &Answer, page: &FeedPage, was_paged: bool) -> Result<(), Error> {
        let unfinished = self.progress().older.clone().and_then(|url| url.parse().ok());
        let first = linked(answer, page, "next")?.filter(|_| !self.progress().paged);
        let mut visited = HashSet::from([answer.url.clone()]);
        self.walk_pages(unfinished, false, &mut visited).await?;
        self.progress().paged |= first.is_some();
        self.walk_pages(first, was_paged, &mut visited).await
    }

    async fn walk_pages(
        &mut self,
        mut next: Option<Url>,
        stops_at_known: bool,
        visited: &mut HashSet<Url>,
    ) -> Result<(), Error> {
        while let Some(url) = next.filter(|url| self.is_first_visit(visited, url)) {
            self.progress().older = Some(url.to_string());
            let answer = self.get(&url, &HeaderMap::new()).await?;
            let Some(page) = self.read_older(&answer, "pages")? else { break };
            let is_last = page.parsed.items.is_empty() || (stops_at_known && self.copy.overlaps(&page));
            next = linked(&answer, &page, "next")?.filter(|_| !is_last);
        }
        self.progress().older = None;
        Ok(())
    }

    /// Fetches another server's complete feed, unless its partial one reaches back to where we were.
    pub async fn complete_sync(&mut self, answer: &Answer, page: &FeedPage) -> Result<(), Error> {
        let Some(sharing) = &page.metadata.sharing else { return Ok(()) };
        let joins = self.progress().synced_until.as_ref().is_some_and(|until| sharing.since.as_ref() <= Some(until));
        let complete = sharing.complete.as_ref().filter(|_| !joins).map(|target| link(answer, target)).transpose()?;
        if let Some(url) = complete.filter(|url| *url != answer.url) {
            let answer = self.get(&url, &HeaderMap::new()).await?;
            self.read_older(&answer, "sync")?;
        }
        self.progress().synced_until = Some(sharing.until.clone().unwrap_or_default());
        Ok(())
    }

    fn read_older(&mut self, answer: &Answer, means: &'static str) -> Result<Option<FeedPage>, Error> {
        if matches!(answer.status, StatusCode::NOT_FOUND | StatusCode::GONE) {
            self.report.notes.push(format!("the history ends here: {}", status_error(answer)));
            return Ok(None);
        }
        let page = self.read(answer)?;
        self.note_means(means);
        self.copy.take(&page, Age::Older, false)?;
        Ok(Some(page))
    }
}
