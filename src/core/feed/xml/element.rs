//! Start tags: their attributes, namespaces and flaws.

use quick_xml::events::BytesStart;

use super::prolog::is_space;
use super::syntax;
use crate::core::feed::byte_view::ByteView;
use crate::core::feed::{Flaw, Flaws, Opaque, Span};

/// Attributes and bindings are searched linearly, so these limits keep the time for a document linear too.
const MAX_ATTRIBUTES: usize = 256;
const MAX_BINDINGS: usize = 256;
/// What items inherit is compared for each element, and copied for each item that scrolls off.
pub const MAX_INHERITED_LEN: usize = 1024;

/// The namespaces that mean something to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    None,
    Atom,
    Rdf,
    /// The namespace of RSS 1.0 and 0.90.
    RdfSite,
    DublinCore,
    Admin,
    History,
    Tombstones,
    Syndication,
    Itunes,
    Other,
}

impl Namespace {
    fn of(uri: &str) -> Self {
        match uri.trim() {
            "" => Self::None,
            "http://www.w3.org/2005/Atom" | "https://www.w3.org/2005/Atom" | "http://purl.org/atom/ns#" => Self::Atom,
            "http://www.w3.org/1999/02/22-rdf-syntax-ns#" => Self::Rdf,
            "http://purl.org/rss/1.0/"
            | "http://my.netscape.com/rdf/simple/0.9/"
            | "http://channel.netscape.com/rdf/simple/0.9/" => Self::RdfSite,
            "http://purl.org/dc/elements/1.1/" => Self::DublinCore,
            "http://webns.net/mvcb/" => Self::Admin,
            "http://purl.org/syndication/history/1.0" => Self::History,
            "http://purl.org/atompub/tombstones/1.0" => Self::Tombstones,
            "http://purl.org/rss/1.0/modules/syndication/" => Self::Syndication,
            // Feeds write this one in either letter case.
            uri if uri.eq_ignore_ascii_case("http://www.itunes.com/dtds/podcast-1.0.dtd") => Self::Itunes,
            _ => Self::Other,
        }
    }
}

struct Binding<'a> {
    prefix: &'a str,
    uri: &'a str,
    namespace: Namespace,
    depth: usize,
}

/// An element's name, resolved.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub written: &'a str,
    pub local: &'a str,
    pub uri: &'a str,
    pub namespace: Namespace,
}

/// The namespaces in force, and the attributes of the latest start tag.
pub struct Tags<'a> {
    text: &'a ByteView<'a>,
    bindings: Vec<Binding<'a>>,
    attributes: Vec<(&'a str, &'a str)>,
}

impl<'a> Tags<'a> {
    pub fn new(text: &'a ByteView<'a>) -> Self {
        Self { text, bindings: Vec::new(), attributes: Vec::new() }
    }

    /// The same slice, borrowed from the view instead of from an event.
    fn in_view(&self, part: &str) -> &'a str {
        self.text.view.get(self.text.locate(part)).unwrap_or_default()
    }

    pub fn open(&mut self, tag: &BytesStart<'_>, depth: usize) -> Result<(Name<'a>, Flaws), Opaque> {
        let written = self.in_view(tag.name().into_inner());
        let mut flaws = Flaws::when(!syntax::is_name(written) || written.starts_with("xmlns:"), Flaw::Markup);
        self.attributes.clear();
        for attribute in tag.attributes().with_checks(false) {
            let Ok(attribute) = attribute else {
                flaws |= Flaw::Markup;
                break;
            };
            let (key, value) = (self.in_view(attribute.key.into_inner()), self.in_view(&attribute.value));
            let set_apart =
                self.text.view.get(..self.text.locate(key).start).is_some_and(|before| before.ends_with(is_space));
            flaws |= Flaws::when(!set_apart || !syntax::is_name(key) || self.attribute(key).is_some(), Flaw::Markup);
            flaws |= syntax::value_flaws(value);
            self.attributes.push((key, value));
            if let Some(prefix) = key.strip_prefix("xmlns:").or((key == "xmlns").then_some("")) {
                if prefix.len() + value.len() > MAX_INHERITED_LEN {
                    return Err(Opaque::TooComplex);
                }
                flaws |= syntax::binding_flaws(prefix, value);
                self.bindings.push(Binding { prefix, uri: value, namespace: Namespace::of(value), depth });
            }
            if self.attributes.len() > MAX_ATTRIBUTES || self.bindings.len() > MAX_BINDINGS {
                return Err(Opaque::TooComplex);
            }
        }
        flaws |= Flaws::when(self.repeats_attribute(), Flaw::Markup);
        let mut prefixes =
            self.attributes.iter().map(|&(key, _)| key).chain([written]).filter_map(|name| name.split_once(':'));
        let unknown = prefixes.any(|(prefix, _)| !matches!(prefix, "xml" | "xmlns") && self.binding(prefix).is_none());
        Ok((self.resolve(written), flaws | Flaws::when(unknown, Flaw::UnknownPrefix)))
    }

    /// Two prefixes can stand for one namespace, and so repeat an attribute (Namespaces in XML §6.3).
    fn repeats_attribute(&self) -> bool {
        let prefixed = || self.attributes.iter().filter(|(key, _)| key.contains(':'));
        if prefixed().nth(1).is_none() {
            return false;
        }
        let mut names: Vec<_> =
            prefixed().map(|(key, _)| self.resolve(key)).map(|name| (name.local, name.uri)).collect();
        names.sort_unstable();
        names.windows(2).any(|pair| pair[0] == pair[1])
    }

    pub fn close(&mut self, depth: usize) {
        while self.bindings.pop_if(|binding| binding.depth >= depth).is_some() {}
    }

    fn binding(&self, prefix: &str) -> Option<&Binding<'a>> {
        self.bindings.iter().rev().find(|binding| binding.prefix == prefix)
    }

    fn resolve(&self, written: &'a str) -> Name<'a> {
        let (prefix, local) = written.split_once(':').unwrap_or(("", written));
        let (uri, namespace) = match self.binding(prefix) {
            Some(binding) => (binding.uri, binding.namespace),
            None if prefix.is_empty() => ("", Namespace::None),
            None => (prefix, Namespace::Other),
        };
        Name { written, local, uri, namespace }
    }

    fn value(&self, range: Span) -> String {
        syntax::unescape(&self.text.decode(range))
    }

    pub fn attribute(&self, wanted: &str) -> Option<String> {
        let &(_, value) = self.attributes.iter().find(|(key, _)| *key == wanted)?;
        Some(self.value(self.text.locate(value)))
    }

    /// `rdf:about` or `rdf:resource`, which many feeds write without the prefix.
    pub fn rdf_attribute(&self, local: &str) -> Option<String> {
        let &(key, _) = self.attributes.iter().find(|(key, _)| {
            let name = self.resolve(key);
            name.local == local && (name.namespace == Namespace::Rdf || name.written == local)
        })?;
        self.attribute(key)
    }

    /// Each prefix that is bound at `depth`, with its URI.
    pub fn bound_at(&self, depth: usize) -> impl Iterator<Item = (String, String)> {
        let decoded = |part| self.value(self.text.locate(part));
        self.bindings
            .iter()
            .filter(move |binding| binding.depth <= depth)
            .map(move |binding| (decoded(binding.prefix), decoded(binding.uri)))
    }
}
