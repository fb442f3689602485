//! What is kept of a request that may be for a feed. Millions are held at once, so it is small and has no text.

use std::ops::RangeInclusive;

use crate::core::cost::{NOT_MODIFIED_HEAD, Server, Transport, WireBytes};

bitflags::bitflags! {
    /// What a line shows beyond its common fields.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Facts: u32 {
        /// The URL is named as feeds are.
        const FEED_NAME = 1;
        /// It ends in `.xml`, or has that media type.
        const XML = 1 << 1;
        /// It ends in `.html`, or has the tracking parameters of a link.
        const PAGE_NAME = 1 << 2;
        const FEED_TYPE = 1 << 3;
        const PAGE_TYPE = 1 << 4;
        /// The media type is one that no feed has.
        const OTHER_TYPE = 1 << 5;
        /// The request's headers were logged, so the next four are known even where they are not set.
        const HEADERS = 1 << 6;
        const VALIDATOR = 1 << 7;
        const ASKS_DELTA = 1 << 8;
        const ACCEPTS_GZIP = 1 << 9;
        const ACCEPTS_BROTLI = 1 << 10;
        const COMPRESSED = 1 << 11;
        const UNCOMPRESSED = 1 << 12;
        /// The response says how long it is fresh, so the proxy would add no hint.
        const OWN_LIFETIME = 1 << 13;
        /// The request has a user name or a cookie.
        const LOGIN = 1 << 14;
        /// The query has one of `private_params`.
        const TOKEN = 1 << 15;
        const PLAIN_HTTP = 1 << 16;
        /// The line is from deltafeed's own log.
        const PROXIED = 1 << 17;
        const WOULD_THROTTLE = 1 << 18;
        /// The client's address was not logged.
        const ANONYMOUS = 1 << 19;
        /// The logged size included the response's head, which has since been taken off by an estimate.
        const INEXACT_SIZE = 1 << 20;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Response {
    Whole,
    Delta,
    NotModified,
    NotFound,
    /// A redirect, an error, a range or the answer to a HEAD, which is taken to stay as it is.
    Other,
}

impl Response {
    pub fn of(status: u16, is_head: bool, size: u64) -> Self {
        match status {
            304 => Self::NotModified,
            404 => Self::NotFound,
            200 if !is_head && size > 0 => Self::Whole,
            226 if !is_head => Self::Delta,
            _ => Self::Other,
        }
    }

    pub fn has_document(self) -> bool {
        matches!(self, Self::Whole | Self::Delta)
    }

    pub fn is_success(self) -> bool {
        self.has_document() || self == Self::NotModified
    }

    /// The size of the head, which no log has. These are what nginx and deltafeed send for a static file.
    pub fn head(self, server: Server) -> u64 {
        match (server, self) {
            (Server::Nginx, Self::NotModified) => 175,
            (Server::Deltafeed, Self::NotModified) => NOT_MODIFIED_HEAD,
            _ => 245,
        }
    }
}

/// Polls sort by feed, then by client, then by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Poll {
    /// A hash of the host and the target.
    pub feed: u64,
    /// A hash of the address and the `User-Agent`, by which the throttle too tells clients apart.
    pub client: u32,
    /// Unix seconds.
    pub time: u32,
    pub response: Response,
    /// The bytes of the body.
    pub size: u32,
    pub facts: Facts,
    /// An index into `Programs`.
    pub program: u16,
    /// An index into the collector's sources.
    pub source: u16,
}

impl Poll {
    pub fn has(&self, any: Facts) -> bool {
        self.facts.intersects(any)
    }

    pub fn is_private(&self) -> bool {
        self.has(Facts::LOGIN | Facts::TOKEN)
    }

    /// `usual` is the transport of the polls for which the log doesn't tell.
    pub fn transport(&self, usual: Transport) -> Transport {
        if self.has(Facts::PLAIN_HTTP) { Transport::Http } else { usual }
    }

    /// What the logged response cost. Apache and Caddy count as nginx.
    pub fn cost(&self, usual: Transport) -> WireBytes {
        let server = if self.has(Facts::PROXIED) { Server::Deltafeed } else { Server::Nginx };
        self.transport(usual).poll(server, self.response.head(server), self.size.into())
    }

    /// The sizes that the same document may have. A new date in it moves its compressed size by a few bytes.
    pub fn same_sizes(&self) -> RangeInclusive<u32> {
        let slack = (self.size / 1000).clamp(4, 32) + if self.has(Facts::INEXACT_SIZE) { 12 } else { 0 };
        self.size.saturating_sub(slack)..=self.size.saturating_add(slack)
    }
}
