//! Erases one post from every feed of a site. Only the feeds that hold it are fetched again.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::error::EraseError;
use super::identity::{self, Clues, ItemIdentity, Likeness, Post};
use super::item::ItemEraser;
use super::search::Matches;
use crate::core::feed::ItemId;
use crate::core::policy::key::Key;
use crate::core::policy::redact;

const FEEDS_AT_ONCE: usize = 8;

/// What became of each stored feed that held the post. Feeds are named by URL, without what may be a secret.
#[derive(Debug, Default)]
pub struct Takedown {
    pub erased: Vec<String>,
    pub not_erased: Vec<(String, EraseError)>,
}

/// A feed that holds the post.
struct Holder<'a> {
    key: &'a Key,
    ids: HashSet<ItemId>,
    /// The name to give next time, if only another feed tied the operator's name to this one's item.
    other_name: Option<String>,
}

pub async fn take_down(eraser: &ItemEraser, keys: &[Key], name: &str) -> Takedown {
    let _exemptions = eraser.prepare(keys).await;
    let mut takedown = Takedown::default();
    for keys in keys.chunks(FEEDS_AT_ONCE) {
        join_all(keys.iter().map(|key| eraser.await_backfill(key))).await;
    }
    let (searched, clues) = search_all(eraser, keys, name, &mut takedown).await;
    let feeds: Vec<_> = searched.iter().map(|(_, matches)| &matches.items).collect();
    let (post, mut holders) = (Post::named(name, &feeds), Vec::new());
    for (key, matches) in &searched {
        match holder(key, matches, &post, name) {
            Ok(holder) => holders.extend(holder),
            Err(error) => takedown.note(key, Err(error)),
        }
    }
    for holders in holders.chunks(FEEDS_AT_ONCE) {
        let outcomes = join_all(holders.iter().map(|holder| erase(eraser, holder, name))).await;
        holders.iter().zip(outcomes).for_each(|(holder, outcome)| takedown.note(holder.key, outcome));
    }
    for key in keys {
        if let Err(error) = eraser.keep_out_of_archive(key, clues.ids()).await {
            takedown.note(key, Err(error));
        }
    }
    takedown.erased.sort();
    takedown.not_erased.sort_by(|a, b| a.0.cmp(&b.0));
    takedown.not_erased.dedup_by(|a, b| a.0 == b.0);
    takedown
}

/// Searches again whenever it has learnt another id or link of the post.
async fn search_all<'a>(
    eraser: &ItemEraser,
    keys: &'a [Key],
    name: &str,
    takedown: &mut Takedown,
) -> (Vec<(&'a Key, Matches)>, Clues) {
    let mut clues = Clues::new(name);
    loop {
        let mut searched = Vec::new();
        takedown.not_erased.clear();
        for key in keys {
            match eraser.search(key, &clues).await {
                Ok(matches) if matches.items.is_empty() && !matches.is_in_opaque => {}
                Ok(matches) => searched.push((key, matches)),
                Err(error) => takedown.note(key, Err(error)),
            }
        }
        let (feeds, before): (Vec<_>, _) =
            (searched.iter().map(|(_, matches)| &matches.items).collect(), clues.clone());
        Post::named(name, &feeds).forms.iter().for_each(|form| clues.add(form));
        if clues == before {
            return (searched, clues);
        }
    }
}

fn holder<'a>(key: &'a Key, matches: &Matches, post: &Post<'_>, name: &str) -> Result<Option<Holder<'a>>, EraseError> {
    let (items, feed) = (&matches.items, key.to_string());
    let (ids, named) = (post.ids_in(name, items), identity::named(name, items));
    let name_of =
        |item: &ItemIdentity| item.link.clone().filter(|link| !post.is_shared(link)).unwrap_or_else(|| item.short_id());
    if let Some(item) = items.iter().find(|item| ids.contains(&item.id)) {
        let other_name = (!matches!(named, Ok(Some(_)))).then(|| name_of(item));
        return Ok(Some(Holder { key, ids, other_name }));
    }
    named.map_err(|count| EraseError::Ambiguous { feed: feed.clone(), count })?;
    match items.iter().find(|item| post.likeness(item) == Likeness::Doubtful) {
        Some(item) => Err(EraseError::Doubtful { feed, name: name_of(item) }),
        None if matches.is_in_opaque => Err(EraseError::InOpaque(feed)),
        None => Ok(None),
    }
}

async fn erase(eraser: &ItemEraser, holder: &Holder<'_>, name: &str) -> Result<bool, EraseError> {
    let mut was_there = false;
    for &id in &holder.ids {
        match (eraser.erase_one(holder.key, name, Some(id)).await, &holder.other_name) {
            (Ok(erased), _) => was_there |= erased,
            (Err(cause), Some(name)) => return Err(EraseError::Renamed { cause: cause.into(), name: name.clone() }),
            (Err(cause), None) => return Err(cause),
        }
    }
    Ok(was_there)
}

impl Takedown {
    fn note(&mut self, key: &Key, outcome: Result<bool, EraseError>) {
        let (url, (.., target)) = (key.at("").public_url(), key.url());
        let url = format!("{url}{}", redact::target(target).escape_debug());
        match outcome {
            Ok(true) => self.erased.push(url),
            Ok(false) => {}
            Err(error) => self.not_erased.push((url, error)),
        }
    }
}
