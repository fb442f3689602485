//! A call of `script.lua`, and the names of the keys that it works on.

use std::sync::LazyLock;

use redis::{Cmd, ToRedisArgs};

use super::topology::slot;
use crate::core::digest::Digest;
use crate::core::history::VersionId;
use crate::core::policy::key::{Key, SiteId};
use crate::store::Lease;
use crate::store::backend::Expect;

pub const FORMAT: u32 = 1;

/// The places of a feed's keys in a call. The hash `LOG` has its data, and the sorted set `ORDER` its indexes.
pub const LOG: u32 = 1;
pub const ORDER: u32 = 2;
pub const VARIES: u32 = 3;
pub const LEASE: u32 = 4;

/// The places of the keys that concern all feeds.
pub const FORMAT_MARK: u32 = 1;
pub const FEEDS: u32 = 2;
pub const DUE: u32 = 3;
pub const NOTICES: u32 = 4;

/// The script as it is, and with the flag by which a server at its `maxmemory` still takes its writes.
const SOURCES: [&str; 2] = [include_str!("script.lua"), concat!("#!lua flags=allow-oom\n", include_str!("script.lua"))];
static HASHES: LazyLock<[String; 2]> =
    LazyLock::new(|| SOURCES.map(|source| redis::Script::new(source).get_hash().to_owned()));

pub fn site_name(site: SiteId) -> String {
    format!("{:016x}", site.0)
}

/// Gives the pattern that matches the hashes that hold feeds.
pub fn log_pattern(site: Option<SiteId>) -> String {
    format!("deltafeed:{}:{{*}}:*:log", site.map_or("*".to_owned(), site_name))
}

pub fn version_name(at: VersionId) -> String {
    format!("{},{}", at.seq, at.date.0)
}

/// Which of its keys a call declares to the server.
#[derive(Clone, Copy)]
pub enum Declared {
    All,
    /// A server that is importing the slot runs the script even if others are missing.
    First,
}

/// The steps for one run of the script, on keys of one cluster slot.
///
/// The steps are kept in parts by the keys that they use. No part depends on another's writes, so they can be run one
/// by one while a cluster has the keys on different servers.
pub struct Call {
    pub slot: u16,
    name: &'static str,
    keys: [String; 4],
    parts: Vec<Part>,
    is_run_if_full: bool,
}

#[derive(Clone)]
struct Part {
    keys: Vec<u32>,
    arguments: Vec<Vec<u8>>,
}

impl Call {
    fn new(name: &'static str, tag: &str, keys: [String; 4]) -> Self {
        Self { slot: slot(tag), name, keys, parts: Vec::new(), is_run_if_full: false }
    }

    /// All the feeds at one URL share a slot with the list of headers that tell them apart.
    fn at_url(name: &'static str, key: &Key) -> Self {
        let hash = |key: &Key| format!("{:032x}", Digest::of(key.as_str().as_bytes()).0);
        let (url, feed) = (hash(&key.unvaried()), hash(key));
        let prefix = format!("deltafeed:{}:{{{url}}}", site_name(key.site()));
        let own = |part| format!("{prefix}:{feed}:{part}");
        Self::new(name, &url, [own("log"), own("order"), format!("{prefix}:varies"), own("lease")])
    }

    pub fn feed(name: &'static str, key: &Key, expect: Expect) -> Self {
        let expected = match expect {
            Expect::Any => "*".to_owned(),
            Expect::Version(at) => at.map(version_name).unwrap_or_default(),
        };
        let parts = vec![Part { keys: vec![LOG, ORDER], arguments: Vec::new() }];
        Self { parts, ..Self::at_url(name, key) }.then(("feed", expected))
    }

    /// A call on nothing but the hash of this name.
    pub fn log(name: &'static str, log: &str) -> Self {
        let tag = log.split(['{', '}']).nth(1).unwrap_or_default();
        Self::new(name, tag, [log, "", "", ""].map(str::to_owned))
    }

    /// Leases are tiny and expire, and without them no node would make room on a full server.
    pub fn lease(name: &'static str, lease: Lease<'_>) -> Self {
        let call = match lease {
            Lease::Fetch(key) => Self::at_url(name, key),
            // Format 1 has this lease under the name that a feed at this address would have.
            Lease::Sweep => Self::at_url(name, &Key::from_stored("sweep://store/")),
        };
        call.even_if_full()
    }

    pub fn index(name: &'static str) -> Self {
        let keys = ["format", "feeds", "due", "notices"].map(|part| format!("deltafeed:{{index}}:{part}"));
        Self::new(name, "index", keys).on(FORMAT_MARK, "index")
    }

    /// Has a server at its `maxmemory` take the call's writes.
    pub fn even_if_full(self) -> Self {
        Self { is_run_if_full: true, ..self }
    }

    /// Adds a step on a feed's `LOG` and `ORDER`: the name of one of the script's functions, and its arguments.
    pub fn push(&mut self, step: impl ToRedisArgs) {
        self.push_on(LOG, step);
    }

    pub fn then(self, step: impl ToRedisArgs) -> Self {
        self.on(LOG, step)
    }

    /// Adds a step to the part that uses this key.
    pub fn push_on(&mut self, key: u32, step: impl ToRedisArgs) {
        let words = step.to_redis_args();
        let arguments = words.len().to_redis_args().into_iter().chain(words);
        match self.parts.iter_mut().find(|part| part.keys.contains(&key)) {
            Some(part) => part.arguments.extend(arguments),
            None => self.parts.push(Part { keys: vec![key], arguments: arguments.collect() }),
        }
    }

    pub fn on(mut self, key: u32, step: impl ToRedisArgs) -> Self {
        self.push_on(key, step);
        self
    }

    pub fn has_several_parts(&self) -> bool {
        self.parts.len() > 1
    }

    /// Gives a call for each part. Their replies, one after another, are this call's.
    pub fn parts(&self) -> Vec<Self> {
        self.parts.iter().map(|part| Self { keys: self.keys.clone(), parts: vec![part.clone()], ..*self }).collect()
    }

    /// A server that has seen the script's source knows it by its hash.
    pub fn command(&self, with_source: bool, declared: Declared) -> Cmd {
        let variant = usize::from(self.is_run_if_full);
        let (name, script) =
            if with_source { ("EVAL", SOURCES[variant]) } else { ("EVALSHA", HASHES[variant].as_str()) };
        let is_used = |place| self.parts.iter().any(|part| part.keys.contains(&place));
        let names: Vec<&str> =
            (1..).zip(&self.keys).map(|(place, key)| if is_used(place) { key } else { "" }).collect();
        let mut keys: Vec<&str> = names.iter().copied().filter(|name| !name.is_empty()).collect();
        if let Declared::First = declared {
            keys.truncate(1);
        }
        let mut command = redis::cmd(name);
        command.arg(script).arg(keys.len()).arg(keys).arg(FORMAT).arg(self.name).arg(names);
        for part in &self.parts {
            command.arg(&part.arguments);
        }
        command
    }
}
