//! Finds the stored keys for an address that the operator gives.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::config::Config;
use crate::core::policy::key::{Key, SiteId, keyed_query};
use crate::store::{Catalog, StoreError};

const KEYS_AT_ONCE: usize = 2000;

/// A feed's URL, or a host.
#[derive(Clone)]
pub struct FeedLocation {
    url: Url,
    /// Whether it was written with neither scheme nor path.
    is_bare_host: bool,
}

impl FromStr for FeedLocation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && !text.starts_with('/');
        url.ok()
            .filter(is_web)
            .map(|url| Self { url, is_bare_host: !text.contains(['/', '?']) })
            .ok_or("write it as https://blog.example/feed/, or as blog.example")
    }
}

/// Like a key, it is shown without what may be a secret.
impl fmt::Display for FeedLocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Key::new(self.url.scheme(), self.host(), self.url.path(), self.url.query(), None).fmt(out)
    }
}

impl FeedLocation {
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(super) fn site(&self) -> SiteId {
        SiteId::of(self.host())
    }

    /// Its query, without the parameters that are no part of a key.
    fn query(&self, config: &Config) -> Option<String> {
        let (path, query) = (self.url.path(), self.url.query());
        let Some(upstream) = config.route(self.host()) else { return query.map(str::to_owned) };
        keyed_query(query, &config.upstreams[upstream].settings(self.host(), path, query), |_| false).map(Into::into)
    }

    /// Its keys if the feed varies by no header.
    pub(super) fn unvaried_keys(&self, config: &Config) -> [Key; 2] {
        let query = self.query(config);
        ["http", "https"].map(|scheme| Key::new(scheme, self.host(), self.url.path(), query.as_deref(), None))
    }

    /// The keys among which to look for an item, and whether those are the whole site's. `https://blog.example/` is
    /// the site, unless a feed has that very address.
    pub(super) async fn keys_for_item(
        &self,
        catalog: &dyn Catalog,
        config: &Config,
    ) -> Result<(Vec<Key>, bool), StoreError> {
        if !self.is_bare_host {
            let keys = self.stored_keys(catalog, config, false).await?;
            if !keys.is_empty() || self.url.path() != "/" || self.url.query().is_some() {
                return Ok((keys, false));
            }
        }
        // Behind a proxy that sends `X-Forwarded-Host`, many sites are stored under one host, which is none of theirs.
        let site = self.site();
        let is_here = |key: &Key| Url::parse(&key.public_url()).is_ok_and(|url| site_of(&url) == site);
        let mut keys = keys_where(catalog, config.trusted_proxies.is_empty().then_some(site), is_here).await?;
        if keys.is_empty() && config.trusted_proxies.is_empty() {
            keys = keys_where(catalog, None, is_here).await?;
        }
        Ok((keys, true))
    }

    /// Finds its keys under either scheme, any port, and all values of the headers that the feed varies by.
    pub(super) async fn stored_keys(
        &self,
        catalog: &dyn Catalog,
        config: &Config,
        whole_host: bool,
    ) -> Result<Vec<Key>, StoreError> {
        let (site, query) = (self.site(), self.query(config));
        let is_feed =
            |url: &Url| url.path() == self.url.path() && [query.as_deref(), self.url.query()].contains(&url.query());
        let is_here = |url: Url| site_of(&url) == site && (whole_host || is_feed(&url));
        let matches =
            |key: &Key| (whole_host && key.site() == site) || Url::parse(&key.public_url()).is_ok_and(is_here);
        let keys = keys_where(catalog, Some(site), matches).await?;
        // A site that a proxy in front names in `X-Forwarded-Host` is stored under another host.
        if keys.is_empty() { keys_where(catalog, None, matches).await } else { Ok(keys) }
    }
}

fn site_of(url: &Url) -> SiteId {
    SiteId::of(url.host_str().unwrap_or_default())
}

async fn keys_where(
    catalog: &dyn Catalog,
    site: Option<SiteId>,
    matches: impl Fn(&Key) -> bool,
) -> Result<Vec<Key>, StoreError> {
    let (mut keys, mut cursor) = (Vec::new(), None);
    loop {
        let page = catalog.keys(site, cursor, KEYS_AT_ONCE).await?;
        keys.extend(page.keys.into_iter().filter(&matches));
        cursor = page.next;
        if cursor.is_none() {
            return Ok(keys);
        }
    }
}
