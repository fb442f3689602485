//! `deltafeed pull`: keeping a complete copy of a feed in a folder.
//!
//! A [`Poll`] fetches by the means that [`Via`] names, [`Merge`] applies what arrives, and [`Folder`] commits it.

mod archives;
mod byte_delta;
mod error;
mod feed;
mod folder;
mod index;
mod merge;
mod metadata;
mod page;
mod poll;
mod schedule;
mod staging;
mod state;
mod stop;
mod views;

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

pub use error::Error;
pub use stop::Stop;

use crate::core::time::Time;
use crate::runtime::clock::Clock;
use crate::tools::client::{AddressGuard, Client, RateLimit, WebError};
use folder::Folder;
use merge::Merge;
use poll::Poll;
use state::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Via {
    /// The cheapest means that the server offers
    #[default]
    #[serde(rename = "Auto")]
    Auto,
    /// Item and byte deltas
    #[serde(rename = "Delta")]
    Delta,
    /// deltafeed's since pages
    #[serde(rename = "Since")]
    Since,
    /// Archives (RFC 5005)
    #[serde(rename = "Archive")]
    Archive,
    /// FeedSync
    #[serde(rename = "Sync")]
    Sync,
    /// RSS Index; the copy is then the current window
    #[serde(rename = "Index")]
    Index,
    /// Conditional GET alone
    #[serde(rename = "Get")]
    Get,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub via: Via,
    pub allow_private: bool,
    /// The most requests that one poll may make.
    pub max_requests: u32,
    /// A fixed pace for `Pull::wait`.
    pub every: Option<Duration>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub id: Option<String>,
    pub title: String,
    /// The item's path, relative to the folder.
    pub file: String,
}

#[derive(Debug, Default)]
pub struct Report {
    pub new: Vec<Change>,
    pub changed: Vec<Change>,
    pub deleted: Vec<Change>,
    /// How many items the copy has now.
    pub items: usize,
    pub means: Vec<&'static str>,
    pub requests: u64,
    pub bytes: u64,
    pub moved: Option<String>,
    /// If the poll was skipped: until when it must wait, and which hint says so.
    pub skipped: Option<(Time, &'static str)>,
    pub notes: Vec<String>,
    /// What ended the poll early. The changes before it are kept.
    pub error: Option<Error>,
    /// When to poll again; `None` if the feed has ended.
    pub next: Option<Time>,
}

pub struct Pull {
    url: Url,
    folder: Folder,
    client: Client,
    clock: Clock,
    options: Options,
    stop: Stop,
}

impl Pull {
    /// The folder is locked until this is dropped.
    pub fn open(url: &Url, folder: &Path, options: Options, clock: Clock) -> Result<Self, Error> {
        let client = Client::new(AddressGuard::new([url], options.allow_private), RateLimit::ONE_FEED, clock.clone())?;
        Ok(Self { url: url.clone(), folder: Folder::open(folder, url)?, client, clock, options, stop: Stop::default() })
    }

    /// Gives the handle by which another task ends a poll or a wait early.
    pub fn stop(&self) -> Stop {
        self.stop.clone()
    }

    /// Polls once, if the feed's hints allow that or `force` is set. The future may be dropped at any point, but
    /// only after a [`Stop`] is the work so far kept.
    pub async fn poll(&mut self, force: bool) -> Result<Report, Error> {
        let (mut state, mut report, now) = (self.folder.load(&self.url)?, Report::default(), self.clock.now());
        if !force && state.gone {
            report.error = Some(Error::Gone);
        } else {
            report.skipped = state.hints.defer(now, state.last_poll, state.retry_at).filter(|_| !force);
            if report.skipped.is_none() {
                self.update(&mut state, &mut report).await?;
            }
        }
        if state.expired {
            report.notes.push("the feed says that it has expired, and will not change again".to_owned());
        }
        report.items = state.items.len();
        report.next = (!state.gone && !state.expired)
            .then(|| report.skipped.map_or_else(|| self.next_poll(&state), |(until, _)| until));
        Ok(report)
    }

    async fn update(&self, state: &mut State, report: &mut Report) -> Result<(), Error> {
        let (started, (requests, bytes)) = (self.clock.now(), self.client.used());
        let url = state.location.as_ref().and_then(|url| url.parse().ok()).unwrap_or_else(|| self.url.clone());
        let (copy, max_requests) = (Merge::new(&self.folder, state, &self.stop), self.options.max_requests);
        let mut poll = Poll { client: &self.client, copy, report, url, max_requests, requests: 0, decoded: 0 };
        let outcome = poll.run(self.options.via).await;
        poll.copy.report(poll.report);
        (report.requests, report.bytes) = (self.client.used().0 - requests, self.client.used().1 - bytes);

        state.retry_at = None;
        match &outcome {
            Ok(()) => (state.last_poll, state.gone) = (Some(started), false),
            Err(Error::Gone) => state.gone = true,
            Err(Error::Web(WebError::Busy { pause, .. })) => state.retry_at = Some(self.clock.now() + *pause),
            // Forgetting the last poll lets a failed one be retried before the `ttl` is over.
            Err(_) => state.last_poll = None,
        }
        if !report.new.is_empty() || state.last_new_item.is_none() {
            state.last_new_item = Some(started);
        }
        report.error = outcome.err();
        // A mistyped URL must not claim the folder.
        if state.frame.is_some() || state.unpublished || state.retry_at.is_some() {
            let left_out = self.folder.commit(state)?;
            if left_out > 0 {
                report.notes.push(format!("items left out of the merged feed, as they don't fit it: {left_out}"));
            }
        }
        Ok(())
    }

    fn next_poll(&self, state: &State) -> Time {
        let now = self.clock.now();
        let dates = state.items.values().filter_map(|entry| entry.date);
        let due = now
            + self
                .options
                .every
                .unwrap_or_else(|| schedule::interval(dates, now.since(state.last_new_item.unwrap_or(now))));
        state.hints.defer(due, state.last_poll, state.retry_at).map_or(due, |(until, _)| until)
    }

    /// Sleeps until the next poll is due. Returns false at once if the feed has ended, or at a [`Stop`].
    pub async fn wait(&self, after: &Report) -> bool {
        let Some(due) = after.next else { return false };
        // The sleep is in steps, since a timer stands still while the machine is suspended.
        while self.clock.now() < due {
            let step = self.clock.sleep(due.since(self.clock.now()).min(crate::core::time::MINUTE));
            if self.stop.unless_requested(step).await.is_err() {
                return false;
            }
        }
        self.stop.check().is_ok()
    }
}
