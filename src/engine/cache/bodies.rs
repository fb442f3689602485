//! Documents, deltas and views in memory, plain and compressed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use crate::core::codec::{self, Effort};
use crate::core::digest::Digest;
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::tag::Variant;
use crate::runtime::cache::ShardedLru;

/// A quickly compressed body that has had this many hits is worth compressing strongly.
const POPULAR: u8 = 32;
/// The bytes that an entry takes beside its body.
const OVERHEAD: usize = 256;

/// A body, and its content coding.
#[derive(Clone, Debug)]
pub struct EncodedBody {
    pub bytes: Bytes,
    /// `None` stands for identity.
    pub variant: Option<Variant>,
}

impl EncodedBody {
    pub fn plain(bytes: Bytes) -> Self {
        Self { bytes, variant: None }
    }

    /// Falls back to the plain bytes where compression fails or gains nothing.
    pub fn compress(plain: &Bytes, coding: Coding, effort: Effort) -> Self {
        match codec::compress(plain, coding, effort) {
            Ok(encoded) if encoded.len() < plain.len() => {
                Self { bytes: encoded.into(), variant: Some(Variant { coding, quick: effort == Effort::Quick }) }
            }
            _ => Self::plain(plain.clone()),
        }
    }

    pub fn is_quick(&self) -> bool {
        self.variant.is_some_and(|variant| variant.quick)
    }
}

/// A count of erasures. Work that began in an earlier epoch may hold erased text, so its result is not cached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Epoch(u64);

/// A hash of what a body is made from, and the codings that a client accepts.
pub type BodyKey = (Digest, Offer);

struct CachedBody {
    body: EncodedBody,
    /// Hits are counted only while strong compression could improve on this body.
    hits: Option<u8>,
}

/// Holds the smallest coding for each key. Keys are hashes of content, so nothing here can be out of date.
pub struct BodyCache {
    entries: ShardedLru<BodyKey, CachedBody>,
    /// The limit for this cache and the `FeedCache` together.
    capacity: u64,
    taken_by_feeds: AtomicU64,
    epoch: AtomicU64,
}

impl BodyCache {
    pub fn new(capacity: u64) -> Self {
        Self { entries: ShardedLru::default(), capacity, taken_by_feeds: 0.into(), epoch: 0.into() }
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.epoch.load(Ordering::SeqCst))
    }

    /// Looks a body up without counting a hit.
    pub fn get(&self, key: BodyKey) -> Option<EncodedBody> {
        self.entries.with(&key, |cached| cached.body.clone())
    }

    pub fn get_plain(&self, digest: Digest) -> Option<Bytes> {
        self.get((digest, Offer::IDENTITY)).map(|body| body.bytes)
    }

    /// Looks a body up in order to send it. Once a quick body is popular and `can_improve` agrees, this reports one
    /// miss, so that the caller has it compressed again.
    pub fn hit(&self, key: BodyKey, can_improve: impl FnOnce() -> bool) -> Option<EncodedBody> {
        self.entries.with(&key, |cached| {
            cached.hits = cached.hits.map(|hits| hits.saturating_add(1));
            let is_due = cached.hits.take_if(|hits| *hits >= POPULAR && can_improve()).is_some();
            (!is_due).then(|| cached.body.clone())
        })?
    }

    /// `epoch` is the one in which the work on this body began.
    pub fn put(&self, epoch: Epoch, key: BodyKey, body: EncodedBody, may_improve: bool) {
        let weight = body.bytes.len() + OVERHEAD;
        // A body that can never fit must not evict all the others first.
        if weight as u64 <= self.capacity {
            let cached = CachedBody { body, hits: may_improve.then_some(0) };
            self.entries.insert_if(key, cached, weight, |_| epoch == self.epoch());
        }
        self.shrink();
    }

    pub fn put_plain(&self, epoch: Epoch, digest: Digest, plain: Bytes) {
        self.put(epoch, (digest, Offer::IDENTITY), EncodedBody::plain(plain), false);
    }

    pub(super) fn leave_room(&self, taken_by_feeds: u64) {
        self.taken_by_feeds.store(taken_by_feeds, Ordering::Relaxed);
        self.shrink();
    }

    /// Drops every body but `keep`. It visits every entry.
    pub(super) fn start_epoch(&self, keep: &HashSet<Digest>) {
        self.epoch.fetch_add(1, Ordering::SeqCst);
        self.entries.remove_where(|(digest, _), _| !keep.contains(digest));
    }

    fn shrink(&self) {
        self.entries.shrink_to(self.capacity.saturating_sub(self.taken_by_feeds.load(Ordering::Relaxed)));
    }
}
