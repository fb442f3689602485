//! What one subscriber downloads in a month: measured sizes, times assumed counts, by the model of `core::cost`.

use std::collections::HashSet;

use serde::Serialize;

use super::responses::{Message, OurResponses, compressed_size};
use super::session::ProbedFeed;
use super::{Churn, Measured, Support};
use crate::core::cost::{Server, Transport, WireBytes};
use crate::core::feed::{self, ItemId};
use crate::core::http::coding::Coding;
use crate::core::time::Time;
use crate::tools::client::head_size;
use crate::tools::releases::Releases;

/// A subscriber is taken to poll hourly for 30 days.
const POLLS: u64 = 720;
const POSTS_IF_UNDATED: f64 = 4.0;
const USUAL_304: u64 = 200;

#[derive(Debug, Serialize)]
pub struct Assumed {
    pub polls: u64,
    /// How many of them find a change.
    pub changes: f64,
    /// What that rests on: `dates`, `churn` or `guess`.
    pub changes_from: &'static str,
    /// This and the next two are the sizes of responses from deltafeed, heads included.
    pub not_modified_bytes: u64,
    pub whole_bytes: u64,
    pub delta_bytes: u64,
}

/// `T` is a count of bytes: those of HTTP messages, or those on the wire.
#[derive(Debug, Serialize)]
pub struct Cost<T> {
    pub now: Monthly<T>,
    pub behind_deltafeed: Monthly<T>,
}

/// One subscriber's bytes in a month.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Monthly<T> {
    pub ordinary_reader: T,
    pub delta_reader: T,
}

/// What a server sends to one reader.
#[derive(Clone, Copy)]
struct Responses {
    server: Server,
    changed: Message,
    unchanged: Message,
}

pub struct CostModel {
    pub assumed: Assumed,
    transport: Transport,
    now: Monthly<Responses>,
    behind: Monthly<Responses>,
    /// The 304 that the server sends, or would.
    not_modified: Message,
    revalidates: bool,
    /// The body under gzip, which any server can do.
    gzipped: u64,
}

impl CostModel {
    pub fn new(smallest: &ProbedFeed, measured: &Measured, changed: &HashSet<ItemId>, now: Time) -> Self {
        let ProbedFeed { answer, document, .. } = smallest;
        let ours = OurResponses::to(smallest);
        let releases = Releases::of(document.items(), Some(now));
        let mut news = releases.as_ref().map_or_else(|| vec![first_only(document.items().len())], Releases::news);
        let (changes, changes_from) = match releases {
            _ if measured.churn == Churn::Content => (POLLS as f64, "churn"),
            Some(releases) => (POLLS as f64 * news.len() as f64 / f64::from(releases.hours), "dates"),
            None => (POSTS_IF_UNDATED, "guess"),
        };
        if measured.churn == Churn::Content {
            news.drain(..news.len() - 1);
            news[0].iter_mut().zip(document.items()).for_each(|(is_new, item)| *is_new |= changed.contains(&item.id));
        }

        let whole_now =
            Message { head: head_size(answer.status, &answer.headers) as u64, body: answer.coded.len() as u64 };
        let measured_304 = measured.not_modified_bytes.map(|bytes| Message { head: bytes as u64, body: 0 });
        let is_ours = measured.deltas.deltafeed;
        let whole = if is_ours { whole_now } else { ours.whole(&document.bytes) };
        let unchanged = measured_304.filter(|_| is_ours).unwrap_or_else(|| ours.not_modified());
        let parsed = document.parsed.as_ref().ok().filter(|parsed| !parsed.complete && ours.may_transform());
        let delta =
            parsed.map(|parsed| mean(news.iter().map(|new| ours.delta(&feed::assemble(document, parsed, new, &[])))));
        let delta = delta.filter(|delta| delta.body < whole.body).unwrap_or(whole);

        let revalidates = !measured.validators().deciding().fails();
        let delta_now = match (measured.deltas.support == Support::Yes && revalidates, measured.codings.is_empty()) {
            // A delta from a server that doesn't compress is larger in proportion.
            (true, true) => Message { body: delta.body * whole_now.body / whole.body.max(1), ..delta },
            (true, false) => delta,
            (false, _) => whole_now,
        };
        // Any other server is taken to hold connections as nginx does, and one in front of deltafeed stays there.
        let is_direct = measured.deltas.sign.is_none() && measured.deltas.cache.is_none();
        let server_now = if is_ours && is_direct { Server::Deltafeed } else { Server::Nginx };
        let server = if is_ours { server_now } else { Server::Deltafeed };
        let not_modified = measured_304.unwrap_or(Message { head: USUAL_304, body: 0 });
        let sent_now = |changed| Responses {
            server: server_now,
            changed,
            unchanged: if revalidates { not_modified } else { changed },
        };
        let sent_by_us = |changed| Responses { server, changed, unchanged };
        Self {
            assumed: Assumed {
                polls: POLLS,
                changes: (changes * 100.0).round() / 100.0,
                changes_from,
                not_modified_bytes: unchanged.total(),
                whole_bytes: whole.total(),
                delta_bytes: delta.total(),
            },
            transport: answer.transport(),
            now: Monthly { ordinary_reader: sent_now(whole_now), delta_reader: sent_now(delta_now) },
            behind: Monthly { ordinary_reader: sent_by_us(whole), delta_reader: sent_by_us(delta) },
            not_modified,
            revalidates,
            gzipped: compressed_size(&document.bytes, &[Coding::Gzip]),
        }
    }

    /// The bytes of HTTP messages alone.
    pub fn messages(&self) -> Cost<u64> {
        self.cost(|sent| self.month(sent.changed.total(), sent.unchanged.total()))
    }

    pub fn wire(&self) -> Cost<WireBytes> {
        self.cost(|sent| self.on_wire(sent))
    }

    /// This and the next two are the wire bytes that one fix saves in a month.
    pub fn saved_by_validators(&self) -> u64 {
        let now = self.now.ordinary_reader;
        self.saved(now, Responses { unchanged: self.not_modified, ..now })
    }

    /// Returns `None` for a feed that is too small to gain a tenth.
    pub fn saved_by_gzip(&self) -> Option<u64> {
        let now = self.now.ordinary_reader;
        let changed = Message { body: self.gzipped, ..now.changed };
        let fixed = Responses { changed, unchanged: if self.revalidates { now.unchanged } else { changed }, ..now };
        (changed.total() * 10 < now.changed.total() * 9).then(|| self.saved(now, fixed))
    }

    pub fn saved_by_deltas(&self) -> u64 {
        self.saved(self.behind.ordinary_reader, self.behind.delta_reader)
    }

    /// The share of what an ordinary reader costs now that is the certificate chain.
    pub fn chain_share(&self) -> Option<f64> {
        let Transport::Https { chain } = self.transport else { return None };
        Some((chain * POLLS) as f64 / self.on_wire(self.now.ordinary_reader).total() as f64)
    }

    fn saved(&self, before: Responses, after: Responses) -> u64 {
        self.on_wire(before).total().saturating_sub(self.on_wire(after).total())
    }

    fn cost<T>(&self, count: impl Fn(Responses) -> T) -> Cost<T> {
        let monthly = |sent: &Monthly<Responses>| Monthly {
            ordinary_reader: count(sent.ordinary_reader),
            delta_reader: count(sent.delta_reader),
        };
        Cost { now: monthly(&self.now), behind_deltafeed: monthly(&self.behind) }
    }

    fn on_wire(&self, sent: Responses) -> WireBytes {
        let [changed, unchanged] =
            [sent.changed, sent.unchanged].map(|it| self.transport.poll(sent.server, it.head, it.body));
        WireBytes {
            connections: self.month(changed.connections, unchanged.connections),
            heads: self.month(changed.heads, unchanged.heads),
            bodies: self.month(changed.bodies, unchanged.bodies),
        }
    }

    /// Takes the bytes of a poll that finds a change, and of one that doesn't.
    fn month(&self, changed: u64, unchanged: u64) -> u64 {
        let changes = self.assumed.changes;
        (changes * changed as f64 + (POLLS as f64 - changes) * unchanged as f64).round() as u64
    }
}

fn mean(messages: impl ExactSizeIterator<Item = Message>) -> Message {
    let count = messages.len().max(1) as u64;
    let (head, body) = messages.fold((0, 0), |(head, body), it| (head + it.head, body + it.body));
    Message { head: head / count, body: body / count }
}

/// Without dates, the first item is taken for the newest.
fn first_only(items: usize) -> Vec<bool> {
    (0..items).map(|at| at == 0).collect()
}
