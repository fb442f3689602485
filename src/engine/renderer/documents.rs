//! A feed's whole document, from memory or from the store. Readers who want it at once share one load.

use std::sync::Arc;

use bytes::Bytes;

use super::compressor::Compressor;
use crate::core::codec::STRONG_LIMIT;
use crate::core::digest::Digest;
use crate::core::http::coding::{Coding, Offer};
use crate::core::http::tag::Variant;
use crate::engine::cache::{BodyCache, EncodedBody, Epoch};
use crate::engine::error::EngineError;
use crate::engine::feed::{CachedFeed, Version};
use crate::engine::memory::{Counted, MAX_WAIT, WorkQueue};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::SingleFlight;
use crate::runtime::workers::Workers;
use crate::store::{FeedLog, StoreError};

type EncodingKey = (Digest, Epoch, Offer);

pub struct Documents {
    pub(super) log: Arc<dyn FeedLog>,
    pub(super) bodies: Arc<BodyCache>,
    pub(super) compressor: Arc<Compressor>,
    pub(super) work: WorkQueue,
    pub(super) workers: Workers,
    pub(super) clock: Clock,
    /// These go by the feed's digest, since feeds with the same document may fare differently in the store.
    loads: SingleFlight<(Digest, Epoch), Result<Bytes, StoreError>>,
    encodings: SingleFlight<EncodingKey, Result<Counted<EncodedBody>, EngineError>>,
}

impl Documents {
    pub fn new(log: Arc<dyn FeedLog>, bodies: Arc<BodyCache>, work: WorkQueue, workers: Workers, clock: Clock) -> Self {
        let compressor = Arc::new(Compressor::new(bodies.clone(), workers.clone(), clock.clone()));
        let (loads, encodings) = (SingleFlight::default(), SingleFlight::default());
        Self { log, bodies, compressor, work, workers, clock, loads, encodings }
    }

    /// The caller must hold a reservation for the document.
    pub async fn plain(&self, feed: &CachedFeed) -> Result<Bytes, EngineError> {
        let (at, digest) = match &feed.version {
            Version::Uncommitted(uncommitted) => return Ok(uncommitted.document.clone()),
            Version::Committed(committed) => (committed.id, committed.body),
        };
        if let Some(plain) = self.bodies.get_plain(digest) {
            return Ok(plain);
        }
        let (log, bodies, key, epoch) = (self.log.clone(), self.bodies.clone(), feed.key.clone(), self.bodies.epoch());
        let load = async move {
            let plain = log.contents(&key, at).await?.document.bytes;
            bodies.put_plain(epoch, digest, plain.clone());
            Ok(plain)
        };
        Ok(self.loads.join(&(feed.digest, epoch), |_| load).result().await??)
    }

    pub(super) async fn encoded(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        codings: Offer,
    ) -> Result<EncodedBody, EngineError> {
        if let Some(body) = self.compressor.cached(feed.version.body(), codings) {
            return Ok(body);
        }
        if let (Version::Uncommitted(uncommitted), Offer::IDENTITY) = (&feed.version, codings) {
            return Ok(EncodedBody::plain(uncommitted.document.clone()));
        }
        let (this, shared) = (Arc::clone(self), Arc::clone(feed));
        let encode = |_| {
            Box::pin(async move {
                let body = this.encode(&shared, codings).await?;
                Ok(this.work.count(body.clone(), body.bytes.len(), shared.status.document_size()))
            })
        };
        Ok(self.encodings.join(&(feed.digest, self.bodies.epoch(), codings), encode).result().await??.value)
    }

    async fn encode(&self, feed: &CachedFeed, codings: Offer) -> Result<EncodedBody, EngineError> {
        let (digest, epoch, size) = (feed.version.body(), self.bodies.epoch(), feed.status.document_size());
        let _reservation = match self.bodies.get((digest, codings)) {
            // It is here to be compressed better, which is not worth a wait.
            Some(cached) => match self.work.try_reserve(size).filter(|_| size.bytes <= STRONG_LIMIT as u64) {
                Some(reservation) => reservation,
                None => return Ok(cached),
            },
            None => self.work.reserve(size, MAX_WAIT).await?,
        };
        // Under load, a document that has to be read from the store goes out in the gzip in which it is stored.
        if let Some(at) = feed.version.id()
            && codings.has(Coding::Gzip)
            && size.bytes <= STRONG_LIMIT as u64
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
