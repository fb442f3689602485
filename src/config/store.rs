//! `[store]`: where the history is kept.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use url::Url;

use super::error::Invalid;
use super::notation::{FilePath, Notation, Size, StoreUrl};

/// A Valkey or Redis server. It is shown without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct ServerUrl(Url);

impl ServerUrl {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let url = Url::parse(text).ok().filter(|url| url.has_host());
        let url = url.filter(|url| ["redis", "rediss", "valkey", "valkeys"].contains(&url.scheme()));
        // A password with a bare `/`, `?` or `#` would end up in the parts that messages show.
        let is_database = |path: &str| path.is_empty() || path.parse::<u16>().is_ok();
        let url = url.filter(|url| {
            is_database(url.path().trim_start_matches('/')) && url.query().is_none() && url.fragment().is_none()
        });
        url.map(Self).ok_or_else(|| {
            Invalid::new("this is not the URL of a Valkey or Redis server").help(
                "write it as `redis://10.0.0.5:6379`, or with TLS and a password `rediss://:password@store.example`; \
                 in a password, write / ? # as %2F %3F %23",
            )
        })
    }

    pub fn has_tls(&self) -> bool {
        matches!(self.0.scheme(), "rediss" | "valkeys")
    }

    pub fn with_password(&self) -> &Url {
        &self.0
    }
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}", self.0.scheme(), &self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

impl fmt::Debug for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// A SQLite file, or Valkey servers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Storage {
    /// The SQLite file, unless there are `servers`.
    #[serde(deserialize_with = "FilePath::read")]
    pub path: PathBuf,
    /// One server, or some nodes of a cluster.
    #[serde(rename = "url", deserialize_with = "StoreUrl::one_or_more")]
    pub servers: Vec<ServerUrl>,
    /// The only authority whose certificates those servers may show.
    #[serde(deserialize_with = "FilePath::read")]
    pub ca: Option<PathBuf>,
    #[serde(deserialize_with = "Size::read")]
    pub max_size: u64,
}

impl Default for Storage {
    fn default() -> Self {
        Self { path: "deltafeed.db".into(), servers: Vec::new(), ca: None, max_size: 20 << 30 }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.servers.first() {
            Some(server) => server.fmt(out),
            None => self.path.display().fmt(out),
        }
    }
}
