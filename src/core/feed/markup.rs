//! The elements that features add to a feed. Each declares its own namespace, so it fits any frame.

use std::borrow::Cow;

use super::{Format, ParsedFeed};
use crate::core::text::escaped_json;
use crate::core::time::Time;

const ATOM: &str = "http://www.w3.org/2005/Atom";

/// Escapes text for an element or attribute, and replaces the characters that XML 1.0 §2.2 forbids.
pub fn text(plain: &str) -> Cow<'_, str> {
    let is_illegal =
        |character| matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    if plain.contains(is_illegal) {
        return quick_xml::escape::escape(plain.replace(is_illegal, "\u{fffd}"));
    }
    quick_xml::escape::escape(plain)
}

/// A date in whole seconds (RFC 3339 §5.6).
pub fn date(time: Time) -> String {
    jiff::Timestamp::from_second(time.seconds()).unwrap_or_default().to_string()
}

/// A member of a JSON Feed's top level, in ASCII so that it suits any encoding.
pub fn member(name: &str, value: &serde_json::Value) -> String {
    format!("\"{name}\":{},", escaped_json(value, |character| !character.is_ascii()))
}

impl ParsedFeed {
    /// The attribute that puts an element into the format's own namespace, where that isn't the default.
    pub fn own_namespace(&self) -> String {
        let default = self.scope.namespaces.get("").map_or("", String::as_str);
        if default == self.scope.item_namespace {
            String::new()
        } else {
            format!(" xmlns=\"{}\"", self.scope.item_namespace.replace('"', "&quot;"))
        }
    }

    /// A link of the feed. JSON Feed can express only `next`, so other relations give nothing there.
    pub fn link(&self, relation: &str, target: &str) -> String {
        match self.scope.format {
            Format::Json if relation == "next" => member("next_url", &target.into()),
            Format::Json => String::new(),
            Format::Atom => format!("<link{} rel=\"{relation}\" href=\"{}\"/>", self.own_namespace(), text(target)),
            Format::Rss | Format::Rdf => {
                format!("<atom:link xmlns:atom=\"{ATOM}\" rel=\"{relation}\" href=\"{}\"/>", text(target))
            }
        }
    }

    /// The date that Atom requires of a feed or an entry (RFC 4287 §4.1). The other formats need none.
    pub fn updated(&self, time: Time) -> String {
        if self.scope.format != Format::Atom {
            return String::new();
        }
        let name = if self.scope.item_namespace.contains("purl.org") { "modified" } else { "updated" };
        format!("<{name}{}>{}</{name}>", self.own_namespace(), date(time))
    }

    pub fn takes_tombstones(&self) -> bool {
        matches!(self.scope.format, Format::Atom | Format::Rss)
    }

    /// The element that says that an item was deleted (RFC 6721 §3).
    pub fn tombstone(&self, name: &str, when: Time) -> String {
        format!(
            "<at:deleted-entry xmlns:at=\"http://purl.org/atompub/tombstones/1.0\" ref=\"{}\" when=\"{}\"/>",
            text(name),
            date(when)
        )
    }
}
