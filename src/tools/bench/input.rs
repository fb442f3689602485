//! Loading the histories that the command line names.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue};

use super::history::{History, Source, Version};
use crate::core::cost::Transport;
use crate::core::text;
use crate::core::time::{DAY, Time};
use crate::runtime::clock::Clock;
use crate::runtime::file;
use crate::tools::client::{AddressGuard, Client, RateLimit, SIZE_LIMIT, printable, web_address};
use crate::tools::discovery::{self, Finder};
use crate::tools::releases::SECONDS;

const TIMES: &str = "times.tsv";
/// When a history without times starts.
const START: Time = Time::from_seconds(1_735_689_600);

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}")]
    Bad(String),
    #[error("{0}")]
    Unreachable(String),
}

fn bad(path: &Path, cause: impl Display) -> InputError {
    InputError::Bad(format!("{path:?}: {cause}"))
}

/// `input` is a feed file, a folder of versions, or a folder of such folders.
pub async fn load(input: &Path) -> Result<Vec<History>, InputError> {
    if !input.is_dir() {
        return Ok(vec![History::simulate(name(input), read(input)?, None).map_err(|cause| bad(input, cause))?]);
    }
    let folders: Vec<_> = entries(input)?.into_iter().filter(|path| path.is_dir()).collect();
    if folders.is_empty() || input.join(TIMES).exists() {
        return Ok(vec![folder(input)?]);
    }
    folders.iter().map(|path| folder(path)).collect()
}

/// Simulates the history of the feed at a URL, which may also be that of a page that names the feed. Also
/// returns how the feed is served.
pub async fn download(text: &str, allow_private: bool) -> Result<(History, Transport), InputError> {
    let url = web_address(text, None).map_err(|cause| InputError::Bad(format!("cannot use that URL: {cause}")))?;
    let failed = |error: discovery::Error| match error {
        discovery::Error::NoFeed(_) | discovery::Error::Unusable(..) => InputError::Bad(printable(&error.to_string())),
        _ => InputError::Unreachable(printable(&error.to_string())),
    };
    let client = Client::new(AddressGuard::new([&url], allow_private), RateLimit::ONE_FEED, Clock::System)
        .map_err(|error| failed(error.into()))?;
    let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
    let found = Finder { client: &client, headers, progress: &|_| () }.find(&url).await.map_err(failed)?;
    // A query may hold a token, and reports get passed around.
    let address = if found.page.is_some() { found.url.as_str() } else { text };
    let name = address.split(['?', '#']).next().unwrap_or(address);
    let history = History::simulate(name.to_owned(), found.document.bytes, Some(Clock::System.now()));
    Ok((history.map_err(|cause| bad(Path::new(name), cause))?, found.answer.transport()))
}

fn name(path: &Path) -> String {
    // "." has no name of its own.
    let path = if path.file_name().is_none() { path.canonicalize().unwrap_or(path.into()) } else { path.into() };
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// Lists a folder in name order, without its hidden entries.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, InputError> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.map_err(|cause| bad(folder, cause))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> Result<Bytes, InputError> {
    file::read(path, SIZE_LIMIT).map(Bytes::from).map_err(|cause| bad(path, cause))
}

fn folder(path: &Path) -> Result<History, InputError> {
    let (source, files) = if path.join(TIMES).exists() {
        (Source::Recorded, timed(path)?)
    } else {
        let files = entries(path)?.into_iter().filter(|path| path.is_file());
        (Source::Untimed, files.zip(0..).map(|(file, day)| (file, START + DAY * day)).collect())
    };
    let versions = files.iter().map(|(file, time)| Ok(Version::new(name(file), *time, read(file)?)));
    let versions = versions.collect::<Result<Vec<_>, InputError>>()?;
    if versions.len() < 2 {
        return Err(bad(path, "a history needs at least two versions; to simulate one, name a feed file"));
    }
    if !versions.iter().any(Version::is_feed) {
        return Err(bad(path, "none of its files is a feed"));
    }
    Ok(History { name: name(path), source, versions })
}

fn timed(folder: &Path) -> Result<Vec<(PathBuf, Time)>, InputError> {
    let list = folder.join(TIMES);
    let (bytes, mut files) = (read(&list)?, Vec::new());
    for (line, number) in text::decode(&bytes, Some("utf-8")).lines().zip(1..) {
        if line.trim().is_empty() {
            continue;
        }
        let mut fields = line.split('\t');
        let (file, seconds) = (fields.next(), fields.next().and_then(|field| field.trim().parse().ok()));
        let Some((file, time)) = file.zip(seconds.filter(|it| SECONDS.contains(it)).map(Time::from_seconds)) else {
            return Err(bad(&list, format_args!("line {number} is not a file name, a tab and a Unix time in seconds")));
        };
        if files.last().is_some_and(|&(_, before)| time < before) {
            return Err(bad(&list, format_args!("line {number} has an earlier time than the one before")));
        }
        files.push((folder.join(file), time));
    }
    Ok(files)
}
