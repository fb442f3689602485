//! Settings by host and path: an upstream's own, and its `[[upstream.feed]]` rules layered over them.

use std::sync::{Arc, LazyLock};

use http::header::{AUTHORIZATION, COOKIE};
use serde::Deserialize;

use super::Settings;
use super::error::Invalid;
use super::hosts::{HostMap, HostPattern};
use super::keys;
use super::node::Node;
use super::notation::*;
use crate::core::policy::patterns::{Names, Pattern, decode, normalize};
use crate::core::policy::settings::with_settings;

macro_rules! define_layer {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $notation:ty;)*) => {
        /// The settings that one table of the file sets.
        #[derive(Debug, PartialEq, Deserialize)]
        pub struct Layer {
            $($key: Option<$notation>,)*
        }

        impl Layer {
            fn overwrite(&self, settings: &mut Settings) {
                $(if let Some(written) = &self.$key {
                    settings.$key = written.0.clone().into();
                })*
            }
        }
    };
}
with_settings!(define_layer);

impl Layer {
    fn read(table: Node<'_>) -> Result<Self, Invalid> {
        let mut layer: Self = table.read()?;
        // A feed has either ended or moved, so a rule that says one undoes a wider rule's other.
        match (&layer.gone, &layer.moved_to) {
            (Some(Flag(true)), Some(MovedTo(Some(_)))) => {
                let invalid = Invalid::new("a feed cannot be both gone and moved").help("keep one of the two");
                return Err(table.at("gone").refuse(invalid));
            }
            (Some(Flag(true)), _) => layer.moved_to = Some(MovedTo(None)),
            (_, Some(MovedTo(Some(_)))) => layer.gone = Some(Flag(false)),
            _ => {}
        }
        Ok(layer)
    }

    fn over(&self, mut settings: Settings) -> Settings {
        let (headers, Names(params)) = (settings.private_headers.clone(), settings.private_params.clone());
        self.overwrite(&mut settings);
        // The lists that keep content private only grow: naming one more entry must not switch off the others.
        if let Some(HeaderNames(more)) = &self.private_headers {
            let new = more.iter().filter(|name| !headers.contains(name) && ![AUTHORIZATION, COOKIE].contains(name));
            settings.private_headers = headers.iter().chain(new).cloned().collect();
        }
        if let Some(ParameterNames(Names(more))) = &self.private_params {
            let new = more.iter().filter(|name| !params.contains(name));
            settings.private_params = Names(params.iter().chain(new).cloned().collect());
        }
        settings
    }
}

/// The keys of `[[upstream.feed]]` besides those of a `Layer`.
#[derive(Deserialize)]
pub struct RuleTable {
    path: Option<PathPattern>,
    #[serde(default, deserialize_with = "Host::one_or_more")]
    host: Vec<HostPattern>,
}

/// Thousands of upstreams share these, or at least their lists.
static DEFAULTS: LazyLock<Arc<Settings>> = LazyLock::new(Arc::default);

/// The settings of one upstream, for all of its hosts and paths. Each list runs from the least specific rule to the most.
#[derive(Debug, PartialEq)]
pub struct Rules {
    base: Arc<Settings>,
    for_all_hosts: Vec<Arc<Rule>>,
    by_host: HostMap<Vec<Arc<Rule>>>,
}

#[derive(Debug, PartialEq)]
struct Rule {
    pattern: Pattern,
    layer: Layer,
    /// The settings where no other rule matches, which is the usual case.
    over_base: Arc<Settings>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { base: Arc::clone(&DEFAULTS), for_all_hosts: Vec::new(), by_host: HostMap::default() }
    }
}

impl Rules {
    pub fn uniform(settings: Settings) -> Self {
        Self { base: Arc::new(settings), ..Self::default() }
    }

    pub fn read(upstream: Node<'_>) -> Result<Self, Invalid> {
        let base = Layer::read(upstream)?.over(Settings::clone(&DEFAULTS));
        let mut written: Vec<_> =
            upstream.at("feed").items().map(|table| Rule::read(table, &base)).collect::<Result<_, _>>()?;
        written.sort_by_key(|(rule, _)| rule.pattern.literal_length());

        let mut rules = if base == **DEFAULTS { Self::default() } else { Self::uniform(base) };
        for (rule, hosts) in written {
            if hosts.is_empty() {
                rules.for_all_hosts.push(Arc::clone(&rule));
            }
            for host in hosts {
                let list = match host {
                    HostPattern::Any => &mut rules.for_all_hosts,
                    HostPattern::Below(parent) => rules.by_host.below.entry(parent).or_default(),
                    HostPattern::Exact(name) => rules.by_host.exact.entry(name).or_default(),
                };
                list.push(Arc::clone(&rule));
            }
        }
        Ok(rules)
    }

    pub fn settings(&self, host: &str, path: &str, query: Option<&str>) -> Arc<Settings> {
        if self.by_host.is_empty() {
            return self.apply(self.for_all_hosts.iter(), path, query);
        }
        self.apply(self.for_all_hosts.iter().chain(self.by_host.matching(host).flatten()), path, query)
    }

    fn apply<'a>(
        &self,
        rules: impl Iterator<Item = &'a Arc<Rule>> + Clone,
        path: &str,
        query: Option<&str>,
    ) -> Arc<Settings> {
        if rules.clone().next().is_none() {
            return Arc::clone(&self.base);
        }
        let (decoded, query) = (decode(path), query.map(decode));
        let layered =
            |path: &[u8]| self.layered(rules.clone().filter(|rule| rule.pattern.matches(path, query.as_deref())));
        let Some(resolved) = normalize(&decoded) else { return layered(&decoded) };
        let mut settings = layered(&resolved);
        // Some origins resolve nothing, and serve `/members/../x` from under `/members/`.
        if !settings.private && layered(&decoded).private {
            Arc::make_mut(&mut settings).private = true;
        }
        settings
    }

    fn layered<'a>(&self, matching: impl Iterator<Item = &'a Arc<Rule>>) -> Arc<Settings> {
        let mut matching = matching.peekable();
        let first = matching.next().map_or(&self.base, |rule| &rule.over_base);
        if matching.peek().is_none() {
            return Arc::clone(first);
        }
        Arc::new(matching.fold(Settings::clone(first), |settings, rule| rule.layer.over(settings)))
    }
}

impl Rule {
    /// Returns the rule, and the hosts that it names.
    fn read(table: Node<'_>, base: &Settings) -> Result<(Arc<Self>, Vec<HostPattern>), Invalid> {
        let (RuleTable { path, host }, mut layer) = (table.read()?, Layer::read(table)?);
        if path.is_none() && host.is_empty() {
            return Err(table.refuse(keys::missing("feed", "path")));
        }
        let pattern = path.map_or_else(|| Pattern::new("*"), Notation::value);
        if let Some(MovedTo(Some(destination))) = &mut layer.moved_to {
            destination.pattern = Some(pattern.path.as_slice().into());
        }
        Ok((Arc::new(Self { pattern, over_base: Arc::new(layer.over(base.clone())), layer }), host))
    }
}
