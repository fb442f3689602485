//! A feed in memory: all that a 304 needs, in about a kilobyte.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use bytes::Bytes;

use super::origin::SharedHeaders;
use super::target::Target;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::Fingerprints;
use crate::core::history::{LogHead, VersionId};
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{CurrentVersion, NoDelta};
use crate::core::policy::headers::{Compressible, ResponseHeaders};
use crate::core::policy::hints;
use crate::core::policy::key::{FeedId, Key, SiteId};
use crate::core::policy::status::FetchStatus;
use crate::core::policy::unshared::Unshared;
use crate::core::time::{MINUTE, Time};
use crate::net::upstream::Failure;
use crate::store::{FeedRecord, FetchState};

/// The bytes that the allocator and the cache add to a feed.
const OVERHEAD: usize = 256;

/// The version of a feed that is being served.
#[derive(Clone, Debug)]
pub enum Version {
    Committed(Committed),
    /// The store could not take it. It has no date, and its tag is never the base of a delta.
    Uncommitted(Box<Uncommitted>),
}

#[derive(Clone, Debug)]
pub struct Committed {
    pub id: VersionId,
    pub body: Digest,
    /// The `LogHead`, serialised to a third of its size, because only fetches need it.
    head: Box<[u8]>,
}

#[derive(Clone, Debug)]
pub struct Uncommitted {
    pub document: Bytes,
    pub fingerprints: Fingerprints,
    /// Other uncommitted documents were served before this one.
    pub follows_others: bool,
}

impl Version {
    pub fn committed(head: &LogHead) -> Self {
        let packed = postcard::to_stdvec(head).unwrap_or_default();
        Self::Committed(Committed { id: head.version_id(), body: head.body, head: packed.as_slice().into() })
    }

    pub fn uncommitted(document: Bytes, fingerprints: Fingerprints, follows_others: bool) -> Self {
        Self::Uncommitted(Box::new(Uncommitted { document, fingerprints, follows_others }))
    }

    pub fn fingerprints(&self) -> Option<Fingerprints> {
        match self {
            Self::Committed(_) => self.head().map(|head| head.fingerprints),
            Self::Uncommitted(uncommitted) => Some(uncommitted.fingerprints),
        }
    }

    /// The document's key in the `BodyCache`.
    pub fn body(&self) -> Digest {
        match self {
            Self::Committed(committed) => committed.body,
            Self::Uncommitted(uncommitted) => uncommitted.fingerprints.exact,
        }
    }

    pub fn id(&self) -> Option<VersionId> {
        if let Self::Committed(committed) = self { Some(committed.id) } else { None }
    }

    pub fn head(&self) -> Option<LogHead> {
        if let Self::Committed(committed) = self { postcard::from_bytes(&committed.head).ok() } else { None }
    }
}

/// A feed as of its last fetch. The next fetch replaces it whole, so reading it takes no lock.
#[derive(Debug)]
pub struct CachedFeed {
    pub key: Key,
    pub id: FeedId,
    pub site: SiteId,
    /// The generation of the origin under whose settings its headers were made.
    pub generation: u64,
    /// A hash of the key, the version and the generation. Whatever is derived from the feed is cached under it.
    pub digest: Digest,
    pub version: Version,
    pub status: FetchStatus,
    pub current: CurrentVersion,
    pub headers: Arc<SharedHeaders>,
    /// Another feed had these headers first, so they count towards that feed's weight.
    shares_headers: bool,
    /// The interval at which its responses tell readers to poll.
    pub hint: Option<Duration>,
    /// Why the last fetch got no response at all.
    pub unreachable: Option<Box<Failure>>,
    /// Why the last fetch got nothing to share, where it got a response.
    pub unshared: Option<Unshared>,
    last_read: AtomicI64,
    /// `status.asked_once`, until the next request.
    asked_once: AtomicBool,
    /// When a shared store was last asked whether this version is still current.
    last_check: AtomicI64,
}

impl CachedFeed {
    pub fn new(target: &Target, version: Version, state: FetchState) -> Self {
        let (mut headers, mut hint, head) = (state.headers.clone(), None, version.head());
        if let Some((polling, head)) = target.polling(&state).zip(head.as_ref()) {
            // Silence counts only up to the last good fetch, because a failing origin may hide new posts.
            hint = polling.interval(head, state.status.checked);
            if let Some(interval) = hint {
                hints::add_interval(&mut headers, interval);
            }
            if let Some(push) = polling.push(head) {
                hints::add_hub(&mut headers, &push);
            }
        }
        let (key, settings) = (&target.key, &target.settings);
        let compression = Compressible::of(settings.compress, state.status.baseline.is_compressed());
        let response = ResponseHeaders::new(&headers, &key.varies_by(), settings, compression);
        let current = match &head {
            Some(head) => CurrentVersion {
                tag: head.tag,
                date: Some(head.date),
                whole_only: NoDelta::of_document(head.opaque.is_some(), head.complete, response.no_transform),
                short_feed: head.short_feed(),
            },
            None => CurrentVersion {
                tag: Tag(Hasher::default().digest(version.body()).field("unlogged").finish().short()),
                date: None,
                whole_only: Some(NoDelta::StoreDown),
                short_feed: None,
            },
        };
        let mut digest = Hasher::default();
        digest.field(key.as_str()).number(target.origin.generation).number(current.tag.0);
        digest.number(current.date.unwrap_or_default().0.cast_unsigned()).number(head.map_or(0, |head| head.seq));
        let (headers, shares_headers) =
            target.origin.intern(SharedHeaders { origin: state.headers.iter().collect(), response });
        Self {
            key: key.clone(),
            id: key.id(),
            site: key.site(),
            generation: target.origin.generation,
            digest: digest.finish(),
            last_read: AtomicI64::new(state.status.last_read.0),
            asked_once: AtomicBool::new(state.status.asked_once),
            last_check: AtomicI64::new(0),
            unreachable: None,
            unshared: None,
            status: state.status,
            hint,
            version,
            current,
            headers,
            shares_headers,
        }
    }

    pub fn from_record(target: &Target, record: FeedRecord) -> Self {
        Self::new(target, Version::committed(&record.head), record.state)
    }

    pub fn fetch_state(&self) -> FetchState {
        let status = FetchStatus { asked_once: self.asked_once.load(Ordering::Relaxed), ..self.status.clone() };
        FetchState { status, headers: self.headers.origin.to_map() }
    }

    /// Whether the origin has stopped serving a public feed here, so that requests pass through.
    pub fn is_suspended(&self) -> bool {
        self.status.suspended.is_some()
    }

    pub fn last_read(&self) -> Time {
        Time(self.last_read.load(Ordering::Relaxed))
    }

    /// Notes a request that found the feed in the cache, and returns whether it is the feed's second.
    pub fn mark_requested(&self, now: Time) -> bool {
        self.mark_read(now);
        self.asked_once.load(Ordering::Relaxed) && self.asked_once.swap(false, Ordering::Relaxed)
    }

    pub fn mark_read(&self, now: Time) {
        // Writing at every request would make the cores fight over this cache line.
        if !now.is_within(MINUTE, self.last_read()) {
            self.last_read.store(now.0, Ordering::Relaxed);
        }
    }

    pub(super) fn last_check(&self) -> Time {
        Time(self.last_check.load(Ordering::Relaxed))
    }

    pub(super) fn mark_checked(&self, now: Time) {
        self.last_check.store(now.0, Ordering::Relaxed);
    }

    /// Its size in memory, in bytes.
    pub(super) fn weight(&self) -> usize {
        let version = match &self.version {
            Version::Committed(committed) => committed.head.len(),
            Version::Uncommitted(uncommitted) => uncommitted.document.len(),
        };
        let headers = if self.shares_headers { 0 } else { self.headers.weight() };
        size_of::<Self>() + OVERHEAD + self.key.as_str().len() + version + headers
    }
}
