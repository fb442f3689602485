//! The cache key: what makes two requests ask for the same feed (RFC 9111 §2 and §4.1).

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use http::header::{self, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};

use super::settings::Settings;
use crate::core::digest::Digest;
use crate::core::http::hops::X_FORWARDED_HOST;
use crate::core::http::host::bare_host;
use crate::core::http::{A_IM, list};

const UNSAFE_IN_LINKS: &percent_encoding::AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// A feed's cache key: scheme, host, path and query, and then a line for each header that the feed varies by.
///
/// The proxy's own fetch is built from the key alone. The text is stored, so its form must not change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// `host` is checked and in lower case. `tenant` is a trusted proxy's differing `X-Forwarded-Host`.
    pub fn new(scheme: &str, host: &str, path: &str, query: Option<&str>, tenant: Option<&HeaderValue>) -> Self {
        let mark = if query.is_some() { "?" } else { "" };
        let mut text = [scheme, "://", host, path, mark, query.unwrap_or_default()].concat();
        if let Some(tenant) = tenant {
            push_header(&mut text, &X_FORWARDED_HOST, [tenant]);
        }
        Self(text.into())
    }

    pub fn from_stored(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn site(&self) -> SiteId {
        SiteId::of(self.url().1)
    }

    pub fn id(&self) -> FeedId {
        FeedId(Digest::of(self.0.as_bytes()).short())
    }

    /// This key, with the request's values of the headers that the origin varies by.
    pub fn varied(&self, names: &[HeaderName], headers: &HeaderMap) -> Self {
        let mut text = format!("{}\n", self.0);
        for name in names {
            push_header(&mut text, name, headers.get_all(name));
        }
        Self(text.into())
    }

    /// This key without the headers that `varied` added.
    pub fn unvaried(&self) -> Self {
        self.0.split_once("\n\n").map_or_else(|| self.clone(), |(unvaried, _)| Self(unvaried.into()))
    }

    pub fn varies_by(&self) -> Vec<HeaderName> {
        let lines = self.0.split_once("\n\n").map_or("", |(_, lines)| lines).split('\n');
        lines.filter_map(|line| line.split(':').next()?.parse().ok()).collect()
    }

    /// Scheme, host, and path with query.
    pub fn url(&self) -> (&str, &str, &str) {
        let url = self.0.split('\n').next().unwrap_or_default();
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (host, target) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (scheme, host, target)
    }

    /// The feed's address, as its readers know it.
    pub fn public_url(&self) -> String {
        let (scheme, host, target) = self.url();
        let tenant = self
            .headers()
            .find(|(name, _)| name == X_FORWARDED_HOST)
            .and_then(|(_, tenant)| tenant.to_str().ok().map(str::to_owned));
        format!(
            "{scheme}://{}{}",
            tenant.as_deref().unwrap_or(host),
            percent_encode(target.as_bytes(), UNSAFE_IN_LINKS)
        )
    }

    /// This key, for another path and query on the same site.
    pub fn at(&self, target: &str) -> Self {
        let (scheme, host, own) = self.url();
        Self([scheme, "://", host, target, &self.0[scheme.len() + 3 + host.len() + own.len()..]].concat().into())
    }

    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.0.split('\n').skip(1).filter_map(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.parse().ok()?, HeaderValue::from_bytes(&Cow::from(percent_decode_str(value))).ok()?))
        })
    }
}

/// Names a feed in the statistics and on the dashboard, without giving its address away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FeedId(pub u64);

impl fmt::Display for FeedId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

/// A host, whatever the scheme and port: what a purge, an erasure or a limit applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u64);

impl SiteId {
    /// `host` is in lower case.
    pub fn of(host: &str) -> Self {
        Self(Digest::of(bare_host(host).as_bytes()).short())
    }
}

/// The key as messages show it, without what may be a secret.
impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, host, target) = self.url();
        write!(out, "{host}{}", super::redact::target(target).escape_debug())
    }
}

fn push_header<'a>(text: &mut String, name: &HeaderName, values: impl IntoIterator<Item = &'a HeaderValue>) {
    const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');
    text.push('\n');
    text.push_str(name.as_str());
    for (at, value) in values.into_iter().enumerate() {
        text.push_str(if at == 0 { ":" } else { ", " });
        text.extend(percent_encode(value.as_bytes(), ESCAPED));
    }
}

/// A parameter's name, from `name=value`.
pub fn parameter_name(pair: &str) -> Cow<'_, str> {
    percent_decode_str(pair.split('=').next().unwrap_or(pair)).decode_utf8_lossy()
}

/// The query without `ignore_params`, and without the parameters for which `ours` holds.
pub fn keyed_query<'a>(
    query: Option<&'a str>,
    settings: &Settings,
    ours: impl Fn(&str) -> bool,
) -> Option<Cow<'a, str>> {
    let is_kept = |pair: &&str| {
        let name = parameter_name(pair);
        !settings.ignore_params.matches(&name) && !ours(&name)
    };
    let query = query?;
    if query.split('&').all(|pair| is_kept(&pair)) {
        return Some(query.into());
    }
    Some(query.split('&').filter(is_kept).collect::<Vec<_>>().join("&")).filter(|kept| !kept.is_empty()).map(Cow::from)
}

/// Whether a header that the origin varies by belongs in the key. The others we answer ourselves,
/// set ourselves, or never send in a shared fetch.
pub fn is_keyed(name: &HeaderName, settings: &Settings) -> bool {
    let ours = [header::ACCEPT_ENCODING, A_IM, header::HOST, header::COOKIE, header::AUTHORIZATION, header::RANGE];
    !(ours.contains(name)
        || name.as_str().starts_with("if-")
        || matches!(
            name.as_str(),
            "x-forwarded-proto" | "x-forwarded-host" | "content-length" | "via" | "available-dictionary" | "*"
        )
        || super::privacy::names_client(name.as_str())
        || crate::core::http::hops::is_hop_by_hop(name)
        || settings.ignores_vary(name)
        || settings.private_headers.contains(name))
}

/// All the headers that an answer varies by (RFC 9110 §12.5.5), if `key` lacks any of them.
pub fn wider_vary(key: &Key, answer: &HeaderMap, settings: &Settings) -> Option<Vec<HeaderName>> {
    let mut names = key.varies_by();
    let known = names.len();
    for name in list::members(answer, &VARY).filter_map(|name| name.parse().ok()) {
        if is_keyed(&name, settings) && !names.contains(&name) {
            names.push(name);
        }
    }
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    (names.len() > known).then_some(names)
}

/// Whether an answer may be the variant for one client's value of a header that stays out of the key.
pub fn varies_by_ignored(answer: &HeaderMap, settings: &Settings) -> bool {
    list::members(answer, &VARY).filter_map(|name| name.parse().ok()).any(|name| settings.ignores_vary(&name))
}

/// Whether the key's path or query has a word that is usual in the addresses of feeds.
pub fn is_named_like_feed(key: &Key) -> bool {
    let (_, _, target) = key.url();
    let mut words = target.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| ["feed", "feeds", "rss", "atom", "rdf", "xml"].iter().any(|each| word.eq_ignore_ascii_case(each)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_what_it_was_made_of() {
        let tenant = HeaderValue::from_static("shop.example");
        let plain = Key::new("https", "blog.example:8443", "/feed", Some("a=b/c"), Some(&tenant));
        let odd = HeaderValue::from_bytes(b"de:%41\t\xe9").unwrap();
        let names = [header::ACCEPT, header::ACCEPT_LANGUAGE];
        let key = plain.varied(&names, &HeaderMap::from_iter([(header::ACCEPT_LANGUAGE, odd.clone())]));

        assert_eq!(key.url(), ("https", "blog.example:8443", "/feed?a=b/c"));
        assert_eq!(key.unvaried(), plain);
        assert_eq!(key.varies_by(), names);
        assert_eq!(plain.varies_by(), [] as [HeaderName; 0]);
        assert_eq!(key.headers().collect::<Vec<_>>(), [(X_FORWARDED_HOST, tenant), (header::ACCEPT_LANGUAGE, odd)]);
        assert_eq!(key.to_string(), "blog.example:8443/feed?a=*");
    }
}
