//! Recognising a post whose id has changed.

use std::collections::{HashMap, HashSet};

use crate::core::feed::{Document, Item, ItemId, ParsedFeed};
use crate::core::time::Time;

/// The posts that left one document and are in the next under another id.
///
/// A wrong match would cost a delta reader a post, and a missed one only sends it twice. So the dates must be the same,
/// and what several items of a document share identifies none of them.
#[derive(Debug, Default)]
pub struct Renames {
    /// Each former id, by the new one.
    former: HashMap<ItemId, ItemId>,
    replaced: HashSet<ItemId>,
}

/// What may identify an item: hashes of its parts, and its date.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Traits {
    link: Option<u64>,
    title: Option<u64>,
    text: Option<u64>,
    date: Option<Time>,
}

/// Picks some of an item's traits. It gives `None` if the item lacks them.
type KeyOf = fn(Traits) -> Option<Traits>;

const LINK: KeyOf = |item| item.link.map(|_| Traits { link: item.link, ..Traits::default() });
const TITLE_AND_TEXT: KeyOf = |item| item.text.map(|_| Traits { link: None, ..item });
const TITLE_AND_DATE: KeyOf = |item| item.title.and(item.date).map(|_| Traits { link: None, text: None, ..item });

impl Renames {
    pub fn between(earlier: &Document, later: &Document) -> Self {
        match (&earlier.parsed, &later.parsed) {
            (Ok(before), Ok(after)) => Self::of((&earlier.bytes, before), (&later.bytes, after)),
            _ => Self::default(),
        }
    }

    /// Takes each whole document's bytes, with what was split from them.
    pub fn of(earlier: (&[u8], &ParsedFeed), later: (&[u8], &ParsedFeed)) -> Self {
        let ids = |parsed: &ParsedFeed| parsed.items.iter().map(|item| item.id).collect::<HashSet<_>>();
        let (known, staying, mut renames) = (ids(earlier.1), ids(later.1), Self::default());
        if known.is_subset(&staying) || staying.is_subset(&known) {
            return renames;
        }
        let (before, after) = (traits(earlier), traits(later));
        // A lone item doesn't show whether its link is its own, or the site's for every post.
        let by_link = (before.len().max(after.len()) > 1).then_some(LINK);
        for key in [TITLE_AND_TEXT, TITLE_AND_DATE].into_iter().chain(by_link) {
            let arrivals = unique(&after, key);
            for (shared, (old, was)) in unique(&before, key) {
                let Some(&(new, is)) = arrivals.get(&shared) else { continue };
                let is_free = !renames.former.contains_key(&new) && !renames.replaced.contains(&old);
                if is_free && !staying.contains(&old) && !known.contains(&new) && agree(was, is) {
                    renames.former.insert(new, old);
                    renames.replaced.insert(old);
                }
            }
        }
        renames
    }

    /// The id that an item of the later document had in the earlier one, if it had another.
    pub fn former(&self, id: ItemId) -> Option<ItemId> {
        self.former.get(&id).copied()
    }

    /// The id by which the earlier document would know an item of the later one.
    pub fn as_before(&self, item: &Item) -> ItemId {
        self.former(item.id).unwrap_or(item.id)
    }

    /// The ids that have given way to others.
    pub fn replaced(&self) -> &HashSet<ItemId> {
        &self.replaced
    }
}

/// A link may be used again for a new post. That has another date or, if undated, another title and text.
fn agree(was: Traits, is: Traits) -> bool {
    let same = |was: Option<u64>, is| was.is_some() && was == is;
    was.date == is.date && (was.date.is_some() || same(was.title, is.title) || same(was.text, is.text))
}

fn traits((bytes, parsed): (&[u8], &ParsedFeed)) -> HashSet<(ItemId, Traits)> {
    let of = |item: &Item| Traits {
        link: item.link,
        title: item.title,
        text: parsed.text_digest(bytes, item),
        date: item.date(),
    };
    parsed.items.iter().map(|item| (item.id, of(item))).collect()
}

/// The items that are alone in having their key. Different items that share an id don't count: they can only leave together.
fn unique(items: &HashSet<(ItemId, Traits)>, key: KeyOf) -> HashMap<Traits, (ItemId, Traits)> {
    let (mut by_key, mut with_id) = (HashMap::new(), HashMap::<ItemId, usize>::new());
    for &(id, traits) in items {
        *with_id.entry(id).or_default() += 1;
        if let Some(key) = key(traits) {
            by_key.entry(key).and_modify(|only| *only = None).or_insert(Some((id, traits)));
        }
    }
    by_key.into_iter().filter_map(|(key, only)| Some((key, only.filter(|(id, _)| with_id[id] == 1)?))).collect()
}
