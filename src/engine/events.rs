//! How the jobs and the statistics hear of fetches, without the engine knowing them.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::feed::CachedFeed;
use super::fetcher::FetchedFeed;
use super::target::Target;
use crate::core::policy::key::Key;
use crate::core::policy::unshared::Unshared;

#[derive(Clone, Copy)]
pub enum FeedEvent<'a> {
    /// A request of our own is about to go to an origin.
    OriginRequested,
    /// A fetch has ended, well or badly, and `after` is in the cache. `title` is known if a document was parsed.
    Fetched { target: &'a Target, before: Option<&'a CachedFeed>, after: &'a CachedFeed, title: Option<&'a str> },
    /// No fetch was needed, because the store had the result of another node's.
    Loaded { target: &'a Target, feed: &'a CachedFeed },
    /// A feed has passed through unshared. This comes once a day, and the target's key has no token.
    Unshared { target: &'a Target, cause: Unshared, document: Option<&'a FetchedFeed> },
    /// All that was stored under this key is gone.
    Removed(&'a Key),
}

pub trait FeedListener: Send + Sync {
    /// Readers may be waiting for the fetch, so this must not block.
    fn on_event(self: Arc<Self>, event: FeedEvent<'_>);
}

/// The listeners are held weakly, because most of them hold the engine's parts in turn.
#[derive(Default)]
pub struct Listeners(RwLock<Vec<Weak<dyn FeedListener>>>);

impl Listeners {
    pub fn add(&self, listener: &Arc<impl FeedListener + 'static>) {
        self.0.write().push(Arc::<_>::downgrade(listener) as _);
    }

    pub(super) fn emit(&self, event: FeedEvent<'_>) {
        self.0.read().iter().filter_map(Weak::upgrade).for_each(|listener| listener.on_event(event));
    }
}
