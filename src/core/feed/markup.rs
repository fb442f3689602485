//! The elements that features add to a feed. Each declares its own namespace, so it fits any frame.

use std::borrow::Cow;

use super::{Format, ParsedFeed};
use crate::core::time::Time;

const ATOM: &str = "http://www.w3.org/2005/Atom";

/// Others' text, as the content of an element or attribute. What XML cannot hold is replaced.
pub fn text(plain: &str) -> Cow<'_, str> {
    let is_illegal =
        |character| matches!(character, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    if plain.contains(is_illegal) {
        return quick_xml::escape::escape(plain.replace(is_illegal, "\u{fffd}"));
    }
    quick_xml::escape::escape(plain)
}

/// RFC 3339, in whole seconds.
pub fn date(time: Time) -> String {
    jiff::Timestamp::from_second(time.seconds()).unwrap_or_default().to_string()
}

/// A member of a JSON Feed's top level, in ASCII so that it suits any encoding.
pub fn member(name: &str, value: &serde_json::Value) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    format!("\"{name}\":{},", value.to_string().encode_utf16().map(escaped).collect::<String>())
}

impl ParsedFeed {
    /// The attribute that puts an element into the format's own namespace, where that isn't the default.
    pub fn own_namespace(&self) -> String {
        let default = self.scope.namespaces.get("").map_or("", String::as_str);
        if default == self.scope.dialect {
            String::new()
        } else {
            format!(" xmlns=\"{}\"", self.scope.dialect.replace('"', "&quot;"))
        }
    }

    /// JSON Feed has only `next`.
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

    /// Atom's required date of a feed or an entry; the other formats need none.
    pub fn updated(&self, time: Time) -> String {
        if self.scope.format != Format::Atom {
            return String::new();
        }
        let name = if self.scope.dialect.contains("purl.org") { "modified" } else { "updated" };
        format!("<{name}{}>{}</{name}>", self.own_namespace(), date(time))
    }

    pub fn takes_tombstones(&self) -> bool {
        matches!(self.scope.format, Format::Atom | Format::Rss)
    }

    /// RFC 6721
    pub fn tombstone(&self, name: &str, when: Time) -> String {
        format!(
            "<at:deleted-entry xmlns:at=\"http://purl.org/atompub/tombstones/1.0\" ref=\"{}\" when=\"{}\"/>",
            text(name),
            date(when)
        )
    }
}
