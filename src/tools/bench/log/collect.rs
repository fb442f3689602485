//! Keeps the requests that may be for feeds, in bounded memory. Within the bounds, their order makes no difference.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::{HashMap, RandomState};
use http::HeaderMap;

use super::coverage::{Coverage, Period};
use super::poll::{Facts, Poll, Response};
use super::program::{Kind, Programs};
use super::read::{Format, Lines, Request};
use super::target::{self, Address};
use crate::core::policy::settings::Settings;
use crate::core::policy::{key, privacy};

/// At 32 bytes each. When there are more, the latest three quarters of this many are kept.
pub const MAX_POLLS: usize = 4_000_000;
/// The addresses are only for the report, so the less requested half is dropped when there are more.
pub const MAX_ADDRESSES: usize = 50_000;
const MAX_ADDRESS_LENGTH: usize = 300;
/// No head is larger, even with a TLS handshake.
const MAX_OVERHEAD: u64 = 16 << 10;

/// All that is kept of the logs.
pub struct Log {
    pub lines: Lines,
    pub period: Period,
    /// In their order, so that each feed's are together, and each client's within those.
    pub polls: Vec<Poll>,
    pub programs: Programs,
    pub addresses: HashMap<u64, (Address, u64)>,
    pub overflow: Overflow,
    /// As in the log of a server behind a proxy.
    pub has_one_address: bool,
}

/// Which bounds were hit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overflow {
    /// Requests were dropped for URLs that nothing had yet shown to be feeds.
    pub pages: bool,
    /// How many requests were dropped for being too early.
    pub polls: u64,
    pub addresses: bool,
}

/// The lines of one file that have one format and one transport, and whose sizes therefore mean the same.
#[derive(Default)]
struct Source {
    /// How often each size was logged for a response without a body: for likely feeds, and for other URLs.
    bodiless: [BTreeMap<u64, u64>; 2],
    /// What the sizes have beyond the body. Apache's `%O` has the head, and on a new connection the TLS handshake.
    overhead: u32,
}

pub struct Collector {
    capacity: usize,
    polls: Vec<Poll>,
    /// Earlier polls have been dropped.
    earliest: u32,
    programs: Programs,
    addresses: HashMap<u64, (Address, u64)>,
    sources: Vec<Source>,
    /// The sources of the file that is being read.
    open_sources: Vec<((Format, bool), u16)>,
    coverage: Coverage,
    overflow: Overflow,
    /// The hashes of the first two addresses from which a likely feed was requested.
    clients: Vec<u64>,
    settings: Settings,
    hasher: RandomState,
}

impl Collector {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            // Pages that are never written cost nothing, and growing would hold two copies.
            polls: Vec::with_capacity(capacity),
            earliest: 0,
            programs: Programs::default(),
            addresses: HashMap::default(),
            sources: Vec::new(),
            open_sources: Vec::new(),
            coverage: Coverage::default(),
            overflow: Overflow::default(),
            clients: Vec::new(),
            settings: Settings::default(),
            // With fixed seeds, two runs give the same report.
            hasher: RandomState::with_seeds(1, 2, 3, 4),
        }
    }

    pub fn add(&mut self, request: &Request<'_>) {
        self.coverage.add(request.time);
        let is_head = request.method == "HEAD";
        let Some((host, target)) = locate(request).filter(|_| is_head || request.method == "GET") else { return };
        let (path, query) = target::split(target);
        let source = self.source(request);
        let Some(named) = target::judge(path, query) else { return self.note_overhead(request, source, false) };

        let mut facts = request.facts | named;
        facts.set(Facts::TOKEN, privacy::of_request(&HeaderMap::new(), query, &self.settings).is_some());
        facts.set(Facts::ANONYMOUS, matches!(&*request.client, "" | "-" | "0.0.0.0"));
        let (host, query) = (target::host_name(host), key::keyed_query(query, &self.settings, |_| false));
        let host = host.to_ascii_lowercase();
        let poll = Poll {
            feed: self.hasher.hash_one((&host, path, &query)),
            client: self.hasher.hash_one((&request.client, &request.agent)) as u32,
            time: request.time,
            response: Response::of(request.status, is_head, request.size),
            size: request.size.try_into().unwrap_or(u32::MAX),
            facts,
            program: self.programs.index(&request.agent),
            source,
        };
        let is_likely = is_likely_feed(&poll, &self.programs);
        self.note_overhead(request, source, is_likely);
        if is_likely {
            self.note_address(poll.feed, &host, path, query.as_deref());
            let client = self.hasher.hash_one(&request.client);
            if self.clients.len() < 2 && !self.clients.contains(&client) {
                self.clients.push(client);
            }
        } else if self.overflow.pages && !self.addresses.contains_key(&poll.feed) {
            return;
        }
        self.keep(poll);
    }

    fn source(&mut self, request: &Request<'_>) -> u16 {
        let kind = (request.format, request.facts.contains(Facts::PLAIN_HTTP));
        if let Some((_, index)) = self.open_sources.iter().find(|(open, _)| *open == kind) {
            return *index;
        }
        let Ok(index) = u16::try_from(self.sources.len()) else { return u16::MAX };
        self.sources.push(Source::default());
        self.open_sources.push((kind, index));
        index
    }

    fn note_overhead(&mut self, request: &Request<'_>, source: u16, is_likely_feed: bool) {
        if request.format == Format::Combined && (request.status == 304 || request.method == "HEAD") {
            let sizes = &mut self.sources[usize::from(source)].bodiless[usize::from(!is_likely_feed)];
            *sizes.entry(request.size.min(MAX_OVERHEAD)).or_default() += 1;
        }
    }

    pub fn end_file(&mut self) {
        for (_, index) in self.open_sources.drain(..) {
            let source = &mut self.sources[usize::from(index)];
            // Feeds come first, since browsers keep their connections and so pay for fewer handshakes.
            source.overhead = std::mem::take(&mut source.bodiless).iter().find_map(median).unwrap_or(0) as u32;
        }
    }

    fn note_address(&mut self, feed: u64, host: &str, path: &str, query: Option<&str>) {
        if let Some((_, requests)) = self.addresses.get_mut(&feed) {
            *requests += 1;
            return;
        }
        if self.addresses.len() >= MAX_ADDRESSES {
            let mut ranks: Vec<_> = self.addresses.iter().map(|(feed, (_, requests))| (*requests, *feed)).collect();
            let middle = *ranks.select_nth_unstable(MAX_ADDRESSES / 2).1;
            self.addresses.retain(|feed, (_, requests)| (*requests, *feed) >= middle);
            self.overflow.addresses = true;
        }
        let mut target = [path, query.map_or("", |_| "?"), query.unwrap_or_default()].concat();
        // A part that is cut may no longer look like the token that it is, so it goes whole.
        if target.len() > MAX_ADDRESS_LENGTH {
            let cut = target.as_bytes()[..MAX_ADDRESS_LENGTH].iter().rposition(|byte| b"/?&".contains(byte));
            target.replace_range(cut.map_or(0, |at| at + 1).., "*");
        }
        let host = if host.len() > MAX_ADDRESS_LENGTH { "" } else { host };
        self.addresses.insert(feed, (Address { host: host.into(), target: target.into() }, 1));
    }

    fn keep(&mut self, poll: Poll) {
        if self.polls.len() == self.capacity {
            if !self.overflow.pages {
                let (programs, addresses) = (&self.programs, &self.addresses);
                self.polls.retain(|poll| is_likely_feed(poll, programs) || addresses.contains_key(&poll.feed));
                self.overflow.pages = true;
            }
            if self.polls.len() > self.capacity / 8 * 7 {
                self.drop_earliest();
            }
        }
        if poll.time < self.earliest {
            self.overflow.polls += 1;
        } else {
            self.polls.push(poll);
        }
    }

    /// A shorter period is predicted as well as a long one, which a sample of the requests or clients would not be.
    fn drop_earliest(&mut self) {
        let kept = self.capacity / 4 * 3;
        if self.polls.len() > kept {
            self.earliest = self.polls.select_nth_unstable_by_key(kept - 1, |poll| Reverse((poll.time, *poll))).1.time;
            self.overflow.polls += (self.polls.len() - kept) as u64;
            self.polls.truncate(kept);
        }
    }

    pub fn finish(mut self, lines: Lines) -> Log {
        if self.overflow.polls > 0 {
            self.drop_earliest();
        }
        for poll in &mut self.polls {
            let overhead = self.sources[usize::from(poll.source)].overhead;
            poll.facts.set(Facts::INEXACT_SIZE, overhead > 0);
            poll.size = if poll.response == Response::NotModified { 0 } else { poll.size.saturating_sub(overhead) };
        }
        self.polls.sort_unstable();
        Log {
            lines,
            period: self.coverage.since(self.earliest),
            polls: self.polls,
            programs: self.programs,
            addresses: self.addresses,
            overflow: self.overflow,
            has_one_address: self.clients.len() == 1,
        }
    }
}

/// Returns the host and the path with its query. A request may name its target as a whole URL (RFC 9112 §3.2.2).
fn locate<'a>(request: &'a Request<'_>) -> Option<(&'a str, &'a str)> {
    if request.target.starts_with('/') {
        return Some((&request.host, &request.target));
    }
    let (_scheme, rest) = request.target.split_once("://")?;
    Some((&request.host, &rest[rest.find('/')?..]))
}

fn is_likely_feed(poll: &Poll, programs: &Programs) -> bool {
    poll.has(Facts::FEED_NAME | Facts::FEED_TYPE | Facts::XML) || programs.get(poll.program).kind == Kind::FeedReader
}

fn median(counts: &BTreeMap<u64, u64>) -> Option<u64> {
    let (total, mut seen) = (counts.values().sum::<u64>(), 0);
    for (value, count) in counts {
        seen += count;
        if 2 * seen >= total {
            return Some(*value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect(requests: impl Iterator<Item = (u32, String)>) -> Log {
        let mut collector = Collector::new(1000);
        for (time, target) in requests {
            let (client, host, method, agent) = ("192.0.2.1".into(), "".into(), "GET".into(), "curl/8".into());
            let (format, target, facts) = (Format::Combined, target.into(), Facts::empty());
            collector.add(&Request { format, time, client, host, method, target, status: 200, size: 9, agent, facts });
            assert!(collector.polls.len() <= 1000 && collector.addresses.len() <= MAX_ADDRESSES);
        }
        collector.finish(Lines::default())
    }

    #[test]
    fn past_the_bound_the_latest_polls_are_kept_in_whatever_order_they_come() {
        let poll = |time| (time, "/feed".to_owned());
        let (rising, falling) = (collect((0..5000).map(poll)), collect((0..5000).rev().map(poll)));
        assert_eq!(rising.polls, falling.polls);
        for log in [rising, falling] {
            assert_eq!(
                (log.polls.len(), log.overflow.polls, log.period.first, log.period.last),
                (750, 4250, 4250, 4999)
            );
        }
    }

    #[test]
    fn pages_do_not_crowd_out_polls() {
        let log = collect((0..5000).map(|n| (n, if n % 10 == 0 { "/feed".to_owned() } else { format!("/page/{n}") })));
        assert_eq!(log.polls.iter().filter(|poll| poll.has(Facts::FEED_NAME)).count(), 500);
        assert_eq!((log.overflow.pages, log.overflow.polls), (true, 0));
    }

    #[test]
    fn a_flood_of_new_addresses_leaves_that_of_a_busy_feed() {
        let log = collect((0..120_000).map(|n| (0, if n < 10 { "/feed".to_owned() } else { format!("/{n}/feed") })));
        assert!(log.overflow.addresses && log.addresses.values().any(|(address, _)| &*address.target == "/feed"));
    }
}
