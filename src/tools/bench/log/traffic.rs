//! The feeds' traffic as it was logged: what it cost, by feed and by program.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::collect::Log;
use super::feed::{self, Compression, Feed};
use super::poll::{Facts, Response};
use super::target::Address;
use crate::core::cost::{Transport, WireBytes};

/// How many feeds and programs the report names.
pub const LISTED: usize = 20;

/// The field names are those of `--json`.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub requests: u64,
    /// A client is an address with a `User-Agent`, and counts once for each feed that it polls.
    pub clients: u64,
    pub not_modified: u64,
    /// Downloads of a feed that the client had already, to judge by its size.
    pub repeats: u64,
    pub wire_bytes: u64,
    /// What the bodies of the repeats cost.
    pub wasted_bytes: u64,
}

impl Counts {
    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.clients += other.clients;
        self.not_modified += other.not_modified;
        self.repeats += other.repeats;
        self.wire_bytes += other.wire_bytes;
        self.wasted_bytes += other.wasted_bytes;
    }
}

#[derive(Debug, Serialize)]
pub struct FeedRow {
    #[serde(skip)]
    pub id: u64,
    #[serde(skip)]
    pub address: Option<Address>,
    #[serde(skip)]
    pub is_public: bool,
    pub url: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub size: u32,
    pub changes: usize,
    /// It has been answered only with 404 for a day or more.
    pub missing: bool,
}

#[derive(Debug, Serialize)]
pub struct ReaderRow {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The median over its clients of the mean time between two polls of one feed.
    pub seconds_between_polls: Option<u32>,
}

#[derive(Default)]
pub struct Traffic {
    pub total: Counts,
    pub wire: WireBytes,
    pub feed_count: u64,
    pub reader_count: usize,
    /// The costliest first.
    pub feeds: Vec<FeedRow>,
    pub readers: Vec<ReaderRow>,
    /// The facts that any poll has.
    pub facts: Facts,
    /// The requests for feeds that are seen to be compressed, less those for feeds that are seen not to be.
    pub compression_votes: i64,
    /// The wire bytes of the feeds that never answered 304.
    pub without_304s: u64,
}

impl Traffic {
    pub fn of(log: &Log, transport: Transport) -> Self {
        let (mut traffic, mut readers) = (Self::default(), BTreeMap::<&str, (Counts, Vec<u32>)>::new());
        for feed in log.feeds() {
            let mut of_feed = Counts::default();
            for (polls, news) in feed.clients() {
                let mut counts = Counts { requests: polls.len() as u64, clients: 1, ..Counts::default() };
                for (poll, &news) in polls.iter().zip(news) {
                    let cost = poll.cost(transport);
                    traffic.wire += cost;
                    traffic.facts |= poll.facts;
                    counts.wire_bytes += cost.total();
                    counts.not_modified += u64::from(poll.response == Response::NotModified);
                    if poll.response == Response::Whole && news == 0 {
                        counts.repeats += 1;
                        counts.wasted_bytes += cost.bodies;
                    }
                }
                let (of_reader, paces) = readers.entry(&log.programs.get(polls[0].program).name).or_default();
                if let [first, .., last] = polls {
                    paces.push((last.time - first.time) / (polls.len() as u32 - 1));
                }
                of_reader.add(counts);
                of_feed.add(counts);
            }
            traffic.add_feed(&feed, of_feed);
        }
        traffic.keep_costliest_feeds();
        for row in &mut traffic.feeds {
            row.address = log.addresses.get(&row.id).map(|(address, _)| address.clone());
            row.url = row.address.as_ref().map_or("(address not kept)".to_owned(), Address::shown);
            row.is_public &= row.address.as_ref().is_some_and(Address::is_public);
        }
        traffic.reader_count = readers.len();
        for (name, (counts, mut paces)) in readers {
            let seconds_between_polls = feed::median(&mut paces);
            traffic.readers.push(ReaderRow { name: name.to_owned(), counts, seconds_between_polls });
        }
        traffic.readers.sort_by_key(|row| Reverse(row.counts.wire_bytes));
        traffic.readers.truncate(LISTED);
        traffic
    }

    fn add_feed(&mut self, feed: &Feed<'_>, counts: Counts) {
        self.total.add(counts);
        self.feed_count += 1;
        self.compression_votes += match feed.compression {
            Compression::Seen { .. } => counts.requests as i64,
            Compression::NotSeen { witnesses: 0 } => 0,
            Compression::NotSeen { .. } => -(counts.requests as i64),
        };
        if !feed.has_304s && counts.repeats > 0 {
            self.without_304s += counts.wire_bytes;
        }
        self.feeds.push(FeedRow {
            id: feed.id(),
            address: None,
            is_public: feed.polls.iter().any(|poll| !poll.is_private()),
            url: String::new(),
            counts,
            size: feed.size,
            changes: feed.changes.len(),
            missing: feed.missing_since.is_some(),
        });
        if self.feeds.len() >= 50 * LISTED {
            self.keep_costliest_feeds();
        }
    }

    fn keep_costliest_feeds(&mut self) {
        self.feeds.sort_by_key(|row| Reverse(row.counts.wire_bytes));
        self.feeds.truncate(LISTED);
    }
}
