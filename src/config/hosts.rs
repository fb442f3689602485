//! Which upstream answers for a host.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use super::error::{Invalid, Problem};
use super::table::Table;

#[derive(Clone, Debug, Default)]
pub(super) struct Hosts {
    exact: HashMap<String, usize>,
    /// By what follows the `*.`.
    wildcards: HashMap<String, usize>,
    any: Option<usize>,
}

impl Hosts {
    pub fn route(&self, host: &str) -> Option<usize> {
        let name = bare_host(host);
        // No DNS name is longer, and each of its dots costs a lookup.
        let parents = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]).filter(|parent| parent.len() <= 253);
        let wildcard = || parents.into_iter().find_map(|parent| self.wildcards.get(parent));
        self.exact.get(name).or_else(wildcard).copied().or(self.any)
    }

    pub fn read(&mut self, table: &Table<'_>, upstream: usize) -> Result<(), Problem> {
        let Some(hosts) = table.get("hosts") else {
            return self.claim("*", upstream).map_err(|invalid| invalid.at(table.offset));
        };
        if hosts.list(|host| self.claim(host, upstream))?.is_empty() {
            let invalid = Invalid::new("`hosts` is empty, so no request would reach this upstream");
            return Err(hosts.refuse(invalid.help("name its hosts, or leave the key out to take any host")));
        }
        Ok(())
    }

    pub fn claim(&mut self, written: &str, upstream: usize) -> Result<(), Invalid> {
        if written == "*" {
            return self.any.replace(upstream).map_or(Ok(()), |first| {
                Err(Invalid::new(format!("upstream number {} already takes any host", first + 1))
                    .help("give all upstreams but one a list such as `hosts = [\"blog.example\"]`"))
            });
        }
        let lower = written.to_ascii_lowercase();
        let (table, name) = match lower.strip_prefix("*.") {
            Some(parent) => (&mut self.wildcards, parent),
            None => (&mut self.exact, lower.as_str()),
        };
        let name = checked(name).map_err(|help| Invalid::new(format!("{written:?} is not a host name")).help(help))?;
        table.insert(name, upstream).map_or(Ok(()), |first| {
            Err(Invalid::new(format!("the host {written:?} is already listed in upstream number {}", first + 1))
                .help("a host has one upstream; use [[upstream.feed]] for settings that differ by path"))
        })
    }
}

/// Without its port and any final dot.
pub fn bare_host(host: &str) -> &str {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    name.trim_end_matches('.')
}

/// The name as it stands in a `Host` header, or advice.
pub fn checked(name: &str) -> Result<String, &'static str> {
    if let Ok(address) = name.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        return Ok(format!("[{address}]"));
    }
    let name = name.trim_end_matches('.');
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if name.split('.').all(is_label) {
        Ok(name.to_owned())
    } else if !name.is_ascii() {
        Err("write it as readers send it, in Punycode (\"xn--...\")")
    } else if name.contains([':', '/']) {
        Err("write the name alone, with no scheme, port or path")
    } else {
        Err("write each one as \"blog.example\" or \"*.blogs.example\"")
    }
}
