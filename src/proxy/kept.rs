//! A feed in memory: all that a 304 needs, in about a kilobyte.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bytes::Bytes;

use super::target::Target;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::Fingerprints;
use crate::core::history::{LogHead, VersionId};
use crate::core::http::fields::Fields;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{CurrentVersion, NoDelta};
use crate::core::policy::headers::ResponseHeaders;
use crate::core::policy::hints;
use crate::core::policy::key::{FeedId, Key, SiteId};
use crate::core::policy::status::FetchStatus;
use crate::core::time::{MINUTE, Time};
use crate::net::upstream::Failure;
use crate::store::FetchState;

/// What the allocator and the directory add to a feed.
const OVERHEAD: usize = 256;

/// The document in service.
#[derive(Clone, Debug)]
pub enum Version {
    Logged(Logged),
    /// The store could not take it. Its tag is never a base, and it has no date.
    Unlogged(Box<Unlogged>),
}

#[derive(Clone, Debug)]
pub struct Logged {
    pub at: VersionId,
    pub body: Digest,
    /// Only fetches need the rest, which is a third of the size like this.
    head: Box<[u8]>,
}

#[derive(Clone, Debug)]
pub struct Unlogged {
    pub document: Bytes,
    pub fingerprints: Fingerprints,
    /// Other unlogged documents were served before it.
    pub follows_others: bool,
}

impl Version {
    pub fn logged(head: &LogHead) -> Self {
        Self::Logged(Logged {
            at: head.version_id(),
            body: head.body,
            head: postcard::to_stdvec(head).unwrap_or_default().as_slice().into(),
        })
    }

    pub fn unlogged(document: Bytes, fingerprints: Fingerprints, follows_others: bool) -> Self {
        Self::Unlogged(Box::new(Unlogged { document, fingerprints, follows_others }))
    }

    pub fn fingerprints(&self) -> Option<Fingerprints> {
        match self {
            Self::Logged(_) => self.head().map(|head| head.fingerprints),
            Self::Unlogged(unlogged) => Some(unlogged.fingerprints),
        }
    }

    /// The name of the served document among the bodies.
    pub fn body(&self) -> Digest {
        match self {
            Self::Logged(logged) => logged.body,
            Self::Unlogged(unlogged) => unlogged.fingerprints.exact,
        }
    }

    pub fn version_id(&self) -> Option<VersionId> {
        if let Self::Logged(logged) = self { Some(logged.at) } else { None }
    }

    pub fn head(&self) -> Option<LogHead> {
        if let Self::Logged(logged) = self { postcard::from_bytes(&logged.head).ok() } else { None }
    }
}

/// A feed's headers, which most feeds of a host have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Dress {
    /// The origin's lasting headers.
    pub origin: Fields,
    pub heads: ResponseHeaders,
}

impl Dress {
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.origin.weight() + self.heads.weight()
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
    pub status: FetchStatus,
    pub current: CurrentVersion,
    pub dress: Arc<Dress>,
    /// Some other feed had that first.
    shares_dress: bool,
    /// The interval that its answers tell readers to poll at.
    pub hint: Option<Duration>,
    /// Why the last fetch got no answer at all.
    pub unreachable: Option<Box<Failure>>,
    last_read: AtomicI64,
    /// When a shared store was last asked whether this version is still current.
    last_check: AtomicI64,
}

impl Feed {
    pub fn new(target: &Target, version: Version, notes: FetchState) -> Self {
        let (mut headers, mut hint, head) = (notes.headers.clone(), None, version.head());
        if let Some((polling, head)) = target.polling(&notes).zip(head.as_ref()) {
            // While the origin fails, we don't know that the feed is silent.
            hint = polling.interval(head, notes.status.checked);
            if let Some(interval) = hint {
                hints::add_interval(&mut headers, interval);
            }
            if let Some(push) = polling.push(head) {
                hints::add_hub(&mut headers, &push);
            }
        }
        let heads = ResponseHeaders::new(&headers, &target.key.varies_by(), &target.settings, target.settings.compress);
        let current = match &head {
            Some(head) => CurrentVersion {
                tag: head.tag,
                date: Some(head.date),
                whole_only: NoDelta::of_document(head.opaque.is_some(), head.complete, heads.no_transform),
            },
            None => CurrentVersion {
                tag: Tag(Hasher::default().digest(version.body()).field("unlogged").finish().short()),
                date: None,
                whole_only: Some(NoDelta::StoreDown),
            },
        };
        let mut id = Hasher::default();
        id.field(target.key.as_str()).number(target.origin.generation).number(current.tag.0);
        id.number(current.date.unwrap_or_default().0.cast_unsigned()).number(head.map_or(0, |head| head.seq));
        let (dress, shares_dress) = target.origin.share(Dress { origin: notes.headers.iter().collect(), heads });
        Self {
            key: target.key.clone(),
            account: target.key.id(),
            site: target.key.site(),
            generation: target.origin.generation,
            id: id.finish(),
            last_read: AtomicI64::new(notes.status.last_read.0),
            last_check: AtomicI64::new(0),
            unreachable: None,
            status: notes.status,
            hint,
            version,
            current,
            dress,
            shares_dress,
        }
    }

    pub fn notes(&self) -> FetchState {
        FetchState { status: self.status.clone(), headers: self.dress.origin.to_map() }
    }

    pub fn is_suspended(&self) -> bool {
        self.status.suspended.is_some()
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

    /// In bytes of memory.
    pub fn weight(&self) -> usize {
        let version = match &self.version {
            Version::Logged(logged) => logged.head.len(),
            Version::Unlogged(unlogged) => unlogged.document.len(),
        };
        let dress = if self.shares_dress { 0 } else { self.dress.weight() };
        size_of::<Self>() + OVERHEAD + self.key.as_str().len() + version + dress
    }
}
