//! From the bytes of `proxy.toml` to checked types. `docs/configuration.md` describes every key.

mod admin;
mod error;
mod hosts;
mod keys;
mod limits;
mod paths;
mod patterns;
mod purge;
mod remedies;
mod settings;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod tls;
mod units;
mod upstream;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use toml::de::DeTable;

pub use admin::{Addresses, Admin, Log, LogFormat, Token};
pub use error::ConfigError;
pub use hosts::bare_host;
pub use limits::Limits;
pub use patterns::{Agents, Names};
pub use purge::Purge;
pub use remedies::{Hints, RedirectForm, Throttle};
pub use settings::Settings;
pub use store::{ServerUrl, Storage};
pub use tls::{Acme, CertificateFiles, Tls};
pub use units::{duration, listen_address};
pub use upstream::{Address, Upstream};

use error::{Invalid, Problem};
use hosts::Hosts;
use keys::Section;
use table::Table;

#[derive(Clone, Debug)]
pub struct Config {
    pub listen: SocketAddr,
    /// Peers whose forwarding headers are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Peers whose connections start with a PROXY header.
    pub proxy_protocol: Vec<IpNet>,
    /// Bytes of feeds, and of answers made from them, to keep in memory.
    pub memory: u64,
    /// For connections. Unset: one for each core but one.
    pub threads: Option<usize>,
    /// How long a reader may stall while it sends a request or takes an answer.
    pub reader_timeout: Duration,
    /// How long answers under way get to finish when we stop.
    pub drain: Duration,
    pub store: Storage,
    pub limits: Limits,
    pub purge: Purge,
    pub tls: Option<Tls>,
    pub admin: Admin,
    pub log: Log,
    pub upstreams: Vec<Upstream>,
    hosts: Hosts,
}

impl Config {
    /// `file` is not opened: errors name it, and the store's path is relative to it.
    pub fn parse(bytes: &[u8], file: &Path) -> Result<Self, ConfigError> {
        let text = text::decode(bytes);
        Self::read(&text, file.parent().unwrap_or(Path::new(""))).map_err(|problem| problem.locate(file, &text))
    }

    /// One origin for every host, and all else as by default.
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
        // The port stays open, so it must not lose its guard.
        if self.admin.check().is_err() {
            self.admin.token.clone_from(&running.admin.token);
        }
        differed.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
    }

    /// Where statistics are kept, if any are.
    pub fn statistics(&self) -> Option<PathBuf> {
        self.admin.listen?;
        Some(self.admin.statistics.clone().unwrap_or_else(|| self.store.path.with_extension("statistics.db")))
    }

    fn empty() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            trusted_proxies: Vec::new(),
            memory: 256 << 20,
            threads: None,
            reader_timeout: Duration::from_secs(30),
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

    fn read(text: &str, folder: &Path) -> Result<Self, Problem> {
        let document = DeTable::parse(text).map_err(|error| Problem::syntax(&error, text))?;
        let top = Table::new(document.get_ref(), Section::Top, 0)?;
        let mut config = Self::empty();
        top.set("listen", &mut config.listen, |value| value.parsed(listen_address))?;
        top.set("trusted_proxies", &mut config.trusted_proxies, |value| value.list(units::network))?;
        top.set("memory", &mut config.memory, |value| value.size())?;
        top.set("threads", &mut config.threads, |value| value.count(1..=1024).map(Some))?;
        top.set("reader_timeout", &mut config.reader_timeout, |value| value.timeout())?;
        top.set("proxy_protocol", &mut config.proxy_protocol, |value| value.list(units::network))?;
        top.set("drain", &mut config.drain, |value| value.duration())?;
        config.store = Storage::read(top.table("store", Section::Store)?.as_ref(), folder)?;
        if let Some(limits) = top.table("limits", Section::Limits)? {
            config.limits = Limits::read(&limits)?;
        }
        if let Some(purge) = top.table("purge", Section::Purge)? {
            config.purge = Purge::read(&purge)?;
        }
        if let Some(tls) = top.table("tls", Section::Tls)? {
            config.tls = Some(Tls::read(&tls, folder, config.store.path.parent().unwrap_or(folder))?);
        }
        if let Some(admin) = top.table("admin", Section::Admin)? {
            config.admin = Admin::read(&admin, folder)?;
        }
        if let Some(log) = top.table("log", Section::Log)? {
            config.log = Log::read(&log, folder)?;
        }

        for (index, table) in top.tables("upstream", Section::Upstream)?.iter().enumerate() {
            config.upstreams.push(Upstream::read(table, config.listen, folder)?);
            config.hosts.read(table, index)?;
        }
        if config.upstreams.is_empty() {
            let help =
                "add a line `[[upstream]]`, and below it `url = \"http://127.0.0.1:9000\"` with your site's address";
            return Err(Invalid::new("there is no upstream to stand in front of").help(help).at(0));
        }
        Ok(config)
    }
}
