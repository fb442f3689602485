//! RSS Index: fetching only the posts whose checksum has changed.

use std::collections::HashSet;

use http::{HeaderMap, StatusCode};

use super::Via;
use super::error::Error;
use super::merge::{Age, keys};
use super::page::FeedPage;
use super::poll::{Poll, link, status_error};
use super::state::{IndexEntry, ItemKey};
use crate::tools::client::Answer;

impl Poll<'_> {
    pub async fn by_index(&mut self, answer: &Answer, index: &FeedPage, via: Via) -> Result<(), Error> {
        self.note_means("index");
        let mut missing = None;
        for (reference, checksum) in index.metadata.index.iter().rev() {
            let known = self.progress().listed.get(reference).cloned();
            if known.as_ref().is_some_and(|known| known.checksum == *checksum) {
                continue;
            }
            let post = self.get(&link(answer, reference)?, &HeaderMap::new()).await?;
            let (mut items, mut added_by_index) = (Vec::new(), true);
            // One broken reference must not keep the other posts from us.
            if post.status == StatusCode::NOT_FOUND {
                missing = Some(status_error(&post));
                continue;
            }
            if post.status != StatusCode::GONE {
                let page = self.read(&post)?;
                (items, added_by_index) = (keys(&page).collect(), !self.copy.overlaps(&page));
                self.copy.take(&page, Age::Newer, false)?;
            }
            if let Some(known) = known {
                known.items.iter().filter(|key| !items.contains(key)).for_each(|key| self.copy.remove(key));
                added_by_index = known.added_by_index;
            }
            self.progress()
                .listed
                .insert(reference.clone(), IndexEntry { checksum: checksum.clone(), items, added_by_index });
        }

        let current: HashSet<&String> = index.metadata.index.iter().map(|(reference, _)| reference).collect();
        let left: Vec<_> = self.progress().listed.extract_if(.., |reference, _| !current.contains(reference)).collect();
        let staying: HashSet<ItemKey> =
            self.progress().listed.values().flat_map(|listed| listed.items.clone()).collect();
        // An index cannot say why a post left. Chosen as the means, it gives a mirror of the window.
        for (_, listed) in
            left.iter().filter(|(_, listed)| index.parsed.complete || (via == Via::Index && listed.added_by_index))
        {
            listed.items.iter().filter(|key| !staying.contains(key)).for_each(|key| self.copy.remove(key));
        }
        missing.map_or(Ok(()), Err)
    }
}
