//! `deltafeed opml`: fetching lists, and keeping a file in step with one. `core::opml` does the merging.

mod files;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use http::header::{ACCEPT, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::core::http::media::MediaType;
use crate::core::opml::{self, Diff, List, MergeBase, Merged, identity};
use crate::runtime::file;
use crate::tools::client::{Answer, Client, SIZE_LIMIT, WebError};
use files::Files;

const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path}: {cause}")]
    Disk { path: String, cause: io::Error },
    #[error(transparent)]
    Web(#[from] WebError),
    #[error("{url} answers {status}")]
    Status { url: Url, status: StatusCode },
    #[error("cannot use {name}: {cause}")]
    List { name: String, cause: opml::Error },
    #[error("{0} is damaged, or from a newer deltafeed; delete it to start afresh, which removes no subscription")]
    State(String),
    #[error("{0} was changed while it was being merged; it is left as it is, so run this again")]
    Raced(String),
}

impl Error {
    fn disk(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Disk { path: path.display().to_string(), cause }
    }

    fn list(name: impl ToString) -> impl FnOnce(opml::Error) -> Self {
        move |cause| Self::List { name: name.to_string(), cause }
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    File(PathBuf),
    Web(Url),
}

impl Source {
    pub async fn read(&self, client: &Client) -> Result<List, Error> {
        match self {
            Self::Web(url) => list_in(&client.get(url, &request_headers(&ListState::default())).await?),
            Self::File(path) => {
                let bytes = file::read(path, SIZE_LIMIT).map_err(Error::disk(path))?;
                List::read(&bytes, None).map_err(Error::list(path.display()))
            }
        }
    }
}

fn list_in(answer: &Answer) -> Result<List, Error> {
    if answer.status != StatusCode::OK {
        return Err(Error::Status { url: answer.url.clone(), status: answer.status });
    }
    List::read(&answer.body()?, MediaType::of(&answer.headers).charset.as_deref()).map_err(Error::list(&answer.url))
}

#[derive(Default, Serialize, Deserialize)]
struct ListState {
    #[serde(rename = "etag")]
    etag: Option<String>,
    #[serde(rename = "last_modified")]
    last_modified: Option<String>,
    #[serde(rename = "followed")]
    followed: MergeBase,
}

/// What is kept beside the file.
#[derive(Serialize, Deserialize)]
struct State {
    #[serde(rename = "format")]
    format: u32,
    /// The followed lists, by URL.
    #[serde(rename = "lists")]
    lists: BTreeMap<String, ListState>,
}

fn request_headers(seen: &ListState) -> HeaderMap {
    let accept = Some("text/x-opml, application/xml;q=0.9, */*;q=0.8");
    [(ACCEPT, accept), (IF_NONE_MATCH, seen.etag.as_deref()), (IF_MODIFIED_SINCE, seen.last_modified.as_deref())]
        .into_iter()
        .filter_map(|(name, value)| Some((name, HeaderValue::from_str(value?).ok()?)))
        .collect()
}

#[derive(Default)]
pub struct Synced {
    /// The server answered 304.
    pub not_modified: bool,
    /// How the file changed.
    pub diff: Diff,
    pub skipped: Vec<String>,
    pub moved: Option<Url>,
}

/// Merges into the file at `path` what the list has changed since the last time.
pub async fn sync(client: &Client, url: &Url, path: &Path) -> Result<Synced, Error> {
    let files = Files::open(path)?;
    let is_blank = |file: &Vec<u8>| file.trim_ascii().is_empty();
    // Without the file, the old state would make every feed look like one that its owner had removed.
    let mut state = match files.read()?.filter(|file| !is_blank(file)).and(files.read_state()?) {
        Some(bytes) => serde_json::from_slice(&bytes)
            .ok()
            .filter(|state: &State| state.format == FORMAT)
            .ok_or_else(|| Error::State(files.state.display().to_string()))?,
        None => State { format: FORMAT, lists: BTreeMap::new() },
    };
    let seen = state.lists.remove(url.as_str()).unwrap_or_default();
    let answer = client.get(url, &request_headers(&seen)).await?;
    if answer.status == StatusCode::NOT_MODIFIED && (seen.etag.is_some() || seen.last_modified.is_some()) {
        return Ok(Synced { not_modified: true, moved: answer.moved, ..Synced::default() });
    }
    let list = list_in(&answer)?;

    // The file is read again, since its owner may have saved it during the fetch.
    let before = files.read()?;
    let start = before.clone().filter(|file| !is_blank(file)).unwrap_or_else(|| opml::write(&list.title, &[]).into());
    let others = state.lists.values().flat_map(|other| &other.followed.last_seen);
    let elsewhere: HashSet<String> = others.map(|each| identity(&each.url)).collect();
    let Merged { file, followed, diff, skipped } =
        opml::merge(&start, list, seen.followed, &elsewhere).map_err(Error::list(path.display()))?;

    let [etag, last_modified] =
        [ETAG, LAST_MODIFIED].map(|name| crate::core::http::text(&answer.headers, &name).map(str::to_owned));
    state.lists.insert(url.to_string(), ListState { etag, last_modified, followed });
    let state = serde_json::to_vec(&state).map_err(io::Error::from).map_err(Error::disk(&files.state))?;
    files.commit(before.as_deref(), &file, &state)?;
    Ok(Synced { not_modified: false, diff, skipped, moved: answer.moved })
}
