//! deltafeed's views: `?df-since`, `?df-sync` and `?df-index`.

use std::collections::HashSet;

use http::header::LAST_MODIFIED;
use http::{HeaderName, StatusCode};
use url::Url;

use super::Via;
use super::error::Error;
use super::merge::Age;
use super::poll::{Abort, Poll, linked, status_error};
use super::state::Validators;
use crate::core::http::date;
use crate::tools::client::Answer;

const VIEW: HeaderName = HeaderName::from_static("deltafeed-view");

pub fn is_view(answer: &Answer) -> bool {
    answer.headers.contains_key(VIEW)
}

pub fn is_view_link(url: &Url) -> bool {
    without_view(url) != *url
}

pub fn with_view(feed: &Url, view: &str) -> Url {
    let mut url = feed.clone();
    url.set_query(Some(&feed.query().map_or_else(|| view.to_owned(), |query| format!("{query}&{view}"))));
    url
}

pub fn without_view(view: &Url) -> Url {
    let kept: Vec<&str> =
        view.query().iter().flat_map(|query| query.split('&')).filter(|pair| !pair.starts_with("df-")).collect();
    let mut url = view.clone();
    url.set_query((!kept.is_empty()).then(|| kept.join("&")).as_deref());
    url
}

/// deltafeed dates its versions at least a second apart, so nothing later than this answer is dated earlier.
pub fn second_after(answer: &Answer) -> Option<i64> {
    date::of(&answer.headers, &LAST_MODIFIED).map(|date| date.seconds() + 1)
}

impl Poll<'_> {
    /// Polls by the means that the user chose: through deltafeed's view, or else through what the feed itself offers.
    pub async fn by_view(&mut self, via: Via) -> Result<(), Abort> {
        if self.progress().views != Some(false) {
            if via == Via::Index { self.by_index_view().await? } else { self.by_since(via, None).await? }
        }
        if self.progress().views == Some(true) {
            return Ok(());
        }
        // For `since` this finds only whether the feed has moved or gone.
        let outcome = match self.by_feed(if via == Via::Since { Via::Get } else { via }).await {
            Ok(()) if via == Via::Since => Err(Error::NotOffered("since pages").into()),
            outcome => outcome,
        };
        if outcome.is_err() {
            self.progress().views = None;
        }
        outcome
    }

    /// Returns `None` if the view is unchanged, or if the server has none; `Progress::views` tells which.
    /// With the feed's validators, a server that ignores the query need not send the feed again.
    async fn open_view(&mut self, url: &Url, of_feed: Option<Validators>) -> Result<Option<Answer>, Abort> {
        let known = self.progress().last_view.clone().filter(|(last, _)| last == url.as_str()).map(|(_, known)| known);
        let (is_known, was_offered) = (known.is_some(), self.progress().views == Some(true));
        let is_view_only = of_feed.is_none();
        let conditions = known.or(of_feed.filter(|_| !was_offered)).unwrap_or_default().conditions();
        let mut answer = self.get(url, &conditions).await?;
        if is_view_only {
            self.follow_move(&answer)?;
        }
        if answer.status == StatusCode::NOT_MODIFIED {
            if is_known {
                return Ok(None);
            }
            if is_view(&answer) {
                answer = self.get(url, &Validators::default().conditions()).await?;
            }
        }
        // Some servers answer any query with an error, which means "no views". These statuses are a real outage.
        if matches!(answer.status.as_u16(), 408 | 502..=504) || (was_offered && answer.status.is_server_error()) {
            return Err(status_error(&answer).into());
        }
        let is_offered = answer.status == StatusCode::OK && is_view(&answer);
        self.progress().views = Some(is_offered);
        Ok(is_offered.then_some(answer))
    }

    /// Reads every change that we lack, oldest first.
    pub async fn by_since(&mut self, via: Via, of_feed: Option<Validators>) -> Result<(), Abort> {
        let (prefix, means) = if via == Via::Sync { ("df-sync&", "sync") } else { ("", "since") };
        let (since, is_view_only) = (self.progress().since, of_feed.is_none());
        let start = with_view(&self.url, &format!("{prefix}df-since={since}"));
        let mut url = self.progress().resume.clone().and_then(|url| url.parse().ok()).unwrap_or(start.clone());
        let Some(mut answer) = self.open_view(&url, of_feed).await? else {
            self.progress().resume = None;
            return Ok(());
        };
        self.note_means(means);
        let mut visited = HashSet::from([url.clone()]);
        loop {
            let page = self.read(&answer)?;
            if is_view_only {
                self.copy.frame(&page)?;
            }
            self.copy.take(&page, Age::Newer, true)?;
            let Some(next) = linked(&answer, &page, "next")? else { break };
            if !self.is_first_visit(&mut visited, &next) {
                return Ok(());
            }
            self.progress().resume = Some(next.to_string());
            answer = self.get(&next, &Validators::default().conditions()).await?;
            url = next;
        }
        let progress = self.progress();
        (progress.resume, progress.since) = (None, since.max(second_after(&answer).unwrap_or_default()));
        progress.last_view = (url == start).then(|| (url.into(), Validators::of(&answer.headers)));
        Ok(())
    }

    async fn by_index_view(&mut self) -> Result<(), Abort> {
        let url = with_view(&self.url, "df-index");
        let Some(answer) = self.open_view(&url, None).await? else { return Ok(()) };
        let page = self.read(&answer)?;
        self.copy.frame(&page)?;
        self.by_index(&answer, &page, Via::Index).await?;
        self.progress().last_view = Some((url.into(), Validators::of(&answer.headers)));
        Ok(())
    }
}
