//! The sample readers.

use std::net::SocketAddr;

use memchr::memmem;

use super::blog::FEED_PATH;
use crate::bench::wire::{Answer, Connection};
use crate::body::BoxError;

pub struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    /// Seconds between polls.
    pub every: u64,
    headers: &'static [(&'static str, &'static str)],
    /// The header that it keeps from an answer, and the one in which it sends that back.
    validator: Option<(&'static str, &'static str)>,
}

const BY_TAG: Option<(&str, &str)> = Some(("ETag", "If-None-Match"));

pub static KINDS: [Kind; 4] = [
    Kind {
        name: "delta",
        about: "asks for only what is new (A-IM: feed), in gzip",
        every: 2,
        headers: &[("A-IM", "feed"), ("Accept-Encoding", "gzip")],
        validator: BY_TAG,
    },
    Kind {
        name: "classic",
        about: "knows no deltas, but sends If-Modified-Since and takes gzip",
        every: 2,
        headers: &[("Accept-Encoding", "gzip")],
        validator: Some(("Last-Modified", "If-Modified-Since")),
    },
    Kind {
        name: "script",
        about: "remembers nothing, and takes brotli or zstd",
        every: 7,
        headers: &[("Accept-Encoding", "br, zstd")],
        validator: None,
    },
    Kind {
        name: "laptop",
        about: "asks for deltas, and so gets the posts that scrolled off while it slept",
        every: 39,
        headers: &[("A-IM", "feed"), ("Accept-Encoding", "gzip, br")],
        validator: BY_TAG,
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
    condition: Option<(&'static str, String)>,
}

impl Reader {
    pub fn new(kind: &'static Kind) -> Self {
        Self { kind, condition: None }
    }

    pub async fn poll(&mut self, proxy: SocketAddr, blog: SocketAddr) -> Result<Poll, BoxError> {
        let condition = self.condition.as_ref().map(|(name, value)| (*name, value.as_str()));
        let answer = get(proxy, &[self.kind.headers, condition.as_slice()].concat()).await?;
        if let Some((kept, sent)) = self.kind.validator
            && let Some(value) = answer.header(kept)
        {
            self.condition = Some((sent, value.to_owned()));
        }
        // The blog gives no validators, so its own readers have none to send.
        let direct = get(blog, self.kind.headers).await?;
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

async fn get(server: SocketAddr, headers: &[(&str, &str)]) -> Result<Answer, BoxError> {
    Connection::open(server).await?.get(&server.to_string(), FEED_PATH, headers).await
}
