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
pub struct FeedLocation(Url);

impl FromStr for FeedLocation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && !text.starts_with('/');
        url.ok().filter(is_web).map(Self).ok_or("write it as https://blog.example/feed/, or as blog.example")
    }
}

/// Like a key, it is shown without what may be a secret.
impl fmt::Display for FeedLocation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Key::new(self.0.scheme(), self.host(), self.0.path(), self.0.query(), None).fmt(out)
    }
}

impl FeedLocation {
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(super) fn site(&self) -> SiteId {
        SiteId::of(self.host())
    }

    /// Its query, without the parameters that are no part of a key.
    fn query(&self, config: &Config) -> Option<String> {
        let (path, query) = (self.0.path(), self.0.query());
        let Some(upstream) = config.route(self.host()) else { return query.map(str::to_owned) };
        keyed_query(query, &config.upstreams[upstream].settings(path, query), |_| false).map(Into::into)
    }

    /// Its keys if the feed varies by no header.
    pub(super) fn unvaried_keys(&self, config: &Config) -> [Key; 2] {
        let query = self.query(config);
        ["http", "https"].map(|scheme| Key::new(scheme, self.host(), self.0.path(), query.as_deref(), None))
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
            |url: &Url| url.path() == self.0.path() && [query.as_deref(), self.0.query()].contains(&url.query());
        let is_here =
            |url: Url| SiteId::of(url.host_str().unwrap_or_default()) == site && (whole_host || is_feed(&url));
        let matches =
            |key: &Key| (whole_host && key.site() == site) || Url::parse(&key.public_url()).is_ok_and(is_here);
        let keys = keys_where(catalog, Some(site), matches).await?;
        // A site that a proxy in front names in `X-Forwarded-Host` is stored under another host.
        if keys.is_empty() { keys_where(catalog, None, matches).await } else { Ok(keys) }
    }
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
