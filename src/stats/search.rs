//! Finds feeds and hosts by what an operator types or pastes.
//!
//! Addresses are compared only in their masked form. A wrong token therefore finds the same feeds as the right one, and
//! no search can reveal it.

use percent_encoding::{CONTROLS, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::config::Config;
use crate::core::http::hops::X_FORWARDED_HOST;
use crate::core::http::host::{bare_host, canonical_name};
use crate::core::policy::key::{Key, keyed_query};
use crate::core::policy::redact;
use crate::core::view::{is_full_parameter, is_view_parameter};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Part,
    /// The search is this feed's URL, so those that match only in part are left out.
    Url,
}

/// The default matches everything.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The text in lower case.
    part: String,
    /// The same as it would stand in a URL.
    encoded: String,
    /// The host that the text names, if it is read as a URL.
    host: Option<String>,
    /// That URL's path and query, with and without the parameters that are no part of a key.
    targets: Vec<String>,
}

impl Search {
    /// Matches what contains `text`, in any letter case.
    pub fn part(text: &str) -> Self {
        let encoded = utf8_percent_encode(text.trim(), CONTROLS).to_string().to_lowercase();
        Self { part: text.trim().to_lowercase(), encoded, ..Self::default() }
    }

    /// Matches that, and what `text` names if it is a URL.
    pub fn new(text: &str, config: &Config) -> Self {
        let Some(url) = pasted_url(text) else { return Self::part(text) };
        let (host, path, query) = (url.host_str().map(bare_host).unwrap_or_default(), url.path(), url.query());
        let settings = config.route(host).map(|upstream| config.upstreams[upstream].settings(host, path, query));
        let is_ours = |name: &str| is_view_parameter(name) || is_full_parameter(name);
        let keyed = keyed_query(query, &settings.unwrap_or_default(), is_ours);
        let targets = [query, keyed.as_deref()].map(|query| comparable(&[path, "?", query.unwrap_or("")].concat()));
        Self { host: Some(host.to_owned()), targets: targets.into(), ..Self::part(text) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.part.is_empty()
    }

    /// `searchable` is the feed's shown address and its title, in lower case.
    pub(super) fn of_feed(&self, key: &str, searchable: &str) -> Option<Match> {
        let has_part = searchable.contains(&self.part) || searchable.contains(&self.encoded);
        self.by_url(key).or(has_part.then_some(Match::Part))
    }

    fn by_url(&self, key: &str) -> Option<Match> {
        let (host, key) = (self.host.as_deref()?, Key::from_stored(key));
        let (_, routed_host, target) = key.url();
        if bare_host(routed_host) != host && public_host(&key) != host {
            return None;
        }
        let target = comparable(target);
        // Text without a scheme may be an address that is still being typed.
        if self.part.contains("://") && self.targets.contains(&target) {
            return Some(Match::Url);
        }
        self.targets.iter().any(|start| target.starts_with(start.trim_end_matches('/'))).then_some(Match::Part)
    }

    pub(super) fn has_host(&self, host: &str) -> bool {
        host.contains(&self.part) || self.host.as_deref() == Some(host)
    }
}

/// Reads a URL with any scheme or none, and with the quotes or brackets that a message may have put around it.
fn pasted_url(text: &str) -> Option<Url> {
    let text = text.trim().trim_matches(['<', '>', '"', '\'']);
    let after_scheme = text.split_once("://").filter(|(scheme, _)| !scheme.contains('/'));
    let address = after_scheme.map_or(text, |(_, address)| address);
    Url::parse(&format!("http://{address}")).ok().filter(|_| !address.starts_with('/'))
}

fn comparable(target: &str) -> String {
    percent_decode_str(&redact::target(target.trim_end_matches('?'))).decode_utf8_lossy().to_lowercase()
}

/// Returns the host that a name or a URL stands for, as the table of hosts names it.
pub fn host_name(text: &str) -> Option<String> {
    match pasted_url(text) {
        Some(url) => canonical_name(bare_host(url.host_str()?)).ok(),
        None => canonical_name(&text.trim().to_ascii_lowercase()).ok(),
    }
}

/// The host that a feed's readers ask for, without port or final dot. A proxy in front may have named it.
pub fn public_host(key: &Key) -> String {
    let forwarded = key.headers().find(|(name, _)| name == X_FORWARDED_HOST);
    let forwarded = forwarded.and_then(|(_, host)| host.to_str().map(str::to_ascii_lowercase).ok());
    let routed = bare_host(key.url().1);
    let name = forwarded.and_then(|host| canonical_name(bare_host(&host)).ok());
    name.or_else(|| canonical_name(routed).ok()).unwrap_or_else(|| routed.to_owned())
}
