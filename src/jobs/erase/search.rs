//! Finds an item by its id or link, wherever a feed's log may hold it.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::error::EraseError;
use crate::core::codec;
use crate::core::feed::{Document, ItemId, permalink};
use crate::core::history::{ChangePosition, Contents, LogHead, Removal, StoredDocument};
use crate::core::time::Time;
use crate::engine::Target;
use crate::runtime::task::TaskError;
use crate::store::{DepartedFilter, DepartedQuery, FeedLog};

const ITEMS_AT_ONCE: usize = 200;

#[derive(Default)]
struct Search {
    name: String,
    by_id: Option<ItemId>,
    by_link: HashSet<ItemId>,
}

impl Search {
    fn match_item(&mut self, id: ItemId, bytes: &[u8]) {
        // An item with neither id nor link has only the one that `df-index` gives it.
        if id == ItemId::named(&self.name) || format!("{:016x}", id.short()) == self.name {
            self.by_id = Some(id);
        } else if permalink::of(bytes).is_some_and(|link| link == self.name) {
            self.by_link.insert(id);
        }
    }

    /// A withdrawn item's link is left only in the earlier documents.
    fn match_documents(&mut self, Contents { document, anchor, .. }: Contents, patches: &[Vec<u8>], ignore: &[String]) {
        let mut patches = patches.iter();
        let before = |later: &StoredDocument| {
            let bytes = Bytes::from(codec::unpatch(&later.bytes, patches.next()?).ok()?);
            Some(StoredDocument { bytes, media: later.media.clone() })
        };
        for StoredDocument { bytes, media } in std::iter::successors(Some(document), before).chain(anchor) {
            let Ok(document) = Document::split(bytes, media, ignore) else { continue };
            document.items().iter().for_each(|item| self.match_item(item.id, document.bytes_of(item)));
        }
    }
}

pub async fn find_item(
    log: &dyn FeedLog,
    target: &Target,
    head: &LogHead,
    name: &str,
) -> Result<Option<ItemId>, EraseError> {
    let (key, at) = (&target.key, head.version_id());
    if let Some(former) = log.find_departed(key, at, vec![ItemId::named(name)]).await?.first() {
        return Ok(Some(former.id));
    }
    let contents = log.contents(key, at).await?;
    let patches = log.latest_patches(key, at, at.seq as usize).await?;
    let (mut search, settings) = (Search { name: name.to_owned(), ..Search::default() }, Arc::clone(&target.settings));
    let in_documents = move || {
        search.match_documents(contents, &patches, &settings.ignore);
        search
    };
    let mut search = tokio::task::spawn_blocking(in_documents).await.map_err(TaskError::from)?;

    let filter = DepartedFilter { left_since: Time(0), scrolled_off: true, withdrawn: false };
    let mut position = ChangePosition::before(0);
    while search.by_id.is_none() {
        let page =
            log.departed(key, at, filter, DepartedQuery::After { position, limit: ITEMS_AT_ONCE }).await?.departed;
        let Some(last) = page.last() else { break };
        position = last.position();
        for departed in &page {
            if let Removal::ScrolledOff(items) = &departed.removal {
                items.iter().for_each(|item| search.match_item(departed.id, &item.bytes));
            }
        }
    }
    match search.by_link.len() {
        count @ 2.. if search.by_id.is_none() => Err(EraseError::Ambiguous { feed: key.to_string(), count }),
        _ => Ok(search.by_id.or(search.by_link.into_iter().next())),
    }
}
