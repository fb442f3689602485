//! Which feeds a write to Ghost concerns. Its admin may have a host of its own, and its header names no host.

use std::collections::BTreeSet;

use crate::config::Config;
use crate::core::policy::key::SiteId;
use crate::engine::Target;
use crate::store::{Catalog, StoreError};

/// One Ghost serves one site, under a few names. An upstream with more hosts has tenants, who mustn't purge each other.
const MAX_HOSTS: usize = 4;
/// How many stored feeds are looked at to find the hosts of an upstream that lists none.
const MAX_FEEDS: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "it has no stored feeds, and its upstream serves many hosts. If it is a blog's admin host, give that blog an \
         [[upstream]] whose `hosts` are this one and the feeds'"
    )]
    Shared,
}

/// The other hosts of the request's upstream, if the request went to an admin host: one that has no feeds itself.
pub async fn public_sites(written: &Target, catalog: &dyn Catalog, config: &Config) -> Result<Vec<SiteId>, Unknown> {
    if catalog.usage(written.key.site()).await?.of_site > 0 {
        return Ok(Vec::new());
    }
    let listed = &written.origin.upstream.hosts;
    let mut sites: BTreeSet<SiteId> = if listed.is_empty() || listed.iter().any(|host| host == "*") {
        let upstream = config.route(written.key.url().1);
        let page = catalog.keys(None, None, MAX_FEEDS).await?;
        if page.next.is_some() {
            return Err(Unknown::Shared);
        }
        page.keys.iter().filter(|key| config.route(key.url().1) == upstream).map(|key| key.site()).collect()
    } else if listed.iter().any(|host| host.contains('*')) {
        return Err(Unknown::Shared);
    } else {
        listed.iter().map(|host| SiteId::of(host)).collect()
    };
    sites.remove(&written.key.site());
    if sites.len() < MAX_HOSTS { Ok(sites.into_iter().collect()) } else { Err(Unknown::Shared) }
}
