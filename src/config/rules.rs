//! Settings by path: an upstream's own, and its `[[upstream.feed]]` rules layered over them.

use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE};
use serde::Deserialize;

use super::Settings;
use super::error::Invalid;
use super::node::Node;
use super::notation::*;
use crate::core::policy::patterns::{Names, Pattern, decode, normalize};
use crate::core::policy::settings::with_settings;

macro_rules! define_layer {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $notation:ty;)*) => {
        /// The settings that one table of the file sets.
        #[derive(Clone, Debug, Deserialize)]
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
    path: PathPattern,
}

/// The settings of one upstream, for all of its paths.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    base: Arc<Settings>,
    /// From the least specific to the most.
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    layer: Layer,
    /// The settings where no other rule matches, which is the usual case.
    over_base: Arc<Settings>,
}

impl PathRules {
    pub fn uniform(settings: Settings) -> Self {
        Self { base: Arc::new(settings), rules: Vec::new() }
    }

    pub fn read(upstream: Node<'_>) -> Result<Self, Invalid> {
        let base = Layer::read(upstream)?.over(Settings::default());
        let mut rules = Vec::new();
        for table in upstream.at("feed").items() {
            let (RuleTable { path: PathPattern(pattern) }, mut layer) = (table.read()?, Layer::read(table)?);
            if let Some(MovedTo(Some(destination))) = &mut layer.moved_to {
                destination.pattern = Some(pattern.path.as_slice().into());
            }
            rules.push(Rule { pattern, over_base: Arc::new(layer.over(base.clone())), layer });
        }
        rules.sort_by_key(|rule| rule.pattern.literal_length());
        Ok(Self { base: Arc::new(base), rules })
    }

    pub fn settings(&self, path: &str, query: Option<&str>) -> Arc<Settings> {
        if self.rules.is_empty() {
            return Arc::clone(&self.base);
        }
        let (decoded, query) = (decode(path), query.map(decode));
        let Some(resolved) = normalize(&decoded) else { return self.layered(&decoded, query.as_deref()) };
        let mut settings = self.layered(&resolved, query.as_deref());
        // Some origins resolve nothing, and serve `/members/../x` from under `/members/`.
        if !settings.private && self.layered(&decoded, query.as_deref()).private {
            Arc::make_mut(&mut settings).private = true;
        }
        settings
    }

    fn layered(&self, path: &[u8], query: Option<&[u8]>) -> Arc<Settings> {
        let mut matching = self.rules.iter().filter(|rule| rule.pattern.matches(path, query)).peekable();
        let first = matching.next().map_or(&self.base, |rule| &rule.over_base);
        if matching.peek().is_none() {
            return Arc::clone(first);
        }
        Arc::new(matching.fold(Settings::clone(first), |settings, rule| rule.layer.over(settings)))
    }
}
