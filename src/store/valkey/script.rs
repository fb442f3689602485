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

const SOURCE: &str = include_str!("script.lua");
static HASH: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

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

/// The steps for one run of the script, on keys of one cluster slot.
pub struct Call {
    pub slot: u16,
    keys: [String; 4],
    arguments: Vec<Vec<u8>>,
}

impl Call {
    /// All the feeds at one URL share a slot with the list of headers that tell them apart.
    pub fn feed(name: &str, key: &Key, expect: Expect) -> Self {
        let hash = |key: &Key| format!("{:032x}", Digest::of(key.as_str().as_bytes()).0);
        let (url, feed) = (hash(&key.unvaried()), hash(key));
        let prefix = format!("deltafeed:{}:{{{url}}}", site_name(key.site()));
        let own = |part| format!("{prefix}:{feed}:{part}");
        let keys = [own("log"), own("order"), format!("{prefix}:varies"), own("lease")];
        let expected = match expect {
            Expect::Any => "*".to_owned(),
            Expect::Version(at) => at.map(version_name).unwrap_or_default(),
        };
        Self { slot: slot(&url), keys, arguments: (FORMAT, name).to_redis_args() }.then(("feed", expected))
    }

    pub fn lease(name: &str, lease: Lease<'_>) -> Self {
        match lease {
            Lease::Fetch(key) => Self::feed(name, key, Expect::Any),
            // Format 1 has this lease under the name that a feed at this address would have.
            Lease::Sweep => Self::feed(name, &Key::from_stored("sweep://store/"), Expect::Any),
        }
    }

    pub fn index(name: &str) -> Self {
        let keys = ["format", "feeds", "due", "notices"].map(|part| format!("deltafeed:{{index}}:{part}"));
        Self { slot: slot("index"), keys, arguments: (FORMAT, name).to_redis_args() }.then("index")
    }

    /// Adds a step: the name of one of the script's functions, and its arguments.
    pub fn push(&mut self, step: impl ToRedisArgs) {
        let words = step.to_redis_args();
        words.len().write_redis_args(&mut self.arguments);
        self.arguments.extend(words);
    }

    pub fn then(mut self, step: impl ToRedisArgs) -> Self {
        self.push(step);
        self
    }

    /// A server that has seen the script's source knows it by its hash.
    pub fn command(&self, with_source: bool) -> Cmd {
        let (name, script) = if with_source { ("EVAL", SOURCE) } else { ("EVALSHA", HASH.as_str()) };
        let mut command = redis::cmd(name);
        command.arg(script).arg(self.keys.len()).arg(&self.keys).arg(&self.arguments);
        command
    }
}
