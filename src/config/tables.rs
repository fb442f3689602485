//! The small tables: `[admin]`, `[log]`, `[limits]` and `[purge]`.

use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use super::error::Invalid;
use super::notation::*;
use super::{Listen, Purge, Token};

/// `[admin]`: the port of the dashboard, the metrics and the API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Admin {
    /// Without it there is no admin port, and no statistics are kept.
    #[serde(deserialize_with = "ListenAddresses::read")]
    pub listen: Option<Listen>,
    #[serde(default, deserialize_with = "Secret::read")]
    pub token: Option<Token>,
    /// This machine's own file, even where the history is shared. By default it lies beside the store.
    #[serde(default, deserialize_with = "FilePath::read")]
    pub statistics: Option<PathBuf>,
}

impl Admin {
    pub fn check(&self) -> Result<(), Invalid> {
        let mut addresses = self.listen.iter().flat_map(|listen| listen.iter());
        match addresses.find(|address| !address.ip().to_canonical().is_loopback()) {
            Some(listen) if self.token.is_none() => {
                Err(Invalid::new(format!("other machines can reach an admin port at {listen}, so it needs a token"))
                    .help("set `token` under [admin]; `openssl rand -hex 16` makes one"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Combined,
    Json,
}

/// How much of a client's address the access log gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addresses {
    #[default]
    None,
    Network,
    Full,
}

/// `[log]`: the access log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Log {
    /// `-` is standard output.
    #[serde(deserialize_with = "FilePath::read")]
    pub access: Option<PathBuf>,
    #[serde(deserialize_with = "FormatChoice::read")]
    pub format: LogFormat,
    #[serde(deserialize_with = "AddressesChoice::read")]
    pub addresses: Addresses,
}

/// `[limits]`: how much the proxy takes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Limits {
    #[serde(deserialize_with = "Count::<1, 10_000_000>::read")]
    pub connections: usize,
    /// The size of a request's line and headers together.
    #[serde(deserialize_with = "HeaderSize::read")]
    pub header_size: usize,
    #[serde(deserialize_with = "Count::<0, 1_000_000_000>::read")]
    pub feeds: usize,
    #[serde(deserialize_with = "Count::<0, 1_000_000_000>::read")]
    pub feeds_per_host: usize,
    /// Past this many, a feed is kept only once it is asked for again.
    #[serde(deserialize_with = "Count::<0, 1_000_000_000>::read")]
    pub new_feeds_per_day: usize,
    /// The disk space for downloads that are read ahead of slow clients.
    #[serde(deserialize_with = "Size::read")]
    pub spool: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 20_000,
            header_size: 64 << 10,
            feeds: 2_000_000,
            feeds_per_host: 200_000,
            new_feeds_per_day: 5000,
            spool: 1 << 30,
        }
    }
}

/// `[purge]`: who may make a site's feeds stale.
#[derive(Deserialize)]
#[serde(remote = "Purge")]
struct PurgeTable {
    #[serde(default, deserialize_with = "Network::list")]
    allow: Vec<IpNet>,
    #[serde(default, deserialize_with = "Secret::read")]
    token: Option<Token>,
}

impl<'de> Deserialize<'de> for Purge {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        PurgeTable::deserialize(input)
    }
}
