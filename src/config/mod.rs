//! From the bytes of `proxy.toml` to checked types. `docs/configuration.md` describes every key.

mod admin;
mod error;
mod hosts;
mod keys;
mod paths;
mod patterns;
mod remedies;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod units;
mod upstream;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use toml::de::DeTable;

pub use admin::{Addresses, Admin, Log, LogFormat, Token};
pub use error::ConfigError;
pub use patterns::{Agents, Names};
pub use remedies::{Hints, RedirectForm, Throttle};
pub use settings::Settings;
pub use units::{duration, listen_address};
pub use upstream::Upstream;

use error::{Invalid, Problem};
use hosts::Hosts;
use keys::Section;
use table::Table;

const STORE_FILE: &str = "deltafeed.db";

#[derive(Clone, Debug)]
pub struct Config {
    pub listen: SocketAddr,
    /// Peers whose forwarding headers are believed.
    pub trusted_proxies: Vec<IpNet>,
    /// Bytes of feeds, and of answers made from them, to keep in memory.
    pub memory: u64,
    /// How long a reader may stall while it sends a request or takes an answer.
    pub reader_timeout: Duration,
    pub store: PathBuf,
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

    /// Where statistics are kept, if any are.
    pub fn statistics(&self) -> Option<PathBuf> {
        self.admin.listen?;
        Some(self.admin.statistics.clone().unwrap_or_else(|| self.store.with_extension("statistics.db")))
    }

    fn empty() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            trusted_proxies: Vec::new(),
            memory: 256 << 20,
            reader_timeout: Duration::from_secs(30),
            store: STORE_FILE.into(),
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
        top.set("reader_timeout", &mut config.reader_timeout, |value| value.timeout())?;
        if let Some(store) = top.table("store", Section::Store)? {
            store.set("path", &mut config.store, |value| value.parsed(units::file_path))?;
        }
        config.store = folder.join(&config.store);
        if let Some(admin) = top.table("admin", Section::Admin)? {
            config.admin = Admin::read(&admin, folder)?;
        }
        if let Some(log) = top.table("log", Section::Log)? {
            config.log = Log::read(&log, folder)?;
        }

        for (index, table) in top.tables("upstream", Section::Upstream)?.iter().enumerate() {
            config.upstreams.push(Upstream::read(table, config.listen)?);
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
