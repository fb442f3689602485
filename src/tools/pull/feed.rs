//! Asking for the feed itself: conditionally, and for a delta.

use std::collections::HashSet;

use http::{HeaderMap, StatusCode};

use super::error::Error;
use super::merge::Age;
use super::page::FeedPage;
use super::poll::{Abort, Poll, linked, status_error};
use super::state::Validators;
use super::views::{is_view_link, second_after};
use super::{Via, byte_delta};
use crate::core::history::Renames;
use crate::tools::client::Answer;

struct Fetched {
    answer: Answer,
    page: FeedPage,
    /// The kind of byte delta that it came as.
    rebuilt: Option<&'static str>,
}

impl Poll<'_> {
    pub async fn by_feed(&mut self, via: Via) -> Result<(), Abort> {
        let mut seen = HashSet::from([self.progress().validators.clone()]);
        while let Some(fetched) = self.fetch_feed(matches!(via, Via::Auto | Via::Delta)).await? {
            let Fetched { answer, page, rebuilt } = &fetched;
            let is_whole = answer.status == StatusCode::OK || rebuilt.is_some();
            self.note_means(rebuilt.unwrap_or(if is_whole { "get" } else { "delta" }));
            let document = self.copy.frame(page)?;
            let was_paged = self.progress().paged;
            // Once this page is in the copy, nothing else would show the next poll that there is a gap behind it.
            if is_whole && !self.copy.overlaps(page) {
                self.progress().paged = false;
            }
            if page.metadata.index.is_empty() || matches!(via, Via::Get | Via::Delta) {
                if is_whole {
                    self.drop_former_ids(page);
                }
                self.copy.take(page, Age::Newer, false)?;
                if is_whole && page.parsed.complete {
                    self.copy.unmentioned().iter().for_each(|key| self.copy.remove(key));
                }
            } else {
                self.by_index(answer, page, via).await?;
            }
            if is_whole {
                self.catch_up(&fetched, via, was_paged).await?;
            }

            // The validators are saved last, so that an interrupted poll is repeated and not answered with a 304.
            let (validators, progress) = (Validators::of(&answer.headers), self.progress());
            (progress.validators, progress.base) = (validators.clone(), is_whole.then_some(document));
            progress.since = progress.since.max(second_after(answer).unwrap_or_default());
            // Nothing marks a delta as the last of its pages; only a 304 does.
            if is_whole || !seen.insert(validators) {
                break;
            }
        }
        Ok(())
    }

    /// Removes the posts of the last whole feed that this one has under other ids, so that the copy has each once.
    fn drop_former_ids(&mut self, page: &FeedPage) {
        let base = self.progress().base.clone().and_then(|base| self.copy.folder.stored(&base));
        let Some(earlier) = base.and_then(|base| FeedPage::read(base, page.document.media.clone()).ok()) else {
            return;
        };
        let renames = Renames::of((&earlier.document.bytes, &earlier.parsed), (&page.document.bytes, &page.parsed));
        renames.replaced().iter().for_each(|&id| self.copy.remove(&id.into()));
    }

    /// Returns `None` if nothing has changed.
    async fn fetch_feed(&mut self, deltas: bool) -> Result<Option<Fetched>, Abort> {
        let mut headers = self.progress().validators.conditions();
        let base = self.progress().base.clone().and_then(|base| self.copy.folder.stored(&base));
        if deltas && !headers.is_empty() {
            byte_delta::offer(&mut headers, base.as_deref());
        }
        loop {
            let answer = self.get(&self.url.clone(), &headers).await?;
            self.follow_move(&answer)?;
            match answer.status {
                StatusCode::NOT_MODIFIED if !headers.is_empty() => return Ok(None),
                StatusCode::OK | StatusCode::IM_USED => {}
                StatusCode::GONE => return Err(Error::Gone.into()),
                _ => return Err(status_error(&answer).into()),
            }
            match byte_delta::body(&answer, base.as_deref().unwrap_or_default()) {
                Ok((body, rebuilt)) => {
                    let page = self.read_feed(&answer, body)?;
                    return Ok(Some(Fetched { answer, page, rebuilt }));
                }
                Err(cause) if headers.is_empty() => return Err(Error::unusable(&answer.url, cause).into()),
                Err(cause) => {
                    self.report.notes.push(format!("asking for the whole feed, as the answer was unusable: {cause}"));
                    headers = HeaderMap::new();
                }
            }
        }
    }

    /// Fetches the items that scrolled off between two polls, which a whole feed lacks.
    async fn catch_up(&mut self, fetched: &Fetched, via: Via, was_paged: bool) -> Result<(), Abort> {
        let Fetched { answer, page, rebuilt } = fetched;
        if matches!(via, Via::Get | Via::Delta) || page.parsed.complete {
            return Ok(());
        }
        let archive = linked(answer, page, "prev-archive")?;
        match via {
            Via::Archive if archive.is_none() => {
                self.report.notes.push("the feed links to no archive".to_owned());
                // deltafeed has no archive until an item scrolls off, and one may be withdrawn before that.
                if self.progress().views != Some(false) {
                    self.drop_withdrawn().await?;
                }
            }
            Via::Sync
                if page.metadata.sharing.is_none() && page.metadata.items.iter().all(|item| item.sync.is_none()) =>
            {
                return Err(Error::NotOffered("FeedSync").into());
            }
            Via::Index if page.metadata.index.is_empty() => return Err(Error::NotOffered("an index").into()),
            _ => {}
        }
        // A server that knew our base would have preferred a `feed` delta, had we missed anything.
        let may_have_gap = rebuilt.is_none() || !self.copy.overlaps(page) || self.progress().resume.is_some();
        if via == Via::Auto && may_have_gap && self.progress().views != Some(false) {
            self.by_since(Via::Since, Some(Validators::of(&answer.headers))).await?;
        }
        let has_views = self.progress().views == Some(true);
        if matches!(via, Via::Auto | Via::Sync) && !has_views {
            self.complete_sync(answer, page).await?;
        }
        match archive {
            Some(first) if via == Via::Archive || (via == Via::Auto && !(has_views && is_view_link(&first))) => {
                self.by_archive(first).await?;
            }
            _ if via == Via::Auto => self.by_pages(answer, page, was_paged).await?,
            _ => {}
        }
        Ok(())
    }
}
