//! Redirects in which an origin names itself as only we can reach it, and what the client is to get instead.

use http::header::{LOCATION, REFRESH};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};

use super::host::{authority, bare_host};

/// The two ends of a forwarded request.
pub struct Rewrite<'a> {
    pub client_is_https: bool,
    /// The client's `Host`.
    pub client_host: &'a str,
    /// The path and query that the client asked for, if it would follow a redirect there with the same request.
    pub repeatable_target: Option<&'a str>,
    pub origin_is_https: bool,
    /// The upstream's URL and addresses.
    pub origin_addresses: Vec<&'a Authority>,
    /// The `Host` that the origin got in place of the client's.
    pub origin_host: Option<&'a str>,
}

impl Rewrite<'_> {
    pub fn is_needed(response: &HeaderMap) -> bool {
        response.contains_key(LOCATION) || response.contains_key(REFRESH)
    }

    /// Rewrites `Location` (RFC 9110 §10.2.2) and the URL in `Refresh`.
    pub fn apply(&self, response: &mut HeaderMap) {
        let location = response.get(LOCATION).and_then(|url| self.url(url.as_bytes(), true));
        let refresh = response.get(REFRESH).and_then(|refresh| self.refresh(refresh.as_bytes()));
        for (name, rewritten) in [(LOCATION, location), (REFRESH, refresh)] {
            if let Some(Ok(value)) = rewritten.map(HeaderValue::try_from) {
                response.insert(name, value);
            }
        }
    }

    fn refresh(&self, value: &[u8]) -> Option<Vec<u8>> {
        let (delay, rest) = value.split_at(value.iter().position(|byte| b";, ".contains(byte))?);
        let skipped = rest.iter().position(|byte| !b";, \t=\"'urlURL".contains(byte))?;
        let (start, url) = value.split_at(delay.len() + skipped);
        let (url, quote) = url.split_at(url.len() - usize::from(url.ends_with(b"'") || url.ends_with(b"\"")));
        // A page that reloads itself after a while means to.
        let is_at_once = delay.iter().all(|byte| b"0.".contains(byte));
        Some([start, &self.url(url, is_at_once)?, quote].concat())
    }

    /// Returns `None` to leave the URL as it is.
    fn url(&self, url: &[u8], may_loop: bool) -> Option<Vec<u8>> {
        let (scheme, rest) = url.split_at(memchr::memmem::find(url, b"//")?);
        let is_https = match &scheme.to_ascii_lowercase()[..] {
            b"https:" => true,
            b"http:" => false,
            b"" => self.origin_is_https,
            _ => return None,
        };
        let rest = &rest["//".len()..];
        let (host, path) = rest.split_at(rest.iter().position(|byte| b"/?#".contains(byte)).unwrap_or(rest.len()));
        if !self.names_origin(is_https, &authority(str::from_utf8(host).ok()?)?) {
            return None;
        }
        // The origin insists on its own form of this very URL, and would say so again.
        let target = path.split(|byte| *byte == b'#').next().filter(|target| !target.is_empty()).unwrap_or(b"/");
        if may_loop && self.repeatable_target.is_some_and(|asked| asked.as_bytes() == target) {
            return None;
        }
        let scheme: &[u8] = if self.client_is_https { b"https://" } else { b"http://" };
        Some([scheme, self.client_host.as_bytes(), path].concat())
    }

    fn names_origin(&self, is_https: bool, named: &Authority) -> bool {
        let port_of = |host: &Authority, is_https| host.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let is_named = |host: &str| bare_host(host).eq_ignore_ascii_case(bare_host(named.as_str()));
        let has_port_of = |host: &str| authority(host).is_some_and(|host| host.port_u16() == named.port_u16());
        let (port, is_clients_name) = (port_of(named, is_https), is_named(self.client_host));
        // This is no slip of the origin's: it wants the client to use HTTPS.
        if is_https && !self.client_is_https && (!self.origin_is_https || (is_clients_name && port == 443)) {
            return false;
        }
        let mut at_port = self.origin_addresses.iter().filter(|address| port_of(address, self.origin_is_https) == port);
        at_port.any(|address| is_named(address.as_str()) || is_named(self.origin_host.unwrap_or(self.client_host)))
            || self.origin_host.is_some_and(|host| is_named(host) && has_port_of(host))
            || (is_clients_name && self.client_is_https && !is_https && (port == 80 || has_port_of(self.client_host)))
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderName;

    use super::*;

    /// What a client that asked for `asked` gets, from an origin at `origin` that was sent `origin_host`.
    fn header(name: HeaderName, asked: &str, origin: &str, origin_host: Option<&str>, value: &str) -> String {
        let [asked, origin] = [asked, origin].map(|url| url.parse::<http::Uri>().unwrap());
        let rewrite = Rewrite {
            client_is_https: asked.scheme_str() == Some("https"),
            client_host: asked.authority().unwrap().as_str(),
            repeatable_target: Some(asked.path()),
            origin_is_https: origin.scheme_str() == Some("https"),
            origin_addresses: vec![origin.authority().unwrap()],
            origin_host,
        };
        let mut headers = HeaderMap::from_iter([(name.clone(), HeaderValue::from_bytes(value.as_bytes()).unwrap())]);
        rewrite.apply(&mut headers);
        String::from_utf8_lossy(headers[name].as_bytes()).into_owned()
    }

    const ORIGIN: &str = "http://127.0.0.1:9000";

    #[test]
    fn the_origins_address_port_and_scheme_become_the_clients() {
        for (client, origin, origin_host, named) in [
            ("http://blog.example", ORIGIN, None, "http://Blog.example:9000"),
            ("http://blog.example", ORIGIN, None, "//blog.example:9000"),
            ("http://blog.example:8080", ORIGIN, None, "HTTP://127.0.0.1:9000"),
            ("http://127.0.0.1:8080", ORIGIN, None, "http://127.0.0.1:9000"),
            ("http://blog.example:8080", "http://10.0.0.5", None, "http://blog.example"),
            ("https://blog.example", ORIGIN, None, "http://blog.example"),
            ("https://blog.example", ORIGIN, None, "https://blog.example:9000"),
            ("https://blog.example:8443", ORIGIN, None, "http://blog.example:8443"),
            ("http://blog.example", ORIGIN, Some("inner.example"), "http://inner.example"),
            ("http://blog.example", ORIGIN, Some("inner.example"), "http://inner.example:9000"),
            ("http://blog.example", "https://[::1]:9443", None, "https://blog.example:9443"),
        ] {
            let got = header(LOCATION, &format!("{client}/dir"), origin, origin_host, &format!("{named}/dír/?a=//b#c"));
            assert_eq!(got, format!("{client}/dír/?a=//b#c"), "{named}");
        }
    }

    #[test]
    fn other_sites_upgrades_to_https_and_would_be_loops_are_left_alone() {
        for (asked, origin, location) in [
            ("http://blog.example/a", ORIGIN, "http://other.example:9000/b"),
            ("http://blog.example/a", ORIGIN, "http://blog.example:3000/b"),
            ("http://blog.example/a", ORIGIN, "http://127.0.0.1:90001/b"),
            ("http://blog.example/a", ORIGIN, "http://127.0.0.1:9000@other.example/b"),
            ("http://blog.example/a", ORIGIN, "/b?next=http://127.0.0.1:9000/"),
            ("https://blog.example/a", ORIGIN, "http://www.blog.example/b"),
            ("http://blog.example/a", ORIGIN, "https://blog.example/b"),
            ("http://blog.example/a", "https://10.0.0.5", "https://blog.example/b"),
            ("https://blog.example/a", ORIGIN, "http://blog.example/a#top"),
            ("http://blog.example/", ORIGIN, "http://blog.example:9000"),
        ] {
            assert_eq!(header(LOCATION, asked, origin, None, location), location);
        }
    }

    #[test]
    fn refresh_is_rewritten_in_each_spelling() {
        for form in ["0;url=@/b", "5; URL = '@/a'", "1,@/b"] {
            let got = header(REFRESH, "https://blog.example/a", ORIGIN, None, &form.replace('@', ORIGIN));
            assert_eq!(got, form.replace('@', "https://blog.example"));
        }
        for unchanged in ["5", "0; url=", "0;url='", "0;url=http://blog.example/a"] {
            assert_eq!(header(REFRESH, "https://blog.example/a", ORIGIN, None, unchanged), unchanged);
        }
    }
}
