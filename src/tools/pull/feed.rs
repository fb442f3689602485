//! Asking for the feed itself: conditionally, and for a delta.

use std::collections::HashSet;

use http::{HeaderMap, StatusCode};

use super::error::Error;
use super::merge::Age;
use super::page::Page;
use super::poll::{Halt, Poll, linked, refusal};
use super::state::Validators;
use super::views::{is_view_link, second_after};
use super::{Via, undo};
use crate::tools::client::Answer;

struct Fetched {
    answer: Answer,
    page: Page,
    /// The kind of byte delta that it came as.
    rebuilt: Option<&'static str>,
}

impl Poll<'_> {
    pub async fn by_feed(&mut self, via: Via) -> Result<(), Halt> {
        let mut seen = HashSet::from([self.progress().validators.clone()]);
        while let Some(fetched) = self.fetch_feed(matches!(via, Via::Auto | Via::Delta)).await? {
            let Fetched { answer, page, rebuilt } = &fetched;
            let is_whole = answer.status == StatusCode::OK || rebuilt.is_some();
            self.used(rebuilt.unwrap_or(if is_whole { "get" } else { "delta" }));
            let document = self.copy.frame(page)?;
            if page.extras.index.is_empty() || matches!(via, Via::Get | Via::Delta) {
                self.copy.take(page, Age::Newer, false)?;
                if is_whole && page.parsed.complete {
                    self.copy.unmentioned().iter().for_each(|key| self.copy.remove(key));
                }
            } else {
                self.by_index(answer, page, via).await?;
            }
            if is_whole {
                self.fill_in(&fetched, via).await?;
            }

            // Only now is everything in that these validators stand for.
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

    /// `None` if nothing has changed.
    async fn fetch_feed(&mut self, deltas: bool) -> Result<Option<Fetched>, Halt> {
        let mut headers = self.progress().validators.conditions();
        let base = self.progress().base.clone().and_then(|base| self.copy.folder.stored(&base));
        if deltas && !headers.is_empty() {
            undo::offer(&mut headers, base.as_deref());
        }
        loop {
            let answer = self.get(&self.url.clone(), &headers).await?;
            self.follow_move(&answer)?;
            match answer.status {
                StatusCode::NOT_MODIFIED if !headers.is_empty() => return Ok(None),
                StatusCode::OK | StatusCode::IM_USED => {}
                StatusCode::GONE => return Err(Error::Gone.into()),
                _ => return Err(refusal(&answer).into()),
            }
            match undo::body(&answer, base.as_deref().unwrap_or_default()) {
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

    /// Gets what a whole feed leaves out: whatever scrolled off unseen.
    async fn fill_in(&mut self, fetched: &Fetched, via: Via) -> Result<(), Halt> {
        let Fetched { answer, page, rebuilt } = fetched;
        if matches!(via, Via::Get | Via::Delta) || page.parsed.complete {
            return Ok(());
        }
        let archive = linked(answer, page, "prev-archive")?;
        match via {
            Via::Archive if archive.is_none() => {
                self.report.notes.push("the feed links to no archive".to_owned());
                // Ours has none until an item scrolls off, and one may be withdrawn before that.
                if self.progress().views != Some(false) {
                    self.drop_withdrawn().await?;
                }
            }
            Via::Sync if page.extras.sharing.is_none() && page.extras.items.iter().all(|item| item.sync.is_none()) => {
                return Err(Error::NotOffered("FeedSync").into());
            }
            Via::Index if page.extras.index.is_empty() => return Err(Error::NotOffered("an index").into()),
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
            _ if via == Via::Auto => self.by_pages(answer, page).await?,
            _ => {}
        }
        Ok(())
    }
}
