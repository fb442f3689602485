//! Which keys each table takes, as its structs declare them, and what was meant by a key that it doesn't take.

use std::sync::LazyLock;

use serde::de::{self, DeserializeOwned, Visitor};

use super::error::Invalid;
use super::node::Node;
use super::rules::{Layer, RuleTable};
use super::upstream::{EXAMPLE_URL, UpstreamTable};
use super::upstreams::IncludeKey;
use super::{Acme, Admin, CertificateFiles, Config, Limits, Log, Purge, Storage, Tls};

const TOP: &str = "the top level";
/// The similarity from which a key is suggested.
const CLOSE: f64 = 0.6;

/// A kind of table.
pub struct Section {
    header: &'static str,
    pub keys: Vec<&'static str>,
}

/// Of two tables with the same key, the earlier one is suggested.
pub static SECTIONS: LazyLock<[Section; 10]> = LazyLock::new(|| {
    let section = |header, keys: &[&[&'static str]]| Section { header, keys: keys.concat() };
    [
        section(TOP, &[keys_of::<Config>(), &["upstream"], keys_of::<IncludeKey>()]),
        section("[[upstream]]", &[keys_of::<UpstreamTable>(), &["feed"], keys_of::<Layer>()]),
        section("[store]", &[keys_of::<Storage>()]),
        section("[[upstream.feed]]", &[keys_of::<RuleTable>(), keys_of::<Layer>()]),
        section("[admin]", &[keys_of::<Admin>()]),
        section("[log]", &[keys_of::<Log>()]),
        section("[limits]", &[keys_of::<Limits>()]),
        section("[purge]", &[keys_of::<Purge>()]),
        section("[tls]", &[keys_of::<Tls>(), keys_of::<Acme>()]),
        section("[[tls.certificate]]", &[keys_of::<CertificateFiles>()]),
    ]
});

/// Refuses unknown and doubled keys, and tables in the wrong brackets, anywhere in a file.
pub fn check(file: Node<'_>) -> Result<(), Invalid> {
    SECTIONS[0].check(file)
}

/// Like `check`, for an included file, which has only upstreams.
pub fn check_included(file: Node<'_>) -> Result<(), Invalid> {
    let is_misplaced = |key: &str| key != "upstream" && SECTIONS[0].keys.contains(&key);
    let Some(entry) = file.entries().find(|entry| is_misplaced(&entry.key.to_ascii_lowercase())) else {
        return check(file);
    };
    let invalid = Invalid::new(format!("an included file has only [[upstream]] tables, and this has `{}`", entry.key));
    Err(entry.refuse(invalid.help("move that to the main file")))
}

/// The key of any table that is a few edits from `written`.
pub fn nearest(written: &str) -> Option<&'static str> {
    let (_, key) = closest(written, &SECTIONS.iter().collect::<Vec<_>>(), CLOSE)?;
    (strsim::normalized_damerau_levenshtein(written, key) >= CLOSE).then_some(key)
}

/// The error for a required key that the table named `table` lacks.
pub fn missing(table: &str, key: &str) -> Invalid {
    let example = match (table, key) {
        ("upstream", _) => EXAMPLE_URL,
        ("feed", _) => "/comments/*",
        ("admin", _) => "127.0.0.1:8081",
        ("tls", _) => "0.0.0.0:443",
        (_, "chain") => "fullchain.pem",
        _ => "privkey.pem",
    };
    let header = Section::named(table).map_or(TOP, |section| section.header);
    Invalid::new(format!("this {header} has no `{key}`")).help(format!("add a line such as `{key} = \"{example}\"`"))
}

impl Section {
    /// The table that stands under `key`, if one does.
    pub fn named(key: &str) -> Option<&'static Self> {
        SECTIONS.iter().find(|section| section.header.trim_matches(['[', ']']).rsplit('.').next() == Some(key))
    }

    fn check(&self, table: Node<'_>) -> Result<(), Invalid> {
        let mistyped = || table.mistyped("a table", format!("write {} on a line, and its keys below", self.header));
        let mut entries: Vec<_> = table.value.get_ref().as_table().ok_or_else(mistyped)?.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut seen = Vec::new();
        for (written, value) in entries {
            let (lower, span) = (written.get_ref().to_ascii_lowercase(), written.span());
            let Some(&key) = self.keys.iter().find(|key| **key == lower) else {
                let cause = format!("unknown key `{}` in {}", written.get_ref().escape_debug(), self.header);
                return Err(Invalid::new(cause).help(self.advice(&lower)).at(span));
            };
            if seen.contains(&key) {
                let invalid = Invalid::new(format!("`{key}` is written in two ways"));
                return Err(invalid.help("use lower case throughout, and set each key once").at(span));
            }
            seen.push(key);
            let (node, Some(inner)) = (Node { key, value }, Self::named(key)) else { continue };
            if !inner.header.starts_with("[[") {
                inner.check(node)?;
            } else if value.get_ref().is_array() {
                node.items().try_for_each(|item| inner.check(item))?;
            } else if key == "upstream" && node.get("feed").is_some() && node.get("url").is_none() {
                let invalid = Invalid::new("this rule has no [[upstream]] above it");
                return Err(node.refuse(invalid.help("a rule stands below its upstream, in the same file")));
            } else {
                return Err(node.mistyped("a list of tables", format!("write {}, in double brackets", inner.header)));
            }
        }
        Ok(())
    }

    fn advice(&self, unknown: &str) -> String {
        // Under an upstream, `path` is a rule that lacks its header, not the store's file.
        let rule = Self::named("feed").filter(|_| self.header == "[[upstream]]");
        let elsewhere: Vec<_> = rule.into_iter().chain(SECTIONS.iter()).collect();
        // An upstream has `hosts` and a rule has `host`, and each is a slip for the other.
        if let Some(key) = self.keys.iter().find(|key| key.trim_end_matches('s') == unknown.trim_end_matches('s')) {
            format!("did you mean `{key}`?")
        } else if let Some(key) = unknown.strip_suffix("_file").filter(|key| ["token", "url"].contains(key)) {
            format!("to read it from a file, write `{key} = \"${{file:PATH}}\"`")
        } else if let Some((home, key)) = closest(unknown, &elsewhere, 1.0) {
            format!("`{key}` belongs {}", home.place(key))
        } else if let Some((_, key)) = closest(unknown, &[self], CLOSE) {
            format!("did you mean `{key}`?")
        } else if let Some((home, key)) = closest(unknown, &elsewhere, CLOSE) {
            format!("did you mean `{key}`? It belongs {}", home.place(key))
        } else {
            format!("the keys here are {}", self.keys.join(", "))
        }
    }

    fn place(&self, key: &str) -> String {
        match (self.header, key) {
            (_, "feed") => "to an upstream: write [[upstream.feed]]".to_owned(),
            (TOP, _) => "at the top of the file, above the first table".to_owned(),
            (header, _) => format!("under {header}"),
        }
    }
}

fn closest<'a>(unknown: &str, sections: &[&'a Section], least: f64) -> Option<(&'a Section, &'static str)> {
    let keys = sections.iter().flat_map(|&section| section.keys.iter().map(move |&key| (section, key)));
    let scored = keys.map(|found| (similarity(unknown, found.1), found)).filter(|(score, _)| *score >= least);
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, found)| found)
}

fn similarity(written: &str, key: &str) -> f64 {
    let by_edits = strsim::normalized_damerau_levenshtein(written, key);
    // `refresh_interval` is many edits from `refresh`, and `timeout` from `origin_timeout`.
    let is_part = written.len().min(key.len()) >= 3 && (written.contains(key) || key.contains(written));
    if is_part { by_edits.max(CLOSE + by_edits / 10.0) } else { by_edits }
}

/// The keys of a struct. serde tells them only to a `Deserializer`, so this is one that notes them and gives up.
fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Probe<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            keys: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = keys;
            self.deserialize_any(visitor)
        }

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("a probe has no data"))
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut keys: &[&str] = &[];
    let _ = T::deserialize(Probe(&mut keys));
    keys
}
