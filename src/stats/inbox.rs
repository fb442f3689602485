//! Where entries wait, each thread's apart, so that requests don't queue for the book.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use ahash::{AHashMap, RandomState};
use parking_lot::Mutex;

use super::RequestSample;
use super::agent::Agent;
use super::book::{Book, Poll};

/// A thread books its entries in batches of this size, if the book is free.
const BATCH: usize = 128;
/// With this many, it waits for the book.
const MOST_WAITING: usize = 32 * BATCH;
const MOST_AGENTS: usize = 3500;

static THREADS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));

#[derive(Default)]
#[repr(align(128))]
struct Tray {
    polls: Vec<Poll>,
    /// By the hash of the header.
    agents: AHashMap<u64, Agent>,
}

pub struct Inbox {
    /// Random, and never stored.
    salt: RandomState,
    trays: Box<[Mutex<Tray>]>,
}

impl Inbox {
    pub fn new() -> Self {
        let trays = 2 * std::thread::available_parallelism().map_or(1, usize::from);
        Self { salt: RandomState::new(), trays: (0..trays).map(|_| Mutex::default()).collect() }
    }

    pub fn put(&self, entry: &RequestSample, book: &Mutex<Book>) {
        let header = entry.client.agent.as_ref().map_or(&[][..], |agent| agent.as_bytes());
        let hash = self.salt.hash_one(header);
        let tray = &mut *self.trays[THREAD.with(|thread| *thread) % self.trays.len()].lock();
        if tray.agents.len() >= MOST_AGENTS {
            tray.agents.clear();
        }
        let agent = *tray.agents.entry(hash).or_insert_with(|| Agent::of(header));
        let subscription = match agent.hosted {
            Some(hosted) => self.salt.hash_one((agent.name, hosted.listing, entry.feed)),
            None => self.salt.hash_one((household(entry.client.address), hash, entry.feed)),
        };
        tray.polls.push(Poll::of(entry, agent, subscription));
        if tray.polls.len().is_multiple_of(BATCH) {
            let book = if tray.polls.len() < MOST_WAITING { book.try_lock() } else { Some(book.lock()) };
            if let Some(mut book) = book {
                book.enter(&mut tray.polls);
            }
        }
    }

    pub fn empty_into(&self, book: &Mutex<Book>) {
        for tray in &self.trays {
            let polls = &mut tray.lock().polls;
            if !polls.is_empty() {
                book.lock().enter(polls);
            }
        }
    }
}

/// A machine changes the low half of its IPv6 address every day or so.
fn household(address: IpAddr) -> (bool, u64) {
    match address.to_canonical() {
        IpAddr::V4(address) => (false, address.to_bits().into()),
        IpAddr::V6(address) => (true, (address.to_bits() >> 64) as u64),
    }
}
