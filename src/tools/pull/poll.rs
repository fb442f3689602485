//! One poll: what its means have in common, and the choice among them.

use std::collections::HashSet;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use url::Url;

use super::error::Error;
use super::folder::UNSPLIT;
use super::merge::Merge;
use super::page::{FeedPage, Unreadable};
use super::state::Progress;
use super::views::without_view;
use super::{Report, Via};
use crate::core::feed::Unusable;
use crate::core::feed::redirect::new_location;
use crate::core::http::link;
use crate::core::http::media::MediaType;
use crate::tools::client::{Answer, Client, web_address};
use crate::tools::discovery::{Finder, may_be_page};

const MAX_MOVES: usize = 5;
/// The limit on the decoded size of all documents of one poll.
const MAX_BYTES: usize = 1 << 30;

/// Why a poll stops early: it has failed, or it must start again at another URL.
pub enum Abort {
    /// The URL gave this page and no feed.
    Page(Box<Answer>, Unusable),
    Moved(Box<Url>),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Abort {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Poll<'a> {
    pub client: &'a Client,
    pub copy: Merge<'a>,
    pub report: &'a mut Report,
    /// Where the feed is.
    pub url: Url,
    pub max_requests: u32,
    pub requests: u32,
    pub decoded: usize,
}

impl Poll<'_> {
    pub async fn run(&mut self, via: Via) -> Result<(), Error> {
        if self.progress().via != via {
            self.start_over(via);
        }
        let (start, mut named) = (self.url.clone(), None);
        for _ in 0..=MAX_MOVES {
            let outcome = match via {
                Via::Since | Via::Sync | Via::Index => self.by_view(via).await,
                Via::Auto | Via::Delta | Via::Archive | Via::Get => self.by_feed(via).await,
            };
            match outcome {
                Err(Abort::Moved(to)) => {
                    self.url = *to;
                    self.start_over(via);
                }
                Err(Abort::Page(page, why)) => {
                    let finder = Finder { client: self.client, headers: HeaderMap::new(), progress: &|_| () };
                    let found = self.copy.stop.unless_requested(finder.named_by(&page, why)).await??;
                    self.report.notes.extend(found.notes);
                    self.report.notes.push(format!("the page names the feed {}", found.url));
                    self.url = named.insert(found.url).clone();
                    self.start_over(via);
                }
                // A move counts once the new place has given us the feed.
                Err(Abort::Failed(error)) if self.url != start && self.copy.settled.is_empty() => return Err(error),
                done => {
                    if self.url != start {
                        self.copy.state.location = Some(self.url.to_string());
                        self.report.moved = (named.as_ref() != Some(&self.url)).then(|| self.url.to_string());
                    }
                    return if let Err(Abort::Failed(error)) = done { Err(error) } else { Ok(()) };
                }
            }
        }
        Err(Error::unusable(&start, format!("it has moved more than {MAX_MOVES} times in a row")))
    }

    /// Forgets the cursors and FeedSync's counts, which mean nothing to another server or another means.
    fn start_over(&mut self, via: Via) {
        *self.progress() = Progress { via, ..Progress::default() };
        for (_, updates) in self.copy.state.items.values_mut().filter_map(|entry| entry.sync.as_mut()) {
            *updates = 0;
        }
    }

    pub fn progress(&mut self) -> &mut Progress {
        &mut self.copy.state.progress
    }

    pub fn note_means(&mut self, means: &'static str) {
        if !self.report.means.contains(&means) {
            self.report.means.push(means);
        }
    }

    pub async fn get(&mut self, url: &Url, headers: &HeaderMap) -> Result<Answer, Error> {
        if self.requests >= self.max_requests {
            return Err(Error::Limit(format!("{} requests (--max-requests)", self.requests)));
        }
        if self.decoded >= MAX_BYTES {
            return Err(Error::Limit(format!("{} MiB", MAX_BYTES >> 20)));
        }
        self.requests += 1;
        Ok(self.copy.stop.unless_requested(self.client.get(url, headers)).await??)
    }

    /// Acts on a permanent redirect of the feed, or of one of its views.
    pub fn follow_move(&self, answer: &Answer) -> Result<(), Abort> {
        let arrived = answer.status.is_success() || answer.status == StatusCode::NOT_MODIFIED;
        match answer.moved.as_ref().map(without_view) {
            Some(to) if arrived && to != self.url => Err(Abort::Moved(to.into())),
            _ => Ok(()),
        }
    }

    /// Reads the feed's own document, which may say that the feed has moved or ended.
    pub fn read_feed(&mut self, answer: &Answer, body: Bytes) -> Result<FeedPage, Abort> {
        // Once there is a copy, a page in the feed's place is an outage, and must not lead to another feed.
        let is_first = self.copy.state.location.is_none() && self.copy.state.items.is_empty();
        let media = MediaType::of(&answer.headers);
        match new_location(&body, &media).as_deref() {
            Some("") => return Err(Error::Gone.into()),
            Some(location) => return Err(Abort::Moved(link(answer, location)?.into())),
            None => self.decoded += body.len(),
        }
        FeedPage::read(body.clone(), media).or_else(|why| {
            match why {
                Unreadable::Unusable(why) if is_first && may_be_page(why) => {
                    return Err(Abort::Page(answer.clone().into(), why));
                }
                Unreadable::Unusable(_) => return Err(Error::unusable(&answer.url, why).into()),
                Unreadable::Opaque(_) => {}
            }
            self.copy.folder.keep_unsplit(self.copy.state, &body)?;
            Err(Error::unusable(&answer.url, format!("{why}; it is saved whole, as `{UNSPLIT}`")).into())
        })
    }

    pub fn read(&mut self, answer: &Answer) -> Result<FeedPage, Error> {
        if answer.status != StatusCode::OK {
            return Err(status_error(answer));
        }
        let body = answer.body()?;
        self.decoded += body.len();
        FeedPage::read(body, MediaType::of(&answer.headers)).map_err(|why| Error::unusable(&answer.url, why))
    }

    /// Returns false, and adds a note, if a chain of links has come back to `url`.
    pub fn is_first_visit(&mut self, visited: &mut HashSet<Url>, url: &Url) -> bool {
        let is_first = visited.insert(url.clone());
        if !is_first {
            self.report.notes.push(format!("the links go round in a circle at {url}"));
        }
        is_first
    }
}

pub fn status_error(answer: &Answer) -> Error {
    Error::Status { url: answer.url.to_string(), status: answer.status }
}

/// A link in an answer, resolved.
pub fn link(answer: &Answer, target: &str) -> Result<Url, Error> {
    web_address(target, Some(&answer.url))
        .map_err(|why| Error::unusable(&answer.url, format!("it links to {target}: {why}")))
}

/// The page's link with this relation, from the document or else the `Link` header.
pub fn linked(answer: &Answer, page: &FeedPage, relation: &str) -> Result<Option<Url>, Error> {
    let in_header = || link::find(&answer.headers, relation);
    let target = page.parsed.linked(relation).or_else(in_header).filter(|target| !target.is_empty());
    target.map(|target| link(answer, target)).transpose()
}
