//! Host names and wildcards, and which upstream answers for a host.

use std::collections::HashMap;

use super::error::Invalid;
use crate::core::http::host::{bare_host, canonical_name};

/// An entry of an upstream's `hosts`, or of a rule's `host`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostPattern {
    Any,
    /// It holds what follows the `*.`.
    Below(String),
    Exact(String),
}

impl HostPattern {
    pub fn parse(written: &str) -> Result<Self, Invalid> {
        let lower = written.to_ascii_lowercase();
        let pattern = match lower.strip_prefix("*.") {
            _ if written == "*" => Ok(Self::Any),
            Some(parent) => canonical_name(parent).map(Self::Below),
            None => canonical_name(&lower).map(Self::Exact),
        };
        pattern.map_err(|help| Invalid::new(format!("{written:?} is not a host name")).help(help))
    }
}

/// A value for each of some names and wildcards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostMap<T> {
    pub exact: HashMap<String, T>,
    pub below: HashMap<String, T>,
}

impl<T> HostMap<T> {
    pub fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.below.is_empty()
    }

    /// The values for a `Host` in lower case, from that of the shortest wildcard to that of the name itself.
    pub fn matching(&self, host: &str) -> impl DoubleEndedIterator<Item = &T> + Clone {
        let name = bare_host(host);
        // No DNS name is longer, and each of its dots costs a lookup.
        let parents = name.rmatch_indices('.').map(|(dot, _)| &name[dot + 1..]).filter(|parent| parent.len() <= 253);
        parents.filter_map(|parent| self.below.get(parent)).chain(self.exact.get(name))
    }
}

/// The index of the upstream for each host name.
#[derive(Clone, Debug, Default)]
pub(super) struct Hosts {
    named: HostMap<usize>,
    any: Option<usize>,
}

impl Hosts {
    pub fn route(&self, host: &str) -> Option<usize> {
        self.named.matching(host).next_back().copied().or(self.any)
    }

    /// Gives these hosts to `upstream`, and returns the one that had them before.
    pub fn claim(&mut self, pattern: HostPattern, upstream: usize) -> Option<usize> {
        match pattern {
            HostPattern::Any => self.any.replace(upstream),
            HostPattern::Below(parent) => self.named.below.insert(parent, upstream),
            HostPattern::Exact(name) => self.named.exact.insert(name, upstream),
        }
    }

    /// Whether any request for these hosts goes to `upstream`. If none does, the error is the upstream that gets them.
    pub fn check_served(&self, pattern: &HostPattern, upstream: usize) -> Result<(), Option<usize>> {
        let lists_one_in = |domain: &str| {
            let mut listed = self.named.exact.iter().chain(&self.named.below);
            listed.any(|(name, owner)| *owner == upstream && name.ends_with(domain))
        };
        let owner = match pattern {
            HostPattern::Any => Some(upstream),
            HostPattern::Exact(name) => self.route(name),
            HostPattern::Below(parent) => match self.route(&format!("*.{parent}")) {
                owner if owner == Some(upstream) || lists_one_in(&format!(".{parent}")) => Some(upstream),
                other => other,
            },
        };
        if owner == Some(upstream) { Ok(()) } else { Err(owner) }
    }
}
