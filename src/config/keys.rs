//! Which keys each table takes, and what was meant by one that it doesn't.

use super::error::Invalid;
use super::{settings, tls};

pub const TABLES: &[&str] = &["store", "admin", "log", "limits", "purge", "tls", "upstream"];

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Top,
    Store,
    Admin,
    Log,
    Limits,
    Purge,
    Tls,
    Certificate,
    Upstream,
    Feed,
}

impl Section {
    pub const ALL: [Self; 10] = [
        Self::Top,
        Self::Upstream,
        Self::Store,
        Self::Feed,
        Self::Admin,
        Self::Log,
        Self::Limits,
        Self::Purge,
        Self::Tls,
        Self::Certificate,
    ];

    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        let (own, shared): (&[&str], &[&str]) = match self {
            Self::Top => (
                &["listen", "trusted_proxies", "proxy_protocol", "memory", "threads", "reader_timeout", "drain"],
                TABLES,
            ),
            Self::Store => (&["path", "url", "ca", "max_size"], &[]),
            Self::Limits => (&["connections", "header_size", "feeds", "feeds_per_host", "new_feeds_per_day"], &[]),
            Self::Purge => (&["allow", "token"], &[]),
            Self::Tls => (tls::KEYS, &[]),
            Self::Certificate => (&["chain", "key"], &[]),
            Self::Admin => (&["listen", "token", "statistics"], &[]),
            Self::Log => (&["access", "format", "addresses"], &[]),
            Self::Upstream => (
                &["url", "hosts", "origin_host", "addresses", "ca", "connect_timeout", "max_fetches", "feed"],
                settings::KEYS,
            ),
            Self::Feed => (&["path"], settings::KEYS),
        };
        own.iter().chain(shared).copied()
    }

    pub fn header(self) -> &'static str {
        match self {
            Self::Top => "the top level",
            Self::Store => "[store]",
            Self::Admin => "[admin]",
            Self::Log => "[log]",
            Self::Limits => "[limits]",
            Self::Purge => "[purge]",
            Self::Tls => "[tls]",
            Self::Certificate => "[[tls.certificate]]",
            Self::Upstream => "[[upstream]]",
            Self::Feed => "[[upstream.feed]]",
        }
    }

    /// The key that `written` spells, in any letter case.
    pub fn key(self, written: &str) -> Result<&'static str, Invalid> {
        let lower = written.to_ascii_lowercase();
        self.keys().find(|key| *key == lower).ok_or_else(|| {
            let cause = format!("unknown key `{}` in {}", written.escape_debug(), self.header());
            Invalid::new(cause).help(self.advice(&lower))
        })
    }

    fn advice(self, unknown: &str) -> String {
        let in_sections = |sections: &[Self], least: f64| {
            let keys = sections.iter().flat_map(|section| section.keys().map(move |key| (*section, key)));
            let scored = keys.map(|(section, key)| (likeness(unknown, key), section, key));
            scored.filter(|(score, ..)| *score >= least).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, s, key)| (s, key))
        };
        // Under an upstream, `path` is a rule that lacks its header, not the store's file.
        let elsewhere: Vec<_> = (self == Self::Upstream).then_some(Self::Feed).into_iter().chain(Self::ALL).collect();
        if let Some((home, key)) = in_sections(&elsewhere, 1.0) {
            format!("`{key}` belongs {}", home.place(key))
        } else if let Some((_, key)) = in_sections(&[self], CLOSE) {
            format!("did you mean `{key}`?")
        } else if let Some((home, key)) = in_sections(&elsewhere, CLOSE) {
            format!("did you mean `{key}`? It belongs {}", home.place(key))
        } else {
            format!("the keys here are {}", self.keys().collect::<Vec<_>>().join(", "))
        }
    }

    fn place(self, key: &str) -> String {
        match (self, key) {
            (_, "feed") => "to an upstream: write [[upstream.feed]]".to_owned(),
            (Self::Top, _) => "at the top of the file, above the first table".to_owned(),
            _ => format!("under {}", self.header()),
        }
    }
}

const CLOSE: f64 = 0.6;

fn likeness(written: &str, key: &str) -> f64 {
    let by_edits = strsim::normalized_damerau_levenshtein(written, key);
    // `refresh_interval` is many edits from `refresh`, and `timeout` from `origin_timeout`.
    let is_part = written.len().min(key.len()) >= 3 && (written.contains(key) || key.contains(written));
    if is_part { by_edits.max(CLOSE + by_edits / 10.0) } else { by_edits }
}
