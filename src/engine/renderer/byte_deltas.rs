//! Byte deltas from an earlier document, which is rebuilt from the stored patches.

use std::sync::Arc;

use bytes::Bytes;

use super::documents::Documents;
use crate::core::codec;
use crate::core::digest::{Digest, Hasher};
use crate::core::http::coding::Offer;
use crate::core::http::dictionary::Diff;
use crate::engine::cache::EncodedBody;
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::engine::memory::MAX_WAIT;
use crate::runtime::single_flight::SingleFlight;
use crate::store::{DiffBase, StoreError};

pub struct ByteDeltas {
    in_flight: SingleFlight<Digest, Result<Option<Bytes>, EngineError>>,
    documents: Arc<Documents>,
}

impl ByteDeltas {
    pub fn new(documents: Arc<Documents>) -> Self {
        Self { in_flight: SingleFlight::default(), documents }
    }

    /// Returns the smallest delta in any of `forms`, or `None` if the base is no longer stored.
    pub async fn smallest(
        &self,
        feed: &Arc<CachedFeed>,
        base: DiffBase,
        forms: &[Diff],
    ) -> Result<Option<(Diff, Bytes)>, EngineError> {
        let mut found = Vec::new();
        for &form in forms {
            let mut digest = Hasher::default();
            match base {
                DiffBase::Tag(tag) => digest.number(tag.0),
                DiffBase::Dictionary(hash) => digest.bytes(&hash.0),
            };
            let digest = digest.digest(feed.digest).field(form.name()).finish();
            let bytes = match self.documents.compressor.cached(digest, Offer::IDENTITY) {
                Some(body) => body.bytes,
                None => {
                    let make = |_| make(Arc::clone(&self.documents), Arc::clone(feed), base, form, digest);
                    let Some(bytes) = self.in_flight.join(&digest, make).result().await?? else { return Ok(None) };
                    bytes
                }
            };
            found.extend((!bytes.is_empty()).then_some((form, bytes)));
        }
        Ok(found.into_iter().min_by_key(|(_, bytes)| bytes.len()))
    }
}

/// A delta that cannot be made is empty, and is cached so that the attempt is not repeated.
async fn make(
    documents: Arc<Documents>,
    feed: Arc<CachedFeed>,
    base: DiffBase,
    form: Diff,
    digest: Digest,
) -> Result<Option<Bytes>, EngineError> {
    let size = feed.status.document_size();
    let _reservation = match documents.work.try_reserve(size) {
        Some(reservation) => reservation,
        // A made-up base must take no place in the queue.
        None if patches(&documents, &feed, base).await?.is_none() => return Ok(None),
        None => documents.work.reserve(size, MAX_WAIT).await?,
    };
    let Some(patches) = patches(&documents, &feed, base).await? else { return Ok(None) };
    let current = documents.plain(&feed).await?;
    let later = current.clone();
    let undo = move || patches.iter().try_fold(later, |later, patch| codec::unpatch(&later, patch).map(Bytes::from));
    // After a panic, which is logged, the reader can still have a delta of items or the whole feed.
    let Ok(Ok(base)) = documents.workers.spawn(undo).await else { return Ok(None) };
    let length = base.len().max(current.len());
    let diff = move |effort| EncodedBody::plain(codec::diff(&base, &current, form, effort).unwrap_or_default().into());
    let body = documents.compressor.encode((digest, Offer::IDENTITY), length, Arc::new(diff)).await;
    Ok(Some(body.map(|body| body.bytes).unwrap_or_default()))
}

async fn patches(
    documents: &Documents,
    feed: &CachedFeed,
    base: DiffBase,
) -> Result<Option<Vec<Vec<u8>>>, EngineError> {
    let Some(at) = feed.version.id() else { return Ok(None) };
    match documents.log.patches_back_to(&feed.key, at, base).await {
        Err(StoreError::VersionConflict) => Err(EngineError::CONFLICT),
        patches => Ok(patches.ok().flatten()),
    }
}
