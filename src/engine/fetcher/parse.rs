//! Decodes and splits a buffered response, once there is memory for that and for the commit that may follow.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;

use super::sniff::{BufferedResponse, Rejection, Requester};
use crate::config::Settings;
use crate::core::codec::{DecodeError, Received};
use crate::core::feed::{self, Document, DocumentSize, Fingerprints};
use crate::core::http::media::MediaType;
use crate::core::policy::baseline::OriginBaseline;
use crate::core::time::Time;
use crate::engine::memory::{LARGE_BODY, OutOfMemory, Reservation, WorkQueue};
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::Stage;
use crate::runtime::task::TaskError;
use crate::runtime::workers::Workers;

/// A feed as the origin sent it.
#[derive(Clone)]
pub struct FetchedFeed {
    pub headers: HeaderMap,
    pub fingerprints: Fingerprints,
    pub baseline: OriginBaseline,
    pub requested_at: Time,
    /// It is `None` if the bytes are those of the cached version, and so were not parsed; and after `release`.
    pub document: Option<Arc<Document>>,
    reservation: Option<Arc<Reservation>>,
}

impl FetchedFeed {
    /// Gives up the document and its memory. A holder must do so before it waits for other work on a document.
    pub fn release(&mut self) {
        (self.document, self.reservation) = (None, None);
    }
}

pub(super) enum ParseError {
    Rejected(Rejection),
    /// The body cannot be read or decoded.
    Broken(String),
}

impl From<TaskError> for ParseError {
    fn from(error: TaskError) -> Self {
        Self::Rejected(Rejection::Failed(error))
    }
}

impl From<OutOfMemory> for ParseError {
    fn from(error: OutOfMemory) -> Self {
        Self::Rejected(Rejection::OutOfMemory(error))
    }
}

impl From<DecodeError> for ParseError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::TooLarge => Self::Rejected(Rejection::TooLarge),
            DecodeError::Broken(_) => Self::Broken(error.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Parser {
    pub(super) work: WorkQueue,
    workers: Workers,
    clock: Clock,
}

impl Parser {
    pub fn new(work: WorkQueue, workers: Workers, clock: Clock) -> Self {
        Self { work, workers, clock }
    }

    pub(super) async fn parse(
        &self,
        response: &BufferedResponse,
        settings: &Settings,
        requester: Requester<'_>,
    ) -> Result<Box<FetchedFeed>, ParseError> {
        let (coding, limit, as_sent) = (response.coding, settings.max_feed_size, response.body.length());
        let cached = if let Requester::Fetcher { cached, .. } = requester { cached } else { None };
        let known = cached.and_then(|feed| feed.version.head()).map(|head| head.fingerprints);
        let mut size = cached.map(|feed| feed.status.document_size()).unwrap_or_default();
        let mut note_size = |found: DocumentSize| {
            size = size.max(found);
            requester.enter(if size.bytes >= LARGE_BODY as u64 { Stage::Local } else { Stage::Remote });
            size
        };
        // Only decoding shows the length, and only splitting the items. A far larger document than expected queues again.
        let (length, fingerprints, document, reservation) = loop {
            let expected = note_size(DocumentSize::of_bytes(as_sent));
            let mut reservation = self.work.reserve(expected, requester.max_wait(settings)).await?;
            let raw = response.body.load().await;
            let raw = raw.map_err(|error| ParseError::Broken(format!("the spool cannot be read: {error}")))?;
            let coded = raw.clone();
            let length = match coding {
                Received::Identity => as_sent,
                _ => self.workers.spawn(move || coding.decoded_length(&coded, limit)).await??,
            };
            if !self.work.extend(&mut reservation, note_size(DocumentSize::of_bytes(length))) {
                continue;
            }
            let (fingerprints, document) = self.split(response, raw, length, known, settings).await?;
            if self.work.extend(&mut reservation, note_size(document.as_ref().map(Document::size).unwrap_or_default()))
            {
                break (length, fingerprints, document.map(Arc::new), Some(Arc::new(reservation)));
            }
        };
        let (headers, hop_by_hop) = (&response.parts.headers, response.parts.extensions.get().copied());
        let baseline = OriginBaseline::of(headers, hop_by_hop.unwrap_or_default(), length, as_sent);
        let (headers, requested_at) = (headers.clone(), self.clock.now());
        Ok(Box::new(FetchedFeed { headers, fingerprints, baseline, requested_at, document, reservation }))
    }

    /// A body whose exact fingerprint is the `known` one is not split again.
    async fn split(
        &self,
        response: &BufferedResponse,
        raw: Bytes,
        length: usize,
        known: Option<Fingerprints>,
        settings: &Settings,
    ) -> Result<(Fingerprints, Option<Document>), ParseError> {
        let (coding, media) = (response.coding, MediaType::of(&response.parts.headers));
        let (ignore, max_items) = (Arc::clone(&settings.ignore), self.work.max_items(length));
        let split = move || {
            let plain: Bytes =
                if coding == Received::Identity { raw } else { coding.decode_exact(&raw, length)?.into() };
            if let Some(same) = known.filter(|known| known.exact == feed::exact_fingerprint(&plain, &media)) {
                return Ok((same, None));
            }
            match Document::split_up_to(plain, media, &ignore, max_items) {
                Ok(document) => Ok((document.fingerprints(), Some(document))),
                Err(unusable) => Err(ParseError::Rejected(Rejection::Unusable(unusable))),
            }
        };
        self.workers.spawn(split).await?
    }
}
