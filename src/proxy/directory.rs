//! What we know about each URL, in memory.

use std::collections::HashSet;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use lru::LruCache;
use moka::ops::compute::Op;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;

use super::Proxy;
use super::target::Target;
use super::visit::Visit;
use crate::digest::{Digest, Hasher};
use crate::feed::Marks;
use crate::history::Head;
use crate::policy::answer::{Current, NoDelta};
use crate::policy::heads::Heads;
use crate::policy::hints;
use crate::policy::key::{FeedId, Key, SiteId, is_keyed};
use crate::policy::status::Status;
use crate::protocol::date;
use crate::protocol::tag::Tag;
use crate::store::{Notes, StoreError, Stored};
use crate::time::{DAY, MINUTE, Time};
use crate::upstream::Failure;

const MOST_OTHERS: NonZero<usize> = NonZero::new(100_000).expect("not zero");
/// After this, a URL that held no feed is looked at afresh.
const OTHERS_LAST: Duration = Duration::from_secs(600);
/// Long enough for the slowest readers to come back.
const WAITING_LASTS: Duration = Duration::from_secs(7 * DAY.as_secs());
/// What a feed's entry costs beside its key, headers and any pinned document.
const FEED_OVERHEAD: usize = 2000;

/// The document in service.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Version {
    Logged(Head),
    /// The store could not take it. Its tag is never a base, and it has no date.
    Unlogged {
        document: Bytes,
        marks: Marks,
        /// Other unlogged documents were served before it.
        follows_others: bool,
    },
}

impl Version {
    pub fn marks(&self) -> &Marks {
        match self {
            Self::Logged(head) => &head.marks,
            Self::Unlogged { marks, .. } => marks,
        }
    }

    /// The name of the served document among the bodies.
    pub fn body(&self) -> Digest {
        self.head().map_or(self.marks().exact, |head| head.body)
    }

    pub fn head(&self) -> Option<&Head> {
        match self {
            Self::Logged(head) => Some(head),
            Self::Unlogged { .. } => None,
        }
    }
}

/// A feed as of its last fetch. The next fetch replaces it, so reading it takes no lock.
#[derive(Debug)]
pub struct Feed {
    pub key: Key,
    pub account: FeedId,
    pub site: SiteId,
    /// That of the configuration which its heads were made under.
    pub generation: u64,
    /// Stands for the key, the version and the configuration in other caches.
    pub id: Digest,
    pub version: Version,
    pub notes: Notes,
    pub current: Current,
    pub heads: Heads,
    pub last_modified: Option<HeaderValue>,
    /// The interval that its answers tell readers to poll at.
    pub hint: Option<Duration>,
    /// Why the last fetch got no answer at all.
    pub unreachable: Option<Failure>,
    last_read: AtomicI64,
    /// When a shared store was last asked whether this version is still current.
    last_check: AtomicI64,
}

impl Feed {
    pub fn new(target: &Target, version: Version, notes: Notes) -> Self {
        let (mut headers, mut hint) = (notes.headers.clone(), None);
        if let Some((polling, head)) = target.polling(&notes).zip(version.head()) {
            // While the origin fails, we don't know that the feed is silent.
            hint = polling.interval(head, notes.status.checked);
            if let Some(interval) = hint {
                hints::add_interval(&mut headers, interval);
            }
            if let Some(push) = polling.push(head) {
                hints::add_hub(&mut headers, &push);
            }
        }
        let heads = Heads::new(&headers, &target.key.varies_by(), &target.settings, target.settings.compress);
        let current = match &version {
            Version::Logged(head) => Current {
                tag: head.tag,
                date: Some(head.date),
                whole_only: NoDelta::of_document(head.opaque.is_some(), head.complete, heads.no_transform),
            },
            Version::Unlogged { marks, .. } => Current {
                tag: Tag(Hasher::default().digest(marks.exact).field("unlogged").finish().short()),
                date: None,
                whole_only: Some(NoDelta::StoreDown),
            },
        };
        let mut id = Hasher::default();
        id.field(target.key.as_str()).number(target.origin.generation).number(current.tag.0);
        id.number(current.date.unwrap_or_default().0.cast_unsigned()).number(version.head().map_or(0, |head| head.seq));
        Self {
            key: target.key.clone(),
            account: target.key.id(),
            site: target.key.site(),
            generation: target.origin.generation,
            id: id.finish(),
            last_modified: current.date.map(date::header),
            last_read: AtomicI64::new(notes.status.last_read.0),
            last_check: AtomicI64::new(0),
            unreachable: None,
            hint,
            version,
            notes,
            current,
            heads,
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.notes.status.suspended.is_some()
    }

    pub fn last_read(&self) -> Time {
        Time(self.last_read.load(Ordering::Relaxed))
    }

    pub fn note_reader(&self, now: Time) {
        // Writing at every request would make the cores fight over this cache line.
        if !now.is_within(MINUTE, self.last_read()) {
            self.last_read.store(now.0, Ordering::Relaxed);
        }
    }

    pub fn last_check(&self) -> Time {
        Time(self.last_check.load(Ordering::Relaxed))
    }

    pub fn note_check(&self, now: Time) {
        self.last_check.store(now.0, Ordering::Relaxed);
    }

    fn weight(&self) -> usize {
        let headers: usize =
            self.notes.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 200).sum();
        let pinned = if let Version::Unlogged { document, .. } = &self.version { document.len() } else { 0 };
        FEED_OVERHEAD + headers + pinned
    }
}

#[derive(Clone)]
pub enum Known {
    Feed(Arc<Feed>),
    /// The feeds at this URL are keyed by these headers too.
    Varies(Arc<[HeaderName]>),
}

/// What we saw at a URL that we don't keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Other {
    /// An error, a redirect or a private answer, none of which says what comes next.
    Unsettled,
    /// Not a feed; with a hash of its media type.
    Page(u64),
    TooLarge,
    /// A feed, which we take on if it is asked for again and there is room.
    Waiting,
    /// Readers get a feed here, but our own fetch gets none that we may share.
    Unshared,
    /// Our own fetch hangs, or was told to wait; there is no point in another until then.
    Busy(Time),
}

impl Other {
    pub fn after_trouble(status: &Status) -> Self {
        status.trouble.as_ref().and_then(|trouble| trouble.not_before).map_or(Self::Unsettled, Self::Busy)
    }
}

pub struct Directory {
    feeds: Cache<Key, Known>,
    /// Apart from the feeds, so that a crawl of the site cannot push those out.
    others: Mutex<LruCache<u64, (Other, Time)>>,
}

fn short(key: &Key) -> u64 {
    Digest::of(key.as_str().as_bytes()).short()
}

impl Directory {
    pub fn new(capacity: u64) -> Self {
        let weigh = |key: &Key, known: &Known| {
            let weight = if let Known::Feed(feed) = known { feed.weight() } else { 400 };
            u32::try_from(key.as_str().len() + weight).unwrap_or(u32::MAX)
        };
        let feeds =
            Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru()).weigher(weigh).build();
        Self { feeds, others: Mutex::new(LruCache::sparse(MOST_OTHERS)) }
    }

    pub fn get(&self, key: &Key) -> Option<Known> {
        self.feeds.get(key)
    }

    pub fn put(&self, feed: impl Into<Arc<Feed>>) -> Arc<Feed> {
        let feed = feed.into();
        // Only writes of this kind take turns with those of `renew`.
        self.feeds.entry_by_ref(&feed.key).and_upsert_with(|_| Known::Feed(Arc::clone(&feed)));
        if !feed.is_suspended() {
            self.others.lock().pop(&short(&feed.key));
        }
        feed
    }

    /// Makes a feed over for a configuration that was reloaded, unless a fetch replaces it first.
    pub fn renew(&self, feed: &Arc<Feed>, target: &Target) -> Arc<Feed> {
        let renewed = Feed {
            unreachable: feed.unreachable.clone(),
            ..Feed::new(target, feed.version.clone(), feed.notes.clone())
        };
        renewed.note_reader(feed.last_read());
        let renewed = Arc::new(renewed);
        self.feeds.entry_by_ref(&feed.key).and_compute_with(|entry| match entry.map(moka::Entry::into_value) {
            Some(Known::Feed(kept)) if Arc::ptr_eq(&kept, feed) => Op::Put(Known::Feed(Arc::clone(&renewed))),
            _ => Op::Nop,
        });
        renewed
    }

    pub fn forget_others(&self) {
        self.others.lock().clear();
    }

    pub fn put_varies(&self, key: Key, names: Vec<HeaderName>) {
        self.feeds.insert(key, Known::Varies(names.into()));
    }

    pub fn forget(&self, key: &Key) {
        self.feeds.invalidate(key);
    }

    /// Gives the keys that matched, and the names of the other feeds' documents. It looks at every entry.
    pub fn forget_all(&self, matches: impl Fn(&Key) -> bool) -> (Vec<Key>, HashSet<Digest>) {
        let (mut forgotten, mut documents) = (Vec::new(), HashSet::new());
        for (key, known) in &self.feeds {
            if matches(&key) {
                self.forget(&key);
                forgotten.push(Key::clone(&key));
            } else if let Known::Feed(feed) = known {
                documents.insert(feed.version.body());
            }
        }
        self.feeds.run_pending_tasks();
        (forgotten, documents)
    }

    pub fn other(&self, key: &Key, now: Time) -> Option<Other> {
        let short = short(key);
        let (other, seen) = *self.others.lock().get(&short)?;
        let lasts = match other {
            Other::Busy(until) => until.since(seen),
            Other::Waiting => WAITING_LASTS,
            _ => OTHERS_LAST,
        };
        now.is_within(lasts, seen).then_some(other)
    }

    pub fn put_other(&self, key: &Key, other: Other, now: Time) {
        let short = short(key);
        self.others.lock().put(short, (other, now));
    }
}

impl Proxy {
    /// The key that a request asks for, and what is known of it.
    pub(super) async fn resolve(&self, visit: &Visit, unvaried: &Key) -> (Key, Option<Known>) {
        let known = self.look_up(visit, unvaried).await;
        let Some(Known::Varies(names)) = &known else { return (unvaried.clone(), known) };
        let key = unvaried.varied(names, &visit.request.headers);
        let known = self.look_up(visit, &key).await;
        (key, known)
    }

    async fn look_up(&self, visit: &Visit, key: &Key) -> Option<Known> {
        let known = self.directory.get(key);
        if known.is_some() || self.directory.other(key, self.clock.now()).is_some() {
            return known;
        }
        Box::pin(self.known(&visit.target(key.clone()))).await.unwrap_or_else(|error| {
            tracing::error!(feed = %key, "{error}");
            None
        })
    }

    /// False once it has been erased or forgotten.
    pub(super) async fn still_keeps(&self, target: &Target) -> bool {
        !matches!(self.known(target).await, Ok(None))
    }

    /// From memory, or else from the store.
    pub(super) async fn known(&self, target: &Target) -> Result<Option<Known>, StoreError> {
        if let Some(known) = self.directory.get(&target.key) {
            return Ok(Some(known));
        }
        let known = match self.store.load(&target.key).await? {
            Stored::Nothing => return Ok(None),
            Stored::Feed(record) => {
                Known::Feed(Arc::new(Feed::new(target, Version::Logged(record.head), record.notes)))
            }
            Stored::Varies(names) => {
                Known::Varies(names.into_iter().filter(|name| is_keyed(name, &target.settings)).collect())
            }
        };
        // A fetch may have put a newer one there meanwhile.
        Ok(Some(self.directory.feeds.entry_by_ref(&target.key).or_insert(known).into_value()))
    }
}
