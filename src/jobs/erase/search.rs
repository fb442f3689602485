//! Looks for items by id and link, wherever a feed's log may hold them.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::error::EraseError;
use super::identity::{Clues, ItemIdentity};
use crate::core::codec;
use crate::core::feed::{Document, ItemId};
use crate::core::history::{ChangePosition, Contents, LogHead, Removal, StoredDocument};
use crate::core::time::Time;
use crate::engine::Target;
use crate::runtime::task::TaskError;
use crate::store::{DepartedFilter, DepartedQuery, FeedLog};

const ITEMS_AT_ONCE: usize = 200;

/// What one feed's log has that fits the clues.
#[derive(Default)]
pub struct Matches {
    /// An item is here once for each link and title that it has had.
    pub items: HashSet<ItemIdentity>,
    /// Whether a document that cannot be split into items has one of the links in its text.
    pub is_in_opaque: bool,
}

impl Matches {
    fn add_item(&mut self, clues: &Clues, id: ItemId, bytes: &[u8]) {
        self.items.extend(Some(ItemIdentity::of(id, bytes)).filter(|item| clues.fit(item)));
    }

    /// A withdrawn item's link is left only in the earlier documents.
    fn add_documents(&mut self, clues: &Clues, contents: Contents, patches: &[Vec<u8>], ignore: &[String]) {
        let mut patches = patches.iter();
        let before = |later: &StoredDocument| {
            let bytes = Bytes::from(codec::unpatch(&later.bytes, patches.next()?).ok()?);
            Some(StoredDocument { bytes, media: later.media.clone() })
        };
        for stored in std::iter::successors(Some(contents.document), before).chain(contents.anchor) {
            let Ok(document) = Document::split(stored.bytes, stored.media, ignore) else { continue };
            document.items().iter().for_each(|item| self.add_item(clues, item.id, document.bytes_of(item)));
            self.is_in_opaque |= document.parsed.is_err() && clues.urls().any(|url| mentions(&document.bytes, url));
        }
    }
}

pub async fn search(log: &dyn FeedLog, target: &Target, head: &LogHead, clues: &Clues) -> Result<Matches, EraseError> {
    let (key, at) = (&target.key, head.version_id());
    let contents = log.contents(key, at).await?;
    let patches = log.latest_patches(key, at, at.seq as usize).await?;
    let (own_clues, settings) = (clues.clone(), Arc::clone(&target.settings));
    let in_documents = move || {
        let mut matches = Matches::default();
        matches.add_documents(&own_clues, contents, &patches, &settings.ignore);
        matches
    };
    let mut matches = tokio::task::spawn_blocking(in_documents).await.map_err(TaskError::from)?;

    let filter = DepartedFilter { left_since: Time(0), scrolled_off: true, withdrawn: false };
    let mut position = ChangePosition::before(0);
    loop {
        let page =
            log.departed(key, at, filter, DepartedQuery::After { position, limit: ITEMS_AT_ONCE }).await?.departed;
        let Some(last) = page.last() else { break };
        position = last.position();
        for departed in &page {
            if let Removal::ScrolledOff(items) = &departed.removal {
                items.iter().for_each(|item| matches.add_item(clues, departed.id, &item.bytes));
            }
        }
    }
    for former in log.find_departed(key, at, clues.ids()).await? {
        if !matches.items.iter().any(|item| item.id == former.id) {
            matches.items.insert(ItemIdentity::without_text(former.id));
        }
    }
    Ok(matches)
}

/// Looks for the name as text, which is all that can be done in a document that cannot be parsed.
pub fn mentions(document: &[u8], name: &str) -> bool {
    let is_apart =
        |at: Option<usize>| at.and_then(|at| document.get(at)).is_none_or(|byte| !byte.is_ascii_alphanumeric());
    [name.to_owned(), name.replace('&', "&amp;"), name.replace('&', "&#038;")].iter().any(|name| {
        memchr::memmem::find_iter(document, name)
            .any(|at| is_apart(at.checked_sub(1)) && is_apart(Some(at + name.len())))
    })
}
