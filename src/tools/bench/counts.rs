//! The counts of one replay.

use http::StatusCode;
use serde::Serialize;

use super::baseline::Cost;
use super::history::Source;
use super::kind::ReaderKind;
use super::poller::CountedResponse;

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
}

/// The bytes saved against nginx, by cause. The four add up to the difference.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Savings<T> {
    /// The proxy sent a 304 where nginx sends the feed.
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

/// The counts of one reader's polls, without its first. The field names are those of `--json`.
#[derive(Clone, Default, Serialize)]
pub struct PollCounts {
    pub bytes: Comparison<u64>,
    pub body_bytes: Comparison<u64>,
    pub request_bytes: u64,
    pub saved: Savings<i64>,
    pub whole_feeds: u64,
    pub deltas: u64,
    pub not_modified: u64,
    pub largest_304: u64,
    /// The items that were in some version, and never reached the reader.
    pub missed: usize,
    /// The same, had it polled the origin itself.
    pub missed_directly: usize,
    /// Each poll that left it with less than the origin would have, and why.
    pub worse_off: Vec<String>,
}

impl PollCounts {
    pub fn add(&mut self, answer: &CountedResponse, [plain, gzip, nginx]: [Cost; 3], times: u64) {
        let (body, all) = (answer.body.len() as u64, answer.received as u64);
        let add = |sum: &mut Comparison<u64>, parts: [u64; 4]| {
            *sum = Comparison::from_parts(std::array::from_fn(|at| sum.parts()[at] + parts[at] * times));
        };
        add(&mut self.bytes, [plain.total(), gzip.total(), nginx.total(), all]);
        add(&mut self.body_bytes, [plain.body, gzip.body, nginx.body, body]);
        self.request_bytes += answer.sent as u64 * times;

        let is_delta = answer.status == StatusCode::IM_USED || matches!(answer.coding(), Some("dcz" | "dcb"));
        let (count, cause) = if answer.status == StatusCode::NOT_MODIFIED {
            self.largest_304 = self.largest_304.max(all);
            (&mut self.not_modified, &mut self.saved.stamps)
        } else if is_delta {
            (&mut self.deltas, &mut self.saved.deltas)
        } else {
            (&mut self.whole_feeds, &mut self.saved.compression)
        };
        let saved = |theirs: u64, ours: u64| (theirs.cast_signed() - ours.cast_signed()) * times.cast_signed();
        *count += times;
        *cause += saved(nginx.body, body);
        self.saved.heads += saved(nginx.head, all - body);
    }
}

/// What was replayed. The field names are those of `--json`.
#[derive(Serialize)]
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

pub struct ReplayResult {
    pub summary: HistorySummary,
    pub readers: Vec<(&'static ReaderKind, PollCounts)>,
}
