//! One origin server, and how its paths are treated.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::uri::{Authority, Scheme};

use super::error::{Invalid, Problem};
use super::paths::Paths;
use super::settings::Settings;
use super::table::Table;
use super::units;

const EXAMPLE: &str = "http://127.0.0.1:9000";

/// Where to connect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(Authority),
    Unix(PathBuf),
}

impl Address {
    fn parse(text: &str) -> Result<Self, Invalid> {
        if let Some(path) = socket_path(text) {
            return units::file_path(path).map(Self::Unix);
        }
        authority(&text.to_ascii_lowercase()).filter(|address| address.port().is_some()).map(Self::Tcp).ok_or_else(
            || {
                Invalid::new(format!("{text:?} is not a host with a port"))
                    .help("write it as \"10.0.0.5:9000\" or \"unix:/run/blog.sock\"")
            },
        )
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

#[derive(Clone, Debug)]
pub struct Upstream {
    pub scheme: Scheme,
    pub authority: Authority,
    /// The `Host` to send instead of the reader's.
    pub origin_host: Option<HeaderValue>,
    pub connect_timeout: Duration,
    /// In order of preference. Unless they are set, it is the one in the URL.
    pub addresses: Vec<Address>,
    /// The only authority whose certificates the origin may show.
    pub ca: Option<PathBuf>,
    /// Our own fetches at once.
    pub max_fetches: usize,
    paths: Paths,
}

impl Upstream {
    /// `path` and `query` are as the request has them, still percent-encoded.
    pub fn settings(&self, path: &str, query: Option<&str>) -> Arc<Settings> {
        self.paths.settings(path, query)
    }

    /// Refuses an origin that is plainly the proxy itself. Names are not resolved.
    pub fn check_apart_from(&self, listen: SocketAddr) -> Result<(), Invalid> {
        self.addresses.iter().try_for_each(|address| match address {
            Address::Tcp(address) => Self::check_address(address, listen),
            Address::Unix(_) => Ok(()),
        })
    }

    fn check_address(origin: &Authority, listen: SocketAddr) -> Result<(), Invalid> {
        let address = match origin.host() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            host => host.trim_matches(['[', ']']).parse::<IpAddr>().ok(),
        };
        // A socket on [::] takes IPv4 too, but one on 0.0.0.0 takes no IPv6.
        let takes_all = |ip: IpAddr| listen.ip().is_unspecified() && (listen.is_ipv6() || ip.is_ipv4());
        let is_ours = |ip: IpAddr| {
            ip == listen.ip()
                || (ip.is_loopback() && takes_all(ip))
                || (ip.is_unspecified() && listen.ip().is_loopback())
        };
        if origin.port_u16() == Some(listen.port()) && address.is_some_and(is_ours) {
            return Err(Invalid::new(format!(
                "the upstream is the proxy's own address ({listen}), so requests would loop"
            ))
            .help("the site and the proxy each need a port of their own"));
        }
        Ok(())
    }

    pub(super) fn read(table: &Table<'_>, listen: SocketAddr, folder: &Path) -> Result<Self, Problem> {
        let url = table.require("url", EXAMPLE)?;
        let mut upstream = url.parsed(Self::at)?;
        table.set("addresses", &mut upstream.addresses, |value| value.one_or_more(Address::parse))?;
        for address in &mut upstream.addresses {
            if let Address::Unix(path) = address {
                *path = folder.join(&path);
            }
        }
        upstream.check_apart_from(listen).map_err(|invalid| table.get("addresses").unwrap_or(url).refuse(invalid))?;
        if let Some(ca) = table.get("ca") {
            if upstream.scheme != Scheme::HTTPS {
                return Err(ca.refuse(Invalid::new("`ca` has no use without TLS").help("start `url` with https://")));
            }
            upstream.ca = Some(ca.file_in(folder)?);
        }
        table.set("max_fetches", &mut upstream.max_fetches, |value| value.count(1..=100_000))?;
        table.set("origin_host", &mut upstream.origin_host, |value| value.parsed(host_header).map(Some))?;
        table.set("connect_timeout", &mut upstream.connect_timeout, |value| value.timeout())?;
        upstream.paths = Paths::read(table)?;
        Ok(upstream)
    }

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
            Invalid::new(format!("{url:?} has no valid host and port")).help(format!("write it as \"{EXAMPLE}\""))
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
        Ok(Self {
            addresses: vec![Address::parse(&format!("{}:{port}", authority.host()))?],
            ca: None,
            max_fetches: 32,
            scheme,
            authority,
            origin_host: None,
            connect_timeout: Duration::from_secs(5),
            paths: Paths::default(),
        })
    }
}

/// `Authority` by itself takes an empty host, a user name, and anything for a port.
fn authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok()?;
    let has_port = authority.port_u16().is_some_and(|port| port != 0);
    let is_sound = !authority.host().is_empty() && !text.contains(['@', '*']) && (has_port || authority.host() == text);
    is_sound.then_some(authority)
}

fn host_header(text: &str) -> Result<HeaderValue, Invalid> {
    authority(&text.to_ascii_lowercase()).and_then(|host| host.as_str().parse().ok()).ok_or_else(|| {
        Invalid::new(format!("{text:?} is not a host")).help("write it as \"blog.example\" or \"blog.example:8443\"")
    })
}
