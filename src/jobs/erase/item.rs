//! Erases one item. The origin's document is never rewritten, so the item must have left it.

use std::collections::HashSet;
use std::sync::Arc;

use super::error::EraseError;
use super::identity::{self, Clues};
use super::search::{Matches, mentions, search};
use crate::core::codec;
use crate::core::feed::{Document, ItemId};
use crate::core::history::{
    self, ChangeRecord, ChangeSummary, Commit, Contents, Departed, LogHead, Removal, StoredDocument,
};
use crate::core::policy::key::Key;
use crate::core::policy::status::Demand;
use crate::engine::{
    Engine, FeedCache, MAX_ATTEMPTS, MAX_WAIT, RefreshReason, RefreshResult, Refresher, Target, Upstreams, WorkQueue,
};
use crate::jobs::backfill::Backfill;
use crate::runtime::clock::Clock;
use crate::store::{FeedLog, FeedRecord, Maintenance, Notice, NoticeKind, Notices, PatchChain, StoreError, Stored};

pub struct ItemEraser {
    log: Arc<dyn FeedLog>,
    notices: Arc<dyn Notices>,
    maintenance: Arc<dyn Maintenance>,
    cache: Arc<FeedCache>,
    refresher: Arc<Refresher>,
    upstreams: Arc<Upstreams>,
    backfill: Arc<Backfill>,
    work: WorkQueue,
    clock: Clock,
}

impl ItemEraser {
    pub fn new(engine: &Engine, backfill: Arc<Backfill>) -> Self {
        Self {
            log: engine.store.clone(),
            notices: engine.store.clone(),
            maintenance: engine.store.clone(),
            cache: engine.cache.clone(),
            refresher: engine.refresher.clone(),
            upstreams: engine.upstreams.clone(),
            backfill,
            work: engine.work.clone(),
            clock: engine.clock.clone(),
        }
    }

    /// Makes the feeds stale, and lets them past the store's size limit for as long as the result is kept.
    pub async fn prepare(&self, keys: &[Key]) -> impl Send {
        let exemptions: Vec<_> = keys.iter().map(|key| self.maintenance.exempt_from_size_limit(key)).collect();
        for site in keys.iter().map(Key::site).collect::<HashSet<_>>() {
            self.cache.purges.purge(site).await;
        }
        exemptions
    }

    /// Erases the item under every key where that can be done, even if it fails under another.
    pub async fn erase(&self, keys: &[Key], name: &str) -> Result<usize, EraseError> {
        let _exemptions = self.prepare(keys).await;
        let (mut erased, mut failure) = (0, None);
        for key in keys {
            match self.erase_one(key, name.trim(), None).await {
                Ok(was_there) => erased += usize::from(was_there),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let feed = keys.first().map(Key::to_string).unwrap_or_default();
        failure.or((erased == 0).then(|| EraseError::NoItem { feed, name: name.to_owned() })).map_or(Ok(erased), Err)
    }

    /// Returns whether the feed had the item. Unless that is `found` already, it is looked for by `name`.
    pub async fn erase_one(&self, key: &Key, name: &str, mut found: Option<ItemId>) -> Result<bool, EraseError> {
        let target = self.upstreams.target(key.clone());
        for _ in 1..MAX_ATTEMPTS {
            match self.erase_from(&target, name, &mut found).await {
                Err(EraseError::Store(StoreError::VersionConflict)) => {}
                outcome => return outcome,
            }
        }
        self.erase_from(&target, name, &mut found).await
    }

    async fn erase_from(&self, target: &Target, name: &str, found: &mut Option<ItemId>) -> Result<bool, EraseError> {
        let key = &target.key;
        // The search runs before the fetch too, because that may drop the only text that ties a link to an id.
        if found.is_none() {
            *found = self.find(key, name).await?;
        }
        let is_fetched = self.is_fetched(target);
        let is_retired = is_fetched && matches!(self.refetch(target).await, Some(RefreshResult::Superseded));
        let record = match self.log.load(key).await? {
            Stored::Feed(record) if !is_retired => record,
            Stored::Nothing => return Ok(false),
            // The origin varies it by more headers now, so no request leads to this log.
            _ => {
                self.refresher.remove(key).await?;
                self.announce(key).await?;
                return Ok(found.is_some());
            }
        };
        if found.is_none() {
            *found = self.find(key, name).await?;
        }
        let Some(id) = *found else {
            return self.keep_out_of_archive(key, vec![ItemId::named(name)]).await.map(|()| false);
        };

        let contents = self.log.contents(key, record.head.version_id()).await?;
        let is_live = contents.live.iter().any(|live| live.id == id);
        let is_mentioned = record.head.opaque.is_some() && mentions(&contents.document.bytes, name);
        if is_mentioned || (is_live && contents.anchor.is_none()) {
            let status = record.state.status;
            let cause = status.suspended.or(status.trouble.map(|trouble| trouble.cause));
            return Err(match cause.or((!is_fetched).then(|| "the configuration rules out a fetch".to_owned())) {
                Some(cause) => EraseError::InLastDocument { feed: key.to_string(), cause },
                None => EraseError::StillServed(key.to_string()),
            });
        }
        let erase = async {
            let head =
                if is_live { self.take_out_of_anchor(target, *record, contents, id).await? } else { record.head };
            let was_there = self.log.erase_item(key, head.version_id(), id).await;
            self.cache.evict(key);
            was_there
        };
        let was_there = self.refresher.exclusively(key, erase).await?;
        self.announce(key).await?;
        Ok(was_there)
    }

    async fn find(&self, key: &Key, name: &str) -> Result<Option<ItemId>, EraseError> {
        let matches = self.search(key, &Clues::new(name)).await?;
        identity::named(name, &matches.items).map_err(|count| EraseError::Ambiguous { feed: key.to_string(), count })
    }

    pub async fn search(&self, key: &Key, clues: &Clues) -> Result<Matches, EraseError> {
        let target = self.upstreams.target(key.clone());
        for _ in 0..MAX_ATTEMPTS {
            let Stored::Feed(record) = self.log.load(key).await? else { return Ok(Matches::default()) };
            // A takedown must not fail because the proxy is busy, so after the longest wait it goes ahead without a turn.
            let _reservation = self.work.reserve(record.state.status.document_size(), MAX_WAIT).await;
            match search(&*self.log, &target, &record.head, clues).await {
                Err(EraseError::Store(StoreError::VersionConflict)) => {}
                outcome => return outcome,
            }
        }
        Err(StoreError::VersionConflict.into())
    }

    async fn announce(&self, key: &Key) -> Result<(), StoreError> {
        self.notices.announce(Notice { stamp: self.clock.now().0, event: NoticeKind::ItemErased(key.id()) }).await
    }

    /// Waits for a refresh that begins after this call, and for a backfill, which may yet bring the item.
    async fn refetch(&self, target: &Target) -> Option<RefreshResult> {
        loop {
            let mut flight = self.refresher.refresh(target, RefreshReason::Stale(Demand::Background));
            let refreshed = flight.result().await.ok()?;
            if !flight.is_leader {
                continue;
            }
            if let RefreshResult::Feed(feed) = &refreshed
                && let Some(mut fill) = self.backfill.start_if_due(target, feed)
            {
                fill.wait().await;
            }
            return Some(refreshed);
        }
    }

    fn is_fetched(&self, target: &Target) -> bool {
        target.settings.is_kept() && self.upstreams.config().route(target.key.url().1).is_some()
    }

    /// The feed's record, if `fill_archive` has yet to read its older pages.
    async fn unfilled(&self, target: &Target) -> Result<Option<Box<FeedRecord>>, StoreError> {
        if !target.settings.fill_archive {
            return Ok(None);
        }
        let Stored::Feed(record) = self.log.load(&target.key).await? else { return Ok(None) };
        Ok(record.state.status.filled.is_none().then_some(record))
    }

    /// Lets a backfill that is due bring its items, so that a search finds them. The search reports a failing store.
    pub async fn await_backfill(&self, key: &Key) {
        let target = self.upstreams.target(key.clone());
        if matches!(self.unfilled(&target).await, Ok(Some(_))) && self.is_fetched(&target) {
            self.refetch(&target).await;
        }
    }

    /// Marks the ids as withdrawn, because a backfill that is still to come skips the ids that the log knows.
    pub async fn keep_out_of_archive(&self, key: &Key, ids: Vec<ItemId>) -> Result<(), EraseError> {
        if let Some(record) = self.unfilled(&self.upstreams.target(key.clone())).await? {
            let change = ChangeRecord { changed: 0, changed_on: record.head.first_date, updates: 1, rank: 1, page: 0 };
            let markers = ids.into_iter().map(|id| Departed::new(id, change, Removal::Withdrawn(None))).collect();
            self.log.fill(key, record.head.version_id(), markers, self.clock.now()).await?;
        }
        Ok(())
    }

    /// While a feed is opaque or empty, its items wait in an earlier document. No reader gets that one, so the item
    /// can be taken out of it. The new version has the same tag and date.
    async fn take_out_of_anchor(
        &self,
        target: &Target,
        FeedRecord { mut head, state }: FeedRecord,
        Contents { document, anchor, live, mut window, returns, .. }: Contents,
        id: ItemId,
    ) -> Result<LogHead, StoreError> {
        let (erased, live): (Vec<_>, Vec<_>) = live.into_iter().partition(|live| live.id == id);
        let anchor =
            anchor.filter(|_| !live.is_empty()).and_then(|anchor| without(anchor, id, &target.settings.ignore));
        window.retain(|entry| entry.id != id.short());
        let follows = Some(head.version_id());
        head.seq += 1;
        head.changes_items = false;
        let patch_chain = PatchChain {
            sha256: codec::sha256(&document.bytes),
            patch: None,
            max_patches: target.settings.earlier_documents,
            max_bytes: 0,
            max_versions: target.settings.max_versions,
        };
        let commit = Commit {
            follows,
            starts_over: false,
            at: self.clock.now(),
            head: head.clone(),
            contents: Contents {
                document,
                live: if anchor.is_some() { live } else { Vec::new() },
                anchor,
                journal: None,
                window,
                returns,
            },
            departed: erased.iter().map(|live| Departed::new(id, live.change, Removal::Withdrawn(None))).collect(),
            returned: Vec::new(),
            retractions: Vec::new(),
            resend_from: None,
            summary: ChangeSummary { withdrawn: 1, ..ChangeSummary::default() },
        };
        self.log.append(&target.key, commit, patch_chain, target.state_update(state, self.clock.now())).await?;
        Ok(head)
    }
}

fn without(StoredDocument { bytes, media }: StoredDocument, id: ItemId, ignore: &[String]) -> Option<StoredDocument> {
    let document = Document::split(bytes, media, ignore).ok()?;
    let parsed = document.parsed.as_ref().ok()?;
    let bytes = history::subset(&document, parsed, "", parsed.items.iter().map(|item| item.id != id).collect(), &[])?;
    Some(StoredDocument { bytes: bytes.into(), media: document.media })
}
