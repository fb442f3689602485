//! Which upstream answers for a host.

use std::collections::HashMap;

use super::error::Invalid;
use super::node::Node;
use crate::core::http::host::{bare_host, canonical_name};

/// The index of the upstream for each host name.
#[derive(Clone, Debug, Default)]
pub(super) struct Hosts {
    exact: HashMap<String, usize>,
    /// The key is what follows the `*.`.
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

    /// Gives the upstream the `hosts` that were read from its `table`.
    pub fn add(&mut self, hosts: Option<&[String]>, table: Node<'_>, upstream: usize) -> Result<(), Invalid> {
        let Some(hosts) = hosts else { return self.claim("*", upstream).map_err(|invalid| table.refuse(invalid)) };
        if hosts.is_empty() {
            let invalid = Invalid::new("`hosts` is empty, so no request would reach this upstream");
            return Err(table
                .at("hosts")
                .refuse(invalid.help("name its hosts, or leave the key out to take any host")));
        }
        let mut written = hosts.iter().zip(table.at("hosts").items());
        written.try_for_each(|(host, node)| self.claim(host, upstream).map_err(|invalid| node.refuse(invalid)))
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
        let name =
            canonical_name(name).map_err(|help| Invalid::new(format!("{written:?} is not a host name")).help(help))?;
        table.insert(name, upstream).map_or(Ok(()), |first| {
            Err(Invalid::new(format!("the host {written:?} is already listed in upstream number {}", first + 1))
                .help("a host has one upstream; use [[upstream.feed]] for settings that differ by path"))
        })
    }
}
