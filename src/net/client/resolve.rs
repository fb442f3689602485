//! Addresses that stand in for DNS, written as for curl's `--resolve`.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Uri;
use http::uri::Scheme;
use parking_lot::Mutex;
use serde::Serialize;
use url::Host;

const FORM: &str = "write HOST:PORT:ADDRESS, such as blog.example:443:192.0.2.1 or *:80:[2001:db8::1]";

/// `HOST:PORT:ADDRESS[,ADDRESS…]`.
#[derive(Clone, Debug)]
pub struct ResolveEntry {
    /// It is spelled as in a URL, or is `*` for any.
    host: String,
    port: u16,
    addresses: Vec<IpAddr>,
}

impl FromStr for ResolveEntry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // With `+`, curl lets the entry expire after a minute. Here it lasts, as the run is short.
        let text = text.trim().trim_start_matches('+');
        if text.contains('/') {
            return Err(format!("it takes a host name, not a URL; {FORM}"));
        }
        let host_end = if text.starts_with('[') { text.find("]:").map(|at| at + 1) } else { text.find(':') };
        let (host, rest) = text.split_at(host_end.ok_or_else(|| format!("it has no port and address; {FORM}"))?);
        let (port, addresses) =
            rest[1..].split_once(':').ok_or_else(|| format!("it lacks a port or address; {FORM}"))?;
        if host != "*" && host.contains('*') {
            return Err(format!("{host:?} is no host name: `*` stands alone, for any host"));
        }
        let host = Host::parse(host).map_err(|cause| format!("{host:?} is no host name ({cause}); {FORM}"))?;
        let port = port.parse().ok().filter(|port| *port != 0).ok_or_else(|| format!("{port:?} is no port; {FORM}"))?;
        let address = |text: &str| {
            let bare = text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text.trim());
            bare.parse().map_err(|_| format!("{text:?} is no IP address; {FORM}"))
        };
        let addresses = addresses.split(',').map(address).collect::<Result<_, _>>()?;
        Ok(Self { host: host.to_string().trim_end_matches('.').to_owned(), port, addresses })
    }
}

impl fmt::Display for ResolveEntry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = |address: &IpAddr| if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
        write!(out, "{}:{}:{}", self.host, self.port, self.addresses.iter().map(written).collect::<Vec<_>>().join(","))
    }
}

/// Where connections for a host went. The field names are those of `--json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub address: IpAddr,
    /// Whether an entry chose the address, and not DNS.
    pub by_resolve: bool,
}

/// A client's entries, and a record of where it has connected.
pub struct Resolve {
    /// Each comes with whether it has been used.
    entries: Vec<(ResolveEntry, AtomicBool)>,
    destinations: Mutex<Vec<Destination>>,
}

impl Resolve {
    pub fn new(entries: &[ResolveEntry]) -> Self {
        let entries = entries.iter().map(|entry| (entry.clone(), AtomicBool::new(false))).collect();
        Self { entries, destinations: Mutex::default() }
    }

    /// As in curl, a name beats `*`, and of two entries for one name the later counts.
    pub(super) fn addresses(&self, uri: &Uri) -> Option<Vec<SocketAddr>> {
        let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 });
        let find = |host: &str| self.entries.iter().rfind(|(entry, _)| entry.host == host && entry.port == port);
        let (entry, is_used) = find(uri.host()?.trim_end_matches('.')).or_else(|| find("*"))?;
        is_used.store(true, Ordering::Relaxed);
        Some(entry.addresses.iter().map(|address| SocketAddr::new(*address, port)).collect())
    }

    pub(super) fn record(&self, uri: &Uri, peer: SocketAddr, by_resolve: bool) {
        let host = uri.host().unwrap_or_default().to_owned();
        let destination = Destination { host, port: peer.port(), address: peer.ip(), by_resolve };
        let mut destinations = self.destinations.lock();
        if !destinations.contains(&destination) {
            destinations.push(destination);
        }
    }

    /// They are in the order of their first connections.
    pub fn destinations(&self) -> Vec<Destination> {
        self.destinations.lock().clone()
    }

    /// Lists each entry, and whether it has been used.
    pub fn entries(&self) -> impl Iterator<Item = (&ResolveEntry, bool)> {
        self.entries.iter().map(|(entry, is_used)| (entry, is_used.load(Ordering::Relaxed)))
    }
}
