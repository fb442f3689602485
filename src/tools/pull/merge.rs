//! Taking a page's items and deletions into the copy, and noting what that changed.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::error::Error;
use super::folder::{Folder, ITEMS};
use super::page::FeedPage;
use super::state::{Entry, Frame, ItemKey, State};
use super::{Change, Report, Stop};
use crate::core::feed::{DetachedItem, ItemId};

/// Whether a page is newer or older than those read before it in this poll.
#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    /// It overrides them.
    Newer,
    /// It only adds to them.
    Older,
}

pub struct Merge<'a> {
    pub folder: &'a Folder,
    pub state: &'a mut State,
    pub stop: &'a Stop,
    /// The items that a page has listed or deleted in this poll.
    pub settled: HashSet<ItemKey>,
    /// Each touched item as it was before this poll.
    before: BTreeMap<ItemKey, Option<Entry>>,
    by_sync_id: HashMap<String, ItemKey>,
    lowest_rank: i64,
    highest_rank: i64,
}

impl<'a> Merge<'a> {
    pub fn new(folder: &'a Folder, state: &'a mut State, stop: &'a Stop) -> Self {
        let by_sync_id =
            state.items.iter().filter_map(|(key, entry)| Some((entry.sync.clone()?.0, key.clone()))).collect();
        let ranks = || state.items.values().map(|entry| entry.rank);
        let (lowest_rank, highest_rank) = (ranks().min().unwrap_or(0), ranks().max().unwrap_or(0));
        let (settled, before) = Default::default();
        Self { folder, state, stop, settled, before, by_sync_id, lowest_rank, highest_rank }
    }

    /// Whether the copy had one of the page's items before this poll.
    pub fn overlaps(&self, page: &FeedPage) -> bool {
        keys(page).any(|key| self.before.get(&key).map_or_else(|| self.state.items.contains_key(&key), Option::is_some))
    }

    /// Makes this page the merged feed's frame, and takes its hints.
    pub fn frame(&mut self, page: &FeedPage) -> Result<ItemKey, Error> {
        let content = self.folder.store(&page.as_sent)?;
        let frame = Some(Frame { content: content.clone(), media: page.document.media.clone() });
        self.state.unpublished |= self.state.frame != frame;
        (self.state.frame, self.state.hints, self.state.expired) = (frame, page.metadata.hints, page.metadata.expired);
        Ok(content)
    }

    /// `rising` is for pages that are oldest first whatever their dates say. A stop leaves the page half taken, so the
    /// caller notes its progress only afterwards.
    pub fn take(&mut self, page: &FeedPage, age: Age, rising: bool) -> Result<(), Error> {
        let mut groups: Vec<(ItemKey, Vec<usize>)> = Vec::new();
        let mut places = HashMap::new();
        for (at, key) in keys(page).enumerate() {
            let place = *places.entry(key.clone()).or_insert(groups.len());
            match groups.get_mut(place) {
                Some((_, members)) => members.push(at),
                None => groups.push((key, vec![at])),
            }
        }
        let mut dead = HashSet::new();
        for deletion in &page.parsed.deletions {
            let key = ItemKey::from(ItemId::named(&deletion.name));
            // Beside its tombstone, an item counts unless it is known to be the older (RFC 6721 §3).
            let item = places.get(&key).map(|&place| &page.parsed.items[groups[place].1[0]]);
            let dated = |date| deletion.when.is_some_and(|when| date <= when);
            if item.is_none_or(|item| item.updated.max(item.published).is_some_and(dated)) {
                if self.settle(&key, age) {
                    self.remove(&key);
                }
                dead.insert(key);
            }
        }
        // New ranks extend the copy's range, so the items nearest to that range must be taken first.
        if (rising || page.parsed.is_oldest_first()) != (age == Age::Newer) {
            groups.reverse();
        }
        for (key, members) in groups.iter().filter(|(key, _)| !dead.contains(key)) {
            self.take_item(page, key, members, age)?;
            self.stop.check()?;
        }
        Ok(())
    }

    fn settle(&mut self, key: &ItemKey, age: Age) -> bool {
        self.settled.insert(key.clone()) || age == Age::Newer
    }

    fn take_item(&mut self, page: &FeedPage, key: &ItemKey, members: &[usize], age: Age) -> Result<(), Error> {
        let Some(metadata) = members.first().and_then(|&at| page.metadata.items.get(at)) else { return Ok(()) };
        if !self.settle(key, age) {
            return Ok(());
        }
        if let Some((id, updates)) = &metadata.sync {
            let known = self.by_sync_id.get(id).cloned();
            let held = known.as_ref().and_then(|known| self.state.items.get(known)?.sync.as_ref());
            if held.is_some_and(|(_, held)| held > updates) {
                return Ok(());
            }
            // FeedSync's id identifies the item even if it has no guid, or its guid has changed.
            if let Some(known) = known.filter(|known| known != key) {
                self.remove(&known);
            }
            self.by_sync_id.insert(id.clone(), key.clone());
        }
        if metadata.deleted {
            self.remove(key);
            return Ok(());
        }
        let mut duplicates = key.duplicates();
        for (&at, key) in members.iter().zip(&mut duplicates) {
            self.put(page, at, key, age)?;
        }
        duplicates.take(1).for_each(|surplus| self.remove(&surplus));
        Ok(())
    }

    fn put(&mut self, page: &FeedPage, at: usize, key: ItemKey, age: Age) -> Result<(), Error> {
        let (item, metadata) = (&page.parsed.items[at], &page.metadata.items[at]);
        let mut detached = DetachedItem::of(&page.document, &page.parsed, item);
        let bytes = std::mem::take(&mut detached.bytes);
        let (content, held) = (ItemKey::of(&bytes), self.state.items.get(&key));
        if held.is_none_or(|held| held.content != content) {
            self.folder.stage_item(&key, &content, &bytes)?;
            self.state.unpublished = true;
        }
        let rank = held.map(|held| held.rank).unwrap_or_else(|| {
            let (end, step) = if age == Age::Newer { (&mut self.highest_rank, 1) } else { (&mut self.lowest_rank, -1) };
            *end += step;
            *end
        });
        let (name, title) = (item.name.as_deref().map(str::to_owned), metadata.title.chars().take(300).collect());
        let (date, format, sync) = (item.date(), page.parsed.scope.format, metadata.sync.clone());
        let old =
            self.state.items.insert(key.clone(), Entry { name, title, date, rank, format, content, detached, sync });
        self.before.entry(key).or_insert(old);
        Ok(())
    }

    pub fn remove(&mut self, key: &ItemKey) {
        for key in key.duplicates() {
            let Some(old) = self.state.items.remove(&key) else { break };
            self.before.entry(key).or_insert(Some(old));
            self.state.unpublished = true;
        }
    }

    /// The items that no page has listed or deleted in this poll.
    pub fn unmentioned(&self) -> Vec<ItemKey> {
        let held = |key: &ItemKey| key.duplicates().take_while(|key| self.state.items.contains_key(key));
        let mentioned: HashSet<ItemKey> = self.settled.iter().flat_map(held).collect();
        self.state.items.keys().filter(|key| !mentioned.contains(key)).cloned().collect()
    }

    /// Adds the net changes, oldest item first.
    pub fn report(&self, report: &mut Report) {
        let mut touched: Vec<_> = self.before.iter().map(|(key, old)| (key, old, self.state.items.get(key))).collect();
        touched.sort_by_key(|(_, old, now)| now.or(old.as_ref()).map(|entry| (entry.date, entry.rank)));
        for (key, old, now) in touched {
            let (list, entry) = match (old, now) {
                (None, Some(now)) => (&mut report.new, now),
                (Some(old), Some(now)) if old.content != now.content => (&mut report.changed, now),
                (Some(old), None) => (&mut report.deleted, old),
                _ => continue,
            };
            let file = format!("{ITEMS}/{}", entry.file(key));
            list.push(Change { id: entry.name.clone(), title: entry.title.clone(), file });
        }
    }
}

pub fn keys(page: &FeedPage) -> impl Iterator<Item = ItemKey> {
    page.parsed.items.iter().map(|item| item.id.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::http::media::MediaType;

    #[test]
    fn a_stop_ends_a_page_between_two_items_and_the_rest_follow_in_order() {
        let (root, url) = (tempfile::tempdir().unwrap(), "http://blog.example/".parse().unwrap());
        let folder = Folder::open(root.path(), &url).unwrap();
        let items = ["c", "b", "a"].map(|id| format!("<item><guid>{id}</guid></item>")).concat();
        let text = format!("<rss><channel>{items}</channel></rss>");
        let page = FeedPage::read(text.into(), MediaType::parse("text/xml")).unwrap();
        let (mut state, stop) = (folder.load(&url).unwrap(), Stop::default());
        stop.request();
        for (stop, expected) in [(stop, &["a"][..]), (Stop::default(), &["b", "c"])] {
            let (mut merge, mut report) = (Merge::new(&folder, &mut state, &stop), Report::default());
            assert_eq!(merge.take(&page, Age::Newer, false).is_err(), expected.len() == 1);
            merge.report(&mut report);
            assert_eq!(report.new.iter().filter_map(|new| new.id.as_deref()).collect::<Vec<_>>(), expected);
        }
    }
}
