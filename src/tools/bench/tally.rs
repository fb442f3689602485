//! The counts of one replay.

use http::StatusCode;
use serde::Serialize;

use super::baseline::Costs;
use super::history::Source;
use super::kind::Kind;
use super::wire::Answer;

/// The same polls, answered by each of the three baselines and by the proxy.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Bill<T> {
    pub plain: T,
    pub gzip: T,
    pub nginx: T,
    pub deltafeed: T,
}

impl<T> Bill<T> {
    pub fn parts(self) -> [T; 4] {
        [self.plain, self.gzip, self.nginx, self.deltafeed]
    }

    pub fn from_parts([plain, gzip, nginx, deltafeed]: [T; 4]) -> Self {
        Self { plain, gzip, nginx, deltafeed }
    }
}

/// Bytes saved against nginx. The four add up to the difference.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Causes<T> {
    /// A 304 where nginx sends the feed.
    pub stamps: T,
    pub deltas: T,
    /// The whole feed from both.
    pub compression: T,
    pub heads: T,
}

impl<T> Causes<T> {
    pub fn parts(self) -> [T; 4] {
        [self.stamps, self.deltas, self.compression, self.heads]
    }

    pub fn from_parts([stamps, deltas, compression, heads]: [T; 4]) -> Self {
        Self { stamps, deltas, compression, heads }
    }
}

/// One reader's polls, the first left out.
#[derive(Clone, Default, Serialize)]
pub struct Tally {
    pub bytes: Bill<u64>,
    pub body_bytes: Bill<u64>,
    pub request_bytes: u64,
    pub saved: Causes<i64>,
    pub whole_feeds: u64,
    pub deltas: u64,
    pub not_modified: u64,
    pub largest_304: u64,
    /// Items that were in some version, and never reached it.
    pub missed: usize,
    /// The same, had it polled the origin itself.
    pub missed_directly: usize,
    /// Each poll that left it with less than the origin would have, and why.
    pub worse_off: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, answer: &Answer, costs: &Costs, times: u64) {
        let (body, all) = (answer.body.len() as u64, answer.received as u64);
        let add = |bill: &mut Bill<u64>, [plain, gzip, nginx]: [u64; 3], ours: u64| {
            bill.plain += plain * times;
            bill.gzip += gzip * times;
            bill.nginx += nginx * times;
            bill.deltafeed += ours * times;
        };
        let baselines = [costs.plain, costs.gzip, costs.nginx];
        add(&mut self.bytes, baselines.map(|cost| cost.total()), all);
        add(&mut self.body_bytes, baselines.map(|cost| cost.body), body);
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
        *cause += saved(costs.nginx.body, body);
        self.saved.heads += saved(costs.nginx.head, all - body);
    }
}

#[derive(Serialize)]
pub struct Facts {
    pub name: String,
    pub source: Source,
    pub versions: usize,
    pub items: usize,
    /// From the first poll to the last.
    pub seconds: u64,
    /// Of each reader, the first left out.
    pub polls: u64,
    /// How many of those were really sent.
    pub polls_sent: usize,
}

pub struct Outcome {
    pub facts: Facts,
    pub tallies: Vec<(&'static Kind, Tally)>,
}
