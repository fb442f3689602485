//! The counts of one replay.

use std::ops::AddAssign;
use std::time::Duration;

use http::StatusCode;
use serde::Serialize;

use super::audience::HintUse;
use super::baseline::Cost;
use super::history::Source;
use super::kind::ReaderKind;
use super::poller::CountedResponse;
use super::setup::Setup;
use crate::core::cost::{Server, Transport, WireBytes};
use crate::core::http::caching;
use crate::core::time::Time;

/// A figure for the same polls, as answered by each of the three baselines and by the proxy.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Comparison<T> {
    pub plain: T,
    pub gzip: T,
    pub nginx: T,
    pub deltafeed: T,
}

impl<T> Comparison<T> {
    pub fn parts(self) -> [T; 4] {
        [self.plain, self.gzip, self.nginx, self.deltafeed]
    }

    pub fn from_parts([plain, gzip, nginx, deltafeed]: [T; 4]) -> Self {
        Self { plain, gzip, nginx, deltafeed }
    }

    pub fn add(&mut self, parts: [T; 4])
    where
        T: AddAssign,
    {
        for (sum, part) in
            [&mut self.plain, &mut self.gzip, &mut self.nginx, &mut self.deltafeed].into_iter().zip(parts)
        {
            *sum += part;
        }
    }
}

/// The bytes saved against nginx, by cause. The four add up to the difference.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Savings<T> {
    /// The proxy sent a 304, or a 429, where nginx sends the feed.
    pub stamps: T,
    pub deltas: T,
    /// Both sent the whole feed.
    pub compression: T,
    pub heads: T,
}

impl<T> Savings<T> {
    pub fn parts(self) -> [T; 4] {
        [self.stamps, self.deltas, self.compression, self.heads]
    }

    pub fn from_parts([stamps, deltas, compression, heads]: [T; 4]) -> Self {
        Self { stamps, deltas, compression, heads }
    }
}

impl Savings<i64> {
    fn add(&mut self, poll: Poll, on_head: i64, on_body: i64) {
        self.heads += on_head;
        match poll.status {
            StatusCode::NOT_MODIFIED | StatusCode::TOO_MANY_REQUESTS => self.stamps += on_body,
            _ if poll.is_delta => self.deltas += on_body,
            _ => self.compression += on_body,
        }
    }
}

/// What is counted of one poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Poll {
    pub status: StatusCode,
    is_delta: bool,
    request: u64,
    head: u64,
    body: u64,
    /// How long the reader then waited because of a hint.
    pub wait: Duration,
    pub retry_after: Option<Duration>,
}

impl Poll {
    pub fn new(answer: &CountedResponse, wait: Duration, now: Time) -> Self {
        let is_delta = answer.status == StatusCode::IM_USED || matches!(answer.coding(), Some("dcz" | "dcb"));
        let (request, body) = (answer.sent as u64, answer.body.len() as u64);
        let (head, retry_after) = (answer.received as u64 - body, caching::retry_after(&answer.headers, now));
        Self { status: answer.status, is_delta, request, head, body, wait, retry_after }
    }
}

/// How readers connect, and to which server when deltafeed is in use.
#[derive(Clone, Copy)]
pub struct Connection {
    pub transport: Transport,
    pub server: Server,
}

/// The time from a post's appearance at the origin until a reader has it. The field names are those of `--json`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Delays {
    pub posts: f64,
    pub mean_seconds: f64,
    pub most_seconds: u64,
}

impl Delays {
    pub fn of(delays: impl Iterator<Item = Duration>) -> Self {
        let one =
            |delay: Duration| Self { posts: 1.0, mean_seconds: delay.as_secs_f64(), most_seconds: delay.as_secs() };
        Self::weighted_sum(delays.map(|delay| (one(delay), 1.0)))
    }

    pub fn weighted_sum(parts: impl Iterator<Item = (Self, f64)>) -> Self {
        let (mut posts, mut seconds, mut most_seconds) = (0.0, 0.0, 0);
        for (part, weight) in parts.filter(|&(_, weight)| weight > 0.0) {
            posts += part.posts * weight;
            seconds += part.posts * weight * part.mean_seconds;
            most_seconds = most_seconds.max(part.most_seconds);
        }
        Self { posts, mean_seconds: if posts > 0.0 { seconds / posts } else { 0.0 }, most_seconds }
    }
}

/// Which posts reached a reader, and when. The field names are those of `--json`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Deliveries {
    /// The items that were in some version, and never reached the reader. Those `left_out` are not among them.
    pub missed: usize,
    /// The same, had it polled the origin itself.
    pub missed_directly: usize,
    /// The old items of the first version, which a short window keeps from a new subscriber.
    pub left_out: usize,
    pub late: Delays,
    pub late_directly: Delays,
}

/// The counts of one reader's polls, without its first. The field names are those of `--json`.
#[derive(Clone, Default, Serialize)]
pub struct PollCounts {
    /// The HTTP messages, without TCP or TLS.
    pub bytes: Comparison<u64>,
    pub body_bytes: Comparison<u64>,
    pub wire_bytes: Comparison<WireBytes>,
    pub request_bytes: u64,
    pub saved: Savings<i64>,
    /// With the saving on connections, these add up to the difference on the wire.
    pub wire_saved: Savings<i64>,
    pub whole_feeds: u64,
    pub deltas: u64,
    pub not_modified: u64,
    pub throttled: u64,
    pub largest_304: u64,
    #[serde(flatten)]
    pub deliveries: Deliveries,
    /// Each poll that left it with less than it was promised, and why.
    pub worse_off: Vec<String>,
}

impl PollCounts {
    /// `baselines` are the poll's costs without the proxy.
    pub fn add(&mut self, poll: Poll, baselines: [Cost; 3], connection: Connection, times: u64) {
        let ([plain, gzip, nginx], ours) = (baselines, Cost { head: poll.head, body: poll.body });
        let on_wire = |cost: Cost, server| connection.transport.poll(server, cost.head, cost.body);
        let [plain_wire, gzip_wire, nginx_wire] = baselines.map(|cost| on_wire(cost, Server::Nginx));
        let our_wire = on_wire(ours, connection.server);
        self.bytes.add([plain, gzip, nginx, ours].map(|cost| cost.total() * times));
        self.body_bytes.add([plain, gzip, nginx, ours].map(|cost| cost.body * times));
        self.wire_bytes.add([plain_wire, gzip_wire, nginx_wire, our_wire].map(|wire| wire * times));
        self.request_bytes += poll.request * times;

        let saved = |theirs: u64, ours: u64| (theirs.cast_signed() - ours.cast_signed()) * times.cast_signed();
        self.saved.add(poll, saved(nginx.head, ours.head), saved(nginx.body, ours.body));
        self.wire_saved.add(poll, saved(nginx_wire.heads, our_wire.heads), saved(nginx_wire.bodies, our_wire.bodies));
        match poll.status {
            StatusCode::NOT_MODIFIED => {
                self.not_modified += times;
                self.largest_304 = self.largest_304.max(ours.total());
            }
            StatusCode::TOO_MANY_REQUESTS => self.throttled += times,
            _ if poll.is_delta => self.deltas += times,
            _ => self.whole_feeds += times,
        }
    }

    pub fn polls(&self) -> u64 {
        self.whole_feeds + self.deltas + self.not_modified + self.throttled
    }
}

/// What was replayed. The field names are those of `--json`.
#[derive(Clone, Serialize)]
pub struct HistorySummary {
    pub name: String,
    pub source: Source,
    pub versions: usize,
    pub items: usize,
    /// The time from the first poll to the last.
    pub seconds: u64,
    /// The polls of each reader, without its first.
    pub polls: u64,
    /// How many of those were really sent.
    pub polls_sent: usize,
}

/// The result of one history under one setup.
pub struct ReplayResult {
    pub summary: HistorySummary,
    pub setup: Setup,
    pub readers: Vec<(&'static ReaderKind, HintUse, PollCounts)>,
    /// The fetches that no poll caused.
    pub background_fetches: u64,
}

impl ReplayResult {
    pub fn counts(&self, kind: &ReaderKind, hints: HintUse) -> Option<&PollCounts> {
        self.readers.iter().find(|reader| reader.0 == kind && reader.1 == hints).map(|(.., counts)| counts)
    }
}
