//! What we know about each URL, in memory.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ahash::RandomState;
use http::HeaderName;

use super::Proxy;
use super::kept::{Feed, Version};
use super::target::Target;
use super::visit::Visit;
use crate::core::digest::Digest;
use crate::core::policy::key::{Key, is_keyed};
use crate::core::policy::status::FetchStatus;
use crate::core::time::{DAY, Time};
use crate::runtime::cache::Cache;
use crate::store::{StoreError, Stored};

const MOST_OTHERS: u64 = 100_000;
/// After this, a URL that held no feed is looked at afresh.
const OTHERS_LAST: Duration = Duration::from_secs(600);
/// Long enough for the slowest readers to come back.
const WAITING_LASTS: Duration = Duration::from_secs(7 * DAY.as_secs());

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
    pub fn after_trouble(status: &FetchStatus) -> Self {
        status.trouble.as_ref().and_then(|trouble| trouble.not_before).map_or(Self::Unsettled, Self::Busy)
    }
}

pub struct Directory {
    feeds: Cache<Key, Known>,
    capacity: u64,
    /// Apart from the feeds, so that a crawl of the site cannot push those out. They go by a salted hash of their keys.
    others: Cache<u64, (Other, Time)>,
    salt: RandomState,
}

impl Directory {
    pub fn new(capacity: u64) -> Self {
        Self { feeds: Cache::default(), capacity, others: Cache::default(), salt: RandomState::new() }
    }

    pub fn weight(&self) -> u64 {
        self.feeds.weight()
    }

    pub fn get(&self, key: &Key) -> Option<Known> {
        self.feeds.with(key, |known| known.clone())
    }

    fn put_if(&self, key: Key, known: Known, may_replace: impl FnOnce(Option<&Known>) -> bool) {
        let weight = if let Known::Feed(feed) = &known { feed.weight() } else { key.as_str().len() + 400 };
        self.feeds.insert_if(key, known, weight, may_replace);
        self.feeds.shrink_to(self.capacity);
    }

    pub fn put(&self, feed: impl Into<Arc<Feed>>) -> Arc<Feed> {
        let feed = feed.into();
        self.put_if(feed.key.clone(), Known::Feed(Arc::clone(&feed)), |_| true);
        if !feed.is_suspended() {
            self.others.remove(&self.salt.hash_one(&feed.key));
        }
        feed
    }

    /// Makes a feed over for a configuration that was reloaded, unless a fetch replaces it first.
    pub fn renew(&self, feed: &Arc<Feed>, target: &Target) -> Arc<Feed> {
        let mut renewed = Feed::new(target, feed.version.clone(), feed.notes());
        renewed.unreachable.clone_from(&feed.unreachable);
        renewed.note_reader(feed.last_read());
        let renewed = Arc::new(renewed);
        let is_same = |kept: Option<&Known>| matches!(kept, Some(Known::Feed(kept)) if Arc::ptr_eq(kept, feed));
        self.put_if(feed.key.clone(), Known::Feed(Arc::clone(&renewed)), is_same);
        renewed
    }

    pub fn forget_others(&self) {
        self.others.remove_where(|_, _| true);
    }

    pub fn put_varies(&self, key: Key, names: Vec<HeaderName>) {
        self.put_if(key, Known::Varies(names.into()), |_| true);
    }

    pub fn forget(&self, key: &Key) {
        self.feeds.remove(key);
    }

    /// Gives the keys that matched, and the names of the other feeds' documents. It looks at every entry.
    pub fn forget_all(&self, matches: impl Fn(&Key) -> bool) -> (Vec<Key>, HashSet<Digest>) {
        let (mut forgotten, mut documents) = (Vec::new(), HashSet::new());
        self.feeds.remove_where(|key, known| {
            let is_match = matches(key);
            if is_match {
                forgotten.push(key.clone());
            } else if let Known::Feed(feed) = known {
                documents.insert(feed.version.body());
            }
            is_match
        });
        (forgotten, documents)
    }

    pub fn other(&self, key: &Key, now: Time) -> Option<Other> {
        let (other, seen) = self.others.with(&self.salt.hash_one(key), |known| *known)?;
        let lasts = match other {
            Other::Busy(until) => until.since(seen),
            Other::Waiting => WAITING_LASTS,
            _ => OTHERS_LAST,
        };
        now.is_within(lasts, seen).then_some(other)
    }

    pub fn put_other(&self, key: &Key, other: Other, now: Time) {
        self.others.insert_if(self.salt.hash_one(key), (other, now), 1, |_| true);
        self.others.shrink_to(MOST_OTHERS);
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
                Known::Feed(Arc::new(Feed::new(target, Version::logged(&record.head), record.notes)))
            }
            Stored::Varies(names) => {
                Known::Varies(names.into_iter().filter(|name| is_keyed(name, &target.settings)).collect())
            }
        };
        // A fetch may have put a newer one there meanwhile.
        self.directory.put_if(target.key.clone(), known.clone(), |kept| kept.is_none());
        self.bodies.give_way();
        Ok(self.directory.get(&target.key).or(Some(known)))
    }
}
