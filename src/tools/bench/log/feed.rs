//! What one URL's requests show: whether it is a feed, when it changed, and whether it is compressed.
//!
//! A log has no bodies, so a change is seen as a change in the size that one client gets.

use std::collections::HashSet;

use super::collect::Log;
use super::poll::{Facts, Poll, Response};
use super::program::{Kind, Programs};
use crate::core::time::DAY;

/// A reader fetches an article or an icon once or twice. With this many requests, it is polling.
const POLLING: usize = 3;
/// With this many requests, a feed would have had one from a program other than a browser.
const POPULAR: usize = 20;
/// A feed's compressed size is between these shares of its plain size.
const COMPRESSED_SHARES: std::ops::Range<f64> = 0.04..0.5;

/// What the sizes say about compression at the origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    /// At the same time some clients got small bodies and others large ones.
    Seen { compressed: u32, plain: u32 },
    /// This many programs that accept no compression got the same size as the others. It may be zero.
    NotSeen { witnesses: usize },
}

pub struct Feed<'a> {
    pub polls: &'a [Poll],
    /// For each poll, how many versions had come since that client's last. It is 0 for a document that it had.
    pub news: Vec<u16>,
    /// When each change was first seen, in order.
    pub changes: Vec<u32>,
    /// The median size of the whole feed as it was sent.
    pub size: u32,
    pub compression: Compression,
    pub has_304s: bool,
    /// For a day or more, up to its last request, it has been answered only with 404.
    pub missing_since: Option<u32>,
}

impl Log {
    pub fn feeds(&self) -> impl Iterator<Item = Feed<'_>> {
        let urls = self.polls.chunk_by(|a, b| a.feed == b.feed);
        urls.filter(|polls| is_feed(polls, &self.programs)).map(|polls| Feed::new(polls, &self.programs))
    }
}

fn clients(polls: &[Poll]) -> impl Iterator<Item = &[Poll]> {
    polls.chunk_by(|a, b| a.client == b.client)
}

fn is_feed(polls: &[Poll], programs: &Programs) -> bool {
    let is = |poll: &Poll, kind| programs.get(poll.program).kind == kind;
    let by = |kind| polls.iter().filter(|poll| is(poll, kind)).count();
    let is_polled = || clients(polls).any(|own| own.len() >= POLLING && is(&own[0], Kind::FeedReader));
    let successes = || polls.iter().filter(|poll| poll.response.is_success());
    let all = |fact| polls.iter().all(|poll| poll.has(fact));
    let is_named = all(Facts::FEED_NAME);
    if successes().next().is_none() {
        // Readers go on polling a feed that has moved or ended. Scanners ask once.
        return is_named && is_polled();
    }
    let served = |fact| successes().any(|poll| poll.has(fact));
    if served(Facts::FEED_TYPE) {
        return true;
    }
    // deltafeed has seen the body, and passed it on as no feed.
    if served(Facts::OTHER_TYPE) || successes().all(|poll| poll.has(Facts::PROXIED)) {
        return false;
    }
    if is_named && !served(Facts::PAGE_TYPE) {
        // A site's `/feed` may be a page that is made for each visitor.
        return polls.len() < POPULAR || by(Kind::Browser) < polls.len() || !has_many_sizes(polls);
    }
    if served(Facts::XML) {
        return by(Kind::FeedReader) > 0;
    }
    // Readers also visit the home page, for its icon, but there they are few among the visitors.
    let is_mostly_readers = by(Kind::FeedReader) >= 3 * by(Kind::Browser) && 2 * by(Kind::FeedReader) >= polls.len();
    is_polled() && is_mostly_readers && (is_named || !(all(Facts::PAGE_NAME) || served(Facts::PAGE_TYPE)))
}

fn has_many_sizes(polls: &[Poll]) -> bool {
    let sizes: HashSet<u32> = wholes(polls).map(|poll| poll.size).collect();
    2 * sizes.len() > polls.len()
}

impl<'a> Feed<'a> {
    fn new(polls: &'a [Poll], programs: &Programs) -> Self {
        let mut sizes: Vec<u32> = wholes(polls).map(|poll| poll.size).collect();
        let size = median(&mut sizes).unwrap_or(0);
        let (news, changes) = changes(polls);
        Self {
            polls,
            news,
            changes,
            size,
            compression: compression(polls, size, programs),
            has_304s: polls.iter().any(|poll| poll.response == Response::NotModified),
            missing_since: missing_since(polls),
        }
    }

    pub fn id(&self) -> u64 {
        self.polls.first().map_or(0, |poll| poll.feed)
    }

    /// Each client's polls, with their `news`.
    pub fn clients(&self) -> impl Iterator<Item = (&'a [Poll], &[u16])> {
        let mut rest = &self.news[..];
        clients(self.polls).map(move |polls| {
            let news;
            (news, rest) = rest.split_at(polls.len());
            (polls, news)
        })
    }
}

fn wholes(polls: &[Poll]) -> impl Iterator<Item = &Poll> {
    polls.iter().filter(|poll| poll.response == Response::Whole)
}

pub fn median(values: &mut [u32]) -> Option<u32> {
    (!values.is_empty()).then(|| *values.select_nth_unstable(values.len() / 2).1)
}

/// Returns `Feed::news` and `Feed::changes`.
fn changes(polls: &[Poll]) -> (Vec<u16>, Vec<u32>) {
    // Each is the end and the start of a time in which a client saw a change, and the index of the poll that saw it.
    let mut spans: Vec<(u32, u32, u32)> = Vec::new();
    let (mut news, mut start) = (vec![0; polls.len()], 0);
    for own in clients(polls) {
        let (mut held, mut last_success): (Option<&Poll>, Option<u32>) = (None, None);
        for (at, poll) in own.iter().enumerate().filter(|(_, poll)| poll.response.is_success()) {
            let is_same = |other: &Poll| held.is_some_and(|held| held.same_sizes().contains(&other.size));
            // A download that was broken off is logged with fewer bytes.
            let is_cut =
                || held.is_some_and(|held| poll.size < held.size) && wholes(&own[at + 1..]).take(1).any(is_same);
            if poll.response == Response::Delta || (poll.response == Response::Whole && !is_same(poll) && !is_cut()) {
                news[start + at] = 1;
                spans.extend(last_success.map(|before| (poll.time, before, (start + at) as u32)));
                held = Some(poll).filter(|poll| poll.response == Response::Whole);
            }
            last_success = Some(poll.time);
        }
        start += own.len();
    }
    // The fewest changes that explain all that the clients saw.
    spans.sort_unstable();
    let mut changes: Vec<u32> = Vec::new();
    for &(end, start, _) in &spans {
        if changes.last().is_none_or(|&last| last <= start && last < end) {
            changes.push(end);
        }
    }
    for (end, start, at) in spans {
        let count = changes.partition_point(|&time| time <= end) - changes.partition_point(|&time| time <= start);
        news[at as usize] = count.clamp(1, u16::MAX.into()) as u16;
    }
    (news, changes)
}

fn compression(polls: &[Poll], usual: u32, programs: &Programs) -> Compression {
    let is_compressed_form =
        |small: u32, large: u32| COMPRESSED_SHARES.contains(&(f64::from(small) / f64::from(large)));
    let usual_polls = || wholes(polls).filter(|poll| f64::from(poll.size) / f64::from(usual) > COMPRESSED_SHARES.end);
    let usual_polls = || usual_polls().filter(|poll| f64::from(usual) / f64::from(poll.size) > COMPRESSED_SHARES.end);
    let first = usual_polls().map(|poll| poll.time).min().unwrap_or(0);
    let last = usual_polls().map(|poll| poll.time).max().unwrap_or(0);
    // Only sizes from the time of the usual ones count, since a feed may have been made longer or shorter.
    let meanwhile = || wholes(polls).filter(|poll| (first..=last).contains(&poll.time)).map(|poll| poll.size);

    let mut larger: Vec<u32> = meanwhile().filter(|&size| is_compressed_form(usual, size)).collect();
    if let Some(plain) = median(&mut larger) {
        return Compression::Seen { compressed: usual, plain };
    }
    // A few small ones may be downloads that were broken off.
    let mut smaller: Vec<u32> = meanwhile().filter(|&size| is_compressed_form(size, usual)).collect();
    if smaller.len() >= POLLING
        && smaller.len() * 20 >= meanwhile().count()
        && let Some(compressed) = median(&mut smaller)
    {
        return Compression::Seen { compressed, plain: usual };
    }

    let accepts_gzip = |poll: &&Poll| programs.get(poll.program).accepts_gzip;
    let mut witnesses: Vec<u16> = usual_polls().filter(|poll| !accepts_gzip(poll)).map(|poll| poll.program).collect();
    witnesses.sort_unstable();
    witnesses.dedup();
    let has_others = usual_polls().any(|poll| accepts_gzip(&poll));
    Compression::NotSeen { witnesses: if has_others { witnesses.len() } else { 0 } }
}

fn missing_since(polls: &[Poll]) -> Option<u32> {
    let last_success = polls.iter().filter(|poll| poll.response.is_success()).map(|poll| poll.time).max();
    let not_found = polls.iter().filter(|poll| poll.response == Response::NotFound).map(|poll| poll.time);
    let since_then = not_found.filter(|&time| Some(time) > last_success);
    let (first, last) = (since_then.clone().min()?, since_then.max()?);
    (u64::from(last - first) >= DAY.as_secs()).then_some(first)
}
