//! Views: other documents made from a feed's log, and asked for by `df-` parameters on the feed's own URL.

mod changes;
mod index;
mod request;
mod sync;

use std::collections::HashMap;

pub use changes::{CHANGES_TYPE, changes};
pub use request::{BadView, View, asks_for_full, is_full_parameter, is_view_parameter};

use crate::core::feed::{Document, FittedItem, Format, Item, ItemId, ParsedFeed, compose, markup};
use crate::core::history::{ChangePosition, ChangeRecord, Departed, Live, LogHead, Removal};
use crate::core::time::Time;

/// The most items and tombstones on a `df-since` page.
pub const PAGE_SIZE: usize = 100;

/// A feed's URL, ready for one more parameter.
#[derive(Clone, Debug)]
pub struct FeedUrl(String);

impl FeedUrl {
    pub fn new(url: String) -> Self {
        Self(url)
    }

    pub fn with(&self, parameters: &str) -> String {
        format!("{}{}{parameters}", self.0, if self.0.contains('?') { '&' } else { '?' })
    }

    pub fn since(&self, date: Time) -> String {
        self.with(&format!("df-since={}", date.seconds()))
    }
}

/// Why a view has no document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Absent {
    #[error("This view exists only for RSS and Atom.")]
    OnlyXml,
    #[error("This feed has no such archive page yet.")]
    NoPage,
    #[error("This feed has no such item.")]
    NoItem,
    #[error("The publisher has withdrawn this item.")]
    Withdrawn,
    #[error("The feed is empty just now, and this item may or may not return.")]
    InDoubt,
    #[error("This feed cannot be cut into items, so it has no views.")]
    Opaque,
    #[error("df-changes exists only for OPML lists, and this is a feed. df-since gives a feed's changes.")]
    OnlyLists,
    #[error("This is an OPML list, and its only view is df-changes.")]
    OnlyFeeds,
    #[error("No version of this list could be read so far. `deltafeed opml diff` says what is wrong with it.")]
    Unread,
}

/// A rendered view.
pub struct Page {
    pub bytes: Vec<u8>,
    /// The relation and target of each link. They are in the document too.
    pub links: Vec<(&'static str, String)>,
    /// A note on what the page may lack. It is in the document too.
    pub notice: Option<String>,
}

/// The part of a log that one view needs.
pub struct Source<'a> {
    pub document: &'a Document,
    pub parsed: &'a ParsedFeed,
    pub head: &'a LogHead,
    pub live: &'a [Live],
    /// The departed items that the store holds for this view.
    pub departed: &'a [Departed],
    /// For an archive page: whether the store holds items of an earlier one.
    pub has_earlier: bool,
    pub address: &'a FeedUrl,
    pub notice: Option<&'a str>,
}

/// The items with one id, wherever the log has them.
struct Entry<'a> {
    id: ItemId,
    change: ChangeRecord,
    position: ChangePosition,
    body: EntryBody<'a>,
}

enum EntryBody<'a> {
    Live(Vec<&'a Item>),
    Departed(&'a Removal),
}

impl<'a> Source<'a> {
    /// The live entries that satisfy `wanted`, and all the departed ones; oldest change first.
    fn entries(&self, wanted: impl Fn(&Live) -> bool) -> Vec<Entry<'a>> {
        let mut live: HashMap<ItemId, (&Live, Vec<&Item>)> =
            self.live.iter().filter(|live| wanted(live)).map(|live| (live.id, (live, Vec::new()))).collect();
        for item in &self.parsed.items {
            live.entry(item.id).and_modify(|(_, items)| items.push(item));
        }
        // While the feed is empty, the log has live items that the document lacks.
        let live = live.into_values().filter(|(_, items)| !items.is_empty());
        let live = live.map(|(live, items)| Entry {
            id: live.id,
            change: live.change,
            position: live.position(),
            body: EntryBody::Live(items),
        });
        let departed = self.departed.iter().map(|each| Entry {
            id: each.id,
            change: each.change,
            position: each.position(),
            body: EntryBody::Departed(&each.removal),
        });
        let mut entries: Vec<Entry<'a>> = live.chain(departed).collect();
        entries.sort_by_key(|entry| entry.position);
        entries
    }

    /// The items of an entry. A withdrawn one has none, nor has one that does not fit the current document.
    fn items(&self, entry: &Entry<'_>) -> Vec<FittedItem> {
        match &entry.body {
            EntryBody::Live(items) => items.iter().map(|item| FittedItem::own(self.document, item)).collect(),
            EntryBody::Departed(Removal::ScrolledOff(items)) => {
                items.iter().filter_map(|item| item.fit(self.parsed)).collect()
            }
            EntryBody::Departed(Removal::Withdrawn(_)) => Vec::new(),
        }
    }

    fn notice(&self, entries: &[Entry<'_>]) -> Option<String> {
        let unfit = |entry: &Entry<'_>| match entry.body {
            EntryBody::Departed(Removal::ScrolledOff(items)) => {
                items.iter().filter(|item| item.fit(self.parsed).is_none()).count()
            }
            _ => 0,
        };
        let count: usize = entries.iter().map(unfit).sum();
        let left_out =
            (count > 0).then(|| format!("Items left out, as they do not fit the feed's present form: {count}."));
        self.notice.map(str::to_owned).into_iter().chain(left_out).reduce(|first, second| format!("{first} {second}"))
    }

    /// A page is dated by its own entries, so that its bytes and its tag change only when they do.
    fn page(
        &self,
        entries: &[Entry<'_>],
        links: Vec<(&'static str, String)>,
        more: &str,
        items: &[FittedItem],
    ) -> Page {
        let updated = entries.iter().map(|entry| entry.change.changed_on).max().unwrap_or(self.head.first_date);
        let mut preface = self.parsed.updated(updated);
        preface.extend(links.iter().map(|(relation, target)| self.parsed.link(relation, target)));
        let notice = self.notice(entries);
        preface.extend(notice.as_deref().map(|notice| match self.parsed.scope.format {
            Format::Json => markup::member("_deltafeed", &serde_json::json!({ "notice": notice })),
            _ => format!("<df:notice xmlns:df=\"urn:deltafeed\">{}</df:notice>", markup::text(notice)),
        }));
        preface.push_str(more);
        Page { bytes: compose(self.document, self.parsed, &preface, items), links, notice }
    }

    fn plain_page(&self, entries: &[Entry<'_>], links: Vec<(&'static str, String)>, more: &str) -> Page {
        let items: Vec<FittedItem> = entries.iter().flat_map(|entry| self.items(entry)).collect();
        self.page(entries, links, more, &items)
    }
}

/// Renders a view. `start` is the position after which a `df-since` page begins.
pub fn render(view: View, start: ChangePosition, source: &Source<'_>) -> Result<Page, Absent> {
    match view {
        View::Since { sync: true, .. } | View::Sync | View::Archive(_) | View::Index
            if source.parsed.scope.format == Format::Json =>
        {
            Err(Absent::OnlyXml)
        }
        View::Since { date, sync, .. } => Ok(since(date, sync, start, source)),
        View::Sync => {
            let mut entries = source.entries(|_| true);
            entries.reverse();
            Ok(sync::page(&entries, Vec::new(), source))
        }
        View::Archive(number) => archive(number, source),
        View::Index => Ok(index::page(source)),
        View::Changes => Err(Absent::OnlyLists),
        View::Item(short) => {
            let entries = source.entries(|live| live.id.short() == short);
            match entries.first() {
                Some(Entry { body: EntryBody::Departed(Removal::Withdrawn(_)), .. }) => Err(Absent::Withdrawn),
                Some(entry) if !source.items(entry).is_empty() => Ok(source.plain_page(&entries, Vec::new(), "")),
                None if source.live.iter().any(|live| live.id.short() == short) => Err(Absent::InDoubt),
                _ => Err(Absent::NoItem),
            }
        }
    }
}

/// An item that changes moves to the end of this order, so following `next` skips nothing.
fn since(date: Time, sync: bool, start: ChangePosition, source: &Source<'_>) -> Page {
    let mut entries = source.entries(|live| live.position() > start);
    let has_more = entries.len() > PAGE_SIZE;
    entries.truncate(PAGE_SIZE);
    let next = entries
        .last()
        .filter(|_| has_more)
        .map(|last| ("next", source.address.with(&View::Since { date, after: Some(last.position), sync }.to_string())));
    let links = next.into_iter().collect();
    if sync {
        return sync::page(&entries, links, source);
    }
    let tombstones: String = entries
        .iter()
        .filter_map(|entry| match entry.body {
            EntryBody::Departed(removal) => removal.tombstone(&entry.change, source.parsed),
            EntryBody::Live(_) => None,
        })
        .collect();
    source.plain_page(&entries, links, &tombstones)
}

/// An archive page (RFC 5005 §4). It holds the items that first appeared while it was open.
fn archive(number: i64, source: &Source<'_>) -> Result<Page, Absent> {
    let mut entries = source.entries(|live| live.change.page == number);
    let has_earlier = source.has_earlier || source.live.iter().any(|live| live.change.page < number);
    // The feed may link to page 0 long after its items have expired.
    let first = if source.head.filled == Some(true) { 0 } else { 1 };
    if number >= source.head.open_page || (number < first && entries.is_empty() && !has_earlier) {
        return Err(Absent::NoPage);
    }
    entries.reverse();
    let neighbour = |number| source.address.with(&View::Archive(number).to_string());
    let mut links = vec![("current", source.address.0.clone())];
    links.extend(has_earlier.then(|| ("prev-archive", neighbour(number - 1))));
    links.extend((number + 1 < source.head.open_page).then(|| ("next-archive", neighbour(number + 1))));
    Ok(source.plain_page(&entries, links, "<fh:archive xmlns:fh=\"http://purl.org/syndication/history/1.0\"/>"))
}

/// An item of our own, with what each format requires of one.
fn written_item(source: &Source<'_>, name: &str, title: &str, text: &str, when: Time) -> FittedItem {
    let (parsed, id, text) = (source.parsed, markup::text(name), markup::text(text));
    let own = parsed.own_namespace();
    let written = match parsed.scope.format {
        Format::Atom => format!(
            "<entry{own}><id>{id}</id><title>{title}</title>{}<content>{text}</content></entry>",
            parsed.updated(when)
        ),
        Format::Rdf => format!(
            "<item{own} xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\" rdf:about=\"{id}\">\
             <title>{title}</title><link>{id}</link><description>{text}</description></item>"
        ),
        Format::Rss | Format::Json => {
            format!(
                "<item{own}><guid isPermaLink=\"false\">{id}</guid><title>{title}</title><description>{text}</description></item>"
            )
        }
    };
    FittedItem::written(&written, name, parsed)
}
