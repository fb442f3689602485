//! A feed's whole document, from memory or from the store. Deltas and views are made from it.

use std::sync::Arc;

use bytes::Bytes;

use super::compressor::Compressor;
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::tag::Variant;
use crate::engine::cache::{BodyCache, EncodedBody};
use crate::engine::feed::{CachedFeed, Version};
use crate::runtime::clock::Clock;
use crate::runtime::workers::Workers;
use crate::store::{FeedLog, StoreError};

pub struct Documents {
    pub(super) log: Arc<dyn FeedLog>,
    pub(super) bodies: Arc<BodyCache>,
    pub(super) compressor: Arc<Compressor>,
    pub(super) workers: Workers,
    pub(super) clock: Clock,
}

impl Documents {
    pub async fn plain(&self, feed: &CachedFeed) -> Result<Bytes, StoreError> {
        let committed = match &feed.version {
            Version::Uncommitted(uncommitted) => return Ok(uncommitted.document.clone()),
            Version::Committed(committed) => committed,
        };
        if let Some(plain) = self.bodies.get_plain(committed.body) {
            return Ok(plain);
        }
        let plain = self.log.contents(&feed.key, committed.id).await?.document.bytes;
        self.bodies.put_plain(self.bodies.epoch(), committed.body, plain.clone());
        Ok(plain)
    }

    pub(super) async fn encoded(&self, feed: &CachedFeed, codings: Offer) -> Result<EncodedBody, StoreError> {
        match self.compressor.cached(feed.version.body(), codings) {
            Some(body) => Ok(body),
            None => Box::pin(self.encode(feed, codings)).await,
        }
    }

    async fn encode(&self, feed: &CachedFeed, codings: Offer) -> Result<EncodedBody, StoreError> {
        let (digest, epoch) = (feed.version.body(), self.bodies.epoch());
        // Under load, a document that has to be read from the store goes out in the gzip in which it is stored.
        if let Some(at) = feed.version.id()
            && codings.has(Coding::Gzip)
            && self.bodies.get_plain(digest).is_none()
            && self.bodies.get((digest, codings)).is_none()
            && self.compressor.note_miss_and_is_busy()
            && let Some(gzip) = self.log.gzipped(&feed.key, at).await?
        {
            let body = EncodedBody { bytes: gzip, variant: Some(Variant { coding: Coding::Gzip, quick: true }) };
            self.bodies.put(epoch, (digest, codings), body.clone(), true);
            return Ok(body);
        }
        Ok(self.compressor.compress(digest, self.plain(feed).await?, codings).await)
    }
}
