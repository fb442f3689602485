//! The sample readers.

use std::net::SocketAddr;

use memchr::memmem;

use super::blog::FEED_PATH;
use crate::net::body::BoxError;
use crate::tools::bench::wire::{Answer, CountingClient};

pub struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    /// Seconds between polls.
    pub every: u64,
    habits: Habits,
}

pub struct Habits {
    pub headers: &'static [(&'static str, &'static str)],
    /// The header that it keeps from an answer, and the one in which it sends that back.
    pub validator: Option<(&'static str, &'static str)>,
}

pub const BY_TAG: Option<(&str, &str)> = Some(("ETag", "If-None-Match"));
pub const BY_DATE: Option<(&str, &str)> = Some(("Last-Modified", "If-Modified-Since"));

impl Habits {
    /// `kept` is the validator that the reader remembers from poll to poll.
    pub async fn ask(
        &self,
        server: &mut CountingClient,
        host: &str,
        identity: &[(&str, &str)],
        kept: &mut Option<String>,
    ) -> Result<Answer, BoxError> {
        let condition = self.validator.map(|(_, name)| name).zip(kept.as_deref());
        let answer = server.get(host, FEED_PATH, &[self.headers, identity, condition.as_slice()].concat()).await?;
        if let Some(value) = self.validator.and_then(|(name, _)| answer.header(name)) {
            *kept = Some(value.to_owned());
        }
        Ok(answer)
    }
}

pub static KINDS: [Kind; 4] = [
    Kind {
        name: "delta",
        about: "asks for only what is new (A-IM: feed), in gzip",
        every: 2,
        habits: Habits { headers: &[("A-IM", "feed"), ("Accept-Encoding", "gzip")], validator: BY_TAG },
    },
    Kind {
        name: "classic",
        about: "knows no deltas, but sends If-Modified-Since and takes gzip",
        every: 2,
        habits: Habits { headers: &[("Accept-Encoding", "gzip")], validator: BY_DATE },
    },
    Kind {
        name: "script",
        about: "remembers nothing, and takes brotli or zstd",
        every: 7,
        habits: Habits { headers: &[("Accept-Encoding", "br, zstd")], validator: None },
    },
    Kind {
        name: "laptop",
        about: "asks for deltas, and so gets the posts that scrolled off while it slept",
        every: 39,
        habits: Habits { headers: &[("A-IM", "feed"), ("Accept-Encoding", "gzip, br")], validator: BY_TAG },
    },
];

pub struct Poll {
    pub status: String,
    pub coding: Option<String>,
    pub tag: String,
    pub posts: u64,
    /// Request and answer together, heads included.
    pub bytes: u64,
    /// The same, when the reader asks the blog itself.
    pub direct_bytes: u64,
}

pub struct Reader {
    pub kind: &'static Kind,
    kept: Option<String>,
}

impl Reader {
    pub fn new(kind: &'static Kind) -> Self {
        Self { kind, kept: None }
    }

    pub async fn poll(&mut self, proxy: SocketAddr, blog: SocketAddr) -> Result<Poll, BoxError> {
        let answer = self.kind.get(proxy, &mut self.kept).await?;
        // The blog gives no validators, so its own readers have none to send.
        let direct = self.kind.get(blog, &mut None).await?;
        Ok(Poll {
            status: answer.status.as_str().to_owned(),
            coding: answer.coding().map(str::to_owned),
            tag: answer.header("ETag").unwrap_or_default().to_owned(),
            posts: memmem::find_iter(&answer.decoded()?, "<item>").count() as u64,
            bytes: (answer.sent + answer.received) as u64,
            direct_bytes: (direct.sent + direct.received) as u64,
        })
    }
}

impl Kind {
    async fn get(&self, server: SocketAddr, kept: &mut Option<String>) -> Result<Answer, BoxError> {
        let (mut client, agent) = (CountingClient::new(server), format!("demo-{}/1.0", self.name));
        self.habits.ask(&mut client, &server.to_string(), &[("User-Agent", &agent)], kept).await
    }
}
