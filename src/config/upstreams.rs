//! Gathering the `[[upstream]]` tables of the main file and of the files that it includes.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::error::{ConfigError, Invalid};
use super::hosts::HostPattern;
use super::include::Includes;
use super::node::Node;
use super::notation::{FilePath, Notation};
use super::source::{self, Source};
use super::upstream::UpstreamTable;
use super::variables::Environment;
use super::{Config, Upstream, keys, tls};

/// The top-level key that names more files.
#[derive(Deserialize)]
pub struct IncludeKey {
    #[serde(default, deserialize_with = "FilePath::list")]
    include: Vec<PathBuf>,
}

/// Where an upstream is written.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<Path>,
    /// It counts the upstreams of that file, from 1.
    number: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "upstream number {} of {}", self.number, source::shown(&self.file))
    }
}

/// A host that a rule names. Whether its upstream serves it is known only once all upstreams are.
struct RuleHost {
    pattern: HostPattern,
    written: String,
    upstream: usize,
    span: Range<usize>,
}

pub struct UpstreamReader {
    config: Config,
    included: Vec<Source>,
    rule_hosts: Vec<RuleHost>,
}

impl UpstreamReader {
    /// Takes the upstreams of the main file, whose other keys are in `config`, and finds the files that it includes.
    pub fn start(config: Config, top: Node<'_>, file: &Path) -> Result<Self, Invalid> {
        let mut reader = Self { config, included: Vec::new(), rule_hosts: Vec::new() };
        reader.add_all(top, &file.into())?;
        let (IncludeKey { include }, mut includes) = (top.read()?, Includes::of(file));
        if include.is_empty() {
            // Included files come and go with customers, so only a file that stands alone must be complete.
            reader.check_complete(top)?;
        }
        for (pattern, node) in include.iter().zip(top.at("include").items()) {
            match includes.read(&pattern.to_string_lossy()).map_err(|invalid| node.refuse(invalid))? {
                Some(sources) => reader.included.extend(sources),
                None => reader.config.doubts.push(format!("`include` has {pattern:?}, which matches no file")),
            }
        }
        Ok(reader)
    }

    /// Adds the upstreams of the included files.
    pub fn finish(mut self, main: Source, environment: Environment<'_>) -> Result<Config, ConfigError> {
        let mut with_rule_hosts = vec![(main, std::mem::take(&mut self.rule_hosts))];
        for mut source in std::mem::take(&mut self.included) {
            let file = Arc::clone(&source.path);
            source.read(environment, |top| keys::check_included(top).and_then(|()| self.add_all(top, &file)))?;
            if !self.rule_hosts.is_empty() {
                with_rule_hosts.push((source, std::mem::take(&mut self.rule_hosts)));
            }
        }
        for (source, hosts) in with_rule_hosts {
            hosts.iter().try_for_each(|host| self.check_served(host)).map_err(|invalid| source.locate(invalid))?;
        }
        if self.config.upstreams.is_empty() {
            self.config.doubts.push("there is no upstream, so every request is refused".to_owned());
        }
        if let Some(tls) = &mut self.config.tls {
            let mut seen = HashSet::new();
            tls.acme.iter_mut().for_each(|acme| acme.hosts.retain(|host| seen.insert(host.clone())));
            tls.acme.take_if(|acme| acme.hosts.is_empty());
        }
        Ok(self.config)
    }

    fn check_complete(&self, top: Node<'_>) -> Result<(), Invalid> {
        if let Some(tls) = &self.config.tls
            && tls.certificates.is_empty()
            && tls.acme.iter().all(|acme| acme.hosts.is_empty())
        {
            let help = "add `acme_hosts = [\"blog.example\"]`, or a [[tls.certificate]] with `chain` and `key`";
            return Err(top.at("tls").refuse(Invalid::new("[tls] has no certificate").help(help)));
        }
        if self.config.upstreams.is_empty() {
            let help =
                "add a line `[[upstream]]`, and below it `url = \"http://127.0.0.1:9000\"` with your site's address";
            return Err(Invalid::new("there is no upstream to stand in front of").help(help));
        }
        Ok(())
    }

    fn add_all(&mut self, top: Node<'_>, file: &Arc<Path>) -> Result<(), Invalid> {
        for (table, number) in top.at("upstream").items().zip(1..) {
            let (keys, index): (UpstreamTable, _) = (table.read()?, self.config.upstreams.len());
            self.config.places.push(Place { file: Arc::clone(file), number });
            self.claim_hosts(keys.hosts.as_deref(), table, index)?;
            if keys.acme {
                self.add_acme_hosts(keys.hosts.as_deref(), table)?;
            }
            self.config.upstreams.push(Upstream::new(keys, table, &self.config.listen, source::folder_of(file))?);
            self.note_rule_hosts(table, index)?;
        }
        Ok(())
    }

    /// Gives the upstream the `hosts` that were read from its `table`.
    fn claim_hosts(&mut self, hosts: Option<&[String]>, table: Node<'_>, upstream: usize) -> Result<(), Invalid> {
        let Some(hosts) = hosts else { return self.claim("*", upstream).map_err(|invalid| table.refuse(invalid)) };
        if hosts.is_empty() {
            let invalid = Invalid::new("`hosts` is empty, so no request would reach this upstream")
                .help("name its hosts, or leave the key out to take any host");
            return Err(table.at("hosts").refuse(invalid));
        }
        let mut written = hosts.iter().zip(table.at("hosts").items());
        written.try_for_each(|(host, node)| self.claim(host, upstream).map_err(|invalid| node.refuse(invalid)))
    }

    fn claim(&mut self, written: &str, upstream: usize) -> Result<(), Invalid> {
        let earlier = self.config.hosts.claim(HostPattern::parse(written)?, upstream);
        let Some(first) = earlier.and_then(|first| self.config.place(first)) else { return Ok(()) };
        Err(if written == "*" {
            Invalid::new(format!("{first} already takes any host"))
                .help("give all upstreams but one a list such as `hosts = [\"blog.example\"]`")
        } else {
            Invalid::new(format!("the host {written:?} is already listed in {first}"))
                .help("a host has one upstream; use [[upstream.feed]] for settings that differ by path")
        })
    }

    fn add_acme_hosts(&mut self, hosts: Option<&[String]>, table: Node<'_>) -> Result<(), Invalid> {
        let refuse = |cause, help| table.at("acme").refuse(Invalid::new(cause).help(help));
        let Some(acme) = self.config.tls.as_mut().and_then(|tls| tls.acme.as_mut()) else {
            return Err(refuse("`acme` has no use without HTTPS", "add [tls] with its `listen` to the main file"));
        };
        let hosts =
            hosts.ok_or_else(|| refuse("`acme` needs the names for the certificates", "list them in `hosts`"))?;
        for (host, node) in hosts.iter().zip(table.at("hosts").items()) {
            acme.hosts.push(tls::acme_host(host).map_err(|invalid| node.refuse(invalid))?);
        }
        Ok(())
    }

    fn note_rule_hosts(&mut self, table: Node<'_>, upstream: usize) -> Result<(), Invalid> {
        for host in table.at("feed").items().filter_map(|rule| rule.get("host")) {
            // It is one name or a list of them.
            for node in host.items().chain([host]) {
                let Some(written) = node.value.get_ref().as_str().map(str::trim) else { continue };
                let pattern = HostPattern::parse(written).map_err(|invalid| node.refuse(invalid))?;
                self.rule_hosts.push(RuleHost {
                    pattern,
                    written: written.to_owned(),
                    upstream,
                    span: node.value.span(),
                });
            }
        }
        Ok(())
    }

    fn check_served(&self, RuleHost { pattern, written, upstream, span }: &RuleHost) -> Result<(), Invalid> {
        let Err(owner) = self.config.hosts.check_served(pattern, *upstream) else { return Ok(()) };
        let help = match owner.and_then(|owner| self.config.place(owner)) {
            Some(place) => format!("its requests go to {place}: move the rule there, or list the host in `hosts` here"),
            None => "list it in the upstream's `hosts`".to_owned(),
        };
        let cause = format!("this rule's upstream does not serve the host {written:?}");
        Err(Invalid::new(cause).help(help).at(span.clone()))
    }
}
