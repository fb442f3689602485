//! What differs between two lists.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::{Subscription, identity};

/// One feed of a list, however often it stands there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedFeed {
    pub url: String,
    pub site: Option<String>,
    pub title: String,
    /// Each folder that it stands in, as a path. The top level's is empty.
    pub folders: BTreeSet<Vec<String>>,
}

impl ListedFeed {
    /// Groups subscriptions by `identity`. Which of a feed's titles is kept does not depend on their order.
    pub fn index(subscriptions: &[Subscription]) -> BTreeMap<String, Self> {
        let mut sorted: Vec<&Subscription> = subscriptions.iter().collect();
        sorted.sort_by_key(|&each| (each.title.is_empty(), &each.title, each));
        let mut index = BTreeMap::new();
        for Subscription { url, site, title, folders } in sorted {
            let first =
                || Self { url: url.clone(), site: site.clone(), title: title.clone(), folders: BTreeSet::new() };
            index.entry(identity(url)).or_insert_with(first).folders.insert(folders.clone());
        }
        index
    }

    pub fn name(&self) -> &str {
        if self.title.is_empty() { &self.url } else { &self.title }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Changed {
    pub old: ListedFeed,
    pub new: ListedFeed,
}

/// The changes from one list to another. One feed can be renamed, moved and readdressed at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diff {
    pub added: Vec<ListedFeed>,
    pub removed: Vec<ListedFeed>,
    pub renamed: Vec<Changed>,
    pub moved: Vec<Changed>,
    pub readdressed: Vec<Changed>,
}

type Index = BTreeMap<String, ListedFeed>;
type MatchKey = fn(&ListedFeed) -> Option<String>;

/// The keys that recognise a feed whose URL has changed, best first.
const MATCH_KEYS: [MatchKey; 3] = [
    |each| Some(format!("{} {}", identity(each.site.as_ref()?), each.title)),
    |each| each.site.as_deref().map(identity),
    |each| Some(each.title.to_lowercase()).filter(|title| !title.is_empty()),
];

/// Maps each key to the feed that has it, or to `None` if several do.
fn by_key(index: &Index, key: MatchKey) -> HashMap<String, Option<&String>> {
    let mut found = HashMap::new();
    for (key, id) in index.iter().filter_map(|(id, listed)| Some((key(listed)?, id))) {
        found.entry(key).and_modify(|only| *only = None).or_insert(Some(id));
    }
    found
}

impl Diff {
    pub fn between(old: &[Subscription], new: &[Subscription]) -> Self {
        let (old, new) = (ListedFeed::index(old), ListedFeed::index(new));
        let mut arrived: BTreeSet<&String> = new.keys().filter(|id| !old.contains_key(*id)).collect();
        let mut pairs: BTreeMap<&String, &String> =
            old.keys().filter(|id| new.contains_key(*id)).map(|id| (id, id)).collect();
        for key in MATCH_KEYS {
            let now = by_key(&new, key);
            for (key, was) in by_key(&old, key) {
                if let Some((was, is)) = was.zip(now.get(&key).copied().flatten())
                    && !pairs.contains_key(was)
                    && arrived.remove(is)
                {
                    pairs.insert(was, is);
                }
            }
        }
        let changed = |differs: fn(&ListedFeed, &ListedFeed) -> bool| {
            let both = pairs.iter().filter_map(|(was, is)| old.get(*was).zip(new.get(*is)));
            let differing = both.filter(|(old, new)| differs(old, new));
            differing.map(|(old, new)| Changed { old: old.clone(), new: new.clone() }).collect()
        };
        Self {
            added: arrived.iter().filter_map(|id| new.get(*id)).cloned().collect(),
            removed: old.iter().filter(|(id, _)| !pairs.contains_key(id)).map(|(_, each)| each.clone()).collect(),
            renamed: changed(|old, new| old.title != new.title),
            moved: changed(|old, new| old.folders != new.folders),
            readdressed: changed(|old, new| identity(&old.url) != identity(&new.url)),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
