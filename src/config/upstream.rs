//! One origin server, and how its paths are treated.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::uri::{Authority, Scheme};
use serde::Deserialize;

use super::error::Invalid;
use super::node::Node;
use super::notation::{Count, FilePath, Notation, OriginAddress, OriginHost, OriginUrl, Timeout};
use super::rules::Rules;
use super::{Listen, Settings, units};
use crate::core::http::host::authority;

pub const EXAMPLE_URL: &str = "http://127.0.0.1:9000";

/// An address at which an origin takes connections.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    Tcp(Authority),
    Unix(PathBuf),
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        if let Some(path) = socket_path(text) {
            return units::file_path(path).map(Self::Unix);
        }
        let address = authority(&text.to_ascii_lowercase()).filter(|address| address.port().is_some());
        let help = "write it as \"10.0.0.5:9000\" or \"unix:/run/blog.sock\"";
        address.map(Self::Tcp).ok_or_else(|| Invalid::new(format!("{text:?} is not a host with a port")).help(help))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

fn socket_path(text: &str) -> Option<&str> {
    let (scheme, path) = text.trim().split_once(':')?;
    scheme.eq_ignore_ascii_case("unix").then(|| path.strip_prefix("//").unwrap_or(path))
}

/// The keys of `[[upstream]]` besides the settings of its feeds.
#[derive(Deserialize)]
pub struct UpstreamTable {
    url: OriginUrl,
    pub hosts: Option<Vec<String>>,
    origin_host: Option<OriginHost>,
    #[serde(default, deserialize_with = "OriginAddress::one_or_more")]
    addresses: Option<Vec<Address>>,
    ca: Option<FilePath>,
    connect_timeout: Option<Timeout>,
    max_fetches: Option<Count<1, 100_000>>,
    #[serde(default)]
    pub acme: bool,
}

/// An origin server, with the settings of its feeds.
#[derive(Clone, Debug, PartialEq)]
pub struct Upstream {
    pub scheme: Scheme,
    pub authority: Authority,
    /// The names and wildcards that it serves, in lower case. It is empty if the file lists none.
    pub hosts: Vec<String>,
    /// The `Host` to send instead of the reader's.
    pub origin_host: Option<HeaderValue>,
    pub connect_timeout: Duration,
    /// Where to connect, in order of preference. By default it is the URL's host and port.
    pub addresses: Vec<Address>,
    /// The only authority whose certificates the origin may show.
    pub ca: Option<PathBuf>,
    /// How many of the proxy's own fetches may run at once.
    pub max_fetches: usize,
    rules: Arc<Rules>,
}

impl Upstream {
    /// Names the origin in the dashboard and the metrics: its URL, or its socket.
    pub fn name(&self) -> String {
        match &self.addresses[..] {
            [socket @ Address::Unix(_)] if self.authority == "localhost" => socket.to_string(),
            _ => format!("{}://{}", self.scheme, self.authority),
        }
    }

    /// Tells upstreams with the same origin apart, by the first of their `hosts`.
    pub fn site(&self) -> &str {
        self.hosts.first().map_or("*", String::as_str)
    }

    /// Stands in for the upstream of a host that has left the configuration. It has no address to connect to.
    pub fn none() -> Self {
        Self::with_defaults(Scheme::HTTP, Authority::from_static("no-upstream.invalid"), Vec::new())
    }

    /// Gives every path these settings.
    pub fn set_settings(&mut self, settings: Settings) {
        self.rules = Arc::new(Rules::uniform(settings));
    }

    /// `host` is in lower case, and may have a port. `path` and `query` are as the request has them, percent-encoded.
    pub fn settings(&self, host: &str, path: &str, query: Option<&str>) -> Arc<Settings> {
        self.rules.settings(host, path, query)
    }

    /// Refuses an origin that is plainly the proxy itself. Names are not resolved.
    pub fn check_apart_from(&self, listen: &Listen) -> Result<(), Invalid> {
        let reached = |address: &Address| {
            let Address::Tcp(origin) = address else { return None };
            let host = if origin.host() == "localhost" { "127.0.0.1" } else { origin.host() };
            listen.reached_at(host.trim_matches(['[', ']']).parse().ok()?, origin.port_u16()?)
        };
        if let Some(listen) = self.addresses.iter().find_map(reached) {
            let cause = format!("the upstream is the proxy's own address ({listen}), so requests would loop");
            return Err(Invalid::new(cause).help("the site and the proxy each need a port of their own"));
        }
        Ok(())
    }

    /// `keys` were read from `table`. Paths are relative to `folder`.
    pub(super) fn new(keys: UpstreamTable, table: Node<'_>, listen: &Listen, folder: &Path) -> Result<Self, Invalid> {
        let OriginUrl(defaults) = keys.url;
        let mut upstream = Self {
            hosts: keys.hosts.iter().flatten().map(|host| host.to_ascii_lowercase()).collect(),
            origin_host: keys.origin_host.map(Notation::value),
            addresses: keys.addresses.unwrap_or(defaults.addresses),
            ca: keys.ca.map(|FilePath(ca)| folder.join(ca)),
            connect_timeout: keys.connect_timeout.map_or(defaults.connect_timeout, Notation::value),
            max_fetches: keys.max_fetches.map_or(defaults.max_fetches, Notation::value),
            rules: Arc::new(Rules::read(table)?),
            ..defaults
        };
        for address in &mut upstream.addresses {
            if let Address::Unix(path) = address {
                *path = folder.join(&path);
            }
        }
        let address = table.get("addresses").unwrap_or(table.at("url"));
        upstream.check_apart_from(listen).map_err(|invalid| address.refuse(invalid))?;
        if upstream.ca.is_some() && upstream.scheme != Scheme::HTTPS {
            let invalid = Invalid::new("`ca` has no use without TLS").help("start `url` with https://");
            return Err(table.at("ca").refuse(invalid));
        }
        Ok(upstream)
    }

    /// The origin at `url`, with all else as by default.
    pub(super) fn at(url: &str) -> Result<Self, Invalid> {
        if socket_path(url).is_some() {
            return Ok(Self { addresses: vec![Address::parse(url)?], ..Self::at("http://localhost")? });
        }
        let url = url.trim().to_ascii_lowercase();
        let (scheme, rest) = url.split_once("://").unwrap_or(("", &url));
        let (host, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if host.contains('@') {
            return Err(Invalid::new("the upstream's URL has a user name or password")
                .help("leave them out; each reader's own credentials are passed on"));
        }
        let authority = authority(host).ok_or_else(|| {
            Invalid::new(format!("{url:?} has no valid host and port")).help(format!("write it as \"{EXAMPLE_URL}\""))
        })?;
        let scheme = match scheme {
            "http" => Scheme::HTTP,
            "https" => Scheme::HTTPS,
            _ => {
                return Err(Invalid::new(format!("{url:?} does not start with http:// or https://"))
                    .help(format!("did you mean \"http://{host}\"?")));
            }
        };
        if !matches!(tail, "" | "/") {
            return Err(Invalid::new("the upstream's URL has a path or query").help(format!(
                "write \"{scheme}://{host}\": the proxy stands in front of the whole site and finds its feeds"
            )));
        }
        let port = authority.port_u16().unwrap_or(if scheme == Scheme::HTTPS { 443 } else { 80 });
        let address = Address::parse(&format!("{}:{port}", authority.host()))?;
        Ok(Self::with_defaults(scheme, authority, vec![address]))
    }

    fn with_defaults(scheme: Scheme, authority: Authority, addresses: Vec<Address>) -> Self {
        Self {
            addresses,
            ca: None,
            max_fetches: 32,
            scheme,
            authority,
            hosts: Vec::new(),
            origin_host: None,
            connect_timeout: Duration::from_secs(5),
            rules: Arc::default(),
        }
    }
}

pub fn host_header(text: &str) -> Result<HeaderValue, Invalid> {
    authority(&text.to_ascii_lowercase()).and_then(|host| host.as_str().parse().ok()).ok_or_else(|| {
        Invalid::new(format!("{text:?} is not a host")).help("write it as \"blog.example\" or \"blog.example:8443\"")
    })
}
