//! The feeds that pass through unshared, so that the operator hears of them. They are kept without their tokens.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::events::{FeedEvent, FeedListener, Listeners};
use super::fetcher::FetchedFeed;
use super::target::Target;
use crate::core::policy::key::{FeedId, Key, parameter_name};
use crate::core::policy::redact;
use crate::core::policy::unshared::Unshared;
use crate::core::time::{DAY, Time};
use crate::runtime::clock::Clock;

/// Sites can make up feed URLs without end, so no more than this many are listed in a day.
const MAX_FEEDS: usize = 10_000;

#[derive(Clone)]
pub struct UnsharedFeed {
    /// It is made of what may be shown, so the feeds of all subscribers with a token have the same one.
    pub key: Key,
    pub cause: Unshared,
    /// When the log and the statistics were last told.
    reported: Time,
    seen: Time,
}

/// What shows that a URL has a feed.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    Document(&'a FetchedFeed),
    /// Its media type, or an earlier fetch.
    Indirect,
    /// Nothing does, so the request counts only for a feed that is listed already.
    None,
}

pub struct UnsharedFeeds {
    feeds: Mutex<LruCache<FeedId, UnsharedFeed>>,
    last_overflow: Mutex<Time>,
    listeners: Arc<Listeners>,
    clock: Clock,
}

impl UnsharedFeeds {
    pub fn new(listeners: Arc<Listeners>, clock: Clock) -> Self {
        Self { feeds: Mutex::new(LruCache::unbounded()), last_overflow: Mutex::default(), listeners, clock }
    }

    /// Notes a request that passed through, and returns the id under which the statistics count it. A feed that
    /// `is_stored` has been suspended, and the statistics know it already.
    pub fn note(&self, target: &Target, cause: Unshared, evidence: Evidence<'_>, is_stored: bool) -> Option<FeedId> {
        let (key, now) = (if is_stored { target.key.clone() } else { shown_key(target, cause) }, self.clock.now());
        let (id, mut feeds) = (key.id(), self.feeds.lock());
        if let Some(feed) = feeds.get_mut(&id) {
            feed.seen = now;
            if feed.cause == cause && now.is_within(DAY, feed.reported) {
                return Some(id);
            }
        } else if matches!(evidence, Evidence::None) || !self.make_room(&mut feeds, now) {
            return None;
        }
        feeds.put(id, UnsharedFeed { key: key.clone(), cause, reported: now, seen: now });
        drop(feeds);

        let message = format!("the feed is not shared, because {cause}. {}", cause.cure().advice);
        if cause.is_of_request() {
            tracing::info!(feed = %key, "{message}");
        } else {
            tracing::warn!(feed = %key, "{message}");
        }
        let document = if let Evidence::Document(document) = evidence { Some(document) } else { None };
        if !is_stored {
            self.listeners.emit(FeedEvent::Unshared { target: &Target { key, ..target.clone() }, cause, document });
        }
        Some(id)
    }

    fn make_room(&self, feeds: &mut LruCache<FeedId, UnsharedFeed>, now: Time) -> bool {
        if feeds.len() < MAX_FEEDS {
            return true;
        }
        if feeds.peek_lru().is_some_and(|(_, oldest)| !now.is_within(DAY, oldest.seen)) {
            return feeds.pop_lru().is_some();
        }
        let mut last_overflow = self.last_overflow.lock();
        if !now.is_within(DAY, *last_overflow) {
            *last_overflow = now;
            tracing::warn!("over {MAX_FEEDS} feeds passed through unshared in a day; the rest are not listed");
        }
        false
    }

    /// The feeds that passed through in the last day.
    pub fn recent(&self) -> Vec<UnsharedFeed> {
        let now = self.clock.now();
        self.feeds.lock().iter().map(|(_, feed)| feed).filter(|feed| now.is_within(DAY, feed.seen)).cloned().collect()
    }

    pub fn clear(&self) {
        self.feeds.lock().clear();
    }
}

impl FeedListener for UnsharedFeeds {
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>) {
        if let FeedEvent::Fetched { after: feed, .. } | FeedEvent::Loaded { feed, .. } = event
            && !feed.is_suspended()
        {
            self.feeds.lock().pop(&feed.id);
        }
    }
}

/// The feed's own key where that shows nothing secret, so that its figures stay with it once it is shared.
fn shown_key(target: &Target, cause: Unshared) -> Key {
    let (scheme, host, own) = target.key.url();
    let without_private_values = own.split_inclusive(['?', '&', ';']).map(|part| match part.split_once('=') {
        Some((name, _)) if target.settings.private_params.matches(&parameter_name(name)) => {
            format!("{name}=*{}", &part[part.trim_end_matches(['?', '&', ';']).len()..])
        }
        _ => part.to_owned(),
    });
    let shown = redact::target(&without_private_values.collect::<String>());
    if shown == own && !cause.is_of_request() {
        return target.key.clone();
    }
    Key::from_stored(&format!("{scheme}://{host}{shown}\nunshared:{}", cause.name()))
}
