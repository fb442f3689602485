//! The configuration: from the bytes of `proxy.toml` to checked types. `docs/configuration.md` describes every key.
//!
//! A key is a field of a struct that derives `Deserialize`, and a type in `notation` says how its value is written.
//! The keys that may differ by path are declared in `core::policy::settings`. A file is read in five steps: TOML is
//! parsed into a tree, `variables` are filled in, `keys` refuses unknown keys, serde fills the structs, and what spans
//! several keys is checked. `upstreams` gathers the `[[upstream]]` tables of the main file and of those that it includes.

mod error;
mod hosts;
mod include;
mod keys;
mod listen;
mod node;
mod notation;
mod rules;
mod secrets;
mod source;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod tls;
mod units;
mod upstream;
mod upstreams;
mod variables;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;

pub use crate::core::history::Hints;
pub use crate::core::http::host::bare_host;
pub use crate::core::policy::purge::{Purge, Token};
pub use crate::core::policy::settings::{CatchUp, RedirectForm, Settings, Throttle};
pub use error::ConfigError;
pub use listen::{Listen, overlap};
pub use source::read_file;
pub use store::{ServerUrl, Storage};
pub use tables::{Addresses, Admin, Limits, Log, LogFormat};
pub use tls::{Acme, CertificateFiles, Tls};
pub use units::{duration, listen_address};
pub use upstream::{Address, Upstream};
pub use upstreams::Place;
pub use variables::quote;

use error::Invalid;
use hosts::{HostPattern, Hosts};
use node::Node;
use notation::{Count, ListenAddresses, Network, Notation, Period, Size, Timeout};
use source::Source;
use upstreams::UpstreamReader;
use variables::Environment;

/// A whole configuration, checked, with every path resolved.
#[derive(Clone, Debug, Deserialize)]
#[serde(default = "Config::empty")]
pub struct Config {
    #[serde(deserialize_with = "ListenAddresses::read")]
    pub listen: Listen,
    /// Peers whose forwarding headers are believed.
    #[serde(deserialize_with = "Network::list")]
    pub trusted_proxies: Vec<IpNet>,
    /// Peers whose connections start with a PROXY header.
    #[serde(deserialize_with = "Network::list")]
    pub proxy_protocol: Vec<IpNet>,
    /// Bytes of feeds, and of answers made from them, to keep in memory.
    #[serde(deserialize_with = "Size::read")]
    pub memory: u64,
    /// The threads that serve connections. By default there is one for each core but one.
    #[serde(deserialize_with = "Count::<1, 1024>::read")]
    pub threads: Option<usize>,
    /// How long a reader may stall while it sends a request.
    #[serde(deserialize_with = "Timeout::read")]
    pub reader_timeout: Duration,
    /// How long a reader may stall while it takes an answer. By default it is `reader_timeout`, if the file sets that.
    #[serde(deserialize_with = "Timeout::read")]
    pub send_timeout: Duration,
    /// How long answers under way get to finish at shutdown.
    #[serde(deserialize_with = "Period::read")]
    pub drain: Duration,
    pub store: Storage,
    pub admin: Admin,
    pub log: Log,
    pub limits: Limits,
    pub purge: Purge,
    pub tls: Option<Tls>,
    #[serde(skip)]
    pub upstreams: Vec<Upstream>,
    #[serde(skip)]
    hosts: Hosts,
    /// Where each upstream is written.
    #[serde(skip)]
    places: Vec<Place>,
    /// The warnings that were found while the files were read.
    #[serde(skip)]
    doubts: Vec<String>,
}

impl Config {
    /// `bytes` are the content of `file`. The files that it includes, and those with its secrets, are read from disk.
    pub fn parse(bytes: &[u8], file: &Path) -> Result<Self, ConfigError> {
        Self::parse_in(&|name| std::env::var(name), bytes, file)
    }

    fn parse_in(environment: Environment<'_>, bytes: &[u8], file: &Path) -> Result<Self, ConfigError> {
        let mut main = Source::new(bytes, file);
        let reader = main.read(environment, |top| UpstreamReader::start(Self::read(top, file)?, top, file))?;
        reader.finish(main, environment)
    }

    /// A configuration with one origin for every host, and all else as by default.
    pub fn for_upstream(url: &str) -> Result<Self, Invalid> {
        let mut config = Self::empty();
        config.upstreams.push(Upstream::at(url)?);
        config.hosts.claim(HostPattern::Any, 0);
        Ok(config)
    }

    /// The index in `upstreams` for a `Host` in lower case. An exact name beats the longest wildcard, which beats
    /// the upstream without `hosts`.
    pub fn route(&self, host: &str) -> Option<usize> {
        self.hosts.route(host)
    }

    /// Where the upstream with this index is written, unless it came from the command line.
    pub fn place(&self, upstream: usize) -> Option<&Place> {
        self.places.get(upstream)
    }

    /// Keeps what a running proxy cannot change as `running` has it, and names the keys that differed.
    pub fn keep_fixed(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(new: &mut T, old: &T) -> bool {
            std::mem::replace(new, old.clone()) != *old
        }
        let tls = match (&mut self.tls, &running.tls) {
            (Some(new), Some(old)) => keep(&mut new.listen, &old.listen),
            (new, old) => keep(new, old),
        };
        let store = Storage { max_size: self.store.max_size, ..running.store.clone() };
        let differed = [
            ("listen", keep(&mut self.listen, &running.listen)),
            ("memory", keep(&mut self.memory, &running.memory)),
            ("threads", keep(&mut self.threads, &running.threads)),
            ("[store]", keep(&mut self.store, &store)),
            ("[admin] listen", keep(&mut self.admin.listen, &running.admin.listen)),
            ("[admin] statistics", keep(&mut self.admin.statistics, &running.admin.statistics)),
            ("[tls] listen", tls),
        ];
        // The port stays open, so it must not lose its token.
        if self.admin.check().is_err() {
            self.admin.token.clone_from(&running.admin.token);
        }
        differed.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
    }

    /// What is valid, but probably not what the operator wants.
    pub fn warnings(&self) -> Vec<String> {
        let loopback = [IpNet::from(IpAddr::from(Ipv4Addr::LOCALHOST)), IpAddr::from(Ipv6Addr::LOCALHOST).into()];
        let is_front = |allowed: &&IpNet| {
            let overlaps = |front: &IpNet| front.contains(*allowed) || allowed.contains(front);
            allowed.addr().is_loopback() || loopback.iter().chain(&self.trusted_proxies).any(overlaps)
        };
        let warn = |allowed| {
            format!(
                "[purge] allow has {allowed}: if a server in front connects from there and adds no X-Forwarded-For, as \
                 nginx by default doesn't, anyone can purge. Use `token` instead"
            )
        };
        let of_purges = self.purge.allow.iter().filter(is_front).map(warn);
        of_purges.chain(self.port_conflicts()).chain(self.doubts.iter().cloned()).collect()
    }

    /// Where statistics are kept, if any are.
    pub fn statistics(&self) -> Option<PathBuf> {
        self.admin.listen.as_ref()?;
        Some(self.admin.statistics.clone().unwrap_or_else(|| self.store.path.with_extension("statistics.db")))
    }

    fn empty() -> Self {
        Self {
            listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 8080)).into(),
            trusted_proxies: Vec::new(),
            memory: 256 << 20,
            threads: None,
            reader_timeout: Duration::from_secs(30),
            send_timeout: Duration::from_secs(60),
            proxy_protocol: Vec::new(),
            drain: Duration::from_secs(10),
            store: Storage::default(),
            limits: Limits::default(),
            purge: Purge::default(),
            tls: None,
            admin: Admin::default(),
            log: Log::default(),
            upstreams: Vec::new(),
            hosts: Hosts::default(),
            places: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// Reads all of the main file but its upstreams.
    fn read(file: Node<'_>, path: &Path) -> Result<Self, Invalid> {
        let folder = source::folder_of(path);
        keys::check(file)?;
        let mut config: Self = file.read()?;

        if file.get("send_timeout").is_none() && file.get("reader_timeout").is_some() {
            config.send_timeout = config.reader_timeout;
        }
        config.store.path = folder.join(&config.store.path);
        let log_file = config.log.access.as_mut().filter(|path| **path != Path::new("-"));
        for path in [config.store.ca.as_mut(), config.admin.statistics.as_mut(), log_file].into_iter().flatten() {
            *path = folder.join(&path);
        }
        if let Some(url) = file.get("store").and_then(|store| store.get("path").and(store.get("url"))) {
            return Err(url.refuse(Invalid::new("the store has both `path` and `url`").help("keep one of the two")));
        }
        if let Some(tls) = &mut config.tls {
            tls.complete(file.at("tls"), folder, config.store.path.parent().unwrap_or(folder))?;
        }
        config.admin.check().map_err(|invalid| file.at("admin").at("listen").refuse(invalid))?;
        config.doubts.extend(["admin", "purge"].into_iter().filter_map(|table| variables::lacks_braces(file, table)));
        Ok(config)
    }
}
