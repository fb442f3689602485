//! Erasing one item. The origin's document is never rewritten, so the item must have left it.

use std::collections::HashSet;
use std::sync::Arc;

use super::EraseError;
use crate::core::codec;
use crate::core::feed::{Document, ItemId};
use crate::core::history::{self, ChangeSummary, Commit, Contents, Departed, LogHead, Removal, StoredDocument, Trail};
use crate::core::policy::key::Key;
use crate::proxy::refresh::{Occasion, Refreshed};
use crate::proxy::target::Target;
use crate::proxy::{ATTEMPTS, Proxy};
use crate::store::{FeedRecord, NoticeKind, PatchChain, StoreError, Stored};

impl Proxy {
    /// Erases it wherever that can be done, even if it then fails for another copy of the feed.
    pub(super) async fn erase_item(self: &Arc<Self>, keys: &[Key], name: &str) -> Result<usize, EraseError> {
        for site in keys.iter().map(Key::site).collect::<HashSet<_>>() {
            self.purge(site).await;
        }
        let (mut erased, mut failure) = (0, None);
        for key in keys {
            let (target, mut found) = (self.target_of(key.clone()), None);
            let mut outcome = Err(StoreError::VersionConflict.into());
            for _ in 0..ATTEMPTS {
                if matches!(outcome, Err(EraseError::Store(StoreError::VersionConflict))) {
                    outcome = self.erase_from(&target, name.trim(), &mut found).await;
                }
            }
            match outcome {
                Ok(was_there) => erased += usize::from(was_there),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        let feed = keys.first().map(Key::to_string).unwrap_or_default();
        failure.or((erased == 0).then(|| EraseError::NoItem { feed, name: name.to_owned() })).map_or(Ok(erased), Err)
    }

    async fn erase_from(
        self: &Arc<Self>,
        target: &Target,
        name: &str,
        found: &mut Option<ItemId>,
    ) -> Result<bool, EraseError> {
        let key = &target.key;
        // Before the fetch too, which may drop the only text that ties a link to an id.
        if let (None, Stored::Feed(record)) = (*found, self.store.load(key).await?) {
            *found = self.find_item(target, &record.head, name).await?;
        }
        let is_fetched = target.settings.is_kept() && self.config().route(key.url().1).is_some();
        let is_retired = is_fetched && matches!(self.refetch(target).await, Some(Refreshed::Rekeyed));
        let record = match self.store.load(key).await? {
            Stored::Feed(record) if !is_retired => record,
            Stored::Nothing => return Ok(false),
            // The origin varies it by more headers now, so no request leads to this log.
            _ => {
                self.remove_feed(key).await?;
                self.tell(NoticeKind::ItemErased(key.id())).await?;
                return Ok(found.is_some());
            }
        };
        if found.is_none() {
            *found = self.find_item(target, &record.head, name).await?;
        }
        let Some(id) = *found else { return self.keep_out_of_archive(target, &record, name).await.map(|()| false) };

        let contents = self.store.contents(key, record.head.version_id()).await?;
        let is_live = contents.live.iter().any(|live| live.id == id);
        let is_mentioned = record.head.opaque.is_some() && mentions(&contents.document.bytes, name);
        if is_mentioned || (is_live && contents.anchor.is_none()) {
            let status = record.notes.status;
            let cause = status.suspended.or(status.trouble.map(|trouble| trouble.cause));
            return Err(match cause.or((!is_fetched).then(|| "the configuration rules out a fetch".to_owned())) {
                Some(cause) => EraseError::InLastDocument { feed: key.to_string(), cause },
                None => EraseError::StillServed(key.to_string()),
            });
        }
        let erase = async {
            let head =
                if is_live { self.take_out_of_anchor(target, *record, contents, id).await? } else { record.head };
            let was_there = self.store.erase_item(key, head.version_id(), id).await;
            self.directory.forget(key);
            was_there
        };
        let was_there = self.between_fetches(key, erase).await?;
        self.tell(NoticeKind::ItemErased(key.id())).await?;
        Ok(was_there)
    }

    /// A fetch that begins after this call, and the filling of the archive, which may yet bring the item.
    async fn refetch(self: &Arc<Self>, target: &Target) -> Option<Refreshed> {
        loop {
            let mut flight = self.refresh(target, Occasion::Stale);
            let refreshed = flight.result().await?;
            if !flight.is_new {
                continue;
            }
            if let Refreshed::Feed(feed) = &refreshed
                && let Some(mut fill) = self.fill_if_asked(target, feed)
            {
                fill.result().await;
            }
            return Some(refreshed);
        }
    }

    /// A fill that is still to come passes over the ids that the log knows.
    async fn keep_out_of_archive(&self, target: &Target, record: &FeedRecord, name: &str) -> Result<(), EraseError> {
        if target.settings.fill_archive && record.notes.status.filled.is_none() {
            let (id, at) = (ItemId::named(name), record.head.version_id());
            let trail = Trail { changed: 0, changed_on: record.head.born, updates: 1, rank: 1, page: 0 };
            let marker = Departed::new(id, trail, Removal::Withdrawn(None));
            self.store.fill(&target.key, at, vec![marker], self.clock.now()).await?;
        }
        Ok(())
    }

    /// While a feed is opaque or empty, its items wait in an earlier document. No reader gets that one, so it can be
    /// cut. The new version has the same tag and date.
    async fn take_out_of_anchor(
        &self,
        target: &Target,
        FeedRecord { mut head, notes }: FeedRecord,
        Contents { document, anchor, live, .. }: Contents,
        id: ItemId,
    ) -> Result<LogHead, StoreError> {
        let (erased, live): (Vec<_>, Vec<_>) = live.into_iter().partition(|live| live.id == id);
        let anchor =
            anchor.filter(|_| !live.is_empty()).and_then(|anchor| without(anchor, id, &target.settings.ignore));
        let follows = Some(head.version_id());
        head.seq += 1;
        head.changes_items = false;
        let patch_chain = PatchChain {
            sha256: codec::sha256(&document.bytes),
            patch: None,
            most_patches: target.settings.earlier_documents,
            most_bytes: 0,
            most_versions: target.settings.max_versions,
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
            },
            departed: erased.iter().map(|live| Departed::new(id, live.trail, Removal::Withdrawn(None))).collect(),
            returned: Vec::new(),
            resend_from: None,
            summary: ChangeSummary { withdrawn: 1, ..ChangeSummary::default() },
        };
        self.store.append(&target.key, commit, patch_chain, self.update(target, &notes)).await?;
        Ok(head)
    }
}

fn without(StoredDocument { bytes, media }: StoredDocument, id: ItemId, ignore: &[String]) -> Option<StoredDocument> {
    let document = Document::split(bytes, media, ignore).ok()?;
    let parsed = document.parsed.as_ref().ok()?;
    let bytes = history::subset(&document, parsed, "", parsed.items.iter().map(|item| item.id != id).collect(), &[])?;
    Some(StoredDocument { bytes: bytes.into(), media: document.media })
}

/// The best that can be told of a document whose items we can't make out.
fn mentions(document: &[u8], name: &str) -> bool {
    let is_apart =
        |at: Option<usize>| at.and_then(|at| document.get(at)).is_none_or(|byte| !byte.is_ascii_alphanumeric());
    [name.to_owned(), name.replace('&', "&amp;"), name.replace('&', "&#038;")].iter().any(|name| {
        memchr::memmem::find_iter(document, name)
            .any(|at| is_apart(at.checked_sub(1)) && is_apart(Some(at + name.len())))
    })
}
