//! Commits a fetched document to the feed's log as a new version, before any reader sees its tag.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Settings;
use crate::core::codec;
use crate::core::feed::{Document, DocumentSize, Fingerprints, ItemId};
use crate::core::history::{self, Commit, Contents, DepartedRecord, Journal, LogHead, Previous, Rules, StoredDocument};
use crate::core::policy::key::Key;
use crate::core::policy::{pace, validation};
use crate::core::time::{SECOND, Time};
use crate::engine::cache::BodyCache;
use crate::engine::coordinator::Coordinator;
use crate::engine::error::EngineError;
use crate::engine::feed::{CachedFeed, Version};
use crate::engine::fetcher::FetchedFeed;
use crate::engine::store_health::StoreHealth;
use crate::engine::target::Target;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::Progress;
use crate::runtime::workers::Workers;
use crate::store::{FeedLog, FetchState, PatchChain, StateUpdate, StoreError, Stored};

/// A feed's patches may take as many bytes as its document, or this many if that is more.
const PATCH_ALLOWANCE: usize = 64 << 10;

/// How a document was fetched.
#[derive(Clone, Copy)]
pub(super) struct FetchNotes {
    pub since_last_fetch: Duration,
    /// It is a changed answer to a conditional fetch.
    pub is_unconfirmed: bool,
    /// Whether a conditional fetch would have missed a change in it. It is `None` where that counts for nothing.
    pub was_hidden: Option<bool>,
}

pub(super) enum CommitResult {
    /// The feed as it is to be served, uncommitted if the store failed.
    Feed(Box<CachedFeed>),
    /// The store failed, and there is no document to serve.
    Nothing,
    /// The document may be only a part of the feed, and was not committed.
    Unconfirmed,
}

/// A fetched document, and what its comparison with the log needs to know.
#[derive(Clone)]
struct NewDocument {
    /// It is `None` if the bytes are those of the cached version.
    document: Option<Arc<Document>>,
    fingerprints: Fingerprints,
    settings: Arc<Settings>,
    was_suspended: bool,
    /// Readers may have been given documents that the log never saw.
    was_bypassed: bool,
    notes: FetchNotes,
}

/// What the log holds before the commit.
struct LogState {
    head: LogHead,
    contents: Contents,
    /// The departed items that the new document names.
    former: Vec<DepartedRecord>,
}

pub struct Committer {
    pub health: Arc<StoreHealth>,
    log: Arc<dyn FeedLog>,
    bodies: Arc<BodyCache>,
    coordinator: Coordinator,
    workers: Workers,
    clock: Clock,
}

impl Committer {
    pub fn new(
        log: Arc<dyn FeedLog>,
        bodies: Arc<BodyCache>,
        coordinator: Coordinator,
        workers: Workers,
        clock: Clock,
    ) -> Self {
        Self { health: Arc::default(), log, bodies, coordinator, workers, clock }
    }

    pub(super) async fn commit(
        &self,
        target: &Target,
        before: Option<&CachedFeed>,
        mut state: FetchState,
        fetched: &FetchedFeed,
        notes: FetchNotes,
        progress: &Progress,
    ) -> CommitResult {
        let cached = before.map(|feed| &feed.version);
        let differs = |other: &Fingerprints| other.without_stamps != fetched.fingerprints.without_stamps;
        let was_bypassed = match cached {
            Some(Version::Uncommitted(served)) => served.follows_others || differs(&served.fingerprints),
            _ => false,
        };
        let new = NewDocument {
            document: fetched.document.clone(),
            fingerprints: fetched.fingerprints,
            settings: Arc::clone(&target.settings),
            was_suspended: before.is_some_and(CachedFeed::is_suspended),
            was_bypassed,
            notes,
        };

        let mut committed = match cached.and_then(Version::head) {
            Some(head) => self.append(target, &new, Some(head), &mut state, progress).await,
            None => Err(EngineError::CONFLICT),
        };
        if committed.as_ref().is_err_and(EngineError::is_conflict) {
            committed = match self.log.load(&target.key).await {
                // An older document must not go on top of another node's newer one.
                Ok(Stored::Feed(record))
                    if !was_bypassed && self.coordinator.is_overtaken(fetched.requested_at, &record) =>
                {
                    return CommitResult::Feed(Box::new(CachedFeed::from_record(target, *record)));
                }
                Ok(Stored::Feed(record)) => self.append(target, &new, Some(record.head), &mut state, progress).await,
                Ok(_) => self.append(target, &new, None, &mut state, progress).await,
                Err(error) => Err(error.into()),
            };
        }
        if let Err(EngineError::Store(error)) = &committed {
            self.health.note_failure(error, self.clock.now());
        }
        let version = match (committed, cached) {
            (Ok(Some(head)), _) => Version::committed(&head),
            (Ok(None), _) => return CommitResult::Unconfirmed,
            // Without the log there is nothing to compare with.
            (Err(_), _) if notes.is_unconfirmed => return CommitResult::Unconfirmed,
            (Err(error), Some(cached)) if cached.fingerprints().is_some_and(|cached| !differs(&cached)) => {
                tracing::error!(feed = %target.key, "{error}");
                cached.clone()
            }
            (Err(error), _) => {
                tracing::error!(feed = %target.key, "{error}; readers get the full feed, and this version is not in its history");
                let Some(document) = new.document else { return CommitResult::Nothing };
                Version::uncommitted(document.bytes.clone(), new.fingerprints, was_bypassed)
            }
        };
        CommitResult::Feed(Box::new(CachedFeed::new(target, version, state)))
    }

    /// Appends a version after `head` if the document is news, and returns the log's head. Returns `None` if
    /// the document needs confirming.
    async fn append(
        &self,
        target: &Target,
        new: &NewDocument,
        head: Option<LogHead>,
        state: &mut FetchState,
        progress: &Progress,
    ) -> Result<Option<LogHead>, EngineError> {
        let (key, rules, now) = (&target.key, target.rules(state), self.clock.now());
        let earlier = match head {
            Some(head) if !new.was_bypassed && !history::needs_commit(&head, &new.fingerprints, &rules, now) => {
                state.status.slow_down(new.notes.since_last_fetch, &target.settings, now);
                self.save_state(key, &Version::committed(&head), target.state_update(state.clone(), now)).await;
                return Ok(Some(head));
            }
            Some(head) => Some(self.read_log(key, head, new).await?),
            None => None,
        };
        let earlier_size = earlier.as_ref().map(|log| log.contents.document.bytes.len());
        let earlier_limit = earlier.as_ref().and_then(|log| log.head.window_limit());
        let (input, compared_at) = (new.clone(), self.clock.now());
        let compared = self.workers.spawn(move || compare(input, earlier.as_ref(), &rules, compared_at)).await?;
        let (commit, patch_chain, churn) = compared.ok_or(EngineError::CONFLICT)?;
        let (head, summary, document) = (commit.head.clone(), commit.summary, commit.contents.document.bytes.clone());
        // Of a document without items, whether empty or opaque, only the size can be compared.
        let has_items = summary.items > 0;
        let may_be_partial = match earlier_size {
            Some(size) if !has_items => document.len() < size,
            Some(_) => validation::may_be_partial(&summary),
            None => true,
        };
        if new.notes.is_unconfirmed && may_be_partial {
            return Ok(None);
        }

        // A version's date must rise, yet not be in the future (RFC 9110 §8.8.2.1), so a second version within one
        // second waits for the next. A longer wait would mean that the clock was set back.
        let early_by = commit.head.date.since(self.clock.now());
        if !early_by.is_zero() && early_by <= SECOND {
            let next_second = self.clock.sleep(early_by);
            progress.begin_last_step();
            next_second.await;
        }
        let (status, items) = (&mut state.status, new.document.as_deref().map_or(&[][..], Document::items));
        let median_date = pace::median_date(items, now);
        status.pace.note_version(&summary, median_date, new.notes.since_last_fetch, &target.settings, now);
        status.limit_pace(&target.settings, now);
        status.size = stored_size(&commit.contents, new.document.as_deref(), status.size);
        // An edit alone may be noise, such as a random id in the text, which the origin is right to keep from readers.
        let is_news = !has_items || summary.arrived + summary.scrolled_off + summary.withdrawn > 0;
        if let Some(was_hidden) = new.notes.was_hidden.filter(|_| is_news && new.document.is_some()) {
            status.validation.note_change(was_hidden, now);
        }
        self.log.append(key, commit, patch_chain, target.state_update(state.clone(), self.clock.now())).await?;
        self.health.note_version_stored();
        self.bodies.put_plain(self.bodies.epoch(), head.body, document);

        let history::ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, .. } = summary;
        tracing::info!(feed = %key, tag = %head.tag, items, arrived, edited, scrolled_off, withdrawn, "version {}", head.seq);
        if let Some(why) = head.opaque {
            tracing::warn!(feed = %key, "readers get the whole feed, which cannot be cut safely: {why}");
        }
        if let Some(limit) = head.window_limit().filter(|&limit| Some(limit) != earlier_limit) {
            tracing::warn!(feed = %key, "`window` is set, but {limit}");
        }
        if new.was_bypassed && earlier_size.is_some() {
            tracing::warn!(feed = %key, "readers were sent a version that the store lacks, so all items are sent again");
        }
        if let Some(churn) = churn {
            tracing::warn!(feed = %key, "new posts don't explain the feed's changes; {churn}");
        }
        if gap {
            let gaps = state.status.pace.gaps;
            tracing::warn!(feed = %key, gaps, "no item is left from the version before, so some may have been missed");
        }
        Ok(Some(head))
    }

    async fn read_log(&self, key: &Key, head: LogHead, new: &NewDocument) -> Result<LogState, StoreError> {
        let contents = self.log.contents(key, head.version_id()).await?;
        let live: HashSet<ItemId> = contents.live.iter().map(|live| live.id).collect();
        let mut named = Vec::new();
        if let Some(Ok(parsed)) = new.document.as_ref().map(|document| &document.parsed) {
            named.extend(parsed.items.iter().map(|item| item.id));
            named.extend(parsed.deletions.iter().map(|deletion| ItemId::named(&deletion.name)));
        }
        named.retain(|id| !live.contains(id));
        let former = self.log.find_departed(key, head.version_id(), named).await?;
        Ok(LogState { head, contents, former })
    }

    /// Saves what a fetch has changed where it brought no new version.
    pub(super) async fn save_state(&self, key: &Key, version: &Version, update: StateUpdate) {
        let Some(at) = version.id() else { return };
        match self.log.update(key, at, update).await {
            // The next commit meets the same conflict, and resolves it.
            Ok(()) | Err(StoreError::VersionConflict) => {}
            Err(error) => {
                self.health.note_failure(&error, self.clock.now());
                tracing::error!(feed = %key, "{error}");
            }
        }
    }

    pub(super) async fn remove(&self, key: &Key) -> Result<bool, StoreError> {
        self.log.remove(key).await
    }
}

/// A list has no live items, so its size is taken from `document`, or else stays as it was.
fn stored_size(contents: &Contents, document: Option<&Document>, earlier: DocumentSize) -> DocumentSize {
    let bytes = contents.document.bytes.len() + contents.anchor.as_ref().map_or(0, |anchor| anchor.bytes.len());
    let items = document.map_or(earlier, Document::size).items.max(contents.live.len() as u64);
    DocumentSize { bytes: bytes as u64, items }
}

/// Works out the next version, and any warning that the feed changes at every fetch. Returns `None` if the
/// document was not parsed and the log doesn't have it either.
fn compare(
    new: NewDocument,
    earlier: Option<&LogState>,
    rules: &Rules,
    now: Time,
) -> Option<(Commit, PatchChain, Option<String>)> {
    let NewDocument { document, fingerprints, settings, was_suspended, was_bypassed, .. } = new;
    let parse = |head: &LogHead, stored: StoredDocument| head.split(stored, &settings.ignore).ok();
    let document = document.or_else(|| {
        let LogState { head, contents, .. } =
            earlier.filter(|log| log.head.fingerprints.exact == fingerprints.exact)?;
        let bytes = head.without_additions(&contents.document.bytes)?;
        parse(head, StoredDocument { bytes, media: contents.document.media.clone() }).map(Arc::new)
    })?;
    let contents = earlier.map(|log| &log.contents);
    let anchor = earlier.and_then(|LogState { head, contents, .. }| match contents.anchor.clone() {
        Some(anchor) => Document::split(anchor.bytes, anchor.media, &settings.ignore).ok(),
        None => parse(head, contents.document.clone()),
    });
    let previous = earlier.map(|LogState { head, contents, former }| Previous {
        head,
        live: &contents.live,
        window: &contents.window,
        returns: &contents.returns,
        anchor: anchor.as_ref(),
        former,
        was_suspended,
        was_bypassed,
    });
    let mut commit = history::advance(previous, &document, fingerprints, rules, now);
    if document.is_list() {
        Journal::attach(&mut commit, contents, &document, now - settings.retention);
    }
    let served = &commit.contents.document.bytes;
    let replaced = contents.filter(|_| settings.earlier_documents > 0).map(|contents| &contents.document.bytes);
    let patch_chain = PatchChain {
        sha256: codec::sha256(served),
        patch: replaced.and_then(|replaced| codec::patch(served, replaced).ok()),
        max_patches: settings.earlier_documents,
        max_versions: settings.max_versions,
        max_bytes: served.len().max(PATCH_ALLOWANCE),
    };
    let churn = earlier
        .and_then(|log| commit.head.churn_warning((&log.head, &log.contents.document), &document, &settings.ignore));
    Some((commit, patch_chain, churn))
}
