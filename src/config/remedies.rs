//! The values of the settings that put readers on a diet.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::error::Invalid;
use super::units;
use crate::core::time::{DAY, MINUTE};

const LONGEST_INTERVAL: Duration = Duration::from_secs(31 * DAY.as_secs());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hints {
    Off,
    Adaptive,
    Every(Duration),
}

impl Hints {
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            return interval(text).map(Self::Every);
        }
        units::choice(text, &[("off", Self::Off), ("adaptive", Self::Adaptive)])
            .map_err(|invalid| invalid.help("write \"off\", \"adaptive\", or an interval such as \"6h\""))
    }
}

/// `ttl` counts in minutes, and a reader that is told to stay away for longer than a month may never return.
pub(super) fn interval(text: &str) -> Result<Duration, Invalid> {
    Some(units::duration(text)?).filter(|span| (MINUTE..=LONGEST_INTERVAL).contains(span)).ok_or_else(|| {
        Invalid::new(format!("{text:?} is no interval for readers to poll at")).help("choose from \"1m\" to \"31d\"")
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttle {
    Off,
    On,
    DryRun,
}

impl Throttle {
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        units::choice(text, &[("off", Self::Off), ("on", Self::On), ("dry-run", Self::DryRun)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectForm {
    Http,
    Xml,
}

impl RedirectForm {
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        units::choice(text, &[("http", Self::Http), ("xml", Self::Xml)])
    }
}

/// Where a feed has moved to. A `*` in it stands for the rest of the path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    url: Arc<str>,
    /// The path of the rule that set it.
    pub(super) pattern: Option<Arc<[u8]>>,
}

impl Destination {
    /// An empty one undoes that of a wider rule.
    pub(super) fn parse(text: &str) -> Result<Option<Self>, Invalid> {
        let Some(url) = optional_url(text)? else { return Ok(None) };
        if url.host_str().is_some_and(|host| host.contains('*')) || url.as_str().matches('*').count() > 1 {
            return Err(Invalid::new(format!("{text:?} has a * in its host, or more than one"))
                .help("one * after the host stands for the rest of the path: \"https://new.example/blog/*\""));
        }
        Ok(Some(Self { url: url.as_str().into(), pattern: None }))
    }

    /// `path` and `query` are as the request has them. The query goes along only with the rest of the path.
    pub fn location(&self, path: &str, query: Option<&str>) -> String {
        let Some((before, after)) = self.url.split_once('*') else { return self.url.to_string() };
        let rest = super::paths::rest(self.pattern.as_deref().unwrap_or(b"/*"), path);
        let mark = if self.url.contains('?') { "&" } else { "?" };
        [before, &rest, after, query.map_or("", |_| mark), query.unwrap_or_default()].concat()
    }
}

/// `None` for an empty one.
pub(super) fn optional_url(text: &str) -> Result<Option<Url>, Invalid> {
    if text.is_empty() {
        return Ok(None);
    }
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Invalid::new(format!("{text:?} is not a whole URL")).help("start it with \"https://\" and a host")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Invalid::new("this URL has a user name or password").help("leave them out: every reader sees it"));
    }
    Ok(Some(url))
}
