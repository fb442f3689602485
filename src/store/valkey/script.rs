//! A call of one of the two Lua scripts, and the names of the keys that it works on.

use std::sync::LazyLock;

use redis::{Cmd, ToRedisArgs};

use super::servers::slot;
use crate::core::digest::Digest;
use crate::core::history::VersionId;
use crate::core::policy::key::{Key, SiteId};

pub const FORMAT: u32 = 1;

struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }
}

static FEED: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("lua/arguments.lua"),
        include_str!("lua/log.lua"),
        include_str!("lua/departed.lua"),
        include_str!("lua/documents.lua"),
        include_str!("lua/feed.lua"),
    ))
});
static INDEX: LazyLock<Script> =
    LazyLock::new(|| Script::new(concat!(include_str!("lua/arguments.lua"), include_str!("lua/index.lua"))));

pub fn site_name(site: SiteId) -> String {
    format!("{:016x}", site.0)
}

/// Matches the hashes that hold feeds.
pub fn log_pattern(site: Option<SiteId>) -> String {
    format!("deltafeed:{}:{{*}}:*:log", site.map_or("*".to_owned(), site_name))
}

pub fn version_name(at: VersionId) -> String {
    format!("{},{}", at.seq, at.date.0)
}

pub struct Call {
    pub slot: u16,
    script: &'static Script,
    keys: [String; 4],
    arguments: Vec<Vec<u8>>,
}

impl Call {
    /// All the feeds at one URL share a slot with the list of headers that tell them apart.
    pub fn feed(name: &str, key: &Key) -> Self {
        let hash = |key: &Key| format!("{:032x}", Digest::of(key.as_str().as_bytes()).0);
        let (url, feed) = (hash(&key.unvaried()), hash(key));
        let prefix = format!("deltafeed:{}:{{{url}}}", site_name(key.site()));
        let own = |part| format!("{prefix}:{feed}:{part}");
        let keys = [own("log"), own("order"), format!("{prefix}:varies"), own("lease")];
        Self { slot: slot(&url), script: &FEED, keys, arguments: Vec::new() }.with(FORMAT).with(name)
    }

    /// It fails unless the feed's current version is `at`.
    pub fn at(name: &str, key: &Key, at: impl Into<Option<VersionId>>) -> Self {
        Self::feed(name, key).maybe(at.into().map(version_name))
    }

    pub fn lease(name: &str, lease: crate::store::Lease<'_>) -> Self {
        match lease {
            crate::store::Lease::Fetch(key) => Self::feed(name, key),
            // Format 1 has this lease under the name that a feed at this address would have.
            crate::store::Lease::Sweep => Self::feed(name, &Key::from_stored("sweep://store/")),
        }
    }

    pub fn index(name: &str) -> Self {
        let keys = ["format", "feeds", "due", "notices"].map(|part| format!("deltafeed:{{index}}:{part}"));
        Self { slot: slot("index"), script: &INDEX, keys, arguments: Vec::new() }.with(FORMAT).with(name)
    }

    pub fn with(mut self, argument: impl ToRedisArgs) -> Self {
        argument.write_redis_args(&mut self.arguments);
        self
    }

    pub fn maybe(self, argument: Option<impl ToRedisArgs>) -> Self {
        match argument {
            Some(argument) => self.with(argument),
            None => self.with(""),
        }
    }

    pub fn each<T>(self, list: impl IntoIterator<Item = T>, add: impl FnMut(Self, T) -> Self) -> Self {
        let list: Vec<T> = list.into_iter().collect();
        let counted = self.with(list.len());
        list.into_iter().fold(counted, add)
    }

    /// A server that has seen a script's source knows it by its hash.
    pub fn command(&self, with_source: bool) -> Cmd {
        let (name, script) = if with_source { ("EVAL", self.script.source) } else { ("EVALSHA", &*self.script.hash) };
        let mut command = redis::cmd(name);
        command.arg(script).arg(self.keys.len()).arg(&self.keys).arg(&self.arguments);
        command
    }
}
