//! Finding the feed at a URL, which is either the feed's own or that of a page that names it.

use http::{HeaderMap, StatusCode};
use url::Url;

use crate::core::feed::redirect::Relocation;
use crate::core::feed::{Document, Unusable};
use crate::core::http::media::MediaType;
use crate::core::page::{Page, candidates};
use crate::tools::client::{Answer, Client, WebError, web_address};

/// How many of a page's feeds are tried.
const MAX_CANDIDATES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Web(#[from] WebError),
    #[error("{0} answers {1}")]
    Status(String, StatusCode),
    #[error("{0} is not a feed, and names none; give the feed's own URL")]
    NoFeed(String),
    #[error("none of the feeds that {page} names could be had: {}", .causes.join("; "))]
    AllFailed { page: String, causes: Vec<String> },
    #[error("{0}: {1}")]
    Unusable(String, Unusable),
    #[error("{0} says that the feed has moved to {1}")]
    Moved(String, String),
    #[error("{0} says that the feed has ended")]
    Ended(String),
}

/// A feed, and the way to it.
pub struct Found {
    /// The page that named it, if it was not asked for itself.
    pub page: Option<Url>,
    /// Its address before any redirects.
    pub url: Url,
    pub answer: Answer,
    pub document: Document,
    /// A sentence on each feed that the page prefers, but that could not be had.
    pub notes: Vec<String>,
}

pub struct Finder<'a> {
    pub client: &'a Client,
    /// The headers of each request.
    pub headers: HeaderMap,
    /// It is told what each request is for.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Finder<'_> {
    pub async fn find(&self, url: &Url) -> Result<Found, Error> {
        (self.progress)("fetching the URL");
        let answer = self.get(url).await?;
        match read_feed(&answer) {
            Err(Error::Unusable(_, why)) if may_be_page(why) => self.named_by(&answer, why).await,
            document => Ok(Found { page: None, url: url.clone(), document: document?, answer, notes: Vec::new() }),
        }
    }

    /// Tries the feeds that a page names, in its markup or its `Link` header, until one is a feed. `why` is why the page
    /// itself is none.
    pub async fn named_by(&self, page: &Answer, why: Unusable) -> Result<Found, Error> {
        let links = Page::read(&page.body()?, &MediaType::of(&page.headers), &page.url)
            .with_header_links(&page.headers, &page.url);
        let mut failures: Vec<Error> = Vec::new();
        for candidate in candidates(&links, &page.url).take(MAX_CANDIDATES) {
            match self.try_candidate(candidate, &page.url).await {
                Ok(found) => {
                    let note = |failure| format!("the page names another feed first, but {failure}");
                    return Ok(Found { notes: failures.iter().map(note).collect(), ..found });
                }
                // A server that asks for a pause is not asked for its other feeds.
                Err(pause @ Error::Web(WebError::Busy { .. } | WebError::BackingOff { .. })) => return Err(pause),
                Err(failure) => failures.push(failure),
            }
        }
        let page = page.url.to_string();
        Err(match failures.len() {
            0 if why == Unusable::NotFeed => Error::NoFeed(page),
            0 => Error::Unusable(page, why),
            1 => failures.remove(0),
            _ => Error::AllFailed { page, causes: failures.iter().map(ToString::to_string).collect() },
        })
    }

    async fn try_candidate(&self, candidate: &Url, page: &Url) -> Result<Found, Error> {
        let url = web_address(candidate.as_str(), None)
            .map_err(|cause| WebError::Failed { url: format!("the feed that {page} names"), cause })?;
        (self.progress)("fetching the feed");
        let answer = self.get(&url).await?;
        Ok(Found { page: Some(page.clone()), url, document: read_feed(&answer)?, answer, notes: Vec::new() })
    }

    async fn get(&self, url: &Url) -> Result<Answer, Error> {
        let answer = self.client.get(url, &self.headers).await?;
        if answer.status == StatusCode::OK { Ok(answer) } else { Err(Error::Status(answer.url.into(), answer.status)) }
    }
}

/// Whether a response that is no feed for this reason may name one. An empty one can, in its `Link` header.
pub fn may_be_page(why: Unusable) -> bool {
    matches!(why, Unusable::NotFeed | Unusable::Empty)
}

/// Splits the body of a 200.
pub fn read_feed(answer: &Answer) -> Result<Document, Error> {
    let (body, media, url) = (answer.body()?, MediaType::of(&answer.headers), answer.url.to_string());
    Document::split(body.clone(), media.clone(), &[]).map_err(|why| match Relocation::read(&body, &media) {
        Some(Relocation::Moved(to)) => Error::Moved(url, to),
        Some(Relocation::Ended) => Error::Ended(url),
        None => Error::Unusable(url, why),
    })
}
