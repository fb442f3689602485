//! The guard against server-side request forgery: a feed must not be able to aim us at its reader's own network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

pub(super) const PRIVATE: &str = "it is a private, loopback or link-local address; --allow-private permits that";

/// Parses a URL that we can fetch, and drops its fragment.
pub fn web_address(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let mut url = Url::options().base_url(base).parse(text.trim()).map_err(|cause| format!("not a URL: {cause}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only URLs that start with http:// or https:// are fetched".to_owned());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL with a user name or password is not fetched".to_owned());
    }
    url.set_fragment(None);
    Ok(url)
}

/// The rule for which hosts a request may go to: public ones, and those that the user named.
#[derive(Clone, Debug)]
pub struct AddressGuard {
    trusted: Vec<(Host, u16)>,
    allow_private: bool,
}

impl AddressGuard {
    /// `trusted` are the URLs that the user gave.
    pub fn new<'a>(trusted: impl IntoIterator<Item = &'a Url>, allow_private: bool) -> Self {
        Self { trusted: trusted.into_iter().filter_map(endpoint).collect(), allow_private }
    }

    /// Whether this URL may lead to any address at all.
    pub(super) fn trusts(&self, url: &Url) -> bool {
        self.allow_private || endpoint(url).is_some_and(|endpoint| self.trusted.contains(&endpoint))
    }

    /// Judges an IP address in the URL. A name is judged when it is resolved, by `public_only`.
    pub(super) fn allows(&self, url: &Url) -> bool {
        self.trusts(url)
            || match url.host() {
                Some(Host::Ipv4(address)) => is_public(address.into()),
                Some(Host::Ipv6(address)) => is_public(address.into()),
                Some(Host::Domain(_)) => true,
                None => false,
            }
    }
}

fn endpoint(url: &Url) -> Option<(Host, u16)> {
    Some((url.host()?.to_owned(), url.port_or_known_default()?))
}

pub(super) fn public_only(mut found: Vec<SocketAddr>) -> io::Result<Vec<SocketAddr>> {
    found.retain(|address| is_public(address.ip()));
    if found.is_empty() { Err(io::Error::other(PRIVATE)) } else { Ok(found) }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => {
            embedded_v4(address).map_or_else(|| matches!(address.segments()[0], 0x2000..=0x3fff), is_public_v4)
        }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // These are "this network", carrier NAT, protocol assignments, benchmarking (RFC 6890 §2.2.2), and multicast up.
    let special = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    !(special || address.is_private() || address.is_loopback() || address.is_link_local())
}

/// The IPv4 address that a mapped (RFC 4291 §2.5.5.2), NAT64 (RFC 6052 §2.1) or 6to4 (RFC 3056 §2) address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some(Ipv4Addr::from((u32::from(high) << 16) | u32::from(low)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(trusted: &str, allow_private: bool, target: &str) -> bool {
        AddressGuard::new([&trusted.parse().unwrap()], allow_private).allows(&target.parse().unwrap())
    }

    #[test]
    fn inner_addresses_are_refused_in_any_spelling_unless_allowed() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 \
            100.64.0.1 224.0.0.1 255.255.255.255 [::] [::1] [fe80::1] [fd00::1] [ff02::1] [::ffff:10.0.0.1] \
            [64:ff9b::10.0.0.1] [2002:c0a8:101::]";
        for host in hosts.split_whitespace() {
            assert!(!allows("https://blog.example/", false, &format!("http://{host}/")), "{host}");
            assert!(allows("https://blog.example/", true, &format!("http://{host}/")), "{host}");
        }
    }

    #[test]
    fn public_addresses_are_allowed() {
        for host in ["203.0.114.1", "172.32.0.1", "100.128.0.1", "[2a00::1]", "[64:ff9b::203.0.114.1]"] {
            assert!(allows("https://blog.example/", false, &format!("http://{host}/")), "{host}");
        }
    }

    #[test]
    fn only_the_very_host_and_port_that_were_typed_are_trusted() {
        assert!(allows("http://10.0.0.1/feed", false, "http://10.0.0.1:80/other"));
        assert!(!allows("http://10.0.0.1/feed", false, "http://10.0.0.1:81/feed"));
        assert!(!allows("http://10.0.0.1/feed", false, "http://10.0.0.2/feed"));
        let guard = AddressGuard::new([&"http://nas.example/".parse().unwrap()], false);
        assert!(guard.trusts(&"http://NAS.example/a".parse().unwrap()));
        assert!(!guard.trusts(&"http://router.example/".parse().unwrap()));
    }

    #[test]
    fn a_name_leads_only_to_its_public_addresses() {
        let [inner, outer]: [SocketAddr; 2] = ["10.0.0.1:0", "203.0.114.1:0"].map(|text| text.parse().unwrap());
        assert_eq!(public_only(vec![inner, outer]).unwrap(), [outer]);
        assert!(public_only(vec![inner]).unwrap_err().to_string().contains("--allow-private"));
    }

    #[test]
    fn only_web_addresses_without_credentials_are_taken() {
        for text in ["file:///feed.xml", "blog.example/feed", "http://me:secret@blog.example/"] {
            assert!(web_address(text, None).is_err(), "{text}");
        }
    }
}
