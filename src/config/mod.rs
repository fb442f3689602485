//! The configuration: from the bytes of `proxy.toml` to checked types. `docs/configuration.md` describes every key.
//!
//! A key is a field of a struct that derives `Deserialize`, and a type in `notation` says how its value is written.
//! The keys that may differ by path are declared in `core::policy::settings`. A file is read in four steps: TOML is
//! parsed into a tree, `keys` refuses unknown keys, serde fills the structs, and what spans several keys is checked.

mod error;
mod hosts;
mod keys;
mod listen;
mod node;
mod notation;
mod rules;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod tls;
mod units;
mod upstream;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub use crate::core::history::Hints;
pub use crate::core::http::host::bare_host;
pub use crate::core::policy::purge::{Purge, Token};
pub use crate::core::policy::settings::{CatchUp, RedirectForm, Settings, Throttle};
pub use error::ConfigError;
pub use listen::{Listen, overlap};
pub use store::{ServerUrl, Storage};
pub use tables::{Addresses, Admin, Limits, Log, LogFormat};
pub use tls::{Acme, CertificateFiles, Tls};
pub use units::{duration, listen_address};
pub use upstream::{Address, Upstream};

use error::Invalid;
use hosts::Hosts;
use node::Node;
use notation::{Count, ListenAddresses, Network, Notation, Period, Size, Timeout};
use upstream::UpstreamTable;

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
}

impl Config {
    /// `file` is not opened: errors name it, and paths are relative to its folder.
    pub fn parse(bytes: &[u8], file: &Path) -> Result<Self, ConfigError> {
        // chardetng never guesses UTF-16, which a configuration may be saved in without a byte order mark.
        let label = match bytes {
            [_, 0, ..] => Some("utf-16le"),
            [0, ..] => Some("utf-16be"),
            _ => None,
        };
        let text = tidy(&crate::core::text::decode(bytes, label));
        Self::read(&text, file.parent().unwrap_or(Path::new(""))).map_err(|problem| problem.locate(file, &text))
    }

    /// A configuration with one origin for every host, and all else as by default.
    pub fn for_upstream(url: &str) -> Result<Self, Invalid> {
        let mut config = Self::empty();
        config.upstreams.push(Upstream::at(url)?);
        config.hosts.claim("*", 0)?;
        Ok(config)
    }

    /// The index in `upstreams` for a `Host` in lower case. An exact name beats the longest wildcard, which beats
    /// the upstream without `hosts`.
    pub fn route(&self, host: &str) -> Option<usize> {
        self.hosts.route(host)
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
        self.purge.allow.iter().filter(is_front).map(warn).collect()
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
        }
    }

    fn read(text: &str, folder: &Path) -> Result<Self, Invalid> {
        let tree = DeTable::parse(text).map_err(|error| Invalid::syntax(&error, text))?;
        let tree = Spanned::new(0..0, DeValue::Table(tree.into_inner()));
        let file = Node { key: "", value: &tree };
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
        config.add_upstreams(file, folder)?;
        if config.upstreams.is_empty() {
            let help =
                "add a line `[[upstream]]`, and below it `url = \"http://127.0.0.1:9000\"` with your site's address";
            return Err(Invalid::new("there is no upstream to stand in front of").help(help).at(0));
        }
        Ok(config)
    }

    /// Adds the `[[upstream]]` tables of a file that lies in `folder`.
    fn add_upstreams(&mut self, file: Node<'_>, folder: &Path) -> Result<(), Invalid> {
        for table in file.at("upstream").items() {
            let keys: UpstreamTable = table.read()?;
            self.hosts.add(keys.hosts.as_deref(), table, self.upstreams.len())?;
            self.upstreams.push(Upstream::new(keys, table, &self.listen, folder)?);
        }
        Ok(())
    }
}

/// Undoes what editors and web pages do to a file, and TOML refuses: a second BOM, a final Ctrl-Z, line ends of CR
/// alone, and no-break spaces. From a line's first quote on, a no-break space may be meant.
fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    let lines = text.split_inclusive('\n').map(|line| line.split_at(line.find(['"', '\'']).unwrap_or(line.len())));
    lines.map(|(bare, quoted)| bare.replace('\u{a0}', " ") + quoted).collect()
}
