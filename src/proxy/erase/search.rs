//! Finding an item wherever a feed's log may hold it.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::EraseError;
use crate::core::codec;
use crate::core::feed::{Document, ItemId, permalink};
use crate::core::history::{ChangePosition, Contents, LogHead, Removal, StoredDocument};
use crate::core::time::Time;
use crate::proxy::Proxy;
use crate::proxy::target::Target;
use crate::store::{DepartedFilter, DepartedQuery};

const ITEMS_AT_ONCE: usize = 200;

#[derive(Default)]
struct Search {
    name: String,
    by_id: Option<ItemId>,
    by_link: HashSet<ItemId>,
}

impl Search {
    fn look_at(&mut self, id: ItemId, bytes: &[u8]) {
        // An item with neither id nor link has only the one that `df-index` gives it.
        if id == ItemId::named(&self.name) || format!("{:016x}", id.short()) == self.name {
            self.by_id = Some(id);
        } else if permalink::of(bytes).is_some_and(|link| link == self.name) {
            self.by_link.insert(id);
        }
    }

    /// A withdrawn item's link is left only in the earlier documents.
    fn look_through(&mut self, Contents { document, anchor, .. }: Contents, patches: &[Vec<u8>], ignore: &[String]) {
        let mut patches = patches.iter();
        let before = |later: &StoredDocument| {
            let bytes = Bytes::from(codec::unpatch(&later.bytes, patches.next()?).ok()?);
            Some(StoredDocument { bytes, media: later.media.clone() })
        };
        for StoredDocument { bytes, media } in std::iter::successors(Some(document), before).chain(anchor) {
            let Ok(document) = Document::split(bytes, media, ignore) else { continue };
            document.items().iter().for_each(|item| self.look_at(item.id, document.bytes_of(item)));
        }
    }
}

impl Proxy {
    pub(super) async fn find_item(
        &self,
        target: &Target,
        head: &LogHead,
        name: &str,
    ) -> Result<Option<ItemId>, EraseError> {
        let (key, at) = (&target.key, head.version_id());
        if let Some(former) = self.store.former(key, at, vec![ItemId::named(name)]).await?.first() {
            return Ok(Some(former.id));
        }
        let contents = self.store.contents(key, at).await?;
        let patches = self.store.latest_patches(key, at, at.seq as usize).await?;
        let (mut search, settings) =
            (Search { name: name.to_owned(), ..Search::default() }, Arc::clone(&target.settings));
        let in_documents = move || {
            search.look_through(contents, &patches, &settings.ignore);
            search
        };
        let mut search = tokio::task::spawn_blocking(in_documents).await.or(Err(EraseError::Interrupted))?;

        let wanted = DepartedFilter { left_since: Time(0), scrolled_off: true, withdrawn: false };
        let mut place = ChangePosition::before(0);
        while search.by_id.is_none() {
            let page = self
                .store
                .departed(key, at, wanted, DepartedQuery::After { place, limit: ITEMS_AT_ONCE })
                .await?
                .departed;
            let Some(last) = page.last() else { break };
            place = last.place();
            for departed in &page {
                if let Removal::ScrolledOff(items) = &departed.removal {
                    items.iter().for_each(|item| search.look_at(departed.id, &item.bytes));
                }
            }
        }
        match search.by_link.len() {
            count @ 2.. if search.by_id.is_none() => Err(EraseError::Ambiguous { feed: key.to_string(), count }),
            _ => Ok(search.by_id.or(search.by_link.into_iter().next())),
        }
    }
}
