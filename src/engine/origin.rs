//! One upstream of the configuration, with its connections and its limits on fetches.

use std::num::NonZero;
use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Body as _;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::health::{OriginHealth, ResponseCounts};
use crate::config::{Settings, Upstream};
use crate::core::http::fields::Fields;
use crate::core::policy::headers::ResponseHeaders;
use crate::core::time::Time;
use crate::net::body::Body;
use crate::net::upstream::{Client, Failure};
use crate::runtime::clock::Clock;

/// Background fetches get one in this many of `max_fetches`. The rest is for fetches that readers wait for.
const BACKGROUND_SHARE: usize = 4;
const RECENT_HEADERS: NonZero<usize> = NonZero::new(64).expect("not zero");

/// A feed's headers. Most feeds of a host have the same ones, and share one copy.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SharedHeaders {
    /// Those of the origin's headers that are stored.
    pub origin: Fields,
    pub response: ResponseHeaders,
}

impl SharedHeaders {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.origin.weight() + self.response.weight()
    }
}

pub struct Origin {
    pub upstream: Upstream,
    pub client: Client,
    pub health: Arc<OriginHealth>,
    pub responses: Arc<ResponseCounts>,
    pub fetches: Semaphore,
    /// Each origin has its own limit, so that one that hangs delays no other's background fetches.
    pub background_fetches: Semaphore,
    /// No other origin has had this number. A reload keeps the origin of an upstream that has not changed.
    pub generation: u64,
    recent_headers: Mutex<LruCache<Arc<SharedHeaders>, ()>>,
    clock: Clock,
}

impl Origin {
    /// `earlier` is the same site's origin from before a reload, whose health and counts go on.
    pub fn new(upstream: &Upstream, client: Client, earlier: Option<&Self>, clock: Clock, generation: u64) -> Self {
        Self {
            client,
            health: earlier.map(|earlier| Arc::clone(&earlier.health)).unwrap_or_default(),
            responses: earlier.map(|earlier| Arc::clone(&earlier.responses)).unwrap_or_default(),
            fetches: Semaphore::new(upstream.max_fetches),
            background_fetches: Semaphore::new(upstream.max_fetches.div_ceil(BACKGROUND_SHARE)),
            upstream: upstream.clone(),
            recent_headers: Mutex::new(LruCache::sparse(RECENT_HEADERS)),
            generation,
            clock,
        }
    }

    /// Sends a request, and notes what its result says of the origin's health.
    pub async fn send(&self, request: Request<Body>, settings: &Settings) -> Result<Response<Body>, Failure> {
        // An upload's wait may be the client's own doing.
        let mut pending = Pending { origin: self, since: request.body().is_end_stream().then(|| self.clock.now()) };
        let result = self.client.send(request, settings).await;
        pending.since = None;
        match &result {
            Ok(response) => self.health.note_response(response.status(), || self.clock.now()),
            Err(failure) => self.health.note_failure(failure, self.clock.now()),
        }
        result
    }

    /// Returns an equal copy that another feed uses, if there is a recent one, and whether there was.
    pub(super) fn intern(&self, headers: SharedHeaders) -> (Arc<SharedHeaders>, bool) {
        let (headers, mut recent) = (Arc::new(headers), self.recent_headers.lock());
        if let Some((equal, ())) = recent.get_key_value(&headers) {
            return (Arc::clone(equal), true);
        }
        recent.put(Arc::clone(&headers), ());
        (headers, false)
    }
}

/// A request that awaits its response. It is dropped with `since` set if its client leaves.
struct Pending<'a> {
    origin: &'a Origin,
    since: Option<Time>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let now = self.origin.clock.now();
            self.origin.health.note_abandoned(now.since(since), now);
        }
    }
}
