//! Decides which items are the post that the operator names, in one feed and in the others of its site.
//!
//! Formats name one post differently: WordPress gives it the id `?p=7` in RSS and Atom, and its link as the id in RDF.
//! An erasure can't be undone, so neither an equal id nor an equal link is enough alone to lead to another feed's item.

use std::collections::{BTreeSet, HashSet};

use crate::core::feed::{ItemId, permalink};

/// What tells an item from others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ItemIdentity {
    pub id: ItemId,
    pub link: Option<String>,
    /// Its letters and digits only, since each format escapes the rest in its own way.
    title: Option<String>,
}

impl ItemIdentity {
    pub fn of(id: ItemId, bytes: &[u8]) -> Self {
        let title = permalink::title(bytes).map(|title| title.chars().filter(|c| c.is_alphanumeric()).collect());
        Self { id, link: permalink::of(bytes).filter(|link| !link.is_empty()), title }
    }

    /// An item that was withdrawn, or whose text has expired.
    pub fn without_text(id: ItemId) -> Self {
        Self { id, link: None, title: None }
    }

    /// The id that `df-index` gives it, which is the only one of an item with neither id nor link.
    pub fn short_id(&self) -> String {
        format!("{:016x}", self.id.short())
    }

    fn has_link(&self, link: &str) -> bool {
        self.link.as_deref().is_some_and(|own| without_scheme(own) == without_scheme(link))
    }

    fn is_without_text(&self) -> bool {
        self.link.is_none() && self.title.is_none()
    }
}

fn without_scheme(link: &str) -> &str {
    link.strip_prefix("https:").or(link.strip_prefix("http:")).unwrap_or(link)
}

/// A site's `http` and `https` feeds each write links in their own scheme.
fn in_both_schemes(name: &str) -> Vec<String> {
    match without_scheme(name) {
        rest if rest == name => vec![name.to_owned()],
        rest => vec![format!("http:{rest}"), format!("https:{rest}")],
    }
}

/// The ids and links to search for.
#[derive(Clone, PartialEq, Eq)]
pub struct Clues {
    /// Each may be an id or a link.
    names: BTreeSet<String>,
    ids: HashSet<ItemId>,
}

impl Clues {
    pub fn new(name: &str) -> Self {
        let mut clues = Self { names: BTreeSet::new(), ids: HashSet::new() };
        clues.add_name(name);
        clues
    }

    pub fn add(&mut self, item: &ItemIdentity) {
        self.ids.insert(item.id);
        item.link.iter().for_each(|link| self.add_name(link));
    }

    fn add_name(&mut self, name: &str) {
        for name in in_both_schemes(name) {
            self.ids.insert(ItemId::named(&name));
            self.names.insert(name);
        }
    }

    pub fn ids(&self) -> Vec<ItemId> {
        self.ids.iter().copied().collect()
    }

    /// The names that are too long to stand in a text by chance, as an id such as `7` would.
    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| name.contains(':'))
    }

    pub fn fit(&self, item: &ItemIdentity) -> bool {
        self.ids.contains(&item.id)
            || item.link.as_ref().is_some_and(|link| self.names.contains(link))
            || self.names.contains(&item.short_id())
    }
}

/// The item of one feed that has `name` as its id, or else as its link. The error counts the items that share the link.
pub fn named(name: &str, items: &HashSet<ItemIdentity>) -> Result<Option<ItemId>, usize> {
    let (id, ids): (_, Vec<_>) =
        (ItemId::named(name), in_both_schemes(name).iter().map(|name| ItemId::named(name)).collect());
    let tests: [&dyn Fn(&ItemIdentity) -> bool; 3] =
        [&|item| item.id == id || item.short_id() == name, &|item| item.link.as_deref() == Some(name), &|item| {
            item.has_link(name) || ids.contains(&item.id)
        }];
    for test in tests {
        let found: HashSet<_> = items.iter().filter(|item| test(item)).map(|item| item.id).collect();
        match found.len() {
            0 => {}
            1 => return Ok(found.into_iter().next()),
            count => return Err(count),
        }
    }
    Ok(None)
}

/// How sure it is that an item is the post.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Other,
    Doubtful,
    Same,
}

/// A post, in all the forms in which a site's feeds have it.
pub struct Post<'a> {
    feeds: &'a [&'a HashSet<ItemIdentity>],
    pub forms: HashSet<&'a ItemIdentity>,
}

impl<'a> Post<'a> {
    /// Starts with the items that `name` names, and takes in their other forms.
    pub fn named(name: &str, feeds: &'a [&'a HashSet<ItemIdentity>]) -> Self {
        let mut post = Self { feeds, forms: HashSet::new() };
        loop {
            let known = post.forms.len();
            for items in feeds {
                let ids = post.ids_in(name, items);
                post.forms.extend(items.iter().filter(|item| ids.contains(&item.id)));
            }
            if post.forms.len() == known {
                return post;
            }
        }
    }

    /// Where the link is the id, a post whose link has changed is several items of one feed.
    pub fn ids_in(&self, name: &str, items: &HashSet<ItemIdentity>) -> HashSet<ItemId> {
        let same = items.iter().filter(|item| self.likeness(item) == Likeness::Same);
        same.map(|item| item.id).chain(named(name, items).ok().flatten()).collect()
    }

    pub fn likeness(&self, item: &ItemIdentity) -> Likeness {
        self.forms.iter().map(|form| self.compare(form, item)).max().unwrap_or(Likeness::Other)
    }

    fn compare(&self, form: &ItemIdentity, item: &ItemIdentity) -> Likeness {
        let link = form.link.as_deref().filter(|link| item.has_link(link));
        let is_same_title = form.title == item.title;
        if form.id == item.id {
            // Two feeds may each count their items from 1.
            let has_title = is_same_title && form.title.is_some();
            let agrees = link.is_some() || has_title || form.is_without_text() || item.is_without_text();
            return if agrees { Likeness::Same } else { Likeness::Doubtful };
        }
        match link.map(|link| (is_same_title, self.is_shared(link))) {
            Some((true, false)) => Likeness::Same,
            Some((true, true) | (false, false)) => Likeness::Doubtful,
            Some((false, true)) | None => Likeness::Other,
        }
    }

    /// Whether some feed gives the link to several items, as podcasts do with their home page.
    pub fn is_shared(&self, link: &str) -> bool {
        self.feeds.iter().any(|items| {
            let mut ids = items.iter().filter(|item| item.has_link(link)).map(|item| item.id);
            ids.next().is_some_and(|first| ids.any(|id| id != first))
        })
    }
}
