//! Putting a fetched document into the log, before any reader sees its tag.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::Proxy;
use super::fetch::Found;
use super::flights::Imminent;
use super::kept::{Feed, Version};
use super::target::Target;
use crate::config::Settings;
use crate::core::codec;
use crate::core::feed::{Document, Fingerprints, ItemId};
use crate::core::history::{self, Commit, Contents, Journal, LogHead, Previous, Rules, StoredDocument};
use crate::core::time::SECOND;
use crate::store::{FetchState, PatchChain, StoreError, Stored};

/// A feed's patches may take as many bytes as its document, or this many.
const PATCH_ALLOWANCE: usize = 64 << 10;

/// A fetched document on its way into the log.
struct Entry<'a> {
    target: &'a Target,
    found: &'a Found,
    was_suspended: bool,
    was_bypassed: bool,
    /// The time from the fetch before.
    since: Duration,
    imminent: &'a Imminent,
}

impl Proxy {
    /// The feed as it is to be served now. `None` if the document slipped away, with the store down.
    pub(super) async fn record(
        &self,
        target: &Target,
        before: Option<&Feed>,
        mut notes: FetchState,
        found: Found,
        since: Duration,
        imminent: &Imminent,
    ) -> Option<Feed> {
        let in_service = before.map(|feed| &feed.version);
        let is_another = |fingerprints: &Fingerprints| fingerprints.without_stamps != found.fingerprints.without_stamps;
        let was_bypassed = matches!(in_service, Some(Version::Unlogged(unlogged)) if unlogged.follows_others || is_another(&unlogged.fingerprints));
        let entry = Entry {
            target,
            found: &found,
            was_suspended: before.is_some_and(Feed::is_suspended),
            was_bypassed,
            since,
            imminent,
        };

        let mut logged = match in_service.and_then(Version::head) {
            Some(head) => self.log(&entry, Some(head), &mut notes).await,
            None => Err(StoreError::VersionConflict),
        };
        if matches!(logged, Err(StoreError::VersionConflict)) {
            logged = match self.store.load(&target.key).await {
                // A lease that ran out must not put an older document on top of another node's newer one.
                Ok(Stored::Feed(record))
                    if self.fleet.is_some() && !was_bypassed && record.notes.status.checked > found.asked =>
                {
                    return Some(Feed::new(target, Version::logged(&record.head), record.notes));
                }
                Ok(Stored::Feed(record)) => self.log(&entry, Some(record.head), &mut notes).await,
                Ok(_) => self.log(&entry, None, &mut notes).await,
                Err(error) => Err(error),
            };
        }
        let version = match (logged, in_service, &found.document) {
            (Ok(head), ..) => Version::logged(&head),
            (Err(error), Some(kept), _)
                if kept.fingerprints().is_some_and(|fingerprints| !is_another(&fingerprints)) =>
            {
                tracing::error!(feed = %target.key, "{error}");
                kept.clone()
            }
            (Err(error), _, document) => {
                tracing::error!(feed = %target.key, "{error}; readers get the full feed, and this version is not in its history");
                Version::unlogged(document.as_ref()?.bytes.clone(), found.fingerprints, was_bypassed)
            }
        };
        Some(Feed::new(target, version, notes))
    }

    async fn log(
        &self,
        entry: &Entry<'_>,
        head: Option<LogHead>,
        notes: &mut FetchState,
    ) -> Result<LogHead, StoreError> {
        let (target, now) = (entry.target, self.clock.now());
        let rules = target.rules(notes);
        if let Some(head) = head
            .as_ref()
            .filter(|head| !entry.was_bypassed && !history::is_news(head, &entry.found.fingerprints, &rules, now))
        {
            notes.status.learn_pace(None, entry.since, &target.settings, now);
            self.save_notes(target, &Version::logged(head), self.update(target, notes)).await;
            return Ok(head.clone());
        }

        let (commit, patch_chain) = self.prepare(entry, head, rules).await?;
        let early = commit.head.date.since(self.clock.now());
        // A version's date must rise, yet not be in the future. More than a second means a clock set back.
        if !early.is_zero() && early <= SECOND {
            let hold = self.clock.sleep(early);
            entry.imminent.announce();
            hold.await;
        }
        let (head, summary, document) = (commit.head.clone(), commit.summary, commit.contents.document.bytes.clone());
        notes.status.learn_pace(Some(&summary), entry.since, &target.settings, now);
        self.store.append(&target.key, commit, patch_chain, self.update(target, notes)).await?;
        self.bodies.keep_plain(head.body, document);

        let history::ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, .. } = summary;
        tracing::info!(feed = %target.key, tag = %head.tag, items, arrived, edited, scrolled_off, withdrawn, "version {}", head.seq);
        if let Some(why) = head.opaque {
            tracing::warn!(feed = %target.key, "readers get the whole feed, which cannot be cut safely: {why}");
        }
        if gap {
            let gaps = notes.status.gaps;
            tracing::warn!(feed = %target.key, gaps, "no item is left from the version before, so some may have been missed");
        }
        Ok(head)
    }

    async fn prepare(
        &self,
        entry: &Entry<'_>,
        head: Option<LogHead>,
        rules: Rules,
    ) -> Result<(Commit, PatchChain), StoreError> {
        let key = &entry.target.key;
        let earlier = match head {
            Some(head) => {
                let contents = self.store.contents(key, head.version_id()).await?;
                let live: HashSet<ItemId> = contents.live.iter().map(|live| live.id).collect();
                let parsed = entry.found.document.as_deref().and_then(|document| document.parsed.as_ref().ok());
                let named = parsed.into_iter().flat_map(|parsed| {
                    parsed
                        .items
                        .iter()
                        .map(|item| item.id)
                        .chain(parsed.deletions.iter().map(|each| ItemId::named(&each.name)))
                });
                let former =
                    self.store.former(key, head.version_id(), named.filter(|id| !live.contains(id)).collect()).await?;
                Some((contents, head, former))
            }
            None => None,
        };

        let (fetched, fingerprints, ignore) =
            (entry.found.document.clone(), entry.found.fingerprints, Arc::clone(&entry.target.settings.ignore));
        let (was_suspended, was_bypassed, now) = (entry.was_suspended, entry.was_bypassed, self.clock.now());
        let Settings { earlier_documents: most_patches, max_versions: most_versions, retention, .. } =
            *entry.target.settings;
        let compare = move || {
            let split = |original: &StoredDocument| {
                Document::split(original.bytes.clone(), original.media.clone(), &ignore).ok()
            };
            let unchanged = earlier.as_ref().filter(|(_, head, _)| head.fingerprints.exact == fingerprints.exact);
            let document = fetched.or_else(|| {
                let (Contents { document: served, .. }, head, _) = unchanged?;
                let bytes = head.without_additions(&served.bytes)?;
                split(&StoredDocument { bytes, media: served.media.clone() }).map(Arc::new)
            })?;
            let anchor = earlier
                .as_ref()
                .and_then(|(contents, ..)| split(contents.anchor.as_ref().unwrap_or(&contents.document)));
            let previous = earlier.as_ref().map(|(Contents { live, .. }, head, former)| Previous {
                head,
                live,
                anchor: anchor.as_ref(),
                former,
                was_suspended,
                was_bypassed,
            });
            let mut commit = history::advance(previous, &document, fingerprints, &rules, now);
            if document.is_list() {
                let earlier = earlier.as_ref().map(|(contents, ..)| contents);
                Journal::carry_on(&mut commit, earlier, &document, now - retention);
            }
            let served = &commit.contents.document.bytes;
            let replaced = earlier.as_ref().map(|(contents, ..)| &contents.document.bytes).filter(|_| most_patches > 0);
            let patch_chain = PatchChain {
                sha256: codec::sha256(served),
                patch: replaced.and_then(|replaced| codec::patch(served, replaced).ok()),
                most_patches,
                most_versions,
                most_bytes: served.len().max(PATCH_ALLOWANCE),
            };
            Some((commit, patch_chain))
        };
        self.workers.urgently(compare).await.flatten().ok_or(StoreError::VersionConflict)
    }
}
