//! The split document from which deltas and views are made. All that are wanted at once share one load of it.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::documents::Documents;
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::feed::{Document, DocumentSize};
use crate::core::history::{Contents, Departed, LogHead, Removal, StoredDocument};
use crate::core::http::coding::Offer;
use crate::engine::cache::{EncodedBody, Epoch};
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::engine::memory::{MAX_WAIT, OutOfMemory, Reservation};
use crate::runtime::single_flight::SingleFlight;
use crate::store::StoreError;

/// Which document is split.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The one that is served.
    Deltas,
    /// The origin's last with items. Our hints and the hub's link would change finished pages whenever they change.
    Views,
}

pub struct Source {
    pub head: LogHead,
    pub contents: Contents,
    /// It is `None` if the stored document is no feed under today's settings.
    pub document: Option<Document>,
    _reservation: Reservation,
}

/// A source's reservation has room for one result, so its users take turns.
type SharedSource = Arc<Mutex<Source>>;
pub type SourceGuard = OwnedMutexGuard<Source>;

pub struct Sources {
    loads: SingleFlight<(Digest, Epoch, Purpose), Result<SharedSource, EngineError>>,
    pub documents: Arc<Documents>,
}

impl Sources {
    pub fn new(documents: Arc<Documents>) -> Self {
        Self { loads: SingleFlight::default(), documents }
    }

    pub async fn lock(
        &self,
        feed: &Arc<CachedFeed>,
        purpose: Purpose,
        settings: &Arc<Settings>,
    ) -> Result<SourceGuard, EngineError> {
        let key = (feed.digest, self.documents.bodies.epoch(), purpose);
        let load = |_| load(Arc::clone(&self.documents), Arc::clone(feed), purpose, Arc::clone(settings));
        let source = self.loads.join(&key, load).result().await??;
        Ok(self.documents.clock.within(MAX_WAIT, source.lock_owned()).await.ok_or(OutOfMemory)?)
    }

    /// Counts the items that have been read from the log, and their copy in the result.
    pub fn charge(&self, departed: &[Departed]) -> Reservation {
        let items = departed.iter().flat_map(|each| match &each.removal {
            Removal::ScrolledOff(items) => items.as_slice(),
            Removal::Withdrawn(_) => &[],
        });
        self.documents.work.charge(2 * items.map(|item| item.bytes.len()).sum::<usize>())
    }

    /// Caches and compresses what was made from a source. The next user has to wait for that only if memory is short.
    pub async fn finish(
        &self,
        source: SourceGuard,
        epoch: Epoch,
        (digest, plain): (Digest, Bytes),
        codings: Offer,
    ) -> EncodedBody {
        self.documents.bodies.put_plain(epoch, digest, plain.clone());
        let _held = self.documents.work.try_reserve(DocumentSize::of_bytes(plain.len())).ok_or(source);
        self.documents.compressor.compress(digest, plain, codings).await
    }

    /// Compresses an earlier result in other codings, if it is still cached and there is memory now.
    pub async fn recode(&self, digest: Digest, codings: Offer) -> Option<EncodedBody> {
        let Documents { bodies, work, compressor, .. } = &*self.documents;
        let with_room = |plain: Bytes| Some((work.try_reserve(DocumentSize::of_bytes(plain.len()))?, plain));
        match bodies.get_plain(digest).and_then(with_room) {
            Some((_reservation, plain)) => Some(compressor.compress(digest, plain, codings).await),
            None => None,
        }
    }
}

async fn load(
    documents: Arc<Documents>,
    feed: Arc<CachedFeed>,
    purpose: Purpose,
    settings: Arc<Settings>,
) -> Result<SharedSource, EngineError> {
    let Some(head) = feed.version.head() else {
        let (store, cause) = ("of histories".to_owned(), "it lacks this version".to_owned());
        return Err(StoreError::Unavailable { store, cause }.into());
    };
    let reservation = documents.work.reserve(feed.status.document_size(), MAX_WAIT).await?;
    let contents = documents.log.contents(&feed.key, head.version_id()).await?;
    let split = move || {
        let (served, ignore) = (contents.document.clone(), &settings.ignore);
        let document = match (purpose, contents.anchor.clone().filter(|_| head.opaque.is_some())) {
            (Purpose::Deltas, _) => head.split(served, ignore).ok(),
            (Purpose::Views, Some(anchor)) => Document::split(anchor.bytes, anchor.media, ignore).ok(),
            (Purpose::Views, None) => head
                .without_additions(&served.bytes)
                .and_then(|bytes| head.split(StoredDocument { bytes, ..served }, ignore).ok()),
        };
        Arc::new(Mutex::new(Source { head, contents, document, _reservation: reservation }))
    };
    Ok(documents.workers.spawn(split).await?)
}
