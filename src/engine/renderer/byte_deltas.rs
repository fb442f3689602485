//! Byte deltas from an earlier document, which is rebuilt from the stored patches.

use std::sync::Arc;

use bytes::Bytes;

use super::documents::Documents;
use crate::core::codec;
use crate::core::digest::Hasher;
use crate::core::http::coding::Offer;
use crate::core::http::dictionary::Diff;
use crate::engine::cache::EncodedBody;
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::store::{DiffBase, StoreError};

pub struct ByteDeltas(pub Arc<Documents>);

impl ByteDeltas {
    /// Returns the smallest delta in any of `forms`, or `None` if the base is no longer stored.
    pub async fn smallest(
        &self,
        feed: &CachedFeed,
        base: DiffBase,
        forms: &[Diff],
    ) -> Result<Option<(Diff, Bytes)>, EngineError> {
        let (compressor, mut documents, mut found) = (&self.0.compressor, None, Vec::new());
        for &form in forms {
            let mut digest = Hasher::default();
            match base {
                DiffBase::Tag(tag) => digest.number(tag.0),
                DiffBase::Dictionary(hash) => digest.bytes(&hash.0),
            };
            let digest = digest.digest(feed.digest).field(form.name()).finish();
            let body = match compressor.cached(digest, Offer::IDENTITY) {
                Some(body) => Some(body),
                None => {
                    if documents.is_none() {
                        documents = self.base_and_current(feed, base).await?;
                    }
                    let Some((base, current)) = documents.clone() else { return Ok(None) };
                    let size = base.len().max(current.len());
                    // A failure is cached as an empty body, so that it is not repeated.
                    let diff = move |effort| {
                        EncodedBody::plain(codec::diff(&base, &current, form, effort).unwrap_or_default().into())
                    };
                    compressor.encode((digest, Offer::IDENTITY), size, Arc::new(diff)).await.ok()
                }
            };
            found.extend(body.filter(|body| !body.bytes.is_empty()).map(|body| (form, body.bytes)));
        }
        Ok(found.into_iter().min_by_key(|(_, bytes)| bytes.len()))
    }

    async fn base_and_current(&self, feed: &CachedFeed, base: DiffBase) -> Result<Option<(Bytes, Bytes)>, EngineError> {
        let Some(at) = feed.version.id() else { return Ok(None) };
        let patches = match self.0.log.patches_back_to(&feed.key, at, base).await {
            Ok(Some(patches)) => patches,
            Err(StoreError::VersionConflict) => return Err(EngineError::CONFLICT),
            Ok(None) | Err(_) => return Ok(None),
        };
        let current = self.0.plain(feed).await?;
        let later = current.clone();
        let undo =
            move || patches.iter().try_fold(later, |later, patch| codec::unpatch(&later, patch).map(Bytes::from));
        // After a panic, which is logged, the reader can still have a delta of items or the whole feed.
        let Ok(Ok(base)) = self.0.workers.spawn(undo).await else { return Ok(None) };
        Ok(Some((base, current)))
    }
}
