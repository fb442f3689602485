//! The addresses of one port: the value of `listen`, `[tls] listen` or `[admin] listen`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Deref;
use std::str::FromStr;

use super::Config;
use super::error::Invalid;
use super::units::listen_address;

/// One address or more, no two of which would take the same connections.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen(Vec<SocketAddr>);

impl Listen {
    pub fn new(addresses: Vec<SocketAddr>) -> Result<Self, Invalid> {
        if addresses.is_empty() {
            return Err(Invalid::new("there is no address to listen on"));
        }
        for (at, &later) in addresses.iter().enumerate() {
            let Some(&earlier) = addresses[..at].iter().find(|&&earlier| overlap(earlier, later)) else { continue };
            let cause = if earlier == later {
                format!("{later} is listed twice")
            } else {
                format!("{earlier} and {later} would take the same connections")
            };
            return Err(Invalid::new(cause).help("keep one of the two"));
        }
        Ok(Self(addresses))
    }

    /// Whether `address` is a `[::]` that takes IPv4 too, as it does unless an IPv4 address has the same port.
    pub fn is_dual_stack(&self, address: SocketAddr) -> bool {
        let is_ipv4 = |other: &SocketAddr| other.ip().to_canonical().is_ipv4() && other.port() == address.port();
        address.ip() == Ipv6Addr::UNSPECIFIED && !self.iter().any(is_ipv4)
    }

    /// The addresses, and `0.0.0.0` for each `[::]` that takes IPv4 too.
    pub fn by_family(&self) -> impl Iterator<Item = SocketAddr> {
        let dual_stack = self.iter().filter(|&&address| self.is_dual_stack(address));
        self.iter().copied().chain(dual_stack.map(|address| (Ipv4Addr::UNSPECIFIED, address.port()).into()))
    }

    /// The address that would take a connection from this machine to `ip` and `port`, if that is plain to see.
    pub fn reached_at(&self, ip: IpAddr, port: u16) -> Option<SocketAddr> {
        let ip = ip.to_canonical();
        let is_reached = |address: &SocketAddr| {
            let ours = address.ip().to_canonical();
            let takes_all = ours.is_unspecified() && (ours.is_ipv4() == ip.is_ipv4() || self.is_dual_stack(*address));
            ip == ours || (ip.is_loopback() && takes_all) || (ip.is_unspecified() && ours.is_loopback())
        };
        self.iter().copied().filter(|address| address.port() == port).find(is_reached)
    }
}

impl Config {
    /// Names the addresses that two of the `listen` keys both claim.
    pub(super) fn port_conflicts(&self) -> Vec<String> {
        let tls = self.tls.iter().map(|tls| ("[tls] listen", &tls.listen));
        let admin = self.admin.listen.iter().map(|listen| ("[admin] listen", listen));
        let keys: Vec<_> = std::iter::once(("listen", &self.listen)).chain(tls).chain(admin).collect();
        let mut conflicts = Vec::new();
        for (at, (key, listen)) in keys.iter().enumerate() {
            for (earlier, taken) in &keys[..at] {
                let shared = listen.by_family().find(|&address| taken.by_family().any(|other| overlap(address, other)));
                conflicts
                    .extend(shared.map(|it| format!("{earlier} and {key} both take {it}, so `serve` cannot start")));
            }
        }
        conflicts
    }
}

/// Whether two sockets that each take one address family can't both be bound.
pub fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    let (ip_a, ip_b) = (a.ip().to_canonical(), b.ip().to_canonical());
    let is_same_port = a.port() == b.port() && a.port() != 0;
    is_same_port && ip_a.is_ipv4() == ip_b.is_ipv4() && (ip_a == ip_b || ip_a.is_unspecified() || ip_b.is_unspecified())
}

impl Deref for Listen {
    type Target = [SocketAddr];

    fn deref(&self) -> &[SocketAddr] {
        &self.0
    }
}

impl From<SocketAddr> for Listen {
    fn from(address: SocketAddr) -> Self {
        Self(vec![address])
    }
}

impl FromStr for Listen {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        listen_address(text).map(Self::from)
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::config::Config;

    fn parse(top: &str, upstream: &str) -> Result<Config, String> {
        let text = format!("{top}\n[[upstream]]\nurl = 'http://{upstream}'");
        Config::parse(text.as_bytes(), Path::new("proxy.toml")).map_err(|error| error.to_string())
    }

    #[test]
    fn a_list_that_could_not_be_served_is_refused_with_the_cause() {
        for (top, words) in [
            ("listen = []", "`listen` must be one value or more"),
            ("listen = ['[::]:80', '[0::0]:80']", "[::]:80 is listed twice"),
            ("listen = ['0.0.0.0:80', 'localhost:80']", "0.0.0.0:80 and 127.0.0.1:80 would take the same"),
            ("listen = ['127.0.0.1:80', '[::ffff:127.0.0.1]:80']", "would take the same"),
            ("listen = ['0.0.0.0:80',\n'::80']", "proxy.toml:2: \"::80\" is not an IP address with a port"),
            ("listen = '0.0.0.0:80, [::]:80'", "[\"0.0.0.0:80\", \"[::]:80\"]"),
            ("[admin]\nlisten = ['127.0.0.1:81', '[::]:81']", "at [::]:81, so it needs a token"),
        ] {
            let error = parse(top, "127.0.0.1:9000").unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn two_keys_with_one_address_get_a_warning() {
        let warnings =
            |admin| parse(&format!("listen = '[::]:80'\n[admin]\nlisten = '{admin}'"), "a.example").unwrap().warnings();
        assert_eq!(
            warnings("127.0.0.1:80"),
            ["listen and [admin] listen both take 127.0.0.1:80, so `serve` cannot start"]
        );
        assert!(warnings("127.0.0.1:81").is_empty());
    }

    #[test]
    fn an_upstream_at_any_of_the_addresses_is_a_loop() {
        for (listen, upstream, loops) in [
            ("['127.0.0.1:80', '[::1]:81']", "[::1]:81", true),
            ("['127.0.0.1:80', '[::1]:81']", "127.0.0.1:81", false),
            ("['0.0.0.0:81', '[::]:81']", "[::ffff:127.0.0.1]:81", true),
            ("'[::]:81'", "127.0.0.1:81", true),
            ("['127.0.0.2:81', '[::]:81']", "127.0.0.1:81", false),
        ] {
            let error = parse(&format!("listen = {listen}"), upstream).err();
            assert_eq!(error.is_some_and(|error| error.contains("would loop")), loops, "{listen} {upstream}");
        }
    }
}
